"""Learning and asking a machine of fully linked Gaussian units, in closed form.

Its clamped phase is a normal distribution, and the weights that match it are the inverse of a
covariance, so expectation maximisation needs neither chains nor a gradient. It is all in NumPy's
float64: a column that is a sum of others has a precision near 10¹⁰.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bmjax import devices
from bmjax.io.tables.blend import GaussianMachine, frozen

FREEDOMS = np.array([4.0, 8, 16, 100])
PRIOR_ROWS = 4  # in which each unit has its own conditional variance, and follows no other
LEAST_VARIANCE = 1e-13
MOST_ITERATIONS, TOLERANCE = 80, 0.01
WORK, NUMBERS_AT_ONCE = 1e9, 2**21  # of an iteration


class Conditional(NamedTuple):
    """Of standardised rows. Each row's holes come first among its `indices` (rows, most holes)."""

    means: np.ndarray
    indices: np.ndarray
    covariances: np.ndarray  # (rows, most holes, most holes), at T = 1
    distances: np.ndarray  # squared, of the known values from the mean
    known: np.ndarray  # how many there are

    def spread_out(self, compact: np.ndarray) -> np.ndarray:
        full = np.zeros_like(self.means)
        np.put_along_axis(full, self.indices, compact, axis=1)
        return full

    def deviations(self, freedom: float) -> np.ndarray:
        """The scales of Student's t, which has `freedom` + `known` degrees."""
        temperatures = (freedom + self.distances) / (freedom + self.known)
        variances = self.spread_out(np.einsum("rii->ri", self.covariances))
        return np.sqrt(variances * temperatures[:, None])

    def drawn(self, random: np.random.Generator, freedom: float) -> np.ndarray:
        temperatures = (freedom + self.distances) / random.chisquare(freedom + self.known)
        variances, axes = np.linalg.eigh(self.covariances)
        noise = random.normal(size=variances.shape) * np.sqrt(
            variances.clip(0) * temperatures[:, None]
        )
        return self.means + self.spread_out(np.einsum("rij,rj->ri", axes, noise))


def conditional(precision: np.ndarray, rows: np.ndarray) -> Conditional:
    """Given the values of `rows` that are not NaN."""
    holes = np.isnan(rows)
    indices = np.argsort(~holes, axis=1, kind="stable")[:, : max(1, holes.sum(axis=1).max())]
    free, values = np.take_along_axis(holes, indices, axis=1), np.nan_to_num(rows)
    both, inner = free[:, :, None] & free[:, None], precision[indices[:, :, None], indices[:, None]]
    inner = np.where(both, inner, np.eye(free.shape[1]))
    fields = -np.take_along_axis(values @ precision, indices, axis=1) * free
    found = Conditional(
        values, indices, np.linalg.inv(inner) * both, values, np.sum(~holes, axis=1)
    )
    means = values + found.spread_out(np.linalg.solve(inner, fields[..., None])[..., 0])
    return found._replace(means=means, distances=np.sum(means @ precision * means, axis=1).clip(0))


def inward(machine: GaussianMachine, numbers: np.ndarray) -> np.ndarray:
    """A number that has no logarithm is no evidence."""
    return (_logs(np.array(machine.shifts, float), numbers) - machine.location) / machine.scale


def outward(machine: GaussianMachine, entry: int, values: np.ndarray) -> np.ndarray:
    values, shift = machine.location[entry] + machine.scale[entry] * values, machine.shifts[entry]
    return values if shift is None else np.exp(values.clip(max=300)) - shift


def _logs(shifts: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    shifted = np.where(numbers + shifts > 0, numbers + shifts, np.nan)
    return np.where(np.isnan(shifts), numbers, np.log(shifted))


def learned(
    numbers: np.ndarray,
    row_weights: np.ndarray,
    exact: np.ndarray,
    shifts: tuple[float | None, ...],
) -> GaussianMachine:
    """From rows in a random order. Only the entries marked `exact` may follow a precise law."""
    rows: Any = np.ma.masked_invalid(_logs(np.array(shifts, float), numbers))
    location = np.ma.filled(np.ma.average(rows, axis=0, weights=row_weights), 0)
    scale = rows.std(axis=0).filled(0)
    size, scale = len(scale), np.where(scale > 0, scale, 1)
    work = np.mean(np.ma.count_masked(rows, axis=1) ** 3.0) + size**2 + 1000
    rows = ((rows - location) / scale).filled(np.nan)[: max(4 * size, int(WORK / work))]
    row_weights = row_weights[: len(rows)] / row_weights[: len(rows)].mean()
    order = np.argsort(np.isnan(rows).sum(axis=1))  # so that rows with few holes cost little
    most = min(256, NUMBERS_AT_ONCE / (1 + np.isnan(rows).sum(axis=1).max()) ** 2)
    parts = np.array_split(order, len(devices.chunks(len(rows), most)))
    mean, precision, freedom = np.zeros(size), np.eye(size), FREEDOMS[-1]
    for _ in range(MOST_ITERATIONS):
        total, first, second, fits = 0.0, np.zeros(size), np.zeros((size, size)), 0 * FREEDOMS
        for part in parts:
            own, weights = conditional(precision, rows[part] - mean), row_weights[part]
            betas = weights * (freedom + own.known) / (freedom + own.distances)
            pairs = own.indices[:, :, None] * size + own.indices[:, None]
            spreads = np.bincount(pairs.ravel(), (own.covariances.T * weights).T.ravel(), size**2)
            total, first = total + betas.sum(), first + betas @ own.means
            second += own.means.T * betas @ own.means + spreads.reshape(size, size)
            fits += _log_densities(own) @ weights
        prior = PRIOR_ROWS * np.where(exact, 1 / precision.diagonal(), 1).clip(max=1)
        covariance = (second - np.outer(first, first) / total + np.diag(prior)) / total
        new = np.linalg.inv(covariance + LEAST_VARIANCE * np.eye(size))
        change = abs(np.log(new.diagonal() / precision.diagonal())).max()
        change += abs(first / total).max() * len(rows) ** 0.5  # in standard errors
        mean, precision, freedom = mean + first / total, (new + new.T) / 2, FREEDOMS[fits.argmax()]
        if change < TOLERANCE:
            break
    return GaussianMachine(
        shifts, *map(frozen, (location + scale * mean, scale, precision, freedom))
    )


def _log_densities(rows: Conditional) -> np.ndarray:
    """(freedoms, rows), but for a term that does not depend on the freedom."""
    half, known = FREEDOMS[:, None] / 2, rows.known / 2
    norms = special.gammaln(half + known) - special.gammaln(half) - known * np.log(half)
    return norms - (half + known) * np.log1p(rows.distances / half / 2)
