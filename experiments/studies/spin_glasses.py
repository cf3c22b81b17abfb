"""Annealing small Sherrington-Kirkpatrick spin glasses, whose exact answers are known."""

from typing import Any

import jax
import numpy as np
from jax import Array
from pydantic import PositiveFloat, PositiveInt

import bmjax
from bmjax import Machine, exact, information

from ..components.schedules import Span
from ..config import Component, Config, build
from ..reports.progress import with_progress

FROZEN = 0.01  # A temperature at which the ground state is the most probable one by far.
ROUNDING = 1e-4  # Float32 energies this close count as equal.


def spin_glass(key: Array, units: int) -> Machine:
    """A Sherrington-Kirkpatrick glass: every pair has a normal coupling of variance 1 / units."""
    upper = np.triu(jax.random.normal(key, (units, units)), 1) / np.sqrt(units)
    return bmjax.from_ising(upper + upper.T, np.zeros(units))


def schedules(
    config: Config,
    units: PositiveInt,
    glasses: PositiveInt,
    chains: PositiveInt,
    cycles: list[PositiveInt],
    compared: dict[str, Component],
) -> list[dict[str, Any]]:
    """The share of chains that end in the ground state, for each glass, schedule and length."""
    rows = []
    for glass in with_progress("annealing", range(glasses)):
        glass_key, key = jax.random.split(jax.random.fold_in(jax.random.key(config.seed), glass))
        machine = spin_glass(glass_key, units)
        ground_index = int(exact.distribution(machine, FROZEN).argmax())
        ground_energy = bmjax.energy(machine, (ground_index >> np.arange(units)[::-1]) & 1)
        for name, component in compared.items():
            for length in cycles:
                span = Span(*bmjax.schedules.temperature_range(machine), length)
                temperatures = build(f"study.compared.{name}", component, span)
                key, anneal_key = jax.random.split(key)
                energies = bmjax.anneal(anneal_key, machine, temperatures, chains=chains).energies
                share = float(np.mean(energies <= ground_energy + ROUNDING))
                rows.append({"schedule": name, "cycles": length, "glass": glass, "share": share})
    return rows


def equilibrium(
    config: Config, units: PositiveInt, chains: PositiveInt, temperatures: list[PositiveFloat]
) -> list[dict[str, Any]]:
    """Cool through `temperatures`, and at each compare the chains' states with enumeration."""
    glass_key, key = jax.random.split(jax.random.key(config.seed))
    machine, states, rows = spin_glass(glass_key, units), None, []
    for temperature in with_progress("cooling", sorted(temperatures, reverse=True)):
        key, stage_key = jax.random.split(key)
        probs = np.asarray(exact.distribution(machine, temperature))
        stage = bmjax.equilibrate(
            stage_key,
            machine,
            [temperature],
            chains=chains,
            initial=states,
            rhat=1.02,
            max_cycles=1024,
        )
        states = np.asarray(stage.states)
        state_indices = states.astype(int) @ 2 ** np.arange(units)[::-1]
        frequencies = np.bincount(state_indices, minlength=2**units) / chains
        surprisals = -np.log(frequencies[state_indices])
        # Miller and Madow's term removes the first-order bias of an entropy from counts.
        bias = (int(np.count_nonzero(frequencies)) - 1) / (2 * chains)
        rows.append(
            {
                "temperature": temperature,
                "chains": chains,
                "cycles": int(stage.cycles[0]),
                "capped": bool(stage.capped[0]),
                "exact_energy": float(exact.mean_energy(machine, temperature)),
                "energy": float(np.mean(stage.energies)),
                "energy_error": float(np.std(stage.energies) / np.sqrt(chains)),
                "exact_entropy": float(exact.entropy(machine, temperature)),
                "entropy": float(information.entropy(frequencies)) + bias,
                "entropy_error": float(surprisals.std() / np.sqrt(chains)),
                "exact_probabilities": probs.tolist(),
                "probabilities": frequencies.tolist(),
            }
        )
    return rows
