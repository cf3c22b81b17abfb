import dataclasses

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import bmjax
from bmjax import architectures, exact, schedules

import oracle
from oracle import KEY, P_VALUE

CHAINS = 4000
ORDERS = ["sequential", "random"]


def settled(machine, temperature, known=None, key=KEY, **options):
    temperatures = np.append(
        schedules.geometric(max(2, temperature), temperature, 40), [temperature] * 160
    )
    return bmjax.anneal(key, machine, temperatures, chains=CHAINS, known=known, **options).states


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("name", oracle.ARCHITECTURES)
def test_the_distribution_is_the_exact_one(name, order):
    machine = oracle.example(name)
    for clamped in (False, True):
        for temperature in (1e4, 1, 0.4):
            known = oracle.clamps(machine, clamped)
            states = settled(machine, temperature, known, order=order)
            assert oracle.p_value(states, machine, temperature, known) > P_VALUE


@pytest.mark.parametrize(
    ("name", "order"),
    [("sparse", "sequential"), ("sparse", "random"), ("completion", "sequential")],
)
def test_metropolis_has_the_exact_distribution(name, order):
    machine = oracle.example(name)
    for temperature, clamped in ((1e4, False), (1, True), (0.4, False)):
        known = oracle.clamps(machine, clamped)
        states = settled(machine, temperature, known, order=order, update="metropolis")
        assert oracle.p_value(states, machine, temperature, known) > P_VALUE


@pytest.mark.parametrize("order", ORDERS)
def test_a_zero_rules_a_category_out_and_ties_among_the_rest_are_fair(order):
    machine, known = oracle.example("categorical"), np.array([0] + [np.nan] * 6)
    assert oracle.p_value(settled(machine, 1, known, order=order), machine, 1, known) > P_VALUE
    level = jax.tree.map(np.zeros_like, machine.params)
    level.biases["visible"][:3] = 5
    machine = machine.with_params(level)
    assert oracle.p_value(settled(machine, 1e-35, known, order=order), machine, 1, known) > P_VALUE


def test_codes_move_where_single_flips_cannot():
    one_hot, biases = (
        -60 * np.triu(np.ones((6, 6), np.float32), 1),
        30 + np.arange(6, dtype=np.float32) / 4,
    )

    def p_value(codes):
        machine = architectures.completion(KEY, architectures.Group("v", 6, codes=codes), 0)
        machine = machine.with_params(
            type(machine.params)({"visible:visible": one_hot}, {"visible": biases})
        )
        result = bmjax.anneal(KEY, machine, np.ones(5), chains=CHAINS, initial=np.eye(6)[0])
        return oracle.p_value(result.states, machine)

    assert p_value(()) < P_VALUE < p_value((6,))


def test_the_distribution_test_catches_broken_samplers():
    machine, random = oracle.example("no_hidden"), np.random.default_rng(0)
    assert oracle.p_value(settled(machine, 1.2), machine, 1) < P_VALUE
    weights, biases = oracle.dense(machine)
    states = np.zeros((CHAINS, 6))
    for _ in range(100):  # linked units, all updated at once
        states = random.random(states.shape) < special.expit(states @ weights + biases)
    assert oracle.p_value(states, machine) < P_VALUE


@pytest.mark.parametrize("units", [1, 17, 40, 401])
def test_a_cold_cycle_is_the_textbook_loop_across_blocks(units):
    machine = oracle.randomised(architectures.completion(KEY, units, 0))
    weights, biases = oracle.dense(machine)
    expected = np.random.default_rng(0).integers(0, 2, (8, units))
    found = bmjax.anneal(KEY, machine, [0, 0], initial=expected).states
    for unit in [*range(units)] * 2:
        expected[:, unit] = expected @ weights[unit] + biases[unit] > 0
    np.testing.assert_array_equal(found, expected)


def test_a_machine_of_several_blocks_has_the_exact_distribution():
    machine = oracle.randomised(architectures.completion(KEY, 40, 0), scale=0.4)
    known = np.where(np.arange(40) % 4 == 1, np.nan, np.arange(40) % 3 == 0)
    assert oracle.p_value(settled(machine, 1, known), machine, 1, known) > P_VALUE


@pytest.mark.parametrize("order", ORDERS)
def test_a_tie_at_zero_temperature_is_a_fair_coin(order):
    machine = oracle.example("no_hidden", scale=0)
    states = bmjax.anneal(
        KEY, machine, np.zeros(200), chains=CHAINS, initial=np.zeros(6), order=order
    ).states
    assert oracle.p_value(states, machine) > P_VALUE


