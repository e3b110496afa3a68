"""Reads the manual: its prose, code samples, links, headings and quoted messages."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

_FENCED = re.compile(r"^ *``` *(\S*).*\n((?:.*\n)*?) *```$", re.MULTILINE)
_LANGUAGES = {"c++": "cpp", "cc": "cpp", "cuda": "cpp", "py": "python", "bash": "sh"}


@dataclass(frozen=True)
class Excerpt:
    path: Path
    line: int
    text: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.text}"


class Page:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._text = path.read_text(encoding="utf-8")
        # Samples become empty lines, so that the rest keeps its line numbers.
        self._prose = _FENCED.sub(lambda sample: "\n" * sample[0].count("\n"), self._text)

    def samples(self, language: str) -> Iterator[Excerpt]:
        for match in _FENCED.finditer(self._text):
            if _LANGUAGES.get(match[1].lower(), match[1].lower()) == language:
                line = self._text.count("\n", 0, match.start(2)) + 1
                yield Excerpt(self.path, line, textwrap.dedent(match[2]))

    def relative_links(self) -> Iterator[Excerpt]:
        for number, line in enumerate(self._prose.split("\n"), 1):
            for target in re.findall(r"\]\(([^)\s]+)", re.sub(r"`[^`]*`", "", line)):
                if not re.match(r"[a-z]+:", target):
                    yield Excerpt(self.path, number, target)

    def anchors(self) -> Iterator[str]:
        """Those that GitHub gives to the headings."""
        seen: Counter[str] = Counter()
        for heading in re.findall(r"^#+ +(.*?) *$", self._prose, re.MULTILINE):
            anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1

    def messages(self) -> Iterator[Excerpt]:
        """The code spans in each table's first column, if that is headed "Message"."""
        in_table = False
        for number, line in enumerate(self._prose.split("\n"), 1):
            in_table = line.startswith("|" if in_table else "| Message |")
            if in_table:
                for message in re.findall(r"`([^`]+)`", line.split("|")[1]):
                    yield Excerpt(self.path, number, message)


def manual() -> list[Page]:
    return [Page(path) for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]]
