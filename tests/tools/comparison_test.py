"""How benchmarks/compare.py reads races and reports them."""

import unittest

from comparison import ComparisonError
from comparison.cases import CASES
from comparison.report import parse_timings, to_markdown

FIRST = """a launcher's warning
time allreduce:8:busy1 4.000 1.000 0.000 300.000 4.000 0.000 200.000
time allreduce:65536:busy1 0.500 20.000 3.000 300.000 10.000 140000.000 200.000
"""
SECOND = """time allreduce:8:busy1 2.000 1.500 0.000 200.000 3.000 0.000 300.000
time allreduce:65536:busy1 3.000 20.000 0.000 300.000 60.000 0.000 100.000
"""


class Report(unittest.TestCase):
    def test_each_size_counts_against_its_best_peer(self):
        table = to_markdown({"case": [*parse_timings(FIRST, "a"), *parse_timings(SECOND, "b")]})
        self.assertEqual(
            table.splitlines()[-1],
            "| case | 1.00 | 0.50 | 1.00 | 8 B: 2.00 (1.5 µs, b); 64 KiB: 0.50 (20 µs, a) |",
        )

    def test_a_library_on_another_link_than_it_claims_is_refused(self):
        small, large = parse_timings(FIRST, "a")
        small.check_links("shm", "shm")
        large.check_links("shm", "tcp")
        with self.assertRaisesRegex(ComparisonError, "a used tcp in place of shm"):
            large.check_links("shm", "shm")
        with self.assertRaisesRegex(ComparisonError, "regloo used shm in place of tcp"):
            large.check_links("tcp", "tcp")

    def test_cases_have_names_of_their_own(self):
        self.assertEqual(len({case.name for case in CASES}), len(CASES))


if __name__ == "__main__":
    unittest.main()
