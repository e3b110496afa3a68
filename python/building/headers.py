"""Finds the headers that the package is compiled with, and prints them as a CMake list.

headers.py pybind11          Its folder.
headers.py torch FOLDER      The name of the shell, torch's version file, and its folders.
headers.py torch installed   The same, or nothing if no installed torch can have a shell.
"""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

OLDEST = (2, 11)
# The shell may not compile for a later release, which can do without.
NEWEST = (2, 16)

_LOCATE = "import importlib.util as u; print(u.find_spec({!r}).submodule_search_locations[0])"


def _locate(package: str) -> Path | None:
    """A package of this build, or else of the environment which pip is installing into.

    pip runs an isolated build with that environment's Python, and hides its packages by means of
    these two variables.
    """
    isolation = ("PYTHONPATH", "PYTHONNOUSERSITE")
    outside = {name: value for name, value in os.environ.items() if name not in isolation}
    for environment in (dict(os.environ), outside):
        command = [sys.executable, "-c", _LOCATE.format(package)]
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        if result.returncode == 0:
            return Path(result.stdout.strip())
    return None


def _holding(header: str, *packages: Path | None) -> Path:
    """Wheels have headers inside the package; conda and Debian have them in a prefix above it."""
    prefixes = [folder for each in packages if each for folder in (each, *each.parents)]
    for prefix in (*prefixes, Path("/usr")):
        if (prefix / "include" / header).exists():
            return prefix / "include"
    sys.exit(f"regloo cannot find {header} for {sys.executable}. Install the package that has it.")


def _describe(torch: Path | None) -> list[object]:
    if torch is None or not (torch / "version.py").exists():
        return []
    version: str = runpy.run_path(str(torch / "version.py"))["__version__"]
    if not OLDEST <= tuple(int(part) for part in version.split(".")[:2]) <= NEWEST:
        return []
    own = _holding("torch/csrc/distributed/c10d/Backend.hpp", torch)
    name = "_shell_" + re.sub(r"\W", "_", version.partition("+")[0])
    folders = [own, own / "torch/csrc/api/include", _holding("pybind11/pybind11.h", torch)]
    return [name, torch / "version.py", *folders]


def main() -> None:
    match sys.argv[1:]:
        case ["pybind11"]:
            print(_holding("pybind11/pybind11.h", _locate("pybind11"), _locate("torch")))
        case ["torch", folder]:
            print(*_describe(_locate("torch") if folder == "installed" else Path(folder)), sep=";")
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