def test_random_picks_are_with_replacement_and_each_chain_s_own():
    machine = bmjax.from_dense(np.zeros((6, 6)), np.ones(6))
    states = bmjax.anneal(
        KEY, machine, [0], chains=CHAINS, initial=np.zeros(6), order="random"
    ).states
    oracle.assert_mean(states, 1 - (5 / 6) ** 6)


@given(st.integers(0, 2**32 - 1), st.sampled_from(ORDERS), st.sampled_from([0, 1, 1e6]))
def test_each_chain_keeps_its_own_clamps(seed, order, temperature):
    random, machine = np.random.default_rng(seed), oracle.example("completion", seed, 1e4)
    values, mask = random.integers(0, 2, (2, 8, 6))
    result = bmjax.anneal(KEY, machine, [temperature], known=bmjax.Clamp(values, mask), order=order)
    same = bmjax.anneal(
        KEY, machine, [temperature], known=np.where(mask, values, np.nan), order=order
    )
    np.testing.assert_array_equal(result.states * mask, values * mask)
    np.testing.assert_array_equal(result.states, same.states)
    np.testing.assert_allclose(result.energies, oracle.energies(machine, result.states), atol=0.05)


def test_keys_of_any_kind_repeat_and_differ():
    machine = oracle.example("completion")
    first, again, raw, other = (
        np.asarray(settled(machine, 1e4, key=key))
        for key in (KEY, KEY, jax.random.PRNGKey(0), jax.random.key(1))
    )
    assert (first == again).all()
    assert (first == raw).all()
    assert stats.binomtest(int((first == other).sum()), first.size).pvalue > P_VALUE
    assert oracle.p_value(settled(machine, 1, key=jax.random.key(0, impl="rbg")), machine) > P_VALUE


def test_new_weights_temperatures_and_clamps_do_not_compile_again(compilations):
    machines = [oracle.example("completion", seed) for seed in range(3)]
    compilations.clear()
    bmjax.anneal(KEY, machines[0], [3.0, 2.0, 1.0], chains=11)
    assert compilations
    compilations.clear()
    bmjax.anneal(
        KEY, machines[1], np.array([5, 1, 0]), chains=11, known=oracle.clamps(machines[1], True)
    )
    bmjax.anneal(KEY, machines[2], schedules.linear(2, 1, 3), chains=11, known=np.ones(6, bool))
    assert not compilations


def test_memory_does_not_grow_with_the_cycles():
    machine = oracle.example("completion")

    def scratch(cycles):
        run = jax.jit(lambda temperatures: bmjax.anneal(KEY, machine, temperatures))
        return run.lower(np.ones(cycles, np.float32)).compile().memory_analysis().temp_size_in_bytes

    assert scratch(100_000) < scratch(10) + 8 * 100_000  # a copy of the schedule, at most


def test_the_history_follows_the_exact_mean_energy_and_the_best_state_is_its_least():
    machine = oracle.example("completion")
    result = bmjax.anneal(
        KEY, machine, [4] * 20 + [1] * 20, chains=CHAINS, history=True, keep_best=True
    )
    for cycle, temperature in ((19, 4), (39, 1)):
        oracle.assert_mean(result.history[:, cycle], exact.mean_energy(machine, temperature))
    np.testing.assert_array_equal(result.best_energies, result.history.min(axis=1))
    best = oracle.energies(machine, result.best_states)
    np.testing.assert_allclose(result.best_energies, best, atol=1e-5)


@pytest.mark.parametrize("order", ORDERS)
def test_keeping_records_changes_no_sample(order):
    machine = oracle.example("completion")
    plain = settled(machine, 1, order=order)
    np.testing.assert_array_equal(
        settled(machine, 1, order=order, history=True, keep_best=True), plain
    )


def test_a_result_is_frozen_and_cannot_be_unpacked():
    result = bmjax.anneal(KEY, oracle.example("completion"), np.ones(200), chains=CHAINS)
    assert result.states.dtype == np.float32
    with pytest.raises(TypeError):
        iter(result)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.states = None


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("completion", {"temperatures": [1, -1]}, "cannot be negative"),
        ("completion", {"temperatures": []}, "non-empty"),
        ("completion", {"chains": 0}, "chains must be"),
        ("completion", {"order": "up"}, "order must be"),
        ("completion", {"known": [1, 0]}, r"shape \(6,\)"),
        ("completion", {"known": [0.5] * 6}, r"entry \[0\] is 0.5"),
        ("completion", {"known": [-1] * 6}, "±1 spins"),
        ("completion", {"known": np.ones((3, 6)), "chains": 4}, "3 rows, but there are 4"),
        ("input_output", {}, "input 0 is unknown"),
    ],
)
def test_bad_arguments_are_refused_by_name(name, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        bmjax.anneal(KEY, oracle.example(name), **{"temperatures": [1]} | arguments)
