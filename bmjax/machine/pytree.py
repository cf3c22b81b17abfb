"""The machine itself: an immutable pytree of weights and biases, with a static layout."""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax.checks import Numbers
from bmjax.machine.layout import Layout
from bmjax.machine.naming import TableEncoding
from bmjax.machine.sparse import Edges
from bmjax.machine.terms import Terms

# Arrays under their names in a model file: "offset", "weights/visible:hidden", "biases/hidden".
NamedArrays = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Originals:
    """Float64 versions of some of a machine's arrays, on the host.

    `dataclasses.replace` copies them into a machine with other parameters, where they would be
    wrong. So they record the `checksum` of all the parameters, and count only while it matches.
    """

    arrays: NamedArrays
    checksum: bytes


def checksum(arrays: NamedArrays) -> bytes:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(name.encode())
        digest.update(np.ascontiguousarray(arrays[name]).data)
    return digest.digest()


class Params(NamedTuple):
    """Weights by block ("visible:hidden") and biases by group. Inputs have no biases.

    A block within one group is read from above its diagonal alone. Each link is thus one
    parameter, and `jax.grad` gives the textbook gradient. A sparse block is a list, with one
    weight for each edge. A Gaussian group's precisions stand among the weights, as "x.precision",
    and so do the weights of all terms beyond pairs, as "terms".
    """

    weights: dict[str, Array]
    biases: dict[str, Array]


@partial(
    jax.tree_util.register_dataclass,
    data_fields=["params", "offset", "masks", "edges", "modes", "terms"],
    meta_fields=["layout", "encoding", "nodes"],
    drop_fields=["originals"],
)
@dataclass(frozen=True)
class Machine:
    """A Boltzmann machine, as an immutable pytree.

    The first five attributes and `terms` are all that computes. The others, and the locations and
    scales of Gaussian groups, are its metadata, which public calls take off before compiling.

    Attributes:
        layout: The groups and links. It is static: programs compile for it.
        params: The weights and biases: all that `jax.grad` and Optax need to see.
        offset: A constant added to every energy, which keeps an Ising model's own zero.
        masks: For a block of weights that is not full, which of its links exist.
        edges: For a sparse block, which units its weights join.
        encoding: An opaque record of the table that it was learned from, if any: the columns'
            names, and how their values become units. It is static, as the layout is.
        modes: Where learning found the machine's modes, if they are far apart: the units' means in
            each, (modes, state size). Samplers start from them. They change no probability.
        originals: The float64 numbers that it was built from, if float32 rounds them, for exact
            answers. They count only until a parameter changes, so a machine that JAX has rebuilt
            from its leaves has none.
        nodes: For a machine from a labelled graph, each unit's label, in the order of a state.
            It is static.
        terms: Which units the terms beyond pairs join, if it has any: see `from_terms`.
    """

    layout: Layout
    params: Params
    offset: Array
    masks: dict[str, Array] = field(default_factory=dict)
    edges: dict[str, Edges] = field(default_factory=dict)
    encoding: TableEncoding | None = field(default=None, repr=False)
    modes: Array | None = field(default=None, repr=False)
    originals: Originals | None = field(default=None, repr=False, compare=False)
    nodes: tuple[Hashable, ...] | None = field(default=None, repr=False)
    terms: Terms | None = field(default=None, repr=False)

    @property
    def sparse(self) -> bool:
        """Whether a matrix of all its units would be far larger than it is."""
        return bool(self.edges) or not (self.layout.links or self.layout.continuous)

    def with_params(self, params: Params) -> "Machine":
        return replace(self, params=params, originals=None)

    def rescaled(self, temperature: Numbers) -> "Machine":
        """The machine that behaves at T = 1 as this one does at `temperature`."""
        params, offset = _divide((self.params, self.offset), temperature)
        return replace(self, params=params, offset=offset, originals=None)

    def without_metadata(self) -> "Machine":
        """The plain machine, whose Gaussian units take and give (x - location) / scale."""
        layout = self.layout.without_scales()
        return Machine(layout, self.params, self.offset, self.masks, self.edges, terms=self.terms)

    def named_arrays(self) -> NamedArrays:
        """The offset, weights and biases, under their names in a model file."""
        weights = {f"weights/{name}": array for name, array in self.params.weights.items()}
        biases = {f"biases/{name}": array for name, array in self.params.biases.items()}
        return {"offset": self.offset} | weights | biases

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Older pickles hold the originals as `_unrounded`, with no checksum."""
        vars(self).update(state)
        if arrays := vars(self).pop("_unrounded", None):
            vars(self).update(originals=Originals(arrays, checksum(self.named_arrays())))


@jax.jit
def _divide(arrays: Any, divisor: Any) -> Any:
    return jax.tree.map(lambda array: array / divisor, arrays)


@jax.jit(static_argnums=0)
def blank(layout: Layout) -> Machine:
    """The machine whose weights and biases are all zero. Its precisions are 1."""
    sizes = layout.sizes
    weights = {link.name: jnp.zeros([sizes[name] for name in link], "f") for link in layout.links}
    weights |= {name: jnp.ones(sizes[group], "f") for group, name in layout.self_weights.items()}
    biases = {name: jnp.zeros(sizes[name], "f") for name in layout.names("visible", "hidden")}
    return Machine(layout, Params(weights, biases), jnp.zeros((), "f"))
