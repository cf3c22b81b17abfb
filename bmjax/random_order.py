"""Gibbs updates of one chain that picks its units at random, with replacement."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from bmjax import categorical_sweep
from bmjax.categories import FREE, slots
from bmjax.conversions import to_dense
from bmjax.machine import Machine, matmul
from bmjax.randomness import thresholds


def run(key: Array, machine: Machine, state: Array, cells: Array, temperatures: Array) -> Array:
    weights, biases = to_dense(machine)
    table = jax.tree.map(jnp.asarray, slots(machine.layout.widths))
    units, widest = table.places.shape

    def update(state: Array, pick: tuple[Array, Array, Array]) -> tuple[Array, None]:
        unit, bits, temperature = pick
        if widest == 1:
            new = jnp.sum(weights[unit] * state) + biases[unit] > thresholds(bits, temperature)
        else:
            places, binary = table.places[unit], table.binary[unit]
            gaps = matmul(weights[places], state) + biases[places]
            free = table.real[unit] & (cells[places] == FREE)
            noise = categorical_sweep.noise(bits, temperature, binary)
            new = categorical_sweep.chosen(gaps, free, noise, binary)[table.value]
        return jnp.where((table.unit == unit) & (cells == FREE), new, state), None

    def one_cycle(number: Array, state: Array) -> Array:
        bits = jax.random.bits(jax.random.fold_in(key, number), (units, 1 + widest), jnp.uint32)
        # An uneven chance of being picked (by units / 2³² at most) leaves the equilibrium as it is.
        picks = (bits[:, 0] % units).astype(jnp.int32)
        return lax.scan(update, state, (picks, bits[:, 1:], jnp.full(units, temperatures[number])))[
            0
        ]

    return lax.fori_loop(0, len(temperatures), one_cycle, state)
