"""What a table's other columns say of one: whether its spellings differ, or its order counts."""

from collections.abc import Sequence
from functools import cached_property
from statistics import NormalDist

import numpy as np

from bmjax.tables.cells.words import UNKNOWN, Words
from bmjax.tables.columns import SCALES, Column

FALSE_ALARMS = 0.01  # The chance that some other column seems related when none is.
MIN_SPELLING_CORRELATION = 0.3  # A spelling that is less related is only someone's habit.
MIN_SPELLING_ROWS, MAX_SPELLING_ROWS = 3, 300  # A spelling is tested on so many of its rows.
MAX_ORDERED_ROWS = 3000  # A subsample of this size tests a column's order.


class Relations:
    """Correlations with the other columns: with the rank of a number, or with each category."""

    def __init__(self, columns: Sequence[Column], cells: Sequence[Words]) -> None:
        self.columns, self.cells = columns, cells

    def tell_apart(self, column: int, words: Sequence[int]) -> bool:
        """Whether another column predicts which of these words a row has."""
        of_rows = self.cells[column].of_rows
        samples = (_subsample(np.flatnonzero(of_rows == word), MAX_SPELLING_ROWS) for word in words)
        large_samples = [rows for rows in samples if len(rows) >= MIN_SPELLING_ROWS]
        if len(large_samples) < 2:
            return False
        rows = np.concatenate(large_samples)
        spelled = of_rows[rows, None] == np.unique(of_rows[rows])
        return _are_correlated(spelled, self._features(column, rows), MIN_SPELLING_CORRELATION)

    def support_order(self, column: int, numbers: np.ndarray) -> bool:
        """Whether another column rises or falls along the distinct `numbers` of this one."""
        rows = _subsample(np.flatnonzero(~np.isnan(numbers)), MAX_ORDERED_ROWS)
        rows = rows[np.argsort(numbers[rows], kind="stable")]
        _, starts, counts = np.unique(numbers[rows], return_index=True, return_counts=True)
        means = np.add.reduceat(self._features(column, rows), starts) / counts[:, None]
        return _are_correlated(np.arange(len(means))[:, None], means, 0.0)

    def _features(self, column: int, rows: np.ndarray) -> np.ndarray:
        """(rows, features) with mean 0, which is also what an unknown cell gets."""
        owners, levels = self._levels[:, self._levels[0] != column]
        bins = self._bins[rows][:, owners]
        known = bins != UNKNOWN
        values = np.where(levels < 0, bins, bins == levels) * known
        return (values - values.sum(axis=0) / np.maximum(known.sum(axis=0), 1)) * known

    @cached_property
    def _levels(self) -> np.ndarray:
        """Each feature's column, and its bin, or -1 for the rank."""
        pairs = [
            (number, level)
            for number, column in enumerate(self.columns)
            if column.size > 1
            for level in ([-1] if column.kind in SCALES or column.size == 2 else range(column.size))
        ]
        return np.array(pairs, int).reshape(-1, 2).T

    @cached_property
    def _bins(self) -> np.ndarray:
        pairs = zip(self.columns, self.cells, strict=True)
        return np.stack([column.bins_of(column.nearest(cells)) for column, cells in pairs], axis=1)


def _subsample(rows: np.ndarray, max_rows: int) -> np.ndarray:
    return rows[:: 1 + len(rows) // max_rows]


def _are_correlated(first: np.ndarray, second: np.ndarray, weakest: float) -> bool:
    """Whether any two columns correlate beyond chance. Shuffled, r has variance 1 / (n - 1)."""

    def normalize(array: np.ndarray) -> np.ndarray:
        centred = array - array.mean(axis=0)
        return centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-9)

    correlations = np.abs(normalize(first).T @ normalize(second))
    tests = max(1, (first.shape[1] - 1) * second.shape[1], second.shape[1])  # for Bonferroni's rule
    chance = -NormalDist().inv_cdf(FALSE_ALARMS / 2 / tests) / max(1, len(first) - 1) ** 0.5
    return bool(correlations.max(initial=0) > max(chance, weakest))
