"""Exact sequential Gibbs updates of one fully linked group, for many chains at once.

The units are taken in blocks. One matrix product gives a block's energy gaps from everything
but its own earlier units. Those then decide one by one, each adding its weight to the later
ones' gaps. Arrays are (units, chains), so every step is a vector operation along the chains.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax.machine import matmul

# A block's decisions are unrolled, so their compile time grows with its square. It takes five
# kernel launches in a loop, and two where the blocks are few enough to need none.
BLOCK, SMALL_BLOCK, FEW = 26, 16, 4


class Blocks(NamedTuple):
    """A group's weights, cut up for `sweep` and padded with unlinked units."""

    earlier: Array  # (blocks, block, block): to the earlier units of the same block
    others: Array  # (blocks, block, padded size): all the rest


def cut(upper: Array) -> Blocks:
    """Prepare weights (size, size) that are zero but above the diagonal."""
    weights, size = upper + upper.T, len(upper)
    count = -(-size // (SMALL_BLOCK if size <= FEW * SMALL_BLOCK else BLOCK))
    block = -(-size // count)
    weights = jnp.pad(weights, (0, count * block - size))
    unit, number = np.arange(count * block), np.arange(count)
    own = jnp.asarray(unit // block)
    earlier = (own[:, None] == own) & (jnp.asarray(unit)[:, None] > unit)
    others = jnp.where(earlier, 0, weights).reshape(count, block, -1)
    spare = -len(unit) % 64 if count > FEW else 0  # or a GPU pads the states for every product
    return Blocks(
        jnp.tril(weights.reshape(count, block, count, block)[number, :, number], -1),
        jnp.pad(others, ((0, 0), (0, 0), (0, spare))),
    )


def sweep(weights: Blocks, states: Array, fields: Array, thresholds: Array) -> Array:
    """Set each unit in turn to whether its gap exceeds its threshold.

    `fields` is the part of the gaps that comes from biases and other groups. It may be
    (size, 1); the other arrays are (size, chains).
    """
    count, block, padded = weights.others.shape
    size = len(states)
    fields, thresholds = (
        jnp.pad(array, ((0, count * block - size), (0, 0))).reshape(count, block, -1)
        for array in (fields, thresholds)
    )

    def turn(states: Array, inputs: tuple) -> tuple[Array, None]:
        start, (earlier, others), field, threshold = inputs
        decided = _decide(matmul(others, states) + field, earlier, threshold)
        rows = (decided >> np.arange(block, dtype=np.int32)[:, None]) & 1
        return lax.dynamic_update_slice_in_dim(states, rows.astype(states.dtype), start, 0), None

    blocks = np.arange(count, dtype=np.int32) * block, weights, fields, thresholds
    states = jnp.pad(states, ((0, padded - size), (0, 0)))
    return lax.scan(turn, states, blocks, unroll=count <= FEW)[0][:size]


def _decide(gaps: Array, earlier: Array, thresholds: Array) -> Array:
    """The new states of one block, as the bits of an integer for each chain: (1, chains)."""

    def row(array: Array, number: int) -> Array:
        return lax.slice_in_dim(array, number, number + 1)

    block, chains = gaps.shape
    weights = jnp.broadcast_to(earlier.reshape(-1, 1), (block * block, chains))
    decided = jnp.zeros((1, chains), jnp.int32)
    states: list[Array] = []
    for i in range(block):
        gap = row(gaps, i)
        for j, state in enumerate(states):
            gap = lax.add(gap, lax.mul(row(weights, i * block + j), state))
        on = gap > row(thresholds, i)
        states.append(on.astype(gaps.dtype))
        decided |= on.astype(jnp.int32) << i
    return decided
