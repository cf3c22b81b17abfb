"""Partition crossover, which is Houdayer's move (2001) between a frozen chain and a hot one.

The units where two states differ fall into clusters with no edge between them. The energy is a sum
over those clusters, so a child can take each one from whichever parent has it lower.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csgraph

from bmjax.machine.edge_list import EdgeList
from bmjax.solver.chains import Chains, Random


class Crossover(NamedTuple):
    chains: Chains
    inverts: bool  # Whether a donor is inverted if that brings it nearer, as suits a sparse cut.

    def cross(self, random: Random, states: np.ndarray, donors: np.ndarray) -> np.ndarray:
        """Each of `states` with its donor's clusters that lower the energy, and half the ties."""
        return self.chains.cross(random, states, self._nearer(states, donors))

    def merge(self, random: Random, states: np.ndarray) -> np.ndarray:
        """Cross the states in pairs, and then their children, until one is left."""
        while (half := len(states) // 2) > 0:
            states = np.vstack(
                [self.cross(random, states[:half], states[-half:]), states[half:-half]]
            )
        return states[0]

    def largest_cluster_share(self, graph: EdgeList, state: np.ndarray, donor: np.ndarray) -> float:
        """The share of the units in which two states differ that lie in the largest cluster."""
        differs = state != self._nearer(state, donor)
        is_inside = differs[graph.first] & differs[graph.second]
        ends = graph.first[is_inside], graph.second[is_inside]
        links = coo_array((np.ones(is_inside.sum()), ends), (len(state),) * 2)
        clusters = csgraph.connected_components(links, directed=False)[1][differs]
        return np.bincount(clusters, minlength=1).max() / max(1, len(clusters))

    def _nearer(self, states: np.ndarray, donors: np.ndarray) -> np.ndarray:
        is_far = np.mean(states != donors, axis=-1, keepdims=True) > 0.5
        return donors ^ (is_far & self.inverts)
