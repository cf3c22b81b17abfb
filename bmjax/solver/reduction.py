"""Steps that make a problem smaller: forced units, dominant edges, and easy components.

They keep a ground state exactly if the numbers are whole, and otherwise up to float64's rounding.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csgraph

from bmjax.machine.edge_list import EdgeList, merge_edges, sum_by_index
from bmjax.solver import enumeration
from bmjax.solver.knapsack import fit_knapsack

MAX_ROUNDS, MAX_COMPONENTS = 24, 2000  # Each bounds a loop in Python to a fraction of a second.
MAX_CHEAP_EDGES = 20_000  # With more, a round must remove a twentieth of the units for another.
MAX_WORK = 1e8  # This many enumerated states, of all components together, take about 0.15 s.
TRIVIAL_WORK = 2**16  # This is quicker to enumerate than to examine.
HASH_MULTIPLIER = 2654435761  # Knuth's multiplicative hash: a prime near 2³² / φ.
NO_GUESS = -1  # This marks a unit for which `Reduced.guess` has no value.


class Substitution(NamedTuple):
    """Unit i is `constants[i] + signs[i] × (unit sources[i] of a smaller problem)`."""

    sources: np.ndarray
    signs: np.ndarray
    constants: np.ndarray

    @classmethod
    def of(
        cls, stays: np.ndarray, parents: np.ndarray, signs: np.ndarray, constants: np.ndarray
    ) -> "Substitution":
        """A unit that leaves follows its parent, which stays, or has a sign of 0 and is fixed."""
        numbers = np.maximum(np.cumsum(stays) - 1, 0)
        sources = np.where(stays, numbers, numbers[parents])
        return cls(sources, np.where(stays, 1, signs), np.where(stays, 0, constants))

    def apply(self, graph: EdgeList) -> EdgeList:
        """The smaller problem, whose energies differ by a constant.

        Its sums may be three times as large, and then no longer fit float64.
        """
        first, second, weights, _ = graph
        free, size = self.signs != 0, 1 + self.sources[self.signs != 0].max(initial=-1)
        local_fields = self.signs * graph.local_fields(self.constants)
        biases = sum_by_index(self.sources[free], local_fields[free], size)
        both = free[first] & free[second]
        first, second = first[both], second[both]
        weights = weights[both] * (self.signs[first] * self.signs[second])
        return merge_edges(self.sources[first], self.sources[second], weights, biases).exact()

    def expand(self, state: np.ndarray) -> np.ndarray:
        return (self.constants + self.signs * np.append(state, 0)[self.sources]).astype(np.int8)


class Reduced(NamedTuple):
    """A ground state of `graph` expands to a ground state of the problem."""

    graph: EdgeList
    components: np.ndarray  # The component of each unit, numbered from 0.
    steps: list[Substitution]
    guess: np.ndarray  # A good state of each component that is nearly a knapsack, or NO_GUESS.

    def expand(self, state: np.ndarray) -> np.ndarray:
        for step in reversed(self.steps):
            state = step.expand(state)
        return state


def reduce_problem(
    graph: EdgeList, has_time: Callable[[EdgeList], bool] = lambda graph: True
) -> Reduced:
    """Remove forced units, then solve easy components, while `has_time` allows another pass."""
    steps: list[Substitution] = []
    while len(steps) < MAX_ROUNDS and has_time(graph) and (step := _eliminate_forced_units(graph)):
        size, graph = len(graph.biases), step.apply(graph)
        steps.append(step)
        # On a large graph, a pass that removes under 5% of the units is the last.
        if len(graph.weights) > MAX_CHEAP_EDGES and len(graph.biases) > 0.95 * size:
            break
    labels, values = np.zeros(len(graph.biases), int), np.full(len(graph.biases), NO_GUESS)
    if not has_time(graph):
        return Reduced(graph, labels, steps, values)
    links = np.ones(len(graph.first), bool), (graph.first, graph.second)
    labels = csgraph.connected_components(coo_array(links, (len(labels),) * 2), False)[1]
    stays, work_left = np.ones(len(labels), bool), MAX_WORK
    for units, component in split_components(graph, labels):
        if not has_time(graph):
            break
        if answer := _solve_component(component, work_left):
            values[units], is_exact, work = answer
            stays[units], work_left = not is_exact, work_left - work
    if not stays.all():
        zeros = np.zeros(len(stays), int)
        steps.append(Substitution.of(stays, zeros, zeros, values))
        graph = steps[-1].apply(graph)
    return Reduced(graph, np.unique(labels[stays], return_inverse=True)[1], steps, values[stays])


def split_components(graph: EdgeList, labels: np.ndarray) -> Iterator[tuple[np.ndarray, EdgeList]]:
    """The units and the graph of each of the smallest MAX_COMPONENTS, from the smallest."""
    sizes = np.bincount(labels)
    units_of, edges_of = _members(labels, len(sizes)), _members(labels[graph.first], len(sizes))
    numbers = np.zeros(len(labels), int)
    for label in np.argsort(sizes, kind="stable")[:MAX_COMPONENTS]:
        units, edges = units_of(label), edges_of(label)
        numbers[units] = np.arange(len(units))
        first, second = numbers[graph.first[edges]], numbers[graph.second[edges]]
        yield units, EdgeList(first, second, graph.weights[edges], graph.biases[units]).exact()


def _members(labels: np.ndarray, count: int) -> Callable[[int], np.ndarray]:
    order = np.argsort(labels, kind="stable")
    bounds = np.append(0, np.cumsum(np.bincount(labels, minlength=count)))
    return lambda label: order[bounds[label] : bounds[label + 1]]


def _eliminate_forced_units(graph: EdgeList) -> Substitution | None:
    """Remove the units whose best value depends on no neighbour, or on a single one.

    In spins, unit i follows its field if |h_i| ≥ Σ_k |J_ik|, and follows its neighbour j if
    |J_ij| ≥ |h_i| + Σ_{k≠j} |J_ik|.
    """
    first, second, weights, biases = graph
    strengths = graph.totals(abs(weights), abs(weights))
    fields = 2 * biases + graph.totals(weights, weights)  # These are 4h, as the weights are 4J.
    leaves, parents = abs(fields) >= strengths, np.zeros(len(biases), int)
    signs, constants = np.zeros(len(biases), int), (fields > 0).astype(int)
    fixed, total_strengths = leaves.copy(), abs(fields) + strengths
    for ends, neighbours in ((first, second), (second, first)):
        dominant = np.flatnonzero((2 * abs(weights) >= total_strengths[ends]) & ~fixed[ends])
        leaves[ends[dominant]], parents[ends[dominant]] = True, neighbours[dominant]
        opposed = weights[dominant] < 0
        signs[ends[dominant]], constants[ends[dominant]] = 1 - 2 * opposed, opposed
    # No two neighbours leave at once. A fixed unit goes first, and others in a scattered order.
    ranks = np.where(fixed, -1, np.arange(len(biases)) * HASH_MULTIPLIER % 2**32)
    clash = leaves[first] & leaves[second] & ~(fixed[first] & fixed[second])
    leaves[np.where(ranks[first] > ranks[second], first, second)[clash]] = False
    return Substitution.of(~leaves, parents, signs, constants) if leaves.any() else None


def _solve_component(graph: EdgeList, max_work: float) -> tuple[np.ndarray, bool, float] | None:
    """A state, whether it is known to be a ground state, and the work that it took."""
    work = enumeration.work(graph)
    knapsack = fit_knapsack(graph) if work > TRIVIAL_WORK else None
    if knapsack and knapsack.is_exact and knapsack.work <= min(work, max_work):
        return knapsack.ground_state(), True, knapsack.work
    if work <= max_work:
        return enumeration.ground_state(graph), True, work
    if not knapsack:
        return None
    rounded = knapsack._replace(gains=knapsack.gains.astype(float))  # It is quicker, but no proof.
    return (rounded.ground_state(), False, rounded.work) if rounded.work <= max_work else None
