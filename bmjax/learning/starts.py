"""Where learning starts: from the columns' means, or on clustered data along principal axes too.

From small random weights every hidden unit grows along the first axis, and they all stay alike.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.linalg import eigh

from bmjax.estimators.clusters import MAX_ROWS
from bmjax.estimators.training_data import Data
from bmjax.learning import centring
from bmjax.learning.step import Learner, State
from bmjax.machine import Layout, Machine, Params, folding, restrict, split
from bmjax.machine.terms import TERMS

# At this length, in the columns' standard deviations, a hidden unit tells an axis's ends apart.
AXIS_LENGTH = 2.0
VARIANCE_FLOOR = 0.02  # With this added, a column that hardly varies gets no large weight.
SETTLING_STEPS = 100  # This many steps of an estimator bring fresh chains to equilibrium.
MAX_UNTRAINED_WEIGHT = 0.7  # This is seven standard deviations of the architectures' default.
RANDOM_SHARE = 0.1  # This share of the machine's random weights stays, so that seeds differ.


def is_untrained(machine: Machine) -> bool:
    """Whether it has no biases, and none of the large weights that a user may have set.

    Weights from inputs, which start large, and precisions, which start at 1, are not looked at.
    """
    layout, (weights, biases) = machine.layout, machine.params
    links = [link for link in layout.links if not set(link) & set(layout.names("input"))]
    if layout.terms and np.abs(weights[TERMS]).max() >= MAX_UNTRAINED_WEIGHT:
        return False
    if any(np.asarray(bias).any() for bias in biases.values()):
        return False
    return all(np.abs(weights[link.name]).max(initial=0) < MAX_UNTRAINED_WEIGHT for link in links)


def principal_axes(layout: Layout, data: Data) -> np.ndarray:
    """Weights (observed, axes) along the rows' first axes, one for each hidden entry."""
    if not layout.count("hidden"):
        return np.zeros((layout.observed, 0), np.float32)
    probs, means = np.asarray(data.row_weights, float), np.asarray(data.means)
    picks = np.random.default_rng(0).choice(len(probs), MAX_ROWS, p=probs / probs.sum())
    rows = data.rows.map(np.asarray)[picks]
    centred = np.where(rows.mask, rows.values - means, 0).astype(np.float32)
    deviations = np.sqrt(np.mean(centred**2, axis=0) + VARIANCE_FLOOR)
    centred /= deviations
    axes = _singular_vectors(centred, min(layout.count("hidden"), layout.observed))
    return (AXIS_LENGTH * axes / deviations[:, None]).astype(np.float32)


def _singular_vectors(rows: np.ndarray, count: int) -> np.ndarray:
    """The first right singular vectors, by subspace iteration (Halko and others, 2011)."""
    basis = np.random.default_rng(0).normal(size=(rows.shape[1], count + 10)).astype(np.float32)
    for _ in range(6):
        basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
    projected = rows @ basis
    return basis @ eigh(projected.T @ projected)[1][:, ::-1][:, :count]


def init_along_axes(machine: Machine, axes: Array) -> Machine:
    """Give the hidden entries that are linked to visible units one of the `axes` each as weights.

    The weights among visible units start near 0: random ones would be a spin glass to unlearn.
    """
    layout, weights = machine.layout, dict(machine.params.weights)
    visible = layout.names("visible")
    first_layer = [
        name for name in layout.names("hidden") if any(layout.linked(name, v) for v in visible)
    ]
    entries = np.flatnonzero(layout.within(first_layer))[: axes.shape[1]]
    by_entry = jnp.zeros((layout.observed, layout.state_size), "f")
    by_group = split(layout, by_entry.at[:, entries].set(axes[:, : len(entries)]))
    for link in layout.links:
        is_spared = link.name in machine.edges or link.name in layout.constrained
        if is_spared or not set(link) & set(visible):
            continue
        weights[link.name] *= RANDOM_SHARE
        if link.first in visible and link.second in first_layer:
            weights[link.name] += by_group[link.second][layout.slices[link.first]]
        elif link.second in visible and link.first in first_layer:
            weights[link.name] += by_group[link.first][layout.slices[link.second]].T
    return machine.with_params(restrict(machine, Params(weights, machine.params.biases)))


@partial(jax.jit, static_argnums=(0, 1))
def start_state(
    learner: Learner,
    initialization: str,
    key: Array,
    machine: Machine,
    data: Data,
    axes: Array | None,
) -> State:
    """The first state of a run, by `initialization`.

    "built" takes the machine as it is, "zero" clears its parameters, "matched" gives it the data's
    means and `axes`, and "saved" goes on from a machine that has learned before.
    """
    if initialization == "zero":
        machine = machine.with_params(jax.tree.map(jnp.zeros_like, machine.params))
    if initialization == "matched":
        machine = machine if axes is None else init_along_axes(machine, axes)
        machine = centring.match_means(machine, data.means)
    state = learner.init(key, machine, data)
    return _resume_saved(learner, state, data) if initialization == "saved" else state


def _resume_saved(learner: Learner, state: State, data: Data) -> State:
    """Rescale a saved machine from T = 1 to the estimator's temperature, and burn the chains in.

    Fresh chains would push a good machine the wrong way.
    """
    step, rows = learner.estimator.step, state.order[: data.batch_size]
    temperature = step(state.key, state.estimator, state.machine, data, rows)[1].temperature
    machine = state.machine.rescaled(1 / temperature)

    def burn_in(number: Array, chains: Any) -> Any:
        rows = (number * data.batch_size + jnp.arange(data.batch_size)) % len(state.order)
        key = jax.random.fold_in(jax.random.split(state.key)[1], number)
        return step(key, chains, machine, data, state.order[rows])[0]

    chains = jax.lax.fori_loop(0, SETTLING_STEPS, burn_in, state.estimator)
    return learner.init(state.key, folding.unfold(machine), data)._replace(estimator=chains)
