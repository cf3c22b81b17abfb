"""Sums over the hidden units: their means, a row's free energy, and a loss made of those."""

import warnings
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax import checks, kernels
from bmjax.checks import Numbers
from bmjax.exact.enumeration import (
    MAX_CHEAP_TERMS,
    Plan,
    TooLargeError,
    clamp_all_but,
    make_plan,
    planned_log_sums,
    planned_means,
)
from bmjax.machine import Layout, Machine, scales, split
from bmjax.machine.clamps import Clamp, ClampArray, Known
from bmjax.machine.energies import conditional, energy, energy_gaps, group_fields, self_energy
from bmjax.machine.known import as_clamp, free_phase, is_soft, row_clamp, without_derivative
from bmjax.machine.metadata import unwrap
from bmjax.machine.naming import by_name
from bmjax.randomness import checked_key
from bmjax.sampling.mean_field import mean_field_means

METHODS = ("auto", "exact", "mean_field")
MEAN_FIELD_ITERATIONS = 50  # Stopping before it converges only loosens the bound.
BOUND_CAVEAT = "free_energy is an upper bound, by mean field"


def hidden_means(machine: Machine, rows: Known, *, method: str = "auto") -> Array:
    """P(h_j = 1 | row) at T = 1, for each row and hidden unit: (rows, hidden).

    It is exact where that is quick, and otherwise the mean-field approximation, with a warning.
    The arguments are those of `free_energy`.

    >>> bmjax.hidden_means(bmjax.architectures.restricted(key, 2, 5), rows).shape
    (2, 5)
    """
    clamp, plan = _plan_rows(machine, rows, method, "hidden_means is a mean-field approximation")
    means = _means(unwrap(machine)[0], clamp.as_rows(), plan)
    return means.reshape(clamp.shape)[..., machine.layout.observed :]


def free_energy(machine: Machine, rows: Known, *, method: str = "auto") -> Array:
    """F(v) = -log Σ_h exp(-E(v, h)) for each row, differentiable in the machine and in the rows.

    It is exact if the hidden units have no links among them, or if about 16 or fewer remain that do
    not sum out. Otherwise it is the mean-field bound, which is never below F, with a warning.

    Args:
        machine: The machine.
        rows: (rows, inputs + visible), or one row. A value between 0 and 1 stands in the energy as
            it is. Unknown values (NaN) are summed over too; in traced rows they give NaN.
        method: "exact" enumerates up to 24 units, and refuses more. "mean_field" does not warn.

    >>> print(bmjax.free_energy(machine, [[1, 1], [0.5, 0]]))
    [0.  0.5]
    """
    rows = by_name(machine.encoding, rows, for_likelihood=True)
    clamp, plan = _plan_rows(machine, rows, method, BOUND_CAVEAT)
    free_energies = _free_energies(unwrap(machine)[0], clamp.as_rows(), plan)
    return free_energies.reshape(clamp.shape[:-1]) - scales.log_volume(machine.layout, clamp.free)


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
    data, plan = _plan_rows(machine, rows, method, BOUND_CAVEAT)
    data, machine = data.as_rows(), unwrap(machine)[0]
    data_terms = _free_energies(machine, data, plan) - scales.log_volume(layout, data.free)
    clamp = free_phase(layout, data)
    start = checks.numeric(chains, "chains") if np.ndim(chains) else checks.count(chains, "chains")
    shape = np.shape(start) or (start, layout.state_size)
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
    return _free_energies(machine, rows, make_plan(layout, observed))


