"""The move that combines two chains' states."""

import numpy as np

from bmjax.machine.edge_list import EdgeList


def crossover(graph: EdgeList, state: np.ndarray, other: np.ndarray) -> np.ndarray:
    """`state`, with every cluster of `other` or of its mirror image that lowers the energy.

    The units where two states differ fall into clusters with no edge between them, so each
    cluster can be taken or left by itself.
    """
    from scipy.sparse import coo_array, csgraph  # slow to import

    for parent in (other, 1 - other):
        change = parent - state
        inside = np.flatnonzero(change[graph.first] & change[graph.second])
        first, second, weights = graph.first[inside], graph.second[inside], graph.weights[inside]
        differing = coo_array((weights, (first, second)), shape=(len(state),) * 2)
        count, cluster = csgraph.connected_components(differing, directed=False)
        gain = np.bincount(cluster, change * graph.gaps(state), count)
        gain += np.bincount(cluster[first], weights * change[first] * change[second], count)
        state = np.where(gain[cluster] > 0, parent, state)
    return state
