"""Machines from and to plain matrices and Ising models."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax import checks
from bmjax.checks import Numbers
from bmjax.machine import Group, Layout, Link, Machine, Params, couplings, join
from bmjax.sparse import Sparse

MOST_DENSE_UNITS = 2**15


def from_dense(weights: Numbers, biases: Numbers) -> Machine:
    """A machine of visible units from symmetric `weights` (n, n), zero on the diagonal."""
    weights, biases = _checked(weights, biases, "weights", "biases")
    link = Link("visible", "visible")
    params = Params({link.name: jnp.triu(weights, 1)}, {"visible": jnp.asarray(biases)})
    layout = Layout((Group("visible", len(biases)),), (link,))
    return Machine(layout, params, jnp.zeros((), jnp.float32))


@jax.jit
def to_dense(machine: Machine) -> tuple[Array, Array]:
    """The symmetric weights and the biases. Units are ordered: inputs, visible, hidden."""
    layout = machine.layout
    if machine.sparse and layout.units > MOST_DENSE_UNITS:
        raise ValueError(
            f"a sparse machine of {layout.units:,} units is too large for a matrix (the limit is"
            f" {MOST_DENSE_UNITS:,}): use bmjax.to_edges"
        )
    weights = jnp.zeros((layout.units, layout.units), jnp.float32)
    for name, place in layout.places.items():
        for other, block in couplings(machine, name):
            full = block.dense() if isinstance(block, Sparse) else block
            weights = weights.at[place, layout.places[other]].set(full)
    return weights, join(layout, machine.params.biases)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Ising:
    """H(σ) = -Σ_{i<j} J_ij σ_i σ_j - Σ_i h_i σ_i + offset: `couplings` J and `fields` h."""

    couplings: Array
    fields: Array
    offset: Array


def from_ising(couplings: Numbers, fields: Numbers, offset: Numbers = 0.0) -> Machine:
    """The machine whose energy at s is the Ising energy H(σ) at σ = 2s - 1, constant included."""
    spin_weights, spin_biases = _checked(couplings, fields, "couplings", "fields")
    row_sums = spin_weights.sum(axis=1)
    constant = checks.finite(offset, "offset") + spin_biases.sum() - row_sums.sum() / 2
    machine = from_dense(4 * spin_weights, 2 * spin_biases - 2 * row_sums)
    return replace(machine, offset=jnp.asarray(constant, jnp.float32))


def to_ising(machine: Machine) -> Ising:
    """The Ising model with the same energies as `machine`."""
    weights, biases = to_dense(machine)
    offset = machine.offset - biases.sum() / 2 - weights.sum() / 8
    return Ising(weights / 4, biases / 2 + weights.sum(axis=1) / 4, offset)


def to_spins(states: Numbers) -> Array:
    """σ = 2s - 1. NaN stays NaN."""
    return 2 * _two_valued(states, "states", 0) - 1


def from_spins(spins: Numbers) -> Array:
    """s = (σ + 1) / 2. NaN stays NaN."""
    return (_two_valued(spins, "spins", -1) + 1) / 2


def _two_valued(values: Numbers, name: str, low: int) -> Array:
    array = checks.numeric(values, name).astype(np.float32)
    if not checks.traced(array):
        wrong = array[(array != low) & (array != 1) & ~np.isnan(array)]
        if wrong.size:
            raise ValueError(f"{name} must be {low} or 1, got {wrong[0]:g}")
    return jnp.asarray(array)


def _checked(matrix: Numbers, vector: Numbers, name: str, vector_name: str) -> tuple[Any, Any]:
    square, line = checks.finite(matrix, name), checks.finite(vector, vector_name)
    if square.ndim != 2 or square.shape[0] != square.shape[1] or not square.size:
        raise ValueError(f"{name} must be a non-empty square matrix, got shape {square.shape}")
    if line.shape != square.shape[:1]:
        raise ValueError(f"{vector_name} must have shape {square.shape[:1]}, got {line.shape}")
    if checks.traced(square):
        return square, line
    if square.diagonal().any():
        i = square.diagonal().nonzero()[0][0]
        raise ValueError(f"{name} must have a zero diagonal, but [{i}, {i}] is {square[i, i]:g}")
    rounding = 1e-6 * np.abs(square).max()
    for i, j in np.argwhere(np.abs(square - square.T) > rounding)[:1]:
        raise ValueError(
            f"{name} must be symmetric, but [{i}, {j}] is {square[i, j]:g}"
            f" and [{j}, {i}] is {square[j, i]:g}"
        )
    return square, line
