"""Exact sequential Gibbs updates of one fully linked group, for many chains at once.

The units are taken in blocks. One matrix product gives a block's energy gaps from everything
but its own earlier units. Those then decide one by one, each adding its weight to the later
ones' gaps. Arrays are (units, chains), so every step is a vector operation along the chains.

A product with so few rows runs at half speed. A large group is therefore first cut into panels,
each with one wide product for the units outside it, and then swept as a small group.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from bmjax.machine import matmul
from bmjax.randomness import computed_once

# The decisions of a block are unrolled, so their cost and compile time grow with its square.
BLOCK = 16
PANEL, FEWEST_PANELS = 128, 3


class Blocks(NamedTuple):
    """A group's weights, cut up for `sweep` and padded with unlinked units."""

    earlier: Array  # (blocks, block, block): to the earlier units of the same block
    others: Array  # (blocks, block, padded size): all the rest


class Panels(NamedTuple):
    inside: Blocks  # with a leading axis of panels
    outside: Array  # (panels, panel, padded size)


def cut(upper: Array) -> Blocks | Panels:
    """Prepare weights (size, size) that are zero but above the diagonal."""
    count = round(len(upper) / PANEL)
    if count < FEWEST_PANELS:
        return _blocks(upper + upper.T)
    panel = -(-len(upper) // (count * BLOCK)) * BLOCK
    count = -(-len(upper) // panel)
    upper = jnp.pad(upper, (0, count * panel - len(upper)))

    # Turned whole, a large matrix would miss the cache at every entry.
    def one_panel(start: Array) -> Panels:
        columns = computed_once(lax.dynamic_slice_in_dim(upper, start, panel, 1))
        rows = lax.dynamic_slice_in_dim(upper, start, panel) + columns.T
        own = lax.dynamic_slice_in_dim(rows, start, panel, 1)
        inside = (jnp.arange(len(upper)) - start) // panel == 0
        return Panels(_blocks(own), jnp.where(inside, 0, rows))

    return lax.map(one_panel, jnp.arange(count) * panel)


def _blocks(weights: Array) -> Blocks:
    size = len(weights)
    # Two blocks at least: XLA dissolves a loop of one turn, and with it the saving in `sweep`.
    count = max(2, -(-size // BLOCK))
    # A power of two: with other sizes, XLA may fail to vectorise the decisions.
    block = min(BLOCK, 1 << (-(-size // 2) - 1).bit_length())
    weights = jnp.pad(weights, (0, count * block - size))
    unit, number = jnp.arange(count * block), jnp.arange(count)
    earlier = (unit[:, None] // block == unit // block) & (unit[:, None] > unit)
    return Blocks(
        jnp.tril(weights.reshape(count, block, count, block)[number, :, number], -1),
        jnp.where(earlier, 0, weights).reshape(count, block, -1),
    )


def sweep(weights: Blocks | Panels, states: Array, fields: Array, thresholds: Array) -> Array:
    """Set each unit in turn to whether its gap exceeds its threshold.

    `fields` is the part of the gaps that comes from biases and other groups. It may be
    (size, 1); the other arrays are (size, chains).
    """
    count, block, padded = weights[1].shape
    size = len(states)
    states, fields, thresholds = (
        jnp.pad(array, ((0, padded - size), (0, 0))) for array in (states, fields, thresholds)
    )
    by_block = (array.reshape(count, block, -1) for array in (fields, thresholds))
    turns = jnp.arange(count), weights, *by_block
    return (_by_panels if isinstance(weights, Panels) else _by_blocks)(states, turns)[:size]


def _by_panels(states: Array, turns: tuple) -> Array:
    def turn(states: Array, inputs: tuple) -> tuple[Array, None]:
        number, (inside, outside), field, threshold = inputs
        own = lax.dynamic_slice_in_dim(states, number * len(outside), len(outside))
        own = sweep(inside, own, matmul(outside, states) + field, threshold)
        return lax.dynamic_update_slice_in_dim(states, own, number * len(outside), 0), None

    return lax.scan(turn, states, turns)[0]


def _by_blocks(states: Array, turns: tuple) -> Array:
    count, block, _ = turns[1].others.shape
    shifts = jnp.arange(block, dtype=jnp.int32)[:, None]

    def written(states: Array, decided: Array, number: Array | int) -> Array:
        rows = ((decided >> shifts) & 1).astype(states.dtype)
        return lax.dynamic_update_slice_in_dim(states, rows, number * block, 0)

    # A block's decisions travel as the bits of one integer and are written in the next turn.
    # Written at once, XLA would fuse the two and repeat all the decisions for every row.
    def turn(carry: tuple[Array, Array], inputs: tuple) -> tuple[tuple[Array, Array], None]:
        number, (earlier, others), field, threshold = inputs
        states = written(*carry, (number - 1) % count)
        return (states, _decide(matmul(others, states) + field, earlier, threshold)), None

    last = jnp.sum(states[-block:].astype(jnp.int32) << shifts, axis=0, dtype=jnp.int32)
    carry, _ = lax.scan(turn, (states, last), turns)
    return written(*carry, count - 1)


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
