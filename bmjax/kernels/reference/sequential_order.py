"""Cycles that take the groups in turn, each as its links allow. Chains are on the last axis."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import Array, lax

from bmjax.kernels.reference import categorical_sweep, dense_sweep, sparse_sweep
from bmjax.kernels.reference.sparse_sweep import rows_at
from bmjax.machine import Link, Machine, blocks, couplings, matmul
from bmjax.machine.clamps import ClampArray
from bmjax.machine.tiling import Tiling
from bmjax.randomness import computed_apart, computed_once, doubled, update_thresholds

STREAMS = 16  # of random bits for one group in one cycle
DOUBLING = 64  # from this many units, half of their words are made from the other half

Draw = Callable[[int, int], Array]  # from a stream and a count to bits (count, chains)


class _Order(NamedTuple):
    """The order in which a group's rows are kept during the cycles: its tiling's, or their own."""

    units: Array | slice = slice(None)
    slots: Array | slice = slice(None)


def run(
    update: str,
    moving: tuple[str, ...],
    machine: Machine,
    keys: Array,  # (chains,)
    states: Array,  # (units, chains)
    clamp: ClampArray,  # (units, chains or 1)
    temperatures: Array,  # (cycles, chains or 1)
    done: Array,  # the cycles that these keys have already made
) -> Array:
    slices = machine.layout.slices
    orders = {name: _order(machine, name) for name in moving}
    start = {name: states[part] for name, part in slices.items()}
    fields = {name: _fields(machine, name, orders, start) for name in moving}
    sweeps = {n: _sweep(update, machine, n, clamp[slices[n]][orders[n].units]) for n in moving}

    def one_cycle(number: Array, parts: dict[str, Array]) -> dict[str, Array]:
        for k, name in enumerate(moving):
            draw = partial(_bits, keys, (done + number) * len(moving) + k)
            new = sweeps[name](parts[name], fields[name](parts), draw, temperatures[number])
            parts = parts | {name: new}
        return parts

    # XLA dissolves a loop that it knows to have one turn. It then fuses whatever computes the
    # temperatures into the noise, which is no longer vectorised.
    cycles = lax.optimization_barrier(1) if len(temperatures) == 1 else len(temperatures)
    parts = lax.fori_loop(0, cycles, one_cycle, {n: start[n][orders[n].units] for n in moving})
    end = start | {name: parts[name][orders[name].slots] for name in moving}
    return jnp.concatenate([end[name] for name in slices])


def _order(machine: Machine, name: str) -> _Order:
    edges = machine.edges.get(f"{name}:{name}")
    return _Order(*edges.tiling[:2]) if edges and edges.tiling else _Order()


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
    update: str, machine: Machine, name: str, clamp: ClampArray
) -> Callable[[Array, Array, Draw, Array], Array]:
    """The function that takes a group's states, fields, bits and temperature to its new states."""
    group, free = machine.layout.group(name), clamp.free
    binary = None if group.categories else _binary_sweep(machine, name)

    def sweep(states: Array, fields: Array, draw: Draw, temperature: Array) -> Array:
        if binary:
            noise = update_thresholds(update, _unit_bits(draw, len(states)), temperature, states)
            noise = jnp.where(free, noise, jnp.where(clamp.on, -jnp.inf, jnp.inf))
            states = binary(states, fields, noise)
        if unit_sizes := group.categories or group.codes:
            inner = cast(Array | None, dict(couplings(machine, name)).get(name))
            return categorical_sweep.sweep(
                unit_sizes, inner, states, fields, free, draw, temperature, codes=bool(group.codes)
            )
        return states

    return sweep


def _binary_sweep(machine: Machine, name: str) -> Callable[[Array, Array, Array], Array]:
    """The function that sets each unit in turn to whether its gap exceeds its threshold."""
    inner = dict(blocks(machine)).get(Link(name, name))
    if inner is None:
        return lambda states, fields, noise: (fields > noise).astype(jnp.float32)
    if isinstance(inner, Array):
        return partial(dense_sweep.sweep, dense_sweep.cut(inner))
    link = f"{name}:{name}"
    bands = sparse_sweep.cut(cast(Tiling, machine.edges[link].tiling), machine.params.weights[link])

    def sweep(states: Array, fields: Array, noise: Array) -> Array:
        def decide(slot: Array, sums: Array, old: Array) -> Array:
            return sums + rows_at(fields, slot, sums) > rows_at(noise, slot, sums)

        return sparse_sweep.sweep(bands, states, decide)

    return sweep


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
