"""Tells which timings were made with the cores as far apart as they usually are.

A virtual machine's cores wander over the real ones. Most calls are several times faster while the
two share a cache, and so only timings from one placement can be compared.
"""

import statistics
from dataclasses import dataclass, field

from .runner import Timing

TOLERANCE = 1.8


@dataclass
class Placement:
    distances: list[float] = field(default_factory=list)

    @property
    def usual_distance(self) -> float:
        return statistics.median_high(self.distances) if self.distances else 0


def lies_at(timing: Timing, distance: float) -> bool:
    return all(distance / TOLERANCE <= end <= distance * TOLERANCE for end in timing.distances)
