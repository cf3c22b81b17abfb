"""The back end in plain JAX, which runs on every device."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from bmjax.kernels.reference import random_order, sequential_order, tiling
from bmjax.kernels.types import Options, Plan, Run
from bmjax.machine import Machine
from bmjax.machine.clamps import ClampArray
from bmjax.machine.energies import energy
from bmjax.randomness import fast_key

ORDERS = {"sequential": sequential_order, "random": random_order}
prepare_graph = tiling.tiling


@partial(jax.jit, static_argnames="order")
def prepare(machine: Machine, order: str) -> Any:
    return ORDERS[order].prepare(machine)


def run(
    options: Options, plan: Plan, keys: Array, states: Array, clamp: ClampArray, temperatures: Array
) -> Run:
    """One device's chains. `states` already have their clamped values."""
    cycles = partial(ORDERS[plan.order].run, options, plan, jax.vmap(fast_key)(keys), clamp)
    if not options.history and not options.keep_best:
        return Run(cycles(states, temperatures, 0))

    def recorded(old: Run, number: Array) -> tuple[Run, Array | None]:
        states = cycles(old.states, temperatures[..., number, None], number)
        new, energies = Run(states), _energies(plan, states)
        if old.best_states is not None and old.best_energies is not None:
            best = jnp.where((energies < old.best_energies)[:, None], states, old.best_states)
            new = Run(states, None, best, jnp.minimum(energies, old.best_energies))
        return new, energies if options.history else None

    worst = jnp.full(len(states), jnp.inf, jnp.float32)
    start = Run(states, None, states, worst) if options.keep_best else Run(states)
    end, history = lax.scan(recorded, start, jnp.arange(temperatures.shape[-1], dtype=jnp.int32))
    return end._replace(history=None if history is None else history.T)


def _energies(plan: Plan, states: Array) -> Array:
    return jax.vmap(energy, (plan.machine_axes, 0))(plan.machine, states)
