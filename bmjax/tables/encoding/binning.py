"""The bins of a column of numbers, and the values that stand for them.

A model is passed around, so it must not hold the table's cells. Neighbouring cells are therefore
pooled, and only a mean of each pool is stored. This is microaggregation (Defays and Nanopoulos,
1993).
"""

from typing import NamedTuple

import numpy as np

MIN_CELLS_IN_A_POOL = 3  # Each of two cells could be worked out from the other and their mean.
MAX_POOLS_IN_A_BIN = 16  # It bounds a model's size. More pools give finer quantiles within a bin.
TAIL_POWER = 0.8  # Below 1, bins hold fewer cells toward the ends, where numbers lie far apart.


class Pool(NamedTuple):
    """Some neighbouring cells. A number that fills their middle half, such as 0, is their value."""

    value: float  # The mean of the middle half, which an outlier does not show in.
    spread: float  # The range of the middle half, to one digit.
    cells: int


def pools(numbers: np.ndarray, counts: np.ndarray, bins: int) -> list[Pool]:
    """From distinct ascending `numbers`, and how many cells hold each."""
    if counts.sum() < 2 * MIN_CELLS_IN_A_POOL:
        # A unit needs two bins, so these few cells make two pools, which may share some cells.
        cells = np.repeat(numbers, counts)
        half = min(max(2, (len(cells) + 1) // 2), len(cells))
        low, high = (_pool(part, np.ones(half, int)) for part in (cells[:half], cells[-half:]))
        return [low, high._replace(cells=len(cells) - half)]
    pool_indices = assign_bins(counts, bins * MAX_POOLS_IN_A_BIN)
    starts = _merge_small_pools(np.flatnonzero(np.diff(pool_indices, prepend=-1)), numbers, counts)
    return list(map(_pool, np.split(numbers, starts[1:]), np.split(counts, starts[1:])))


def assign_bins(counts: np.ndarray, bins: int) -> np.ndarray:
    """The bin of each ascending value, such that at most `bins` hold similar counts of cells."""
    if len(counts) <= bins:
        return np.arange(len(counts))
    ranks = (np.cumsum(counts) - counts / 2) / counts.sum()
    stretched = 1 / (1 + (1 / ranks - 1) ** TAIL_POWER)  # The ranks' odds are raised to this power.
    return np.unique((stretched * bins).astype(int), return_inverse=True)[1]


def _merge_small_pools(starts: np.ndarray, numbers: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Join pools with too few cells to a neighbour, the closest pair first, by Ward's distance."""
    shares = counts / counts.sum()
    while len(starts) > 2:
        sizes = np.add.reduceat(counts, starts)
        is_small = np.minimum(sizes[1:], sizes[:-1]) < MIN_CELLS_IN_A_POOL
        if not is_small.any():
            break
        means = np.add.reduceat(numbers * shares, starts) / np.add.reduceat(shares, starts)
        distances = np.diff(means / 2) / np.sqrt(1 / sizes[1:] + 1 / sizes[:-1]) / counts.sum()
        starts = np.delete(starts, 1 + np.where(is_small, distances, np.inf).argmin())
    if len(starts) == 2:
        # Where the last two pools are uneven, the larger gives cells to the smaller.
        below = np.cumsum(counts)[:-1]
        smaller = np.minimum(below, counts.sum() - below)
        if smaller[starts[1] - 1] < MIN_CELLS_IN_A_POOL:
            starts[1] = 1 + smaller.argmax()
    return starts


def _pool(numbers: np.ndarray, counts: np.ndarray) -> Pool:
    ranks = np.append(0, np.cumsum(counts)) / counts.sum()
    shares = 2 * np.diff(ranks.clip(0.25, 0.75))  # Each number's share of the middle half.
    spread = float(f"{np.ptp(numbers[shares > 0] / 2):.0e}") * 2  # Halving avoids an overflow.
    return Pool(float(shares @ numbers), spread, int(counts.sum()))
