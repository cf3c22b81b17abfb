"""What the imputer stores beside its machine of bins. `imputer/blending.py` uses it."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np


@dataclass(frozen=True, eq=False)
class _ComparedByDigest:
    """Equality and a hash by value, which JAX asks of static data, for read-only arrays."""

    def _numbers(self) -> list[Any]:
        """All that it holds, as arrays or as what NumPy makes arrays of."""
        raise NotImplementedError

    @cached_property
    def _digest(self) -> bytes:
        digest = hashlib.sha256()
        for array in (np.asarray(numbers, float) for numbers in self._numbers()):
            digest.update(repr(array.shape).encode() + array.tobytes())
        return digest.digest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    def __getstate__(self) -> dict[str, Any]:
        return _fields(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Unpickled arrays can be written to, so they go through `__post_init__` again."""
        type(self).__init__(self, **state)


@dataclass(frozen=True, eq=False)
class GaussianMachine(_ComparedByDigest):
    """Fully linked Gaussian units, one for each entry of a row of numbers, in float64.

    Each row has a temperature of its own, which makes the distribution Student's t.
    """

    shifts: tuple[float | None, ...]  # What is added before an entry's logarithm, if one is taken.
    location: tuple[float, ...]  # The units' means.
    scale: tuple[float, ...]  # The units are divided by this.
    precision: np.ndarray  # The matrix diag(λ) - W.
    freedom: float  # The degrees of freedom.

    def __post_init__(self) -> None:
        object.__setattr__(self, "precision", _read_only(self.precision))

    def _numbers(self) -> list[Any]:
        return [self.shifts, self.location, self.scale, self.precision, self.freedom]


class Components(NamedTuple):
    """The components of one mixture, in standardised units."""

    weights: np.ndarray  # (components,)
    means: np.ndarray  # (components, entries)
    precisions: np.ndarray  # (components, entries, entries)


@dataclass(frozen=True, eq=False)
class GaussianMixtures(_ComparedByDigest):
    """Mixtures that count equally, over entries that are scaled as a `GaussianMachine`'s are."""

    shifts: tuple[float | None, ...]
    location: tuple[float, ...]
    scale: tuple[float, ...]
    members: tuple[Components, ...]

    def __post_init__(self) -> None:
        members = tuple(Components(*map(_read_only, member)) for member in self.members)
        object.__setattr__(self, "members", members)

    def _numbers(self) -> list[Any]:
        return [self.shifts, self.location, self.scale, *chain(*self.members)]


@dataclass(frozen=True)
class Blend:
    """How the bins, some Gaussian machines and their mixtures share the filling of numbers."""

    columns: tuple[int, ...]  # The positions of those that the experts see, blended ones first.
    machines: tuple[GaussianMachine, ...]
    weights: tuple[tuple[float, ...], ...]  # (blended columns, bins + machines + mixtures)
    bounds: tuple[tuple[float, float], ...]  # The least and most to fill each blended column with.
    stretch: float  # The factor on all distances from a median that makes the intervals cover.
    mixtures: GaussianMixtures | None = None  # Model format 4 has none.

    def to_stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Its part of a model's JSON header, and the mixtures' arrays by name."""
        header = _fields(self)
        header["machines"] = [frozen(_fields(machine)) for machine in self.machines]
        if self.mixtures is None:
            del header["mixtures"]
            return header, {}
        header["mixtures"] = _fields(self.mixtures) | {"members": len(self.mixtures.members)}
        return header, {
            f"mixtures/{number}/{name}": array
            for number, member in enumerate(self.mixtures.members)
            for name, array in member._asdict().items()
        }

    @classmethod
    def from_stored(cls, header: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> "Blend":
        parts = frozen(header)
        parts["machines"] = tuple(GaussianMachine(**machine) for machine in parts["machines"])
        if mixtures := parts.get("mixtures"):
            members = tuple(
                Components(*(arrays[f"mixtures/{number}/{name}"] for name in Components._fields))
                for number in range(mixtures["members"])
            )
            parts["mixtures"] = GaussianMixtures(**mixtures | {"members": members})
        return cls(**parts)


def _fields(instance: Any) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in fields(instance)}


def _read_only(numbers: Any) -> np.ndarray:
    array = np.array(numbers, float)
    array.flags.writeable = False
    return array


def frozen(value: Any) -> Any:
    """With tuples in place of arrays and lists."""
    if isinstance(value, dict):
        return {key: frozen(item) for key, item in value.items()}
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(map(frozen, value)) if isinstance(value, list) else value
