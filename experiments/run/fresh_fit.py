"""The fit of fresh chains. Those that learned flatter a machine that is out of equilibrium."""

from typing import Any

import numpy as np
from scipy.sparse.linalg import svds

from bmjax.internal import State, correlations, free_chains

from ..messages import warn
from ..reports.progress import phase
from .assembly import Assembly
from .metrics import scoring_key

APART = 0.05
POINTS, ROWS = 20_000, 2000


def measured(
    assembly: Assembly, data: correlations.Correlations, state: State
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Of one replica: its figures, and what is drawn of them."""
    key, machine = scoring_key(state), state.learned
    with phase("running fresh chains") as shown:
        rows = correlations.watched(key, machine, None, shown.update)
    model = data.of_chains(rows)
    found = {"fit": float(data.fit(model))}
    if (chains := free_chains(state.estimator)) is not None:
        with phase("running the training chains on") as shown:
            later = correlations.watched(key, machine, chains, shown.update)
        found["training_fit"] = float(data.fit(data.of_chains(later)))
        if not found["fit"] > found["training_fit"] - APART:
            warn(
                f"fresh chains fit to {found['fit']:.2f} and the training chains to"
                f" {found['training_fit']:.2f}, so the machine was learned out of equilibrium;"
                " try more learning.estimator.cycles, or a lower learning.rate"
            )
    pairs = np.flatnonzero(data.pairs)
    both = np.stack([np.ravel(own.matrix)[pairs] for own in (data, model)])
    # Most are near 0, and would only hide each other.
    order = np.argsort(-abs(both).max(axis=0))
    shown_pairs = np.append(
        order[: POINTS // 2], order[POINTS // 2 :: 1 + 2 * len(order) // POINTS]
    )
    return found, {
        "correlations": both[:, shown_pairs],
        "fit": np.array(found["fit"]),
    } | _components(assembly, rows[-1])


def _components(assembly: Assembly, samples: np.ndarray) -> dict[str, np.ndarray]:
    """Some rows of the data, picked by their weights, and the samples, on its first two axes."""
    train, weights = assembly.rows["train"], assembly.dataset.row_weights
    probs = None if weights is None else weights / weights.sum()
    some = train[np.random.default_rng(0).choice(len(train), ROWS, p=probs)]
    means = np.asarray(assembly.data.means)
    centred = np.where(some.mask, some.values - means, 0)
    if centred.shape[1] < 3 or not centred.std(axis=0).any():
        return {}
    axes = svds(
        centred, 2, v0=np.sin(np.arange(1, min(centred.shape) + 1)), return_singular_vectors="vh"
    )[2][::-1].T
    return {"data_components": centred @ axes, "sample_components": (samples - means) @ axes}
