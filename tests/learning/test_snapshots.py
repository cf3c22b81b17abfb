import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bmjax
from bmjax.learning.snapshots import snapshot_steps

import oracle
from oracle import KEY

ROWS, START = bmjax.datasets.bars_and_stripes(2), oracle.example("completion", scale=0.1)


def is_same(machine, other):
    return jax.tree.all(jax.tree.map(np.array_equal, machine, other))


@given(st.integers(2, 60), st.integers(0, 10**6), st.integers(1, 10**6))
def test_log_spaced_steps_are_as_many_as_asked_for_and_span_the_run(count, done, more):
    steps = snapshot_steps(count, done + more, done)
    assert steps == sorted(set(steps))
    assert (len(steps), steps[0], steps[-1]) == (min(count, more), done + 1, done + more)


def test_log_spaced_steps_have_one_ratio():
    assert snapshot_steps(5, 10_000) == [1, 10, 100, 1000, 10_000]
    assert (snapshot_steps(1, 50), snapshot_steps(3, 0), snapshot_steps(0, 50)) == ([50], [0], [])


def test_snapshots_are_the_machines_on_the_way_and_change_nothing(tmp_path):
    reports = []
    watched = bmjax.fit(KEY, START, ROWS, steps=64, callback=reports.append, every=1)
    result = bmjax.fit(KEY, START, ROWS, steps=64, snapshots=4)
    assert (list(result.snapshots), watched.snapshots) == ([1, 4, 16, 64], {})
    assert all(is_same(machine, reports[k].machine) for k, machine in result.snapshots.items())
    assert is_same(result.machine, watched.machine)
    assert is_same(result.machine, result.snapshots[64])
    bmjax.save(tmp_path / "4.npz", result.snapshots[4])
    assert is_same(bmjax.load(tmp_path / "4.npz").params, reports[4].machine.params)
    listed = bmjax.fit(KEY, START, ROWS, steps=64, snapshots=np.array([30, 0, 7]))
    assert list(listed.snapshots) == [0, 7, 30]
    more = bmjax.fit(KEY, result.machine, ROWS, steps=6, state=result.state, snapshots=2)
    assert list(more.snapshots) == [65, 70]


def test_a_fit_that_stops_early_keeps_the_snapshots_that_it_reached():
    def stop_at_sixteen(progress):
        if progress.step == 16:
            raise StopIteration

    result = bmjax.fit(KEY, START, ROWS, steps=64, snapshots=4, callback=stop_at_sixteen, every=8)
    assert list(result.snapshots) == [1, 4, 16]


@pytest.mark.parametrize("patience", [2, 100])
def test_the_machine_that_validation_goes_back_to_has_its_own_step(patience):
    unlike_rows, reports = np.eye(4), []
    settings = {"valid": unlike_rows, "patience": patience, "callback": reports.append, "every": 1}
    result = bmjax.fit(KEY, START, ROWS, steps=64, snapshots=3, **settings)
    best_step = int(result.state.learning.best.step)
    assert best_step < result.steps
    assert list(result.snapshots) == sorted({1, 8, best_step})
    assert is_same(result.snapshots[best_step], result.machine)
    assert all(is_same(machine, reports[k].machine) for k, machine in result.snapshots.items())


@pytest.mark.parametrize(
    ("snapshots", "cause"),
    [(-1, "at least 0"), (2.5, "whole number"), (True, "whole number"), ([5, 65], "ends at 64")],
)
def test_impossible_snapshots_are_refused(snapshots, cause):
    with pytest.raises(ValueError, match=cause):
        bmjax.fit(KEY, START, ROWS, steps=64, snapshots=snapshots)
