"""Cycles of a machine with terms of any order: one unit after another, with a count for each term.

An update takes its unit's members out of their terms' counts, reads off what each would gain, and
puts back those of the value that is drawn. So it pays only for its own terms.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax.kernels.reference import categorical_sweep, random_order
from bmjax.kernels.reference.noise import update_thresholds
from bmjax.kernels.types import Options, Plan
from bmjax.machine import Machine, join
from bmjax.machine.clamps import ClampArray
from bmjax.machine.terms import TERMS, rises


class Tables(NamedTuple):
    pairs: Any  # The weights of `random_order.prepare`.
    bounds: Array  # Unit u has the members from `bounds[u]` up to `bounds[u + 1]`.


def prepare(machine: Machine) -> Tables:
    assert machine.terms is not None
    starts = np.cumsum([0, *machine.layout.widths], dtype=np.int32)
    return Tables(random_order.prepare(machine), jnp.searchsorted(machine.terms.entries, starts))


def cycles(
    options: Options, plan: Plan, clamp: ClampArray, states: Array
) -> tuple[Array, Callable, Callable]:
    """The three parts that `run_chains` asks for. The working states are the states themselves."""
    layout = plan.machine.layout
    units, widest = layout.unit_table.indices.shape
    by_group = [layout.unit_table.unit[layout.slices[name]] for name in options.moving]
    in_sequence = np.concatenate([np.zeros(0, np.int32), *map(np.unique, by_group)])

    def one_chain(
        machine: Machine, clamp: ClampArray, key: Array, state: Array, temperature: Array
    ) -> Array:
        assert machine.terms is not None
        is_random = plan.order == "random"
        bits = jax.random.bits(key, (units if is_random else len(in_sequence), 1 + widest), "u4")
        picks = (bits[:, 0] % units if is_random else in_sequence).astype(jnp.int32)
        update = _updater(options.update, machine, plan.tables, clamp, temperature)
        start = state, machine.terms.counts(state).astype(jnp.float32)
        return lax.scan(update, start, (picks, bits[:, 1:]))[0][0]

    return states, random_order.over_chains(one_chain, plan, clamp), lambda states: states


def _updater(
    update: str, machine: Machine, tables: Tables, clamp: ClampArray, temperature: Array
) -> Callable:
    """The step of a scan that updates one unit of one chain, and the counts of its terms."""
    layout, terms = machine.layout, machine.terms
    assert layout.terms is not None
    assert terms is not None
    table, biases = (
        jax.tree.map(jnp.asarray, layout.unit_table),
        join(layout, machine.params.biases),
    )
    offsets, weights = np.arange(layout.terms.degree, dtype=np.int32), machine.params.weights[TERMS]

    def update_unit(carry: tuple[Array, Array], pick: tuple[Array, Array]) -> tuple[tuple, None]:
        (state, counts), (unit, bits) = carry, pick
        indices, is_binary = table.indices[unit], table.binary[unit]
        # Every unit fetches as many members as any has, and the surplus ones get factors of 0.
        members = tables.bounds[unit] + offsets
        is_member = members < tables.bounds[unit + 1]
        numbers, factors = terms.numbers[members], jnp.where(is_member, terms.factors[members], 0)
        values = jnp.where(is_member, terms.entries[members] - indices[0], 0)

        old = state[indices]
        counts = counts.at[numbers].add(-factors * old[values])
        gains = weights[numbers] * rises(counts[numbers], factors)
        from_pairs = jax.vmap(random_order.neighbour_sum, (None, 0, None))(
            tables.pairs, indices, state
        )
        local_fields = (from_pairs + biases[indices]).at[values].add(gains)

        free = table.valid[unit] & clamp[indices].free
        as_binary = local_fields > update_thresholds(update, bits, temperature, old)
        noise = categorical_sweep.noise(bits, temperature, jnp.bool_(False))
        as_categorical = categorical_sweep.draw_entries(local_fields, free, noise, jnp.bool_(False))
        new = jnp.where(free, jnp.where(is_binary, as_binary, as_categorical), old)
        counts = counts.at[numbers].add(factors * new[values])
        return (state.at[indices].add(new - old), counts), None

    return update_unit
