"""Exact answers by enumeration: a feature, and the oracle for every sampler.

Up to 24 free units are enumerated, not counting groups without links among them, which sum out.
`known` is as in `anneal`: with one row it conditions the answer, with several it gives an answer
for each. Machines and temperatures may be traced. `known` and data rows may not, since they
decide what is enumerated.
"""

import math
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax import checks
from bmjax.categories import slots
from bmjax.checks import Numbers
from bmjax.clamping import FREE, Known, clamped_phase, row_cells, unit_cells
from bmjax.energies import energy
from bmjax.enumeration import (
    LIMIT,
    Plan,
    TooLargeError,
    make_plan,
    planned_log_sums,
    sums,
)
from bmjax.exact_likelihood import likelihood
from bmjax.information import in_unit
from bmjax.machine import Machine, Params, matmul, split

__all__ = [
    "cooccurrences",
    "distribution",
    "entropy",
    "free_energy",
    "gradient",
    "kl_divergence",
    "log_likelihood",
    "log_partition",
    "marginals",
    "mean_energy",
]


def log_partition(
    machine: Machine, temperature: Numbers = 1.0, *, known: Known | None = None
) -> Array:
    """log Z = log Σ_s exp(-E(s) / T), over the states that agree with `known`."""
    cells = _concrete(unit_cells(machine.layout, known))
    answers = sums(machine.layout, np.atleast_2d(cells)).of(_at(machine, temperature))
    return answers if cells.ndim == 2 else answers[0]


def marginals(machine: Machine, temperature: Numbers = 1.0, *, known: Known | None = None) -> Array:
    """p_i, each unit's probability of being on: (units,)."""
    return _for_each_clamp(_marginals, _at(machine, temperature), known)


def cooccurrences(
    machine: Machine, temperature: Numbers = 1.0, *, known: Known | None = None
) -> Array:
    """p_ij, each pair's probability of being on together: (units, units), p_i on the diagonal."""
    return _for_each_clamp(_cooccurrences, _at(machine, temperature), known)


def mean_energy(
    machine: Machine, temperature: Numbers = 1.0, *, known: Known | None = None
) -> Array:
    """<E> = Σ_s P(s) E(s)."""
    scaled = _for_each_clamp(_mean_energy, _at(machine, temperature), known)
    return scaled * checks.temperature(temperature)


def entropy(
    machine: Machine, temperature: Numbers = 1.0, *, known: Known | None = None, unit: str = "nats"
) -> Array:
    """H = log Z + <E> / T, of the distribution over whole states."""
    scaled = _at(machine, temperature)
    nats = log_partition(scaled, known=known) + mean_energy(scaled, known=known)
    return in_unit(jnp.maximum(nats, 0), unit)


