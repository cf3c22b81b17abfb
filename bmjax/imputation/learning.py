"""From a table's cells to a machine, and to its record on the cells that were held out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmjax.tables import numerals
from bmjax.tables.columns import SCALES, Column
from bmjax.tables.encoding import Encoding
from bmjax.tables.words import Words

from . import search
from .features import Unit
from .places import Places
from .training import Settings


class Record(NamedTuple):
    """The share of a column's held-out `cells` that were right, beside the most common value's.

    For a "number" column they are the mean absolute error, and that of the median.
    """

    cells: int
    score: float
    baseline: float


class Learned(NamedTuple):
    """`places` is None if no column varies. `records` go by the columns' positions."""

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
        return Learned(None, Settings(), {})
    columns = [encoding.columns[number] for number in encoding.units]
    units = [Unit(c.size, (c.size - c.input) * (c.kind in SCALES), c.input) for c in columns]
    found = search.learned(random, units, encoding.bins(cells), effort, progress)
    records = {}
    for unit, (number, column) in enumerate(zip(encoding.units, columns, strict=True)):
        start, held = found.places.grid.starts[unit], found.held[:, unit]
        if held.any():
            best = column.best(found.chances[held, start : start + column.size])
            records[number] = _record(column, cells[number], found.rows[held], best)
    return Learned(found.places, found.settings, records)


def _record(column: Column, cells: Words, rows: np.ndarray, best: np.ndarray) -> Record:
    nearest = column.nearest(cells)
    others = np.delete(nearest, rows)
    others = others[others >= 0] if (others >= 0).any() else np.zeros(1, int)
    if column.kind != "number":
        common = np.bincount(others).argmax()
        return Record(len(rows), *(float(np.mean(nearest[rows] == own)) for own in (best, common)))
    truth = np.array([numerals.value(cells.words[k], cells.decimal) for k in cells.of_rows[rows]])
    guesses = column.numbers[best], np.median(column.numbers[others])
    return Record(len(rows), *(float(np.abs(truth - own).mean()) for own in guesses))
