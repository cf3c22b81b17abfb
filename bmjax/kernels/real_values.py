"""Runs with real values: continuous units, or inputs that are neither 0 nor 1.

A back end knows only 0 and 1. So the real values are clamped to 0 for it, and their contribution to
the other units' local fields is added to each chain's biases. Free continuous units are drawn by
block Gibbs sampling: all of them together, alternating with a back end's cycle of the others.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from bmjax.kernels import reference, stepwise
from bmjax.kernels.types import Chains, Options, Plan, Run
from bmjax.machine import continuous, split
from bmjax.machine.clamps import ClampArray
from bmjax.machine.energies import energy, group_fields


def run(options: Options, plan: Plan, chains: Chains) -> Run:
    """One device's chains."""
    if options.rungs > 1 or options.every:
        return stepwise.run_by_cycles(run, options, plan, chains)
    if set(options.moving) & set(plan.machine.layout.continuous):
        return reference.run_chains(options, plan, chains, _cycles)
    clamp, count = chains.clamp, len(chains.seeds)
    values = jnp.broadcast_to(clamp.values.astype(jnp.float32), (count, clamp.shape[-1]))
    clamped_to_zero = ClampArray(jnp.zeros(clamp.shape, jnp.int8), clamp.mask)
    biased = _with_values_in_biases(plan, values)
    end = plan.back_end.run(options, biased, chains._replace(clamp=clamped_to_zero))
    # The back end saw zeros, so its states lack the clamped values and its energies their terms.
    clamped_energies = jax.vmap(energy, (plan.machine_axes, 0))(plan.machine, values)
    clamped_energies -= plan.machine.offset
    corrections = Run(values, clamped_energies, clamped_energies[:, None], values, clamped_energies)
    pairs = zip(end, corrections, strict=True)
    return Run(*(None if result is None else result + correction for result, correction in pairs))


def _cycles(
    options: Options, plan: Plan, clamp: ClampArray, states: Array
) -> tuple[Array, Callable, Callable]:
    """Cycles that alternate continuous and discrete units, in the form that `run_chains` takes."""
    machine, layout = plan.machine, plan.machine.layout
    moving = tuple(name for name in options.moving if name not in layout.continuous)
    discrete_options = options._replace(
        moving=moving, history=False, keep_best=False, max_repeats=None, has_one_key=False
    )
    held = clamp.mask | layout.is_real
    clamped_to_zero = ClampArray(jnp.zeros(held.shape, jnp.int8), held)

    def update_discrete(keys: Array, states: Array, temperature: Array) -> Array:
        seeds = jnp.pad(jax.random.key_data(keys), ((0, 0), (0, 1)))  # See `Chains.seeds`.
        values = states * held
        chains = Chains(seeds, states - values, clamped_to_zero, temperature[..., None], None)
        biased = _with_values_in_biases(plan, values)
        return plan.back_end.run(discrete_options, biased, chains).states + values

    update_continuous = partial(continuous.sample_chains, machine, clamp)
    steps: Any = [update_continuous, update_discrete] if moving else [update_continuous]
    if options.moving[0] not in layout.continuous:  # The first group's kind goes first.
        steps.reverse()

    def cycle(keys: Array, states: Array, temperature: Array) -> Array:
        split_keys = jax.vmap(jax.random.split, out_axes=1)(keys)
        for step, step_keys in zip(steps, split_keys, strict=False):
            states = step(step_keys, states, temperature)
        return states

    return states, cycle, lambda states: states


def _with_values_in_biases(plan: Plan, values: Array) -> Plan:
    """The plan whose biases are the local fields that these `values` (chains, units) produce."""
    machine = plan.machine
    parts = split(machine.layout, values)
    names = machine.layout.discrete_names("visible", "hidden")
    biases = machine.params.biases | {name: group_fields(machine, name, parts) for name in names}
    return replace(plan, machine=machine.with_params(machine.params._replace(biases=biases)))
