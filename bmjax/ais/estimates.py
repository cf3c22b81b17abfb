"""log Z by annealed importance sampling (AIS; Neal, 2001), from a mixture of the machine's modes.

A chain anneals through unnormalised distributions f_0, ..., f_K. The mean of its weight,
w = Π_k f_k(s_k) / f_{k-1}(s_k), is Z_K / Z_0. Forward chains that anneal too fast tend to
underestimate Z. Reverse chains start where those ended, and tend to overestimate it (Burda, Grosse
and Salakhutdinov, 2015). Both are estimates, not bounds.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from bmjax import checks, devices
from bmjax.machine import Machine, scales
from bmjax.machine.clamps import ClampArray, Known, distinct
from bmjax.machine.known import data_clamp, free_phase
from bmjax.machine.metadata import unwrap
from bmjax.machine.naming import by_name
from bmjax.randomness import checked_key
from bmjax.sampling import populations
from bmjax.sampling.chains import random_states
from bmjax.sampling.importance import anneal_along, anneal_by_temperature, step_work
from bmjax.sampling.populations import MIN_CHAINS, Population, Settings

CHAINS_AT_ONCE = 1024  # This bounds the memory on a CPU. An accelerator may run more.
MAX_FULL_CHUNKS = 4  # More chunks of rows share the work of this many, which bounds the time.
MAX_GOOD_SPREAD = 0.75  # Log weights with a smaller standard deviation need no second attempt.
MAX_SPREAD = 1.5  # At this deviation of the log weights, the effective sample is a tenth.
MAX_NATS_UNDER_MEAN = 1.0  # Reverse chains hardly ever have a weight further under the mean.
BRIEF_EFFORT = 1 / 8  # On a sparse machine, the first run from the mixture gets this share.
# The path of temperatures has missed a mode if that run's log Z is higher by both of these.
MISSED_MODE_ERRORS, MISSED_MODE_NATS = 3, 1
WORK_PER_WEIGHT, WORK_PER_UNIT = 4, 10  # A cycle's cost, counted in multiplications.
UNEXPLORED_ERROR = 2.0  # the added error in nats, if all the mass is in modes that few scouts reach


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Estimate:
    """One estimate of log Z.

    Attributes:
        value: In nats. For an input-output machine, the mean over the rows' inputs.
        standard_error: From the chains' weights, and wider where few chains carry those. It cannot
            know of a mode that no scout found.
        spread: The standard deviation of the log weights. Above about 1.5, few chains count.
        steps: The number of intermediate distributions.
        of_rows: The estimate that goes with each row.
    """

    value: float
    standard_error: float
    spread: float
    steps: int
    of_rows: np.ndarray


class _Task(NamedTuple):
    machine: Machine
    unique: ClampArray  # the clamp's distinct rows
    inverse: np.ndarray  # each original row's index among them
    modes: Array | None
    reverse: bool


class _RowEstimates(NamedTuple):
    values: np.ndarray
    variances: np.ndarray
    log_weight_variances: np.ndarray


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
        rows: Data rows, for an input-output machine's inputs. Z depends on nothing else in them.
        temperature: T.
        reverse: Whether to give the estimate of the reverse chains.
        chains: How many, in all. Each distinct input gets at least 4.
        steps: The length of the anneal. By default it grows until the weights are nearly equal.
        effort: Scales the most work that the default `steps` may take.

    >>> round(bmjax.ais.log_partition(key, machine).value, 1)
    1.0
    """
    checks.require_eager(
        "ais.log_partition", key=key, machine=machine, rows=rows, temperature=temperature
    )
    machine, (layout, encoding, modes, *_) = unwrap(machine)
    settings = Settings(chains, steps, effort)
    if rows is None:
        rows = ClampArray.unclamped(1, layout.observed)
    free = free_phase(layout, data_clamp(layout, by_name(encoding, rows, for_likelihood=True)))
    machine = machine.rescaled(checks.temperature(temperature))
    estimates = log_sums(checked_key(key), machine, free, modes, settings, reverse=True)
    estimate = estimates["reverse" if reverse else "forward"]
    volume = float(scales.log_volume(layout, free.free[0]))
    return replace(estimate, value=estimate.value + volume, of_rows=estimate.of_rows + volume)


