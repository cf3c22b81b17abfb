from typing import ClassVar

import dimod
import networkx
import numpy as np
import pytest
from dwave.samplers import SimulatedAnnealingSampler, SteepestDescentSolver
from scipy import special

import bmjax
from bmjax.dimod import estimator, from_bqm, to_bqm
from bmjax.hardware import temperature

import oracle
from oracle import KEY

GRAPH = networkx.wheel_graph("habcd")
TEACHER = from_bqm(dimod.generators.uniform(GRAPH, "SPIN", -0.6, 0.6, seed=1), hidden=["h"])
START = bmjax.from_networkx(GRAPH, hidden=["h"], key=KEY)


class IdealSampler(dimod.Sampler):
    """Exact, aggregated samples at a temperature that may drift. It keeps what it was sent."""

    parameters: ClassVar = {"num_reads": [], "seed": []}
    properties: ClassVar = {"h_range": [-0.05, 0.1], "j_range": [-0.1, 0.05]}

    def __init__(self, temperature, drift=1.0, rescales=False):
        self.temperature, self.drift, self.rescales, self.sent = temperature, drift, rescales, []

    def sample(self, bqm, num_reads, seed):
        self.sent.append(bqm.copy())
        self.temperature *= self.drift
        labels = sorted(bqm.variables)
        spins = 2 * np.indices([2] * len(labels)).reshape(len(labels), -1).T - 1
        scale = abs(np.array(list(bqm.quadratic.values()))).max() if self.rescales else 1
        probs = special.softmax(-bqm.energies((spins, labels)) / scale / self.temperature)
        counts = np.random.default_rng(seed).multinomial(num_reads, probs)
        return dimod.SampleSet.from_samples_bqm((spins, labels), bqm, num_occurrences=counts)


@pytest.mark.parametrize("truth", [0.5, 1, 3])
def test_the_temperature_of_exact_samples_is_found(truth):
    bqm = to_bqm(TEACHER)
    reads = IdealSampler(truth).sample(bqm, 20_000, 0)
    spins = reads.record.sample[:, [reads.variables.index(node) for node in bqm.variables]]
    reading = temperature.measure(bqm, spins.repeat(reads.record.num_occurrences, 0), 1, 8)
    # An edge counts at both its ends, so the variance is up to twice the inverse information.
    error = np.sqrt(2 / reading.information)
    assert error < 0.05
    assert abs(reading.log_temperature - np.log(truth)) < oracle.SIGMAS * error


def test_the_free_phase_is_the_machine_s_at_any_temperature_of_the_sampler():
    unbounded = dict.fromkeys(["h_range", "j_range"], (-np.inf, np.inf))
    free_phase = estimator(IdealSampler(0.2), TEACHER, num_reads=20_000, **unbounded)
    result = bmjax.fit(KEY, TEACHER, np.eye(4), estimator=free_phase, steps=3, rate=0)
    free = oracle.as_matrix(TEACHER, result.state.learning.phases.free)
    exact = oracle.cooccurrences(TEACHER) * (free != 0)
    np.testing.assert_allclose(free, exact, atol=oracle.SIGMAS * 0.5 / 20_000**0.5)


def test_learning_follows_a_drifting_temperature_within_the_sampler_s_ranges():
    sampler, rows = IdealSampler(0.1, drift=1.004), np.repeat([[1, 1, 0, 1], [0, 0, 1, 1]], 2, 0)
    result = bmjax.fit(KEY, START, rows, estimator=estimator(sampler, START), steps=200)
    reported = result.report["effective_temperature"]
    # The estimate lags by 9 steps, which is 4%, and its standard error is about 1.5%.
    assert reported == pytest.approx(sampler.temperature, rel=0.11)
    assert result.machine.nodes == tuple("abcdh")
    sent = [*sampler.sent, to_bqm(result.machine, temperature=reported)]
    for name, part in (("h_range", "linear"), ("j_range", "quadratic")):
        values = [value for bqm in sent for value in getattr(bqm, part).values()]
        low, high = sampler.properties[name]
        assert low <= min(values) < 0.99 * low
        assert max(values) <= high
    assert sent[-1].is_almost_equal(sent[-2], places=6)


@pytest.mark.parametrize(
    ("sampler", "options", "cause"),
    [
        (SteepestDescentSolver(), {}, "only local minima"),
        (dimod.RandomSampler(), {}, "hardly depend"),
        (dimod.RandomSampler(), {"h_range": (-1, 1), "j_range": (-1, 1)}, "hardly depend"),
        (IdealSampler(1, rescales=True), {}, "rescales each model"),
        (SimulatedAnnealingSampler(), {"seed": 1}, "drop seed"),
        (SimulatedAnnealingSampler(), {"j_range": (1, 2)}, "j_range must be"),
    ],
)
def test_a_sampler_with_no_temperature_is_refused(sampler, options, cause):
    with pytest.raises(ValueError, match=cause):
        estimator(sampler, START, **options)


@pytest.mark.slow
def test_bmjax_s_own_annealer_can_be_the_sampler():
    free_phase = estimator(bmjax.dimod.SimulatedAnnealingSampler(), START, num_sweeps=100)
    result = bmjax.fit(KEY, START, np.eye(4), estimator=free_phase, steps=30)
    assert result.report["effective_temperature"] == pytest.approx(1, abs=0.1)
