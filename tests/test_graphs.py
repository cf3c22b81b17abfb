import jax
import networkx
import numpy as np
import pytest
from scipy import sparse

import bmjax
from bmjax import graphs

import oracle


def test_a_lattice_has_the_ising_energy():
    random = np.random.default_rng(0)
    couplings, fields = random.normal(size=(2, 3, 4)), random.normal(size=(3, 4))
    spins = random.choice([-1, 1], (3, 4))
    for periodic in (True, False):
        bonds = couplings * spins * [np.roll(spins, -1, 0), np.roll(spins, -1, 1)]
        total = bonds.sum() if periodic else bonds[0, :-1].sum() + bonds[1, :, :-1].sum()
        machine = bmjax.lattice([3, 4], couplings, fields, periodic=periodic)
        energy = oracle.energies(machine, spins.ravel() > 0)
        assert energy == pytest.approx(-total - (fields * spins).sum(), abs=1e-4)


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
        (lambda: bmjax.from_networkx(networkx.DiGraph([(0, 1)])), "undirected"),
        (lambda: bmjax.lattice([10**6, 10**6]), f"limit of {graphs.MAX_UNITS:,}"),
    ],
)
def test_a_bad_graph_is_refused_by_name(build, cause):
    with pytest.raises(ValueError, match=cause):
        build()


@pytest.mark.parametrize("categories", [None, 3])
def test_a_lattice_under_vmap_and_jit_gives_what_a_loop_gives(categories):
    def measure(coupling, field):
        machine = bmjax.lattice((3, 3, 3), coupling, field, categories=categories)
        annealed = bmjax.anneal(oracle.KEY, machine, np.geomspace(3, 1, 10), chains=64)
        tempered = bmjax.temper(oracle.KEY, machine, [3, 2, 1], cycles=10, chains=8)
        return annealed.states, tempered.rung_states, bmjax.energy(machine, annealed.states)

    random = np.random.default_rng(0)
    signs = random.choice([-1, 1], (3, 3, 3, 3))
    couplings = np.float32([signs, np.full(signs.shape, 0.3), random.normal(size=signs.shape)])
    fields = np.float32([0, 0.1, -0.7])
    looped = zip(*map(measure, couplings, fields), strict=True)
    for batched, expected in zip(
        jax.jit(jax.vmap(measure))(couplings, fields), looped, strict=True
    ):
        np.testing.assert_allclose(batched, expected, atol=1e-4)
