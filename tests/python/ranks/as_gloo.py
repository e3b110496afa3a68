"""A program that knows only gloo. It runs under REGLOO_REPLACE_GLOO=1."""

import sys
from datetime import timedelta

import harness
import regloo
import torch
import torch.distributed as dist
from harness import LAST, NEXT, RANK, RANKS, SIZE, TIMEOUT, RankTest
from regloo._torch.gloo import _REAL as RealGloo
from torch.distributed.device_mesh import init_device_mesh

TOTAL = sum(RANKS)


class AsGloo(RankTest):
    def connect(self, backend="gloo", store=None, **more):
        super().connect(backend, store, **more)

    def expect_regloo(self, group):
        self.assertEqual(regloo.link_to(NEXT, group), "shm")
        group.allreduce([tensor := torch.tensor([RANK])]).wait()
        self.assertEqual(tensor.item(), TOTAL)

    def test_every_way_to_ask_for_it(self):
        for backend in ("gloo", "cpu:gloo", *([] if torch.cuda.is_available() else [None])):
            self.connect(backend)
            self.expect_regloo(dist.group.WORLD)
        self.expect_regloo(dist.new_group(backend="gloo"))
        options = dist.ProcessGroupGloo._Options()
        options._devices = [dist.ProcessGroupGloo.create_device(hostname="127.0.0.1")]
        for name, last in (("timed", TIMEOUT), ("with options", options)):
            backend = dist.ProcessGroupGloo(dist.PrefixStore(name, self.store), RANK, SIZE, last)
            self.assertIsInstance(backend, dist.ProcessGroupGloo)
            self.expect_regloo(backend)

    def test_the_class_can_be_used_as_torchs(self):
        class Own(dist.ProcessGroupGloo):
            def __init__(self, *arguments):
                super().__init__(*arguments)
                self.mark = 1

        backend = Own(dist.PrefixStore("own", self.store), RANK, SIZE, TIMEOUT.total_seconds())
        self.expect_regloo(backend)
        self.assertEqual((backend.mark, backend.options._threads), (1, 2))
        self.assertNotIsInstance(dist.group.WORLD._get_backend(torch.device("cpu")), Own)
        override = {"all": dist.ProcessGroupGloo._Options()}
        mesh = init_device_mesh("cpu", (SIZE,), mesh_dim_names=("all",), backend_override=override)
        self.expect_regloo(mesh.get_group("all"))

    def test_ddp_on_a_group_that_is_put_together_by_hand(self):
        store, gloo = dist.PrefixStore("by hand", self.store), dist.ProcessGroup.BackendType.GLOO
        group = dist.ProcessGroup(store, RANK, SIZE)
        group._set_default_backend(gloo)
        group._register_backend(torch.device("cpu"), gloo, dist.ProcessGroupGloo(store, RANK, SIZE))
        for each in (group, dist.group.WORLD):
            model = torch.nn.parallel.DistributedDataParallel(
                torch.nn.Linear(1, 1), process_group=each
            )
            model(torch.tensor([float(RANK)])).backward()
            self.assertAlmostEqual(model.module.weight.grad.item(), TOTAL / SIZE, places=5)
            self.assertEqual(
                (each.name(), model._get_ddp_logging_data()["backend_name"]), ("gloo", "gloo")
            )

    def test_tools_find_gloos_names_and_phrases(self):
        with torch.autograd.profiler.profile() as profile:
            dist.all_reduce(torch.ones(1))
        self.assertIn("gloo:all_reduce", [event.name for event in profile.function_events])
        if RANK != LAST:
            phrase = f"Rank {LAST} failed to pass monitoredBarrier in 2000 ms.*not entered"
            with self.assertRaisesRegex(RuntimeError, phrase):
                dist.monitored_barrier(timeout=timedelta(seconds=2))
        self.meet("failed")

    def test_a_rank_that_has_not_switched_is_named(self):
        store = dist.PrefixStore("mixed", self.store)
        if RANK == LAST:
            with self.assertRaises(RuntimeError):  # The real gloo can only time out.
                RealGloo(store, RANK, SIZE, timedelta(seconds=1))
        else:
            with self.assertRaisesRegex(RuntimeError, f"have switched.*rank {LAST} has not"):
                dist.ProcessGroupGloo(store, RANK, SIZE, TIMEOUT)


harness.main(sys.modules[__name__])
