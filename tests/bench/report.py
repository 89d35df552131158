"""The tables of docs/performance.md."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence

from measure import Row, Table


def line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def heading(titles: Sequence[str]) -> str:
    return f"{line(titles)}\n|{'---|' * len(titles)}"


def against_peers(rows: list[Row]) -> list[str]:
    lines = [heading(["Work", "imprint", "Compared with", "Ratio", "Goal"])]
    for row in rows:
        ratio = f"{row.ratio:.1f}x" if row.ratio else ""
        lines.append(line([row.work, row.ours, row.theirs, ratio, row.goal]))
    return lines


def by_size(rows: list[Row]) -> list[str]:
    sizes = sorted({row.hosts for row in rows})
    cells: dict[str, dict[int, str]] = defaultdict(dict)
    for row in rows:
        cells[row.work][row.hosts] = row.ours
    lines = [heading(["Hosts", *(f"{hosts:,}" for hosts in sizes)])]
    for work, times in cells.items():
        lines.append(line([work, *(times.get(hosts, "") for hosts in sizes)]))
    return lines


def by_shape(rows: list[Row]) -> list[str]:
    return [heading(["Shape", "Time"]), *(line([row.work, row.ours]) for row in rows)]


def tables(rows: list[Row]) -> str:
    parts = [f"{os.cpu_count()} cores"]
    for table, layout in {
        Table.PEERS: against_peers,
        Table.SIZES: by_size,
        Table.SHAPES: by_shape,
    }.items():
        if own := [row for row in rows if row.table == table]:
            parts.append("\n".join(layout(own)))
    return "\n\n".join(parts)
