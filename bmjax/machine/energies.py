"""The energy of states, and the units' local fields, which the manual calls energy gaps."""

from dataclasses import replace
from typing import Any, cast

import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax.checks import Numbers
from bmjax.machine import Machine, blocks, join, matmul, scales, split
from bmjax.machine.clamps import ClampArray
from bmjax.machine.known import checked_states, without_derivative
from bmjax.machine.sparse import Product, Sparse, symmetric, transposing_matmul
from bmjax.machine.terms import TERMS
from bmjax.machine.units import Concatenated, Conditional, Continuous


def energy(machine: Machine, states: Numbers) -> Array:
    """E(s) = -(Σ_{i<j} w_ij s_i s_j + Σ_i θ_i s_i) for states (..., units).

    A Gaussian unit adds λ s² / 2, where s is its standardised value. A term beyond pairs adds -w
    times the product of its units.

    >>> print(bmjax.energy(machine, [1, 0]))
    1.0
    """
    layout = machine.layout
    parts = split(layout, without_derivative(layout, checked_states(layout, states)))
    total = machine.offset + self_energy(machine, parts)
    for name, bias in machine.params.biases.items():
        total -= matmul(parts[name], bias)
    for link, block in blocks(machine):
        first, second = parts[link.first], parts[link.second]
        if isinstance(block, Sparse):  # A product would scatter, which is slow on an accelerator.
            total -= jnp.sum(first[..., block.rows] * block.values * second[..., block.columns], -1)
        else:
            total -= jnp.sum(matmul(first, block) * second, -1)
    return total + term_energy(machine, parts) if layout.terms else total


def term_energy(machine: Machine, parts: dict[str, Array]) -> Any:
    """What the terms beyond pairs add to the energy of states, which are given by group."""
    if machine.terms is None:
        return 0.0
    return -matmul(machine.terms.values(join(machine.layout, parts)), machine.params.weights[TERMS])


def continuous_groups(machine: Machine) -> dict[str, Continuous]:
    """The conditional of each continuous group, with the machine's self-weights."""
    layout, weights = machine.layout, machine.params.weights
    return {
        group: replace(cast(Any, layout.group(group).conditional), self_weights=weights[name])
        for group, name in layout.self_weights.items()
    }


def self_energy(machine: Machine, parts: dict[str, Array]) -> Any:
    """The terms that continuous units add alone, such as a Gaussian unit's λ x² / 2."""
    return sum(units.self_energy(parts[name]) for name, units in continuous_groups(machine).items())


def conditional(machine: Machine) -> Conditional:
    """The units' distribution given their local fields, with the machine's self-weights."""
    if not machine.layout.continuous:
        return machine.layout.conditional()
    parts = {group.name: group.conditional for group in machine.layout.groups}
    return Concatenated(tuple((parts | continuous_groups(machine)).values()))


def energy_gaps(machine: Machine, states: Numbers) -> Array:
    """ΔE_i = E(s_i = 0) - E(s_i = 1) = Σ_j w_ij s_j + θ_i, shaped like `states`.

    This is the local field. For a Gaussian unit it is the conditional mean divided by the variance.

    >>> print(bmjax.energy_gaps(machine, [1, 0]))
    [-1.  1.]
    """
    parts = split(machine.layout, checked_states(machine.layout, states))
    layout = machine.layout
    local_fields = join(layout, {name: group_fields(machine, name, parts) for name in parts})
    if not layout.has_scales:
        return local_fields
    locations, spreads = np.asarray(scales.locations_and_scales(layout), np.float32)
    for name, units in continuous_groups(machine).items():
        part = layout.slices[name]
        shifts = units.fields_for_means(jnp.asarray(locations[part])) / spreads[part]
        local_fields = local_fields.at[..., part].add(shifts)
    return local_fields / spreads


def group_fields(
    machine: Machine, name: str, parts: dict[str, Array], product: Product = transposing_matmul
) -> Array:
    """The local fields of one group's units, given the states of all groups."""
    local_fields = jnp.zeros_like(parts[name]) + machine.params.biases.get(name, 0.0)
    for link, block in blocks(machine):
        if link == (name, name):
            local_fields += product(parts[name], symmetric(block), (False, False))
        elif link.second == name:
            local_fields += product(parts[link.first], block, (False, False))
        elif link.first == name:
            local_fields += product(parts[link.second], block, (False, True))
    if machine.terms is not None and machine.layout.linked(name, name):
        states, weights = join(machine.layout, parts), machine.params.weights[TERMS]
        local_fields += machine.terms.local_fields(weights, states)[
            ..., machine.layout.slices[name]
        ]
    return local_fields


def conditional_means(
    machine: Machine,
    states: dict[str, Array],
    clamp: dict[str, ClampArray],
    held: tuple[str, ...] = (),
    product: Product = transposing_matmul,
) -> dict[str, Array]:
    """m_i = P(s_i = 1 | the rest) at T = 1 for a free discrete unit, and s_i for any other."""
    return states | {
        name: machine.layout.group(name).conditional.mean(
            group_fields(machine, name, states, product), clamp[name]
        )
        for name in machine.layout.discrete_names("visible", "hidden")
        if name not in held
    }
