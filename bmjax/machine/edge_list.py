"""A machine's energy as a list of edges on the host, in float64."""

import math
from typing import NamedTuple

import numpy as np

from bmjax.machine import Machine, precision
from bmjax.machine.conversions import to_edges

CLOSE = 16  # values within this many roundings of each other are hardly told apart


class EdgeList(NamedTuple):
    first: np.ndarray
    second: np.ndarray
    weights: np.ndarray
    biases: np.ndarray

    @classmethod
    def of(cls, machine: Machine) -> "EdgeList":
        with precision.widened(machine) as wide:
            pairs, weights, biases = map(np.asarray, to_edges(wide))
        first, second = pairs[weights != 0].T.astype(np.int32, order="C")
        return cls(first, second, weights[weights != 0], biases)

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