def log_sums(
    key: Array,
    machine: Machine,
    clamp: ClampArray,
    modes: Array | None,
    settings: Settings,
    reverse: bool = False,
) -> dict[str, Estimate]:
    """log Σ exp(-E) over the free units of each row of `clamp`: "forward", and maybe "reverse"."""
    task = _Task(machine, *distinct(clamp), modes, reverse)
    if not (machine.edges and len(task.unique) == 1):
        return _ais_from_mixture(key, task, settings)
    # A large lattice near its critical point needs very many steps, which are cheap only along a
    # path of temperatures. A brief run from the mixture shows whether that path misses a mode.
    keys = jax.random.split(key, 3)
    brief = replace(settings, effort=settings.effort * BRIEF_EFFORT)
    by_mixture = _ais_from_mixture(keys[0], task, brief)
    if max(estimate.spread for estimate in by_mixture.values()) < MAX_GOOD_SPREAD:
        return by_mixture
    by_temperature = _ais_by_temperature(keys[1], task, settings)
    quick, slow = by_mixture["forward"], by_temperature["forward"]
    margin = MISSED_MODE_ERRORS * slow.standard_error + MISSED_MODE_NATS
    has_missed_a_mode = quick.value > slow.value + margin
    if not has_missed_a_mode and slow.standard_error < quick.standard_error:
        return by_temperature
    return _ais_from_mixture(keys[2], task, settings)


def _ais_by_temperature(key: Array, task: _Task, settings: Settings) -> dict[str, Estimate]:
    """AIS along a path of temperatures from uniformly random states, for one distinct row."""
    machine, clamp = task.machine, task.unique[0]
    layout, keys = machine.layout, jax.random.split(key, 3)
    weight_count = sum(block.size for block in machine.params.weights.values())
    cycle_work = WORK_PER_WEIGHT * weight_count + WORK_PER_UNIT * layout.state_size
    steps = settings.max_steps(settings.chains * cycle_work)
    zero_fields = jnp.zeros(layout.state_size, jnp.float32)
    log_state_count = float(layout.conditional().log_normalizer(zero_fields, clamp).sum())
    starts = random_states(keys[0], layout, task.unique.repeat(settings.chains))
    states, log_weights = anneal_by_temperature(keys[1], machine, clamp, starts, steps)
    log_weights = log_weights[None] + log_state_count

    def anneal_back(starts: Any) -> np.ndarray:
        _, log_ratios = anneal_by_temperature(keys[2], machine, clamp, starts, steps, reverse=True)
        return log_ratios - log_state_count

    parts = {"forward": [_forward_estimates(log_weights)]}
    if task.reverse:
        parts["reverse"] = [_reverse_estimates(keys[2], states[None], log_weights, anneal_back)]
    return _widen_errors({name: _pool(part, task.inverse, steps) for name, part in parts.items()})


