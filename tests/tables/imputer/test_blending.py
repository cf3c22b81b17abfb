"""Numbers that are filled by bins and Gaussian machines together."""

import pickle
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bmjax
from bmjax.architectures import Group
from bmjax.sklearn import BoltzmannImputer
from bmjax.tables.cells import numerals
from bmjax.tables.cells.styles import Style
from bmjax.tables.imputer import blending, student_t

import oracle
from oracle import KEY


def test_the_closed_form_is_the_machine_s_exact_answer():
    random = np.random.default_rng(0)
    precision = np.linalg.inv(np.cov(random.normal(size=(4, 9))))
    rows = np.where(random.random((6, 4)) < 0.5, np.nan, random.normal(size=(6, 4)))
    machine = bmjax.architectures.completion(KEY, Group("x", 4, kind="gaussian"), 0)
    weights = {
        "visible:visible": -precision.astype("f"),
        "visible.precision": precision.diagonal().astype("f"),
    }
    machine = machine.with_params(machine.params._replace(weights=weights))
    holes, means = (
        student_t.conditional(precision, rows),
        bmjax.exact.marginals(machine, known=rows),
    )
    variances = np.einsum("rii->ri", bmjax.exact.cooccurrences(machine, known=rows)) - means**2
    np.testing.assert_allclose(holes.means, means, atol=1e-5)
    np.testing.assert_allclose(holes.deviations(1e12) ** 2, variances, atol=1e-5)
    draws = np.array([holes.draw(random, 1e12) for _ in range(2000)])
    oracle.assert_mean((draws - holes.means) ** 2, variances)


def test_it_learns_the_covariance_from_rows_that_are_missing_at_random():
    covariance, count = np.array([[1, 0.8], [0.8, 1]]), 4000
    rows = np.random.default_rng(0).multivariate_normal([0, 0], covariance, count)
    rows[rows[:, 0] > 0.3, 1] = np.nan
    machine = student_t.fit(rows, np.ones(count), np.ones(2, bool), (None, None))
    np.testing.assert_allclose(machine.location, 0, atol=5 / count**0.5)
    scaled = np.linalg.inv(machine.precision) * np.outer(machine.scale, machine.scale)
    np.testing.assert_allclose(scaled, covariance, atol=5 * (2 / (count / 2)) ** 0.5)


def test_a_gaussian_machine_is_read_only_and_compared_by_value():
    rows = np.random.default_rng(0).normal(size=(30, 2))
    machine = student_t.fit(rows, np.ones(30), np.ones(2, bool), (None, 9.0))
    copy = pickle.loads(pickle.dumps(machine))
    assert len({machine, copy, replace(machine, precision=machine.precision.tolist())}) == 1
    assert not machine.precision.flags.writeable
    assert not copy.precision.flags.writeable
    for change in ({"precision": 2 * machine.precision}, {"shifts": (0.0, 9.0)}, {"freedom": 1.0}):
        assert replace(machine, **change) != machine


def test_sums_and_products_are_filled_precisely_and_hold_in_every_draw():
    random = np.random.default_rng(0)
    a, b = random.normal(0, 50, (2, 300)).round(2)
    price, count = random.uniform(1, 9, 300).round(1), random.integers(1, 90, 300)
    whole = pd.DataFrame(
        {"a": a, "b": b, "sum": a + b, "price": price, "count": count, "cost": price * count}
    ).round(2)
    holed = whole.mask(np.arange(300)[:, None] % 15 == np.arange(6))
    holed.loc[6::15, ["a", "sum"]] = np.nan
    imputer = BoltzmannImputer(effort=0.2, sample_posterior=True, n_replicas=1).fit(holed)
    drawn = imputer.transform(holed)
    assert (
        abs(drawn["a"] + drawn["b"] - drawn["sum"]).max() < 0.02 < abs(drawn["a"] - a)[6::15].min()
    )
    filled = imputer.set_params(sample_posterior=False).transform(holed)
    assert abs(filled - whole).drop(range(6, 300, 15)).max(axis=None) < 0.02


