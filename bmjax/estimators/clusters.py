"""The data's clusters, and whether plain chains could cross between them."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from bmjax.estimators.training_data import Data
from bmjax.machine import Layout
from bmjax.machine.clamps import ClampArray
from bmjax.sampling.mixtures import Mixture, fit_mixture
from bmjax.sampling.populations import systematic_picks

COMPONENTS = 24  # The mixture has this many, so it can tell up to this many clusters apart.
MAX_ROWS = 4096  # A longer table is subsampled, which bounds the cost.
MIN_ROWS = 500  # A shorter table counts as this long, or smoothing would merge its few patterns.
# A machine's weights are bounded, so it gives even a column that never varies about this noise.
NOISE_FLOOR = 0.1
# A chain crosses a barrier of this many nats once in some dozens of cycles, which keeps up with
# learning. Bars and stripes have 3.3, and noisy copies of two random patterns of 50 bits about 9.
MAX_PLAIN_BARRIER = 4.5
MIN_CLUSTER_SHARE = 0.01  # A component with less weight may be a stray row.


def find_clusters(layout: Layout, data: Data) -> Mixture:
    """A mixture fitted to the rows. It depends on no seed, so a resumed run finds the same one."""
    key, rows, weights = jax.random.key(0), data.rows, data.row_weights
    if layout.count("input"):  # Only the outputs have modes.
        is_output = np.arange(layout.observed) >= layout.count("input")
        rows = ClampArray(rows.values * is_output, rows.mask & is_output)
    if len(rows) > MAX_ROWS:
        rows = rows[systematic_picks(key, weights, MAX_ROWS)]
        weights = jnp.full(MAX_ROWS, 1 / MAX_ROWS, jnp.float32)
    effective_rows = jnp.clip(data.total_weight, max(len(rows), MIN_ROWS), MAX_ROWS)
    return fit_mixture(key, layout, rows, effective_rows * weights, COMPONENTS)


def barrier(layout: Layout, clusters: Mixture) -> float:
    """The longest hop, in nats, in the minimum spanning tree of the clusters of discrete rows.

    A hop's length is the Bhattacharyya distance, -log Σ_v √(q(v | z) q(v | z')). That is about
    minus the log of the probability that a state of one cluster passes for a state of the other.
    """
    table, width, inputs = layout.unit_table, layout.observed, layout.count("input")
    uniform = layout.conditional().uniform_mean()[:width]
    means = np.asarray(clusters.means, float)[np.asarray(clusters.weights) >= MIN_CLUSTER_SHARE]
    means[:, :inputs] = uniform[:inputs]
    means += NOISE_FLOOR * (uniform - means)
    both_on = np.sqrt(means[:, None] * means)
    both_off = np.sqrt((1 - means[:, None]) * (1 - means))
    is_binary, starts = table.binary[table.unit[:width]], np.flatnonzero(table.value[:width] == 0)
    overlaps = np.add.reduceat(both_on + is_binary * both_off, starts, axis=-1)  # by unit
    distances = np.maximum(-np.log(overlaps).sum(axis=-1), 1e-6)  # SciPy reads 0 as no edge.
    return float(minimum_spanning_tree(distances).max())
