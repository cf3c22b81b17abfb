import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from bmjax.sklearn import BoltzmannImputer

import surveys


def test_the_imputer_passes_scikit_learn_s_checks():
    check_estimator(BoltzmannImputer(effort=0.01), on_skip=None)


def test_a_frame_keeps_its_index_its_dtypes_and_its_known_cells():
    whole, holed = (pd.DataFrame(rows, columns=surveys.NAMES) for rows in surveys.survey())
    dtypes = {"pet": "category", "grade": "Int64", "height": float, "year": "Float32"}
    frame = holed.mask(holed == "").astype(dtypes).set_axis(whole.index[::-1])
    frame["smoker"] = frame["smoker"].map({"Yes": True, "No": False}).astype("boolean")
    frame["day"] = pd.date_range("2026", periods=len(frame))
    before = frame.copy()
    imputer = BoltzmannImputer(effort=0.5).fit(frame)
    filled = pickle.loads(pickle.dumps(imputer)).transform(frame)
    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_frame_equal(filled.mask(frame.isna()), frame)
    assert not filled.isna().any(axis=None)
    assert (filled["région"].to_numpy() == whole["région"])[holed["région"] == ""].mean() > 0.9
    assert imputer.held_out_["région"]["score"] > imputer.held_out_["région"]["baseline"]
    with pytest.warns(UserWarning, match="'pet' has new values"):
        assert imputer.transform(frame[:1].assign(pet="fish"))["pet"].tolist() == ["fish"]
    imputer.set_params(sample_posterior=True)
    assert not imputer.transform(frame).equals(imputer.transform(frame))


def test_in_a_pipeline_it_recovers_a_column_from_its_twin():
    random = np.random.default_rng(0)
    signal = random.normal(size=200)
    X = signal[:, None] + random.normal(0, 0.1, (200, 2))
    X[::2, 0] = np.nan
    pipeline = make_pipeline(BoltzmannImputer(effort=0.5), LogisticRegression()).fit(X, signal > 0)
    assert pipeline.score(X, signal > 0) > 0.9
    assert np.abs(pipeline[0].transform(X)[::2, 0] - signal[::2]).mean() < 0.25


def test_in_a_factorial_design_the_missing_combination_is_found():
    """The columns are independent, so any model of single rows is at chance or below."""
    random = np.random.default_rng(0)
    design = np.array(list(product(range(3), repeat=6)), float)
    hidden = random.random(design.shape) < 0.2
    imputer = BoltzmannImputer(types=dict.fromkeys(range(6), "category"), effort=0.5)
    right = (imputer.fit_transform(np.where(hidden, np.nan, design)) == design)[hidden]
    assert right.mean() > 1 / 3 + 3 * np.sqrt(2 / 9 / len(right))


def test_probabilities_are_those_of_the_process_behind_the_table():
    """The second answer repeats the first 80% of the time."""
    random = np.random.default_rng(0)
    first = random.integers(2, size=1500)
    X = np.column_stack([first, first ^ (random.random(1500) < 0.2)]).astype(float)
    X[random.random(X.shape) < 0.3] = np.nan
    imputer = BoltzmannImputer(effort=0.3, sample_posterior=True).fit(X)
    drawn = imputer.transform(np.tile([1, np.nan], (4000, 1)))[:, 1]
    assert abs(drawn.mean() - 0.8) < 4 * np.sqrt(0.8 * 0.2 * (1 / 360 + 1 / 4000))
