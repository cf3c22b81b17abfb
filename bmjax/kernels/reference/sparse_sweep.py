"""Exact sequential updates of one sparsely linked group, a tile at a time, for many chains.

Arrays are (slots, chains): a neighbour's states in all chains are one row to fetch.
"""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax.kernels.reference.tiling import Tiling


class Weighted(NamedTuple):
    """A band's tables, (tiles, width, rows)."""

    neighbours: Array
    weights: Array


def cut(tiling: Tiling, weights: Array) -> list[Weighted]:
    """Lay one weight for each edge out for `sweep`."""
    padded = jnp.pad(weights, (0, 1))
    return [Weighted(band.neighbours, padded[band.edges]) for band in tiling.bands]


def sweep(bands: list[Weighted], states: Array, fields: Array, thresholds: Array) -> Array:
    """Set each unit in turn to whether its gap exceeds its threshold."""

    def turn(states: Array, inputs: tuple[Array, Weighted]) -> tuple[Array, None]:
        slot, (neighbours, weights) = inputs
        own = partial(lax.dynamic_slice_in_dim, start_index=slot, slice_size=weights.shape[1])
        gaps = own(fields) + jnp.sum(weights[..., None] * states[neighbours], axis=0)
        new = (gaps > own(thresholds)).astype(states.dtype)
        return lax.dynamic_update_slice_in_dim(states, new, slot, 0), None

    start = 0
    for band in bands:
        tiles, _, rows = band.weights.shape
        states, _ = lax.scan(turn, states, (start + rows * np.arange(tiles, dtype="i4"), band))
        start += tiles * rows
    return states
