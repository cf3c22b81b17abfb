"""The public calls on machines with Gaussian units, against the closed form."""

import jax
import numpy as np
import optax
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bmjax
from bmjax import architectures, estimators, exact
from bmjax.ais.estimates import log_sums
from bmjax.architectures import Group
from bmjax.estimators import training_data
from bmjax.machine.known import row_clamp

import closed_form
import oracle
from oracle import KEY


@pytest.mark.parametrize("name", closed_form.ARCHITECTURES)
def test_exact_answers(name):
    machine, close = closed_form.example(name), {"rtol": 2e-4, "atol": 2e-4}
    known = np.array([closed_form.known(machine, clamped) for clamped in (False, True)])
    expected = [closed_form.mixture(machine, row, 1.3) for row in known]
    log_partitions = exact.log_partition(machine, 1.3, known=known)
    np.testing.assert_allclose(
        log_partitions, [mixture.log_partition for mixture in expected], **close
    )
    means = exact.marginals(machine, 1.3, known=known)
    np.testing.assert_allclose(means, [mixture.mean for mixture in expected], **close)
    rows, direction = (
        closed_form.random_rows(machine, missing=0.3),
        oracle.randomise(machine).params,
    )
    np.testing.assert_allclose(
        exact.log_likelihood(machine, rows), closed_form.log_likelihoods(machine, rows), **close
    )
    slope = -optax.tree.vdot(exact.gradient(machine, rows), direction)
    assert slope == pytest.approx(closed_form.slope(machine, rows, direction), rel=2e-3)


def test_products_entropies_and_gaps_are_in_the_data_s_units():
    machine = closed_form.example("mixed")
    mixture, rows = closed_form.mixture(machine), closed_form.random_rows(machine, missing=0.3)
    np.testing.assert_allclose(exact.cooccurrences(machine), mixture.products, rtol=1e-4, atol=1e-4)
    entropy = (
        stats.entropy(mixture.probs)
        + stats.multivariate_normal(cov=mixture.covariance[4:6, 4:6]).entropy()
    )
    assert exact.entropy(machine) == pytest.approx(entropy, abs=1e-4)
    expected = [-closed_form.mixture(machine, row).log_partition for row in rows]
    for free_energy in (exact.free_energy, bmjax.free_energy):
        np.testing.assert_allclose(free_energy(machine, rows), expected, atol=1e-4)
    bound = bmjax.free_energy(machine, rows, method="mean_field") - np.array(expected)
    assert -1e-4 < bound.min() <= bound.max() < 0.5
    means = [closed_form.mixture(machine, row).mean[6:] for row in rows]
    np.testing.assert_allclose(bmjax.hidden_means(machine, rows), means, atol=1e-4)
    state, (weights, biases) = mixture.centres[3], oracle.dense(machine)
    local_fields = np.asarray(bmjax.energy_gaps(machine, state))
    np.testing.assert_allclose(local_fields[4:6] / -weights.diagonal()[4:6], state[4:6], rtol=1e-5)
    np.testing.assert_allclose(
        np.linalg.inv(-weights[4:6, 4:6]), mixture.covariance[4:6, 4:6], rtol=1e-4
    )
    np.testing.assert_allclose((weights @ state + biases)[6:], local_fields[6:], atol=1e-3)


def test_the_samplers():
    machine = closed_form.example("mixed")
    known, ones = closed_form.known(machine, True), np.ones(40)
    drawn = bmjax.sample(KEY, machine, 2000, known[:6])
    closed_form.assert_drawn_from(drawn, machine, known)
    assert (drawn[:, 4] == known[4]).all()
    tempered = bmjax.temper(KEY, machine, [3, 1], cycles=40, chains=2000)
    closed_form.assert_drawn_from(tempered.states, machine)
    closed_form.assert_drawn_from(tempered.rung_states[:, 0], machine, temperature=3)
    settled = bmjax.equilibrate(KEY, machine, [1], chains=2000, known=known)
    closed_form.assert_drawn_from(settled.states, machine, known)
    assert not settled.capped.any()
    end = bmjax.anneal(
        KEY, machine, ones, initial=drawn[:, [*range(6), 3, 3]], observe=abs, every=40
    )
    np.testing.assert_allclose(end.observed[:, 0], abs(end.states), rtol=1e-6)
    keys = jax.random.split(KEY, 2000)
    closed_form.assert_drawn_from(
        jax.vmap(bmjax.cycle, (0, None, 0))(keys, machine, end.states), machine
    )


