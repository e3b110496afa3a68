"""Runs one case's contenders in turn, each launched once a round for all of its cells."""

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .cases import Contender
from .placement import Placement, Sample
from .programs import Programs
from .results import Result, Table, format_size
from .runner import Run, Runner, Timing

# How far behind the best a rival must be to sit out a cell's later rounds. Short calls vary
# more, and cost little to time.
LONG_CALL_MICROSECONDS = 2000
BEHIND_IN_LONG_CALLS = 1.7
BEHIND_IN_SHORT_CALLS = 4
TCP_HEADER_BYTES = 40


@dataclass(frozen=True)
class Cell:
    table: Table
    result: Result
    size: int

    def __str__(self) -> str:
        """As the sweep programs spell it."""
        parts = (self.table.collective, str(self.size), self.result.contender.variant)
        return ":".join(filter(None, parts))

    def record(self, timing: Timing) -> None:
        # A library that was told to use TCP may still use shared memory for some calls.
        least = max(self.size, TCP_HEADER_BYTES) // 2
        if self.result.contender.link == "tcp" and timing.loopback_bytes < least:
            self.result.note = f"did not use tcp at {format_size(self.size)}"
            self.result.failed = True
            return
        sample = Sample(timing.microseconds, *timing.distances)
        self.result.samples.setdefault(self.size, []).append(sample)
        if timing.algorithm:
            self.result.algorithms[self.size] = timing.algorithm

    def is_far_behind(self) -> bool:
        contender = self.result.contender
        is_rival = contender.is_peer or contender.is_forced
        if not is_rival or not self.result.comparable_rounds(self.size):
            return False
        best = (self.table.best_peer if contender.is_peer else self.table.best_forced)(self.size)
        if best is None or not best.comparable_rounds(self.size):
            return False
        fastest = min(self.result.rounds[self.size])
        long = fastest > LONG_CALL_MICROSECONDS and best.medians[self.size] > LONG_CALL_MICROSECONDS
        factor = BEHIND_IN_LONG_CALLS if long else BEHIND_IN_SHORT_CALLS
        return fastest > factor * best.medians[self.size]


def _launched_name(contender: Contender) -> str:
    return contender.name.partition(":")[0]


class Race:
    def __init__(
        self, tables: Sequence[Table], runner: Runner, placement: Placement, *, prune: bool
    ) -> None:
        self._case = tables[0].case
        self._results = [result for table in tables for result in table.results]
        self._runner = runner
        self._placement = placement
        self._prune = prune
        # Variants follow one another at each size, so that they meet the machine in one state.
        self._cells: dict[str, list[Cell]] = {}
        for table in tables:
            for size in table.sizes:
                for result in table.results:
                    if result.contender.enters(table.collective, size):
                        name = _launched_name(result.contender)
                        self._cells.setdefault(name, []).append(Cell(table, result, size))

    def _log(self, name: str, message: str) -> None:
        print(f"{self._case.name:12} {name:18} {message}", file=sys.stderr, flush=True)

    def check(self, programs: Programs) -> None:
        """Withdraws the contenders that are not fit to be timed."""
        for name, cells in self._cells.items():
            contender = cells[0].result.contender
            absence = programs.lacks(contender)
            if note := absence or self._runner.check(self._case, contender):
                for cell in cells:
                    cell.result.note, cell.result.failed = note, not absence
                cells.clear()
                self._log(name, note)

    def settle(self) -> None:
        distance = self._placement.usual_distance
        for result in self._results:
            result.settle(distance)

    def run_round(self, number: int) -> None:
        self._run(number, lambda _: True)

    def make_up(self, number: int, least: int) -> None:
        """A round for the cells that have too few timings at the usual distance."""
        self._run(number, lambda cell: cell.result.comparable_rounds(cell.size) < least)

    def _run(self, number: int, wanted: Callable[[Cell], bool]) -> None:
        self.settle()
        # Alternating the order cancels a steady drift in the machine's speed.
        for name in reversed(self._cells) if number % 2 else self._cells:
            start = time.monotonic()
            cells = [
                cell
                for cell in self._cells[name]
                if wanted(cell) and not (self._prune and cell.is_far_behind())
            ]
            pending = cells
            while pending:
                pending = self._launch(name, pending)
            if cells:
                seconds = time.monotonic() - start
                self._log(name, f"round {number + 1}: {len(cells)} cells in {seconds:.1f} s")

    def _launch(self, name: str, cells: list[Cell]) -> list[Cell]:
        """Returns the cells that are still to be timed, after one of them ended the launch."""
        run = self._runner.sweep(self._case, cells[0].result.contender, [str(c) for c in cells])
        times = run.times
        for cell in cells:
            if str(cell) in times:
                cell.record(times[str(cell)])
                self._placement.distances += times[str(cell)].distances
        self.settle()
        pending = [cell for cell in cells if str(cell) not in times]
        if not pending:
            if run.failure or run.timed_out:
                self._log(name, f"finished its cells, but {run.failure or 'did not exit'}")
            return []
        for cell in pending[:1] if run.started else pending:
            self._withdraw(name, cell, run)
        self._log(name, f"{pending[0].table.collective} {pending[0].result.note}")
        entered = {id(cell) for cell in self._cells[name]}
        return [cell for cell in pending if id(cell) in entered]

    def _withdraw(self, name: str, cell: Cell, run: Run) -> None:
        """A slow contender keeps its smaller sizes; one that failed loses the whole collective."""
        result = cell.result
        if run.timed_out:
            result.note = f"ran out of time at {format_size(cell.size)}"
        else:
            result.fail(run.failure or "printed no time")
        self._cells[name] = [
            other
            for other in self._cells[name]
            if other.result is not result or (run.timed_out and other.size < cell.size)
        ]
