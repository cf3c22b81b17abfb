"""Mixtures of independent units: q(s) = Σ_z π_z Π_i q(s_i | z).

A mixture is a machine with one categorical hidden unit z. It has Z = 1, is sampled exactly, and
can be fitted to states in many modes, so it is the easy end of a path and the proposal of a jump.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax.machine import Layout, Machine, continuous, matmul, with_biases
from bmjax.machine.clamps import ClampArray

SEED_CANDIDATES = 4  # Greedy k-means++ keeps the best of this many candidates for each component.
EM_ITERATIONS = 15  # The mixture is only a start or a proposal, so EM need not converge.
MIN_WEIGHT = 1e-6  # This floor on a component's weight keeps its logarithm finite.


class Mixture(NamedTuple):
    """Each component's probability (components,), and its units' means (components, entries).

    The means of discrete units are strictly between 0 and 1.
    """

    weights: Array
    means: Array

    def toward_uniform(self, layout: Layout, share: Any) -> "Mixture":
        """The mixture with its discrete units' means moved this `share` of the way to uniform."""
        width = self.means.shape[-1]
        uniform = layout.conditional().uniform_mean()[:width]
        moved = self.means + share * (uniform - self.means)
        return self._replace(means=jnp.where(layout.is_real[:width], self.means, moved))


class Reference(NamedTuple):
    """A mixture of whole states under one clamp, with log q(s, z) = fields_z · s + constants_z - Q.

    Q is the machine's `continuous.internal_energy`. Continuous units thus keep the spread that
    they have in the machine, and every distribution between the mixture and the machine exists.
    """

    log_weights: Array  # (components,)
    fields: Array  # (components, state size)
    constants: Array  # (components,)


def reference(machine: Machine, mixture: Mixture, clamp: ClampArray) -> Reference:
    """The `mixture` in exponential form, normalised over the units that `clamp` leaves free."""
    layout = machine.layout
    units, is_discrete = layout.conditional(), ~layout.is_real
    means = jnp.where(is_discrete & clamp.free, mixture.means, 0.5)
    fields = jnp.where(is_discrete & clamp.free, units.fields_for_means(means), 0)
    is_discrete_unit = is_discrete[layout.unit_table.indices[:, 0]]
    log_sums = jnp.sum(units.log_normalizer(fields, clamp), axis=-1, where=is_discrete_unit)
    fields, log_sums = continuous.add_to_components(machine, mixture.means, clamp, fields, log_sums)
    weights = jnp.maximum(mixture.weights, MIN_WEIGHT)
    log_weights = jnp.log(weights / weights.sum())
    return Reference(log_weights, fields, log_weights - log_sums)


def log_joint(machine: Machine, reference: Reference, states: Array) -> Array:
    """log q(s, z) for `states` (..., state size) and every component: (..., components)."""
    linear = matmul(states, reference.fields.T) + reference.constants
    return linear - continuous.internal_energy(machine, states)[..., None]


def draw_given_fields(key: Array, machine: Machine, fields: Array, clamp: ClampArray) -> Array:
    """Draw a state from q(s | z) for each row of `fields`, which holds the fields of its z."""
    layout, keys = machine.layout, jax.random.split(key)
    clamps = clamp.broadcast_to(fields.shape)
    states = clamps.impose(layout.conditional().sample(keys[0], fields, clamps))
    return continuous.sample(keys[1], with_biases(machine, fields), states, clamp, coupling=0.0)


