"""The last step on clustered data: give the modes the data's shares, by independent samples.

The chains that learn know the shares only to within their noise and their lag. With weighted
samples s of the machine, the likelihood after a change δ of the visible biases needs no chain:
δ · mean(rows) - log Σ_s weight(s) exp(δ · s), and it is concave. It is maximised here over the few
directions in which the clusters differ.
"""

import jax
import numpy as np
from jax import Array
from scipy import optimize, special

from bmjax.estimators.clusters import MAX_ROWS
from bmjax.estimators.training_data import Data
from bmjax.exact.sampling import planned_samples
from bmjax.inference.conditionals import TARGET_VARIANCE, exact_rows
from bmjax.machine import Machine, split
from bmjax.machine.clamps import ClampArray
from bmjax.machine.known import clamped_phase
from bmjax.sampling import populations
from bmjax.sampling.mean_field import mean_field_means

EXACT_SAMPLES = 8192  # These are drawn where the machine can be enumerated.
# Otherwise batches of chains are annealed at this effort, until they are worth so many independent
# samples. That gives a share to 0.016.
EFFORT, MIN_EFFECTIVE_SAMPLES, MAX_BATCHES = 0.2, 1000, 16
RIDGE = 0.05  # This penalty on δ leaves alone the directions in which the rows hardly vary.
# A round moves a cluster's log weight by at most this many nats: the samples say little of a larger
# change. A change that was cut short is followed by another round, with new samples.
MAX_SHIFT, MAX_ROUNDS = 3.0, 3


def calibrate_shares(
    key: Array, machine: Machine, data: Data, modes: Array | None, settings: populations.Settings
) -> Machine:
    """`machine` with the visible biases that give each cluster its share of the data."""
    assert data.clusters is not None
    centres, target = np.asarray(data.clusters.means, float), _mean_row(machine, data)
    _, singular_values, axes = np.linalg.svd(centres - centres.mean(axis=0), full_matrices=False)
    # The biases change only along the directions in which the clusters' centres differ.
    axes = axes[singular_values > 1e-3]
    for round_key in jax.random.split(key, MAX_ROUNDS if len(axes) else 0):
        rows, log_weights = _weighted_rows(round_key, machine, modes, settings)
        change = _best_tilt((rows - target) @ axes.T, log_weights) @ axes
        shift = np.abs((centres - target) @ change).max()
        parts = split(machine.layout, (change / max(1, shift / MAX_SHIFT)).astype(np.float32))
        visible = machine.layout.names("visible")
        biases = machine.params.biases | {n: machine.params.biases[n] + parts[n] for n in visible}
        machine = machine.with_params(machine.params._replace(biases=biases))
        if shift <= MAX_SHIFT:
            break
    return machine


def _mean_row(machine: Machine, data: Data) -> np.ndarray:
    """The mean of the rows, in which a missing cell counts by its mean-field mean."""
    rows, weights = data.rows.map(np.asarray), np.asarray(data.row_weights)
    total = np.einsum("r,rc->c", weights, rows.values)
    with_holes = np.flatnonzero(rows.free.any(axis=1))
    for first in range(0, len(with_holes), MAX_ROWS):
        indices = with_holes[first : first + MAX_ROWS]
        means = mean_field_means(machine, clamped_phase(machine.layout, rows[indices]), 20)
        total += weights[indices] @ (np.asarray(means)[:, : rows.shape[1]] * rows.free[indices])
    return total.astype(float) / weights.sum(dtype=float)


def _weighted_rows(
    key: Array, machine: Machine, modes: Array | None, settings: populations.Settings
) -> tuple[np.ndarray, np.ndarray]:
    """Samples of the observed units, and their log importance weights."""
    layout, keys = machine.layout, jax.random.split(key, MAX_BATCHES)
    free = ClampArray.unclamped(1, layout.state_size)
    if plan := exact_rows(machine, free)[1]:
        states = planned_samples(key, machine, free, plan, EXACT_SAMPLES)
        return np.asarray(states)[0, :, : layout.observed], np.zeros(EXACT_SAMPLES)
    effort = EFFORT * settings.effort
    settings = populations.Settings(settings.chains, effort=effort, good_variance=TARGET_VARIANCE)
    batches = [populations.populate(keys[0], machine, free, modes, settings)]
    log_weights = batches[0].log_weights[0]
    for batch_key in keys[1:]:
        if 1 / np.sum(special.softmax(log_weights) ** 2) >= MIN_EFFECTIVE_SAMPLES:
            break
        batches.append(populations.repopulate(batch_key, batches[0], settings.chains))
        log_weights = np.append(log_weights, batches[-1].log_weights[0])
    rows = np.vstack([np.asarray(batch.states)[0, :, : layout.observed] for batch in batches])
    return rows, log_weights


def _best_tilt(features: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
    """The θ for which the weights times exp(θ · features) give the features a mean near 0."""

    def loss(tilt: np.ndarray) -> tuple[float, np.ndarray]:
        tilted = log_weights - log_weights.max() + features @ tilt
        value = special.logsumexp(tilted) + RIDGE * tilt @ tilt / 2
        return value, special.softmax(tilted) @ features + RIDGE * tilt

    return optimize.minimize(loss, np.zeros(features.shape[1]), jac=True).x
