import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bmjax
from bmjax import kernels
from bmjax.graphs import from_spin_edges
from bmjax.machine.edge_list import EdgeList
from bmjax.solver import budget, chains, strategies
from bmjax.solver.chains import Chains
from bmjax.solver.crossover import Crossover

import oracle
from oracle import KEY


def plant_ground_state(pairs, couplings):
    """A problem that is lowest with all spins up, disguised by flipping spins; and that energy."""
    spins = np.random.default_rng(0).choice([-1, 1], pairs.max() + 1)
    disguised = couplings * spins[pairs].prod(axis=1)
    return from_spin_edges(pairs, disguised, np.zeros(len(spins))), -couplings.sum()


def tiles(scale=1.0):
    """A torus cut into squares that share no bond. Each square must break one bond, and all spins
    up breaks one of its weakest."""
    sites = np.arange(18 * 18).reshape(18, 18)
    corners = np.stack([np.roll(sites, by, (0, 1)) for by in ((0, 0), (0, 1), (1, 1), (1, 0))], -1)
    squares = corners[np.indices(sites.shape).sum(axis=0) % 2 == 0]
    pairs = np.stack([squares, np.roll(squares, 1, axis=1)], -1).reshape(-1, 2)
    bonds = np.random.default_rng(0).permuted(np.tile([-1, 1, 2, 2], (len(squares), 1)), axis=1)
    return plant_ground_state(pairs, scale * bonds.ravel())


def wishart(scale=1.0):
    """The energy is |W σ|² and a constant, and each row of W adds up to 0."""
    rows = np.random.default_rng(0).normal(size=(130, 130))
    rows -= rows.mean(axis=1, keepdims=True)
    pairs = np.triu_indices(130, 1)
    return plant_ground_state(np.transpose(pairs), -scale * (rows.T @ rows)[pairs] / 130)


FRUSTRATED = {"dense": wishart, "sparse": tiles}


def test_the_answer_is_the_least_of_all_states():
    for scale in (1, 1000, 0.001):
        machine = oracle.spin_glass(12).rescaled(1 / scale)
        solution = bmjax.solve(KEY, machine, cycles=300)
        assert solution.energy == pytest.approx(
            oracle.energies(machine, oracle.states(machine)).min()
        )
        assert solution.energy == pytest.approx(oracle.energies(machine, solution.state))


def count_successes(path, scale):
    """How many of five searches end at the lowest energy."""
    machine, ground_energy = FRUSTRATED[path](scale)
    solutions = [
        bmjax.solve(key, machine, cycles=2000, chains=32) for key in jax.random.split(KEY, 5)
    ]
    assert {solution.path for solution in solutions} == {path}
    return sum(solution.energy == pytest.approx(ground_energy, 1e-5) for solution in solutions)


@pytest.mark.parametrize("path", FRUSTRATED)
@pytest.mark.parametrize("scale", [1, 1000, 0.001])
def test_a_frustrated_problem_s_planted_state_is_found_at_any_scale(path, scale):
    assert count_successes(path, scale) >= 3


@pytest.mark.parametrize("path", FRUSTRATED)
def test_the_planted_test_catches_a_quench(monkeypatch, path):
    run = chains.Chains.run
    monkeypatch.setattr(chains.Chains, "run", lambda *args: run(*args[:3], 0 * args[3], args[4]))
    monkeypatch.setattr(strategies, "MIN_CROSSOVER_UNITS", np.inf)
    assert count_successes(path, 1) < 3


def solve_on_a_fake_clock(monkeypatch, machine, seconds, cycle_seconds):
    """The solution and its time, on a clock that adds `cycle_seconds(now)` for every cycle."""
    now, run = [0.0], chains.Chains.run

    def timed(self, random, states, temperatures, repeats):
        now[0] += (len(temperatures) * repeats + 1) * cycle_seconds(now[0])
        return run(self, random, states, temperatures, repeats)

    with monkeypatch.context() as patch:
        patch.setattr(chains.Chains, "run", timed)
        patch.setattr(budget, "start_clock", lambda: lambda: now[0])
        return bmjax.solve(KEY, machine, seconds=seconds, chains=32), now[0]


@pytest.mark.parametrize("start", [0.35, 0.4, 0.5])
def test_a_search_that_slows_to_half_its_pace_still_ends_in_time(monkeypatch, start):
    solution, spent = solve_on_a_fake_clock(
        monkeypatch, tiles()[0], 10, lambda now: 1e-4 * (1 + (now > 10 * start))
    )
    assert spent < 10.5
    assert solution.energy == tiles()[1]


@pytest.mark.parametrize("slowing", [0, 2e-4, 0.01])
def test_the_cycles_repeat_a_search_whatever_the_clock_did(monkeypatch, slowing):
    couplings = np.random.default_rng(0).choice([-1, 1], (2, 18, 18))
    machine, pace = bmjax.lattice([18, 18], couplings), itertools.count(1, slowing * 10)
    solution, spent = solve_on_a_fake_clock(monkeypatch, machine, 2, lambda now: 1e-4 * next(pace))
    assert 1 < spent < 2.5
    again = bmjax.solve(KEY, machine, cycles=solution.cycles, chains=solution.chains)
    np.testing.assert_array_equal(again.state, solution.state)


