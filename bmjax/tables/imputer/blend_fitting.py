"""Learning a blend: its experts from the rows, and their weights from held-out cells."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from scipy import special, stats

from bmjax.tables.cells.words import Words
from bmjax.tables.columns import Column
from bmjax.tables.encoding import Encoding
from bmjax.tables.encoding.blend import Blend, frozen
from bmjax.tables.imputer import blending, mixture, student_t
from bmjax.tables.imputer.blending import LEVELS, MEDIAN

# Every way to share six sixths among the four experts.
CANDIDATE_WEIGHTS = np.array([row for row in product(range(7), repeat=4) if sum(row) == 6]) / 6
SCORED_LEVELS = slice(9, None, 10)  # Every tenth quantile is enough to compare the candidates.
POOLED_CELLS = 30  # In choosing a column's weights, the other columns count as this many cells.
CANDIDATE_STRETCHES = np.geomspace(1 / 2, 2, 29)  # Factors on the intervals' widths.
STRETCH_PRIOR_CELLS = 100  # A stretch of 1 counts as this many cells.
MAX_STRETCH_CELLS = 500  # This many cells of each column try each stretch, which bounds the time.
MIXTURES_IN_A_REPLICA = 2  # Draws average over the replicas, so each needs few.
MIN_SKEW_GAIN = 0.3  # The mixtures see a column's logarithm if that is so much less skewed.


def fit_blend(
    random: np.random.Generator,
    encoding: Encoding,
    positions: tuple[int, ...],
    cells: Sequence[Words],
    held_rows: Mapping[int, np.ndarray],
    bin_probs: Mapping[int, np.ndarray],
) -> tuple[Blend, dict[int, np.ndarray]]:
    """The blend of the columns at `positions`, and by column its medians for the `held_rows`.

    `bin_probs` are those of each column's bins in the first rows, with the same cells held out.
    """
    shown_cells = [w.without(held_rows[n]) if n in positions else w for n, w in enumerate(cells)]
    numbers, shown = (blending.numbers_of(encoding, positions, c) for c in (cells, shown_cells))
    columns = [encoding.columns[number] for number in positions]
    blended = list(filter(blending.is_blended, columns))
    bounds = frozen([_bounds(numbers[:, entry], column) for entry, column in enumerate(blended)])
    blend, equal = Blend(positions, (), (), bounds, 1.0), np.ones(len(numbers))
    first = slice(len(bin_probs[positions[0]]))
    holes = blending.Holes(_with_experts(random, blend, columns, shown, equal), shown[first])
    truths, quantiles = [], []
    for entry, (number, column) in enumerate(zip(positions, blended, strict=False)):
        rows = np.flatnonzero(np.isnan(shown[first, entry]) & ~np.isnan(numbers[first, entry]))
        truths.append(numbers[rows, entry])
        quantiles.append(holes.expert_quantiles(entry, column, rows, bin_probs[number][rows]))
    weights = _choose_weights(quantiles, truths)
    means = list(map(blending.mean_quantiles, quantiles, weights))
    stretch = _choose_stretch(blended, bounds, means, truths)
    blend = replace(blend, weights=frozen(weights), stretch=stretch)
    medians = {
        number: mean[:, MEDIAN].clip(*ends)
        for number, mean, ends in zip(positions, means, bounds, strict=False)
    }
    return _with_experts(random, blend, columns, numbers, equal), medians


def refit_blend(
    random: np.random.Generator, encoding: Encoding, cells: Sequence[Words], row_weights: np.ndarray
) -> Blend:
    """The encoding's blend with its experts learned again, from weighted rows."""
    blend = encoding.blend
    assert blend is not None
    columns = [encoding.columns[number] for number in blend.columns]
    numbers = blending.numbers_of(encoding, blend.columns, cells)
    count = MIXTURES_IN_A_REPLICA if blend.mixtures else 0
    return _with_experts(random, blend, columns, numbers, row_weights, count)


