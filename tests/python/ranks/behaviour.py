"""Waiting, groups and failures."""

import copy
import os
import shutil
import signal
import socket
import tempfile
import threading
import time
import unittest
from datetime import timedelta
from pathlib import Path

import regloo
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
SHORT = timedelta(seconds=3)


def backend_of(group):
    return group._get_backend(torch.device("cpu"))


class Waiting(RankTest):
    def test_a_future_completes_unattended(self):
        done, tensor = threading.Event(), full(RANK, 1 << 20)
        future = dist.all_reduce(tensor, async_op=True).get_future().then(lambda _: done.set())
        self.assertTrue(done.wait(TIMEOUT.total_seconds()))
        future.wait()
        self.assert_same(tensor, full(TOTAL, 1 << 20))

    def test_a_callback_may_wait_for_another_future(self):
        def again(future):
            return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

        if RANK != 0:
            self.meet("the callback is in place")
        future = dist.all_reduce(full(RANK), async_op=True).get_future().then(again)
        if RANK == 0:
            self.meet("the callback is in place")
        self.assert_same(future.wait(), full(TOTAL * SIZE))

    def test_polling_sees_the_end(self):
        if RANK == 0:
            work = dist.all_reduce(full(RANK), async_op=True)
            self.assertFalse(work.is_completed())
        self.meet("polled")
        if RANK != 0:
            work = dist.all_reduce(full(RANK), async_op=True)
        while not work.is_completed():
            time.sleep(0.001)
        self.assert_same(work.result(), [full(TOTAL)])
        self.assertTrue(work.wait() and work.wait())

    def test_dropped_work_keeps_its_tensors_and_ends_before_a_barrier(self):
        outputs = [full(-1, 1 << 18) for _ in RANKS]
        dist.all_gather(outputs, full(RANK, 1 << 18), async_op=True)
        dist.isend(full(RANK, 1 << 20), NEXT)
        overwriting = [full(-2, 1 << 20), full(-2, 1 << 18)]
        dist.barrier()
        self.assert_same(outputs, [full(rank, 1 << 18) for rank in RANKS])
        dist.recv(overwriting[0], PREVIOUS)
        self.assert_same(overwriting[0], full(PREVIOUS, 1 << 20))
        dist.barrier()

    def test_many_calls_in_flight(self):
        tensors = [full(RANK + number) for number in range(300)]
        futures = [dist.all_reduce(tensor, async_op=True).get_future() for tensor in tensors]
        torch.futures.wait_all(futures)
        self.assert_same(tensors, [full(TOTAL + SIZE * number) for number in range(300)])

    def interrupt(self, action):
        """The signal comes from a Python thread, which runs only if the GIL is free."""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with self.assertRaises(KeyboardInterrupt):
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            action()

    def test_ctrl_c_and_a_timeout_end_a_wait_but_not_its_call(self):
        tensor = full(RANK)
        if RANK == 0:
            work = dist.all_reduce(tensor, async_op=True)
            self.interrupt(work.wait)
            with self.assertRaisesRegex(dist.DistBackendError, "Timed out after 20 ms"):
                work.wait(timedelta(milliseconds=20))
        self.meet("interrupted")
        if RANK != 0:
            work = dist.all_reduce(tensor, async_op=True)
        work.wait()
        self.assert_same(tensor, full(TOTAL))

    def test_ctrl_c_ends_a_wait_for_a_group(self):
        if RANK != 1:
            self.interrupt(
                lambda: dist.new_group(sorted([RANK, 1]), use_local_synchronization=True)
            )

    def test_the_profiler_sees_calls(self):
        with torch.autograd.profiler.profile() as profile:
            dist.all_reduce(full(RANK))
        self.assertIn("regloo:all_reduce", [event.name for event in profile.function_events])

    @needs_cuda
    def test_calls_follow_the_current_stream(self):
        producer, consumer = torch.cuda.Stream(), torch.cuda.Stream()
        for count in (8, 1 << 22):
            for step in (1, 2):
                tensor = full(0, count)[::step]
                torch.cuda.synchronize()
                with torch.cuda.stream(producer):
                    torch.cuda._sleep(50_000_000)
                    work = dist.all_reduce(tensor.fill_(RANK), async_op=True)
                    torch.cuda._sleep(50_000_000)
                with torch.cuda.stream(consumer):
                    work.wait()
                    self.assert_same(tensor.clone(), full(TOTAL, count // step))


class Groups(RankTest):
    def test_stats(self):
        group = dist.new_group()
        dist.broadcast(torch.ones(4, device=DEVICE), 0, group=group)
        self.assertEqual(regloo.stats(group).calls["broadcast"].bytes, 16)

    def test_new_groups_open_no_threads_or_connections(self):
        def use_groups():
            for ranks in ([0, LAST], [LAST], list(RANKS), [0, 1]):
                group = dist.new_group(ranks)
                if RANK in ranks:
                    dist.all_reduce(tensor := full(RANK), group=group)
                    self.assert_same(tensor, full(sum(ranks)))
            dist.all_to_all_single(full(0, SIZE), full(0, SIZE))
            dist.barrier()

        def helpers():
            names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
            return names.count("regloo\n")

        use_groups()
        threads, descriptors = helpers(), len(os.listdir("/proc/self/fd"))
        for _ in range(10):
            use_groups()
        self.assertLessEqual(helpers(), threads)
        self.assertLess(len(os.listdir("/proc/self/fd")), descriptors + 10)

    def test_the_same_store_serves_again(self):
        for _ in range(3):
            self.connect()
            dist.all_reduce(tensor := full(RANK), group=dist.new_group())
            self.assert_same(tensor, full(TOTAL))

    def test_a_file_store_serves_too(self):
        if RANK == 0:
            folder = tempfile.mkdtemp()
            self.addCleanup(shutil.rmtree, folder)
            self.store.set("folder", folder)
        path = Path(self.store.get("folder").decode()) / "store"
        in_file = dist.FileStore(str(path))
        for _ in range(2):
            self.connect(store=in_file)
            dist.all_reduce(tensor := full(RANK))
            self.assert_same(tensor, full(TOTAL))
        self.assertEqual(path.stat().st_mode & 0o777, 0o600)
        self.tearDown()
        del in_file
        self.meet("done with the file")

    def test_settings_apply_to_groups_made_under_them(self):
        os.environ["REGLOO_TRANSPORT"] = "tcp"
        self.addCleanup(os.environ.pop, "REGLOO_TRANSPORT")
        group = dist.new_group()
        self.assertEqual([regloo.link_to(NEXT), regloo.link_to(NEXT, group)], ["shm", "tcp"])
        dist.all_reduce(tensor := full(RANK, 1 << 20), group=group)
        self.assert_same(tensor, full(TOTAL, 1 << 20))
        dist.barrier()

    def test_splitting(self):
        half = [rank for rank in RANKS if rank % 2 == RANK % 2]
        options = copy.deepcopy(backend_of(dist.group.WORLD).options)
        group = dist.group.WORLD.split_group(half, opts=options, group_name=f"half{RANK % 2}")
        group.allreduce([tensor := full(RANK)]).wait()
        self.assert_same(tensor, full(sum(half)))

    @needs_cuda
    def test_a_world_that_is_bound_to_a_gpu(self):
        self.connect(device_id=DEVICE)
        for group in (dist.split_group(split_ranks=[[0, LAST]]), dist.new_group([0, LAST])):
            if RANK in (0, LAST):
                dist.all_reduce(tensor := full(RANK + 1), group=group)
                self.assert_same(tensor, full(LAST + 2))
        dist.barrier()

    def test_one_backend_for_each_device(self):
        self.connect("cpu:regloo,cuda:gloo")
        dist.all_reduce(tensor := torch.tensor([RANK]))
        self.assertEqual((tensor.item(), regloo.link_to(RANK)), (TOTAL, "self"))

    def test_torch_wraps_it_with_its_own_gloo_for_debugging(self):
        self.addCleanup(dist.set_debug_level, dist.get_debug_level())
        dist.set_debug_level(dist.DebugLevel.DETAIL)
        self.connect()
        dist.all_reduce(tensor := full(RANK))
        self.assert_same(tensor, full(TOTAL))
        self.assertEqual(regloo.link_to(RANK), "self")


class Failures(RankTest):
    def test_bad_arguments_leave_the_group_and_the_tensors_alone(self):
        strided, other = full(5, 8)[::2], full(0, 4 * SIZE, torch.int32)
        for text, call in {
            "has no operator": lambda: dist.all_reduce(strided, dist.ReduceOp.BAND),
            "4 elements, but its part": lambda: dist.all_gather_into_tensor(full(0, SIZE), strided),
            "one dtype": lambda: dist.reduce_scatter_tensor(strided, other),
            "one for each of": lambda: dist.all_gather([strided], strided),
            "add up to": lambda: dist.all_to_all_single(strided, strided, [0] * SIZE, [0] * SIZE),
            "only SUM": lambda: dist.all_reduce(strided.to_sparse(), dist.ReduceOp.MAX),
            "root is 9": lambda: dist.group.WORLD.broadcast(strided, 9),
        }.items():
            with self.assertRaisesRegex(ValueError, text) as caught:
                call()
            self.assertIn(f"rank {RANK} ({socket.gethostname()})", str(caught.exception))
        dist.all_reduce(strided)
        self.assert_same(strided, full(5 * SIZE))

    def test_a_mismatch_quotes_both_calls(self):
        work = dist.all_reduce(full(0, 8 if RANK == 1 else 4), async_op=True)
        for wait in (work.get_future().wait, work.wait):
            with self.assertRaises(RuntimeError) as caught:
                wait()
            self.assertIn("rank 1: allreduce of 8 float32", str(caught.exception))
            self.assertIn("allreduce of 4 float32", str(caught.exception))
        self.assertIsInstance(caught.exception, dist.DistBackendError)
        self.meet("failed")

    def test_sparse_tensors_of_different_shapes(self):
        with self.assertRaisesRegex(ValueError, "has another shape"):
            dist.all_reduce(full(1, 4 + RANK).to_sparse())

    def expect_the_last_rank_to_be_named(self, call):
        dist.barrier()
        if RANK != LAST:
            with self.assertRaisesRegex(dist.DistBackendError, rf"rank {LAST} \(.*not entered"):
                call()
        self.meet("failed")

    def test_a_timeout_names_the_rank_that_is_late(self):
        if not hasattr(backend_of(dist.group.WORLD), "set_timeout"):
            group = dist.new_group(timeout=SHORT * 3)
        else:
            backend_of(group := dist.new_group()).set_timeout(SHORT)
        self.expect_the_last_rank_to_be_named(lambda: dist.all_reduce(full(0), group=group))

    def test_a_receive_is_timed_from_its_wait(self):
        backend = backend_of(dist.group.WORLD)
        if not hasattr(backend, "set_timeout"):
            self.skipTest("this torch cannot change a timeout")
        if RANK == 0:
            backend.set_timeout(timedelta(seconds=0.1))
            work = dist.irecv(full(0), src=LAST)
            with self.assertRaisesRegex(dist.DistBackendError, "still in flight"):
                work.wait(timedelta(seconds=1))
            with self.assertRaisesRegex(dist.DistBackendError, f"100ms for recv.*from rank {LAST}"):
                work.wait()
        self.meet("timed out")

    def test_ranks_that_give_a_group_different_members(self):
        world = dist.group.WORLD
        for make in (dist.new_group, lambda ranks: world.split_group(ranks, group_name="odd")):
            if RANK != 1:
                with self.assertRaisesRegex(dist.DistBackendError, "different members.*has rank"):
                    make([0, 1] if RANK == 0 else [1, LAST])

    def test_a_group_that_does_not_form_names_its_members(self):
        if RANK == 0:
            with self.assertRaisesRegex(dist.DistBackendError, r"gave the group .* \[0, 1\]"):
                dist.new_group([0, 1], timeout=timedelta(seconds=0.2))

    def test_monitored_barrier_of_the_group(self):
        dist.group.WORLD.monitored_barrier(TIMEOUT)
        self.expect_the_last_rank_to_be_named(lambda: dist.group.WORLD.monitored_barrier(SHORT))

    @unittest.skipIf(torch.__version__ < "2.14", "torch allows it only for gloo")
    def test_monitored_barrier(self):
        self.expect_the_last_rank_to_be_named(lambda: dist.monitored_barrier(timeout=SHORT))

    def test_abort_fails_one_group_on_all_ranks(self):
        group = dist.new_group()
        if RANK == 1:
            self.meet("waiting")
            dist.distributed_c10d._abort_process_group(group)
        else:
            work = dist.all_reduce(full(0), group=group, async_op=True)
            self.meet("waiting")
            with self.assertRaisesRegex(dist.DistBackendError, r"rank 1 \(.*\) aborted"):
                work.wait()
        dist.all_reduce(tensor := full(RANK))
        self.assert_same(tensor, full(TOTAL))

    def test_destroying_a_group_fails_what_is_left(self):
        work = dist.irecv(full(0), PREVIOUS)
        future = work.get_future()
        dist.destroy_process_group()
        for wait in (work.wait, future.wait):
            self.assertRaisesRegex(RuntimeError, "closed", wait)
