"""Checks the arithmetic behind the comparison's tables. Needs benchmarks/ on PYTHONPATH."""

import unittest

from comparison.cases import CASES
from comparison.report import Result, Table


def table_of(rounds: dict[str, dict[int, list[float]]]) -> Table:
    case = CASES[0]
    contenders = {contender.name: contender for contender in case.contenders}
    return Table(case, [8, 1024], [Result(contenders[name], t) for name, t in rounds.items()])


PEERS = {"openmpi-sm": {8: [4.0], 1024: [90.0]}, "mpich-ucx": {8: [5.0], 1024: [10.0]}}


class TableTest(unittest.TestCase):
    def test_ratios_are_medians_against_the_best_peer_at_each_size(self) -> None:
        ours = {8: [1.0, 50.0, 0.5], 1024: [10.0]}
        table = table_of({"regloo": ours, "floor": {8: [0.1], 1024: [0.1]}, **PEERS})
        self.assertEqual(table.ratios(table.results[0]), {8: 4.0, 1024: 1.0})
        self.assertIn("| regloo | 1.00 | 10.0 | 2.00x | 1.00x at 1 KiB |", table.to_markdown())
        self.assertIs(table.meets_targets(), True)

    def test_one_slow_size_misses_the_target(self) -> None:
        table = table_of({"regloo": {8: [0.1], 1024: [11.0]}, **PEERS})
        self.assertIs(table.meets_targets(), False)

    def test_a_low_mean_misses_the_target(self) -> None:
        table = table_of({"regloo": {8: [3.0], 1024: [9.0]}, **PEERS})
        self.assertIs(table.meets_targets(), False)

    def test_a_missing_size_gives_no_verdict(self) -> None:
        self.assertIsNone(table_of({"regloo": {8: [0.1]}, **PEERS}).meets_targets())


if __name__ == "__main__":
    unittest.main()
