"""A probe of whether free chains at T = 1 still move between the data's modes."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax.diagnostics import split_rhat
from bmjax.machine import Machine, matmul
from bmjax.machine.clamps import clamped_phase, free_phase
from bmjax.machine.energies import energy
from bmjax.randomness import fast_key
from bmjax.sampling.chains import random_states, run_chains

CHAINS, DRAWS, THINNING = 32, 200, 5
STUCK_RHAT = 1.5


def probe(key: Array, machine: Machine, cells: np.ndarray) -> float:
    """The worse split R-hat of chains that start at rows of data, with one row's inputs.

    Two modes may have the same energy, so the data's first principal component is traced too.
    """
    layout, order = machine.layout, np.random.default_rng(0).permutation(len(cells))
    rows = cells[np.resize(order, CHAINS)]
    axis = np.linalg.svd((rows == 1) - np.mean(rows == 1, axis=0), full_matrices=False)[2][0]
    free = np.repeat(free_phase(layout, rows[:1]), CHAINS, axis=0)
    traces = _traces(key, machine, clamped_phase(layout, rows), free, axis.astype(np.float32))
    return max(split_rhat(trace[DRAWS // 10 :].T) for trace in traces)


@jax.jit
def _traces(key: Array, machine: Machine, clamped: Array, free: Array, axis: Array) -> tuple:
    start_key, key = jax.random.split(fast_key(key))
    run = partial(run_chains, temperatures=jnp.ones(THINNING, jnp.float32))

    def draw(states: Array, number: Array) -> tuple[Array, tuple[Array, Array]]:
        cells = jnp.where(number < DRAWS // 20, clamped, free)
        states = run(jax.random.fold_in(key, number), machine, states, cells)
        return states, (energy(machine, states), matmul(states[:, : len(axis)], axis))

    return lax.scan(draw, random_states(start_key, machine.layout, clamped), jnp.arange(DRAWS))[1]
