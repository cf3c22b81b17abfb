"""Mixtures of Student's t distributions, for rows that lie in clusters or along curves.

Each is a machine of linked Gaussian units with one categorical hidden unit, learned from rows with
holes by expectation maximisation (Ghahramani and Jordan, 1994). Every component's covariance is
shrunk toward the mean of them all. Several mixtures, of different sizes and starts, are averaged.

The mixtures of `sampling.mixtures` have independent units. Those cannot follow a column's trend
within a cluster, and they fill numbers with a quarter more error.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from bmjax.tables.encoding.blend import Components, GaussianMixtures, frozen
from bmjax.tables.imputer import student_t

MIXTURES = 8  # This many are averaged, which smooths over where each one happened to start.
ITERATIONS, K_MEANS_ITERATIONS = 10, 3  # Of expectation maximisation, and of its start.
FREEDOM = 5.0  # The degrees of freedom of every component.
SHRINKAGE_ROWS_PER_ENTRY = 0.4  # The mean covariance counts as this many rows for each entry.
MIN_VARIANCE = 1e-6  # It keeps the inverses accurate. Exact relations are left to `student_t`.
MIN_ROWS_IN_A_COMPONENT = 3  # The mean of fewer rows would give those rows away.
MAX_ROWS = 3000  # Only this many rows are learned from, which bounds the time.
# These bound the components of all the mixtures together: by memory, and by an iteration's time.
MAX_STORED_NUMBERS, MAX_OPERATIONS = 500_000, 1e9
# A hole's quantiles are read off this many points of a Fibonacci lattice, which has this step.
LATTICE_POINTS, LATTICE_STEP = 987, 610


class Conditional(NamedTuple):
    """A mixture's components, given the known values of rows that have equally many holes."""

    rows: np.ndarray  # (rows,): their places among all the rows
    holes: np.ndarray  # (rows, holes): the entries that are unknown
    responsibilities: np.ndarray  # (components, rows)
    residuals: np.ndarray  # (components, rows, entries), with the holes at their expectations
    covariances: np.ndarray  # (components, rows, holes, holes), at T = 1
    temperatures: np.ndarray  # (components, rows): the factors on those covariances
    freedom: float


def fit(
    random: np.random.Generator,
    numbers: np.ndarray,
    row_weights: np.ndarray,
    shifts: tuple[float | None, ...],
    count: int = MIXTURES,
) -> GaussianMixtures:
    """`count` mixtures, from rows in a random order. An entry with a shift is taken as its log."""
    rows, location, scale = student_t.standardized_rows(numbers, row_weights, shifts)
    rows, row_weights = rows[:MAX_ROWS], row_weights[:MAX_ROWS] / row_weights[:MAX_ROWS].mean()
    size = rows.shape[1]
    standard = Components(np.ones(1), np.zeros((1, size)), np.eye(size)[None])
    single = _run_em(standard, rows, row_weights)
    completed = rows.copy()
    for part in conditionals(single, rows):
        completed[part.rows] = single.means + part.residuals[0]
    # The sizes run from an eighth of the largest up to it.
    sizes = _max_components(rows) * 8 ** ((np.arange(count) + 1) / count - 1)
    starts = (_k_means(random, completed, components) for components in np.ceil(sizes).astype(int))
    members = tuple(_run_em(start, rows, row_weights) for start in starts)
    return GaussianMixtures(shifts, frozen(location), frozen(scale), members)


def _max_components(rows: np.ndarray) -> float:
    """The size of the largest mixture. All `MIXTURES` together have about four times as many."""
    count, size = rows.shape
    operations = count * (size**2 + np.mean(np.isnan(rows).sum(axis=1) ** 3.0) + 200)
    affordable = min(MAX_STORED_NUMBERS / size**2, MAX_OPERATIONS / operations) / 4
    # It grows as √rows, with at least 5 rows for each component.
    return max(1, min(count / 5, 2.3 * count**0.5, affordable))


def _k_means(random: np.random.Generator, rows: np.ndarray, components: int) -> Components:
    """A start for EM. Distances weight a few entries at random, so that the mixtures differ."""
    size = rows.shape[1]
    metric = random.dirichlet(np.full(size, 2 / size))
    centres = rows[random.choice(len(rows), components, replace=False)]
    for _ in range(K_MEANS_ITERATIONS):
        nearest = (centres**2 @ metric - 2 * rows * metric @ centres.T).argmin(axis=1)
        _, nearest, counts = np.unique(nearest, return_inverse=True, return_counts=True)
        centres = np.eye(len(counts))[nearest].T @ rows / counts[:, None]
    residuals = rows - centres[nearest]
    # All start with the pooled covariance, which a small ridge keeps invertible.
    precision = np.linalg.inv(residuals.T @ residuals / len(rows) + 0.02 * np.eye(size))
    return Components(counts / len(rows), centres, precision[None].repeat(len(counts), axis=0))