def test_a_completion_has_the_means_and_the_lowest_state():
    machine = closed_form.example("collinear")
    known = closed_form.known(machine, True)
    mixture, completion = (
        closed_form.mixture(machine, known),
        bmjax.complete(KEY, machine, [known[:2]] * 64),
    )
    oracle.assert_mean(100 * (completion.probabilities[:, 1] - mixture.mean[1]), 0)
    np.testing.assert_allclose(
        completion.answer[0], mixture.centres[mixture.probs.argmax(), :2], rtol=1e-6
    )


@pytest.mark.parametrize("name", ["restricted", "collinear", "mixed", "regression"])
def test_ais(name):
    machine = closed_form.example(name)
    rows = closed_form.random_rows(machine, 30, missing=0.2)
    expected = closed_form.log_likelihoods(machine, rows).mean()
    estimate = bmjax.evaluate(KEY, machine, rows, method="estimate", steps=300)
    for value in (estimate.forward, estimate.reverse):
        assert abs(value - expected) < oracle.SIGMAS * estimate.standard_error + 0.02
    if name == "restricted":
        assert bmjax.evaluate(KEY, machine, rows).log_likelihood == pytest.approx(
            expected, abs=1e-4
        )
        estimate = bmjax.ais.log_partition(KEY, machine, steps=300, temperature=2)
        error = estimate.value - closed_form.mixture(machine, temperature=2).log_partition
        assert abs(error) < oracle.SIGMAS * estimate.standard_error


def test_ais_of_the_clamped_phase():
    machine = closed_form.example("collinear")
    rows = closed_form.random_rows(machine, missing=0.4)
    clamp = row_clamp(machine.layout, rows).padded(4)
    settings = bmjax.ais.Settings(600, 200)
    estimate = log_sums(KEY, machine.without_metadata(), clamp, None, settings)["forward"]
    volumes = np.isnan(rows) @ np.log(closed_form.REAL.scale)
    expected = np.mean([closed_form.mixture(machine, row).log_partition for row in rows] - volumes)
    assert abs(estimate.value - expected) < oracle.SIGMAS * estimate.standard_error + 1e-3


@pytest.mark.parametrize(
    ("estimator", "steps", "name", "missing"),
    [
        (estimators.exact(), 1, "mixed", 0.3),
        (estimators.persistent(24, 3), 10, "mixed", 0.3),
        (estimators.persistent(24, 1), 30, "collinear", 0),
        (estimators.annealed(np.ones(20), repeats=2), 1, "regression", 0.3),
        (estimators.tempered(12, 3, rungs=2), 10, "restricted", 0.3),
        (estimators.contrastive(30), 1, "restricted", 0),
        (estimators.mean_field(24, 3), 10, "unlinked", 0.3),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_estimators_give_the_gradient(estimator, steps, name, missing):
    machine = closed_form.example(name)
    rows, plain = closed_form.random_rows(machine, missing=missing), machine.without_metadata()
    data = training_data.prepare(machine.layout, row_clamp(machine.layout, rows))

    def gap(key):
        def step(state, key):
            state, phases = estimator.step(key, state, plain, data, np.arange(data.batch_size))
            return state, jax.flatten_util.ravel_pytree(phases.gap)[0]

        return jax.lax.scan(step, estimator.init(key, plain, data), jax.random.split(key, steps))[
            1
        ][-1]

    flat, unravel = jax.flatten_util.ravel_pytree(jax.tree.map(np.zeros_like, machine.params))
    exists = jax.flatten_util.ravel_pytree(oracle.randomise(machine).params)[0] != 0
    expected = [
        closed_form.slope(machine, rows, unravel(direction))
        for direction in np.eye(len(flat), dtype="f")[exists]
    ]
    oracle.assert_mean(jax.lax.map(gap, jax.random.split(KEY, 150))[:, exists], expected)


@pytest.mark.parametrize(
    "options",
    [
        {"estimator": estimators.persistent()},
        {"estimator": estimators.pseudolikelihood(), "batch_size": None, "steps": 6000},
        {"estimator": estimators.exact(), "centre": False},
    ],
    ids=["persistent", "pseudolikelihood", "exact"],
)
def test_learning_finds_the_covariance_of_nearly_collinear_columns(options, tmp_path):
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 500))
    frame = pd.DataFrame(
        {"x": 1e6 + a, "y": 0.001 * (a + 0.02 * b), "z": random.normal(size=500) - a}
    )
    start = architectures.completion(KEY, Group("v", 3, kind="gaussian"), 0)
    bmjax.save(
        tmp_path / "m.npz", bmjax.fit(KEY, start, frame, **{"steps": 1500} | options).machine
    )
    machine, rows = bmjax.load(tmp_path / "m.npz"), (frame - frame.mean()) / frame.std(ddof=0)
    best = stats.multivariate_normal(cov=rows.cov(ddof=0)).logpdf(rows).mean()
    likelihood = bmjax.evaluate(KEY, machine, frame[["z", "y", "x"]]).log_likelihood
    assert likelihood == pytest.approx(best - np.log(frame.std(ddof=0)).sum(), abs=0.02)


