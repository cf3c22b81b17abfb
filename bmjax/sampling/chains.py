"""Cycles of updates: written for one chain, and laid out for many under `jax.vmap`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap

from bmjax import checks, devices
from bmjax.checks import Numbers
from bmjax.kernels.reference import random_order, sequential_order
from bmjax.machine import Layout, Machine, precision
from bmjax.machine.clamps import ClampArray, Known
from bmjax.machine.known import checked_states, state_clamp
from bmjax.randomness import checked_key, fast_key

ORDERS = ("sequential", "random")
UPDATES = ("gibbs", "metropolis")


def cycle(
    key: Array,
    machine: Machine,
    state: Numbers,
    temperature: Numbers = 1.0,
    *,
    known: Known | None = None,
    order: str = "sequential",
    update: str = "gibbs",
) -> Array:
    """One cycle of one chain: the state (units,) after as many updates as there are units.

    A Gibbs update sets a free unit to 1 with probability 1 / (1 + exp(-ΔE / T)). The function
    composes with `jax.jit`, and with `jax.vmap` over any of its arrays, the machine included.
    """
    machine = precision.narrowed(machine)
    start, clamp = checked_states(machine.layout, state), state_clamp(machine.layout, known)
    if start.ndim != 1 or clamp.ndim != 1:
        raise ValueError("cycle takes one chain: use jax.vmap or bmjax.anneal for several")
    temperatures = checks.temperature(temperature, allow_zero=True)[None]
    return run(checked_key(key), machine, start, clamp, temperatures, order=order, update=update)


@partial(jax.jit, static_argnames=("order", "update", "held", "first"))
def run(
    key: Array,
    machine: Machine,
    state: Array,
    clamp: ClampArray,
    temperatures: Array,
    *,
    order: str = "sequential",
    update: str = "gibbs",
    held: tuple[str, ...] = (),
    first: tuple[str, ...] = (),
    done: Array | int = 0,
) -> Array:
    """One chain through one cycle for each temperature.

    `held` names groups that the caller knows to be wholly clamped, so that they cost nothing.
    A sequential cycle updates the groups in `first` before the others. With the number
    of cycles already `done` under this key, a run in pieces draws what one whole run would.
    """
    if order not in ORDERS:
        raise ValueError(f"order must be one of {ORDERS}, got {order!r}")
    if update not in UPDATES:
        raise ValueError(f"update must be one of {UPDATES}, got {update!r}")
    key = fast_key(key)
    machine, temperatures = lax.stop_gradient((machine, temperatures))
    state = lax.stop_gradient(clamp.imposed(state))
    arrays = key, state, clamp, temperatures, jnp.int32(done)
    if order == "random":
        return random_order.run(update, machine, *arrays)
    names = dict.fromkeys((*first, *machine.layout.names("visible", "hidden")))
    moving = tuple(name for name in names if name not in held)
    if not moving:
        return state
    sweeps = partial(sequential_order.run, update, moving)
    return _one_chain(sweeps)(machine, *arrays)


def run_chains(
    key: Array,
    machine: Machine,
    states: Array | None,
    clamp: ClampArray,
    temperatures: Array | np.ndarray,
    **options: Any,
) -> Array:
    """`run` for each row of `clamp` with its own key, from `states` or from random states.

    `temperatures` and the machine's biases may have a leading axis of chains.
    """
    if states is None:
        key, start_key = jax.random.split(key)
        states = random_states(start_key, machine.layout, clamp)
    one_chain = partial(run, **options)
    biases = {name: 0 if bias.ndim == 2 else None for name, bias in machine.params.biases.items()}
    shared = jax.tree.map(lambda leaf: None, machine)
    axes = shared.with_params(shared.params._replace(biases=biases))
    return devices.mapped(one_chain, (0, axes, 0, 0, 0 if temperatures.ndim == 2 else None))(
        jax.random.split(key, len(clamp)), machine, states, clamp, temperatures
    )


def random_states(key: Array, layout: Layout, clamp: ClampArray) -> Array:
    """Every free unit of `clamp` at random."""
    return layout.conditional().sample(key, jnp.zeros(layout.state_size, jnp.float32), clamp)


def _one_chain(sweeps: Callable[..., Array]) -> Callable[..., Array]:
    """The one-chain function, whose batching rule puts the chains on the last axis."""

    def plain(machine: Machine, key: Array, *arrays: Array) -> Array:
        columns = jax.tree.map(lambda array: array[:, None], arrays[:-1])
        return sweeps(machine, key[None], *columns, arrays[-1])[:, 0]

    one_chain = custom_vmap(plain)

    @one_chain.def_vmap
    def many_chains(chains: int, batched: list, machine: Machine, *arrays: Array) -> tuple:
        if any(jax.tree.leaves(batched[0].with_params(batched[0].params.weights))):  # not biases
            axes = jax.tree.map(lambda has_axis: 0 if has_axis else None, tuple(batched))
            return jax.vmap(plain, in_axes=axes)(machine, *arrays), True
        keys, states, clamp, temperatures = jax.tree.map(
            lambda array, has_axis: array if has_axis else array[None],
            arrays[:-1],
            tuple(batched[1:-1]),
        )
        keys = jnp.broadcast_to(keys, (chains,))
        states = jnp.broadcast_to(states, (chains, states.shape[1]))
        columns = jax.tree.map(jnp.transpose, (states, clamp, temperatures))
        return sweeps(machine, keys, *columns, arrays[-1]).T, True

    return one_chain
