"""The probabilities of the unknown units of many rows, from annealed chains."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax import kernels
from bmjax.io.tables.encoding import Encoding
from bmjax.machine import Machine, join, precision, split
from bmjax.machine.clamps import ClampArray
from bmjax.machine.energies import conditional_means
from bmjax.randomness import PHILOX
from bmjax.sampling.chains import run_chains

CHAINS_AT_ONCE, HOTTEST, COOLING_STAGES = 256, 5.0, 6
CYCLES_PER_MEAN = 4


def posterior(
    random: np.random.Generator, machine: Machine, rows: ClampArray, chains: int, cycles: int
) -> tuple[np.ndarray, np.ndarray]:
    """The units' means (rows, observed), and the chains' last states (rows, chains, observed).

    The first half of the `cycles` cools to T = 1, and the second is averaged.
    """
    machine, count = precision.narrowed(machine), len(rows) * chains
    means, states = np.zeros(rows.shape, np.float32), np.zeros((count, rows.shape[1]), np.int8)
    lengths = -(-cycles // (2 * COOLING_STAGES)), -(-cycles // (2 * CYCLES_PER_MEAN))
    for first in range(0, count, CHAINS_AT_ONCE):
        own = np.arange(first, min(first + CHAINS_AT_ONCE, count))
        clamp = rows[np.resize(own, CHAINS_AT_ONCE) // chains].padded(machine.layout.state_size)
        found = _annealed(key_from(random), machine, clamp, *lengths)
        mean, states[own] = (np.asarray(array)[: len(own), : rows.shape[1]] for array in found)
        starts = np.flatnonzero(np.diff(own // chains, prepend=-1))
        means[own[starts] // chains] += np.add.reduceat(mean, starts) / chains
    return means, states.reshape(len(rows), chains, rows.shape[1])


def key_from(random: np.random.Generator) -> Array:
    words = jax.device_put(random.integers(0, 2**32, 2, np.uint32))
    return jax.random.wrap_key_data(words, impl=PHILOX)


def bin_probs(encoding: Encoding, means: np.ndarray) -> list[np.ndarray]:
    """For each unit, the probabilities (rows, bins) that its `means` stand for."""
    parts = np.split(means.clip(0, 1), np.cumsum(encoding.widths)[:-1], axis=1)
    return [np.hstack([1 - own, own]) if own.shape[1] == 1 else own for own in parts]


@jax.jit
def _annealed(
    key: Array, machine: Machine, clamp: ClampArray, repeats: int, count: int
) -> tuple[Array, Array]:
    layout, plan = machine.layout, kernels.prepare(machine)
    cooling = np.geomspace(HOTTEST, 1, COOLING_STAGES, dtype=np.float32)
    states = run_chains(key, plan, None, clamp, cooling, repeats=repeats)

    def measure(number: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        own, steady = jax.random.fold_in(key, number + 2), np.ones(CYCLES_PER_MEAN, np.float32)
        states = run_chains(own, plan, carry[1], clamp, steady)
        parts = split(layout, states), split(layout, clamp)
        means = conditional_means(machine, *parts, held=layout.names("hidden"))
        return carry[0] + join(layout, means) / count, states

    return lax.fori_loop(0, count, measure, (jnp.zeros_like(states), states))
