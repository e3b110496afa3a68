"""Builds the race against each peer, and knows how to start it."""

import re
from pathlib import Path

from .cases import Case, Program
from .install import PREFIXES, SOURCES, install_peer, peer_versions, run, with_script_library


class Programs:
    """The builds of the race, kept in regloo's build folder."""

    def __init__(self, build_dir: Path) -> None:
        self._build_dir = build_dir
        self._built: list[Program] = []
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

    def build(self, program: Program) -> None:
        install_peer(program)
        self._built.append(program)
        output = self._path(program)
        inputs = [*(SOURCES / "race").iterdir(), *(SOURCES.parent / "gloo").rglob("*.h")]
        if output.exists() and all(i.stat().st_mtime < output.stat().st_mtime for i in inputs):
            return
        if program is Program.GLOO:
            peer = ["gloo", "-lgloo"]
        else:
            include, library = PREFIXES[program] / "include", PREFIXES[program] / "lib"
            # By path, because -l would take the system's MPI if this one were missing.
            peer = ["mpi", f"-I{include}", f"-Wl,-rpath,{library}", str(library / "libmpi.so")]
            peer.append("-DMPICH_SKIP_MPICXX")
        output.parent.mkdir(exist_ok=True)
        script = SOURCES / "race" / "build"
        run([script, self._build_dir, output, *peer], f"build the race against {program.value}")

    def _path(self, program: Program) -> Path:
        return self._build_dir / "comparison" / f"race_{program.value}"

    def command(self, case: Case, program: Program, *, bind: bool) -> list[str]:
        """Starts every rank on this machine. The race's arguments go at the end."""
        race, ranks = str(self._path(program)), str(case.ranks)
        if program is Program.GLOO:
            binding = ["--bind"] if bind else []
            return [str(self.launcher), "run", "-n", ranks, *binding, "--no-labels", "--", race]
        prefix = PREFIXES[program]
        mpiexec = [str(prefix / "bin" / "mpiexec"), "-n", ranks]
        if program is Program.OPENMPI:
            placement = ["--host", f"localhost:{ranks}", "--oversubscribe"]
            placement += ["--bind-to", "core" if bind else "none"]
            return [*mpiexec, "--allow-run-as-root", *placement, race]
        settings = [f"I_MPI_ROOT={prefix}", f"LD_LIBRARY_PATH={prefix / 'lib'}"]
        placement = ["-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1"]
        return ["env", *settings, f"I_MPI_PIN={int(bind)}", *mpiexec, *placement, race]

    def versions(self) -> dict[str, str]:
        release = run([self.launcher, "--version"], "run regloo").split()[-1]
        cache = (self._build_dir / "CMakeCache.txt").read_text()
        build_type = "".join(re.findall(r"^CMAKE_BUILD_TYPE:\w+=(.*)", cache, re.MULTILINE))
        versions = {"regloo": release, "build type": build_type}
        for program in self._built:
            versions |= peer_versions(program)
        return versions
