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

CHAINS_AT_ONCE, CYCLES_PER_MEAN, HOTTEST = 256, 4, 5.0
# A unit is frozen if its chains' means spread by this share of the most that they could.
FROZEN_SHARE, MIN_VARIANCE = 0.6, 0.004
# Fewer chains may all miss a mode of a row with this many holes, so it is enumerated if quick.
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
    machine, (means, squares) = unwrap(machine)[0], np.zeros((2, *rows.shape), np.float32)
    states = np.zeros((count, rows.shape[1]), np.int8 if layout.is_discrete else np.float32)
    blocks = -(-cycles // (2 * CYCLES_PER_MEAN))  # in each half
    anneal = _of_one_length if devices.stride() else _of_any_length
    at_once = devices.chains_at_once(CHAINS_AT_ONCE, machine.layout.state_size, count)
    for first in range(0, count, at_once):
        chain_numbers = np.arange(first, min(first + at_once, count))
        clamp = rows[np.resize(chain_numbers, at_once) // chains].padded(machine.layout.state_size)
        # Every other chain is quenched, which finds the modes that cooling passes by.
        hottest = np.where((np.arange(at_once) % 2 == 1) & bool(effort), 1, HOTTEST).astype(
            np.float32
        )
        ends = anneal(
            jax.random.key(random.integers(2**31)), machine, clamp, hottest, blocks=blocks
        )
        mean, states[chain_numbers] = (
            np.asarray(array)[: len(chain_numbers), : rows.shape[1]] for array in ends
        )
        starts = np.flatnonzero(np.diff(chain_numbers // chains, prepend=-1))
        means[chain_numbers[starts] // chains] += np.add.reduceat(mean, starts) / chains
        squares[chain_numbers[starts] // chains] += np.add.reduceat(mean**2, starts) / chains
    by_row = states.reshape(len(rows), chains, rows.shape[1])
    clamp, key = rows.padded(layout.state_size), jax.random.key(random.integers(2**31))
    if effort and (stuck := np.flatnonzero(_are_stuck(layout, clamp, means, squares, chains))).size:
        for places, answers in answer_stuck_rows(
            key, machine, clamp, stuck, modes, effort, chains, max_chains=chains
        ):
            means[places], by_row[places] = (np.asarray(x)[..., : rows.shape[1]] for x in answers)
    return scales.unstandardize(layout, means, float), scales.unstandardize(layout, by_row, float)


def _are_stuck(
    layout: Layout, clamp: ClampArray, means: np.ndarray, squares: np.ndarray, chains: int
) -> np.ndarray:
    """From the mean and the mean square, over each row's chains, of their own means."""
    max_variance = np.where(layout.is_real[: layout.observed], 1, means * (1 - means))
    is_frozen = squares - means**2 > FROZEN_SHARE * max_variance + MIN_VARIANCE
    first_entries = layout.unit_table.value[: layout.observed] == 0
    has_many_holes = (clamp.free[:, : layout.observed] & first_entries).sum(axis=1) >= MANY_HOLES
    is_doubtful = (
        has_many_holes
        & (chains < MIN_TELLING_CHAINS)
        & can_be_listed(layout, clamp, FEW_COMPLETIONS)
    )
    return is_frozen.any(axis=1) | is_doubtful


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