@partial(jax.jit, static_argnames=("layout", "components"))
def fit_mixture(
    key: Array, layout: Layout, rows: ClampArray, row_weights: Array, components: int
) -> Mixture:
    """Fit by expectation-maximisation, from greedy k-means++ (Arthur and Vassilvitskii, 2007).

    `rows` are data rows or whole states, and may have holes. `row_weights` say how many times
    a row counts. A Gaussian unit has one variance, which is that within the components.
    """
    values, known = rows.values.astype(jnp.float32), rows.mask.astype(jnp.float32)
    column_means = matmul(row_weights, values) / jnp.maximum(matmul(row_weights, known), 1e-9)
    filled = jnp.where(rows.mask, values, column_means)
    distances = _distances_to_seeds(key, filled, row_weights, components)

    def iterate(_: Array, responsibilities: Array) -> Array:
        mixture = weighted_means(layout, rows, responsibilities * row_weights[:, None])
        return jax.nn.softmax(_log_joint_of_rows(layout, mixture, rows, responsibilities))

    nearest = jax.nn.one_hot(distances.argmin(axis=0), components, dtype=jnp.float32)
    responsibilities = lax.fori_loop(0, EM_ITERATIONS, iterate, nearest)
    return weighted_means(layout, rows, responsibilities * row_weights[:, None])


def weighted_means(layout: Layout, rows: ClampArray, counts: Array) -> Mixture:
    """The M step, where row r counts `counts[r, z]` times in component z.

    As a prior, each component gets one more row that holds the overall means. Those in turn count
    one uniform row, so that no mean is 0 or 1.
    """
    totals = matmul(counts.T, rows.values.astype(jnp.float32))
    known = matmul(counts.T, rows.mask.astype(jnp.float32))
    uniform = layout.conditional().uniform_mean()[: rows.shape[-1]]
    overall = (totals.sum(axis=0) + uniform) / (known.sum(axis=0) + 1)
    means = (totals + overall) / (known + 1)
    means = jnp.where(layout.is_real[: rows.shape[-1]], means, jnp.clip(means, 1e-6, 1 - 1e-6))
    return Mixture(counts.sum(axis=0) / counts.sum(), means)


def _distances_to_seeds(key: Array, points: Array, row_weights: Array, count: int) -> Array:
    """Choose `count` seeds by greedy k-means++, and give their squared distances (count, rows)."""
    squares = jnp.sum(points**2, axis=1)

    def add_seed(nearest: Array, key: Array) -> tuple[Array, Array]:
        logits = jnp.log(row_weights * nearest + 1e-30)
        candidates = jax.random.categorical(key, logits, shape=(SEED_CANDIDATES,))
        products = matmul(points[candidates], points.T)
        distances = jnp.maximum(squares[candidates, None] + squares - 2 * products, 0)
        best = distances[matmul(jnp.minimum(distances, nearest), row_weights).argmin()]
        return jnp.minimum(nearest, best), best

    farthest = jnp.full(len(points), 4 * squares.max() + 1, jnp.float32)  # No pair is so far apart.
    return lax.scan(add_seed, farthest, jax.random.split(key, count))[1]


def _log_joint_of_rows(
    layout: Layout, mixture: Mixture, rows: ClampArray, responsibilities: Array
) -> Array:
    """log q(known values, z), up to a constant for each row: (rows, components)."""
    width, table = rows.shape[-1], layout.unit_table
    values, known = rows.values.astype(jnp.float32), rows.mask.astype(jnp.float32)
    is_real, is_binary = layout.is_real[:width], table.binary[table.unit][:width]
    probabilities = jnp.where(is_real, 0.5, mixture.means)
    intercepts = jnp.where(is_binary, jnp.log1p(-probabilities), 0)
    slopes = jnp.log(probabilities) - intercepts
    if np.any(is_real):
        residuals = known * (values - matmul(responsibilities, mixture.means))
        # The components share each real column's variance. The floor is for a constant column.
        variances = jnp.sum(residuals**2, axis=0) / jnp.maximum(known.sum(axis=0), 1) + 1e-4
        slopes = jnp.where(is_real, mixture.means / variances, slopes)
        intercepts = jnp.where(is_real, -(mixture.means**2) / variances / 2, intercepts)
    log_weights = jnp.log(jnp.maximum(mixture.weights, MIN_WEIGHT))
    return log_weights + matmul(values, slopes.T) + matmul(known, intercepts.T)
