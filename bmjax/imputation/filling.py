"""What a machine puts in a table's unknown cells, and how sure it is."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmjax.io.tables.columns import Column
from bmjax.io.tables.encoding import Encoding
from bmjax.io.tables.words import UNKNOWN, Words
from bmjax.machine import Machine
from bmjax.machine.clamps import ClampArray

from .posterior import bin_probs, posterior
from .recipe import Progress

CYCLES, FEWEST_CHAINS, MOST_CHAINS = 60, 4, 64
ENTRIES = 10_000_000  # rows × their width × chains, which sets the chains between those bounds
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
    machine: Machine | None,
    cells: Sequence[Words],
    *,
    draws: int = 0,
    cycles: int = CYCLES,
    progress: Progress = lambda share: None,
) -> dict[int, Filled]:
    """By the position of each column that has a cell to fill. Inputs are left as they are."""
    bins, drawing = encoding.bins(cells), random.spawn(1)[0]
    parts: dict[int, list[Filled]] = defaultdict(list)
    for number, column in enumerate(encoding.columns):
        rows = np.flatnonzero(cells[number].of_rows == UNKNOWN)
        if column.size == 1 and rows.size:  # by the rule of succession
            sure = np.full(len(rows), (column.counts[0] + 1) / (column.counts[0] + 2))
            zeros = np.zeros(len(rows), int)
            parts[number] = [Filled(rows, zeros, sure, zeros, zeros, np.outer(zeros, [0] * draws))]
    open_rows = np.flatnonzero((bins == UNKNOWN).any(axis=1))
    affordable = ENTRIES // (1 + len(open_rows) * sum(encoding.widths))
    chains = int(np.clip(affordable, FEWEST_CHAINS, MOST_CHAINS))
    step = max(1, STATES_AT_ONCE // max(chains, draws))
    for first in range(0, len(open_rows), step):
        assert machine is not None
        rows = open_rows[first : first + step]
        known = ClampArray.from_coded(encoding.one_hot(bins[rows]))
        means, states = posterior(random, machine, known, chains, cycles)
        if draws > chains:
            _, states = posterior(drawing, machine, known, draws, cycles)
        samples = encoding.from_one_hot(states[:, :draws].reshape(-1, known.shape[1]))
        for number, probs in zip(encoding.units, bin_probs(encoding, means), strict=True):
            column, holes = encoding.columns[number], cells[number].of_rows[rows] == UNKNOWN
            if holes.any() and not column.input:
                drawn = column.drawn(drawing, samples[number].reshape(len(rows), draws)[holes])
                parts[number].append(_filled(column, rows[holes], probs[holes], drawn))
        progress((first + len(rows)) / len(open_rows))
    return {n: Filled(*map(np.concatenate, zip(*parts[n], strict=True))) for n in sorted(parts)}


def _filled(column: Column, rows: np.ndarray, probs: np.ndarray, draws: np.ndarray) -> Filled:
    best = low = high = column.best(probs)
    probability = column.of_values(probs)[np.arange(len(best)), best]
    if column.kind == "number":
        interval = column.interval(probs)
        low, high, probability = (
            np.where(best < len(column.numbers), of_number, of_word)
            for of_number, of_word in zip(interval, (low, high, probability), strict=True)
        )
    return Filled(rows, best, probability, low, high, draws)
