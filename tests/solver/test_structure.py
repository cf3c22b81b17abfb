"""Reductions, exact methods and penalties, against enumeration."""

import json
from itertools import combinations, permutations, product
from pathlib import Path

import dimod
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bmjax
from bmjax.dimod import Solver
from bmjax.experiments.cli import main
from bmjax.machine.edge_list import EdgeList, merge_edges
from bmjax.solver import enumeration, penalties
from bmjax.solver.knapsack import fit_knapsack
from bmjax.solver.reduction import reduce_problem

from oracle import KEY


def ground_state(graph):
    states = np.array(list(product([0, 1], repeat=len(graph.biases))), np.int8)
    return min(states, key=graph.energy)


@given(st.integers(0, 10**6), st.sampled_from([1, 10**30]), st.sampled_from([0, 20]))
def test_a_reduced_problem_keeps_a_least_state_however_large_the_weights(
    monkeypatch, seed, heavy, enumerated
):
    monkeypatch.setattr(enumeration, "MAX_UNITS", enumerated)
    random = np.random.default_rng(seed)
    weights, biases = (random.integers(-4, 5, n).astype(object) for n in (16, 9))
    weights[:3] *= heavy
    graph = merge_edges(*random.integers(9, size=(2, 16)), weights, biases).exact()
    reduced = reduce_problem(graph)
    assert graph.energy(reduced.expand(ground_state(reduced.graph))) == graph.energy(
        ground_state(graph)
    )


@given(st.integers(0, 10**6), st.sampled_from([0.37, 10**25]))
def test_one_squared_constraint_is_solved_by_its_sums(seed, penalty):
    random, (first, second) = np.random.default_rng(seed), np.triu_indices(9, 1)
    dtype = float if penalty < 1 else object
    sizes, values = random.choice([-3, 2, 5, 7, 12], (2, 9)).astype(dtype)
    biases = values + penalty * sizes * (30 - sizes)
    graph = EdgeList(first, second, -2 * penalty * sizes[first] * sizes[second], biases)
    assert (
        graph.energy(fit_knapsack(graph).ground_state()) - graph.energy(ground_state(graph)) < 1e-9
    )


def one_hot(groups, penalty):
    bqm = dimod.BQM("BINARY")
    for group in groups:
        bqm.add_linear_equality_constraint([(int(unit), 1) for unit in group], penalty, -1)
    return bqm


@pytest.mark.parametrize("penalty", [100, 10**5, 10**12])
def test_a_tour_is_the_shortest_at_any_penalty(penalty):
    random = np.random.default_rng(0)
    units, distances = random.permutation(49).reshape(7, 7), random.integers(1, 60, (7, 7))
    bqm = one_hot([*units, *units.T], penalty)
    for stop, (a, b) in product(range(7), permutations(range(7), 2)):
        bqm.add_quadratic(int(units[stop - 1, a]), int(units[stop, b]), distances[a, b])
    solution = bmjax.solve(KEY, bqm, cycles=300, chains=16)
    shortest = min(distances[np.roll(tour, 1), tour].sum() for tour in permutations(range(7)))
    assert (solution.energy, solution.method) == (shortest, "reversals and shifts within a tour")


@pytest.mark.parametrize("penalty", [40, 10**9])
def test_a_colouring_is_the_cheapest_at_any_penalty(penalty):
    """A strip of triangles has six colourings."""
    units = np.arange(60).reshape(20, 3)
    prices = np.random.default_rng(0).integers(10, size=(20, 3))
    bqm = one_hot(units, penalty) + dimod.BQM(dict(enumerate(prices.ravel())), {}, 0, "BINARY")
    bqm.add_quadratic_from(
        (int(a), int(a) + d, penalty) for a in units.ravel() for d in (3, 6) if a + d < 60
    )
    cheapest = min(
        prices[range(20), np.resize(order, 20)].sum() for order in permutations(range(3))
    )
    solution = bmjax.solve(KEY, bqm, cycles=1500, chains=16)
    assert (solution.energy, solution.method) == (cheapest, "annealing of one-hot groups")