def _with_experts(
    random: np.random.Generator,
    blend: Blend,
    columns: Sequence[Column],
    numbers: np.ndarray,
    row_weights: np.ndarray,
    mixture_count: int = mixture.MIXTURES,
) -> Blend:
    """The blend with its Gaussian machines, of numbers and of logarithms, and its mixtures."""
    column_of_entry = [column for column in columns for _ in range(blending.entries(column))]
    may_be_determined = np.array([blending.entries(column) == 1 for column in column_of_entry])
    log_shifts = tuple(map(_log_shift, column_of_entry, numbers.T))
    machines = tuple(
        student_t.fit(numbers, row_weights, may_be_determined, shifts)
        for shifts in ((None,) * len(log_shifts), log_shifts)
    )
    if not mixture_count:
        return replace(blend, machines=machines)
    shifts = tuple(map(_shift_if_less_skewed, numbers.T, log_shifts))
    mixtures = mixture.fit(random, numbers, row_weights, shifts, mixture_count)
    return replace(blend, machines=machines, mixtures=mixtures)


def _log_shift(column: Column, numbers: np.ndarray) -> float | None:
    """What is added before a logarithm, so that zeros have one. Negative numbers get none."""
    minimum = np.nanmin(numbers, initial=np.inf)
    if not column.ordered or minimum < 0:
        return None
    return 0.0 if minimum else float(np.nanstd(numbers)) / 10


def _shift_if_less_skewed(numbers: np.ndarray, shift: float | None) -> float | None:
    """`shift` if the logarithms are less skewed. Nearly constant numbers have no skew to judge."""
    known = numbers[~np.isnan(numbers)]
    if shift is None or len(np.unique(known)) < 3 or np.ptp(known) < 1e-6 * known.max():
        return None
    skews = abs(stats.skew([known / known.max(), np.log(known + shift)], axis=1))
    return shift if skews[1] + MIN_SKEW_GAIN < skews[0] else None


def _bounds(numbers: np.ndarray, column: Column) -> list[float]:
    """The least and the most to fill in: past the known numbers, but not past 0 or a spike.

    Their distances from the pooled values are rounded, so that they do not give the extremes away.
    """
    known, bounds = numbers[~np.isnan(numbers)], []
    span = 2 ** np.ceil(np.log2(np.ptp(np.append(known, column.numbers))))
    for sign, end in zip((1, -1), column.numbers[[0, -1]], strict=True):  # -1 mirrors the top end.
        minimum = np.min(sign * known, initial=sign * end)
        if minimum == sign * end and np.sum(known == end) > max(2, len(known) / 20):  # a spike
            bounds.append(end)
            continue
        further = sign * end - 2 * span
        if minimum >= 0:
            further = max(further, 2 ** np.floor(np.log2(minimum / 4)) if minimum else 0)
        bounds.append(sign * further)
    return bounds


def _choose_weights(quantiles: list[np.ndarray], truths: list[np.ndarray]) -> np.ndarray:
    """(columns, experts): the mean of the candidates, weighted by how well they fill the cells."""
    losses = np.array(list(map(_log_losses, quantiles, truths)))
    cells = np.array([len(truth) for truth in truths])
    # One column that the others determine precisely must not decide for the rest.
    pooled = losses.clip(max=0.5).mean(axis=0)
    return special.softmax(-losses * cells[:, None] - POOLED_CELLS * pooled, 1) @ CANDIDATE_WEIGHTS


def _log_losses(quantiles: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For each of the candidate weights, the log of its quantile loss over the least one."""
    shares = blending.expert_shares(blending.relative_widths(quantiles), CANDIDATE_WEIGHTS)
    errors = truth[:, None] - np.einsum("wec,ecl->wcl", shares, quantiles[..., SCORED_LEVELS])
    logs = np.log(np.sum(errors * (LEVELS[SCORED_LEVELS] - (errors < 0)), axis=(1, 2)) + 1e-300)
    return logs - logs.min()


def _choose_stretch(
    columns: list[Column], bounds: tuple, quantiles: list[np.ndarray], truths: list[np.ndarray]
) -> float:
    """The stretch with which intervals cover as often as they say, or nearer 1 for few cells."""

    def excess_coverage(stretch: float) -> float:
        total, first = 0.0, slice(MAX_STRETCH_CELLS)
        for column, ends, blended, truth in zip(columns, bounds, quantiles, truths, strict=True):
            stretched = blending.stretch_and_round(column, ends, stretch, blended[first])
            low, high, stated = blending.interval(stretched)
            total += np.sum(((low <= truth[first]) & (truth[first] <= high)) - stated)
        return abs(total)

    cells = sum(map(len, truths))
    best = min(CANDIDATE_STRETCHES, key=excess_coverage)
    return float(best ** (cells / (cells + STRETCH_PRIOR_CELLS)))
