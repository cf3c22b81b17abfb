"""The probabilities of the unknown units of many rows, from annealed chains."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax import devices, kernels
from bmjax.exact.listing import can_be_listed
from bmjax.inference.conditionals import Effort, answer_stuck_rows
from bmjax.machine import Layout, Machine, scales
from bmjax.machine.clamps import ClampArray
from bmjax.machine.continuous import unit_means
from bmjax.machine.metadata import unwrap
from bmjax.sampling.chains import run_chains
from bmjax.tables.encoding import Encoding

CHAINS_AT_ONCE = 256  # A CPU runs this many in one call, whatever the rows, so it compiles once.
CYCLES_PER_MEAN = 4  # The conditional means are added up once in so many cycles.
HOTTEST = 5.0  # Annealing starts at this temperature.
# A unit is frozen if its chains' means spread by this share of the most that they could.
FROZEN_SHARE, MIN_VARIANCE = 0.6, 0.004
# Fewer chains may all miss a mode of a row with this many holes. If it has few completions, they
# are listed instead.
MIN_TELLING_CHAINS, MANY_HOLES, FEW_COMPLETIONS = 32, 5, 1024


def posterior(
    random: np.random.Generator,
    machine: Machine,
    rows: ClampArray,
    chains: int,
    cycles: int,
    effort: Effort | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The units' means (rows, observed), and the chains' last states (rows, chains, observed).

    The first half of the `cycles` cools to T = 1, and the second is averaged. Both are in the
    data's units. Cooling misweighs modes that are far apart, so with an `effort`, the rows whose
    chains are frozen in different states are worked out again.
    """
    layout, modes, count = machine.layout, machine.modes, len(rows) * chains
    machine, width = unwrap(machine)[0], rows.shape[1]
    means, squares = np.zeros((2, *rows.shape), np.float32)
    states = np.zeros((count, width), np.int8 if layout.is_discrete else np.float32)
    blocks = int(np.ceil(cycles / 2 / CYCLES_PER_MEAN))  # Each half has this many blocks of cycles.
    anneal = _of_one_length if devices.stride() else _of_any_length
    at_once = devices.chains_at_once(CHAINS_AT_ONCE, layout.state_size, count)
    # Every other chain is quenched, which finds the modes that cooling passes by.
    hottest = np.resize(np.array([HOTTEST, 1 if effort else HOTTEST], np.float32), at_once)
    for first in range(0, count, at_once):
        numbers = np.arange(first, min(first + at_once, count))
        row_of_chain, key = numbers // chains, jax.random.key(random.integers(2**31))
        clamp = rows[np.resize(row_of_chain, at_once)].padded(layout.state_size)
        ends = anneal(key, machine, clamp, hottest, blocks=blocks)
        chain_means, states[numbers] = (np.asarray(end)[: len(numbers), :width] for end in ends)
        batch_rows, starts = np.unique(row_of_chain, return_index=True)
        means[batch_rows] += np.add.reduceat(chain_means, starts) / chains
        squares[batch_rows] += np.add.reduceat(chain_means**2, starts) / chains
    by_row = states.reshape(len(rows), chains, width)
    clamp, key = rows.padded(layout.state_size), jax.random.key(random.integers(2**31))
    if effort and (stuck := np.flatnonzero(_are_stuck(layout, clamp, means, squares, chains))).size:
        for places, answers in answer_stuck_rows(
            key, machine, clamp, stuck, modes, effort, chains, max_chains=chains
        ):
            means[places], by_row[places] = (np.asarray(array)[..., :width] for array in answers)
    return scales.unstandardize(layout, means), scales.unstandardize(layout, by_row)


def _are_stuck(
    layout: Layout, clamp: ClampArray, means: np.ndarray, squares: np.ndarray, chains: int
) -> np.ndarray:
    """Which rows to work out again, from the first two moments of their chains' means."""
    max_variance = np.where(layout.is_real[: layout.observed], 1, means * (1 - means))
    is_frozen = squares - means**2 > FROZEN_SHARE * max_variance + MIN_VARIANCE
    first_entries = layout.unit_table.value[: layout.observed] == 0
    has_many_holes = (clamp.free[:, : layout.observed] & first_entries).sum(axis=1) >= MANY_HOLES
    are_too_few = (chains < MIN_TELLING_CHAINS) & has_many_holes
    return is_frozen.any(axis=1) | (are_too_few & can_be_listed(layout, clamp, FEW_COMPLETIONS))


def bin_probs(encoding: Encoding, means: np.ndarray) -> list[np.ndarray]:
    """For each unit, the probabilities (rows, bins) that its `means` stand for."""
    parts = np.split(means.clip(0, 1), np.cumsum(encoding.widths)[:-1], axis=1)
    return [np.hstack([1 - probs, probs]) if probs.shape[1] == 1 else probs for probs in parts]


def _anneal_and_average(
    key: Array, machine: Machine, clamp: ClampArray, hottest: Array, *, blocks: int
) -> tuple[Array, Array]:
    """Anneal to T = 1 in `blocks` blocks, then average the conditional means over as many more."""
    layout, plan = machine.layout, kernels.prepare(machine)

    def run_block(number: Array, states: Array) -> Array:
        cycle = CYCLES_PER_MEAN * number + jnp.arange(CYCLES_PER_MEAN)
        cooling = hottest[:, None] ** jnp.maximum(0, 1 - cycle / (CYCLES_PER_MEAN * blocks - 1))
        temperatures = jnp.where(cycle, cooling, 1e9).astype(jnp.float32)  # a random start
        return run_chains(jax.random.fold_in(key, number), plan, states, clamp, temperatures)

    def add_block_means(number: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        states = run_block(number, carry[1])
        means = unit_means(machine, states, clamp, held=layout.names("hidden"))
        return carry[0] + means / blocks, states

    first_values = jnp.broadcast_to(layout.unit_table.value == 0, clamp.shape).astype(jnp.float32)
    states = lax.fori_loop(0, blocks, run_block, first_values)
    return lax.fori_loop(blocks, 2 * blocks, add_block_means, (0 * states, states))


# An accelerator needs the loops' lengths, and a CPU is better off compiling once for all.
_of_any_length = jax.jit(_anneal_and_average)
_of_one_length = devices.program(_anneal_and_average)
