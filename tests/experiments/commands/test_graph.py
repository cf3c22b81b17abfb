from pathlib import Path

import numpy as np
import pytest

import bmjax
from bmjax.dimod import to_bqm

from runs import QUIET

JOB = "train", "dataset=file", "dataset.train=rows.csv", "architecture=graph"
JOB += "architecture.edges=edges.txt", "hydra.run.dir=run", *QUIET


@pytest.fixture
def files(command):
    """Columns q9 and q1 are opposite, and meet only through the node `hub`."""
    Path("edges.txt").write_text("q1 hub\nhub q9\nq9 q5\nq9 hub\n")
    Path("rows.csv").write_text("q9,q5,q1\n" + "1,0,0\n1,1,0\n0,0,1\n0,1,1\n" * 3)


@pytest.mark.slow
def test_a_run_learns_on_an_edge_list_within_ranges_and_keeps_the_labels(command, files):
    bounded = "learning.coupling_range=[-0.75,0.75]", "learning.steps=600", "replicas=2"
    outcome = command(*JOB, *bounded)
    assert outcome.status == 0, outcome.err
    machine = bmjax.load("run/replicas/001/model.npz")
    assert machine.nodes == ("q9", "q5", "q1", "hub")
    couplings = to_bqm(machine).quadratic
    assert len(couplings) == 3
    assert couplings["q1", "hub"] * couplings["hub", "q9"] == pytest.approx(-(0.75**2), rel=1e-3)
    assert np.abs(list(couplings.values())).max() <= 0.75


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ("architecture.hidden=[q2]", "names 'q2', which"),
        ("architecture.hidden=[q5]", "'q5' is hidden, repeated or not among them"),
        ("architecture.hidden=[q5,hub]", "2 nodes that are not hidden, but the data has 3"),
    ],
)
def test_a_graph_that_does_not_fit_the_data_is_refused(command, files, key, cause):
    command(*JOB, key).assert_refused(cause)