def normal_log_likelihood(rows):
    """The mean log-likelihood of `rows` under the normal distribution that fits them best."""
    return -np.linalg.slogdet(2 * np.pi * np.e * np.cov(rows.T, bias=True))[1] / 2


def fit_normal(rows, machine=None):
    start = machine or architectures.completion(KEY, Group("v", 3, kind="gaussian"), 0)
    result = bmjax.fit(KEY, start, rows)
    assert result.status == "finished"
    return result.machine


A, B, NOISE = np.random.default_rng(0).normal(size=(3, 200))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("noise", [1e-3, 1e-5])
def test_a_near_relation_has_the_closed_form_in_a_saved_model(noise, tmp_path):
    rows = np.column_stack([A, B, A + B + noise * NOISE])
    bmjax.save(tmp_path / "m.npz", fit_normal(rows))
    machine = bmjax.load(tmp_path / "m.npz")
    likelihood = bmjax.evaluate(KEY, machine, rows).log_likelihood
    assert likelihood == pytest.approx(normal_log_likelihood(rows), abs=0.01)
    white = np.linalg.inv(np.linalg.cholesky(np.cov(rows.T, bias=True))).T
    for drawn in (
        bmjax.sample(KEY, machine, 2000),
        bmjax.sample(KEY, machine, 2000, np.full((2000, 3), np.nan)),
    ):
        oracle.assert_mean(((drawn - rows.mean(axis=0)) @ white) ** 2, np.ones(3))
    filled = bmjax.complete(KEY, machine, [1, 2, np.nan]).probabilities[2]
    assert filled == pytest.approx(3, abs=noise)


def test_a_near_relation_of_the_inputs_has_the_closed_form():
    rows = np.column_stack([A, B, A + B + 1e-3 * NOISE])
    inputs, output = Group("i", 2, kind="gaussian"), Group("o", 1, kind="gaussian")
    machine = fit_normal(rows, architectures.input_output(KEY, inputs, output, 0))
    best = normal_log_likelihood(rows) - normal_log_likelihood(rows[:, :2])
    assert bmjax.evaluate(KEY, machine, rows).log_likelihood == pytest.approx(best, abs=0.01)


@pytest.mark.parametrize(("scale", "shift"), [(1, 86_400), (1, 1), (1000, 0), (0.001, 0)])
def test_a_learned_machine_learns_rows_that_have_moved(scale, shift):
    rows = np.column_stack([A, B, A + B + 0.01 * NOISE])
    machine, moved = fit_normal(rows), scale * rows + shift
    likelihood = bmjax.evaluate(KEY, fit_normal(moved, machine), moved).log_likelihood
    assert likelihood == pytest.approx(normal_log_likelihood(moved), abs=0.01)
    assert fit_normal(rows[::-1] * 1.1, machine).layout == machine.layout


