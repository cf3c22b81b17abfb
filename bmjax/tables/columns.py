"""How one column's values become the bins of a unit, and how bins become values again."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from bmjax.tables.cells import numerals
from bmjax.tables.cells.spellings import are_one_value, meaning
from bmjax.tables.cells.styles import Style
from bmjax.tables.cells.words import UNKNOWN, Words

UNSEEN = -2  # A cell's *place* is the index of its value in `Column.values`, or this for a new one.
SCALES = ("ordered", "number")  # These kinds of column have values in an order.
INTERVAL = 0.9  # The least probability of the interval that is given with a filled number.
# An ordered value is the most probable one, less this much for each standard deviation by which it
# is expected to miss. Among values that are about as probable, that takes the middle one.
MISS_PENALTY = 0.2


@dataclass(frozen=True)
class Column:
    """A column as a model stores it in JSON. Model formats 3 and 4 lack the last two fields.

    Its `kind` is "binary", "category", "ordered", "number" or "constant". A column that passes
    through has no values, and is an "identifier", a "date", "text", "empty" or "kept".

    Its `values` are what a cell may be filled with. Numbers ascend, and those of a "number" column
    are means of several cells (see `binning`). Other values are as they were typed.
    """

    name: str
    kind: str
    values: tuple[str, ...] = ()
    counts: tuple[int, ...] = ()  # How many known cells each value stands for.
    bins: tuple[int, ...] = ()  # Each value's. Rare categories share one, as close numbers do.
    decimal: str = "."  # The decimal mark in `values`.
    input: bool = False  # An input has one more bin, for unknown cells.
    words: int = 0  # This many last values are words among numbers, such as "<0.5", in a bin each.
    gaussian: bool = False  # If so it is one Gaussian unit, and its bins are not used.
    stored_style: Style | None = None  # How a "number" column writes its numbers.
    spreads: tuple[float, ...] = ()  # How far to either side of each number the cells lie.

    def __post_init__(self) -> None:
        for name in ("values", "counts", "bins"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        if not len(self.values) == len(self.counts) == len(self.bins):
            raise ValueError(f"column {self.name!r} must have a count and a bin for each value")

    @cached_property
    def size(self) -> int:
        """How many bins there are."""
        return max(self.bins) + 1 + self.input if self.bins else 0

    @property
    def ordered(self) -> int:
        """How many of the bins, the first ones, lie on a scale."""
        return self.size - self.input - self.words if self.kind in SCALES else 0

    @cached_property
    def numbers(self) -> np.ndarray:
        """The values as floats, without the `words` at their end."""
        numeric_values = self.values[: len(self.values) - self.words]
        return np.array([numerals.value(value, self.decimal) for value in numeric_values], float)

    @cached_property
    def style(self) -> Style:
        return self.stored_style or Style.of(self.values[: len(self.numbers)], self.decimal)

    @cached_property
    def within_bin(self) -> np.ndarray:
        """Each value's share of the cells in its bin."""
        return self.counts / np.bincount(self.bins, self.counts)[list(self.bins)]

    def value_indices(self, cells: Words) -> np.ndarray:
        """For each of the words, the place of the value that it is a spelling of, or `UNSEEN`."""
        by_meaning: dict[float | str, dict[str, int]] = {}
        for place, value in enumerate(self.values):
            by_meaning.setdefault(meaning(value, self.decimal), {})[value] = place

        def place_of(word: str) -> int:
            places = by_meaning.get(meaning(word, cells.decimal), {})
            if word in places:
                return places[word]
            matches = [places[value] for value in places if are_one_value((value, word))]
            return matches[0] if len(matches) == 1 else UNSEEN

        return np.array(list(map(place_of, cells.words if self.values else ())), int)

    def nearest(self, cells: Words) -> np.ndarray:
        """Each row's place among `values`, or `UNKNOWN` or `UNSEEN`."""
        if not self.values:
            return np.where(cells.of_rows == UNKNOWN, UNKNOWN, UNSEEN)
        places = self.value_indices(cells)
        if self.kind in SCALES:
            numbers = self._numbers(cells)
            closest = np.searchsorted(self.numbers[1:] / 2 + self.numbers[:-1] / 2, numbers)
            places = np.where((places == UNSEEN) & ~np.isnan(numbers), closest, places)
        return np.array([*places, UNKNOWN], np.int32)[cells.of_rows]

    def unseen(self, cells: Words) -> tuple[np.ndarray, list[str]]:
        """The rows that hold nothing that the column knows, and their distinct words."""
        rows = np.flatnonzero(self.nearest(cells) == UNSEEN)
        return rows, [cells.words[k] for k in np.unique(cells.of_rows[rows])]

    def numbers_of(self, cells: Words) -> np.ndarray:
        """Each row's number on this column's scale, or NaN."""
        return np.append(self._numbers(cells), np.nan)[cells.of_rows]

    def _numbers(self, cells: Words) -> np.ndarray:
        """Each word's number, or NaN. An amount in a currency that the column lacks is NaN too."""
        signs = {"", *map(numerals.sign, self.values[: len(self.numbers)])}
        numbers = np.array([numerals.value(word, cells.decimal) for word in cells.words], float)
        if len(signs) > 1:
            numbers[[numerals.sign(word) not in signs for word in cells.words]] = np.nan
        return numbers

    def bins_of(self, nearest: np.ndarray) -> np.ndarray:
        """The bins of these values. Unseen ones are as good as unknown."""
        unknown = self.size - 1 if self.input else UNKNOWN
        return np.array([*self.bins, unknown, unknown], np.int16)[nearest]

    def of_values(self, probs: np.ndarray) -> np.ndarray:
        """From the probabilities of the bins (cells, bins) to those of the values."""
        return probs[:, list(self.bins)] * self.within_bin

    def best(self, probs: np.ndarray) -> np.ndarray:
        """For each cell the value to fill in: the most probable, or for a number the median."""
        probs = self.of_values(probs)
        if self.kind == "number":  # a word must be more probable than all the numbers together
            count = len(self.numbers)
            choices = np.column_stack([probs[:, :count].sum(axis=1), probs[:, count:]])
            word = choices.argmax(axis=1)
            return np.where(word, count + word - 1, self._quantile(probs, 0.5))
        if self.kind == "ordered":
            ranks = np.arange(len(self.values))
            spread = np.sqrt(np.cov(ranks, fweights=self.counts, bias=True))
            probs = probs - MISS_PENALTY * probs @ np.abs(ranks[:, None] - ranks) / spread
        return probs.argmax(axis=1)

    def interval(self, probs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The ends of the central `INTERVAL` of the numbers, and the chance of lying within."""
        probs = self.of_values(probs)
        low, high = (self._quantile(probs, (1 + side * INTERVAL) / 2) for side in (-1, 1))
        ranks = np.arange(len(self.values))
        return low, high, (probs * ((low[:, None] <= ranks) & (ranks <= high[:, None]))).sum(1)

    def quantiles(self, probs: np.ndarray, levels: Sequence[float] | np.ndarray) -> np.ndarray:
        """(cells, levels), where each number's probability is spread evenly around it."""
        spreads = np.array(self.spreads or 0.0)
        # Neighbouring pools meet halfway at the most, so that the quantiles ascend.
        halfway = self.numbers[1:] / 2 + self.numbers[:-1] / 2
        lows = np.maximum(self.numbers - spreads, np.append(-np.inf, halfway))
        highs = np.minimum(self.numbers + spreads, np.append(halfway, np.inf))
        ends = np.column_stack([lows, highs]).ravel()
        sums = np.cumsum(self.of_values(probs)[:, : len(self.numbers)], axis=1)
        ranks = np.pad(sums.repeat(2, axis=1)[:, :-1], ((0, 0), (1, 0)))
        quantiles = [np.interp(row[-1] * np.asarray(levels), row, ends) for row in ranks]
        return np.array(quantiles).reshape(-1, len(levels))

    def _quantile(self, probs: np.ndarray, level: float) -> np.ndarray:
        """Among the numbers, from the probabilities of all values."""
        sums = np.cumsum(probs[:, : len(self.numbers)], axis=1)
        return (sums[:, :-1] < level * sums[:, -1:]).sum(axis=1)

    def draw(self, random: np.random.Generator, bins: np.ndarray) -> np.ndarray:
        """The place of a value from each of these bins, in proportion to the counts."""
        order = np.argsort(self.bins, kind="stable")
        ends = np.cumsum(self.within_bin[order])  # bin k runs from k to k + 1
        return order[np.searchsorted(ends, bins + random.uniform(1e-9, 1 - 1e-9, bins.shape))]

    def typical(self) -> list[int]:
        """For each bin the value that stands for it: the median number, or the most common."""
        probs = np.eye(max(self.bins) + 1)
        places = self.best(probs) if self.kind == "number" else self.of_values(probs).argmax(axis=1)
        return places.tolist()

    def respell(self, words: np.ndarray, cells: Words) -> np.ndarray:
        """Values and new numbers, as the table that has these `cells` spells them."""
        typed = self.spellings(cells)
        with_mark = partial(numerals.with_decimal_mark, decimal=self.decimal, wanted=cells.decimal)
        return np.vectorize(lambda word: typed.get(word) or with_mark(word), [object])(words)

    def spellings(self, cells: Words) -> dict[str, str]:
        """By value, its most common spelling in these `cells`, if they have it."""
        places, rarest_first = self.value_indices(cells), np.argsort(cells.counts, kind="stable")
        return {self.values[places[k]]: cells.words[k] for k in rarest_first if places[k] != UNSEEN}


class Bit(Column):
    """A column of 0 and 1, or false and true. It is one binary unit, even if constant or input."""

    size = 2

    def value_indices(self, cells: Words) -> np.ndarray:
        return np.array([_bit(word) for word in cells.words], int)

    def bins_of(self, nearest: np.ndarray) -> np.ndarray:
        return np.maximum(nearest, UNKNOWN)

    def draw(self, random: np.random.Generator, bins: np.ndarray) -> np.ndarray:
        return bins

    def spellings(self, cells: Words) -> dict[str, str]:
        return {str(bit): word for word in reversed(cells.words) if (bit := _bit(word)) != UNSEEN}


class Real(Column):
    """A Gaussian unit of a machine that was not learned from a table."""

    style = Style()


BIT = Bit("", "binary", ("0", "1"), (1, 1), (0, 1))
REAL = Real("", "number", ("0", "1"), (1, 1), (0, 1), gaussian=True)


def _bit(word: str) -> int:
    if word.casefold() in ("false", "true"):
        return int(word.casefold() == "true")
    try:
        number = float(word.replace(",", "."))
    except ValueError:
        return UNSEEN
    is_bit_string = re.match(r"0\d", word)  # such as 0001
    return int(number) if number in (0, 1) and not is_bit_string else UNSEEN
