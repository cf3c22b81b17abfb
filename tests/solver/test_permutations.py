"""Recognising permutations and tours, and the moves among them, against enumeration."""

from itertools import combinations, permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from bmjax.machine.edge_list import merge_edges
from bmjax.solver.penalties import permutation_table
from bmjax.solver.permutations import Swaps, Tours, permutation_strategy
from bmjax.solver.strategies import Stage

SIZE, CHAINS = 5, 64


def permutation_qubo(random, pair_costs, costs, penalties=(500, 500)):
    """The graph and its table of shuffled units. `pair_costs` is (row, column, row, column)."""
    table = random.permutation(costs.size).reshape(costs.shape)
    edges = [(table[i, a], table[j, b], -w) for (i, a, j, b), w in np.ndenumerate(pair_costs) if w]
    for lines, penalty in zip((table, table.T), penalties, strict=True):
        edges += [(*pair, -2 * penalty) for line in lines for pair in combinations(line, 2)]
    biases = (sum(penalties) - costs).ravel()[np.argsort(table.ravel())]
    return merge_edges(*map(np.array, zip(*edges, strict=True)), biases.astype(float)), table


def tour_costs(random, kind, size=SIZE):
    """The distances are asymmetric. Only a closed tour has a leg from its last stop."""
    distances = random.integers(1, 100, (size, size)) * (1 - np.eye(size))
    legs = np.roll(np.eye(size), 1, axis=1) if "closed" in kind else np.eye(size, k=1)
    costs = np.zeros((size, size))
    if kind == "first city fixed":
        costs[[0, -1]] = random.integers(1, 100, (2, size))
    if kind == "closed, with a favoured start":
        costs[2, 3] = -70
    if kind == "closed, with prices by the stop":
        costs = random.integers(100, size=(size, size))
    return np.einsum("ij,ab->iajb", legs, distances), costs


def assignment_costs(random):
    """A quadratic assignment."""
    flows, distances = random.integers(1, 9, (2, SIZE, SIZE)) * (1 - np.eye(SIZE))
    return np.einsum("ij,ab->iajb", flows, distances), random.integers(50, size=(SIZE, SIZE))


def all_energies(graph, table):
    states = np.zeros((120, table.size), np.int8)
    np.put_along_axis(states, table[range(SIZE), list(permutations(range(SIZE)))], 1, axis=1)
    return np.array([graph.energy(state) for state in states])


def anneal(random, graph, cycles):
    strategy = permutation_strategy(graph, permutation_table(graph), CHAINS)
    population = strategy.init(random)
    for stage in strategy.schedule(cycles):
        population = strategy.step(random, population, stage)
    return strategy, min(map(graph.energy, strategy.decode(population.states)))


@given(
    st.integers(0, 10**6),
    st.sampled_from(["closed", "open", "first city fixed", "closed, with a favoured start"]),
    st.sampled_from([(500, 500), (30.25, 30.25), (101, 1000), (1e9 / 3, 1e9 / 3)]),
)
def test_a_tour_is_recognised_however_it_is_written_and_is_the_shortest(seed, kind, penalties):
    random = np.random.default_rng(seed)
    graph, table = permutation_qubo(random, *tour_costs(random, kind), penalties)
    strategy, energy = anneal(random, graph, 20)
    assert isinstance(strategy, Tours)
    assert energy == pytest.approx(all_energies(graph, table).min(), abs=1e-3)


def test_costs_that_depend_on_the_stop_are_not_taken_for_a_tour():
    random = np.random.default_rng(0)
    graph, table = permutation_qubo(random, *tour_costs(random, "closed, with prices by the stop"))
    strategy, energy = anneal(random, graph, 20)
    assert isinstance(strategy, Swaps)
    assert energy == all_energies(graph, table).min()


def test_swaps_and_reversals_keep_the_boltzmann_distribution():
    random = np.random.default_rng(0)
    graph, table = permutation_qubo(random, *assignment_costs(random))
    strategy = permutation_strategy(graph, permutation_table(graph), CHAINS)
    levels, counts = np.unique(all_energies(graph, table), return_counts=True)
    temperature, population, energies = levels.std(), strategy.init(random), []
    for _ in range(100):
        population = strategy.step(random, population, Stage(np.array([temperature]), 20))
        energies += map(graph.energy, strategy.decode(population.states))
    weights = counts * np.exp((levels[0] - levels) / temperature)
    observed = np.bincount(np.searchsorted(levels, energies), minlength=len(levels))
    assert chisquare(observed, len(energies) * weights / weights.sum()).pvalue > 1e-3


def test_a_reversal_undoes_what_no_swap_can():
    """The cities lie on a line, and prices by the stop make one direction the cheaper."""
    random, size = np.random.default_rng(0), SIZE
    distances = 100.0 * abs(np.arange(size)[:, None] - np.arange(size))
    costs = np.outer(np.arange(size)[::-1] ** 2, np.arange(size)) / 10
    pair_costs = np.einsum("ij,ab->iajb", np.eye(size, k=1), distances)
    graph, table = permutation_qubo(random, pair_costs, costs)
    strategy = permutation_strategy(graph, permutation_table(graph), CHAINS)
    population = strategy.step(random, strategy.init(random), Stage(np.zeros(1), 100))
    energies = set(map(graph.energy, strategy.decode(population.states)))
    assert energies == {all_energies(graph, table).min()}


def test_a_tour_of_cities_on_a_circle_goes_round_it():
    random, points = np.random.default_rng(0), np.exp(2j * np.pi * np.arange(16) / 16)
    distances = np.rint(100 * abs(points[:, None] - points))
    pair_costs = np.einsum("ij,ab->iajb", np.roll(np.eye(16), 1, axis=1), distances)
    graph, _ = permutation_qubo(random, pair_costs, np.zeros((16, 16)))
    assert anneal(random, graph, 10)[1] == 16 * (distances[0, 1] - 1000)
