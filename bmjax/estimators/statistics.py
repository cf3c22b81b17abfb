"""Co-occurrences counted from the states of chains, shaped like a machine's parameters."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax import kernels
from bmjax.machine import (
    Group,
    Layout,
    Link,
    Machine,
    Params,
    continuous,
    folding,
    join,
    matmul,
    on_links,
    outer_product,
    parameter_count,
    restrict,
    split,
)
from bmjax.machine.clamps import ClampArray
from bmjax.machine.energies import conditional_means, group_fields
from bmjax.machine.sparse import Product, transposing_matmul
from bmjax.machine.terms import TERMS

# For units with this many values, counting pairs by index beats a product of one-hot matrices.
MIN_WIDTH_FOR_INDEXING = 12


class Phases(NamedTuple):
    """What an estimator finds: p⁺ and p⁻ for every link and bias, and the T they were taken at."""

    clamped: Params
    free: Params
    temperature: Array

    @property
    def gap(self) -> Params:
        """p⁺ - p⁻."""
        return jax.tree.map(jnp.subtract, self.clamped, self.free)


def mean_square(machine: Machine, values: Params) -> Array:
    """The mean of `values`² over the machine's links and biases."""
    return sum(jnp.sum(leaf**2) for leaf in jax.tree.leaves(values)) / parameter_count(machine)


def sufficient_statistics(machine: Machine, states: Array, row_weights: Array) -> Params:
    """How often pairs and units are on in `states` (chains, units), weighted by `row_weights`."""
    parts = split(machine.layout, states)
    weights = {
        link.name: on_links(
            machine, link, parts[link.first], parts[link.second] * row_weights[:, None]
        )
        for link in machine.layout.links
    }
    biases = {name: matmul(row_weights, parts[name]) for name in machine.params.biases}
    weights |= _statistics_beyond_links(machine, parts, row_weights)
    return restrict(machine, Params(weights, biases))


def _statistics_beyond_links(
    machine: Machine, parts: dict[str, Array], row_weights: Array
) -> dict[str, Array]:
    """Those of continuous units' own weights, or how often all the units of each term are on."""
    if machine.terms is None:
        return continuous.self_statistics(machine, parts, row_weights)
    return {TERMS: matmul(row_weights, machine.terms.values(join(machine.layout, parts)))}


def has_wide_units(layout: Layout, link: Link) -> bool:
    """Whether a block's units are so wide that `pair_counts` is far quicker than a product."""
    groups = [layout.group(name) for name in link]
    return all(
        min(g.widths) > 1 and g.size >= MIN_WIDTH_FOR_INDEXING * len(g.widths) for g in groups
    )


def pair_counts(
    first: Group, second: Group, first_states: Array, second_states: Array, row_weights: Array
) -> Array:
    """`on_links` for states of categorical units, from the indices of the entries that are on."""

    def by_index() -> Array:
        rows, columns = _active_entries(first, first_states), _active_entries(second, second_states)
        table = first.unit_table

        def count_unit(values: Array) -> Array:  # One unit's counts fit in the CPU's cache.
            counts = jnp.zeros(table.indices.shape[1] * second.size, jnp.float32)
            flat_indices = values * second.size + columns
            increments = jnp.broadcast_to(row_weights, flat_indices.shape)
            return counts.at[flat_indices].add(increments, mode="promise_in_bounds")

        counts = lax.map(count_unit, rows - table.indices[:, :1]).reshape(-1, second.size)
        return counts if table.valid.all() else counts[np.flatnonzero(table.valid)]

    return lax.platform_dependent(
        cpu=by_index, default=lambda: matmul(first_states.T * row_weights, second_states)
    )


def _active_entries(group: Group, states: Array) -> Array:
    """The index of the entry that is on in each categorical unit, as (units, chains)."""
    table = group.unit_table
    entries = table.by_unit(states) if table.valid.all() else table.by_unit(states) * table.valid
    numbered = entries.astype(jnp.int32) * np.arange(entries.shape[-1], dtype=np.int32)
    values = jnp.sum(numbered, axis=-1, dtype=jnp.int32)
    return (values + table.indices[:, 0]).T


def _skips_zeros(machine: Machine, clamp: ClampArray) -> bool:
    """Whether the states under `clamp` are zeros and ones, and multiply dense blocks."""
    return machine.layout.is_discrete and not clamp.is_real and not machine.edges


