"""A user's move in `anneal` and `temper`, written with public names alone."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import bmjax

import closed_form
import oracle
from oracle import KEY, P_VALUE

CHAINS = 4000
# Five free spins, which no cycle turns over: the first flip would cost about 32. The clamped spin
# is weakly coupled to them, and makes all-on e times as likely as all-off.
COUPLINGS = np.pad(4 * (1 - np.eye(5)), (1, 0), constant_values=0.1) * (1 - np.eye(6))
MAGNET, KNOWN = bmjax.from_ising(COUPLINGS, np.zeros(6)), np.array([1] + 5 * [np.nan])
START = {"initial": np.zeros(6), "known": KNOWN, "chains": CHAINS}


def cycle(key, memory, machine, state, temperature, known):
    return memory, bmjax.cycle(key, machine, state, temperature, known=known)


def cycle_and_flip(key, memory, machine, state, temperature, known):
    cycle_key, flip_key = jax.random.split(key)
    memory, state = cycle(cycle_key, memory, machine, state, temperature, known)
    flipped = jnp.where(known.mask, state, 1 - state)
    rise = bmjax.energy(machine, flipped) - bmjax.energy(machine, state)
    is_accepted = jax.random.uniform(flip_key) < jnp.exp(-rise / temperature)
    return memory, jnp.where(is_accepted, flipped, state)


def forgetful(step):
    return bmjax.Move(lambda key, machine, state: None, step)


CYCLE, GLOBAL_FLIP = forgetful(cycle), forgetful(cycle_and_flip)


@pytest.mark.default_compiler
def test_a_global_flip_weighs_two_modes_rightly_where_cycles_do_not():
    def p_value(update, temperature):
        states = bmjax.anneal(KEY, MAGNET, np.full(20, 1.5), update=update, **START).states
        return oracle.p_value(states, MAGNET, temperature, KNOWN)

    assert p_value(GLOBAL_FLIP, 1.5) > P_VALUE
    assert p_value(GLOBAL_FLIP, 1) < P_VALUE
    assert p_value("gibbs", 1.5) < P_VALUE


def test_a_move_runs_at_the_temperature_of_each_rung():
    def p_values(update):
        run = bmjax.temper(KEY, MAGNET, [1.5, 0.7], cycles=20, update=update, **START)
        rungs = zip(run.rung_states.swapaxes(0, 1), (1.5, 0.7), strict=True)
        return [oracle.p_value(states, MAGNET, temperature, KNOWN) for states, temperature in rungs]

    assert min(p_values(GLOBAL_FLIP)) > P_VALUE
    assert max(p_values("gibbs")) < P_VALUE


@pytest.mark.parametrize("update", [["gibbs", "houdayer", GLOBAL_FLIP], ("metropolis", "cluster")])
def test_moves_compose_on_every_rung(update):
    run = bmjax.temper(KEY, MAGNET, [1.5, 0.7], cycles=20, update=update, **START)
    for rung, temperature in enumerate((1.5, 0.7)):
        assert oracle.p_value(run.rung_states[:, rung], MAGNET, temperature, KNOWN) > P_VALUE


def test_houdayer_crosses_the_same_rung_of_two_chains():
    machine, still = oracle.example("sparse"), forgetful(lambda *arguments: (None, arguments[3]))
    start = np.random.default_rng(0).integers(0, 2, (50, 2, 7))
    start[:, 1] = start[:, 0]  # A swap then changes nothing.
    start[1::2] = start[::2]
    run = bmjax.temper(KEY, machine, [2, 1], cycles=1, initial=start, update=[still, "houdayer"])
    np.testing.assert_array_equal(run.rung_states, start)
    start[1::2] ^= 1
    run = bmjax.temper(KEY, machine, [2, 1], cycles=1, initial=start, update=[still, "houdayer"])
    np.testing.assert_array_equal(run.rung_states.reshape(25, 4, 7).sum(axis=1), 2)
    assert (run.rung_states != start).any()


def test_tempering_takes_metropolis_updates():
    machine = oracle.example("completion")
    metropolis, gibbs = (
        bmjax.temper(KEY, machine, [2, 1], cycles=50, chains=CHAINS, update=update).states
        for update in ("metropolis", "gibbs")
    )
    assert oracle.p_value(metropolis, machine) > P_VALUE
    assert (metropolis != gibbs).any()


def test_a_move_sees_gaussian_units_in_the_units_of_the_data():
    machine = closed_form.example("mixed")
    assert machine.layout.has_scales
    known = closed_form.known(machine, clamped=True)
    run = bmjax.anneal(KEY, machine, np.ones(50), chains=CHAINS, known=known, update=CYCLE)
    closed_form.assert_drawn_from(run.states, machine, known)


def test_the_memory_is_carried_and_every_record_follows_the_move():
    def count_in_binary(key, count, machine, state, temperature, known):
        return count + 1, count >> jnp.arange(6) & 1

    machine = oracle.example("completion")
    options = {"chains": 2, "history": True, "observe": abs, "every": 3}
    options["update"] = bmjax.Move(lambda key, machine, state: jnp.int32(0), count_in_binary)
    states = np.arange(11)[:, None] >> np.arange(6) & 1
    energies = oracle.energies(machine, states)
    annealed = bmjax.anneal(KEY, machine, np.ones(11), keep_best=True, **options)
    tempered = bmjax.temper(KEY, machine, [2, 1], cycles=11, **options)
    np.testing.assert_array_equal(annealed.best_states[1], states[energies.argmin()])
    np.testing.assert_array_equal(annealed.observed[1], states[2::3])
    np.testing.assert_array_equal(tempered.observed[1, :, 0], states[2::3])
    for run in (annealed, tempered):
        np.testing.assert_allclose(run.history[1], energies, atol=1e-5)


@pytest.mark.parametrize("sampler", [bmjax.anneal, bmjax.temper])
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"update": CYCLE, "order": "random"}, "order cannot be set beside a Move"),
        ({"update": "houdayer"}, "alone cannot reach equilibrium"),
        ({"update": ["gibbs", "houdayer"], "chains": 3}, "for pairs of chains"),
        ({"update": []}, "or a list of those"),
        ({"update": cycle}, "or a bmjax.Move"),
        ({"update": bmjax.Move(None, cycle)}, "must both be functions"),
        ({"update": forgetful(lambda *arguments: arguments[3])}, "must return its memory"),
    ],
)
def test_what_cannot_work_with_a_move_is_refused_by_name(sampler, options, cause):
    with pytest.raises(ValueError, match=cause):
        sampler(KEY, MAGNET, [2, 1], **options)


@pytest.mark.parametrize("update", ["houdayer", ["gibbs", "cluster"], CYCLE])
def test_one_chain_s_cycle_refuses_what_only_the_samplers_take(update):
    with pytest.raises(ValueError, match="anneal takes lists, Moves and Houdayer's move"):
        bmjax.cycle(KEY, MAGNET, np.zeros(6), update=update)
