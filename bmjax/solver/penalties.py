"""Guessing the constraints that a QUBO writes as penalties. A wrong guess costs only time.

The penalty P (Σ x - 1)² on a one-hot group gives each of its units a bias of P, and each of its
pairs a weight of -2P. See Lucas (2014), "Ising formulations of many NP problems".
"""

import math
from collections import Counter

import numpy as np

from bmjax.machine.edge_list import EdgeList

MIN_PENALTY_SHARE = 0.7  # Costs add to penalties, so this much of a unit's strongest one counts.
MAX_GROUPED_UNITS = 4096  # Groups are sought in a dense matrix, which then takes 128 MiB.
MIN_PENALTY_TO_COST = 24  # A penalty under this many times the costs is not worth lowering.
SOFT_PENALTIES = (2, 1 / 2, 8)  # These multiples of the largest cost are tried in its place.


def one_hot_groups(graph: EdgeList) -> list[np.ndarray]:
    """Disjoint sets of units that exclude each other, if they hold a quarter of all the units."""
    if len(graph.biases) > MAX_GROUPED_UNITS or (excludes := _exclusions(graph)) is None:
        return []
    groups = _greedy_cliques(excludes)
    return groups if 4 * sum(map(len, groups)) >= len(graph.biases) else []


def permutation_table(graph: EdgeList) -> np.ndarray | None:
    """The units as a square table whose rows and columns are one-hot, if they make one.

    The penalties are sought among the weights that are repeated often enough to fill all the rows,
    since they may be as small as the costs. Failing that, they are each unit's strongest weights.
    """
    size = math.isqrt(len(graph.biases))
    pairs_in_rows = size**2 * (size - 1) // 2
    if not 1 < size**2 == len(graph.biases) <= MAX_GROUPED_UNITS:
        return None
    values, counts = np.unique(graph.weights[graph.weights < 0], return_counts=True)
    if counts.sum() < 2 * pairs_in_rows:
        return None
    values, counts = values[counts >= pairs_in_rows], counts[counts >= pairs_in_rows]
    if counts.sum() >= 2 * pairs_in_rows:  # Rows and columns have one penalty, or one each.
        is_penalty = np.isin(graph.weights, values[: 1 + (counts[0] < 2 * pairs_in_rows)])
        excludes = graph._replace(weights=is_penalty).dense()
        if (table := _square_table(excludes.astype(np.int8))) is not None:
            return table
    if (strongest := _exclusions(graph)) is None:
        return None
    return _square_table(np.where(strongest, -graph.dense(), 0))


def _square_table(penalties: np.ndarray) -> np.ndarray | None:
    """The table whose rows and columns hold the units that have positive `penalties`."""
    groups = _greedy_cliques(excludes := penalties > 0)
    if (size := len(groups)) ** 2 != len(excludes) or set(map(len, groups)) != {size}:
        return None
    rows = np.array(groups)
    # A column takes from each row the unit that its unit of the first row repels most.
    table = np.take_along_axis(rows, penalties[rows[0]][:, rows].argmax(axis=2).T, axis=1)
    table[0] = rows[0]
    in_columns = excludes[table[:, None], table[None]] | np.eye(size, dtype=bool)[..., None]
    return table if in_columns.all() and len(np.unique(table)) == table.size else None


def _exclusions(graph: EdgeList) -> np.ndarray | None:
    """(units, units): whether a pair's weight is a penalty. None if few units seem to have one."""
    repulsion, attraction = np.zeros((2, len(graph.biases)))  # These are each unit's strongest.
    for ends in (graph.first, graph.second):
        np.maximum.at(repulsion, ends, -graph.weights)
        np.maximum.at(attraction, ends, graph.weights)
    # Each constraint adds half its repulsion to a bias. So does each edge of a cut, and so a
    # problem whose spins have no external fields may have only one constraint on a unit.
    largest_field = abs(graph.local_fields(np.full(len(repulsion), 0.5))).max()
    max_biases = (2 if largest_field > 1e-6 * repulsion.max() else 0.7) * repulsion
    is_constrained = (graph.biases > -repulsion / 2) & (graph.biases <= max_biases)
    is_constrained &= 2 * attraction < repulsion
    if 4 * is_constrained.sum() < len(is_constrained):
        return None
    thresholds = np.where(is_constrained, MIN_PENALTY_SHARE * repulsion, np.inf)
    return -graph.dense() >= np.maximum(thresholds, thresholds[:, None])


def _greedy_cliques(adjacency: np.ndarray) -> list[np.ndarray]:
    """Each unit in turn takes the largest clique that grows among its ungrouped neighbours."""
    ungrouped, groups = np.ones(len(adjacency), bool), []
    for unit in np.flatnonzero(adjacency.any(axis=1)):
        untried, best = adjacency[unit] & ungrouped & ungrouped[unit], [unit]
        while untried.sum() >= len(best):
            clique, candidates = [unit], untried.copy()
            while candidates.any():
                clique.append(candidates.argmax())
                candidates &= adjacency[clique[-1]]
            untried[clique] = False
            best = max(best, clique, key=len)
        if len(best) > 1:
            ungrouped[best] = False
            groups.append(np.array(best))
    return groups


def soften(graph: EdgeList) -> list[EdgeList]:
    """Copies with a smaller P, if every weight and bias is k P + cost for a whole k and P ≫ cost.

    Chains then cross from one allowed state to another while the costs still count, and float32
    keeps the costs. The subtraction is exact.
    """
    numbers = np.concatenate([graph.weights, graph.biases])
    for penalty in _candidate_penalties(graph.weights):
        multiples = (2 * numbers + penalty) // (2 * penalty)  # The nearest k, in whole numbers.
        costs = (numbers - multiples * penalty).astype(float)
        largest, rounding = abs(costs).max(), 0 if numbers.dtype == object else penalty * 1e-15
        if rounding < largest < penalty / MIN_PENALTY_TO_COST:
            step = largest / 8 if (costs % 1).any() else math.gcd(*map(int, np.unique(costs)))
            softer = (step * math.ceil(factor * largest / step) for factor in SOFT_PENALTIES)
            copies = (soft * multiples.astype(float) + costs for soft in softer)
            return [EdgeList(*graph[:2], *np.split(copy, [len(graph.weights)])) for copy in copies]
    return []


def _candidate_penalties(weights: np.ndarray) -> list:
    """Largest first: the commonest large weight and the least of each scale, over 1, 2 and 4."""
    sizes = abs(weights[:: 1 + len(weights) // 2000])  # A sample of at most 2,000.
    sizes = np.sort(np.append(sizes, abs(weights).max()))
    commonest = Counter(sizes[MIN_PENALTY_TO_COST * sizes >= sizes[-1]].tolist()).most_common(1)
    bases = {commonest[0][0], sizes[0], *sizes[1:][sizes[1:] > MIN_PENALTY_TO_COST * sizes[:-1]]}
    is_whole = weights.dtype == object
    candidates = {base // k if is_whole else base / k for base in bases for k in (1, 2, 4)}
    return sorted(candidates - {0}, reverse=True)