def _state_product(machine: Machine, clamp: ClampArray) -> Product:
    """The product for sampled states: where it can, a sum over the units that are on."""
    if _skips_zeros(machine, clamp):
        return kernels.choose_back_end().state_product
    return transposing_matmul


def local_fields(machine: Machine, name: str, states: dict[str, Array], clamp: ClampArray) -> Array:
    """`group_fields` of states that were sampled under `clamp`. It has no gradient."""
    return group_fields(machine, name, states, _state_product(machine, clamp))


def rao_blackwellized_statistics(
    machine: Machine,
    states: dict[str, Array],
    clamp: ClampArray,
    row_weights: Array,
    held: tuple[str, ...] = (),
) -> Params:
    """The statistics of `states` by group, with less noise: by Rao-Blackwellisation, at T = 1.

    With m_i = P(s_i = 1 | the rest), a unit counts m_i, and a pair (m_i s_j + s_i m_j) / 2, since
    m_i m_j is biased for linked units. Either term alone is unbiased too, so one is enough where it
    averages over a whole unlinked hidden group, or where the other group is `held` and has nothing
    to average. Gaussian units count by their states. So do all the units of a machine that has
    only wide categorical ones, where the means would cost as much as many cycles.
    """
    layout = machine.layout
    is_wide = layout.links and all(has_wide_units(layout, link) for link in layout.links)
    by_index = is_wide and not layout.count("hidden") and not machine.edges
    back_end, means = kernels.choose_back_end(), states
    if not by_index:
        product = _state_product(machine, clamp)
        means = conditional_means(machine, states, split(layout, clamp), held, product)
    not_averaged = (*held, *layout.names("input"), *layout.continuous)
    unlinked = [name for name in layout.names("hidden") if layout.independent((name,))]
    weights = _statistics_beyond_links(machine, states, row_weights)
    for link in layout.links:
        first, second = link
        if folding.is_folded(machine, link):
            group = layout.group(first)
            weights[link.name] = back_end.folded_counts(group, states[first], row_weights)
            continue
        if by_index:
            groups = layout.group(first), layout.group(second)
            weights[link.name] = pair_counts(*groups, states[first], states[second], row_weights)
            continue
        # Each of the two terms has one group's means, and the other's states.
        first_means, second_means = (means[name] * row_weights[:, None] for name in link)
        if _skips_zeros(machine, clamp):
            by_second = back_end.state_product(states[first], second_means, (True, False))
            by_first = back_end.state_product(states[second], first_means, (True, False)).T
        else:
            by_second = on_links(machine, link, states[first], second_means)
            by_first = on_links(machine, link, first_means, states[second])
        if link.internal and link.name not in machine.edges:
            weights[link.name] = (by_second + by_second.T) / 2
        elif first in not_averaged or second in unlinked:
            weights[link.name] = by_second
        elif second in not_averaged or first in unlinked:
            weights[link.name] = by_first
        else:
            weights[link.name] = (by_second + by_first) / 2
    # A group that is linked only to unlinked hidden ones counts by its states, to save a product.
    sampled_groups = [
        name
        for name in layout.names("visible")
        if unlinked and not any(layout.linked(name, n) for n in layout.slices if n not in unlinked)
    ]
    for_biases = means | {name: states[name] for name in sampled_groups}
    biases = {name: matmul(row_weights, for_biases[name]) for name in machine.params.biases}
    return restrict(machine, Params(weights, biases))


def mix_with_uniform(machine: Machine, statistics: Params, share: Array) -> Params:
    """(1 - share) statistics + share × those of uniform rows, for the discrete visible units."""
    layout = machine.layout
    names = layout.discrete_names("visible")
    means = {name: layout.group(name).conditional.uniform_mean() for name in names}
    weights, biases = dict(statistics.weights), dict(statistics.biases)
    for link in (link for link in layout.links if set(link) <= set(names)):
        uniform = outer_product(machine, link, *(jnp.asarray(means[name]) for name in link))
        weights[link.name] += share * (uniform - weights[link.name])
    if (terms := machine.terms) is not None:
        uniform = terms.independent_means(jnp.asarray(layout.conditional().uniform_mean()))
        is_other = jnp.asarray(~layout.within(names))[terms.entries]
        has_others = jnp.zeros(len(uniform), bool).at[terms.numbers].max(is_other)
        weights[TERMS] += jnp.where(has_others, 0, share * (uniform - weights[TERMS]))
    for name in names:
        biases[name] += share * (means[name] - biases[name])
    return restrict(machine, Params(weights, biases))
