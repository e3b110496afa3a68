"""Draws a map of the ratios in every cell, and each case's times. Needs matplotlib."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from .cases import Program
from .results import Table, format_size

# A line for each library, at its fastest configuration.
LINES = {
    Program.REGLOO: ("regloo", "black"),
    Program.OPENMPI: ("Open MPI", "tab:blue"),
    Program.MPICH: ("MPICH", "tab:green"),
    Program.INTELMPI: ("Intel MPI", "tab:orange"),
    Program.ONECCL: ("oneCCL", "tab:purple"),
    Program.GLOO: ("Gloo", "tab:red"),
    Program.FLOOR: ("bare loop", "tab:gray"),
}
STRONGEST_COLOUR = 3  # The ratio, either way, at which the map's colours end.
DOTS_AN_INCH = 110


def _draw_ratios(tables: Sequence[Table], path: Path) -> None:
    sizes = sorted({size for table in tables for size in table.sizes} - {0})
    rows = []
    for table in tables:
        ours = table.named("regloo")
        ratios, summary = table.ratios(ours), table.mean_and_worst(ours)
        rows.append(
            [*(ratios.get(s, math.nan) for s in sizes), summary[0] if summary else math.nan]
        )
    figure = Figure((max(7.5, 4.5 + 0.7 * len(sizes)), 1 + 0.28 * len(rows)), layout="constrained")
    axes = figure.subplots()
    scale = LogNorm(1 / STRONGEST_COLOUR, STRONGEST_COLOUR)
    axes.imshow(rows, cmap="RdBu", norm=scale, aspect="auto")
    for y, row in enumerate(rows):
        for x, ratio in enumerate(row):
            if not math.isnan(ratio):
                ink = "black" if 0.5 < ratio < 2 else "white"
                axes.text(x, y, f"{ratio:.2f}", ha="center", va="center", color=ink, fontsize=9)
        if y > 0 and tables[y].case.name != tables[y - 1].case.name:
            axes.axhline(y - 0.5, color="black", linewidth=0.8)
    axes.axvline(len(sizes) - 0.5, color="black", linewidth=0.8)
    axes.set_xticks(range(len(sizes) + 1), [*map(format_size, sizes), "Mean"])
    axes.set_yticks(range(len(rows)), [f"{t.case.title}: {t.collective}" for t in tables])
    axes.xaxis.tick_top()
    figure.suptitle("The best peer's time over regloo's: above 1, regloo is faster")
    figure.savefig(path, dpi=DOTS_AN_INCH)


def _draw_table(axes: Any, table: Table) -> None:
    for program, (label, colour) in LINES.items():
        entries = [
            result.medians
            for result in table.results
            if result.contender.program is program
            and result.rounds
            and not result.contender.variant
        ]
        if not entries:
            continue
        times = [min((e[s] for e in entries if s in e), default=math.nan) for s in table.sizes]
        if len(times) == 1:
            axes.bar_label(
                axes.bar(label, times[0], color=colour, label=label), fmt="{:,.1f}", size=8
            )
        else:
            ours = program is Program.REGLOO
            style = {"linewidth": 2, "zorder": 3} if ours else {"linewidth": 1}
            axes.plot(table.sizes, times, marker=".", color=colour, label=label, **style)
    if len(table.sizes) == 1:
        axes.set_xticks([])
        axes.set_xlabel(format_size(table.sizes[0]))
    else:
        axes.set_xscale("log", base=2)
        axes.set_xticks(table.sizes, [format_size(s) for s in table.sizes], rotation=30)
    axes.set(yscale="log", title=table.collective, ylabel="microseconds")
    axes.margins(y=0.08)
    axes.set_axisbelow(True)
    axes.grid(alpha=0.3)


def _draw_case(tables: Sequence[Table], path: Path) -> None:
    columns = min(len(tables), 4)
    rows = math.ceil(len(tables) / columns)
    figure = Figure((2 + 4 * columns, 3.8 * rows), layout="constrained")
    legend: dict[str, Any] = {}
    for number, table in enumerate(tables, 1):
        axes = figure.add_subplot(rows, columns, number)
        _draw_table(axes, table)
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            legend.setdefault(label, handle)
    figure.legend(list(legend.values()), list(legend), loc="outside right center")
    figure.suptitle(f"{tables[0].case.title}: each library at its fastest")
    figure.savefig(path, dpi=DOTS_AN_INCH)


def draw(tables: Sequence[Table], folder: Path) -> None:
    if compared := [table for table in tables if table.ratios(table.named("regloo"))]:
        _draw_ratios(compared, folder / "comparison.png")
    timed = [t for t in tables if any(r.rounds and not r.contender.variant for r in t.results)]
    for name in dict.fromkeys(table.case.name for table in timed):
        _draw_case([t for t in timed if t.case.name == name], folder / f"comparison-{name}.png")
