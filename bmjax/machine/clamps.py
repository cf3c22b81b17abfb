"""Clamps: the values that units are held at, and a mask of those that are held."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax import checks
from bmjax.checks import Numbers


class Clamp(NamedTuple):
    """Units are held at `values` where `mask` is true. Elsewhere `values` is ignored."""

    values: Numbers
    mask: Numbers


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class ClampArray:
    """A checked clamp, which is indexed like an array. It also holds data rows.

    `values` and `mask` have one shape, and `values` is 0 where a unit is free. They are int8, or
    float32 if some may be other than 0 and 1. Gaussian values are standardised: see `scales`.
    """

    values: Any
    mask: Any

    @classmethod
    def unclamped(cls, *shape: int) -> "ClampArray":
        return cls(np.zeros(shape, np.int8), np.zeros(shape, bool))

    @classmethod
    def from_coded(cls, coded: np.ndarray) -> "ClampArray":
        """From integers, where -1 marks a free unit."""
        return cls(np.maximum(coded, 0).astype(np.int8), coded >= 0)

    @classmethod
    def concatenate(cls, parts: Sequence["ClampArray"], axis: int = 0) -> "ClampArray":
        """Join clamps with NumPy, unless some part is on a device."""
        on_host = all(isinstance(leaf, np.ndarray) for leaf in jax.tree.leaves(parts))
        return jax.tree.map(lambda *xs: (np if on_host else jnp).concatenate(xs, axis), *parts)

    @property
    def coded(self) -> Any:
        """In one array, as run folders store it: a free unit is -1, or among real values NaN."""
        if self.is_real:
            return checks.numpy_for(self).where(self.mask, self.values, np.float32("nan"))
        return self.values - self.free

    @property
    def is_real(self) -> bool:
        """Whether it may hold values other than 0 and 1."""
        return self.values.dtype != np.int8

    @property
    def free(self) -> Any:
        return ~self.mask

    @property
    def on(self) -> Any:
        return self.values == 1

    @property
    def allowed(self) -> Any:
        """Where a unit is on, or may be."""
        return self.on | self.free

    @property
    def shape(self) -> tuple[int, ...]:
        return self.mask.shape

    @property
    def ndim(self) -> int:
        return self.mask.ndim

    def __len__(self) -> int:
        return len(self.mask)

    def __getitem__(self, index: Any) -> "ClampArray":
        return ClampArray(self.values[index], self.mask[index])

    def map(self, reshape: Callable[[Any], Any]) -> "ClampArray":
        return ClampArray(reshape(self.values), reshape(self.mask))

    def as_rows(self) -> "ClampArray":
        """The clamp with an axis of rows, if it has none."""
        return self[None] if self.ndim == 1 else self

    def broadcast_to(self, shape: tuple[int, ...]) -> "ClampArray":
        return self.map(lambda array: jnp.broadcast_to(array, shape))

    def repeat(self, count: int) -> "ClampArray":
        """Each row `count` times."""
        return self.map(lambda array: array.repeat(count, axis=0))

    def padded(self, width: int) -> "ClampArray":
        """The clamp extended with free units to `width` entries."""
        padding = [(0, 0)] * (self.ndim - 1) + [(0, width - self.shape[-1])]
        return self.map(lambda a: (np if isinstance(a, np.ndarray) else jnp).pad(a, padding))

    def impose(self, states: Array) -> Array:
        """`states`, with the clamped units set to their values."""
        return jnp.where(self.mask, self.values, states).astype(jnp.float32)


Known = Numbers | Clamp | ClampArray


def values_and_mask(known: Known, name: str) -> tuple[Any, Any]:
    """The values and the mask of an array with NaN, a masked array or a `Clamp`, unchecked."""
    if isinstance(known, np.ma.MaskedArray):
        known = Clamp(known.data, ~np.ma.getmaskarray(known))
    if isinstance(known, Clamp | ClampArray):
        values, mask = checks.numeric(known.values, name), checks.numeric(known.mask, "mask") != 0
    else:
        values = checks.numeric(known, name)
        mask = values == values  # Only NaN differs from itself.
    try:
        return tuple(checks.numpy_for(values, mask).broadcast_arrays(values, mask))
    except ValueError:
        raise ValueError(f"{name} has shape {values.shape}, but its mask {mask.shape}") from None


def to_clamp(known: Known, name: str, *, soft: bool = False) -> ClampArray:
    """A checked clamp of discrete units, in NumPy unless traced. `soft` allows probabilities."""
    values, mask = values_and_mask(known, name)
    xp = checks.numpy_for(values, mask)
    if xp is np:
        _check_range(np.atleast_1d(values), np.atleast_1d(mask), name, soft)
    if soft and values.dtype.kind == "f" and (xp is jnp or np.any(values[mask] % 1)):
        return ClampArray(xp.where(mask, values, 0).astype(np.float32), mask.copy())
    return ClampArray((mask & (values == 1)).astype(np.int8), mask.copy())


def _check_range(values: np.ndarray, mask: np.ndarray, name: str, soft: bool) -> None:
    wrong = mask & ~((values >= 0) & (values <= 1) if soft else (values == 0) | (values == 1))
    if wrong.any():
        index = checks.first_index(wrong)
        value = float(values[tuple(index)])
        hint = '; other numbers need a Group with kind="gaussian"' if soft else ""
        hint = "; convert ±1 spins with bmjax.from_spins" if value == -1 else hint
        allowed = "from 0 to 1" if soft else "0 or 1"
        raise ValueError(f"{name} must be {allowed}, but entry {index} is {value:g}{hint}")


def distinct(rows: ClampArray) -> tuple[ClampArray, np.ndarray]:
    """The distinct rows, and for each of `rows` its index among them."""
    coded = np.ascontiguousarray(rows.coded)
    whole_rows = coded.view(np.dtype((np.void, coded[0].nbytes)))  # A row sorts as one item.
    _, first, inverse = np.unique(whole_rows[:, 0], return_index=True, return_inverse=True)
    return rows[first], inverse
