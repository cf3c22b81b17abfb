"""Simulated annealing for a set number of cycles."""

from dataclasses import dataclass
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax import checks, devices, kernels, schedules
from bmjax.checks import Numbers
from bmjax.machine import Layout, Machine, precision
from bmjax.machine.clamps import ClampArray, Known
from bmjax.machine.known import checked_states, state_clamp
from bmjax.randomness import checked_key
from bmjax.sampling.chains import random_states

DEFAULT_CHAINS = 256


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Annealed:
    """The end of an anneal.

    Attributes:
        states: (chains, units), float32 zeros and ones, ordered as in `to_dense`.
        energies: (chains,), the energies of `states`.
        history: (chains, cycles), the energy after every cycle, or None if not asked for.
        best_states: (chains, units), each chain's lowest state at the end of any cycle, or None if
            not asked for.
        best_energies: (chains,), their energies, or None.
    """

    states: Array
    energies: Array
    history: Array | None
    best_states: Array | None = None
    best_energies: Array | None = None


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
    update: str = "gibbs",
    keep_best: bool = False,
) -> Annealed:
    """Run independent chains through a schedule, on all the devices that JAX has.

    Args:
        key: A JAX random key of any kind.
        machine: The machine.
        temperatures: One for each cycle. By default, `schedules.default(machine)`.
        chains: How many. By default the rows of `known` or `initial`, or else 256.
        known: (units,) or (chains, units) with NaN where a unit is free, or a `Clamp`.
        order: "sequential", or "random" for picks with replacement. The equilibrium is the same.
        initial: (units,) or (chains, units): states to start from, in place of random ones.
        history: Whether to keep every cycle's energies.
        update: "gibbs", or "metropolis", which flips more often. The equilibrium is the same.
            Categorical units always take Gibbs updates.
        keep_best: Whether to keep each chain's best state.

    >>> print(bmjax.anneal(key, machine, [2, 1, 0], known=[1, np.nan]).states[0])
    [1. 1.]
    """
    machine = precision.narrowed(machine)
    schedule = schedules.default(machine) if temperatures is None else checks.schedule(temperatures)
    chains, clamp, states = checked_start(machine.layout, chains, known, initial)
    arrays = checked_key(key), machine, schedule, clamp, states
    static = {"order": order, "update": update, "history": history, "keep_best": keep_best}
    run: Any = _anneal if kernels.runs_at_once(arrays) else _program
    return run(*arrays, chains=chains, **static)


def checked_start(
    layout: Layout, chains: int | None, known: Known | None, initial: Numbers | None
) -> tuple[int, ClampArray, Array | None]:
    """The number of chains, their clamp, and their first states if any are given."""
    clamp = state_clamp(layout, known)
    states = None if initial is None else checked_states(layout, initial)
    if states is not None and states.ndim > 2:
        raise ValueError(f"initial must have one row for each chain, got shape {states.shape}")
    given: dict[str, Any] = {"known": clamp, "initial": states}
    rows = {name: len(a) for name, a in given.items() if a is not None and a.ndim == 2}
    if chains is None:
        chains = next(iter(rows.values()), DEFAULT_CHAINS)
    chains = checks.count(chains, "chains")
    for name, count in rows.items():
        if count != chains:
            raise ValueError(f"{name} has {count} rows, but there are {chains} chains")
    return chains, clamp, states


def started(
    key: Array, layout: Layout, chains: int, clamp: ClampArray, states: Array | None
) -> tuple[ClampArray, Array]:
    """The clamp and first states with one row for each chain."""
    shape = (chains, clamp.shape[-1])
    clamp = clamp.map(lambda array: jnp.broadcast_to(array, shape))
    if states is None:
        return clamp, random_states(key, layout, clamp)
    return clamp, jnp.broadcast_to(states, shape)


def _anneal(
    key: Array,
    machine: Machine,
    temperatures: Array,
    clamp: ClampArray,
    states: Array | None,
    *,
    chains: int,
    order: str,
    update: str,
    history: bool,
    keep_best: bool,
) -> Annealed:
    plan, start = kernels.prepare(machine, order), cast(Any, chains)
    if states is not None:
        start = (jnp if checks.traced(states) else np).broadcast_to(
            states, (chains, clamp.shape[-1])
        )
    records: Any = {"energies": True, "history": history, "keep_best": keep_best}
    return Annealed(*kernels.run(plan, key, start, clamp, temperatures, update=update, **records))


_program = devices.program(_anneal)
