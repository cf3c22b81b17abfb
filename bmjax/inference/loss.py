"""A loss for a machine that is one part of a larger model, in a training loop of one's own."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax import checks, kernels
from bmjax.checks import Numbers
from bmjax.exact.enumeration import clamp_all_but, make_plan
from bmjax.inference.hidden import BOUND_CAVEAT, plan_rows, planned_free_energies
from bmjax.machine import Machine, scales
from bmjax.machine.clamps import ClampArray, Known
from bmjax.machine.energies import energy
from bmjax.machine.known import free_phase
from bmjax.machine.metadata import unwrap
from bmjax.machine.naming import by_name
from bmjax.randomness import checked_key


def persistent_loss(
    key: Array,
    machine: Machine,
    rows: Known,
    chains: Numbers | int,
    *,
    cycles: int = 5,
    method: str = "auto",
) -> tuple[Array, Array]:
    """A loss whose gradient estimates that of the mean of -log P(row), and the chains to keep.

    This is persistent contrastive divergence (Tieleman, 2008): the mean free energy of `rows`, less
    that of the chains, which stand in for log Z. Its gradient is right in the machine and in the
    rows. Its value is no likelihood: see `evaluate`.

    Args:
        key: A new JAX random key for every step.
        machine: The machine.
        rows: As in `free_energy`: they may be traced, and lie between 0 and 1.
        chains: The states (chains, units) from the last step, or at first how many to start. With
            inputs there is one for each row, and they need more `cycles` if the rows change.
        cycles: How far the chains run in this step.
        method: That of `free_energy`.

    >>> loss, chains = bmjax.persistent_loss(key, machine, rows, 64)
    >>> chains.shape
    (64, 2)
    """
    layout, inputs = machine.layout, machine.layout.count("input")
    rows = by_name(machine.encoding, rows, for_likelihood=True)
    data, plan = plan_rows(machine, rows, method, BOUND_CAVEAT)
    data, machine = data.map(jnp.atleast_2d), unwrap(machine)[0]
    data_terms = planned_free_energies(machine, data, plan) - scales.log_volume(layout, data.free)
    clamp = free_phase(layout, data)
    start: Any = (
        checks.numeric(chains, "chains") if np.ndim(chains) else checks.count(chains, "chains")
    )
    shape = start.shape if np.ndim(start) else (start, layout.state_size)
    if shape != (len(clamp) if inputs else shape[0], layout.state_size):
        wanted = len(clamp) if inputs else "chains"
        raise ValueError(f"the chains must have shape ({wanted}, {layout.state_size}), got {shape}")
    start = jnp.asarray(scales.standardize(layout, start), jnp.float32) if np.ndim(start) else start
    clamp = clamp if inputs else ClampArray.unclamped(layout.state_size)
    temperatures = jnp.ones(checks.count(cycles, "cycles"), jnp.float32)
    end = kernels.run(kernels.prepare(machine), checked_key(key), start, clamp, temperatures)
    states = lax.stop_gradient(end.states)
    chain_term = _chain_energies(machine, clamp.impose(states)).mean()
    return data_terms.mean() - chain_term, scales.unstandardize(layout, states)


@jax.jit
def _chain_energies(machine: Machine, states: Array) -> Array:
    """The states' free energies if the hidden units sum out, and otherwise their energies.

    Summing out lowers the gradient's variance. A mean-field bound in its place would add a bias.
    """
    layout = machine.layout
    if not layout.independent(layout.names("hidden")):
        return energy(machine, states)
    observed = clamp_all_but(layout, "hidden")
    mask = observed.mask.repeat(len(states), axis=0)
    rows = ClampArray(jnp.where(mask, states, 0), mask)
    return planned_free_energies(machine, rows, make_plan(layout, observed))
