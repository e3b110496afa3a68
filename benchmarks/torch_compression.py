"""Fine-tunes a pretrained GPT-2 with DDP, with and without compression, and prints a table.

    pip install transformers
    benchmarks/shaped/compression python benchmarks/torch_compression.py FOLDER_OF_THE_MODEL

The models take turns at each step, on the same batches of regloo's manual.
"""

import argparse
import statistics
import time
from pathlib import Path
from typing import Any

import regloo
import torch
import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from transformers import AutoModelForCausalLM, AutoTokenizer

DOCS = Path(__file__).parents[1] / "docs"


class Run:
    def __init__(self, folder: str, group: Any, state: object = None, hook: Any = None) -> None:
        model = AutoModelForCausalLM.from_pretrained(folder).eval()  # Without dropout.
        self.model = torch.nn.parallel.DistributedDataParallel(
            model, process_group=group, gradient_as_bucket_view=True
        )
        if hook is not None:
            self.model.register_comm_hook(state, hook)
        self.optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
        self.losses: list[float] = []
        self.seconds: list[float] = []

    def step(self, batch: torch.Tensor) -> None:
        dist.barrier()
        start = time.perf_counter()
        self.optimizer.zero_grad()
        loss = self.model(batch, labels=batch).loss
        loss.backward()
        self.optimizer.step()
        self.seconds.append(time.perf_counter() - start)
        loss = loss.detach()
        dist.all_reduce(loss, dist.ReduceOp.AVG)
        self.losses.append(loss.item())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", help="a folder, as test hosts reach no model hub")
    parser.add_argument("--tokens", type=int, default=64, help="of a rank's batch")
    parser.add_argument("--steps", type=int, default=40)
    options = parser.parse_args()
    dist.init_process_group("regloo")
    text = "".join(page.read_text() for page in sorted(DOCS.glob("*.md")))
    tokens = torch.tensor([AutoTokenizer.from_pretrained(options.model)(text).input_ids])
    batches = tokens.split(options.tokens, dim=1)[dist.get_rank() :: dist.get_world_size()]

    gloo = dist.new_group(backend="gloo")
    runs = {
        "regloo, exact": Run(options.model, None),
        "gloo, `fp16_compress_hook`": Run(options.model, gloo, gloo, fp16_compress_hook),
        "regloo, `int8`": Run(
            options.model, None, regloo.CompressionState("int8"), regloo.compression_hook
        ),
    }
    for batch in batches[: options.steps]:
        for run in runs.values():
            run.step(batch)

    if dist.get_rank() == 0:
        exact = runs["regloo, exact"].losses
        print("| | Seconds a step | First loss | Last loss | Furthest from the exact loss |")
        print("|---|--:|--:|--:|--:|")
        for name, run in runs.items():
            pairs = zip(run.losses, exact, strict=True)
            gap = max(abs(ours / theirs - 1) for ours, theirs in pairs)
            cells = statistics.median(run.seconds), run.losses[0], run.losses[-1]
            print("|", name, *(f"| {cell:.3f}" for cell in cells), f"| {gap:.2%} |")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
