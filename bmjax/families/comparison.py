"""The points of the usual figures that compare a model's samples with its family."""

import numpy as np
from scipy.sparse.linalg import svds

from bmjax.learning.final_checks import FreshFit
from bmjax.learning.trainer import Trainer

SCATTER_POINTS, PROJECTED_ROWS = 20_000, 2000  # More points would only hide each other.


def scatter_points(trainer: Trainer, fresh: FreshFit) -> dict[str, np.ndarray]:
    """The data's and fresh chains' connected correlations: the largest, and some of the rest."""
    data = trainer.correlations
    assert data is not None
    sides, is_pair = (
        (np.ravel(data.matrix), np.ravel(fresh.correlations.matrix)),
        np.ravel(data.pairs),
    )
    sizes, half = np.maximum(*map(abs, sides)), min(SCATTER_POINTS // 2, is_pair.sum())
    largest = np.flatnonzero(is_pair & (sizes >= np.partition(sizes, -half)[-half]))[:half]
    others = np.random.default_rng(0).choice(len(sizes), min(half, len(sizes)), replace=False)
    shown = np.union1d(largest, others[is_pair[others]])
    correlations = np.stack([side[shown] for side in sides])
    fit = {"correlations": correlations, "fit": np.array(fresh.metrics["fit"])}
    return fit | _principal_components(trainer, fresh.samples)


def _principal_components(trainer: Trainer, samples: np.ndarray) -> dict[str, np.ndarray]:
    """Rows drawn by their weights, and `samples`, on the data's first two principal axes."""
    train, weights = trainer.monitor.rows["train"], trainer.monitor.weights["train"]
    probs = None if weights is None else weights / np.sum(weights)
    rows = train[np.random.default_rng(0).choice(len(train), PROJECTED_ROWS, p=probs)]
    means = np.asarray(trainer.data.means)
    centred = np.where(rows.mask, rows.values - means, 0)
    if centred.shape[1] < 3 or not centred.std(axis=0).any():
        return {}
    start = np.sin(np.arange(1, min(centred.shape) + 1))  # A fixed start makes the figure repeat.
    axes = svds(centred, 2, v0=start, return_singular_vectors="vh")[2][::-1].T
    return {"data_components": centred @ axes, "sample_components": (samples - means) @ axes}
