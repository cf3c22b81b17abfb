import pickle

import jax
import numpy as np
import pandas
import polars
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.utils.estimator_checks import check_estimator

import bmjax
from bmjax.architectures import Group
from bmjax.estimators import training_data
from bmjax.estimators.by_classes import discriminative
from bmjax.inference.classes import class_log_probabilities
from bmjax.machine.known import data_clamp
from bmjax.sklearn import BoltzmannClassifier
from bmjax.tables.encoding.inputs import Input

import oracle
from oracle import KEY

GROUPS = Group("x", 3, "input"), Group("y", 3, categories=(3,)), Group("h", 3, "hidden")
MACHINE = bmjax.architectures.custom(KEY, GROUPS, [("x", "y"), ("x", "h"), ("y", "h")])
# With these, all the fits below share their compiled programs.
ROWS, LABELLED = 200, 8


@pytest.mark.slow
def test_the_classifier_passes_scikit_learn_s_checks():
    check_estimator(BoltzmannClassifier(2, steps=100), on_skip=None)


@given(st.integers(0, 1000))
def test_the_probabilities_are_those_of_enumeration(seed):
    machine = oracle.randomise(MACHINE, seed, scale=2)
    rows = oracle.random_rows(machine, seed=seed)
    log_probs = class_log_probabilities(machine, rows[:, :3])[rows[:, 3:] == 1]
    np.testing.assert_allclose(log_probs, oracle.log_likelihoods(machine, rows), atol=1e-9)


@pytest.mark.parametrize("unlabelled", [0, 3])
def test_the_gradient_is_that_of_enumeration(unlabelled):
    machine, estimator = oracle.randomise(MACHINE), discriminative(unlabelled_weight=2.0)
    rows = np.hstack([np.indices([2] * 3).reshape(3, -1).T[:6], np.eye(3)[[0, 1, 2, 2, 1, 0]]])
    expected = oracle.moment_errors(machine, rows[unlabelled:])
    if unlabelled:  # Each row counts with every class, by that class's squared probability.
        completed = np.hstack([rows[:, :3].repeat(3, axis=0), np.tile(np.eye(3), (6, 1))])
        squares = np.exp(2 * oracle.log_likelihoods(machine, completed)).reshape(6, 3)
        guesses = (squares / squares.sum(axis=1, keepdims=True)).ravel()
        expected += 2 * unlabelled / 6 * oracle.moment_errors(machine, completed, weights=guesses)
    rows[:unlabelled, 3:] = np.nan
    data = training_data.prepare(machine.layout, data_clamp(machine.layout, rows))

    @jax.jit
    def gap(machine, data):
        return estimator.step(KEY, estimator.init(KEY, machine, data), machine, data, np.arange(6))

    actual = oracle.as_matrix(machine, gap(machine, data)[1].gap)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def survey(seed):
    """The class is whether a colour is red or a mass is large, but not both."""
    random = np.random.default_rng(seed)
    colour, is_heavy = random.choice(["red", "green", "blue"], ROWS), random.random(ROWS) < 0.5
    mass = 1e9 + 30 * is_heavy + random.normal(size=ROWS)
    note = np.where(random.random(ROWS) < 0.3, "?", random.normal(size=ROWS).round(2).astype(str))
    frame = pandas.DataFrame({"colour": colour, "mass": mass, "note": note})
    return frame, np.where((colour == "red") != is_heavy, "odd", "even")


def test_a_table_is_learned_as_users_have_it():
    (frame, labels), (test, truth) = survey(0), survey(1)
    model = pickle.loads(pickle.dumps(BoltzmannClassifier().fit(frame, labels)))
    assert model.kinds_ == {"colour": "category", "mass": "number", "note": "number"}
    assert (model.predict(test) == truth).all()
    probs = model.predict_proba(test)
    as_polars = polars.DataFrame({name: test[name].tolist() for name in test})
    np.testing.assert_array_equal(model.predict_proba(as_polars), probs)
    with pytest.warns(UserWarning, match="in 'colour', what was not seen .* 'mauve'"):
        unseen = model.predict_proba(test.assign(colour="mauve"))
    np.testing.assert_array_equal(unseen, model.predict_proba(test.assign(colour=None)))
    with pytest.warns(UserWarning, match="in 'mass', what is no number .* 'heavy'"):
        model.predict(test.assign(mass="heavy"))
    rows = np.column_stack([model.encode(test), np.full((ROWS, 2), np.nan)])
    completion = bmjax.complete(KEY, model.machine_, rows, [1.0], chains=1)
    np.testing.assert_allclose(completion.probabilities[:, -2:], probs, atol=1e-4)


