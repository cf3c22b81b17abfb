"""Jumps: collapsed Metropolis-Hastings moves of a few units, with all the others summed out.

In a restricted machine with few hidden units, a cycle cannot flip one of those against the pull of
the many visible units that follow it. With the visible layer summed out, nothing holds it.

A jump is an independence sampler (Hastings, 1970): its proposal ignores the current state. Its
combination with a mixture of modes and with single flips is this library's own.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax.machine import Layout, Machine, continuous, couplings, join, matmul, split
from bmjax.machine.clamps import ClampArray
from bmjax.machine.energies import group_fields, term_energy
from bmjax.machine.layout import heaviest_independent_set
from bmjax.sampling import mixtures
from bmjax.sampling.mixtures import Mixture

FLIPS_PER_JUMP = 3  # These single-unit proposals reach modes that lie beside the mixture's.
MAX_JUMPING_UNITS = 64  # With more, too few jumps are accepted to be worth their time.


def summed_groups(layout: Layout) -> tuple[str, ...]:
    """The groups to sum out: the continuous ones, or else the largest set with no links in it."""
    sizes = {name: float(layout.sizes[name]) for name in layout.names("visible", "hidden")}
    return layout.continuous or heaviest_independent_set(layout, sizes)


def _jumping_groups(layout: Layout) -> tuple[str, ...]:
    return tuple(n for n in layout.names("visible", "hidden") if n not in summed_groups(layout))


def _jumping_entries(layout: Layout) -> np.ndarray:
    return np.flatnonzero(layout.within(_jumping_groups(layout)))


def count_jumping_units(layout: Layout) -> float:
    """How many units jump. It is infinite if nothing sums out, as a jump is then of no use."""
    units = len(np.unique(layout.unit_table.unit[_jumping_entries(layout)]))
    return units if units and summed_groups(layout) else np.inf


class _Point(NamedTuple):
    values: Array  # The jumping entries of the states: (chains, entries).
    log_marginals: Array  # Their log probabilities, up to a constant: (chains,).


def jump(key: Array, machine: Machine, mixture: Mixture, clamp: ClampArray, states: Array) -> Array:
    """Move each of `states` (chains, units) at T = 1, under `clamp` (units,).

    New values r' for the jumping units r are drawn from the mixture q, and are accepted with
    probability min(1, P(r') q(r) / P(r) q(r')). A few single-unit proposals follow, as in
    `flip_units`.
    """
    layout, keys = machine.layout, jax.random.split(key, 4)
    entries, units = _jumping_entries(layout), layout.conditional(_jumping_groups(layout))
    clamps = clamp[entries].broadcast_to((len(states), len(entries)))
    # The means move toward uniform ones, so a proposal is about one flip from its component's mode.
    means = mixture.means[:, entries]
    fields = units.fields_for_means(means + (units.uniform_mean() - means) / (4 + len(entries)))
    log_weights = jnp.log(jnp.maximum(mixture.weights, mixtures.MIN_WEIGHT))
    constants = log_weights - units.log_normalizer(fields, clamp[entries]).sum(axis=-1)
    components = jax.random.categorical(keys[0], log_weights, shape=(len(states),))
    pair = states[:, entries], units.sample(keys[1], fields[components], clamps)
    old, new = (_point(machine, clamp, states, values) for values in pair)
    log_q_old, log_q_new = (
        jax.nn.logsumexp(matmul(values, fields.T) + constants, axis=1) for values in pair
    )
    point = _metropolis(keys[2], old, new, log_q_old - log_q_new)
    return _flip_from(keys[3], machine, clamp, states, point, FLIPS_PER_JUMP)


def flip_units(key: Array, machine: Machine, clamp: ClampArray, states: Array, flips: int) -> Array:
    """Make `flips` Metropolis proposals for single jumping units, then redraw the summed units.

    In this way chains can reach modes that are in no mixture.
    """
    point = _point(machine, clamp, states, states[:, _jumping_entries(machine.layout)])
    return _flip_from(key, machine, clamp, states, point, flips)


def _flip_from(
    key: Array, machine: Machine, clamp: ClampArray, states: Array, point: _Point, flips: int
) -> Array:
    """`flip_units` from a `point` whose marginal probability is already known."""
    layout, entries, keys = machine.layout, _jumping_entries(machine.layout), jax.random.split(key)
    table, units = layout.unit_table, layout.conditional(_jumping_groups(layout))
    unit_numbers = np.unique(table.unit[entries], return_inverse=True)[1].astype(np.int32)
    clamps = clamp[entries].broadcast_to(point.values.shape)

    def flip(point: _Point, key: Array) -> tuple[_Point, None]:
        pick_key, value_key, accept_key = jax.random.split(key, 3)
        picked = jax.random.randint(pick_key, (len(states), 1), 0, unit_numbers.max() + 1)
        uniform = units.sample(value_key, jnp.zeros(len(entries), jnp.float32), clamps)
        changed = jnp.where(table.binary[table.unit[entries]], 1 - point.values, uniform)
        values = jnp.where((picked == unit_numbers) & clamps.free, changed, point.values)
        return _metropolis(accept_key, point, _point(machine, clamp, states, values), 0.0), None

    point = lax.scan(flip, point, jax.random.split(keys[0], flips))[0]
    return _redraw_summed(keys[1], machine, clamp, _with_entries(layout, states, point.values))


def _point(machine: Machine, clamp: ClampArray, states: Array, values: Array) -> _Point:
    moved = _with_entries(machine.layout, states, values)
    return _Point(values, _log_marginal(machine, clamp, moved))


def _metropolis(key: Array, old: _Point, new: _Point, log_proposal_ratios: Array | float) -> _Point:
    log_ratios = new.log_marginals - old.log_marginals + log_proposal_ratios
    accepted = jnp.log(jax.random.uniform(key, log_ratios.shape, jnp.float32)) < log_ratios
    values = jnp.where(accepted[:, None], new.values, old.values)
    return _Point(values, jnp.where(accepted, new.log_marginals, old.log_marginals))


def _with_entries(layout: Layout, states: Array, values: Array) -> Array:
    """`states` with these `values` of the jumping entries."""
    names = _jumping_groups(layout)
    ends = np.cumsum([layout.sizes[name] for name in names])
    jumped = dict(zip(names, jnp.split(values, ends[:-1], axis=1), strict=True))
    return join(layout, split(layout, states) | jumped)


def _log_marginal(machine: Machine, clamp: ClampArray, states: Array) -> Array:
    """log Σ exp(-E) over the free units of the summed groups, up to a constant."""
    layout, summed = machine.layout, summed_groups(machine.layout)
    if layout.continuous:
        return continuous.log_marginal(machine, states, clamp)
    parts, clamps = split(layout, states), split(layout, clamp)
    total = jnp.float32(0) - term_energy(machine, parts)  # No term has a unit that is summed out.
    for name in parts:
        blocks = [pair for pair in couplings(machine, name) if pair[0] not in summed]
        coupling_fields = sum((matmul(parts[n], block.T) for n, block in blocks), jnp.float32(0))
        bias = machine.params.biases.get(name, 0.0)
        if name in summed:
            units = layout.group(name).conditional
            total += units.log_normalizer(bias + coupling_fields, clamps[name]).sum(axis=-1)
        else:  # Each link between two such groups is met from both ends, so it counts half.
            total += jnp.sum(parts[name] * (bias + coupling_fields / 2), axis=-1)
    return total


def _redraw_summed(key: Array, machine: Machine, clamp: ClampArray, states: Array) -> Array:
    layout = machine.layout
    parts = split(layout, states)
    clamps = split(layout, clamp.broadcast_to(states.shape))
    for number, name in enumerate(n for n in summed_groups(layout) if n not in layout.continuous):
        local_fields, units = group_fields(machine, name, parts), layout.group(name).conditional
        parts[name] = units.sample(jax.random.fold_in(key, number), local_fields, clamps[name])
    return continuous.sample(key, machine, clamp.impose(join(layout, parts)), clamp)
