import jax
import numpy as np
import pytest
from scipy import special, stats

import bmjax
from bmjax import analysis
from bmjax.architectures import Group
from bmjax.inference import monitoring

import oracle
from oracle import KEY


@pytest.mark.parametrize("name", oracle.ARCHITECTURES)
def test_singular_values_are_those_of_the_observed_units_rows_of_the_weights(name):
    machine = oracle.example(name)
    expected = np.linalg.svdvals(oracle.dense(machine)[0][: machine.layout.observed])
    values = analysis.singular_values(machine)
    padded = np.pad(values, (0, len(expected) - len(values)))
    np.testing.assert_allclose(padded, expected, atol=1e-5)


def test_singular_values_of_one_block_and_of_a_large_sparse_machine():
    deep = oracle.example("deep")
    name = deep.layout.links[-1].name
    expected = np.linalg.svdvals(deep.params.weights[name])
    np.testing.assert_allclose(analysis.singular_values(deep, block=name), expected, rtol=1e-5)
    with pytest.raises(ValueError, match=f"its blocks are: .*{name}"):
        analysis.singular_values(deep, block="upper")
    # The eigenvalues of a path of n units are 2 cos(kπ / (n + 1)), each with both signs.
    path = bmjax.from_edges(np.add.outer(range(149), (0, 1)), np.ones(149), np.zeros(150))
    expected = 2 * np.cos(np.array([1, 1, 2, 2]) * np.pi / 151)
    np.testing.assert_allclose(analysis.singular_values(path, 4), expected, rtol=1e-4)


def exact_mixing_time(machine):
    """1 + 2 Σ ρ_t of the number of units that are on, from the transition matrix of a cycle."""
    states, probs = oracle.distribution(machine)
    transition = np.eye(len(states))
    for unit in range(states.shape[1]):
        others = np.delete(states, unit, axis=1)
        update = (others[:, None] == others).all(axis=2) * probs
        transition = transition @ (update / update.sum(axis=1, keepdims=True))
    deviations = states.sum(axis=1) - probs @ states.sum(axis=1)
    sums = np.linalg.solve(np.eye(len(states)) - transition + probs, deviations)
    return 2 * (probs * deviations) @ sums / (probs @ deviations**2) - 1


def magnet(coupling):
    return bmjax.from_ising(coupling * (1 - np.eye(6)), np.zeros(6))


ENDS = np.repeat([[0], [1]], 6, axis=1)


@pytest.mark.parametrize("coupling", [0.15, 0.33, 0.42])
def test_the_mixing_time_is_that_of_the_transition_matrix(coupling):
    machine, keys = magnet(coupling), jax.random.split(KEY, 12)
    times = [analysis.mixing_time(key, machine, ENDS) for key in keys]
    assert all(time.is_mixed for time in times)
    ratios = np.array([time.cycles for time in times]) / exact_mixing_time(machine)
    # Thinning and the cut-off sum each bias the estimate by a few per cent.
    assert abs(ratios.mean() - 1) < 0.1 + oracle.SIGMAS * stats.sem(ratios)


def test_the_mixing_time_of_stuck_chains_is_marked_as_a_lower_bound():
    quick, patient = (analysis.mixing_time(KEY, magnet(1), ENDS, effort=e) for e in (0.1, 1))
    assert (quick.is_mixed, patient.is_mixed) == (False, False)
    assert 100 < quick.cycles < patient.cycles < exact_mixing_time(magnet(1))


SNAPSHOTS = {step: oracle.example("no_hidden", seed=step) for step in (30, 4)}
TRAIN, VALID = (oracle.random_rows(SNAPSHOTS[4], 5, seed) for seed in (0, 1))


def test_the_course_has_each_snapshot_s_exact_likelihoods_in_order():
    weights = np.arange(5.0)
    course = analysis.course(KEY, SNAPSHOTS, TRAIN, VALID, weights=weights)
    assert (course.steps.tolist(), course.method) == ([4, 30], "exact")
    for number, machine in enumerate((SNAPSHOTS[4], SNAPSHOTS[30])):
        train, valid = (oracle.log_likelihoods(machine, rows) for rows in (TRAIN, VALID))
        assert course.train_log_likelihood[number] == pytest.approx(train @ weights / 10, abs=1e-4)
        assert course.valid_log_likelihood[number] == pytest.approx(valid.mean(), abs=1e-4)
        assert course.singular_values[number] == pytest.approx(analysis.singular_values(machine))
        assert course.mixing_time[number] == analysis.mixing_time(KEY, machine, TRAIN).cycles
    with pytest.raises(ValueError, match="must map steps to machines"):
        analysis.course(KEY, {}, TRAIN)
    with pytest.raises(ValueError, match="steps 4 and 9 have other layouts"):
        analysis.course(KEY, SNAPSHOTS | {9: oracle.example("completion")}, TRAIN)


@pytest.mark.slow
def test_an_estimated_course_agrees_with_enumeration(monkeypatch):
    monkeypatch.setattr(monitoring, "MAX_LOGGING_TERMS", 60)  # The rows' sums stay exact.
    course = analysis.course(KEY, SNAPSHOTS, TRAIN, VALID)
    assert course.method == "estimate"
    for rows, values in (
        (TRAIN, course.train_log_likelihood),
        (VALID, course.valid_log_likelihood),
    ):
        exact = [oracle.log_likelihoods(SNAPSHOTS[step], rows).mean() for step in course.steps]
        assert (abs(values - exact) < oracle.SIGMAS * course.standard_error).all()


def test_independent_units_have_the_training_rows_moments():
    groups = [Group("bits", 3, categories=(1, 2)), Group("real", 1, kind="gaussian")]
    machine, random = bmjax.architectures.restricted(KEY, groups, 1), np.random.default_rng(0)
    train = np.column_stack([[1, 0] * 5000, np.eye(2)[[0, 1] * 5000], random.normal(3, 2, 10_000)])
    rows, weights = [[1, 0, 1, 4], [0, np.nan, np.nan, np.nan]], [3, 1] * 5000
    mean = np.average(train[:, 3], weights=weights)
    deviation = np.average((train[:, 3] - mean) ** 2, weights=weights) ** 0.5
    total = special.xlogy([1, 2], [0.75, 0.25]).sum() + stats.norm(mean, deviation).logpdf(4)
    baseline = analysis.independent_log_likelihood(machine, rows, train, weights=weights)
    assert baseline == pytest.approx(total / 2, abs=1e-3)
