"""The clamped and the free phases that the sampled estimators are made of. All work at T = 1."""

from collections.abc import Callable
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax import checks, kernels, schedules
from bmjax.estimators.statistics import (
    local_fields,
    rao_blackwellized_statistics,
    sufficient_statistics,
)
from bmjax.estimators.training_data import Data, with_hidden
from bmjax.machine import Machine, Params, continuous, join, split
from bmjax.machine.clamps import ClampArray
from bmjax.machine.known import free_phase
from bmjax.machine.units.binary import Binary
from bmjax.randomness import hashed_uniform
from bmjax.sampling import ladders
from bmjax.sampling.chains import random_states, run_chains
from bmjax.sampling.mean_field import mean_field_means
from bmjax.sampling.paths import TemperaturePath


class Batch(NamedTuple):
    """A step's rows. A row may come in several copies, each with its index and its chains."""

    indices: Array
    clamp: ClampArray
    row_weights: Array
    data: Data
    states: Array  # The clamped phase gets the rows here, and the free phase gets its result.


class Phase(NamedTuple):
    """One half of an estimator.

    `init(key, machine, data, row_copies)` gives its state. `step(key, state, machine, batch)`
    gives the new state, the chains' states and their statistics.
    """

    init: Callable[[Array, Machine, Data, int], Any]
    step: Callable[[Array, Any, Machine, Batch], tuple[Any, Array, Params]]


def _stateless(key: Array, machine: Machine, data: Data, row_copies: int) -> None:
    return None


def _storage_dtype(machine: Machine) -> type:
    return jnp.float32 if machine.layout.continuous else jnp.int8


def sampled(cycles: int, order: str) -> Phase:
    """The clamped phase by Gibbs sampling. Each copy of a row keeps a chain between steps."""
    temperatures = schedules.constant(1, cycles)

    def init(key: Array, machine: Machine, data: Data, row_copies: int) -> Array:
        layout, first = machine.layout, _first_stored_entry(machine, data.held)
        start = random_states(key, layout, ClampArray.unclamped(data.batch_size, layout.state_size))
        stored = start[:, first:].astype(_storage_dtype(machine))
        return jnp.resize(stored, (row_copies, layout.state_size - first))

    def step(
        key: Array, stored: Array, machine: Machine, batch: Batch
    ) -> tuple[Array, Array, Params]:
        first, states = _first_stored_entry(machine, batch.data.held), batch.states
        if first < machine.layout.state_size:
            states = jnp.pad(stored[batch.indices], ((0, 0), (first, 0)))
            plan = kernels.prepare(machine, order)
            states = run_chains(key, plan, states, batch.clamp, temperatures, held=batch.data.held)
            new = states[:, first:].astype(stored.dtype)
            stored = stored.at[batch.indices].set(new, unique_indices=True)
        parts = split(machine.layout, states)
        statistics = rao_blackwellized_statistics(
            machine, parts, batch.clamp, batch.row_weights, batch.data.held
        )
        return stored, states, statistics

    return Phase(init, step)


def _first_stored_entry(machine: Machine, held: tuple[str, ...]) -> int:
    """The first entry of a clamped chain's state that must be stored between steps.

    Nothing is stored if the rows leave only unlinked hidden units free, since conditional means
    then give the clamped phase exactly.
    """
    layout = machine.layout
    free_groups = tuple(name for name in layout.slices if name not in held)
    if set(free_groups) <= set(layout.names("hidden")) and layout.independent(free_groups):
        return layout.state_size
    return layout.slices[free_groups[0]].start


def mean_field(iterations: int) -> Phase:
    """The mean-field clamped phase."""
    checks.count(iterations, "iterations")

    def step(key: Array, _: None, machine: Machine, batch: Batch) -> tuple[None, Array, Params]:
        machine.layout.require_pairs("the mean-field estimator")
        means = mean_field_means(machine, batch.clamp, iterations, batch.data.held)
        statistics = sufficient_statistics(machine, means, batch.row_weights)
        statistics.weights.update(
            continuous.self_statistics(
                machine, split(machine.layout, means), batch.row_weights, is_mean=batch.clamp.free
            )
        )
        return None, means, statistics

    return Phase(_stateless, step)


def contrastive(cycles: int) -> Phase:
    """Free chains that start at the clamped ones, with the hidden units drawn first."""
    temperatures = schedules.constant(1, cycles)

    def step(key: Array, _: None, machine: Machine, batch: Batch) -> tuple[None, Array, Params]:
        clamp, hidden = free_phase(machine.layout, batch.clamp), machine.layout.names("hidden")
        plan, states = kernels.prepare(machine), batch.states
        if batch.clamp.is_real:  # A free binary unit cannot start at a probability, so it is drawn.
            on = jax.random.uniform(jax.random.fold_in(key, 1), states.shape, "f") < states
            states = jnp.where(machine.layout.is_real, states, on)
        states = run_chains(key, plan, states, clamp, temperatures, first=hidden)
        parts = split(machine.layout, states)
        return None, states, rao_blackwellized_statistics(machine, parts, clamp, batch.row_weights)

    return Phase(_stateless, step)


