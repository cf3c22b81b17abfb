"""Cycles in which each chain picks its units at random, with replacement."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from bmjax.kernels.reference import categorical_sweep
from bmjax.kernels.reference.noise import update_thresholds
from bmjax.kernels.reference.tiling import Tiling
from bmjax.kernels.types import Options, Plan
from bmjax.machine import Layout, Machine, entries, join, matmul
from bmjax.machine.clamps import ClampArray
from bmjax.machine.conversions import dense_weights
from bmjax.machine.sparse import Edges

# A pick fetches as many neighbours as any unit has. If that is more than this, it takes a loop.
WIDEST, CHUNK = 512, 32


class Neighbours(NamedTuple):
    """A sparse machine's rows: unit i has the entries from `bounds[i]` up to `bounds[i + 1]`."""

    weights: Array
    units: Array
    bounds: Array
    fetched: Array  # 0, 1, ..., for the entries that are fetched at once


def prepare(machine: Machine) -> Neighbours | Array:
    if not machine.sparse or machine.layout.unit_table.indices.shape[1] > 1:
        return dense_weights(machine)
    weights, units, others, (size, _) = entries(machine).symmetric()
    order = jnp.argsort(units)
    width = min(len(weights), sum(map(_most_neighbours, machine.edges.values())))
    weights, others = (jnp.pad(array[order], (0, WIDEST)) for array in (weights, others))
    bounds = jnp.cumsum(jnp.bincount(units + 1, length=size + 1))
    return Neighbours(weights, others, bounds, jnp.arange(min(width, WIDEST), dtype=jnp.int32))


def _most_neighbours(edges: Edges) -> int:
    if isinstance(edges.plan, Tiling):
        return max(band.edges.shape[1] for band in edges.plan.bands)
    return len(edges.first if edges.plan is None else edges.plan)


def cycles(
    options: Options, plan: Plan, clamp: ClampArray, states: Array
) -> tuple[Array, Callable, Callable]:
    """The states as the cycles hold them, the function of one cycle, and the way back to states."""
    layout = plan.machine.layout
    units, widest = layout.unit_table.indices.shape

    def one_chain(
        machine: Machine, clamp: ClampArray, key: Array, state: Array, temperature: Array
    ) -> Array:
        arrays = plan.tables, join(layout, machine.params.biases), clamp
        step = _binary(options.update, *arrays) if widest == 1 else _categorical(layout, *arrays)
        bits = jax.random.bits(key, (units, 1 + widest), jnp.uint32)
        # Picks that are uneven (by units / 2³² at most) leave the equilibrium as it is.
        return step(state, (bits[:, 0] % units).astype(jnp.int32), bits[:, 1:], temperature)

    def cycle(keys: Array, states: Array, temperature: Array) -> Array:
        axes = plan.machine_axes, 0 if clamp.ndim == 2 else None, 0, 0, 0
        temperatures = jnp.broadcast_to(temperature, len(keys))
        return jax.vmap(one_chain, axes)(plan.machine, clamp, keys, states, temperatures)

    return states, cycle, lambda states: states


def _binary(update: str, weights: Any, biases: Array, clamp: ClampArray) -> Callable[..., Array]:
    def cycle(state: Array, picks: Array, bits: Array, temperature: Array) -> Array:
        def limits(old: int) -> Array:
            noise = update_thresholds(update, bits[:, 0], temperature, jnp.float32(old))
            return jnp.where(clamp[picks].free, noise, -jnp.inf if old else jnp.inf)

        def one(state: Array, pick: tuple[Array, ...]) -> tuple[Array, None]:
            unit, bias, if_off, if_on = pick
            on = _pull(weights, unit, state) + bias > jnp.where(state[unit] == 1, if_on, if_off)
            return state.at[unit].set(on.astype(state.dtype)), None

        return lax.scan(one, state, (picks, biases[picks], limits(0), limits(1)))[0]

    return cycle


def _pull(weights: Neighbours | Array, unit: Array, state: Array) -> Array:
    """Σ_j w_ij s_j for one unit i."""
    if not isinstance(weights, Neighbours):
        return matmul(weights[unit], state)
    start, stop = weights.bounds[unit], weights.bounds[unit + 1]

    def added(offsets: Array, total: Array) -> Array:
        terms = weights.weights[start + offsets] * state[weights.units[start + offsets]]
        return total + jnp.sum(terms, where=start + offsets < stop)

    if len(weights.fetched) < WIDEST:
        return added(weights.fetched, jnp.float32(0))
    return lax.fori_loop(
        0,
        -((start - stop) // CHUNK),
        lambda number, total: added(number * CHUNK + weights.fetched[:CHUNK], total),
        jnp.float32(0),
    )


def _categorical(
    layout: Layout, weights: Array, biases: Array, clamp: ClampArray
) -> Callable[..., Array]:
    """Gibbs updates, whatever the rule for machines of binary units."""
    table = jax.tree.map(jnp.asarray, layout.unit_table)

    def cycle(state: Array, picks: Array, bits: Array, temperature: Array) -> Array:
        def one(state: Array, pick: tuple[Array, Array]) -> tuple[Array, None]:
            unit, bits = pick
            indices, binary = table.indices[unit], table.binary[unit]
            gaps = matmul(weights[indices], state) + biases[indices]
            free = table.valid[unit] & clamp[indices].free
            noise = categorical_sweep.noise(bits, temperature, binary)
            new = categorical_sweep.chosen(gaps, free, noise, binary)[table.value]
            return jnp.where((table.unit == unit) & clamp.free, new, state), None

        return lax.scan(one, state, (picks, bits))[0]

    return cycle