def _run_em(mixture: Components, rows: np.ndarray, row_weights: np.ndarray) -> Components:
    """Expectation maximisation. Components with too few rows are dropped on the way."""
    size = rows.shape[1]
    prior_rows, variances = SHRINKAGE_ROWS_PER_ENTRY * (size + 2), np.ones(size)
    for _ in range(ITERATIONS):
        parts = (_moments(part, row_weights[part.rows]) for part in conditionals(mixture, rows))
        moments = [np.sum(terms, 0) for terms in zip(*parts, strict=True)]
        stays = moments[0] >= min(MIN_ROWS_IN_A_COMPONENT, moments[0].max())
        _, masses, totals, sums, scatters = (moment[stays] for moment in moments)
        steps = sums / totals[:, None]
        scatters -= sums[:, :, None] * steps[:, None]
        # One more row, with each entry's conditional variance, keeps the mean covariance regular.
        pooled = (scatters.sum(axis=0) + np.diag(variances)) / max(1, masses.sum() - len(masses))
        pooled += MIN_VARIANCE * np.eye(size)
        variances = 1 / np.linalg.inv(pooled).diagonal()
        covariances = (scatters + prior_rows * pooled) / (masses + prior_rows)[:, None, None]
        means = mixture.means[stays] + steps
        mixture = Components(masses / masses.sum(), means, np.linalg.inv(covariances))
    return mixture


