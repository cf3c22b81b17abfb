"""P(class | inputs) in closed form, for a machine with one output unit and unlinked hidden units.

This is the discriminative restricted machine of Larochelle and Bengio (2008), whose inputs may be
linked to the class too. With the hidden units summed out, class y has the log weight

    θ_y + x · V_y + Σ_j softplus(θ_j + x · W_j + U_yj).
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from bmjax.machine import Layout, Machine, precision, split
from bmjax.machine.clamps import ClampArray
from bmjax.machine.energies import group_fields

ROWS_AT_ONCE = 256  # Any number of rows is predicted in chunks of this size, by one program.


def class_group(layout: Layout) -> str:
    """The name of the group that is the class, if the machine is a classifier."""
    name, *others = layout.names("visible")
    is_one_unit = not others and len(layout.group(name).categories) == 1
    if not (layout.count("input") and is_one_unit and layout.independent(layout.names("hidden"))):
        raise ValueError(
            "a classifier needs inputs, one categorical output, and no links among its hidden units"
        )
    return name


def class_log_weights(machine: Machine, inputs: Array) -> Array:
    """-F(inputs, class) for each row and class, less a constant, for a machine with no scales."""
    layout, output = machine.layout, class_group(machine.layout)
    input_count, class_count = layout.count("input"), layout.sizes[output]
    # A hidden unit's local field is the sum of a part from the inputs and one from the class.
    by_row = split(layout, jnp.pad(inputs, ((0, 0), (0, layout.state_size - input_count))))
    by_class = split(layout, jnp.eye(class_count, layout.state_size, input_count, inputs.dtype))
    log_weights = group_fields(machine, output, by_row)
    for name in layout.names("hidden"):
        from_class = group_fields(machine, name, by_class) - machine.params.biases[name]
        local_fields = group_fields(machine, name, by_row)[:, None] + from_class
        free = ClampArray.unclamped(layout.sizes[name])
        log_weights += layout.group(name).conditional.log_normalizer(local_fields, free).sum(-1)
    return log_weights


_compiled_log_weights = jax.jit(class_log_weights)


def class_log_probabilities(machine: Machine, inputs: np.ndarray) -> np.ndarray:
    """log P(class | inputs) as (rows, classes), summed in float64."""
    chunks = np.resize(np.arange(len(inputs)), (-(-len(inputs) // ROWS_AT_ONCE), ROWS_AT_ONCE))
    with precision.in_float64(machine.without_metadata(), {}) as wide:
        parts = [_compiled_log_weights(wide, inputs[rows].astype(float)) for rows in chunks]
    return special.log_softmax(np.concatenate(parts)[: len(inputs)], axis=1)
