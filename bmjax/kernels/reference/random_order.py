"""Updates of one chain that picks its units at random, with replacement."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from bmjax.kernels.reference import categorical_sweep
from bmjax.machine import Machine, entries, join, matmul
from bmjax.machine.clamps import ClampArray
from bmjax.machine.conversions import to_dense
from bmjax.randomness import update_thresholds

CHUNK = 8  # neighbours that a sparse machine fetches at once


def run(
    update: str,
    machine: Machine,
    key: Array,
    state: Array,
    clamp: ClampArray,
    temperatures: Array,
    done: Array,
) -> Array:
    units, widest = machine.layout.unit_table.indices.shape
    step = _binary(update, machine, clamp) if widest == 1 else _categorical(machine, clamp)

    def one_cycle(number: Array, state: Array) -> Array:
        own_key = jax.random.fold_in(key, done + number)
        bits = jax.random.bits(own_key, (units, 1 + widest), jnp.uint32)
        # An uneven chance of being picked (by units / 2³² at most) leaves the equilibrium as it is.
        picks = (bits[:, 0] % units).astype(jnp.int32)
        return step(state, picks, bits[:, 1:], temperatures[number])

    return lax.fori_loop(0, len(temperatures), one_cycle, state)


def _binary(update: str, machine: Machine, clamp: ClampArray) -> Callable[..., Array]:
    neighbours = _sparse_sum(machine) if machine.sparse else _dense_sum(machine)
    biases = join(machine.layout, machine.params.biases)

    def cycle(state: Array, picks: Array, bits: Array, temperature: Array) -> Array:
        def limits(old: int) -> Array:
            noise = update_thresholds(update, bits[:, 0], temperature, jnp.float32(old))
            return jnp.where(clamp[picks].free, noise, -jnp.inf if old else jnp.inf)

        def one(state: Array, pick: tuple[Array, ...]) -> tuple[Array, None]:
            unit, bias, if_off, if_on = pick
            on = neighbours(unit, state) + bias > jnp.where(state[unit] == 1, if_on, if_off)
            return state.at[unit].set(on.astype(state.dtype)), None

        return lax.scan(one, state, (picks, biases[picks], limits(0), limits(1)))[0]

    return cycle


def _dense_sum(machine: Machine) -> Callable[[Array, Array], Array]:
    weights, _ = to_dense(machine)
    return lambda unit, state: matmul(weights[unit], state)


def _sparse_sum(machine: Machine) -> Callable[[Array, Array], Array]:
    weights, units, others, (size, _) = entries(machine).symmetric()
    order = jnp.argsort(units)
    weights, others = (jnp.pad(array[order], (0, CHUNK)) for array in (weights, others))
    bounds = jnp.cumsum(jnp.bincount(units + 1, length=size + 1))

    def total(unit: Array, state: Array) -> Array:
        start, stop = bounds[unit], bounds[unit + 1]

        def added(number: Array, total: Array) -> Array:
            own = start + number * CHUNK + jnp.arange(CHUNK)
            return total + jnp.sum(weights[own] * state[others[own]], where=own < stop)

        return lax.fori_loop(0, -((start - stop) // CHUNK), added, jnp.float32(0))

    return total


def _categorical(machine: Machine, clamp: ClampArray) -> Callable[..., Array]:
    """Gibbs updates, whatever the rule for machines of binary units."""
    weights, biases = to_dense(machine)
    table = jax.tree.map(jnp.asarray, machine.layout.unit_table)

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
