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
from bmjax.kernels.reference.noise import update_thresholds
from bmjax.kernels.reference.tiling import Tiling
from bmjax.kernels.types import Options, Plan
from bmjax.machine import Group, Link, Machine, blocks, matmul
from bmjax.machine.clamps import ClampArray

# During the cycles a sparse group's rows are in its tiling's order. The others keep theirs.
UNTILED = Tiling(units=slice(None), slots=slice(None), bands=())


class InternalWeights(NamedTuple):
    """The weights within one group, as its sweeps read them. None where there are none."""

    binary: Any  # A dense group's blocks, or a sparse group's bands.
    categorical: Array | None


def prepare(machine: Machine) -> dict[str, InternalWeights]:
    names = machine.layout.discrete_names("visible", "hidden")
    return {name: _internal_weights(machine, name) for name in names}


def _internal_weights(machine: Machine, name: str) -> InternalWeights:
    group, link = machine.layout.group(name), Link(name, name)
    if link.name in machine.edges:
        tiling, weights = machine.edges[link.name].plan, machine.params.weights[link.name]
        return InternalWeights(sparse_sweep.prepare(tiling, weights), None)
    if (upper := cast(Array | None, dict(blocks(machine)).get(link))) is None:
        return InternalWeights(None, None)
    return InternalWeights(
        None if group.categories else dense_sweep.prepare(upper),
        upper + upper.T if group.categories or group.codes else None,
    )


def cycles(
    options: Options, plan: Plan, clamp: ClampArray, states: Array
) -> tuple[Any, Callable, Callable]:
    """The working states, `cycle` over them, and the function from them back to flat states.

    The working states are a dict of the moving groups, each (entries, chains).
    """
    machine, moving, slices = plan.machine, options.moving, plan.machine.layout.slices
    states, clamp = jax.tree.map(lambda array: jnp.atleast_2d(array).T, (states, clamp))
    edges = {name: machine.edges.get(f"{name}:{name}") for name in moving}
    orders = {name: within.plan if within else UNTILED for name, within in edges.items()}
    start = {name: states[part] for name, part in slices.items()}
    external_fields = {name: _external_fields(machine, name, orders, start) for name in moving}
    clamps = {name: clamp[slices[name]][orders[name].units] for name in moving}

    def cycle(keys: Array, parts: dict[str, Array], temperature: Array) -> dict[str, Array]:
        groups = [machine.layout.group(name) for name in moving]
        # A cycle takes a random word for each entry, and another for the move of its code.
        counts = [len(parts[group.name]) * (2 if group.codes else 1) for group in groups]
        draw = partial(jax.random.bits, shape=(sum(counts),), dtype=jnp.uint32)
        words = jnp.split(jax.vmap(draw, out_axes=1)(keys), np.cumsum(counts)[:-1])
        for name, group, bits in zip(moving, groups, words, strict=False):
            arrays = clamps[name], parts[name], external_fields[name](parts), bits, temperature
            internal = plan.tables[name], orders[name]
            parts = parts | {name: _sweep(options.update, group, *internal, *arrays)}
        return parts

    def states_of(parts: dict[str, Array]) -> Array:
        end = start | {name: parts[name][orders[name].slots] for name in moving}
        return jnp.concatenate([end[name] for name in slices]).T

    return {name: start[name][orders[name].units] for name in moving}, cycle, states_of


def _external_fields(
    machine: Machine, name: str, orders: dict[str, Tiling], start: dict[str, Array]
) -> Callable[[dict[str, Array]], Array]:
    """The function from working states to a group's local fields from biases and other groups."""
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

    def external_fields(working: dict[str, Array]) -> Array:
        parts = {other: part[orders[other].slots] for other, part in working.items()}
        return constant + sum(term[units] for term in contributions(parts))

    return external_fields


def _sweep(
    update: str,
    group: Group,
    internal: InternalWeights,
    tiling: Tiling,
    clamp: ClampArray,
    states: Array,
    external_fields: Array,
    bits: Array,
    temperature: Array,
) -> Array:
    """One group's new states, from random `bits` and the fields of all that is outside the group.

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
            method = sparse_sweep if isinstance(internal.binary, list) else dense_sweep
            states = method.sweep(internal.binary, states, external_fields, noise)
    if unit_sizes := group.categories or group.codes:
        arrays = states, external_fields, clamp.free, bits[-len(states) :], temperature
        if group.categories and tiling.bands:
            return sparse_sweep.categorical(internal.binary, group.unit_table, tiling, *arrays)
        weights, codes = internal.categorical, bool(group.codes)
        return categorical_sweep.sweep(unit_sizes, weights, *arrays, codes=codes)
    return states
