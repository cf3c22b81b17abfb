"""Units with K values, each of which takes K adjacent entries of a state, one-hot."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax import checks
from bmjax.machine.clamps import ClampArray

Sizes = tuple[int, ...]  # each unit's entries in a state: K, or 1 for a binary unit


class UnitTable(NamedTuple):
    """The units' indices in a state, as a table with a row for each unit, padded to the widest."""

    sizes: np.ndarray  # (units,)
    indices: np.ndarray  # (units, widest)
    valid: np.ndarray  # (units, widest): false in the padding
    binary: np.ndarray  # (units,)
    unit: np.ndarray  # (state size,): each index's row
    value: np.ndarray  # (state size,): and its column

    def by_unit(self, entries: Any) -> Any:
        """(..., state size) as (..., units, widest). The padding repeats a unit's first entry."""
        if self.valid.size == self.unit.size:  # With no padding, nothing need be gathered.
            return entries.reshape(*entries.shape[:-1], *self.valid.shape)
        return entries[..., self.indices]


@lru_cache(maxsize=256)
def unit_table(widths: Sizes) -> UnitTable:
    # The arrays are int32 because JAX caches its conversion of int64 ones across `enable_x64`.
    sizes = np.array(widths, np.int32)
    valid = np.arange(sizes.max()) < sizes[:, None]
    indices = (np.cumsum(sizes) - sizes)[:, None] + np.arange(sizes.max()) * valid
    indices, unit, value = (array.astype(np.int32) for array in (indices, *np.nonzero(valid)))
    return UnitTable(sizes, indices, valid, sizes == 1, unit, value)


def impossible_log_weight(like: Array) -> float:
    """A log weight below all others of this type. -inf would make derivatives NaN."""
    return -1e300 if like.dtype == np.float64 else -1e30


@dataclass(frozen=True)
class Categorical:
    """Softmax units with so many values. A size of 1 is a binary unit among them."""

    sizes: Sizes

    @property
    def size(self) -> int:
        return sum(self.sizes)

    def mean(self, local_fields: Array, clamp: ClampArray) -> Array:
        table = unit_table(self.sizes)
        probs = jax.nn.softmax(self._logits(local_fields, clamp))[..., table.unit, table.value]
        return jnp.where(clamp.mask, clamp.values, probs) if clamp.is_real else probs

    def sample(self, key: Array, local_fields: Array, clamp: ClampArray) -> Array:
        table = unit_table(self.sizes)
        values = jax.random.categorical(key, self._logits(local_fields, clamp))
        return (values[..., table.unit] == table.value).astype(jnp.float32)

    def log_normalizer(self, local_fields: Array, clamp: ClampArray) -> Array:
        sums = jax.nn.logsumexp(self._logits(local_fields, clamp), axis=-1)
        if not clamp.is_real:
            return sums
        is_clamped = self._sum_by_unit(clamp.free) == 0
        return jnp.where(is_clamped, self._sum_by_unit(local_fields * clamp.values), sums)

    def uniform_mean(self) -> np.ndarray:
        return np.repeat(1 / np.maximum(self.sizes, 2), self.sizes).astype(np.float32)

    def fields_for_means(self, means: Array) -> Array:
        table = unit_table(self.sizes)
        return jnp.log(means) - jnp.where(table.binary[table.unit], jnp.log1p(-means), 0)

    def consistent(self, clamp: ClampArray, start: int = 0) -> ClampArray:
        """A unit with a 1 has zeros elsewhere. Zeros alone rule those values out."""
        table = unit_table(self.sizes)
        ones, free = self._sum_by_unit(clamp.values), self._sum_by_unit(clamp.free)
        sums_to_one = abs(ones - 1) < 1e-3  # Probabilities must add up to 1 too.
        wrong = ~table.binary & ~sums_to_one & ((ones > 0) | (free == 0))
        if not checks.traced(wrong) and wrong.any():
            *row, index = checks.first_index(wrong[..., table.unit])
            raise ValueError(
                f"the categorical unit at entry {[*row, start + index]} must have exactly one 1, or"
                " else an unknown entry"
            )
        return ClampArray(clamp.values, clamp.mask | (ones > 0)[..., table.unit])

    def _sum_by_unit(self, entries: Any) -> Any:
        table = unit_table(self.sizes)
        return (table.by_unit(entries) * table.valid).sum(-1)

    def _logits(self, local_fields: Array, clamp: ClampArray) -> Array:
        """Log weights (..., units, widest + 1). The last column is for a binary unit being off."""
        table, never = unit_table(self.sizes), impossible_log_weight(local_fields)
        is_allowed = table.valid & table.by_unit(clamp.allowed)
        on = jnp.where(is_allowed, table.by_unit(jnp.asarray(local_fields)), never)
        off = jnp.where(table.binary & ~table.by_unit(clamp.on)[..., 0], 0, never)
        return jnp.concatenate([on, jnp.broadcast_to(off, on.shape[:-1])[..., None]], axis=-1)
