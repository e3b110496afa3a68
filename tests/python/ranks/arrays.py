"""regloo.connect() on three ranks of `regloo run`. It must never import torch."""

import array
import gc
import logging
import os
import queue
import signal
import sys
import tempfile
import threading
import unittest

import numpy as np
import regloo
from numpy.testing import assert_array_equal

WORLD = regloo.connect(timeout=120)
RANK, SIZE = WORLD.rank, WORLD.size
TOTAL = sum(range(SIZE))
NEXT, PREVIOUS = (RANK + 1) % SIZE, (RANK - 1) % SIZE


class OnlyDlpack:
    def __init__(self, inner):
        self.__dlpack__, self.__dlpack_device__ = inner.__dlpack__, inner.__dlpack_device__


def views(base):
    cube = base.reshape(2, 3, 4)
    return [cube, cube.T, cube[:, ::-1, 1::2], cube[1, :, 2], cube[:0], cube[1, 1, 1, ...]]


class Case(unittest.TestCase):
    def setUp(self):
        self.world = WORLD.split(0)


class Collectives(Case):
    def both_forms(self, name, arguments, expected):
        for suffix in ("", "_async"):
            result = getattr(self.world, name + suffix)(*arguments())
            assert_array_equal(result.wait() if suffix else result, expected, strict=True)

    def test_every_collective(self):
        def own(count=SIZE, rank=RANK):
            return np.arange(count) + 10 * rank

        everyone = np.stack([own(rank=rank) for rank in range(SIZE)])
        counts = list(range(SIZE))
        joined = np.concatenate([own(rank, rank) for rank in range(SIZE)])
        sums = sum(own(TOTAL, rank) for rank in range(SIZE))[sum(counts[:RANK]) :][:RANK]
        swapped = np.concatenate([own(TOTAL, rank)[sum(counts[:RANK]) :][:RANK] for rank in counts])
        for name, arguments, expected in [
            ("allreduce", lambda: [own(), "max"], everyone[-1]),
            ("reduce", lambda: [own(), 1], everyone.sum(0) if RANK == 1 else own()),
            ("broadcast", lambda: [own(), 2], everyone[2]),
            ("allgather", lambda: [own()], everyone),
            ("allgatherv", lambda: [own(RANK), counts], joined),
            ("gather", lambda: [own(), 1], everyone if RANK == 1 else None),
            ("gatherv", lambda: [own(RANK), counts, 1], joined if RANK == 1 else None),
            ("scatter", lambda: [own(), np.zeros(1, int), 2], everyone[2, RANK : RANK + 1]),
            ("reduce_scatter", lambda: [own()], everyone.sum(0)[RANK : RANK + 1]),
            ("reduce_scatterv", lambda: [own(TOTAL), counts], sums),
            ("alltoall", lambda: [own()], everyone[:, RANK]),
            ("alltoallv", lambda: [own(TOTAL), counts, [RANK] * SIZE], swapped),
            ("barrier", list, None),
        ]:
            with self.subTest(name):
                self.both_forms(name, arguments, expected)

    def test_any_strides_by_either_protocol(self):
        for wrap in (lambda view: view, OnlyDlpack):
            for index in range(6):
                base, expected = np.arange(24.0) + RANK, np.arange(24.0) + RANK
                self.world.allreduce(wrap(views(base)[index]))
                views(expected)[index][...] = views(np.arange(24.0) * SIZE + TOTAL)[index]
                assert_array_equal(base, expected)

    def test_ranks_may_differ_in_their_layout(self):
        matrix = np.arange(6).reshape(2, 3).copy(order="CF"[RANK % 2])
        assert_array_equal(self.world.allreduce(matrix), np.arange(6).reshape(2, 3) * SIZE)

    def test_dtypes(self):
        for dtype in "?bBhHiIlLqefdFD":
            result = self.world.allreduce(np.full(3, RANK, dtype))
            assert_array_equal(result, np.full(3, TOTAL, dtype), strict=True)
        records = np.array([(RANK, b"ab")], dtype=[("Odd", "i2"), ("text", "S3")])
        self.assertEqual(self.world.allgather(records)["Odd"].ravel().tolist(), [0, 1, 2])
        self.assertEqual(self.world.allreduce(array.array("f", [RANK]), "avg")[0], 1)
        self.assertEqual(self.world.broadcast(bytearray(3) if RANK else b"abc"), b"abc")

    def test_shared_memory(self):
        shared = self.world.zeros((512, 512), np.float32)
        shared += RANK
        self.assertTrue((self.world.allreduce(shared) == TOTAL).all())

    def test_objects(self):
        world, ranks = self.world, list(range(SIZE))
        self.assertEqual(world.broadcast_object({"rank": RANK}, 1), {"rank": 1})
        self.assertEqual(world.allgather_object("x" * RANK), ["x" * rank for rank in ranks])
        self.assertEqual(world.gather_object(RANK, 2), ranks if RANK == 2 else None)
        self.assertEqual(world.scatter_object(ranks if RANK == 1 else None, 1), RANK)
        self.assertEqual(world.alltoall_object([RANK] * SIZE), ranks)
        self.assertEqual(world.allgather_object(RANK, tag=3, timeout=60), ranks)
        world.send_object([RANK], NEXT, tag=np.int64(1))
        self.assertEqual(world.recv_object(tag=1), [PREVIOUS])
        with self.assertRaisesRegex(Exception, "pickle"):
            world.allgather_object(threading.Lock() if RANK == 1 else 0)
        world.barrier()


