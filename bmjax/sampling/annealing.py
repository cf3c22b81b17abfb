"""Simulated annealing (Kirkpatrick, Gelatt and Vecchi, 1983) for a set number of cycles.

Cycle k, a sweep over all the units, leaves exp(-E / T_k) invariant, and T_k follows a schedule.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax import checks, devices, kernels, schedules
from bmjax.checks import Numbers
from bmjax.machine import Layout, Machine, scales
from bmjax.machine.clamps import ClampArray, Known
from bmjax.machine.energies import energy
from bmjax.machine.known import checked_states, state_clamp
from bmjax.machine.metadata import unwrap
from bmjax.randomness import checked_key
from bmjax.sampling.chains import random_states
from bmjax.sampling.moves import BatchedMove, Move, checked_update
from bmjax.sampling.observers import Observer, repeat_cycle, run_in_parts

DEFAULT_CHAINS = 256  # This gives a unit's mean to about 0.03.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Annealed:
    """The end of an anneal.

    Attributes:
        states: (chains, units), ordered as in `to_dense`. They are float32, or float64 in the
            data's units if there are Gaussian units with scales.
        energies: (chains,), the energies of `states`.
        history: (chains, cycles), the energy after every cycle, or None if not asked for.
        best_states: (chains, units), each chain's lowest state at the end of any cycle, or None if
            not asked for.
        best_energies: (chains,), their energies, or None.
        observed: (chains, cycles // every, ...), what `observe` gave, or None.
    """

    states: Array
    energies: Array
    history: Array | None
    best_states: Array | None = None
    best_energies: Array | None = None
    observed: Any = None


def anneal(
    key: Array,
    machine: Machine,
    temperatures: Numbers | None = None,
    *,
    chains: int | None = None,
    known: Known | None = None,
    order: str = "sequential",
    initial: Numbers | None = None,
    history: bool = False,
    update: str | Move = "gibbs",
    keep_best: bool = False,
    observe: Callable[[Array], Any] | None = None,
    every: int = 1,
) -> Annealed:
    """Run independent chains through a schedule, on all the devices that JAX has.

    Args:
        key: A JAX random key of any kind.
        machine: The machine.
        temperatures: One for each cycle. By default, `schedules.default(machine)`.
        chains: How many to run. By default the number of rows of `known` or `initial`, or else 256.
        known: (units,) or (chains, units) with NaN where a unit is free, or a `Clamp`.
        order: "sequential", or "random" for picks with replacement. The equilibrium is the same.
        initial: (units,) or (chains, units): states to start from, in place of random ones.
        history: Whether to keep every cycle's energies.
        update: "gibbs", "metropolis", or a `Move` that you write. Metropolis updates flip binary
            units more often, to the same equilibrium, and leave categorical units to Gibbs updates.
        keep_best: Whether to keep each chain's best state.
        observe: A JAX function from one chain's state (units,) to an array or a pytree. Its result
            is recorded, and changes no sample.
        every: The number of cycles from one record of `observe` to the next.

    >>> print(bmjax.anneal(key, machine, [2, 1, 0], known=[1, np.nan]).states[0])
    [1. 1.]
    """
    machine, metadata = unwrap(machine)
    schedule = schedules.default(machine) if temperatures is None else checks.schedule(temperatures)
    chains, clamp, states = checked_start(metadata.layout, chains, known, initial)
    observer = Observer.of(observe, every, metadata.layout, len(schedule))
    arrays = checked_key(key), machine, schedule, clamp, states, observer
    rule = checked_update(update, order, metadata.layout)
    is_eager = isinstance(rule, str) and observer is None and kernels.runs_at_once(arrays)
    run: Any = _anneal if is_eager else _anneal_compiled
    end = run(*arrays, chains=chains, order=order, update=rule, history=history, best=keep_best)
    return in_data_units(metadata.layout, end, "states", "best_states")


def in_data_units(layout: Layout, result: Any, *fields: str) -> Any:
    """`result`, with the states in these `fields` converted from standard units."""
    converted = {name: scales.unstandardize(layout, getattr(result, name)) for name in fields}
    return replace(result, **converted)


def checked_start(
    layout: Layout, chains: int | None, known: Known | None, initial: Numbers | None
) -> tuple[int, ClampArray, Array | None]:
    """The number of chains, their clamp, and their initial states or None."""
    clamp = state_clamp(layout, known)
    states = None if initial is None else checked_states(layout, initial)
    if states is not None and states.ndim > 2:
        raise ValueError(f"initial must have one row for each chain, got shape {states.shape}")
    arguments: dict[str, Any] = {"known": clamp, "initial": states}
    rows = {name: len(array) for name, array in arguments.items() if getattr(array, "ndim", 0) == 2}
    if chains is None:
        chains = next(iter(rows.values()), DEFAULT_CHAINS)
    chains = checks.count(chains, "chains")
    for name, count in rows.items():
        if count != chains:
            raise ValueError(f"{name} has {count} rows, but there are {chains} chains")
    return chains, clamp, states


def broadcast_start(
    key: Array, layout: Layout, chains: int, clamp: ClampArray, states: Array | None
) -> tuple[ClampArray, Array]:
    """The clamp and the initial states, with a row for each chain. None gives random states."""
    shape = (chains, clamp.shape[-1])
    clamp = clamp.broadcast_to(shape)
    if states is None:
        return clamp, random_states(key, layout, clamp)
    return clamp, jnp.broadcast_to(states, shape)


class _Progress(NamedTuple):
    """The chains between two parts of a run. The best are None unless they are asked for."""

    states: Array
    memories: Any  # Those of a user's move, or None.
    cycle: Any = np.int32(0)
    best_states: Any = None
    best_energies: Any = None

    def keep_lower(self, states: Array, energies: Array) -> "_Progress":
        """Keep each of `states` that is lower in energy than its chain's best so far."""
        if self.best_states is None:
            return self
        is_lower = energies < self.best_energies
        return self._replace(
            best_states=jnp.where(is_lower[:, None], states, self.best_states),
            best_energies=jnp.minimum(energies, self.best_energies),
        )


def _anneal(
    key: Array,
    machine: Machine,
    temperatures: Array,
    clamp: ClampArray,
    states: Array | None,
    observer: Observer | None,
    *,
    chains: int,
    order: str,
    update: str | BatchedMove,
    history: bool,
    best: bool,
) -> Annealed:
    """One call of the kernel makes the whole run, unless a move or an observer cuts it in parts."""
    if isinstance(update, BatchedMove):
        start_key, init_key, key = jax.random.split(key, 3)
        clamp, states = broadcast_start(start_key, machine.layout, chains, clamp, states)
        states = clamp.impose(states)
        start = _Progress(states, update.init(init_key, machine, states))

        def one_cycle(old: _Progress) -> tuple[_Progress, Array | None]:
            step_key, temperature = jax.random.fold_in(key, old.cycle), temperatures[old.cycle]
            memories, moved = update.step(
                step_key, old.memories, machine, old.states, temperature, clamp
            )
            new = old._replace(states=moved, memories=memories, cycle=old.cycle + 1)
            energies = energy(machine, moved)
            return new.keep_lower(moved, energies), energies if history else None

        run_part = repeat_cycle(one_cycle)
    else:
        initial: Any = chains  # Given a number in place of states, the kernel starts at random.
        if states is not None:
            initial = checks.numpy_for(states).broadcast_to(states, (chains, clamp.shape[-1]))
        run = partial(kernels.run, kernels.prepare(machine, order), key, clamp=clamp)
        run_cycles = partial(run, update=update, history=history, keep_best=best)
        if observer is None:
            return Annealed(*run_cycles(initial, temperatures=temperatures, energies=True))
        # A run of no cycles only draws the initial states.
        start = _Progress(run(initial, temperatures=temperatures[:1], repeats=0).states, None)
        run_part = partial(_run_kernel_part, run_cycles, temperatures)
    if best:
        worst = jnp.full(chains, jnp.inf, jnp.float32)
        start = start._replace(best_states=start.states, best_energies=worst)
    end, trace, observed = run_in_parts(run_part, start, len(temperatures), observer)
    energies = energy(machine, end.states)
    return Annealed(end.states, energies, trace, end.best_states, end.best_energies, observed)


_anneal_compiled = devices.program(_anneal)


def _run_kernel_part(
    run: Callable, temperatures: Array, old: _Progress, length: int
) -> tuple[_Progress, Array | None]:
    """The next `length` cycles, with the random numbers that they have in an uncut run."""
    schedule = lax.dynamic_slice_in_dim(temperatures, old.cycle, length)
    end = run(old.states, temperatures=schedule, part=(old.cycle, len(temperatures)))
    new = old._replace(states=end.states, cycle=old.cycle + length)
    trace = None if end.history is None else end.history.T
    return new.keep_lower(end.best_states, end.best_energies), trace
