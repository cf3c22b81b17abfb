"""Both back ends, and every instruction set, against exact enumeration."""

import jax
import numpy as np
import pytest
from scipy import special, stats

import bmjax
from bmjax import architectures, kernels, schedules
from bmjax.machine import Params

import oracle
from oracle import KEY, P_VALUE
from sweeping import KINDS, SINGLE_SITE, only_categorical, run, with_hubs

pytestmark = [pytest.mark.usefixtures("back_end"), pytest.mark.default_compiler]
CHAINS = 4001


def equilibrium_states(machine, temperature, known=None, chains=CHAINS, **options):
    """States after cooling to `temperature` and staying there, for longer if it is colder."""
    cooling = schedules.geometric(max(2, temperature), temperature, 4)
    repeats = 2 if temperature > 100 else 3 if temperature >= 1 else 8
    stages = [*cooling, *[temperature] * 12]
    return run(machine, stages, chains, known, repeats=np.int32(repeats), **options).states


@pytest.mark.parametrize("order", ["sequential", "random"])
@pytest.mark.parametrize("name", oracle.ARCHITECTURES)
def test_the_distribution_is_the_exact_one(name, order):
    machine = oracle.example(name)
    for clamped in (False, True):
        for temperature in (1e4, 1, 0.4):
            known = oracle.clamps(machine, clamped)
            states = equilibrium_states(machine, temperature, known, order=order)
            assert oracle.p_value(states, machine, temperature, known) > P_VALUE


@pytest.mark.parametrize(
    ("name", "order"),
    [("sparse", "sequential"), ("sparse", "random"), ("completion", "sequential")],
)
def test_metropolis_has_the_exact_distribution(name, order):
    machine = oracle.example(name)
    for temperature, clamped in ((1e4, False), (1, True), (0.4, False)):
        known = oracle.clamps(machine, clamped)
        states = equilibrium_states(machine, temperature, known, order=order, update="metropolis")
        assert oracle.p_value(states, machine, temperature, known) > P_VALUE


@pytest.mark.parametrize("fall", [-1, -0.1, 0, 0.1, 0.25])
def test_metropolis_departs_from_its_rule_only_near_a_tie(fall):
    """The first unit, which is off, would lower the energy by `fall`. The second is clamped."""
    machine = bmjax.from_edges([[0, 1]], [fall or 1], [0, 0])
    start = np.tile([0, bool(fall)], (CHAINS, 1))
    options = {"known": [np.nan, bool(fall)], "initial": start, "update": "metropolis"}
    flips = int(np.sum(bmjax.anneal(KEY, machine, [1.0], **options).states, axis=0)[0])
    chance = min(1, np.exp(fall), 7 / 8 * np.exp(max(fall, 0)))
    assert stats.binomtest(flips, CHAINS, chance).pvalue > P_VALUE


@pytest.mark.parametrize("update", SINGLE_SITE)
@pytest.mark.parametrize("kind", KINDS)
def test_a_large_graph_with_hubs_has_the_exact_distribution(kind, update, back_end):
    machine, known = with_hubs(300, kind), np.arange(300) % 2.0
    known[[0, 1, 2, 5, 9, 150, 152]] = np.nan
    for temperature in np.array([3, 20]) * (100 if kind == "large" else 1):
        # With a key for each chain, the native back end uses no bits.
        for key in (KEY, jax.random.split(KEY, 2047))[: 1 + (back_end != "jax")]:
            states = run(machine, [temperature] * 20, 2047, known, key=key, update=update).states
            assert oracle.p_value(states, machine, temperature, known) > P_VALUE


def test_a_machine_of_several_blocks_has_the_exact_distribution():
    machine = oracle.randomise(architectures.completion(KEY, 150, 0), scale=0.2)
    known = np.where(np.arange(150) % 17 == 1, np.nan, np.arange(150) % 3 == 0)
    assert oracle.p_value(run(machine, [1] * 30, 2000, known).states, machine, 1, known) > P_VALUE


