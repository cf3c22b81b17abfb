"""Learning to predict each known cell from the rest of its row: pseudolikelihood.

The hidden units are summed out, and every row's unknown cells are kept filled by a chain. There is
no free phase, whose noise would drown the fine differences between closely related columns.

The weights have normal priors. Those between two columns share a variance that follows their own
size (MacKay's automatic relevance determination), so a few strong links can grow among many that
are held near zero.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from bmjax.machine import matmul

from . import sampling
from .features import Features
from .places import Places, padded

STEPS, BATCH = 16, 128  # of a round, between two visits of the chains
BIAS_VARIANCE, WIDEST_SPREAD = 9.0, 3.0
RATE, OTHER_RATE = 0.6, 0.15  # for a pair's weight in its prior's deviations, and for all else
TRUST = 1.0  # how many well-measured weights the first spread counts for
ADAM = optax.scale_by_adam(b2=0.99)


class Settings(NamedTuple):
    """`spread` and `hidden_spread` are the prior standard deviations of the two kinds of weight."""

    hidden: int = 0
    spread: float = 0.1
    hidden_spread: float = 0.5


class Weights(NamedTuple):
    pairs: Any  # (features, features), symmetric
    biases: Any  # (places,), added to the log frequencies
    hidden: Any  # (features, hidden)
    hidden_biases: Any


class State(NamedTuple):
    weights: Weights
    variances: Any  # (groups, groups)
    optimizer: Any


def start(random: np.random.Generator, features: Features, settings: Settings) -> State:
    (places, size), groups = features.values.shape, features.groups.shape[1]
    hidden = random.normal(0, 0.3 * settings.hidden_spread, (size, settings.hidden))
    weights = Weights(np.zeros((size, size)), np.zeros(places), hidden, np.zeros(settings.hidden))
    weights, variances = jax.tree.map(
        np.float32, (weights, np.full((groups, groups), settings.spread**2))
    )
    zeros = jax.tree.map(np.zeros_like, weights)
    return State(weights, variances, optax.ScaleByAdamState(np.int32(0), zeros, zeros))


def learn(
    random: np.random.Generator,
    features: Features,
    state: State,
    bins: np.ndarray,
    scored: np.ndarray,
    settings: Settings,
    rounds: int,
    tick: Callable[[], None],
) -> tuple[State, Places]:
    """Go on from `state`, with a rate that falls to zero. The `scored` cells are predicted."""
    visits, units = STEPS * BATCH, len(features.grid.sizes)
    rows = np.tile(np.arange(len(bins)), -(-visits // len(bins)))
    chains, unknown = guesses(random, features.grid.sizes, bins[rows]), bins[rows] < 0
    features = jax.device_put(features)
    places, queue = expanded(features, state.weights), np.zeros(0, int)
    last_visit = np.full(len(rows), -rounds)
    for number, shares in enumerate(np.linspace(1, 0, rounds * STEPS).reshape(rounds, STEPS)):
        if len(queue) < visits:
            queue = np.append(queue, random.permutation(len(rows)))
        due, queue = queue[:visits], queue[visits:]
        cycles = 1 if np.mean(number - last_visit[due]) < 3 else 3
        for own, ends, _ in sampling.blocks(random, places, chains[due], unknown[due], cycles):
            chains[due[own]] = ends
        last_visit[due] = number
        states, targets = (
            padded(array, visits, units).reshape(STEPS, BATCH, units)
            for array in (chains[due], scored[rows[due]])
        )
        rates = np.float32(shares)
        state, places = _round(features, state, states, targets, rates, len(bins), settings)
        tick()
    return state, places


def guesses(random: np.random.Generator, sizes: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """`bins`, with each unknown cell taken from a random row that knows it."""
    filled = bins.copy()
    for own in filled.T:
        known = own[own >= 0]
        own[own < 0] = random.choice(known if known.size else [0], len(own) - len(known))
    return filled


def _biases(features: Features, weights: Weights) -> Array:
    """Links to a trend would widen its unit's distribution. A parabola takes that back, exactly so
    for normal variables, which spares learning a long and narrow valley."""
    widening = jnp.sum(weights.pairs * features.trends, axis=1)
    return features.biases + weights.biases - matmul(features.values**2, widening) / 2


@jax.jit
def expanded(features: Features, weights: Weights) -> Places:
    return Places(
        features.grid,
        matmul(matmul(features.values, weights.pairs), features.values.T),
        _biases(features, weights),
        matmul(features.values, weights.hidden),
        weights.hidden_biases,
    )


def surprise(features: Features, states: Array, targets: Array, weights: Weights) -> Array:
    """The mean over rows of -Σ log P(a target's bin | the row's other bins)."""
    grid, on = features.grid, sampling.one_hot(features.grid, states).T
    member = ((grid.unit == jnp.arange(len(grid.sizes))[:, None]) & (grid.bin >= 0)).astype(
        on.dtype
    )
    seen = matmul(features.values.T, on)
    scores = (
        matmul(features.values, matmul(weights.pairs, seen)) + _biases(features, weights)[:, None]
    )
    if weights.hidden.size:
        pulls = matmul(features.values, weights.hidden)
        gaps = matmul(seen.T, weights.hidden) + weights.hidden_biases
        chances = jax.nn.sigmoid(jnp.clip(gaps - pulls[grid.starts[:, None] + states.T], -15, 15))
        # softplus(gap + pull) - softplus(gap), for the gap without the unit's own pull
        scores += jnp.log(
            1 + chances[grid.unit] * jnp.expm1(jnp.clip(pulls, -30, 30))[:, None]
        ).sum(-1)
    rivals = jnp.exp(jnp.minimum(scores - matmul(member, scores * on)[grid.unit], 60))
    return jnp.log(jnp.where(targets.T, matmul(member, rivals), 1)).sum() / len(states)


@jax.jit
def _round(
    features: Features,
    state: State,
    states: Array,
    targets: Array,
    rates: Array,
    rows: int,
    settings: Settings,
) -> tuple[State, Places]:
    groups = features.groups
    pairs = jnp.maximum(matmul(matmul(groups, state.variances), groups.T), 1e-8)
    # A pair's weight is met twice, once in each of its two columns.
    priors = Weights(pairs, BIAS_VARIANCE, settings.hidden_spread**2, BIAS_VARIANCE)
    paces = Weights(RATE * jnp.sqrt(pairs), OTHER_RATE, OTHER_RATE, OTHER_RATE)

    def step(carry: tuple[Weights, Any], inputs: tuple) -> tuple[tuple[Weights, Any], None]:
        (weights, optimizer), (states, targets, rate) = carry, inputs
        slopes = jax.grad(partial(surprise, features, states.astype(jnp.int32), targets))(weights)
        slopes = slopes._replace(pairs=(slopes.pairs + slopes.pairs.T) / 2 * features.linked)
        slopes = jax.tree.map(lambda g, w, v: g + w / (v * rows), slopes, weights, priors)
        change, optimizer = ADAM.update(slopes, optimizer)
        return (
            jax.tree.map(lambda w, c, p: w - rate * p * c, weights, change, paces),
            optimizer,
        ), None

    (weights, optimizer), _ = lax.scan(
        step, (state.weights, state.optimizer), (states, targets, rates)
    )
    evidence = rows * jnp.outer(features.variances, features.variances) * pairs
    squares, measured = (
        matmul(matmul(groups.T, array), groups)
        for array in (weights.pairs**2, evidence / (1 + evidence))
    )
    variances = (squares + TRUST * settings.spread**2) / (measured + TRUST)
    # Rounding alone would make the two halves differ, and the difference would feed on itself.
    variances = jnp.minimum((variances + variances.T) / 2, WIDEST_SPREAD**2)
    return State(weights, variances, optimizer), expanded(features, weights)
