"""Installs the peers, builds the timing loop against each, and knows how to start it."""

import re
import shutil
import subprocess
from collections.abc import Collection, Sequence
from pathlib import Path

from . import ComparisonError
from .cases import Case, Contender, Program

SOURCES = Path(__file__).resolve().parents[1]
PEERS = Path.home() / ".cache" / "regloo" / "peers"
CONDA_PACKAGES = {Program.OPENMPI: ["openmpi", "ucx", "ucc"], Program.MPICH: ["mpich"]}
# Gloo and the bare loop compile their reductions into the program. The others bring their own, and
# choose the instructions at run time.
VECTORISED = ("-O3", "-march=native")


def _run(command: Sequence[str | Path], purpose: str) -> str:
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode != 0:
        raise ComparisonError(f"could not {purpose}\n{result.stdout}".strip())
    return result.stdout


def _with_script_library(script: str, *arguments: str | Path, purpose: str) -> None:
    library = SOURCES.parent / "scripts" / "lib.sh"
    _run(["bash", "-c", f'source "$0" && {script}', library, *arguments], purpose)


def _linked_with(name: str, *, include: Path, library: Path) -> list[str]:
    return [f"-I{include}", f"-L{library}", f"-Wl,-rpath,{library}", f"-l{name}"]


def _install_from_conda_forge(program: Program) -> None:
    prefix, packages = PEERS / program.value, CONDA_PACKAGES[program]
    if (prefix / "bin" / "mpiexec").exists():
        return
    if shutil.which("micromamba") is None:
        raise ComparisonError(
            f"{program.value} is not in {prefix}, and micromamba, which would install it, is not"
            f" on PATH. Install micromamba, put conda-forge's {', '.join(packages)} in that"
            " prefix yourself, or choose other --contenders."
        )
    channel = ["--override-channels", "-c", "conda-forge"]
    _run(["micromamba", "create", "-y", "-p", prefix, *channel, *packages], f"install {prefix}")


class Programs:
    """The builds of the timing loop, kept in regloo's build folder."""

    def __init__(self, build_dir: Path, wanted: Collection[Program]) -> None:
        self._build_dir = build_dir
        self._wanted = wanted
        self.launcher = build_dir / "bin" / "regloo"

    def build(self) -> None:
        packages = ["iproute2", *(["libgloo-dev"] if Program.GLOO in self._wanted else [])]
        _with_script_library(
            'install_packages "${BUILD_PACKAGES[@]}" "$@"', *packages, purpose="install packages"
        )
        # A folder that is configured already keeps its settings.
        fresh = not (self._build_dir / "CMakeCache.txt").exists()
        _with_script_library(
            'build_project "$@" -- regloo_cli',
            self._build_dir,
            *(["-DBUILD_TESTING=OFF"] if fresh else []),
            purpose="build regloo",
        )
        for program in self._wanted:
            self._build(program)

    def _build(self, program: Program) -> None:
        if program is Program.REGLOO:
            # Always rebuilt: the library or its headers may have changed.
            self._path(program).unlink(missing_ok=True)
            flags = _linked_with("regloo", include=SOURCES.parent, library=self._build_dir)
            self._compile(program, "sweep_gloo.cc", "-O2", *flags)
        elif program is Program.FLOOR:
            self._compile(program, "sweep_floor.cc", *VECTORISED)
        elif program is Program.GLOO:
            self._compile(program, "sweep_gloo.cc", *VECTORISED, "-lgloo")
        else:
            _install_from_conda_forge(program)
            prefix = PEERS / program.value
            flags = _linked_with("mpi", include=prefix / "include", library=prefix / "lib")
            self._compile(program, "sweep_mpi.cc", "-O2", "-DMPICH_SKIP_MPICXX", *flags)

    def _compile(self, program: Program, source: str, *flags: str) -> None:
        output = self._path(program)
        inputs = [SOURCES / source, SOURCES / "sweep.h", Path(__file__)]
        if output.exists() and all(i.stat().st_mtime < output.stat().st_mtime for i in inputs):
            return
        output.parent.mkdir(exist_ok=True)
        command: list[str | Path] = ["c++", "-std=c++17", "-DNDEBUG", inputs[0], "-o", output]
        _run([*command, *flags, "-pthread"], f"build the sweep for {program.value}")

    def _path(self, program: Program) -> Path:
        return self._build_dir / "comparison" / f"sweep_{program.value}"

    def has(self, contender: Contender) -> bool:
        if not contender.component:
            return True
        listing = _run([PEERS / "openmpi" / "bin" / "ompi_info"], "list Open MPI's components")
        return f"MCA coll: {contender.component} " in listing

    def command(self, case: Case, contender: Contender) -> list[str]:
        """Starts every rank on this machine, unbound. The sizes go at the end."""
        program, ranks = str(self._path(contender.program)), str(case.ranks)
        mpiexec = [str(PEERS / contender.program.value / "bin" / "mpiexec"), "-n", ranks]
        if contender.program is Program.OPENMPI:
            placement = ["--host", f"localhost:{ranks}", "--oversubscribe", "--bind-to", "none"]
            return [*mpiexec, "--allow-run-as-root", *placement, program]
        if contender.program is Program.MPICH:
            placement = ["-hosts", "127.0.0.1", "-localhost", "127.0.0.1", "-bind-to", "none"]
            return [*mpiexec, "-launcher", "fork", *placement, program]
        if contender.program is Program.FLOOR:
            return [program, contender.link, ranks]
        return [str(self.launcher), "run", "-n", ranks, "--no-labels", "--", program]

    def versions(self) -> dict[str, str]:
        versions = {"regloo": _run([self.launcher, "--version"], "run regloo").split()[-1]}
        if Program.GLOO in self._wanted and shutil.which("dpkg-query"):
            query = ["dpkg-query", "-W", "-f", "${Version}", "libgloo-dev"]
            versions["gloo"] = _run(query, "find Gloo's version")
        for program, packages in CONDA_PACKAGES.items():
            for record in sorted((PEERS / program.value / "conda-meta").glob("*.json")):
                match = re.fullmatch(r"(.+)-([^-]+)-[^-]+", record.stem)
                if match and match[1] in packages and program in self._wanted:
                    versions[match[1]] = match[2]
        return versions
