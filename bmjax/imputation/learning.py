"""From a table's cells to a machine, and to its record on the cells that were held out."""

from collections.abc import Sequence
from dataclasses import replace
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

TIES = (0.85, 0.7, 0.55)
SIGNIFICANT = 2.0  # standard errors


class Held(NamedTuple):
    """A column's held-out cells, and the chances of their bins."""

    rows: np.ndarray
    chances: np.ndarray


class Record(NamedTuple):
    """The share of a column's held-out `cells` that were right, beside the most common value's.

    For a "number" column they are the mean absolute error, and that of the median.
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
    units = [Unit(c.size, (c.size - c.input) * (c.kind in SCALES), c.input) for c in columns]
    found = search.learned(random, units, encoding.bins(cells), effort, progress)
    held = {}
    for unit, (number, column) in enumerate(zip(encoding.units, columns, strict=True)):
        start, own = found.places.grid.starts[unit], found.held[:, unit]
        if own.any():
            held[number] = Held(found.rows[own], found.chances[own, start : start + column.size])
    encoding = _with_ties(encoding, cells, held)
    records = {n: _record(encoding.columns[n], cells[n], own) for n, own in held.items()}
    return Learned(encoding, found.places, found.settings, records)


def _with_ties(encoding: Encoding, cells: Sequence[Words], held: dict[int, Held]) -> Encoding:
    """Where each combination of values occurs once, as in a catalogue or a factorial design, the
    one that has been seen less is the one that is missing. The held-out cells show if that is so.
    """
    judged = {n: own for n, own in held.items() if encoding.columns[n].kind != "number"}
    truths = {n: encoding.columns[n].nearest(cells[n])[own.rows] for n, own in judged.items()}

    def right(tie: float) -> np.ndarray:
        hits = (
            replace(encoding.columns[n], tie=tie).best(own.chances) == truths[n]
            for n, own in judged.items()
        )
        return np.concatenate([[], *hits])

    tie = max(TIES, key=lambda tie: right(tie).sum())
    gains = right(tie) - right(1.0)
    if gains.sum() <= SIGNIFICANT * np.sqrt(np.sum(gains**2)):
        return encoding
    return replace(encoding, columns=tuple(replace(own, tie=tie) for own in encoding.columns))


def _record(column: Column, cells: Words, held: Held) -> Record:
    rows, best, nearest = held.rows, column.best(held.chances), column.nearest(cells)
    others = np.delete(nearest, rows)
    others = others[others >= 0] if (others >= 0).any() else np.zeros(1, int)
    if column.kind != "number":
        common = np.bincount(others).argmax()
        return Record(len(rows), *(float(np.mean(nearest[rows] == own)) for own in (best, common)))
    truth = np.array([numerals.value(cells.words[k], cells.decimal) for k in cells.of_rows[rows]])
    guesses = column.numbers[best], np.median(column.numbers[others])
    return Record(len(rows), *(float(np.abs(truth - own).mean()) for own in guesses))
