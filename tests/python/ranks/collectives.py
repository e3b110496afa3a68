"""Every collective, in every form, against what each rank can work out alone."""

import functools
import itertools
import unittest
from dataclasses import dataclass
from fractions import Fraction

import torch
import torch.distributed as dist
from harness import DEVICE, LAST, NEXT, PREVIOUS, RANK, RANKS, SIZE, TIMEOUT, RankTest, full
from torch.distributed import ReduceOp

WIDTH = 3
INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
QUANTIZED = {torch.qint8, torch.qint32, torch.quint8, torch.quint4x2, torch.quint2x4}
DTYPES = sorted(
    {d for d in vars(torch).values() if isinstance(d, torch.dtype)} - QUANTIZED, key=str
)


@dataclass
class Case:
    """Makes tensors of one dtype and layout, whose values differ by seed and by position."""

    dtype: torch.dtype = torch.float32
    layout: str = "dense"
    rows: int = 2
    mode: str = "blocking"
    group: object = None

    def values(self, seed, rows=None):
        rows = self.rows if rows is None else rows
        numbers = torch.arange(rows * WIDTH).view(rows, WIDTH) % 1009 + 19 * seed
        if self.dtype.is_complex:
            return torch.complex(numbers.float(), 1 - numbers.float())
        if self.dtype in (torch.float32, torch.bool):
            return (numbers % 3 if self.dtype == torch.bool else numbers).to(self.dtype)
        return (numbers * 0x010305070B0D).to(INTEGERS[self.dtype.itemsize])

    def place(self, values):
        """Dtypes that torch cannot compute with are laid out as integers, and then relabelled."""
        values = values.to(DEVICE, self.dtype if self.dtype.is_complex else None, copy=True)
        if self.layout == "transposed":
            values = values.t().contiguous().t()
        elif self.layout == "columns":
            values = values.new_zeros(len(values), 2 * WIDTH)[:, 1::2].copy_(values)
        return values.view(self.dtype)

    def input(self, seed, rows=None):
        return self.place(self.values(seed, rows))

    def blank(self, rows=None):
        return self.place(torch.zeros_like(self.values(0, rows)))

    def call(self, function, *arguments, **more):
        work = function(*arguments, group=self.group, async_op=self.mode != "blocking", **more)
        if self.mode == "future":
            (work if isinstance(work, torch.Future) else work.get_future()).wait()
        elif self.mode == "async":
            work.wait()

    def check(self, tensors, expected):
        for tensor, values in zip(tensors, expected, strict=True):
            tensor = tensor.to(values.dtype) if self.dtype.is_complex else tensor.view(values.dtype)
            torch.testing.assert_close(tensor.cpu(), values, rtol=0, atol=0)

    def total(self, seed, rows=None):
        return sum(self.values(rank + seed, rows) for rank in RANKS)


def broadcast(case):
    tensor = case.input(RANK)
    case.call(dist.broadcast, tensor, src=LAST)
    case.check([tensor], [case.values(LAST)])


def all_gather(case):
    outputs = [case.blank() for _ in RANKS]
    case.call(dist.all_gather, outputs, case.input(RANK))
    case.check(outputs, map(case.values, RANKS))


def all_gather_uneven(case):
    outputs = [case.blank(case.rows * rank) for rank in RANKS]
    case.call(dist.all_gather, outputs, case.input(RANK, case.rows * RANK))
    case.check(outputs, [case.values(rank, case.rows * rank) for rank in RANKS])


def all_gather_into_tensor(case):
    output = case.blank(case.rows * SIZE)
    case.call(dist.all_gather_into_tensor, output, case.input(RANK))
    case.check([output], [torch.cat([case.values(rank) for rank in RANKS])])


def all_gather_coalesced(case):
    outputs = [[case.blank(), case.blank(1)] for _ in RANKS]
    case.call(dist.all_gather_coalesced, outputs, [case.input(RANK), case.input(RANK + 5, 1)])
    for rank in RANKS:
        case.check(outputs[rank], [case.values(rank), case.values(rank + 5, 1)])


def gather(case):
    outputs = [case.blank() for _ in RANKS] if RANK == 1 else None
    case.call(dist.gather, case.input(RANK), outputs, dst=1)
    if RANK == 1:
        case.check(outputs, map(case.values, RANKS))


def scatter(case):
    output = case.blank()
    case.call(dist.scatter, output, [case.input(r) for r in RANKS] if RANK == 1 else None, src=1)
    case.check([output], [case.values(RANK)])


def all_to_all_single(case):
    output = case.blank(case.rows * SIZE)
    sent = case.place(torch.cat([case.values(RANK * SIZE + to) for to in RANKS]))
    case.call(dist.all_to_all_single, output, sent)
    case.check([output], [torch.cat([case.values(rank * SIZE + RANK) for rank in RANKS])])


