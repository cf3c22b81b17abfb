import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bmjax.tables import kinds, numerals
from bmjax.tables.encoding import Encoding
from bmjax.tables.words import Words

RANDOM = np.random.default_rng(0)


def words(cells):
    return Words.of(map(str, cells), lambda word: not word)


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("x", ["Yes", "no", "YES", " yes"], "binary"),
        ("x", ["1", "1.0", "0"], "binary"),
        ("x", ["None", "cat", "dog"] * 3, "category"),
        ("x", [1, 2, 3, 4, 5] * 9, "ordered"),
        ("x", RANDOM.normal(size=50), "number"),
        ("x", RANDOM.integers(10**4, 10**5, 50), "number"),
        ("x", [f"${x:,.2f}" for x in RANDOM.uniform(0, 9999, 50)], "number"),
        ("x", [*RANDOM.normal(size=50), "refused"], "number"),
        ("x", [*RANDOM.permutation(80)[:45], ""], "number"),
        ("x", ["Mark 12", "Junior 10", "1.2.3"] * 3, "category"),
        ("x", ["same", "Same", ""], "constant"),
        ("x", ["", ""], "empty"),
        ("x", range(1, 51), "identifier"),
        ("x", [f"P{k}" for k in range(50)], "identifier"),
        ("customer_id", RANDOM.integers(10**4, 10**5, 50), "identifier"),
        ("x", ["2026-01-02", "2026-01-03"] * 9, "date"),
        ("x", ["3 March 2026", "Mar 4, 2026", "1.2.2026 10:30"] * 9, "date"),
        ("x", [f"it was fine on day {k}" for k in range(50)], "text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_kinds(name, cells, kind):
    assert kinds.column(name, words(cells), 8).kind == kind


@pytest.mark.parametrize(
    ("word", "mark", "number"),
    [("1,234.5", ".", 1234.5), ("1.234,5 €", ",", 1234.5), ("−5%", ".", -5), ("1e400", ".", None)],
)
def test_numerals(word, mark, number):
    assert numerals.value(word, mark) == number


@given(st.lists(st.floats(-1e9, 1e9), min_size=2, max_size=300, unique=True), st.integers(2, 12))
def test_a_bin_gives_back_one_of_its_own_numbers(numbers, bins):
    cells = words(numbers)
    column = kinds.column("x", cells, bins, "number")
    assert column.size <= bins
    assert set(column.values) <= set(cells.words)
    own = column.binned(column.nearest(cells))
    assert (np.diff(own[np.argsort(numbers)]) >= 0).all()
    for values in (column.best(np.eye(column.size)[own]), column.drawn(RANDOM, own)):
        assert (column.binned(values) == own).all()


def test_an_unknown_input_is_a_category_of_its_own():
    encoding = Encoding.of([words(["a", "b", ""]), words(["x", "", "y"])], None, {}, inputs=[1])
    cells = encoding.one_hot(encoding.bins([words(["a", "b", ""]), words(["x", "", "y"])]))
    assert cells.tolist() == [[1, 0, 0, 0], [0, 0, 1, 1], [0, 1, 0, -1]]


def test_limits():
    with pytest.raises(ValueError, match="10,001 categories; the limit"):
        kinds.column("x", words(range(10_001)), 8, "category")
    with pytest.raises(ValueError, match="bins in all; the limit"):
        Encoding.of([words([f"v{k}" for k in range(100)] * 2)] * 90, None, {})
