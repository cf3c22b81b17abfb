"""Exact sequential updates of one sparsely linked group (chromatic Gibbs sampling).

The units of a tile are not linked to each other, so they are all updated at once. Arrays are
(slots, chains), so a neighbour's states in all the chains are one row to fetch.
"""

from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax.kernels.reference.tiling import Tiling


def prepare(tiling: Tiling, weights: Array) -> list[tuple[Array, Array]]:
    """For each band of tiles, its neighbours' slots and their weights: (tiles, width, rows)."""
    padded = jnp.pad(weights, (0, 1))
    return [(band.neighbours, padded[band.edges]) for band in tiling.bands]


def sweep(bands: list[tuple], states: Array, external_fields: Array, thresholds: Array) -> Array:
    """Set each unit in turn to whether its local field exceeds its threshold."""

    def update_tile(states: Array, inputs: tuple) -> tuple[Array, None]:
        slot, neighbours, weights = inputs
        tile_of = partial(lax.dynamic_slice_in_dim, start_index=slot, slice_size=weights.shape[1])
        neighbour_sums = jnp.sum(weights[..., None] * states[neighbours], axis=0)
        local_fields = tile_of(external_fields) + neighbour_sums
        new = (local_fields > tile_of(thresholds)).astype(states.dtype)
        return lax.dynamic_update_slice_in_dim(states, new, slot, 0), None

    start = 0
    for neighbours, weights in bands:
        tiles, _, rows = weights.shape
        first_slots = start + rows * np.arange(tiles, dtype="i4")
        states, _ = lax.scan(update_tile, states, (first_slots, neighbours, weights))
        start += tiles * rows
    return states
