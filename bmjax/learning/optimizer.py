"""The optimiser as a chain of Optax transforms: penalties, the user's optimiser, weight decay.

In the equations g is the gradient, Δ the change that is made, w a weight and θ a bias.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import optax

from bmjax.learning.whitening import add_variance_floor, variance_floor, with_whitening
from bmjax.machine import Layout, Params
from bmjax.machine.terms import TERMS

Transform: TypeAlias = optax.GradientTransformation
# A user gives a transform, or a function such as `optax.adam` that makes one from a schedule.
Optimizer: TypeAlias = Transform | Callable[[optax.Schedule], Transform]


class Penalties(NamedTuple):
    """l1 Σ |w| + l2 Σ w² / 2, in nats per row. Biases have no penalty, so means are matched.

    With `l1_reach` r, |w| becomes r log(1 + |w| / r). That still clears small weights, but spares
    large ones, such as those between columns that are never on together.

    `bias_prior` is the weight of a pseudo-observation with every visible unit half on, which keeps
    the bias of a constant column from growing for as long as learning lasts.
    """

    l1: Any = 0.0
    l1_reach: float | None = None
    l2: Any = 0.0
    bias_prior: float = 0.0

    def total(self, layout: Layout, params: Params) -> Any:
        """The value of the penalties. The `add_` transforms below add its gradient."""
        blocks = (params.weights[name].ravel() for name in layout.coupling_names)
        weights, reach = jnp.concatenate([jnp.zeros(0, "f"), *blocks]), self.l1_reach
        sizes = reach * jnp.log1p(abs(weights) / reach) if reach else abs(weights)
        on_weights = jnp.sum(self.l1 * sizes + self.l2 * weights**2 / 2)
        biases = [params.biases[name] for name in layout.discrete_names("visible")]
        on_biases = sum(jnp.sum(jax.nn.softplus(bias) - bias / 2) for bias in biases)
        return on_weights + self.bias_prior * on_biases + variance_floor(layout, params)


def rate_schedule(rate: float, decay: str, steps: Any) -> optax.Schedule:
    """`rate`, falling to 0 by `decay`. Unlike Optax's schedules, it takes traced `steps`."""

    def schedule(step: Any) -> Any:
        done = jnp.minimum(jnp.float32(step) / jnp.maximum(steps, 1), 1)
        return rate * (1 - done if decay == "linear" else (1 + jnp.cos(jnp.pi * done)) / 2)

    return optax.constant_schedule(rate) if decay == "constant" else schedule


@lru_cache(maxsize=32)  # Equal arguments give the same object, which does not compile again.
def build_optimizer(
    inner: Optimizer,
    layout: Layout,
    rate: float,
    decay: str = "linear",
    weight_decay: float = 0.0,
    hidden_bias_decay: float = 0.0,
    penalties: Penalties = Penalties(),  # noqa: B008
) -> optax.GradientTransformationExtraArgs:
    """`inner`, made to minimise the KL divergence plus the `penalties`.

    The schedule takes `rate` to 0 by `decay` in `steps`, which is an argument of `update` so that
    runs of any length share one compiled program. The state is (step, the state of `inner`).
    """

    def chain_at(step: Any, steps: Any) -> optax.GradientTransformationExtraArgs:
        schedule = rate_schedule(rate, decay, steps)
        return _chain_around(
            before=[
                add_l2_penalty(layout, penalties.l2),
                add_l1_penalty(layout, penalties.l1, penalties.l1_reach),
                add_variance_floor(layout),
                add_bias_prior(layout, penalties.bias_prior),
            ],
            stateful=descend(inner(schedule) if callable(inner) else inner, layout, penalties),
            after=[
                decay_hidden_biases(
                    layout, hidden_bias_decay and schedule(step) * hidden_bias_decay
                ),
                decay_weights(layout, weight_decay and schedule(step) * weight_decay),
            ],
        )

    def init(params: Params) -> Any:
        return jnp.int32(0), chain_at(0, 1).init(params)

    def update(
        grads: Any, state: Any, params: Any = None, *, steps: Any, **extra: Any
    ) -> tuple[Any, Any]:
        step, inner_state = state
        change, inner_state = chain_at(step, steps).update(grads, inner_state, params, **extra)
        return change, (step + 1, inner_state)

    return optax.GradientTransformationExtraArgs(init, update)


