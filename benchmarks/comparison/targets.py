"""The targets, and whether a table meets them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from .cases import HALF_TYPES, HALF_TYPES_FROM
from .results import Table, format_size

OTHER_MEAN = 1.2
OTHER_WORST = 0.9
ALLREDUCE_WORST = 0.95
SMALL_BYTES = 1024
OVER_FLOOR = 1.15
HALF_TYPE_SPEED = 0.8
SELECTION_COST = 1.1


@dataclass(frozen=True)
class Verdict:
    target: str
    figure: str = "-"
    margin: float | None = None  # 1 or more if the target is met; None if a cell is missing.

    @property
    def met(self) -> bool | None:
        return None if self.margin is None else self.margin >= 1


def _at_least(
    target: str, figures: Mapping[int, float], sizes: Sequence[int], limit: float
) -> Verdict:
    if any(size not in figures for size in sizes):
        return Verdict(target)
    worst = min(sizes, key=figures.__getitem__)
    return Verdict(target, _figure(figures[worst], worst), figures[worst] / limit)


def _at_most(
    target: str, figures: Mapping[int, float], sizes: Sequence[int], limit: float
) -> Verdict:
    if any(size not in figures for size in sizes):
        return Verdict(target)
    worst = max(sizes, key=figures.__getitem__)
    return Verdict(target, _figure(figures[worst], worst), limit / figures[worst])


def _figure(ratio: float, size: int) -> str:
    return f"{ratio:.2f}x" + (f" at {format_size(size)}" if size else "")


def _inverse(ratios: Mapping[int, float]) -> dict[int, float]:
    return {size: 1 / ratio for size, ratio in ratios.items()}


def _against_peers(table: Table) -> Iterator[Verdict]:
    allreduce = table.collective == "allreduce"
    mean = table.case.allreduce_target if allreduce else OTHER_MEAN
    worst = ALLREDUCE_WORST if allreduce else OTHER_WORST
    ours, target = table.named("regloo"), f"Mean {mean}x the best peer"
    summary = table.mean_and_worst(ours)
    yield Verdict(target, f"{summary[0]:.2f}x", summary[0] / mean) if summary else Verdict(target)
    if len(table.sizes) > 1:
        yield _at_least(f"No size below {worst}x", table.ratios(ours), table.sizes, worst)


def verdicts(table: Table) -> Iterator[Verdict]:
    """One for each target whose contenders were entered."""
    entered = {result.contender.name: result.contender for result in table.results}
    if "regloo" not in entered:
        return
    if any(result.failed for result in table.results if result.contender.name == "regloo"):
        yield Verdict("Finishes every call", margin=0)
        return
    if any(contender.is_peer for contender in entered.values()):
        yield from _against_peers(table)

    small = [size for size in table.sizes if size <= SMALL_BYTES]
    if small and "floor" in entered and entered["floor"].link == "tcp":
        target = f"Small messages within {OVER_FLOOR}x of the bare loop"
        yield _at_most(target, _inverse(table.over_regloo("floor")), small, OVER_FLOOR)

    large = [size for size in table.sizes if size >= HALF_TYPES_FROM]
    for name in HALF_TYPES:
        if large and f"regloo:{name}" in entered:
            target = f"{name} at {HALF_TYPE_SPEED}x float32's bytes a second"
            speeds = _inverse(table.over_regloo(f"regloo:{name}"))
            yield _at_least(target, speeds, large, HALF_TYPE_SPEED)

    if any(contender.is_forced for contender in entered.values()):
        target = f"Automatic within {SELECTION_COST}x of the best forced"
        yield _at_most(target, table.selection_costs(), table.sizes, SELECTION_COST)
