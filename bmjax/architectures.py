"""Constructors for untrained machines.

Weights are drawn from a normal distribution with standard deviation `scale`. Biases are zero.
"""

from collections.abc import Iterable

import jax
from jax import Array
from jax.flatten_util import ravel_pytree

from bmjax import checks
from bmjax.machine import Group, Layout, Link, Machine, Params, blank, restrict
from bmjax.randomness import checked_key

__all__ = ["Group", "completion", "custom", "encoder", "input_output", "restricted"]


def custom(
    key: Array, groups: Iterable[Group], links: Iterable[tuple[str, str]], *, scale: float = 0.1
) -> Machine:
    """Any groups, with every unit of one linked to every unit of another for each of `links`.

    A pair that names one group twice links its units among themselves. Groups of size 0 are
    left out, with their links.
    """
    groups = tuple(groups)
    empty = {group.name for group in groups if not group.size}
    layout = Layout(
        tuple(group for group in groups if group.size),
        tuple(Link(*link) for link in links if not empty & set(link)),
    )
    return _randomised(checked_key(key), blank(layout), checks.finite(scale, "scale"))


@jax.jit
def _randomised(key: Array, machine: Machine, scale: Array) -> Machine:
    zeros, unravel = ravel_pytree(machine.params.weights)
    weights = unravel(scale * jax.random.normal(key, zeros.shape, zeros.dtype))
    return machine.with_params(restrict(machine, Params(weights, machine.params.biases)))


def completion(key: Array, visible: int, hidden: int, *, scale: float = 0.1) -> Machine:
    """Every unit linked with every other. It models P(visible)."""
    groups = Group("visible", visible), Group("hidden", hidden, "hidden")
    links = ("visible", "visible"), ("visible", "hidden"), ("hidden", "hidden")
    return custom(key, groups, links, scale=scale)


def restricted(key: Array, visible: int, hidden: int, *, scale: float = 0.1) -> Machine:
    """Links between a visible and a hidden unit only."""
    groups = Group("visible", visible), Group("hidden", hidden, "hidden")
    return custom(key, groups, [("visible", "hidden")], scale=scale)


def encoder(key: Array, size: int, hidden: int, *, scale: float = 0.1) -> Machine:
    """Two visible groups, each linked within itself, that meet only through the hidden units."""
    groups = Group("first", size), Group("second", size), Group("hidden", hidden, "hidden")
    links = [(name, other) for name in ("first", "second") for other in (name, "hidden")]
    return custom(key, groups, links, scale=scale)


def input_output(
    key: Array, inputs: int, outputs: int, hidden: int, *, scale: float = 0.1, spread: float = 4.0
) -> Machine:
    """Inputs, always clamped, feed fully linked outputs and hidden units: P(output | input).

    The weights from inputs to hidden units start large: over random inputs, a hidden unit's gap
    has the standard deviation `spread`. Parity and its like have no correlation between pairs of
    units, so near zero there is no gradient to follow. Large weights among the free units would
    only freeze the chains.
    """
    groups = (
        Group("input", checks.count(inputs, "inputs"), "input"),
        Group("output", outputs),
        Group("hidden", hidden, "hidden"),
    )
    fed = ("input", "output"), ("input", "hidden")
    mutual = ("output", "output"), ("output", "hidden"), ("hidden", "hidden")
    standard = custom(key, groups, fed + mutual, scale=1.0)
    scales = {"input:hidden": 2 * checks.finite(spread, "spread") / inputs**0.5}
    weights = {
        name: block * scales.get(name, checks.finite(scale, "scale"))
        for name, block in standard.params.weights.items()
    }
    return standard.with_params(standard.params._replace(weights=weights))