@pytest.mark.slow
def test_pooled_draws_carry_the_uncertainty_of_the_weights():
    """Of 400 values 40 are known, so the draws' means must vary as the mean of 40 does."""
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 2))
    X[40:, 1] = np.nan
    imputer = BoltzmannImputer(effort=0.2, sample_posterior=True, n_replicas=16).fit(X)
    means = [imputer.transform(X)[40:, 1].mean() for _ in range(16)]
    assert np.std(means) / (X[:40, 1].std() * (1 / 40 + 1 / 360) ** 0.5) == pytest.approx(
        1, abs=0.55
    )


def test_an_interval_gives_back_what_a_spike_adds():
    quantiles = np.array([blending.LEVELS, np.maximum(blending.LEVELS, 0.5)])
    np.testing.assert_allclose(
        blending.interval(quantiles), [[0.05, 0.5], [0.95, 0.905], [0.9, 0.9]]
    )


@pytest.mark.parametrize(
    ("words", "decimal", "number", "expected"),
    [
        (["1.50", "2.25"], ".", 1.7012, "1.70"),
        (["1.5", "2.25", "3"], ".", 1.7012, "1.7"),
        (["$1,200", "$950"], ".", 12345.6, "$12,346"),
        (["-$5.00", "$9.50"], ".", -3, "-$3.00"),
        (["1.200,5 €", "3,0 €"], ",", 4321.26, "4.321,3 €"),
        (["12.0", "15.0"], ".", 13.6, "14.0"),
        (["5%", "-20%"], ".", -0.2, "0%"),
        (["007", "120"], ".", 9, "009"),
        (["0.01", "2.5"], ".", 0.001, "0.01"),
        (["1.5E-09", "2.0E-07"], ".", 3.21e-8, "3.2E-08"),
    ],
)
def test_a_new_number_is_written_as_the_column_s_are(words, decimal, number, expected):
    assert Style.of(words, decimal).spell(np.array([number])).tolist() == [expected]


@given(
    st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=5),
    st.integers(0, 6),
    st.sampled_from(["", ","]),
)
def test_a_column_s_own_numbers_are_written_as_they_were(numbers, places, grouping):
    words = [f"{round(number, places) + 0.0:{grouping}.{places}f}" for number in numbers]
    assert Style.of(words, ".").spell([numerals.value(w) for w in words]).tolist() == words


def test_numbers_are_rounded_without_text_to_what_their_words_would_say():
    random = np.random.default_rng(0)
    numbers = np.append(random.normal(size=500) * 10 ** random.uniform(-20, 20, 500), [0, 2.675])
    for exponent, places in product(("", "e", "g"), (0, 2, 15, 17)):
        style = Style(places, exponent)
        assert style.as_spelled(numbers) == list(map(float, style.spell(numbers)))


def test_a_relation_holds_with_a_small_count_among_words_and_far_from_the_known_rows():
    random = np.random.default_rng(0)
    price, count = random.uniform(1, 90, 300).round(2), random.integers(1, 6, 300)
    whole = pd.DataFrame({"price": price, "count": count, "cost": (price * count).round(2)})
    table = whole.astype({"cost": object})
    table.loc[whole["cost"] < 15, "cost"] = "<15"
    new = pd.DataFrame({"price": [50.25, 900.0], "count": [3, 5], "cost": [None, None]})
    filled = BoltzmannImputer(effort=0.2).fit(table).transform(new)
    np.testing.assert_allclose(filled["cost"].astype(float), [150.75, 4500], rtol=1e-3)


@pytest.mark.parametrize(
    ("words", "ends"),
    [
        (["3.5", "12.0"], ["0.1", "1003.0"]),
        (["0.00", "0.95"], ["0.00", "1.00"]),
        (["2%", "70%"], ["1%", "100%"]),
        (["-3", "-8"], ["-1003", "-1"]),
        ([str(5 * k) for k in range(-1, 12)], ["-1005", "1005"]),
    ],
)
def test_a_new_number_keeps_the_column_s_sign_ceiling_and_step(words, ends):
    assert Style.of(words, ".").spell(np.array([-1003, 1003])).tolist() == ends
