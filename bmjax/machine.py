"""The one machine: named groups of units, and blocks of weights between them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax import checks
from bmjax.categories import Widths, slots
from bmjax.sparse import Edges, Sparse

ROLES = ("input", "visible", "hidden")


Matrix = Array | Sparse


def matmul(left: Matrix, right: Matrix) -> Array:
    """A product in full float32. By default GPUs and TPUs round the weights to 8 or 11 bits."""
    if isinstance(right, Sparse):
        return jnp.moveaxis(right.T.times(jnp.moveaxis(jnp.asarray(left), -1, 0)), 0, -1)
    if isinstance(left, Sparse):
        return left.times(right)
    return jnp.matmul(left, right, precision=jax.lax.Precision.HIGHEST)


@dataclass(frozen=True)
class Group:
    """`size` places with one role: "input", "visible" (outputs too) or "hidden".

    Attributes:
        categories: Splits the places into units. K places are a categorical unit with K values,
            one-hot, and 1 place is a binary unit. By default all are binary.
        codes: Splits binary units likewise, into runs that are usually one-hot. That changes no
            probability: sequential cycles add a move of the active unit within each run.
    """

    name: str
    size: int
    role: str = "visible"
    categories: Widths = ()
    codes: Widths = ()

    def __post_init__(self) -> None:
        if not self.name.isidentifier():
            raise ValueError(f"a group's name must be one word, got {self.name!r}")
        if self.role not in ROLES:
            raise ValueError(f"a group's role must be one of {ROLES}, got {self.role!r}")
        object.__setattr__(self, "size", checks.count(self.size, f"the size of {self.name!r}", 0))
        for kind in ("categories", "codes"):
            widths = tuple(checks.count(width, kind) for width in getattr(self, kind))
            if widths and sum(widths) != self.size:
                raise ValueError(
                    f"the {kind} of {self.name!r} must add up to its size, {self.size}"
                )
            object.__setattr__(self, kind, widths if max(widths, default=1) > 1 else ())
        if self.categories and self.codes:
            raise ValueError(f"{self.name!r} cannot have both categories and codes")

    @property
    def widths(self) -> Widths:
        return self.categories or (1,) * self.size


class Link(NamedTuple):
    """A block of weights between two groups, or within one."""

    first: str
    second: str

    @property
    def name(self) -> str:
        return f"{self.first}:{self.second}"

    @property
    def internal(self) -> bool:
        return self.first == self.second


@dataclass(frozen=True)
class Layout:
    """Which groups there are and which are linked. It is static: programs compile for it."""

    groups: tuple[Group, ...]
    links: tuple[Link, ...]

    def __post_init__(self) -> None:
        roles = {group.name: group.role for group in self.groups}
        if len(roles) != len(self.groups):
            raise ValueError("two groups have the same name")
        if list(roles.values()) != sorted(roles.values(), key=ROLES.index):
            raise ValueError("groups must be ordered: inputs, visible, hidden")
        if not self.count("visible"):
            raise ValueError("a machine needs at least one visible or output unit")
        if len({frozenset(link) for link in self.links}) != len(self.links):
            raise ValueError("two groups are linked twice")
        for link in self.links:
            if not set(link) <= set(roles):
                raise ValueError(f"the link {link.name} names a group that does not exist")
            if roles[link.first] == roles[link.second] == "input":
                raise ValueError(f"inputs cannot be linked to each other, as in {link.name}")

    def count(self, *roles: str) -> int:
        return sum(group.size for group in self.groups if group.role in roles)

    def names(self, *roles: str) -> tuple[str, ...]:
        return tuple(group.name for group in self.groups if group.role in roles)

    @property
    def units(self) -> int:
        return self.count(*ROLES)

    @property
    def observed(self) -> int:
        """The width of a data row: inputs, then visible units."""
        return self.count("input", "visible")

    @property
    def widths(self) -> Widths:
        """How many places each unit takes in a flat state."""
        return sum((group.widths for group in self.groups), ())

    def group(self, name: str) -> Group:
        return next(group for group in self.groups if group.name == name)

    @property
    def sizes(self) -> dict[str, int]:
        return {group.name: group.size for group in self.groups}

    @property
    def places(self) -> dict[str, slice]:
        """Where each group stands in a flat state."""
        ends = accumulate(group.size for group in self.groups)
        return {g.name: slice(end - g.size, end) for g, end in zip(self.groups, ends, strict=True)}

    def linked(self, first: str, second: str) -> bool:
        return (first, second) in self.links or (second, first) in self.links

    def independent(self, names: tuple[str, ...]) -> bool:
        """Whether no link joins any two units of these groups."""
        return not any(self.linked(first, second) for first in names for second in names)


class Params(NamedTuple):
    """Weights by block ("visible:hidden") and biases by group. Inputs have no biases.

    A block within one group is read from above its diagonal alone. Each link is thus one
    parameter, and `jax.grad` gives the textbook gradient. A sparse block is a list, with one
    weight for each edge.
    """

    weights: dict[str, Array]
    biases: dict[str, Array]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Machine:
    """A Boltzmann machine, as an immutable pytree.

    Attributes:
        layout: The groups and links.
        params: The weights and biases: all that `jax.grad` and Optax need to see.
        offset: A constant added to every energy, which keeps an Ising model's own zero.
        masks: For a block of weights that is not full, which of its links exist.
        edges: For a sparse block, which units its weights join.
    """

    layout: Layout = field(metadata={"static": True})
    params: Params
    offset: Array
    masks: dict[str, Array] = field(default_factory=dict)
    edges: dict[str, Edges] = field(default_factory=dict)
    # See `precision.keeping`. It is no field, so no machine that is made from this one inherits it.
    _unrounded: ClassVar[dict[str, np.ndarray]] = {}

    @property
    def sparse(self) -> bool:
        """Whether a matrix of all its units would be far larger than it is."""
        return bool(self.edges) or not self.layout.links

    def with_params(self, params: Params) -> "Machine":
        return replace(self, params=params)

    def rescaled(self, temperature: Array | float) -> "Machine":
        """The machine that behaves at T = 1 as this one does at `temperature`."""
        params, offset = jax.tree.map(lambda leaf: leaf / temperature, (self.params, self.offset))
        return replace(self, params=params, offset=offset)


def blank(layout: Layout) -> Machine:
    """The machine whose weights and biases are all zero."""
    sizes = layout.sizes
    weights = {
        link.name: jnp.zeros((sizes[link.first], sizes[link.second]), jnp.float32)
        for link in layout.links
    }
    biases = {n: jnp.zeros(sizes[n], jnp.float32) for n in layout.names("visible", "hidden")}
    return Machine(layout, Params(weights, biases), jnp.zeros((), jnp.float32))


def restrict(machine: Machine, params: Params) -> Params:
    """`params` with zeros in the entries that are no link of `machine`."""
    weights = {}
    for link in machine.layout.links:
        block = params.weights[link.name]
        if link.internal and link.name not in machine.edges:
            unit = slots(machine.layout.group(link.first).widths).unit
            block = jnp.where(jnp.asarray(unit)[:, None] < unit, block, 0)
        if link.name in machine.masks:
            block = jnp.where(machine.masks[link.name], block, 0)
        weights[link.name] = block
    return Params(weights, params.biases)


def parameter_count(machine: Machine) -> Array:
    ones = restrict(machine, jax.tree.map(jnp.ones_like, machine.params))
    return sum((jnp.count_nonzero(leaf) for leaf in jax.tree.leaves(ones)), jnp.int32(0))


def blocks(machine: Machine) -> Iterator[tuple[Link, Matrix]]:
    """Each link, with its weights as a (size of its first group, size of its second) matrix."""
    weights, sizes = restrict(machine, machine.params).weights, machine.layout.sizes
    for link in machine.layout.links:
        if edges := machine.edges.get(link.name):
            shape = sizes[link.first], sizes[link.second]
            yield link, Sparse(weights[link.name], edges.first, edges.second, shape)
        else:
            yield link, weights[link.name]


def couplings(machine: Machine, name: str) -> Iterator[tuple[str, Matrix]]:
    """Each group linked to `name`, with the weights as a (size of `name`, its size) matrix."""
    for link, block in blocks(machine):
        if link == (name, name):
            yield name, block.symmetric() if isinstance(block, Sparse) else block + block.T
        elif link.first == name:
            yield link.second, block
        elif link.second == name:
            yield link.first, block.T


def entries(machine: Machine) -> Sparse:
    """Every link once, between units numbered as in a flat state."""
    layout, parts = machine.layout, [(jnp.zeros(0, jnp.float32), *jnp.zeros((2, 0), jnp.int32))]
    for link, block in blocks(machine):
        if not isinstance(block, Sparse):
            grid = jnp.indices(block.shape, jnp.int32).reshape(2, -1)
            down, across = jnp.triu_indices(len(block), 1) if link.internal else grid
            block = Sparse(block[down, across], down, across, (len(block), block.shape[1]))
        first, second = (layout.places[name].start for name in link)
        parts.append((block.values, block.rows + first, block.columns + second))
    values, rows, columns = (jnp.concatenate(part) for part in zip(*parts, strict=True))
    return Sparse(values, rows, columns, (layout.units, layout.units))


def on_links(machine: Machine, link: Link, first: Array, second: Array) -> Array:
    """Σ_r first_ri second_rj over the rows r of two arrays, shaped like the link's weights."""
    if edges := machine.edges.get(link.name):
        return jnp.sum(first.T[edges.first] * second.T[edges.second], axis=1)
    return first.T * second if len(first) == 1 else matmul(first.T, second)


def split(layout: Layout, states: Array) -> dict[str, Array]:
    """Flat states (..., units) by group."""
    return {name: states[..., place] for name, place in layout.places.items()}


def join(layout: Layout, parts: dict[str, Array]) -> Array:
    """The inverse of `split`. A group that `parts` lacks is filled with zeros."""
    lead = next(iter(parts.values())).shape[:-1]
    return jnp.concatenate(
        [parts.get(g.name, jnp.zeros((*lead, g.size), jnp.float32)) for g in layout.groups], axis=-1
    )
