"""A classifier's exact gradient, with noise in the inputs and with rows that have no label.

An unlabelled row says nothing of P(class | inputs), so its gradient under the likelihood is 0. Here
its class is clamped to the machine's own answer for the intact row, made more confident, and the
machine learns to give that answer when some inputs are erased. That moves the boundaries between
the classes away from where the rows are dense.
"""

import jax
import jax.numpy as jnp
from jax import Array

from bmjax.estimators.contract import Estimator, equal_by_arguments
from bmjax.estimators.statistics import Phases
from bmjax.estimators.training_data import Data
from bmjax.inference.classes import class_group, class_log_weights
from bmjax.machine import Machine
from bmjax.randomness import hashed_uniform

GUESS_TEMPERATURE = 0.5  # A guess of the class is the machine's answer at this temperature.


@equal_by_arguments
def discriminative(dropout: float = 0.0, unlabelled_weight: float = 0.0) -> Estimator:
    """Both phases in closed form. With the defaults it is the gradient of log P(class | inputs).

    Args:
        dropout: The probability that an input is set to its mean in a step. The others move away
            from their means, so that the expected input stays the same.
        unlabelled_weight: The weight of the guesses beside that of the labels, if nearly all rows
            lack a label. It falls in proportion to the share that do.
    """
    if not 0 <= dropout < 1:
        raise ValueError(f"dropout must be from 0 to below 1, got {dropout}")
    if not unlabelled_weight >= 0:
        raise ValueError(f"unlabelled_weight cannot be negative, got {unlabelled_weight}")

    def init(key: Array, machine: Machine, data: Data) -> Array:
        """The running total of the labelled rows' weights, by which they are drawn."""
        class_group(machine.layout)
        return jnp.cumsum(data.row_weights * data.rows.mask[:, -1])

    def step(
        key: Array, totals: Array, machine: Machine, data: Data, indices: Array
    ) -> tuple[Array, Phases]:
        keys, input_count = jax.random.split(key), machine.layout.count("input")

        def inputs_and_classes(rows: Array) -> tuple[Array, Array]:
            values = data.rows.values[rows].astype(jnp.float32)
            return values[:, :input_count], values[:, input_count:]

        inputs, classes = inputs_and_classes(indices)
        row_weights = data.row_weights[indices] * len(data.rows) / len(indices)
        label_weights = row_weights
        if class_group(machine.layout) not in data.held:
            # The batch is guessed at. It may hold few labels, so as many labelled rows join it.
            guesses = jax.nn.softmax(class_log_weights(machine, inputs) / GUESS_TEMPERATURE)
            levels = totals[-1] * (jnp.arange(len(indices)) + jax.random.uniform(keys[0]))
            drawn = jnp.searchsorted(totals, (levels / len(indices)).clip(1e-30, totals[-1]))
            labelled_inputs, labels = inputs_and_classes(drawn)
            inputs, classes = jnp.vstack([labelled_inputs, inputs]), jnp.vstack([labels, guesses])
            shares = jnp.full(len(indices), 1 / len(indices), jnp.float32)
            shares *= labels.sum(axis=1)  # The totals' rounding may draw a row that has no label.
            label_weights = jnp.append(shares, 0 * shares)
            row_weights = jnp.append(shares, unlabelled_weight * (1 - totals[-1]) * row_weights)
        if dropout:
            means = data.means[:input_count]
            is_kept = hashed_uniform(keys[1], inputs.shape) > dropout
            inputs = means + is_kept * (inputs - means) / (1 - dropout)
        log_weights, statistics = jax.vjp(
            lambda params: class_log_weights(machine.with_params(params), inputs), machine.params
        )
        # Centring reads the units' means from the clamped phase, so that counts the labels alone.
        (clamped,) = statistics(label_weights[:, None] * classes)
        (gap,) = statistics(row_weights[:, None] * (classes - jax.nn.softmax(log_weights)))
        return totals, Phases(clamped, jax.tree.map(jnp.subtract, clamped, gap), jnp.float32(1))

    return Estimator(init, step)
