"""Cycles of Gibbs updates: written for one chain, and laid out for many under `jax.vmap`."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

from bmjax import checks, dense_sweep
from bmjax.checks import Numbers
from bmjax.clamping import FREE, Known, checked_states, imposed, unit_cells
from bmjax.conversions import to_dense
from bmjax.machine import Machine, couplings, matmul
from bmjax.randomness import checked_key, fast_key, thresholds

ORDERS = ("sequential", "random")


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


@partial(jax.jit, static_argnames=("order", "held"))
def run(
    key: Array,
    machine: Machine,
    state: Array,
    cells: Array,
    temperatures: Array,
    *,
    order: str = "sequential",
    held: tuple[str, ...] = (),
) -> Array:
    """One chain through one cycle for each temperature.

    `held` names groups that the caller knows to be wholly clamped, so that they cost nothing.
    """
    if order not in ORDERS:
        raise ValueError(f"order must be one of {ORDERS}, got {order!r}")
    key = fast_key(key)
    machine, temperatures = lax.stop_gradient((machine, temperatures))
    state = lax.stop_gradient(imposed(cells, state))
    if order == "random":
        return _in_random_order(key, machine, state, cells, temperatures)
    moving = tuple(n for n in machine.layout.names("visible", "hidden") if n not in held)
    return _in_sequence(moving)(machine, key, state, cells, temperatures) if moving else state


def run_chains(
    key: Array,
    machine: Machine,
    states: Array | None,
    cells: Array,
    temperatures: Array,
    *,
    order: str = "sequential",
    held: tuple[str, ...] = (),
) -> Array:
    """`run` for each row of `cells` with its own key, from `states` or from random states."""
    if states is None:
        key, start_key = jax.random.split(key)
        states = random_states(start_key, cells)
    one_chain = partial(run, order=order, held=held)
    return jax.vmap(one_chain, in_axes=(0, None, 0, 0, None))(
        jax.random.split(key, len(cells)), machine, states, cells, temperatures
    )


def random_states(key: Array, cells: Array) -> Array:
    """Fair coins for the free units of `cells`."""
    return imposed(cells, jax.random.bits(key, cells.shape, jnp.uint32) & 1)


def _in_random_order(
    key: Array, machine: Machine, state: Array, cells: Array, temperatures: Array
) -> Array:
    weights, biases = to_dense(machine)
    units = jnp.arange(len(state))

    def update(state: Array, pick: tuple[Array, Array]) -> tuple[Array, None]:
        unit, threshold = pick
        on = jnp.sum(weights[unit] * state) + biases[unit] > threshold
        return jnp.where((units == unit) & (cells == FREE), on, state), None

    def one_cycle(number: Array, state: Array) -> Array:
        picks, bits = jax.random.bits(jax.random.fold_in(key, number), (2, len(state)), jnp.uint32)
        # An uneven chance of being picked (by units / 2³² at most) leaves the equilibrium as it is.
        picks = (picks % len(state)).astype(jnp.int32)
        return lax.scan(update, state, (picks, thresholds(bits, temperatures[number])))[0]

    return lax.fori_loop(0, len(temperatures), one_cycle, state)


def _in_sequence(moving: tuple[str, ...]) -> Callable[..., Array]:
    """The one-chain function, whose batching rule puts the chains on the last axis."""

    def plain(machine: Machine, key: Array, *arrays: Array) -> Array:
        return _sweeps(moving, machine, key[None], *(array[:, None] for array in arrays))[:, 0]

    one_chain = custom_vmap(plain)

    @one_chain.def_vmap
    def many_chains(chains: int, batched: list, machine: Machine, *arrays: Array) -> tuple:
        if any(jax.tree.leaves(batched[0])):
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
    places = machine.layout.places
    start = {name: states[place] for name, place in places.items()}
    updates = {name: _group_update(machine, name, moving, start) for name in moving}
    first = places[moving[0]].start
    cells = cells[first : places[moving[-1]].stop]

    def one_cycle(number: Array, parts: dict[str, Array]) -> dict[str, Array]:
        def draw(key: Array) -> Array:
            return jax.random.bits(jax.random.fold_in(key, number), (len(cells),), jnp.uint32)

        noise = thresholds(jax.vmap(draw, out_axes=1)(keys), temperatures[number])
        noise = jnp.where(cells == FREE, noise, jnp.where(cells == 1, -jnp.inf, jnp.inf))
        for name, update in updates.items():
            own = noise[places[name].start - first : places[name].stop - first]
            parts = parts | {name: update(parts, own)}
        return parts

    end = start | lax.fori_loop(0, len(temperatures), one_cycle, {n: start[n] for n in moving})
    return jnp.concatenate([end[name] for name in places])


def _group_update(
    machine: Machine, name: str, moving: tuple[str, ...], start: dict[str, Array]
) -> Callable[[dict[str, Array], Array], Array]:
    """Do what is the same in every cycle, and return the function that updates the group."""
    links = dict(couplings(machine, name))
    blocks = dense_sweep.cut(links.pop(name)) if name in links else None
    steady = machine.params.biases[name][:, None]
    steady += sum(matmul(links[n], start[n]) for n in links if n not in moving)

    def update(parts: dict[str, Array], noise: Array) -> Array:
        fields = steady + sum(matmul(links[n], parts[n]) for n in links if n in moving)
        if blocks is None:
            return (fields > noise).astype(jnp.float32)
        return dense_sweep.sweep(blocks, parts[name], fields, noise)

    return update
