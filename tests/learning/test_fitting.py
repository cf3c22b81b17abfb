from itertools import product

import jax
import numpy as np
import optax
import pytest

import bmjax
from bmjax import architectures, datasets, estimators, exact

import oracle
from oracle import KEY

EXACT, DESCENT = estimators.exact(), optax.sgd(1)


def classic_descent(machine, rows, rate, steps):
    """The weights, with the biases on the diagonal, after the classic rule."""
    matrix = oracle.as_matrix(machine, machine.params)
    for _ in range(steps):
        matrix = matrix + rate * oracle.moment_errors(machine, rows)
        biases = np.diag(matrix)
        machine = bmjax.from_dense(matrix - np.diag(biases), biases)
    return matrix


def test_plain_descent_is_the_classic_rule_and_the_result_means_unit_temperature():
    machine, temperature, rate = oracle.example("completion"), 2.0, 0.3
    rows = oracle.random_rows(machine)
    options = {"estimator": estimators.exact(temperature), "optimizer": optax.sgd(rate)}
    learned = bmjax.fit(KEY, machine, rows, steps=1, centre=False, **options).machine
    change = rate * oracle.moment_errors(machine, rows, temperature) / temperature
    expected = (oracle.as_matrix(machine, machine.params) + change) / temperature
    np.testing.assert_allclose(oracle.as_matrix(learned, learned.params), expected, atol=1e-5)


def test_an_equal_estimator_does_not_compile_again(compilations):
    machine = oracle.example("no_hidden")
    rows = oracle.random_rows(machine)
    bmjax.fit(KEY, machine, rows, steps=2, estimator=estimators.persistent(8, 1))
    compilations.clear()
    bmjax.fit(KEY, machine, rows, steps=2, estimator=estimators.persistent(cycles=1, chains=8))
    assert compilations == []


def test_centred_learning_does_not_depend_on_which_state_is_called_one():
    machine, options = oracle.example("no_hidden"), {"estimator": EXACT, "optimizer": optax.sgd(1)}
    rows, ising = oracle.random_rows(machine), bmjax.to_ising(machine)
    flipped = bmjax.from_ising(ising.couplings, -ising.fields)

    def likelihoods(centre):
        return [
            oracle.log_likelihoods(
                bmjax.fit(KEY, m, r, steps=5, centre=centre, **options).machine, r
            )
            for m, r in ((machine, rows), (flipped, 1 - rows))
        ]

    np.testing.assert_allclose(*likelihoods(centre=True), atol=1e-3)
    assert not np.allclose(*likelihoods(centre=False), atol=0.1)


@pytest.mark.both_back_ends
def test_the_defaults_learn_bars_and_stripes():
    rows = datasets.bars_and_stripes()
    learned = bmjax.fit(KEY, architectures.completion(KEY, 16, 8), rows).machine
    assert exact.kl_divergence(learned, rows) < 0.1


def adder():
    sums = [(a, b, a + b) for a, b in product(range(4), repeat=2)]
    return np.array([[int(bit) for bit in f"{a:02b}{b:02b}{total:03b}"] for a, b, total in sums])


@pytest.mark.slow
def test_the_defaults_learn_a_truth_table():
    table = adder()
    machine = architectures.input_output(KEY, 4, table.shape[1] - 4, 8)
    learned = bmjax.fit(KEY, machine, table).machine
    assert np.exp(oracle.log_likelihoods(learned, table)).min() > 0.5


def test_the_classic_procedure_lowers_the_divergence_and_stops_above_its_noise():
    machine = architectures.completion(KEY, 4, 2)
    rows, weights = np.array(list(product((0, 1), repeat=4))), np.exp(np.arange(16) / 4)
    classic = {"estimator": estimators.annealed(order="random"), "optimizer": optax.sgd(0.5)}
    fit = bmjax.fit(KEY, machine, rows, weights=weights, centre=False, tolerance=1e-3, **classic)
    assert fit.status == "converged"
    assert fit.cooccurrence_gap > 1e-3
    assert exact.kl_divergence(machine, rows, weights=weights) > 0.4
    assert exact.kl_divergence(fit.machine, rows, weights=weights) < 0.02


@pytest.mark.both_back_ends
def test_minibatches_with_missing_cells_recover_the_true_distribution():
    truth, random = oracle.example("no_hidden", scale=0.7), np.random.default_rng(0)
    states, probs = oracle.distribution(truth)
    rows = random.choice(states, 4000, p=probs)
    rows[random.random(rows.shape) < 0.3] = np.nan
    learned = bmjax.fit(KEY, architectures.completion(KEY, 6, 0), rows, steps=2000, batch_size=64)
    # 21 parameters from about 2,000 whole pairs: some 0.005 nats are expected.
    assert exact.kl_divergence(learned.machine, states, weights=probs) < 0.02


def test_constant_columns_and_a_single_unit_stay_finite():
    for value in (0, 1):
        machine = architectures.completion(KEY, 1, 0)
        learned = bmjax.fit(KEY, machine, np.full((9, 1), value), match_biases=True).machine
        of_value, of_opposite = exact.log_likelihood(learned, [[value], [1 - value]])
        assert -np.inf < of_opposite < -2 < -0.1 < of_value


