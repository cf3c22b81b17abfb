"""Whole weights with many chains, for which a back end may hold one bit for each chain."""

import networkx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import bmjax
from bmjax.graphs import from_spin_edges

import oracle
from oracle import P_VALUE
from sweeping import SINGLE_SITE, as_dense, run, weighted, with_hubs

WHEEL = np.array(networkx.wheel_graph(7).edges)
MACHINES = {
    "ferromagnet in a real field": lambda: from_spin_edges(
        WHEEL, np.full(12, 0.44), np.full(7, 0.1)
    ),
    "antiferromagnet": lambda: from_spin_edges(WHEEL, np.full(12, -1.0), np.arange(7) / 2 - 1),
    "dense": lambda: as_dense(weighted(WHEEL, 7, "whole")),
}


@pytest.mark.default_compiler
@pytest.mark.parametrize("update", SINGLE_SITE)
@pytest.mark.parametrize("name", MACHINES)
def test_chains_at_three_temperatures_have_the_exact_distributions(back_end, name, update):
    machine, temperatures = MACHINES[name](), np.resize([2.5, 8, 90], 9000)
    end = run(machine, np.outer(temperatures, [1] * 80), 9000, update=update)
    for first in range(3):
        assert oracle.p_value(end.states[first::3], machine, temperatures[first]) > P_VALUE


@pytest.mark.parametrize("update", SINGLE_SITE)
@pytest.mark.parametrize("bias", [0, 0.5, 0.3])
def test_every_gap_of_a_hub_has_its_probability(native, bias, update):
    """The hub has 600 clamped neighbours, so its local field goes from -30 to 30 by chain."""
    machine = bmjax.from_edges(
        [[0, k] for k in range(1, 601)], np.ones(600), [bias - 300] + [0] * 600
    )
    counts, temperature = np.repeat(np.arange(270, 331), 300), 6
    known = np.c_[np.full(len(counts), np.nan), np.arange(600) < counts[:, None]]
    states = run(machine, [temperature] * 30, len(known), known, update=update).states
    ones, chances = np.reshape(states[:, 0], (-1, 300)).sum(axis=1), counts[::300] - 300 + bias
    chances = special.expit(chances / temperature)
    squares = (ones - 300 * chances) ** 2 / (300 * chances * (1 - chances))
    assert stats.chi2.sf(squares.sum(), len(squares)) > P_VALUE


@pytest.mark.parametrize("gap", [7, 8.5, 10])
def test_rare_flips_coincide_by_chance_alone_across_words_planes_and_cycles(native, gap):
    """The first 12 bits of a probability are settled in planes, and the rest lane by lane."""
    machine = bmjax.from_edges([[0, 1]], [1], np.full(66, -gap))
    start, chance = np.zeros((2**16, 66), "f"), special.expit(-gap)
    cycles = [run(machine, [1], start, part=(number, 4)).states[:, 2:] for number in range(4)]
    on = np.array(cycles, bool)
    assert stats.binomtest(on.sum(), on.size, chance).pvalue > P_VALUE
    for axis, distance in [(0, 1), (2, 1), *((1, 2**power) for power in range(10))]:
        both = on & np.roll(on, distance, axis)
        assert stats.binomtest(both.sum(), on.size, chance**2).pvalue > P_VALUE


@settings(max_examples=12)
@given(st.integers(0, 2**32 - 1), st.sampled_from([1, -1, 0]), st.sampled_from([0, 0.5, 0.1]))
def test_energies_clamps_and_the_best_states_are_right(native, seed, sign, field):
    random = np.random.default_rng(seed)
    units, chains = random.integers(8, 200), int(random.integers(257, 700))
    pairs = np.argwhere(np.triu(random.random((units, units)) < random.random() ** 3, 1))
    couplings = random.integers(1, 4, len(pairs)) * (sign or random.choice([-1, 1], len(pairs)))
    machine = from_spin_edges(pairs, 1.0 * couplings, field + random.integers(-9, 9, units))
    known = np.where(random.random((chains, units)) < 0.1 * (seed % 2), 1, np.nan)
    end = run(machine, [9, 3, 1, 0], chains, known, history=True, keep_best=True, energies=True)
    assert np.all(np.asarray(end.states)[known == 1] == 1)
    np.testing.assert_array_equal(end.best_energies, np.min(end.history, axis=1))
    for states, energies in (end[:2], (end.states, end.history[:, -1]), end[3:5]):
        np.testing.assert_allclose(energies, oracle.energies(machine, states), 1e-5, 1e-2)


def test_bits_are_chosen_for_many_chains_and_do_not_depend_on_how_many(native):
    few, many, more = (run(with_hubs(300, "unit"), [3], n).states[:40] for n in (40, 300, 777))
    np.testing.assert_array_equal(many, more)
    assert (few != many).any()
