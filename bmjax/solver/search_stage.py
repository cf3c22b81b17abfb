"""One stage of a search: many Metropolis cycles at one temperature, as fast as they can be made.

This is a heuristic and not a sampler. A chain draws one pool of noise for the whole stage, and
every cycle reads it from another place. Small whole weights are added up in 16 bits.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax import devices
from bmjax.kernels.reference import dense_sweep, sparse_sweep
from bmjax.kernels.reference.sparse_sweep import Weighted, rows_at
from bmjax.kernels.reference.tiling import Tiling, tiling
from bmjax.machine import Machine, matmul
from bmjax.randomness import PHILOX, fast_key, uniform
from bmjax.solver.landscape import Landscape

POOL = 4096  # places that a cycle's noise may start from
# From these shares of all possible edges, matrix products beat tables in 16 and in 32 bits.
DENSE_FROM = {np.int16: 1 / 5, np.float32: 1 / 10}
FEWEST_DENSE = 128
# 16 bits gain nothing unless the chains fill vectors of this many, and LLVM may then abort while it
# vectorises along the units. The same whole numbers in float32 give the same states.
LANES = 16
# Some ties are left as they are, or the walls between domains would march in step for ever.
TIES_LEFT = 1 / 16


class Tables(NamedTuple):
    """A problem as a stage reads it. Energies here are in units of `scale`."""

    scale: Any
    biases: Any  # (slots,)
    slots: Any  # (units,)
    bands: list[Weighted] | None
    matrix: Any  # the upper triangle, if there are no bands


class Chains(NamedTuple):
    states: Any  # (chains, slots), int8
    best: Any  # each chain's lowest state at the end of a stage
    lowest: Any  # (chains,)


def tables(machine: Machine, landscape: Landscape) -> Tables:
    first, second, weights, biases = landscape
    scale, kind = _units(landscape)
    size = len(biases)
    weights, biases = (_in_kind(values / scale, kind) for values in (weights, biases))
    if size >= FEWEST_DENSE and 2 * len(weights) >= DENSE_FROM[kind] * size**2:
        matrix = np.zeros((size, size), np.float32)
        matrix[np.minimum(first, second), np.maximum(first, second)] = weights
        slots = np.arange(size, dtype=np.int32)
        return Tables(np.float32(scale), biases.astype(np.float32), slots, None, matrix)
    plan = _own_tiling(machine, len(weights)) or tiling(first, second, size)
    padded, laid = np.append(weights, kind(0)), np.zeros(len(plan.units), kind)
    laid[plan.slots] = biases
    bands = [Weighted(band.neighbours, padded[band.edges]) for band in plan.bands]
    return Tables(np.float32(scale), laid, plan.slots, bands, None)


def _own_tiling(machine: Machine, edges: int) -> Tiling | None:
    """The machine's tiling, if it is of the very edges that the landscape has."""
    own = list(machine.edges.values())
    whole = len(machine.layout.groups) == len(own) == 1 and len(own[0].first) == edges
    return jax.device_get(own[0].plan) if whole else None


def _units(landscape: Landscape) -> tuple[float, Any]:
    """A unit of energy, and 16-bit integers if every gap is a small multiple of it."""
    sizes = np.abs(np.concatenate([landscape.weights, landscape.biases]))
    sizes = sizes[sizes > 1e-6 * sizes.max()] if sizes.any() else np.ones(1)
    reach = landscape.reach
    for scale in (sizes.min(), sizes.min() / 2, 1.0):
        multiples = np.concatenate([landscape.weights, landscape.biases]) / scale
        if 0.5 < reach / scale < 2**15 - 1 and np.allclose(multiples, multiples.round(), 1e-6, 0):
            return float(scale), np.int16
    return 2 ** float(np.floor(np.log2(sizes.max()))), np.float32  # dividing by it rounds nothing


def _in_kind(values: np.ndarray, kind: type) -> np.ndarray:
    return (values.round() if kind is np.int16 else values).astype(kind)


def cost(tables: Tables) -> float:
    """Roughly the nanoseconds that a cycle of one chain takes on one core of a CPU."""
    if tables.bands is None:
        return len(tables.biases) * (4 + len(tables.biases) / 40)
    return (sum(band.weights.nbytes for band in tables.bands) + 4 * tables.biases.nbytes) / 40


@devices.program
def stage(
    seed: Array, number: Array, tables: Tables, chains: Chains, temperature: Array, cycles: Array
) -> Chains:
    """Stage `number` of the search that `seed`, two words, names."""
    key = jax.random.fold_in(fast_key(jax.random.wrap_key_data(seed, impl=PHILOX)), number)
    keys = jax.random.split(key, len(chains.states) + 1)
    starts = (jax.random.bits(keys[0], (POOL,), jnp.uint32) % POOL).astype(jnp.int32)
    run = devices.sharded(_stage, (0, 0, None, None, None, None))
    return devices.joined(run(keys[1:], chains, tables, starts, temperature / tables.scale, cycles))


def _stage(
    keys: Array, chains: Chains, tables: Tables, starts: Array, temperature: Array, cycles: Array
) -> Chains:
    whole = tables.biases.dtype == jnp.int16
    if whole and len(keys) % LANES:
        bands = [band._replace(weights=jnp.float32(band.weights)) for band in tables.bands or []]
        tables = tables._replace(biases=jnp.float32(tables.biases), bands=bands)
    kind, biases = tables.biases.dtype, tables.biases[:, None]
    rows = max(b.weights.shape[2] for b in tables.bands) if tables.bands else len(biases)
    bits = jax.vmap(lambda key: jax.random.bits(key, (POOL + rows,), jnp.uint32), out_axes=1)(keys)
    chance = uniform(bits)
    # A unit flips if that raises the energy by less than its allowance.
    pool = jnp.where(chance < 1 - TIES_LEFT, 1e-30 - temperature * jnp.log(chance), -1e-30)
    if whole:
        pool = jnp.minimum(jnp.ceil(pool), 2**15 - 1).astype(kind)
    blocks = None if tables.bands else dense_sweep.cut(tables.matrix)

    def cycle(number: Array, states: Array) -> Array:
        start = starts[number % POOL]
        if blocks is not None:
            allowed = rows_at(pool, start, states)
            thresholds = jnp.where(states == 1, allowed, -allowed)
            return dense_sweep.sweep(blocks, states, biases, thresholds)

        def decide(slot: Array, sums: Array, old: Array) -> Array:
            gaps = sums + rows_at(biases, slot, sums)
            allowed = rows_at(pool, (start + slot) & (POOL - 1), sums)
            return jnp.where(old == 1, gaps >= allowed, -gaps < allowed)

        return sparse_sweep.sweep(tables.bands or [], states, decide)

    states = lax.fori_loop(0, cycles, cycle, chains.states.T.astype(kind))
    if tables.bands:
        halves = sparse_sweep.sums(tables.bands, states).astype(jnp.float32) / 2
    else:
        halves = matmul(tables.matrix, states)
    terms = states * (halves + biases)
    energies, states = -terms.sum(axis=0), states.T.astype(jnp.int8)
    better = energies <= chains.lowest
    best = jnp.where(better[:, None], states, chains.best)
    return Chains(states, best, jnp.minimum(energies, chains.lowest))
