"""Annealing from one broad component, where a mixture of the scouts would do worse."""

import numpy as np
import pytest
from scipy import linalg, special

import bmjax
from bmjax.machine.clamps import ClampArray
from bmjax.sampling import populations

import magnets
import oracle
from oracle import KEY


def test_log_z_is_within_a_nat_where_the_modes_are_far_more_than_the_components():
    """Forty small magnets have 2⁴⁰ shallow modes, and a large one has two deep ones.

    Over seeds the estimate is off by up to 0.6, and its standard error goes from 0.1 to 2.
    """
    couplings = linalg.block_diag(*[0.4 * (1 - np.eye(6))] * 40, 0.2 * (1 - np.eye(30)))
    machine = bmjax.from_ising(couplings, np.append(np.zeros(240), np.full(30, 0.01)))
    small, large = magnets.log_weights(0, 6, 0.4), magnets.log_weights(0.01)
    expected = 40 * special.logsumexp(small) + special.logsumexp(large)
    estimate = bmjax.ais.log_partition(KEY, machine, chains=128, effort=0.05)
    assert estimate.value == pytest.approx(expected, abs=1)
    assert estimate.value == pytest.approx(expected, abs=oracle.SIGMAS * estimate.standard_error)


def test_even_weights_are_not_believed_if_their_chains_miss_a_mode():
    machine, free = magnets.magnet(0.0), ClampArray.unclamped(1, 30)
    even = populations.populate(KEY, machine, free, None, populations.Settings(64))
    even = even._replace(log_weights=np.zeros((1, 64)))
    noise = np.random.default_rng(0).normal(0, 3, even.log_weights.shape)
    uneven = even._replace(log_weights=noise - noise.mean())
    assert populations._can_replace(even, uneven)
    assert not populations._can_replace(even._replace(states=0 * even.states), uneven)