@pytest.mark.parametrize("order", kernels.ORDERS)
def test_wide_categorical_units_have_the_exact_distribution(order):
    group = architectures.Group("v", 96, categories=(21, 1, 70, 4))
    machine, known = architectures.completion(KEY, group, 0), np.full(96, np.nan)
    machine, known[26:88] = oracle.randomise(machine, scale=0.6), 0
    states = run(machine, [1] * 15, 8000, known, order).states
    assert oracle.p_value(states, machine, 1, known) > P_VALUE


def test_a_machine_of_categorical_units_alone_has_the_exact_distribution():
    machine, known = only_categorical(), np.full(16, np.nan)
    assert oracle.p_value(equilibrium_states(machine, 1, known), machine, 1, known) > P_VALUE
    known[:3], known[4] = [0, 1, 0], 0
    assert oracle.p_value(equilibrium_states(machine, 0.5, known), machine, 0.5, known) > P_VALUE
    flat = machine.with_params(jax.tree.map(np.zeros_like, machine.params))
    assert oracle.p_value(equilibrium_states(flat, 1e-35, known), flat, 1, known) > P_VALUE


def test_each_chain_has_its_own_temperature():
    machine, known = with_hubs(300, "unit"), np.arange(300) % 2.0
    known[1:7], temperatures = np.nan, np.resize([2, 9], CHAINS)
    states = np.asarray(run(machine, np.outer(temperatures, [1] * 40), CHAINS, known).states)
    for temperature in (2, 9):
        at_temperature = states[temperatures == temperature]
        assert oracle.p_value(at_temperature, machine, temperature, known) > P_VALUE


@pytest.mark.parametrize("order", kernels.ORDERS)
def test_a_zero_rules_a_category_out_and_ties_among_the_rest_are_fair(order):
    machine, known = oracle.example("categorical"), np.array([0] + [np.nan] * 6)
    states = equilibrium_states(machine, 1, known, order=order)
    assert oracle.p_value(states, machine, 1, known) > P_VALUE
    flat = jax.tree.map(np.zeros_like, machine.params)
    flat.biases["visible"][:3] = 5
    machine = machine.with_params(flat)
    states = equilibrium_states(machine, 1e-35, known, order=order)
    assert oracle.p_value(states, machine, 1, known) > P_VALUE


@pytest.mark.parametrize("order", kernels.ORDERS)
def test_a_tie_at_zero_temperature_is_a_fair_coin(order):
    machine = oracle.example("no_hidden", scale=0)
    states = run(machine, np.zeros(20), np.zeros((CHAINS, 6)), order=order).states
    assert oracle.p_value(states, machine) > P_VALUE
    frustrated = bmjax.from_edges([[0, 1], [1, 2]], [2, -2], np.zeros(3))
    states = run(frustrated, np.zeros(20), CHAINS, [1, np.nan, 1], order).states
    oracle.assert_mean(states[:, 1], 0.5)


@pytest.mark.parametrize("order", kernels.ORDERS)
def test_a_forbidding_weight_does_not_wipe_out_the_others(order):
    """A running local field would lose its small terms each time that the huge weight was added."""
    weights, biases = oracle.dense(oracle.example("no_hidden", scale=0.5))
    weights[0, 1:3] = weights[1:3, 0] = -1e9
    machine = bmjax.from_dense(weights, biases)
    end = run(machine, [1] * 50, CHAINS, order=order, history=True)
    assert oracle.p_value(end.states, machine) > P_VALUE
    np.testing.assert_allclose(end.history[:, -1], oracle.energies(machine, end.states), atol=1e-4)


