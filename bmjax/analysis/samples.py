"""Measures of generated rows against real ones. They take arrays, so the rows may be any model's.

NaN marks a missing value. A column with a value outside 0 to 1 is first divided by its standard
deviation in the data, so that its unit does not matter. DataFrames are matched by name.
"""

from dataclasses import dataclass

import jax
import numpy as np
from scipy.stats import rankdata

from bmjax import checks, devices
from bmjax.checks import Numbers
from bmjax.inference.principal_axes import leading_svd
from bmjax.inverse import weighted_moments
from bmjax.machine.clamps import ClampArray, Known, values_and_mask
from bmjax.machine.naming import by_name, names_of

MAX_PAIRED_COLUMNS = 1024  # A wider table's correlations are compared on so many random columns.
DISTANCES_AT_ONCE = 2**22  # This bounds the memory of the search for neighbours.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Projection:
    """Rows in the coordinates of the data's principal axes.

    Attributes:
        samples: (samples, components).
        rows: (rows, components).
        variance_shares: (components,), the share of the data's variance along each axis.
    """

    samples: np.ndarray
    rows: np.ndarray
    variance_shares: np.ndarray


def principal_components(
    samples: Known, rows: Known, count: int = 2, *, weights: Numbers | None = None
) -> Projection:
    """`samples` and `rows` on the first `count` principal axes of the rows, by their `weights`.

    A missing value counts as its column's mean. A table with fewer rows or columns than `count`
    has as many components.

    >>> print(bmjax.analysis.principal_components([[1, 1]], rows, 1).samples)
    [[0.707]]
    """
    data, generated = _standardized(rows=rows, samples=samples)
    shares = checks.row_weights(weights, len(data)).astype(np.float32)
    means = shares @ data.values / np.maximum(shares @ data.mask, np.finfo("f").tiny)
    centred, centred_samples = ((table.values - means) * table.mask for table in (data, generated))
    weighted = np.sqrt(shares)[:, None] * centred
    deviations, axes = leading_svd(weighted, checks.count(count, "count"))
    variance_shares = deviations**2 / (np.sum(weighted**2, dtype=float) or 1)
    return Projection(centred_samples @ axes, centred @ axes, variance_shares)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class MomentErrors:
    """Root mean square differences between the samples' moments and the data's.

    Attributes:
        means: Over the columns.
        correlations: Of the connected correlations <s_i s_j> - <s_i><s_j>, over the pairs i < j.
    """

    means: float
    correlations: float


def moment_errors(samples: Known, rows: Known, *, weights: Numbers | None = None) -> MomentErrors:
    """The errors of the first two moments of `samples`, against `rows` with their `weights`.

    They include sampling noise. To see how much, pass as many held-out rows as the samples.

    >>> bmjax.analysis.moment_errors([[0, 1], [1, 0]], rows)
    MomentErrors(means=0.0, correlations=0.5)
    """
    data, generated = _standardized(rows=rows, samples=samples)
    width = data.shape[1]
    columns = np.random.default_rng(0).permutation(width)[:MAX_PAIRED_COLUMNS]
    data_means, data_correlations = weighted_moments(
        data, checks.row_weights(weights, len(data)), columns
    )
    means, correlations = weighted_moments(
        generated, checks.row_weights(None, len(generated)), columns
    )
    of_pairs = (correlations - data_correlations)[np.triu_indices(len(columns), 1)]
    return MomentErrors(_root_mean_square(means - data_means), _root_mean_square(of_pairs))


def _root_mean_square(errors: np.ndarray) -> float:
    """A column or a pair that no row knows has the error NaN, and is left out."""
    errors = errors[~np.isnan(errors)]
    return float(np.sqrt(np.mean(errors**2))) if errors.size else 0.0


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Neighbours:
    """Squared Euclidean distances to the nearest row of a table. For bits they are Hamming's.

    A longer table has nearer rows, so compare only distances to the same table. All but the first
    are None without held-out rows.

    Attributes:
        samples_to_train: For each sample, to the training rows.
        held_out_to_train: The same for each held-out row, which no model can have copied.
        samples_to_held_out: For each sample, to the held-out rows.
        train_to_held_out: The same for some of the training rows.
        copying: The probability that a sample is nearer to the training rows than a held-out row
            is, with ties counting half. It is 0.5 for samples that are like new data, near 1 for
            copies, and near 0 for samples that miss the data.
    """

    samples_to_train: np.ndarray
    held_out_to_train: np.ndarray | None = None
    samples_to_held_out: np.ndarray | None = None
    train_to_held_out: np.ndarray | None = None
    copying: float | None = None


