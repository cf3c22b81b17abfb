"""The law of `bmjax.kernels`, but for the distributions, which tests/sampling checks."""

import jax
import numpy as np
import pytest

import bmjax
from bmjax import kernels
from bmjax.kernels.reference import search_cycles
from bmjax.machine.clamps import ClampArray

import oracle
from oracle import KEY


def run(plan, temperatures, chains=4, **options):
    free = ClampArray.unclamped(plan.machine.layout.state_size)
    keys, states = jax.random.split(KEY, 16)[:chains], np.zeros((chains, len(free)), np.float32)
    return kernels.run(plan, keys, states, free, np.float32(temperatures), **options)


@pytest.mark.parametrize("order", kernels.ORDERS)
def test_a_chain_is_the_same_whatever_the_other_chains_and_however_its_cycles_are_given(order):
    machine = oracle.spin_glass(6)
    plan = kernels.prepare(machine, order)
    whole = run(plan, [9, 9, 9, 4, 4, 4], history=True)
    staged = run(plan, [9, 4], chains=3, repeats=3, history=True)
    np.testing.assert_array_equal(staged.states, whole.states[:3])
    np.testing.assert_allclose(staged.history, whole.history[:3, 2::3], atol=1e-5)


def test_sums_that_would_overflow_16_bits_are_made_in_32():
    for weight, dtype in ((16_000, np.int16), (17_000, np.float32)):
        machine = bmjax.from_edges([[0, 1], [0, 2]], [weight, weight + 1], [1, 0, 0])
        assert kernels.prepare_search(machine)[0].tables.biases.dtype == dtype


def test_a_search_has_the_right_energies_and_the_same_states_in_16_bits_as_in_32():
    machine = bmjax.lattice([5, 5], np.random.default_rng(0).choice([-0.5, 0.5], (2, 5, 5)))
    plan = kernels.prepare_search(machine)[0]
    assert plan.tables.biases.dtype == np.int16
    few, many = (
        run(plan, [1], chains, repeats=5, update="metropolis", history=True)
        for chains in (3, search_cycles.LANES)
    )
    assert 0.2 < few.states.mean() < 0.8
    np.testing.assert_array_equal(few.states, many.states[:3])
    np.testing.assert_allclose(many.history[:, 0], oracle.energies(machine, many.states))
