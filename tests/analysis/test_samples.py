import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import nan_euclidean_distances

from bmjax import analysis, datasets
from bmjax.analysis import samples as measures

import oracle

SOURCE = datasets.NoisyCopies(np.random.default_rng(0).integers(2, size=(3, 40)), 0.2, [1, 2, 4])
TRAIN, HELD_OUT, FRESH = (SOURCE.rows(600, seed) for seed in range(3))
TABLES = arrays(
    float, st.tuples(st.integers(1, 6), st.just(4)), elements=st.sampled_from([0, 1, np.nan])
)


@pytest.mark.parametrize("copies", [1, 4])  # The wider table takes the iterative path.
def test_components_are_scikit_learn_s_and_a_weight_is_a_repeat(copies):
    rows, samples = np.tile(TRAIN, copies), np.tile(FRESH, copies)
    weights = 1 + np.arange(600) % 3
    reference = PCA(2, svd_solver="full").fit(rows.repeat(weights, axis=0))
    projection = analysis.principal_components(samples, rows, weights=weights)
    np.testing.assert_allclose(projection.samples, reference.transform(samples), atol=1e-3)
    np.testing.assert_allclose(projection.rows, reference.transform(rows), atol=1e-3)
    np.testing.assert_allclose(
        projection.variance_shares, reference.explained_variance_ratio_, 1e-4
    )


def test_moment_errors_are_numpy_s(monkeypatch):
    monkeypatch.setattr("bmjax.inverse.ROWS_AT_ONCE", 250)
    weights = 1.0 + np.arange(600) % 3
    errors = analysis.moment_errors(FRESH, TRAIN, weights=weights)
    of_means = FRESH.mean(axis=0) - np.average(TRAIN, axis=0, weights=weights)
    of_pairs = np.cov(FRESH.T, bias=True) - np.cov(TRAIN.T, bias=True, aweights=weights)
    assert errors.means == pytest.approx(np.sqrt(np.mean(of_means**2)))
    assert errors.correlations == pytest.approx(
        np.sqrt(np.mean(of_pairs[np.triu_indices(40, 1)] ** 2))
    )


@given(TABLES, TABLES)
def test_distances_with_holes_are_scikit_learn_s(samples, train):
    expected = np.nan_to_num(nan_euclidean_distances(samples, train, squared=True), nan=np.inf)
    distances = analysis.nearest_neighbours(samples, train).samples_to_train
    np.testing.assert_allclose(distances, expected.min(axis=1), atol=1e-9)
    assert analysis.moment_errors(train, train).means == 0


def test_copying_tells_copies_from_new_rows_and_from_noise(monkeypatch):
    monkeypatch.setattr(measures, "DISTANCES_AT_ONCE", 100_000)
    noise = np.random.default_rng(1).integers(2, size=(600, 40))
    copies, fresh, missed = (
        analysis.nearest_neighbours(samples, TRAIN, HELD_OUT) for samples in (TRAIN, FRESH, noise)
    )
    assert (copies.copying, copies.samples_to_train.max()) == (1, 0)
    assert abs(fresh.copying - 0.5) < oracle.SIGMAS * np.sqrt(1 / (6 * 600))  # Mann and Whitney's
    assert missed.copying < 0.1
    hamming = (FRESH[:, None] != HELD_OUT).sum(axis=2).min(axis=1)
    assert fresh.samples_to_held_out.tolist() == hamming.tolist()
    assert sorted(copies.train_to_held_out) == sorted(copies.samples_to_held_out)


def test_the_unit_of_a_real_column_does_not_matter():
    samples, train = np.random.default_rng(0).normal(size=(2, 50, 3))
    converted = [table * [1, 1e-3, 1e6] + [0, 1e6, 0] for table in (samples, train)]
    for measure in (
        analysis.principal_components,
        analysis.moment_errors,
        analysis.nearest_neighbours,
    ):
        values, expected = (
            next(iter(vars(measure(*x)).values())) for x in (converted, (samples, train))
        )
        np.testing.assert_allclose(values, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("samples", "cause"),
    [([[0, 1]], "2 columns, but rows has 40"), ([0, 1], "shape"), (TRAIN + np.inf, "infinite")],
)
def test_tables_that_do_not_fit_are_refused(samples, cause):
    with pytest.raises(ValueError, match=cause):
        analysis.moment_errors(samples, TRAIN)


def test_data_frames_are_matched_by_name():
    train = pandas.DataFrame(TRAIN).add_prefix("site ")
    copies = train.iloc[:, ::-1]
    assert analysis.moment_errors(copies, train) == measures.MomentErrors(0, 0)
    assert not analysis.nearest_neighbours(copies, train).samples_to_train.any()
