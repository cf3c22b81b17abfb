"""Gibbs updates that choose one value of a unit, by softmax. Arrays are (entries, chains).

The same update moves the one active unit of a one-hot code of binary units. Single flips would
have to pass through a state that the data never shows. Where a code has no unit on, or several,
it is left alone, so the move is Gibbs sampling within a set of states and keeps the equilibrium.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax.kernels.reference.noise import gumbel, thresholds
from bmjax.machine import matmul
from bmjax.machine.units.categorical import Sizes, unit_table


def sweep(
    unit_sizes: Sizes,
    weights: Array | None,
    states: Array,
    fields: Array,
    free: Array,
    bits: Array,
    temperature: Array,
    *,
    codes: bool = False,
) -> Array:
    """Update each unit in turn, or all at once if there are no `weights` among them.

    `bits` has a random word for each entry. Units are padded to one width, so they are taken in
    batches of similar ones: a single wide unit would slow all the others.
    """
    table = unit_table(unit_sizes)
    sizes = table.sizes
    classes = np.where(table.binary & codes, 0, np.maximum(1, np.ceil(np.log2(sizes) / 2)))
    for kind in np.unique(classes[classes > 0]):
        units = np.flatnonzero(classes == kind)
        indices, valid = (
            array[units, : sizes[units].max()] for array in (table.indices, table.valid)
        )
        noises = noise(bits[indices], temperature, table.binary[units, None, None])
        inputs: tuple = (
            fields[indices],
            free[indices] & valid[..., None],
            noises,
            table.binary[units],
        )
        if weights is None:
            own = jax.vmap(partial(_updated, codes))(states[indices], *inputs)
            states = states.at[indices[valid]].set(own[valid], unique_indices=True)
        else:
            states = _in_turn(codes, weights, states, indices, inputs)
    return states


def _in_turn(
    codes: bool, weights: Array, states: Array, indices: np.ndarray, inputs: tuple
) -> Array:
    widest = indices.shape[1]
    padded = jnp.pad(weights, (0, widest))

    def turn(states: Array, inputs: tuple) -> tuple[Array, None]:
        start, fields, free, noise, binary = inputs
        rows, own = (lax.dynamic_slice_in_dim(array, start, widest) for array in (padded, states))
        gaps = fields + matmul(rows, states)
        if codes:  # the active unit's pull on its rivals ends when it gives way
            gaps -= matmul(lax.dynamic_slice_in_dim(rows, start, widest, axis=1), own * free)
        new = _updated(codes, own, gaps, free, noise, binary)
        return lax.dynamic_update_slice_in_dim(states, new, start, 0), None

    end, _ = lax.scan(turn, jnp.pad(states, ((0, widest), (0, 0))), (indices[:, 0], *inputs))
    return end[: len(states)]


def _updated(
    codes: bool, own: Array, gaps: Array, free: Array, noise: Array, binary: Array
) -> Array:
    if codes:
        free &= jnp.sum(own * free, axis=0) == 1
    return jnp.where(free, chosen(gaps, free, noise, binary), own)


def noise(bits: Array, temperature: Array, binary: Array | np.ndarray) -> Array:
    """What is added to the gaps: T × Gumbel noise, or logistic noise for a binary unit."""
    return jnp.where(binary, thresholds(bits, temperature), gumbel(bits, temperature))


def chosen(gaps: Array, free: Array, noise: Array, binary: Array) -> Array:
    """One unit's new entries, along the first axis. A `binary` unit may choose none."""
    # With the best gap at 0, the faint noise of T = 0 still breaks a tie.
    best = jnp.where(binary, 0, jnp.max(jnp.where(free, gaps, -jnp.inf), axis=0))
    scores = jnp.where(free, gaps - best + noise, -jnp.inf)
    winner = lax.broadcasted_iota(jnp.int32, scores.shape, 0) == scores.argmax(axis=0)
    return jnp.where(binary, scores > 0, winner).astype(jnp.float32)
