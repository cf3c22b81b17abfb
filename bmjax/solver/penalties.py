"""Finding the constraints that a QUBO writes as penalties. Whatever is found is only a guess."""

import math
from collections import Counter

import numpy as np

from bmjax.machine.edge_list import EdgeList

STRONG = 0.7  # of a unit's most negative weight
MOST_GROUPED = 4096
APART = 24  # how many times the costs a penalty must be, for it to be worth lowering
LOWERED = (2, 1 / 2, 8)  # times the largest cost


def one_hot_groups(graph: EdgeList) -> list[np.ndarray]:
    """Disjoint sets of units that would each be on alone, and that forbid each other."""
    if len(graph.biases) > MOST_GROUPED or (forbidden := _forbidden(graph)) is None:
        return []
    groups = _cliques(forbidden)
    return groups if 4 * sum(map(len, groups)) >= len(graph.biases) else []


def permutation(graph: EdgeList, groups: list[np.ndarray]) -> np.ndarray | None:
    """The units as a square table, if `groups` are its rows and its columns are one-hot too."""
    forbidden = _forbidden(graph)
    if (
        forbidden is None
        or len(groups) ** 2 != len(forbidden)
        or {*map(len, groups)} != {len(groups)}
    ):
        return None
    rows = np.array(groups)
    forbidden[rows[:, :, None], rows[:, None]] = False
    matrix = np.where(forbidden, graph.dense(), 0)
    table = np.take_along_axis(rows, matrix[rows[0]][:, rows].argmin(axis=2).T, axis=1)
    table[0] = rows[0]
    across = forbidden[table[:, None], table[None]] | np.eye(len(rows), dtype=bool)[..., None]
    return table if across.all() and len(np.unique(table)) == table.size else None


def _forbidden(graph: EdgeList) -> np.ndarray | None:
    """(units, units). None if no unit's bias and weights are those of a penalty."""
    strongest, friendliest = np.zeros((2, len(graph.biases)))
    for ends in (graph.first, graph.second):
        np.maximum.at(strongest, ends, -graph.weights)
        np.maximum.at(friendliest, ends, graph.weights)
    # Each constraint adds half its weight to a bias. So do the edges of a cut, which has no fields.
    most = (
        2 if abs(graph.gaps(np.full(len(strongest), 0.5))).max() > 1e-6 * strongest.max() else 0.7
    )
    able = (graph.biases > -strongest / 2) & (graph.biases <= most * strongest)
    able &= 2 * friendliest < strongest
    if 4 * able.sum() < len(able):
        return None
    limits = np.where(able, STRONG * strongest, np.inf)
    return -graph.dense() >= np.maximum(limits, limits[:, None])


def _cliques(linked: np.ndarray) -> list[np.ndarray]:
    """Each unit in turn takes the largest clique that grows among its neighbours that are left."""
    left, groups = np.ones(len(linked), bool), []
    for unit in np.flatnonzero(linked.any(axis=1)):
        untried, best = linked[unit] & left & left[unit], [unit]
        while untried.sum() >= len(best):
            clique, candidates = [unit], untried.copy()
            while candidates.any():
                clique.append(candidates.argmax())
                candidates &= linked[clique[-1]]
            untried[clique], best = False, max(best, clique, key=len)
        if len(best) > 1:
            left[best] = False
            groups.append(np.array(best))
    return groups


def lowered(graph: EdgeList) -> list[EdgeList]:
    """If each number is a whole multiple of a penalty and a far smaller cost: with less of it.

    Chains then cross from one allowed state to another while the costs still count, and float32
    keeps those. The subtraction is exact.
    """
    numbers = np.concatenate([graph.weights, graph.biases])
    for penalty in _candidates(graph.weights):
        counts = (2 * numbers + penalty) // (2 * penalty)
        costs = (numbers - counts * penalty).astype(float)
        largest = abs(costs).max()
        if penalty * 1e-15 * (numbers.dtype != object) < largest < penalty / APART:
            step = math.gcd(*map(int, np.unique(costs))) if not (costs % 1).any() else largest / 8
            each = (
                step * math.ceil(own * largest / step) * counts.astype(float) + costs
                for own in LOWERED
            )
            return [
                EdgeList(graph.first, graph.second, *np.split(own, [len(graph.weights)]))
                for own in each
            ]
    return []


def _candidates(weights: np.ndarray) -> list:
    """From the most common of the large weights, and from the least of those above each gap."""
    sizes = abs(weights[:: 1 + len(weights) // 2000])
    sizes = np.sort(np.append(sizes, abs(weights).max()))
    common = Counter(sizes[APART * sizes >= sizes[-1]].tolist()).most_common(1)[0][0]
    bases = {common, sizes[0], *sizes[1:][sizes[1:] > APART * sizes[:-1]]}
    whole = weights.dtype == object
    return sorted({own // k if whole else own / k for own in bases for k in (1, 2, 4)} - {0})[::-1]
