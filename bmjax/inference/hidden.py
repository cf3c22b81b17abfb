"""What is left when the hidden units are summed over: their means, and a row's free energy."""

import warnings
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax import checks
from bmjax.exact.enumeration import (
    MAX_CHEAP_TERMS,
    Plan,
    TooLargeError,
    make_plan,
    planned_log_sums,
    planned_means,
)
from bmjax.machine import Layout, Machine, scales, split
from bmjax.machine.clamps import Clamp, ClampArray, Known
from bmjax.machine.energies import conditional, energy, energy_gaps, group_fields, self_energy
from bmjax.machine.known import as_clamp, is_soft, row_clamp
from bmjax.machine.metadata import unwrap
from bmjax.machine.naming import by_name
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
    clamp, plan = plan_rows(machine, rows, method, "hidden_means is a mean-field approximation")
    means = _means(unwrap(machine)[0], clamp.map(jnp.atleast_2d), plan)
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
    clamp, plan = plan_rows(machine, rows, method, BOUND_CAVEAT)
    free_energies = planned_free_energies(unwrap(machine)[0], clamp.map(jnp.atleast_2d), plan)
    return free_energies.reshape(clamp.shape[:-1]) - scales.log_volume(machine.layout, clamp.free)


def _soft_rows(machine: Machine, rows: Known) -> ClampArray:
    """A clamp of whole states, from one row or several. Its mask is never traced."""
    layout, rows = machine.layout, by_name(machine.encoding, rows)
    if not checks.traced(rows):
        clamp = as_clamp(layout, rows, "rows", soft=True)
        checked = row_clamp(layout, clamp[None] if clamp.ndim == 1 else clamp, soft=True)
        return checked.map(lambda array: array.reshape(clamp.shape)).padded(layout.state_size)
    raw_values, mask = rows if isinstance(rows, Clamp) else (rows, True)
    values = checks.numeric(raw_values, "rows")
    checks.require_concrete(**{"the mask of rows": mask})
    row_clamp(layout, jnp.atleast_2d(values))  # checks the shape
    mask = np.broadcast_to(np.asarray(mask, bool), np.shape(values))
    values = jnp.where(mask, scales.standardize(layout, values), np.float32(0))
    return ClampArray(values, mask).padded(layout.state_size)


def plan_rows(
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
def planned_free_energies(machine: Machine, clamp: ClampArray, plan: Plan | None) -> Array:
    """The free energies of a plain machine, for the rows and the plan of `plan_rows`."""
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
    return energy(machine, states) - sum(
        layout.group(name)
        .conditional.log_normalizer(group_fields(machine, name, parts), clamps[name])
        .sum(-1)
        for name in plan.summed
    )


def _mean_field(machine: Machine, clamp: ClampArray) -> tuple[Array, Array]:
    """The mean-field means, and the local fields that give exactly those."""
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