def _moments(part: Conditional, row_weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each component: its rows, their weight, and three moments of their residuals."""
    components, _, size = part.residuals.shape
    masses = part.responsibilities * row_weights
    # Under Student's t, a row far from a component counts for less in its mean and covariance.
    weights = masses / part.temperatures
    weighted = part.residuals * weights[..., None]
    pairs = part.holes[:, :, None] * size + part.holes[:, None]
    pairs = pairs + size**2 * np.arange(components)[:, None, None, None]
    spreads = part.covariances * masses[..., None, None]
    scatters = weighted.swapaxes(1, 2) @ part.residuals
    scatters += np.bincount(pairs.ravel(), spreads.ravel(), scatters.size).reshape(scatters.shape)
    counts = part.responsibilities.sum(axis=1)
    return counts, masses.sum(axis=1), weights.sum(axis=1), weighted.sum(axis=1), scatters


def conditionals(mixture: Components, rows: np.ndarray) -> Iterator[Conditional]:
    """The conditionals of standardised `rows` with NaN, in parts."""
    precisions, size = mixture.precisions, rows.shape[1]
    log_priors = np.log(mixture.weights) + np.linalg.slogdet(precisions)[1] / 2
    for places, holes in _by_count_of_holes(rows, len(precisions)):
        patterns, pattern_of_row = np.unique(holes, axis=0, return_inverse=True)
        blocks = precisions[:, patterns[:, :, None], patterns[:, None]]
        covariances = np.linalg.inv(blocks)[:, pattern_of_row]
        residuals = np.where(np.isnan(rows[places]), 0, rows[places] - mixture.means[:, None])
        at_holes = slice(None), np.arange(len(places))[:, None], holes
        fields = (residuals @ precisions)[at_holes]
        residuals[at_holes] = -np.einsum("crij,crj->cri", covariances, fields)
        distances = np.einsum("cri,cri->cr", residuals @ precisions, residuals).clip(0)
        freedom = FREEDOM + size - holes.shape[1]
        logs = log_priors[:, None] - np.linalg.slogdet(blocks)[1][:, pattern_of_row] / 2
        responsibilities = special.softmax(logs - freedom / 2 * np.log1p(distances / FREEDOM), 0)
        temperatures = (FREEDOM + distances) / freedom
        yield Conditional(
            places, holes, responsibilities, residuals, covariances, temperatures, freedom
        )


def _by_count_of_holes(rows: np.ndarray, components: int) -> Iterator[tuple[np.ndarray, ...]]:
    """The places of rows with equally many holes, as many as fit in memory, and those holes."""
    is_hole = np.isnan(rows)
    counts = is_hole.sum(axis=1)
    for count in np.unique(counts).tolist():
        places = np.flatnonzero(counts == count)
        step = max(1, student_t.NUMBERS_AT_ONCE // (components * (rows.shape[1] + count**2)))
        for part in np.split(places, range(step, len(places), step)):
            yield part, np.nonzero(is_hole[part])[1].reshape(len(part), count)


class MixtureExpert:
    """What the average of some mixtures says of the holes in `numbers` (rows, entries)."""

    def __init__(self, mixtures: GaussianMixtures, numbers: np.ndarray) -> None:
        self.mixtures = mixtures
        rows = student_t.standardize(mixtures, numbers)
        is_hole = np.isnan(rows)
        self.hole_numbers = np.cumsum(is_hole).reshape(rows.shape) - 1
        self.freedoms = FREEDOM + np.sum(~is_hole, axis=1)
        marginals = [_marginals(member, rows, self.hole_numbers) for member in mixtures.members]
        self.probabilities, self.means, self.scales = np.concatenate(marginals, axis=-1)

    def quantiles(self, entry: int, rows: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """(rows, levels). One coordinate of a lattice picks the component, the other the noise."""
        holes, points = self.hole_numbers[rows, entry], np.arange(LATTICE_POINTS)
        order = holes[:, None], self.means[holes].argsort(axis=1)
        ends = np.cumsum(self.probabilities[order], axis=1)
        counts = np.diff(np.round(ends / ends[:, -1:] * LATTICE_POINTS), prepend=0).astype(int)
        means, scales = (
            np.repeat(array[order], counts.ravel()).reshape(-1, LATTICE_POINTS)
            for array in (self.means, self.scales)
        )
        freedoms, freedom_of_row = np.unique(self.freedoms[rows], return_inverse=True)
        uniforms = (points * LATTICE_STEP % LATTICE_POINTS + 0.5) / LATTICE_POINTS
        noise = special.stdtrit(freedoms[:, None], uniforms)[freedom_of_row]
        values = np.sort(means + scales * noise, axis=1)[:, (levels * LATTICE_POINTS).astype(int)]
        return student_t.restore(self.mixtures, entry, values)

    def narrowing(self, entry: int, rows: np.ndarray) -> np.ndarray:
        """All ones: a mixture never claims that a row's other holes determine this one."""
        return np.ones(len(rows))

    def draw(self, random: np.random.Generator, numbers: np.ndarray) -> np.ndarray:
        """`numbers` with their holes drawn, each row from one of the mixtures."""
        rows, members = student_t.standardize(self.mixtures, numbers), self.mixtures.members
        member_of_row = random.integers(len(members), size=len(rows))
        for number, member in enumerate(members):
            places = np.flatnonzero(member_of_row == number)
            for part in conditionals(member, rows[places]):
                rows[places[part.rows, None], part.holes] = _draw_holes(random, member, part)
        return student_t.restore_rows(self.mixtures, rows)


def _marginals(mixture: Components, rows: np.ndarray, hole_numbers: np.ndarray) -> np.ndarray:
    """(3, holes, components): each component's probability, and its mean and scale in the hole."""
    marginals = np.empty((3, np.isnan(rows).sum(), len(mixture.weights)))
    for part in conditionals(mixture, rows):
        means = np.take_along_axis(mixture.means[:, None] + part.residuals, part.holes[None], -1)
        scales = np.sqrt(np.einsum("crii,cr->cri", part.covariances, part.temperatures))
        arrays = np.array(np.broadcast_arrays(part.responsibilities[..., None], means, scales))
        marginals[:, hole_numbers[part.rows[:, None], part.holes]] = np.moveaxis(arrays, 1, -1)
    return marginals


def _draw_holes(random: np.random.Generator, mixture: Components, part: Conditional) -> np.ndarray:
    """(rows, holes): draw each row's component, and then its holes from that Student's t."""
    count = len(part.rows)
    components = np.sum(part.responsibilities.cumsum(axis=0)[:-1] < random.random(count), axis=0)
    chosen = components, np.arange(count)
    means = np.take_along_axis(mixture.means[components] + part.residuals[chosen], part.holes, 1)
    temperatures = part.temperatures[chosen] * part.freedom / random.chisquare(part.freedom, count)
    noise = random.normal(size=part.holes.shape) * np.sqrt(temperatures)[:, None]
    return means + np.einsum("rij,rj->ri", np.linalg.cholesky(part.covariances[chosen]), noise)
