"""Each way of training gives the losses of one process. Arguments choose tests by name."""

import os
import sys
import unittest
from pathlib import Path
from unittest import mock

import harness
import hooks
import regloo
import torch
import torch.distributed as dist
from harness import DEVICE, RANK, SIZE, RankTest, train_transformer
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel

STEPS = range(5)


def make_trainer(group, *arguments):
    small = ["--width", "32", "--layers", "2", "--context", "8", "--device", DEVICE.type]
    options = train_transformer.make_parser().parse_args([*small, *arguments])
    return train_transformer.Trainer(options, group)


def replace_model(trainer, model, mesh):
    """Plain SGD, which unlike Adam shows a gradient that is off by a factor."""
    trainer.model, trainer.optimizer = (
        model,
        torch.optim.SGD(model.parameters(), 0.5, foreach=False),
    )
    if mesh is not None:
        trainer.rank, trainer.size = mesh.get_local_rank(), mesh.size()
    return trainer


def is_shared(tensor):
    for line in Path("/proc/self/maps").read_text().splitlines():
        start, end = (int(address, 16) for address in line.split()[0].split("-"))
        if start <= tensor.data_ptr() < end:
            return "memfd:regloo" in line
    return False


def on_a_mesh(test):
    return unittest.skipUnless(SIZE == 4, "needs four ranks")(test)


class Training(RankTest):
    def expect_the_losses_of_one_process(self, trainer, mesh=None, prepare=lambda model: None):
        alone = make_trainer(None)
        prepare(alone.model)
        replace_model(alone, alone.model, None)
        replace_model(trainer, trainer.model, mesh)
        expected = torch.stack([alone.step(step) for step in STEPS])
        losses = torch.stack([trainer.step(step) for step in STEPS])
        dist.all_reduce(losses, dist.ReduceOp.AVG)
        torch.testing.assert_close(losses, expected, rtol=1e-4, atol=0)
        self.assertLess(losses[-1], losses[0] - 0.1)

    def test_ddp(self):
        self.expect_the_losses_of_one_process(make_trainer(dist.group.WORLD))

    def test_ddp_with_small_buckets_sparse_gradients_and_unused_parameters(self):
        def prepare(model):
            model.tokens.sparse = True
            model.unused = nn.Linear(2, 2, device=DEVICE)

        trainer = make_trainer(None)
        prepare(trainer.model)
        trainer.model = DistributedDataParallel(
            trainer.model, bucket_cap_mb=0.01, find_unused_parameters=True
        )
        self.expect_the_losses_of_one_process(
            trainer, init_device_mesh(DEVICE.type, (SIZE,)), prepare
        )

    def test_fsdp2(self):
        self.expect_the_losses_of_one_process(make_trainer(dist.group.WORLD, "--parallel", "fsdp"))

    def test_ddp_with_buckets_in_shared_memory(self):
        with mock.patch.dict(os.environ, DDP_DISABLE_COMM_MEM="0"):
            trainer = make_trainer(None)
            trainer.model = DistributedDataParallel(trainer.model, gradient_as_bucket_view=True)
            self.expect_the_losses_of_one_process(trainer, init_device_mesh(DEVICE.type, (SIZE,)))
        if DEVICE.type == "cpu":
            self.assertTrue(is_shared(trainer.model.module.blocks[0].mlp_in.weight.grad))

    def test_fsdp2_with_buffers_in_shared_memory(self):
        trainer = make_trainer(dist.group.WORLD, "--parallel", "fsdp")
        for module in (*trainer.model.blocks, trainer.model):
            module.set_allocate_memory_from_process_group_for_comm(True)
        self.expect_the_losses_of_one_process(trainer)

    def test_tensors_and_arrays_in_shared_memory(self):
        tensor = regloo.zeros((300, 101), torch.int32)
        self.assertTrue(is_shared(tensor))
        array = tensor.numpy()
        array += RANK
        for _ in range(3):
            dist.all_reduce(tensor[1:], dist.ReduceOp.MAX)
        self.assertEqual((set(array[0]), set(array[1:].flat)), ({RANK}, {SIZE - 1}))
        self.assertEqual(regloo.zeros(0).shape, (0,))
        self.assertRaisesRegex(ValueError, "cannot have the shape", regloo.zeros, (-1, -1))

    @on_a_mesh
    def test_fsdp2_sharded_one_way_and_replicated_the_other(self):
        mesh = init_device_mesh(DEVICE.type, (2, 2), mesh_dim_names=("replicate", "shard"))
        trainer = make_trainer(None)
        for module in (*trainer.model.blocks, trainer.model):
            fully_shard(module, mesh=mesh)
        self.expect_the_losses_of_one_process(trainer, init_device_mesh(DEVICE.type, (SIZE,)))

    @on_a_mesh
    def test_tensor_parallelism_and_fsdp2_on_a_mesh(self):
        mesh = init_device_mesh(DEVICE.type, (2, 2), mesh_dim_names=("data", "tensor"))
        trainer = make_trainer(None)
        for block in trainer.model.blocks:
            plan = {"mlp_in": ColwiseParallel(), "mlp_out": RowwiseParallel()}
            fully_shard(parallelize_module(block, mesh["tensor"], plan), mesh=mesh["data"])
        fully_shard(trainer.model, mesh=mesh["data"])
        self.expect_the_losses_of_one_process(trainer, mesh["data"])

    @on_a_mesh
    def test_dtensor_changes_placements(self):
        mesh = init_device_mesh(DEVICE.type, (2, 2))
        whole = torch.arange(35.0, device=DEVICE).view(5, 7)
        tensor = distribute_tensor(whole, mesh, [Shard(0), Shard(1)])
        for placements in ([Shard(1), Shard(0)], [Replicate(), Shard(1)], [Shard(0), Shard(1)]):
            tensor = tensor.redistribute(mesh, placements)
            self.assert_same(tensor.full_tensor(), whole)
        sums = tensor.sum(0)
        self.assertEqual(sums.placements[0], Partial())
        self.assert_same(sums.redistribute(mesh, [Shard(0)] * 2).full_tensor(), whole.sum(0))

    def test_forked_loader_workers_are_harmless(self):
        held_up = harness.full(RANK)
        works = [dist.all_reduce(held_up, async_op=True)] if RANK != 0 else []
        group = dist.new_group()
        loader = torch.utils.data.DataLoader(
            range(6), batch_size=2, num_workers=2, multiprocessing_context="fork"
        )
        for _ in range(2):
            sums = []
            for batch in loader:
                dist.all_reduce(batch := batch.to(DEVICE), group=group)
                sums += batch.tolist()
            self.assertEqual(sums, [number * SIZE for number in range(6)])
        for work in works or [dist.all_reduce(held_up, async_op=True)]:
            work.wait()
        self.assert_same(held_up, harness.full(sum(harness.RANKS)))


harness.main(sys.modules[__name__], hooks)
