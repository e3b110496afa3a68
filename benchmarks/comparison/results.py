"""The timings, their ratios against the best peer, and their form as JSON."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from .cases import Case, Contender, Program
from .placement import Sample


@dataclass
class Result:
    """One contender's microseconds in one table: a list by size, with an entry for each round."""

    contender: Contender
    rounds: dict[int, list[float]] = field(default_factory=dict)
    algorithms: dict[int, str] = field(default_factory=dict)  # Only regloo tells.
    note: str = ""
    failed: bool = False
    samples: dict[int, list[Sample]] = field(default_factory=dict)  # At every distance.
    misplaced: set[int] = field(default_factory=set)  # Sizes with none at the one compared.

    def settle(self, distance: float) -> None:
        """Makes `rounds` the samples at this distance between the cores, or else all."""
        for size, samples in self.samples.items():
            kept = [sample for sample in samples if sample.lies_at(distance)]
            self.rounds[size] = [sample.microseconds for sample in kept or samples]
            (self.misplaced.discard if kept else self.misplaced.add)(size)

    def fail(self, reason: str) -> None:
        """A crash leaves the times that were verified. A wrong result voids them."""
        self.note, self.failed = reason, True
        if "wrong result" in reason:
            self.rounds, self.samples = {}, {}

    def comparable_rounds(self, size: int) -> int:
        return 0 if size in self.misplaced else len(self.rounds.get(size, []))

    @property
    def medians(self) -> dict[int, float]:
        return {size: statistics.median(times) for size, times in self.rounds.items()}

    @property
    def comparable_medians(self) -> dict[int, float]:
        return {size: time for size, time in self.medians.items() if self.comparable_rounds(size)}


@dataclass
class Table:
    """One collective in one case."""

    case: Case
    collective: str
    sizes: Sequence[int]
    results: list[Result]

    def named(self, name: str) -> Result | None:
        return next((r for r in self.results if r.contender.name == name and r.rounds), None)

    def _best(self, size: int, among: Callable[[Contender], bool]) -> Result | None:
        entrants = [r for r in self.results if among(r.contender) and size in r.rounds]
        return min(entrants, key=lambda result: result.medians[size], default=None)

    def best_peer(self, size: int) -> Result | None:
        return self._best(size, lambda contender: contender.is_peer)

    def best_forced(self, size: int) -> Result | None:
        return self._best(size, lambda contender: contender.is_forced)

    def ratios(self, result: Result | None) -> dict[int, float]:
        """The best peer's time over this contender's, so that above 1 is faster.

        A peer with no comparable timing still competes, as leaving it out could only flatter.
        """
        return {
            size: best.medians[size] / time
            for size, time in (result.comparable_medians if result else {}).items()
            if (best := self.best_peer(size))
        }

    def mean_and_worst(self, result: Result | None) -> tuple[float, int] | None:
        """The geometric mean of the ratios and the size with the lowest, if no size is missing."""
        ratios = self.ratios(result)
        if len(ratios) < len(self.sizes):
            return None
        return statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.__getitem__)

    def selection_costs(self) -> dict[int, float]:
        """The automatic choice's time over the best forced one's. The same algorithm costs 1."""
        ours = self.named("regloo")
        costs = {}
        for size, time in (ours.comparable_medians if ours else {}).items():
            if ours and (best := self.best_forced(size)):
                same = best.contender.variant == ours.algorithms.get(size)
                costs[size] = 1.0 if same else time / best.medians[size]
        return costs

    def to_json(self) -> dict[str, Any]:
        return {
            "case": self.case.name,
            "title": self.case.title,
            "ranks": self.case.ranks,
            "collective": self.collective,
            "sizes": list(self.sizes),
            "contenders": [self._result_to_json(result) for result in self.results],
        }

    def _result_to_json(self, result: Result) -> dict[str, Any]:
        mean, worst = self.mean_and_worst(result) or (None, None)
        return {
            "name": result.contender.name,
            "program": result.contender.program.value,
            "variant": result.contender.variant,
            "link": result.contender.link,
            "environment": dict(result.contender.environment),
            "rounds_us": result.rounds,
            "samples": result.samples,
            "misplaced": sorted(result.misplaced),
            "median_us": result.medians,
            "algorithms": result.algorithms,
            "ratio": self.ratios(result),
            "mean_ratio": mean,
            "worst_size": worst,
            "failed": result.failed,
            "note": result.note,
        }

    @staticmethod
    def from_json(table: dict[str, Any]) -> "Table":
        case = Case(table["case"], table["title"], table["ranks"], ())
        results = [_result_from_json(result) for result in table["contenders"]]
        return Table(case, table["collective"], table["sizes"], results)


def _result_from_json(result: dict[str, Any]) -> Result:
    return Result(
        Contender(
            result["name"],
            Program(result["program"]),
            result["link"],
            result["environment"],
            variant=result["variant"],
        ),
        {int(size): times for size, times in result["rounds_us"].items()},
        {int(size): name for size, name in result["algorithms"].items()},
        result["note"],
        result["failed"],
        {int(size): [Sample(*s) for s in of] for size, of in result.get("samples", {}).items()},
        set(result.get("misplaced", [])),
    )


def format_size(size: int) -> str:
    if size == 0:
        return "no data"
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size % (1 << shift) == 0:
            return f"{size >> shift} {unit}"
    return f"{size} B"
