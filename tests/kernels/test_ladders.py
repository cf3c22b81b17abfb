"""Swaps and measurements within a run, for every method of every back end."""

import jax
import numpy as np
import pytest

import bmjax
from bmjax import kernels
from bmjax.kernels import stepwise
from bmjax.machine.clamps import ClampArray

import oracle
from oracle import P_VALUE
from sweeping import only_categorical, run, weighted

pytestmark = pytest.mark.usefixtures("back_end")
RING = np.c_[np.arange(7), np.arange(1, 8) % 7]
# A machine, and the options that together make the native back end choose each of its methods.
CASES = {
    "bits": (lambda: weighted(RING, 7, "whole").rescaled(2), {}),
    "floats": (lambda: weighted(RING, 7, "real"), {"update": "metropolis"}),
    "words": (lambda: oracle.spin_glass(6), {"order": "random"}),
    "incremental": (lambda: weighted(RING, 7, "real"), {"order": "random"}),
    "potts": (lambda: only_categorical((4, 4), (4,)), {}),
    "clusters": (lambda: weighted(RING, 7, "real"), {"update": "cluster"}),
}
LADDER = np.array([5, 2, 1.2])


def temper(name, cycles, start, **more):
    build, options = CASES[name]
    return run(build(), np.outer(LADDER, [1] * cycles), start, rungs=3, **options, **more)


@pytest.mark.default_compiler
@pytest.mark.parametrize("name", CASES)
def test_every_rung_has_its_exact_distribution_and_swap_rate(name):
    machine, end = CASES[name][0](), temper(name, 100, 3 * 2500)
    for rung, temperature in enumerate(LADDER):
        assert oracle.p_value(end.states[rung::3], machine, temperature) > P_VALUE
    (states, hot), (_, cold) = (oracle.distribution(machine, T) for T in LADDER[:2])
    energies = oracle.energies(machine, states)
    chances = np.exp(np.minimum((energies - energies[:, None]) * np.diff(1 / LADDER)[0], 0))
    rates = stepwise.Tallies(*end.tallies.T).swap_chances[::3] / 50
    oracle.assert_mean(rates, hot @ chances @ cold)


@pytest.mark.parametrize("name", CASES)
def test_measurements_are_right_and_two_parts_end_as_the_whole_does(name):
    machine, options = CASES[name][0](), {"every": 9, "order_too": True, "history": True}
    start = np.asarray(run(machine, [9], 3 * 100).states)
    whole = temper(name, 18, start, **options)
    first = temper(name, 9, start, part=(0, 18), **options)
    second = temper(name, 9, first.states, part=(9, 18), tallies=first.tallies, **options)
    np.testing.assert_array_equal(second.states, whole.states)
    np.testing.assert_allclose(second.tallies, whole.tallies, atol=1e-4)
    np.testing.assert_allclose(whole.history[:, 8::9], whole.measured[2::3, :, 0], atol=1e-5)
    for record, states in enumerate(jax.device_get((first.states, whole.states))):
        order = stepwise.order_parameters(machine.layout, states, 3)
        expected = np.column_stack([oracle.energies(machine, states), *order])
        np.testing.assert_allclose(whole.measured[:, record], expected, atol=1e-4)


@pytest.mark.parametrize("rungs", [4, 33, 70])
def test_a_state_whose_swaps_all_succeed_goes_round_in_twice_the_rungs(rungs):
    """The first one is back after 2 rungs - 1 cycles, and then one comes in every second cycle."""
    end = run(bmjax.lattice([5]), np.ones((rungs, 2 * rungs + 19)), 6 * rungs, rungs=rungs)
    trips = stepwise.Tallies(*end.tallies.T).round_trips[::rungs]
    np.testing.assert_array_equal(trips, 10)


def test_a_batch_of_disorder_samples_gives_what_each_gives_alone():
    """The keys and the couplings are mapped by different `vmap`s."""
    couplings = np.random.default_rng(0).choice([-1.0, 1.0], (3, 2, 3, 3)).astype("f")
    keys, ladder = jax.random.split(oracle.KEY, 2), np.repeat([[4.0], [2.0]], 6, axis=1)

    def overlaps(key, coupling):
        plan, free = kernels.prepare(bmjax.lattice((3, 3), coupling)), ClampArray.unclamped(9)
        return kernels.run(plan, key, 32, free, ladder, rungs=2, every=3, order_too=True).measured

    together = jax.vmap(jax.vmap(overlaps, (None, 0)), (0, None))(keys, couplings)
    alone = jax.jit(overlaps)
    np.testing.assert_allclose(
        together, [[alone(k, c) for c in couplings] for k in keys], atol=1e-5
    )
