"""Annealing schedules. Each is an array with one temperature for every cycle."""

from collections.abc import Iterable
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from bmjax import checks
from bmjax.machine import Machine, continuous, entries, join
from bmjax.machine.conversions import from_dense, to_dense
from bmjax.machine.edge_list import EdgeList
from bmjax.machine.metadata import unwrap
from bmjax.machine.terms import TERMS
from bmjax.machine.weight_blocks import without_terms

__all__ = [
    "constant",
    "default",
    "geometric",
    "linear",
    "logarithmic",
    "settling",
    "table",
    "temperature_range",
]


def geometric(start: float, stop: float, cycles: int) -> np.ndarray:
    """From `start` to `stop` by a constant factor. A single cycle runs at `stop`.

    >>> print(bmjax.schedules.geometric(4, 1, 3))
    [4. 2. 1.]
    """
    checks.temperatures([start, stop])
    if not checks.traced(start, stop) and min(start, stop) == 0:
        raise ValueError("a geometric schedule cannot reach 0: use a linear one, or a table")
    spaced = checks.numpy_for(start, stop).geomspace(stop, start, checks.count(cycles, "cycles"))
    return spaced[::-1].astype(np.float32)


def linear(start: float, stop: float, cycles: int) -> np.ndarray:
    """From `start` to `stop` by a constant step. A single cycle runs at `stop`.

    >>> print(bmjax.schedules.linear(2, 0, 3))
    [2. 1. 0.]
    """
    checks.temperatures([start, stop])
    spaced = checks.numpy_for(start, stop).linspace(stop, start, checks.count(cycles, "cycles"))
    return spaced[::-1].astype(np.float32)


def logarithmic(scale: float, cycles: int) -> np.ndarray:
    """T_k = `scale` / log(1 + k) for k = 1, 2, ...

    With a large enough scale the state converges to a global minimum (Geman and Geman, 1984),
    but more slowly than anyone can wait for.

    >>> print(bmjax.schedules.logarithmic(1, 3).round(2))
    [1.44 0.91 0.72]
    """
    steps = np.arange(1, checks.count(cycles, "cycles") + 1)
    return (checks.temperature(scale) / np.log1p(steps)).astype(np.float32)


def constant(temperature: float, cycles: int) -> np.ndarray:
    """One temperature throughout. At 0 this is a quench.

    >>> print(bmjax.schedules.constant(1, 3))
    [1. 1. 1.]
    """
    return table([(temperature, cycles)])


def table(stages: Iterable[tuple[float, int]]) -> np.ndarray:
    """Pairs of (temperature, cycles), one after the other.

    >>> print(bmjax.schedules.table([(2, 1), (1, 2)]))
    [2. 1. 1.]
    """
    stages = list(stages)
    if any(not np.iterable(stage) or len(stage) != 2 for stage in stages):
        raise ValueError("each stage of a table must be a pair: temperature, cycles")
    temperatures = checks.schedule([temperature for temperature, _ in stages])
    return temperatures.repeat(np.array([checks.count(cycles, "cycles") for _, cycles in stages]))


