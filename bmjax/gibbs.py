"""Cycles of Gibbs updates: written for one chain, and laid out for many under `jax.vmap`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap

from bmjax import categorical_sweep, categories, checks, dense_sweep, random_order
from bmjax.checks import Numbers
from bmjax.clamping import FREE, Known, checked_states, imposed, unit_cells
from bmjax.machine import Layout, Machine, couplings, matmul
from bmjax.randomness import checked_key, fast_key, thresholds

ORDERS = ("sequential", "random")
STREAMS = 16  # of random bits for one group in one cycle


def cycle(
    key: Array,
    machine: Machine,
    state: Numbers,
    temperature: Numbers = 1.0,
    *,
    known: Known | None = None,
    order: str = "sequential",
) -> Array:
    """One cycle of one chain: the state (units,) after as many updates as there are units.

    An update sets a free unit to 1 with probability 1 / (1 + exp(-ΔE / T)). The function composes
    with `jax.jit`, and with `jax.vmap` over any of its arrays, the machine included.
    """
    start, cells = checked_states(machine.layout, state), unit_cells(machine.layout, known)
    if start.ndim != 1 or cells.ndim != 1:
        raise ValueError("cycle takes one chain: use jax.vmap or bmjax.anneal for several")
    temperatures = checks.temperature(temperature, allow_zero=True)[None]
    return run(checked_key(key), machine, start, cells, temperatures, order=order)


@partial(jax.jit, static_argnames=("order", "held", "first"))
def run(
    key: Array,
    machine: Machine,
    state: Array,
    cells: Array,
    temperatures: Array,
    *,
    order: str = "sequential",
    held: tuple[str, ...] = (),
    first: tuple[str, ...] = (),
) -> Array:
    """One chain through one cycle for each temperature.

    `held` names groups that the caller knows to be wholly clamped, so that they cost nothing.
    A sequential cycle updates the groups in `first` before the others.
    """
    if order not in ORDERS:
        raise ValueError(f"order must be one of {ORDERS}, got {order!r}")
    key = fast_key(key)
    machine, temperatures = lax.stop_gradient((machine, temperatures))
    state = lax.stop_gradient(imposed(cells, state))
    if order == "random":
        return random_order.run(key, machine, state, cells, temperatures)
    names = dict.fromkeys((*first, *machine.layout.names("visible", "hidden")))
    moving = tuple(name for name in names if name not in held)
    return _in_sequence(moving)(machine, key, state, cells, temperatures) if moving else state


def run_chains(
    key: Array,
    machine: Machine,
    states: Array | None,
    cells: Array,
    temperatures: Array | np.ndarray,
    **options: Any,
) -> Array:
    """`run` for each row of `cells` with its own key, from `states` or from random states.

    `temperatures` and the machine's biases may have a leading axis of chains.
    """
    if states is None:
        key, start_key = jax.random.split(key)
        states = random_states(start_key, machine.layout, cells)
    one_chain = partial(run, **options)
    biases = {name: 0 if bias.ndim == 2 else None for name, bias in machine.params.biases.items()}
    shared = jax.tree.map(lambda leaf: None, machine)
    axes = shared.with_params(shared.params._replace(biases=biases))
    return jax.vmap(one_chain, in_axes=(0, axes, 0, 0, 0 if temperatures.ndim == 2 else None))(
        jax.random.split(key, len(cells)), machine, states, cells, temperatures
    )


def random_states(key: Array, layout: Layout, cells: Array) -> Array:
    """Every free unit of `cells` at random."""
    return categories.drawn(key, layout.widths, jnp.float32(0), cells)


def _in_sequence(moving: tuple[str, ...]) -> Callable[..., Array]:
    """The one-chain function, whose batching rule puts the chains on the last axis."""

    def plain(machine: Machine, key: Array, *arrays: Array) -> Array:
        return _sweeps(moving, machine, key[None], *(array[:, None] for array in arrays))[:, 0]

    one_chain = custom_vmap(plain)

    @one_chain.def_vmap
    def many_chains(chains: int, batched: list, machine: Machine, *arrays: Array) -> tuple:
        if any(jax.tree.leaves(batched[0].with_params(batched[0].params.weights))):  # not biases
            axes = jax.tree.map(lambda has_axis: 0 if has_axis else None, tuple(batched))
            return jax.vmap(plain, in_axes=axes)(machine, *arrays), True
        keys, states, cells, temperatures = (
            array if has_axis else array[None]
            for array, has_axis in zip(arrays, batched[1:], strict=True)
        )
        keys = jnp.broadcast_to(keys, (chains,))
        states = jnp.broadcast_to(states, (chains, states.shape[1]))
        return _sweeps(moving, machine, keys, states.T, cells.T, temperatures.T).T, True

    return one_chain


def _sweeps(
    moving: tuple[str, ...],
    machine: Machine,
    keys: Array,  # (chains,)
    states: Array,  # (units, chains)
    cells: Array,  # (units, chains or 1)
    temperatures: Array,  # (cycles, chains or 1)
) -> Array:
    layout = machine.layout
    start = {name: states[place] for name, place in layout.places.items()}
    updates = [_group_update(machine, n, moving, start, cells[layout.places[n]]) for n in moving]

    def one_cycle(number: Array, parts: dict[str, Array]) -> dict[str, Array]:
        for k, (name, update) in enumerate(zip(moving, updates, strict=True)):
            draw = partial(_bits, keys, number * len(moving) + k)
            parts = parts | {name: update(parts, draw, temperatures[number])}
        return parts

    # XLA dissolves a loop that it knows to have one turn. It then fuses whatever computes the
    # temperatures into the noise, which is no longer vectorised.
    cycles = lax.optimization_barrier(len(temperatures))
    end = start | lax.fori_loop(0, cycles, one_cycle, {n: start[n] for n in moving})
    return jnp.concatenate([end[name] for name in layout.places])


def _bits(keys: Array, number: Array, stream: int, count: int) -> Array:
    """(count, chains). Each use draws its own: a slice of a shared draw is not vectorised."""

    def draw(key: Array) -> Array:
        key = jax.random.fold_in(key, number * STREAMS + stream)
        return jax.random.bits(key, (count,), jnp.uint32)

    return jax.vmap(draw, out_axes=1)(keys)


def _group_update(
    machine: Machine, name: str, moving: tuple[str, ...], start: dict[str, Array], cells: Array
) -> Callable[..., Array]:
    """Do what is the same in every cycle, and return the function that updates the group."""
    group, links, free = machine.layout.group(name), dict(couplings(machine, name)), cells == FREE
    inner = links.pop(name, None)
    blocks = None if inner is None else dense_sweep.cut(inner)
    steady = machine.params.biases[name].reshape(-1, group.size).T
    steady += sum(matmul(links[n], start[n]) for n in links if n not in moving)

    def update(
        parts: dict[str, Array], draw: Callable[[int, int], Array], temperature: Array
    ) -> Array:
        fields = steady + sum(matmul(links[n], parts[n]) for n in links if n in moving)
        choose, states = categorical_sweep.sweep, parts[name]
        if group.categories:
            return choose(group.categories, inner, states, fields, free, draw, temperature)
        noise = thresholds(draw(0, group.size), temperature)
        noise = jnp.where(free, noise, jnp.where(cells == 1, -jnp.inf, jnp.inf))
        if blocks is None:
            states = (fields > noise).astype(jnp.float32)
        else:
            states = dense_sweep.sweep(blocks, states, fields, noise)
        if not group.codes:
            return states
        return choose(group.codes, inner, states, fields, free, draw, temperature, codes=True)

    return update
