"""Cycles that take the groups in turn, each as its links allow. Chains are on the last axis."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import Array, lax

from bmjax.kernels.reference import categorical_sweep, dense_sweep, sparse_sweep
from bmjax.kernels.reference.sparse_sweep import rows_at
from bmjax.kernels.types import Options, Plan
from bmjax.machine import Group, Link, Machine, blocks, matmul
from bmjax.machine.clamps import ClampArray
from bmjax.randomness import computed_apart, computed_once, doubled, update_thresholds

STREAMS = 16  # of random bits for one group in one cycle
DOUBLING = 64  # from this many units, half of their words are made from the other half

Draw = Callable[[int, int], Array]  # from a stream and a count to bits (count, chains)


class _Order(NamedTuple):
    """The order in which a group's rows are kept during the cycles: its tiling's, or their own."""

    units: Array | slice = slice(None)
    slots: Array | slice = slice(None)


class Inner(NamedTuple):
    """The weights within one group, as its sweeps read them. None where there are none."""

    binary: Any  # a dense group's blocks or panels, or a sparse group's bands
    categorical: Array | None


def prepare(machine: Machine) -> dict[str, Inner]:
    return {name: _inner(machine, name) for name in machine.layout.names("visible", "hidden")}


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


def run(
    options: Options,
    plan: Plan,
    keys: Array,
    clamp: ClampArray,
    states: Array,
    temperatures: Array,
    done: Array | int,  # the cycles that these keys have already made
) -> Array:
    machine, moving, slices = plan.machine, options.moving, plan.machine.layout.slices
    if not moving:
        return states
    states, clamp, temperatures = jax.tree.map(
        lambda array: jnp.atleast_2d(array).T, (states, clamp, temperatures)
    )
    orders = {name: _order(machine, name) for name in moving}
    start = {name: states[part] for name, part in slices.items()}
    fields = {name: _fields(machine, name, orders, start) for name in moving}
    clamps = {name: clamp[slices[name]][orders[name].units] for name in moving}

    def one_cycle(number: Array, parts: dict[str, Array]) -> dict[str, Array]:
        for k, name in enumerate(moving):
            draw = partial(_bits, keys, (done + number) * len(moving) + k)
            sweep = partial(_sweep, options.update, machine.layout.group(name), plan.tables[name])
            new = sweep(clamps[name], parts[name], fields[name](parts), draw, temperatures[number])
            parts = parts | {name: new}
        return parts

    # XLA dissolves a loop that it knows to have one turn. It then fuses whatever computes the
    # temperatures into the noise, which is no longer vectorised.
    cycles = lax.optimization_barrier(1) if len(temperatures) == 1 else len(temperatures)
    parts = lax.fori_loop(0, cycles, one_cycle, {n: start[n][orders[n].units] for n in moving})
    end = start | {name: parts[name][orders[name].slots] for name in moving}
    return jnp.concatenate([end[name] for name in slices]).T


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
    draw: Draw,
    temperature: Array,
) -> Array:
    """One group's new states."""
    if not group.categories:
        noise = update_thresholds(update, _unit_bits(draw, len(states)), temperature, states)
        noise = jnp.where(clamp.free, noise, jnp.where(clamp.on, -jnp.inf, jnp.inf))
        states = _binary_sweep(inner.binary, states, fields, noise)
    if unit_sizes := group.categories or group.codes:
        arrays = inner.categorical, states, fields, clamp.free
        return categorical_sweep.sweep(
            unit_sizes, *arrays, draw, temperature, codes=bool(group.codes)
        )
    return states


def _binary_sweep(weights: Any, states: Array, fields: Array, thresholds: Array) -> Array:
    """Set each unit in turn to whether its gap exceeds its threshold."""
    if weights is None:
        return (fields > thresholds).astype(jnp.float32)
    if isinstance(weights, dense_sweep.Blocks | dense_sweep.Panels):
        return dense_sweep.sweep(weights, states, fields, thresholds)

    def decide(slot: Array, sums: Array, old: Array) -> Array:
        return sums + rows_at(fields, slot, sums) > rows_at(thresholds, slot, sums)

    return sparse_sweep.sweep(weights, states, decide)


def _unit_bits(draw: Draw, count: int) -> Array:
    if count < DOUBLING:
        return draw(0, count)
    return doubled(computed_once(draw(0, 1 + -(-count // 2))))[:count]


def _bits(keys: Array, number: Array, stream: int, count: int) -> Array:
    """(count, chains). Each use draws its own: a slice of a shared draw is not vectorised."""
    # Compiled together, the two steps would share constants, which XLA then builds into neither.
    fold = jax.vmap(lambda key: jax.random.fold_in(key, number * STREAMS + stream))
    keys = computed_apart(fold, keys)
    return jax.vmap(lambda key: jax.random.bits(key, (count,), jnp.uint32), out_axes=1)(keys)
