"""Clauses, polynomials and constraints, against brute force and SciPy's exact solver."""

import bz2
import itertools
import json
import lzma

import dimod
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize
from scipy.sparse import csr_array

import bmjax
from bmjax.dimod import Solver
from bmjax.experiments.cli import main
from bmjax.solver import term_search
from bmjax.solver.constrained import Constraints, take_groups
from bmjax.solver.formats import dimod_models

import oracle
from oracle import KEY

SEEDS = st.integers(0, 2**32 - 1)
STATES = np.array(list(itertools.product([0, 1], repeat=7)))


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, name="problem.txt", **options):
        (tmp_path / name).write_text(text)
        return bmjax.problems.read(tmp_path / name, **options)

    return write_and_read


@pytest.fixture(params=["enumerated", "annealed"])
def either_method(request, monkeypatch):
    if request.param == "annealed":
        monkeypatch.setattr(term_search, "best_by_enumeration", lambda energies: None)


def random_polynomial(seed, vartype):
    random = np.random.default_rng(seed)
    keys = [tuple(random.permutation(7)[:order].tolist()) for order in random.integers(0, 8, 12)]
    terms = {key: int(random.integers(-9, 9)) / 4 for key in [*keys, tuple(range(7))]}
    return dimod.BinaryPolynomial(terms, vartype)


@given(SEEDS, st.sampled_from(["SPIN", "BINARY"]))
def test_a_polynomial_keeps_every_energy(seed, vartype):
    polynomial = random_polynomial(seed, vartype)
    energies, labels = dimod_models.of_polynomial(polynomial)
    ours = [energies.offset + energies.unit * int(energies.whole_energy(x)) for x in STATES]
    samples = 2 * STATES - 1 if vartype == "SPIN" else STATES
    assert ours == polynomial.energies((samples, labels)).tolist()
    assert energies.floor <= min(ours)


@pytest.mark.usefixtures("either_method")
@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_a_polynomial_gets_its_least_energy(vartype):
    for seed in range(3):
        polynomial = random_polynomial(seed, vartype)
        best = dimod.ExactPolySolver().sample_poly(polynomial).first.energy
        assert Solver().sample_poly(polynomial, seed=0, cycles=200).first.energy == best


def test_small_integer_types_do_not_overflow():
    terms = {(0, 1, 2): 100, (1, 2, 3): -90, (0, 3): 70, (0,): -3}
    narrow = dimod.BinaryPolynomial({key: np.int8(x) for key, x in terms.items()}, "SPIN")
    energies, labels = dimod_models.of_polynomial(narrow)
    ours = [energies.offset + int(energies.whole_energy(x)) for x in STATES[:16, 3:]]
    expected = dimod.BinaryPolynomial(terms, "SPIN").energies((2 * STATES[:16, 3:] - 1, labels))
    assert ours == expected.tolist()


@pytest.mark.usefixtures("either_method")
def test_a_machine_with_terms_gets_its_ground_state():
    machine = oracle.example("terms")
    expected = oracle.energies(machine, oracle.states(machine)).min()
    assert bmjax.solve(KEY, machine, cycles=200).energy == pytest.approx(expected)