def _soft_rows(machine: Machine, rows: Known) -> ClampArray:
    """A clamp of whole states, from one row or several. Its mask is never traced."""
    layout, rows = machine.layout, by_name(machine.encoding, rows)
    if not checks.traced(rows):
        clamp = as_clamp(layout, rows, "rows", soft=True)
        checked = row_clamp(layout, clamp.as_rows(), soft=True)
        return checked.map(lambda array: array.reshape(clamp.shape)).padded(layout.state_size)
    raw_values, mask = rows if isinstance(rows, Clamp) else (rows, True)
    values = checks.numeric(raw_values, "rows")
    checks.require_concrete(**{"the mask of rows": mask})
    row_clamp(layout, jnp.atleast_2d(values))  # checks the shape
    mask = np.broadcast_to(np.asarray(mask, bool), np.shape(values))
    values = jnp.where(mask, scales.standardize(layout, values), np.float32(0))
    if layout.terms:  # Traced values between 0 and 1 cannot be refused, so they give NaN.
        values = jnp.where(without_derivative(layout, values) % 1, np.float32("nan"), values)
    return ClampArray(values, mask).padded(layout.state_size)


def _plan_rows(
    machine: Machine, rows: Known, method: str, caveat: str
) -> tuple[ClampArray, Plan | None]:
    """The rows' clamp and the plan for their exact sums. The plan None stands for mean field."""
    if method not in METHODS:
        raise ValueError(f"method must be one of {METHODS}, got {method!r}")
    layout, clamp = machine.layout, _soft_rows(machine, rows)
    if method == "mean_field":
        return clamp, None
    try:
        plan = make_plan(layout, ClampArray(None, np.atleast_2d(clamp.mask)))
        if method == "exact" or plan.states(layout) <= MAX_CHEAP_TERMS:
            is_soft_entry = is_soft(layout, clamp)[: layout.observed]
            soft_units = layout.unit_table.unit[: layout.observed][is_soft_entry]
            if set(plan.categorical) & set(soft_units):
                raise ValueError("soft or traced rows cannot have unknown categorical units")
            return clamp, plan
    except TooLargeError:
        if method == "exact":
            raise
    advice = "too many free units are linked to each other; method='mean_field' hides this line"
    warnings.warn(f"{caveat}: {advice}", RuntimeWarning, stacklevel=3)
    return clamp, None


def _sums_out(layout: Layout, plan: Plan | None) -> bool:
    """Whether the free units are just the hidden ones, and all of them sum out in closed form."""
    return plan == Plan(layout.names("hidden"), 0, ())


@partial(jax.jit, static_argnames="plan")
def _free_energies(machine: Machine, clamp: ClampArray, plan: Plan | None) -> Array:
    """The free energies of a plain machine, for the rows and the plan of `_plan_rows`."""
    layout, states = machine.layout, clamp.values.astype(jnp.float32)
    if plan is None:  # The variational bound is <E> - H under independent units.
        means, local_fields = lax.stop_gradient(_mean_field(machine, clamp))
        entropy = conditional(machine).log_normalizer(local_fields, clamp).sum(-1)
        means = clamp.impose(means)
        entropy += self_energy(machine, split(layout, means))
        return energy(machine, means) - entropy + jnp.sum(local_fields * means, axis=-1)
    if not _sums_out(layout, plan):
        return -planned_log_sums(machine, clamp, plan)
    parts, clamps = split(layout, states), split(layout, clamp)
    log_sum: Any = 0
    for name in plan.summed:
        units, local_fields = layout.group(name).conditional, group_fields(machine, name, parts)
        log_sum += units.log_normalizer(local_fields, clamps[name]).sum(-1)
    return energy(machine, states) - log_sum


def _mean_field(machine: Machine, clamp: ClampArray) -> tuple[Array, Array]:
    """The mean-field means, and the local fields that give exactly those."""
    machine.layout.require_pairs("mean field")
    local_fields = energy_gaps(machine, mean_field_means(machine, clamp, MEAN_FIELD_ITERATIONS))
    return conditional(machine).mean(local_fields, clamp), local_fields


@partial(jax.jit, static_argnames="plan")
def _means(machine: Machine, clamp: ClampArray, plan: Plan | None) -> Array:
    layout = machine.layout
    if plan is None:
        return _mean_field(machine, clamp)[0]
    if _sums_out(layout, plan):
        return layout.conditional().mean(energy_gaps(machine, clamp.values), clamp)
    return planned_means(machine, clamp, plan)
