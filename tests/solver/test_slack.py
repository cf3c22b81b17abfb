"""Reading slack variables out of a QUBO, against the constraints that it was written from."""

from itertools import pairwise, product

import dimod
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import Bounds, LinearConstraint, milp

import bmjax
from bmjax.machine.edge_list import merge_edges
from bmjax.solver.energies import energies_of
from bmjax.solver.slack import find_inequalities

from oracle import KEY

ENCODINGS = ["binary", "bounded binary", "unary", "ordered", "one-hot", "Lucas"]


def add_capacity(bqm, name, sizes, capacity, encoding, penalty):
    """Penalise `sizes · x > capacity`. In Lucas's encoding, the slack is the load itself."""
    powers = [2**bit for bit in range(int(capacity).bit_length())]
    values = {
        "binary": powers,
        "bounded binary": [*powers[:-1], capacity - sum(powers[:-1])],
        "unary": [1] * capacity,
        "ordered": [1] * capacity,
        "one-hot": range(capacity + 1),
        "Lucas": range(-capacity, 0),
    }[encoding]
    slack = [((name, number), value) for number, value in enumerate(values)]
    total = 0 if encoding == "Lucas" else capacity
    bqm.add_linear_equality_constraint([*enumerate(sizes), *slack], penalty, -total)
    if encoding in ("one-hot", "Lucas"):
        bqm.add_linear_equality_constraint([(label, 1) for label, _ in slack], 50 * penalty, -1)
    if encoding == "ordered":
        for (label, _), (next_label, _) in pairwise(slack):
            bqm.add_linear(next_label, 5 * penalty)
            bqm.add_quadratic(label, next_label, -5 * penalty)


def shuffled_graph(random, bqm):
    """The graph, and its unit for each variable."""
    labels = [bqm.variables[index] for index in random.permutation(len(bqm.variables))]
    linear, (first, second, quadratic), _ = bqm.to_numpy_vectors(labels)
    graph = merge_edges(first, second, -quadratic, -linear)
    return graph, {label: unit for unit, label in enumerate(labels)}


@given(
    st.integers(0, 10**6),
    st.lists(st.sampled_from(ENCODINGS), min_size=1, max_size=4),
    st.sampled_from([100, 1000 / 3, 10**6]),
    st.booleans(),
)
def test_the_objective_and_the_capacities_are_read_back(seed, encodings, penalty, has_pair_costs):
    random, size = np.random.default_rng(seed), 7
    costs = -np.triu(random.integers(1, 30, (size, size)) * (np.eye(size) + has_pair_costs))
    sizes = random.integers(1, 12, (len(encodings), size))
    capacities, bqm = sizes.sum(axis=1) // 2, dimod.BQM(costs, "BINARY")
    for row, encoding in enumerate(encodings):
        add_capacity(bqm, row, sizes[row], capacities[row], encoding, penalty * (1 + row))
    graph, units = shuffled_graph(random, bqm)
    inequalities, objective = find_inequalities(graph)
    assert len(inequalities) == len(encodings)

    choices = np.array(list(product([0, 1], repeat=size)))[1:]
    states = np.zeros((len(choices), len(units)), np.int8)
    states[:, [units[item] for item in range(size)]] = choices
    is_feasible = np.ones(len(states), bool)
    for inequality in inequalities:
        states[:, inequality.slack] = inequality.best_slack(states)
        loads, (least, most) = states[:, inequality.items] @ inequality.sizes, inequality.item_range
        is_feasible &= (least <= loads) & (loads <= most)
    np.testing.assert_array_equal(is_feasible, (choices @ sizes.T <= capacities).all(axis=1))
    for choice, state in zip(choices[is_feasible], states[is_feasible], strict=True):
        assert objective.energy(state) == pytest.approx(choice @ costs @ choice, abs=1e-3)
        assert graph.energy(state) + bqm.offset == pytest.approx(choice @ costs @ choice, abs=1e-3)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_slack_is_found_in_a_file_of_six_decimals(encoding):
    random = np.random.default_rng(0)
    bqm = dimod.BQM(dict(enumerate(-random.random(10))), {}, 0, "BINARY")
    for row, sizes in enumerate(random.integers(1, 20, (2, 10))):
        add_capacity(bqm, row, sizes, 40, encoding, 1000 / 7)
    graph = shuffled_graph(random, bqm)[0]
    rounded = graph._replace(weights=graph.weights.round(6), biases=graph.biases.round(6))
    inequalities, objective = find_inequalities(rounded)
    assert (len(inequalities), len(objective.weights)) == (2, 0)