def uneven_block(case, sender, receiver):
    return case.values(sender * SIZE + receiver, case.rows * ((sender + 2 * receiver) % 4))


def all_to_all_single_uneven(case):
    sent = [uneven_block(case, RANK, rank) for rank in RANKS]
    expected = [uneven_block(case, rank, RANK) for rank in RANKS]
    rows = [len(block) for block in expected]
    output = case.blank(sum(rows))
    case.call(dist.all_to_all_single, output, case.place(torch.cat(sent)), rows, [*map(len, sent)])
    case.check([output], [torch.cat(expected)])


def all_to_all(case):
    expected = [uneven_block(case, rank, RANK) for rank in RANKS]
    outputs = [case.blank(len(block)) for block in expected]
    case.call(dist.all_to_all, outputs, [case.place(uneven_block(case, RANK, r)) for r in RANKS])
    case.check(outputs, expected)


def send_and_recv(case):
    output = case.blank()
    sending = dist.isend(case.input(RANK), NEXT, case.group)
    dist.recv(output, PREVIOUS, case.group)
    sending.wait()
    case.check([output], [case.values(PREVIOUS)])


def all_reduce(case):
    tensor = case.input(RANK)
    case.call(dist.all_reduce, tensor)
    case.check([tensor], [case.total(0)])


def all_reduce_coalesced(case):
    tensors = [case.input(RANK), case.input(RANK + 1, 1)]
    case.call(dist.all_reduce_coalesced, tensors)
    case.check(tensors, [case.total(0), case.total(1, 1)])


def reduce(case):
    tensor = case.input(RANK)
    case.call(dist.reduce, tensor, dst=LAST)
    if RANK == LAST or case.group is None:  # Gloo leaves partial sums on the others.
        case.check([tensor], [case.total(0) if RANK == LAST else case.values(RANK)])


def reduce_scatter_uneven(case):
    output = case.blank(case.rows * RANK)
    case.call(dist.reduce_scatter, output, [case.input(RANK + r, case.rows * r) for r in RANKS])
    case.check([output], [case.total(RANK, case.rows * RANK)])


def reduce_scatter_tensor(case):
    output, whole = case.blank(), torch.cat([case.values(RANK + rank) for rank in RANKS])
    sent = case.place(whole)
    case.call(dist.reduce_scatter_tensor, output, sent)
    case.check([output, sent], [case.total(RANK), whole])


MOVES = [broadcast, all_gather, all_gather_uneven, all_gather_into_tensor, all_gather_coalesced]
MOVES += [gather, scatter, all_to_all_single, all_to_all_single_uneven, all_to_all, send_and_recv]
SUMS = [all_reduce, all_reduce_coalesced, reduce, reduce_scatter_uneven, reduce_scatter_tensor]

REFERENCES = {
    ReduceOp.SUM: torch.add,
    ReduceOp.AVG: torch.add,
    ReduceOp.PRODUCT: torch.mul,
    ReduceOp.MIN: torch.minimum,
    ReduceOp.MAX: torch.maximum,
    ReduceOp.BAND: torch.bitwise_and,
    ReduceOp.BOR: torch.bitwise_or,
    ReduceOp.BXOR: torch.bitwise_xor,
}
BITWISE = [ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR]
WHOLE = [*INTEGERS.values(), torch.uint8, torch.uint16, torch.uint32, torch.uint64, torch.bool]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
FLOATS += [torch.float8_e4m3fn, torch.float8_e5m2]


