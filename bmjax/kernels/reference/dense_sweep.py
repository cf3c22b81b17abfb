"""Exact sequential updates of one fully linked group of binary units, for many chains at once.

The units are taken in blocks. One matrix product gives a block's local fields, except for the terms
from earlier units of the same block. Its units are then updated one by one, and each adds its
weight to the later ones' fields. Arrays are (units, chains), so every step is a vector operation.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax.machine import matmul

# A block's updates are unrolled, so their compile time grows with the square of its size. A block
# takes five kernel launches in a loop, and two if the blocks are few enough to be unrolled too.
MAX_BLOCK_SIZE = 26
MAX_UNROLLED_BLOCKS, MAX_UNROLLED_BLOCK_SIZE = 4, 16


class Blocks(NamedTuple):
    """A group's weights, cut up for `sweep` and padded with unlinked units."""

    earlier: Array  # (blocks, block size, block size): to earlier units of the same block.
    others: Array  # (blocks, block size, padded size): all the other weights.


def prepare(upper: Array) -> Blocks:
    """Cut the group's weights, given as an upper triangle (size, size), into blocks."""
    weights, size = upper + upper.T, len(upper)
    can_unroll = size <= MAX_UNROLLED_BLOCKS * MAX_UNROLLED_BLOCK_SIZE
    block_count = int(np.ceil(size / (MAX_UNROLLED_BLOCK_SIZE if can_unroll else MAX_BLOCK_SIZE)))
    block_size = int(np.ceil(size / block_count))
    weights = jnp.pad(weights, (0, block_count * block_size - size))
    unit, number = np.arange(block_count * block_size), np.arange(block_count)
    block_of_unit = jnp.asarray(unit // block_size)
    earlier = (block_of_unit[:, None] == block_of_unit) & (jnp.asarray(unit)[:, None] > unit)
    others = jnp.where(earlier, 0, weights).reshape(block_count, block_size, -1)
    # Without this padding, a GPU would pad the states for every product.
    padding = -len(unit) % 64 if block_count > MAX_UNROLLED_BLOCKS else 0
    by_block = weights.reshape(block_count, block_size, block_count, block_size)
    within_blocks = by_block[number, :, number]
    return Blocks(jnp.tril(within_blocks, -1), jnp.pad(others, ((0, 0), (0, 0), (0, padding))))


def sweep(weights: Blocks, states: Array, external_fields: Array, thresholds: Array) -> Array:
    """Set each unit in turn to whether its local field exceeds its threshold.

    `external_fields` come from biases and other groups, and may be (size, 1). The other arrays are
    (size, chains).
    """
    block_count, block_size, padded = weights.others.shape
    size = len(states)

    def by_block(array: Array) -> Array:
        array = jnp.pad(array, ((0, block_count * block_size - size), (0, 0)))
        return array.reshape(block_count, block_size, -1)

    def update_next(states: Array, inputs: tuple) -> tuple[Array, None]:
        start, (earlier, others), external_field, threshold = inputs
        state_bits = _update_block(matmul(others, states) + external_field, earlier, threshold)
        rows = (state_bits >> np.arange(block_size, dtype=np.int32)[:, None]) & 1
        return lax.dynamic_update_slice_in_dim(states, rows.astype(states.dtype), start, 0), None

    starts = np.arange(block_count, dtype=np.int32) * block_size
    blocks = starts, weights, by_block(external_fields), by_block(thresholds)
    states = jnp.pad(states, ((0, padded - size), (0, 0)))
    states, _ = lax.scan(update_next, states, blocks, unroll=block_count <= MAX_UNROLLED_BLOCKS)
    return states[:size]


def _update_block(local_fields: Array, earlier: Array, thresholds: Array) -> Array:
    """The new states of one block, as the bits of an integer for each chain: (1, chains)."""

    def row(array: Array, number: int) -> Array:
        return lax.slice_in_dim(array, number, number + 1)

    block_size, chains = local_fields.shape
    weights = jnp.broadcast_to(earlier.reshape(-1, 1), (block_size * block_size, chains))
    state_bits = jnp.zeros((1, chains), jnp.int32)
    states: list[Array] = []
    for i in range(block_size):
        local_field = row(local_fields, i)
        for j, state in enumerate(states):
            local_field = lax.add(local_field, lax.mul(row(weights, i * block_size + j), state))
        on = local_field > row(thresholds, i)
        states.append(on.astype(local_fields.dtype))
        state_bits |= on.astype(jnp.int32) << i
    return state_bits