def test_codes_move_where_single_flips_cannot():
    weights = {"visible:visible": -60 * np.triu(np.ones((6, 6), np.float32), 1)}
    params = Params(weights, {"visible": 30 + np.arange(6, dtype=np.float32) / 4})

    def p_value(codes):
        machine = architectures.completion(KEY, architectures.Group("v", 6, codes=codes), 0)
        machine = machine.with_params(params)
        return oracle.p_value(run(machine, np.ones(5), np.eye(6)[[0] * CHAINS]).states, machine)

    assert p_value(()) < P_VALUE < p_value((6,))


def test_chains_start_at_random_among_the_states_that_the_clamp_allows():
    machine, known = oracle.example("categorical", scale=0), np.array([0] + [np.nan] * 6)
    states = run(machine, [1], CHAINS, known, repeats=0).states
    assert oracle.p_value(states, machine, 1, known) > P_VALUE


def test_random_picks_are_with_replacement_and_each_chain_s_own():
    machine = bmjax.from_dense(np.zeros((6, 6)), np.ones(6))
    states = run(machine, [0], np.zeros((CHAINS, 6)), order="random").states
    oracle.assert_mean(states, 1 - (5 / 6) ** 6)


def test_the_distribution_test_catches_broken_samplers():
    machine, random = oracle.example("no_hidden"), np.random.default_rng(0)
    assert oracle.p_value(equilibrium_states(machine, 1.2), machine, 1) < P_VALUE
    weights, biases = oracle.dense(machine)
    states = np.zeros((CHAINS, 6))
    for _ in range(100):  # This is wrong, because it updates linked units all at once.
        states = random.random(states.shape) < special.expit(states @ weights + biases)
    assert oracle.p_value(states, machine) < P_VALUE


@pytest.mark.parametrize(
    ("local_field", "weight", "keys"), [(12, 1, ()), (12, 1, 2**15), (24, 1, 2**15), (12, 0.37, ())]
)
def test_a_rare_event_has_its_probability_and_says_nothing_of_other_units_or_chains(
    local_field, weight, keys, back_end
):
    """Some 100 units take their rare value: on in a quarter of the machine, and off in another.

    The cases go to `BitSweep`, within `Int8Sweep`'s table and past its end, and to `FloatSweep`.
    """
    if back_end == "jax" and keys:
        pytest.skip("its method does not depend on the keys")
    biases = np.repeat([-local_field, local_field, 0, 0, 0], 16)
    known = np.repeat([np.nan] * 4 + [0], 16)
    machine = bmjax.from_edges([[64, 65], [66, 67]], [1, weight], biases)
    events, ones = np.zeros(2), np.zeros((2, 2, 32))
    for key in jax.random.split(KEY, (16, *np.ravel(keys).astype(int))):
        states = np.asarray(run(machine, [local_field / 12], 2**15, known, key=key).states)
        for chain, unit in np.argwhere(states[:, :32] == (biases[:32] < 0)):
            events[unit // 16] += 1
            ones[unit // 16, 0] += np.roll(states[chain, 32:64], -unit)
            ones[unit // 16, 1] += states[chain ^ np.arange(32), 32 + unit]
    for count, on_counts in zip(events.astype(int), ones.astype(int), strict=True):
        assert stats.binomtest(count, 2**23, special.expit(-12)).pvalue > P_VALUE
        assert min(stats.binomtest(on, count).pvalue for on in on_counts.ravel()) > P_VALUE


@pytest.mark.parametrize("weight", [1, 0.37])
def test_unlikely_values_of_neighbouring_units_and_chains_coincide_by_chance_alone(weight):
    biases, known = np.repeat([-5, 0], [64, 4]), np.repeat([np.nan, 0], [64, 4])
    machine = bmjax.from_edges([[64, 65], [66, 67]], [1, weight], biases)
    on = np.asarray(run(machine, [1], 2**17, known).states)[:, :64] > 0
    for axis, distance in np.ndindex(2, 5):
        both = on & np.roll(on, 2**distance, axis)
        assert stats.binomtest(both.sum(), on.size, special.expit(-5) ** 2).pvalue > P_VALUE
