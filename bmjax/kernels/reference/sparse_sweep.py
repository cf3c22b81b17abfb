"""Exact sequential updates of one sparsely linked group, a tile at a time, for many chains.

Arrays are (slots, chains): a neighbour's states in all chains are one row to fetch.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from bmjax.kernels.reference.tiling import Tiling, chunks

HUB = 256  # past this many neighbours, a unit's are fetched all at once

# From a tile's first slot, the sums over its neighbours and its states, to its new states.
Decide = Callable[[Array, Array, Array], Array]


class Weighted(NamedTuple):
    """A band's tables, (tiles, width, rows)."""

    neighbours: Array
    weights: Array


def cut(tiling: Tiling, weights: Array) -> list[Weighted]:
    """Lay one weight for each edge out for `sweep`."""
    padded = jnp.pad(weights, (0, 1))
    return [Weighted(band.neighbours, padded[band.edges]) for band in tiling.bands]


def sweep(bands: list[Weighted], states: Array, decide: Decide) -> Array:
    start = 0
    for band in bands:
        states = _sweep_band(band, start, states, decide)
        start += band.weights.shape[0] * band.weights.shape[2]
    return states


def sums(bands: list[Weighted], states: Array) -> Array:
    """Σ_j w_ij s_j for every slot."""
    tiled = (
        lax.map(partial(_sums, band, states=states), jnp.arange(len(band.weights)))
        for band in bands
    )
    return jnp.concatenate([part.reshape(-1, states.shape[1]) for part in tiled])


def rows_at(array: Array, slot: Array | int, like: Array) -> Array:
    """As many rows of `array` as `like` has, from `slot` on."""
    return lax.dynamic_slice_in_dim(array, slot, len(like), allow_negative_indices=False)


def _sweep_band(band: Weighted, start: int, states: Array, decide: Decide) -> Array:
    tiles, _, rows = band.weights.shape

    def written(states: Array, new: Array, number: Array | int) -> Array:
        slot = start + number * rows
        return lax.dynamic_update_slice_in_dim(states, new, slot, 0, allow_negative_indices=False)

    # A tile's states are written in the next turn. Written at once, XLA would fuse the sums with
    # the writing, and not vectorise them.
    def turn(number: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        states = written(*carry, jnp.maximum(number - 1, 0))
        slot, sums = start + number * rows, _sums(band, number, states)
        new = decide(slot, sums, rows_at(states, slot, sums))
        return states, new.astype(states.dtype)

    carry = states, states[start : start + rows]
    turns = lax.optimization_barrier(1) if tiles == 1 else tiles  # or XLA dissolves the loop
    states, last = lax.fori_loop(0, turns, turn, carry)
    return written(states, last, tiles - 1)


def _sums(band: Weighted, tile: Array, states: Array) -> Array:
    """Σ_j w_ij s_j for the units of one tile."""
    _, width, rows = band.weights.shape
    kind = band.weights.dtype
    if width > HUB:
        terms = band.weights[tile][..., None] * _fetched(states, band.neighbours[tile])
        return terms.sum(axis=0, dtype=kind)
    count = chunks(width)

    # Each row is taken from the whole table: XLA would copy a slice that several rows share.
    def row(table: Array, chunk: Array, k: int) -> Array:
        table = table.reshape(-1, width // count, rows)
        return lax.dynamic_slice(table, (chunk, k, 0), (1, 1, rows), allow_negative_indices=False)

    def added(number: Array | int, total: Array) -> Array:
        chunk = tile * count + number
        for k in range(width // count):
            neighbours, weights = (row(table, chunk, k)[0, 0] for table in band)
            total += weights[:, None] * _fetched(states, neighbours).astype(kind)
        return total

    nothing = jnp.zeros((rows, states.shape[1]), kind)
    return added(0, nothing) if count == 1 else lax.fori_loop(0, count, added, nothing)


def _fetched(states: Array, slots: Array) -> Array:
    return states.at[slots].get(mode="promise_in_bounds", wrap_negative_indices=False)
