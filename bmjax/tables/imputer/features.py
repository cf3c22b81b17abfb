"""The coordinates that a table's machine is learned in.

A weight between two bins is a sum over pairs of *features*, functions of one unit's bin with mean
zero. A category has one for each bin. Ordered bins have a trend and a few smooth waves, so that
neighbouring bins share what is learned, and a hundred rows can fit thirty bins.
"""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.linalg import block_diag

from bmjax.machine import Layout, Params, matmul
from bmjax.tables.columns import Column

WAVES = 7  # A column of numbers has at most this many cosines of its ranks as features.
# A feature's scale multiplies the prior spread of its weights. A trend's is 1.
WAVE_SCALE, WAVE_POWER, CATEGORY_SCALE = 0.7, 0.7, 1.4
# Units are merged into a few dense blocks, since each block is one more product to compile.
UNITS_IN_A_BLOCK, MAX_BLOCKS = 32, 8
COVARIANCE_ROWS = 2000  # The trends' covariances are measured on this many rows.


class Features(NamedTuple):
    """A row's features are `offsets` + the row × the block-diagonal matrix of `blocks`."""

    blocks: list[Any]
    offsets: Any  # (features,): not 0 for binary units alone, whose off has no entry in a row
    groups: Any  # (features,): 2 × the unit's number, + 1 for a trend
    variances: Any  # (features,), times the share of rows that know the unit
    trends: Any  # (features, features): each trend's covariances with the others; other rows are 0
    biases: Any  # (observed,): those of independent units with the bins' frequencies

    @classmethod
    def of(
        cls, columns: Sequence[Column], bins: np.ndarray, weights: np.ndarray | None = None
    ) -> "Features":
        """The features of `columns`, from rows of `bins` whose `weights` are 1 on average."""
        parts, weights = [], np.ones(len(bins)) if weights is None else weights
        for unit, (column, unit_bins) in enumerate(zip(columns, bins.T, strict=True)):
            is_known, has_trend, binary = unit_bins >= 0, column.ordered > 2, int(column.size == 2)
            counts = np.bincount(unit_bins[is_known], weights[is_known], column.size) + 0.5
            probs = counts / counts.sum()
            values = _ordered_features(probs, column.ordered) if has_trend else _indicators(probs)
            groups = 2 * unit + ((np.arange(values.shape[1]) == 0) & has_trend)
            variances = probs @ values**2 * np.mean(is_known)
            of_rows = np.pad(values, ((0, 1), (0, 0)))[unit_bins[:COVARIANCE_ROWS]]
            offsets, biases = values[0] * binary, np.log(probs[binary:] / probs[0] ** binary)
            parts.append((values[binary:] - offsets, offsets, groups, variances, biases, of_rows))
        blocks, *vectors = zip(*parts, strict=True)
        offsets, groups, variances, biases, of_rows = map(np.hstack, vectors)
        known = (bins[:COVARIANCE_ROWS, groups // 2] >= 0).astype(float)
        trends = of_rows.T @ of_rows / np.maximum(known.T @ known, 1) * (groups % 2)[:, None]
        size = max(UNITS_IN_A_BLOCK, int(np.ceil(len(blocks) / MAX_BLOCKS)))
        merged = [block_diag(*blocks[k : k + size]) for k in range(0, len(blocks), size)]
        features = jax.tree.map(np.float32, cls(merged, offsets, None, variances, trends, biases))
        return features._replace(groups=groups.astype(np.int32))


class Coordinates(NamedTuple):
    pairs: Any  # (features, features), symmetric, and 0 within a unit
    biases: Any  # (observed,), added to those of the `Features`
    hidden: Any  # (features, hidden)
    hidden_biases: Any


def to_params(layout: Layout, features: Features, at: Coordinates) -> Params:
    """The machine's weights and biases at these coordinates.

    Links to a trend would widen its unit's distribution. A parabola in the biases takes that back,
    exactly so for normal variables, which spares learning a long and narrow valley.
    """
    blocks, offsets = features.blocks, features.offsets
    half = _block_diagonal_product(blocks, at.pairs)
    widening = jnp.sum(at.pairs * features.trends, axis=1)
    parabolas = _block_diagonal_product([block**2 for block in blocks], widening) / 2
    weights = jnp.hstack([_block_diagonal_product(blocks, right) for right in (half.T, at.hidden)])
    biases = features.biases + at.biases + matmul(half, offsets) - parabolas
    hidden_biases = at.hidden_biases + matmul(offsets, at.hidden)
    return by_group(layout, weights, jnp.append(biases, hidden_biases))


def by_group(layout: Layout, weights: Any, biases: Any) -> Params:
    """From `weights` (observed, state size) and `biases` (state size,)."""
    at = layout.slices
    return Params(
        {link.name: weights[at[link.first], at[link.second]] for link in layout.links},
        {name: biases[at[name]] for name in layout.names("visible", "hidden")},
    )


def _block_diagonal_product(blocks: list[Array], right: Array) -> Array:
    parts = jnp.split(right, np.cumsum([block.shape[1] for block in blocks[:-1]], dtype=int))
    return jnp.concatenate(list(map(matmul, blocks, parts)))


def _indicators(probs: np.ndarray) -> np.ndarray:
    """A category's features (bins, features): each bin's indicator, less its mean."""
    centred = CATEGORY_SCALE * (np.eye(len(probs)) - probs)
    return centred[:, 1:] * 2**0.5 if len(probs) == 2 else centred


def _ordered_features(probs: np.ndarray, count: int) -> np.ndarray:
    """Normal scores, then ever fainter waves over the ranks, all uncorrelated."""
    shares = probs[:count] / probs[:count].sum()
    ranks = np.cumsum(shares) - shares / 2
    scores = np.array([NormalDist().inv_cdf(rank) for rank in ranks])
    even = (ranks + (np.arange(count) + 0.5) / count) / 2
    turns = np.arange(2, min(count, WAVES + 2))
    shapes = np.column_stack([np.ones(count), scores, np.cos(np.pi * even[:, None] * turns)])
    roots = np.sqrt(shares)[:, None]
    shapes = (np.linalg.qr(shapes * roots)[0] / roots)[:, 1:]
    shapes[:, 1:] *= WAVE_SCALE / (turns - 1) ** WAVE_POWER
    shapes = np.pad(shapes, ((0, len(probs) - count), (0, 0)))
    return np.hstack([shapes, _indicators(probs)[:, count:]])
