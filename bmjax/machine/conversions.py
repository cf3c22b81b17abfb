"""Machines from and to plain matrices and Ising models, and to lists of edges."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax import checks
from bmjax.checks import Numbers
from bmjax.machine import Machine, Params, couplings, entries, join, matmul, precision, scales
from bmjax.machine.layout import Group, Layout, Link
from bmjax.machine.sparse import Sparse

MAX_DENSE_UNITS = 2**15  # A float32 matrix of this many units takes 4 GiB.
MAX_ASYMMETRY = 1e-6  # [i, j] and [j, i] may differ by this share of their size, from rounding.


def from_dense(weights: Numbers, biases: Numbers) -> Machine:
    """A machine of visible units from symmetric `weights` (n, n), zero on the diagonal.

    >>> bmjax.from_dense([[0, 2], [2, 0]], biases=[-1, -1]).layout.sizes
    {'visible': 2}
    """
    return _dense_machine(*_check_parameters(weights, biases, "weights", "biases"), 0.0)


def _dense_machine(weights: Any, biases: Any, offset: Any) -> Machine:
    link = Link("visible", "visible")
    params = Params({link.name: checks.numpy_for(weights).triu(weights, 1)}, {"visible": biases})
    layout = Layout((Group("visible", len(biases)),), (link,))
    return precision.to_float32(Machine(layout, params, offset))


def check_dense_size(machine: Machine) -> None:
    if machine.sparse and (units := machine.layout.state_size) > MAX_DENSE_UNITS:
        raise ValueError(
            f"a sparse machine of {units:,} units is too large for a matrix (the limit is"
            f" {MAX_DENSE_UNITS:,}): use bmjax.to_edges"
        )


def to_dense(machine: Machine) -> tuple[Array, Array]:
    """The symmetric weights and the biases. Units are ordered: inputs, visible, hidden.

    Gaussian units have -λ on the diagonal, and are in the data's own units: up to a constant, the
    energy is -(s · W s / 2 + θ · s).

    >>> [array.tolist() for array in bmjax.to_dense(machine)]
    [[[0.0, 2.0], [2.0, 0.0]], [-1.0, -1.0]]
    """
    machine.layout.require_pairs("a matrix of weights")
    weights, biases = _dense_parameters(machine.without_metadata())
    if not machine.layout.has_scales:
        return weights, biases
    locations, spreads = np.asarray(scales.locations_and_scales(machine.layout), np.float32)
    biases = (biases - matmul(weights, locations / spreads)) / spreads
    return weights / spreads / spreads[:, None], biases


@jax.jit
def _dense_parameters(machine: Machine) -> tuple[Array, Array]:
    return dense_weights(machine), join(machine.layout, machine.params.biases)


def dense_weights(machine: Machine) -> Array:
    """The symmetric matrix of all units in standard units, with -λ on the diagonal."""
    check_dense_size(machine)
    layout = machine.layout
    dtype = jnp.result_type(*jax.tree.leaves(machine.params), "f")
    weights = jnp.zeros((layout.state_size, layout.state_size), dtype)
    for name, part in layout.slices.items():
        for other, block in couplings(machine, name):
            full = block.dense() if isinstance(block, Sparse) else block
            weights = weights.at[part, layout.slices[other]].set(full)
        if self_weights := layout.self_weights.get(name):
            weights = weights.at[part, part].add(-jnp.diag(machine.params.weights[self_weights]))
    return weights


def to_edges(machine: Machine) -> tuple[Array, Array, Array]:
    """The edges (m, 2), weights and biases of a discrete machine, in the order of `to_dense`.

    >>> [array.tolist() for array in bmjax.to_edges(machine)]
    [[[0, 1]], [2.0], [-1.0, -1.0]]
    """
    machine.layout.require_discrete("to_edges")
    machine.layout.require_pairs("to_edges")
    return _edge_parameters(machine.without_metadata())


@jax.jit
def _edge_parameters(machine: Machine) -> tuple[Array, Array, Array]:
    weights, first, second, _ = entries(machine)
    return jnp.stack([first, second], 1), weights, join(machine.layout, machine.params.biases)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Ising:
    """H(σ) = -Σ_{i<j} J_ij σ_i σ_j - Σ_i h_i σ_i + offset: `couplings` J and `fields` h."""

    couplings: Array
    fields: Array
    offset: Array


def from_ising(couplings: Numbers, fields: Numbers, offset: Numbers = 0.0) -> Machine:
    """The machine whose energy at s is the Ising energy H(σ) at σ = 2s - 1, constant included.

    >>> print(bmjax.energy(bmjax.from_ising([[0, 1], [1, 0]], fields=[0, 0]), rows))
    [-1. -1.]
    """
    spin_weights, spin_biases = _check_parameters(couplings, fields, "couplings", "fields")
    # The biases must match the upper triangle, which is the one that is stored.
    if not checks.traced(spin_weights):
        spin_weights = np.triu(spin_weights) + np.triu(spin_weights).T
    row_sums = spin_weights.sum(axis=1)
    constant = checks.precise(offset, "offset") + spin_biases.sum() - row_sums.sum() / 2
    return _dense_machine(4 * spin_weights, 2 * spin_biases - 2 * row_sums, constant)


def to_ising(machine: Machine) -> Ising:
    """The Ising model with the same energies as `machine`.

    >>> bmjax.to_ising(machine).couplings.tolist()
    [[0.0, 0.5], [0.5, 0.0]]
    """
    machine.layout.require_discrete("to_ising")
    originals, is_traced = precision.valid_originals(machine), checks.staged(machine)
    with nullcontext(machine) if is_traced else precision.in_float64(machine, originals) as wide:
        weights, biases = to_dense(wide)
        offset = wide.offset - biases.sum() / 2 - weights.sum() / 8
        ising = Ising(weights / 4, biases / 2 + weights.sum(axis=1) / 4, offset)
        return jax.tree.map(jnp.float32, ising)


def to_spins(states: Numbers) -> Array:
    """σ = 2s - 1. NaN stays NaN.

    >>> print(bmjax.to_spins([0, 1]))
    [-1.  1.]
    """
    return 2 * _check_two_valued(states, "states", 0) - 1


def from_spins(spins: Numbers) -> Array:
    """s = (σ + 1) / 2. NaN stays NaN.

    >>> print(bmjax.from_spins([-1, 1]))
    [0. 1.]
    """
    return (_check_two_valued(spins, "spins", -1) + 1) / 2


def _check_two_valued(values: Numbers, name: str, low: int) -> Array:
    array = checks.numeric(values, name).astype(np.float32)
    if not checks.traced(array):
        wrong = array[(array != low) & (array != 1) & ~np.isnan(array)]
        if wrong.size:
            raise ValueError(f"{name} must be {low} or 1, got {wrong[0]:g}")
    return jnp.asarray(array)


def check_symmetric(matrix: Any, dtype: np.dtype, name: str, advice: str) -> None:
    """Refuse a float64 matrix, dense or sparse, unless it is symmetric with a zero diagonal.

    It was computed in `dtype`, which may leave in any entry an error in proportion to the largest.
    We allow 4 eps of that in float32, and in float64 the 2¹⁶ eps of inverting a large matrix.
    """
    if matrix.diagonal().any():
        i = matrix.diagonal().nonzero()[0][0]
        raise ValueError(f"{name} must have a zero diagonal, but [{i}, {i}] is {matrix[i, i]:g}")
    noise = 0.0 if dtype.kind != "f" else 2.0**-21 if dtype.itemsize <= 4 else 2.0**-36
    asymmetric = abs(matrix - matrix.T) - MAX_ASYMMETRY * abs(matrix) > noise * abs(matrix).max()
    if asymmetric.max():
        i, j = np.transpose((asymmetric + asymmetric.T).nonzero())[0]
        raise ValueError(
            f"{name} must be symmetric, but [{i}, {j}] is {matrix[i, j]:.8g} and [{j}, {i}] is"
            f" {matrix[j, i]:.8g}; {advice}"
        )


def _check_parameters(
    matrix: Numbers, vector: Numbers, name: str, vector_name: str
) -> tuple[Any, Any]:
    """The symmetric `matrix` and the `vector` in float64, or in float32 if they are traced."""
    raw = checks.numeric(matrix, name)
    square, biases = checks.precise(raw, name), checks.precise(vector, vector_name)
    if square.ndim != 2 or square.shape[0] != square.shape[1] or not square.size:
        raise ValueError(f"{name} must be a non-empty square matrix, got shape {square.shape}")
    if biases.shape != square.shape[:1]:
        raise ValueError(f"{vector_name} must have shape {square.shape[:1]}, got {biases.shape}")
    if not checks.traced(square):
        advice = f"if that is only rounding, pass ({name} + {name}.T) / 2"
        check_symmetric(square, raw.dtype, name, advice)
    return square, biases
