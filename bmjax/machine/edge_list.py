"""A machine's energy as a list of edges on the host, in float64."""

import math
from typing import NamedTuple

import numpy as np

from bmjax.machine import Machine, precision

CLOSE = 16  # values within this many roundings of each other are hardly told apart


class EdgeList(NamedTuple):
    first: np.ndarray
    second: np.ndarray
    weights: np.ndarray
    biases: np.ndarray

    @classmethod
    def of(cls, machine: Machine) -> "EdgeList":
        """NumPy does it all, so a new shape compiles nothing."""
        layout, arrays = machine.layout, precision.named(machine) | precision.unrounded(machine)
        parts, biases = [(*np.zeros((2, 0), np.int32), np.zeros(0))], np.zeros(layout.state_size)
        for link in layout.links:
            weights = np.asarray(arrays[f"weights/{link.name}"])
            exists = (weights != 0) & np.asarray(machine.masks.get(link.name, True), bool)
            if edges := machine.edges.get(link.name):
                first, second = (np.asarray(ends)[exists] for ends in edges[:2])
            else:
                unit = layout.group(link.first).unit_table.unit
                exists &= unit[:, None] < unit if link.internal else True
                first, second = (ends.astype(np.int32) for ends in np.nonzero(exists))
            starts = [layout.slices[name].start for name in link]
            parts.append((first + starts[0], second + starts[1], weights[exists]))
        for name in machine.params.biases:
            biases[layout.slices[name]] = arrays[f"biases/{name}"]
        return cls(*map(np.concatenate, zip(*parts, strict=True)), biases)  # type: ignore[call-arg]

    def energy(self, state: np.ndarray) -> float:
        """Without the machine's offset."""
        both = state[self.first] & state[self.second]
        return -float((self.weights * both).sum() + (self.biases * state).sum())

    @property
    def reach(self) -> float:
        """The largest sum, signs apart, of the terms of one unit's gap."""
        strengths = np.abs(self.weights)
        return float((np.abs(self.biases) + self.totals(strengths, strengths)).max())

    def lost_difference(self) -> float | None:
        """The size of the differences that matter and that float32 gaps could lose, if any.

        Whole numbers differ by their common divisor. Of others, differences of 1 count, and those
        within a crowd of weights or biases, as where small costs are added to one large penalty.
        """
        rounding = self.reach * 2.0**-24
        kinds = [np.unique(np.append(np.abs(values), 0)) for values in (self.weights, self.biases)]
        sizes = np.concatenate(kinds)
        if not (sizes % 1).any():
            divisor = math.gcd(*map(int, sizes)) if rounding > 1 else 1
            return float(divisor) if divisor < rounding else None
        crowd = min(_narrowest_quarter(values, rounding * 2.0**-24) for values in kinds)
        return min(crowd, 1.0) if crowd < CLOSE * rounding or rounding > 1 else None

    def totals(self, at_first: np.ndarray, at_second: np.ndarray) -> np.ndarray:
        """For each unit, the sum over its edges of the value given for its end."""
        size = len(self.biases)
        return np.bincount(self.first, at_first, size) + np.bincount(self.second, at_second, size)

    def gaps(self, state: np.ndarray) -> np.ndarray:
        pulls = self.weights * state[self.second], self.weights * state[self.first]
        return self.biases + self.totals(*pulls)


def _narrowest_quarter(values: np.ndarray, noise: float) -> float:
    """The least span of a quarter of the sorted `values` that differ by more than `noise`."""
    values = values[np.diff(values, prepend=-np.inf) > noise]
    steps = max(1, len(values) // 4)
    return float(np.min(values[steps:] - values[:-steps], initial=np.inf))
