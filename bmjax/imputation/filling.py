"""What a machine puts in a table's unknown cells, and how sure it is."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmjax.io.tables.columns import Column
from bmjax.io.tables.encoding import Encoding
from bmjax.io.tables.words import UNKNOWN, Words

from . import sampling
from .places import Places
from .search import Progress

CYCLES, FEWEST_CHAINS, MOST_CHAINS = 60, 4, 64
UPDATED_CELLS = 400_000  # unknown cells × chains, which sets the chains between those bounds
STATES_AT_ONCE = 2**14


class Filled(NamedTuple):
    """One column's filled cells. Values are numbers among the column's `values`.

    Attributes:
        probability: That of `best`, or if it is a number, that of lying from `low` to `high`.
        draws: (cells, draws). The same draw of a row's cells is one sample of their joint
            distribution.
    """

    rows: np.ndarray
    best: np.ndarray
    probability: np.ndarray
    low: np.ndarray
    high: np.ndarray
    draws: np.ndarray


def fill(
    random: np.random.Generator,
    encoding: Encoding,
    places: Places | None,
    cells: Sequence[Words],
    *,
    draws: int = 0,
    cycles: int = CYCLES,
    progress: Progress = lambda share: None,
) -> dict[int, Filled]:
    """By the position of each column that has a cell to fill. Inputs are left as they are."""
    bins, drawing = encoding.bins(cells), random.spawn(1)[0]
    parts: dict[int, list[Filled]] = {}
    for number, column in enumerate(encoding.columns):
        rows = np.flatnonzero(cells[number].of_rows == UNKNOWN)
        if column.size == 1 and rows.size:  # by the rule of succession
            chance = np.full(len(rows), (column.counts[0] + 1) / (column.counts[0] + 2))
            zeros = np.zeros(len(rows), int)
            parts[number] = [
                Filled(rows, zeros, chance, zeros, zeros, np.outer(zeros, [0] * draws))
            ]
    open_rows = np.flatnonzero((bins == UNKNOWN).any(axis=1))
    affordable = UPDATED_CELLS // (1 + np.count_nonzero(bins == UNKNOWN))
    chains = int(np.clip(affordable, FEWEST_CHAINS, MOST_CHAINS))
    step = max(1, STATES_AT_ONCE // max(chains, draws))
    for first in range(0, len(open_rows), step):
        assert places is not None
        rows = open_rows[first : first + step]
        chances, states = sampling.posterior(random, places, bins[rows], chains, cycles)
        if draws > chains:
            _, states = sampling.posterior(drawing, places, bins[rows], draws, cycles)
        for unit, number in enumerate(encoding.units):
            column, start = encoding.columns[number], places.grid.starts[unit]
            holes = cells[number].of_rows[rows] == UNKNOWN
            if holes.any() and not column.input:
                own = chances[holes, start : start + column.size]
                drawn = column.drawn(drawing, states[holes, :draws, unit])
                parts.setdefault(number, []).append(_filled(column, rows[holes], own, drawn))
        progress((first + len(rows)) / len(open_rows))
    return {n: Filled(*map(np.concatenate, zip(*parts[n], strict=True))) for n in sorted(parts)}


def _filled(column: Column, rows: np.ndarray, chances: np.ndarray, draws: np.ndarray) -> Filled:
    best = low = high = column.best(chances)
    probability = column.of_values(chances)[np.arange(len(best)), best]
    if column.kind == "number":
        interval = column.interval(chances)
        low, high, probability = (
            np.where(best < len(column.numbers), of_number, of_word)
            for of_number, of_word in zip(interval, (low, high, probability), strict=True)
        )
    return Filled(rows, best, probability, low, high, draws)
