"""log Z at every rung of a tempered run, and the free energy, entropy and heat capacity between.

Bennett's acceptance ratio (1976) gives the ratio of two neighbouring rungs' Z from the energies of
both. It also links the hottest rung to T = ∞, where Z counts the states, from the works of short
anneals in both directions. Between two rungs, the energies of both are reweighted (Ferrenberg and
Swendsen, 1989). Errors come from the jackknife over groups of chains. All of it is in float64.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from bmjax import checks, kernels
from bmjax.kernels.types import Plan
from bmjax.machine.clamps import ClampArray
from bmjax.sampling.importance import beta_at

GROUPS = 16  # The jackknife's. Its error is then known to about a fifth.
MAX_RECORDS = 256  # For each chain and rung. More would hardly lower the error.
# The anneals to and from T = ∞ make this share of the run's updates, within these bounds.
ANNEAL_SHARE, MIN_ANNEAL_CYCLES, MAX_ANNEAL_CYCLES, MAX_ANNEALS = 1 / 16, 16, 4096, 128
# The early and the late records may differ by this many standard errors. Any more is drift.
MAX_CHANCE_DRIFT = 3
BIAS_PER_DRIFT = 2  # Slow chains still have further to go than they went in the records.
HOTTEST = 1e20  # This stands for T = ∞.


class EnergyRecords(NamedTuple):
    """What a tempered run keeps for its thermodynamics. Any leading axes are those of `vmap`."""

    energies: Any  # (chains, records, rungs), from the second half of the run.
    cooling_works: Any  # (anneals,): Σ Δβ E from T = ∞ to the hottest rung.
    heating_works: Any  # The same on the way back, with its sign reversed.
    log_state_count: Any


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Thermodynamics:
    """Quantities of the whole machine, each shaped like the temperatures. Boltzmann's k is 1.

    Attributes:
        log_partition: log Z.
        free_energy: -T log Z.
        mean_energy: ⟨E⟩.
        entropy: log Z + ⟨E⟩ / T, in nats.
        heat_capacity: (⟨E²⟩ - ⟨E⟩²) / T².
        errors: The standard errors of those five, under the same names.
    """

    log_partition: Any
    free_energy: Any
    mean_energy: Any
    entropy: Any
    heat_capacity: Any
    errors: Any = None


def record(
    key: Array,
    plan: Plan,
    clamp: ClampArray,
    hot: Array,
    states: Array,
    energies: Array,
    cycles: int,
) -> EnergyRecords:
    """Thin a run's `energies`, and anneal between T = ∞ and the `hot` rung, which has `states`."""
    chains, records, rungs = energies.shape
    anneals, layout = int(np.clip(chains, GROUPS, MAX_ANNEALS)), plan.machine.layout
    steps = ANNEAL_SHARE * cycles * chains * rungs / (2 * anneals)
    betas = beta_at(np.linspace(0, 1, int(np.clip(steps, MIN_ANNEAL_CYCLES, MAX_ANNEAL_CYCLES))))

    def works(key: Array, start: Array | int, betas: np.ndarray) -> Array:
        temperatures = jnp.minimum(hot / betas[:-1].astype("f"), HOTTEST)
        history = kernels.run(plan, key, start, clamp, temperatures, history=True).history
        return jnp.sum(history * np.diff(betas).astype("f"), axis=1) / hot

    cooling_key, heating_key = jax.random.split(key)
    zero_fields = jnp.zeros(layout.state_size, jnp.float32)
    return EnergyRecords(
        energies[:, records // 2 :: -(records // -(2 * MAX_RECORDS))],
        works(cooling_key, anneals, betas),
        -works(heating_key, states[np.arange(anneals) % chains], betas[::-1]),
        layout.conditional().log_normalizer(zero_fields, clamp).sum(),
    )


def estimate(records: EnergyRecords, ladder: Any, temperatures: Any) -> Thermodynamics:
    """The quantities at `temperatures`. Under `jit` or `vmap` it calls back to the host."""
    batch = np.shape(records.log_state_count)
    arrays = ladder, jnp.broadcast_to(temperatures, (*batch, np.shape(temperatures)[-1])), *records
    table: Any = np.vectorize(_table, signature="(r),(t),(c,n,r),(a),(a),()->(2,5,t)")
    if checks.traced(arrays):
        shape = jax.ShapeDtypeStruct((*batch, 2, 5, np.shape(temperatures)[-1]), jnp.float32)
        results = jax.pure_callback(
            lambda *arrays: table(*arrays).astype("f"), shape, *arrays, vmap_method="broadcast_all"
        )
    else:
        results = table(*arrays)
    values, errors = checks.numpy_for(results).moveaxis(results, (-3, -2), (0, 1))
    return Thermodynamics(*values, Thermodynamics(*errors))  # type: ignore[call-arg]


def _table(ladder: np.ndarray, temperatures: np.ndarray, *arrays: np.ndarray) -> np.ndarray:
    """The values and the errors of the five quantities: (2, 5, temperatures)."""
    records = EnergyRecords(*(np.asarray(array, np.float64) for array in arrays))
    betas, (chains, count, rungs) = 1 / ladder.astype(np.float64), records.energies.shape
    energies = records.energies.reshape(-1, rungs).T
    if chains * count < GROUPS:
        raise ValueError(f"thermodynamics needs {GROUPS} records or more: raise cycles or chains")
    links = [_bennett(records.cooling_works, records.heating_works)]
    links += [
        _bennett(rise * energies[rung], rise * energies[rung + 1])
        for rung, rise in enumerate(np.diff(betas))
    ]
    ratios, replicates, variances = (np.cumsum(x, axis=0) for x in zip(*links, strict=True))
    # The first column has all the records, and each of the others lacks one group of them.
    log_zs = records.log_state_count + np.column_stack([ratios, replicates])
    is_kept = _groups(chains * count) != np.arange(-1, GROUPS)[:, None]
    drift, rung_means, columns = _drift(records.energies), energies.mean(axis=1), []
    for beta in 1 / temperatures.astype(np.float64):
        colder = int(np.clip(np.searchsorted(betas, beta), 1, rungs - 1))
        pair = slice(colder - 1, colder + 1)
        estimates, effective = _reweight(beta, betas[pair], log_zs[pair], energies[pair], is_kept)
        errors = np.sqrt((GROUPS - 1) * estimates[:, 1:].var(axis=1))
        # The jackknife sees neither rungs that hardly overlap, nor chains that all still drift.
        # If one record has all the weight, ⟨E⟩ could be anywhere between the two rungs'.
        mean_error = beta * (np.ptp(rung_means[pair]) / effective + BIAS_PER_DRIFT * drift)
        log_z_error = np.sqrt(np.interp(beta, betas, variances))
        log_z_error += (beta - betas[0]) * BIAS_PER_DRIFT * drift
        # Chains that froze at different energies can give an entropy that no machine has.
        log_z_error += abs(estimates[3, 0] - np.clip(estimates[3, 0], 0, records.log_state_count))
        variance_error = mean_error * (mean_error + np.sqrt(abs(estimates[4, 0])))
        floors = abs(_quantities(beta, log_z_error, mean_error, variance_error))
        columns.append([estimates[:, 0], np.maximum(errors, floors)])
    return np.moveaxis(np.array(columns), 0, -1)


def _quantities(beta: float, log_z: Any, mean: Any, variance: Any) -> np.ndarray:
    """The five quantities, from log Z and the `mean` and `variance` of βE."""
    return np.stack([log_z, -log_z / beta, mean / beta, log_z + mean, variance])


def _drift(energies: np.ndarray) -> float:
    """How far a ladder's total energy moves from the early records to the late, beyond chance.

    Swaps keep the total as it is. One rung's energy can be steady, and wrong, while heat flows by.
    """
    totals = energies.sum(axis=2)
    is_late = np.arange(totals.shape[1]) >= totals.shape[1] / 2
    terms = 4 * (is_late - is_late.mean()) * (totals - totals.mean()) / totals.size
    by_group = np.bincount(_groups(terms.size), terms.ravel())
    chance = MAX_CHANCE_DRIFT**2 * GROUPS * by_group.var(ddof=1)
    return np.sqrt(np.maximum(by_group.sum() ** 2 - chance, 0))


def _groups(count: int) -> np.ndarray:
    """The group of each record. Groups are whole chains, or with few chains long stretches."""
    return np.arange(count) * GROUPS // count


class _Link(NamedTuple):
    log_ratio: float  # log(Z_cold / Z_hot)
    replicates: np.ndarray  # The same without each group.
    variance: float  # If all the works were independent.


def _bennett(hot_works: np.ndarray, cold_works: np.ndarray) -> _Link:
    """Solve Σ_hot σ(-W - x) = Σ_cold σ(W + x) for the log ratio x. The counts must be equal."""
    from scipy.optimize import brentq  # It is slow to import.

    def imbalance(log_ratio: float) -> float:
        """The sides' logarithms are compared, since far-apart works make both tiny."""
        hot, cold = (special.log_expit(x) for x in (-hot_works - log_ratio, cold_works + log_ratio))
        return np.logaddexp.reduce(hot) - np.logaddexp.reduce(cold)

    works = np.concatenate([hot_works, cold_works])
    if not np.isfinite(works).all():
        return _Link(np.nan, np.full(GROUPS, np.nan), np.nan)
    log_ratio = brentq(imbalance, -works.max() - 1, -works.min() + 1, xtol=1e-7)
    hot, cold = special.expit(-hot_works - log_ratio), special.expit(cold_works + log_ratio)
    slope = max(hot @ (1 - hot) + cold @ (1 - cold), 1e-100)
    influences = (hot - cold) / slope  # To first order, each pair of works adds this to x.
    replicates = log_ratio - np.bincount(_groups(len(hot)), influences) * GROUPS / (GROUPS - 1)
    return _Link(log_ratio, replicates, max(1 / slope - 2 / len(hot), 0))


def _reweight(
    beta: float, betas: np.ndarray, log_zs: np.ndarray, energies: np.ndarray, is_kept: np.ndarray
) -> tuple[np.ndarray, float]:
    """The five quantities at `beta`, from two rungs' `energies`, for each row of `is_kept`.

    It also gives the first row's effective number of records.
    """
    pooled, is_kept = energies.ravel(), np.tile(is_kept, 2)
    log_densities = (beta - betas[:, None]) * pooled - log_zs[:, :1]
    log_weights = -np.logaddexp(*log_densities)
    shares, largest = special.expit(log_densities[0] - log_densities[1]), log_weights.max()
    # A replicate's weights follow its small changes of the two rungs' log Z.
    changes = (log_zs - log_zs[:, :1]).T @ np.stack([shares, 1 - shares])
    weights = np.exp(log_weights - largest + changes.clip(-100, 100)) * is_kept + 1e-300
    totals, deviations = weights.sum(axis=1), pooled - pooled.mean()
    log_z = largest + np.log(2 * totals / is_kept.sum(axis=1))
    shift, square = weights @ deviations / totals, weights @ deviations**2 / totals
    mean = pooled.mean() + shift
    estimates = _quantities(beta, log_z, beta * mean, beta**2 * (square - shift**2))
    return estimates, totals[0] ** 2 / (weights[0] @ weights[0])