class Collectives(RankTest):
    def sweep(self, operations, cases):
        for case, operation in itertools.product(cases, operations):
            try:
                operation(case)
            except Exception as error:
                raise AssertionError(f"{operation.__name__} with {case}") from error

    def test_layouts_and_ways_of_waiting(self):
        layouts, modes = ["dense", "transposed", "columns"], ["blocking", "async", "future"]
        cases = [Case(layout=layout, mode=mode) for layout in layouts for mode in modes]
        self.sweep(MOVES + SUMS, cases)

    def test_empty_tensors(self):
        self.sweep(MOVES + SUMS, [Case(rows=0), Case(rows=0, layout="columns", mode="future")])

    def test_large_tensors(self):
        self.sweep(MOVES + SUMS, [Case(rows=100_003), Case(rows=30_001, layout="columns")])

    def test_every_dtype_moves(self):
        some = [broadcast, all_gather_into_tensor, scatter, all_to_all_single_uneven, send_and_recv]
        self.sweep(some, [Case(d, layout) for d in DTYPES for layout in ("dense", "columns")])

    def test_complex_numbers_add(self):
        self.sweep(SUMS, [Case(torch.complex64), Case(torch.complex128, "transposed")])

    def test_the_gloo_backend_agrees_in_the_same_process(self):
        gloo = dist.new_group(backend="gloo", timeout=TIMEOUT)
        common = [
            broadcast,
            all_gather,
            all_gather_into_tensor,
            gather,
            scatter,
            all_reduce,
            reduce,
        ]
        if DEVICE.type == "cpu":
            common += [all_to_all_single_uneven, send_and_recv, reduce_scatter_tensor]
        self.sweep(common, [Case(group=gloo), Case()])

    def test_every_operator_on_every_dtype(self):
        # Small numbers, so that every partial result is exact.
        given = [(torch.arange(7 * SIZE) // (rank + 1) + rank) % 4 for rank in RANKS]
        for dtype, (op, combine) in itertools.product(WHOLE + FLOATS, REFERENCES.items()):
            if (op in BITWISE and dtype in FLOATS) or (op == ReduceOp.AVG and dtype == torch.bool):
                continue
            operands = [values.bool() if dtype == torch.bool else values for values in given]
            expected = functools.reduce(combine, operands)
            if op == ReduceOp.AVG:
                expected = expected.double() / SIZE if dtype in FLOATS else expected // SIZE
            expected = expected.to(dtype).double()
            whole = given[RANK].to(dtype).to(DEVICE, copy=True)
            part = whole.new_empty(7)
            dist.reduce_scatter_tensor(part, whole, op)
            dist.all_reduce(whole, op)
            self.assertEqual(whole.cpu().double().tolist(), expected.tolist(), (dtype, op))
            self.assertEqual(part.cpu().double().tolist(), expected.chunk(SIZE)[RANK].tolist())

    def test_premultiplied_sums_leave_their_input_alone(self):
        for factor in (0.5, torch.tensor([0.5], device=DEVICE)):
            op = dist._make_nccl_premul_sum(factor)
            whole, part = full(RANK + 2, 2 * SIZE), full(0, 2)
            dist.reduce_scatter_tensor(part, whole, op)
            dist.all_reduce(whole, op)
            self.assert_same(part, full(sum(rank + 2 for rank in RANKS) / 2, 2))
            self.assert_same(whole, part.repeat(SIZE))

    def test_odd_tensors(self):
        scalar = torch.tensor(RANK + 1.0, device=DEVICE, requires_grad=True)
        with torch.inference_mode():
            inferred = torch.full((2, 2), RANK + 1.0, device=DEVICE).t()
        parameter = torch.nn.Parameter(torch.full((2, 2), RANK + 1.0, device=DEVICE).t())
        for tensor in (scalar, inferred, parameter):
            dist.all_reduce(tensor, async_op=True).get_future().wait()
            self.assertEqual(tensor.unique().tolist(), [sum(RANKS) + SIZE])
        expanded = full(7, 1).expand(4) if RANK == 0 else full(0)
        dist.broadcast(expanded, 0)
        self.assert_same(expanded, full(7))

    def test_ranks_may_differ_in_layout(self):
        self.sweep(MOVES + SUMS, [Case(layout="transposed" if RANK == 0 else "dense")])

    def test_inputs_and_outputs_that_overlap(self):
        for block in (RANK, 0):  # In place, as FSDP2 calls it, and not.
            whole = full(0, 4 * SIZE)
            part = whole.chunk(SIZE)[block].fill_(RANK + 1)
            dist.all_gather_into_tensor(whole, part)
            self.assert_same(whole, torch.cat([full(rank + 1) for rank in RANKS]))
            dist.reduce_scatter_tensor(part, whole)
            self.assert_same(part, full((RANK + 1) * SIZE))
        whole = torch.arange(SIZE, device=DEVICE) + 10 * RANK
        dist.all_to_all_single(whole, whole)
        self.assert_same(whole, torch.arange(SIZE) * 10 + RANK)

    def test_coalescing(self):
        for device in (None, DEVICE):
            parts = [full(RANK), full(RANK, 20_000, torch.int64)]
            wholes = [part.new_zeros(len(part) * SIZE) for part in parts]
            with dist._coalescing_manager(device=device):
                for whole, part in zip(wholes, parts, strict=True):
                    dist.all_gather_into_tensor(whole, part)
            with dist._coalescing_manager(device=device, async_ops=True) as manager:
                for whole, part in zip(wholes, parts, strict=True):
                    dist.reduce_scatter_tensor(part, whole)
            manager.wait()
            self.assert_same(parts, [full(RANK * SIZE), full(RANK * SIZE, 20_000, torch.int64)])
            with dist._coalescing_manager(device=device):
                for tensor in (parts[0], wholes[0]):
                    dist.all_reduce(tensor, ReduceOp.MAX)
            self.assert_same(parts[0], full(LAST * SIZE))

    @unittest.skipUnless(hasattr(dist, "gather_single"), "needs torch 2.14")
    def test_gather_single(self):
        whole = full(-1, 4 * SIZE) if RANK == 1 else None
        dist.gather_single(full(RANK), whole, dst=1)
        if RANK == 1:
            self.assert_same(whole, torch.cat([full(rank) for rank in RANKS]))

    def test_sparse_tensors(self):
        def dense(rank):  # Rank 0 has no entries.
            return (torch.arange(24.0).view(2, 4, 3) % (rank + 1) * SIZE).to(DEVICE)

        total = sum(map(dense, RANKS))
        tensors = [dense(RANK).to_sparse(dimensions) for dimensions in (1, 2, 3)]
        works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors]
        dist.all_reduce(mean := dense(RANK).to_sparse(), ReduceOp.AVG)
        self.assert_same(mean.to_dense(), total / SIZE)
        for tensor, work in zip(tensors, works, strict=True):
            self.assert_same(work.get_future().wait()[0].to_dense(), total)
            self.assert_same(tensor.to_dense(), total)

    def test_a_sparse_average_whose_sum_does_not_fit(self):
        for dtype in (torch.uint8, torch.int8, torch.int32, torch.int64):
            low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
            columns = [[high] * SIZE, [low] * SIZE, [high - rank**2 for rank in RANKS]]
            if low < 0:
                columns += [[sign * 2 * SIZE] + [-sign] * (SIZE - 1) for sign in (1, -1)]
            mean = torch.tensor(columns, dtype=dtype, device=DEVICE)[:, RANK].to_sparse()
            dist.all_reduce(mean, ReduceOp.AVG)
            expected = [int(Fraction(sum(column), SIZE)) for column in columns]
            self.assertEqual(mean.to_dense().tolist(), expected)
        for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
            info = torch.finfo(dtype)
            values = [info.max, info.min, info.smallest_normal * info.eps]
            expected = torch.tensor(values, dtype=dtype, device=DEVICE)
            dist.all_reduce(mean := expected.to_sparse(), ReduceOp.AVG)
            torch.testing.assert_close(mean.to_dense(), expected, rtol=info.eps, atol=0)

    def test_a_sparse_sum_of_halves_is_rounded_once(self):
        total = full(256 if RANK == 0 else 1, dtype=torch.bfloat16).to_sparse()
        dist.all_reduce(total)
        self.assert_same(total.to_dense(), full(255 + SIZE, dtype=torch.bfloat16))

    def test_objects(self):
        def thing(rank):
            return {"rank": rank, "text": "x" * 1000 * rank}

        everything = [thing(rank) for rank in RANKS]
        dist.all_gather_object(found := [None] * SIZE, thing(RANK))
        self.assertEqual(found, everything)
        dist.gather_object(thing(RANK), found := [None] * SIZE if RANK == 0 else None)
        self.assertEqual(found, everything if RANK == 0 else None)
        dist.scatter_object_list(found := [None], everything if RANK == 1 else None, src=1)
        self.assertEqual(found, [thing(RANK)])
        dist.broadcast_object_list(found := [thing(RANK), RANK], src=LAST)
        self.assertEqual(found, [thing(LAST), LAST])
        if RANK == 1:
            dist.send_object_list(everything, dst=0)
        elif RANK == 0:
            self.assertEqual(dist.recv_object_list(found := [None] * SIZE, src=1), 1)
            self.assertEqual(found, everything)


class Messages(RankTest):
    def test_receive_from_any(self):
        if RANK != 0:
            return dist.send(full(RANK), 0, tag=7)
        senders = []
        for _ in range(LAST):
            senders.append(dist.recv(tensor := full(0), tag=7))
            self.assert_same(tensor, full(senders[-1]))
        self.assertEqual(sorted(senders), list(RANKS[1:]))

    def test_tags_match_out_of_order(self):
        sends = [dist.isend(full(tag), NEXT, tag=tag) for tag in (1, 2)]
        for tag in (2, 1):
            dist.recv(tensor := full(0), PREVIOUS, tag=tag)
            self.assert_same(tensor, full(tag))
        for send in sends:
            send.wait()

    def test_a_batch_whose_large_sends_come_first(self):
        count, others = 1 << 20, [rank for rank in RANKS if rank != RANK]
        received = {rank: full(0, count) for rank in others}
        batch = [dist.P2POp(dist.isend, full(RANK, count), rank) for rank in others]
        batch += [dist.P2POp(dist.irecv, received[rank], rank) for rank in others]
        for work in dist.batch_isend_irecv(batch):
            work.wait()
        self.assert_same(received, {rank: full(rank, count) for rank in others})