def test_learning_stops_at_the_first_change_that_is_not_finite():
    machine = oracle.example("completion")
    rows, options = oracle.random_rows(machine), {"estimator": EXACT, "centre": False}
    options["optimizer"] = optax.sgd(lambda step: jax.numpy.where(step < 7, 0.1, np.nan))
    with pytest.warns(RuntimeWarning, match="weight change 8 was not finite"):
        fit = bmjax.fit(KEY, machine, rows, **options)
    assert (fit.status, fit.steps) == ("diverged", 7)
    last_good = oracle.as_matrix(machine, fit.machine.params)
    np.testing.assert_allclose(last_good, classic_descent(machine, rows, 0.1, 7), atol=1e-5)


def test_the_penalties_follow_their_formulas():
    machine = oracle.example("completion")
    rows, start = oracle.random_rows(machine), oracle.as_matrix(machine, machine.params)
    options = {"estimator": EXACT, "optimizer": DESCENT, "centre": False, "l1": 0.1, "l2": 0.2}
    learned = bmjax.fit(KEY, machine, rows, steps=1, **options).machine
    pull = (0.1 * np.sign(start) + 0.2 * start) * (1 - np.eye(6))
    expected = classic_descent(machine, rows, 1, 1) - pull
    np.testing.assert_allclose(oracle.as_matrix(machine, learned.params), expected, atol=1e-5)


@pytest.mark.parametrize("averaging", [0.7, 0.99])
def test_the_average_keeps_its_share_after_a_short_memory_at_first(averaging):
    """Every parameter rises by 1 a step. `averaging` rules from step 21 at 0.7, and at 0.99 only
    long after the end."""

    def step(key, state, machine, data, rows):
        ones = jax.tree.map(jax.numpy.ones_like, machine.params)
        return state, estimators.Phases(ones, jax.tree.map(lambda x: 0 * x, ones), state)

    machine, ramp = oracle.example("no_hidden", scale=0), estimators.Estimator(EXACT.init, step)
    options = {"estimator": ramp, "optimizer": DESCENT, "centre": False, "averaging": averaging}
    learned = bmjax.fit(KEY, machine, oracle.random_rows(machine), steps=50, **options).machine
    average = 0
    for number in range(1, 51):
        memory = min(averaging, number / (number + 9))
        average = memory * average + (1 - memory) * number
    np.testing.assert_allclose(oracle.as_matrix(machine, learned.params), average, atol=1e-3)


def test_early_stopping_returns_the_best_machine():
    machine = oracle.example("completion", scale=0.1)
    rows, options = oracle.random_rows(machine), {"estimator": EXACT, "optimizer": DESCENT}
    fit = bmjax.fit(
        KEY, machine, rows, steps=100, valid=1 - rows, patience=2, centre=False, **options
    )
    assert (fit.status, fit.steps) == ("stopped_early", 15)
    best = oracle.as_matrix(machine, fit.machine.params)
    np.testing.assert_allclose(best, classic_descent(machine, rows, 1, 5), atol=1e-5)


def test_a_pseudocount_gives_a_constant_column_the_smoothed_odds():
    options = {"steps": 300, "estimator": EXACT, "optimizer": optax.sgd(5), "pseudocount": 1}
    learned = bmjax.fit(KEY, architectures.completion(KEY, 1, 0), [[0]] * 20, **options).machine
    assert float(exact.marginals(learned)[0]) == pytest.approx(0.5 / 21, rel=1e-3)


def test_a_mask_s_missing_links_stay_missing():
    machine = oracle.example("masked")
    learned = bmjax.fit(
        KEY, machine, oracle.random_rows(machine), steps=20, estimator=EXACT
    ).machine
    for name, block in learned.params.weights.items():
        np.testing.assert_array_equal(block != 0, machine.masks[name])


def test_each_step_has_its_own_noise():
    def step(key, state, machine, data, rows):
        noise = jax.tree.map(lambda leaf: jax.random.normal(key, leaf.shape), machine.params)
        return state, estimators.Phases(noise, jax.tree.map(lambda x: 0 * x, noise), state)

    machine, walk = oracle.example("no_hidden", scale=0), estimators.Estimator(EXACT.init, step)
    options = {"estimator": walk, "optimizer": optax.sgd(1), "centre": False}
    fit = bmjax.fit(KEY, machine, oracle.random_rows(machine), steps=400, **options)
    assert 2 < np.abs(fit.machine.params.biases["visible"]).max() < oracle.SIGMAS * np.sqrt(400)


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        ([[-1, 1, 1, 1]], {}, "±1 spins"),
        ([[0, 1, 2, 1]], {}, r"entry \[0, 2\] is 2"),
        ([[0, 1, 1, 1], [0]], {}, "rectangular"),
        ([[np.nan] * 4], {}, "no known cell"),
        ([[0, 1, 1, 1]], {"weights": [-1]}, "negative"),
    ],
)
def test_bad_data_is_refused_by_name(rows, options, cause):
    with pytest.raises(ValueError, match=cause):
        bmjax.fit(KEY, oracle.example("completion"), rows, **options)


def test_a_rare_category_keeps_its_frequency_through_the_first_steps():
    """Centres that started at one half would throw its bias by several nats."""
    random, frequencies = np.random.default_rng(0), np.array([0.9, *[0.01] * 10])
    rows = random.multinomial(1, frequencies, (3000, 30)).reshape(3000, -1)
    start = architectures.completion(
        KEY, architectures.Group("v", 330, categories=(11,) * 30), 0, scale=0
    )
    options = {"estimator": estimators.persistent(), "match_biases": True, "optimizer": optax.adam}
    machine = bmjax.fit(KEY, start, rows, steps=20, rate=0.01, **options).machine
    samples = bmjax.anneal(KEY, machine, np.ones(30), chains=2000).states
    assert np.mean(samples[:, ::11]) == pytest.approx(0.9, abs=0.03)
