"""For inverse problems: how well a machine matches its data, and how well the data fix its weights.

With `spins=True` everything is in σ = 2s - 1, and the weights are those of `bmjax.to_ising`. The
rows are 0 and 1 either way.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace

import jax
import numpy as np
from jax import Array

from bmjax import checks, devices, exact
from bmjax.checks import Numbers
from bmjax.exact.enumeration import TooLargeError, clamp_all_but, make_plan
from bmjax.inference.drawing import draw
from bmjax.machine import Machine, restrict, scales
from bmjax.machine.clamps import ClampArray, Known
from bmjax.machine.conversions import to_dense
from bmjax.machine.known import row_clamp
from bmjax.machine.naming import by_name
from bmjax.randomness import checked_key

__all__ = ["moments", "standard_errors"]

MAX_EXACT_TERMS = 2**29  # Moments are enumerated up to this, which takes a few seconds.
MAX_EXACT_UNITS = 16  # Up to this size, the Fisher information is summed over all the states.
MAX_PARAMETERS = 6000  # The information matrix, which is dense, then takes 288 MB.
# With this many samples, the noise in the information biases a standard error by about 2%.
SAMPLES_PER_PARAMETER, MIN_SAMPLES = 30, 20_000
ROWS_AT_ONCE = 2048  # This bounds the memory for the rows' statistics.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Moments:
    """Means (columns,) and connected correlations (columns, columns): <s_i s_j> - <s_i><s_j>.

    Attributes:
        data_means: Over the rows that know the column.
        data_correlations: Over the rows that know both.
        model_means: The machine's at T = 1.
        model_correlations: Likewise.
        method: "exact" or "sampled".
        standard_error: The most that one of the model's means has; 0 if they are exact.
    """

    data_means: np.ndarray
    data_correlations: np.ndarray
    model_means: np.ndarray
    model_correlations: np.ndarray
    method: str = field(metadata={"static": True})
    standard_error: float


def moments(
    key: Array,
    machine: Machine,
    rows: Known,
    *,
    spins: bool = False,
    weights: Numbers | None = None,
    samples: int = 20_000,
) -> Moments:
    """The model's means and correlations beside those of `rows`, which may have `weights`.

    They are exact where that is quick, and otherwise from so many `samples`. An input-output
    machine is given the inputs of the rows.

    >>> print(bmjax.inverse.moments(key, machine, rows, spins=True).model_correlations[0])
    [1.    0.462]
    """
    checks.require_eager("moments", key=key, machine=machine, rows=rows, weights=weights)
    layout, samples = machine.layout, checks.count(samples, "samples", least=2)
    clamp = row_clamp(layout, by_name(machine.encoding, rows))
    row_weights = checks.row_weights(weights, len(clamp))
    machine = replace(machine.without_metadata(), originals=machine.originals)
    if spins:
        layout.require_discrete("spins=True")
    if _is_enumerable(machine):
        width = layout.observed
        pairs = np.asarray(exact.cooccurrences(machine), float)[:width, :width]
        means = np.asarray(exact.marginals(machine), float)[:width]
        method, model = "exact", (means, pairs - np.outer(means, means))
    else:
        row_indices = np.searchsorted(np.cumsum(row_weights), (np.arange(samples) + 0.5) / samples)
        inputs = clamp[row_indices.clip(max=len(clamp) - 1), : layout.count("input")]
        draws = np.asarray(draw(checked_key(key), machine, samples, inputs.padded(layout.observed)))
        drawn = ClampArray(draws, ~np.isnan(draws))
        method, model = "sampled", weighted_moments(drawn, np.full(samples, 1 / samples))
    shifts, factors = scales.locations_and_scales(layout, layout.observed)
    if spins:
        shifts, factors = shifts - 1, 2 * factors

    def convert(means: np.ndarray, correlations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return shifts + factors * means, factors[:, None] * correlations * factors

    data, model = convert(*weighted_moments(clamp, row_weights)), convert(*model)
    error = 0.0 if method == "exact" else 1 / np.sqrt(samples) * np.sqrt(model[1].diagonal().max())
    return Moments(*data, *model, method, error)


def weighted_moments(
    rows: ClampArray, row_weights: np.ndarray, paired: np.ndarray | slice = slice(None)
) -> tuple[np.ndarray, np.ndarray]:
    """The means of the known values, and their connected correlations in the `paired` columns."""
    with np.errstate(invalid="ignore"):
        totals, counts = (np.einsum("r,rc", row_weights, x) for x in (rows.values, rows.mask))
        means = totals / counts
        products, both, is_whole = np.zeros(()), np.zeros(()), rows.mask.all()
        for start, stop in devices.spans(0, len(rows), ROWS_AT_ONCE):
            batch = rows[start:stop][:, paired]
            known = batch.mask * row_weights[start:stop, None]
            centred = np.where(batch.mask, batch.values - means[paired], 0)
            products = products + (centred * known).T @ centred
            both = np.ones(()) if is_whole else both + known.T @ batch.mask
        return means, products / both


def _is_enumerable(machine: Machine) -> bool:
    layout = machine.layout
    with suppress(TooLargeError):
        terms = make_plan(layout, clamp_all_but(layout, "visible", "hidden")).terms(layout)
        return not layout.count("input") and terms * layout.state_size <= MAX_EXACT_TERMS
    return False


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class StandardErrors:
    """Shaped like the arrays of `bmjax.to_dense`, and 0 where there is no link.

    Attributes:
        weights: (units, units), or with spins those of the couplings J.
        biases: (units,), or with spins those of the fields h.
        method: "exact" or "sampled" Fisher information, or "sandwich".
    """

    weights: np.ndarray
    biases: np.ndarray
    method: str = field(metadata={"static": True})


def standard_errors(
    key: Array,
    machine: Machine,
    rows: Known,
    *,
    spins: bool = False,
    pseudolikelihood: bool = False,
) -> StandardErrors:
    """Those of a machine of binary visible units that was fitted to these whole, independent rows.

    They hold for a fit that has converged, with no penalty, and with many more rows than weights.
    They come from the inverse of the Fisher information, or if the fit was by `pseudolikelihood`
    from that method's sandwich estimate.

    >>> print(bmjax.inverse.standard_errors(key, machine, np.tile(rows, (50, 1))).weights[0])
    [0.    0.451]
    """
    checks.require_eager("standard_errors", key=key, machine=machine, rows=rows)
    layout, size = machine.layout, machine.layout.state_size
    layout.require_discrete("standard_errors")
    layout.require_pairs("standard_errors")
    if layout.count("input", "hidden") or any(group.categories for group in layout.groups):
        raise ValueError(
            "standard errors need binary visible units alone: with other units, different weights"
            " can give the same distribution"
        )
    clamp = row_clamp(layout, by_name(machine.encoding, rows))
    if clamp.free.any():
        raise ValueError("standard errors need rows with no missing values")
    if (constant := np.ptp(clamp.values, axis=0) == 0).any():
        raise ValueError(f"column {constant.argmax()} is constant: it has no finite standard error")
    ones = restrict(machine, jax.tree.map(np.ones_like, machine.params))
    links = np.nonzero(np.triu(to_dense(machine.with_params(ones))[0]))
    if (count := len(links[0]) + size) > MAX_PARAMETERS:
        raise ValueError(f"{count:,} parameters are past the limit of {MAX_PARAMETERS:,}")
    if pseudolikelihood:
        method, variances = "sandwich", _sandwich(machine, clamp.values, links, spins)
    else:
        method, states, probs = _model_states(checked_key(key), machine, count)
        information = _fisher_information(2 * states - 1 if spins else states, probs, links)
        variances = _inverse(information).diagonal()
    errors, weights = np.sqrt(variances / len(clamp)), np.zeros((size, size))
    weights[links] = errors[:-size]
    return StandardErrors(weights + weights.T, errors[-size:], method)


def _model_states(
    key: Array, machine: Machine, parameters: int
) -> tuple[str, np.ndarray, np.ndarray]:
    """Every state with its probability, or else samples."""
    size, count = machine.layout.state_size, max(SAMPLES_PER_PARAMETER * parameters, MIN_SAMPLES)
    if size <= MAX_EXACT_UNITS:
        states = (np.arange(2**size)[:, None] >> np.arange(size)[::-1]) & 1  # binary digits
        return "exact", states, np.asarray(exact.distribution(machine), float)
    drawn = draw(key, machine, count, ClampArray.unclamped(1, size))
    return "sampled", np.asarray(drawn), np.full(count, 1 / count)


def _fisher_information(states: np.ndarray, probs: np.ndarray, links: tuple) -> np.ndarray:
    """The Fisher information: the covariance of the sufficient statistics s_i s_j and s_i."""
    means, products = np.zeros(()), np.zeros(())
    for start, stop in devices.spans(0, len(states), ROWS_AT_ONCE):
        batch, shares = states[start:stop].astype(float), probs[start:stop] / probs.sum()
        statistics = np.hstack([batch[:, links[0]] * batch[:, links[1]], batch])
        means, products = means + shares @ statistics, products + statistics.T * shares @ statistics
    return products - np.outer(means, means)


def _sandwich(machine: Machine, rows: np.ndarray, links: tuple, spins: bool) -> np.ndarray:
    """The diagonal of the sandwich estimate H⁻¹ J H⁻¹, for the pseudolikelihood.

    H is the mean Hessian of a row's loss, and J the covariance of its gradient.
    """
    (weights, biases), (first, second) = map(np.asarray, to_dense(machine)), links
    hessian, scatter = np.zeros((2, *[len(first) + len(biases)] * 2))
    for start, stop in devices.spans(0, len(rows), ROWS_AT_ONCE):
        states = rows[start:stop].astype(float)
        probs = (1 + np.tanh((states @ weights + biases) / 2)) / 2  # The sigmoid, with no overflow.
        inputs = np.pad(states, ((0, 0), (0, 1)), constant_values=1)  # A bias multiplies a 1.
        inputs = 2 * (2 * inputs - 1) if spins else inputs
        grads = np.zeros((len(states), len(hessian)))
        for unit, (state, prob) in enumerate(zip(states.T, probs.T, strict=True)):
            # Each unit's conditional is a logistic regression on its neighbours.
            incident = np.flatnonzero((first == unit) | (second == unit))
            neighbours = first[incident] + second[incident] - unit
            features = inputs[:, np.append(neighbours, -1)]
            parameters = np.append(incident, len(first) + unit)
            grads[:, parameters] += (state - prob)[:, None] * features
            hessian[np.ix_(parameters, parameters)] += features.T * (prob * (1 - prob)) @ features
        scatter += grads.T @ grads
    inverse = _inverse(hessian / len(rows))
    return np.sum(inverse @ scatter * inverse, axis=1) / len(rows)


def _inverse(information: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(information)
    if values[0] < 1e-12 * values[-1]:
        raise ValueError(
            "some weights have no finite standard error: a unit is constant, or two units are never"
            " seen in one of their four states"
        )
    return vectors / values @ vectors.T
