"""Turns timings into ratios against the best peer, as JSON and as Markdown."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from .cases import WORST_RATIO_TARGET, Case, Contender


@dataclass
class Result:
    """One contender's microseconds in one case: a list by size, with an entry for each round."""

    contender: Contender
    rounds: dict[int, list[float]] = field(default_factory=dict)
    note: str = ""
    failed: bool = False

    def add(self, times: Mapping[int, float]) -> None:
        for size, time in times.items():
            self.rounds.setdefault(size, []).append(time)

    def fail(self, reason: str) -> None:
        self.rounds, self.note, self.failed = {}, reason, True

    @property
    def medians(self) -> dict[int, float]:
        return {size: statistics.median(times) for size, times in self.rounds.items()}


def format_size(size: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size % (1 << shift) == 0:
            return f"{size >> shift} {unit}"
    return f"{size} B"


def _format_time(microseconds: float | None) -> str:
    if microseconds is None:
        return "-"
    return f"{microseconds:,.{2 if microseconds < 10 else 1 if microseconds < 100 else 0}f}"


def _row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cells) + " |"


@dataclass
class Table:
    case: Case
    sizes: Sequence[int]
    results: list[Result]

    def best_peer(self, size: int) -> Result | None:
        peers = [r for r in self.results if r.contender.is_peer and size in r.rounds]
        return min(peers, key=lambda peer: peer.medians[size], default=None)

    def ratios(self, result: Result) -> dict[int, float]:
        """The best peer's time over this contender's, so that above 1 is faster."""
        return {
            size: best.medians[size] / time
            for size, time in result.medians.items()
            if (best := self.best_peer(size))
        }

    def mean_and_worst(self, result: Result) -> tuple[float, int] | None:
        """The geometric mean of the ratios and the size with the lowest, if no size is missing."""
        ratios = self.ratios(result)
        if len(ratios) < len(self.sizes):
            return None
        return statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.__getitem__)

    def meets_targets(self) -> bool | None:
        ours = next((r for r in self.results if r.contender.name == "regloo"), None)
        if ours is None or (summary := self.mean_and_worst(ours)) is None:
            return None
        mean, worst = summary
        return (
            mean >= self.case.mean_ratio_target and self.ratios(ours)[worst] >= WORST_RATIO_TARGET
        )

    def to_json(self) -> dict[str, object]:
        return {
            "case": self.case.name,
            "title": self.case.title,
            "ranks": self.case.ranks,
            "mean_ratio_target": self.case.mean_ratio_target,
            "worst_ratio_target": WORST_RATIO_TARGET,
            "meets_targets": self.meets_targets(),
            "contenders": [self._result_to_json(result) for result in self.results],
        }

    def _result_to_json(self, result: Result) -> dict[str, object]:
        mean, worst = self.mean_and_worst(result) or (None, None)
        return {
            "name": result.contender.name,
            "link": result.contender.link,
            "environment": dict(result.contender.environment),
            "rounds_us": result.rounds,
            "median_us": result.medians,
            "ratio": self.ratios(result),
            "mean_ratio": mean,
            "worst_size": worst,
            "failed": result.failed,
            "note": result.note,
        }

    def to_markdown(self) -> str:
        lines = [
            f"## {self.case.title}",
            "",
            _row(["", *map(format_size, self.sizes), "Mean", "Worst"]),
            "|---" + "|--:" * (len(self.sizes) + 2) + "|",
            *(self._times_row(result) for result in self.results if result.rounds),
            *(self._ratios_row(r) for r in self.results if not r.contender.is_peer),
            "",
        ]
        verdict = {True: "met", False: "**missed**", None: "not measured"}[self.meets_targets()]
        lines.append(
            f"Target, a mean of {self.case.mean_ratio_target}x and no size below"
            f" {WORST_RATIO_TARGET}x: {verdict}."
        )
        notes = [f"- {r.contender.name} {r.note.splitlines()[0]}" for r in self.results if r.note]
        return "\n".join([*lines, *([""] if notes else []), *notes])

    def _times_row(self, result: Result) -> str:
        cells = [result.contender.name]
        for size in self.sizes:
            time = _format_time(result.medians.get(size))
            cells.append(f"**{time}**" if self.best_peer(size) is result else time)
        return _row([*cells, *self._summary_cells(result)])

    def _ratios_row(self, result: Result) -> str:
        ratios = self.ratios(result)
        cells = (f"{ratios[size]:.2f}x" if size in ratios else "-" for size in self.sizes)
        return _row([f"{result.contender.name} against the best peer", *cells, "", ""])

    def _summary_cells(self, result: Result) -> list[str]:
        if (summary := self.mean_and_worst(result)) is None:
            return ["-", "-"]
        mean, worst = summary
        return [f"{mean:.2f}x", f"{self.ratios(result)[worst]:.2f}x at {format_size(worst)}"]
