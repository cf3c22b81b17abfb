import unittest

import dimod
import dimod.testing
import numpy as np
import pytest
from scipy import special, stats

from bmjax.dimod import SimulatedAnnealingSampler

from oracle import P_VALUE

LINEAR, QUADRATIC = {"a": 0.5, (1, 2): -1, 7: 0}, {("a", 7): 1, (7, (1, 2)): -0.5, ("a", (1, 2)): 1}
sample = SimulatedAnnealingSampler().sample


@dimod.testing.load_sampler_bqm_tests(SimulatedAnnealingSampler)
class TestDimodsOwn(unittest.TestCase):
    def test_the_interface(self):
        dimod.testing.assert_sampler_api(SimulatedAnnealingSampler())


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_beta_is_that_of_the_model_s_own_energy(vartype):
    bqm = dimod.BQM(LINEAR, QUADRATIC, 2, vartype)
    found = sample(bqm, num_reads=4000, num_sweeps=50, beta_range=[0.7, 0.7], seed=1).aggregate()
    expected = 4000 * special.softmax(-0.7 * found.record.energy)
    assert len(found) == 8
    assert stats.chisquare(found.record.num_occurrences, expected).pvalue > P_VALUE


def test_initial_states_and_seeds_are_followed():
    bqm, start = dimod.BQM(LINEAR, QUADRATIC, 0, "BINARY"), {7: 1, "a": 0, (1, 2): 1}
    assert sample(bqm, initial_states=start, num_sweeps=0).first.sample == start
    options = {
        "num_reads": 4000,
        "num_sweeps": 50,
        "beta_range": [0, 1],
        "beta_schedule_type": "linear",
    }
    first, again, other = (sample(bqm, seed=seed, **options).record.sample for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    "options",
    [{"beta_range": [0, 1]}, {"beta_schedule_type": "cubic"}, {"num_sweeps": -1}, {"seed": -1}],
)
def test_a_bad_argument_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        sample(dimod.BQM(LINEAR, QUADRATIC, 0, "SPIN"), **options)
