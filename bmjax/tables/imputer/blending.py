"""Filling numbers from several experts together.

The bins are good at skew and spikes. One Gaussian machine finds precise sums, and another, which
sees logarithms, finds products and powers. Mixtures follow clusters and curves. A cell's quantiles
are a weighted mean of the experts' quantiles. An expert counts by its weight for the column, which
`blend_fitting` chooses, divided by the square of its own width in that cell.

The experts' order is: the bins, the Gaussian machine of numbers, that of logarithms, the mixtures.
An *entry* is a column of what they see. A *spike* is one number that many cells share, such as 0.
"""

from collections.abc import Sequence

import numpy as np

from bmjax.tables.cells.words import Words
from bmjax.tables.columns import INTERVAL, Column
from bmjax.tables.encoding import Encoding
from bmjax.tables.encoding.blend import Blend
from bmjax.tables.imputer.mixture import MixtureExpert
from bmjax.tables.imputer.student_t import GaussianExpert

LEVELS = np.arange(1, 200) / 200  # A cell's distribution is held as its quantiles at these levels.
LOWEST_DECILE, MEDIAN, HIGHEST_DECILE = 19, 99, 179  # Their places among the levels.
# What Gaussian units may see. A fit costs the cube of the entries, and squares must not overflow.
MAX_ENTRIES, MAX_CATEGORIES, MAX_MAGNITUDE = 512, 16, 1e100
# In a draw, experts count as equally sure until one is this many times as wide as the narrowest.
# To favour one that is only a little narrower would make the draws too narrow.
MIN_WIDTH_RATIO = 3
# Below this share of its bounds' range, a cell is treated as determined by the other columns.
MAX_DETERMINED_WIDTH = 0.01


def usable_columns(encoding: Encoding) -> tuple[int, ...]:
    """The positions of the columns that Gaussian units can see, with the numbers to fill first."""
    columns = encoding.columns
    usable = [
        number
        for number in encoding.units
        if entries(columns[number]) <= MAX_CATEGORIES
        and not (columns[number].ordered and abs(columns[number].numbers).max() > MAX_MAGNITUDE)
    ]
    usable.sort(key=lambda number: (not is_blended(columns[number]), entries(columns[number])))
    ends = np.cumsum([entries(columns[number]) for number in usable])
    usable = usable[: np.searchsorted(ends, MAX_ENTRIES, "right")]
    return tuple(usable) if len(usable) > 1 and is_blended(columns[usable[0]]) else ()


def is_blended(column: Column) -> bool:
    return column.kind == "number" and not column.input


def entries(column: Column) -> int:
    """How many Gaussian units a column takes. A category has one for each value but the first."""
    return 1 if column.ordered else column.size - 1


def numbers_of(encoding: Encoding, positions: Sequence[int], cells: Sequence[Words]) -> np.ndarray:
    """The columns at these `positions` as (rows, entries). A hole or a vast number is NaN."""
    parts = []
    for column, words in ((encoding.columns[number], cells[number]) for number in positions):
        if column.ordered:
            numbers = column.numbers_of(words)
            parts.append(np.where(abs(numbers) > MAX_MAGNITUDE, np.nan, numbers))
        else:
            parts.append(entries_of(column, column.nearest(words)))
    return np.column_stack(parts)


def entries_of(column: Column, places: np.ndarray) -> np.ndarray:
    """(rows, entries) for the values at these `places`. A hole or a word among numbers is NaN."""
    if column.ordered:
        return np.pad(column.numbers, (0, column.words + 1), constant_values=np.nan)[places, None]
    bins = column.bins_of(places)[:, None]
    return np.where(bins < 0, np.nan, bins == np.arange(1, column.size))


def relative_widths(quantiles: np.ndarray) -> np.ndarray:
    """(experts, cells): from decile to decile, over the wider of the first two experts' widths.

    `quantiles` are (experts, cells, levels).
    """
    widths = quantiles[..., HIGHEST_DECILE] - quantiles[..., LOWEST_DECILE]
    # The bins have no width on a spike, so theirs has a higher floor.
    floors = np.where(np.arange(len(widths))[:, None] == 0, 1e-3, 1e-12)
    return widths / (widths[:2].max(axis=0) + 1e-300) + floors


