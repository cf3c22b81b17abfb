"""Runs in which some values are neither 0 nor 1. The back ends see those as each chain's biases."""

from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array

from bmjax.kernels.types import Chains, Options, Plan, Run
from bmjax.machine import split
from bmjax.machine.clamps import ClampArray
from bmjax.machine.energies import energy, group_gaps

BackEnd = Callable[[Options, Plan, Chains], Run]


def run(back_end: BackEnd, options: Options, plan: Plan, chains: Chains) -> Run:
    """One device's chains."""
    clamp, count = chains.clamp, len(chains.seeds)
    values = jnp.broadcast_to(clamp.values, (count, clamp.shape[-1]))
    off = ClampArray(jnp.zeros(clamp.shape, jnp.int8), clamp.mask)
    end = back_end(options, _given(plan, values), chains._replace(clamp=off))
    own = jax.vmap(energy, (plan.machine_axes, 0))(plan.machine, values) - plan.machine.offset
    added = Run(values, own, own[:, None], values, own)
    return Run(*(None if a is None else a + b for a, b in zip(end, added, strict=True)))


def _given(plan: Plan, values: Array) -> Plan:
    """The plan whose biases hold the pull of these `values` (chains, units)."""
    machine = plan.machine
    parts = split(machine.layout, values)
    biases = {name: group_gaps(machine, name, parts) for name in machine.params.biases}
    return replace(plan, machine=machine.with_params(machine.params._replace(biases=biases)))
