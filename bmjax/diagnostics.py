"""Whether chains mix. A `trace` is (chains, draws), such as the `history` of an anneal at one T."""

import numpy as np

from bmjax import checks
from bmjax.checks import Numbers

__all__ = ["autocorrelation_time", "effective_sample_size", "split_rhat"]


def split_rhat(trace: Numbers) -> float:
    """The spread of all draws over that within half chains. Above 1.05 or so, they disagree.

    It is 1 for chains frozen at one value, and infinite for chains frozen at different ones.

    >>> bmjax.diagnostics.split_rhat([[0, 0, 0, 0], [1, 1, 1, 1]])
    inf
    """
    halves = _halves(trace)
    within, pooled = _variances(halves)
    if not within:
        return np.inf if pooled else 1.0
    return float(np.sqrt(pooled / within))


def autocorrelation_time(trace: Numbers) -> float:
    """τ = 1 + 2 Σ ρ_t: how many draws are worth one independent draw.

    The sum ends at the first pair of lags that is not positive (Geyer). Chains that disagree
    count as correlated, so stuck ones give about the length of the trace.

    >>> round(bmjax.diagnostics.autocorrelation_time([[0] * 100, [1] * 100]))
    99
    """
    halves = _halves(trace)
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


def effective_sample_size(trace: Numbers) -> float:
    """How many independent draws would give the mean as precisely.

    >>> round(bmjax.diagnostics.effective_sample_size([[0] * 100, [1] * 100]))
    2
    """
    return _halves(trace).size / autocorrelation_time(trace)


def _halves(trace: Numbers) -> np.ndarray:
    array = np.atleast_2d(checks.finite(trace, "trace")).astype(np.float64)
    if array.ndim != 2 or array.shape[1] < 4 or not array.size:
        raise ValueError(f"a trace must be (chains, 4 or more draws), got shape {array.shape}")
    half, array = array.shape[1] // 2, array - array[0, 0]
    return np.vstack([array[:, :half], array[:, -half:]])


def _variances(halves: np.ndarray) -> tuple[float, float]:
    within, draws = (halves - halves[:, :1]).var(axis=1, ddof=1).mean(), halves.shape[1]
    return within, within * (draws - 1) / draws + halves.mean(axis=1).var(ddof=1)
