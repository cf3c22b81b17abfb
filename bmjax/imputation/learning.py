"""From a table's cells to a machine, and to its record on the cells that were held out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmjax.io.tables.columns import Column
from bmjax.io.tables.encoding import Encoding
from bmjax.io.tables.words import Words

from . import search
from .features import Unit
from .places import Places
from .training import Settings


class Held(NamedTuple):
    """A column's held-out cells, and the chances of their bins."""

    rows: np.ndarray
    chances: np.ndarray


class Record(NamedTuple):
    """The share of a column's held-out `cells` that were right, beside the most common value's.

    For a "number" column they are the mean absolute error of its numbers, and that of the median.
    """

    cells: int
    score: float
    baseline: float


class Learned(NamedTuple):
    """`places` is None if no column varies. `records` go by the columns' positions."""

    encoding: Encoding
    places: Places | None
    settings: Settings
    records: dict[int, Record]


def learn(
    random: np.random.Generator,
    encoding: Encoding,
    cells: Sequence[Words],
    effort: float = 1.0,
    progress: search.Progress = lambda share: None,
) -> Learned:
    if not 0 < effort < np.inf:
        raise ValueError(f"effort must be a number above 0, got {effort}")
    if len(encoding.units) == encoding.inputs:
        return Learned(encoding, None, Settings(), {})
    columns = [encoding.columns[number] for number in encoding.units]
    units = [Unit(c.size, c.ordered, c.input) for c in columns]
    found = search.learned(random, units, encoding.bins(cells), effort, progress)
    held = {}
    for unit, (number, column) in enumerate(zip(encoding.units, columns, strict=True)):
        start, own = found.places.grid.starts[unit], found.held[:, unit]
        if own.any():
            held[number] = Held(found.rows[own], found.chances[own, start : start + column.size])
    records = {n: _record(encoding.columns[n], cells[n], own) for n, own in held.items()}
    records = {number: record for number, record in records.items() if record.cells}
    return Learned(encoding, found.places, found.settings, records)


def _record(column: Column, cells: Words, held: Held) -> Record:
    rows, best, nearest = held.rows, column.best(held.chances), column.nearest(cells)
    others = np.delete(nearest, rows)
    others = others[others >= 0] if (others >= 0).any() else np.zeros(1, int)
    if column.kind != "number":
        common = np.bincount(others).argmax()
        return Record(len(rows), *(float(np.mean(nearest[rows] == own)) for own in (best, common)))
    numbers = column.numbers_of(cells)[rows]
    scored, others = ~np.isnan(numbers), others[others < len(column.numbers)]
    if not (scored.any() and others.size):
        return Record(0, np.nan, np.nan)
    guesses = column.numbers[column.median(held.chances)], np.median(column.numbers[others])
    return Record(
        int(scored.sum()), *(float(np.abs(numbers - own)[scored].mean()) for own in guesses)
    )
