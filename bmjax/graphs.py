"""Sparse machines: from edges, terms, lattices, SciPy matrices and NetworkX graphs."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import Any

import jax
import numpy as np
from jax import Array

from bmjax import checks, kernels
from bmjax.checks import Numbers
from bmjax.machine import Machine, Params, precision
from bmjax.machine.conversions import check_symmetric
from bmjax.machine.layout import Group, Layout, Link
from bmjax.machine.naming import Names
from bmjax.machine.products import add_products, merged_products
from bmjax.randomness import checked_key

MAX_UNITS, MAX_EDGES = 10_000_000, 50_000_000  # Larger graphs are refused before they fill memory.


def check_size(units: int, edges: int, width: int = 1) -> None:
    """For units with `width` values, the counts are of one-hot entries and of their edges."""
    kind = " of the one-hot state" if width > 1 else ""
    for count, limit, name in ((units, MAX_UNITS, "units"), (edges, MAX_EDGES, "edges")):
        if count > limit:
            raise ValueError(f"{count:,} {name}{kind} are past the limit of {limit:,}")


def from_edges(
    edges: Numbers,
    weights: Numbers,
    biases: Numbers,
    *,
    hidden: int = 0,
    categories: int | None = None,
) -> Machine:
    """A sparse machine, whose time and memory grow with its edges.

    Args:
        edges: (m, 2) unit numbers from 0. The weights of a repeated edge are added up.
        weights: (m,). With `categories`, an edge adds -weight to the energy if its ends are equal.
            With weights (m, q, q), edge k adds -weights[k, a, b] if its ends have values a and b.
        biases: (n,), which gives the number of units. With `categories`, (n, q) gives each value
            its own, and (n,) are those of the first value alone.
        hidden: How many units, the last ones, are hidden.
        categories: q, for a Potts model. Each unit then has q values, and is one-hot in a state.

    >>> bmjax.from_edges([[0, 1], [1, 2]], [2, -1], biases=[0, 0, 0], hidden=1).layout.sizes
    {'visible': 2, 'hidden': 1}
    >>> potts = bmjax.from_edges([[0, 1]], [2], biases=[0, 0], categories=3)
    >>> print(bmjax.energy(potts, [0, 1, 0, 0, 1, 0]))
    -2.0
    """
    if categories is None:
        return from_edges_and_offset(edges, weights, biases, hidden, 0.0)
    width, biases = checks.count(categories, "categories", 2), checks.precise(biases, "biases")
    if biases.ndim not in (1, 2) or not biases.size:
        raise ValueError(f"biases must have shape (n,) or (n, {width}), got {biases.shape}")
    pairs = _check_pairs(checks.numeric(edges, "edges"), len(biases))
    entry_pairs, weights = _entry_edges(pairs, weights, len(biases), width)
    biases = _biases_by_value(biases, biases.shape[:1], width, "biases")
    return _sparse_machine(entry_pairs, weights, biases.ravel(), hidden, 0.0, width)


def from_terms(terms: Mapping[Any, float], units: int | None = None, *, hidden: int = 0) -> Machine:
    """The machine with E = -Σ coefficient × the product of those 0/1 units.

    Args:
        terms: For each tuple of unit numbers, from 0, its coefficient. `~i` stands for 1 - s_i.
            Tuples with the same units add up, and `()` is a constant.
        units: How many there are. By default, up to the highest that is named.
        hidden: How many units, the last ones, are hidden.

    >>> triple = bmjax.from_terms({(0, 1, 2): 1.5, (3,): -1})
    >>> print(bmjax.energy(triple, [[1, 1, 1, 0], [1, 0, 1, 1]]))
    [-1.5  1. ]
    """
    products = merged_products(terms)
    named = 1 + max((int(max(i, ~i)) for key in terms for i in key), default=-1)
    size = checks.count(named if units is None else units, "units")
    if named > size:
        raise ValueError(f"a term names unit {named - 1}, but the units are 0 to {size - 1}")
    check_size(size, sum(map(len, products)) // 2)
    offset, biases = -products.pop((), 0.0), np.zeros(size)
    plain = [key for key in products if len(key) <= 2 and min(key) >= 0]
    pairs = {key: products.pop(key) for key in plain if len(key) == 2}
    for (unit,) in (key for key in plain if len(key) == 1):
        biases[unit] = products.pop((unit,))
    machine = from_edges_and_offset(list(pairs), list(pairs.values()), biases, hidden, offset)
    return add_products(machine, products)


def from_edges_and_offset(
    edges: Numbers, weights: Numbers, biases: Numbers, hidden: int, offset: Any
) -> Machine:
    """`from_edges` for binary units, with a constant `offset` in the energy."""
    pairs, biases = checks.numeric(edges, "edges"), checks.precise(biases, "biases")
    if biases.ndim != 1 or not biases.size:
        raise ValueError(f"biases must be a non-empty list, got shape {biases.shape}")
    pairs, weights = _check_pairs(pairs, len(biases)), checks.precise(weights, "weights")
    if weights.shape != (len(pairs),):
        raise ValueError(f"weights must have shape ({len(pairs)},), got {weights.shape}")
    return _sparse_machine(pairs, weights, biases, hidden, offset, 1)


def _entry_edges(
    pairs: np.ndarray, weights: Numbers, units: int, width: int
) -> tuple[np.ndarray, Any]:
    """A Potts model's edges between entries of the one-hot state, and their weights.

    An edge with one weight joins its ends' equal values, and one with a block all pairs of values.
    """
    array, shapes = checks.precise(weights, "weights"), ((len(pairs),), (len(pairs), width, width))
    if array.shape not in shapes:
        raise ValueError(f"weights must have shape {shapes[0]} or {shapes[1]}, got {array.shape}")
    check_size(units * width, array.size * (width if array.ndim == 1 else 1), width)
    if array.ndim == 1:
        values, array = np.arange(width, dtype=np.int32)[:, None], array.repeat(width)
    else:
        values = np.indices((width, width), np.int32).reshape(2, -1).T
    return (width * pairs[:, None] + values).reshape(-1, 2), array.ravel()


def _biases_by_value(values: Numbers, sites: tuple[int, ...], width: int, name: str) -> Any:
    """(units, width). Numbers that have no axis of values belong to the first value."""
    array, shape = checks.precise(values, name), (*sites, width)
    xp = checks.numpy_for(array)
    if array.shape in ((), sites):
        if array.shape[-1:] == (width,) and not checks.traced(array) and array.any():
            raise ValueError(
                f"{name} of shape {sites} could be by unit or by value: give the shape {shape}"
            )
        return xp.broadcast_to(array, sites).reshape(-1, 1) * (np.arange(width) == 0)
    if array.shape == (prod(sites), width):
        return array
    # A last axis of length 1 would give all the values the same bias, which has no effect.
    if array.shape[-1] == width:
        with suppress(ValueError):
            return xp.broadcast_to(array, shape).reshape(-1, width)
    raise ValueError(
        f"{name} must have shape {sites}, or broadcast to {shape} with {width} values on its last"
        f" axis; got {array.shape}"
    )


def _sparse_machine(
    pairs: np.ndarray, weights: Any, biases: Any, hidden: int, offset: Any, width: int
) -> Machine:
    """The machine with these checked edges between entries, of which a unit has `width`."""
    units = len(biases) // width
    if checks.count(hidden, "hidden", least=0) >= units:
        raise ValueError(f"{hidden} hidden units leave none of the {units} visible")
    pairs, weights = _merge_repeated_edges(pairs, weights)
    groups = tuple(
        Group(role, count * width, role, (width,) * count if width > 1 else ())
        for role, count in (("visible", units - hidden), ("hidden", hidden))
    )
    is_hidden = pairs >= groups[0].size
    hidden_ends = is_hidden[:, 0].astype(np.int8) + is_hidden[:, 1]
    pairs, ends, blocks = np.where(is_hidden, pairs - groups[0].size, pairs), {}, {}
    # The edges with 0, 1 and 2 hidden ends are three blocks, each numbered within its two groups.
    for first, second in ((0, 0), (0, 1), (1, 1)):
        if (inside := np.flatnonzero(hidden_ends == first + second)).size:
            link = Link(groups[first].name, groups[second].name)
            ends[link], blocks[link.name] = pairs.take(inside, axis=0), weights[inside]
    layout = Layout(groups if hidden else groups[:1], tuple(ends))
    params = Params(blocks, {name: biases[part] for name, part in layout.slices.items()})
    return precision.to_float32(kernels.with_edges(Machine(layout, params, offset), ends))


def _merge_repeated_edges(pairs: np.ndarray, weights: Any) -> tuple[np.ndarray, Any]:
    """Each edge once, lower end first, in the order of first mention, with its total weight."""
    pairs = np.stack([np.minimum(*pairs.T), np.maximum(*pairs.T)], axis=1)
    codes = pairs[:, 0].astype(np.int64) << 32 | pairs[:, 1]  # One integer stands for each pair.
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    if len(first) == len(pairs):
        return pairs, weights
    order = np.argsort(first)
    return pairs[first[order]], _segment_sum(weights, inverse, len(first))[order]


def _check_pairs(pairs: Any, size: int) -> np.ndarray:
    """The edges as int32 (m, 2), if each joins two different units of the `size`."""
    checks.require_concrete(edges=pairs)
    check_size(size, pairs.size // 2)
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
    shape: Sequence[int],
    coupling: Numbers = 1.0,
    field: Numbers = 0.0,
    *,
    periodic: bool = True,
    categories: int | None = None,
) -> Machine:
    """The Ising model H(σ) = -Σ J_ij σ_i σ_j - Σ h_i σ_i on a grid of any dimension, σ = 2s - 1.

    With `categories` it is the Potts model H(x) = -Σ J_ij δ(x_i, x_j) - Σ h_i(x_i).

    Args:
        shape: The sides. Units are numbered in row-major order.
        coupling: J: one number, or an array (dimensions, *shape) with each site's bond to the next
            site along each axis.
        field: h: one number, or an array of the grid's shape. In a Potts model these act on the
            first value alone, and an array (q,), (*shape, q) or (units, q) gives each its own.
        periodic: Whether the last site along an axis is bonded to the first, on sides above 2.
        categories: q, the number of values of a Potts model's units, which are one-hot in a state.

    >>> print(bmjax.energy(bmjax.lattice((4, 4)), np.ones(16)))
    -32.0
    >>> print(bmjax.energy(bmjax.lattice((4, 4), categories=3), np.tile([0, 1, 0], 16)))
    -32.0
    """
    checks.require_concrete(shape=shape, periodic=periodic)
    sides = tuple(checks.count(side, "a side") for side in np.ravel(shape).tolist())
    if not sides:
        raise ValueError("a lattice's shape needs at least one side")
    check_size(size := prod(sides), size * sum(side > 1 for side in sides))
    sites = np.arange(size, dtype=np.int32).reshape(sides)
    couplings = _broadcast(coupling, (len(sides), *sides), "coupling")
    following = np.stack([np.roll(sites, -1, axis) for axis in range(len(sides))])
    wraps = np.reshape([periodic and side > 2 for side in sides], (-1, *[1] * len(sides)))
    bonded = (following > sites) | wraps
    pairs = np.stack([np.broadcast_to(sites, bonded.shape)[bonded], following[bonded]], axis=1)
    if categories is None:
        return from_spin_edges(pairs, couplings[bonded], _broadcast(field, sides, "field").ravel())
    width = checks.count(categories, "categories", 2)
    entry_pairs, weights = _entry_edges(pairs, couplings[bonded], size, width)
    biases = _biases_by_value(field, sides, width, "field").ravel()
    return _sparse_machine(entry_pairs, weights, biases, 0, 0.0, width)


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


def from_networkx(
    graph: Any,
    *,
    weight: str = "weight",
    bias: str = "bias",
    hidden: Iterable[Hashable] = (),
    key: Array | None = None,
    scale: float = 0.1,
) -> Machine:
    """A sparse machine with a unit for each node. `machine.nodes` has their labels, in order.

    Visible units come first, and each part has the order of `graph.nodes`. A DataFrame's columns
    are matched to the visible labels, unless those just count from 0.

    Args:
        graph: An undirected NetworkX graph.
        weight: The attribute that holds an edge's weight. Without it, an edge weighs 1.
        bias: The attribute that holds a node's bias. Without it, a node has 0.
        hidden: The labels of the nodes that are hidden.
        key: With a JAX random key the machine is untrained, as an architecture is: the attributes
            are unused, and the weights are normal with the standard deviation `scale`.

    >>> import networkx
    >>> bmjax.from_networkx(networkx.path_graph("abc"), hidden=["b"]).nodes
    ('a', 'c', 'b')
    """
    if graph.is_directed():
        raise ValueError("links are symmetric, so the graph must be undirected")
    check_size(len(graph), graph.number_of_edges())
    if looped := [node for node in graph if graph.has_edge(node, node)]:
        raise ValueError(f"the node {looped[0]!r} is joined to itself: use its bias")
    nodes, hidden_count = hidden_last(graph, hidden)
    number, edges = {node: k for k, node in enumerate(nodes)}, graph.edges(data=weight, default=1)
    pairs = [(number[first], number[second]) for first, second, _ in edges]
    weights: Any = [value for *_, value in edges]
    biases: Any = [graph.nodes[node].get(bias, 0) for node in nodes]
    if key is not None:
        noise = jax.random.normal(checked_key(key), (len(pairs),), np.float32)
        weights, biases = checks.finite(scale, "scale") * noise, np.zeros(len(nodes))
    return with_nodes(from_edges(pairs, weights, biases, hidden=hidden_count), nodes)


def hidden_last(
    nodes: Iterable[Hashable], hidden: Iterable[Hashable]
) -> tuple[list[Hashable], int]:
    """The labels of the visible nodes and then of the hidden ones, and how many are hidden."""
    if isinstance(hidden, str) or not isinstance(hidden, Iterable):
        raise ValueError(f"hidden must be a list of nodes, got {hidden!r}")
    nodes, hidden = list(nodes), dict.fromkeys(hidden)
    if absent := hidden.keys() - nodes:
        raise ValueError(f"hidden names {min(map(repr, absent))}, which is not among the nodes")
    return sorted(nodes, key=hidden.__contains__), len(hidden)


def with_nodes(machine: Machine, nodes: Sequence[Hashable]) -> Machine:
    """`machine` with these labels. The visible ones name its columns, unless they count from 0."""
    visible = list(nodes[: machine.layout.observed])
    names = None if visible == list(range(len(visible))) else Names(tuple(map(str, visible)))
    return replace(machine, nodes=tuple(nodes), encoding=names)
