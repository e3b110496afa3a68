#!/usr/bin/env python3
"""Times regloo's allreduce against Open MPI, MPICH, Gloo and a bare loop on this machine.

Installs missing peers, builds, checks that each contender uses the transport that it claims, and
runs them all in turn for several rounds. The exit status is 1 if a contender failed.
"""

import argparse
import json
import platform
import re
import sys
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path

from comparison import ComparisonError
from comparison.cases import CASES, Contender
from comparison.programs import SOURCES, Programs
from comparison.report import Result, Table
from comparison.runner import Runner

LEGEND = (
    "Out-of-place float32 sum, in microseconds: the median over {rounds} rounds, each the median"
    " over batches of the slowest rank. The best peer at each size is in bold. A ratio is that"
    " peer's time over the contender's, and the mean is geometric. `floor` is a bare loop with no"
    " library around it, and is not a peer."
)


def parse_sizes(text: str) -> list[int]:
    sizes = set()
    for word in text.split(","):
        match = re.fullmatch(r"(\d+)(?:([kmg])i?)?b?", word.lower())
        size = int(match[1]) << 10 * " kmg".index(match[2] or " ") if match else 0
        if size % 4 != 0 or not 0 < size <= 1 << 32:
            raise argparse.ArgumentTypeError(
                f"'{word}' is not a multiple of 4 bytes up to 4G, such as 8, 64K or 1MiB"
            )
        sizes.add(size)
    return sorted(sizes)


def parse_positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def select(patterns: str, names: Sequence[str], flag: str) -> set[str]:
    chosen = set()
    for pattern in patterns.split(","):
        matches = {name for name in names if fnmatch(name, pattern)}
        if not matches:
            allowed = ", ".join(dict.fromkeys(names))
            raise ComparisonError(f"{flag}: '{pattern}' matches none of {allowed}")
        chosen |= matches
    return chosen


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--cases", default="*", help=f"some of {','.join(c.name for c in CASES)} (default: all)")
    add("--contenders", default="*", help="names or patterns, as in 'regloo,floor,openmpi-*'")
    add("--sizes", type=parse_sizes, default="8,1K,64K,1M,16M,128M", help="default: %(default)s")
    add("--rounds", type=parse_positive, default=5, help="default: %(default)s")
    add("--time-limit", type=parse_positive, default=120, help="seconds a sweep (%(default)s)")
    add("--build-dir", type=Path, default=SOURCES.parent / "build-bench", help="regloo's build")
    add("--build-only", action="store_true", help="install and build, but time nothing")
    add("--output", type=Path, help="folder for comparison.json and .md (default: the build's)")
    return parser.parse_args()


def plan(arguments: argparse.Namespace) -> list[Table]:
    case_names = select(arguments.cases, [case.name for case in CASES], "--cases")
    cases = [case for case in CASES if case.name in case_names]
    offered = [contender.name for case in cases for contender in case.contenders]
    names = select(arguments.contenders, offered, "--contenders")
    return [
        Table(case, arguments.sizes, [Result(c) for c in case.contenders if c.name in names])
        for case in cases
    ]


def log(table: Table, contender: Contender, message: str) -> None:
    print(f"{table.case.name:8} {contender.name:18} {message}", file=sys.stderr, flush=True)


def check(table: Table, programs: Programs, runner: Runner) -> list[Result]:
    """Returns the contenders that are fit to be timed."""
    for result in table.results:
        if not programs.has(result.contender):
            result.note = "is not in this release of Open MPI"
        elif problem := runner.check(table.case, result.contender):
            result.fail(problem)
        if result.note:
            log(table, result.contender, result.note)
    return [result for result in table.results if not result.note]


def measure(table: Table, entrants: list[Result], runner: Runner, rounds: int) -> None:
    for number in range(rounds):
        # Alternating the order cancels a steady drift in the machine's speed.
        for result in entrants if number % 2 == 0 else reversed(entrants):
            if result.failed:
                continue
            run = runner.sweep(table.case, result.contender, table.sizes)
            result.add(run.times)
            if run.failure:
                result.fail(run.failure)
            elif run.timed_out:
                result.note = f"was stopped after {runner.time_limit:g} s"
            times = " ".join(f"{time:10.2f}" for time in run.times.values())
            log(table, result.contender, f"round {number + 1}: {times} {result.note}")


def processor_name() -> str:
    match = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return match[1] if match else platform.machine()


def write_reports(tables: list[Table], setting: dict[str, str], rounds: int, folder: Path) -> None:
    document = {"setting": setting, "rounds": rounds, "cases": [t.to_json() for t in tables]}
    (folder / "comparison.json").write_text(json.dumps(document, indent=2) + "\n")
    sections = [
        "# Allreduce against its peers",
        LEGEND.format(rounds=rounds),
        "; ".join(f"{name}: {value}" for name, value in setting.items()) + ".",
        *(table.to_markdown() for table in tables),
    ]
    markdown = "\n\n".join(sections) + "\n"
    (folder / "comparison.md").write_text(markdown)
    print(markdown)
    print(f"Wrote comparison.json and comparison.md in {folder}", file=sys.stderr)


def main() -> int:
    arguments = parse_arguments()
    tables = plan(arguments)
    results = [result for table in tables for result in table.results]
    folder = arguments.output or arguments.build_dir
    folder.mkdir(parents=True, exist_ok=True)

    programs = Programs(arguments.build_dir.resolve(), {r.contender.program for r in results})
    programs.build()
    if arguments.build_only:
        return 0

    runner = Runner(programs, arguments.time_limit)
    for table in tables:
        measure(table, check(table, programs, runner), runner, arguments.rounds)
    setting = {
        "processor": processor_name(),
        "cores": " and ".join(map(str, runner.cores)),
        "kernel": platform.release(),
        **programs.versions(),
        "links": "checked" if runner.isolated else "not checked, for want of a network namespace",
    }
    write_reports(tables, setting, arguments.rounds, folder)
    return int(any(result.failed for result in results))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (ComparisonError, OSError) as error:
        sys.exit(f"compare.py: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
