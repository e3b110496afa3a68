"""Times whole steps of a pretrained GPT-2 under gloo and regloo, and prints a Markdown table.

    pip install transformers
    torchrun --nproc-per-node 2 benchmarks/torch_steps.py

A step's communication is the time that it takes beyond a step with torch's fake backend, whose
calls return at once. The method is otherwise that of torch_backend.py.
"""

import argparse
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.testing._internal.distributed.fake_pg
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch_backend import Contender, Trial, as_rate, measure, report, start
from transformers import AutoModelForCausalLM, AutoTokenizer


def load(options: argparse.Namespace) -> tuple[Any, torch.Tensor]:
    """The model without dropout, and the tokens of this file."""
    tokens = AutoTokenizer.from_pretrained(options.model)(Path(__file__).read_text()[:2000])
    model = AutoModelForCausalLM.from_pretrained(options.model)
    return model.eval(), torch.tensor([tokens.input_ids])


def ddp(model: Any, contender: Contender) -> Any:
    model = torch.nn.parallel.DistributedDataParallel(
        model, process_group=contender.group, gradient_as_bucket_view=True
    )
    if contender.backend == "fake":  # Its futures have no value.
        model.register_comm_hook(None, noop_hook)
    return model


def fsdp2(model: Any, contender: Contender) -> Any:
    for module in (*model.transformer.h, model):
        sharded = fully_shard(module, mesh=DeviceMesh.from_group(contender.group, "cpu"))
        sharded.set_allocate_memory_from_process_group_for_comm(contender.backend == "regloo")
    return model


def training(
    distribute: Callable[[Any, Contender], Any], options: argparse.Namespace, contender: Contender
) -> Trial:
    model, tokens = load(options)
    model = distribute(model, contender)
    batch = tokens.split(options.tokens, dim=1)[dist.get_rank()]
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    losses: list[float] = []

    def step() -> None:
        optimizer.zero_grad()
        loss = model(batch, labels=batch).loss
        loss.backward()
        optimizer.step()
        losses.append(loss.item())

    return Trial(step, lambda: contender.backend == "fake" or losses[-1] < losses[0])


def split_across(group: dist.ProcessGroup, model: Any) -> None:
    """Keeps this rank's heads, hidden units and share of the vocabulary."""
    rank, size = group.rank(), group.size()

    def keep_columns(layer: Any, parts: int) -> None:
        for parameter in (layer.weight, layer.bias):
            mine = parameter.unflatten(-1, (parts, size, -1))[..., rank, :]
            parameter.data = mine.flatten(-2).clone()
        layer.nf //= size

    def sum_over_ranks(_layer: object, _inputs: object, output: torch.Tensor) -> None:
        dist.all_reduce(output, group=group)

    for block in model.transformer.h:
        keep_columns(block.attn.c_attn, 3)
        block.attn.split_size //= size
        keep_columns(block.mlp.c_fc, 1)
        for layer in (block.attn.c_proj, block.mlp.c_proj):
            layer.weight.data = layer.weight.chunk(size)[rank].clone()
            layer.bias.data = layer.bias / size
            layer.register_forward_hook(sum_over_ranks)
    model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.chunk(size)[rank].clone())


@torch.no_grad()
def decoding(options: argparse.Namespace, contender: Contender) -> Trial:
    """A step is the choice of the token that follows a prompt."""
    model, tokens = load(options)
    prompt, group = tokens[:, : options.tokens], contender.group
    expected = model(prompt).logits[0, -1].argmax().item()
    share = -(-model.config.vocab_size // group.size())
    split_across(group, model)
    cache = model(prompt[:, :-1]).past_key_values
    candidates = torch.zeros(group.size(), 2)

    @torch.no_grad()
    def step() -> float:
        score, token = model(prompt[:, -1:], past_key_values=cache).logits[0, -1].max(0)
        cache.crop(-1)
        mine = torch.stack([score, token + group.rank() * share])
        dist.all_gather_into_tensor(candidates, mine[None], group=group)
        return candidates[candidates[:, 0].argmax(), 1].item()

    return Trial(step, lambda: contender.backend == "fake" or step() == expected)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name or a folder")
    parser.add_argument("--tokens", type=int, default=32, help="of a rank's batch, or the prompt")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=0.5, help="of a turn")
    options = parser.parse_args()
    os.environ["DDP_DISABLE_COMM_MEM"] = "0"
    start(parser)
    cpu = torch.device("cpu")
    contenders = [
        Contender("gloo", cpu, "gloo"),
        Contender("regloo, shared memory", cpu, "regloo", "shm"),
        Contender("regloo, TCP", cpu, "regloo", "tcp"),
    ]
    fake = Contender("fake", cpu, "fake")
    rows: dict[str, Callable[[Contender], Trial]] = {
        "DDP": partial(training, ddp, options),
        "FSDP2": partial(training, fsdp2, options),
        "Tensor-parallel decoding": partial(decoding, options),
    }
    report("Steps a second (ratio; communication)", *(contender.name for contender in contenders))
    report("---", *["--:"] * len(contenders))
    for name, make in rows.items():
        *times, alone = measure(make, [*contenders, fake], options)
        report(name, *(f"{as_rate(t)} ({times[0] / t:.2f}x; {1 - alone / t:.0%})" for t in times))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
