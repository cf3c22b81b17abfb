"""The centring trick (Montavon and Müller, 2012): learning in the coordinates s - μ.

Nothing then depends on which of a unit's states is called 1.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from bmjax.estimators.training_data import Data, with_hidden
from bmjax.machine import Machine, Params, outer_product, restrict, split, weighted_sums

CENTRE_RATE = 0.05  # In each step the centres μ move this far toward the latest means.


class Centred(NamedTuple):
    centres: dict[str, Array]
    inner: Any


def with_centring(optimizer: optax.GradientTransformation) -> optax.GradientTransformationExtraArgs:
    """Wrap `optimizer`. Its `update` takes the `machine`, and the groups' `means` as well.

    The inner optimiser sees the weight gradient g_ij - μ_i g_j - g_i μ_j and the biases θ + wμ.
    A change Δw then moves the biases by -Δw μ. It may take the `machine` and the `centres` too.
    """

    def init(params: Params) -> Centred:
        return Centred(jax.tree.map(lambda b: b * 0 + 0.5, params.biases), optimizer.init(params))

    def update(
        gradient: Params,
        state: Centred,
        params: Params,
        *,
        machine: Machine,
        means: dict,
        **extra: Any,
    ) -> tuple[Params, Centred]:
        moving = {n: old + CENTRE_RATE * (means[n] - old) for n, old in state.centres.items()}
        centres = _zero_continuous_centres(machine, means | moving)
        bias_grads = jax.tree.map(jnp.zeros_like, centres) | gradient.biases
        weights = {
            link.name: gradient.weights[link.name]
            - outer_product(machine, link, centres[link.first], bias_grads[link.second])
            - outer_product(machine, link, bias_grads[link.first], centres[link.second])
            for link in machine.layout.links
        }
        gradient = restrict(machine, Params(gradient.weights | weights, gradient.biases))
        extra |= {"machine": machine, "centres": centres}
        change, inner = optax.with_extra_args_support(optimizer).update(
            gradient, state.inner, shift_biases(machine, params, centres), **extra
        )
        opposite = jax.tree.map(jnp.negative, centres)
        return shift_biases(machine, change, opposite), Centred(moving, inner)

    return optax.GradientTransformationExtraArgs(init, update)


def _zero_continuous_centres(machine: Machine, centres: dict[str, Array]) -> dict[str, Array]:
    """Continuous units need no centres, since they are standardised."""
    return centres | {name: jnp.zeros_like(centres[name]) for name in machine.layout.continuous}


def start_centres(state: Any, machine: Machine, data: Data) -> Any:
    """An optimiser's first `state`, with the centres of categorical units at the data's means.

    From ½, a rare value's bias would be thrown by several nats before its centre had come down.
    """
    layout = machine.layout
    means = split(layout, with_hidden(layout, data.means))
    means = {group.name: means[group.name] for group in layout.groups if group.categories}

    def start(part: Any) -> Any:
        if not isinstance(part, Centred):
            return part
        return part._replace(centres={n: means.get(n, half) for n, half in part.centres.items()})

    return jax.tree.map(start, state, is_leaf=lambda part: isinstance(part, Centred))


def shift_biases(machine: Machine, params: Params, centres: dict[str, Array]) -> Params:
    """`params` with wμ added to the biases."""
    changed = machine.with_params(params)
    biases = {
        name: bias + weighted_sums(changed, name, centres) for name, bias in params.biases.items()
    }
    return Params(params.weights, biases)


def match_means(machine: Machine, means: Array) -> Machine:
    """Set the biases so that, to first order, the observed units have `means` and hidden ones ½."""
    layout = machine.layout
    means = with_hidden(layout, means)
    centres = split(layout, means)
    local_fields = split(layout, layout.conditional().fields_for_means(means))
    biases = {name: local_fields[name] for name in machine.params.biases}
    params = Params(machine.params.weights, biases)
    opposite = jax.tree.map(jnp.negative, _zero_continuous_centres(machine, centres))
    return machine.with_params(shift_biases(machine, params, opposite))