def _ais_from_mixture(key: Array, task: _Task, settings: Settings) -> dict[str, Estimate]:
    """AIS from a mixture of modes. The distinct rows share the chains, and run in chunks."""
    machine, unique, inverse, modes, reverse = task
    chains = max(MIN_CHAINS, settings.chains // devices.ceil_power_of_two(len(unique)))
    settings = replace(settings, chains=chains)
    at_once = devices.chains_at_once(CHAINS_AT_ONCE, machine.layout.state_size) // chains
    parts, rare_mode_shares = defaultdict(list), []
    chunks = devices.power_of_two_chunks(len(unique), at_once)
    settings = replace(settings, effort=settings.effort * min(1, MAX_FULL_CHUNKS / len(chunks)))
    for number, chunk in enumerate(chunks):
        keys = jax.random.split(jax.random.fold_in(key, number))
        population = populations.populate(keys[0], machine, unique[chunk], modes, settings)
        settings = replace(settings, steps=population.steps)  # The first chunk sets them for all.
        ends, log_weights = population.states, population.log_weights
        parts["forward"].append(_forward_estimates(log_weights))
        rare_mode_shares.append(population.rare_mode_share)
        if reverse:
            anneal_back = partial(_anneal_back, keys[1], population)
            parts["reverse"].append(_reverse_estimates(keys[1], ends, log_weights, anneal_back))
    estimates = {name: _pool(chunks, inverse, population.steps) for name, chunks in parts.items()}
    unexplored = max(0.0, float(np.mean(rare_mode_shares)) - populations.MAX_RARE_MODE_SHARE)
    return _widen_errors(estimates, UNEXPLORED_ERROR * unexplored)


def _anneal_back(key: Array, population: Population, starts: Any) -> np.ndarray:
    path, steps = population.path, population.steps
    return anneal_along(key, path, starts, steps, step_work(path.machine), reverse=True)[1]


def _log_mean_weights(log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's log of the mean weight, less its first-order bias, and the variance of that."""
    shares, chains = populations.normalised_weights(log_weights), log_weights.shape[1]
    variances = chains * shares.var(axis=1, ddof=1)
    return special.logsumexp(log_weights, axis=1, b=1 / chains) + variances / 2, variances


def _forward_estimates(log_weights: np.ndarray) -> _RowEstimates:
    values, variances = _log_mean_weights(log_weights)
    # Chains in modes of negligible weight say nothing of the anneal's quality, so the lightest 30%
    # are clipped before the spread is measured. Doubling about restores a normal's variance.
    clipped = np.maximum(log_weights, np.quantile(log_weights, 0.3, axis=1, keepdims=True))
    return _RowEstimates(values, variances, clipped.var(axis=1, ddof=1) * 2)


def _reverse_estimates(
    key: Array, ends: Array, forward_weights: np.ndarray, anneal_back: Callable[[Any], np.ndarray]
) -> _RowEstimates:
    """Reverse AIS: resample the forward chains' `ends` by weight, and anneal them back.

    No reverse chain starts in a mode of negligible weight, though the mixture has that mode. So Z
    comes from the runs A whose weight w is above a floor: P_forward(A) / Z = E_reverse[1_A / w].
    """
    (rows, chains, size), forward = ends.shape, _forward_estimates(forward_weights).values
    picks = _resample(key, populations.normalised_weights(forward_weights).astype(np.float32))
    starts = np.asarray(ends)[np.arange(rows)[:, None], picks].reshape(-1, size)
    log_weights = anneal_back(starts).reshape(rows, -1)
    floors = np.minimum(forward - MAX_NATS_UNDER_MEAN, -log_weights.min(axis=1))[:, None]
    forward_shares = np.mean(forward_weights >= floors, axis=1)
    values, variances = _log_mean_weights(np.where(-log_weights >= floors, log_weights, -np.inf))
    variances = variances + (1 - forward_shares) / (forward_shares * chains)
    return _RowEstimates(np.log(forward_shares) - values, variances, log_weights.var(1, ddof=1))


@jax.jit
def _resample(key: Array, shares: Array) -> Array:
    keys = jax.random.split(jax.random.fold_in(key, populations.UNUSED_STREAM), len(shares))
    return jax.vmap(populations.systematic_picks, (0, 0, None))(keys, shares, shares.shape[1])


def _pool(chunks: list[_RowEstimates], inverse: np.ndarray, steps: int) -> Estimate:
    """The mean over the original rows, from independent estimates for the distinct ones."""
    shares = np.bincount(inverse) / len(inverse)
    values, variances, log_weight_variances = (
        np.concatenate(column)[: len(shares)] for column in zip(*chunks, strict=True)
    )
    error, spread = np.sqrt(shares**2 @ variances), np.sqrt(shares @ log_weight_variances)
    return Estimate(float(shares @ values), float(error), float(spread), steps, values[inverse])


def _widen_errors(estimates: dict[str, Estimate], unexplored: float = 0.0) -> dict[str, Estimate]:
    """Widen the standard errors by what the sample variance of the weights cannot show.

    Log weights with the spread σ hide a tail that takes about exp(σ²) chains to see, and without it
    the estimate may be off by up to σ² / 2. The two directions may disagree by more, too, and
    `unexplored` is the error from modes that may have been missed.
    """
    spread = max(estimate.spread for estimate in estimates.values())
    tail_error = max(0.0, spread - MAX_SPREAD) ** 2 / 2
    values, errors = np.transpose([(x.value, x.standard_error) for x in estimates.values()])
    disagreement = max(0.0, np.ptp(values) - np.linalg.norm(errors)) / 2
    error = float(np.linalg.norm([errors.max(), tail_error, disagreement, unexplored]))
    return {name: replace(estimate, standard_error=error) for name, estimate in estimates.items()}
