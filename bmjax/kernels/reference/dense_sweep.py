"""Exact sequential Gibbs updates of one fully linked group, for many chains at once.

The units are taken in blocks. One matrix product gives a block's energy gaps from everything
but its own earlier units. Those then decide one by one, each adding its weight to the later
ones' gaps. Arrays are (units, chains), so every step is a vector operation along the chains.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from bmjax.machine import matmul

# The decisions of a block are unrolled, so their cost and compile time grow with its square.
BLOCK = 16


class Blocks(NamedTuple):
    """A group's weights, cut up for `sweep` and padded with unlinked units."""

    earlier: Array  # (blocks, block, block): to the earlier units of the same block
    others: Array  # (blocks, block, padded size): all the rest


def cut(upper: Array) -> Blocks:
    """Prepare weights (size, size) that are zero but above the diagonal."""
    weights, size = upper + upper.T, len(upper)
    count, block = -(-size // BLOCK), min(BLOCK, size)
    weights = jnp.pad(weights, (0, count * block - size))
    unit, number = jnp.arange(count * block), jnp.arange(count)
    earlier = (unit[:, None] // block == unit // block) & (unit[:, None] > unit)
    return Blocks(
        jnp.tril(weights.reshape(count, block, count, block)[number, :, number], -1),
        jnp.where(earlier, 0, weights).reshape(count, block, -1),
    )


def sweep(weights: Blocks, states: Array, fields: Array, thresholds: Array) -> Array:
    """Set each unit in turn to whether its gap exceeds its threshold.

    `fields` is the part of the gaps that comes from biases and other groups. It may be
    (size, 1); the other arrays are (size, chains).
    """
    count, block, padded = weights.others.shape
    size = len(states)
    states, fields, thresholds = (
        jnp.pad(array, ((0, padded - size), (0, 0))) for array in (states, fields, thresholds)
    )
    by_block = (array.reshape(count, block, -1) for array in (fields, thresholds))
    shifts = jnp.arange(block, dtype=jnp.int32)[:, None]

    def turn(states: Array, inputs: tuple) -> tuple[Array, None]:
        number, (earlier, others), field, threshold = inputs
        decided = _decide(matmul(others, states) + field, earlier, threshold)
        rows = ((decided >> shifts) & 1).astype(states.dtype)
        return lax.dynamic_update_slice_in_dim(states, rows, number * block, 0), None

    return lax.scan(turn, states, (jnp.arange(count), weights, *by_block))[0][:size]


def _decide(gaps: Array, earlier: Array, thresholds: Array) -> Array:
    """The new states of one block, as the bits of an integer for each chain."""
    decided = jnp.zeros(gaps.shape[1], jnp.int32)
    states: list[Array] = []
    for i in range(len(gaps)):
        gap = sum((earlier[i, j] * state for j, state in enumerate(states)), gaps[i])
        on = gap > thresholds[i]
        states.append(on.astype(gaps.dtype))
        decided |= on.astype(jnp.int32) << i
    return decided
