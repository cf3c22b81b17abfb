import dimod
import networkx
import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bmjax
from bmjax.dimod import from_bqm, to_bqm

import oracle

LABELS = ["a", (0, 1, "x"), 7, "7", -2.5, np.int64(3)]


@pytest.mark.parametrize("name", ["completion", "masked", "sparse"])
@pytest.mark.parametrize(("vartype", "off"), [("SPIN", -1), ("BINARY", 0)])
def test_a_dimod_model_has_the_machine_s_energies_and_only_its_links(name, vartype, off):
    machine = oracle.example(name)
    bqm, states = to_bqm(machine, vartype, temperature=0.5), oracle.states(machine)
    energies = bqm.energies((np.where(states, 1, off), range(states.shape[1])))
    np.testing.assert_allclose(energies, oracle.energies(machine, states) / 2, atol=1e-5)
    assert 2 * bqm.num_interactions == np.count_nonzero(oracle.dense(machine)[0])


@given(st.integers(0, 2**31), st.lists(st.sampled_from(LABELS), max_size=5))
def test_a_dimod_model_comes_back_from_a_saved_machine(tmp_path, seed, hidden):
    bqm = dimod.generators.uniform(networkx.cycle_graph(LABELS), "SPIN", -1, 1, seed=seed)
    bqm.set_quadratic("a", 7, 0)  # A link whose weight is 0 is still a link.
    bmjax.save(tmp_path / "model.npz", from_bqm(bqm, hidden=hidden))
    machine = bmjax.load(tmp_path / "model.npz")
    assert set(machine.nodes[machine.layout.observed :]) == set(hidden)
    assert to_bqm(machine).is_almost_equal(bqm, places=12)
    assert to_bqm(machine).num_interactions == 7


def test_hidden_nodes_keep_their_weights_and_columns_are_matched_by_label():
    graph = networkx.Graph([("b", "a", {"weight": 2}), ("b", "c", {"weight": -1})])
    graph.nodes["c"]["bias"] = 0.5
    machine = bmjax.from_networkx(graph, hidden=["b"])
    assert machine.nodes == ("a", "c", "b")
    assert to_bqm(machine, "BINARY") == dimod.BQM(
        {"c": -0.5}, {("a", "b"): -2, ("b", "c"): 1}, 0, "BINARY"
    )
    rows = bmjax.encode(machine, pandas.DataFrame({"c": [1], "a": [0]}))
    assert rows.tolist() == [[0, 1]]


def test_fit_matches_columns_to_nodes_that_count_from_zero():
    start = bmjax.from_networkx(networkx.path_graph(3), hidden=[2], key=oracle.KEY)
    frame = pandas.DataFrame({1: [0, 0, 0, 1], 0: [1, 1, 1, 0]})
    by_label, in_order = (
        bmjax.fit(oracle.KEY, start, rows, steps=0).machine
        for rows in (frame, frame[[0, 1]].to_numpy())
    )
    assert to_bqm(by_label) == to_bqm(in_order)
    assert to_bqm(by_label).linear[0] < 0 < to_bqm(by_label).linear[1]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: bmjax.from_networkx(networkx.path_graph(3), hidden=[5]), "names 5"),
        (lambda: bmjax.from_networkx(networkx.path_graph(3), hidden=2), "list of nodes"),
        (lambda: bmjax.from_networkx(networkx.path_graph(2), hidden=[0, 1]), "none of the 2"),
        (lambda: to_bqm(oracle.example("categorical")), "binary units"),
        (lambda: to_bqm(oracle.example("sparse"), "INTEGER"), "vartype"),
        (lambda: from_bqm({(0, 1): 1}), "BinaryQuadraticModel"),
    ],
)
def test_a_mistake_is_refused_by_name(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
