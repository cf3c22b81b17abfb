import pickle

import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import bmjax
from bmjax.kernels import reference
from bmjax.machine import Group

import oracle
from oracle import KEY


def tiling(first, second, size, widths=()):
    return reference.prepare_graph(first, second, Group("v", size, categories=widths))


@given(st.integers(1, 80), st.integers(0, 2**32 - 1), st.sampled_from([4, 0.5]))
def test_a_tiling_holds_every_edge_twice_and_none_within_a_tile(size, seed, power):
    random = np.random.default_rng(seed)
    popularity = random.random(size) ** power
    first, second = np.nonzero(
        np.triu(random.random((size, size)) < np.add.outer(popularity, popularity), 1)
    )
    plan, start, listed_edges = tiling(first, second, size), 0, []
    assert (plan.units[plan.slots] == np.arange(size)).all()
    for neighbours, edges in plan.bands:
        rows = edges.shape[2]
        for tile, k, row in np.argwhere(edges < len(first)):
            first_slot, other = start + tile * rows, neighbours[tile, k, row]
            assert not first_slot <= other < first_slot + rows
            listed_edges.append(
                (edges[tile, k, row], *sorted(plan.units[[first_slot + row, other]]))
            )
        start += len(edges) * rows
    assert sorted(listed_edges) == sorted([*zip(range(len(first)), first, second, strict=True)] * 2)


@given(st.lists(st.integers(1, 4), min_size=1, max_size=30), st.integers(0, 2**32 - 1))
def test_a_tile_holds_whole_categorical_units_by_value_and_no_two_that_are_linked(widths, seed):
    table, size = Group("v", sum(widths), categories=widths).unit_table, sum(widths)
    is_chosen = np.random.default_rng(seed).random((size, size)) < 0.1
    first, second = np.nonzero(is_chosen & (table.unit[:, None] < table.unit))
    plan = tiling(first, second, size, widths)
    lengths = np.concatenate([[band.edges.shape[2]] * len(band.edges) for band in plan.bands])
    tile = np.repeat(np.arange(len(lengths)), lengths)[plan.slots]
    assert (tile[first] != tile[second]).all()
    first_entries = table.indices[table.unit, 0]
    assert (tile == tile[first_entries]).all()
    offsets = plan.slots - plan.slots[first_entries]
    assert (offsets == table.value * lengths[tile] // max(widths)).all()
    assert sum((band.edges < len(first)).sum() for band in plan.bands) == 2 * len(first)


def test_a_graph_takes_few_tiles_and_one_of_many_colours_few_loops():
    size, uniform = 600, np.random.default_rng(0).random((600, 600))
    sparse, dense = (tiling(*np.nonzero(np.triu(uniform < p, 1)), size) for p in (0.06, 0.6))
    assert len(sparse.units) == size
    assert sum(len(band.edges) for band in sparse.bands) <= 16
    assert len(dense.bands) <= 6
    assert len(dense.units) < 1.5 * size


def test_a_hub_does_not_widen_the_other_units_tables():
    size = 20_000
    plan = tiling(np.zeros(size - 1, int), np.arange(1, size), size)
    assert sum(band.edges.size for band in plan.bands) < 3 * size


def test_a_graph_is_coloured_once_and_another_of_its_shape_compiles_nothing(monkeypatch):
    ring = np.stack([np.arange(6), np.arange(1, 7) % 6], axis=1)
    machines = [bmjax.from_edges(pairs, np.ones(6), np.zeros(6)) for pairs in (ring, ring * 5 % 6)]
    monkeypatch.delattr(reference, "prepare_graph")
    traces = []

    @jax.jit
    def run_cycle(machine):
        traces.append(machine)
        return bmjax.cycle(KEY, machine, np.ones(6), 0.0)

    assert all(run_cycle(machine).all() for machine in machines)
    assert len(traces) == 1


def test_a_plan_is_found_under_its_released_names():
    machine = oracle.example("sparse")
    stored = pickle.dumps(jax.device_get(machine), protocol=0)
    for now, released in (
        (b"bmjax.machine.sparse", b"bmjax.sparse"),
        (b"bmjax.kernels.reference.tiling", b"bmjax.tiling"),
    ):
        assert now in stored
        stored = stored.replace(now, released)
    assert jax.tree.structure(pickle.loads(stored)) == jax.tree.structure(machine)