def clouds(seed):
    """Two classes that differ a little in each of many columns, with few labels."""
    classes = np.arange(ROWS) % 2
    X = np.random.default_rng(seed).normal(size=(ROWS, 40)) + 0.7 * classes[:, None]
    return X, classes, np.arange(ROWS) < LABELLED


def test_rows_without_labels_are_learned_from():
    gains = []
    for seed in range(8):
        (X, classes, is_labelled), (test, truth, _) = clouds(seed), clouds(100 + seed)
        model = BoltzmannClassifier(steps=150, unlabelled=-1).fit(
            X, np.where(is_labelled, classes, -1)
        )
        alone = BoltzmannClassifier(steps=150, unlabelled_weight=0).fit(
            X, np.where(is_labelled, classes, np.nan)
        )
        gains.append(model.score(test, truth) - alone.score(test, truth))
    assert np.mean(gains) > 3 * np.std(gains, ddof=1) / len(gains) ** 0.5


@pytest.mark.parametrize(
    ("names", "mark", "container"),
    [
        ([3, 7], -1, np.array),
        ([-1, 1], np.nan, np.array),
        (["no", "yes"], None, list),
        (["no", "yes"], -1, list),
        (["no", "yes"], -1, np.array),
        (["no", "yes"], "?", np.array),
        (["no", "yes"], np.nan, np.array),
        ([3, 7], 5, lambda y: np.ma.masked_equal(y, 5)),
        ([False, True], None, lambda y: pandas.Series(y, dtype="boolean")),
        ([3, 7], None, lambda y: pandas.Series(y, dtype="Int64")),
    ],
)
def test_every_mark_of_no_label_gives_the_same_machine(names, mark, container):
    X, classes, is_labelled = clouds(0)
    y = container([names[k] if has else mark for k, has in zip(classes, is_labelled, strict=True)])
    model = BoltzmannClassifier(steps=50).fit(sparse.csr_array(X), y)
    plain = BoltzmannClassifier(steps=50).fit(X, np.where(is_labelled, classes, np.nan))
    assert model.classes_.tolist() == names
    np.testing.assert_array_equal(model.predict_proba(X), plain.predict_proba(X))
    assert model.score(X, y) == plain.score(X[is_labelled], classes[is_labelled])


def test_minus_one_beside_zero_and_one_is_not_guessed_at():
    X, classes, is_labelled = clouds(0)
    y = np.where(is_labelled, classes, -1)
    with pytest.raises(ValueError, match="unlabelled=None"):
        BoltzmannClassifier().fit(X, y)
    assert BoltzmannClassifier(steps=50, unlabelled=-1).fit(X, y).classes_.tolist() == [0, 1]


@given(st.lists(st.sampled_from([np.nan, -3.5, 0, 1e6]), min_size=1, max_size=8))
def test_a_column_s_inputs_are_finite_and_centred(cells):
    for choice in ("numeric", "category"):
        inputs = Input.of("x", np.array(cells), choice).encode(np.array(cells))
        np.testing.assert_allclose(inputs.mean(axis=0), 0, atol=1e-9)


@pytest.mark.parametrize(
    ("options", "y", "cause"),
    [
        ({}, [1, 1, None], "one class"),
        ({}, [np.nan] * 3, "no class"),
        ({}, [0.5, 1.5, 2.7], "continuous"),
        ({"dropout": 1}, [0, 1, 0], "dropout"),
        ({"types": {0: "keep"}}, [0, 1, 0], "no column"),
    ],
)
def test_a_mistake_is_refused_by_name(options, y, cause):
    with pytest.raises(ValueError, match=cause):
        BoltzmannClassifier(**options).fit([[1.0], [2.0], [4.0]], y)
