"""Cycles that update the groups in turn. Chains are on the last axis.

A group with no links inside it is drawn all at once (block Gibbs sampling). Any other is swept unit
by unit, by `dense_sweep`, `sparse_sweep` or `categorical_sweep`.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax.kernels.reference import categorical_sweep, dense_sweep, sparse_sweep
from bmjax.kernels.reference.bit_packing import by_bit, pack, to_states
from bmjax.kernels.reference.noise import update_thresholds
from bmjax.kernels.reference.tiling import Tiling
from bmjax.kernels.types import Options, Plan
from bmjax.machine import Group, Link, Machine, blocks, matmul
from bmjax.machine.clamps import ClampArray

# During the cycles a sparse group's rows are in its tiling's order. The others keep theirs.
UNTILED = Tiling(units=slice(None), slots=slice(None), bands=())


class InternalWeights(NamedTuple):
    """The weights within one group, as its sweeps read them. None where there are none."""

    binary: Any = None  # The blocks of a dense group of binary units.
    categorical: Array | None = None  # The matrix of a dense group with categories or codes.
    sparse: Any = None  # The bands of a sparse group.


def prepare(machine: Machine) -> dict[str, InternalWeights]:
    names = machine.layout.discrete_names("visible", "hidden")
    return {name: _internal_weights(machine, name) for name in names}


def _internal_weights(machine: Machine, name: str) -> InternalWeights:
    group, link = machine.layout.group(name), Link(name, name)
    if link.name in machine.edges:
        tiling, weights = machine.edges[link.name].plan, machine.params.weights[link.name]
        return InternalWeights(sparse=sparse_sweep.prepare(tiling, weights))
    if (upper := cast(Array | None, dict(blocks(machine)).get(link))) is None:
        return InternalWeights()
    return InternalWeights(
        None if group.categories else dense_sweep.prepare(upper),
        upper + upper.T if group.categories or group.codes else None,
    )


def cycles(
    options: Options, plan: Plan, clamp: ClampArray, states: Array
) -> tuple[Any, Callable, Callable]:
    """The working states, `cycle` over them, and the function from them back to flat states.

    The working states are a dict of the moving groups. Each is (entries, chains), or for a group
    with sparse links inside it (slots, words), with a bit for each chain.
    """
    machine, moving, slices = plan.machine, options.moving, plan.machine.layout.slices
    states, clamp = jax.tree.map(lambda array: jnp.atleast_2d(array).T, (states, clamp))
    edges = {name: machine.edges.get(f"{name}:{name}") for name in moving}
    orders = {name: within.plan if within else UNTILED for name, within in edges.items()}
    start = {name: states[part] for name, part in slices.items()}
    external_fields = {name: _external_fields(machine, name, orders, start) for name in moving}
    clamps = {name: clamp[slices[name]][orders[name].units] for name in moving}
    groups = {name: machine.layout.group(name) for name in moving}
    sparse_sweeps = {
        name: sparse_sweep.sweeper(
            options.update, group, slices[name].start, orders[name], bands, clamps[name].free
        )
        for name, group in groups.items()
        if (bands := plan.tables[name].sparse)
    }

    def cycle(keys: Array, parts: dict[str, Array], temperature: Array) -> dict[str, Array]:
        # A cycle takes a random word for each entry, and another for the move of its code. A sparse
        # sweep makes its own.
        counts = [0 if edges[n] else g.size * (2 if g.codes else 1) for n, g in groups.items()]
        draw = partial(jax.random.bits, shape=(sum(counts),), dtype=jnp.uint32)
        words = jnp.split(jax.vmap(draw, out_axes=1)(keys), np.cumsum(counts)[:-1])
        for (name, group), bits in zip(groups.items(), words, strict=False):
            local_fields = external_fields[name](by_entry(parts))
            if edges[name]:
                new = sparse_sweeps[name](parts[name], local_fields, keys, temperature)
            else:
                arrays = clamps[name], parts[name], local_fields, bits, temperature
                new = _sweep(options.update, group, plan.tables[name], *arrays)
            parts = parts | {name: new}
        return parts

    def by_entry(parts: dict[str, Array]) -> dict[str, Array]:
        """Working states as (entries, chains)."""
        chains = states.shape[1]
        return {
            name: to_states(part[orders[name].slots], chains) if edges[name] else part
            for name, part in parts.items()
        }

    def states_of(parts: dict[str, Array]) -> Array:
        end = start | by_entry(parts)
        return jnp.concatenate([end[name] for name in slices]).T

    working = {
        name: pack(by_bit(start[name] > 0.5))[orders[name].units] if edges[name] else start[name]
        for name in moving
    }
    return working, cycle, states_of


def _external_fields(
    machine: Machine, name: str, orders: dict[str, Tiling], start: dict[str, Array]
) -> Callable[[dict[str, Array]], Array]:
    """The function from the moving groups' states to a group's local fields from outside it."""
    links = [(link, block) for link, block in blocks(machine) if name in link and not link.internal]

    def contributions(parts: dict[str, Array]) -> Iterator[Array]:
        for (first, second), block in links:
            if first == name and second in parts:
                yield matmul(block, parts[second])
            elif second == name and first in parts:  # Transposing here costs no copy.
                yield matmul(block.T, parts[first])

    constant = machine.params.biases[name].reshape(-1, len(start[name])).T
    held_parts = {other: part for other, part in start.items() if other not in orders}
    units = orders[name].units
    constant = (constant + sum(contributions(held_parts)))[units]

    def external_fields(parts: dict[str, Array]) -> Array:
        return constant + sum(term[units] for term in contributions(parts))

    return external_fields


def _sweep(
    update: str,
    group: Group,
    internal: InternalWeights,
    clamp: ClampArray,
    states: Array,
    external_fields: Array,
    bits: Array,
    temperature: Array,
) -> Array:
    """The new states of a group with no sparse links inside it, from random `bits`.

    Binary units are drawn first. Categorical units, or the moves of the active unit within each of
    the group's one-hot `codes`, follow and take the last rows of `bits`.
    """
    if not group.categories:
        noise = update_thresholds(update, bits[: len(states)], temperature, states)
        # An infinite threshold holds a clamped unit at its value.
        noise = jnp.where(clamp.free, noise, jnp.where(clamp.on, -jnp.inf, jnp.inf))
        if internal.binary is None:
            states = (external_fields > noise).astype(jnp.float32)
        else:
            states = dense_sweep.sweep(internal.binary, states, external_fields, noise)
    if unit_sizes := group.categories or group.codes:
        arrays = states, external_fields, clamp.free, bits[-len(states) :], temperature
        weights, codes = internal.categorical, bool(group.codes)
        return categorical_sweep.sweep(unit_sizes, weights, *arrays, codes=codes)
    return states
