"""Compiles C++ samples, with errors that point at the page.

A sample that defines a function, a class or a namespace is compiled alone, as it stands. Any other
is the body of a function, and may use the names in surroundings.h. All such share one compilation.
"""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from pages import ROOT, Excerpt

_INCLUDE = re.compile(r"^#include .*", re.MULTILINE)
_PRIVATE_INCLUDE = re.compile(r'^#include "(?!gloo/)\w+/', re.MULTILINE)
_DEFINITION = re.compile(
    r"^(class|struct|template|namespace)\b|^[\w:<>*&]+( [\w:<>*&]+)+\([^;]*\)[\w ]*\{", re.MULTILINE
)


def needs(sample: Excerpt) -> str:
    """The variable that names the compiler for it."""
    if re.search(r"<<<|#include <cuda|gloo/cuda", sample.text):
        return "NVCC"
    return "MPICXX" if re.search(r"mpi(/context)?\.h", sample.text) else "CXX"


def _located(sample: Excerpt, text: str, offset: int = 0) -> str:
    return f'#line {sample.line + offset} "{sample.path}"\n{text}\n'


def _as_function(sample: Excerpt, name: str) -> str:
    includes = "".join(
        _located(sample, line, offset)
        for offset, line in enumerate(sample.text.split("\n"))
        if _INCLUDE.match(line)
    )
    return f"{includes}void {name}() {{\n{_located(sample, _INCLUDE.sub('', sample.text))}}}\n"


def _units(samples: list[Excerpt]) -> Iterator[str]:
    functions: dict[bool, list[str]] = {}
    for index, sample in enumerate(samples):
        if _DEFINITION.search(sample.text):
            yield _located(sample, sample.text)
        else:
            private = bool(_PRIVATE_INCLUDE.search(sample.text))
            functions.setdefault(private, []).append(_as_function(sample, f"sample{index}"))
    for group in functions.values():
        yield "#include <tests/docs/surroundings.h>\n" + "".join(group)


def errors_in(samples: list[Excerpt], compiler: str) -> str:
    errors = ""
    with tempfile.TemporaryDirectory() as folder:
        for unit in _units(samples):
            cuda = Path(compiler).name == "nvcc"
            source = Path(folder, "samples.cu" if cuda else "samples.cc")
            source.write_text(unit, encoding="utf-8")
            flags = ["-c"] if cuda else ["-fsyntax-only", "-pedantic-errors"]
            # Users are promised C++14.
            flags.append("-std=c++20" if _PRIVATE_INCLUDE.search(unit) else "-std=c++14")
            result = subprocess.run(
                [compiler, *flags, f"-I{ROOT}", source], cwd=folder, capture_output=True, text=True
            )
            if result.returncode != 0:
                errors += f"{compiler} failed:\n{result.stdout}{result.stderr}"
    return errors
