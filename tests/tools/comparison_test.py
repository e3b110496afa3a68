"""Checks the arithmetic and the handling of bad runs. Needs benchmarks/ on PYTHONPATH."""

import contextlib
import copy
import io
import json
import unittest

from comparison import report
from comparison.cases import CASES, COLLECTIVES
from comparison.placement import Placement
from comparison.race import Race
from comparison.results import Result, Table
from comparison.runner import Run

PEERS = {"openmpi-sm": {8: [4.0], 1024: [90.0]}, "mpich-ucx": {8: [5.0], 1024: [10.0]}}


def table_of(rounds, collective="allreduce", sizes=(8, 1024), case=CASES[0]):
    forced = {"ring": COLLECTIVES, "tree": COLLECTIVES}
    contenders = {contender.name: contender for contender in case.with_variants(forced)}
    return Table(case, collective, sizes, [Result(contenders[n], t) for n, t in rounds.items()])


class ReportTest(unittest.TestCase):
    def test_ratios_are_medians_against_the_best_peer_at_each_size(self):
        ours = {8: [1.0, 50.0, 0.5], 1024: [10.0]}
        table = table_of({"regloo": ours, "floor": {8: [0.1], 1024: [0.1]}, **PEERS})
        self.assertEqual(table.ratios(table.results[0]), {8: 4.0, 1024: 1.0})
        self.assertIn("| regloo | 1.00 | 10.0 | 2.00x | 1.00x at 1 KiB |", report.times(table))

    def test_a_missing_size_gives_no_mean(self):
        table = table_of({"regloo": {8: [0.1]}, **PEERS})
        self.assertIsNone(table.mean_and_worst(table.results[0]))

    def test_a_time_of_ours_at_an_unusual_distance_gives_no_mean(self):
        table = table_of({"regloo": {8: [0.1], 1024: [0.1]}, **PEERS})
        table.results[0].misplaced = {8}
        self.assertIsNone(table.mean_and_worst(table.results[0]))

    def test_a_choice_cannot_lose_to_the_same_algorithm(self):
        rounds = {"regloo": {8: [3.0]}, "regloo:ring": {8: [2.0]}, "regloo:tree": {8: [4.0]}}
        table = table_of(rounds, sizes=[8])
        for chosen, cost in (("ring", 1.0), ("tree", 1.5)):
            table.results[0].algorithms = {8: chosen}
            self.assertEqual(table.selection_costs(), {8: cost})
            self.assertEqual("Poor automatic" in report.to_markdown([table], {}, 1), cost > 1)

    def test_json_gives_the_same_report_with_the_worst_cell_first(self):
        table = table_of({"regloo": {8: [1.0], 1024: [20.0]}, "regloo:ring": {8: [0.5]}, **PEERS})
        reread = Table.from_json(json.loads(json.dumps(table.to_json())))
        markdown = report.to_markdown([reread], {}, 1)
        self.assertEqual(markdown, report.to_markdown([table], {}, 1))
        self.assertLess(markdown.index("| 1 KiB | - | mpich-ucx"), markdown.index("| 8 B | - |"))


class ScriptedRunner:
    """Every cell takes 100 us and crosses no network, until `fatal` ends the launch."""

    def __init__(self, fatal="", *, timed_out=False, said="wrong result on rank 1", timings=()):
        self.fatal, self.timed_out, self.said, self.launches = fatal, timed_out, said, []
        self.timings = iter(timings)

    def sweep(self, _case, contender, cells):
        self.launches.append((contender.name, cells))
        done = cells[: cells.index(self.fatal)] if self.fatal in cells else cells
        rows = (f"time {cell} {next(self.timings, '100.0 0 250 250')} \n" for cell in done)
        output = "started\n" + "".join(rows)
        if done == cells:
            return Run(output, 0, False)
        return Run(f"{output}sweep: {self.said}\n", 1, self.timed_out)


def race(tables, runner, rounds=1, make_ups=0):
    contest = Race(tables, runner, Placement(), prune=True)
    with contextlib.redirect_stderr(io.StringIO()):
        for number in range(rounds):
            contest.run_round(number)
        for number in range(make_ups):
            contest.make_up(number, least=1)
    return [table.results[0] for table in tables]


class RaceTest(unittest.TestCase):
    def two_collectives(self):
        return [table_of({"mpich-ucx": {}}, name) for name in ("allreduce", "allgather")]

    def test_a_wrong_result_voids_that_collective_alone(self):
        wrong, right = race(self.two_collectives(), ScriptedRunner("allreduce:1024"), rounds=2)
        self.assertEqual((wrong.rounds, wrong.failed), ({}, True))
        self.assertIn("wrong result on rank 1", wrong.note)
        self.assertEqual(right.rounds, {8: [100.0] * 2, 1024: [100.0] * 2})

    def test_a_crash_leaves_the_verified_times(self):
        crashed, _ = race(self.two_collectives(), ScriptedRunner("allreduce:1024", said="Aborted"))
        self.assertEqual((crashed.rounds, crashed.failed), ({8: [100.0]}, True))

    def test_timings_at_an_unusual_distance_are_marked_until_they_are_made_up(self):
        for make_ups, shown in ((0, "~7.00"), (3, "100")):
            tables = self.two_collectives()
            runner = ScriptedRunner(timings=["7.0 0 250 60"])
            result, _ = race(tables, runner, make_ups=make_ups)
            self.assertIn(f"| mpich-ucx | **{shown}** |", report.times(tables[0]))
            self.assertEqual(result.samples[8][0], (7.0, 250, 60))
        self.assertEqual(runner.launches[1:], [("mpich-ucx", ["allreduce:8"])])

    def test_a_saved_run_can_be_judged_at_another_distance(self):
        table = table_of({"regloo": {}}, sizes=[8])
        timings = ["9.0 0 250 250", "3.0 0 60 60", "8.0 0 240 260"]
        (result,) = race([table], ScriptedRunner(timings=timings), rounds=3)
        self.assertEqual(result.rounds, {8: [9.0, 8.0]})
        (reread,) = Table.from_json(json.loads(json.dumps(table.to_json()))).results
        reread.settle(65)
        self.assertEqual(reread.rounds, {8: [3.0]})

    def test_a_slow_contender_keeps_its_smaller_sizes(self):
        runner = ScriptedRunner("allreduce:1024", timed_out=True)
        slow, _ = race(self.two_collectives(), runner, rounds=2)
        self.assertEqual((slow.rounds, slow.failed), ({8: [100.0] * 2}, False))
        self.assertEqual(slow.note, "ran out of time at 1 KiB")

    def test_a_tcp_time_that_crossed_no_network_is_refused(self):
        (result,) = race([table_of({"gloo": {}})], ScriptedRunner())
        self.assertEqual((result.rounds, result.failed), ({}, True))

    def test_variants_share_a_launch_and_only_rivals_far_behind_sit_out(self):
        runner = ScriptedRunner()
        race(
            [table_of({"regloo": {8: [999.0]}, "regloo:ring": {}, **copy.deepcopy(PEERS)})], runner
        )
        ours = ["allreduce:8", "allreduce:8:ring", "allreduce:1024", "allreduce:1024:ring"]
        self.assertEqual(runner.launches[:2], [("regloo", ours), ("openmpi-sm", ["allreduce:8"])])


if __name__ == "__main__":
    unittest.main()
