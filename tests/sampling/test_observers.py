import numpy as np
import pytest

import bmjax

import oracle
from oracle import KEY, P_VALUE


@pytest.mark.parametrize(("kernel", "name"), [("", "sparse"), ("", "categorical"), ("jax", "deep")])
def test_observing_changes_no_sample_and_no_record(kernel, name, monkeypatch):
    monkeypatch.setenv("BMJAX_KERNEL", kernel)
    machine, options = oracle.example(name), {"history": True, "keep_best": True, "chains": 40}
    arguments = KEY, machine, np.linspace(3, 1, 11)
    plain = bmjax.anneal(*arguments, **options)
    observe = lambda state: {"energy": bmjax.energy(machine, state)}  # noqa: E731
    watched = bmjax.anneal(*arguments, observe=observe, every=3, **options)
    np.testing.assert_array_equal(watched.states, plain.states)
    np.testing.assert_allclose(watched.history, plain.history, atol=1e-5)
    np.testing.assert_allclose(watched.best_energies, plain.best_energies, atol=1e-5)
    np.testing.assert_allclose(watched.observed["energy"], plain.history[:, 2::3], atol=1e-5)


@pytest.mark.parametrize("sampler", [bmjax.anneal, bmjax.temper])
def test_the_named_quantities_are_those_of_the_states(sampler):
    machine, arguments = bmjax.lattice((3, 4)), {"chains": 100, "every": 2}
    names = ["energy", "magnetization", "overlap"]
    named, states = (
        sampler(KEY, machine, [5, 4, 3, 2, 1], observe=observe, **arguments).observed
        for observe in (names, lambda state: state)
    )
    spins = 2 * np.asarray(states) - 1
    expected = (
        oracle.energies(machine, states),
        spins.mean(-1),
        np.mean(spins[::2] * spins[1::2], -1),
    )
    for name, values in zip(names, expected, strict=True):
        np.testing.assert_allclose(named[name], values, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("deep", {"observe": "spin"}, "or some of"),
        ("deep", {"observe": "overlap", "chains": 3}, "between a pair of chains"),
        ("categorical", {"observe": ["magnetisation"]}, "all binary, or all of q values"),
    ],
)
def test_a_quantity_that_cannot_be_measured_is_refused(name, options, cause):
    with pytest.raises(ValueError, match=cause):
        bmjax.anneal(KEY, oracle.example(name), [1], **options)


def test_an_observer_sees_the_latest_value_of_a_variable():
    def overlap(state):
        return state @ pattern

    for pattern in np.eye(6)[:2]:
        run = bmjax.anneal(KEY, oracle.example("deep"), [1.0], observe=overlap)
        np.testing.assert_array_equal(run.observed[:, 0], run.states @ pattern)
    with pytest.raises(ValueError, match="write it with jax"):
        bmjax.anneal(KEY, oracle.example("deep"), observe=np.asarray)


def test_every_rung_is_at_its_temperature_and_a_run_continues():
    machine, options = oracle.example("completion"), {"cycles": 50, "observe": abs, "every": 25}
    first = bmjax.temper(KEY, machine, [4, 2, 1], chains=3000, **options)
    second = bmjax.temper(KEY, machine, initial=first, **options)
    np.testing.assert_allclose(second.temperatures, first.temperatures, rtol=1e-6)
    assert second.observed.shape == (3000, 2, 3, 6)
    np.testing.assert_array_equal(second.observed[:, -1], second.rung_states)
    for rung, temperature in enumerate(np.asarray(second.temperatures)):
        assert oracle.p_value(second.rung_states[:, rung], machine, temperature) > P_VALUE


def test_diagnostics_take_a_trace_with_its_axes_in_any_order():
    trace = np.arange(48).reshape(8, 3, 2)
    rhats = bmjax.diagnostics.split_rhat(trace, chain_axis=1, sample_axis=0)
    assert rhats[1] == bmjax.diagnostics.split_rhat(trace[..., 1].T)
