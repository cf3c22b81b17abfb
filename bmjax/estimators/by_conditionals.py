"""The pseudolikelihood (Besag, 1975): each unit's probability given all the other observed ones.

It has no free phase, whose noise would drown the fine differences between closely related columns.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax import kernels
from bmjax.estimators.contract import Estimator, equal_by_arguments
from bmjax.estimators.statistics import Phases, sufficient_statistics
from bmjax.estimators.training_data import Data
from bmjax.machine import Layout, Machine, Params, couplings, matmul, split
from bmjax.machine.clamps import ClampArray
from bmjax.machine.energies import (
    conditional,
    conditional_means,
    energy_gaps,
    group_fields,
    self_energy,
)
from bmjax.machine.known import free_phase
from bmjax.machine.sparse import Sparse
from bmjax.sampling.chains import run_chains

CYCLES = 3  # A row's chain makes this many cycles whenever the row is in a batch.
# Within these bounds, 1 + sigmoid(field) (exp(weight) - 1) is positive and finite in float32.
MAX_HIDDEN_FIELD, MAX_HIDDEN_WEIGHT = 15, 30


@equal_by_arguments
def pseudolikelihood() -> Estimator:
    """Raise Σ_i log P(s_i | the rest of the row), over the known units, in place of the likelihood.

    Hidden units are summed out, so they must be binary, with no links among them. If cells are
    missing, each row keeps a Gibbs chain that fills them. Either case needs rows of zeros and ones,
    and an optimiser that does without the loss. The gap that it reports is its own gradient.

    >>> estimator = bmjax.estimators.pseudolikelihood()
    """
    return Estimator(_init, _step, loss=_loss)


def _has_holes(layout: Layout, data: Data) -> bool:
    return not set(layout.names("visible")) <= set(data.held)


def _is_fully_observed(layout: Layout, data: Data) -> bool:
    return not (layout.count("hidden") or _has_holes(layout, data))


def _init(key: Array, machine: Machine, data: Data) -> Array | None:
    """A chain for each row if cells are missing, and otherwise no state."""
    layout, hidden = machine.layout, machine.layout.names("hidden")
    if not layout.independent(hidden) or any(layout.group(name).categories for name in hidden):
        raise ValueError(
            "pseudolikelihood needs a machine with no hidden units,"
            " or with binary ones that have no links among them and are in no term beyond pairs"
        )
    if not _is_fully_observed(layout, data) and (data.rows.is_real or not layout.is_discrete):
        raise ValueError(
            "with Gaussian units or probabilities in the rows, pseudolikelihood needs"
            " no missing cells and no hidden units"
        )
    if not _has_holes(layout, data):
        return None
    first_values = (layout.unit_table.value == 0).astype(np.int8)
    return jnp.tile(first_values, (len(data.rows), 1))


def _step(
    key: Array, chains: Array | None, machine: Machine, data: Data, indices: Array
) -> tuple[Array | None, Phases]:
    """One batch's phases. Any `chains` hold a state for each row, and redraw its unknown units."""
    clamp, row_weights = data.minibatch(key, machine.layout, indices)
    states = clamp.values.astype(jnp.float32)
    if _is_fully_observed(machine.layout, data):
        clamped = sufficient_statistics(machine, states, row_weights)
        grads = jax.grad(_whole_rows_loss)(machine.params, machine, clamp, row_weights)
        return None, Phases(clamped, jax.tree.map(jnp.add, clamped, grads), jnp.float32(1))
    if chains is not None:
        if data.noise is not None:  # The noise in the rows has used the key.
            key = jax.random.fold_in(key, 1)
        plan, temperatures = kernels.prepare(machine), np.ones(CYCLES, np.float32)
        states = run_chains(key, plan, chains[indices], clamp, temperatures)
        chains = chains.at[indices].set(states.astype(chains.dtype))
    return chains, _marginal_phases(machine, states, clamp, row_weights)


def _loss(_: Array | None, machine: Machine, data: Data) -> Array:
    if not _is_fully_observed(machine.layout, data):
        raise ValueError(
            "the optimiser needs the value of the loss, which pseudolikelihood gives only with"
            " no missing cells and no hidden units: use an optimiser such as Adam"
        )
    return _whole_rows_loss(machine.params, machine, data.rows, data.row_weights)


