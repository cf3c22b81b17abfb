"""Default learning where plain chains stick: shares, the step, and the audits."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree

import bmjax
from bmjax import architectures, estimators
from bmjax.architectures import Group
from bmjax.estimators.mixture_phase import Probes
from bmjax.learning import natural_gradient

import magnets
import oracle
from oracle import KEY

SHARES = [0.55, 0.25, 0.15, 0.05]
ROWS, shares_of, TRUE_LOG_LIKELIHOOD = magnets.noisy_copies(SHARES, 100, 2000)
# The bound that default learning promises. 4,000 samples add a standard error of under 0.008.
MAX_SHARE_ERROR = 0.05


def share_error(machine):
    return abs(shares_of(bmjax.sample(KEY, machine, 4000)) - shares_of(ROWS)).max()


@pytest.mark.default_compiler
def test_the_defaults_give_each_cluster_its_share_and_persistent_chains_do_not(tmp_path):
    start = architectures.restricted(KEY, 100, 10)
    fit = bmjax.fit(KEY, start, ROWS, steps=1000)
    assert fit.status == "finished"
    assert share_error(fit.machine) < MAX_SHARE_ERROR
    assert bmjax.exact.log_likelihood(fit.machine, ROWS).mean() > 1.02 * TRUE_LOG_LIKELIHOOD
    plain = bmjax.fit(KEY, start, ROWS, steps=1000, estimator=estimators.persistent()).machine
    assert share_error(plain) > 2 * MAX_SHARE_ERROR

    bmjax.save(tmp_path / "model.npz", fit.machine)
    np.testing.assert_array_equal(bmjax.load(tmp_path / "model.npz").modes, fit.machine.modes)
    assert plain.modes is None


@pytest.mark.default_compiler
@pytest.mark.parametrize("hidden", [0, pytest.param(8, marks=pytest.mark.slow)])
def test_a_fully_connected_machine_gets_the_shares_too(hidden):
    machine = bmjax.fit(KEY, architectures.completion(KEY, 100, hidden), ROWS, steps=800).machine
    assert share_error(machine) < MAX_SHARE_ERROR
    evaluation = bmjax.evaluate(KEY, machine, ROWS, effort=0.1)
    assert abs(evaluation.forward - evaluation.reverse) < 1
    assert evaluation.log_likelihood > 1.02 * TRUE_LOG_LIKELIHOOD


@pytest.mark.default_compiler
@pytest.mark.parametrize("kind", ["categorical", "gaussian"])
def test_clusters_of_other_kinds_of_unit_get_their_shares(kind):
    random = np.random.default_rng(0)
    labels = random.choice(4, 2000, p=SHARES)
    if kind == "gaussian":
        units, centres = Group("x", 10, kind="gaussian"), 3 * random.normal(size=(4, 10))
        rows = centres[labels] + random.normal(size=(2000, 10))
    else:
        units, words = Group("x", 120, categories=(4,) * 30), random.integers(4, size=(4, 30))
        noisy = np.where(
            random.random((2000, 30)) < 0.2, random.integers(4, size=(2000, 30)), words[labels]
        )
        centres, rows = (np.eye(4)[values].reshape(-1, 120) for values in (words, noisy))
    machine = bmjax.fit(KEY, architectures.restricted(KEY, units, 30), rows, steps=1500).machine
    samples = np.asarray(bmjax.sample(KEY, machine, 2000))
    nearest = np.linalg.norm(samples[:, None] - centres, axis=2).argmin(axis=1)
    # The bound is on the machine's shares, which 2,000 samples measure with this standard error.
    standard_error = np.sqrt(0.25 / 2000)
    np.testing.assert_allclose(
        np.bincount(nearest) / 2000,
        np.bincount(labels) / 2000,
        atol=MAX_SHARE_ERROR + 2 * standard_error,
    )


@pytest.mark.default_compiler
def test_a_few_patterns_with_their_probabilities_are_stored_in_those_shares():
    patterns, shares = np.random.default_rng(0).integers(2, size=(3, 40)), [0.6, 0.3, 0.1]
    machine = bmjax.fit(
        KEY, architectures.restricted(KEY, 40, 6), patterns, weights=shares, steps=600
    ).machine
    distances = abs(np.asarray(bmjax.sample(KEY, machine, 4000))[:, None] - patterns).sum(axis=2)
    assert distances.min(axis=1).mean() < 2
    np.testing.assert_allclose(
        np.bincount(distances.argmin(axis=1)) / 4000, shares, atol=MAX_SHARE_ERROR
    )


def test_what_a_user_has_set_or_frozen_stays():
    start = architectures.restricted(KEY, 100, 2, scale=1)
    weights_alone = optax.partition(
        {"learn": optax.sgd(1e-4), "hold": optax.set_to_zero()},
        start.params._make(["learn", "hold"]),
    )
    with pytest.warns(RuntimeWarning, match="worse than independent"):
        end = bmjax.fit(KEY, start, ROWS, steps=3, optimizer=weights_alone, centre=False).machine
    assert not end.params.biases["visible"].any()
    np.testing.assert_allclose(oracle.dense(end)[0], oracle.dense(start)[0], atol=1e-3)


def test_easy_data_keeps_the_plain_chains():
    rows = bmjax.datasets.bars_and_stripes()
    start, options = architectures.restricted(KEY, 16, 4), {"steps": 40, "match_biases": True}
    default = bmjax.fit(KEY, start, rows, **options).machine
    plain = bmjax.fit(KEY, start, rows, estimator=estimators.persistent(), **options).machine
    np.testing.assert_allclose(oracle.dense(default)[0], oracle.dense(plain)[0], atol=1e-4)


def statistics(machine, states):
    """T(s) of each state, flat."""
    of_state = jax.grad(lambda params, state: -bmjax.energy(machine.with_params(params), state))
    return np.array([ravel_pytree(of_state(machine.params, state))[0] for state in states])


def test_the_natural_gradient_solves_with_the_probes_fisher_information():
    machine, random = oracle.example("restricted"), np.random.default_rng(0)
    states = jnp.asarray(random.integers(2, size=(40, 6)), "f")
    centres = jax.tree.map(jnp.zeros_like, machine.params.biases)
    optimizer = natural_gradient.natural_gradient(0.01)(optax.constant_schedule(0.01))
    extra = {"machine": machine, "probes": Probes(states, states), "centres": centres}
    change = optimizer.update(machine.params, optimizer.init(machine.params), None, **extra)[0]
    fisher = np.cov(statistics(machine, states).T, bias=True)
    gradient = ravel_pytree(machine.params)[0]
    expected = -0.5 * 0.1 * np.linalg.solve(fisher + 0.1 * np.eye(len(fisher)), gradient)
    np.testing.assert_allclose(ravel_pytree(change)[0], expected, atol=2e-3)


def test_a_bounded_step_has_about_the_bound_as_its_exact_divergence():
    machine = oracle.example("no_hidden", scale=0.5)
    change = oracle.example("no_hidden", seed=1, scale=5).params
    states, probs = oracle.distribution(machine)
    probes = jnp.asarray(np.random.default_rng(0).choice(states, 20_000, p=probs), "f")
    bound = natural_gradient.bound_divergence("linear")
    bounded = bound.update(
        change, jnp.int32(8), machine=machine, probes=Probes(probes, probes), steps=10
    )[0]
    _, new_probs = oracle.distribution(
        machine.with_params(optax.apply_updates(machine.params, bounded))
    )
    # A fifth of the rate is left. The variance is the divergence to second order.
    assert probs @ np.log(probs / new_probs) == pytest.approx(0.1 / 25, rel=0.1)


def derailing_options(first, last):
    """Plain descent, which between these steps goes uphill."""
    rate = lambda step: jnp.where((first <= step) & (step < last), -3.0, 0.5)  # noqa: E731
    return {"optimizer": optax.sgd(rate), "estimator": estimators.exact()._replace(is_audited=True)}


def test_a_run_whose_likelihood_falls_goes_back_and_never_ends_below_an_earlier_machine():
    machine, rows = oracle.example("no_hidden", scale=0), bmjax.datasets.encoder(3)
    recovered = bmjax.fit(
        KEY, machine, rows, steps=500, history=True, every=50, **derailing_options(110, 190)
    )
    kls = dict(zip(recovered.history["step"], recovered.history["kl"], strict=True))
    assert kls[150] > 5
    assert kls[500] < kls[200] == kls[100]
    assert recovered.status == "finished"
    late = bmjax.fit(KEY, machine, rows, steps=500, history=True, **derailing_options(410, 500))
    assert late.status == "stopped_early"
    assert bmjax.exact.kl_divergence(late.machine, rows) == pytest.approx(late.history["kl"][4])


def test_a_machine_that_is_worse_than_independent_units_is_no_success():
    machine, rows = oracle.example("no_hidden", scale=3), bmjax.datasets.encoder(3)
    with pytest.warns(RuntimeWarning, match="worse than independent units"):
        assert bmjax.fit(KEY, machine, rows, steps=2).status == "worse_than_independent"
