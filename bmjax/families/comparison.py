"""The points of the usual figure that compares a model's samples with its family."""

import numpy as np

from bmjax.learning.final_checks import FreshFit
from bmjax.learning.trainer import Trainer

SCATTER_POINTS = 20_000  # More points would only hide each other.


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
    return {"correlations": correlations, "fit": np.array(fresh.metrics["fit"])}
