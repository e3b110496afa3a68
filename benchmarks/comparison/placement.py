"""Tells which timings were made with the cores as far apart as they usually are.

A virtual machine's cores wander over the real ones. Most calls are several times faster while the
two share a cache, and so only timings from one placement can be compared.
"""

import statistics
from dataclasses import dataclass, field
from typing import NamedTuple

TOLERANCE = 1.8


class Sample(NamedTuple):
    """The time of a call, and the nanoseconds from core to core at either end of its timing."""

    microseconds: float
    before: float
    after: float

    def lies_at(self, distance: float) -> bool:
        ends = (self.before, self.after)
        return all(distance / TOLERANCE <= end <= distance * TOLERANCE for end in ends)


@dataclass
class Placement:
    chosen_distance: float | None = None  # In place of the usual one.
    distances: list[float] = field(default_factory=list)

    @property
    def usual_distance(self) -> float:
        return self.chosen_distance or statistics.median_high(self.distances or [0])
