"""Every claim that no answer is better, against brute force in exact arithmetic."""

import math
from decimal import Decimal
from fractions import Fraction
from itertools import combinations, product
from random import Random

import dimod
import numpy as np
import pytest

import bmjax
from bmjax.problems import Problem
from bmjax.solver import budget, chains, energies, enumeration, reduction
from bmjax.solver.formats.problem import EXACT

from oracle import KEY

SIZE = 9
PAIRS = list(combinations(range(SIZE), 2))
STATES = np.array(list(product([0, 1], repeat=SIZE)))
# The large weights are near these: about where float64 stops adding whole numbers, and far past it.
SCALES = [1, 10**9, 2**40, 2**44, 2**47, 2**50, 2**53, 2**63, 10**24]


def squared_constraint(random):
    sizes = [random.choice([-3, 1, 2, 3, 5, 7]) for _ in range(SIZE)]
    total = random.randint(0, 12)
    terms = {(i, i): size * (size - 2 * total) for i, size in enumerate(sizes)}
    return terms | {(i, j): 2 * sizes[i] * sizes[j] for i, j in PAIRS}


def choose_three(random):
    return {(i, i): -5 for i in range(SIZE)} | dict.fromkeys(PAIRS, 2)


def permutation(random):
    clashes = [(i, j) for i, j in PAIRS if i // 3 == j // 3 or i % 3 == j % 3]
    return {(i, i): -2 for i in range(SIZE)} | dict.fromkeys(clashes, 2)


def tree(random):
    return {(random.randrange(j), j): random.choice([-2, -1, 1, 2]) for j in range(1, SIZE)}


def barely_forced_units(random):
    """Each bias equals the most that the unit's neighbours can add or take away."""
    terms = {pair: random.choice([-1, 1]) for pair in random.sample(PAIRS, 14)}
    for unit in range(SIZE):
        sign = random.choice([-1, 1])
        terms[unit, unit] = -sum(w for pair, w in terms.items() if unit in pair and w == sign)
    return terms


def barely_dominant_edges(random):
    """Each node of a ring of triangles has one edge that equals its other two together."""
    terms = {(i, j): random.choice([-1, 1]) for i, j in PAIRS if i // 3 == j // 3}
    return terms | {pair: random.choice([-2, 2]) for pair in [(0, 3), (1, 6), (4, 7), (2, 5)]}


STRUCTURES = [
    squared_constraint,
    choose_three,
    permutation,
    tree,
    barely_forced_units,
    barely_dominant_edges,
]


def perturb(structure, random, scale):
    """Its ties are broken by small biases, and by small changes to none or a few of its pairs."""
    terms = {pair: scale * weight for pair, weight in structure(random).items()}
    changed = random.sample([pair for pair in PAIRS if pair in terms], random.choice([0, 0, 1, 5]))
    for pair in [*changed, *((i, i) for i in range(SIZE))]:
        terms[pair] = terms.get(pair, 0) + random.randint(-3, 3)
    return terms


def as_file(terms, random):
    format, shift = random.choice(["binary", "binary", "spin", "maxcut"]), random.choice([0, 3, 20])
    values = [str(Decimal(weight).scaleb(-shift, EXACT)) for weight in terms.values()]
    return Problem(format, SIZE, np.array(list(terms)), values), terms, format


def as_bqm(terms, random):
    vartype = random.choice(["BINARY", "BINARY", "SPIN"])
    dtype, factor = random.choice([(object, 1), (float, 1.0), (float, 0.1)])
    terms = {pair: weight * factor for pair, weight in terms.items()}
    bqm = dimod.BQM(vartype, dtype=dtype)
    for unit in range(SIZE):
        bqm.set_linear(unit, terms[unit, unit])
    for pair in terms.keys() & set(PAIRS):
        bqm.set_quadratic(*pair, terms[pair])
    return bqm, terms, vartype.lower()


def as_machine(terms, random):
    terms, matrix = {pair: float(weight) for pair, weight in terms.items()}, np.zeros((SIZE, SIZE))
    for (i, j), weight in terms.items():
        matrix[i, j] = matrix[j, i] = -weight
    return bmjax.from_dense(matrix - np.diag(matrix.diagonal()), matrix.diagonal()), terms, "binary"


def all_energies(terms, format):
    """In Python's integers, up to a positive factor."""
    weights = list(map(Fraction, terms.values()))
    denominator = math.lcm(*(weight.denominator for weight in weights))
    first, second = np.array(list(terms)).T
    values = 2 * STATES - 1 if format == "spin" else STATES
    counts = np.where(first == second, values[:, first], values[:, first] * values[:, second])
    if format == "maxcut":
        counts = -1 * (values[:, first] != values[:, second])
    return counts.astype(object) @ np.array([int(w * denominator) for w in weights], object)


@pytest.mark.parametrize("enumerates", [True, False])
@pytest.mark.parametrize("structure", STRUCTURES)
def test_no_answer_is_better_than_one_that_is_called_exact(monkeypatch, structure, enumerates):
    """Without enumeration, which would take all problems this small, the other proofs decide."""
    monkeypatch.setattr(enumeration, "MAX_UNITS", SIZE * enumerates)
    monkeypatch.setattr(enumeration, "BLOCK_ROWS", 4)
    random, proofs = Random(0), 0
    for scale, form in product(SCALES, [as_file, as_bqm, as_machine] * 2):
        problem, terms, format = form(perturb(structure, random, scale), random)
        solution = bmjax.solve(KEY, problem, cycles=1, chains=1)
        if solution.method == "exact":
            energy = all_energies(terms, format)
            assert energy[(solution.state == STATES).all(axis=1)] == energy.min(), (format, terms)
            proofs += 1
    if enumerates:
        assert proofs == 6 * len(SCALES)
    elif structure is not permutation:
        assert proofs >= 5


def ring_with_chords(size, weights):
    """Each node has four edges, so no exact step but enumeration applies."""
    pairs = [(k, (k + step) % size) for step in (1, 2) for k in range(size)]
    return Problem("maxcut", size, np.array(pairs), [str(weights)] * len(pairs))


def test_a_knapsack_with_one_changed_pair_is_feasible_but_not_called_exact():
    """Of 40 items take two. All are alike, but for one pair that float64 all but hides."""
    first, second = np.triu_indices(40)
    values = np.where(first == second, -3 * 10**14, 2 * 10**14) - ((first == 17) & (second == 31))
    problem = Problem("binary", 40, np.column_stack([first, second]), list(map(str, values)))
    solution = bmjax.solve(KEY, problem, cycles=2000, chains=32)
    assert solution.method != "exact"
    assert solution.state.sum() == 2  # Only chance could find the best of the 780 pairs.


def test_a_knapsack_whose_weights_were_rounded_gets_the_best_value_with_no_proof():
    random = np.random.default_rng(0)
    sizes, values = random.integers(1, 3000, 60), random.integers(1, 100, 60)
    capacity, best_values = int(sizes.sum()) // 2, np.append(0, np.full(sizes.sum(), -np.inf))
    for size, value in zip(sizes, values, strict=True):
        best_values[size:] = np.maximum(best_values[size:], best_values[:-size] + value)
    bqm = dimod.BQM(dict(enumerate(-values)), {}, 0, "BINARY")
    bqm.add_linear_equality_constraint(list(enumerate(sizes)), 1e4 / 3, -capacity)
    solution = bmjax.solve(KEY, bqm, cycles=10)
    assert (sizes @ solution.state, values @ solution.state) == (capacity, best_values[capacity])
    assert solution.method == "dynamic programming"


def test_numbers_that_stay_in_float64_prove_nothing(monkeypatch):
    monkeypatch.setattr(energies, "MAX_FRACTIONS", 5)
    assert bmjax.solve(KEY, ring_with_chords(9, 0.1)).method == "elimination in float64"
    assert bmjax.solve(KEY, ring_with_chords(9, 1)).method == "exact"


def test_whatever_fits_the_time_is_enumerated_and_its_cycles_repeat_that(monkeypatch):
    monkeypatch.setattr(reduction, "MAX_WORK", 0)
    problem = ring_with_chords(21, 1)
    solution = bmjax.solve(KEY, problem, seconds=600)
    again = bmjax.solve(KEY, problem, cycles=solution.cycles)
    assert (solution.energy, solution.method, again.method) == (-30, "exact", "exact")
    assert bmjax.solve(KEY, problem, cycles=100).method == "annealing"


def test_an_enumeration_that_falls_behind_gives_way_to_chains(monkeypatch):
    now, stages, run = [0.0], enumeration.stages, chains.Chains.run

    def slow_stages(graph):
        for stage in stages(graph):
            now[0] += 10
            yield stage

    def timed_run(self, random, states, temperatures, repeats):
        now[0] += 0.1 * (1 + len(temperatures) * repeats)
        return run(self, random, states, temperatures, repeats)

    monkeypatch.setattr(enumeration, "stages", slow_stages)
    monkeypatch.setattr(chains.Chains, "run", timed_run)
    monkeypatch.setattr(budget, "start_clock", lambda: lambda: now[0])
    solution = bmjax.solve(KEY, ring_with_chords(32, 1), seconds=100, chains=32)
    assert (solution.energy, solution.method) == (-48, "annealing")
    assert 30 < solution.seconds < 105
