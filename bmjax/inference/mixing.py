"""A probe of whether free chains at T = 1 still move between the data's modes."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax import kernels
from bmjax.diagnostics import split_rhat
from bmjax.machine import Machine, matmul
from bmjax.machine.clamps import ClampArray
from bmjax.machine.energies import energy
from bmjax.machine.known import clamped_phase, free_phase
from bmjax.sampling.chains import random_states, run_chains

CHAINS, DRAWS, THINNING = 32, 200, 5  # THINNING is the cycles between two draws.
BURN_IN_DRAWS = 20  # These are dropped. Half are clamped, so that hidden units settle to the rows.
MAX_RHAT = 1.5  # Chains with a split R-hat above this are taken not to mix.


def probe(key: Array, machine: Machine, clamp: ClampArray) -> float:
    """The larger split R-hat of two observables, for free chains that start at rows of data.

    One is the energy. Two modes may have the same energy, so the other is the projection on the
    data's first principal component. All the chains have the same row's inputs.
    """
    layout, order = machine.layout, np.random.default_rng(0).permutation(len(clamp))
    rows = clamp[np.resize(order, CHAINS)]
    centred = rows.values - np.mean(rows.values, axis=0)
    component = np.linalg.svd(centred, full_matrices=False).Vh[0].astype(np.float32)
    free = free_phase(layout, rows[:1]).repeat(CHAINS)
    traces = _traces(key, machine, clamped_phase(layout, rows), free, component)
    return max(split_rhat(trace[BURN_IN_DRAWS:].T) for trace in jax.device_get(traces))


@jax.jit
def _traces(
    key: Array, machine: Machine, clamped: ClampArray, free: ClampArray, component: Array
) -> tuple:
    """The energies and the projections on `component`, each (draws, chains)."""
    start_key, key = jax.random.split(key)
    plan, temperatures = kernels.prepare(machine), jnp.ones(THINNING, jnp.float32)

    def draw(states: Array, number: Array) -> tuple[Array, tuple[Array, Array]]:
        clamp = jax.tree.map(partial(jnp.where, number < BURN_IN_DRAWS // 2), clamped, free)
        states = run_chains(jax.random.fold_in(key, number), plan, states, clamp, temperatures)
        return states, (energy(machine, states), matmul(states[:, : len(component)], component))

    return lax.scan(draw, random_states(start_key, machine.layout, clamped), jnp.arange(DRAWS))[1]