def temperature_range(machine: Machine) -> tuple[float, float]:
    """A hot and a cold temperature, both proportional to the weights.

    Hot is the largest of the units' root-mean-square energy gaps (local fields) over random states,
    so every unit still moves there. Cold is well under the smallest of those. It is also under most
    weights and biases, for where the weights are penalties, only the biases tell the allowed states
    apart. Gaussian units are first integrated out.

    >>> bmjax.schedules.temperature_range(machine)
    (1.0, 0.025)
    """
    machine = machine.without_metadata()
    if machine.layout.continuous:
        if machine.layout.is_real[machine.layout.count("input") :].all():
            return 1.0, 1.0
        with jax.ensure_compile_time_eval():
            machine = _discrete_marginal(unwrap(machine)[0])
    if is_traced := checks.traced(machine):
        machine = jax.lax.stop_gradient(machine)
    xp, of_terms = checks.numpy_for(machine), _term_field_moments(machine)
    machine = without_terms(machine)
    if is_traced:
        weights, first, second, _ = entries(machine)
        biases = join(machine.layout, machine.params.biases)
    else:
        first, second, weights, biases = cast(Any, EdgeList.of(machine))
    size = {"length" if is_traced else "minlength": len(biases)}
    sums, squares = (
        xp.bincount(first, values, **size) + xp.bincount(second, values, **size)
        for values in (weights, weights**2)
    )
    # Over random states, a local field has the mean θ + Σ w / 2 and the variance Σ w² / 4.
    means, variances = biases + sums / 2, squares / 4
    if of_terms:
        means, variances = means + of_terms[0], variances + of_terms[1]
        weights = xp.append(weights, of_terms[2])
    rms_fields = xp.hypot(means, xp.sqrt(variances))[machine.layout.count("input") :]
    hot, cold = rms_fields.max(), rms_fields.min(where=rms_fields > 0, initial=np.inf) / 40
    # Cold is also under these shares of a small weight and a small bias, ignoring any near zero.
    for values, share in ((weights, 1 / 2), (biases, 1 / 6)):
        cold = xp.fmin(cold, share * _lower_quartile(abs(values), 1e-6 * hot))
    ends = xp.where(hot > 0, xp.stack([hot, cold]), 1.0)
    return tuple(ends if is_traced else ends.tolist())


def _term_field_moments(machine: Machine) -> tuple:
    """The rough mean and variance of the terms' local fields in random states, and weights."""
    if machine.terms is None:
        return ()
    xp = checks.numpy_for(machine)
    weights = xp.asarray(machine.params.weights[TERMS])
    numbers, entries, factors = map(xp.asarray, machine.terms[:3])
    length = "length" if checks.traced(machine) else "minlength"
    orders = xp.bincount(numbers, **{length: len(weights)})
    chances, gains = 0.5 ** (orders - 1.0)[numbers], factors * weights[numbers]
    size = {length: machine.layout.state_size}
    means = xp.bincount(entries, gains * chances, **size)
    return means, xp.bincount(entries, gains**2 * chances * (1 - chances), **size), weights


@jax.jit
def _discrete_marginal(machine: Machine) -> Machine:
    """The dense machine of the discrete units' marginal distribution, without the inputs."""
    layout, free = machine.layout, jnp.asarray(machine.layout.is_real)
    weights, biases, _ = continuous.integrate_out(layout, *to_dense(machine), free)
    biases += weights.diagonal() / 2  # A binary unit has s² = s.
    discrete = np.flatnonzero(layout.within(layout.discrete_names("visible", "hidden")))
    return from_dense(weights[np.ix_(discrete, discrete)], biases[discrete])


def _lower_quartile(values: Any, floor: Any) -> Any:
    """The lower quartile of the `values` above `floor`, or NaN if there are none."""
    if checks.traced(floor):
        return jnp.nanquantile(jnp.append(jnp.where(values > floor, values, np.nan), np.nan), 0.25)
    return np.quantile(values[values > floor], 0.25) if (values > floor).any() else np.nan


def default(machine: Machine, cycles: int = 200) -> np.ndarray:
    """The geometric schedule over `temperature_range(machine)`.

    >>> bmjax.schedules.default(machine).shape
    (200,)
    """
    return geometric(*temperature_range(machine), cycles)


def settling(machine: Machine, cycles: int, temperature: float = 1.0) -> np.ndarray:
    """For sampling at `temperature`: cool to it in half the cycles, and stay for the rest.

    >>> print(bmjax.schedules.settling(machine, 4, temperature=0.5))
    [1.  0.5 0.5 0.5]
    """
    xp = checks.numpy_for(machine, temperature)
    hot = xp.maximum(temperature_range(machine)[0], temperature)
    cooling = geometric(hot, temperature, (checks.count(cycles, "cycles") + 1) // 2)
    return xp.pad(cooling, (0, cycles // 2), mode="edge")
