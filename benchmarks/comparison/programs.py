"""Builds the timing loop against each library, and knows how to start it."""

import os
import re
from collections.abc import Collection
from itertools import cycle, islice
from pathlib import Path

from . import ComparisonError
from .cases import Case, Contender, Program
from .install import PREFIXES, SOURCES, install_peer, peer_versions, run, with_script_library

# Gloo and the bare loop compile their reductions into the program. The others bring their own, and
# choose the instructions at run time.
VECTORISED = ("-O3", "-march=native")


def _linked_with(*names: str, include: Path, library: Path) -> list[str]:
    # By path, because -l would take the system's MPI if this one were missing.
    shared = (library / f"lib{name}.so" for name in names)
    files = (str(file if file.exists() else file.with_suffix(".a")) for file in shared)
    return [f"-I{include}", f"-Wl,-rpath,{library}", *files]


class Programs:
    """The builds of the timing loop, kept in regloo's build folder."""

    def __init__(self, build_dir: Path) -> None:
        self._build_dir = build_dir
        self._built: list[Program] = []
        self._missing: dict[Program, str] = {}
        self.launcher = build_dir / "bin" / "regloo"

    def build_regloo(self) -> None:
        with_script_library(
            'install_packages "${BUILD_PACKAGES[@]}" iproute2', purpose="install packages"
        )
        # A folder that is configured already keeps its settings.
        fresh = not (self._build_dir / "CMakeCache.txt").exists()
        with_script_library(
            'build_project "$@" -- regloo_cli',
            self._build_dir,
            *(["-DBUILD_TESTING=OFF"] if fresh else []),
            purpose="build regloo",
        )

    def build(self, wanted: Collection[Program]) -> None:
        """A peer that cannot be installed or built is left out, and `lacks` tells why."""
        if not self.launcher.exists():
            raise ComparisonError(f"{self.launcher} is missing. Build it, or leave out --no-build.")
        for program in Program:
            if program not in wanted or program in self._built:
                continue
            try:
                self._build(program)
                self._built.append(program)
            except ComparisonError as error:
                if not program.is_peer:
                    raise
                self._missing[program] = str(error)

    def _cached(self, variable: str) -> str:
        cache = (self._build_dir / "CMakeCache.txt").read_text()
        match = re.search(rf"^{variable}:\w+=(.*)", cache, re.MULTILINE)
        return match[1] if match else ""

    def _build(self, program: Program) -> None:
        if program.is_peer:
            install_peer(program)
        if program in (Program.REGLOO, Program.GLOO_API):
            root = Path(self._cached("regloo_SOURCE_DIR"))
            flags = _linked_with("regloo", include=root, library=self._build_dir)
            needs = [*(root / "gloo").rglob("*.h"), *self._build_dir.glob("libregloo.a")]
            source = "sweep_regloo.cc" if program is Program.REGLOO else "sweep_gloo.cc"
            self._compile(program, source, "-O2", *flags, needs=needs)
        elif program is Program.FLOOR:
            self._compile(program, "sweep_floor.cc", *VECTORISED)
        elif program is Program.GLOO:
            self._compile(program, "sweep_gloo.cc", *VECTORISED, "-lgloo")
        else:
            prefix, ccl = PREFIXES[program], program is Program.ONECCL
            names = ["ccl", "mpi"] if ccl else ["mpi"]
            flags = _linked_with(*names, include=prefix / "include", library=prefix / "lib")
            source = "sweep_oneccl.cc" if ccl else "sweep_mpi.cc"
            self._compile(program, source, "-O2", "-DMPICH_SKIP_MPICXX", *flags)

    def _compile(
        self, program: Program, source: str, *flags: str, needs: Collection[Path] = ()
    ) -> None:
        output = self._path(program)
        inputs = [SOURCES / source, *SOURCES.glob("sweep*.h"), Path(__file__), *needs]
        if output.exists() and all(i.stat().st_mtime < output.stat().st_mtime for i in inputs):
            return
        output.parent.mkdir(exist_ok=True)
        command: list[str | Path] = ["c++", "-std=c++17", "-DNDEBUG", inputs[0], "-o", output]
        run([*command, *flags, "-pthread"], f"build the sweep for {program.value}")

    def _path(self, program: Program) -> Path:
        return self._build_dir / "comparison" / f"sweep_{program.value}"

    def algorithms(self) -> dict[str, list[str]]:
        """The collectives of each of regloo's algorithms that is of use on one host."""
        self.build([Program.REGLOO])
        listing = run([self._path(Program.REGLOO), "--algorithms"], "list regloo's algorithms")
        algorithms: dict[str, list[str]] = {}
        for collective, algorithm in map(str.split, listing.splitlines()):
            if algorithm != "hierarchical":
                algorithms.setdefault(algorithm, []).append(collective)
        return algorithms

    def lacks(self, contender: Contender) -> str:
        """Why the contender is not there, if it is not."""
        if contender.program in self._missing:
            return f"is not installed: {self._missing[contender.program]}"
        if contender.component:
            info = PREFIXES[Program.OPENMPI] / "bin" / "ompi_info"
            if f"MCA coll: {contender.component} " not in run([info], "list Open MPI's parts"):
                return "is not in this release of Open MPI"
        return ""

    def command(self, case: Case, contender: Contender) -> list[str]:
        """Starts every rank on this machine, unbound. The sweep's arguments go at the end."""
        program, ranks = str(self._path(contender.program)), str(case.ranks)
        if contender.program is Program.FLOOR:
            return [program, contender.link, ranks]
        if contender.program not in PREFIXES:
            return [str(self.launcher), "run", "-n", ranks, "--no-labels", "--", program]
        prefix = PREFIXES[contender.program]
        mpiexec = [str(prefix / "bin" / "mpiexec"), "-n", ranks]
        if contender.program is Program.OPENMPI:
            placement = ["--host", f"localhost:{ranks}", "--oversubscribe", "--bind-to", "none"]
            return [*mpiexec, "--allow-run-as-root", *placement, program]
        placement = ["-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1"]
        if contender.program is Program.MPICH:
            return [*mpiexec, *placement, "-bind-to", "none", program]
        roots = [f"I_MPI_ROOT={prefix}", f"CCL_ROOT={prefix}", f"LD_LIBRARY_PATH={prefix / 'lib'}"]
        # Left to itself, oneCCL may put its workers on cores that no other contender gets.
        workers = ",".join(map(str, islice(cycle(sorted(os.sched_getaffinity(0))), case.ranks)))
        pinning = ["I_MPI_PIN=0", f"CCL_WORKER_AFFINITY={workers}"]
        return ["env", *roots, *pinning, *mpiexec, *placement, program]

    def versions(self) -> dict[str, str]:
        release = run([self.launcher, "--version"], "run regloo").split()[-1]
        versions = {"regloo": release, "build type": self._cached("CMAKE_BUILD_TYPE")}
        for program in self._built:
            if program.is_peer:
                versions |= peer_versions(program)
        return versions
