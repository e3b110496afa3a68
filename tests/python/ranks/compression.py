"""regloo's DDP hook, with a rank on each of two hosts."""

import copy
import sys

import harness
import regloo
import torch
import torch.distributed as dist
from harness import RANK, SIZE
from torch.nn.parallel import DistributedDataParallel


def layers(dtype=torch.float32):
    torch.manual_seed(0)
    return torch.nn.Sequential(*[torch.nn.Linear(200, 200) for _ in range(3)]).to(dtype)


def gradients_of(model, batch):
    model.zero_grad()
    model(batch).square().mean().backward()
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()]).double()


class CompressionHook(harness.RankTest):
    def errors(self, compression, dtype=torch.float32):
        """Of one step's gradients, and of the mean of 20 steps', relative to the exact ones."""
        model = layers(dtype)
        exact_model = DistributedDataParallel(copy.deepcopy(model))
        model = DistributedDataParallel(model, bucket_cap_mb=0.1)
        model.register_comm_hook(regloo.CompressionState(compression), regloo.compression_hook)
        torch.manual_seed(RANK)
        batch = torch.randn(8, 200, dtype=dtype)
        exact = gradients_of(exact_model, batch)
        steps = torch.stack([gradients_of(model, batch) for _ in range(21)][1:])
        replicas = [torch.empty_like(steps) for _ in range(SIZE)]
        dist.all_gather(replicas, steps)
        self.assert_same(replicas[0], replicas[1])
        return [(found - exact).norm() / exact.norm() for found in (steps[0], steps.mean(0))]

    def test_errors_are_small_and_cancel_over_the_steps(self):
        for compression, most in [("int8", 0.03), ("bfloat16", 0.01)]:
            of_one, of_mean = self.errors(compression)
            self.assertTrue(most / 100 < of_one < most, of_one)
            self.assertLess(of_mean, of_one / 8)

    def test_half_gradients(self):
        self.assertLess(self.errors("int8", torch.bfloat16)[0], 0.03)

    def test_an_overflow_reaches_all_ranks_and_spares_the_next_step(self):
        model = DistributedDataParallel(layers())
        model.register_comm_hook(regloo.CompressionState(), regloo.compression_hook)
        finite = [
            bool(gradients_of(model, torch.full((1, 200), value)).isfinite().all())
            for value in (1.0, 1.0, torch.inf if RANK == 0 else 1.0, 1.0)
        ]
        self.assertEqual(finite, [True, True, False, True])

    def test_an_unknown_name(self):
        with self.assertRaisesRegex(ValueError, "int4.*bfloat16.*int8"):
            regloo.CompressionState("int4")


if __name__ == "__main__":
    harness.main(sys.modules[__name__])
