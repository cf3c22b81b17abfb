"""Optax transforms that measure a step by what it does to the distribution.

A step Δ changes the log weight of a state s by Δ · T(s), where T are its sufficient statistics.
Half the variance of that over the machine's states is the KL divergence that the step causes.
On clustered data it is thousands of times larger along a few directions, which move the modes'
shares, than along the others, so no one rate suits both.
"""

from functools import lru_cache
from typing import Any

import jax.numpy as jnp
import optax
from jax import Array
from jax.scipy.linalg import solve

from bmjax.estimators.mixture_phase import Probes
from bmjax.estimators.statistics import sufficient_statistics
from bmjax.learning.optimizer import rate_schedule
from bmjax.machine import Machine, Params, join, matmul, split
from bmjax.machine.energies import energy

RATE_FACTOR = 100.0  # The natural gradient's rate is this many times the one that Adam would get.
MOMENTUM = 0.5  # The gradient is averaged over about two steps.
# A step corrects the modes' shares by the rate times this. The chains take a few steps to follow,
# so far more would overshoot.
DAMPING = 0.1
MIN_SHARE_LEFT = 1e-3  # It is added to the rate's share, so that the damping stays finite at 0.
MIN_RIDGE = 1e-6  # This share of its trace keeps the Gram matrix positive definite in float32.
MAX_DIVERGENCE = 0.1  # At the full rate, one step may move the distribution by this many nats.


@lru_cache(maxsize=32)
def natural_gradient(rate: float) -> Any:
    """The damped natural gradient. Like `optax.adam`, the result takes a schedule, from `rate`.

    With the share r of the rate that is left, the step is -100 rate r² ε (F + ε)⁻¹ g, where F is
    the Fisher information and ε = 0.1 / r (Amari, 1998). The shares of the modes thus go on
    settling while all else comes to rest.
    """

    def with_schedule(schedule: optax.Schedule) -> optax.GradientTransformationExtraArgs:
        def share_left(step: Array) -> Array:
            return schedule(step) / rate if rate else jnp.float32(0)

        return optax.chain(
            optax.ema(MOMENTUM, debias=False),
            _damp_by_fisher(lambda step: DAMPING / (share_left(step) + MIN_SHARE_LEFT)),
            optax.scale_by_learning_rate(lambda step: RATE_FACTOR * rate * share_left(step) ** 2),
        )

    return with_schedule


def _damp_by_fisher(damping: optax.Schedule) -> optax.GradientTransformationExtraArgs:
    """ε (F + ε)⁻¹ g = g - Oᵀ (O Oᵀ + n ε)⁻¹ O g, where O holds n probes' centred statistics.

    This is Woodbury's identity for F = Oᵀ O / n. The `centres` are those of `with_centring`.
    """

    def update(
        grads: Any,
        step: Any,
        params: Any = None,
        *,
        machine: Machine,
        probes: Probes,
        centres: dict,
        **_: Any,
    ) -> tuple[Params, Any]:
        states = probes.model - join(machine.layout, centres)
        gram = _gram_matrix(machine, states)
        # Centring the rows and the columns gives O Oᵀ, without forming O.
        gram = gram - gram.mean(axis=0) - gram.mean(axis=1, keepdims=True) + gram.mean()
        effects = _log_weight_changes(machine, grads, states)
        ridge = len(states) * damping(step) + MIN_RIDGE * jnp.trace(gram)
        solution = solve(gram + ridge * jnp.eye(len(states), dtype="f"), effects, assume_a="pos")
        correction = sufficient_statistics(machine, states, solution - solution.mean())
        return optax.tree.sub(grads, correction), step + 1

    return optax.GradientTransformationExtraArgs(lambda params: jnp.int32(0), update)


def _gram_matrix(machine: Machine, states: Array) -> Array:
    """T(s) · T(s') for all pairs of `states`. A block of weights gives (a · a') (b · b').

    That counts the links that a masked or sparse block lacks, so it is scaled by their share.
    """
    layout = machine.layout
    products = {name: matmul(part, part.T) for name, part in split(layout, states).items()}
    gram = sum(products.values(), jnp.float32(0))
    for link in layout.links:
        share: Any = 0.5 if link.internal else 1.0
        if link.name in machine.masks:
            share = machine.masks[link.name].mean(dtype=jnp.float32)
        elif link.name in machine.edges:
            edge_count = len(machine.edges[link.name].first)
            share = edge_count / layout.sizes[link.first] / layout.sizes[link.second]
        gram += share * products[link.first] * products[link.second]
    if machine.terms is not None:
        values = machine.terms.values(states)
        gram += matmul(values, values.T)
    return gram


def _log_weight_changes(machine: Machine, change: Params, states: Array) -> Array:
    """Δ · T(s) for each of `states`, less its mean."""
    changes = -energy(machine.with_params(change), states)
    return changes - changes.mean()


@lru_cache(maxsize=32)
def bound_divergence(decay: str) -> optax.GradientTransformationExtraArgs:
    """A trust region: Δ ← Δ min(1, r √(MAX_DIVERGENCE / KL)), with the share r of the rate left."""

    def update(
        change: Any,
        step: Any,
        params: Any = None,
        *,
        machine: Machine,
        probes: Probes,
        steps: Any,
        **_: Any,
    ) -> tuple[Params, Any]:
        divergence = jnp.mean(_log_weight_changes(machine, change, probes.data) ** 2) / 2
        share_left = rate_schedule(1.0, decay, steps)(step)
        factor = share_left * jnp.sqrt(MAX_DIVERGENCE / (divergence + 1e-20))
        return optax.tree.scale(jnp.minimum(factor, 1), change), step + 1

    return optax.GradientTransformationExtraArgs(lambda params: jnp.int32(0), update)
