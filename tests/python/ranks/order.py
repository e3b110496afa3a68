"""Calls that share memory, and calls that callbacks start."""

import functools
import itertools
import random
import threading
from contextlib import contextmanager
from datetime import timedelta

import torch
import torch.distributed as dist
from harness import (
    DEVICE,
    LAST,
    NEXT,
    PREVIOUS,
    RANK,
    RANKS,
    SIZE,
    TIMEOUT,
    RankTest,
    full,
    needs_cuda,
)

TOTAL = sum(RANKS)


def start_sum(tensor, group=None):
    return dist.all_reduce(tensor, group=group, async_op=True)


class OrderTest(RankTest):
    names = itertools.count()

    @contextmanager
    def first(self, rank=0):
        """That rank runs the whole block before the others do, so none of its calls can end."""
        name = f"first {next(self.names)}"
        if rank != RANK:
            self.meet(name)
        yield
        if rank == RANK:
            self.meet(name)


class SharedMemory(OrderTest):
    def test_each_call_takes_the_output_of_the_last(self):
        for count, step in itertools.product((4, 1 << 18), (1, 2)):
            whole = full(RANK, SIZE * count)
            part, result = full(-1, count * step)[::step], full(-1, SIZE * count * step)[::step]
            with self.first():
                dist.reduce_scatter_tensor(part, whole, async_op=True)
                dist.all_gather_into_tensor(result, part, async_op=True)
                latest = start_sum(result)
            latest.wait()
            self.assert_same(result, full(TOTAL * SIZE, SIZE * count))

    def test_random_calls_on_views_give_what_blocking_calls_give(self):
        def run(async_op):
            # The ranks agree on the calls, but not on where their tensors are.
            shared, own = random.Random(0), random.Random(RANK)
            memory = torch.arange(96, device=DEVICE) + RANK

            def view(count=2):
                step = own.choice((1, 1, 2, 5))
                return memory[own.randrange(96 - count * step) :: step][:count]

            def blocks():
                return list(view(2 * SIZE).chunk(SIZE))[:: own.choice((1, -1))]

            calls = [
                lambda: functools.partial(dist.all_reduce, view(), dist.ReduceOp.BXOR),
                lambda: functools.partial(dist.broadcast, view(), shared.choice(RANKS)),
                lambda: functools.partial(dist.reduce, view(), shared.choice(RANKS)),
                lambda: functools.partial(dist.all_gather, blocks(), view()),
                lambda: functools.partial(dist.reduce_scatter, view(), blocks()),
                lambda: functools.partial(dist.all_to_all_single, view(SIZE), view(SIZE)),
                lambda: functools.partial(dist.all_reduce_coalesced, blocks()),
            ]
            pending = []
            for _ in range(150):
                pending.append(shared.choice(calls)()(async_op=async_op))
                if shared.random() < 0.3:
                    messages = [dist.isend(view(), NEXT), dist.irecv(view(), PREVIOUS)]
                    pending += messages if async_op else [work.wait() for work in messages]
            for work in reversed(pending if async_op else []):
                work.wait()
            return memory

        self.assert_same(run(async_op=True), run(async_op=False))

    def test_sparse_sums_follow_each_other(self):
        tensor = torch.eye(SIZE, device=DEVICE)[RANK].to_sparse()
        with self.first():
            works = [start_sum(tensor) for _ in range(3)]
        works[-1].wait()
        self.assert_same(tensor.to_dense(), full(SIZE**2, SIZE))

    def test_a_tensor_is_sent_before_a_message_replaces_it(self):
        for count, step in itertools.product((4, 1 << 21), (1, 2)):
            tensor = full(RANK, count * step)[::step]
            with self.first():
                works = [dist.isend(tensor[: count // 2], NEXT), dist.irecv(tensor, PREVIOUS)]
            works[-1].wait()
            self.assert_same(tensor, torch.cat([full(r, count // 2) for r in (PREVIOUS, RANK)]))
            works[0].wait()

    def test_columns_of_one_matrix_are_independent(self):
        matrix = full(RANK, 64).view(8, 8)
        for work in [dist.irecv(matrix[:, 0], PREVIOUS), dist.isend(matrix[:, 1], NEXT)]:
            work.wait()
        self.assert_same(matrix[:, 0], full(PREVIOUS, 8))

    def test_the_latest_collective_covers_the_earlier_ones(self):
        def poll(work):
            while not work.is_completed():
                pass

        for wait in (lambda work: work.wait(), lambda work: work.get_future().wait(), poll):
            large = full(RANK, 1 << 21)[::2]
            earlier = start_sum(large)
            future = earlier.get_future()
            wait(start_sum(full(RANK)))
            self.assertTrue(future.done() and earlier.is_completed())
            self.assert_same(large, full(TOTAL, 1 << 20))

    def test_a_barrier_waits_for_the_earlier_calls_of_other_ranks(self):
        # The root of a small broadcast ends it alone, while rank 1 cannot even start it.
        tensor = full(RANK)
        receiving = dist.irecv(tensor, 0) if RANK == 1 else None
        dist.broadcast(tensor, 0, async_op=True)
        barrier = dist.barrier(async_op=True)
        self.meet("entered")
        if RANK == 0:
            with self.assertRaisesRegex(dist.DistBackendError, "still in flight"):
                barrier.wait(timedelta(milliseconds=100))
            dist.send(full(-1), 1)
        barrier.wait()
        self.assertTrue(receiving is None or receiving.is_completed())
        self.assert_same(tensor, full(0))

    def test_a_delayed_call_has_its_arguments_checked_at_once(self):
        tensor = full(RANK)
        with self.first():
            work = start_sum(tensor)
            with self.assertRaisesRegex(ValueError, "has no operator"):
                dist.all_reduce(tensor, dist.ReduceOp.BAND, async_op=True)
            with self.assertRaisesRegex(ValueError, "root is 9"):
                dist.group.WORLD.broadcast(tensor, 9)
        work.wait()
        self.assert_same(tensor, full(TOTAL))

    @needs_cuda
    def test_calls_on_different_streams(self):
        streams = [torch.cuda.Stream() for _ in range(3)]
        for delayed in (False, True):
            tensor = full(RANK, 16)[::2]
            torch.cuda.synchronize()
            with torch.cuda.stream(streams[0]):
                earlier = start_sum(tensor)
                torch.cuda._sleep(100_000_000)  # It holds up the copy into the tensor.
            while not delayed and not earlier.is_completed():
                pass
            with torch.cuda.stream(streams[1]):
                start_sum(tensor)
                torch.cuda._sleep(100_000_000)
            with torch.cuda.stream(streams[2]):
                dist.all_reduce(full(0))
                self.assert_same(tensor.clone(), full(TOTAL * SIZE, 8))


class Callbacks(OrderTest):
    """All sums are of one size, so any two that were mixed up would give wrong values."""

    def setUp(self):
        super().setUp()
        self.tensors = [full(RANK + 10**power) for power in range(6)]

    def summing(self, index, group=None):
        return lambda _: start_sum(self.tensors[index], group).get_future().wait()

    def future(self, index):
        return start_sum(self.tensors[index]).get_future()

    def expect_sums(self, count):
        expected = [full(TOTAL + SIZE * 10**power) for power in range(count)]
        self.assert_same(self.tensors[:count], expected)

    def test_chains_that_run_inline_on_one_rank_only(self):
        with self.first():
            for index in (0, 3):
                future = self.future(index)
                if RANK == LAST and index == 0:
                    future.wait()
                future = future.then(self.summing(index + 1)).then(self.summing(index + 2))
        future.wait()
        self.expect_sums(6)

    def test_callbacks_that_are_attached_after_later_calls(self):
        with self.first():
            first = self.future(0)
            child = first.then(lambda _: None)
            second = self.future(1)
            if RANK == LAST:
                second.wait()
            second.add_done_callback(self.summing(2))
            child.then(self.summing(3))
            first.then(lambda _: second.wait()).then(self.summing(4))
            latest = start_sum(self.tensors[5])
        latest.wait()
        self.expect_sums(6)

    def test_a_callback_attaches_callbacks(self):
        def outer(_):
            inner = self.future(1).then(self.summing(2))
            dist.all_reduce(self.tensors[3])
            return inner.wait()

        with self.first():
            self.future(0).then(outer)
            latest = start_sum(self.tensors[4])
        latest.wait()
        self.expect_sums(5)

    def test_a_callback_of_several_futures(self):
        with self.first():
            both = torch.futures.collect_all([self.future(0), self.future(1)])
            if RANK == LAST:
                both.wait()
            both.then(self.summing(2))
            latest = start_sum(self.tensors[3])
        latest.wait()
        self.expect_sums(4)

    def test_callbacks_that_call_another_group(self):
        other = dist.new_group()
        with self.first():
            futures = [self.future(index).then(self.summing(index + 1, other)) for index in (0, 2)]
        torch.futures.wait_all(futures)
        self.expect_sums(4)

    def test_callbacks_that_go_to_another_group_and_back(self):
        def go(_):
            start_sum(self.tensors[1], other).get_future().then(self.summing(2)).wait()

        other = dist.new_group()
        with self.first():
            self.future(0).then(go)
            latest = start_sum(self.tensors[3])
        latest.wait()
        self.expect_sums(4)

    def test_a_message_whose_callback_starts_a_collective(self):
        with self.first():
            receiving = dist.irecv(full(0), PREVIOUS)
            start_sum(self.tensors[0])
            started = []  # A CUDA future cannot hold a Work.
            future = receiving.get_future().then(
                lambda _: started.append(start_sum(self.tensors[1]))
            )
        dist.send(full(0), NEXT)
        future.wait()
        started[0].wait()
        self.expect_sums(2)

    def test_a_call_that_cannot_be_put_in_order_is_an_error(self):
        other = dist.new_group()
        with self.first():
            if RANK == 0:
                future = self.future(0).then(self.summing(1, other))
                later = start_sum(self.tensors[2], other)
        if RANK == 0:
            for pending in (future, later):
                with self.assertRaisesRegex(RuntimeError, "callback started all_reduce after a"):
                    pending.wait()
        else:
            dist.all_reduce(self.tensors[0])
        self.meet("failed")

    def test_futures_without_callbacks_hold_nothing_up(self):
        # The first sum cannot end until rank 1 has the broadcast that comes after it.
        receiving = dist.irecv(self.tensors[0], 1) if RANK == 0 else None
        future = self.future(0)
        dist.broadcast(news := full(RANK + 1), 0, async_op=True)
        if RANK == 1:
            dist.send(news, 0)
        future.wait()
        dist.barrier()
        self.assertTrue(receiving is None or receiving.is_completed())
        self.assert_same(self.tensors[0], full(TOTAL + SIZE))

    def test_messages_do_not_wait_for_callbacks(self):
        if RANK != 0:
            dist.recv(full(0), 0)
        future = self.future(0).then(self.summing(1))
        for rank in RANKS[1:] if RANK == 0 else []:
            dist.send(full(0), rank)
        future.wait()
        self.expect_sums(2)

    def test_an_exception_reaches_the_chain_and_not_later_calls(self):
        with self.first():
            failing = self.future(0).then(lambda _: 1 / 0).then(lambda future: future.value())
            latest = start_sum(self.tensors[1])
        self.assertRaisesRegex(RuntimeError, "ZeroDivisionError", failing.wait)
        latest.wait()
        self.expect_sums(2)

    def test_aborting_a_call_that_waits_for_a_callback(self):
        released = threading.Event()
        self.addCleanup(released.set)
        with self.first():
            future = self.future(0)
            if RANK == 0:
                future.then(lambda _: released.wait(TIMEOUT.total_seconds()))
            queued = start_sum(self.tensors[1])
        future.wait()
        self.meet("queued")
        if RANK == 0:
            dist.group.WORLD.abort()
        for pending in (queued.get_future(), queued):
            self.assertRaisesRegex(RuntimeError, r"rank 0 \(.*\) aborted", pending.wait)

    def test_destroying_a_group_lets_queued_calls_finish(self):
        with self.first():
            self.future(0).then(self.summing(1))
            start_sum(self.tensors[2])
        self.meet("queued")
        dist.destroy_process_group()
        self.expect_sums(3)