def expert_shares(widths: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(..., experts, cells), from the `weights` (..., experts)."""
    shares = weights[..., None] / widths**2
    return shares / shares.sum(axis=-2, keepdims=True)


def mean_quantiles(quantiles: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.einsum("ec,ecl->cl", expert_shares(relative_widths(quantiles), weights), quantiles)


def stretch_and_round(
    column: Column, bounds: Sequence, stretch: float, quantiles: np.ndarray
) -> np.ndarray:
    """Scale the distances from each cell's median, then clip and round as the column does."""
    medians = quantiles[:, MEDIAN, None]
    return column.style.rounded((medians + stretch * (quantiles - medians)).clip(*bounds))


def interval(quantiles: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell's interval, and its probability. A spike at one end pulls the other end in.

    Half of the levels that may lie `outside` go to each end. Where quantiles are equal, an end
    leaves fewer beyond it, and the other end takes the rest.
    """
    # The levels cut the probability into one more equal part, and k levels beyond an end are k + 1
    # parts. Hence the 2, here and in the result.
    cells, outside = np.arange(len(quantiles)), round((1 - INTERVAL) * (len(LEVELS) + 1)) - 2
    below = np.sum(quantiles < quantiles[:, [outside // 2]], axis=1)
    high = quantiles[cells, -1 - (outside - below)]
    above = np.sum(quantiles > high[:, None], axis=1)
    low = quantiles[cells, outside - above]
    beyond = np.sum(quantiles < low[:, None], axis=1) + above
    return low, high, 1 - (beyond + 2) / (len(LEVELS) + 1)


class Holes:
    """The holes of some rows of `numbers_of`, as a blend's experts see them."""

    def __init__(self, blend: Blend, numbers: np.ndarray) -> None:
        self.blend, self.numbers = blend, numbers
        self.experts: list[GaussianExpert | MixtureExpert] = [
            GaussianExpert(machine, numbers) for machine in blend.machines
        ]
        if blend.mixtures:
            self.experts.append(MixtureExpert(blend.mixtures, numbers))
        # By entry, what `quantiles` leaves for `draw`: rows, cumulative shares, and bounds.
        self.draw_plans: dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def expert_quantiles(
        self, entry: int, column: Column, rows: np.ndarray, bin_probs: np.ndarray
    ) -> np.ndarray:
        """(experts, cells, levels) of a column in these rows, with the bins first."""
        of_bins = column.quantiles(bin_probs, LEVELS)
        return np.array([of_bins, *(e.quantiles(entry, rows, LEVELS) for e in self.experts)])

    def quantiles(
        self, entry: int, column: Column, rows: np.ndarray, bin_probs: np.ndarray
    ) -> np.ndarray:
        """The blended quantiles (cells, levels), rounded as the column's numbers are.

        It also records in `draw_plans` how `draw` is to share these cells among the experts.
        """
        quantiles = self.expert_quantiles(entry, column, rows, bin_probs)
        weights, ends = np.array(self.blend.weights[entry]), np.array(self.blend.bounds[entry])
        mean = mean_quantiles(quantiles, weights)
        # A determined cell may lie anywhere beyond the known numbers, but not past a spike.
        widths = mean[:, HIGHEST_DECILE] - mean[:, LOWEST_DECILE]
        is_determined = widths < MAX_DETERMINED_WIDTH * np.ptp(ends)
        # The bound at a spike is the column's first or last number itself.
        is_open = is_determined & (ends != column.numbers[[0, -1]])[:, None]
        bounds = np.where(is_open, [[-MAX_MAGNITUDE], [MAX_MAGNITUDE]], ends[:, None])
        # In a draw, a linear relation among a row's holes narrows the expert that knows it.
        narrowing = [np.ones(len(rows)), *(e.narrowing(entry, rows) for e in self.experts)]
        widths = relative_widths(quantiles) / narrowing
        shares = expert_shares(np.maximum(widths, MIN_WIDTH_RATIO * widths.min(axis=0)), weights)
        self.draw_plans[entry] = rows, np.cumsum(shares, axis=0), bounds
        return stretch_and_round(column, list(bounds[..., None]), self.blend.stretch, mean)

    def draw(self, random: np.random.Generator, drawn_by_bins: np.ndarray) -> np.ndarray:
        """One draw of the rows. Each cell is left to one expert, with that expert's share.

        All the cells choose by one random number, so that draws differ as much as the experts do.
        Each expert sees what was drawn before it, and those that know linear relations come last.
        """
        expert_of_cell, uniform = np.zeros(drawn_by_bins.shape, int), random.random()
        for entry, (rows, cumulative_shares, _) in self.draw_plans.items():
            expert_of_cell[rows, entry] = np.sum(cumulative_shares[:-1] < uniform, axis=0)
        numbers = np.where(np.isnan(self.numbers), drawn_by_bins, self.numbers)
        numbers[expert_of_cell > 0] = np.nan
        for number, expert in reversed(list(enumerate(self.experts, start=1))):
            drawn = expert.draw(random, numbers)
            for entry, (rows, _, bounds) in self.draw_plans.items():
                chosen = expert_of_cell[rows, entry] == number
                numbers[rows[chosen], entry] = drawn[rows, entry].clip(*bounds)[chosen]
        return numbers
