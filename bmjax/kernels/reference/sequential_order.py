"""Cycles that take the groups in turn, each as its links allow. Chains are on the last axis."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax.kernels.reference import categorical_sweep, dense_sweep, sparse_sweep
from bmjax.kernels.reference.noise import update_thresholds
from bmjax.kernels.types import Options, Plan
from bmjax.machine import Group, Link, Machine, blocks, matmul
from bmjax.machine.clamps import ClampArray


class _Order(NamedTuple):
    """The order in which a group's rows are kept during the cycles: its tiling's, or their own."""

    units: Array | slice = slice(None)
    slots: Array | slice = slice(None)


class Inner(NamedTuple):
    """The weights within one group, as its sweeps read them. None where there are none."""

    binary: Any  # a dense group's blocks, or a sparse group's bands
    categorical: Array | None


def prepare(machine: Machine) -> dict[str, Inner]:
    names = (n for n in machine.params.biases if n not in machine.layout.gaussian)
    return {name: _inner(machine, name) for name in names}


def _inner(machine: Machine, name: str) -> Inner:
    group, link = machine.layout.group(name), Link(name, name)
    if link.name in machine.edges:
        tiling = machine.edges[link.name].plan
        return Inner(sparse_sweep.cut(tiling, machine.params.weights[link.name]), None)
    if (upper := cast(Array | None, dict(blocks(machine)).get(link))) is None:
        return Inner(None, None)
    return Inner(
        None if group.categories else dense_sweep.cut(upper),
        upper + upper.T if group.categories or group.codes else None,
    )


def cycles(
    options: Options, plan: Plan, clamp: ClampArray, states: Array
) -> tuple[Any, Callable, Callable]:
    """The states as the cycles hold them, the function of one cycle, and the way back to states."""
    machine, moving, slices = plan.machine, options.moving, plan.machine.layout.slices
    states, clamp = jax.tree.map(lambda array: jnp.atleast_2d(array).T, (states, clamp))
    orders = {name: _order(machine, name) for name in moving}
    start = {name: states[part] for name, part in slices.items()}
    fields = {name: _fields(machine, name, orders, start) for name in moving}
    clamps = {name: clamp[slices[name]][orders[name].units] for name in moving}

    def cycle(keys: Array, parts: dict[str, Array], temperature: Array) -> dict[str, Array]:
        groups = [machine.layout.group(name) for name in moving]
        counts = [_words(group, parts[group.name]) for group in groups]
        draw = partial(jax.random.bits, shape=(sum(counts),), dtype=jnp.uint32)
        words = jnp.split(jax.vmap(draw, out_axes=1)(keys), np.cumsum(counts)[:-1])
        for name, group, bits in zip(moving, groups, words, strict=False):
            arrays = clamps[name], parts[name], fields[name](parts), bits, temperature
            parts = parts | {name: _sweep(options.update, group, plan.tables[name], *arrays)}
        return parts

    def states_of(parts: dict[str, Array]) -> Array:
        end = start | {name: parts[name][orders[name].slots] for name in moving}
        return jnp.concatenate([end[name] for name in slices]).T

    return {name: start[name][orders[name].units] for name in moving}, cycle, states_of


def _words(group: Group, states: Array) -> int:
    """A cycle takes a random word for each entry, and another for the move of its code."""
    return len(states) * (2 if group.codes else 1)


def _order(machine: Machine, name: str) -> _Order:
    edges = machine.edges.get(f"{name}:{name}")
    return _Order(edges.plan.units, edges.plan.slots) if edges else _Order()


def _fields(
    machine: Machine, name: str, orders: dict[str, _Order], start: dict[str, Array]
) -> Callable[[dict[str, Array]], Array]:
    """The function that gives the part of a group's gaps that is from biases and other groups."""
    links = [(link, b) for link, b in blocks(machine) if name in link and not link.internal]

    def pulls(parts: dict[str, Array]) -> Iterator[Array]:
        for (first, second), block in links:
            if first == name and second in parts:
                yield matmul(block, parts[second])
            elif second == name and first in parts:  # turned here, where it costs no copy
                yield matmul(block.T, parts[first])

    steady = machine.params.biases[name].reshape(-1, len(start[name])).T
    steady += sum(pulls({n: part for n, part in start.items() if n not in orders}))
    steady, units = steady[orders[name].units], orders[name].units
    return lambda parts: (
        steady
        + sum(
            pull[units] for pull in pulls({n: part[orders[n].slots] for n, part in parts.items()})
        )
    )


def _sweep(
    update: str,
    group: Group,
    inner: Inner,
    clamp: ClampArray,
    states: Array,
    fields: Array,
    bits: Array,
    temperature: Array,
) -> Array:
    """One group's new states."""
    if not group.categories:
        noise = update_thresholds(update, bits[: len(states)], temperature, states)
        noise = jnp.where(clamp.free, noise, jnp.where(clamp.on, -jnp.inf, jnp.inf))
        states = _binary_sweep(inner.binary, states, fields, noise)
    if unit_sizes := group.categories or group.codes:
        arrays = inner.categorical, states, fields, clamp.free, bits[-len(states) :], temperature
        return categorical_sweep.sweep(unit_sizes, *arrays, codes=bool(group.codes))
    return states


def _binary_sweep(weights: Any, states: Array, fields: Array, thresholds: Array) -> Array:
    """Set each unit in turn to whether its gap exceeds its threshold."""
    if weights is None:
        return (fields > thresholds).astype(jnp.float32)
    own = dense_sweep if isinstance(weights, dense_sweep.Blocks) else sparse_sweep
    return own.sweep(weights, states, fields, thresholds)
