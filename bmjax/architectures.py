"""Constructors for untrained machines.

Weights are drawn from a normal distribution with standard deviation `scale`. Biases are zero.
In place of a number of visible units, a `Group` may be given, such as one of categorical or
Gaussian units, or a list of them, which keep their names. Links among Gaussian units start at 0.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement, pairwise, product

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from bmjax import checks
from bmjax.checks import Numbers
from bmjax.machine import Group, Layout, Link, Machine, Params, blank, restrict
from bmjax.machine.clamps import Known, to_clamp
from bmjax.randomness import checked_key

__all__ = [
    "Group",
    "completion",
    "custom",
    "deep",
    "encoder",
    "find_codes",
    "input_output",
    "masked",
    "restricted",
    "semi_restricted",
]
MIN_CODED_SHARE = 0.99  # A one-hot code may have no unit on in the rest of the rows.
Units = int | Group | Sequence[Group]


def custom(
    key: Array, groups: Iterable[Group], links: Iterable[tuple[str, str]], *, scale: float = 0.1
) -> Machine:
    """Any groups, with every unit of one linked to every unit of another for each of `links`.

    A pair that names one group twice links its units among themselves. Groups of size 0 are
    left out, with their links.

    >>> groups = [bmjax.architectures.Group("x", 4), bmjax.architectures.Group("h", 2, "hidden")]
    >>> bmjax.architectures.custom(key, groups, [("x", "h")]).params.weights["x:h"].shape
    (4, 2)
    """
    groups = tuple(groups)
    empty = {group.name for group in groups if not group.size}
    layout = Layout(
        tuple(group for group in groups if group.size),
        tuple(Link(*link) for link in links if not empty & set(link)),
    )
    return _draw_weights(checked_key(key), blank(layout), checks.finite(scale, "scale"))


@jax.jit
def _draw_weights(key: Array, machine: Machine, scale: Array) -> Machine:
    zeros, unravel = ravel_pytree(machine.params.weights)
    weights = unravel(scale * jax.random.normal(key, zeros.shape, zeros.dtype))
    weights |= {name: machine.params.weights[name] for name in machine.layout.constrained}
    return machine.with_params(restrict(machine, Params(weights, machine.params.biases)))


def completion(key: Array, visible: Units, hidden: int, *, scale: float = 0.1) -> Machine:
    """Every unit linked with every other. It models P(visible).

    >>> bmjax.architectures.completion(key, 16, 8).layout.sizes
    {'visible': 16, 'hidden': 8}
    """
    groups = [*_groups("visible", visible), Group("hidden", hidden, "hidden")]
    return custom(key, groups, _links_among(groups), scale=scale)


def semi_restricted(key: Array, visible: Units, hidden: int, *, scale: float = 0.1) -> Machine:
    """Every link but those between two hidden units, which therefore sum out.

    >>> sorted(bmjax.architectures.semi_restricted(key, 16, 8).params.weights)
    ['visible:hidden', 'visible:visible']
    """
    groups = [*_groups("visible", visible), Group("hidden", hidden, "hidden")]
    return custom(key, groups, _links_among(groups)[:-1], scale=scale)  # The last is hidden:hidden.


def restricted(key: Array, visible: Units, hidden: int, *, scale: float = 0.1) -> Machine:
    """Links between a visible and a hidden unit only.

    >>> list(bmjax.architectures.restricted(key, 16, 8).params.weights)
    ['visible:hidden']
    """
    lower, upper = _groups("visible", visible), [Group("hidden", hidden, "hidden")]
    return custom(key, lower + upper, _links_between(lower, upper), scale=scale)


def deep(key: Array, visible: Units, hidden: Iterable[int], *, scale: float = 0.1) -> Machine:
    """Layers of the sizes in `hidden`, each linked only to its neighbours.

    >>> bmjax.architectures.deep(key, 16, [8, 4]).layout.sizes
    {'visible': 16, 'hidden1': 8, 'hidden2': 4}
    """
    layers = [_groups("visible", visible)]
    for number, size in enumerate(hidden, 1):
        layers.append([Group(f"hidden{number}", checks.count(size, "a layer's size"), "hidden")])
    links = [link for pair in pairwise(layers) for link in _links_between(*pair)]
    return custom(key, [group for layer in layers for group in layer], links, scale=scale)


def masked(key: Array, mask: Numbers, hidden: int = 0, *, scale: float = 0.1) -> Machine:
    """The links where the symmetric `mask` (units, units) is 1. The last `hidden` units are hidden.

    The diagonal is ignored. Hidden units with no link among them sum out, as in any machine.

    >>> bmjax.architectures.masked(key, [[0, 0, 1], [0, 0, 1], [1, 1, 0]], 1).layout.sizes
    {'visible': 2, 'hidden': 1}
    """
    checks.require_concrete(mask=mask)
    links = np.asarray(checks.finite(mask, "mask"))
    if links.ndim != 2 or not np.array_equal(links, links.T) or not np.isin(links, (0, 1)).all():
        raise ValueError("mask must be a symmetric square matrix of zeros and ones")
    if checks.count(hidden, "hidden", least=0) >= len(links):
        raise ValueError(f"a mask of {len(links)} units leaves none visible beside {hidden} hidden")
    layout = completion(key, len(links) - hidden, hidden).layout
    links = np.triu(links == 1, 1)
    blocks = {
        link: links[layout.slices[link.first], layout.slices[link.second]] for link in layout.links
    }
    blocks = {link: jnp.asarray(block) for link, block in blocks.items() if block.any()}
    machine = custom(key, layout.groups, blocks, scale=scale)
    machine = replace(machine, masks={link.name: blocks[link] for link in machine.layout.links})
    return machine.with_params(restrict(machine, machine.params))


def _groups(name: str, units: Units, role: str = "visible") -> list[Group]:
    if isinstance(units, list | tuple) and all(isinstance(group, Group) for group in units):
        return [replace(group, role=role) for group in units]
    if isinstance(units, Group):
        return [replace(units, name=name, role=role)]
    return [Group(name, units, role)]  # type: ignore[arg-type]


def _links_among(groups: list[Group]) -> list[tuple[str, str]]:
    return list(combinations_with_replacement([group.name for group in groups], 2))


def _links_between(first: list[Group], second: list[Group]) -> list[tuple[str, str]]:
    return [(one.name, other.name) for one, other in product(first, second)]


def encoder(key: Array, size: int, hidden: int, *, scale: float = 0.1) -> Machine:
    """Two visible groups, each linked within itself, that meet only through the hidden units.

    >>> bmjax.architectures.encoder(key, 4, 2).layout.sizes
    {'first': 4, 'second': 4, 'hidden': 2}
    """
    groups = Group("first", size), Group("second", size), Group("hidden", hidden, "hidden")
    links = [(name, other) for name in ("first", "second") for other in (name, "hidden")]
    return custom(key, groups, links, scale=scale)


def input_output(
    key: Array,
    inputs: Units,
    outputs: Units,
    hidden: int,
    *,
    scale: float = 0.1,
    spread: float = 4.0,
) -> Machine:
    """Inputs, always clamped, feed fully linked outputs and hidden units: P(output | input).

    The weights from inputs to hidden units start large: over random inputs, a hidden unit's local
    field has the standard deviation `spread`. Parity and its like have no correlation between pairs
    of units, so near zero there is no gradient to follow. Large weights among the free units would
    only freeze the chains.

    >>> bmjax.architectures.input_output(key, 4, 1, 8).layout.sizes
    {'input': 4, 'output': 1, 'hidden': 8}
    """
    input_groups = _groups("input", inputs, "input")
    free_groups = [*_groups("output", outputs), Group("hidden", hidden, "hidden")]
    links = _links_between(input_groups, free_groups) + _links_among(free_groups)
    machine = custom(key, input_groups + free_groups, links, scale=1.0)
    count = checks.count(sum(len(group.widths) for group in input_groups), "inputs")
    input_scale = 2 * checks.finite(spread, "spread") / count**0.5
    scale = checks.finite(scale, "scale")
    factors = {f"{group.name}:hidden": input_scale for group in input_groups}
    factors |= dict.fromkeys(machine.layout.constrained, 1)
    weights = {
        name: block * factors.get(name, scale) for name, block in machine.params.weights.items()
    }
    return machine.with_params(machine.params._replace(weights=weights))


def find_codes(rows: Known) -> tuple[int, ...]:
    """For a `Group`'s `codes`: the runs of columns that look one-hot, and the single columns.

    A run is a code if no row has two of it on, and 99% of the rows that know it have one.

    >>> bmjax.architectures.find_codes([[1, 0, 1], [0, 1, 1]])
    (2, 1)
    """
    checks.require_concrete(rows=rows)
    clamp, sizes = to_clamp(rows, "data"), list[int]()
    while (start := sum(sizes)) < clamp.shape[1]:
        on, known = np.zeros(len(clamp), int), np.ones(len(clamp), bool)
        size = 1
        for stop in range(start, clamp.shape[1]):
            on, known = on + clamp.values[:, stop], known & clamp.mask[:, stop]
            if on.max() > 1:
                break
            if known.any() and on[known].mean() >= MIN_CODED_SHARE:
                size = stop + 1 - start
        sizes.append(size)
    return tuple(sizes)
