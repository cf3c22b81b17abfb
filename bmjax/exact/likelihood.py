"""The exact likelihood of fixed rows, planned once and then asked of many machines."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax import checks
from bmjax.checks import Numbers
from bmjax.exact.enumeration import Sums, sums
from bmjax.machine import Layout, Machine
from bmjax.machine.clamps import FREE, clamped_phase, distinct, free_phase


class Likelihood(NamedTuple):
    clamped: Sums
    free: Sums
    shares: np.ndarray
    entropy: float

    def work(self, layout: Layout) -> int:
        return self.clamped.work(layout) + self.free.work(layout)

    def of_rows(self, machine: Machine) -> Array:
        return self.clamped.of(machine) - self.free.of(machine)

    @jax.jit
    def mean(self, machine: Machine) -> Array:
        return jnp.sum(self.shares * self.of_rows(machine))

    def kl(self, machine: Machine) -> Array:
        return -self.entropy - self.mean(machine)


def likelihood(
    layout: Layout,
    cells: np.ndarray,
    weights: Numbers | None = None,
    machine: Machine | None = None,
) -> Likelihood:
    """`machine` is as in `sums`. Raises `TooLargeError` if either phase cannot be enumerated."""
    free = sums(layout, free_phase(layout, cells), machine)
    clamped = sums(layout, clamped_phase(layout, cells), machine)
    shares = checks.row_weights(weights, len(cells)).astype(np.float32)
    return Likelihood(clamped, free, shares, data_entropy(layout, cells, weights))


def data_entropy(layout: Layout, cells: np.ndarray, weights: Numbers | None = None) -> float:
    """The entropy of the rows, given their inputs and which of their cells are missing."""
    shares, inputs = checks.row_weights(weights, len(cells)), layout.count("input")
    given = np.hstack([cells[:, :inputs], cells[:, inputs:] == FREE], dtype=np.int8)
    return _entropy(cells, shares) - _entropy(given, shares)


def _entropy(rows: np.ndarray, shares: np.ndarray) -> float:
    totals = np.bincount(distinct(rows)[1], shares)
    return -float(np.sum(totals[totals > 0] * np.log(totals[totals > 0])))
