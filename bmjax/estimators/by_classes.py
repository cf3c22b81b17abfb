"""A classifier's exact gradient, with a prior, noise in the inputs, and rows that have no label.

An unlabelled row says nothing of P(class | inputs), so its gradient under the likelihood is 0. Here
its class is clamped to the machine's own answer for the intact row, made more confident, and the
machine learns to give that answer when some inputs are erased. That moves the boundaries between
the classes away from where the rows are dense. All rows count equally, so they must not be merged.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bmjax.estimators.contract import Estimator
from bmjax.estimators.statistics import Phases
from bmjax.estimators.training_data import Data
from bmjax.inference.classes import class_group, class_log_weights
from bmjax.machine import Machine
from bmjax.randomness import hashed_uniform

GUESS_TEMPERATURE = 0.6  # A guess of the class is the machine's answer at this temperature.


class Objective(NamedTuple):
    """The estimator's settings. They are its state, so that all values share one compiled step.

    Attributes:
        labelled: (rows,). It starts with the `label_count` rows whose labels are learned.
        l2: The penalty on each link's weights, by its name. Its pull counts in the free phase.
        dropout: The probability that an input is set to its mean in a step. The others move away
            from their means, so that the expected input stays the same.
        unlabelled_weight: The weight of the guesses beside that of the labels, if nearly all rows
            lack a label. It falls in proportion to the share that do.
    """

    labelled: Any
    label_count: Any
    l2: dict[str, Any]
    dropout: Any
    unlabelled_weight: Any


def _plain_likelihood(key: Array, machine: Machine, data: Data) -> Objective:
    class_group(machine.layout)
    zero, has_label = jnp.float32(0), data.rows.mask[:, -1]
    labelled = jnp.flatnonzero(has_label, size=len(has_label)).astype(jnp.int32)
    l2 = dict.fromkeys(machine.params.weights, zero)
    return Objective(labelled, has_label.sum(dtype=jnp.int32), l2, zero, zero)


def _step(
    key: Array, objective: Objective, machine: Machine, data: Data, indices: Array
) -> tuple[Objective, Phases]:
    """Draw a batch of labelled rows. If some rows lack a label, add guesses for `indices`."""
    keys, input_count = jax.random.split(key), machine.layout.count("input")
    labelled = data.rows.values[_draw_labelled(keys[0], objective, len(indices))]
    labelled = labelled.astype(jnp.float32)
    inputs, classes = labelled[:, :input_count], labelled[:, input_count:]
    label_weights = row_weights = jnp.full(len(indices), 1 / len(indices), jnp.float32)
    if class_group(machine.layout) not in data.held:
        intact = data.rows.values[indices, :input_count].astype(jnp.float32)
        guesses = jax.nn.softmax(class_log_weights(machine, intact) / GUESS_TEMPERATURE)
        inputs, classes = jnp.vstack([inputs, intact]), jnp.vstack([classes, guesses])
        unlabelled_share = 1 - objective.label_count.astype(jnp.float32) / len(data.rows)
        guess_weights = objective.unlabelled_weight * unlabelled_share * row_weights
        label_weights = jnp.append(row_weights, 0 * guess_weights)
        row_weights = jnp.append(row_weights, guess_weights)
    means = data.means[:input_count]
    is_kept = hashed_uniform(keys[1], inputs.shape) >= objective.dropout
    inputs = means + is_kept * (inputs - means) / (1 - objective.dropout)
    log_weights, statistics = jax.vjp(
        lambda params: class_log_weights(machine.with_params(params), inputs), machine.params
    )
    # Centring reads the units' means from the clamped phase, so that counts the labels alone.
    (clamped,) = statistics(label_weights[:, None] * classes)
    (gap,) = statistics(row_weights[:, None] * (classes - jax.nn.softmax(log_weights)))
    pulls = jax.tree.map(jnp.multiply, objective.l2, machine.params.weights)
    gap = gap._replace(weights=jax.tree.map(jnp.subtract, gap.weights, pulls))
    return objective, Phases(clamped, jax.tree.map(jnp.subtract, clamped, gap), jnp.float32(1))


def _draw_labelled(key: Array, objective: Objective, count: int) -> Array:
    """A random row from each of `count` equal parts of the labelled ones."""
    shares = (jnp.arange(count) + hashed_uniform(key, (count,))) / count
    places = (shares * objective.label_count).astype(jnp.int32)
    return objective.labelled[jnp.minimum(places, objective.label_count - 1)]


# It starts with the gradient of log P(class | inputs). Replace its state for another objective.
DISCRIMINATIVE = Estimator(_plain_likelihood, _step, name="discriminative")
