"""Torch's DDP hooks, with equal buckets and ranks that are late at random."""

import random
import time
from functools import partial
from unittest import mock

import torch
import torch.distributed as dist
from harness import DEVICE, RANK, RankTest, needs_cuda
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import (
    ddp_zero_hook,
    default_hooks,
    optimizer_overlap_hooks,
    post_localSGD_hook,
    powerSGD_hook,
    quantization_hooks,
)
from torch.distributed.optim import ZeroRedundancyOptimizer, _apply_optimizer_in_backward
from torch.distributed.optim.functional_sgd import _FunctionalSGD
from torch.nn.parallel.distributed import DistributedDataParallel, _MixedPrecision

WIDTH, LAYERS, RATE = 32, 4, 0.5


def waiting(hook):
    """The reference: each bucket's calls and callbacks end before the next bucket's begin."""

    def wait(state, bucket):
        future = hook(state, bucket)
        future.wait()
        return future

    return wait


def renamed(hook):
    """Torch refuses its bfloat16 hooks by name, unless it has NCCL."""
    return lambda state, bucket: hook(state, bucket)


def train(prepare, wrap, before=lambda net: None, **options):
    """Returns the weights. `prepare` registers a wrapped hook, and may return the optimizer."""
    torch.manual_seed(0)
    net = nn.Sequential(*[nn.Linear(WIDTH, WIDTH) for _ in range(LAYERS)]).to(DEVICE)
    initial = nn.utils.parameters_to_vector(net.parameters()).detach()
    if wrap is not waiting:
        delays = random.Random(RANK)
        for layer in net:
            layer.weight.register_hook(lambda _: time.sleep(delays.choice((0, 0, 0, 0.005))))
    before(net)
    model = DistributedDataParallel(net, bucket_cap_mb=WIDTH * WIDTH * 4 / 2**20, **options)
    optimizer = prepare(model, wrap)
    data = torch.Generator().manual_seed(RANK)
    for _ in range(5):
        model.zero_grad()
        model(torch.randn(8, WIDTH, generator=data).to(DEVICE)).square().mean().backward()
        if optimizer is not None:
            optimizer.step()
    return nn.utils.parameters_to_vector(net.parameters()).detach() - initial


def registering(hook, make_state=lambda: None):
    def prepare(model, wrap):
        model.register_comm_hook(make_state(), wrap(hook))
        return torch.optim.SGD(model.parameters(), RATE)

    return prepare


class Hooks(RankTest):
    def check(self, prepare, **options):
        expected = train(prepare, waiting, **options)
        changes = train(prepare, lambda hook: hook, **options)
        self.assert_same(changes, expected)
        self.assertGreater(changes.abs().max(), 0.01)
        dist.broadcast(first := changes.clone(), 0)
        self.assert_same(changes, first)

    def test_default_and_compressing_hooks(self):
        for hook in (
            default_hooks.allreduce_hook,
            default_hooks.fp16_compress_hook,
            renamed(default_hooks.bf16_compress_hook),
        ):
            self.check(registering(hook))

    def test_power_sgd(self):
        state = partial(powerSGD_hook.PowerSGDState, None, start_powerSGD_iter=2)
        plain = powerSGD_hook.powerSGD_hook
        for hook in (
            plain,
            default_hooks.fp16_compress_wrapper(plain),
            renamed(default_hooks.bf16_compress_wrapper(plain)),
        ):
            self.check(registering(hook, state))

    def test_batched_power_sgd(self):
        # On any backend it fails in torch's own helper, which takes only batches of matrices.
        helper = powerSGD_hook._orthogonalize
        state = partial(powerSGD_hook.PowerSGDState, None, start_powerSGD_iter=2)
        with mock.patch.object(powerSGD_hook, "_orthogonalize", lambda one: helper(one[None])):
            self.check(registering(powerSGD_hook.batched_powerSGD_hook, state))

    def test_quantization(self):
        self.check(registering(quantization_hooks.quantization_pertensor_hook))
        self.check(registering(quantization_hooks.quantization_perchannel_hook))

    @needs_cuda
    def test_quantization_whose_kernels_are_late(self):
        dequantize = quantization_hooks._dequantize_per_tensor_backend

        def late(*arguments):
            torch.cuda._sleep(5_000_000)
            return dequantize(*arguments)

        with mock.patch.object(quantization_hooks, "_dequantize_per_tensor_backend", late):
            self.check(registering(quantization_hooks.quantization_pertensor_hook))

    def test_post_local_sgd(self):
        state = partial(post_localSGD_hook.PostLocalSGDState, None, dist.new_group(), 2)
        self.check(registering(post_localSGD_hook.post_localSGD_hook, state))

    def test_an_optimizer_after_each_bucket(self):
        def prepare(model, wrap):
            optimizer = _FunctionalSGD([], RATE, _allow_empty_param_list=True)
            state = optimizer_overlap_hooks._OptimizerHookState(optimizer)
            hook = optimizer_overlap_hooks._hook_then_optimizer(default_hooks.allreduce_hook, state)
            model.register_comm_hook(None, wrap(hook))

        self.check(prepare)

    def test_zero(self):
        def prepare(make_hook, shard_buckets, model, wrap):
            zero = ZeroRedundancyOptimizer(
                model.parameters(), torch.optim.SGD, overlap_with_ddp=True, lr=RATE
            )
            hook = make_hook(wrap(default_hooks.allreduce_hook), model, zero, shard_buckets)
            model.register_comm_hook(None, wrap(hook))

        for make_hook in (
            ddp_zero_hook.hook_with_zero_step,
            ddp_zero_hook.hook_with_zero_step_interleaved,
        ):
            for shard_buckets in (False, True):
                self.check(partial(prepare, make_hook, shard_buckets))

    @needs_cuda
    def test_zero_whose_buckets_are_filled_late(self):
        build = ZeroRedundancyOptimizer._build_ddp_param_buckets
        delays = random.Random(RANK)

        def late(zero):
            torch.cuda._sleep(delays.choice((0, 200_000_000)))
            build(zero)

        with mock.patch.object(ZeroRedundancyOptimizer, "_build_ddp_param_buckets", late):
            self.test_zero()

    @needs_cuda
    def test_the_hooks_that_ddp_registers_itself(self):
        def in_backward(net):
            _apply_optimizer_in_backward(torch.optim.SGD, net.parameters(), {"lr": RATE})

        self.check(lambda model, wrap: None, before=in_backward)
        self.check(
            lambda model, wrap: torch.optim.SGD(model.parameters(), RATE),
            mixed_precision=_MixedPrecision(torch.float16, torch.float16, torch.float16),
        )
