"""An Optax transformation: Adam in the features' coordinates, with normal priors on them.

The weights between two groups of features share a variance that follows their own size (MacKay's
automatic relevance determination), so a few strong links can grow among many that are held near 0.
"""

from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from bmjax.machine import Layout, Params
from bmjax.tables.imputer.features import Coordinates, Features, to_params

BIAS_VARIANCE, MAX_SPREAD = 9.0, 3.0  # A bias's prior variance, and a weight's widest prior.
# The rate of a pair's weight is in deviations of its prior. The other is for everything else.
RATE, OTHER_RATE = 0.6, 0.15
PRIOR_WEIGHTS = 1.0  # The first spread counts as this many well-measured weights.
VARIANCE_PERIOD = 16  # The variances are estimated anew after this many steps.
ADAM = optax.scale_by_adam(b2=0.99)


class Settings(NamedTuple):
    """`spread` and `hidden_spread` are the prior standard deviations of the two kinds of weight."""

    hidden: int = 0
    spread: float = 0.1
    hidden_spread: float = 0.5


class State(NamedTuple):
    """It also holds what is fixed for a run, so that other settings do not compile again."""

    at: Coordinates  # The point that learning has reached.
    variances: Any  # (features, features)
    adam: Any
    features: Features
    settings: Any
    rows: Any
    steps: Any  # The rate falls to 0 in this many steps.


def start(
    random: np.random.Generator, features: Features, settings: Settings, rows: int, steps: int
) -> State:
    """The optimiser's first state, in which only the hidden units have weights, at random."""
    size, hidden = len(features.groups), np.zeros(settings.hidden)
    weights = random.normal(0, 0.3 * settings.hidden_spread, (size, len(hidden)))
    at = Coordinates(np.zeros((size, size)), 0 * features.biases, weights, hidden)
    at, fixed = jax.tree.map(np.float32, (at, (settings, rows, steps)))
    zeros = jax.tree.map(np.zeros_like, at)
    adam = optax.ScaleByAdamState(np.int32(0), zeros, zeros)
    return State(at, np.full_like(at.pairs, settings.spread**2), adam, features, *fixed)


@lru_cache(maxsize=32)
def optimizer(layout: Layout) -> optax.GradientTransformation:
    """Its state depends on the table, so it comes from `start`."""
    return optax.GradientTransformation(lambda params: (), partial(_update, layout))


def _update(layout: Layout, grads: Any, state: Any, params: Any = None) -> tuple[Params, State]:
    """One Adam step on the log posterior. The weights' prior variances are refitted at times."""
    expand, unit = partial(to_params, layout, state.features), state.features.groups // 2
    (grads,), old_variances = jax.vjp(expand, state.at)[1](grads), state.variances
    # A pair's weight is met twice, once in each of its two columns.
    grads = grads._replace(pairs=(unit[:, None] != unit) * (grads.pairs + grads.pairs.T) / 2)
    hidden_variance = state.settings.hidden_spread**2
    priors = Coordinates(old_variances, BIAS_VARIANCE, hidden_variance, BIAS_VARIANCE)
    prior_grads = jax.tree.map(lambda at, variance: at / (variance * state.rows), state.at, priors)
    grads = optax.tree.add(grads, prior_grads)
    change, adam = ADAM.update(grads, state.adam)
    rates = Coordinates(RATE * jnp.sqrt(old_variances), OTHER_RATE, OTHER_RATE, OTHER_RATE)
    share_left = 1 - state.adam.count / state.steps
    at = jax.tree.map(lambda at, step, rate: at - share_left * rate * step, state.at, change, rates)
    state = state._replace(at=at, adam=adam)
    waiting, refit = adam.count % VARIANCE_PERIOD, partial(_variances, layout, state)
    variances = lax.platform_dependent(  # An accelerator's host would wait for the branch.
        cpu=lambda: lax.cond(waiting, lambda: old_variances, refit),
        default=lambda: jnp.where(waiting, old_variances, refit()),
    )
    return optax.tree.sub(expand(at), params), state._replace(variances=variances)


def _variances(layout: Layout, state: State) -> Array:
    """MacKay's update for each pair of groups: Σ w² / Σ γ, where γ is how well w is measured."""
    groups, feature_variances = state.features.groups, state.features.variances
    add = partial(jax.ops.segment_sum, segment_ids=groups, num_segments=2 * len(layout.widths))
    evidence = state.rows * jnp.outer(feature_variances, feature_variances) * state.variances
    squares, measured = (add(add(a).T) for a in (state.at.pairs**2, evidence / (1 + evidence)))
    variances = (squares + PRIOR_WEIGHTS * state.settings.spread**2) / (measured + PRIOR_WEIGHTS)
    # Rounding alone would make the two halves differ, and the difference would feed on itself.
    return jnp.clip((variances + variances.T) / 2, 1e-8, MAX_SPREAD**2)[groups].T[groups]
