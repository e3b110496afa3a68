"""Reports each #include that the table of folders in docs/architecture.md does not allow.

Usage: check_layers.py FILE...
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TABLE = "docs/architecture.md"
ROW = re.compile(r"^\| `(\w+)/` \|.*\|(.*)\|$", re.MULTILINE)
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)')


def read_layers() -> dict[str, set[str]]:
    """A folder may include itself, gloo/, those that its row names, and what they may include."""
    layers: dict[str, set[str]] = {}
    for folder, rule in ROW.findall((ROOT / TABLE).read_text()):
        named = list(layers) if "above" in rule else re.findall(r"`(\w+)/`", rule)
        if not set(named) <= set(layers):
            sys.exit(f"{TABLE}: {folder}/ may include only folders of earlier rows")
        layers[folder] = {folder, "gloo"}.union(*(layers[name] for name in named))
    if "gloo" not in layers:
        sys.exit(f"{TABLE} has no table of folders")
    return layers


def folder_of(path: Path) -> str:
    return path.resolve().relative_to(ROOT).parts[0]


def violations(path: Path, allowed: set[str]) -> Iterator[str]:
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if match := INCLUDE.match(line):
            candidates = (base / match[1] for base in (path.parent, ROOT))
            target = next((candidate for candidate in candidates if candidate.is_file()), None)
            if target and folder_of(target) not in allowed:
                yield f"{path}:{number}: {folder_of(path)}/ may not include {match[1]}: see {TABLE}"


def main(paths: list[Path]) -> int:
    layers = read_layers()
    found = [
        violation
        for path in paths
        if folder_of(path) in layers
        for violation in violations(path, layers[folder_of(path)])
    ]
    for violation in found:
        print(violation)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main([Path(argument) for argument in sys.argv[1:]]))
