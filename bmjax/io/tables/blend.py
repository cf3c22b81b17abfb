"""What the imputer stores beside its machine of bins. `imputation/blending.py` uses it."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class GaussianMachine:
    """Fully linked Gaussian units, one for each entry of a row of numbers, in float64.

    Attributes:
        shifts: For an entry whose logarithm is taken, what is added first; or None.
        location: The units' means.
        scale: They are divided by this.
        precision: The matrix diag(λ) - W.
        freedom: Each row has a temperature of its own, which makes it Student's t with so many
            degrees of freedom.
    """

    shifts: tuple[float | None, ...]
    location: tuple[float, ...]
    scale: tuple[float, ...]
    precision: tuple[tuple[float, ...], ...]
    freedom: float


@dataclass(frozen=True)
class Blend:
    """How the bins and some Gaussian machines share the filling of numbers.

    Attributes:
        columns: The positions of the columns that those machines see. The blended ones are first.
        weights: For each blended column: that of the bins, and then of each machine.
        bounds: For each blended column, the least and the most that it is filled with.
        stretch: The factor on all distances from a median that makes the intervals cover.
    """

    columns: tuple[int, ...]
    machines: tuple[GaussianMachine, ...]
    weights: tuple[tuple[float, ...], ...]
    bounds: tuple[tuple[float, float], ...]
    stretch: float

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Blend":
        machines = tuple(GaussianMachine(**frozen(own)) for own in stored["machines"])
        return cls(**frozen(stored) | {"machines": machines})


def frozen(value: Any) -> Any:
    """With tuples in place of arrays and lists."""
    if isinstance(value, dict):
        return {key: frozen(own) for key, own in value.items()}
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(map(frozen, value)) if isinstance(value, list) else value
