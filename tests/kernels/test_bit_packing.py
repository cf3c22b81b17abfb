"""The JAX back end's sweep of a sparse group, whose states have one bit for each chain.

test_distributions.py holds it to the exact distributions.
"""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import bmjax
from bmjax.kernels.reference import bit_packing, sparse_sweep, tiling

import oracle
from oracle import KEY, P_VALUE
from sweeping import run, weighted


@pytest.fixture(autouse=True)
def reference_back_end(monkeypatch):
    monkeypatch.setenv("BMJAX_KERNEL", "jax")


@settings(max_examples=8)
@given(st.integers(1, 70), st.integers(0, 2**32 - 1))
def test_any_number_of_chains_comes_back_from_the_fewest_words(chains, seed):
    @jax.jit
    def there_and_back(states):
        words = bit_packing.pack(bit_packing.by_bit(states))
        return words, bit_packing.to_states(words, chains)

    states = np.random.default_rng(seed).random((3, chains)) < 0.5
    words, unpacked = there_and_back(states)
    assert words.nbytes == 3 * np.ceil(chains / 8)
    np.testing.assert_array_equal(unpacked, states)


@pytest.mark.parametrize("add_up", [sparse_sweep.sum_at_once, sparse_sweep.sum_in_turn])
@pytest.mark.parametrize("width", [5, sparse_sweep.MIN_TERMS_TO_HALVE + 1])
def test_the_sums_of_an_accelerator_and_of_a_cpu_are_the_local_fields(add_up, width):
    random = np.random.default_rng(0)
    words, neighbours = random.integers(0, 256, (9, 2), np.uint8), random.integers(0, 9, (width, 4))
    weights = random.normal(size=(width, 4)).astype(np.float32)
    states = np.unpackbits(words[:, None], axis=1, bitorder="little")
    expected = np.einsum("kr,krbw->rbw", weights, states[neighbours])
    sums = jax.jit(add_up, static_argnums=0)(8, words, neighbours, weights)
    np.testing.assert_allclose(sums, expected, atol=1e-5)


def test_a_cold_cycle_is_the_textbook_loop_over_more_tiles_than_are_unrolled():
    units = tiling.MAX_UNROLLED_TILES + 5
    machine = weighted(np.transpose(np.triu_indices(units, 1)), units, "real")
    (weights, biases), plan = oracle.dense(machine), machine.edges["visible:visible"].plan
    assert max(len(band.edges) for band in plan.bands) > 1
    expected = np.random.default_rng(0).integers(0, 2, (11, units))
    states = run(machine, [0], expected).states
    for unit in np.argsort(plan.slots):
        expected[:, unit] = expected @ weights[unit] + biases[unit] > 0
    np.testing.assert_array_equal(states, expected)


@pytest.mark.parametrize("categories", [None, 3])
def test_a_chain_is_the_same_in_any_bit_with_its_clamp_and_temperature(categories):
    machine, random = bmjax.lattice((2, 4), categories=categories), np.random.default_rng(0)
    keys, temperatures = jax.random.split(KEY, 21), random.uniform(1, 5, (21, 4))
    known = np.full((21, machine.layout.state_size), np.nan)
    known[np.arange(21), random.integers(0, known.shape[1], 21)] = random.integers(0, 2, 21)
    states = np.asarray(run(machine, temperatures, 21, known, key=keys).states)
    assert not (states == 1 - known).any()
    last = run(machine, temperatures[-3:], 3, known[-3:], key=keys[-3:]).states
    np.testing.assert_array_equal(last, states[-3:])


@pytest.mark.parametrize("update", ["gibbs", "metropolis"])
def test_rare_events_coincide_by_chance_alone_in_a_word_and_between_groups(update):
    """Two groups have 32 unlinked units each, which are rarely on, and an edge that is clamped."""
    biases, known = (np.tile(np.repeat(pair, [32, 2]), 2) for pair in ([-5, 0], [np.nan, 0]))
    machine, chains = bmjax.from_edges([[32, 33], [66, 67]], [1, 1], biases, hidden=34), 2**17
    start = np.zeros((chains, 68), np.float32)
    states = np.asarray(run(machine, [1], start, known, update=update).states)
    on = (states[:, np.isnan(known)] > 0).reshape(8, chains // 8, 2, 32)
    chance = special.expit(-5) if update == "gibbs" else np.exp(-5)
    assert stats.binomtest(on.sum(), on.size, chance).pvalue > P_VALUE
    pairs = [(on[:-distance], on[distance:]) for distance in range(1, 5)]
    for first, second in [*pairs, (on[:, :, 0], on[:, :, 1])]:
        assert stats.binomtest(np.sum(first & second), first.size, chance**2).pvalue > P_VALUE
