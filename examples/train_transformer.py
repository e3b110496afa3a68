"""Trains a small transformer to predict the next byte of a text.

    torchrun --nproc-per-node 2 examples/train_transformer.py --backend regloo

The import of regloo and the backend's name are all that differ from a program for gloo.
"""

import argparse
import os
import time
from pathlib import Path

import regloo
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.attention_in = nn.Linear(width, 3 * width, bias=False)
        self.attention_out = nn.Linear(width, width)
        self.mlp_norm = nn.LayerNorm(width)
        self.mlp_in = nn.Linear(width, 4 * width)
        self.mlp_out = nn.Linear(4 * width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        projected = self.attention_in(self.attention_norm(x)).unflatten(-1, (3, self.heads, -1))
        query, key, value = projected.permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.attention_out(mixed.transpose(1, 2).flatten(2))
        return torch.add(x, self.mlp_out(nn.functional.gelu(self.mlp_in(self.mlp_norm(x)))))


class Transformer(nn.Module):
    def __init__(self, width: int, layers: int, context: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(256, width)
        self.positions = nn.Parameter(torch.zeros(context, width))
        self.blocks = nn.Sequential(*(Block(width, heads=4) for _ in range(layers)))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 256))

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        """The loss of predicting each byte of the windows from those before it."""
        logits = self.head(self.blocks(self.tokens(windows[:, :-1]) + self.positions))
        return nn.functional.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())


class Trainer:
    """Every rank draws the same batches, and takes its share of each."""

    def __init__(self, options: argparse.Namespace, group: dist.ProcessGroup | None) -> None:
        self.options = options
        self.device = choose_device(options.device)
        self.rank, self.size = (group.rank(), group.size()) if group else (0, 1)
        text = torch.tensor(list(options.text.read_bytes()))
        self.windows = text.unfold(0, options.context + 1, 1)
        torch.manual_seed(0)
        model = Transformer(options.width, options.layers, options.context).to(self.device)
        self.model = self.distribute(model, group) if group else model
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-3, fused=True)

    def distribute(self, model: Transformer, group: dist.ProcessGroup) -> nn.Module:
        if self.options.parallel == "ddp":
            return nn.parallel.DistributedDataParallel(model, process_group=group)
        mesh = DeviceMesh.from_group(group, self.device.type)
        for module in (*model.blocks, model):
            fully_shard(module, mesh=mesh)
        return model

    def step(self, number: int) -> torch.Tensor:
        generator = torch.Generator().manual_seed(number)
        starts = torch.randint(len(self.windows), (self.options.batch,), generator=generator)
        batch = self.windows[starts[self.rank :: self.size]].to(self.device)
        self.optimizer.zero_grad()
        loss: torch.Tensor = self.model(batch)
        loss.backward()
        self.optimizer.step()
        return loss.detach()


def choose_device(kind: str) -> torch.device:
    if kind == "cpu":
        return torch.device("cpu")
    torch.cuda.init()
    torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    return torch.device("cuda", torch.cuda.current_device())


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--backend", default="regloo", help="such as regloo or gloo")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--parallel", choices=["ddp", "fsdp"], default="ddp")
    parser.add_argument("--text", type=Path, default=Path(__file__), help="the file to learn")
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--batch", type=int, default=8, help="windows in a step, over all ranks")
    parser.add_argument("--context", type=int, default=32, help="bytes in a window")
    parser.add_argument("--width", type=int, default=256, help="a multiple of 4")
    parser.add_argument("--layers", type=int, default=4)
    return parser


def main() -> None:
    parser = make_parser()
    options = parser.parse_args()
    dist.init_process_group(options.backend)
    rank, size = dist.get_rank(), dist.get_world_size()
    if options.batch % size != 0:
        parser.error(f"--batch must be a multiple of the {size} ranks")
    trainer = Trainer(options, dist.group.WORLD)
    if rank == 0 and options.backend == "regloo":
        print(f"rank {size - 1} is reached by {regloo.link_to(size - 1)}")

    start = time.perf_counter()
    for step in range(1, options.steps + 1):
        loss = trainer.step(step)
        if step % 10 == 0 or step in (1, options.steps):
            dist.all_reduce(loss)
            if rank == 0:
                print(f"step {step}: loss {loss.item() / size:.4f}", flush=True)
    if rank == 0:
        print(f"{options.steps / (time.perf_counter() - start):.1f} steps a second")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
