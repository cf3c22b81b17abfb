"""The coordinates that a table's weights are learned in.

A weight between two places is a sum over pairs of *features*, functions of one unit's bin with
mean zero. A category has one for each bin. Ordered bins have a trend and a few smooth waves, so
that neighbouring bins share what is learned, and a hundred rows can fit thirty bins.
"""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from .places import Grid, padded, rounded

WAVES = 7
# A feature's scale multiplies the prior spread of its weights. A trend's is 1.
WAVE_SCALE, WAVE_POWER, CATEGORY_SCALE = 0.7, 0.7, 1.4


class Unit(NamedTuple):
    """Of a unit's `size` bins, the first `ordered` lie on a scale."""

    size: int
    ordered: int = 0
    input: bool = False


class Features(NamedTuple):
    grid: Grid
    values: Any  # (places, features)
    linked: Any  # (features, features): 1 where they are of two units, not both inputs
    groups: Any  # (features, groups), one-hot: a pair of groups shares the size of its weights
    variances: Any  # (features,), times the share of rows that know the unit
    trends: Any  # (features, features): each trend's covariances with the others; other rows are 0
    biases: Any  # (places,): the bins' log frequencies

    @classmethod
    def of(cls, units: Sequence[Unit], bins: np.ndarray) -> "Features":
        grid = Grid.of([unit.size for unit in units])
        parts, owners, groups, variances, trends, biases, rows = [], [], [], [], [], [], []
        for number, (unit, own) in enumerate(zip(units, bins.T, strict=True)):
            counts = np.bincount(own[own >= 0], minlength=unit.size) + 0.5
            shares = counts / counts.sum()
            block = _ordered(shares, unit.ordered) if unit.ordered > 2 else _unordered(shares)
            trend = (np.arange(block.shape[1]) == 0) & (unit.ordered > 2)
            parts.append(block)
            owners += [number] * len(trend)
            groups.append(2 * number + trend)
            variances.append(shares @ block**2 * np.mean(own >= 0))
            trends.append(trend)
            biases.append(np.log(shares))
            rows.append(np.pad(block, ((0, 1), (0, 0)))[own[:2000]])
        owner, places, size = np.array(owners), len(grid.unit), rounded(len(owners), 16)
        values = np.zeros((places, size))
        for number, block in enumerate(parts):
            values[
                np.ix_(grid.starts[number] + np.arange(len(block)), np.flatnonzero(owner == number))
            ] = block
        given = np.array([unit.input for unit in units])[owner]
        linked = (owner[:, None] != owner) & ~(given[:, None] & given)
        seen, known = np.hstack(rows), (bins[:2000, owner] >= 0).astype(float)
        covariances = seen.T @ seen / np.maximum(known.T @ known, 1)
        arrays = (
            values,
            padded(linked, size, size),
            padded(np.concatenate(groups), size, fill=-1)[:, None]
            == np.arange(2 * len(grid.sizes)),
            padded(np.concatenate(variances), size),
            padded(covariances * np.concatenate(trends)[:, None], size, size),
            padded(np.concatenate(biases), places),
        )
        return cls(grid, *(array.astype(np.float32) for array in arrays))


def _unordered(shares: np.ndarray) -> np.ndarray:
    centred = CATEGORY_SCALE * (np.eye(len(shares)) - shares)
    return centred[:, 1:] * 2**0.5 if len(shares) == 2 else centred


def _ordered(shares: np.ndarray, count: int) -> np.ndarray:
    """Normal scores, then ever fainter waves over the ranks, all uncorrelated."""
    own = shares[:count] / shares[:count].sum()
    ranks = np.cumsum(own) - own / 2
    scores = np.array([NormalDist().inv_cdf(rank) for rank in ranks])
    even = (ranks + (np.arange(count) + 0.5) / count) / 2
    turns = np.arange(2, min(count, WAVES + 2))
    shapes = np.column_stack([np.ones(count), scores, np.cos(np.pi * even[:, None] * turns)])
    roots = np.sqrt(own)[:, None]
    shapes = (np.linalg.qr(shapes * roots)[0] / roots)[:, 1:]
    shapes[:, 1:] *= WAVE_SCALE / (turns - 1) ** WAVE_POWER
    shapes = np.pad(shapes, ((0, len(shares) - count), (0, 0)))
    return np.hstack([shapes, _unordered(shares)[:, count:]])
