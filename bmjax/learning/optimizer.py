"""An Optax optimiser with its rate's schedule and the penalties."""

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import optax

from bmjax.learning.whitening import LEAST_VARIANCE, whitened
from bmjax.machine import Layout, Params


@lru_cache(maxsize=32)  # the same object for equal arguments, which then does not compile again
def build_optimizer(
    inner: optax.GradientTransformation | Callable[[optax.Schedule], optax.GradientTransformation],
    layout: Layout,
    steps: int,
    *,
    rate: float,
    decay: str = "linear",
    l1: float = 0.0,
    l1_reach: float | None = None,
    l2: float = 0.0,
    weight_decay: float = 0.0,
    hidden_bias_decay: float | None = None,
    bias_prior: float | None = None,
) -> optax.GradientTransformation:
    """`inner`, minimising G + l1 Σ |w| + l2 Σ w² / 2. Biases go free, so the means are matched.

    If `inner` is a function such as `optax.adam`, it is given the schedule that takes `rate` by
    `decay` to 0 in `steps`.

    With `l1_reach` r, |w| becomes r log(1 + |w| / r). That still clears small weights, but spares
    large ones, such as those between columns that are never on together.

    Each step also shrinks the weights by the rate × `weight_decay`, as AdamW does. Under Adam that
    is a penalty in proportion to the gradient's noise, which holds back weights that the chains
    can no longer measure. `hidden_bias_decay` does the same to the hidden units' biases. In
    centred coordinates that keeps those units on about half the time.

    `bias_prior` is the weight of a pseudo-observation with every visible unit half on, which keeps
    the bias of a constant column from growing for as long as learning lasts. None leaves a term
    out, and 0 differs from that by rounding.

    Precisions have no penalty, and the links among Gaussian units do not decay.
    """
    schedule = {
        "constant": optax.constant_schedule(rate),
        "linear": optax.linear_schedule(rate, 0.0, max(steps, 1)),
        "cosine": optax.cosine_decay_schedule(rate, max(steps, 1)),
    }[decay]
    optimizer = inner(schedule) if callable(inner) else inner
    precisions = layout.precisions.values()
    discrete = [name for name in layout.names("visible") if name not in layout.gaussian]

    def init(params: Params) -> Any:
        return jnp.int32(0), optimizer.init(params)

    def penalty(params: Params) -> Any:
        blocks = (params.weights[link.name].ravel() for link in layout.links)
        weights = jnp.concatenate([jnp.zeros(0), *blocks])
        sizes = l1_reach * jnp.log1p(abs(weights) / l1_reach) if l1_reach else abs(weights)
        biases = [params.biases[name] for name in discrete]
        smoothing = sum(jnp.sum(jax.nn.softplus(bias) - bias / 2) for bias in biases)
        floor = sum(LEAST_VARIANCE / 2 * params.weights[name].sum() for name in precisions)
        return jnp.sum(l1 * sizes + l2 * weights**2 / 2) + (bias_prior or 0) * smoothing + floor

    def update(
        grads: Params, state: Any, params: Params, *, loss: Callable | None = None
    ) -> tuple[Params, Any]:
        step, inner_state = state
        signs = jax.tree.map(
            lambda w: jnp.sign(w) / (1 + jnp.abs(w) / (l1_reach or jnp.inf)), params
        )
        grads = _add_to_weights(
            _add_to_weights(grads, l2, params, precisions), l1, signs, precisions
        )
        floors = {name: grads.weights[name] + LEAST_VARIANCE / 2 for name in precisions}
        smoothed = {
            name: grads.biases[name] + bias_prior * (jax.nn.sigmoid(params.biases[name]) - 0.5)
            for name in discrete
            if bias_prior is not None
        }
        grads = Params(grads.weights | floors, grads.biases | smoothed)
        extra = {} if loss is None else _line(lambda at: loss(at) + penalty(at), params, grads)
        # A line search needs coordinates that stand still.
        own = whitened(optimizer, layout) if precisions and loss is None else optimizer
        change, inner_state = own.update(grads, inner_state, params, **extra)
        decayed = {
            name: change.biases[name] - schedule(step) * hidden_bias_decay * params.biases[name]
            for name in layout.names("hidden")
            if hidden_bias_decay is not None
        }
        change = change._replace(biases=change.biases | decayed)
        change = _add_to_weights(change, -schedule(step) * weight_decay, params, layout.quadratic)
        return change, (step + 1, inner_state)

    return optax.GradientTransformation(init, update)


def _line(loss: Callable, params: Params, grads: Params) -> dict[str, Any]:
    """What Optax's line searches take."""
    return {"value": loss(params), "grad": grads, "value_fn": loss}


@lru_cache(maxsize=32)
def needs_loss(optimizer: optax.GradientTransformation) -> bool:
    """Whether a gradient alone is not enough for it, and the loss is."""

    def update(with_loss: bool, x: Any) -> Any:
        extra = _line(jnp.sum, x, x) if with_loss else {}
        return optimizer.update(x, optimizer.init(x), x, **extra)

    for with_loss in (False, True):
        with suppress(Exception):  # one that needs a machine's own tree fails both ways
            jax.eval_shape(partial(update, with_loss), jax.ShapeDtypeStruct((2, 2), "f"))
            return with_loss
    return False


def _add_to_weights(values: Params, factor: Any, params: Params, spared: Collection[str]) -> Params:
    if isinstance(factor, float) and not factor:
        return values
    names = (name for name in values.weights if name not in spared)
    weights = {name: values.weights[name] + factor * params.weights[name] for name in names}
    return values._replace(weights=values.weights | weights)
