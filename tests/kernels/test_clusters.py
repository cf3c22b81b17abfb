"""Swendsen-Wang and Houdayer's move, in every back end, against exact enumeration."""

import numpy as np
import pytest
from scipy import special, stats

import bmjax

import oracle
from oracle import KEY, P_VALUE
from sweeping import run

pytestmark = [pytest.mark.usefixtures("back_end"), pytest.mark.default_compiler]
CHAINS = 4000
NAMES = ["sparse", "input_output", "categorical", "codes"]


@pytest.mark.parametrize("name", NAMES)
def test_swendsen_wang_has_the_exact_distribution(name):
    machine = oracle.example(name)
    for clamped, temperature in ((False, 1), (True, 0.7)):
        known = oracle.clamps(machine, clamped)
        states = run(machine, [temperature] * 120, CHAINS, known, update="cluster").states
        assert oracle.p_value(states, machine, temperature, known) > P_VALUE


def test_swendsen_wang_weighs_far_apart_modes_where_single_flips_cannot():
    magnet, start = bmjax.from_ising(4 * (1 - np.eye(6)), np.full(6, 0.05)), np.zeros((CHAINS, 6))
    clusters, flips = (run(magnet, [1] * 3, start, update=x).states for x in ("cluster", "gibbs"))
    assert oracle.p_value(flips, magnet) < P_VALUE < oracle.p_value(clusters, magnet)


@pytest.mark.parametrize("name", NAMES)
def test_houdayer_keeps_the_distributions_of_two_chains_at_any_temperatures(name):
    machine, random = oracle.example(name), np.random.default_rng(0)
    known, temperatures = oracle.clamps(machine, True), np.resize([0.6, 3], CHAINS)
    start = np.zeros((CHAINS, machine.layout.state_size))
    for chain in range(2):
        states, probs = oracle.distribution(machine, temperatures[chain], known)
        start[chain::2] = random.choice(states, CHAINS // 2, p=probs)
    end = np.asarray(run(machine, temperatures[:, None], start, known, update="houdayer").states)
    assert np.mean((end != start).any(axis=1)) > 0.03
    np.testing.assert_array_equal(end[::2] + end[1::2], start[::2] + start[1::2])
    for chain in range(2):
        assert oracle.p_value(end[chain::2], machine, temperatures[chain], known) > P_VALUE


def test_houdayer_exchanges_each_patch_by_a_fair_coin_and_keeps_the_total_energy():
    machine = bmjax.lattice([9], np.random.default_rng(0).normal(size=(1, 9)), 0.3)
    start = np.tile([[0] * 9, [1, 1, 0, 1, 1, 1, 0, 1, 0]], (CHAINS // 2, 1))
    end = run(machine, [1], start, update="houdayer", energies=True)
    totals = np.reshape(end.energies, (-1, 2)).sum(axis=1)
    np.testing.assert_allclose(totals, oracle.energies(machine, start[:2]).sum(), atol=1e-4)
    _, counts = np.unique(end.states[::2], axis=0, return_counts=True)
    assert len(counts) == 8
    assert stats.chisquare(counts).pvalue > P_VALUE


def test_a_cluster_feels_the_field_and_the_clamped_neighbour_of_each_member():
    machine = bmjax.lattice([4], [[30, 30, 0.4, 0]], [0.1, -0.3, 0, 0], periodic=False)
    start, known = np.zeros((CHAINS, 4)), [np.nan] * 3 + [1]
    states = bmjax.anneal(KEY, machine, [1], initial=start, known=known, update="cluster").states
    oracle.assert_mean(states[:, :3], special.expit(2 * (0.1 - 0.3 + 0.4)))
