"""Learning Gaussian units in the coordinates where, given the other units, their noise is white.

With a group's precision matrix A = C Cᵀ those are Cᵀ x. A step S in them makes it
C (I + S + S² / 2) Cᵀ, which is positive definite, and keeps the conditional means where they were.
A precision thus grows by a factor in each step, and nearly collinear units learn as fast as any.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from bmjax.machine import Layout, Machine, Params, continuous, matmul
from bmjax.machine.units.gaussian import solve_lower

MIN_VARIANCE = 1e-5  # With this added to the data's, a constant column's precision stays finite.
# In white coordinates a gradient's entries are about 1 or less, unless the machine is far from the
# rows. There they reach millions, and Adam would remember that, and creep, for the rest of the run.
MAX_GRADIENT = 10.0
# `within_bounds` takes the largest of these fractions of a step that keeps Z finite.
STEP_FRACTIONS = np.array([1, 1 / 2, 1 / 8, 1 / 64, 0], np.float32)


def variance_floor(layout: Layout, params: Params) -> Any:
    """The penalty MIN_VARIANCE Σ λ / 2, as if the data had that much more variance."""
    names = layout.self_weights.values()
    return sum(MIN_VARIANCE / 2 * params.weights[name].sum() for name in names)


def add_variance_floor(layout: Layout) -> optax.GradientTransformation:
    """g ← g + MIN_VARIANCE / 2 for every precision, which is the gradient of `variance_floor`."""

    def add(grads: Any, _: Any) -> Params:
        floored = {n: grads.weights[n] + MIN_VARIANCE / 2 for n in layout.self_weights.values()}
        return grads._replace(weights=grads.weights | floored)

    return optax.stateless(add)


def with_whitening(
    optimizer: optax.GradientTransformation, layout: Layout
) -> optax.GradientTransformation:
    """`optimizer` in white coordinates: Δ = f(optimizer(f'(0)ᵀ g)), for f = `_change_of_params`."""

    def update(grads: Params, state: Any, params: Params) -> tuple[Params, Any]:
        change, zeros = partial(_change_of_params, layout, params), optax.tree.zeros_like(params)
        linear = params.weights | {name: zeros.weights[name] for name in layout.constrained}
        (grads,) = jax.vjp(change, zeros)[1](grads)
        largest = optax.tree.norm(grads, ord="inf")
        grads = optax.tree.scale(MAX_GRADIENT / jnp.maximum(largest, MAX_GRADIENT), grads)
        step, state = optimizer.update(grads, state, params._replace(weights=linear))
        return change(step), state

    return optax.GradientTransformation(optimizer.init, update)


class _Frame(NamedTuple):
    """A group's C, and S + S² / 2. Both are vectors if it has no links within it."""

    lower: Array
    growth: Array

    def unwhiten(self, columns: Array) -> Array:
        return _times(self.lower, columns)

    def compensate(self, columns: Array) -> Array:
        """The change of these local fields that keeps the means as the precisions grow."""
        return self.unwhiten(_times(self.growth, solve_lower(self.lower, columns)))


def _times(matrix: Array, columns: Array) -> Array:
    return matrix[:, None] * columns if matrix.ndim == 1 else matmul(matrix, columns)


def _change_of_params(layout: Layout, params: Params, step: Params) -> Params:
    """The change of the parameters that a `step` in the white coordinates makes."""
    weights, biases = dict(step.weights), dict(step.biases)
    frames: dict[str, _Frame] = {}
    for name, precision_name in layout.self_weights.items():
        precisions, growth = params.weights[precision_name], step.weights[precision_name]
        internal_link = f"{name}:{name}"
        if internal_link in weights:
            upper = jnp.triu(params.weights[internal_link], 1)
            upper_step = jnp.triu(step.weights[internal_link], 1)
            lower = jnp.linalg.cholesky(jnp.diag(precisions) - upper - upper.T)
            growth = jnp.diag(growth) - (upper_step + upper_step.T) / len(upper) ** 0.5
            frames[name] = frame = _Frame(lower, growth + matmul(growth, growth) / 2)
            matrix = frame.unwhiten(frame.unwhiten(frame.growth).T)
            weights[precision_name] = matrix.diagonal()
            weights[internal_link] = -jnp.triu(matrix, 1)
        else:
            frames[name] = frame = _Frame(jnp.sqrt(precisions), growth + growth**2 / 2)
            weights[precision_name] = precisions * frame.growth
        bias = params.biases[name][:, None]
        biases[name] = (frame.unwhiten(biases[name][:, None]) + frame.compensate(bias))[:, 0]
    for link in (link for link in layout.links if not link.internal):
        block, block_step = params.weights[link.name], weights[link.name]
        compensation: Any = 0.0
        if link.first in frames:
            block_step = frames[link.first].unwhiten(block_step)
            compensation = frames[link.first].compensate(block)
        if link.second in frames:
            block_step = frames[link.second].unwhiten(block_step.T).T
            compensation += frames[link.second].compensate(block.T).T
        # A block between two Gaussian groups gets half of each one's compensation.
        share = 1 / 2 if link.name in layout.constrained else 1
        weights[link.name] = block_step + share * compensation
    return Params(weights, biases)


def within_bounds(machine: Machine, change: Params) -> Params:
    """As much of `change` as leaves the machine a finite partition function."""
    if not machine.layout.constrained:
        return change

    def is_allowed(fraction: Any) -> Array:
        params = optax.tree.add_scale(machine.params, fraction, change)
        return continuous.joint(machine.with_params(params)).is_normalizable() | (fraction == 0)

    return optax.tree.scale(jnp.max(STEP_FRACTIONS * jax.vmap(is_allowed)(STEP_FRACTIONS)), change)
