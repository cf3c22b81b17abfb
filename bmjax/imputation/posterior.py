"""The probabilities of the unknown units of many rows, from annealed chains."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax import devices, kernels
from bmjax.io.tables.encoding import Encoding
from bmjax.machine import Machine, join, precision, scales, split
from bmjax.machine.clamps import ClampArray
from bmjax.machine.energies import conditional_means
from bmjax.machine.gaussians import redrawn
from bmjax.sampling.chains import run_chains

CHAINS_AT_ONCE, CYCLES_PER_MEAN, HOTTEST = 256, 4, 5.0


def posterior(
    random: np.random.Generator, machine: Machine, rows: ClampArray, chains: int, cycles: int
) -> tuple[np.ndarray, np.ndarray]:
    """The units' means (rows, observed), and the chains' last states (rows, chains, observed).

    The first half of the `cycles` cools to T = 1, and the second is averaged. Both are in the
    data's units.
    """
    layout, machine, count = machine.layout, precision.narrowed(machine), len(rows) * chains
    means = np.zeros(rows.shape, np.float32)
    states = np.zeros((count, rows.shape[1]), np.int8 if layout.is_discrete else np.float32)
    blocks = -(-cycles // (2 * CYCLES_PER_MEAN))  # in each half
    annealed = _of_one_length if devices.stride() else _of_any_length
    at_once = devices.chains_at_once(CHAINS_AT_ONCE, machine.layout.state_size, count)
    for first in range(0, count, at_once):
        own = np.arange(first, min(first + at_once, count))
        clamp = rows[np.resize(own, at_once) // chains].padded(machine.layout.state_size)
        found = annealed(jax.random.key(random.integers(2**31)), machine, clamp, blocks=blocks)
        mean, states[own] = (np.asarray(array)[: len(own), : rows.shape[1]] for array in found)
        starts = np.flatnonzero(np.diff(own // chains, prepend=-1))
        means[own[starts] // chains] += np.add.reduceat(mean, starts) / chains
    by_row = states.reshape(len(rows), chains, rows.shape[1])
    return scales.outward(layout, means, float), scales.outward(layout, by_row, float)


def bin_probs(encoding: Encoding, means: np.ndarray) -> list[np.ndarray]:
    """For each unit, the probabilities (rows, bins) that its `means` stand for."""
    parts = np.split(means.clip(0, 1), np.cumsum(encoding.widths)[:-1], axis=1)
    return [np.hstack([1 - own, own]) if own.shape[1] == 1 else own for own in parts]


def _annealed(
    key: Array, machine: Machine, clamp: ClampArray, *, blocks: int
) -> tuple[Array, Array]:
    layout, plan = machine.layout, kernels.prepare(machine)

    def cooled(number: Array, states: Array) -> Array:
        cycle = CYCLES_PER_MEAN * number + jnp.arange(CYCLES_PER_MEAN)
        cooling = HOTTEST ** jnp.maximum(0, 1 - cycle / (CYCLES_PER_MEAN * blocks - 1))
        temperatures = jnp.where(cycle, cooling, 1e9).astype(jnp.float32)  # a random start
        return run_chains(jax.random.fold_in(key, number), plan, states, clamp, temperatures)

    def averaged(number: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        states = cooled(number, carry[1])
        parts = split(layout, states), split(layout, clamp)
        means = conditional_means(machine, *parts, held=layout.names("hidden"))
        if layout.gaussian:
            real = split(layout, redrawn(machine, states, clamp.free)[0])
            means |= {name: real[name] for name in layout.gaussian}
        return carry[0] + join(layout, means) / blocks, states

    first_values = jnp.broadcast_to(layout.unit_table.value == 0, clamp.shape).astype(jnp.float32)
    states = lax.fori_loop(0, blocks, cooled, first_values)
    return lax.fori_loop(blocks, 2 * blocks, averaged, (0 * states, states))


# An accelerator needs the loops' lengths, and a CPU is better off compiling once for all.
_of_any_length = jax.jit(_annealed)
_of_one_length = devices.program(_annealed)
