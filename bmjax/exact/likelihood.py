"""The exact likelihood of fixed rows, planned once and then computed for many machines."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax import checks
from bmjax.checks import Numbers
from bmjax.exact.enumeration import Sums, row_sums, sums
from bmjax.machine import Layout, Machine, Params, scales
from bmjax.machine.clamps import ClampArray, distinct
from bmjax.machine.known import clamped_phase, free_phase, is_soft


class Likelihood(NamedTuple):
    """log P(row) = log Z(row clamped) - log Z(only its inputs clamped), as two planned sums."""

    clamped: Sums
    free: Sums
    row_weights: np.ndarray
    entropy: float | None  # of the rows; None unless they are discrete
    log_scales: Any  # By this much a row's log density is lower in the data's units.

    def work(self, layout: Layout) -> int:
        return self.clamped.work(layout) + self.free.work(layout)

    @jax.jit
    def of_rows(self, machine: Machine) -> Array:
        return self.clamped.log_sums(machine) - self.free.log_sums(machine) - self.log_scales

    def mean(self, machine: Machine) -> Array:
        return jnp.sum(self.row_weights * self.of_rows(machine))

    @jax.jit
    def kl(self, machine: Machine) -> Array:
        assert self.entropy is not None
        return -self.entropy - self.mean(machine)

    @jax.jit
    def cooccurrences(self, machine: Machine) -> tuple[Params, Params]:
        """p⁺ and p⁻: the gradients of the clamped and the free log sums, averaged over the rows."""

        def total(phase: Sums, params: Params) -> Array:
            return jnp.sum(self.row_weights * phase.log_sums(machine.with_params(params)))

        statistics = jax.grad(total, argnums=1)
        return statistics(self.clamped, machine.params), statistics(self.free, machine.params)

    @jax.jit
    def gradient(self, machine: Machine) -> Params:
        return jax.grad(lambda params: -self.mean(machine.with_params(params)))(machine.params)


def likelihood(
    layout: Layout,
    clamp: ClampArray,
    weights: Numbers | None = None,
    machine: Machine | None = None,
) -> Likelihood:
    """`machine` is as in `sums`. Raises `TooLargeError` if either phase cannot be enumerated."""
    rows = clamp if layout.count("input") else ClampArray.unclamped(*clamp.shape)  # Z is shared.
    free = sums(layout, free_phase(layout, rows), machine)
    clamped = row_sums(layout, clamped_phase(layout, clamp), machine)
    row_weights = checks.row_weights(weights, len(clamp)).astype(np.float32)
    entropy = np.nan if checks.traced(clamp, weights) else data_entropy(layout, clamp, weights)
    return Likelihood(clamped, free, row_weights, entropy, scales.log_volume(layout, clamp.mask))


def data_entropy(layout: Layout, clamp: ClampArray, weights: Numbers | None = None) -> float | None:
    """The entropy of discrete rows, given their inputs and which of their values are missing."""
    if layout.continuous or is_soft(layout, clamp).any():
        return None
    row_weights, inputs = checks.row_weights(weights, len(clamp)), layout.count("input")
    inputs_only = ClampArray(clamp.values * (np.arange(clamp.shape[1]) < inputs), clamp.mask)
    return _entropy(clamp, row_weights) - _entropy(inputs_only, row_weights)


def _entropy(rows: ClampArray, row_weights: np.ndarray) -> float:
    totals = np.bincount(distinct(rows)[1], row_weights)
    return -float(np.sum(totals[totals > 0] * np.log(totals[totals > 0])))
