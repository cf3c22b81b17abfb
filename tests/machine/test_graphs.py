import jax
import networkx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import bmjax
from bmjax.machine import graphs
from bmjax.machine.tiling import tiling

import oracle
from oracle import KEY, P_VALUE


def with_hubs(units):
    """A ring with chords, one unit linked to all, and one to a tenth."""
    graph = networkx.circulant_graph(units, [1, 2])
    graph.add_edges_from((0, other) for other in range(1, units))
    graph.add_edges_from((5, other) for other in range(9, units, 10))
    return oracle.randomised(bmjax.from_networkx(graph), scale=0.3)


@given(st.integers(1, 80), st.integers(0, 2**32 - 1))
def test_a_tiling_holds_every_edge_twice_and_none_within_a_tile(size, seed):
    random = np.random.default_rng(seed)
    pull = random.random(size) ** 4
    first, second = np.nonzero(np.triu(random.random((size, size)) < np.add.outer(pull, pull), 1))
    plan, start, found = tiling(first, second, size), 0, []
    assert (plan.units[plan.slots] == np.arange(size)).all()
    for neighbours, edges in plan.bands:
        rows = edges.shape[2]
        for tile, k, row in np.argwhere(edges < len(first)):
            low, other = start + tile * rows, neighbours[tile, k, row]
            assert not low <= other < low + rows
            found.append((edges[tile, k, row], *sorted(plan.units[[low + row, other]])))
        start += len(edges) * rows
    assert sorted(found) == sorted([*zip(range(len(first)), first, second, strict=True)] * 2)


def test_the_tiles_of_a_random_graph_are_nearly_full():
    size = 600
    first, second = np.nonzero(np.triu(np.random.default_rng(0).random((size, size)) < 0.06, 1))
    assert len(tiling(first, second, size).units) < 1.05 * size


def test_a_hub_does_not_widen_the_other_units_tables():
    size = 20_000
    plan = tiling(np.zeros(size - 1, int), np.arange(1, size), size)
    assert sum(band.edges.size for band in plan.bands) < 3 * size


@pytest.mark.parametrize("update", ["gibbs", "metropolis"])
def test_a_large_graph_with_hubs_has_the_exact_distribution(update):
    """Units 0 and 150, or 2 and 152, would draw on one word if the tiles were in order."""
    machine, known = with_hubs(300), np.arange(300) % 2.0
    known[[0, 1, 2, 5, 9, 150, 152]] = np.nan
    states = bmjax.anneal(KEY, machine, np.ones(20), chains=2048, known=known, update=update).states
    assert oracle.p_value(states, machine, 1, known) > P_VALUE


def test_a_lattice_has_the_ising_energy():
    random = np.random.default_rng(0)
    couplings, fields = random.normal(size=(2, 3, 4)), random.normal(size=(3, 4))
    spins = random.choice([-1, 1], (3, 4))
    for periodic in (True, False):
        bonds = couplings * spins * [np.roll(spins, -1, 0), np.roll(spins, -1, 1)]
        total = bonds.sum() if periodic else bonds[0, :-1].sum() + bonds[1, :, :-1].sum()
        machine = bmjax.lattice([3, 4], couplings, fields, periodic=periodic)
        found = oracle.energies(machine, spins.ravel() > 0)
        assert found == pytest.approx(-total - (fields * spins).sum(), abs=1e-4)


def test_every_way_in_gives_the_same_machine():
    weights, biases = oracle.dense(oracle.example("sparse"))
    graph = networkx.from_numpy_array(weights)
    networkx.set_node_attributes(graph, dict(enumerate(biases)), "bias")
    pairs = np.argwhere(weights)  # both ways round, so each edge is repeated
    for machine in (
        bmjax.from_scipy(sparse.coo_array(weights), biases),
        bmjax.from_networkx(graph),
        bmjax.from_edges(pairs, weights[*pairs.T] / 2, biases),
        bmjax.from_edges(*bmjax.to_edges(bmjax.from_dense(weights, biases))),
    ):
        jax.tree.map(np.testing.assert_allclose, oracle.dense(machine), [weights, biases])


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: bmjax.from_edges([[0, 2]], [1], [0, 0]), "names unit 2"),
        (lambda: bmjax.from_edges([[1, 1]], [1], [0, 0]), "to itself"),
        (lambda: bmjax.from_edges([[0, 1]], [np.inf], [0, 0]), "finite"),
        (lambda: bmjax.from_edges([[0, 1]], [1, 2], [0, 0]), r"shape \(1,\)"),
        (lambda: bmjax.from_scipy(sparse.eye_array(3, k=1)), "symmetric"),
        (
            lambda: bmjax.from_scipy(sparse.coo_array([[0, 1e7, 0], [1e7, 0, 0], [0, 5, 0]])),
            r"symmetric, but \[1, 2\] is 0 and \[2, 1\] is 5",
        ),
        (lambda: bmjax.from_networkx(networkx.DiGraph([(0, 1)])), "undirected"),
        (lambda: bmjax.lattice([10**6, 10**6]), f"limit of {graphs.MOST_UNITS:,}"),
    ],
)
def test_a_bad_graph_is_refused_by_name(build, cause):
    with pytest.raises(ValueError, match=cause):
        build()
