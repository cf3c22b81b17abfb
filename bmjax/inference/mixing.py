"""Whether free chains at T = 1 still move between the data's modes, and how long that takes."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax import kernels
from bmjax.diagnostics import autocorrelation_time, split_rhat
from bmjax.inference.principal_axes import leading_svd
from bmjax.machine import Machine, matmul
from bmjax.machine.clamps import ClampArray
from bmjax.machine.energies import energy
from bmjax.machine.known import clamped_phase, free_phase
from bmjax.sampling.chains import random_states, run_chains
from bmjax.sampling.importance import step_work

CHAINS, DRAWS, THINNING = 32, 200, 5  # THINNING is the probe's cycles between two draws.
BURN_IN_DRAWS = 20  # These are dropped. Half are clamped, so that hidden units settle to the rows.
MAX_RHAT = 1.5  # Chains with a split R-hat above this are taken not to mix.
AXES, MAX_AXIS_ROWS = 3, 512  # The observed principal axes, and the rows that they come from.
# A trace measures an autocorrelation time of up to this many draws. For a longer one, the next
# trace has the draws so many times further apart, which leaves the time at two draws or more.
MAX_MEASURED_DRAWS, THINNING_FACTOR = 10, 5
# At an effort of 1, a trace has at most this many cycles between draws, and this much work.
MAX_THINNING, MAX_TRACE_WORK = 25, 2**36


class Starts(NamedTuple):
    """The data rows at which the chains start, and the data's principal axes as columns.

    Two modes may have the same energy, so the chains' projections on the axes are observed too.
    """

    rows: ClampArray
    axes: np.ndarray

    @classmethod
    def of(cls, clamp: ClampArray) -> "Starts":
        order = np.random.default_rng(0).permutation(len(clamp))
        values = np.asarray(clamp[order[:MAX_AXIS_ROWS]].values, np.float32)
        _, axes = leading_svd(values - values.mean(axis=0), AXES)
        return cls(clamp[np.resize(order, CHAINS)], axes)


def probe(key: Array, machine: Machine, clamp: ClampArray) -> float:
    """The larger split R-hat of the energy and of the first principal component."""
    traces = _traces(key, machine, Starts.of(clamp), THINNING)
    return float(split_rhat(traces[..., :2]).max())


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class MixingTime:
    """How many cycles are worth one independent draw.

    Attributes:
        cycles: It is 1 for a chain that forgets its state in every cycle.
        is_mixed: Whether the chains ran long enough to measure it. If not, it is a lower bound.
    """

    cycles: float
    is_mixed: bool


def mixing_time(key: Array, machine: Machine, starts: Starts, effort: float) -> MixingTime:
    """The slowest observable's integrated autocorrelation time, from ever longer traces."""
    if not effort > 0:
        raise ValueError(f"effort must be above 0, got {effort}")
    affordable = MAX_TRACE_WORK / (step_work(machine) * CHAINS * DRAWS)
    max_thinning, thinning = effort * min(MAX_THINNING, affordable), 1
    while True:
        draws = float(autocorrelation_time(_traces(key, machine, starts, thinning)).max())
        is_mixed = draws <= MAX_MEASURED_DRAWS
        if is_mixed or thinning * THINNING_FACTOR > max_thinning:
            return MixingTime(draws * thinning, is_mixed)
        thinning *= THINNING_FACTOR


def _traces(key: Array, machine: Machine, starts: Starts, thinning: int) -> np.ndarray:
    """The energy and then the projections, as (chains, draws, observables), after the burn-in.

    All the chains have the same row's inputs.
    """
    layout, (rows, axes) = machine.layout, starts
    clamps = clamped_phase(layout, rows), free_phase(layout, rows[:1]).repeat(CHAINS)
    traces = _observe_chains(key, machine, *clamps, axes, np.int32(thinning))
    return np.asarray(traces)[BURN_IN_DRAWS:].swapaxes(0, 1)


@jax.jit
def _observe_chains(
    key: Array, machine: Machine, clamped: ClampArray, free: ClampArray, axes: Array, repeats: Array
) -> Array:
    start_key, key = jax.random.split(key)
    plan, temperatures = kernels.prepare(machine), jnp.ones(1, jnp.float32)

    def draw(states: Array, number: Array) -> tuple[Array, Array]:
        clamp = jax.tree.map(partial(jnp.where, number < BURN_IN_DRAWS // 2), clamped, free)
        draw_key = jax.random.fold_in(key, number)
        states = run_chains(draw_key, plan, states, clamp, temperatures, repeats=repeats)
        projections = matmul(states[:, : len(axes)], axes)
        return states, jnp.column_stack([energy(machine, states), projections])

    return lax.scan(draw, random_states(start_key, machine.layout, clamped), jnp.arange(DRAWS))[1]
