"""Annealing a QUBO under the constraints that it was written from, in place of their penalties."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csgraph, csr_array

from bmjax.machine.edge_list import EdgeList, merge_edges
from bmjax.solver import penalties
from bmjax.solver.constrained import ConstrainedAnnealing, take_groups
from bmjax.solver.knapsack import fit_knapsack
from bmjax.solver.reduction import split_components
from bmjax.solver.slack import Inequality, find_inequalities
from bmjax.solver.term_lists import Constraints

# P (Σ x - 1)² gives a unit a bias of half its repulsion, less its cost. If every bias's share of
# the repulsion is this near to a half, a group surely has exactly one unit on.
MAX_COST_SHARE = 0.06
MIN_BIAS_SHARE = 1 / 8  # If the median share is under this, it surely may have none.
MAX_GROUPS_PER_UNIT = 3  # A permutation has 2.


class Bounded(NamedTuple):
    """The constraint `least <= sizes · units <= most`."""

    units: np.ndarray
    sizes: np.ndarray
    least: float
    most: float


class SlackFreeAnnealing(ConstrainedAnnealing):
    """The chains hold no slack units. Those get their best values when a state is decoded."""

    name = "annealing without slack variables"

    def __init__(
        self, objective: EdgeList, rows: list[Bounded], inequalities: list[Inequality], count: int
    ) -> None:
        """`objective` and `rows` number the units that are not slack of the `inequalities`."""
        super().__init__(objective, *take_groups(_constraints(rows, len(objective.biases))), count)
        self.inequalities, self.slack = inequalities, _slack_units(inequalities)
        self.searched = np.delete(np.arange(len(objective.biases) + len(self.slack)), self.slack)

    def decode(self, states: np.ndarray) -> np.ndarray:
        units = np.zeros((len(states), len(self.searched) + len(self.slack)), np.int8)
        units[:, self.searched] = super().decode(states)
        for inequality in self.inequalities:
            units[:, inequality.slack] = inequality.best_slack(units)
        return units


def slack_strategies(graph: EdgeList, count: int) -> list[SlackFreeAnnealing]:
    """A strategy for each likely reading of a graph in float64, or none if it shows no slack."""
    inequalities, rest = find_inequalities(graph)
    if not inequalities:
        return []
    searched = np.delete(np.arange(len(graph.biases)), _slack_units(inequalities))
    renumber = searched.searchsorted
    rest = EdgeList(
        renumber(rest.first), renumber(rest.second), rest.weights, rest.biases[searched]
    )
    rows = [Bounded(renumber(row.items), row.sizes, *row.item_range) for row in inequalities]
    rest, equalities = _take_equalities(rest)
    return [
        SlackFreeAnnealing(objective, rows + equalities + groups, inequalities, count)
        for objective, groups in _group_readings(rest)
    ]


def _slack_units(inequalities: list[Inequality]) -> np.ndarray:
    return np.concatenate([inequality.slack for inequality in inequalities])


def _take_equalities(graph: EdgeList) -> tuple[EdgeList, list[Bounded]]:
    """The graph without each component's penalty, if that is one squared equality, and those.

    One-hot groups are left in.
    """
    links = np.ones(len(graph.first), bool), (graph.first, graph.second)
    labels = csgraph.connected_components(coo_array(links, (len(graph.biases),) * 2), False)[1]
    labels = np.where(np.bincount(labels)[labels] > 1, labels, -1)  # Lone units go together.
    labels = np.unique(labels, return_inverse=True)[1]
    rows = []
    for units, component in list(split_components(graph, labels)):
        if (knapsack := fit_knapsack(component)) and knapsack.strength < 0:
            sizes, (first, second, weights, _) = knapsack.sizes, component.as_floats()
            strength = -weights[0] / (2 * sizes[first[0]] * sizes[second[0]])
            total = np.rint(np.median(graph.biases[units] / (strength * sizes) + sizes) / 2)
            if abs(total) > 1:
                rows.append(Bounded(units, sizes, total, total))
                graph = _without_square(graph, rows[-1:], [strength])
    return graph, rows


def _group_readings(graph: EdgeList) -> Iterator[tuple[EdgeList, list[Bounded]]]:
    """The objective and its groups: with exactly one unit on, with at most one, or with no groups.

    Weak penalties look like costs, so there may be several readings.
    """
    groups, strengths = _uniform_groups(graph)
    if groups:
        repulsions = 2 * np.repeat(strengths, list(map(len, groups)))
        shares = graph.biases[np.concatenate(groups)] / repulsions
        if np.median(shares) > MIN_BIAS_SHARE:
            yield _take_one_hot_groups(graph)
        if abs(shares - 1 / 2).max() < MAX_COST_SHARE:
            return
        rows = [Bounded(group, np.ones(len(group)), 0, 1) for group in groups]
        yield _without_square(graph, rows, strengths)._replace(biases=graph.biases), rows
    yield graph, []


def _take_one_hot_groups(graph: EdgeList) -> tuple[EdgeList, list[Bounded]]:
    """The graph without the penalties of one-hot groups, which may overlap, and those groups."""
    all_rows: list[Bounded] = []
    for _ in range(MAX_GROUPS_PER_UNIT):
        groups, strengths = _uniform_groups(graph)
        if not groups:
            break
        if all_rows and np.median(graph.biases[np.concatenate(groups)]) < min(strengths) / 2:
            break  # What is left of the biases is too little for another such penalty.
        rows = [Bounded(group, np.ones(len(group)), 1, 1) for group in groups]
        graph, all_rows = _without_square(graph, rows, strengths), all_rows + rows
    return graph, all_rows


def _uniform_groups(graph: EdgeList) -> tuple[list[np.ndarray], list[float]]:
    """The groups whose units all repel each other alike, and the P of each."""
    groups, strengths, weights = [], [], graph.dense()
    for group in penalties.one_hot_groups(graph) if len(graph.weights) else []:
        repulsions = -weights[np.ix_(group, group)][np.triu_indices(len(group), 1)]
        if np.allclose(repulsions, repulsions[0], rtol=1e-6, atol=0):
            groups.append(group)
            strengths.append(repulsions[0] / 2)
    return groups, strengths


def _without_square(graph: EdgeList, rows: list[Bounded], strengths: list[float]) -> EdgeList:
    """The graph without the penalty `strength (sizes · units - most)²` of each row."""
    edges, biases = [graph[:3]], graph.biases.copy()
    for (units, sizes, _, total), strength in zip(rows, strengths, strict=True):
        first, second = np.triu_indices(len(units), 1)
        edges.append((units[first], units[second], 2 * strength * sizes[first] * sizes[second]))
        biases[units] -= strength * sizes * (2 * total - sizes)
    first, second, weights = map(np.concatenate, zip(*edges, strict=True))
    first, second, weights, biases = merge_edges(first, second, weights, biases)
    is_cost = abs(weights) > 1e-9 * min(strengths)  # The others are left by rounding.
    return EdgeList(first[is_cost], second[is_cost], weights[is_cost], biases)


def _constraints(rows: list[Bounded], size: int) -> Constraints:
    """Both sides of each row, unless no state can break them."""
    matrix = np.zeros((len(rows), size))
    for factors, row in zip(matrix, rows, strict=True):
        factors[row.units] = row.sizes
    matrix = np.vstack([matrix, -matrix])
    bounds = np.array([row.most for row in rows] + [-row.least for row in rows], float)
    can_break = matrix.clip(min=0).sum(axis=1) > bounds
    return Constraints(csr_array(matrix[can_break]), bounds[can_break])