def test_problems_without_slack_show_none():
    random = np.random.default_rng(0)
    twins = [
        (a + k, b + m)
        for a, b in 2 * random.integers(15, size=(60, 2))
        for k, m in np.ndindex(2, 2)
    ]
    edges = {(int(a), int(b)) for a, b in twins if a < b} | {(a, a + 1) for a in range(0, 30, 2)}
    for bqm in (
        dimod.generators.ran_r(1, 30, seed=0),
        dimod.generators.gnp_random_bqm(30, 1, "BINARY", random_state=0),
        dimod.BQM(random.choice([-1, 1], (30, 30)), "BINARY"),
        dimod.generators.maximum_independent_set(sorted(edges)),
    ):
        assert not find_inequalities(energies_of(bqm).graph.as_floats())[0]


def knapsack(random):
    """The costs, and the constraints as matrices with their lower and upper bounds."""
    sizes = random.integers(1, 40, (3, 30))
    return -random.integers(1, 99, 30), [(sizes, -np.inf, sizes.sum(axis=1) // 3)]


def cover_with_a_count(random):
    sizes = random.integers(1, 40, (2, 30))
    rows = [(sizes, sizes.sum(axis=1) // 2, np.inf), (np.ones((1, 30)), 13, 13)]
    return random.integers(1, 99, 30), rows


def assignment_with_capacities(random):
    sizes = random.integers(5, 25, (10, 3))
    loads = (sizes * np.eye(3)[:, None]).reshape(3, 30)
    rows = [(loads, -np.inf, 48), (np.kron(np.eye(10), np.ones(3)), 1, 1)]
    return random.integers(1, 99, 30), rows


def three_knapsacks(random):
    """Each item goes in one at most, which takes a slack of one bit."""
    loads = np.kron(random.integers(5, 25, 10), np.eye(3))
    rows = [(loads, -np.inf, 30), (np.kron(np.eye(10), np.ones(3)), -np.inf, 1)]
    return -random.integers(1, 99, 10).repeat(3), rows


def permutation_with_a_budget(random):
    lines = np.vstack([np.kron(np.eye(6), np.ones(6)), np.kron(np.ones(6), np.eye(6))])
    rows = [(random.integers(1, 40, (1, 36)), -np.inf, 80), (lines, 1, 1)]
    return random.integers(1, 99, 36), rows


@pytest.mark.parametrize(
    "build",
    [
        knapsack,
        cover_with_a_count,
        assignment_with_capacities,
        three_knapsacks,
        permutation_with_a_budget,
    ],
)
def test_what_dimod_makes_of_a_constrained_model_is_solved(build):
    costs, rows = build(np.random.default_rng(0))
    constraints = [LinearConstraint(*row) for row in rows]
    optimum = round(milp(costs, constraints=constraints, integrality=1, bounds=Bounds(0, 1)).fun)
    model = dimod.CQM()
    model.add_variables("BINARY", len(costs))
    model.set_objective(enumerate(costs))
    for constraint in constraints:
        for factors, least, most in zip(constraint.A, constraint.lb, constraint.ub, strict=True):
            sense = "==" if least == most else "<=" if most < np.inf else ">="
            terms = [(unit, factor) for unit, factor in enumerate(factors) if factor]
            model.add_constraint(terms, sense, least if sense == ">=" else most)
    bqm = dimod.cqm_to_bqm(model)[0].change_vartype("SPIN", inplace=False)
    solution = bmjax.solve(KEY, bqm, cycles=30_000, chains=32, target=optimum)
    assert (solution.energy, solution.method) == (optimum, "annealing without slack variables")


def test_groups_that_may_have_no_unit_on_are_not_forced_to():
    """Values of about half the penalty on a pair give the biases that one-hot groups would have."""
    random = np.random.default_rng(0)
    values, sizes = random.integers(100, 200, 12).repeat(3), random.integers(5, 25, 12)
    groups, loads = np.kron(np.eye(12), np.ones(3)), np.kron(sizes, np.eye(3))
    pair_penalty = 2 * np.median(values)
    bqm = dimod.BQM(pair_penalty * np.triu(groups.T @ groups, 1) - np.diag(values), "BINARY")
    for row, factors in enumerate(loads):
        add_capacity(bqm, row, factors, 40, "unary", 400)
    rows = [LinearConstraint(loads, ub=40), LinearConstraint(groups, ub=1)]
    optimum = round(milp(-values, constraints=rows, integrality=1, bounds=Bounds(0, 1)).fun)
    solution = bmjax.solve(KEY, bqm, cycles=30_000, chains=32, target=optimum)
    assert (solution.energy, solution.method) == (optimum, "annealing without slack variables")
