"""What algorithms do with a machine's continuous units, which are drawn and integrated jointly.

Every function here is right for any machine, and costs nothing if it has no such units. The
mathematics is the kind's, behind `Continuous` and `Joint` in `units/conditional.py`.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax import checks
from bmjax.machine import Layout, Machine, blocks, join, split, with_biases
from bmjax.machine.clamps import ClampArray
from bmjax.machine.energies import conditional_means, continuous_groups, energy, group_fields
from bmjax.machine.units import Joint
from bmjax.machine.units.gaussian import JointGaussian


def _indices(layout: Layout) -> np.ndarray:
    return np.flatnonzero(layout.within(layout.continuous)).astype(np.int32)


@jax.jit
def joint(machine: Machine) -> Joint | None:
    """The distribution of the continuous units given the others, if there are any."""
    self_weights = {name: units.self_weights for name, units in continuous_groups(machine).items()}
    among = {link: block for link, block in blocks(machine) if set(link) <= set(self_weights)}
    return JointGaussian.of(self_weights, among) if self_weights else None


def check(machine: Machine) -> None:
    """Refuse a machine that has no finite partition function. A traced one gives NaN."""
    if machine.layout.is_discrete:
        return
    if machine.edges:
        raise ValueError("a machine with Gaussian units cannot have sparse blocks")
    if absent := set(machine.layout.self_weights.values()) - set(machine.params.weights):
        raise ValueError(f"the weights lack the precisions {min(absent)!r}")
    if machine.layout.continuous and not checks.traced(machine):
        with jax.ensure_compile_time_eval():
            joint(machine).check()


def _redraw(machine: Machine, states: Array, free: Any, *noise: Any) -> tuple[Array, Array]:
    """`Joint.redraw` for whole `states` (chains, units)."""
    layout, units = machine.layout, _indices(machine.layout)
    free = jnp.broadcast_to(free, states.shape)[:, units]
    rest = states.at[:, units].multiply(~free)
    parts = split(layout, rest)
    local_fields = jnp.hstack([group_fields(machine, name, parts) for name in layout.continuous])
    values, log_integrals = joint(machine).redraw(local_fields, free, *noise)
    return rest.at[:, units].add(values.astype(rest.dtype)), log_integrals


def at_means(machine: Machine, states: Array, clamp: ClampArray) -> Array:
    """`states` with their free continuous units at their joint mean given the rest."""
    return _redraw(machine, states, clamp.free)[0] if machine.layout.continuous else states


def group_means(machine: Machine, parts: dict[str, Array], clamp: ClampArray) -> dict[str, Array]:
    """`at_means` for states by group. It gives the continuous groups alone."""
    layout = machine.layout
    means = split(layout, at_means(machine, join(layout, parts), clamp))
    return {name: means[name] for name in layout.continuous}


def unit_means(
    machine: Machine, states: Array, clamp: ClampArray, held: tuple[str, ...] = ()
) -> Array:
    """Each discrete unit's mean given the rest, and the continuous units' given the discrete."""
    layout, parts = machine.layout, split(machine.layout, states)
    means = conditional_means(machine, parts, split(layout, clamp), held)
    return join(layout, means | group_means(machine, parts, clamp))


def sample(
    key: Array, machine: Machine, states: Array, clamp: ClampArray, coupling: Any = 1.0
) -> Array:
    """`states` with their free continuous units drawn jointly given the rest, at T = 1.

    The weights between them and the other kinds of unit are multiplied by `coupling`.
    """
    if not machine.layout.continuous:
        return states
    is_continuous = machine.layout.within(machine.layout.continuous)
    noise = jax.random.normal(key, (len(states), is_continuous.sum()), jnp.float32)
    weakened = jnp.where(is_continuous, states, coupling * states)
    return jnp.where(is_continuous, _redraw(machine, weakened, clamp.free, noise)[0], states)


def sample_chains(
    machine: Machine, clamp: ClampArray, keys: Array, states: Array, temperatures: Array
) -> Array:
    """`sample` with a key for each chain, at one temperature or at each chain's."""
    if not machine.layout.continuous:
        return states
    shape = _indices(machine.layout).shape
    noise = jax.vmap(lambda key: jax.random.normal(key, shape, jnp.float32))(keys)
    return _redraw(machine, states, clamp.free, noise, temperatures[..., None])[0]


def log_marginal(machine: Machine, states: Array, clamp: ClampArray) -> Array:
    """log ∫ exp(-E) over the free continuous units, with the others as in `states`."""
    if not machine.layout.continuous:
        return -energy(machine, states)
    rest = jnp.where(machine.layout.within(machine.layout.continuous) & clamp.free, 0, states)
    return _redraw(machine, rest, clamp.free)[1] - energy(machine, rest)


def internal_energy(machine: Machine, states: Array) -> Array:
    """The terms of the energy that hold continuous units alone, without their biases."""
    layout = machine.layout
    if not layout.continuous:
        return jnp.zeros(states.shape[:-1], jnp.float32)
    unbiased = with_biases(machine, jnp.zeros(states.shape[-1], jnp.float32))
    return energy(unbiased, states * layout.within(layout.continuous)) - machine.offset


def add_to_components(
    machine: Machine, means: Array, clamp: ClampArray, fields: Array, log_sums: Array
) -> tuple[Array, Array]:
    """Extend distributions exp(fields · s - log_sums) of the discrete units to the continuous ones.

    Those get the `means` (components, units), and keep the machine's `internal_energy`.
    """
    if not machine.layout.continuous:
        return fields, log_sums
    units = _indices(machine.layout)
    fields = fields.at[:, units].set(joint(machine).fields_for_means(means[:, units]))
    known = clamp.values * machine.layout.within(machine.layout.continuous)
    known = jnp.broadcast_to(known, fields.shape).astype(jnp.float32)
    log_sums += _redraw(with_biases(machine, fields), known, clamp.free)[1]
    return fields, log_sums + (jnp.sum(fields * known, axis=-1) - internal_energy(machine, known))


def integrate_out(
    layout: Layout, weights: Any, biases: Array, free: Array
) -> tuple[Array, Array, Any]:
    """The dense weights, biases and log constant left when the `free` continuous units are gone.

    The `weights` are those of `dense_weights`. The new ones have a diagonal too.
    """
    if not layout.continuous:
        return weights, biases, 0.0
    units = _indices(layout)
    matrix = -weights[units][:, units]
    is_diagonal = layout.independent(layout.continuous)
    distribution = JointGaussian(matrix.diagonal() if is_diagonal else matrix)
    columns = jnp.column_stack([weights[units], biases[units]])
    changes, log_volume = distribution.integrate_out(columns, free[units])
    return weights + changes[:-1, :-1], biases + changes[-1, :-1], changes[-1, -1] / 2 + log_volume


def self_statistics(
    machine: Machine, parts: dict[str, Array], row_weights: Array, is_mean: Any = None
) -> dict[str, Array]:
    """`Continuous.self_statistics` of states by group, under the names of the self-weights."""
    layout = machine.layout
    is_mean = {} if is_mean is None else split(layout, is_mean)
    return {
        layout.self_weights[name]: units.self_statistics(
            parts[name], row_weights, is_mean.get(name)
        )
        for name, units in continuous_groups(machine).items()
    }
