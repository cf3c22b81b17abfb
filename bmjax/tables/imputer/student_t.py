"""Learning and asking a machine of fully linked Gaussian units, in closed form.

Each row has a temperature of its own, which makes the distribution Student's t. The clamped phase
is then known exactly, and the weights that match it are the inverse of a covariance, so expectation
maximisation (Liu and Rubin, 1995) needs neither chains nor a gradient. It is all in NumPy's
float64, because a column that is a sum of others has a precision near 10¹⁰.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bmjax import devices
from bmjax.tables.encoding.blend import GaussianMachine, GaussianMixtures, frozen

FREEDOMS = np.array([4.0, 8, 16, 100])  # The degrees of freedom that learning chooses among.
PRIOR_ROWS = 4  # In these rows each unit has its conditional variance, and follows no other.
MIN_VARIANCE = 1e-13  # It keeps the covariance invertible under an exact linear relation.
MAX_ITERATIONS, TOLERANCE = 80, 0.01  # These end the expectation maximisation.
MAX_OPERATIONS = 1e9  # Rows are left out until an iteration takes no more.
NUMBERS_AT_ONCE = 2**21  # This bounds the memory of the holes' covariances.
MAX_DEVIATIONS = 1e50  # A value further from the mean would overflow a squared distance.
Scaling = GaussianMachine | GaussianMixtures  # Both have shifts, a location and a scale.


class Conditional(NamedTuple):
    """Standardised rows' holes given the rest. They come first in `indices` (rows, most holes)."""

    means: np.ndarray  # (rows, entries), with the known values in place
    indices: np.ndarray
    covariances: np.ndarray  # (rows, most holes, most holes), at T = 1
    distances: np.ndarray  # (rows,): the squared Mahalanobis distance of the known values
    known: np.ndarray  # (rows,): how many values are known

    def deviations(self, freedom: float) -> np.ndarray:
        """The scales of Student's t, which has `freedom` + `known` degrees."""
        temperatures = (freedom + self.distances) / (freedom + self.known)
        variances = _scatter(np.einsum("rii->ri", self.covariances), self.indices, self.means)
        return np.sqrt(variances * temperatures[:, None])

    def draw(self, random: np.random.Generator, freedom: float) -> np.ndarray:
        temperatures = (freedom + self.distances) / random.chisquare(freedom + self.known)
        variances, axes = np.linalg.eigh(self.covariances)
        deviations = np.sqrt(variances.clip(0) * temperatures[:, None])
        noise = np.einsum("rij,rj->ri", axes, random.normal(size=variances.shape) * deviations)
        return self.means + _scatter(noise, self.indices, self.means)


