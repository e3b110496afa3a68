"""Reads what a race prints, and makes a table of it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from . import ComparisonError
from .cases import KIB, MIB


@dataclass(frozen=True)
class Figures:
    """One library's, in one cell."""

    microseconds: float
    loopback_bytes: float
    progress: float  # Of the threads that compute.


@dataclass(frozen=True)
class Timing:
    peer_name: str
    size: int
    ratio: float  # Above 1, regloo is faster.
    ours: Figures
    peer: Figures

    def check_links(self, ours: str, peers: str) -> None:
        """Small calls prove nothing, as launchers talk over loopback too."""
        for name, figures, link in (
            ("regloo", self.ours, ours),
            (self.peer_name, self.peer, peers),
        ):
            used = "tcp" if figures.loopback_bytes > self.size / 4 else "shm"
            if self.size >= 16 * KIB and used != link:
                raise ComparisonError(f"{name} used {used} in place of {link}")


def parse_timings(output: str, peer_name: str) -> list[Timing]:
    timings = []
    for size, numbers in re.findall(r"^time \w+:(\d+)\S* (.*)$", output, re.MULTILINE):
        ratio, *figures = map(float, numbers.split())
        ours, peer = Figures(*figures[:3]), Figures(*figures[3:])
        timings.append(Timing(peer_name, int(size), ratio, ours, peer))
    return timings


def against_the_best(timings: Sequence[Timing]) -> list[Timing]:
    """For each size, the race that regloo did worst in."""
    sizes = sorted({timing.size for timing in timings})
    return [min((t for t in timings if t.size == size), key=lambda t: t.ratio) for size in sizes]


def _size(size: int) -> str:
    unit, name = next(
        u for u in ((MIB, "MiB"), (KIB, "KiB"), (1, "B")) if size >= u[0] or u[0] == 1
    )
    return f"{size / unit:g} {name}"


def _cell(timing: Timing) -> str:
    times = f"{timing.ours.microseconds:.4g} µs, {timing.peer_name}"
    return f"{_size(timing.size)}: {timing.ratio:.2f} ({times})"


def to_markdown(results: Mapping[str, Sequence[Timing]]) -> str:
    lines = ["| Case | Mean | Worst | Computing | Sizes |", "|---|--:|--:|--:|---|"]
    for name, timings in results.items():
        best = against_the_best(timings)
        ratios = [timing.ratio for timing in best]
        shares = [t.ours.progress / t.peer.progress for t in best if t.peer.progress > 0]
        computing = f"{geometric_mean(shares):.2f}" if shares else ""
        summary = f"{geometric_mean(ratios):.2f} | {min(ratios):.2f} | {computing}"
        lines.append(f"| {name} | {summary} | {'; '.join(map(_cell, best))} |")
    return "\n".join(lines) + "\n"
