"""What every kind of unit offers, and how the groups of a state are joined."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax.machine.clamps import ClampArray


class Conditional(Protocol):
    """The distribution of units given their local fields, at T = 1.

    Arrays are (..., size), and broadcast. A clamped unit takes its clamped value.
    """

    @property
    def size(self) -> int:
        """How many entries of a state they take."""

    def mean(self, local_fields: Array, clamp: ClampArray) -> Array: ...

    def sample(self, key: Array, local_fields: Array, clamp: ClampArray) -> Array:
        """States shaped like `clamp`."""

    def log_normalizer(self, local_fields: Array, clamp: ClampArray) -> Array:
        """log Σ exp(local_fields · s) for each unit, over the values that `clamp` allows."""

    def uniform_mean(self) -> np.ndarray:
        """The mean where the local fields are 0."""

    def fields_for_means(self, means: Array) -> Array:
        """The local fields that give these means: the inverse of `mean`."""

    def consistent(self, clamp: ClampArray, start: int = 0) -> ClampArray:
        """`clamp` with all that follows from it. `start` is its first index in a whole state."""


class Continuous(Conditional, Protocol):
    """Real-valued units. A term of the energy in each unit alone keeps its integral finite."""

    @property
    def self_weights(self) -> Any:
        """That term's parameters, one for each unit."""

    def self_energy(self, values: Array) -> Array:
        """That term, summed over the units."""

    def self_statistics(self, values: Array, row_weights: Array, is_mean: Any = None) -> Array:
        """Its negative gradient, summed over rows. Where `is_mean`, a value is a unit's mean."""


class Joint(Protocol):
    """The distribution of all the continuous units together. It is a pytree."""

    def is_normalizable(self) -> Array:
        """Whether its integral is finite, by a margin that float32's rounding cannot cross."""

    def check(self) -> None:
        """Raise a `ValueError` unless its integral is finite."""

    def fields_for_means(self, means: Array) -> Array: ...

    def redraw(
        self, local_fields: Array, free: Array, noise: Any = 0.0, temperature: Any = 1.0
    ) -> tuple[Array, Array]:
        """Values (rows, units) that are 0 unless `free`, and each row's log integral at T = 1.

        Standard normal `noise` gives a draw, and none gives the means.
        """

    def integrate_out(self, columns: Array, free: Array) -> tuple[Array, Array]:
        """Q and c such that the log integral is s · Q s / 2 + c, at local fields `columns` @ s."""


@dataclass(frozen=True)
class Concatenated:
    """The units of several groups, side by side."""

    parts: tuple[Conditional, ...]

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    def _slices(self) -> list[tuple[Conditional, slice]]:
        ends = accumulate(part.size for part in self.parts)
        return [(p, slice(end - p.size, end)) for p, end in zip(self.parts, ends, strict=True)]

    def _map_parts(self, method: str, *arrays: Any) -> Array:
        """Call each part's `method` on its slice of `arrays`, and join the results."""
        results = [getattr(p, method)(*(a[..., at] for a in arrays)) for p, at in self._slices()]
        return jnp.concatenate(results, axis=-1)

    def mean(self, local_fields: Array, clamp: ClampArray) -> Array:
        return self._map_parts("mean", local_fields, clamp)

    def sample(self, key: Array, local_fields: Array, clamp: ClampArray) -> Array:
        keyed = zip(jax.random.split(key, len(self.parts)), self._slices(), strict=True)
        draws = [part.sample(k, local_fields[..., at], clamp[..., at]) for k, (part, at) in keyed]
        return jnp.concatenate(draws, axis=-1)

    def log_normalizer(self, local_fields: Array, clamp: ClampArray) -> Array:
        return self._map_parts("log_normalizer", local_fields, clamp)

    def uniform_mean(self) -> np.ndarray:
        return np.concatenate([part.uniform_mean() for part in self.parts])

    def fields_for_means(self, means: Array) -> Array:
        return self._map_parts("fields_for_means", means)

    def consistent(self, clamp: ClampArray, start: int = 0) -> ClampArray:
        clamps = [part.consistent(clamp[..., at], start + at.start) for part, at in self._slices()]
        return ClampArray.concatenate(clamps, axis=-1)
