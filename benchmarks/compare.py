#!/usr/bin/env python3
"""Times regloo against Open MPI, MPICH, Intel MPI, oneCCL, Gloo and a bare loop on this machine.

Installs missing peers, builds, checks that each contender uses the transport that it claims, and
runs them all in turn for several rounds. Writes comparison.json, comparison.md and plots. The exit
status is 1 if a contender failed.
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
from comparison.cases import CASES, COLLECTIVES
from comparison.install import SOURCES, provide_matplotlib
from comparison.placement import Placement
from comparison.programs import Programs
from comparison.race import Race
from comparison.report import to_markdown
from comparison.results import Result, Table
from comparison.runner import Pace, Runner

EXAMPLE = """one cell, while tuning: compare.py --cases shm --collectives allgather --sizes 1M
--contenders regloo,mpich-ucx --no-plots"""
MAKE_UP_ROUNDS = 4
CELL_SECONDS = 15  # For each 128 MiB of the largest size.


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
    add("--cases", default="*", help=f"some of {', '.join(c.name for c in CASES)} (default: all)")
    add("--collectives", default="*", help=f"some of {', '.join(COLLECTIVES)} (default: all)")
    add(
        "--contenders",
        "--peers",
        default="*",
        help="names or patterns, as in 'regloo,floor,openmpi-*'; 'regloo:*' is its 16-bit types"
        " and forced algorithms, as in 'regloo:bfloat16,regloo:ring'",
    )
    add("--sizes", type=parse_sizes, default="8,1K,64K,1M,16M,128M", help="default: %(default)s")
    add("--rounds", type=parse_positive, default=3, help="default: %(default)s")
    add("--distance", type=parse_positive, help="ns from core to core; default: the usual one")
    add("--all-rounds", action="store_true", help="repeat even the cells of rivals far behind")
    add("--cell-ms", type=parse_positive, default=28, help="for a cell's batches (%(default)s)")
    add("--time-limit", type=parse_positive, default=120, help="seconds a sweep (%(default)s)")
    add("--build-dir", type=Path, default=SOURCES.parent / "build-bench", help="regloo's build")
    add("--no-build", action="store_true", help="use the library in --build-dir as it is")
    add("--build-only", action="store_true", help="install and build, but time nothing")
    add("--output", type=Path, help="folder for the results (default: the build's)")
    add("--no-plots", action="store_true", help="write only JSON and Markdown")
    add("--render", type=Path, metavar="JSON", help="only redo the Markdown and plots of a run")
    return parser.parse_args()


def plan(arguments: argparse.Namespace, programs: Programs) -> list[Table]:
    """Builds regloo on the way, to ask it for its algorithms."""
    case_names = select(arguments.cases, [case.name for case in CASES], "--cases")
    collectives = select(arguments.collectives, COLLECTIVES, "--collectives")
    if not arguments.no_build:
        programs.build_regloo()
    algorithms = programs.algorithms()
    entries = [(c, c.with_variants(algorithms)) for c in CASES if c.name in case_names]
    offered = [contender.name for _, contenders in entries for contender in contenders]
    names = select(arguments.contenders, offered, "--contenders")
    tables = []
    for case, contenders in entries:
        for collective in (name for name in case.collectives if name in collectives):
            sizes = [0] if collective == "barrier" else arguments.sizes
            entered = [c for c in contenders if c.name in names and c.enters(collective, sizes[-1])]
            if entered:
                tables.append(Table(case, collective, sizes, [Result(c) for c in entered]))
    if not tables:
        raise ComparisonError(
            "none of these --contenders has such --cases, --collectives and --sizes"
        )
    return tables


def processor_name() -> str:
    match = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return match[1] if match else platform.machine()


def save(tables: list[Table], setting: dict[str, str], rounds: int, path: Path) -> None:
    cases = [table.to_json() for table in tables]
    document = {"setting": setting, "rounds": rounds, "cases": cases}
    path.write_text(json.dumps(document, indent=1) + "\n")


def render(path: Path, folder: Path, distance: int | None, *, plots: bool) -> None:
    try:
        document = json.loads(path.read_text())
        tables = [Table.from_json(table) for table in document["cases"]]
        if distance:
            document["setting"]["core to core"] = f"{distance} ns"
            for table in tables:
                for result in table.results:
                    result.settle(distance)
        markdown = to_markdown(tables, document["setting"], document["rounds"])
    except (ValueError, KeyError, TypeError) as error:
        raise ComparisonError(f"{path} is not from this version of compare.py: {error!r}") from None
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "comparison.md").write_text(markdown)
    print(markdown)
    if plots:
        provide_matplotlib()
        from comparison.plots import draw

        draw(tables, folder)
    print(f"The results are in {folder}", file=sys.stderr)


def main() -> int:
    arguments = parse_arguments()
    plots = not arguments.no_plots
    if arguments.render:
        folder = arguments.output or arguments.render.parent
        render(arguments.render, folder, arguments.distance, plots=plots)
        return 0

    programs = Programs(arguments.build_dir.resolve())
    tables = plan(arguments, programs)
    results = [result for table in tables for result in table.results]
    programs.build({result.contender.program for result in results})
    if arguments.build_only:
        return 0

    cell_limit = CELL_SECONDS * max(1, arguments.sizes[-1] >> 27)
    runner = Runner(programs, Pace(arguments.cell_ms, cell_limit, arguments.time_limit))
    setting = {
        "processor": processor_name(),
        "cores": " and ".join(map(str, runner.cores)),
        "kernel": platform.release(),
        **programs.versions(),
        "links": "checked" if runner.isolated else "not checked, for want of a network namespace",
    }
    if setting["build type"] != "Release":
        print(f"Warning: {arguments.build_dir} is not a Release build", file=sys.stderr)
    folder = arguments.output or arguments.build_dir
    folder.mkdir(parents=True, exist_ok=True)

    placement, prune = Placement(arguments.distance), not arguments.all_rounds
    races = [
        Race([t for t in tables if t.case is case], runner, placement, prune=prune)
        for case in CASES
        if any(table.case is case for table in tables)
    ]
    # Each case's rounds lie minutes apart, and an interrupted run leaves something to --render.
    for number in range(arguments.rounds + MAKE_UP_ROUNDS):
        for race in races:
            if number == 0:
                race.check(programs)
            if number < arguments.rounds:
                race.run_round(number)
            else:
                race.make_up(number, least=arguments.rounds // 2 + 1)
            for other in races:
                other.settle()
            setting["core to core"] = f"{placement.usual_distance:.0f} ns"
            save(tables, setting, min(number + 1, arguments.rounds), folder / "comparison.json")
    render(folder / "comparison.json", folder, None, plots=plots)
    return int(any(result.failed for result in results))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (ComparisonError, OSError) as error:
        sys.exit(f"compare.py: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
