"""Metropolis cycles for a search, which trade exactness for speed.

A chain draws one pool of noise for each temperature, and every cycle reads it from another
offset. Small whole weights are added up in 16 bits.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax.kernels.reference import dense_sweep, sparse_sweep
from bmjax.kernels.reference.sparse_sweep import Weighted, rows_at
from bmjax.kernels.reference.tiling import Tiling, tiling
from bmjax.kernels.types import Cost, Plan
from bmjax.machine import Group, Layout, Machine, blank, matmul
from bmjax.machine.edge_list import EdgeList
from bmjax.randomness import uniform

POOL = 4096  # offsets that a cycle's noise may start from
OFFSETS = np.random.default_rng(0).permutation(POOL).astype(np.int32)
# From these fractions of all possible edges, matrix products beat tables in 16 and in 32 bits.
DENSE_FROM = {np.int16: 1 / 5, np.float32: 1 / 10}
FEWEST_DENSE = 128
# 16 bits gain nothing unless the chains fill vectors of this many, and LLVM may then abort while it
# vectorises along the units. The same whole numbers in float32 give the same states.
LANES = 16
# Some ties are left as they are, or the walls between domains would march in step for ever.
TIES_LEFT = 1 / 16


class Tables(NamedTuple):
    """Weights and biases in multiples of `scale`. `units` and `slots` are as in a `Tiling`."""

    scale: Any
    biases: Any  # (slots,)
    units: Any
    slots: Any
    bands: list[Weighted] | None
    matrix: Any  # the upper triangle, if there are no bands


def prepare(machine: Machine) -> tuple[Plan, Cost]:
    tables, cost = _tables(machine)
    # The tables hold the weights. Without their edges, machines with like tables compile once.
    bare = blank(Layout((Group("visible", machine.layout.state_size),), ()))
    return Plan(replace(bare, offset=machine.offset), tables, "search"), cost


def _tables(machine: Machine) -> tuple[Tables, Cost]:
    first, second, weights, biases = graph = EdgeList.of(machine)
    (scale, dtype), size = _scale(graph), len(biases)
    weights, biases = (_converted(values / scale, dtype) for values in (weights, biases))
    if size >= FEWEST_DENSE and 2 * len(weights) >= DENSE_FROM[dtype] * size**2:
        matrix, units = np.zeros((size, size), np.float32), np.arange(size, dtype=np.int32)
        matrix[np.minimum(first, second), np.maximum(first, second)] = weights
        tables = Tables(np.float32(scale), np.float32(biases), units, units, None, matrix)
        return tables, Cost("dense", size * (4 + size / 40), size + POOL)
    tiles = _reusable_tiling(machine, len(weights)) or tiling(first, second, size)
    padded, by_slot = np.append(weights, dtype(0)), np.zeros(len(tiles.units), dtype)
    by_slot[tiles.slots] = biases
    bands = [Weighted(band.neighbours, padded[band.edges]) for band in tiles.bands]
    nanoseconds = (sum(band.weights.nbytes for band in bands) + 4 * by_slot.nbytes) / 40
    tables = Tables(np.float32(scale), by_slot, tiles.units, tiles.slots, bands, None)
    return tables, Cost("sparse", nanoseconds, len(by_slot) + POOL)


def _reusable_tiling(machine: Machine, count: int) -> Tiling | None:
    """The machine's tiling, if it covers all units and has just the `count` edges that weigh."""
    edges = list(machine.edges.values())
    whole = len(machine.layout.groups) == len(edges) == 1 and len(edges[0].first) == count
    return jax.device_get(edges[0].plan) if whole else None


def _scale(graph: EdgeList) -> tuple[float, Any]:
    """A unit of energy, and 16-bit integers if every gap is a small multiple of it."""
    values, reach = np.concatenate([graph.weights, graph.biases]), graph.reach
    sizes = np.abs(values)
    sizes = sizes[sizes > 1e-6 * sizes.max()] if sizes.any() else np.ones(1)
    for scale in (sizes.min(), sizes.min() / 2, 1.0):
        multiples = values / scale
        if 0.5 < reach / scale < 2**15 - 1 and np.allclose(multiples, multiples.round(), 1e-6, 0):
            return float(scale), np.int16
    return 2 ** float(np.floor(np.log2(sizes.max()))), np.float32  # dividing by it rounds nothing


def _converted(values: np.ndarray, dtype: type) -> np.ndarray:
    return (values.round() if dtype is np.int16 else values).astype(dtype)


def stage(
    plan: Plan, keys: Array, cycles: Array | None, states: Array, temperature: Array, number: Array
) -> tuple[Array, Array]:
    """The states after `cycles` at one temperature, and their energies."""
    tables: Tables = plan.tables
    whole = tables.biases.dtype == jnp.int16
    if whole and len(keys) % LANES:
        bands = [band._replace(weights=jnp.float32(band.weights)) for band in tables.bands or []]
        tables = tables._replace(biases=jnp.float32(tables.biases), bands=bands)
    dtype, biases = tables.biases.dtype, tables.biases[:, None]
    rows = max(b.weights.shape[2] for b in tables.bands) if tables.bands else len(biases)
    keys = jax.vmap(jax.random.fold_in, (0, None))(keys, number)
    bits = jax.vmap(lambda key: jax.random.bits(key, (POOL + rows,), jnp.uint32), out_axes=1)(keys)
    # A unit flips if that raises the energy by less than its allowance.
    u = uniform(bits)
    pool = jnp.where(u < 1 - TIES_LEFT, 1e-30 - temperature / tables.scale * jnp.log(u), -1e-30)
    if whole:
        pool = jnp.minimum(jnp.ceil(pool), 2**15 - 1).astype(dtype)
    blocks = None if tables.bands else dense_sweep.cut(tables.matrix)

    def cycle(number: Array, states: Array) -> Array:
        offset = jnp.asarray(OFFSETS)[number % POOL]
        if blocks is not None:
            allowed = rows_at(pool, offset, states)
            thresholds = jnp.where(states == 1, allowed, -allowed)
            return dense_sweep.sweep(blocks, states, biases, thresholds)

        def decide(slot: Array, sums: Array, old: Array) -> Array:
            gaps = sums + rows_at(biases, slot, sums)
            allowed = rows_at(pool, (offset + slot) & (POOL - 1), sums)
            return jnp.where(old == 1, gaps >= allowed, -gaps < allowed)

        return sparse_sweep.sweep(tables.bands or [], states, decide)

    states = states.T.astype(dtype)[tables.units]
    states = lax.fori_loop(0, 1 if cycles is None else cycles, cycle, states)
    if tables.bands:
        halves = sparse_sweep.sums(tables.bands, states).astype(jnp.float32) / 2
    else:
        halves = matmul(tables.matrix, states)
    energies = plan.machine.offset - tables.scale * jnp.sum(states * (halves + biases), axis=0)
    return states[tables.slots].T.astype(jnp.float32), energies
