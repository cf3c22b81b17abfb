"""Exact steps that make a problem smaller: forced units, dominant edges, and easy components."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csgraph

from bmjax.machine.edge_list import EdgeList, merged, sums
from bmjax.solver import closed_forms

MOST_ROUNDS, MOST_COMPONENTS = 24, 2000
LARGE = 20_000  # edges, past which a round must remove a twentieth of the units for another


class Substitution(NamedTuple):
    """Unit i is `constants[i] + signs[i] × (unit sources[i] of a smaller problem)`."""

    sources: np.ndarray
    signs: np.ndarray
    constants: np.ndarray

    @classmethod
    def of(
        cls, kept: np.ndarray, parents: np.ndarray, signs: np.ndarray, constants: np.ndarray
    ) -> "Substitution":
        """The units that are not `kept` follow their `parents`, which are, or have no sign."""
        numbers = np.maximum(np.cumsum(kept) - 1, 0)
        sources = np.where(kept, numbers, numbers[parents])
        return cls(sources, np.where(kept, 1, signs), np.where(kept, 0, constants))

    @classmethod
    def fixing(cls, kept: np.ndarray, values: np.ndarray) -> "Substitution":
        return cls.of(kept, zeros := np.zeros(len(kept), int), zeros, values)

    def applied(self, graph: EdgeList) -> EdgeList:
        """The smaller problem, whose energies differ by a constant."""
        first, second, weights, _ = graph
        free, size = self.signs != 0, 1 + self.sources[self.signs != 0].max(initial=-1)
        biases = sums(self.sources[free], (self.signs * graph.gaps(self.constants))[free], size)
        both = free[first] & free[second]
        first, second = first[both], second[both]
        weights = weights[both] * (self.signs[first] * self.signs[second])
        return merged(self.sources[first], self.sources[second], weights, biases)

    def expanded(self, state: np.ndarray) -> np.ndarray:
        return (self.constants + self.signs * np.append(state, 0)[self.sources]).astype(np.int8)


class Reduced(NamedTuple):
    """A least state of `graph` expands to a least state of the problem."""

    graph: EdgeList
    components: np.ndarray  # each unit's, from 0
    steps: list[Substitution]

    def expanded(self, state: np.ndarray) -> np.ndarray:
        for step in reversed(self.steps):
            state = step.expanded(state)
        return state


def reduced(graph: EdgeList) -> Reduced:
    steps: list[Substitution] = []
    while len(steps) < MOST_ROUNDS and (step := _forced(graph)) is not None:
        size, graph = len(graph.biases), step.applied(graph)
        steps.append(step)
        if len(graph.weights) > LARGE and len(graph.biases) > 0.95 * size:
            break
    labels = components(graph)
    if (step := _solved(graph, labels)) is not None:
        graph, labels = step.applied(graph), labels[step.signs != 0]
        steps.append(step)
    return Reduced(graph, np.unique(labels, return_inverse=True)[1], steps)


def components(graph: EdgeList) -> np.ndarray:
    links = np.ones(len(graph.first), bool), (graph.first, graph.second)
    return csgraph.connected_components(coo_array(links, (len(graph.biases),) * 2), False)[1]


def _forced(graph: EdgeList) -> Substitution | None:
    """Of the units whose best value does not depend on the others, or on one neighbour alone."""
    first, second, weights, biases = graph
    sizes, totals = graph.totals(abs(weights), abs(weights)), graph.totals(weights, weights)
    fields = 2 * biases + totals  # in spins, as the weights are, times 4
    follows, parents = abs(fields) >= sizes, np.zeros(len(biases), int)
    signs, constants = np.zeros(len(biases), int), (fields > 0).astype(int)
    fixed, rest = follows.copy(), abs(fields) + sizes
    for own, other in ((first, second), (second, first)):
        dominant = np.flatnonzero((2 * abs(weights) >= rest[own]) & ~fixed[own])
        follows[own[dominant]], parents[own[dominant]] = True, other[dominant]
        opposed = weights[dominant] < 0
        signs[own[dominant]], constants[own[dominant]] = 1 - 2 * opposed, opposed
    # No two neighbours move at once. A fixed unit goes first, and others in a scattered order.
    ranks = np.where(fixed, -1, np.arange(len(biases)) * 2654435761 % 2**32)
    clash = follows[first] & follows[second] & ~(fixed[first] & fixed[second])
    follows[np.where(ranks[first] > ranks[second], first, second)[clash]] = False
    return Substitution.of(~follows, parents, signs, constants) if follows.any() else None


def _solved(graph: EdgeList, labels: np.ndarray) -> Substitution | None:
    """Of the components that have an exact method, the smallest first, within a bound on work."""
    sizes, kept, values = (
        np.bincount(labels),
        np.ones(len(labels), bool),
        np.zeros(len(labels), int),
    )
    units, edges = (_members(own, len(sizes)) for own in (labels, labels[graph.first]))
    numbers, work = np.zeros(len(labels), int), 0.0
    for label in np.argsort(sizes, kind="stable")[:MOST_COMPONENTS]:
        own, links = units[label], edges[label]
        numbers[own] = np.arange(len(own))
        ends = (numbers[side[links]] for side in (graph.first, graph.second))
        part = EdgeList(next(ends), next(ends), graph.weights[links], graph.biases[own])
        if found := closed_forms.least(part, closed_forms.WORK - work):
            kept[own], values[own], work = False, found[0], work + found[1]
    return None if kept.all() else Substitution.fixing(kept, values)


def _members(labels: np.ndarray, count: int) -> list[np.ndarray]:
    ends = np.cumsum(np.bincount(labels, minlength=count))
    return np.split(np.argsort(labels, kind="stable"), ends[:-1])
