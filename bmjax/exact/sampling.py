"""Independent states drawn from the enumerated distribution, with no chain at all."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax.exact.enumeration import NUMBERS_AT_ONCE, Plan, enumerated_states
from bmjax.machine import Machine, continuous
from bmjax.machine.clamps import ClampArray
from bmjax.machine.energies import energy_gaps


@partial(jax.jit, static_argnames=("plan", "count"))
def planned_samples(
    key: Array, machine: Machine, clamp: ClampArray, plan: Plan, count: int
) -> Array:
    """`count` states for each row of `clamp`, at T = 1: (rows, count, state size)."""
    numbers_per_row = plan.terms(machine.layout) + count * machine.layout.state_size
    rows = jax.random.split(key, len(clamp)), clamp
    sample_row = partial(_samples, machine, plan, count)
    at_once = int(np.clip(NUMBERS_AT_ONCE // numbers_per_row, 1, len(clamp)))
    return lax.map(sample_row, rows, batch_size=at_once)


def _samples(machine: Machine, plan: Plan, count: int, row: tuple[Array, ClampArray]) -> Array:
    """Ancestral sampling: enumerated units, then those that sum out, then continuous ones."""
    layout, keys, clamp = machine.layout, jax.random.split(row[0], 3), row[1]
    states = enumerated_states(keys[0], machine, clamp, plan, count)
    clamps = clamp.broadcast_to(states.shape)
    is_summed = layout.within(plan.summed) | np.isin(np.arange(layout.state_size), plan.isolated)
    if is_summed.any():
        summed_values = layout.conditional().sample(keys[1], energy_gaps(machine, states), clamps)
        states = jnp.where(is_summed, summed_values, states)
    return continuous.sample(keys[2], machine, states, clamp) if plan.continuous else states