def persistent(chains: int, cycles: int, order: str) -> Phase:
    """Free chains that carry over from step to step."""
    temperatures = schedules.constant(1, cycles)

    def step(
        key: Array, stored: Array, machine: Machine, batch: Batch
    ) -> tuple[Array, Array, Params]:
        indices, clamp, row_weights = _free_chains(machine, batch, chains)
        layout, states = machine.layout, stored[indices].astype(jnp.float32)
        layers = _last_layers(machine) if cycles == 1 and order == "sequential" else ()
        if layers != layout.names("visible", "hidden"):
            plan = kernels.prepare(machine, order)
            kernel_clamp = clamp if layout.count("input") else clamp[0]
            options: Any = {"held": layers, "may_round": True}
            states = kernels.run(plan, key, states, kernel_clamp, temperatures, **options).states
        parts = split(layout, clamp.impose(states) if layout.count("input") else states)
        for number, name in enumerate(layers):
            on = jax.nn.sigmoid(local_fields(machine, name, parts, clamp))
            noise = hashed_uniform(jax.random.fold_in(key, number), on.shape)
            parts[name] = (noise < on).astype(jnp.float32)
        statistics = rao_blackwellized_statistics(machine, parts, clamp, row_weights)
        states = join(layout, parts)
        return stored.at[indices].set(states.astype(stored.dtype)), states, statistics

    return Phase(partial(_init_from_marginals, chains), step)


def _last_layers(machine: Machine) -> tuple[str, ...]:
    """The groups that end a cycle, as far back as they are binary and have no links inside.

    Such a layer is drawn at once from a product. For a single cycle that is quicker than laying the
    weights out for the kernel, and the statistics need the last layer's local fields anyway.
    """
    layout = machine.layout
    backwards = (layout.group(name) for name in reversed(layout.names("visible", "hidden")))
    layers = takewhile(
        lambda group: (
            isinstance(group.conditional, Binary)
            and layout.independent((group.name,))
            and not group.codes
        ),
        backwards,
    )
    return tuple(group.name for group in layers)[::-1]


def tempered(chains: int, cycles: int, temperatures: np.ndarray, order: str) -> Phase:
    """Free chains that carry over, each with a copy on every rung of a ladder that adapts."""
    checks.count(cycles, "cycles")

    def init(key: Array, machine: Machine, data: Data, row_copies: int) -> tuple:
        states = _init_from_marginals(chains, key, machine, data, row_copies)[:, None]
        return jnp.repeat(states, len(temperatures), axis=1), ladders.ladder(temperatures)

    def step(
        key: Array, state: tuple, machine: Machine, batch: Batch
    ) -> tuple[tuple, Array, Params]:
        stored, ladder = state
        indices, clamp, row_weights = _free_chains(machine, batch, chains)
        clamps = clamp.repeat(len(temperatures))
        path = TemperaturePath(kernels.prepare(machine, order), clamps, cycles)
        states, rates = ladders.exchange(key, path, stored[indices], ladder)
        ladder = ladder.adapt_spacing(rates).adapt_hot_end(1 / temperatures[0])
        state = stored.at[indices].set(states.astype(stored.dtype)), ladder
        cold = states[:, -1]
        parts = split(machine.layout, cold)
        return state, cold, rao_blackwellized_statistics(machine, parts, clamp, row_weights)

    return Phase(init, step)


def _init_from_marginals(
    chains: int, key: Array, machine: Machine, data: Data, row_copies: int
) -> Array:
    """Free chains of independent units with the columns' means: with inputs, one per row copy."""
    layout, units = machine.layout, machine.layout.conditional()
    clamp = ClampArray.unclamped(row_copies if layout.count("input") else chains, layout.state_size)
    local_fields = units.fields_for_means(with_hidden(layout, data.means))
    return units.sample(key, local_fields, clamp).astype(_storage_dtype(machine))


def _free_chains(
    machine: Machine, batch: Batch, chains: int
) -> tuple[Array | slice, ClampArray, Array]:
    """Which chains run, their clamp and their weights.

    With inputs, every row has a chain: one that met a new input at every step would never settle.
    """
    if machine.layout.count("input"):
        return batch.indices, free_phase(machine.layout, batch.clamp), batch.row_weights
    clamp = ClampArray.unclamped(chains, machine.layout.state_size)
    return slice(None), clamp, jnp.full(chains, batch.row_weights.sum() / chains)
