"""Sparse machines: from lists of edges, lattices, SciPy matrices and NetworkX graphs."""

from collections.abc import Sequence
from math import prod
from typing import Any

import jax
import numpy as np

from bmjax import checks, kernels
from bmjax.checks import Numbers
from bmjax.machine import Machine, Params, precision
from bmjax.machine.conversions import check_symmetric
from bmjax.machine.layout import Group, Layout, Link

MAX_UNITS, MAX_EDGES = 10_000_000, 50_000_000  # Larger graphs are refused before they fill memory.


def check_size(units: int, edges: int) -> None:
    for count, limit, name in ((units, MAX_UNITS, "units"), (edges, MAX_EDGES, "edges")):
        if count > limit:
            raise ValueError(f"{count:,} {name} are past the limit of {limit:,}")


def from_edges(edges: Numbers, weights: Numbers, biases: Numbers, *, hidden: int = 0) -> Machine:
    """A sparse machine, whose time and memory grow with its edges.

    Args:
        edges: (m, 2) unit numbers from 0. The weights of a repeated edge are added up.
        weights: (m,).
        biases: (n,), which gives the number of units.
        hidden: How many units, the last ones, are hidden.

    >>> bmjax.from_edges([[0, 1], [1, 2]], [2, -1], biases=[0, 0, 0], hidden=1).layout.sizes
    {'visible': 2, 'hidden': 1}
    """
    return from_edges_and_offset(edges, weights, biases, hidden, 0.0)


