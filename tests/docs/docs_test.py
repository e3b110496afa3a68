"""Holds README.md and every page in docs/ to the code. CXX, MPICXX and NVCC name the compilers."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from pages import ROOT, Page, manual
from samples import errors_in, needs

CXX = os.environ.get("CXX", "c++")
PRODUCT = "algorithms api common cuda engine gloo os python rendezvous tools transport"


def samples_in(pages, language):
    return [sample for page in pages for sample in page.samples(language)]


def cpp_samples(pages, compiler):
    return [sample for sample in samples_in(pages, "cpp") if needs(sample) == compiler]


def broken_links(pages):
    for link in (link for page in pages for link in page.relative_links()):
        name, _, anchor = link.text.partition("#")
        target = link.path.parent / name if name else link.path
        if not target.exists() or (anchor and anchor not in Page(target).anchors()):
            yield link


def string_literals():
    """Those of the product, one a line. Adjacent ones are joined, as the compiler joins them."""
    literal = r'"((?:[^"\\\n]|\\.)*)"'
    token = re.compile(rf"""//.*|'(?:[^'\\\n]|\\.)'|((?:f?{literal}\s*)+)""")
    return "\n".join(
        "".join(re.findall(literal, match[1])).replace('\\"', '"')
        for folder in PRODUCT.split()
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".cc", ".h", ".py")
        for match in token.finditer(path.read_text(encoding="utf-8"))
        if match[1]
    )


def stale_messages(pages):
    literals = string_literals()
    for message in (message for page in pages for message in page.messages()):
        if not all(fragment.strip() in literals for fragment in message.text.split("...")):
            yield message


class ManualTest(unittest.TestCase):
    def assert_none(self, excerpts, problem):
        if found := list(excerpts):
            self.fail("\n".join([problem, *map(str, found)]))

    def assert_samples_compile(self, variable, compiler):
        samples = cpp_samples(manual(), variable)
        self.assertTrue(samples)
        if errors := errors_in(samples, compiler):
            self.fail(f"{errors}\ntests/docs/samples.py says what a sample may assume.")

    def page(self, text):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        path = Path(folder.name, "page.md")
        path.write_text(text)
        return Page(path)


class Links(ManualTest):
    def test_all_lead_somewhere(self):
        self.assert_none(broken_links(manual()), "There is no such file or heading:")

    def test_the_readme_lists_every_page(self):
        readme, *pages = manual()
        listed = {ROOT / link.text for link in readme.relative_links()}
        self.assert_none((page.path for page in pages if page.path not in listed), "Not listed:")

    def test_broken_ones_are_found(self):
        page = self.page("# `A::b`, c\n```\n# d\n```\n[](#ab-c) [](page.md#d) ![](e.png)\n")
        found = [(link.line, link.text) for link in broken_links([page])]
        self.assertEqual(found, [(5, "page.md#d"), (5, "e.png")])


class Messages(ManualTest):
    def test_all_are_in_the_source(self):
        self.assertTrue(list(Page(ROOT / "docs/troubleshooting.md").messages()))
        self.assert_none(stale_messages(manual()), "The source has no such text:")

    def test_stale_ones_are_found(self):
        page = self.page("| Message | Cause |\n|-|-|\n| `Timed out`, `Timed ... qq` | `qqq` |")
        self.assertEqual([found.text for found in stale_messages([page])], ["Timed ... qq"])


class Samples(ManualTest):
    def test_cpp(self):
        self.assert_samples_compile("CXX", CXX)

    def test_python(self):
        samples = samples_in(manual(), "python")
        self.assertTrue(samples)
        for sample in samples:
            compile("\n" * (sample.line - 1) + sample.text, sample.path, "exec")

    def test_shell(self):
        samples = samples_in(manual(), "sh")
        self.assertTrue(samples)
        for sample in samples:
            result = subprocess.run(["bash", "-n"], input=sample.text, text=True)
            self.assertEqual(result.returncode, 0, str(sample))

    def test_none_escapes_for_want_of_a_language(self):
        code = re.compile(r"^ *(#include|import) |\);( +//.*)?$", re.MULTILINE)
        unmarked = [sample for sample in samples_in(manual(), "") if code.search(sample.text)]
        self.assert_none(unmarked, "Name the language after the opening ```:")

    def test_an_error_points_at_the_page(self):
        page = self.page("Text\n\n```cpp\nint main() {\n  return missing;\n}\n```\n")
        self.assertIn("page.md:5:", errors_in(cpp_samples([page], "CXX"), CXX))


class CudaSamples(ManualTest):
    @unittest.skipUnless("NVCC" in os.environ, "there is no CUDA toolkit")
    def test_cpp(self):
        self.assert_samples_compile("NVCC", os.environ["NVCC"])


class MpiSamples(ManualTest):
    @unittest.skipUnless("MPICXX" in os.environ, "there is no MPI")
    def test_cpp(self):
        self.assert_samples_compile("MPICXX", os.environ["MPICXX"])


if __name__ == "__main__":
    unittest.main()
