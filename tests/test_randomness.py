import jax
import numpy as np
import pytest
from scipy import special, stats

import bmjax
from bmjax import randomness

from oracle import KEY, P_VALUE


def test_a_rare_event_says_nothing_about_any_other_unit():
    """Some 200 units take their rare value: on in a quarter of the machine, and off in another."""
    biases = np.repeat([-12, 12, 0, 0], 16)
    machine = bmjax.from_edges([], [], biases)

    @jax.jit
    def rare_events(key):
        states = bmjax.anneal(key, machine, [1], chains=2**14).states
        return (states[:, :32] == (biases[:32] < 0)).T @ states.at[:, :32].set(1)

    counts = sum(np.asarray(rare_events(key), int) for key in jax.random.split(KEY, 64))
    by_distance = np.array([np.roll(row[32:], -unit) for unit, row in enumerate(counts)])
    for side in (slice(16), slice(16, 32)):
        events = counts[side, 0].sum()
        assert stats.binomtest(events, 2**24, special.expit(-12)).pvalue > P_VALUE
        for on in by_distance[side].sum(axis=0):
            assert stats.binomtest(on, events).pvalue > P_VALUE


@pytest.mark.parametrize("word", [0, 1, 2**16 - 1, 2**32 - 1])
def test_the_words_made_from_a_given_one_are_uniform_and_unrelated(word):
    first = jax.random.bits(KEY, (2**16,), np.uint32)
    bits = np.stack([first, *np.full((2, 2**16), [[word], [word ^ 2]], np.uint32)])
    one, other = np.asarray(randomness.doubled(bits))[2:]
    for shift in (0, 28):
        cells = (one >> shift & 15) * 16 + (other >> shift & 15)
        assert stats.chisquare(np.bincount(cells, minlength=256)).pvalue > P_VALUE


@pytest.mark.parametrize("gap", [13, 17, 20])
def test_both_tails_of_the_noise_hold_their_share_of_all_words(gap):
    """The extremes come from the least words, which can all be counted."""
    words, one = np.arange(2**15, dtype=np.uint32), np.float32(1)
    noise, expected = np.asarray(randomness.thresholds(words, one)), 2**32 * special.expit(-gap)
    assert np.sum(noise > gap) == np.sum(noise < -gap) == pytest.approx(expected, abs=1)
    assert np.sum(randomness.gumbel(words, one) > gap) == pytest.approx(expected, abs=2)
    rises = randomness.metropolis_thresholds(words, one, one)
    assert np.sum(rises > gap) == pytest.approx(expected * 7 / 8, abs=2)


def test_no_word_gives_infinite_noise_or_a_tie():
    words = np.uint32([0, 1, 2**31, 2**32 - 2, 2**32 - 1])
    for noise in (randomness.thresholds, randomness.gumbel):
        assert (np.isfinite(found := noise(words, np.float32(0))) & (found != 0)).all()