@pytest.mark.parametrize("seconds", [1, 3])
def test_a_problem_too_large_for_a_pilot_anneal_still_ends_in_time(monkeypatch, seconds):
    """The clock is that of half a million nodes: 5 ms for a cycle of a chain, 0.1 s for a call."""
    now, run = [0.0], chains.Chains.run

    def timed_run(self, random, states, temperatures, repeats):
        now[0] += 0.1 + 0.005 * len(states) * len(temperatures) * repeats
        return run(self, random, states, temperatures, repeats)

    monkeypatch.setattr(chains.Chains, "run", timed_run)
    monkeypatch.setattr(budget, "start_clock", lambda: lambda: now[0])
    machine, ground_energy = plant_ground_state(*square_lattice(360))
    solution = bmjax.solve(KEY, machine, seconds=seconds)
    assert seconds / 2 < solution.seconds <= seconds
    assert solution.energy < 0.9 * ground_energy  # A quench reaches 0.7 of it.
    assert solution.cycles is None


def square_lattice(side):
    sites = np.arange(side**2).reshape(side, side)
    pairs = np.vstack(
        [np.column_stack([sites.ravel(), np.roll(sites, 1, k).ravel()]) for k in (0, 1)]
    )
    return pairs, np.ones(len(pairs))


def test_an_interrupt_gives_the_best_state_so_far():
    energies = []

    def progress(share, energy):
        energies.append(energy)
        if share > 0.5:
            raise KeyboardInterrupt

    solution = bmjax.solve(KEY, tiles()[0], cycles=5000, progress=progress)
    assert (solution.cycles, solution.energy) == (None, min(energies))


@given(st.integers(0, 2**32 - 1))
def test_a_crossover_beats_both_parents(seed):
    random = np.random.default_rng(seed)
    graph = EdgeList(np.arange(29), np.arange(1, 30), *(random.normal(size=n) for n in (29, 30)))
    parents = random.integers(0, 2, (2, 30), np.int8)
    child = Crossover(Chains(graph), inverts=True).merge(random, parents)
    assert graph.energy(child) < graph.energy(parents[0]) + 1e-12
    assert (
        graph.energy(child) < graph.energy(parents[1]) + 1e-12
        or np.sum(parents[0] != parents[1]) > 15
    )


@pytest.mark.parametrize("are_whole", [True, False])
def test_small_whole_weights_get_many_chains_and_the_search_repeats(are_whole):
    random = np.random.default_rng(0)
    signs = random.choice([-1.0, 1.0], (2, 8, 8))
    machine = bmjax.lattice((8, 8), signs if are_whole else signs * random.uniform(1, 2, (2, 8, 8)))
    solution = bmjax.solve(KEY, machine, seconds=600, target=-80)
    assert (solution.chains == 512 * kernels.threads()) == (are_whole and kernels.runs_at_once())
    again = bmjax.solve(KEY, machine, cycles=solution.cycles, chains=solution.chains, target=-80)
    np.testing.assert_array_equal(again.state, solution.state)


def test_a_target_ends_the_search_and_repeats_it():
    machine, ground_energy = tiles()
    solution = bmjax.solve(KEY, machine, seconds=600, target=ground_energy)
    again = bmjax.solve(
        KEY, machine, cycles=solution.cycles, chains=solution.chains, target=ground_energy
    )
    assert (solution.energy, again.cycles) == (ground_energy, solution.cycles)
    np.testing.assert_array_equal(again.state, solution.state)


def test_components_of_far_different_scales_are_each_solved():
    (machine, ground_energy), scales = tiles(), np.array([1, 2.0**-30, 2.0**20])
    pairs, weights, biases = map(np.asarray, bmjax.to_edges(machine))
    pairs = np.vstack([pairs + k * len(biases) for k in range(3)])
    whole = bmjax.from_edges(pairs, np.kron(scales, weights), np.kron(scales, biases))
    states = bmjax.solve(KEY, whole, cycles=6000, chains=32).state.reshape(3, -1)
    np.testing.assert_array_equal(oracle.energies(machine, states)[[0, 2]], ground_energy)
    assert oracle.energies(machine, states)[1] < 0.97 * ground_energy


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("sparse", {"seconds": np.nan}, "positive"),
        ("sparse", {"seconds": 1, "cycles": 1}, "not both"),
        ("sparse", {"chains": 10**9}, "limit"),
        ("categorical", {}, "binary units"),
    ],
)
def test_bad_arguments_are_refused_by_name(name, options, cause):
    with pytest.raises(ValueError, match=cause):
        bmjax.solve(KEY, oracle.example(name), **options)