def from_edges_and_offset(
    edges: Numbers, weights: Numbers, biases: Numbers, hidden: int, offset: Any
) -> Machine:
    """`from_edges`, with a constant `offset` in the energy."""
    pairs, biases = checks.numeric(edges, "edges"), checks.numeric(biases, "biases")
    if biases.ndim != 1 or not biases.size:
        raise ValueError(f"biases must be a non-empty list, got shape {biases.shape}")
    size = len(biases)
    check_size(size, pairs.size // 2)
    pairs, weights = _check_pairs(pairs, size), checks.precise(weights, "weights")
    if weights.shape != (len(pairs),):
        raise ValueError(f"weights must have shape ({len(pairs)},), got {weights.shape}")
    if checks.count(hidden, "hidden", least=0) >= size:
        raise ValueError(f"{hidden} hidden units leave none of the {size} visible")
    pairs, weights = _merge_repeated_edges(pairs, weights)
    groups = Group("visible", size - hidden), Group("hidden", hidden, "hidden")
    ends, blocks = {}, {}
    # The edges with 0, 1 and 2 hidden ends are three blocks, each numbered within its two groups.
    for hidden_ends, (first, second) in enumerate(((0, 0), (0, 1), (1, 1))):
        inside = (pairs >= size - hidden).sum(axis=1) == hidden_ends
        if inside.any():
            link = Link(groups[first].name, groups[second].name)
            ends[link] = pairs[inside] - (size - hidden) * np.array([first, second])
            blocks[link.name] = weights[np.flatnonzero(inside)]
    layout = Layout(groups if hidden else groups[:1], tuple(ends))
    biases = checks.precise(biases, "biases")
    params = Params(blocks, {name: biases[part] for name, part in layout.slices.items()})
    return precision.to_float32(kernels.with_edges(Machine(layout, params, offset), ends))


def _merge_repeated_edges(pairs: np.ndarray, weights: Any) -> tuple[np.ndarray, Any]:
    """Each edge once, lower end first, in the order of first mention, with its total weight."""
    pairs = np.sort(pairs, axis=1)
    codes = pairs[:, 0].astype(np.int64) << 32 | pairs[:, 1]  # One integer stands for each pair.
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    if len(first) == len(pairs):
        return pairs, weights
    order = np.argsort(first)
    return pairs[first[order]], _segment_sum(weights, inverse, len(first))[order]


def _check_pairs(pairs: Any, size: int) -> np.ndarray:
    """The edges as int32 (m, 2), if each joins two different units of the `size`."""
    checks.require_concrete(edges=pairs)
    if pairs.size and (pairs.ndim != 2 or pairs.shape[1] != 2):
        raise ValueError(f"edges must have shape (m, 2), got {pairs.shape}")
    pairs = pairs.reshape(-1, 2)
    wrong = (pairs < 0) | (pairs >= size) | (pairs != np.floor(pairs))
    if wrong.any():
        row, end = checks.first_index(wrong)
        raise ValueError(
            f"edge {row} names unit {pairs[row, end]}, but the units are 0 to {size - 1}"
        )
    if (loops := pairs[:, 0] == pairs[:, 1]).any():
        row = loops.argmax()
        raise ValueError(f"edge {row} joins unit {pairs[row, 0]} to itself: use its bias")
    return pairs.astype(np.int32)


def lattice(
    shape: Sequence[int], coupling: Numbers = 1.0, field: Numbers = 0.0, *, periodic: bool = True
) -> Machine:
    """The Ising model H(σ) = -Σ J_ij σ_i σ_j - Σ h_i σ_i on a grid of any dimension, σ = 2s - 1.

    Args:
        shape: The sides. Units are numbered in row-major order.
        coupling: J: one number, or an array (dimensions, *shape) with each site's bond to the next
            site along each axis.
        field: h: one number, or an array of the grid's shape.
        periodic: Whether the last site along an axis is bonded to the first, on sides above 2.

    >>> print(bmjax.energy(bmjax.lattice((4, 4)), np.ones(16)))
    -32.0
    """
    checks.require_concrete(shape=shape, periodic=periodic)
    sides = tuple(checks.count(side, "a side") for side in np.ravel(shape).tolist())
    check_size(size := prod(sides), size * sum(side > 1 for side in sides))
    sites = np.arange(size, dtype=np.int32).reshape(sides)
    couplings = _broadcast(coupling, (len(sides), *sides), "coupling")
    following = np.stack([np.roll(sites, -1, axis) for axis in range(len(sides))])
    wraps = np.reshape([periodic and side > 2 for side in sides], (-1, *[1] * len(sides)))
    bonded = (following > sites) | wraps
    pairs = np.stack([np.broadcast_to(sites, bonded.shape)[bonded], following[bonded]], axis=1)
    return from_spin_edges(pairs, couplings[bonded], _broadcast(field, sides, "field").ravel())


def from_spin_edges(pairs: np.ndarray, couplings: np.ndarray, fields: np.ndarray) -> Machine:
    """The sparse machine with the energy -Σ J_ij σ_i σ_j - Σ h_i σ_i, constant included."""
    # Substituting σ = 2s - 1 gives w_ij = 4 J_ij and b_i = 2 h_i - 2 Σ_j J_ij.
    totals = _segment_sum(couplings.repeat(2), pairs.ravel(), len(fields))
    offset = fields.sum() - couplings.sum()
    return from_edges_and_offset(pairs, 4 * couplings, 2 * fields - 2 * totals, 0, offset)


def _segment_sum(values: np.ndarray, segments: np.ndarray, count: int) -> Any:
    if checks.traced(values):
        return jax.ops.segment_sum(values, segments, count)
    return np.bincount(segments, values, count)


def _broadcast(values: Numbers, shape: tuple[int, ...], name: str) -> np.ndarray:
    array = checks.precise(values, name)
    if array.shape not in ((), shape):
        raise ValueError(f"{name} must be one number or have shape {shape}, got {array.shape}")
    return checks.numpy_for(array).broadcast_to(array, shape)


def from_scipy(weights: Any, biases: Numbers | None = None, *, hidden: int = 0) -> Machine:
    """A sparse machine from a symmetric SciPy sparse matrix with a zero diagonal.

    >>> import scipy
    >>> bmjax.from_scipy(scipy.sparse.csr_array([[0, 2], [2, 0]])).sparse
    True
    """
    if not hasattr(weights, "tocoo") or weights.shape != (weights.shape[0],) * 2:
        raise ValueError("weights must be a square SciPy sparse matrix")
    check_size(size := weights.shape[0], weights.nnz // 2)
    matrix = weights.tocsr().astype(np.float64)
    checks.finite(matrix.data, "weights")
    check_symmetric(matrix, weights.dtype, "weights", "for one triangle, pass weights + weights.T")
    entries = matrix.tocoo()
    upper = entries.row < entries.col
    pairs = np.stack([entries.row[upper], entries.col[upper]], axis=1)
    biases = _broadcast(0 if biases is None else biases, (size,), "biases")
    return from_edges(pairs, entries.data[upper], biases, hidden=hidden)


def from_networkx(graph: Any, *, weight: str = "weight", bias: str = "bias") -> Machine:
    """A sparse machine with a unit for each node, in the order of `graph.nodes`.

    Edges without the attribute `weight` weigh 1, and nodes without the attribute `bias` have 0.

    >>> import networkx
    >>> bmjax.from_networkx(networkx.petersen_graph()).layout.sizes
    {'visible': 10}
    """
    if graph.is_directed():
        raise ValueError("links are symmetric, so the graph must be undirected")
    check_size(len(graph), graph.number_of_edges())
    if looped := [node for node in graph if graph.has_edge(node, node)]:
        raise ValueError(f"the node {looped[0]!r} is joined to itself: use its bias")
    number, edges = {node: k for k, node in enumerate(graph)}, graph.edges(data=weight, default=1)
    return from_edges(
        [(number[first], number[second]) for first, second, _ in edges],
        [value for *_, value in edges],
        [value for _, value in graph.nodes(data=bias, default=0)],
    )
