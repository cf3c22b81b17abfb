"""Exact answers for rows with a few holes each, by listing every way to fill them.

A `Plan` is compiled for the categorical units that any row leaves free, so it cannot serve a table
whose rows all lack different ones. Here the host makes the lists, and one program scores them.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from bmjax.machine import Layout, Machine
from bmjax.machine.clamps import ClampArray
from bmjax.machine.energies import energy, energy_gaps

MAX_COMPLETIONS = 2**17  # This bounds the time for one row's list.
MAX_NUMBERS = 2**26  # This bounds the memory for one row's list.
STATES_AT_ONCE = 512  # Lists are padded to chunks of one size, so that one program scores all.


def can_be_listed(layout: Layout, clamp: ClampArray, limit: int = MAX_COMPLETIONS) -> np.ndarray:
    """Whether each row has at most `limit` completions, and free hidden units that sum out."""
    if not layout.is_discrete or not layout.independent(layout.names("hidden")):
        return np.zeros(len(clamp), bool)
    table, width = layout.unit_table, layout.observed
    starts = np.flatnonzero(table.value[:width] == 0)
    options = np.add.reduceat(clamp.free[:, :width], starts, axis=1, dtype=int)
    bits = np.log2(np.maximum(options + table.binary[: len(starts)], 1)).sum(axis=1)
    is_short = bits <= math.log2(min(limit, MAX_NUMBERS / layout.state_size))
    return is_short & clamp.free[:, width:].all(axis=1)


def listed_conditionals(
    key: Array, machine: Machine, clamp: ClampArray, draws: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's means (rows, state size), and independent states (rows, draws, state size)."""
    layout, random = machine.layout, np.random.default_rng(np.asarray(jax.random.bits(key, (2,))))
    means = np.empty(clamp.shape, np.float32)
    samples = np.empty((len(clamp), draws, layout.state_size), np.float32)
    for number in range(len(clamp)):
        states = _completions(layout, clamp[number])
        log_weights, unit_means = score_completions(machine, states)
        probs = special.softmax(log_weights)
        means[number] = probs @ unit_means
        samples[number] = states[random.choice(len(probs), draws, p=probs)]
    if layout.count("hidden"):
        samples = np.asarray(_draw_hidden(key, machine, samples))
    return means, samples


def score_completions(machine: Machine, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Minus the free energies of `states`, and the states with the hidden units' means.

    The hidden units must be off in `states`.
    """
    chunk_count = math.ceil(len(states) / STATES_AT_ONCE)
    padded = np.resize(states, (chunk_count, STATES_AT_ONCE, states.shape[1]))
    parts = zip(*jax.device_get([_scores(machine, chunk) for chunk in padded]), strict=True)
    log_weights, means = (np.concatenate(part)[: len(states)] for part in parts)
    return log_weights.astype(float), means


def _completions(layout: Layout, row: ClampArray) -> np.ndarray:
    """All the states that agree with `row`, with their hidden units off."""
    table, states = layout.unit_table, row.values[None].astype(np.int8)
    free = np.flatnonzero(row.free[: layout.observed])
    for unit in np.unique(table.unit[free]):
        entries = free[table.unit[free] == unit]
        values = np.eye(len(entries) + table.binary[unit], len(entries), dtype=np.int8)
        states = states.repeat(len(values), axis=0)
        states[:, entries] = np.tile(values, (len(states) // len(values), 1))
    return states


@jax.jit
def _scores(machine: Machine, states: Array) -> tuple[Array, Array]:
    layout, states = machine.layout, states.astype(jnp.float32)
    if not layout.count("hidden"):
        return -energy(machine, states), states
    units = layout.conditional(layout.names("hidden"))
    free = ClampArray.unclamped(layout.count("hidden"))
    local_fields = energy_gaps(machine, states)[:, layout.observed :]
    log_weights = units.log_normalizer(local_fields, free).sum(axis=1) - energy(machine, states)
    return log_weights, states.at[:, layout.observed :].set(units.mean(local_fields, free))


@jax.jit
def _draw_hidden(key: Array, machine: Machine, states: Array) -> Array:
    layout = machine.layout
    local_fields = energy_gaps(machine, states)[..., layout.observed :]
    units = layout.conditional(layout.names("hidden"))
    hidden = units.sample(key, local_fields, ClampArray.unclamped(*local_fields.shape))
    return states.at[..., layout.observed :].set(hidden)
