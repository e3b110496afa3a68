#!/usr/bin/env python3
"""Races regloo against Open MPI, Intel MPI and Gloo on this machine, one peer at a time.

Installs missing peers, builds, and writes comparison.json and comparison.md. A ratio is the best
peer's time over regloo's, and "Computing" is the busy threads' progress under regloo over that
under the peer. The exit status is 1 if a race failed.
"""

import argparse
import json
import platform
import re
import sys
from collections.abc import Sequence
from dataclasses import asdict
from fnmatch import fnmatch
from pathlib import Path

from comparison import ComparisonError
from comparison.cases import CASES
from comparison.install import SOURCES
from comparison.programs import Programs
from comparison.report import Timing, to_markdown
from comparison.runner import Runner

EXAMPLE = "one cell: compare.py --cases allgather-own-shm-2 --sizes 1M --peers intelmpi"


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
    parser = argparse.ArgumentParser(description=__doc__, epilog=EXAMPLE)
    add = parser.add_argument
    add("--cases", default="*", help="names or patterns, as in 'allreduce-*-shm-2' (default: all)")
    add("--peers", default="*", help="names or patterns, as in 'openmpi-*' (default: all)")
    add("--sizes", type=parse_sizes, help="as in 8,1K,16M (default: each case's own)")
    add("--rounds", type=parse_positive, default=15, help="default: %(default)s")
    add("--turn-ms", type=parse_positive, default=5, help="default: %(default)s")
    add("--bind", action="store_true", help="give each of two ranks a core of its own")
    add("--build-dir", type=Path, default=SOURCES.parent / "build-bench", help="regloo's build")
    add("--no-build", action="store_true", help="use the library in --build-dir as it is")
    return parser.parse_args()


def processor_name() -> str:
    match = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return match[1] if match else platform.machine()


def main() -> int:
    arguments = parse_arguments()
    names = select(arguments.cases, [case.name for case in CASES], "--cases")
    races = [(case, peer) for case in CASES if case.name in names for peer in case.peers]
    names = select(arguments.peers, [peer.name for _, peer in races], "--peers")
    races = [(case, peer) for case, peer in races if peer.name in names]

    programs = Programs(arguments.build_dir.resolve())
    if not arguments.no_build:
        programs.build_regloo()
    for program in {peer.program for _, peer in races}:
        programs.build(program)
    runner = Runner(programs, arguments.rounds, arguments.turn_ms, bind=arguments.bind)
    setting = {
        "processor": processor_name(),
        "kernel": platform.release(),
        **programs.versions(),
        "links": "checked" if runner.isolated else "not checked, for want of a network namespace",
    }

    results: dict[str, list[Timing]] = {}
    failed = False
    for case, peer in races:
        try:
            timings = runner.race(case, peer, arguments.sizes or case.sizes)
            results.setdefault(case.name, []).extend(timings)
        except ComparisonError as error:
            print(error, file=sys.stderr)
            failed = True
    table = to_markdown(results)
    print(table, end="")
    (arguments.build_dir / "comparison.md").write_text(table)
    document = json.dumps({"setting": setting, "cases": results}, indent=1, default=asdict)
    (arguments.build_dir / "comparison.json").write_text(document + "\n")
    return int(failed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (ComparisonError, OSError) as error:
        sys.exit(f"compare.py: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
