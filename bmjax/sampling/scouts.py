"""Scouts: short chains from overdispersed starts, which look for a machine's modes.

If they all forget where they began, plain chains mix well enough. If not, the states in which they
end are the start of annealed importance sampling, which weighs the modes.

Comparing chains from overdispersed starts follows Gelman and Rubin (1992). The choice of starts and
the test of their memory are this library's own.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax import devices, kernels
from bmjax.machine import Machine, Params, continuous, split
from bmjax.machine.clamps import ClampArray
from bmjax.machine.energies import group_fields
from bmjax.machine.terms import TERMS
from bmjax.machine.weight_blocks import without_terms
from bmjax.sampling import jumps

# The scouts of a row take these eight pairs of a start and an initial temperature in turn.
RANDOM, ALL_ON, ALL_OFF, KNOWN_MODE = range(4)
STARTS = np.array([KNOWN_MODE, RANDOM, ALL_ON, ALL_OFF, KNOWN_MODE, RANDOM, RANDOM, RANDOM])
WARMTH = np.array([0, 1, -1, -1, 0, -1, 0.5, 0], np.float32)  # 1 is hot, 0 is T = 1, -1 is cold.
COLD_TEMPERATURE = 0.25  # A cold start finds ordered modes that a disordered one would hide.
MIN_SCOUTS_TO_CLIMB = 128  # Smaller surveys are meant to be cheap, so they skip `_climb`.
FLIPS_PER_UNIT = 4  # A climb then proposes each jumping unit with probability 0.98.
DRAWS_PER_QUARTER = 16  # Means cost more than cycles, so a long run takes only about this many.
SATURATING_FIELD = 20.0  # This local field fixes a unit's value, but for a chance of e⁻²⁰.
# A chain's memory is the dot product of its early and late deviations from the other chains. Below
# the first bound it is ignored. The others bound its share of the squared deviations, in any one
# chain and in the mean over the chains.
MIN_MEMORY, MAX_MEMORY_OF_A_CHAIN, MAX_MEAN_MEMORY = 0.25, 0.5, 0.2


class Survey(NamedTuple):
    """What the scouts of each row of a clamp report. Arrays are (rows, scouts, ...).

    Attributes:
        states: Where the scouts ended.
        means: Their units' conditional means, averaged over the second half of the run.
        is_mixed: (rows,), whether every scout of the row has forgotten its start.
    """

    states: Array
    means: Array
    is_mixed: Array


def melting_temperature(machine: Machine) -> Array:
    """1.5 max_i Σ_j |w_ij| / 4, and at least 1. Above that maximum, mean field has one solution."""
    from_terms = jnp.float32(0)
    if (terms := machine.terms) is not None:  # A product of k units acts at most as k / 2 pairs do.
        orders = jnp.bincount(terms.numbers, length=len(terms.thresholds))
        sizes = (abs(machine.params.weights[TERMS]) * orders)[terms.numbers]
        from_terms = jnp.bincount(terms.entries, sizes, length=machine.layout.state_size).max() / 4
    machine = without_terms(machine)
    weights, biases = machine.params
    absolute = Params(jax.tree.map(jnp.abs, weights), jax.tree.map(jnp.zeros_like, biases))
    halves = split(machine.layout, jnp.asarray(machine.layout.conditional().uniform_mean()))
    half_sums = [group_fields(machine.with_params(absolute), name, halves).max() for name in biases]
    return jnp.maximum(1.5 / 2 * (jnp.stack(half_sums).max() + from_terms), 1)


@partial(devices.program, gather=True)
def survey(
    key: Array,
    machine: Machine,
    clamp: ClampArray,
    modes: Array | None,
    *,
    scouts: int,
    cycles: int,
    order: str = "sequential",
) -> Survey:
    """Run `scouts` chains for each row of `clamp`. The last half of `cycles` is at T = 1."""
    layout, plan, keys = machine.layout, kernels.prepare(machine, order), jax.random.split(key, 3)
    clamps, kinds = clamp.repeat(scouts), np.tile(np.arange(scouts) % len(STARTS), len(clamp))
    states = _initial_states(keys[0], machine, clamps, modes, STARTS[kinds])
    warmth = WARMTH[kinds][:, None]
    hottest = melting_temperature(machine)
    initial = jnp.where(warmth > 0, hottest**warmth, COLD_TEMPERATURE**-warmth)
    # The exponent reaches 0, and so T = 1, after four fifths of these cycles.
    temperatures = initial ** np.linspace(1, -0.25, cycles // 2, dtype=np.float32).clip(0)
    states = kernels.run(plan, keys[1], states, clamps, temperatures).states
    can_jump = jumps.count_jumping_units(layout) <= jumps.MAX_JUMPING_UNITS
    if scouts >= MIN_SCOUTS_TO_CLIMB and can_jump:
        states = _climb(jax.random.fold_in(keys[1], 1), machine, clamp, states)
    spacing = max(1, cycles // 4 // DRAWS_PER_QUARTER)
    draws = max(1, cycles // 4 // spacing)

    def add_draw(carry: tuple[Array, Array], key: Array) -> tuple[tuple[Array, Array], None]:
        states = kernels.run(plan, key, carry[0], clamps, np.ones(spacing, np.float32)).states
        return (states, carry[1] + continuous.unit_means(machine, states, clamps) / draws), None

    def average_quarter(states: Array, keys: Array) -> tuple[Array, Array]:
        return lax.scan(add_draw, (states, jnp.zeros_like(states)), keys)[0]

    states, averages = lax.scan(average_quarter, states, jax.random.split(keys[2], (2, draws)))
    early, late = averages.reshape(2, len(clamp), scouts, -1)
    is_mixed = _have_forgotten(early * ~layout.is_real, late * ~layout.is_real)
    return Survey(states.reshape(early.shape), (early + late) / 2, is_mixed)


def _climb(key: Array, machine: Machine, clamp: ClampArray, states: Array) -> Array:
    """Move every second scout with the largest layer summed out, which removes its barriers."""
    flips = FLIPS_PER_UNIT * int(jumps.count_jumping_units(machine.layout))
    by_row = states.reshape(len(clamp), -1, states.shape[-1])
    climb = jax.vmap(lambda key, row, states: jumps.flip_units(key, machine, row, states, flips))
    climbed = climb(jax.random.split(key, len(clamp)), clamp, by_row[:, 1::2])
    return by_row.at[:, 1::2].set(climbed).reshape(states.shape)


def _initial_states(
    key: Array, machine: Machine, clamp: ClampArray, modes: Array | None, kinds: np.ndarray
) -> Array:
    """A start of each of the `kinds`. In ALL_ON and ALL_OFF, categorical units share one value."""
    layout, table, keys = machine.layout, machine.layout.unit_table, jax.random.split(key, 4)
    values = jax.random.randint(keys[0], (len(clamp), 1), 0, int(table.sizes.max()))
    is_binary = table.binary[table.unit]
    has_value = table.value == values % table.sizes[table.unit]
    aligned = jnp.where(is_binary, (kinds == ALL_ON)[:, None], has_value)
    is_ordered = np.isin(kinds, (ALL_ON, ALL_OFF))[:, None]
    fields = jnp.where(is_ordered, SATURATING_FIELD * (2 * aligned - 1), 0)
    if modes is not None:
        turns = np.cumsum(kinds == KNOWN_MODE, dtype=np.int32)
        picked = jax.random.permutation(keys[1], modes)[turns % len(modes)]
        # Means of exactly 0 or 1 would need infinite fields.
        mode_fields = layout.conditional().fields_for_means(jnp.clip(picked, 1e-4, 1 - 1e-4))
        fields = jnp.where((kinds == KNOWN_MODE)[:, None], mode_fields, fields)
    states = clamp.impose(layout.conditional().sample(keys[2], fields * ~layout.is_real, clamp))
    return continuous.sample(keys[3], machine, states, clamp)


def _have_forgotten(early: Array, late: Array) -> Array:
    """Whether each row's scouts' early and late means (rows, scouts, units) are unrelated."""
    early, late = (half - half.mean(axis=1, keepdims=True) for half in (early, late))
    memories, spreads = jnp.sum(early * late, axis=-1), jnp.sum(early**2 + late**2, axis=-1) / 2
    is_stuck = memories > MIN_MEMORY + MAX_MEMORY_OF_A_CHAIN * spreads
    is_slow = memories.mean(axis=1) > MIN_MEMORY / 10 + MAX_MEAN_MEMORY * spreads.mean(axis=1)
    return ~is_stuck.any(axis=1) & ~is_slow