def _whole_rows_loss(
    params: Params, machine: Machine, rows: ClampArray, row_weights: Array
) -> Array:
    """-Σ_i log P(s_i | the rest) = Σ_i log Z_i - h_i s_i + λ_i s_i² / 2, for local fields h."""
    layout, states = machine.layout, rows.values.astype(jnp.float32)
    machine = machine.with_params(params)
    local_fields = energy_gaps(machine, states)
    log_normalizers = conditional(machine).log_normalizer(local_fields, free_phase(layout, rows))
    losses = log_normalizers.sum(axis=1) - jnp.sum(local_fields * states, axis=1)
    return matmul(row_weights, losses + self_energy(machine, split(layout, states)))


def _marginal_phases(
    machine: Machine, states: Array, clamp: ClampArray, row_weights: Array
) -> Phases:
    """Phases whose gap is the gradient Σ_i (s_i - P(s_i = 1 | the rest)) ∂h_i, over known units.

    Centring reads the units' means from the clamped phase. Nothing reads the pairs' frequencies,
    so their product is saved, and the clamped phase holds the weights' gap in their place.
    """
    layout, visible = machine.layout, machine.layout.names("visible")
    parts, clamps = split(layout, states), split(layout, clamp)

    def fields_at(params: Params) -> dict[str, Array]:
        return {
            name: _marginal_fields(machine.with_params(params), name, parts) for name in visible
        }

    def weighted_residuals(name: str, fields: Array) -> Array:
        """The clamped mean is s_i for a known unit, and cancels the free mean for a missing one."""
        units, free = layout.group(name).conditional, ClampArray.unclamped(fields.shape[1])
        return (units.mean(fields, clamps[name]) - units.mean(fields, free)) * row_weights[:, None]

    local_fields, pull_back = jax.vjp(fields_at, machine.params)
    (gap,) = pull_back({name: weighted_residuals(name, local_fields[name]) for name in visible})
    row_means = conditional_means(machine, parts, clamps, held=visible)
    means = {name: matmul(row_weights, row_means[name]) for name in gap.biases}
    free = Params(
        jax.tree.map(jnp.zeros_like, gap.weights), jax.tree.map(jnp.subtract, means, gap.biases)
    )
    return Phases(Params(gap.weights, means), free, jnp.float32(1))


def _marginal_fields(machine: Machine, name: str, parts: dict[str, Array]) -> Array:
    """A visible group's local fields, with the hidden units summed out.

    Hidden unit j adds softplus(c_j + w_ij) - softplus(c_j) = log(1 + sigmoid(c_j) (exp(w_ij) - 1))
    to the field of entry i, where c_j is j's own field without the unit that i belongs to.
    """
    hidden, table = machine.layout.names("hidden"), machine.layout.group(name).unit_table
    hidden_off = {other: jnp.zeros_like(parts[other]) for other in hidden}
    local_fields = group_fields(machine, name, parts | hidden_off)
    # For each unit and row, this is the entry that is on, counted from 1, or 0 if none is.
    numbered = parts[name].T.astype(jnp.int32) * jnp.arange(1, len(table.unit) + 1)[:, None]
    active = jax.ops.segment_sum(numbered, table.unit, len(table.sizes))
    for other, block in couplings(machine, name):
        if other in hidden:
            weights = block.dense() if isinstance(block, Sparse) else jnp.asarray(block)
            from_unit = jnp.pad(weights, ((1, 0), (0, 0)))[active]  # (units, rows, hidden)
            cavity_fields = group_fields(machine, other, parts) - from_unit
            probs = jax.nn.sigmoid(jnp.clip(cavity_fields, -MAX_HIDDEN_FIELD, MAX_HIDDEN_FIELD))
            factors = jnp.expm1(jnp.clip(weights, -MAX_HIDDEN_WEIGHT, MAX_HIDDEN_WEIGHT))
            local_fields += jnp.log(1 + probs[table.unit] * factors[:, None]).sum(-1).T
    return local_fields
