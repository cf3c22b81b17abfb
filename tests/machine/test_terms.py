"""Terms beyond pairs. The suites that run over `oracle.ARCHITECTURES` have two such machines."""

import itertools

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import bmjax
from bmjax import estimators, exact

import oracle
from oracle import KEY, P_VALUE, SIGMAS

NAMES = ["terms", "added_terms"]
STATES = np.array(list(itertools.product([0, 1], repeat=5)))
MEMBERS = st.lists(st.integers(-5, 4), max_size=5).map(tuple)


@settings(max_examples=8)
@given(st.dictionaries(MEMBERS, st.integers(-9, 9), max_size=8))
def test_the_energy_is_minus_the_polynomial(terms):
    expected = -sum((w * oracle.product_of(key, STATES) for key, w in terms.items()), np.zeros(32))
    machine = bmjax.from_terms(terms, 5)
    np.testing.assert_allclose(jax.jit(bmjax.energy)(machine, STATES), expected, atol=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_a_gap_is_the_fall_in_energy_from_a_unit_that_is_off(name):
    machine = oracle.example(name)
    states, unit = oracle.states(machine), machine.layout.unit_table.unit
    off = states[:, None] * (unit[:, None] != unit)
    expected = oracle.energies(machine, off) - oracle.energies(machine, off + np.eye(len(unit)))
    np.testing.assert_allclose(bmjax.energy_gaps(machine, states), expected, atol=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_enumeration_gives_log_z_and_the_gradient(name):
    machine = oracle.example(name)
    rows, known = oracle.random_rows(machine, missing=0.25), oracle.clamps(machine, clamped=True)
    log_z = exact.log_partition(machine, 0.7, known=known)
    assert log_z == pytest.approx(oracle.log_partition(machine, 0.7, known), abs=1e-4)
    gradient = oracle.as_matrix(machine, exact.gradient(machine, rows))
    np.testing.assert_allclose(-gradient, oracle.moment_errors(machine, rows), atol=1e-4)


def far_apart_modes():
    """All on and all off are wells 20 deep, and only terms of the third order hold them."""
    triples = list(itertools.combinations(range(6), 3))
    complements = [tuple(~unit for unit in triple) for triple in triples]
    return bmjax.from_terms(dict.fromkeys(triples, 1.2) | dict.fromkeys(complements, 1.25))


@pytest.mark.both_back_ends
def test_samples_tempering_and_ais_weigh_far_apart_modes():
    machine = far_apart_modes()
    expected = oracle.log_partition(machine)
    assert oracle.p_value(bmjax.sample(KEY, machine, 2000), machine) > P_VALUE
    run = bmjax.temper(KEY, machine, np.geomspace(10, 1, 6), cycles=400, chains=2000, adapt=False)
    assert oracle.p_value(run.states, machine) > P_VALUE
    assert abs(run.log_partition[-1] - expected) < SIGMAS * run.log_partition_error[-1]
    estimate = bmjax.ais.log_partition(KEY, machine, effort=0.01)
    assert abs(estimate.value - expected) < SIGMAS * estimate.standard_error < 0.5


def test_pseudolikelihood_has_the_conditionals_of_the_terms():
    machine = oracle.randomise(far_apart_modes())
    states, probs = oracle.distribution(machine)
    start = machine.with_params(jax.tree.map(np.zeros_like, machine.params))
    options = {"estimator": estimators.pseudolikelihood(), "steps": 1500, "rate": 0.05}
    learned = bmjax.fit(KEY, start, states, weights=1e6 * probs, **options).machine
    assert special.rel_entr(probs, oracle.distribution(learned)[1]).sum() < 0.005


def test_traced_rows_of_bits_have_a_gradient_in_the_weights_and_others_give_nan():
    machine, rows = far_apart_modes(), np.array([[1, 1, 1, 1, 0, 0], [1, 1, 0.5, 1, 0, 0]], "f")
    free_energies = jax.jit(bmjax.free_energy)(machine, rows)
    np.testing.assert_allclose(free_energies, [-4 * 1.2, np.nan], rtol=1e-6)

    def loss(params, rows):
        return bmjax.free_energy(machine.with_params(params), rows)

    gradient = jax.grad(jax.jit(loss))(machine.params, rows[0]).weights["terms"]
    products = [oracle.product_of(term, rows[:1])[0] for term in bmjax.to_terms(machine)]
    np.testing.assert_array_equal(-gradient, products)


def test_a_file_keeps_every_digit_and_has_format_6(tmp_path):
    terms = {(0, 1, 2): 0.1, (~0, 3): 2.0**40 + 1}
    machine = bmjax.add_terms(bmjax.from_terms(terms | {(0, 1): 0.3}), {(2, 1, 0): 1, (1, 2, 3): 4})
    bmjax.save(tmp_path / "terms.npz", machine)
    expected = terms | {(0, 1, 2): 1.1, (1, 2, 3): 4}
    assert bmjax.to_terms(bmjax.load(tmp_path / "terms.npz")) == expected
    assert np.load(tmp_path / "terms.npz")["format_version"] == 6


@pytest.mark.parametrize(
    "call",
    [
        bmjax.to_dense,
        bmjax.to_edges,
        bmjax.to_ising,
        lambda machine: bmjax.anneal(KEY, machine, [1], update="cluster"),
        lambda machine: bmjax.fit(KEY, machine, np.full((2, 6), 0.5)),
        lambda machine: bmjax.fit(KEY, machine, np.eye(6), estimator=estimators.mean_field()),
        lambda machine: bmjax.inverse.standard_errors(KEY, machine, np.eye(6)),
        lambda machine: bmjax.families.coupling_scores(machine),
        lambda machine: jax.grad(bmjax.energy, 1)(machine, np.ones(6, "f")),
        lambda machine: jax.grad(jax.jit(bmjax.free_energy), 1)(machine, np.ones(6, "f")),
    ],
)
def test_a_call_that_cannot_take_terms_says_so(call):
    with pytest.raises(ValueError, match="for pairs alone"):
        call(far_apart_modes())


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ([(0, 1, 2)], "must be a dictionary"),
        ({3: 1}, "tuple of unit numbers"),
        ({(0, 1.5): 1}, "tuple of unit numbers"),
        ({(0, 1, 9): 1}, "names unit 9"),
        ({(0, 1, 2): 1}, "two values of a categorical unit"),
        ({(0, 1, 4): np.nan}, "finite"),
    ],
)
def test_bad_terms_are_refused(terms, message):
    with pytest.raises(ValueError, match=message):
        bmjax.add_terms(oracle.example("added_terms"), terms)