def _scatter(values: np.ndarray, indices: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Zeros in the shape of `like`, with each row's `values` at its `indices`."""
    rows = np.zeros_like(like)
    np.put_along_axis(rows, indices, values, axis=1)
    return rows


def conditional(precision: np.ndarray, rows: np.ndarray) -> Conditional:
    """The distribution of the entries of `rows` that are NaN, given the others."""
    holes = np.isnan(rows)
    indices = np.argsort(~holes, axis=1, kind="stable")[:, : max(1, holes.sum(axis=1).max())]
    free, values = np.take_along_axis(holes, indices, axis=1), np.nan_to_num(rows)
    both_free = free[:, :, None] & free[:, None]
    blocks = precision[indices[:, :, None], indices[:, None]]
    blocks = np.where(both_free, blocks, np.eye(free.shape[1]))
    fields = -np.take_along_axis(values @ precision, indices, axis=1) * free
    means = values + _scatter(np.linalg.solve(blocks, fields[..., None])[..., 0], indices, values)
    distances = np.sum(means @ precision * means, axis=1).clip(0)
    covariances = np.linalg.inv(blocks) * both_free
    return Conditional(means, indices, covariances, distances, np.sum(~holes, axis=1))


def standardize(scaling: Scaling, numbers: np.ndarray) -> np.ndarray:
    """Rows in the units' own scale. A number that has no logarithm becomes a hole."""
    reach = MAX_DEVIATIONS * np.array(scaling.scale)
    return (_logs(scaling.shifts, numbers) - scaling.location).clip(-reach, reach) / scaling.scale


def restore(scaling: Scaling, entry: int, values: np.ndarray) -> np.ndarray:
    """Standardised values of one entry, in the table's scale."""
    values, shift = scaling.location[entry] + scaling.scale[entry] * values, scaling.shifts[entry]
    return values if shift is None else np.exp(values.clip(max=300)) - shift  # It must stay finite.


def restore_rows(scaling: Scaling, rows: np.ndarray) -> np.ndarray:
    return np.column_stack([restore(scaling, entry, values) for entry, values in enumerate(rows.T)])


def _logs(shifts: tuple[float | None, ...], numbers: np.ndarray) -> np.ndarray:
    shifted = numbers + np.array(shifts, float)
    logs = np.log(np.where(shifted > 0, shifted, np.nan))
    return np.where([shift is None for shift in shifts], numbers, logs)


def standardized_rows(
    numbers: np.ndarray, row_weights: np.ndarray, shifts: tuple[float | None, ...]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows with a mean of 0 and a deviation of 1, and the location and scale that give it."""
    rows: Any = np.ma.masked_invalid(_logs(shifts, numbers))
    location = np.ma.filled(np.ma.average(rows, axis=0, weights=row_weights), 0)
    scale = rows.std(axis=0).filled(0)
    scale = np.where(scale > 0, scale, 1)
    return ((rows - location) / scale).filled(np.nan), location, scale


def fit(
    numbers: np.ndarray,
    row_weights: np.ndarray,
    may_be_determined: np.ndarray,
    shifts: tuple[float | None, ...],
) -> GaussianMachine:
    """Fit Student's t by EM, to rows in a random order. An entry with a shift is taken as its log.

    The prior lets an entry that `may_be_determined` by the others have a variance near 0.
    """
    rows, location, scale = standardized_rows(numbers, row_weights, shifts)
    size = len(scale)
    operations_per_row = np.mean(np.isnan(rows).sum(axis=1) ** 3.0) + size**2 + 1000
    rows = rows[: max(4 * size, int(MAX_OPERATIONS / operations_per_row))]
    row_weights = row_weights[: len(rows)] / row_weights[: len(rows)].mean()
    # Rows with equally many holes go together, so that those with few cost little.
    hole_counts = np.isnan(rows).sum(axis=1)
    rows_at_once = min(256, NUMBERS_AT_ONCE / (1 + hole_counts.max()) ** 2)
    parts = np.array_split(np.argsort(hole_counts), len(devices.chunks(len(rows), rows_at_once)))
    mean, precision, freedom = np.zeros(size), np.eye(size), FREEDOMS[-1]
    for _ in range(MAX_ITERATIONS):
        total, first, second, fits = 0.0, np.zeros(size), np.zeros((size, size)), 0 * FREEDOMS
        for part in parts:
            holes, weights = conditional(precision, rows[part] - mean), row_weights[part]
            betas = weights * (freedom + holes.known) / (freedom + holes.distances)
            pairs = holes.indices[:, :, None] * size + holes.indices[:, None]
            spreads = holes.covariances * weights[:, None, None]
            total, first = total + betas.sum(), first + betas @ holes.means
            second += holes.means.T * betas @ holes.means
            second += np.bincount(pairs.ravel(), spreads.ravel(), size**2).reshape(size, size)
            fits += _log_densities(holes) @ weights
        prior = PRIOR_ROWS * np.where(may_be_determined, 1 / precision.diagonal(), 1).clip(max=1)
        covariance = (second - np.outer(first, first) / total + np.diag(prior)) / total
        new = np.linalg.inv(covariance + MIN_VARIANCE * np.eye(size))
        change = abs(np.log(new.diagonal() / precision.diagonal())).max()
        change += abs(first / total).max() * len(rows) ** 0.5  # in standard errors
        mean, precision, freedom = mean + first / total, (new + new.T) / 2, FREEDOMS[fits.argmax()]
        if change < TOLERANCE:
            break
    location = location + scale * mean
    return GaussianMachine(shifts, frozen(location), frozen(scale), precision, float(freedom))


def _log_densities(rows: Conditional) -> np.ndarray:
    """Student's log density (freedoms, rows), less a term that does not depend on the freedom."""
    half, known = FREEDOMS[:, None] / 2, rows.known / 2
    norms = special.gammaln(half + known) - special.gammaln(half) - known * np.log(half)
    return norms - (half + known) * np.log1p(rows.distances / half / 2)


class GaussianExpert:
    """What one Gaussian machine says of the holes in `numbers` (rows, entries)."""

    def __init__(self, machine: GaussianMachine, numbers: np.ndarray) -> None:
        self.machine, self.precision = machine, machine.precision
        parts = (
            (part.means, part.deviations(machine.freedom), part.known + machine.freedom)
            for part in self._conditionals(numbers)
        )
        self.means, self.scales, self.freedoms = map(np.concatenate, zip(*parts, strict=True))

    def quantiles(self, entry: int, rows: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """The quantiles (rows, levels) of one entry, in the table's scale."""
        freedoms, freedom_of_row = np.unique(self.freedoms[rows], return_inverse=True)
        noise = special.stdtrit(freedoms[:, None], levels)[freedom_of_row]
        values = self.means[rows, entry, None] + self.scales[rows, entry, None] * noise
        return restore(self.machine, entry, values)

    def narrowing(self, entry: int, rows: np.ndarray) -> np.ndarray:
        """How many times narrower each cell is once its row's other holes are known."""
        return np.maximum(self.scales[rows, entry] * self.precision[entry, entry] ** 0.5, 1)

    def draw(self, random: np.random.Generator, numbers: np.ndarray) -> np.ndarray:
        """`numbers` with their holes drawn."""
        rows = [part.draw(random, self.machine.freedom) for part in self._conditionals(numbers)]
        return restore_rows(self.machine, np.vstack(rows))

    def _conditionals(self, numbers: np.ndarray) -> Iterator[Conditional]:
        rows = standardize(self.machine, numbers)
        step = max(1, NUMBERS_AT_ONCE // (1 + np.isnan(rows).sum(axis=1).max()) ** 2)
        for part in np.split(rows, range(step, len(rows), step)):
            yield conditional(self.precision, part)
