"""CUDA calls that are queued on their stream, CUDA graphs, and regloo's memory on a GPU."""

import gc
import os
import time
from datetime import timedelta
from unittest import mock

import regloo
import torch
import torch.distributed as dist
from harness import DEVICE, LAST, NEXT, PREVIOUS, RANK, RANKS, SIZE, RankTest, full, needs_cuda
from torch.nn.parallel import DistributedDataParallel

LARGE = 1 << 21
TOTAL = sum(RANKS)


@needs_cuda
class Queued(RankTest):
    def setUp(self):
        super().setUp()
        self.group = dist.new_group(pg_options=regloo.Options(queued=True))

    def test_calls_return_before_a_peer_has_come(self):
        for count in (4, LARGE):
            data, columns = full(RANK, count), full(RANK, 2 * count).view(count, 2)
            columns[:, 0].copy_(columns[:, 0].contiguous())  # Loading a kernel waits for all.
            dist.barrier(self.group)
            if RANK == LAST:
                self.store.wait([f"{count}/{rank}" for rank in range(LAST)])
            dist.all_reduce(data, group=self.group)
            dist.all_reduce(columns[:, 0], group=self.group, async_op=True).wait()
            self.store.set(f"{count}/{RANK}", "returned")
            self.assert_same(data, full(TOTAL, count))
            self.assert_same(columns[:, 0], full(TOTAL, count))
            self.assert_same(columns[:, 1], full(RANK, count))

    def test_a_call_gets_on_while_a_kernel_is_being_loaded(self):
        data = full(RANK, LARGE)
        if RANK == LAST:
            self.store.wait([f"loading/{rank}" for rank in range(LAST)])
        dist.all_reduce(data, group=self.group)
        self.store.set(f"loading/{RANK}", "now")
        self.assert_same(torch.frexp(data).exponent, torch.frexp(full(TOTAL, LARGE)).exponent)

    def test_calls_keep_their_order_and_their_inputs(self):
        part, whole = full(0, LARGE), full(0, SIZE * LARGE)
        dist.reduce_scatter_tensor(part, full(RANK, SIZE * LARGE), group=self.group, async_op=True)
        full(-1, SIZE * LARGE)
        dist.all_gather_into_tensor(whole, part, group=self.group, async_op=True).wait()
        self.assert_same(whole, full(TOTAL, SIZE * LARGE))

    def test_a_failure_gives_nan_and_then_its_cause(self):
        options = regloo.Options(queued=True)
        group = dist.new_group(pg_options=options, timeout=timedelta(seconds=2))
        data = full(1, LARGE)
        if RANK != LAST:
            work = dist.all_reduce(data, group=group, async_op=True)
            work.wait()
            self.assertTrue(data.isnan().all())
            with self.assertRaisesRegex(dist.DistBackendError, f"Timed out.*rank {LAST}"):
                work.wait()
            with self.assertRaisesRegex(dist.DistBackendError, "Timed out"):
                dist.all_reduce(data, group=group)
        self.meet("failed")

    def test_ddp_gets_the_same_gradients_with_regloos_memory_too(self):
        gradients = []
        for group, disable in ((None, "1"), (self.group, "1"), (self.group, "0")):
            torch.manual_seed(0)
            layers = [torch.nn.Linear(1024, 1024) for _ in range(4)]
            with mock.patch.dict(os.environ, DDP_DISABLE_COMM_MEM=disable):
                model = DistributedDataParallel(
                    torch.nn.Sequential(*layers).to(DEVICE), process_group=group, bucket_cap_mb=4
                )
                for _ in range(3):
                    model(full(RANK + 1, 1024)).square().sum().backward()
            gradients.append([parameter.grad for parameter in model.parameters()])
        self.assert_same(gradients[1], gradients[0])
        self.assert_same(gradients[2], gradients[0])


@needs_cuda
class Graphs(RankTest):
    def test_calls_are_replayed_with_changing_data(self):
        small, large, whole, got = full(0), full(0, LARGE), full(0, 4 * SIZE), full(0)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            sending, receiving = dist.isend(small, NEXT), dist.irecv(got, PREVIOUS)
            sending.wait()
            receiving.wait()
            dist.all_gather_into_tensor(whole, small)
            dist.all_reduce(large, async_op=True).wait()
            large += 1
        for step in range(100):
            small.fill_(RANK + step)
            large.fill_(RANK * step)
            graph.replay()
            self.assert_same(got, full(PREVIOUS + step))
            self.assert_same(whole, torch.cat([full(rank + step) for rank in RANKS]))
            self.assert_same(large, full(TOTAL * step + 1, LARGE))

    def test_messages_keep_their_order_and_wait_for_their_memory(self):
        first, second = full(RANK, 2 * LARGE).view(LARGE, 2)[:, 0], full(-RANK, LARGE)
        got = [full(0, LARGE), full(0, LARGE)]
        spare = regloo.zeros(LARGE, device=DEVICE)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            del spare
            works = [dist.isend(data, NEXT) for data in (first, second)]
            works += [dist.irecv(data, PREVIOUS) for data in got]
            dist.all_reduce(got[1], dist.ReduceOp.MIN)
            for work in works:
                work.wait()
        for _ in range(20):
            graph.replay()
            self.assert_same(got, [full(PREVIOUS, LARGE), full(-LAST, LARGE)])


@needs_cuda
class Memory(RankTest):
    def free_bytes(self, name):
        gc.collect()
        torch.cuda.empty_cache()
        self.meet(name)
        return torch.cuda.mem_get_info()[0]

    def test_what_was_reduced_comes_back_when_it_is_freed(self):
        count = 1 << 28
        dist.all_reduce(full(1, LARGE))
        for name, make in (("torch", torch.zeros), ("regloo", regloo.zeros)):
            before = self.free_bytes(f"{name} before")
            self.meet(f"{name} measured")
            data = make(count, device=DEVICE).add_(RANK)
            dist.all_reduce(data)
            self.assertEqual((data.min().item(), data.max().item()), (TOTAL, TOTAL))
            del data
            deadline = time.monotonic() + 10
            self.free_bytes(f"{name} freed")
            while before - torch.cuda.mem_get_info()[0] > count:
                self.assertLess(time.monotonic(), deadline, name)
            self.meet(f"{name} done")
