import warnings

import jax
import numpy as np
import pytest
from scipy import stats

import bmjax

import oracle
from oracle import KEY, P_VALUE

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("name", ["deep", "input_output", "categorical"])
def test_rows_have_the_exact_distribution(name):
    machine = oracle.example(name, scale=0.7)
    known, width = oracle.clamps(machine), machine.layout.observed
    rows = np.asarray(bmjax.sample(KEY, machine, 6000, known[:width], temperature=1.5))
    every, probs = oracle.distribution(machine, 1.5, known)
    kinds, inverse = np.unique(every[:, :width], axis=0, return_inverse=True)
    counts = (rows[:, None] == kinds).all(axis=2).sum(axis=0)
    assert stats.chisquare(counts, 6000 * np.bincount(inverse, probs)).pvalue > P_VALUE


def two_modes(units, coupling, field):
    return bmjax.from_ising(coupling * (1 - np.eye(units)), np.full(units, field))


def test_two_modes_get_their_shares_where_annealing_misweighs_them():
    machine = two_modes(8, 1.0, 0.1)
    exact = oracle.cooccurrences(machine)[0, 0]
    oracle.assert_mean(bmjax.sample(KEY, machine, 1000)[:, 0], exact)
    schedule = bmjax.schedules.settling(machine, 1000)
    with pytest.raises(AssertionError):
        oracle.assert_mean(bmjax.anneal(KEY, machine, schedule, chains=1000).states[:, 0], exact)


def test_it_says_when_the_chains_stick_under_jit_too(monkeypatch):
    monkeypatch.setattr("bmjax.sampling.drawing.WORK", 0)
    draw = lambda machine: bmjax.sample(KEY, machine, 4)  # noqa: E731
    for call in (draw, jax.jit(draw)):
        with warnings.catch_warnings(record=True, action="always") as caught:
            call(two_modes(8, 0.01, 0.1)), jax.effects_barrier()
            assert not caught
            call(two_modes(8, 1.0, 0.1)), jax.effects_barrier()
        assert "may not be at equilibrium" in str(caught[0].message)


def test_each_row_may_have_its_own_known_values():
    machine, known = oracle.example("completion"), np.where(np.eye(4), 1, np.nan)
    assert (np.diag(bmjax.sample(KEY, machine, 4, known)) == 1).all()
    with pytest.raises(ValueError, match="known has 4 rows"):
        bmjax.sample(KEY, machine, 5, known)
