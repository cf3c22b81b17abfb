"""Interchangeable ways to estimate the co-occurrences p⁺ and p⁻ that learning needs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax import checks, schedules
from bmjax.checks import Numbers
from bmjax.clamping import FREE, free_phase, imposed
from bmjax.enumeration import make_plan, planned_log_sums
from bmjax.equilibrium import settle
from bmjax.gibbs import random_states, run_chains
from bmjax.machine import Machine, Params
from bmjax.statistics import Phases, counted, smoothed
from bmjax.training_data import Data

__all__ = ["Estimator", "Phases", "annealed", "exact", "persistent"]


class Estimator(NamedTuple):
    """`init(key, machine, data) -> state`; `step(key, state, machine, data, rows)` gives the new
    state and the `Phases` for the batch of row numbers `rows`. Both are pure, and are compiled.
    """

    init: Callable[[Array, Machine, Data], Any]
    step: Callable[[Array, Any, Machine, Data, Array], tuple[Any, Phases]]


def exact(temperature: float = 1.0) -> Estimator:
    """Both phases by enumeration. No noise, at a cost that doubles with every unit."""
    start = checks.temperature(temperature)

    def step(
        key: Array, temperature: Array, machine: Machine, data: Data, rows: Array
    ) -> tuple[Array, Phases]:
        layout, machine = machine.layout, machine.rescaled(temperature)
        cells, shares = data.batch(key, layout, rows)
        clamped = _enumerated(machine, cells, shares, dict(data.most_free))
        cells = free_phase(layout, cells)
        if not layout.count("input"):
            cells, shares = cells[:1], shares.sum(keepdims=True)
        sizes = layout.sizes | dict.fromkeys(layout.names("input"), 0)
        return temperature, Phases(clamped, _enumerated(machine, cells, shares, sizes), temperature)

    return Estimator(lambda key, machine, data: jnp.asarray(start), step)


def _enumerated(machine: Machine, cells: Array, shares: Array, free: dict[str, int]) -> Params:
    """The co-occurrences are the derivatives of log Z with respect to the weights."""
    plan = make_plan(machine.layout, {name: np.array([count]) for name, count in free.items()})
    return jax.grad(
        lambda params: jnp.sum(shares * planned_log_sums(machine.with_params(params), cells, plan))
    )(machine.params)


def annealed(
    temperatures: Numbers | None = None,
    *,
    repeats: int = 8,
    count_cycles: int = 10,
    order: str = "sequential",
    until_equilibrium: bool = False,
) -> Estimator:
    """The classic procedure: anneal from random states at every step, and count the pairs on.

    Each row is annealed `repeats` times clamped, and as often free. The pairs are counted after
    each of `count_cycles` further cycles at the last temperature, which is the one learned at.

    Args:
        temperatures: One for each cycle; by default 20, from 4 down to 1.
        until_equilibrium: Hold each of `temperatures` until it passes the test of `equilibrate`.
    """
    start = schedules.geometric(4, 1, 20) if temperatures is None else checks.schedule(temperatures)
    if start[-1] == 0:
        raise ValueError("learning needs a last temperature above 0")
    checks.count(repeats, "repeats")
    checks.count(count_cycles, "count_cycles")

    def phase(key: Array, schedule: Array, machine: Machine, cells: Array, shares: Array) -> Params:
        keys = jax.random.split(key, 2 + count_cycles)
        states = random_states(keys[0], cells)
        if until_equilibrium:
            states = settle(keys[1], machine, states, cells, schedule, order=order).states
        else:
            states = run_chains(keys[1], machine, states, cells, schedule, order=order)

        def count(carry: tuple[Array, Params], key: Array) -> tuple[tuple[Array, Params], None]:
            states = run_chains(key, machine, carry[0], cells, schedule[-1:], order=order)
            seen = counted(machine, states, shares)
            return (states, jax.tree.map(jnp.add, carry[1], seen)), None

        nothing = jax.tree.map(jnp.zeros_like, machine.params)
        (_, total), _ = lax.scan(count, (states, nothing), keys[2:])
        return jax.tree.map(lambda leaf: leaf / count_cycles, total)

    def step(
        key: Array, schedule: Array, machine: Machine, data: Data, rows: Array
    ) -> tuple[Array, Phases]:
        keys = jax.random.split(key, 3)
        cells, shares = data.batch(keys[0], machine.layout, jnp.repeat(rows, repeats))
        both = keys[1:], jnp.stack([cells, free_phase(machine.layout, cells)])
        found = lax.map(lambda own: phase(own[0], schedule, machine, own[1], shares), both)
        clamped, free = (jax.tree.map(lambda leaf, i=i: leaf[i], found) for i in range(2))
        return schedule, Phases(clamped, free, schedule[-1])

    return Estimator(lambda key, machine, data: jnp.asarray(start), step)


class _Chains(NamedTuple):
    clamped: Array  # (copies × rows, units that some row leaves free), int8
    free: Array  # (chains, units), or with inputs (copies × rows, units), int8
    temperature: Array


def persistent(
    chains: int = 256, cycles: int = 5, *, temperature: float = 1.0, order: str = "sequential"
) -> Estimator:
    """Chains that carry over from one step to the next, counted by conditional means.

    Every step runs `cycles` cycles of each phase. Each training row keeps a clamped chain of its
    own, or several if a batch has fewer rows than `chains`. In an input-output machine it keeps
    its free chains as well: a chain that met a new input at every step would never settle.
    """
    start = checks.temperature(temperature)
    checks.count(chains, "chains")
    checks.count(cycles, "cycles")

    def copies(data: Data) -> int:
        return max(1, chains // data.batch_size)

    def init(key: Array, machine: Machine, data: Data) -> _Chains:
        layout, kept = machine.layout, copies(data) * len(data.cells)
        means = jnp.pad(data.means, (0, layout.count("hidden")), constant_values=0.5)
        clamped_key, free_key = jax.random.split(key)
        first = _first_kept(machine, data)
        clamped = jax.random.bits(clamped_key, (kept, layout.units - first), jnp.uint8) & 1
        shape = (kept if layout.count("input") else chains, layout.units)
        free = jax.random.bernoulli(free_key, means, shape)
        return _Chains(clamped.astype(jnp.int8), free.astype(jnp.int8), jnp.asarray(start))

    def step(
        key: Array, state: _Chains, machine: Machine, data: Data, rows: Array
    ) -> tuple[_Chains, Phases]:
        layout, machine = machine.layout, machine.rescaled(state.temperature)
        noise_key, clamped_key, free_key = jax.random.split(key, 3)
        unit_temperature = jnp.ones(cycles, jnp.float32)
        own = (rows + len(data.cells) * jnp.arange(copies(data))[:, None]).ravel()
        cells, shares = data.batch(noise_key, layout, own % len(data.cells))

        first = _first_kept(machine, data)
        states = imposed(cells, jnp.pad(state.clamped[own], ((0, 0), (first, 0))))
        if first < layout.units:
            states = run_chains(
                clamped_key, machine, states, cells, unit_temperature, order=order, held=data.held
            )
        clamped = smoothed(machine, states, cells, shares, data.held)
        kept = state.clamped.at[own].set(states[:, first:].astype(jnp.int8), unique_indices=True)

        free_rows: Array | slice = own
        if layout.count("input"):
            cells = free_phase(layout, cells)
        else:
            free_rows, cells = slice(None), jnp.full(state.free.shape, FREE, jnp.int8)
            shares = jnp.full(chains, shares.sum() / chains)
        states = run_chains(
            free_key, machine, state.free[free_rows], cells, unit_temperature, order=order
        )
        free = state.free.at[free_rows].set(states.astype(jnp.int8))
        phases = Phases(clamped, smoothed(machine, states, cells, shares), state.temperature)
        return _Chains(kept, free, state.temperature), phases

    return Estimator(init, step)


def _first_kept(machine: Machine, data: Data) -> int:
    """The first unit that a clamped chain must remember.

    That is none where the rows leave only unlinked hidden units free: conditional means then
    give the clamped phase exactly.
    """
    layout = machine.layout
    loose = tuple(name for name in layout.places if name not in data.held)
    if set(loose) <= set(layout.names("hidden")) and layout.independent(loose):
        return layout.units
    return layout.places[loose[0]].start
