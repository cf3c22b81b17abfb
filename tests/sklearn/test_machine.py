import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.utils.estimator_checks import check_estimator

import bmjax
from bmjax.sklearn import BoltzmannMachine

import oracle


@pytest.mark.slow
def test_the_machine_passes_scikit_learn_s_checks():
    check_estimator(BoltzmannMachine(2, steps=2, binarize=0.5), on_skip=None)


def test_the_machine_s_methods_agree_with_enumeration():
    rows = bmjax.datasets.bars_and_stripes(2)
    model = pickle.loads(
        pickle.dumps(BoltzmannMachine(2, architecture="semi_restricted", steps=60).fit(rows))
    )
    machine = model.machine_
    np.testing.assert_allclose(
        model.score_samples(rows), oracle.log_likelihoods(machine, rows), 1e-4
    )
    exact = [np.diag(oracle.cooccurrences(machine, 1, oracle.padded(machine, r))) for r in rows]
    np.testing.assert_allclose(model.transform(rows), np.array(exact)[:, 4:], atol=1e-4)
    every, chances = oracle.distribution(machine)
    start = every[np.random.default_rng(0).choice(len(every), 4000, p=chances), :4]
    stepped = model.gibbs(start)
    assert (stepped != start).any()
    pairs = stepped[:, :, None] & stepped[:, None]
    oracle.assert_mean(pairs, oracle.cooccurrences(machine)[:4, :4])


@pytest.mark.parametrize("value", [50, -1, 2])
def test_numbers_that_are_no_probabilities_are_refused(value):
    with pytest.raises(ValueError, match=f"{value} in row 1, column 0.*visible='gaussian'"):
        BoltzmannMachine().fit([[0, 1 + 1e-15], [value, np.nan]])


def test_real_values_and_probabilities():
    random = np.random.default_rng(0)
    modes = random.integers(2, size=(300, 1))
    X = 50 + 8 * modes + random.normal(size=(300, 2))
    real = BoltzmannMachine(1, visible="gaussian", steps=1500).fit(X)
    assert abs(real.score(X) + np.log(2 * 2 * np.pi * np.e)) < 5 / 300**0.5
    assert abs(np.corrcoef(real.transform(X).T, modes.T)[0, 1]) > 0.99
    assert abs(real.gibbs(X) - 50 - 8 * modes).max() < 5
    grey = BoltzmannMachine(1, steps=300).fit(np.tile([0.1, 0.4], (300, 1)))
    np.testing.assert_allclose(
        grey.gibbs(np.tile([0.1, 0.4], (2000, 1))).mean(0), [0.1, 0.4], atol=0.06
    )


def test_sparse_batches_are_learned_one_after_another(compilations):
    patterns, random = bmjax.datasets.bars_and_stripes(2), np.random.default_rng(0)
    model = BoltzmannMachine(8)
    for number in range(300):
        model.partial_fit(sparse.csr_matrix(random.choice(patterns, 16)))
        if number == 2:
            model, programs = pickle.loads(pickle.dumps(model)), len(compilations)
    assert len(compilations) == programs
    # The patterns themselves have -1.79, and independent units -2.77.
    assert oracle.log_likelihoods(model.machine_, patterns).mean() > -2.1
    as_sparse = sparse.coo_array(patterns)
    np.testing.assert_array_equal(model.transform(as_sparse), model.transform(patterns))
    assert model.gibbs(as_sparse).shape == patterns.shape