class Waiting(Case):
    def test_messages(self):
        got = np.zeros((4, 2), np.int32)
        work = self.world.recv_async(got[:, 0], tag=5)
        self.assertFalse(work.test())
        self.assertRaises(TimeoutError, work.wait, 0.01)
        self.world.barrier()
        self.world.send(np.full(3, RANK + 1, np.int32), NEXT, tag=5)
        self.assertEqual(work.wait(), regloo.Received(PREVIOUS, 12))
        self.assertEqual(got.T.tolist(), [[PREVIOUS + 1] * 3 + [0], [0] * 4])
        self.world.barrier()

    def test_dropped_work_keeps_its_arrays_and_a_callback_sees_the_result(self):
        self.world.allreduce_async(np.ones(1 << 20)[::2])
        gc.collect()
        strided, seen, done = np.ones(8)[::2], [], threading.Event()
        self.world.allreduce_async(strided).then(lambda _: (seen.append(strided[0]), done.set()))
        self.assertTrue(done.wait(100))
        self.assertEqual(seen, [SIZE])
        self.world.barrier()

    def test_ctrl_c_comes_from_another_thread_and_ends_a_wait(self):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for action in (self.world.barrier, lambda: self.world.split(0)) if RANK == 0 else ():
            with self.assertRaises(KeyboardInterrupt):
                threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
                action()
        WORLD.barrier()
        self.world.abort()

    def test_ctrl_c_among_objects(self):
        signal.signal(signal.SIGINT, signal.default_int_handler)

        def interrupt(action, inside):
            def strike():
                main = threading.main_thread().ident
                while sys._current_frames()[main].f_code is not inside.__code__:
                    os.sched_yield()
                os.kill(os.getpid(), signal.SIGINT)

            with self.assertRaises(KeyboardInterrupt):
                threading.Thread(target=strike).start()
                action()

        if RANK == 0:
            interrupt(self.world.recv_object, regloo.Work.wait)
        WORLD.barrier()
        if RANK == 0:
            self.assertEqual(self.world.recv_object(), "late")
            interrupt(lambda: self.world.allgather_object(0), regloo.World._issue)
        elif RANK == 1:
            self.world.send_object("late", 0)
        WORLD.barrier()
        self.assertRaisesRegex(regloo.Error, "Ctrl-C", self.world.allgather_object, 0)


class Failures(Case):
    def test_bad_arguments_leave_the_group_usable(self):
        frozen = np.ones(3)
        frozen.flags.writeable = False
        world = self.world
        for text, call in [
            ("read-only", lambda: world.allreduce(frozen)),
            ("read-only", lambda: world.allreduce(OnlyDlpack(frozen))),
            ("read-only", lambda: world.recv(b"abc")),
            ("got a list", lambda: world.allreduce([1.0])),
            ("Python objects", lambda: world.broadcast(np.array([None]))),
            ("big-endian", lambda: world.allreduce(np.ones(3, ">f4"))),
            ("did not hand over", lambda: world.allreduce(np.zeros(3, "M8[s]"))),
            ("must be one of", lambda: world.allreduce(np.ones(3), "total")),
            ("only sum and avg", lambda: world.allreduce(np.ones(3, complex), "max")),
            ("must have 9", lambda: world.allgather(np.ones(3), np.ones(3))),
            ("one dtype", lambda: world.allgather(np.ones(1), np.ones(3, int))),
            ("root is 7", lambda: world.broadcast(np.ones(3), 7)),
            ("one for each of 3", lambda: world.allgatherv(np.ones(1), [1])),
            ("must be a name", lambda: world.barrier(algorithm=None)),
            ("tga", lambda: world.send_object(0, NEXT, tga=1)),
            ("allgather_object", lambda: world.allgather([1.0])),
            ("on the host", lambda: world.allreduce(np.ones(3), stream=0)),
        ]:
            self.assertRaisesRegex((ValueError, TypeError), text, call)
        assert_array_equal(world.allreduce(frozen, out=np.empty(3)), [SIZE] * 3)

    def test_a_failure_names_its_culprit_and_the_rest_go_on(self):
        if RANK == 1:
            self.world.abort("it is leaving")
            del self.world
        else:
            with self.assertRaisesRegex(regloo.Error, "it is leaving") as caught:
                self.world.barrier()
            error = caught.exception
            self.assertEqual((error.code, error.ranks), (regloo.ErrorCode.ABORTED, (1,)))
            self.assertEqual(self.world.shrink().parent_ranks, [0, 2])
        WORLD.barrier()

    def test_a_newcomer_joins(self):
        with tempfile.TemporaryDirectory() as folder:
            store = WORLD.broadcast_object(f"file://{folder}", 0)
            if RANK == 2:
                world = regloo.join(store=store, run_id="grown")
            else:
                world = regloo.connect(rank=RANK, size=2, store=store, run_id="grown").grow(1)
            self.assertEqual(world.parent_ranks, [0, 1, -1])
            self.assertIs(world.grow(), world)
            self.assertEqual(world.allgather_object(world.rank), [0, 1, 2])
            WORLD.barrier()

    def test_stats_and_the_log(self):
        lines = queue.Queue()
        regloo.set_log_callback(lambda *line: lines.put(line))
        self.addCleanup(regloo.set_log_callback, None)
        self.world.timeout = 8
        if RANK == 0:
            work = self.world.allreduce_async(np.zeros(3))
            level, text = lines.get(timeout=60)
            self.assertEqual(level, logging.WARNING)
            self.assertIn("has waited", text)
        WORLD.barrier()
        work.wait() if RANK == 0 else self.world.allreduce(np.zeros(3))
        stats = self.world.stats()
        self.assertEqual((stats.calls["allreduce"].calls, stats.calls["allreduce"].bytes), (1, 24))
        self.assertIn("shm", {peer.transport for peer in stats.peers.values()})

    def test_torch_is_not_imported(self):
        self.assertNotIn("torch", sys.modules)


unittest.main()
