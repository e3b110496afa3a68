"""Writes the results as Markdown: the worst cells, and then every table."""

from collections.abc import Iterable, Mapping, Sequence

from .results import Result, Table, format_size

WORST_CELLS = 20
POOR_CHOICE = 1.1  # An automatic choice is listed if it takes this many times the best forced one.
LEGEND = (
    "Times are in microseconds: the median over {rounds} rounds, each the median over batches of"
    " the slowest rank, with the result verified. Only timings with the cores at their usual"
    " distance count, and further rounds make up for the rest; a cell that still has none is marked"
    " with ~. A peer or a forced algorithm that is far behind"
    " in a cell may sit out its later rounds. A size is that of the larger buffer, with at least"
    " one element for each rank. Reductions are out-of-place float32 sums, a broadcast's root"
    " changes with each call, and ping-pong is half a round trip, in pairs of ranks. The best peer"
    " at each size is in bold. A ratio is that peer's time over the contender's, and the mean is"
    " geometric. `regloo` uses its own interface, `regloo-gloo-api` is Gloo's program compiled"
    " against regloo, and `regloo:NAME` forces a type or an algorithm. `floor` is a bare loop with"
    " no library around it, and is not a peer. An automatic choice that is the best forced one"
    " costs 1."
)


def _format_time(microseconds: float | None) -> str:
    if microseconds is None:
        return "-"
    return f"{microseconds:,.{2 if microseconds < 10 else 1 if microseconds < 100 else 0}f}"


def _row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def _section(title: str, heads: Sequence[str], rows: Sequence[Sequence[str]], left: int) -> str:
    """A table whose first `left` columns are text, or nothing if there are no rows."""
    rule = "|---" * left + "|--:" * (len(heads) - left) + "|"
    return "\n".join([title, "", _row(heads), rule, *map(_row, rows)]) if rows else ""


def _worst_cells(tables: Sequence[Table]) -> str:
    cells = []
    for table in tables:
        ours = table.named("regloo")
        for size, ratio in table.ratios(ours).items():
            if ours and (best := table.best_peer(size)):
                cells.append((ratio, _duel(table, size, ours, best, ratio)))
    heads = ["Case", "Collective", "Size", "Algorithm", "Best peer", "regloo", "Peer", "Ratio"]
    return _section("## Worst cells", heads, [row for _, row in sorted(cells)[:WORST_CELLS]], 5)


def _poor_choices(tables: Sequence[Table]) -> str:
    cells = []
    for table in tables:
        ours = table.named("regloo")
        for size, cost in table.selection_costs().items():
            if cost > POOR_CHOICE and ours and (best := table.best_forced(size)):
                cells.append((-cost, _duel(table, size, ours, best, cost)))
    heads = ["Case", "Collective", "Size", "Chosen", "Best forced", "Automatic", "Forced", "Cost"]
    return _section("## Poor automatic choices", heads, [row for _, row in sorted(cells)], 5)


def _duel(table: Table, size: int, ours: Result, theirs: Result, ratio: float) -> list[str]:
    return [
        table.case.name,
        table.collective,
        format_size(size),
        ours.algorithms.get(size, "-"),
        theirs.contender.variant or theirs.contender.name,
        _format_time(ours.medians[size]),
        _format_time(theirs.medians[size]),
        f"{ratio:.2f}x",
    ]


def _absences(tables: Sequence[Table]) -> str:
    places: dict[tuple[str, str], dict[str, list[str]]] = {}
    for table in tables:
        for result in table.results:
            if result.note:
                key = (result.contender.name, result.note.splitlines()[0])
                places.setdefault(key, {}).setdefault(table.case.name, []).append(table.collective)
    rows = [
        [name, note, ", ".join(f"{c} {on[0]}" if len(on) == 1 else c for c, on in cases.items())]
        for (name, note), cases in places.items()
    ]
    return _section("## Left out, wholly or in part", ["Contender", "Reason", "Where"], rows, 3)


def _times_row(table: Table, result: Result) -> list[str]:
    cells = [result.contender.name]
    for size in table.sizes:
        time = _format_time(result.medians.get(size))
        if size in result.rounds and not result.comparable_rounds(size):
            time = f"~{time}"
        cells.append(f"**{time}**" if table.best_peer(size) is result else time)
    if (summary := table.mean_and_worst(result)) is None:
        return [*cells, "-", "-"]
    mean, worst = summary
    return [*cells, f"{mean:.2f}x", f"{table.ratios(result)[worst]:.2f}x at {format_size(worst)}"]


def times(table: Table) -> str:
    rows = [_times_row(table, result) for result in table.results if result.rounds]
    ours = table.named("regloo")
    if ours and ours.algorithms:
        rows.append(
            ["regloo's choice", *(ours.algorithms.get(s, "-") for s in table.sizes), "", ""]
        )
    if ratios := table.ratios(ours):
        cells = (f"{ratios[size]:.2f}x" if size in ratios else "-" for size in table.sizes)
        rows.append(["regloo against the best peer", *cells, "", ""])
    heads = ["", *map(format_size, table.sizes), "Mean", "Worst"]
    return _section(
        f"## {table.case.title} ({table.case.name}): {table.collective}", heads, rows, 1
    )


def to_markdown(tables: Sequence[Table], setting: Mapping[str, str], rounds: int) -> str:
    sections = [
        "# regloo against its peers",
        LEGEND.format(rounds=rounds),
        "; ".join(f"{name}: {value}" for name, value in setting.items()) + ".",
        _worst_cells(tables),
        _poor_choices(tables),
        _absences(tables),
        *map(times, tables),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"
