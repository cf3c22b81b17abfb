"""Every back end keeps the contract of `kernels/contract.py`. See also test_distributions.py."""

import jax
import numpy as np
import pytest

from bmjax import architectures, kernels

import oracle
from oracle import KEY
from sweeping import only_categorical, run, with_hubs

pytestmark = pytest.mark.usefixtures("back_end")
MACHINES = {
    "dense": lambda: oracle.randomise(architectures.input_output(KEY, 3, 70, 20), scale=0.3),
    "whole": lambda: with_hubs(300, "unit"),
    "categorical": lambda: oracle.example("categorical"),
    "only categorical": only_categorical,
}


@pytest.mark.parametrize("order", kernels.ORDERS)
def test_a_chain_is_the_same_whatever_the_other_chains_and_however_its_cycles_are_given(order):
    machine, keys = oracle.spin_glass(6), jax.random.split(KEY, 40)
    whole = run(machine, [9, 9, 9, 4, 4, 4], 40, order=order, key=keys, history=True)
    staged = run(machine, [9, 4], 3, order=order, key=keys[:3], repeats=3, history=True)
    np.testing.assert_array_equal(staged.states, whole.states[:3])
    np.testing.assert_allclose(staged.history, whole.history[:3, 2::3], atol=1e-5)


def test_a_plan_names_its_back_end_and_equal_back_ends_share_programs(back_end):
    first, second = (kernels.prepare(oracle.spin_glass(6)) for _ in range(2))
    assert first.back_end.name == kernels.back_end() == back_end
    assert len({first.back_end, second.back_end}) == 1
    assert jax.tree.structure(first) == jax.tree.structure(second)


@pytest.mark.parametrize("units", [1, 17, 401])
def test_a_cold_cycle_is_the_textbook_loop_across_blocks(units):
    machine = oracle.randomise(architectures.completion(KEY, units, 0))
    weights, biases = oracle.dense(machine)
    expected = np.random.default_rng(0).integers(0, 2, (8, units))
    states = run(machine, [0, 0], expected).states
    for unit in [*range(units)] * 2:
        expected[:, unit] = expected @ weights[unit] + biases[unit] > 0
    np.testing.assert_array_equal(states, expected)


@pytest.mark.parametrize("name", MACHINES)
def test_records_are_right_and_change_no_sample(name):
    machine, cooling = MACHINES[name](), np.geomspace(4, 1, 70)
    known = oracle.clamps(machine, name != "only categorical")
    end = run(machine, cooling, 33, known, energies=True, history=True, keep_best=True)
    np.testing.assert_array_equal(end.states, run(machine, cooling, 33, known).states)
    np.testing.assert_array_equal(end.best_energies, np.min(end.history, axis=1))
    for states, energies in (end[:2], (end.states, end.history[:, -1]), end[3:5]):
        np.testing.assert_allclose(energies, oracle.energies(machine, states), 1e-5, 1e-4)


def test_groups_take_their_turns_and_held_ones_stay():
    machine = oracle.randomise(architectures.deep(KEY, 70, [20, 9]))
    (weights, biases), slices = oracle.dense(machine), list(machine.layout.slices.items())
    expected = np.random.default_rng(0).integers(0, 2, (5, 99))
    states = run(machine, [0], expected, first=(slices[1][0],), held=(slices[2][0],)).states
    for _, part in slices[1::-1]:
        expected[:, part] = expected @ weights[:, part] + biases[part] > 0
    np.testing.assert_array_equal(states, expected)
