"""What the imputer stores beside its machine of bins. `imputer/blending.py` uses it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np


@dataclass(frozen=True)
class GaussianMachine:
    """Fully linked Gaussian units, one for each entry of a row of numbers, in float64.

    Each row has a temperature of its own, which makes the distribution Student's t.
    """

    shifts: tuple[float | None, ...]  # What is added before an entry's logarithm, if one is taken.
    location: tuple[float, ...]  # The units' means.
    scale: tuple[float, ...]  # The units are divided by this.
    precision: tuple[tuple[float, ...], ...]  # The matrix diag(λ) - W.
    freedom: float  # The degrees of freedom.


class Components(NamedTuple):
    """The components of one mixture, in standardised units."""

    weights: np.ndarray  # (components,)
    means: np.ndarray  # (components, entries)
    precisions: np.ndarray  # (components, entries, entries)


@dataclass(frozen=True, eq=False)
class GaussianMixtures:
    """Mixtures that count equally, over entries that are scaled as a `GaussianMachine`'s are."""

    shifts: tuple[float | None, ...]
    location: tuple[float, ...]
    scale: tuple[float, ...]
    members: tuple[Components, ...]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GaussianMixtures) and self._contents() == other._contents()

    def __hash__(self) -> int:
        return hash(self.location)

    def _contents(self) -> list[Any]:
        arrays = (array.tobytes() for member in self.members for array in member)
        return [self.shifts, self.location, self.scale, *arrays]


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
        header = asdict(replace(self, mixtures=None))
        if self.mixtures is None:
            del header["mixtures"]
            return header, {}
        header["mixtures"] = vars(self.mixtures) | {"members": len(self.mixtures.members)}
        return header, {
            f"mixtures/{number}/{name}": array
            for number, member in enumerate(self.mixtures.members)
            for name, array in member._asdict().items()
        }

    @classmethod
    def from_stored(cls, header: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> "Blend":
        fields = frozen(header)
        fields["machines"] = tuple(GaussianMachine(**machine) for machine in fields["machines"])
        if mixtures := fields.get("mixtures"):
            members = tuple(
                Components(*(arrays[f"mixtures/{number}/{name}"] for name in Components._fields))
                for number in range(mixtures["members"])
            )
            fields["mixtures"] = GaussianMixtures(**mixtures | {"members": members})
        return cls(**fields)


def frozen(value: Any) -> Any:
    """With tuples in place of arrays and lists."""
    if isinstance(value, dict):
        return {key: frozen(item) for key, item in value.items()}
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(map(frozen, value)) if isinstance(value, list) else value
