"""The clamped and the free phases that the sampled estimators are made of. All work at T = 1."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bmjax import checks, schedules
from bmjax.estimators.statistics import counted, smoothed
from bmjax.estimators.training_data import Data, with_hidden
from bmjax.machine import Machine, Params, categories, join, split
from bmjax.machine.clamps import FREE, free_phase
from bmjax.machine.energies import group_gaps
from bmjax.sampling import mean_field, tempering
from bmjax.sampling.chains import random_states, run_chains


class Batch(NamedTuple):
    """A step's rows. Each may come in several copies, which have a number and chains each."""

    numbers: Array
    cells: Array
    shares: Array
    held: tuple[str, ...]
    states: Array  # the cells, and in the free phase what the clamped phase made of them


class Phase(NamedTuple):
    """`init` takes a key, the machine, the data and the number of row copies. `step` takes a key,
    the phase's state, the machine and a `Batch`, and gives its state, its chains and their counts.
    """

    init: Callable[[Array, Machine, Data, int], Any]
    step: Callable[[Array, Any, Machine, Batch], tuple[Any, Array, Params]]


def _stateless(key: Array, machine: Machine, data: Data, count: int) -> None:
    return None


def sampled(cycles: int, order: str) -> Phase:
    """Each copy of a row keeps a clamped chain."""
    temperatures = schedules.constant(1, cycles)

    def init(key: Array, machine: Machine, data: Data, count: int) -> Array:
        first = _first_kept(machine, data.held)
        start = random_states(
            key, machine.layout, jnp.full((data.batch_size, machine.layout.units), FREE)
        )
        return jnp.resize(start[:, first:].astype(jnp.int8), (count, machine.layout.units - first))

    def step(
        key: Array, kept: Array, machine: Machine, batch: Batch
    ) -> tuple[Array, Array, Params]:
        first, states = _first_kept(machine, batch.held), batch.states
        if first < machine.layout.units:
            states = jnp.pad(kept[batch.numbers], ((0, 0), (first, 0)))
            states = run_chains(
                key, machine, states, batch.cells, temperatures, order=order, held=batch.held
            )
            kept = kept.at[batch.numbers].set(
                states[:, first:].astype(jnp.int8), unique_indices=True
            )
        return (
            kept,
            states,
            smoothed(machine, split(machine.layout, states), batch.cells, batch.shares, batch.held),
        )

    return Phase(init, step)


def _first_kept(machine: Machine, held: tuple[str, ...]) -> int:
    """The first unit that a clamped chain must remember.

    That is none where the rows leave only unlinked hidden units free: conditional means then
    give the clamped phase exactly.
    """
    layout = machine.layout
    loose = tuple(name for name in layout.places if name not in held)
    if set(loose) <= set(layout.names("hidden")) and layout.independent(loose):
        return layout.units
    return layout.places[loose[0]].start


def averaged(iterations: int) -> Phase:
    """The mean-field clamped phase."""
    checks.count(iterations, "iterations")

    def step(key: Array, _: None, machine: Machine, batch: Batch) -> tuple[None, Array, Params]:
        means = mean_field.means(machine, batch.cells, iterations, batch.held)
        return None, means, counted(machine, means, batch.shares)

    return Phase(_stateless, step)


def restarted(cycles: int) -> Phase:
    """Free chains that start at the clamped ones, with the hidden units drawn first."""
    temperatures = schedules.constant(1, cycles)

    def step(key: Array, _: None, machine: Machine, batch: Batch) -> tuple[None, Array, Params]:
        cells, hidden = free_phase(machine.layout, batch.cells), machine.layout.names("hidden")
        states = run_chains(key, machine, batch.states, cells, temperatures, first=hidden)
        return None, states, smoothed(machine, split(machine.layout, states), cells, batch.shares)

    return Phase(_stateless, step)


def carried(chains: int, cycles: int, order: str) -> Phase:
    """Free chains that carry over from step to step."""
    temperatures = schedules.constant(1, cycles)

    def init(key: Array, machine: Machine, data: Data, count: int) -> Array:
        return _like_the_data(
            key, machine, data, count if machine.layout.count("input") else chains
        )

    def step(
        key: Array, kept: Array, machine: Machine, batch: Batch
    ) -> tuple[Array, Array, Params]:
        own, cells, shares = _free_chains(machine, batch, chains)
        layout, hidden = machine.layout, machine.layout.names("hidden")
        # In a single cycle, unlinked hidden units are drawn from the gaps that counting needs too.
        single = cycles == 1 and order == "sequential"
        held = hidden if single and layout.independent(hidden) else ()
        states = run_chains(key, machine, kept[own], cells, temperatures, order=order, held=held)
        parts, clamps = split(layout, states), split(layout, cells)
        for number, name in enumerate(held):
            gaps, widths = group_gaps(machine, name, parts), layout.group(name).widths
            parts[name] = categories.drawn(
                jax.random.fold_in(key, number), widths, gaps, clamps[name]
            )
        counts = smoothed(machine, parts, cells, shares)
        states = join(layout, parts)
        return kept.at[own].set(states.astype(jnp.int8)), states, counts

    return Phase(init, step)


def tempered(chains: int, cycles: int, first: tempering.Ladder, order: str) -> Phase:
    """Free chains that carry over, each with a copy on every rung of a ladder that adapts."""
    checks.count(cycles, "cycles")

    def init(key: Array, machine: Machine, data: Data, count: int) -> tuple:
        states = _like_the_data(
            key, machine, data, count if machine.layout.count("input") else chains
        )
        return jnp.repeat(states[:, None], len(first.betas), axis=1), first

    def step(
        key: Array, state: tuple, machine: Machine, batch: Batch
    ) -> tuple[tuple, Array, Params]:
        (kept, ladder), (own, cells, shares) = state, _free_chains(machine, batch, chains)
        states, rates = tempering.exchange(key, machine, kept[own], cells, ladder, cycles, order)
        state = (
            kept.at[own].set(states.astype(jnp.int8)),
            ladder.adapted(rates).stretched(first.betas[0]),
        )
        cold = states[:, -1]
        return state, cold, smoothed(machine, split(machine.layout, cold), cells, shares)

    return Phase(init, step)


def _like_the_data(key: Array, machine: Machine, data: Data, count: int) -> Array:
    layout = machine.layout
    gaps = categories.log_odds(layout.widths, with_hidden(layout, data.means))
    return categories.drawn(key, layout.widths, gaps, jnp.full((count, layout.units), FREE)).astype(
        jnp.int8
    )


def _free_chains(machine: Machine, batch: Batch, chains: int) -> tuple[Array | slice, Array, Array]:
    """Which chains run, their cells and their shares.

    With inputs, each row has its own: a chain that met a new input at every step would never
    settle.
    """
    if machine.layout.count("input"):
        return batch.numbers, free_phase(machine.layout, batch.cells), batch.shares
    cells = jnp.full((chains, machine.layout.units), FREE, jnp.int8)
    return slice(None), cells, jnp.full(chains, batch.shares.sum() / chains)
