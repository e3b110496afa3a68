"""Times regloo against torch's gloo backend, called from Python, and prints Markdown tables.

    torchrun --nproc-per-node 2 benchmarks/torch_backend.py [--device cuda]

All contenders are groups of the same processes, and take turns in each round. Results are verified.
A figure is the median over the rounds of the slowest rank, with its ratio to gloo's in brackets.
"""

import argparse
import os
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import regloo
import torch
import torch.distributed as dist

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import train_transformer

KIB, MIB = 1 << 10, 1 << 20
TCP = {"REGLOO_SHM": "0", "REGLOO_CUDA_IPC": "0"}


@contextmanager
def environment(settings: dict[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(settings)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


class Contender:
    def __init__(
        self,
        name: str,
        device: torch.device,
        backend: str,
        link: str = "",
        *,
        queued: bool = False,
        own_memory: bool = False,
    ) -> None:
        self.name, self.device, self.backend, self.own_memory = name, device, backend, own_memory
        choices = regloo.Options(queued=True) if queued else None
        with environment(TCP if link == "tcp" else {}):
            self.group: dist.ProcessGroup = dist.new_group(backend=backend, pg_options=choices)
            dist.all_reduce(torch.zeros(MIB, device=device), group=self.group)
        neighbour = (self.group.rank() + 1) % self.group.size()
        if link and regloo.link_to(neighbour, self.group) != link:
            sys.exit(f"{name} does not use {link}. Run all ranks on one host, with no setting.")

    def time(self, action: Callable[[], object], repeats: int) -> float:
        """Seconds for one action on the slowest rank."""
        self.drain()
        dist.barrier()
        start = time.perf_counter()
        for _ in range(repeats):
            action()
        self.drain()
        seconds = torch.tensor((time.perf_counter() - start) / repeats, dtype=torch.float64)
        dist.all_reduce(seconds, dist.ReduceOp.MAX)
        return seconds.item()

    def drain(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize()


@dataclass
class Trial:
    run: Callable[[], object]
    verify: Callable[[], bool]


def pattern(rank: int, count: int, device: torch.device) -> torch.Tensor:
    return (torch.arange(count, device=device, dtype=torch.int32) % 1021 + rank).float()


def total(count: int, device: torch.device) -> torch.Tensor:
    size = dist.get_world_size()
    return pattern(0, count, device) * size + sum(range(size))


def all_reduce(size: int, contender: Contender) -> Trial:
    # Repeated sums end as infinities, which take as long as any other number.
    data = pattern(dist.get_rank(), size // 4, contender.device)
    if contender.own_memory:
        data = regloo.zeros(len(data), device=data.device).copy_(data)
    run = partial(dist.all_reduce, data, group=contender.group)

    def verify() -> bool:
        data.copy_(pattern(dist.get_rank(), len(data), data.device))
        run()
        return torch.equal(data, total(len(data), data.device))

    return Trial(run, verify)


def reduce_scatter(size: int, contender: Contender) -> Trial:
    rank, ranks = dist.get_rank(), dist.get_world_size()
    part = torch.zeros(size // 4 // ranks, device=contender.device)
    whole = pattern(rank, len(part) * ranks, part.device)
    return Trial(
        partial(dist.reduce_scatter_tensor, part, whole, group=contender.group),
        lambda: torch.equal(part, total(len(whole), part.device).chunk(ranks)[rank]),
    )


def all_gather(size: int, contender: Contender) -> Trial:
    rank, ranks = dist.get_rank(), dist.get_world_size()
    part = pattern(rank, size // 4 // ranks, contender.device)
    whole = torch.zeros(len(part) * ranks, device=part.device)
    return Trial(
        partial(dist.all_gather_into_tensor, whole, part, group=contender.group),
        lambda: torch.equal(whole, torch.cat([part + (other - rank) for other in range(ranks)])),
    )


def training(parallel: str, contender: Contender) -> Trial:
    arguments = ["--parallel", parallel, "--device", contender.device.type]
    options = train_transformer.make_parser().parse_args(arguments)
    options.batch = 4 * dist.get_world_size()
    trainer = train_transformer.Trainer(options, contender.group)
    losses: list[torch.Tensor] = []
    return Trial(
        lambda: losses.append(trainer.step(len(losses))), lambda: bool(losses[-1] < losses[0])
    )


def measure(
    make: Callable[[Contender], Trial], contenders: list[Contender], options: argparse.Namespace
) -> list[float]:
    trials = [(contender, make(contender)) for contender in contenders]
    repeats = []
    for contender, trial in trials:
        contender.time(trial.run, 2)
        repeats.append(max(1, round(options.seconds / contender.time(trial.run, 2))))
    rounds = [
        [
            contender.time(trial.run, n)
            for (contender, trial), n in zip(trials, repeats, strict=True)
        ]
        for _ in range(options.rounds)
    ]
    for contender, trial in trials:
        if not trial.verify():
            sys.exit(f"{contender.name} gave a wrong result on rank {dist.get_rank()}.")
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def as_duration(seconds: float) -> str:
    return f"{seconds * 1e6:.3g} µs" if seconds < 999.5e-6 else f"{seconds * 1e3:.3g} ms"


def as_rate(seconds: float) -> str:
    return f"{1 / seconds:.3g}"


def report(*cells: str) -> None:
    if dist.get_rank() == 0:
        print(f"| {' | '.join(cells)} |" if cells else "", flush=True)


def table(
    title: str,
    rows: dict[str, Callable[[Contender], Trial]],
    contenders: list[Contender],
    options: argparse.Namespace,
    show: Callable[[float], str] = as_duration,
) -> None:
    report()
    report(title, *(contender.name for contender in contenders))
    report("---", *["--:"] * len(contenders))
    for name, make in rows.items():
        gloo, *others = measure(make, contenders, options)
        report(name, show(gloo), *(f"{show(other)} ({gloo / other:.2f}x)" for other in others))


def start(parser: argparse.ArgumentParser) -> None:
    warnings.simplefilter("ignore", FutureWarning)  # The names that every release of torch has.
    for name in ("GLOO_SOCKET_IFNAME", "REGLOO_IFNAME"):
        os.environ.setdefault(name, "lo")

    dist.init_process_group("regloo")
    if dist.get_world_size() < 2:
        parser.error("it needs at least two ranks")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, help="15, or 5 with CUDA")
    parser.add_argument("--seconds", type=float, help="of a turn: 0.2, or 0.1 with CUDA")
    parser.add_argument("--training", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    on_gpu = options.device == "cuda"
    options.rounds = options.rounds or (5 if on_gpu else 15)
    options.seconds = options.seconds or (0.1 if on_gpu else 0.2)
    start(parser)
    device = train_transformer.choose_device(options.device)
    contenders = [
        Contender("gloo", device, "gloo"),
        Contender(
            "regloo, CUDA IPC" if on_gpu else "regloo, shared memory", device, "regloo", "shm"
        ),
        Contender("regloo, staged over TCP" if on_gpu else "regloo, TCP", device, "regloo", "tcp"),
    ]
    rows: dict[str, Callable[[Contender], Trial]]
    if on_gpu:
        contenders.insert(2, Contender("queued", device, "regloo", "shm", queued=True))
        own = Contender("regloo's memory", device, "regloo", "shm", own_memory=True)
        rows = {f"{size} KiB": partial(all_reduce, size * KIB) for size in (1, 64)}
        mebibytes = (1, 2, 4, 8, 16, 256)
        rows |= {f"{size} MiB": partial(all_reduce, size * MIB) for size in mebibytes}
        table("`all_reduce`, float32", rows, [*contenders, own], options)
    else:
        rows = {
            "`all_reduce`, 8 B": partial(all_reduce, 8),
            "`all_reduce`, 25 MiB": partial(all_reduce, 25 * MIB),
            "`reduce_scatter_tensor`, 25 MiB": partial(reduce_scatter, 25 * MIB),
            "`all_gather_into_tensor`, 25 MiB": partial(all_gather, 25 * MIB),
        }
        table("Time of a call", rows, contenders, options)
    options.seconds *= 2
    rows = {"DDP": partial(training, "ddp"), "FSDP2": partial(training, "fsdp")}
    if options.training:
        table("Steps a second", rows, contenders, options, as_rate)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
