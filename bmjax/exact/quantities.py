"""The public calls of `bmjax.exact`, each summed in the precision that it needs."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax import checks
from bmjax.checks import Numbers
from bmjax.exact.enumeration import (
    MAX_BINARY_UNITS,
    NUMBERS_AT_ONCE,
    Plan,
    TooLargeError,
    isolated_units,
    make_plan,
    planned_log_sums,
    planned_marginals,
    row_sums,
    sums,
)
from bmjax.exact.likelihood import Likelihood, likelihood
from bmjax.information import in_unit
from bmjax.machine import Machine, Params, continuous, matmul, precision, scales
from bmjax.machine.clamps import ClampArray, Known
from bmjax.machine.conversions import check_dense_size
from bmjax.machine.energies import energy
from bmjax.machine.known import clamped_phase, known_by_name, row_clamp, state_clamp
from bmjax.machine.naming import by_name


def log_partition(
    machine: Machine, temperature: Numbers = 1.0, *, known: Known | None = None
) -> Array:
    """log Z = log Σ_s exp(-E(s) / T), over the states that agree with `known`.

    >>> print(f"{bmjax.exact.log_partition(machine):.3f}")
    1.006
    """
    clamp = _state_clamp(machine, known)
    plan = sums(machine.layout, clamp.as_rows(), machine)

    def log_sums(machine: Machine, temperature: Array) -> Array:
        return plan.log_sums(_rescale(machine, temperature)) - machine.offset / temperature

    answers = _sum_precisely(log_sums, machine, temperature, clamp)
    return answers.reshape(clamp.shape[:-1]) + scales.log_volume(machine.layout, clamp.free)


def marginals(machine: Machine, temperature: Numbers = 1.0, *, known: Known | None = None) -> Array:
    """p_i, each unit's probability of being on, or a Gaussian unit's mean: (units,).

    >>> print(bmjax.exact.marginals(machine, known=[1, np.nan]))
    [1.    0.731]
    """
    means = _per_clamp(planned_marginals, machine, temperature, _state_clamp(machine, known))
    return scales.unstandardize(machine.layout, means)


def cooccurrences(
    machine: Machine, temperature: Numbers = 1.0, *, known: Known | None = None
) -> Array:
    """p_ij, each pair's probability of being on together: (units, units), p_i on the diagonal.

    With Gaussian units they are the means of the products.

    >>> print(f"{bmjax.exact.cooccurrences(machine)[0, 1]:.3f}")
    0.366
    """
    check_dense_size(machine)
    pairs = _per_clamp(_cooccurrences, machine, temperature, _state_clamp(machine, known))
    if not machine.layout.has_scales:
        return pairs
    (locations, spreads), xp = scales.locations_and_scales(machine.layout), checks.numpy_for(pairs)
    cross = (marginals(machine, temperature, known=known) - locations / 2)[..., None] * locations
    return spreads[:, None] * xp.asarray(pairs) * spreads + cross + xp.swapaxes(cross, -1, -2)


def mean_energy(
    machine: Machine, temperature: Numbers = 1.0, *, known: Known | None = None
) -> Array:
    """<E> = Σ_s P(s) E(s).

    >>> print(f"{bmjax.exact.mean_energy(machine):.3f}")
    0.269
    """
    clamp = _state_clamp(machine, known)
    return _per_clamp(_mean_energy, machine, temperature, clamp, is_energy=True)


def entropy(
    machine: Machine, temperature: Numbers = 1.0, *, known: Known | None = None, unit: str = "nats"
) -> Array:
    """H = log Z + <E> / T, of the distribution over whole states.

    >>> print(f"{bmjax.exact.entropy(machine):.3f}")
    1.275
    """
    clamp = _state_clamp(machine, known)
    nats = _per_clamp(_entropy, machine, temperature, clamp)
    return in_unit(nats + scales.log_volume(machine.layout, clamp.free), unit)


def distribution(
    machine: Machine, temperature: Numbers = 1.0, *, known: Known | None = None
) -> Array:
    """P(s) for every state of the free units, hidden ones included: (2^free,).

    Entry k is the state whose free units spell k in binary, the first the most significant.
    A categorical unit is one digit, which counts through the values that `known` leaves it.

    >>> print(bmjax.exact.distribution(machine))
    [0.366 0.134 0.134 0.366]
    """
    checks.require_concrete(known=known)
    machine.layout.require_discrete("exact.distribution")
    clamp = _state_clamp(machine, known)
    if clamp.ndim != 1:
        raise ValueError("distribution takes one row of known values")
    table, free = machine.layout.unit_table, clamp.free
    options = free[table.indices] & table.valid
    bases = np.maximum(options.sum(axis=1) + table.binary, 1)
    if (count := math.prod(bases.tolist())) > 2**MAX_BINARY_UNITS:
        raise TooLargeError(
            f"the machine is too large to enumerate: {np.sum(bases > 1)} free units, and the limit"
            f" is {MAX_BINARY_UNITS} binary ones"
        )
    # The states are counted in a mixed radix, with a digit for each unit.
    digits = (options.cumsum(axis=1) - ~table.binary[:, None])[table.unit, table.value]
    numbering = (count // bases.cumprod())[table.unit], bases[table.unit], digits

    def probabilities(machine: Machine, temperature: Array) -> Array:
        return _distribution(_rescale(machine, temperature), clamp, numbering, count)

    return _sum_precisely(probabilities, machine, temperature, clamp)


def free_energy(machine: Machine, rows: Known, temperature: Numbers = 1.0) -> Array:
    """F(v) = -T log Σ_h exp(-E(v, h) / T) for each row. Unknown values are summed over too.

    >>> print(bmjax.exact.free_energy(machine, [[1, np.nan]]))
    [-0.313]
    """
    clamp = clamped_phase(machine.layout, _row_clamp(machine, rows))
    plan = row_sums(machine.layout, clamp, machine)
    volume = scales.log_volume(machine.layout, clamp.free)

    def free_energies(machine: Machine, temperature: Array) -> Array:
        log_sums = plan.log_sums(_rescale(machine, temperature))
        return machine.offset - temperature * (log_sums + volume)

    return _sum_precisely(free_energies, machine, temperature, clamp, is_energy=True)


def log_likelihood(machine: Machine, rows: Known, temperature: Numbers = 1.0) -> Array:
    """log P of each row's known values, in nats; given its inputs, if the machine has any.

    >>> print(bmjax.exact.log_likelihood(machine, rows))
    [-1.006 -1.006]
    """
    return _from_likelihood(Likelihood.of_rows, machine, rows, temperature)


def kl_divergence(
    machine: Machine,
    rows: Known,
    temperature: Numbers = 1.0,
    *,
    weights: Numbers | None = None,
    unit: str = "nats",
) -> Array:
    """G(P⁺, P⁻), from the distribution of `rows` to the machine's.

    It is an average over the distinct inputs, and over the distinct patterns of missing values.

    >>> print(f"{bmjax.exact.kl_divergence(machine, rows):.3f}")
    0.313
    """
    checks.require_concrete(rows=rows, weights=weights)
    if machine.layout.continuous:
        raise ValueError("rows are infinitely far from a density: use log_likelihood")
    return in_unit(_from_likelihood(Likelihood.kl, machine, rows, temperature, weights), unit)


def gradient(
    machine: Machine, rows: Known, temperature: Numbers = 1.0, *, weights: Numbers | None = None
) -> Params:
    """∂G/∂w_ij = -(p⁺_ij - p⁻_ij) / T and likewise for the biases, shaped like `machine.params`.

    >>> print(bmjax.exact.gradient(machine, [[1, 1]]).biases["visible"])
    [-0.5 -0.5]
    """
    grads = _from_likelihood(Likelihood.gradient, machine, rows, temperature, weights)
    return jax.tree.map(lambda leaf: leaf / checks.temperature(temperature), grads)


def _from_likelihood(
    quantity: Callable[[Likelihood, Machine], Any],
    machine: Machine,
    rows: Known,
    temperature: Numbers,
    weights: Numbers | None = None,
) -> Any:
    """`quantity`, a method of `Likelihood`, for these rows and the machine at `temperature`."""
    plan = likelihood(machine.layout, _row_clamp(machine, rows), weights, machine)
    return _sum_precisely(
        lambda machine, temperature: quantity(plan, _rescale(machine, temperature)),
        machine,
        temperature,
        ClampArray.concatenate(plan.free.batches),
        is_traced=checks.traced(plan),
    )


def _rescale(machine: Machine, temperature: Array) -> Machine:
    return precision.without_offset(machine).rescaled(temperature)


def _sum_precisely(
    answer: Callable[[Machine, Array], Any],
    machine: Machine,
    temperature: Numbers,
    clamp: ClampArray,
    *,
    is_energy: bool = False,
    is_traced: bool = False,
) -> Any:
    """`answer(machine, temperature)`, summed with enough digits for the states within `clamp`."""
    temperature = checks.temperature(temperature)
    continuous.check(plain := machine.without_metadata())
    if precision.fits_float32(plain, temperature):
        return jax.tree.map(jnp.float32, answer(plain, jnp.asarray(temperature)))
    traced = checks.staged(machine, temperature, clamp) or is_traced
    originals = precision.valid_originals(machine)
    with nullcontext(plain) if traced else precision.in_float64(plain, originals) as machine:
        temperature = jnp.asarray(temperature, jnp.float32 if traced else jnp.float64)
        magnitude = precision.energy_magnitude(machine, clamp) / (1 if is_energy else temperature)

        def check_rounding(result: Array) -> Array:
            computed = jnp.float32(result) if traced else result
            lost = precision.is_lost_to_rounding(computed, magnitude)
            if not traced and lost.any():
                raise precision.rounding_refusal(float(magnitude))
            return jnp.float32(result * jnp.where(lost, jnp.nan, 1))

        return jax.tree.map(check_rounding, answer(machine, temperature))


def _row_clamp(machine: Machine, rows: Known) -> ClampArray:
    return row_clamp(machine.layout, by_name(machine.encoding, rows, for_likelihood=True))


def _state_clamp(machine: Machine, known: Known | None) -> ClampArray:
    return state_clamp(machine.layout, known_by_name(machine, known))


def _per_clamp(
    answer: Callable[..., Array],
    machine: Machine,
    temperature: Numbers,
    clamp: ClampArray,
    *,
    is_energy: bool = False,
) -> Array:
    """`answer(machine at T = 1, row, plan)` for each row. An energy is scaled back to T."""
    rows = clamp.as_rows()
    plan = make_plan(machine.layout, rows, isolated_units(machine))

    def of_rows(machine: Machine, temperature: Array) -> Array:
        values = _map_rows(answer, _rescale(machine, temperature), rows, plan)
        return machine.offset + temperature * values if is_energy else values

    answers = _sum_precisely(of_rows, machine, temperature, rows, is_energy=is_energy)
    return answers if clamp.ndim == 2 else answers[0]


@partial(jax.jit, static_argnames=("answer", "plan"))
def _map_rows(answer: Callable[..., Any], machine: Machine, rows: ClampArray, plan: Plan) -> Any:
    return lax.map(lambda clamp: answer(machine, clamp, plan), rows)


def _cooccurrences(machine: Machine, clamp: ClampArray, plan: Plan) -> Array:
    """The covariances are the derivatives of the marginals with respect to the biases."""
    origin = jnp.zeros_like(machine.offset, shape=len(clamp))
    shifted_marginals = partial(planned_marginals, machine, clamp, plan)

    def row(direction: Array) -> Array:
        means, grads = jax.jvp(shifted_marginals, (origin,), (direction,))
        return grads + means * matmul(means, direction)

    pairs = lax.map(row, jnp.eye(len(clamp), dtype=origin.dtype))
    return jnp.clip(pairs, 0, 1) if machine.layout.is_discrete else pairs


def _mean_energy(machine: Machine, clamp: ClampArray, plan: Plan) -> Array:
    """<E> = T² ∂ log Z / ∂T, at T = 1."""
    return jax.grad(_log_sum)(jnp.ones_like(machine.offset), machine, clamp, plan)


def _entropy(machine: Machine, clamp: ClampArray, plan: Plan) -> Array:
    terms = jax.value_and_grad(_log_sum)(jnp.ones_like(machine.offset), machine, clamp, plan)
    return jnp.add(*terms) if plan.continuous else jnp.maximum(jnp.add(*terms), 0)


def _log_sum(temperature: Array, machine: Machine, clamp: ClampArray, plan: Plan) -> Array:
    return planned_log_sums(machine.rescaled(temperature), clamp[None], plan)[0]


@partial(jax.jit, static_argnames="count")
def _distribution(machine: Machine, clamp: ClampArray, numbering: tuple, count: int) -> Array:
    """`numbering` has each entry's place value, its base, and the digit at which it is on."""
    place_value, base, digit = numbering

    def log_weight(number: Array) -> Array:
        return -energy(machine, clamp.impose(number // place_value % base == digit))

    at_once = min(count, 2**14, max(1, NUMBERS_AT_ONCE // len(clamp)))
    return jax.nn.softmax(lax.map(log_weight, jnp.arange(count), batch_size=at_once))
