"""Filling numbers from the bins and from two Gaussian machines together.

Bins are good at skew, spikes and curves. One Gaussian machine finds precise sums, and the other,
which sees logarithms, finds products and powers. A cell's quantiles are a mean of theirs. Each
counts by a weight that the column's held-out cells give it, over its own width² in that cell.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from scipy import special

from bmjax.io.tables.blend import Blend, GaussianMachine, frozen
from bmjax.io.tables.columns import INTERVAL, Column
from bmjax.io.tables.encoding import Encoding
from bmjax.io.tables.words import Words

from . import normal

LEVELS, MEDIAN = np.arange(1, 200) / 200, 99
COARSE = slice(9, None, 10)  # of the levels: every twentieth
MOST_ENTRIES, MOST_CATEGORIES, LARGEST = 512, 16, 1e100
WEIGHTS = np.array([own for own in product(range(7), repeat=3) if sum(own) == 6]) / 6
POOLED_CELLS = 30  # how many of a column's own cells the other columns count for
ALIKE = 3  # a ratio of widths
SURE = 0.01  # of the range of the bounds: a cell whose interval is narrower follows a law
FAR = -LARGEST, LARGEST
STRETCHES, STRETCH_CELLS = np.geomspace(1 / 2, 2, 29), 100


def seen_columns(encoding: Encoding) -> tuple[int, ...]:
    """Those that Gaussian machines can use, with the numbers to fill first. There may be none."""
    columns = {n: encoding.columns[n] for n in encoding.units}
    huge = {n for n, own in columns.items() if own.ordered and abs(own.numbers).max() > LARGEST}
    usable = (n for n, own in columns.items() if _entries(own) <= MOST_CATEGORIES and n not in huge)
    order = sorted(usable, key=lambda n: (not _is_blended(columns[n]), _entries(columns[n])))
    ends = np.cumsum([_entries(columns[n]) for n in order])
    seen = tuple(order[: np.searchsorted(ends, MOST_ENTRIES, "right")])
    return seen if len(seen) > 1 and _is_blended(columns[seen[0]]) else ()


def _is_blended(column: Column) -> bool:
    return column.kind == "number" and not column.input


def _entries(column: Column) -> int:
    return 1 if column.ordered else column.size - 1


def numbers_of(encoding: Encoding, seen: Sequence[int], cells: Sequence[Words]) -> np.ndarray:
    """(rows, entries), with NaN. A category has an entry for each value but the first."""
    parts = []
    for column, own in ((encoding.columns[n], cells[n]) for n in seen):
        bins = column.binned(column.nearest(own))
        parts.append(column.numbers_of(own) if column.ordered else _one_hot(column, bins))
    return np.column_stack(parts)


def _one_hot(column: Column, bins: np.ndarray) -> np.ndarray:
    return np.where(bins[:, None] < 0, np.nan, bins[:, None] == np.arange(1, column.size))


def machines(
    encoding: Encoding, seen: Sequence[int], numbers: np.ndarray, row_weights: np.ndarray
) -> tuple[GaussianMachine, ...]:
    columns = [encoding.columns[n] for n in seen]
    exact = np.repeat([_entries(own) == 1 for own in columns], list(map(_entries, columns)))
    logs = tuple(shift for own in columns for shift in [_shift(own)] * _entries(own))
    return tuple(
        normal.learned(numbers, row_weights, exact, own) for own in ((None,) * len(logs), logs)
    )


def _shift(column: Column) -> float | None:
    """Negative numbers keep their scale, and zeros get a logarithm."""
    if not column.ordered or column.numbers[0] < 0:
        return None
    return 0.0 if column.numbers[0] else _deviation(column) / 10


def _deviation(column: Column) -> float:
    counts = column.counts[: len(column.numbers)]
    return float(np.sqrt(np.cov(column.numbers, fweights=counts, bias=True)))


def learned(
    encoding: Encoding,
    seen: tuple[int, ...],
    numbers: np.ndarray,
    shown: np.ndarray,
    probs: Mapping[int, np.ndarray],
) -> tuple[Blend, dict[int, np.ndarray]]:
    """The blend, and its medians for the cells of `numbers` that are held out of `shown`.

    `probs` are those of each column's bins in the first rows, from a machine that saw `shown`.
    """
    columns = [own for n in seen if _is_blended(own := encoding.columns[n])]
    bounds = frozen(
        [_bounds(own[own == own], c) for own, c in zip(numbers.T, columns, strict=False)]
    )
    trial = Blend(seen, machines(encoding, seen, shown, np.ones(len(shown))), (), bounds, 1.0)
    first = slice(len(probs[seen[0]]))
    cells, held = Cells(trial, shown[first]), (np.isnan(shown) & ~np.isnan(numbers))[first].T
    truths = [numbers[first][held[k], k] for k in range(len(columns))]
    quantiles = [
        cells.quantiles(k, own, held[k], probs[seen[k]][held[k]]) for k, own in enumerate(columns)
    ]
    losses = np.array([_losses(*each) for each in zip(quantiles, truths, strict=True)])
    evidence = losses * held[: len(losses)].sum(axis=1)[:, None]
    weights = (
        special.softmax(-evidence - POOLED_CELLS * losses.clip(max=0.5).mean(axis=0), 1) @ WEIGHTS
    )
    blended = [_mean(*each) for each in zip(quantiles, weights, strict=True)]
    final = machines(encoding, seen, numbers, np.ones(len(numbers)))
    blend = Blend(seen, final, frozen(weights), bounds, _stretch(columns, bounds, blended, truths))
    return blend, {
        n: own[:, MEDIAN].clip(*ends) for n, own, ends in zip(seen, blended, bounds, strict=False)
    }


def _bounds(known: np.ndarray, column: Column) -> list[float]:
    """A law may lead past the known numbers, but not past 0, nor past a spike at an end."""
    known, ends = np.append(known, column.numbers[[0, -1]]), []
    for sign in (1, -1):
        least = (sign * known).min()
        further = max(least - np.ptp(known), least / 4 if least >= 0 else -np.inf)
        ends.append(
            sign * (least if np.sum(sign * known == least) > 2 + len(known) / 20 else further)
        )
    return ends


def _losses(quantiles: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For each of the `WEIGHTS`, the log of its quantile loss over the least one."""
    shares = np.array([_shares(quantiles, own) for own in WEIGHTS])
    errors = truth[:, None] - np.einsum("wec,ecl->wcl", shares, quantiles[..., COARSE])
    logs = np.log(np.sum(errors * (LEVELS[COARSE] - (errors < 0)), axis=(1, 2)) + 1e-300)
    return logs - logs.min()