def test_values_far_from_zero_keep_their_digits():
    rows = 1.7e9 + 10 * np.column_stack([A, B, NOISE])
    machine, known = fit_normal(rows), np.array([1.7e9 + 3.25, np.nan, np.nan])
    for states in (
        bmjax.sample(KEY, machine, 2000),
        bmjax.anneal(KEY, machine, [1], chains=2000).states,
        bmjax.temper(KEY, machine, [2, 1], cycles=2, chains=2000).states,
        bmjax.persistent_loss(KEY, machine, rows, 2000)[1],
    ):
        oracle.assert_mean((states - rows.mean(axis=0)) ** 2, rows.var(axis=0))
    np.testing.assert_allclose(exact.marginals(machine) - 1.7e9, rows.mean(0) - 1.7e9, atol=0.1)
    completion = bmjax.complete(KEY, machine, known)
    assert completion.answer[0] == completion.probabilities[0] == known[0]
    with pytest.raises(ValueError, match="float32 cannot hold under jit"):
        jax.eval_shape(lambda key: bmjax.sample(key, machine, 2000), KEY)


@pytest.mark.parametrize("optimizer", [optax.adam(3.0), optax.lbfgs()], ids=["wild", "lbfgs"])
def test_learning_never_ends_on_an_improper_machine(optimizer):
    x = np.random.default_rng(0).normal(size=(50, 1))
    rows = np.hstack([x, 2 * x, 0 * x + 7, -x])
    groups = [Group("a", 3, kind="gaussian"), Group("b", 1, kind="gaussian")]
    options = {"estimator": estimators.pseudolikelihood(), "optimizer": optimizer, "steps": 200}
    machine = bmjax.fit(KEY, architectures.completion(KEY, groups, 0), rows, **options).machine
    assert np.isfinite(exact.log_partition(machine))


@given(st.floats(-3, 3), st.floats(-1, 3))
def test_a_machine_with_no_partition_function_is_refused(weight, first):
    machine = architectures.completion(KEY, Group("v", 2, kind="gaussian"), 0)
    weights = {"visible:visible": [[0, weight], [0, 0]], "visible.precision": [first, 1]}
    weights = {name: np.float32(array) for name, array in weights.items()}
    machine = machine.with_params(machine.params._replace(weights=weights))
    if first - weight**2 > 0.01:
        assert exact.log_partition(machine) == pytest.approx(
            closed_form.mixture(machine).log_partition, abs=1e-3
        )
    elif first - weight**2 < -0.01:
        for call in (
            exact.marginals,
            lambda m: bmjax.anneal(KEY, m),
            lambda m: bmjax.save("never", m),
        ):
            with pytest.raises(ValueError, match="no finite partition function"):
                call(machine)


def test_calls_that_cannot_take_gaussian_units_say_so():
    machine = closed_form.example("restricted")
    for call in (lambda m: bmjax.solve(KEY, m), bmjax.to_ising, bmjax.to_edges, exact.distribution):
        with pytest.raises(ValueError, match="has Gaussian ones"):
            call(machine)
    with pytest.raises(ValueError, match="cannot be hidden"):
        Group("h", 2, "hidden", kind="gaussian")
    with pytest.raises(ValueError, match="must be finite"):
        bmjax.evaluate(KEY, machine, [[1, np.inf]])
    with pytest.raises(ValueError, match="3 columns"):
        bmjax.fit(KEY, machine, np.ones((4, 3)))


def test_grey_levels_are_probabilities():
    """Without hidden units, that is learning from the rows that those probabilities would draw."""
    grey, start = np.array([[0.9, 0.8], [0.2, 0.1]]), architectures.completion(KEY, 2, 0)
    machine = bmjax.fit(
        KEY, start, grey, estimator=estimators.exact(), optimizer=optax.lbfgs(), steps=30
    ).machine
    np.testing.assert_allclose(
        exact.cooccurrences(machine), [[0.55, 0.37], [0.37, 0.45]], atol=1e-3
    )
    evaluation = bmjax.evaluate(KEY, machine, grey)
    assert evaluation.log_likelihood == pytest.approx(-float(exact.entropy(machine)), abs=1e-3)
    assert "lower bound" in evaluation.warnings[0]
    for estimator in (estimators.persistent(), estimators.contrastive(10)):
        machine = bmjax.fit(KEY, start, grey, estimator=estimator, steps=3000).machine
        assert exact.cooccurrences(machine)[0, 1] == pytest.approx(0.37, abs=0.04)
    with pytest.raises(ValueError, match='kind="gaussian"'):
        bmjax.fit(KEY, start, 2 * grey)
