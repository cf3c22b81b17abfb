"""Gibbs sampling that visits only a row's unknown cells, with the hidden units summed out.

Most of a table's cells are known, so a cycle over all units would spend its time on those.
"""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax.machine import matmul
from bmjax.randomness import PHILOX

from .places import Grid, Places, padded

CHAINS_AT_ONCE = 256
FIRST_BETA = 0.2
STRONGEST = 20.0  # of the weights to hidden units, so that four factors stay within float32


def posterior(
    random: np.random.Generator, places: Places, bins: np.ndarray, chains: int, cycles: int
) -> tuple[np.ndarray, np.ndarray]:
    """The chances (rows, places) of the unknown cells' bins, and each chain's last state.

    Those are (rows, chains, units). Units of `places` past the columns of `bins` are unknown.
    """
    bins = padded(bins, len(bins), int(np.count_nonzero(places.grid.sizes)), fill=-1)
    unknown = np.repeat(bins < 0, chains, axis=0)
    states = random.integers(0, places.grid.sizes[: bins.shape[1]], unknown.shape, np.int16)
    states = np.where(unknown, states, np.repeat(bins, chains, axis=0))
    chances = np.zeros((len(bins), len(places.biases)), np.float32)
    for own, ends, means in blocks(random, places, states, unknown, cycles, cycles // 2):
        states[own] = ends
        rows, firsts = np.unique(own // chains, return_index=True)
        order = np.argsort(firsts)
        chances[rows[order]] += np.add.reduceat(means, firsts[order]) / chains
    return chances, states.reshape(len(bins), chains, -1)


def blocks(
    random: np.random.Generator,
    places: Places,
    states: np.ndarray,
    unknown: np.ndarray,
    cycles: int,
    warming: int = 0,
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Run a chain from each row of `states`, in blocks of rows with about as many `unknown` cells.

    The first `warming` cycles cool to T = 1. A block is its rows' numbers, their last states, and
    the unknown cells' chances (rows, places), averaged over the other cycles.
    """
    counts, shape = unknown.sum(axis=1), (CHAINS_AT_ONCE, len(places.grid.sizes))
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    places = jax.device_put(places)
    for first in range(0, len(order), CHAINS_AT_ONCE):
        rows = order[first : first + CHAINS_AT_ONCE]
        own, holes = padded(states[rows], *shape).astype(np.int32), padded(unknown[rows], *shape)
        turns = np.argsort(~holes, axis=1, kind="stable").astype(np.int32)
        seed, due = random.integers(0, 2**32, 2, np.uint32), holes.sum(axis=1, dtype=np.int32)
        ends, chances = map(np.asarray, _run(seed, places, own, turns, due, cycles, warming))
        yield rows, ends[: len(rows), : states.shape[1]], chances[: len(rows)]


def one_hot(grid: Grid, states: Array) -> Array:
    return (states[:, grid.unit] == grid.bin).astype(jnp.float32)


def log_product(factors: Array) -> Array:
    """Σ log over the last axis, with one logarithm for four factors."""
    margins = [(0, 0)] * (factors.ndim - 1) + [(0, -factors.shape[-1] % 4)]
    a, b, c, d = jnp.split(jnp.pad(factors, margins, constant_values=1), 4, axis=-1)
    return jnp.log(a * b * c * d).sum(axis=-1)


@jax.jit
def _run(
    seed: Array, places: Places, states: Array, turns: Array, due: Array, cycles: int, warming: int
) -> tuple[Array, Array]:
    """Each chain updates the first `due` units of its row of `turns`."""
    grid, key = places.grid, jax.random.wrap_key_data(seed, impl=PHILOX)
    lanes, chains, longest = grid.lanes, jnp.arange(len(states))[:, None], due.max()
    windows = jnp.minimum(grid.starts[:, None] + lanes, len(grid.unit) - 1)
    factors = jnp.exp(jnp.clip(places.hidden_weights, -STRONGEST, STRONGEST))[windows]
    running = (lanes[:, None] <= lanes).astype(jnp.float32)

    def update(number: Array, carry: tuple) -> tuple:
        bins, gaps, hidden_gaps, totals = carry
        cycle, turn = jnp.divmod(number, longest)
        unit = turns.T[turn]
        start, size = grid.starts[unit], grid.sizes[unit]
        hidden_gaps -= places.hidden_weights[start + bins[turn]]
        scores = gaps[chains, windows[unit]]
        if places.hidden_biases.size:
            off, on = (jax.nn.sigmoid(sign * hidden_gaps)[:, None] for sign in (-1, 1))
            scores += log_product(off + on * factors[unit])
        beta = FIRST_BETA ** jnp.maximum(0, 1 - (cycle + 1) / jnp.maximum(warming / 2, 1))
        chances = jax.nn.softmax(jnp.where(lanes < size[:, None], beta * scores, -1e30))
        level = jax.random.uniform(jax.random.fold_in(key, number), (len(states), 1))
        new = jnp.minimum((matmul(chances, running) < level).sum(axis=1), size - 1)
        new = jnp.where(turn < due, new, bins[turn])
        return (
            bins.at[turn].set(new.astype(bins.dtype)),
            gaps + places.weights[start + new] - places.weights[start + bins[turn]],
            hidden_gaps + places.hidden_weights[start + new],
            totals.at[turn].add(jnp.where(cycle < warming, 0, chances)),
        )

    on = one_hot(grid, states)
    first = (
        states[chains, turns].T,
        matmul(on, places.weights) + places.biases,
        matmul(on, places.hidden_weights) + places.hidden_biases,
        jnp.zeros((*turns.T.shape, len(lanes)), jnp.float32),
    )
    bins, *_, totals = lax.fori_loop(0, cycles * longest, update, first)
    turn_of = (
        jnp.zeros_like(turns).at[chains, turns].set(jnp.arange(turns.shape[1], dtype=turns.dtype))
    )
    return bins.T[chains, turn_of], totals[turn_of[:, grid.unit], chains, grid.bin] / (
        cycles - warming
    )
