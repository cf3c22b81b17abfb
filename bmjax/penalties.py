"""Penalties on the weights. The biases go free, so that the units' means are still matched."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from bmjax.machine import Params


def penalised(
    optimizer: optax.GradientTransformation,
    rate: optax.Schedule,
    *,
    l2: float = 0.0,
    weight_decay: float = 0.0,
) -> optax.GradientTransformation:
    """`optimizer`, minimising G + l2 Σ w² / 2.

    Each step also shrinks the weights by `rate` × `weight_decay`, as AdamW does. Under Adam that
    is a penalty in proportion to the gradient's noise, which holds back weights that the chains
    can no longer measure.
    """

    def init(params: Params) -> Any:
        return jnp.int32(0), optimizer.init(params)

    def update(gradient: Params, state: Any, params: Params) -> tuple[Params, Any]:
        step, inner = state
        change, inner = optimizer.update(_plus(gradient, l2, params), inner, params)
        return _plus(change, -rate(step) * weight_decay, params), (step + 1, inner)

    return optax.GradientTransformation(init, update)


def _plus(values: Params, factor: Any, params: Params) -> Params:
    weights = jax.tree.map(lambda value, w: value + factor * w, values.weights, params.weights)
    return values._replace(weights=weights)
