import jax
import numpy as np
import pytest
from scipy import stats

import bmjax
from bmjax import ais, architectures, datasets, estimators
from bmjax.clamping import row_cells
from bmjax.evaluation import Evaluator

import oracle
from oracle import KEY, P_VALUE, SIGMAS


@pytest.mark.parametrize(
    "name", ["input_output", "deep", "masked", "categorical", "softmax", "codes"]
)
def test_both_estimates_agree_with_enumeration_with_every_sum_estimated(name):
    machine = oracle.example(name)
    rows = oracle.some_rows(machine, 16, missing=0.2)
    evaluator = Evaluator(machine.layout, row_cells(machine.layout, rows), most_terms=0)
    found, truth = (
        evaluator(KEY, machine, ais.Settings()),
        oracle.log_likelihoods(machine, rows).mean(),
    )
    assert (found.method, found.warnings) == ("estimate", ())
    assert [found.forward, found.reverse] == pytest.approx([truth] * 2, abs=0.05)
    assert found.log_likelihood == min(found.forward, found.reverse)
    assert abs(found.log_likelihood - truth) < SIGMAS * found.standard_error


@pytest.mark.parametrize("steps", [1, 2])
def test_the_weights_are_right_with_two_or_three_temperatures(steps):
    machine = oracle.example("semi_restricted", scale=0.6)
    found = ais.log_partition(
        KEY, machine, oracle.states(machine)[:, :4], chains=20_000, steps=steps
    )
    assert abs(found.value - oracle.log_partition(machine)) < SIGMAS * found.standard_error < 0.1


def test_on_a_trained_machine_the_interval_covers_the_truth_as_often_as_it_claims():
    rows, start = datasets.bars_and_stripes(3), architectures.semi_restricted(KEY, 9, 2)
    machine = bmjax.fit(KEY, start, rows, steps=300, estimator=estimators.exact()).machine
    truth = oracle.log_likelihoods(machine, rows).mean()
    exact = bmjax.evaluate(KEY, machine, rows)
    assert (exact.method, exact.interval) == ("exact", pytest.approx((truth, truth), abs=1e-4))
    found = bmjax.evaluate(KEY, machine, rows, method="estimate")
    assert [found.forward, found.reverse] == pytest.approx([truth] * 2, abs=0.05)
    runs = [
        bmjax.evaluate(key, machine, rows, method="estimate", steps=150)
        for key in jax.random.split(KEY, 100)
    ]
    covered = sum(run.interval[0] < truth < run.interval[1] for run in runs)
    assert stats.binomtest(covered, 100, 0.95).pvalue > P_VALUE
    assert np.mean([run.standard_error for run in runs]) < 2 * np.std(
        [run.log_likelihood for run in runs]
    )


def test_a_mode_that_the_forward_chains_miss_and_wild_weights_get_warnings():
    magnet = bmjax.from_ising(1 - np.eye(30), np.full(30, 0.2))
    rows = np.repeat([[0] * 30, [1] * 30], [3, 1], axis=0)
    found = bmjax.evaluate(KEY, magnet, rows, steps=20)
    assert any("disagree" in warning for warning in found.warnings)
    assert any("degenerate" in warning for warning in found.warnings)
    with pytest.raises(ValueError, match="too large to enumerate"):
        bmjax.evaluate(KEY, magnet, rows, method="exact")
