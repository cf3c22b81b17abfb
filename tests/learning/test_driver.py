import jax
import numpy as np
import optax
import pytest

from bmjax import estimators
from bmjax.estimators.training_data import prepare
from bmjax.learning import driver
from bmjax.learning.driver import Callback, Progress, Review, drive, first_state
from bmjax.learning.step import Learner
from bmjax.machine.known import row_clamp

import oracle
from oracle import KEY


def random_walk(key, state, machine, data, indices):
    noise = jax.tree.map(lambda leaf: jax.random.normal(key, leaf.shape), machine.params)
    return state, estimators.Phases(noise, machine.params, jax.numpy.float32(1))


WALK = estimators.Estimator(lambda key, machine, data: None, random_walk)
LEARNER = Learner(WALK, optax.sgd(0.1), centre=False, patience=3)


@pytest.fixture(scope="module")
def data_and_start():
    machine = oracle.example("no_hidden")
    data = prepare(machine.layout, row_clamp(machine.layout, oracle.random_rows(machine)))
    return data, Progress(first_state(LEARNER, KEY, machine, data), steps=100)


def biases(progress):
    return progress.state.machine.params.biases["visible"]


def test_callbacks_come_at_their_steps_and_at_the_end(data_and_start):
    regular, irregular = [], []
    end = drive(
        LEARNER,
        *data_and_start,
        [Callback(regular.append, range(0, 100, 30)), Callback(irregular.append, [7, 500])],
    )
    assert [(p.step, int(p.state.step)) for p in regular] == [(s, s) for s in (0, 30, 60, 90, 100)]
    assert [(p.step, p.over) for p in irregular] == [(7, False), (100, True)]
    assert end is irregular[-1]


def test_any_progress_goes_on_to_the_same_bits_wherever_the_chunks_end(data_and_start, monkeypatch):
    uninterrupted, reports = drive(LEARNER, *data_and_start), []
    monkeypatch.setattr(driver, "CHUNK_SECONDS", 0)
    monkeypatch.setattr(driver, "MIN_CHUNK_STEPS", 1)
    drive(LEARNER, *data_and_start, [Callback(reports.append)])
    assert [progress.step for progress in reports] == list(range(101))
    np.testing.assert_array_equal(
        biases(drive(LEARNER, data_and_start[0], reports[37])), biases(uninterrupted)
    )
    assert not np.array_equal(biases(reports[99]), biases(uninterrupted))


def test_callbacks_see_the_early_stop_and_its_best_machine(data_and_start):
    reports = []

    def validate(state, is_last):
        return LEARNER.record_validation(state, -abs(state.step - 10.0), np.bool_(is_last))

    end = drive(
        LEARNER,
        *data_and_start,
        [Callback(reports.append, [10])],
        [Review(validate, range(5, 101, 5))],
    )
    assert [(progress.step, progress.over) for progress in reports] == [(10, False), (25, True)]
    np.testing.assert_array_equal(biases(end), biases(reports[0]))
