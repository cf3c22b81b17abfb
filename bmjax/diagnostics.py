"""Whether chains mix, from a `trace` at one temperature: the `history` or `observed` of a run.

`chain_axis` and `sample_axis` say where its chains and its successive draws are. A trace with one
axis is one chain. With further axes, the answer is an array over those.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from bmjax import checks
from bmjax.checks import Numbers

__all__ = ["autocorrelation_time", "effective_sample_size", "split_rhat"]


def split_rhat(trace: Numbers, *, chain_axis: int = 0, sample_axis: int = 1) -> Any:
    """The spread of all draws over that within half chains. Above 1.05 or so, they disagree.

    It is 1 for chains frozen at one value, and infinite for chains frozen at different ones.

    >>> bmjax.diagnostics.split_rhat([[0, 0, 0, 0], [1, 1, 1, 1]])
    inf
    """
    return _for_each(_rhat, trace, chain_axis, sample_axis)


def autocorrelation_time(trace: Numbers, *, chain_axis: int = 0, sample_axis: int = 1) -> Any:
    """τ = 1 + 2 Σ ρ_t: how many draws are worth one independent draw.

    The sum ends at the first pair of lags that is not positive (Geyer). Chains that disagree
    count as correlated, so stuck ones give about the length of the trace.

    >>> round(bmjax.diagnostics.autocorrelation_time([[0] * 100, [1] * 100]))
    99
    """
    return _for_each(_time, trace, chain_axis, sample_axis)


def effective_sample_size(trace: Numbers, *, chain_axis: int = 0, sample_axis: int = 1) -> Any:
    """How many independent draws would give the mean as precisely.

    >>> round(bmjax.diagnostics.effective_sample_size([[0] * 100, [1] * 100]))
    2
    """
    return _for_each(lambda halves: halves.size / _time(halves), trace, chain_axis, sample_axis)


def _for_each(measure: Callable, trace: Numbers, chain_axis: int, sample_axis: int) -> Any:
    """`measure` takes the two halves of every chain, as rows."""
    checks.concrete(trace=trace)
    array = checks.precise(trace, "trace")
    if array.ndim > 1 and chain_axis % array.ndim == sample_axis % array.ndim:
        raise ValueError(f"chain_axis and sample_axis are both {sample_axis}: give the two")
    array = np.moveaxis(array, (chain_axis, sample_axis), (-2, -1)) if array.ndim > 1 else array
    array = np.atleast_2d(array)
    if array.shape[-1] < 4 or not array.size:
        raise ValueError(
            f"a trace needs 4 or more draws on axis {sample_axis}, got shape {np.shape(trace)}"
        )
    half, array = array.shape[-1] // 2, array - array[..., :1, :1]
    halves = np.concatenate([array[..., :half], array[..., -half:]], axis=-2)
    found = [measure(halves[index]) for index in np.ndindex(halves.shape[:-2])]
    return np.reshape(found, halves.shape[:-2]) if halves.ndim > 2 else found[0]


def _rhat(halves: np.ndarray) -> float:
    within, pooled = _variances(halves)
    if not within:
        return np.inf if pooled else 1.0
    return float(np.sqrt(pooled / within))


def _time(halves: np.ndarray) -> float:
    within, pooled = _variances(halves)
    if not pooled:
        return 1.0
    draws = halves.shape[1]
    power = np.abs(np.fft.rfft(halves - halves.mean(axis=1, keepdims=True), 2 * draws)) ** 2
    covariances = np.fft.irfft(power.mean(axis=0))[:draws] / draws
    correlations = np.append(1, 1 - (within - covariances[1:]) / pooled)
    pairs = correlations[: draws // 2 * 2].reshape(-1, 2).sum(axis=1)
    kept = np.minimum.accumulate(pairs).clip(0)
    return float(max(2 * kept.sum() - 1, 1 / np.log10(max(halves.size, 10))))


def _variances(halves: np.ndarray) -> tuple[float, float]:
    within, draws = (halves - halves[:, :1]).var(axis=1, ddof=1).mean(), halves.shape[1]
    return within, within * (draws - 1) / draws + halves.mean(axis=1).var(ddof=1)
