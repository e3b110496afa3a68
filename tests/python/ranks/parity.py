"""What works under gloo or NCCL, and few programs need."""

import json
import unittest

import regloo
import torch
import torch.distributed as dist
from harness import DEVICE, LAST, NEXT, PREVIOUS, RANK, RANKS, SIZE, RankTest, full
from torch.distributed import distributed_c10d as c10d

TOTAL = sum(RANKS)


class Parity(RankTest):
    def test_several_tensors_on_each_rank(self):
        world = dist.group.WORLD
        world.allreduce(tensors := [full(RANK), full(1, 8)[::2]]).wait()
        self.assert_same(tensors, [full(TOTAL + SIZE)] * 2)
        world.allreduce(tensors := [full(RANK).to_sparse(), full(1).to_sparse()]).wait()
        self.assert_same([each.to_dense() for each in tensors], [full(TOTAL + SIZE)] * 2)
        options = dist.BroadcastOptions()
        options.rootRank, options.rootTensor = LAST, 1
        world.broadcast(tensors := [full(-1), full(RANK)], options).wait()
        self.assert_same(tensors, [full(LAST)] * 2)
        outputs = [[full(-1) for _ in range(2 * SIZE)] for _ in range(2)]
        world.allgather(outputs, [full(2 * RANK), full(2 * RANK + 1)]).wait()
        self.assert_same(outputs, [[full(value) for value in range(2 * SIZE)]] * 2)

    def test_ranks_may_differ_in_the_dtype_that_they_move(self):
        tensor = full(RANK + 1.5)
        dist.broadcast(tensor.view((torch.float32, torch.int32, torch.uint8)[RANK % 3]), 0)
        self.assert_same(tensor, full(1.5))

    def test_only_some_ranks_give_split_sizes(self):
        splits = [1] * SIZE if RANK == 0 else None
        dist.all_to_all_single(output := full(-1, SIZE), full(RANK, SIZE), splits, splits)
        self.assertEqual(output.tolist(), list(RANKS))

    def test_a_rank_sends_to_itself(self):
        received = [full(-1, 1 << 18) for _ in RANKS]
        batch = [dist.P2POp(dist.isend, full(RANK, 1 << 18), peer) for peer in RANKS]
        batch += [dist.P2POp(dist.irecv, received[peer], peer) for peer in RANKS]
        for work in dist.batch_isend_irecv(batch):
            work.wait()
        self.assert_same(received, [full(rank, 1 << 18) for rank in RANKS])

    def test_names_and_sequence_numbers(self):
        world = dist.group.WORLD
        dist.barrier()
        before = world._get_sequence_number_for_group()
        with torch.autograd.profiler.profile() as profile:
            sending = dist.isend(full(0), NEXT)
            self.assertEqual(dist.recv(full(0)), PREVIOUS)
        sending.wait()
        dist.barrier()
        self.assertIn("regloo:recvAnySource", [event.name for event in profile.function_events])
        self.assertEqual(
            (world.name(), world._get_sequence_number_for_group()), ("regloo", before + 1)
        )

    def test_the_result_of_a_call_as_a_future(self):
        self.assertEqual(int(dist.all_reduce(full(0), async_op=True).get_future_result().wait()), 0)

    @unittest.skipIf(torch.__version__ < "2.16", "torch records only its own backends")
    def test_the_flight_recorder_tells_a_stuck_call_from_a_finished_one(self):
        for _ in range(20):  # For the rank that comes last, a call succeeds at once.
            dist.all_reduce(full(0))
            entries = json.loads(torch._C._distributed_c10d._dump_fr_trace_json(backend="regloo"))
            self.assertTrue(entries["entries"][-1]["retired"])
        if RANK == 0:
            stuck = dist.all_reduce(full(0), async_op=True)
            entries = json.loads(torch._C._distributed_c10d._dump_fr_trace_json(backend="regloo"))
            self.assertEqual([entry["retired"] for entry in entries["entries"][-2:]], [True, False])
        self.meet("dumped")
        (stuck if RANK == 0 else dist.all_reduce(full(0), async_op=True)).wait()

    def test_compiled_code_calls_it(self):
        @torch.compile(backend="eager")
        def step(tensor):
            dist.all_reduce(tensor := tensor + 1, async_op=True).wait()
            return tensor * 2

        self.assert_same(step(full(RANK)), full(2 * (TOTAL + SIZE)))

    def test_torch_tensors_serve_the_package_itself(self):
        world = regloo.connect()
        matrix = full(RANK, 64, torch.bfloat16).view(8, 8)
        world.allreduce(matrix[::2, 1:3].T)
        self.assertEqual(matrix.sum().item(), 8 * TOTAL + 56 * RANK)
        self.assertEqual(world.allgather(full(RANK, 1)).flatten().tolist(), list(RANKS))
        negated = torch.tensor([1 + 2j]).conj().imag
        self.assertRaisesRegex(ValueError, "resolve_neg", world.allreduce, negated)
        if DEVICE.type == "cuda":
            with torch.cuda.stream(stream := torch.cuda.Stream()):
                world.allreduce(column := full(RANK, 16)[::2], stream=stream, queued=True)
                self.assert_same(column.clone(), full(TOTAL, 8))
        world.barrier()


class Membership(RankTest):
    def test_shrink_group(self):
        group = dist.new_group()
        if RANK != 1:
            rest = dist.shrink_group([1], group)
            dist.all_reduce(tensor := torch.tensor([RANK]), group=rest)
            self.assertEqual((tensor.item(), rest.size()), (TOTAL - 1, SIZE - 1))
        self.meet("shrunk")

    @unittest.skipUnless(hasattr(c10d, "_reconfigure"), "this torch cannot reconfigure a group")
    def test_reconfigure(self):
        if not dist.group.WORLD.supports_reconfigure:
            self.skipTest("no shell was compiled for this torch")
        self.connect(enable_reconfigure=True)
        self.assertRaisesRegex(RuntimeError, "call reconfigure first", dist.barrier)
        self.store.set(f"handle {RANK}", c10d._get_reconfigure_handle())
        handles = [self.store.get(f"handle {rank}").decode() for rank in RANKS]
        for uuid, ranks in enumerate([RANKS, [LAST, 0], RANKS[::-1]]):
            if RANK in ranks:
                c10d._reconfigure(uuid, [handles[rank] for rank in ranks]).wait()
                dist.all_reduce(tensor := full(RANK))
                self.assert_same(tensor, full(sum(ranks)))
                self.assertEqual(dist.group.WORLD.rank(), ranks.index(RANK))
