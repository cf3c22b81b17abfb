"""Exact sequential updates of one sparsely linked group (chromatic Gibbs sampling).

The units of a tile are not linked to each other, so they are all updated at once. Arrays are
(slots, chains), so a neighbour's states in all the chains are one row to fetch.
"""

from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax.kernels.reference import categorical_sweep
from bmjax.kernels.reference.tiling import Tiling
from bmjax.machine.units.categorical import UnitTable


def prepare(tiling: Tiling, weights: Array) -> list[tuple[Array, Array]]:
    """For each band of tiles, its neighbours' slots and their weights: (tiles, width, rows)."""
    padded = jnp.pad(weights, (0, 1))
    return [(band.neighbours, padded[band.edges]) for band in tiling.bands]


def sweep(bands: list[tuple], states: Array, external_fields: Array, thresholds: Array) -> Array:
    """Set each unit in turn to whether its local field exceeds its threshold."""
    return _by_tile(bands, states, external_fields, jnp.greater, thresholds)


def categorical(
    bands: list[tuple],
    table: UnitTable,
    tiling: Tiling,
    states: Array,
    external_fields: Array,
    free: Array,
    bits: Array,
    temperature: Array,
) -> Array:
    """Draw each of the units of `table` in turn, from a random word in `bits` for each slot."""
    widest = table.indices.shape[1]

    def draw(*arrays: Array) -> Array:
        by_value = (array.reshape(widest, -1, array.shape[1]) for array in arrays)
        local_fields, current, free, noise, binary = by_value
        drawn = categorical_sweep.draw_entries(local_fields, free, noise, binary[0])
        return jnp.where(free, drawn, current).reshape(arrays[0].shape)

    is_filled = tiling.slots[tiling.units] == jnp.arange(len(states), dtype=jnp.int32)
    binary = jnp.zeros((len(states), 1), bool)
    if table.binary.any():
        binary = jnp.asarray(table.binary[table.unit])[tiling.units, None]
    noise = categorical_sweep.noise(bits, temperature, binary)
    arrays = states, free & is_filled[:, None], noise, binary
    return _by_tile(bands, states, external_fields, draw, *arrays)


def _by_tile(
    bands: list[tuple], states: Array, external_fields: Array, draw: Callable, *arrays: Array
) -> Array:
    """Set each tile in turn to `draw` of its local fields and its rows of the `arrays`."""

    def update_tile(states: Array, inputs: tuple) -> tuple[Array, None]:
        slot, neighbours, weights = inputs
        tile_of = partial(lax.dynamic_slice_in_dim, start_index=slot, slice_size=weights.shape[1])
        neighbour_sums = jnp.sum(weights[..., None] * states[neighbours], axis=0)
        new = draw(tile_of(external_fields) + neighbour_sums, *map(tile_of, arrays))
        return lax.dynamic_update_slice_in_dim(states, new.astype(states.dtype), slot, 0), None

    start = 0
    for neighbours, weights in bands:
        tiles, _, rows = weights.shape
        first_slots = start + rows * np.arange(tiles, dtype="i4")
        states, _ = lax.scan(update_tile, states, (first_slots, neighbours, weights))
        start += tiles * rows
    return states
