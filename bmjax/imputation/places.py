"""A machine in which every unit, a binary one too, has a place for each of its bins."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bmjax.machine import Group, Layout, Link, Machine, Params, blank, restrict
from bmjax.machine.conversions import to_dense


class Grid(NamedTuple):
    """Where the units' places are. Units of padding have none, and places of padding no unit."""

    starts: Any  # (units,)
    sizes: Any
    unit: Any  # (places,)
    bin: Any  # (places,); -2 in the padding
    lanes: Any  # 0, 1, 2 and so on, for the widest unit

    @classmethod
    def of(cls, sizes: Any) -> "Grid":
        sizes = np.asarray(sizes, np.int32)
        starts, unit = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(sizes)), sizes)
        units, places = rounded(len(sizes), 8), rounded(len(unit), 32)
        arrays = (
            *(padded(array, units) for array in (starts, sizes)),
            padded(unit, places),
            padded(np.arange(len(unit)) - starts[unit], places, fill=-2),
            np.arange(rounded(sizes.max(), 4)),
        )
        return cls(*(array.astype(np.int32) for array in arrays))


class Places(NamedTuple):
    """The hidden units here are binary and have no links among them, so they sum out."""

    grid: Grid
    weights: Any  # (places, places), symmetric, and zero within a unit
    biases: Any
    hidden_weights: Any  # (places, hidden)
    hidden_biases: Any


def rounded(size: int, step: int) -> int:
    return int(-(-size // step) * step)


def padded(array: np.ndarray, *shape: int, fill: int = 0) -> np.ndarray:
    margins = [(0, size - own) for size, own in zip(shape, array.shape, strict=True)]
    return np.pad(array, margins, constant_values=fill)


def from_machine(machine: Machine) -> Places:
    """Hidden units that do not sum out become further units, which are always unknown."""
    layout, hidden = machine.layout, machine.layout.names("hidden")
    summed = layout.independent(hidden) and not any(layout.group(n).categories for n in hidden)
    kept = layout.observed if summed else layout.state_size
    widths = np.array(layout.widths)
    widths = widths[np.cumsum(widths) <= kept]
    grid, (weights, biases) = Grid.of(np.maximum(widths, 2)), map(np.asarray, to_dense(machine))
    own = np.full(len(grid.unit), -1)  # a binary unit's off, and the padding, have no weights
    own[np.flatnonzero((grid.bin >= 0) & (grid.bin >= (widths == 1)[grid.unit]))] = range(kept)
    weights, biases = np.pad(weights, (0, 1)), np.pad(biases, (0, 1))
    return Places(grid, weights[own][:, own], biases[own], weights[own, kept:-1], biases[kept:-1])


def to_machine(places: Places, inputs: int) -> Machine:
    """The same distribution, with units of two bins binary. The first `inputs` units are inputs."""
    grid, *arrays = jax.device_get(places)
    weights, biases, hidden_weights, hidden_biases = (np.asarray(a, float) for a in arrays)
    binary = grid.sizes[grid.unit] == 2
    off = np.flatnonzero(binary & (grid.bin == 0))
    kept = np.flatnonzero(grid.bin >= binary)

    def relative(array: np.ndarray) -> np.ndarray:
        """A binary unit's on, less its off."""
        array = array.copy()
        array[off + 1] -= array[off]
        return array[kept]

    biases = np.append(
        relative(biases + weights[off].sum(0)), hidden_biases + hidden_weights[off].sum(0)
    )
    weights = np.hstack([relative(relative(weights).T), relative(hidden_weights)])
    layout = _layout(
        [1 if size == 2 else int(size) for size in grid.sizes if size], inputs, len(hidden_biases)
    )
    at = layout.slices
    blocks = {link.name: weights[at[link.first], at[link.second]] for link in layout.links}
    own = {name: biases[at[name]] for name in layout.names("visible", "hidden")}
    machine = blank(layout)
    return machine.with_params(restrict(machine, Params(*jax.tree.map(jnp.float32, (blocks, own)))))


def _layout(widths: list[int], inputs: int, hidden: int) -> Layout:
    seen = "output" if inputs else "visible"
    groups = (
        Group("input", sum(widths[:inputs]), "input", tuple(widths[:inputs])),
        Group(seen, sum(widths[inputs:]), "visible", tuple(widths[inputs:])),
        Group("hidden", hidden, "hidden"),
    )
    names = [group.name for group in groups if group.size]
    links = [("input", seen), ("input", "hidden"), (seen, seen), (seen, "hidden")]
    return Layout(
        tuple(group for group in groups if group.size),
        tuple(Link(*link) for link in links if set(link) <= set(names)),
    )