def _widths(quantiles: np.ndarray) -> np.ndarray:
    """(experts, cells), from their `quantiles` (experts, cells, levels)."""
    widths = quantiles[..., -20] - quantiles[..., 19]
    floors = np.where(np.arange(len(widths))[:, None] == 0, 1e-3, 1e-12)  # a spike has no width
    return widths / (widths[:2].max(axis=0) + 1e-300) + floors


def _shares(quantiles: np.ndarray, weights: np.ndarray) -> np.ndarray:
    shares = weights[:, None] / _widths(quantiles) ** 2
    return shares / shares.sum(axis=0)


def _mean(quantiles: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.einsum("ec,ecl->cl", _shares(quantiles, weights), quantiles)


def _stretched(column: Column, bounds: tuple, stretch: float, quantiles: np.ndarray) -> np.ndarray:
    medians = quantiles[:, MEDIAN, None]
    return column.style.rounded((medians + stretch * (quantiles - medians)).clip(*bounds))


def _stretch(columns: list[Column], bounds: tuple, blended: list, truths: list) -> float:
    """With it the intervals cover as often as they say. It is nearer 1 if the cells are few."""

    def excess(stretch: float) -> float:
        total = 0.0
        for column, ends, quantiles, truth in zip(columns, bounds, blended, truths, strict=True):
            low, high, stated = interval(_stretched(column, ends, stretch, quantiles[:500]))
            total += np.sum(((low <= truth[:500]) & (truth[:500] <= high)) - stated)
        return total

    best, count = min(STRETCHES, key=lambda own: abs(excess(own))), sum(map(len, truths))
    return float(best ** (count / (count + STRETCH_CELLS)))


def interval(quantiles: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Its ends and its probability. It is central, but gives back what a spike at one end adds."""
    cells, outside = np.arange(len(quantiles)), round((1 - INTERVAL) * (len(LEVELS) + 1)) - 2
    below = np.sum(quantiles < quantiles[:, [outside // 2]], axis=1)
    high = quantiles[cells, -1 - (outside - below)]
    above = np.sum(quantiles > high[:, None], axis=1)
    low = quantiles[cells, outside - above]
    beyond = np.sum(quantiles < low[:, None], axis=1) + above
    return low, high, 1 - (beyond + 2) / (len(LEVELS) + 1)


class Cells:
    """The holes of some rows of `numbers_of`, as a blend's Gaussian machines see them."""

    def __init__(self, blend: Blend, numbers: np.ndarray) -> None:
        self.blend, self.numbers = blend, numbers
        self.bounds: dict[int, list[np.ndarray]] = {}
        self.precisions = [np.array(own.precision) for own in blend.machines]
        self.given, self.shares = [self._marginals(k) for k in range(len(blend.machines))], {}  # type: ignore[var-annotated]

    def _parts(self, number: int, numbers: np.ndarray) -> list[normal.Conditional]:
        rows = normal.inward(self.blend.machines[number], numbers)
        step = max(1, normal.NUMBERS_AT_ONCE // (1 + np.isnan(rows).sum(axis=1).max()) ** 2)
        return [
            normal.conditional(self.precisions[number], own)
            for own in np.split(rows, range(step, len(rows), step))
        ]

    def _marginals(self, number: int) -> list[np.ndarray]:
        """The means, the scales and the degrees of freedom."""
        freedom = self.blend.machines[number].freedom
        parts = (
            (own.means, own.deviations(freedom), own.known + freedom)
            for own in self._parts(number, self.numbers)
        )
        return list(map(np.concatenate, zip(*parts, strict=True)))

    def quantiles(
        self, entry: int, column: Column, rows: np.ndarray, probs: np.ndarray
    ) -> np.ndarray:
        """(experts, cells, levels) of a column in these rows, where its bins have `probs`."""
        found = [column.numbers[column.quantiles(probs, LEVELS)]]
        for machine, (means, scales, freedoms) in zip(self.blend.machines, self.given, strict=True):
            degrees, own = np.unique(freedoms[rows], return_inverse=True)
            spreads = scales[rows, entry, None] * special.stdtrit(degrees[:, None], LEVELS)[own]
            values = normal.outward(machine, entry, means[rows, entry, None] + spreads)
            found.append(values)
        return np.array(found)

    def blended(
        self, entry: int, column: Column, rows: np.ndarray, probs: np.ndarray
    ) -> np.ndarray:
        """(cells, levels), rounded as the column's numbers are. It notes the shares for `drawn`."""
        blend, quantiles = self.blend, self.quantiles(entry, column, rows, probs)
        weights = np.array(blend.weights[entry])
        # In a draw, a law among a row's holes makes a machine narrower than it is in one cell.
        given = zip(self.precisions, self.given, strict=True)
        narrower = [scales[rows, entry] * own[entry, entry] ** 0.5 for own, (_, scales, _) in given]
        widths = _widths(quantiles) / np.maximum([np.ones(len(probs)), *narrower], 1)
        # To favour one that is only a little narrower would make the draws too narrow.
        shares = weights[:, None] / np.maximum(widths, ALIKE * widths.min(axis=0)) ** 2
        self.shares[entry] = rows, np.cumsum(shares / shares.sum(axis=0), axis=0)
        mean, (low, high) = _mean(quantiles, weights), blend.bounds[entry]
        # A law holds however far from the known numbers it leads, but not past a spike.
        sure = mean[:, -20] - mean[:, 19] < SURE * (high - low)
        ends = self.bounds[entry] = [
            np.where(sure & (end != known), far, end)
            for end, known, far in zip((low, high), column.numbers[[0, -1]], FAR, strict=True)
        ]
        return _stretched(column, (ends[0][:, None], ends[1][:, None]), blend.stretch, mean)

    def drawn(self, random: np.random.Generator, of_bins: np.ndarray) -> np.ndarray:
        """One draw of the rows, from the bins' own. Each cell is left to one expert, by its share.

        All the cells choose by one random number, so that draws differ as much as the experts do.
        Each machine sees what was drawn before it.
        """
        chosen, uniform = np.zeros(of_bins.shape, int), random.random()
        for entry, (rows, ends) in self.shares.items():
            chosen[rows, entry] = np.sum(ends[:-1] < uniform, axis=0)
        numbers = np.where(
            chosen > 0, np.nan, np.where(np.isnan(self.numbers), of_bins, self.numbers)
        )
        for number, machine in reversed(list(enumerate(self.blend.machines))):
            drawn = np.vstack(
                [own.drawn(random, machine.freedom) for own in self._parts(number, numbers)]
            )
            for entry, (rows, _) in self.shares.items():
                values = normal.outward(machine, entry, drawn[rows, entry]).clip(
                    *self.bounds[entry]
                )
                own = chosen[rows, entry] == number + 1
                numbers[rows[own], entry] = values[own]
        return numbers


def resampled(encoding: Encoding, numbers: np.ndarray, row_weights: np.ndarray) -> Encoding:
    assert encoding.blend is not None
    again = machines(encoding, encoding.blend.columns, numbers, row_weights)
    return replace(encoding, blend=replace(encoding.blend, machines=again))
