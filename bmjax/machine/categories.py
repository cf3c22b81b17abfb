"""Units that take several adjacent places.

`widths` gives each unit's number of places: 1 for a binary unit, and K for a categorical unit
with K values, of whose places exactly one is on.
"""

from functools import lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

FREE = -1  # the cell of a place that is not clamped
Widths = tuple[int, ...]


class Slots(NamedTuple):
    """The units' places as a table with a row for each unit, padded to the widest."""

    places: np.ndarray  # (units, widest)
    real: np.ndarray  # (units, widest): false in the padding
    binary: np.ndarray  # (units,)
    unit: np.ndarray  # (places,): each place's row
    value: np.ndarray  # (places,): and its column


@lru_cache(maxsize=256)
def slots(widths: Widths) -> Slots:
    sizes = np.array(widths)
    real = np.arange(sizes.max()) < sizes[:, None]
    places = (np.cumsum(sizes) - sizes)[:, None] + np.arange(sizes.max()) * real
    # JAX remembers how it converted an int64 array, even from a block with other `enable_x64`.
    places, unit, value = (array.astype(np.int32) for array in (places, *np.nonzero(real)))
    return Slots(places, real, sizes == 1, unit, value)


def impossible(like: Array) -> float:
    """A log weight below all others of this type. -inf would make derivatives NaN."""
    return -1e300 if like.dtype == np.float64 else -1e30


def log_sums(widths: Widths, gaps: Array, cells: Array) -> Array:
    """For units with no links among them, log Σ exp(gaps · s) of each, over what `cells` allow."""
    if max(widths) == 1:
        return jnp.where(cells == FREE, jax.nn.softplus(gaps), gaps * cells)
    return jax.nn.logsumexp(_options(widths, gaps, cells), axis=-1)


def means(widths: Widths, gaps: Array, cells: Array) -> Array:
    """Each place's probability of being on, given its unit's gaps."""
    if max(widths) == 1:
        return jnp.where(cells == FREE, jax.nn.sigmoid(gaps), cells)
    table = slots(widths)
    return jax.nn.softmax(_options(widths, gaps, cells))[..., table.unit, table.value]


def drawn(key: Array, widths: Widths, gaps: Array, cells: Array) -> Array:
    """States shaped like `cells`, with every unit drawn by itself."""
    if max(widths) == 1:
        chance = jax.random.uniform(key, cells.shape, jnp.float32)
        return (chance < means(widths, gaps, cells)).astype(jnp.float32)
    table, chosen = slots(widths), jax.random.categorical(key, _options(widths, gaps, cells))
    return (chosen[..., table.unit] == table.value).astype(jnp.float32)


def even(widths: Widths) -> np.ndarray:
    """The places' means when all of a unit's states are equally likely."""
    return np.repeat(1 / np.maximum(widths, 2), widths).astype(np.float32)


def log_odds(widths: Widths, means: Array) -> Array:
    """The gaps that give these `means`."""
    table = slots(widths)
    return jnp.log(means) - jnp.where(table.binary[table.unit], jnp.log1p(-means), 0)


def find_codes(cells: np.ndarray) -> Widths:
    """Split the columns into runs that look like one-hot codes, and single columns.

    A run is a code if no row has two of it on, and 99% of the rows that know it have one.
    """
    widths: list[int] = []
    while (start := sum(widths)) < cells.shape[1]:
        on, known = np.zeros(len(cells), int), np.ones(len(cells), bool)
        width = 1
        for stop in range(start, cells.shape[1]):
            on, known = on + (cells[:, stop] == 1), known & (cells[:, stop] != FREE)
            if on.max() > 1:
                break
            if known.any() and on[known].mean() >= 0.99:
                width = stop + 1 - start
        widths.append(width)
    return tuple(widths)


def _options(widths: Widths, gaps: Array, cells: Array) -> Array:
    """Log weights (..., units, widest + 1). The last column is a binary unit's off."""
    table, (gaps, cells) = slots(widths), jnp.broadcast_arrays(gaps, cells)
    allowed, never = table.real & (cells[..., table.places] != 0), impossible(gaps)
    on = jnp.where(allowed, gaps[..., table.places], never)
    off = jnp.where(table.binary & (cells[..., table.places[:, 0]] != 1), 0, never)
    return jnp.concatenate([on, off[..., None]], axis=-1)
