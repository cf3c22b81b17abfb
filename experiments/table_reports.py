"""What `bmjax complete` tells of a table: how it was read, and how well it is predicted."""

from collections.abc import Mapping, Sequence

import numpy as np

from bmjax.imputation.learning import Learned
from bmjax.tables.columns import Column
from bmjax.tables.matching import listed
from bmjax.tables.reading import Table
from bmjax.tables.words import UNKNOWN


def how_read(table: Table, columns: Mapping[int, Column]) -> list[str]:
    """`columns` go by their position in the table."""
    form = table.sheet.about if table.sheet else "an array"
    lines = [
        f"read {table.path} as {form}, with {'a' if table.names else 'no'} header:"
        f" {len(table.rows):,} rows, {len(table.cells):,} columns"
    ]
    if table.aside:
        numbers = ", ".join(str(line + 1) for line in table.aside[:10])
        more = " and more" * (len(table.aside) > 10)
        lines.append(f"titles and remarks, left as they are: line {numbers}{more}")
    rows = [("column", "read as", "unknown", "")]
    for k, (label, cells) in enumerate(zip(table.labels, table.cells, strict=True)):
        unknown = f"{np.count_nonzero(cells.of_rows == UNKNOWN):,}"
        if column := columns.get(k):
            kind = f"{column.kind} input" if column.input else column.kind
            rows.append((label, kind, unknown, _values(column)))
        else:
            rows.append((label, "not learned", unknown, "left as it is"))
    return lines + _aligned(rows)


def _values(column: Column) -> str:
    if not column.size:
        return "left as it is"
    if column.kind == "number":
        return f"{column.values[0]} to {column.values[-1]}, in {column.size - column.input} bins"
    return listed(column.values, 5)


def held_out(learned: Learned) -> list[str]:
    if not learned.records:
        return ["there are too few known cells to measure the accuracy"]
    rows, counted = [("column", "held out", "bmjax", "baseline", "")], []
    for number, record in learned.records.items():
        column = learned.encoding.columns[number]
        if column.kind == "number":
            scores = f"{record.score:.4g}", f"{record.baseline:.4g}", "mean error; the median's"
        else:
            scores = f"{record.score:.1%}", f"{record.baseline:.1%}", ""
            counted.append(record)
        rows.append((column.name, str(record.cells), *scores))
    if counted:
        cells, *shares = np.transpose(counted)
        ours, theirs = np.average(shares, axis=1, weights=cells)
        rows.append(("all but numbers", f"{cells.sum():.0f}", f"{ours:.1%}", f"{theirs:.1%}", ""))
    contrary = learned.encoding.columns[0].tie < 1
    return [
        f"chose {learned.settings.hidden} hidden units and weights of about"
        f" {learned.settings.spread:g}",
        *["rows hardly repeat, so of near ties the less often seen value is filled in"] * contrary,
        "accuracy on held-out cells, beside that of the most common value:",
        *_aligned(rows),
    ]


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    rows = [[" ".join(row[0].split())[:40], *row[1:]] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [f"  {'  '.join(map(str.ljust, row, widths))}".rstrip() for row in rows]
