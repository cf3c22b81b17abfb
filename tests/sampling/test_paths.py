"""Mixtures, the path from one to a machine, and jumps, against enumeration."""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import bmjax
from bmjax.machine import scales
from bmjax.machine.clamps import ClampArray, to_clamp
from bmjax.machine.known import state_clamp
from bmjax.sampling import jumps, ladders, mixtures
from bmjax.sampling.importance import anneal_along
from bmjax.sampling.paths import KNOTS, MixturePath
from bmjax.sampling.populations import systematic_picks

import closed_form
import magnets
import oracle
from oracle import KEY, P_VALUE

CHAINS = 4000


def random_mixture(machine):
    """A mixture of three components that have nothing to do with the machine."""
    layout, random = machine.layout, np.random.default_rng(1)
    local_fields = jnp.asarray(random.normal(size=(3, layout.state_size)), "f")
    means = layout.conditional().mean(local_fields, ClampArray.unclamped(layout.state_size))
    return mixtures.Mixture(jnp.array([0.5, 0.3, 0.2]), means)


def path_to(machine, known):
    """The path from `random_mixture`, with a random balance, which must change no answer."""
    balance = np.random.default_rng(2).normal(size=(KNOTS, 3)) * (np.arange(KNOTS) > 0)[:, None]
    mixture = jax.tree.map(lambda leaf: leaf[None], random_mixture(machine))
    clamp = state_clamp(machine.layout, known)[None]
    return MixturePath.of(machine.without_metadata(), mixture, clamp, jnp.asarray(balance, "f"))


def initial_states(path, count=CHAINS):
    return path.start(KEY, np.random.default_rng(3).choice(3, (1, count), p=[0.5, 0.3, 0.2]))


def temper_along(path):
    ladder = ladders.Ladder(jnp.linspace(0, 1, 3), jnp.ones(2), jnp.int32(0))

    def one_round(states, number):
        key = jax.random.fold_in(KEY, number)
        return ladders.exchange(key, path, states, ladder._replace(rounds=number))[0], None

    first = initial_states(path, 3 * CHAINS).reshape(CHAINS, 3, -1)
    return jax.lax.scan(one_round, first, jnp.arange(40))[0][:, -1]


def draw_by(move, machine, known):
    if move == "jumps":
        return run_jumps(machine, known)
    return temper_along(path_to(machine, known))


def run_jumps(machine, known):
    path, mixture = path_to(machine, known), random_mixture(machine)

    def jump(states, key):
        return jumps.jump(key, path.machine, mixture, path.clamp[0], states), None

    return jax.lax.scan(jump, initial_states(path), jax.random.split(KEY, 30))[0]


@pytest.mark.both_back_ends
@pytest.mark.parametrize("name", ["completion", "categorical", "input_output", "sparse"])
def test_annealing_from_a_mixture_estimates_z_without_bias(name):
    machine = oracle.example(name, scale=0.7)
    known = oracle.clamps(machine, clamped=True)
    path = path_to(machine, known)
    log_weights = anneal_along(jax.random.key(5), path, initial_states(path), 5, 1)[1]
    ratios = np.exp(log_weights - oracle.log_partition(machine, 1, known))
    oracle.assert_mean(ratios, 1)
    with pytest.raises(AssertionError):
        oracle.assert_mean(ratios, 1.2)


@pytest.mark.parametrize(
    "name", [oracle.default_compiler("deep"), oracle.default_compiler("softmax")]
)
@pytest.mark.parametrize("move", ["tempering", "jumps"])
def test_the_moves_have_the_machine_s_equilibrium(name, move):
    machine = oracle.example(name)
    known = oracle.clamps(machine, clamped=True)
    known[machine.layout.count("input")] = np.nan
    states = draw_by(move, machine, known)
    assert oracle.p_value(states, machine, 1, known) > P_VALUE
    assert oracle.p_value(states, machine, 1.3, known) < P_VALUE


@pytest.mark.slow
@pytest.mark.parametrize("move", ["tempering", "jumps"])
def test_the_moves_serve_gaussian_units(move):
    machine = closed_form.example("mixed")
    known = closed_form.known(machine, clamped=True)
    states = draw_by(move, machine, known)
    closed_form.assert_drawn_from(scales.unstandardize(machine.layout, states), machine, known)


def test_jumps_cross_a_barrier_that_cycles_do_not():
    """One hidden unit turns 40 visible ones on or off together, and is on a quarter of the time."""
    weights, visible = np.full((40, 1), 6, "f"), np.full(40, -3, "f")
    machine = bmjax.architectures.restricted(KEY, 40, 1)
    biases = {"visible": visible, "hidden": np.float32([-120 - np.log(3)])}
    machine = machine.with_params(
        machine.params._replace(weights={"visible:hidden": weights}, biases=biases)
    )
    oracle.assert_mean(run_jumps(machine, None)[:, -1], 0.25)
    stuck = bmjax.anneal(KEY, machine, np.ones(100), chains=CHAINS, initial=np.zeros(41)).states
    assert not stuck[:, -1].any()


@pytest.mark.slow
def test_a_default_ladder_lengthens_until_the_magnet_melts():
    run = bmjax.temper(KEY, magnets.magnet(0.04), cycles=1500, chains=400)
    assert run.temperatures[0] > 5
    oracle.assert_mean(run.states.mean(axis=1), magnets.share_up(0.04))


def test_a_fitted_mixture_finds_a_small_cluster_among_holes():
    shares = [0.75, 0.2, 0.05]
    rows, shares_of, _ = magnets.noisy_copies(shares, 60, 1000)
    holes = np.where(np.random.default_rng(0).random(rows.shape) < 0.3, np.nan, rows)
    layout = bmjax.architectures.completion(KEY, 60, 0).layout
    mixture = mixtures.fit_mixture(KEY, layout, to_clamp(holes, "rows"), np.ones(1000, "f"), 8)
    component_shares = np.array([shares_of([means]) for means in mixture.means])
    np.testing.assert_allclose(mixture.weights @ component_shares, shares_of(rows), atol=0.005)


@given(st.lists(st.floats(0, 1), min_size=3, max_size=3))
def test_log_ratios_along_the_path_add_up_and_its_ends_are_the_mixture_and_the_machine(betas):
    path = path_to(oracle.example("completion"), None)
    terms = path.terms(initial_states(path, 4))
    stops = [jnp.full(4, beta, "f") for beta in (0, *betas, 1)]
    total = sum(path.log_ratio(terms, *pair) for pair in pairwise(stops))
    expected = -terms.energies - special.logsumexp(terms.log_joint, axis=1)
    np.testing.assert_allclose(total, expected, atol=1e-4)


@given(st.lists(st.integers(0, 50), min_size=6, max_size=6).filter(any), st.integers(0, 99))
def test_systematic_picks_round_each_share_up_or_down(sizes, seed):
    shares = np.array(sizes, "f") / sum(sizes)
    counts = np.bincount(systematic_picks(jax.random.key(seed), shares, 40), minlength=6)
    assert (abs(counts - 40 * shares) < 1 + 1e-4).all()
    assert not counts[shares == 0].any()
