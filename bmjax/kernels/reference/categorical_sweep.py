"""Gibbs updates of categorical (Potts) units. Arrays are (entries, chains).

Value k is drawn with probability ∝ exp(h_k / T), as the argmax of h + T × Gumbel noise.

The same update moves the active unit of a one-hot code of binary units, where single flips would
have to pass through a state that the data never shows. A code with no unit on, or with several, is
left alone. The move is thus Gibbs sampling within a set of states, and keeps the equilibrium.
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
    external_fields: Array,
    free: Array,
    bits: Array,
    temperature: Array,
    *,
    codes: bool = False,
) -> Array:
    """Update each unit in turn, or all at once if there are no `weights` among them.

    `external_fields` come from biases and other groups, and `bits` has a random word for each
    entry. With `codes`, the "units" are one-hot codes of binary units.
    """
    table = unit_table(unit_sizes)
    sizes = table.sizes
    # Units are padded to one width, so one wide unit would slow the others. They are taken in
    # classes of widths within a factor of 4. Class 0, the codes with a single entry, is skipped.
    width_classes = np.where(table.binary & codes, 0, np.maximum(1, np.ceil(np.log2(sizes) / 2)))
    for width_class in np.unique(width_classes[width_classes > 0]):
        units = np.flatnonzero(width_classes == width_class)
        width = sizes[units].max()
        indices, valid = table.indices[units, :width], table.valid[units, :width]
        binary = table.binary[units]
        noises = noise(bits[indices], temperature, table.binary[units, None, None])
        inputs: tuple = external_fields[indices], free[indices] & valid[..., None], noises, binary
        if weights is None:
            updated = jax.vmap(partial(_update_unit, codes))(states[indices], *inputs)
            states = states.at[indices[valid]].set(updated[valid], unique_indices=True)
        else:
            states = _update_in_turn(codes, weights, states, indices, inputs)
    return states


def _update_in_turn(
    codes: bool, weights: Array, states: Array, indices: np.ndarray, inputs: tuple
) -> Array:
    """Scan over the units, each as a slice of the widest one's width from its first entry."""
    widest = indices.shape[1]
    padded = jnp.pad(weights, (0, widest))

    def update_next(states: Array, inputs: tuple) -> tuple[Array, None]:
        start, external_fields, free, noise, binary = inputs
        unit_slice = partial(lax.dynamic_slice_in_dim, start_index=start, slice_size=widest)
        rows, current = unit_slice(padded), unit_slice(states)
        local_fields = external_fields + matmul(rows, states)
        if codes:  # The active unit would turn off, so its weights must not count.
            local_fields -= matmul(unit_slice(rows, axis=1), current * free)
        new = _update_unit(codes, current, local_fields, free, noise, binary)
        return lax.dynamic_update_slice_in_dim(states, new, start, 0), None

    end, _ = lax.scan(update_next, jnp.pad(states, ((0, widest), (0, 0))), (indices[:, 0], *inputs))
    return end[: len(states)]


def _update_unit(
    codes: bool, current: Array, local_fields: Array, free: Array, noise: Array, binary: Array
) -> Array:
    if codes:
        free &= jnp.sum(current * free, axis=0) == 1
    return jnp.where(free, draw_entries(local_fields, free, noise, binary), current)


def noise(bits: Array, temperature: Array, binary: Array | np.ndarray) -> Array:
    """What is added to the local fields: T × Gumbel noise, or logistic noise for a binary unit."""
    return jnp.where(binary, thresholds(bits, temperature), gumbel(bits, temperature))


def draw_entries(local_fields: Array, free: Array, noise: Array, binary: Array) -> Array:
    """One unit's new entries, along the first axis. A `binary` unit has one, which may be off."""
    # With the largest field at 0, the faint noise of T = 0 still breaks a tie.
    max_field = jnp.where(binary, 0, jnp.max(jnp.where(free, local_fields, -jnp.inf), axis=0))
    scores = jnp.where(free, local_fields - max_field + noise, -jnp.inf)
    is_winner = lax.broadcasted_iota(jnp.int32, scores.shape, 0) == scores.argmax(axis=0)
    return jnp.where(binary, scores > 0, is_winner).astype(jnp.float32)
