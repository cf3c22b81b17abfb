"""A machine's energy as a list of edges on the host, in float64: for judging a search's states."""

from typing import NamedTuple

import numpy as np

from bmjax.graphs import to_edges
from bmjax.machine import Machine


class Landscape(NamedTuple):
    first: np.ndarray
    second: np.ndarray
    weights: np.ndarray
    biases: np.ndarray

    @classmethod
    def of(cls, machine: Machine) -> "Landscape":
        pairs, weights, biases = map(np.asarray, to_edges(machine))
        first, second = pairs[weights != 0].T.copy()
        return cls(first, second, weights[weights != 0].astype(float), biases.astype(float))

    def energy(self, state: np.ndarray) -> float:
        """Without the machine's offset."""
        both = state[self.first] & state[self.second]
        return -float((self.weights * both).sum() + (self.biases * state).sum())

    def totals(self, at_first: np.ndarray, at_second: np.ndarray) -> np.ndarray:
        """For each unit, the sum over its edges of the value given for its own end."""
        size = len(self.biases)
        return np.bincount(self.first, at_first, size) + np.bincount(self.second, at_second, size)

    def gaps(self, state: np.ndarray) -> np.ndarray:
        pulls = self.weights * state[self.second], self.weights * state[self.first]
        return self.biases + self.totals(*pulls)

    def recombined(self, state: np.ndarray, other: np.ndarray) -> np.ndarray:
        """`state`, with every patch of `other` or of its mirror image that lowers the energy.

        The units where two states differ fall into clusters with no edge between them, so each
        cluster can be taken or left by itself.
        """
        from scipy.sparse import coo_array, csgraph  # slow to import

        for donor in (other, 1 - other):
            change = donor - state
            inside = np.flatnonzero(change[self.first] & change[self.second])
            first, second, weights = self.first[inside], self.second[inside], self.weights[inside]
            graph = coo_array((weights, (first, second)), shape=(len(state),) * 2)
            count, cluster = csgraph.connected_components(graph, directed=False)
            gain = np.bincount(cluster, change * self.gaps(state), count)
            gain += np.bincount(cluster[first], weights * change[first] * change[second], count)
            state = np.where(gain[cluster] > 0, donor, state)
        return state
