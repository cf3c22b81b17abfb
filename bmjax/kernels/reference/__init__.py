"""The back end in plain JAX, which runs on every device."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from bmjax.kernels.reference import random_order, search_cycles, sequential_order, tiling
from bmjax.kernels.types import Options, Plan, Run
from bmjax.machine import Machine
from bmjax.machine.clamps import ClampArray
from bmjax.machine.energies import energy
from bmjax.randomness import fast_key

ORDERS = {"sequential": sequential_order, "random": random_order}
prepare_graph, prepare_search = tiling.tiling, search_cycles.prepare


@partial(jax.jit, static_argnames="order")
def prepare(machine: Machine, order: str) -> Plan:
    return Plan(machine, ORDERS[order].prepare(lax.stop_gradient(machine)), order)


def run(
    options: Options,
    plan: Plan,
    keys: Array,
    states: Array,
    clamp: ClampArray,
    temperatures: Array,
    repeats: Array | None,
) -> Run:
    """One device's chains. `states` already have their clamped values."""
    keys = jax.vmap(fast_key)(keys)
    if plan.order == "search":
        search = partial(search_cycles.stage, plan, keys, repeats)
        return _recorded(options, search, states, temperatures)
    cycles = partial(ORDERS[plan.order].run, options, lax.stop_gradient(plan), keys, clamp)
    if repeats is None and not options.history and not options.keep_best:
        return Run(cycles(states, temperatures, 0))

    def stage(states: Array, temperature: Array, number: Array) -> tuple[Array, Array]:
        def cycle(done: Array, states: Array) -> Array:
            return cycles(states, temperature[..., None], done)

        if repeats is None:
            states = cycle(number, states)
        else:
            states = lax.fori_loop(number * repeats, (number + 1) * repeats, cycle, states)
        return states, jax.vmap(energy, (plan.machine_axes, 0))(plan.machine, states)

    return _recorded(options, stage, states, temperatures)


def _recorded(options: Options, stage: Callable, states: Array, temperatures: Array) -> Run:
    """Run a `stage` for each temperature. It gives the new states and their energies."""

    def step(old: Run, number: Array) -> tuple[Run, Array | None]:
        states, energies = stage(old.states, temperatures[..., number], number)
        new = Run(states)
        if old.best_states is not None and old.best_energies is not None:
            best = jnp.where((energies < old.best_energies)[:, None], states, old.best_states)
            new = Run(states, None, best, jnp.minimum(energies, old.best_energies))
        return new, energies if options.history else None

    worst = jnp.full(len(states), jnp.inf, jnp.float32)
    start = Run(states, None, states, worst) if options.keep_best else Run(states)
    end, history = lax.scan(step, start, jnp.arange(temperatures.shape[-1], dtype=jnp.int32))
    return end._replace(history=None if history is None else history.T)
