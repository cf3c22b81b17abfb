"""Bounds on a binary machine's couplings J and fields h, in the spin units of `to_ising`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bmjax import checks
from bmjax.machine import Layout, Machine, Params, weighted_sums

UNBOUNDED = (-np.inf, np.inf)
# A bound is drawn in by this share, so that float32's rounding leaves a value within it.
ROUNDING_MARGIN = 1e-5


class Ranges(NamedTuple):
    """The lowest and the highest value of every coupling, and of every field."""

    couplings: tuple[Any, Any] = UNBOUNDED
    fields: tuple[Any, Any] = UNBOUNDED

    def scaled(self, factor: Any) -> "Ranges":
        return jax.tree.map(lambda bound: bound * factor, self)


def checked_range(bounds: Sequence[float] | None, name: str) -> tuple[float, float]:
    """(low, high) as floats. None is no bound."""
    array = checks.numeric(UNBOUNDED if bounds is None else bounds, name)
    if array.shape != (2,) or not array[0] <= 0 <= array[1]:
        raise ValueError(f"{name} must be (low, high), with low ≤ 0 ≤ high; got {bounds}")
    return float(array[0]), float(array[1])


def require_spins(layout: Layout, subject: str) -> None:
    layout.require_pairs(subject)
    if not layout.is_discrete or max(layout.widths) > 1 or layout.count("input"):
        raise ValueError(f"{subject} needs a machine of binary units, with no inputs")


def clip(machine: Machine, ranges: Ranges) -> Machine:
    """The machine within `ranges` that is nearest in (J, h).

    A weight is w = 4J, and a bias θ_i = 2h_i - Σ_j w_ij / 2. So a bias moves with its clipped
    weights, to keep its field where it was.
    """
    halves = {name: jnp.full(size, 0.5, jnp.float32) for name, size in machine.layout.sizes.items()}
    weight_range, twice_field_range = (
        [factor * (1 - ROUNDING_MARGIN) * bound for bound in bounds]
        for factor, bounds in ((4, ranges.couplings), (2, ranges.fields))
    )
    weights = {name: w.clip(*weight_range) for name, w in machine.params.weights.items()}
    clipped = machine.with_params(Params(weights, machine.params.biases))
    biases = {
        name: jnp.clip(bias + weighted_sums(machine, name, halves), *twice_field_range)
        - weighted_sums(clipped, name, halves)
        for name, bias in machine.params.biases.items()
    }
    return machine.with_params(Params(weights, biases))
