"""Finds the torch that the backend must be compiled against, without importing it.

As a program, it prints a CMake list: the version, torch's folder, and the folders of its headers.
"""

import os
import runpy
import subprocess
import sys
from pathlib import Path

OLDEST = "2.11"

_LOCATE = "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"


def _locate(environment: dict[str, str]) -> Path | None:
    result = subprocess.run(
        [sys.executable, "-c", _LOCATE], env=environment, capture_output=True, text=True
    )
    folder = Path(result.stdout.strip())
    return folder if result.returncode == 0 and (folder / "version.py").exists() else None


def find_torch() -> Path | None:
    """The torch of this build, or else that of the environment which pip is installing into.

    pip runs an isolated build with that environment's Python, and hides its packages by means of
    these two variables. A torch fetched for the build alone could be another version.
    """
    isolation = ("PYTHONPATH", "PYTHONNOUSERSITE")
    outside = {name: value for name, value in os.environ.items() if name not in isolation}
    return _locate(dict(os.environ)) or _locate(outside)


def version_of(torch: Path) -> str:
    """Ends the build if it is too old."""
    version: str = runpy.run_path(str(torch / "version.py"))["__version__"]
    if _release(version) < _release(OLDEST):
        sys.exit(f"regloo needs torch {OLDEST} or later, but {torch} is {version}. Upgrade it.")
    return version


def _release(version: str) -> list[int]:
    return [int(part) for part in version.split(".")[:2]]


def _headers(torch: Path) -> list[Path]:
    """Wheels have them inside the package; conda and Debian have them in a prefix above it."""
    candidates = [folder / "include" for folder in (torch, *torch.parents)]

    def holding(header: str) -> Path:
        for folder in candidates:
            if (folder / header).exists():
                return folder
        sys.exit(f"regloo cannot find {header} for the torch in {torch}. Install its headers.")

    own = holding("torch/csrc/distributed/c10d/Backend.hpp")
    return [own, own / "torch/csrc/api/include", holding("pybind11/pybind11.h")]


def main() -> None:
    torch = find_torch()
    if torch is None:
        sys.exit(
            f"regloo's backend needs torch, which {sys.executable} does not have. "
            "Install it there, or name another Python with -DPython_EXECUTABLE."
        )
    print(version_of(torch), torch, *_headers(torch), sep=";")


if __name__ == "__main__":
    main()
