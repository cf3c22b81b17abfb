"""The move that combines two states: Houdayer's clusters, each taken from the better of the two."""

import numpy as np
from scipy.sparse import coo_array, csgraph

from bmjax.machine.edge_list import EdgeList


class Crossover:
    """The units where two states differ fall into clusters with no edge between them.

    With many neighbours they are all one cluster, so the clusters are then the `components`.
    """

    def __init__(self, graph: EdgeList, components: np.ndarray | None = None) -> None:
        self.graph, self.components = graph, components
        upper = coo_array((graph.weights, (graph.first, graph.second)), (len(graph.biases),) * 2)
        self.matrix = (upper + upper.T).tocsr()

    def __call__(
        self, random: np.random.Generator, states: np.ndarray, donors: np.ndarray
    ) -> np.ndarray:
        """Each of `states` with its donor's clusters that lower the energy, and half the ties."""
        changes, states = self._changes(states, donors), states.T.copy()
        at, clusters = self._clusters(changes != 0)
        gaps = self.matrix @ (states + changes / 2) + self.graph.biases[:, None]
        gains = np.bincount(clusters, gaps.ravel()[at] * changes.ravel()[at])
        taken = at[((gains > 0) | ((gains == 0) & (random.random(len(gains)) < 0.5)))[clusters]]
        states.ravel()[taken] ^= 1
        return states.T.copy()

    def merged(self, random: np.random.Generator, states: np.ndarray) -> np.ndarray:
        """One state, by a tournament."""
        while (half := len(states) // 2) > 0:
            states = np.vstack([self(random, states[:half], states[-half:]), states[half:-half]])
        return states[0]

    def largest_share(self, states: np.ndarray, donors: np.ndarray) -> float:
        """Of the units that differ, in each pair's largest cluster."""
        at, clusters = self._clusters(self._changes(states, donors) != 0)
        largest = np.zeros(len(states))
        np.maximum.at(largest, at % len(states), np.bincount(clusters)[clusters])
        return largest.sum() / max(1, len(at))

    def _changes(self, states: np.ndarray, donors: np.ndarray) -> np.ndarray:
        """(units, chains). A donor's mirror image serves, if it is nearer."""
        far = np.count_nonzero(states != donors, axis=1) > states.shape[1] / 2
        return np.ascontiguousarray(
            ((donors ^ (far[:, None] & (self.components is None))) - states).T
        )

    def _clusters(self, differ: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The flat indices of the units that `differ`, and each one's cluster."""
        at, chains, (first, second) = np.flatnonzero(differ), differ.shape[1], self.graph[:2]
        if self.components is not None:
            return at, self.components[at // chains] * chains + at % chains
        numbers = np.zeros(differ.size, np.int32)
        numbers[at] = np.arange(len(at), dtype=np.int32)
        edges, chain = np.divmod(np.flatnonzero(differ[first] & differ[second]), chains)
        ends = tuple(numbers[own[edges].astype(int) * chains + chain] for own in (first, second))
        links = coo_array((np.ones(len(edges)), ends), (len(at),) * 2)
        return at, csgraph.connected_components(links, directed=False)[1]
