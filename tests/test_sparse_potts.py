"""Potts models on graphs. The suites that run over `oracle.ARCHITECTURES` have one too."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import bmjax
from bmjax import graphs, kernels
from bmjax.estimators import statistics
from bmjax.machine import Group, Layout, Link, Machine, Params, split
from bmjax.machine.clamps import ClampArray
from bmjax.machine.edge_list import EdgeList

import oracle
from oracle import KEY, P_VALUE
from sweeping import run

BACK_ENDS = ["jax", kernels.back_end()]


def one_hot(values, width=3):
    return np.eye(width)[values].reshape(*np.shape(values)[:-1], -1)


def host_energy(machine, state):
    return EdgeList.of(machine).energy(state)


@pytest.mark.parametrize("field_shape", [(), (2, 4), (3,), (8, 3), (2, 4, 3), (2, 1, 3)])
def test_a_lattice_has_the_potts_energy(field_shape):
    random = np.random.default_rng(0)
    couplings, field = random.normal(size=(2, 2, 4)), random.normal(size=field_shape)
    values = random.integers(0, 3, (20, 2, 4))
    bonds = (couplings[0, 0] * (values[:, 0] == values[:, 1])).sum(1)
    bonds += (couplings[1] * (values == np.roll(values, -1, 2))).sum((1, 2))
    if field_shape[-1:] == (3,):
        by_value = field.reshape(2, 4, 3) if field_shape == (8, 3) else field
        fields = (np.eye(3)[values] * by_value).sum((1, 2, 3))
    else:
        fields = (field * (values == 0)).sum((1, 2))
    machine = bmjax.lattice((2, 4), couplings, field, categories=3)
    states = one_hot(values.reshape(20, 8))
    for energy in (bmjax.energy, oracle.energies):
        np.testing.assert_allclose(energy(machine, states), -bonds - fields, atol=1e-5)


@given(st.integers(2, 4), st.integers(0, 4), st.booleans(), st.integers(0, 2**32 - 1))
def test_edges_in_any_direction_and_repeated_give_the_potts_energy(width, hidden, blocks, seed):
    random = np.random.default_rng(seed)
    pairs = np.array([random.choice(5, 2, replace=False) for _ in range(12)])
    weights = random.normal(size=(12, width, width) if blocks else 12)
    biases, values = random.normal(size=(5, width)), random.integers(0, width, 5)
    machine = bmjax.from_edges(pairs, weights, biases, hidden=hidden, categories=width)
    first, second = values[pairs.T]
    bonds = weights[np.arange(12), first, second] if blocks else weights * (first == second)
    expected = -bonds.sum() - biases[np.arange(5), values].sum()
    assert host_energy(machine, one_hot(values, width)) == pytest.approx(expected)
    assert machine.layout.count("hidden") == hidden * width


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: bmjax.lattice((4, 4), categories=1), "categories must be .* at least 2"),
        (lambda: bmjax.lattice((4, 4), 1, np.ones(5), categories=3), r"broadcast to \(4, 4, 3\)"),
        (lambda: bmjax.lattice((3, 3), 1, np.eye(3), categories=3), "by unit or by value"),
        (lambda: bmjax.lattice((100, 100), categories=2000), f"limit of {graphs.MAX_UNITS:,}"),
        (lambda: bmjax.from_edges([[0, 2]], [1], [0, 0], categories=3), "names unit 2"),
        (lambda: bmjax.from_edges([[0, 1]], [[1, 1]], [0, 0], categories=3), r"\(1, 3, 3\)"),
        (lambda: bmjax.from_edges([[0, 1]], [1], np.eye(2), categories=3), r"\(2, 3\)"),
        (lambda: bmjax.from_edges([[0, 1]], [1], [[1], [2]], categories=3), "3 values on its last"),
        (lambda: bmjax.lattice((), categories=3), "at least one side"),
        (lambda: bmjax.from_edges([[0, 1]], [1], 0, categories=3), r"\(n, 3\)"),
        (lambda: bmjax.from_edges([[0, 1]], [1], [0, 0], hidden=2, categories=3), "none of the 2"),
    ],
)
def test_bad_arguments_are_refused_by_name(build, cause):
    with pytest.raises(ValueError, match=cause):
        build()


def of_mixed_widths():
    """Units of 3, 1, 2 and 4 values, with half of the edges that could join their entries."""
    group, link = Group("v", 10, categories=(3, 1, 2, 4)), Link("v", "v")
    unit = group.unit_table.unit
    pairs = np.argwhere(unit[:, None] < unit)[::2]
    params = Params({link.name: np.zeros(len(pairs))}, {"v": np.zeros(10)})
    machine = Machine(Layout((group,), (link,)), params, np.float32(0))
    return oracle.randomise(kernels.with_edges(machine, {link: pairs}))


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize("order", kernels.ORDERS)
def test_units_of_mixed_widths_have_the_exact_distribution(order, back_end, monkeypatch):
    monkeypatch.setenv("BMJAX_KERNEL", back_end)
    machine = of_mixed_widths()
    for clamped in ([], [1, 3, 8]):
        known = np.where(np.isin(np.arange(10), clamped), 0, np.nan)
        states = run(machine, np.ones(25), 4000, known, order).states
        assert oracle.p_value(states, machine, 1, known) > P_VALUE
        assert oracle.p_value(states, machine, 1.4, known) < P_VALUE


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize("order", kernels.ORDERS)
def test_a_lattice_too_large_for_a_matrix_is_sampled(order, back_end, monkeypatch):
    """Its free sites are far apart, and each has four neighbours with the first value."""
    monkeypatch.setenv("BMJAX_KERNEL", back_end)
    machine, known = bmjax.lattice((110, 110), 0.2, categories=3), np.zeros((110, 110, 3))
    known[..., 0], known[::2, ::2] = 1, np.nan
    start = one_hot(np.full((1, 110**2), 2))
    states = run(machine, np.ones(12 if order == "random" else 1), start, known.ravel(), order)[0]
    values = np.reshape(states, known.shape)[::2, ::2].reshape(-1, 3)
    oracle.assert_mean(values, special.softmax([0.8, 0, 0]))


def test_exact_answers_count_no_isolated_unit():
    biases = np.random.default_rng(0).normal(size=(40, 3))
    machine = bmjax.from_edges([[0, 1]], [1.5], biases, categories=3)
    known = np.full((40, 3), np.nan)
    known[0, 1], known[2], known[3, 0] = 0, [0, 1, 0], 0
    logits = np.where(known == 0, -np.inf, biases)
    pair = special.logsumexp(logits[0, :, None] + logits[1] + 1.5 * np.eye(3))
    expected = pair + special.logsumexp(logits[2:], axis=1).sum()
    assert bmjax.exact.log_partition(machine, known=known.ravel()) == pytest.approx(expected)
    means = bmjax.exact.marginals(machine, known=known.ravel()).reshape(40, 3)
    np.testing.assert_allclose(means[2:], special.softmax(logits[2:], axis=1), atol=1e-6)


def test_sample_and_complete_give_the_exact_answers():
    machine = oracle.randomise(bmjax.lattice((2, 2), categories=3))
    assert oracle.p_value(bmjax.sample(KEY, machine, 4000), machine) > P_VALUE
    known = np.array([0, 1, 0, 0, *[np.nan] * 8])
    completion = bmjax.complete(KEY, machine, known)
    states, probs = oracle.distribution(machine, 1, known)
    np.testing.assert_allclose(completion.probabilities, probs @ states, atol=1e-5)
    np.testing.assert_array_equal(completion.answer, states[probs.argmax()])


@pytest.mark.slow
def test_a_ring_too_large_to_enumerate_has_its_log_z_and_its_bonds():
    """The transfer matrix has the eigenvalue e + 2 once, and e - 1 twice."""
    ring = bmjax.lattice((40,), categories=3)
    estimate = bmjax.ais.log_partition(KEY, ring)
    expected = np.log((np.e + 2) ** 40 + 2 * (np.e - 1) ** 40)
    assert abs(estimate.value - expected) < oracle.SIGMAS * estimate.standard_error < 0.5
    energies = bmjax.energy(ring, bmjax.sample(KEY, ring, 500))
    oracle.assert_mean(energies, -40 * np.e / (np.e + 2))


@pytest.mark.slow
def test_the_default_fit_learns_a_lattice():
    truth = oracle.randomise(bmjax.lattice((2, 3), categories=3))
    rows = np.asarray(bmjax.sample(KEY, truth, 4000))
    learned = bmjax.fit(KEY, bmjax.lattice((2, 3), 0.0, categories=3), rows).machine
    assert learned.edges.keys() == truth.edges.keys()
    likelihoods = [
        -oracle.energies(machine, rows).mean() - oracle.log_partition(machine)
        for machine in (learned, truth)
    ]
    # The best fit beats the truth on its own rows, by about half the parameters over the rows.
    assert likelihoods[0] > likelihoods[1]


def test_the_pairs_of_wide_units_are_counted_on_their_edges():
    machine = bmjax.lattice((3,), categories=statistics.MIN_WIDTH_FOR_INDEXING)
    states = one_hot([[0, 0, 1], [2, 2, 2]], statistics.MIN_WIDTH_FOR_INDEXING).astype("f")
    clamp, shares = ClampArray.from_coded(states), np.float32([0.25, 0.75])
    counts = jax.jit(statistics.rao_blackwellized_statistics)(
        machine, split(machine.layout, states), clamp, shares
    )
    first, second, _ = machine.edges["visible:visible"]
    expected = shares @ (states[:, first] * states[:, second])
    np.testing.assert_allclose(counts.weights["visible:visible"], expected)


def test_a_file_needs_the_newest_format_and_no_edge_within_a_unit(tmp_path):
    machine = bmjax.lattice((3,), categories=3)
    bmjax.save(tmp_path / "potts.npz", machine)
    assert np.load(tmp_path / "potts.npz")["format_version"] == 5
    edges = machine.edges["visible:visible"]
    within_units = edges._replace(second=edges.first // 3 * 3 + (edges.first + 1) % 3)
    with pytest.raises(ValueError, match="joins a unit to itself"):
        bmjax.save(tmp_path / "bad.npz", replace(machine, edges={"visible:visible": within_units}))