@pytest.mark.usefixtures("either_method")
@settings(max_examples=8)
@given(SEEDS)
def test_clauses_get_the_least_weight_that_keeps_the_hard_ones(read, seed):
    """Some clauses repeat a literal, hold its negation too, or are empty."""
    random = np.random.default_rng(seed)
    sizes, weights = random.integers(0, 5, 30), random.integers(1, 50, 30)
    clauses = [random.integers(1, 8, size) * random.choice([-1, 1], size) for size in sizes]
    is_hard = (random.random(30) < 0.3) & (sizes > 1)
    fails = np.array([np.all(STATES[:, abs(c) - 1] != (c > 0), axis=1) for c in clauses])
    costs = np.where(fails[is_hard].any(axis=0), np.inf, (weights * ~is_hard) @ fails)
    rows = zip(np.where(is_hard, 9999, weights), clauses, strict=True)
    problem = read("p wcnf 7 30 9999\n" + "".join(f"{w} {str(c)[1:-1]} 0\n" for w, c in rows))
    solution = bmjax.solve(KEY, problem, cycles=300)
    assert solution.feasible == np.isfinite(costs.min())
    if solution.feasible:
        assert solution.energy == problem.objective(solution.state) == costs.min()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("old.txt", "c a comment\np wcnf 3 3 10\n10 1 2 0\n3 -1 0\n2 -2 3 -1 0\n"),
        ("new.txt", "c a comment\nh 1 2 0\n3 -1 0\n2 -2 3 -1 0"),
        (
            "loose.WCNF",
            "\ufeffA title\r\nP WCNF 3 3 10\r\n\r\n11\t1\r\n2 0 3 -1 0\r\n2,-2,3,-1,0\r\n",
        ),
    ],
)
def test_every_style_of_wcnf_is_the_same_problem(read, name, text):
    problem = read(text, name)
    assert problem.counts == "3 variables, 3 clauses, 1 of them hard"
    assert problem.failing([1, 1, 0]).tolist() == [False, True, True]
    assert problem.objective([1, 1, 0]) == 5
    assert bmjax.energy(problem.machine(), [[1, 1, 0], [0, 0, 0]]).tolist() == [5, 6]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("p cnf 2 2\n1 2 0\n", "announces 2 clauses, but 1 follow"),
        ("p cnf 2 1\n1 3 0\n", "line 2: variable 3 is outside 1 to 2"),
        ("p cnf 2 1\n1 2\n", "ends within a clause"),
        ("p cnf 2 1\n1 x 0\n", "line 2: a literal must be a whole number"),
        ("p wcnf 2 1\n-1 2 0\n", "cannot be negative"),
        ("p cnf 2\n1 0\n", "expected p cnf"),
        ("1 -2 3 0\n2 3 0\n", "give --format cnf or wcnf"),
    ],
)
def test_a_faulty_file_of_clauses_is_refused(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_a_satisfied_formula_ends_the_search_with_a_proof_and_repeats(read):
    random = np.random.default_rng(0)
    clauses = [(1 + random.permutation(60)[:3]) * random.choice([-1, 1], 3) for _ in range(200)]
    text = "".join(f"{a} {b} {c} 0\n" for a, b, c in clauses)
    problem = read(f"p cnf 60 200\n{text}%\n0\n\n")  # SATLIB's files end so.
    solution = bmjax.solve(KEY, problem, seconds=600)
    assert (solution.method, problem.failing(solution.state).sum()) == ("exact", 0)
    again = bmjax.solve(KEY, problem, cycles=solution.cycles, chains=solution.chains)
    np.testing.assert_array_equal(again.state, solution.state)


def test_thousands_of_hard_clauses_hold_after_the_shortest_search(read):
    """Each variable has a soft clause that pulls it one way, so an anneal leaves some broken."""
    random, size = np.random.default_rng(0), 3000
    hard = random.integers(1, size + 1, (7200, 3)) * random.choice([-1, 1], (7200, 3))
    weights = random.integers(1, 100, size)
    text = "".join(f"h {a} {b} {c} 0\n" for a, b, c in hard)
    problem = read(text + "".join(f"{w} {k} 0\n" for k, w in enumerate(weights, 1)))
    solution = bmjax.solve(KEY, problem, cycles=9, chains=32)
    assert solution.feasible
    assert not problem.failing(solution.state)[problem.is_hard].any()
    assert solution.energy < weights.sum() / 4  # A random assignment fails half of the weight.


@pytest.mark.parametrize(("packer", "name"), [(lzma, "xz"), (bz2, "bzip2")])
def test_a_packed_file_is_refused_by_its_packer(tmp_path, packer, name):
    (tmp_path / "packed").write_bytes(packer.compress(b"p cnf 1 1\n1 0\n"))
    with pytest.raises(ValueError, match=f"compressed with {name}: unpack it"):
        bmjax.problems.read(tmp_path / "packed")


def test_the_command_fails_if_the_hard_clauses_do(tmp_path, capsys):
    (tmp_path / "clash.wcnf").write_text("h 1 0\nh -1 0\n2 2 0\n")
    assert main(["solve", str(tmp_path / "clash.wcnf"), "--json"]) == 1
    output = capsys.readouterr()
    assert json.loads(output.out)["feasible"] is False
    assert "no assignment keeps all the hard clauses" in output.err


@pytest.mark.usefixtures("either_method")
@settings(max_examples=8)
@given(SEEDS)
def test_a_small_constrained_model_gets_its_optimum_or_is_called_infeasible(seed):
    random, model = np.random.default_rng(seed), dimod.ConstrainedQuadraticModel()
    units = [*dimod.Binaries("abcdef"), *dimod.Spins("gh")]

    def linear():
        return sum(int(random.integers(-9, 9)) / 10 * unit for unit in units)

    model.set_objective(linear() + 2 * units[0] * units[6] - units[6] * units[7] + 3)
    model.add_discrete("abc")
    model.add_constraint(linear() <= 0.3)
    model.add_constraint(linear() + 1 >= 1.5)
    model.add_constraint(units[2] + units[3] + units[4] + units[5] == 2)
    every_state = dimod.ExactCQMSolver().sample_cqm(model).filter(lambda row: row.is_feasible)
    answer = Solver().sample_cqm(model, seed=0, cycles=1000).first
    assert answer.is_feasible == (len(every_state) > 0)
    assert not answer.is_feasible or answer.energy == pytest.approx(every_state.first.energy)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_a_knapsack_with_four_constraints_needs_no_penalty_at_any_scale(scale):
    random = np.random.default_rng(0)
    weights, values = random.integers(1, 1000, (4, 40)), random.integers(1, 500, 40)
    capacities, model = weights.sum(axis=1) // 4, dimod.ConstrainedQuadraticModel()
    model.set_objective(dimod.BQM(dict(enumerate(-scale * values)), {}, 0, "BINARY"))
    for row, capacity, factor in zip(weights, capacities, [1, 1e6, 1e-3, 1], strict=True):
        model.add_constraint(list(enumerate(factor * row)), "<=", factor * capacity)
    best = optimize.milp(
        -values, constraints=(weights, -np.inf, capacities), integrality=1, bounds=(0, 1)
    )
    answer = Solver().sample_cqm(model, seed=0, cycles=5000, chains=128).first
    assert answer.is_feasible
    assert answer.energy / scale == pytest.approx(best.fun, rel=0.005)


def most_units_on(count, factor, sense, bound):
    model = dimod.ConstrainedQuadraticModel()
    model.set_objective(dimod.BQM(dict.fromkeys(range(count), -1), {}, 0, "BINARY"))
    model.add_constraint([(unit, factor) for unit in range(count)], sense, bound)
    return Solver().sample_cqm(model, seed=0, cycles=200).first


def test_rounding_in_a_bound_forbids_nothing():
    assert 0.29 * 100 < 29
    assert most_units_on(40, 1, "<=", 0.29 * 100).energy == -29


def test_a_large_whole_bound_that_is_missed_by_one_is_not_kept():
    assert most_units_on(4, 2e6, "==", 4e6).is_feasible
    answer = most_units_on(4, 2e6, "==", 4e6 + 1)
    assert (answer.is_feasible, answer.is_satisfied.tolist()) == (False, [False])


X, Y = dimod.Binaries("xy")


@pytest.mark.parametrize(
    ("constraint", "options", "message"),
    [
        (X * Y <= 0, {}, "constraint 'odd' is quadratic"),
        (X + Y <= 1, {"weight": 2}, "constraint 'odd' is soft"),
        (X + dimod.Integer("n") <= 1, {}, "variable 'n' is integer"),
        (X + dimod.Real("r") <= 1, {}, "variable 'r' is real"),
    ],
)
def test_what_is_not_handled_is_refused_by_name(constraint, options, message):
    model = dimod.ConstrainedQuadraticModel()
    model.add_constraint(constraint, label="odd", **options)
    with pytest.raises(ValueError, match=message):
        Solver().sample_cqm(model)


def test_models_with_no_variables_or_no_objective_are_solved():
    assert len(Solver().sample_poly(dimod.BinaryPolynomial({}, "SPIN"))) == 1
    model = dimod.ConstrainedQuadraticModel()
    assert len(Solver().sample_cqm(model)) == 1
    model.add_constraint([(model.add_variable("BINARY", k), k) for k in range(30)], "==", 100)
    assert Solver().sample_cqm(model, seed=0).first.is_feasible
    impossible = dimod.ConstrainedQuadraticModel()
    impossible.add_constraint(dimod.BQM("BINARY") >= 1)
    assert not Solver().sample_cqm(impossible).record.is_feasible.any()


def test_at_most_one_becomes_a_group_unless_it_overlaps_another():
    rows = [[1, 1, 0, 0, 0, 0], [0, 0, 1, 1, 0, 0], [0, 0, 0, 1, 1, 0], [2, 0, 3, 0, 0, 1]]
    rest, groups = take_groups(Constraints(csr_array(np.array(rows, float)), np.ones(4)))
    assert [group.tolist() for group in groups] == [[0, 1, 6]]
    assert rest.matrix.toarray().tolist() == [[*row, 0] for row in rows[1:]]
