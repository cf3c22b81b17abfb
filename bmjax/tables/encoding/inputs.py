"""A table's columns as a classifier's real inputs, each with the mean 0 over the training rows.

A number is standardised, and its tails are drawn in by arcsinh. A category is one-hot. An unknown
cell or a new category is 0 in all its entries, and a column that had holes has an entry for them.
"""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bmjax.machine.naming import quote_words
from bmjax.tables.cells import numerals
from bmjax.tables.cells.holes import Marks
from bmjax.tables.cells.words import Words
from bmjax.tables.columns import SCALES, Column
from bmjax.tables.encoding import frames, kinds

# An outlier is over FENCE times as far from the median as this share of the other numbers are. With
# a smaller share, a signal above a floor of noise would be taken for outliers.
FENCE, USUAL_SHARE = 5, 0.98


@dataclass(frozen=True, eq=False)
class Input:
    """One column's part of the inputs. Its `column` has values only if it is a category."""

    column: Column
    location: float = 0.0
    scale: float = np.inf  # A column that did not vary in training stays 0.
    has_holes: bool = False
    means: Any = 0.0

    @classmethod
    def of(cls, name: str, series: Any, choice: str | None) -> "Input":
        """`series` is a column of an array or a DataFrame, and `choice` is its declared kind."""
        is_numeric = frames.choice(series) == kinds.NUMERIC
        if choice == kinds.NUMERIC or (choice == "number" and is_numeric):
            column = Column(name, "number")
        else:
            choice = "category" if choice == kinds.NOMINAL else choice
            column = kinds.column(name, _words(series, Column(name, "category")), 1, choice)
        part = cls(Column(name, "number", decimal=column.decimal))
        if column.kind not in SCALES:
            part = cls(column)
        elif (numbers := _known(_numbers(series, column))).size and np.ptp(numbers):
            fenced = _fenced(numbers)
            part = replace(part, location=fenced.mean(), scale=fenced.std() or np.ptp(numbers))
        entries = part._entries(series)
        is_known = ~np.isnan(entries).any(axis=1)
        means = entries[is_known].sum(axis=0) / max(1, is_known.sum())
        if is_known.all() or not is_known.any():
            return replace(part, means=means)
        return replace(part, has_holes=True, means=np.append(means, 1 - is_known.mean()))

    def encode(self, series: Any) -> np.ndarray:
        """(rows, entries)."""
        return np.nan_to_num(self._entries(series) - self.means)

    def _entries(self, series: Any) -> np.ndarray:
        """The entries before centring, with NaN for no evidence."""
        column = self.column
        if column.kind == "number":
            numbers = _numbers(series, column)
            entries = np.arcsinh((numbers[:, None] - self.location) / self.scale)
            is_hole = np.isnan(numbers)
        elif column.size:
            cells = _words(series, column)
            _warn_of_words(column, column.unseen(cells)[1], "was not seen in training")
            bins, is_hole = column.bins_of(column.nearest(cells))[:, None], cells.of_rows < 0
            entries = np.where(bins < 0, np.nan, bins == np.arange(column.size))
        else:
            return np.empty((len(series), 0))
        return np.column_stack([entries, is_hole]) if self.has_holes else entries


def _known(numbers: np.ndarray) -> np.ndarray:
    return numbers[~np.isnan(numbers)]


def _fenced(numbers: np.ndarray) -> np.ndarray:
    """The numbers with their outliers moved in, so that a code such as 99999 sets no scale."""
    median = np.median(numbers)
    distances = abs(numbers[numbers != median] - median)
    reach = FENCE * np.quantile(distances, USUAL_SHARE, method="lower")
    return numbers.clip(median - reach, median + reach)


def _warn_of_words(column: Column, words: list[str], fault: str) -> None:
    if words:
        subject = f"in {column.name!r}, what {fault} is no evidence"
        warnings.warn(f"{subject}: {quote_words(words, 3)}", stacklevel=2)


def _words(series: Any, column: Column) -> Words:
    """The cells as text, where marks such as ? are unknown."""
    return Marks(None).blank_out([frames.words(series, column.decimal)], {0: column.values})[0]


def _numbers(series: Any, column: Column) -> np.ndarray:
    """The cells as floats. A word is NaN."""
    if frames.choice(series) != kinds.NUMERIC:
        cells = _words(series, column)
        values = [numerals.value(word, cells.decimal) for word in cells.words]
        strays = [word for word, value in zip(cells.words, values, strict=True) if value is None]
        _warn_of_words(column, strays, "is no number")
        return np.array([*values, None], float)[cells.of_rows]
    is_pandas = hasattr(series, "iloc")
    numbers = series.to_numpy(float, na_value=np.nan) if is_pandas else np.asarray(series, float)
    if np.isinf(numbers).any():
        raise ValueError(f"{column.name!r} contains infinity: only NaN marks an unknown cell")
    return numbers
