"""Estimates of log Z by annealed importance sampling (AIS), forward and in reverse.

Forward chains start from independent units fitted to the data. If they miss a mode, log Z falls
short, which flatters a likelihood. Reverse chains start at the data (Burda, Grosse and
Salakhutdinov, 2015), and tend to err the other way. Both are estimates, not bounds.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax import checks, devices
from bmjax.ais import importance
from bmjax.machine import Machine, gaussians, matmul, precision, scales
from bmjax.machine.clamps import ClampArray, Known, distinct
from bmjax.machine.known import clamped_phase, data_clamp, free_phase
from bmjax.machine.naming import by_name
from bmjax.randomness import checked_key
from bmjax.sampling.mean_field import mean_field_means

__all__ = ["log_partition"]

WORK = 5e11  # multiplications for one estimate at effort 1
CHAINS_AT_ONCE = 1024
CHAINS_FOR_A_ROW = 4
BASE_ROWS = 1000
SOFTENING = 0.01  # how far a row's own base moves toward even means
GOOD_VARIANCE = 0.05  # of the log weights: more steps are not worth their time


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Estimate:
    """One estimate of log Z.

    Attributes:
        value: In nats. For an input-output machine, the mean over the rows' inputs.
        standard_error: From the chains' weights. It cannot know of a mode that no chain found.
        spread: The standard deviation of the log weights. Above about 1.5, few chains count.
        steps: The number of intermediate distributions.
        of_rows: The estimate that goes with each row.
    """

    value: float
    standard_error: float
    spread: float
    steps: int
    of_rows: np.ndarray


@dataclass(frozen=True)
class Settings:
    chains: int = 256
    steps: int | None = None
    effort: float = 1.0

    def __post_init__(self) -> None:
        checks.count(self.chains, "chains", least=2 * CHAINS_FOR_A_ROW)
        checks.count(1 if self.steps is None else self.steps, "steps")
        if not 0 < self.effort < np.inf:
            raise ValueError(f"effort must be above 0, got {self.effort}")


def log_partition(
    key: Array,
    machine: Machine,
    rows: Known | None = None,
    *,
    temperature: float = 1.0,
    reverse: bool = False,
    chains: int = 256,
    steps: int | None = None,
    effort: float = 1.0,
) -> Estimate:
    """Estimate log Z = log Σ_s exp(-E(s) / T).

    Args:
        key: A JAX random key of any kind.
        machine: The machine.
        rows: Data like the machine's own. The base is fitted to it, and reverse chains start there.
            Without any, the base is uniform.
        temperature: T.
        reverse: Whether to anneal from the machine to the base.
        chains: How many, in all. Each distinct input gets at least 4.
        steps: The length of the anneal. By default it grows until the weights are nearly equal.
        effort: Scales the most work that the default `steps` may take.

    >>> round(bmjax.ais.log_partition(key, machine).value, 1)
    1.0
    """
    checks.on_the_host(
        "ais.log_partition", key=key, machine=machine, rows=rows, temperature=temperature
    )
    layout, settings = machine.layout, Settings(chains, steps, effort)
    if rows is None and reverse:
        raise ValueError("reverse chains start at data: give rows")
    unknown = ClampArray.unclamped(1, layout.observed)
    clamp = data_clamp(layout, unknown if rows is None else by_name(machine.encoding, rows))
    machine = precision.narrowed(machine).rescaled(checks.temperature(temperature))
    base: Any = np.zeros(layout.state_size, "f") if rows is None else fitted_base(machine, clamp)
    found = (backward if reverse else forward)(checked_key(key), machine, base, clamp, settings)
    volume = float(scales.log_volume(layout, layout.within(layout.gaussian)))
    return replace(found, value=found.value + volume, of_rows=found.of_rows + volume)


def fitted_base(machine: Machine, clamp: ClampArray) -> Array:
    """The gaps of independent units with the means that the machine's have on these rows."""
    some = clamp[np.linspace(0, len(clamp) - 1, BASE_ROWS).astype(int)]
    rows = min(len(clamp), BASE_ROWS)
    return _base(machine, clamped_phase(machine.layout, some), 2 / (rows + 2), pooled=True)


@partial(jax.jit, static_argnames="pooled")
def _base(machine: Machine, clamp: ClampArray, softening: float, pooled: bool = False) -> Array:
    """The mean-field approximation of each row, or of all, moved toward uniform means."""
    units, means = machine.layout.conditional(), mean_field_means(machine, clamp, 10)
    means = means.mean(axis=0) if pooled else means
    softened = means + softening * (units.uniform_mean() - means)
    gaps = units.gaps_for(softened).at[..., np.flatnonzero(machine.layout.is_real)].set(0)
    if not machine.layout.gaussian:
        return gaps
    at, matrix = gaussians.indices(machine.layout), gaussians.precision_matrix(machine)
    return gaps.at[..., at].set(
        (jnp.multiply if matrix.ndim == 1 else matmul)(means[..., at], matrix)
    )