def distribution(
    machine: Machine, temperature: Numbers = 1.0, *, known: Known | None = None
) -> Array:
    """P(s) for every state of the free units, hidden ones included: (2^free,).

    Entry k is the state whose free units spell k in binary, the first the most significant.
    A categorical unit is one digit, which counts through the values that `known` leaves it.
    """
    cells = _concrete(unit_cells(machine.layout, known))
    if cells.ndim != 1:
        raise ValueError("distribution takes one row of known values")
    table, free = slots(machine.layout.widths), cells == FREE
    options = free[table.places] & table.real
    bases = np.maximum(options.sum(axis=1) + table.binary, 1)
    if (count := math.prod(bases.tolist())) > 2**LIMIT:
        raise TooLargeError(
            f"the machine is too large to enumerate: {np.sum(bases > 1)} free units, and the limit"
            f" is {LIMIT} binary ones"
        )
    digits = (options.cumsum(axis=1) - ~table.binary[:, None])[table.unit, table.value]
    spelling = (count // bases.cumprod())[table.unit], bases[table.unit], digits
    return _distribution(_at(machine, temperature), cells, spelling, count)


def free_energy(machine: Machine, rows: Known, temperature: Numbers = 1.0) -> Array:
    """F(v) = -T log Σ_h exp(-E(v, h) / T) for each row. Unknown cells are summed over too."""
    cells = clamped_phase(machine.layout, _concrete(row_cells(machine.layout, rows)))
    log_sums = sums(machine.layout, cells).of(_at(machine, temperature))
    return -checks.temperature(temperature) * log_sums


def log_likelihood(machine: Machine, rows: Known, temperature: Numbers = 1.0) -> Array:
    """log P of each row's known cells, in nats; given its inputs, if the machine has any."""
    cells = _concrete(row_cells(machine.layout, rows))
    return likelihood(machine.layout, cells).of_rows(_at(machine, temperature))


def kl_divergence(
    machine: Machine,
    rows: Known,
    temperature: Numbers = 1.0,
    *,
    weights: Numbers | None = None,
    unit: str = "nats",
) -> Array:
    """G(P⁺, P⁻), from the distribution of `rows` to the machine's.

    It is an average over the distinct inputs, and over the distinct patterns of missing cells.
    """
    cells = _concrete(row_cells(machine.layout, rows))
    nats = likelihood(machine.layout, cells, weights).kl(_at(machine, temperature))
    return in_unit(nats, unit)


def gradient(
    machine: Machine, rows: Known, temperature: Numbers = 1.0, *, weights: Numbers | None = None
) -> Params:
    """∂G/∂w_ij = -(p⁺_ij - p⁻_ij) / T and likewise for the biases, shaped like `machine.params`."""
    return jax.grad(
        lambda params: kl_divergence(
            machine.with_params(params), rows, temperature, weights=weights
        )
    )(machine.params)


def _at(machine: Machine, temperature: Numbers) -> Machine:
    return machine.rescaled(checks.temperature(temperature))


def _concrete(cells: np.ndarray) -> np.ndarray:
    if checks.traced(cells):
        raise ValueError("exact answers need known values and data that are not traced")
    return cells


def _for_each_clamp(answer: Callable[..., Array], machine: Machine, known: Known | None) -> Array:
    cells = _concrete(unit_cells(machine.layout, known))
    rows = np.atleast_2d(cells)
    plan = make_plan(machine.layout, rows)
    answers = _mapped(answer, machine, rows, plan)
    return answers if cells.ndim == 2 else answers[0]


@partial(jax.jit, static_argnames=("answer", "plan"))
def _mapped(answer: Callable[..., Array], machine: Machine, rows: Array, plan: Plan) -> Array:
    return lax.map(lambda cells: answer(machine, cells, plan), rows)


def _marginals(machine: Machine, cells: Array, plan: Plan, nudge: Array | None = None) -> Array:
    def log_sum(nudge: Array) -> Array:
        parts = split(machine.layout, nudge)
        biases = {name: bias + parts[name] for name, bias in machine.params.biases.items()}
        nudged = machine.with_params(machine.params._replace(biases=biases))
        return planned_log_sums(nudged, cells[None], plan)[0]

    slopes = jax.grad(log_sum)(jnp.zeros(len(cells), jnp.float32) if nudge is None else nudge)
    return jnp.where(cells == FREE, slopes, cells)


def _cooccurrences(machine: Machine, cells: Array, plan: Plan) -> Array:
    """The covariances are the derivatives of the marginals with respect to the biases."""
    origin = jnp.zeros(len(cells), jnp.float32)

    def row(direction: Array) -> Array:
        means, slopes = jax.jvp(partial(_marginals, machine, cells, plan), (origin,), (direction,))
        return slopes + means * matmul(means, direction)

    return jnp.clip(lax.map(row, jnp.eye(len(cells), dtype=jnp.float32)), 0, 1)


def _mean_energy(machine: Machine, cells: Array, plan: Plan) -> Array:
    return jax.grad(lambda t: planned_log_sums(machine.rescaled(t), cells[None], plan)[0])(1.0)


@partial(jax.jit, static_argnames="count")
def _distribution(machine: Machine, cells: Array, spelling: tuple, count: int) -> Array:
    worth, base, digit = spelling  # of each place

    def log_weight(number: Array) -> Array:
        return -energy(machine, jnp.where(cells == FREE, number // worth % base == digit, cells))

    return jax.nn.softmax(lax.map(log_weight, jnp.arange(count), batch_size=min(count, 2**14)))
