"""Exact sequential updates of one sparsely linked group (chromatic Gibbs sampling).

The units of a tile are not linked to each other, so they are all updated at once. States are
(slots, words), with one bit for each chain, so a neighbour's states in all the chains are one short
row to fetch. Local fields and noise are each chain's own, and exist only within a tile's update.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax.kernels.reference import categorical_sweep, noise
from bmjax.kernels.reference.bit_packing import by_bit, pack, unpack
from bmjax.kernels.reference.tiling import Tiling
from bmjax.machine import Group

Bands = list[tuple[Array, Array]]
# A shorter sum fuses into the update on a GPU. For one this long XLA would transpose the terms, in
# launches of their own, which it does not do for two sums in one reduction.
MIN_TERMS_TO_HALVE = 32


def prepare(tiling: Tiling, weights: Array) -> Bands:
    """For each band of tiles, its neighbours' slots and their weights: (tiles, width, rows)."""
    padded = jnp.pad(weights, (0, 1))
    return [(band.neighbours, padded[band.edges]) for band in tiling.bands]


def sweeper(
    update: str, group: Group, first_entry: int, tiling: Tiling, bands: Bands, free: Array
) -> Callable[[Array, Array, Array, Array], Array]:
    """`sweep(words, external_fields, keys, temperature)`, which updates each unit of `group` once.

    `free` and the external fields are (slots, chains or 1). An entry's noise is a hash of its
    chain's key and its number in the whole state, where the group starts at `first_entry`.
    """
    if group.categories:  # A spare slot must not be drawn as one of a unit's values.
        free &= (tiling.slots[tiling.units] == jnp.arange(len(free), dtype=jnp.int32))[:, None]
    free, counters = by_bit(free), noise.spread_counters(first_entry + tiling.units)

    def sweep(words: Array, external_fields: Array, keys: Array, temperature: Array) -> Array:
        key_words = by_bit(jax.random.key_data(keys).T)
        external_fields, temperature = by_bit(external_fields), by_bit(jnp.atleast_1d(temperature))
        bits = key_words.shape[1]

        def updated_tile(words: Array, slot: Any, neighbours: Array, weights: Array) -> Array:
            rows = weights.shape[1]
            tile_of = partial(lax.dynamic_slice_in_dim, start_index=slot, slice_size=rows)
            in_turn, at_once = partial(sum_in_turn, bits), partial(sum_at_once, bits)
            sums = lax.platform_dependent(words, neighbours, weights, cpu=in_turn, default=at_once)
            local_fields, old = tile_of(external_fields) + sums, unpack(tile_of(words), bits)
            random_words = noise.hashed_words(key_words, tile_of(counters)[:, None, None])
            if group.categories:
                arrays = tile_of(tiling.units), local_fields, tile_of(free), random_words
                new = _draw_values(group, *arrays, temperature)
            else:
                new = local_fields > noise.update_thresholds(update, random_words, temperature, old)
            return pack(jnp.where(tile_of(free), new, old))

        return _replace_tiles(bands, words, updated_tile)

    return sweep


def sum_at_once(bits: int, words: Array, neighbours: Array, weights: Array) -> Array:
    """Σ_j w_ij s_j for a tile's rows i, as (rows, bits, words)."""
    if len(weights) < MIN_TERMS_TO_HALVE:
        return _terms(bits, words, neighbours, weights).sum(axis=0)
    padded = (jnp.pad(table, ((0, len(table) % 2), (0, 0))) for table in (neighbours, weights))
    halves = zip(*(jnp.split(table, 2) for table in padded), strict=True)
    terms = tuple(_terms(bits, words, *half) for half in halves)
    zeros = (jnp.zeros((), weights.dtype),) * 2
    return jnp.add(*lax.reduce(terms, zeros, partial(jax.tree.map, jnp.add), (0,)))


def sum_in_turn(bits: int, words: Array, neighbours: Array, weights: Array) -> Array:
    """`sum_at_once`, one neighbour after another. A CPU would otherwise store all the terms."""

    def add(total: Array, column: tuple[Array, Array]) -> tuple[Array, None]:
        return total + _terms(bits, words, *column), None

    zeros = jnp.zeros((weights.shape[1], bits, words.shape[1]), weights.dtype)
    return lax.scan(add, zeros, (neighbours, weights))[0]


def _terms(bits: int, words: Array, neighbours: Array, weights: Array) -> Array:
    return jnp.where(unpack(words[neighbours], bits), weights[..., None, None], 0)


def _draw_values(
    group: Group,
    entries: Array,
    local_fields: Array,
    free: Array,
    random_words: Array,
    temperature: Array,
) -> Array:
    """Which of the `entries` of a tile of categorical units are on after a Gibbs update."""
    table = group.unit_table

    def by_value(array: Array) -> Array:
        return array.reshape(table.indices.shape[1], -1, *array.shape[1:])

    binary = jnp.zeros((), bool)
    if table.binary.any():
        binary = jnp.asarray(table.binary[table.unit])[by_value(entries)[0], None, None]
    noises = categorical_sweep.noise(by_value(random_words), temperature, binary)
    drawn = categorical_sweep.draw_entries(by_value(local_fields), by_value(free), noises, binary)
    return drawn.reshape(local_fields.shape) == 1


def _replace_tiles(bands: Bands, words: Array, updated_tile: Callable[..., Array]) -> Array:
    """Replace each tile in turn by `updated_tile(words, first slot, neighbours, weights)`."""

    def replace_in_place(words: Array, tile: tuple) -> tuple[Array, None]:
        return lax.dynamic_update_slice_in_dim(words, updated_tile(words, *tile), tile[0], 0), None

    start = 0
    for neighbours, weights in bands:
        tiles, _, rows = weights.shape
        if tiles == 1:
            # No kernel may both gather from an array and write into it, so a copy of the small
            # state saves a launch. The barrier keeps XLA from taking the copy apart again.
            new = updated_tile(words, start, neighbours[0], weights[0])
            words = jnp.concatenate([words[:start], new, words[start + rows :]])
            words = lax.optimization_barrier(words)
        else:
            first_slots = start + rows * np.arange(tiles, dtype="i4")
            words, _ = lax.scan(replace_in_place, words, (first_slots, neighbours, weights))
        start += tiles * rows
    return words
