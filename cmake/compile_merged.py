"""A compiler launcher for unity builds, under which files may still use the same private names.

Usage: compile_merged.py COMPILER ARGUMENT...

It divides a unity source into parts whose files do not meet each other's private names, compiles
each part, and joins the objects. A part that fails is halved, so only a file that also fails alone
fails the build.
"""

import re
import subprocess
import sys
from pathlib import Path

COMMENT_OR_STRING = re.compile(r'//.*|"(?:\\.|[^"\\\n])*"')
UNNAMED_NAMESPACE = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.DOTALL | re.MULTILINE)
# clang-format starts every declaration in the first column.
DECLARATION = re.compile(
    r"^(?:(?:class|struct|enum class|enum|using enum) (?:\w+::)*(\w+)"
    r"|(?!using|template|static_assert|namespace)\w.*?(?<![\w:])(\w+)(?:[({;\[]| =)"
    r"|using (\w+) =)",
    re.MULTILINE,
)
UNQUALIFIED_NAME = re.compile(r"(?<![\w.>])(?<!::)\w+")


class Source:
    def __init__(self, path: str) -> None:
        self.path = path
        text = Path(path).read_text()
        self.defines_macros = "\n#define" in text
        private = COMMENT_OR_STRING.sub("", "".join(UNNAMED_NAMESPACE.findall(text)))
        self.private_names = {"".join(groups) for groups in DECLARATION.findall(private)}
        self.names = self.private_names.union(
            UNQUALIFIED_NAME.findall(COMMENT_OR_STRING.sub("", text))
        )

    def can_follow(self, earlier: "Source") -> bool:
        if self.defines_macros or earlier.defines_macros:
            return False
        return self.names.isdisjoint(earlier.private_names)


def divide(sources: list[Source]) -> list[list[str]]:
    parts: list[list[Source]] = []
    for source in sources:
        # Tests run in the order in which they are linked, and some depend on it.
        for part in parts[-1:] if source.path.endswith("_test.cc") else parts:
            if all(source.can_follow(earlier) for earlier in part):
                part.append(source)
                break
        else:
            parts.append([source])
    return [[source.path for source in part] for part in parts]


def value_of(option: str, command: list[str]) -> str:
    return command[command.index(option) + 1]


def compile_part(command: list[str], paths: list[str]) -> list[str]:
    """Returns the objects. Each has a list of its dependencies beside it."""
    stem = f"{value_of('-o', command)}.{Path(paths[0]).stem}"
    merged = Path(f"{stem}.cc")
    merged.write_text("".join(f'#include "{path}"\n' for path in paths))
    alone = len(paths) == 1
    replacements = {
        value_of("-c", command): paths[0] if alone else str(merged),
        value_of("-o", command): f"{stem}.o",
        value_of("-MF", command): f"{stem}.o.d",
    }
    own = [
        word if before == "-MT" else replacements.get(word, word)
        for before, word in zip(["", *command], command, strict=False)
    ]
    result = subprocess.run(own, stderr=subprocess.PIPE, text=True)
    if result.returncode == 0 or alone:
        sys.stderr.write(result.stderr)
        if result.returncode != 0:
            sys.exit(1)
        return [f"{stem}.o"]
    reason = next((line for line in result.stderr.splitlines() if "error" in line), "")
    print(f"Compiling {len(paths)} files in halves, which is slower, because of {reason}")
    middle = len(paths) // 2
    return compile_part(command, paths[:middle]) + compile_part(command, paths[middle:])


def main(command: list[str]) -> int:
    source = Path(value_of("-c", command))
    if source.parent.name != "Unity":
        return subprocess.call(command)
    paths = re.findall(r'^#include "(.*)"', source.read_text(), re.MULTILINE)
    parts = divide([Source(path) for path in paths])
    objects = [name for part in parts for name in compile_part(command, part)]
    dependencies = "".join(Path(f"{name}.d").read_text() for name in objects)
    Path(value_of("-MF", command)).write_text(dependencies)
    return subprocess.call(["ld", "-r", "-o", value_of("-o", command), *objects])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