def forward(
    key: Array, machine: Machine, base: Array, clamp: ClampArray, settings: Settings
) -> Estimate:
    return log_sums(key, machine, base, free_phase(machine.layout, clamp), settings)


def log_sums(
    key: Array, machine: Machine, base: Array | None, clamp: ClampArray, settings: Settings
) -> Estimate:
    """log Σ exp(-E) over the free units of each row of `clamp` (rows, units), by forward AIS.

    With no `base`, each row has its own.
    """
    unique, inverse = distinct(clamp)
    chains = max(CHAINS_FOR_A_ROW, settings.chains // len(unique))
    weights, steps = _weights(key, machine, base, unique, None, chains, settings)
    values, variances = _log_means(weights)
    return _of_rows(values, variances, inverse, _spread(weights), steps)


def backward(
    key: Array, machine: Machine, base: Array, clamp: ClampArray, settings: Settings
) -> Estimate:
    """Each starting row gives its own estimate, and their logs are averaged, as in RAISE."""
    layout = machine.layout
    if layout.count("input"):
        starts, inverse = distinct(clamp)
        chains = max(CHAINS_FOR_A_ROW, settings.chains // len(starts))
    else:
        order = np.random.default_rng(0).permutation(len(clamp))
        starts = clamp[np.resize(order, settings.chains // CHAINS_FOR_A_ROW)]
        chains = CHAINS_FOR_A_ROW
    free, data = free_phase(layout, starts), clamped_phase(layout, starts)
    weights, steps = _weights(key, machine, base, free, data, chains, settings)
    values, variances = _log_means(weights)
    if layout.count("input"):
        return _of_rows(-values, variances, inverse, _spread(weights), steps)
    of_rows, error = np.full(len(clamp), -values.mean()), values.std(ddof=1) / np.sqrt(len(values))
    return Estimate(float(of_rows.mean()), float(error), _spread(weights), steps, of_rows)


def _of_rows(
    values: np.ndarray, variances: np.ndarray, inverse: np.ndarray, spread: float, steps: int
) -> Estimate:
    """From independent estimates for the distinct rows, and each row's number among those."""
    error = np.sqrt(np.sum((np.bincount(inverse) / len(inverse)) ** 2 * variances))
    return Estimate(float(values[inverse].mean()), float(error), spread, steps, values[inverse])


def _weights(
    key: Array,
    machine: Machine,
    base: Array | None,
    clamp: ClampArray,
    data: ClampArray | None,
    chains: int,
    settings: Settings,
) -> tuple[np.ndarray, int]:
    """Log weights (rows, chains), and the steps they took. The first chunk sets the steps."""
    at_once = devices.chains_at_once(CHAINS_AT_ONCE, machine.layout.state_size)
    chunks = devices.chunks(len(clamp), at_once / chains)

    def run(number: int, steps: int) -> np.ndarray:
        rows = np.repeat(chunks[number], chains)
        own_key = jax.random.fold_in(jax.random.fold_in(key, number), steps)
        own_base = base
        if own_base is None:
            own_base = _base(machine, clamp[chunks[number]], SOFTENING).repeat(chains, axis=0)
        starts = None if data is None else data[rows]
        return importance.log_weights(
            own_key, machine, own_base, clamp[rows], steps, starts
        ).reshape(-1, chains)

    work = importance.step_work(machine) * chunks.size * chains
    most = int(np.clip(settings.effort * WORK / work, 10, 10**6))
    steps = settings.steps or (most if most < 4000 else 1000)
    first = run(0, steps)
    while settings.steps is None and steps < most and _spread(first) ** 2 > GOOD_VARIANCE:
        steps = int(min(most, 2 * steps * _spread(first) ** 2 / GOOD_VARIANCE))
        steps = most if 2 * steps > most else steps
        first = run(0, steps)
    others = (run(number, steps) for number in range(1, len(chunks)))
    return np.vstack([first, *others])[: len(clamp)], steps


def _log_means(log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's log of the mean weight, less its first-order bias, and the variance of that."""
    top = log_weights.max(axis=1)
    weights = np.exp(log_weights - top[:, None])
    variances = weights.var(axis=1, ddof=1) / weights.mean(axis=1) ** 2 / weights.shape[1]
    return top + np.log(weights.mean(axis=1)) + variances / 2, variances


def _spread(log_weights: np.ndarray) -> float:
    return float(np.sqrt(log_weights.var(axis=1, ddof=1).mean()))
