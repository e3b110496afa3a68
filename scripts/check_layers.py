"""Checks the layout against the tables of folders in docs/architecture.md.

Usage: check_layers.py FILE...

Reports each #include that the tables do not allow, and each folder with too many files.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TABLE = "docs/architecture.md"
ROW = re.compile(r"^\| `([\w/]+)/` \|.*\|(.*)\|$", re.MULTILINE)
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)')
FACADE = "engine/communicator.h"
MOST_FILES = 30


def read_layers() -> dict[str, set[str]]:
    """A folder may include itself, gloo/, those that its row names, and what they may include."""
    layers: dict[str, set[str]] = {}
    for folder, rule in ROW.findall((ROOT / TABLE).read_text()):
        named = list(layers) if "above" in rule else re.findall(r"`([\w/]+)/`", rule)
        if not set(named) <= set(layers):
            sys.exit(f"{TABLE}: {folder}/ may include only folders of earlier rows")
        layers[folder] = {folder, "gloo"}.union(*(layers[name] for name in named))
    if "gloo" not in layers:
        sys.exit(f"{TABLE} has no table of folders")
    return layers


def name_of(path: Path) -> str:
    return path.resolve().relative_to(ROOT).as_posix()


def layer_of(path: Path, layers: dict[str, set[str]]) -> str | None:
    """The innermost folder that has a row."""
    folders = [folder for folder in layers if name_of(path).startswith(folder + "/")]
    return max(folders, key=len, default=None)


def may_include(layer: str, target: Path, layers: dict[str, set[str]]) -> bool:
    name = name_of(target)
    if name.startswith("engine/") and not layer.startswith("engine") and name != FACADE:
        return False
    return layer_of(target, layers) in layers[layer]


def bad_includes(path: Path, layers: dict[str, set[str]]) -> Iterator[str]:
    layer = layer_of(path, layers)
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if layer and (match := INCLUDE.match(line)):
            candidates = (base / match[1] for base in (path.parent, ROOT))
            target = next((candidate for candidate in candidates if candidate.is_file()), None)
            if target and not may_include(layer, target, layers):
                yield f"{path}:{number}: {layer}/ may not include {match[1]}: see {TABLE}"


def overfull_folders(paths: list[Path]) -> Iterator[str]:
    # Gloo's programs fix the place of each public header.
    for folder in sorted({path.resolve().parent for path in paths} - {ROOT / "gloo"}):
        count = sum(entry.is_file() for entry in folder.iterdir())
        if count > MOST_FILES:
            yield f"{name_of(folder)}/ has {count} files. Split it, to have at most {MOST_FILES}"


def main(paths: list[Path]) -> int:
    layers = read_layers()
    found = [problem for path in paths for problem in bad_includes(path, layers)]
    found += overfull_folders(paths)
    for problem in found:
        print(problem)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main([Path(argument) for argument in sys.argv[1:]]))
