"""Penalties on the weights. The biases go free, so that the units' means are still matched."""

import jax
import optax

from bmjax.machine import Params


def penalised(
    optimizer: optax.GradientTransformation, *, l2: float = 0.0
) -> optax.GradientTransformation:
    """`optimizer`, minimising G + l2 Σ w² / 2."""

    def add(gradient: Params, params: Params) -> Params:
        weights = jax.tree.map(lambda g, w: g + l2 * w, gradient.weights, params.weights)
        return gradient._replace(weights=weights)

    return optax.chain(optax.stateless(add), optimizer)
