"""Simulated annealing (Kirkpatrick, Gelatt and Vecchi, 1983) for a set number of cycles.

Cycle k, a sweep over all the units, leaves exp(-E / T_k) invariant, and T_k follows a schedule.
"""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from bmjax import checks, devices, kernels, schedules
from bmjax.checks import Numbers
from bmjax.kernels import Run
from bmjax.machine import Layout, Machine, scales
from bmjax.machine.clamps import ClampArray, Known
from bmjax.machine.energies import energy
from bmjax.machine.known import checked_states, state_clamp
from bmjax.machine.metadata import unwrap
from bmjax.randomness import checked_key
from bmjax.sampling.chains import random_states
from bmjax.sampling.moves import Cycle, Update
from bmjax.sampling.observers import Observe, Observer, run_observed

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
    update: Update = "gibbs",
    keep_best: bool = False,
    observe: Observe = None,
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
        update: What a cycle does: "gibbs", "metropolis", "cluster", a `Move` that you write, or a
            list of those in turn. Metropolis updates flip binary units more often, to the same
            equilibrium, and leave categorical units to Gibbs updates. "cluster" is a Swendsen-Wang
            move. A list may also hold "houdayer", for the chains 0 and 1, 2 and 3, and so on.
        keep_best: Whether to keep each chain's best state.
        observe: What to record, which changes no sample. It is a JAX function from one chain's
            state (units,) to an array or a pytree. Or it is "energy", "magnetisation" or "overlap",
            which the kernel measures at little cost, or a list of those, for a dict. An overlap is
            between chains 0 and 1, 2 and 3, and so on, so it has half as many rows.
        every: The number of cycles from one record of `observe` to the next.

    >>> print(bmjax.anneal(key, machine, [2, 1, 0], known=[1, np.nan]).states[0])
    [1. 1.]
    """
    machine, metadata = unwrap(machine)
    schedule = schedules.default(machine) if temperatures is None else checks.schedule(temperatures)
    chains, clamp, states = checked_start(metadata.layout, chains, known, initial)
    observer = Observer.of(observe, every, metadata.layout, len(schedule), chains)
    arrays = checked_key(key), machine, schedule, clamp, states, observer
    cycle = Cycle.checked(update, order, metadata.layout, chains)
    is_eager = cycle.is_in_kernel and observer.traced is None and kernels.runs_at_once(arrays)
    run: Any = _anneal if is_eager else _anneal_compiled
    end = run(*arrays, chains=chains, cycle=cycle, history=history, best=keep_best)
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


def _anneal(
    key: Array,
    machine: Machine,
    temperatures: Array,
    clamp: ClampArray,
    states: Array | None,
    observer: Observer,
    *,
    chains: int,
    cycle: Cycle,
    history: bool,
    best: bool,
) -> Annealed:
    """One call of the kernel makes the whole run, unless moves or a function cut it in parts."""
    plan, cycles = kernels.prepare(machine, cycle.order), len(temperatures)
    options: Any = {"history": history, "keep_best": best}
    if observer.names:
        options |= {"every": observer.every, "order_too": observer.needs_order}
    initial: Any = chains  # Given a number in place of states, the kernel starts at random.
    if states is not None:
        initial = checks.numpy_for(states).broadcast_to(states, (chains, clamp.shape[-1]))
    if cycle.is_in_kernel and observer.traced is None:
        _, end = cycle.run((), plan, key, initial, clamp, temperatures, energies=True, **options)
        if not observer.names:
            return Annealed(*end[:5])
        # On the host, picking the quantities compiles nothing.
        measured = jax.device_get(end.measured) if kernels.runs_at_once(end) else end.measured
        return Annealed(*end[:5], jax.device_put(observer.select(measured)))

    def run_part(memories: tuple, old: Run, first: Any, length: int) -> tuple[tuple, Run]:
        """These cycles get the random numbers that they have in an uncut run."""
        arrays = old.states, clamp, lax.dynamic_slice_in_dim(temperatures, first, length)
        return cycle.run(memories, plan, key, *arrays, part=(first, cycles), **options)

    # A run of no cycles only draws the initial states.
    start = Run(kernels.run(plan, key, initial, clamp, temperatures[:1], repeats=0).states)
    memories = cycle.init(jax.random.fold_in(key, cycles), machine, start.states)
    if best:
        worst = jnp.full(chains, jnp.inf, jnp.float32)
        start = start._replace(best_states=start.states, best_energies=worst)
    end, observed = run_observed(run_part, memories, start, cycles, observer)
    observed = observer.select(end.measured) if observer.names else observed
    return Annealed(end.states, energy(machine, end.states), *end[2:5], observed)


_anneal_compiled = devices.program(_anneal)
