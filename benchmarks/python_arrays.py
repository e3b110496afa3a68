"""Times regloo.connect() against mpi4py in the same processes, and prints a Markdown table.

mpirun -n 2 --bind-to core python benchmarks/python_arrays.py
"""

import statistics
import time
from collections.abc import Callable

import numpy as np
import regloo
from mpi4py import MPI
from numpy.typing import NDArray

ROUNDS, SECONDS = 21, 0.05
SIZES = {"8 B": 8, "1 KiB": 1 << 10, "1 MiB": 1 << 20, "16 MiB": 16 << 20}

Loop = Callable[[NDArray[np.float32], int], None]

world, mpi = regloo.connect(), MPI.COMM_WORLD


def ours(array: NDArray[np.float32], calls: int) -> None:
    for _ in range(calls):
        world.allreduce(array)


def theirs(array: NDArray[np.float32], calls: int) -> None:
    for _ in range(calls):
        mpi.Allreduce(MPI.IN_PLACE, array)


def seconds_per_call(loop: Loop, array: NDArray[np.float32], calls: int) -> float:
    """Of the slowest rank."""
    world.barrier()
    start = time.perf_counter()
    loop(array, calls)
    return max(world.allgather_object((time.perf_counter() - start) / calls))


def compare(size: str, array: NDArray[np.float32]) -> str:
    for loop in (ours, theirs):
        array[:] = world.rank + 1
        loop(array, 1)
        assert (array == world.size * (world.size + 1) // 2).all()
    array[:] = 0
    calls = max(int(SECONDS / seconds_per_call(theirs, array, 10)), 3)
    pairs = [
        [seconds_per_call(each, array, calls) for each in (theirs, ours)] for _ in range(ROUNDS)
    ]
    times = " | ".join(
        f"{statistics.median(each) * 1e6:.4g} µs" for each in zip(*pairs, strict=True)
    )
    return f"| {size} | {times} | {statistics.median(other / own for other, own in pairs):.2f}x |"


def main() -> None:
    lines = ["| allreduce in place | mpi4py | regloo | Speed |", "|---|--:|--:|--:|"]
    lines += [compare(name, np.zeros(size // 4, np.float32)) for name, size in SIZES.items()]
    lines += [compare("16 MiB, from `world.zeros`", world.zeros(4 << 20, np.float32))]
    if world.rank == 0:
        print(*lines, sep="\n")


if __name__ == "__main__":
    main()