def test_penalties_that_are_not_one_hot_are_lowered():
    """Choose 3 of 40 with pairwise costs, under a penalty that float32 cannot see past."""
    costs = np.triu(np.random.default_rng(0).integers(1, 30, (40, 40)), 1)
    bqm = dimod.BQM(costs, "BINARY")
    bqm.add_linear_equality_constraint([(unit, 1) for unit in range(40)], 10**10, -3)
    cheapest = min(costs[np.ix_(trio, trio)].sum() for trio in combinations(range(40), 3))
    assert bmjax.solve(KEY, bqm, cycles=2000, chains=32).energy == cheapest


def test_a_cut_has_no_penalties():
    couplings = np.random.default_rng(0).choice([-1, 1], (2, 8, 8))
    for signs in (couplings, -abs(couplings)):
        graph = EdgeList.of(bmjax.lattice((8, 8), signs))
        assert not penalties.soften(graph)
        assert not penalties.one_hot_groups(graph)


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_the_dimod_solver_takes_a_model_as_it_is(vartype):
    bqm = dimod.generators.gnp_random_bqm(list("abcdefg"), 0.7, vartype, random_state=1)
    read, best = Solver().sample(bqm, time_limit=0.1).first, dimod.ExactSolver().sample(bqm).first
    assert read.sample == best.sample
    assert bmjax.solve(KEY, bqm).energy == pytest.approx(best.energy)
    assert Solver().sample(dimod.BQM({}, {}, 2, vartype)).first.energy == 2


def test_the_command_maximises_exactly_and_says_if_it_missed_its_target(tmp_path, capsys):
    big = 10**24
    Path(path := tmp_path / "p.qubo").write_text(
        f"p qubo 0 2 2 1\n0 0 {big + 1}\n1 1 {big + 2}\n0 1 {-2 * big}\n"
    )
    assert main(["solve", str(path), "--maximize", "--target", str(big + 3), "--json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert (answer["objective"], answer["target_reached"]) == (big + 2, False)


@pytest.mark.parametrize("penalty", [100, 10**5, 10**15])
def test_a_knapsack_is_exact_whatever_its_penalty(penalty):
    random, (first, second) = np.random.default_rng(0), np.triu_indices(60, 1)
    sizes, values = random.integers(1, 3000, 60), random.integers(1, 100, 60)
    capacity, best_values = int(sizes.sum()) // 2, np.append(0, np.full(sizes.sum(), -np.inf))
    for size, value in zip(sizes, values, strict=True):
        best_values[size:] = np.maximum(best_values[size:], best_values[:-size] + value)
    sizes, bqm = sizes.astype(object), dimod.BQM("BINARY", dtype=object)
    bqm.add_linear_from(enumerate(100 * penalty * sizes * (sizes - 2 * capacity) - values.tolist()))
    weights = 200 * penalty * sizes[first] * sizes[second]
    bqm.add_quadratic_from(zip(first.tolist(), second.tolist(), weights, strict=True))
    solution = bmjax.solve(KEY, bqm)
    assert (solution.method, sizes @ solution.state, values @ solution.state) == (
        "exact",
        capacity,
        best_values[capacity],
    )


@pytest.mark.parametrize("factor", [1e-200, 1e-40, 0.1])
def test_the_scale_of_the_weights_changes_neither_the_answer_nor_the_stop_at_a_target(factor):
    bqm = dimod.generators.ran_r(1, 40, seed=0)
    best = bmjax.solve(KEY, bqm, cycles=500).energy
    bqm.scale(factor)
    bqm.offset = -best * factor
    solution = bmjax.solve(KEY, bqm, cycles=10**5, target=0)
    assert solution.cycles < 10**4
    assert abs(solution.energy) < factor / 100
