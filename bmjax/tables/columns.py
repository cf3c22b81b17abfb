"""How one column's values become the bins of a unit, and how bins become values again."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from . import numerals
from .words import UNKNOWN, Words, folded

UNSEEN = -2  # the bin of a cell that is filled, but with nothing that the column knows
SCALES = ("ordered", "number")
INTERVAL = 0.9
# An ordered value is the most probable one, less this much for each standard deviation by which it
# is expected to miss. Among values that are about as probable, that takes the middle one.
LEAN = 0.2


@dataclass(frozen=True)
class Column:
    """A column as a model knows it. It is stored as JSON.

    Attributes:
        kind: "binary", "category", "ordered", "number" or "constant". A column that passes through
            has no values, and is an "identifier", a "date", "text", "empty" or "kept".
        values: What a cell may be filled with, as it was typed. Numbers ascend.
        counts: How many known cells each value stands for.
        bins: The bin of each value. Rare categories share one, as neighbouring numbers do.
        decimal: The decimal mark in `values`.
        input: Whether it is an input, which has one more bin, for unknown cells.
        tie: Below 1, values at least this share as probable as the first count as tied, and the
            least probable of them is filled in. See `imputation.learning`.
    """

    name: str
    kind: str
    values: tuple[str, ...] = ()
    counts: tuple[int, ...] = ()
    bins: tuple[int, ...] = ()
    decimal: str = "."
    input: bool = False
    tie: float = 1.0

    def __post_init__(self) -> None:
        for name in ("values", "counts", "bins"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        if not len(self.values) == len(self.counts) == len(self.bins):
            raise ValueError(f"column {self.name!r} must have a count and a bin for each value")

    @cached_property
    def size(self) -> int:
        """How many bins there are."""
        return max(self.bins) + 1 + self.input if self.bins else 0

    @cached_property
    def numbers(self) -> np.ndarray:
        return np.array([numerals.value(value, self.decimal) for value in self.values], float)

    @cached_property
    def shares(self) -> np.ndarray:
        """Each value's part of its bin."""
        return self.counts / np.bincount(self.bins, self.counts)[list(self.bins)]

    def nearest(self, cells: Words) -> np.ndarray:
        """Each row's number among `values`, or `UNKNOWN` or `UNSEEN`."""
        if self.kind not in SCALES:
            own = {meaning(value, self.decimal): k for k, value in enumerate(self.values)}
            return cells.mapped(own.get(meaning(w, cells.decimal), UNSEEN) for w in cells.words)
        numbers = np.array([numerals.value(word, cells.decimal) for word in cells.words], float)
        places = np.searchsorted(self.numbers[1:] / 2 + self.numbers[:-1] / 2, numbers)
        return cells.mapped(np.where(np.isnan(numbers), UNSEEN, places))

    def binned(self, nearest: np.ndarray) -> np.ndarray:
        """The bins of these values. Unseen ones are as good as unknown."""
        unknown = self.size - 1 if self.input else UNKNOWN
        return np.array([*self.bins, unknown, unknown], np.int16)[nearest]

    def of_values(self, chances: np.ndarray) -> np.ndarray:
        """From the chances of the bins (cells, bins) to those of the values."""
        return chances[:, list(self.bins)] * self.shares

    def best(self, chances: np.ndarray) -> np.ndarray:
        """For each cell the value to fill in: the most probable, or for a number the median."""
        chances = self.of_values(chances)
        if self.kind == "number":
            return _quantile(chances, 0.5)
        if self.tie < 1:
            tied = chances >= self.tie * chances.max(axis=1, keepdims=True)
            return np.where(tied, chances, np.inf).argmin(axis=1)
        if self.kind == "ordered":
            ranks = np.arange(len(self.values))
            spread = np.sqrt(np.cov(ranks, fweights=self.counts, bias=True))
            chances = chances - LEAN * chances @ np.abs(ranks[:, None] - ranks) / spread
        return chances.argmax(axis=1)

    def interval(self, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The lowest and highest values of a central range, and its chance, at least `INTERVAL`."""
        chances = self.of_values(chances)
        low, high = (_quantile(chances, (1 + side * INTERVAL) / 2) for side in (-1, 1))
        ranks = np.arange(len(self.values))
        return low, high, (chances * ((low[:, None] <= ranks) & (ranks <= high[:, None]))).sum(1)

    def drawn(self, random: np.random.Generator, bins: np.ndarray) -> np.ndarray:
        """A value from each of these bins, in proportion to the counts."""
        order = np.argsort(self.bins, kind="stable")
        ends = np.cumsum(self.shares[order])  # bin k runs from k to k + 1
        return order[np.searchsorted(ends, bins + random.uniform(1e-9, 1 - 1e-9, bins.shape))]

    def spellings(self, cells: Words) -> list[str]:
        """`values`, as the table that has these `cells` spells them."""
        by_use = [cells.words[k] for k in np.argsort(cells.counts, kind="stable")]
        theirs = {meaning(word, cells.decimal): word for word in by_use}
        return [
            theirs.get(meaning(value, self.decimal))
            or (
                value
                if np.isnan(number)
                else numerals.respelled(value, self.decimal, cells.decimal)
            )
            for value, number in zip(self.values, self.numbers, strict=True)
        ]


def meaning(word: str, decimal: str) -> float | str:
    """Words with the same meaning are one value: Yes, YES and "yes.", or 1 and 1.0."""
    number = numerals.value(word, decimal)
    return (folded(word).removesuffix(".") or word) if number is None else number


def _quantile(chances: np.ndarray, level: float) -> np.ndarray:
    return (np.cumsum(chances, axis=1)[:, :-1] < level).sum(axis=1)
