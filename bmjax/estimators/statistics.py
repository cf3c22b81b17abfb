"""Co-occurrences counted from the states of chains, shaped like a machine's parameters."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bmjax.machine import Machine, Params, matmul, on_links, parameter_count, restrict, split
from bmjax.machine.clamps import ClampArray
from bmjax.machine.energies import conditional_means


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
    return restrict(machine, Params(weights | _squares(machine, parts, row_weights), biases))


def _squares(machine: Machine, parts: dict[str, Array], row_weights: Array) -> dict[str, Array]:
    """A precision's statistic is -x² / 2."""
    names = machine.layout.precisions.items()
    return {own: -matmul(row_weights, parts[name] ** 2) / 2 for name, own in names}


def rao_blackwellized_statistics(
    machine: Machine,
    s: dict[str, Array],
    clamp: ClampArray,
    row_weights: Array,
    held: tuple[str, ...] = (),
) -> Params:
    """Those of states `s` by group, counted by conditional means: less noise at T = 1.

    A pair counts (m_i s_j + s_i m_j) / 2, since m_i m_j is biased for linked units. Either term
    alone is unbiased too, so one is enough where it averages over a whole unlinked hidden group,
    or where the other group is `held` and has nothing to average. Gaussian units count as they are.
    """
    layout = machine.layout
    m = conditional_means(machine, s, split(layout, clamp), held)
    fixed = (*held, *layout.names("input"), *layout.gaussian)
    unlinked = [name for name in layout.names("hidden") if layout.independent((name,))]
    weights = _squares(machine, s, row_weights)
    for link in layout.links:
        first, second = link
        one = on_links(machine, link, s[first], m[second] * row_weights[:, None])
        other = on_links(machine, link, m[first], s[second] * row_weights[:, None])
        if link.internal and link.name not in machine.edges:
            weights[link.name] = (one + one.T) / 2
        elif first in fixed or second in unlinked:
            weights[link.name] = one
        else:
            weights[link.name] = (
                other if second in fixed or first in unlinked else (one + other) / 2
            )
    # A group that meets only unlinked hidden ones needs no means, which saves their product.
    plain = [
        name
        for name in layout.names("visible")
        if unlinked and not any(layout.linked(name, n) for n in layout.slices if n not in unlinked)
    ]
    biases = {n: matmul(row_weights, (s if n in plain else m)[n]) for n in machine.params.biases}
    return restrict(machine, Params(weights, biases))
