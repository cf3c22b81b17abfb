"""What the back ends offer learning: products of states, folded blocks and rounded weights."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from bmjax import kernels
from bmjax.kernels.native import library
from bmjax.machine import folding
from bmjax.randomness import hashed_uniform

import oracle
from oracle import KEY
from sweeping import only_categorical, run


def potts(units, width, scale=0.3):
    return only_categorical((width,) * units, (), scale)


@settings(max_examples=6)
@given(
    st.integers(30, 150), st.integers(100, 260), st.integers(180, 300), st.booleans(), st.booleans()
)
def test_a_product_of_states_is_the_matrix_product(back_end, rows, inner, columns, left, right):
    random = np.random.default_rng(rows)
    states = random.normal(size=(rows, inner)) * (random.random((rows, inner)) < 0.2)
    states[0], states[1] = 0, 1
    matrix = random.normal(size=(inner, columns))
    factors = np.float32(states.T if left else states), np.float32(matrix.T if right else matrix)
    product = kernels.choose_back_end().state_product(*factors, (left, right))
    np.testing.assert_allclose(product, states @ matrix, atol=1e-4)


@pytest.mark.parametrize("inner", [47, 49, 200])
def test_a_product_of_states_that_are_half_on_is_the_matrix_product(back_end, inner):
    random = np.random.default_rng(inner)
    states, matrix = np.float32(random.random((70, inner)) < 0.5), random.random((inner, 190), "f")
    product = kernels.choose_back_end().state_product(states, matrix, (False, False))
    np.testing.assert_allclose(product, states @ matrix, rtol=1e-5)


@pytest.mark.parametrize(("units", "width"), [(2, 5), (7, 12), (36, 21)])
def test_folded_counts_are_those_of_every_pair_once(back_end, units, width):
    random, group = np.random.default_rng(0), potts(units, width).layout.groups[0]
    states = np.eye(width, dtype="f")[random.integers(width, size=(50, units))].reshape(50, -1)
    weights, unit = random.random(50, "f"), group.unit_table.unit
    counts = kernels.choose_back_end().folded_counts(group, states, weights)
    expected = np.where(unit[:, None] < unit, states.T * weights @ states, 0)
    np.testing.assert_allclose(folding.unfold_block(group, counts), expected, atol=1e-5)
    assert counts.sum() == pytest.approx(expected.sum(), rel=1e-5)


def test_products_are_the_same_on_any_number_of_threads(native, monkeypatch):
    random, group = np.random.default_rng(0), potts(40, 21).layout.groups[0]
    states = np.eye(21, dtype="f")[random.integers(21, size=(900, 40))].reshape(900, -1)
    matrix, results = random.random((900, 700), "f"), []
    for cores in (1, 5):
        monkeypatch.setattr(library, "cores", lambda cores=cores: cores)
        back_end = kernels.choose_back_end()
        product = back_end.state_product(states, matrix, (True, False))
        results.append((product, back_end.folded_counts(group, states, matrix[:, 0])))
    jax.tree.map(np.testing.assert_array_equal, *results)


@pytest.mark.parametrize("units", [5, 18])
@pytest.mark.parametrize("may_round", [False, True])
def test_a_folded_machine_draws_what_the_full_one_draws(back_end, units, may_round):
    machine = potts(units, 13)
    full, folded = (
        run(variant, [1, 2], 40, may_round=may_round, energies=True)
        for variant in (machine, folding.fold(machine))
    )
    np.testing.assert_array_equal(full.states, folded.states)
    np.testing.assert_allclose(folded.energies, oracle.energies(machine, full.states), atol=0.02)


def conditional_p_value(machine, sampled, may_round):
    """The chi-square test of one unit's draws, with all the others clamped, against `machine`."""
    width, chains = machine.layout.widths[0], 20_000
    known = np.array(run(machine, [9], 1).states[0], float)
    unit = slice(3 * width, 4 * width)
    known[unit] = 0
    weights, biases = oracle.dense(machine)
    expected = chains * special.softmax((weights @ known + biases)[unit])
    known[unit] = np.nan
    counts = np.asarray(run(sampled, [1], chains, known, may_round=may_round).states)[:, unit].sum(
        0
    )
    return stats.chi2.sf(np.sum((counts - expected) ** 2 / expected), width - 1)


@pytest.mark.parametrize("outlier", [0, 15, 1000])
def test_rounded_weights_show_no_bias_in_a_long_machine(native, outlier):
    """One large weight makes the rounding coarse, or rules it out."""
    machine = potts(35, 21, scale=0.15)
    weights = {name: np.array(block) for name, block in machine.params.weights.items()}
    weights["v:v"][0, -1] = outlier
    machine = machine.with_params(machine.params._replace(weights=weights))
    assert conditional_p_value(machine, machine, may_round=True) > oracle.P_VALUE
    if not outlier:
        assert conditional_p_value(machine, machine.rescaled(1.15), True) < oracle.P_VALUE


def test_sums_of_the_largest_rounded_weights_do_not_overflow(native):
    machine = potts(35, 8)
    block = np.tile(np.float32([3, -3, 0, 0, 0, 0, 0, 0]), (280, 35))
    machine = machine.with_params(machine.params._replace(weights={"v:v": block}))
    assert np.all(run(machine, [1], 9, may_round=True).states[:, -8] == 1)


def test_hashed_noise_is_uniform_and_independent():
    first, second = (np.asarray(hashed_uniform(key, (300, 400))) for key in jax.random.split(KEY))
    assert 0 < first.min() <= first.max() < 1
    for pair in ((first, second), (first[::2], first[1::2]), (first[:, ::2], first[:, 1::2])):
        counts = np.histogram2d(*map(np.ravel, pair), 20, [(0, 1)] * 2)[0]
        assert stats.chisquare(counts.ravel()).pvalue > oracle.P_VALUE
