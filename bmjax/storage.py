"""Model files. docs/model.md describes the format."""

from collections.abc import Sequence
from dataclasses import asdict

import jax
import jax.numpy as jnp

from bmjax import archives, checks
from bmjax.atomic import PathLike
from bmjax.machine import Group, Layout, Link, Machine, Params

FORMAT_VERSION = 1


def save(path: PathLike, machine: Machine, *, columns: Sequence[str] | None = None) -> None:
    """Write `machine` to exactly `path`. A failure leaves an existing file as it was.

    `columns` names the inputs and visible units, so that the commands can match a table's header.
    """
    layout = machine.layout
    arrays = {"offset": machine.offset}
    for kind, leaves in (machine.params._asdict() | {"masks": machine.masks}).items():
        arrays |= {f"{kind}/{name}": leaf for name, leaf in leaves.items()}
    names = None if columns is None else [str(name) for name in columns]
    _assembled(layout, arrays, names)
    groups = [asdict(group) for group in layout.groups]
    header = {"groups": groups, "links": layout.links, "columns": names}
    archives.write(path, FORMAT_VERSION, header, arrays)


def load(path: PathLike) -> Machine:
    """Read a machine that `save` or `bmjax train` wrote."""
    return load_with_columns(path)[0]


def load_with_columns(path: PathLike) -> tuple[Machine, list[str] | None]:
    with archives.reading(path, "model", FORMAT_VERSION) as (header, arrays):
        layout = Layout(
            tuple(Group(**group) for group in header["groups"]),
            tuple(Link(*link) for link in header["links"]),
        )
        return _assembled(layout, arrays, header["columns"]), header["columns"]


def _assembled(layout: Layout, arrays: dict, columns: list[str] | None) -> Machine:
    """The machine, if the arrays are finite and fit the layout."""
    if columns is not None and len(columns) != layout.observed:
        raise ValueError(f"{len(columns)} column names for {layout.observed} columns")

    def leaf(name: str, *groups: str) -> jax.Array:
        array, shape = checks.finite(arrays[name], name), tuple(layout.sizes[g] for g in groups)
        if array.shape != shape:
            raise ValueError(f"{name} must have shape {shape}, got {array.shape}")
        return jnp.asarray(array)

    weights = {link.name: leaf(f"weights/{link.name}", *link) for link in layout.links}
    biases = {name: leaf(f"biases/{name}", name) for name in layout.names("visible", "hidden")}
    masked = (link for link in layout.links if f"masks/{link.name}" in arrays)
    masks = {link.name: leaf(f"masks/{link.name}", *link) != 0 for link in masked}
    return Machine(layout, Params(weights, biases), leaf("offset"), masks)
