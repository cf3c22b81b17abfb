import pickle

import jax
import numpy as np
import pandas
import polars
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import check_estimator

import bmjax
from bmjax.architectures import Group
from bmjax.estimators import training_data
from bmjax.estimators.by_classes import DISCRIMINATIVE, GUESS_TEMPERATURE
from bmjax.inference.classes import class_log_probabilities
from bmjax.learning.classifying import CANDIDATES, Classification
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
    machine, l2 = oracle.randomise(MACHINE), {"x:y": 0.1, "x:h": 0.2, "y:h": 0.3}
    rows = np.hstack([np.indices([2] * 3).reshape(3, -1).T[:6], np.eye(3)[[0, 1, 2, 2, 1, 0]]])
    expected = oracle.moment_errors(machine, rows[unlabelled:])
    if unlabelled:  # Each row counts with every class, by a power of its probability.
        completed = np.hstack([rows[:, :3].repeat(3, axis=0), np.tile(np.eye(3), (6, 1))])
        powers = np.exp(oracle.log_likelihoods(machine, completed) / GUESS_TEMPERATURE)
        guesses = powers / powers.reshape(6, 3).sum(axis=1).repeat(3)
        expected += 2 * unlabelled / 6 * oracle.moment_errors(machine, completed, weights=guesses)
    pulls = {name: l2[name] * weights for name, weights in machine.params.weights.items()}
    no_biases = jax.tree.map(np.zeros_like, machine.params.biases)
    expected -= oracle.as_matrix(machine, machine.params._replace(weights=pulls, biases=no_biases))
    rows[:unlabelled, 3:] = np.nan
    data = training_data.prepare(machine.layout, data_clamp(machine.layout, rows))

    @jax.jit
    def gap(machine, data):
        objective = DISCRIMINATIVE.init(KEY, machine, data)._replace(l2=l2, unlabelled_weight=2.0)
        return DISCRIMINATIVE.step(KEY, objective, machine, data, np.arange(6))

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
        alone = BoltzmannClassifier(steps=150, **model.best_params_ | {"unlabelled_weight": 0})
        alone.fit(X, np.where(is_labelled, classes, np.nan))
        gains.append(model.score(test, truth) - alone.score(test, truth))
    assert np.mean(gains) > 3 * np.std(gains, ddof=1) / len(gains) ** 0.5


def test_cross_validation_finds_a_class_that_dropout_would_drown():
    # The columns share a large factor, beside which the contrast that is the class is small.
    factor, contrast = np.random.default_rng(0).normal(size=(2, 2 * ROWS, 1))
    columns = factor + 0.03 * np.sign(contrast) * np.resize([1, -1], 40)
    (X, test), (y, truth) = np.split(columns, 2), np.split(contrast[:, 0] > 0, 2)
    model = BoltzmannClassifier().fit(X, y)
    assert model.score(test, truth) > 0.95
    assert BoltzmannClassifier(dropout=0.3).fit(X, y).score(test, truth) < 0.9
    again = BoltzmannClassifier(**model.best_params_).fit(X, y)
    np.testing.assert_array_equal(again.predict_proba(test), model.predict_proba(test))


@pytest.mark.parametrize("hidden", [0, 32])
def test_without_dropout_or_room_for_hidden_units_it_is_logistic_regression(hidden):
    X, classes, _ = clouds(0)
    model = BoltzmannClassifier(hidden, dropout=0, weight_prior=0.01, direct_prior=0.1)
    inputs = model.fit(X, classes).encode(X)
    # A weight of the log-odds is the difference of two of the machine's, with twice the variance.
    logistic = LogisticRegression(C=2 * 0.1**2).fit(inputs, classes)
    assert abs(model.predict_proba(X) - logistic.predict_proba(inputs)).mean() < 0.01


def test_a_held_out_label_is_not_learned():
    X, classes, is_labelled = clouds(0)
    held_out, machines = np.arange(3), []
    for flip in (0, 1):
        labels = np.where(is_labelled, classes, -1)
        labels[held_out] ^= flip
        problem = Classification.of(KEY, X, labels, 32, steps=50)
        machines.append([problem.learn(CANDIDATES[0], rows).params for rows in (held_out, None)])
    (fold, whole), (flipped_fold, flipped_whole) = machines
    assert jax.tree.all(jax.tree.map(np.array_equal, fold, flipped_fold))
    assert not jax.tree.all(jax.tree.map(np.array_equal, whole, flipped_whole))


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


@pytest.mark.parametrize("usual", [np.linspace(150, 200, 30), np.arange(30) % 5 == 0])
def test_a_huge_outlier_does_not_flatten_its_column(usual):
    cells = np.append(usual, 999_999.0)
    assert np.ptp(Input.of("x", cells, "numeric").encode(cells)[:-1]) > 0.25


def test_a_signal_above_a_floor_of_noise_is_not_taken_for_outliers():
    random = np.random.default_rng(0)
    signal = (np.arange(ROWS) % 10 == 0) * random.uniform(0, 10, ROWS)
    clean, noisy = signal, signal + 1e-9 * random.normal(size=ROWS)
    inputs = [Input.of("x", cells, "numeric").encode(cells) for cells in (clean, noisy)]
    np.testing.assert_allclose(*inputs, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "y", "cause"),
    [
        ({}, [1, 1, None], "one class"),
        ({}, [np.nan] * 3, "no class"),
        ({}, [0.5, 1.5, 2.7], "continuous"),
        ({"direct_prior": 0}, [0, 1, 0], "direct_prior"),
        ({"weight_prior": "wide"}, [0, 1, 0], "weight_prior"),
        ({"dropout": 1}, [0, 1, 0], "dropout"),
        ({"types": {0: "keep"}}, [0, 1, 0], "no column"),
    ],
)
def test_a_mistake_is_refused_by_name(options, y, cause):
    with pytest.raises(ValueError, match=cause):
        BoltzmannClassifier(**options).fit([[1.0], [2.0], [4.0]], y)
