"""The forms that make a step cheap change nothing that a user can see."""

import jax
import numpy as np
import optax
import pytest

import bmjax
from bmjax import architectures, estimators
from bmjax.kernels.native import library
from bmjax.learning import settings
from bmjax.machine import folding, outer_product, parameter_count, weighted_sums

import oracle
from oracle import KEY
from sweeping import only_categorical

NAME = "v:v"
needs_native = pytest.mark.skipif(not library.usable(), reason="the native kernels were not built")


@pytest.mark.parametrize("units", [2, 5, 6])
def test_a_folded_block_is_the_same_matrix(units):
    machine = only_categorical((4,) * units, ())
    folded, [link] = folding.fold(machine), machine.layout.links
    weights, _ = oracle.dense(machine)
    np.testing.assert_array_equal(folding.unfold(folded).params.weights[NAME], np.triu(weights))
    assert parameter_count(folded) == parameter_count(machine)
    vector = np.random.default_rng(0).random(4 * units, "f")
    sums = weighted_sums(folded, "v", {"v": vector})
    np.testing.assert_allclose(sums, weights @ vector, atol=1e-5)
    outer = folding.unfold_block(
        machine.layout.groups[0], outer_product(folded, link, vector, vector)
    )
    np.testing.assert_allclose(outer, np.triu(np.outer(vector, vector)) * (weights != 0), 1e-6)


def fit_potts_model(**options):
    machine = only_categorical((12,) * 16, (), scale=0.05)
    rows = bmjax.anneal(KEY, oracle.randomise(machine, 1, 0.3), np.ones(20), chains=300).states
    estimator = estimators.persistent(200, 2, uniform_rows=1.0)
    options |= {"l2": 0.01, "averaging": 0.5, "target_fit": 1.0, "final_checks": True}
    return bmjax.fit(KEY, machine, rows, steps=3, estimator=estimator, **options)


@needs_native
@pytest.mark.filterwarnings("ignore:fresh chains")
def test_a_potts_model_learns_the_same_folded(monkeypatch):
    """Rounding may change a draw, which moves a count by 1/200, so the steps are plain ones."""
    folded = fit_potts_model(optimizer=optax.sgd(0.1))
    monkeypatch.setattr(settings, "MIN_UNITS_TO_FOLD", 17)
    full = fit_potts_model(optimizer=optax.sgd(0.1))
    shapes = (fit.state.learning.machine.params.weights[NAME].shape for fit in (folded, full))
    assert list(shapes) == [(192, 96), (192, 192)]
    for arrays in zip(
        *(jax.tree.leaves(fit.machine.params) for fit in (folded, full)), strict=True
    ):
        assert np.abs(np.subtract(*arrays)).mean() < 1e-5
    assert folded.checks == pytest.approx(full.checks, rel=0.1)


@needs_native
@pytest.mark.filterwarnings("ignore:fresh chains")
def test_an_optimiser_may_hold_a_mask_of_the_full_block():
    mask = np.arange(192)[:, None] < np.full(192, 12)

    def keep_first_unit(change, _):
        return change._replace(weights={NAME: change.weights[NAME] * mask})

    learned = fit_potts_model(
        optimizer=optax.chain(optax.sgd(0.1), optax.stateless(keep_first_unit))
    )
    start = only_categorical((12,) * 16, (), scale=0.05)
    moved = np.abs(oracle.dense(learned.machine)[0] - oracle.dense(start)[0]) > 1e-6
    assert moved[:12].any()
    assert not moved[12:, 12:].any()


def test_learning_in_place_spares_what_the_user_holds():
    machine, rows = architectures.restricted(KEY, 4, 3), bmjax.datasets.bars_and_stripes(2)
    options, shown = {"estimator": estimators.persistent(8, 1)}, []
    first = bmjax.fit(KEY, machine, rows, steps=6, callback=shown.append, every=2, **options)
    before = jax.device_get(first.state.learning.machine.params)
    for state in (first.state, first.state, shown[1].state):
        assert bmjax.fit(KEY, machine, rows, steps=2, state=state, **options).steps in (4, 8)
    jax.tree.map(np.testing.assert_array_equal, first.state.learning.machine.params, before)
    assert len({float(progress.machine.params.biases["visible"][0]) for progress in shown}) == 4


@pytest.mark.both_back_ends
@pytest.mark.parametrize("hidden", [(80,), (80, 70)])
def test_large_layers_have_the_statistics_of_their_independent_parts(hidden):
    """Ten copies of a small machine side by side are large enough for the native products."""
    small = oracle.randomise(architectures.deep(KEY, 6, [size // 10 for size in hidden]), scale=0.7)
    weights, biases = small.params
    params = small.params._replace(
        weights={name: np.kron(np.eye(10, dtype="f"), block) for name, block in weights.items()},
        biases={name: np.tile(bias, 10) for name, bias in biases.items()},
    )
    machine = architectures.deep(KEY, 60, list(hidden)).with_params(params)
    options = {"estimator": estimators.persistent(200, 1), "optimizer": optax.sgd(0.0)}
    end = bmjax.fit(KEY, machine, np.ones((1, 60)), steps=200, **options).state.learning
    expected, slices = bmjax.exact.cooccurrences(small), small.layout.slices
    for link in small.layout.links:
        rows, columns = weights[link.name].shape
        by_copy = np.reshape(end.phases.free.weights[link.name], (10, rows, 10, columns))
        mean = np.einsum("kikj->ij", by_copy) / 10
        exact = np.asarray(expected)[slices[link.first], slices[link.second]]
        assert np.all(abs(mean - exact) < oracle.SIGMAS * np.sqrt(exact * (1 - exact) / 2000))
