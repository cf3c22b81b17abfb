"""Penalties on the weights. By default the biases go free, so that the means are still matched."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax

from bmjax.machine import Params


def penalised(
    optimizer: optax.GradientTransformation,
    rate: optax.Schedule,
    *,
    l1: float = 0.0,
    l1_reach: float | None = None,
    l2: float = 0.0,
    weight_decay: float = 0.0,
    bias_decay: Mapping[str, float] | None = None,
    bias_prior: Mapping[str, float] | None = None,
) -> optax.GradientTransformation:
    """`optimizer`, minimising G + l1 Σ |w| + l2 Σ w² / 2.

    With `l1_reach` r, |w| becomes r log(1 + |w| / r). That still clears small weights, but spares
    large ones, such as those between columns that are never on together.

    Each step also shrinks the weights by `rate` × `weight_decay`, as AdamW does. Under Adam that
    is a penalty in proportion to the gradient's noise, which holds back weights that the chains
    can no longer measure. `bias_decay` does the same to the biases of the groups that it names.
    In centred coordinates that keeps their units on about half the time.

    `bias_prior` adds that share of a row with every unit half on, which keeps the bias of a
    constant column from growing for as long as learning lasts.
    """

    def init(params: Params) -> Any:
        return jnp.int32(0), optimizer.init(params)

    def update(gradient: Params, state: Any, params: Params) -> tuple[Params, Any]:
        step, inner = state
        pulls = jax.tree.map(
            lambda w: jnp.sign(w) / (1 + jnp.abs(w) / (l1_reach or jnp.inf)), params
        )
        gradient = _plus(_plus(gradient, l2, params), l1, pulls)
        smoothed = {
            name: gradient.biases[name] + share * (jax.nn.sigmoid(params.biases[name]) - 0.5)
            for name, share in (bias_prior or {}).items()
        }
        gradient = gradient._replace(biases=gradient.biases | smoothed)
        change, inner = optimizer.update(gradient, inner, params)
        biases = change.biases | {
            name: change.biases[name] - rate(step) * decay * params.biases[name]
            for name, decay in (bias_decay or {}).items()
        }
        change = _plus(change._replace(biases=biases), -rate(step) * weight_decay, params)
        return change, (step + 1, inner)

    return optax.GradientTransformation(init, update)


def _plus(values: Params, factor: Any, params: Params) -> Params:
    if isinstance(factor, float) and not factor:
        return values
    weights = jax.tree.map(lambda value, w: value + factor * w, values.weights, params.weights)
    return values._replace(weights=weights)