def nearest_neighbours(samples: Known, train: Known, held_out: Known | None = None) -> Neighbours:
    """How near `samples` are to the training rows and to held-out ones, which shows copying.

    Two rows are compared in the columns that both know, and that is scaled up to all the columns.

    >>> bmjax.analysis.nearest_neighbours(rows, rows, held_out=[[0, 1]]).copying
    1.0
    """
    tables = {} if held_out is None else {"held_out": held_out}
    training, generated, *others = _standardized(train=train, samples=samples, **tables)
    samples_to_train = _nearest_distances(generated, training)
    if not others:
        return Neighbours(samples_to_train)
    held_out_to_train = _nearest_distances(others[0], training)
    some_training = training[np.random.default_rng(0).permutation(len(training))[: len(generated)]]
    # This is the Mann-Whitney statistic, over the number of pairs.
    ranks = rankdata(np.append(held_out_to_train, samples_to_train))[: len(held_out_to_train)]
    copying = (ranks.mean() - (len(ranks) + 1) / 2) / len(generated)
    return Neighbours(
        samples_to_train,
        held_out_to_train,
        _nearest_distances(generated, others[0]),
        _nearest_distances(some_training, others[0]),
        float(copying),
    )


def _nearest_distances(queries: ClampArray, table: ClampArray) -> np.ndarray:
    """For each query, the least squared distance. It is infinite if no row shares a column."""
    has_holes, width = not (queries.mask.all() and table.mask.all()), table.shape[1]
    squares = table.values**2
    norms, known = squares.sum(axis=1), table.mask.astype(np.float32) if has_holes else None
    nearest = np.empty(len(queries), int)
    for start, stop in devices.spans(0, len(queries), max(1, DISTANCES_AT_ONCE // len(table))):
        batch = queries[start:stop]
        distances = -2 * batch.values @ table.values.T
        if known is None:
            distances += norms  # The query's own norm is the same for every row.
        else:
            distances += batch.mask @ squares.T + batch.values**2 @ known.T
            shared = batch.mask @ known.T
            distances = np.where(shared > 0, distances / np.maximum(shared, 1), np.inf)
        nearest[start:stop] = distances.argmin(axis=1)
    # The products above cancel in float32, so the winners' distances are taken directly.
    is_shared = queries.mask & table.mask[nearest]
    totals = np.sum((queries.values - table.values[nearest]) ** 2, 1, float, where=is_shared)
    shared = is_shared.sum(axis=1)
    return np.where(shared > 0, totals * width / np.maximum(shared, 1), np.inf)


def _standardized(**tables: Known) -> list[ClampArray]:
    """The checked tables in float32, with the first one's real columns at mean 0 and variance 1."""
    checks.require_concrete(**tables)
    clamps: list[ClampArray] = []
    names = names_of(next(iter(tables.values())), real=True)
    for name, table in tables.items():
        values, mask = map(np.asarray, values_and_mask(by_name(names, table), name))
        if values.ndim != 2 or not values.size:
            raise ValueError(f"{name} must have shape (rows, columns), got {values.shape}")
        if clamps and values.shape[1] != clamps[0].shape[1]:
            first = f"{next(iter(tables))} has {clamps[0].shape[1]}"
            raise ValueError(f"{name} has {values.shape[1]} columns, but {first}")
        if np.isinf(values[mask]).any():
            raise ValueError(f"{name} has a value that is infinite")
        clamps.append(ClampArray(np.where(mask, values, 0), mask))
    data = clamps[0]
    is_real = ((data.values < 0) | (data.values > 1)).any(axis=0)
    columns: np.ma.MaskedArray = np.ma.array(
        data.values[:, is_real], float, mask=data.free[:, is_real]
    )
    means, deviations = np.ma.getdata(columns.mean(axis=0)), np.ma.getdata(columns.std(axis=0))

    def standardize(clamp: ClampArray) -> ClampArray:
        values = clamp.values.astype(np.float32)
        values[:, is_real] = (clamp.values[:, is_real] - means) / (deviations + (deviations == 0))
        return ClampArray(values * clamp.mask, clamp.mask)

    return list(map(standardize, clamps))