def _chain_around(
    before: Sequence[Transform], stateful: Transform, after: Sequence[Transform]
) -> optax.GradientTransformationExtraArgs:
    """`optax.chain(*before, stateful, *after)`, whose state is that of `stateful` alone.

    Checkpoints name their arrays by path, so a new stateless transform must not move any of them.
    """
    chain, empty = optax.chain(*before, stateful, *after), (optax.EmptyState(),)

    def update(grads: Any, state: Any, params: Any = None, **extra: Any) -> tuple[Any, Any]:
        states = (*empty * len(before), state, *empty * len(after))
        change, new_states = chain.update(grads, states, params, **extra)
        return change, new_states[len(before)]

    return optax.GradientTransformationExtraArgs(stateful.init, update)


def add_l2_penalty(layout: Layout, l2: Any) -> Transform:
    """g ← g + l2 w, for every link."""
    return _add_scaled("weights", layout.coupling_names, l2)


def add_l1_penalty(layout: Layout, l1: Any, reach: float | None) -> Transform:
    """g ← g + l1 sign(w) / (1 + |w| / reach), for every link. With no reach it is the lasso."""
    names = layout.coupling_names
    return _add_scaled(
        "weights", names, l1, lambda w: jnp.sign(w) / (1 + abs(w) / (reach or jnp.inf))
    )


def add_bias_prior(layout: Layout, weight: float) -> Transform:
    """g ← g + weight (sigmoid(θ) - 1/2), for the biases of discrete visible units."""
    names = layout.discrete_names("visible") if weight else ()
    return _add_scaled("biases", names, weight, lambda bias: jax.nn.sigmoid(bias) - 0.5)


def descend(
    optimizer: Transform, layout: Layout, penalties: Penalties
) -> optax.GradientTransformationExtraArgs:
    """Δ = optimizer(g), in whitened coordinates if the machine has Gaussian units.

    If `update` is given a `loss`, it is for a line search, which needs fixed coordinates.
    """
    with_extras = optax.with_extra_args_support(optimizer)

    def update(
        grads: Any, state: Any, params: Any = None, *, loss: Callable | None = None, **extra: Any
    ) -> tuple[Any, Any]:
        if loss is not None:
            extra = _line_search_args(
                lambda at: loss(at) + penalties.total(layout, at), params, grads
            )
        elif layout.continuous:
            return with_whitening(optimizer, layout).update(grads, state, params)
        return with_extras.update(grads, state, params, **extra)

    return optax.GradientTransformationExtraArgs(optimizer.init, update)


def decay_weights(layout: Layout, fraction: Any) -> Transform:
    """Δ ← Δ - fraction w: the decoupled weight decay of AdamW (Loshchilov and Hutter, 2019).

    Under Adam it acts as a penalty in proportion to the gradient's noise, which holds back weights
    that the chains can no longer measure. Gaussian units' links to each other and to inputs do not
    decay, since they must grow with the precisions.
    """
    continuous, inputs = set(layout.continuous), set(layout.names("input"))
    links = [link for link in layout.links if link.name not in layout.constrained]
    names = [link.name for link in links if not (set(link) & continuous and set(link) & inputs)]
    return _add_scaled("weights", names + [TERMS] * bool(layout.terms), -fraction)


def decay_hidden_biases(layout: Layout, fraction: Any) -> Transform:
    """Δ ← Δ - fraction θ. In centred coordinates it keeps hidden units on about half the time."""
    return _add_scaled("biases", layout.names("hidden"), -fraction)


def _add_scaled(
    field: str, names: Iterable[str], factor: Any, function: Callable = lambda array: array
) -> Transform:
    """Add factor × function(parameter) to the updates of these "weights" or "biases"."""
    if isinstance(factor, float) and not factor:
        return optax.identity()

    def add(updates: Any, params: Any) -> Params:
        old, values = getattr(updates, field), getattr(params, field)
        new = {name: old[name] + factor * function(values[name]) for name in names}
        return updates._replace(**{field: old | new})

    return optax.stateless(add)


def _line_search_args(loss: Callable, params: Params, grads: Params) -> dict[str, Any]:
    return {"value": loss(params), "grad": grads, "value_fn": loss}


@lru_cache(maxsize=32)
def needs_loss(optimizer: optax.GradientTransformation) -> bool:
    """Whether `update` fails with a gradient alone and works with the loss, as in L-BFGS."""

    def update(with_loss: bool, x: Any) -> Any:
        extra = _line_search_args(jnp.sum, x, x) if with_loss else {}
        return optimizer.update(x, optimizer.init(x), x, **extra)

    for with_loss in (False, True):
        with suppress(Exception):  # An optimiser that needs a machine's tree fails both ways.
            jax.eval_shape(partial(update, with_loss), jax.ShapeDtypeStruct((2, 2), "f"))
            return with_loss
    return False
