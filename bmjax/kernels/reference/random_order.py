"""Random-scan cycles, in which each chain picks its units at random, with replacement."""

from collections.abc import Callable
from functools import partial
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

# Every pick fetches as many neighbours as the largest degree. From this degree on that would waste
# too much, so a pick loops over its unit's neighbours, a chunk at a time.
MAX_FETCHED_AT_ONCE, CHUNK_SIZE = 512, 32


class Neighbours(NamedTuple):
    """Compressed sparse rows: unit i has the entries from `bounds[i]` up to `bounds[i + 1]`."""

    weights: Array
    units: Array
    bounds: Array
    fetched: Array  # The offsets 0, 1, ... of the entries that are fetched at once.


def prepare(machine: Machine) -> Neighbours | Array:
    """The weights as sparse rows for a sparse machine, and else as a matrix."""
    if not machine.sparse:
        return dense_weights(machine)
    weights, units, others, (size, _) = entries(machine).symmetric()
    order = jnp.argsort(units)
    width = min(len(weights), sum(map(_max_degree, machine.edges.values())))
    padding = 0, MAX_FETCHED_AT_ONCE  # The last unit's fetch may run past the end.
    weights, others = jnp.pad(weights[order], padding), jnp.pad(others[order], padding)
    bounds = jnp.cumsum(jnp.bincount(units + 1, length=size + 1))
    fetched = jnp.arange(min(width, MAX_FETCHED_AT_ONCE), dtype=jnp.int32)
    return Neighbours(weights, others, bounds, fetched)


def _max_degree(edges: Edges) -> int:
    if isinstance(edges.plan, Tiling):
        return max(band.edges.shape[1] for band in edges.plan.bands)
    return len(edges.first if edges.plan is None else edges.plan)


def cycles(
    options: Options, plan: Plan, clamp: ClampArray, states: Array
) -> tuple[Array, Callable, Callable]:
    """The three parts that `run_chains` asks for. The working states are the states themselves."""
    layout = plan.machine.layout
    units, widest = layout.unit_table.indices.shape

    def one_chain(
        machine: Machine, clamp: ClampArray, key: Array, state: Array, temperature: Array
    ) -> Array:
        arrays = plan.tables, join(layout, machine.params.biases), clamp
        if widest == 1:
            step = _binary_cycle(options.update, *arrays)
        else:
            step = _categorical_cycle(layout, *arrays)
        bits = jax.random.bits(key, (units, 1 + widest), jnp.uint32)
        # The picks are uneven by units / 2³² at most, which does not change the equilibrium.
        return step(state, (bits[:, 0] % units).astype(jnp.int32), bits[:, 1:], temperature)

    return states, over_chains(one_chain, plan, clamp), lambda states: states


def over_chains(one_chain: Callable, plan: Plan, clamp: ClampArray) -> Callable:
    """A cycle of all chains, from `one_chain(machine, clamp, key, state, temperature)`."""

    def cycle(keys: Array, states: Array, temperature: Array) -> Array:
        axes = plan.machine_axes, 0 if clamp.ndim == 2 else None, 0, 0, 0
        temperatures = jnp.broadcast_to(temperature, len(keys))
        return jax.vmap(one_chain, axes)(plan.machine, clamp, keys, states, temperatures)

    return cycle


def _binary_cycle(
    update: str, weights: Any, biases: Array, clamp: ClampArray
) -> Callable[..., Array]:
    """One chain's cycle if all its units are binary."""

    def cycle(state: Array, picks: Array, bits: Array, temperature: Array) -> Array:
        def thresholds(old: int) -> Array:
            """Each pick's threshold if its unit is `old` by then. A clamped unit's is infinite."""
            noise = update_thresholds(update, bits[:, 0], temperature, jnp.float32(old))
            return jnp.where(clamp[picks].free, noise, -jnp.inf if old else jnp.inf)

        def update_unit(state: Array, pick: tuple[Array, ...]) -> tuple[Array, None]:
            unit, bias, if_off, if_on = pick
            local_field = neighbour_sum(weights, unit, state) + bias
            is_on = local_field > jnp.where(state[unit] == 1, if_on, if_off)
            return state.at[unit].set(is_on.astype(state.dtype)), None

        return lax.scan(update_unit, state, (picks, biases[picks], thresholds(0), thresholds(1)))[0]

    return cycle


def neighbour_sum(weights: Neighbours | Array, unit: Array, state: Array) -> Array:
    """Σ_j w_ij s_j for one unit i."""
    if not isinstance(weights, Neighbours):
        return matmul(weights[unit], state)
    start, stop = weights.bounds[unit], weights.bounds[unit + 1]

    def add_terms(offsets: Array, total: Array) -> Array:
        terms = weights.weights[start + offsets] * state[weights.units[start + offsets]]
        return total + jnp.sum(terms, where=start + offsets < stop)

    if len(weights.fetched) < MAX_FETCHED_AT_ONCE:
        return add_terms(weights.fetched, jnp.float32(0))

    def add_chunk(number: Array, total: Array) -> Array:
        return add_terms(number * CHUNK_SIZE + weights.fetched[:CHUNK_SIZE], total)

    chunk_count = -((start - stop) // CHUNK_SIZE)  # The division rounds up.
    return lax.fori_loop(0, chunk_count, add_chunk, jnp.float32(0))


def _categorical_cycle(
    layout: Layout, weights: Neighbours | Array, biases: Array, clamp: ClampArray
) -> Callable[..., Array]:
    """One chain's cycle if some units are categorical. All its updates are Gibbs updates."""
    table = jax.tree.map(jnp.asarray, layout.unit_table)
    size, widest = layout.state_size, table.indices.shape[1]

    def cycle(state: Array, picks: Array, bits: Array, temperature: Array) -> Array:
        def update_unit(state: Array, pick: tuple[Array, Array]) -> tuple[Array, None]:
            unit, bits = pick
            indices, binary = table.indices[unit], table.binary[unit]
            neighbour_sums = jax.vmap(neighbour_sum, (None, 0, None))(weights, indices, state)
            local_fields = neighbour_sums + biases[indices]
            free = table.valid[unit] & clamp[indices].free
            noise = categorical_sweep.noise(bits, temperature, binary)
            drawn = categorical_sweep.draw_entries(local_fields, free, noise, binary)
            # Only a window around the unit is written, so a pick's cost is not that of the state.
            start = jnp.minimum(indices[0], size - widest)
            window = partial(lax.dynamic_slice_in_dim, start_index=start, slice_size=widest)
            moves = (window(table.unit) == unit) & window(clamp.free)
            new = jnp.where(moves, drawn[window(table.value)], window(state))
            return lax.dynamic_update_slice_in_dim(state, new, start, 0), None

        return lax.scan(update_unit, state, (picks, bits))[0]

    return cycle
