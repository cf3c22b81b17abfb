"""Model files. docs/model.md describes the format."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, Protocol, Self

import jax
import numpy as np

from bmjax import checks, kernels
from bmjax.io import archives
from bmjax.io.atomic import PathLike
from bmjax.machine import Group, Layout, Link, Machine, Params, continuous, precision
from bmjax.machine.naming import Names, TableEncoding
from bmjax.machine.terms import TERMS
from bmjax.machine.weight_blocks import with_products

FORMAT_VERSION = 6


class StoredEncoding(TableEncoding, Protocol):
    """An encoding that a model file can hold."""

    @property
    def widths(self) -> tuple[int, ...]:
        """The entries of a data row that each unit takes."""

    @property
    def format_version(self) -> int:
        """The oldest model format that holds it."""

    def to_stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Its part of the JSON header, and its arrays by name."""

    @classmethod
    def from_stored(cls, header: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> Self: ...


def write(
    path: PathLike, machine: Machine, columns: Sequence[str] | None, encoding: StoredEncoding | None
) -> None:
    """Write the machine with its columns' names or its encoding, if it could be read back."""
    layout = machine.layout
    arrays = machine.named_arrays()
    originals = precision.valid_originals(machine)
    for kind, leaves in (("masks", machine.masks), ("unrounded", originals)):
        arrays |= {f"{kind}/{name}": array for name, array in leaves.items()}
    arrays |= {f"edges/{name}": np.stack(edges[:2], 1) for name, edges in machine.edges.items()}
    arrays |= {} if machine.modes is None else {"modes": machine.modes}
    if (terms := jax.device_get(machine.terms)) is not None:
        members = np.where(terms.factors > 0, terms.entries, ~terms.entries)
        arrays[TERMS] = np.stack([terms.numbers, members], axis=1)
    names = None if columns is None else [str(name) for name in columns]
    _build_machine(layout, arrays, names)  # This refuses what `read` would refuse.
    groups = [{f.name: getattr(group, f.name) for f in fields(group)} for group in layout.groups]
    for group in groups:
        if group["kind"] != "gaussian":  # The formats before 4 do not have these fields.
            del group["kind"], group["location"], group["scale"]
    header: dict[str, Any] = {"groups": groups, "links": layout.links, "columns": names}
    if machine.nodes is not None:
        header["nodes"] = _checked_nodes(layout, map(_stored_label, machine.nodes))
    if encoding:
        header["encoding"], encoding_arrays = encoding.to_stored()
        arrays |= encoding_arrays
    # The file gets the oldest format that holds all of it.
    is_sparse_potts = machine.edges and any(group.categories for group in layout.groups)
    needs_format_5 = machine.modes is not None or is_sparse_potts or "nodes" in header
    needs = {
        6: layout.terms,
        5: needs_format_5,
        4: not layout.is_discrete,
        2: machine.edges,
        1: True,
    }
    version = next(number for number, needed in needs.items() if needed)
    version = max(version, encoding.format_version if encoding else 1)
    archives.write(path, version, header, arrays)


def read(path: PathLike, encoding_type: type[StoredEncoding]) -> Machine:
    """`encoding_type` rebuilds a table's encoding, which the core does not look into."""
    with archives.reading(path, "model", FORMAT_VERSION) as (header, arrays):
        layout = Layout(
            tuple(Group(**group) for group in header["groups"]),
            tuple(Link(*link) for link in header["links"]),
        )
        machine, pairs = _build_machine(layout, arrays, header["columns"])
        if "nodes" in header:
            nodes = _checked_nodes(layout, map(_stored_label, header["nodes"]))
            machine = replace(machine, nodes=nodes)
        encoding = None
        if "encoding" in header:
            encoding = encoding_type.from_stored(header["encoding"], arrays)
        observed_widths = sum((g.widths for g in layout.groups if g.role != "hidden"), ())
        if encoding and encoding.widths != observed_widths:
            raise ValueError("its columns do not fit its units")
        originals = {
            name: checks.precise(arrays[f"unrounded/{name}"], name)
            for name in machine.named_arrays()
            if f"unrounded/{name}" in arrays
        }
    names = Names(tuple(header["columns"]), not layout.is_discrete) if header["columns"] else None
    machine = replace(kernels.with_edges(machine, pairs), encoding=encoding or names)
    return precision.with_originals(machine, originals)


def _stored_label(label: Any) -> Hashable:
    """A node's label as JSON can hold it: a number, text or a tuple of those, or else its text."""
    if isinstance(label, tuple | list):
        return tuple(map(_stored_label, label))
    label = label.item() if isinstance(label, np.generic) else label
    return label if isinstance(label, str | int | float) else str(label)


def _checked_nodes(layout: Layout, labels: Iterable[Hashable]) -> tuple[Hashable, ...]:
    nodes = tuple(labels)
    if not len(set(nodes)) == len(nodes) == layout.state_size:
        raise ValueError(
            f"the nodes must be {layout.state_size} distinct labels, one for each unit"
        )
    return nodes


def _build_machine(
    layout: Layout, arrays: dict, columns: list[str] | None
) -> tuple[Machine, dict[Link, np.ndarray]]:
    """The machine and its sparse blocks' edges, if the arrays are finite and fit the layout."""
    if columns is not None and len(columns) != layout.observed:
        raise ValueError(f"{len(columns)} column names for {layout.observed} columns")

    def read_array(name: str, *shape: int) -> jax.Array:
        array = checks.finite(arrays[name], name)
        if array.shape != shape:
            raise ValueError(f"{name} must have shape {shape}, got {array.shape}")
        return jax.device_put(array)

    weights, masks, pairs, sizes = {}, {}, {}, layout.sizes
    for link in layout.links:
        shape = [sizes[name] for name in link]
        if (name := f"edges/{link.name}") in arrays:
            pairs[link] = ends = np.asarray(arrays[name], np.int64).reshape(-1, 2)
            unit, exist = layout.group(link.first).unit_table.unit, (ends >= 0) & (ends < shape)
            if not exist.all() or (link.internal and 0 in np.diff(unit[ends])):
                raise ValueError(f"{name} joins a unit to itself, or to one that does not exist")
            shape = [len(ends)]
        weights[link.name] = read_array(f"weights/{link.name}", *shape)
        if f"masks/{link.name}" in arrays:
            masks[link.name] = read_array(f"masks/{link.name}", *shape) != 0
    biases = {n: read_array(f"biases/{n}", sizes[n]) for n in layout.names("visible", "hidden")}
    for group, name in layout.self_weights.items():
        weights[name] = read_array(f"weights/{name}", sizes[group])
    modes = None
    if "modes" in arrays:
        modes = read_array("modes", len(arrays["modes"]), layout.state_size)
    machine = Machine(layout, Params(weights, biases), read_array("offset"), masks, modes=modes)
    if TERMS in arrays:
        numbers, members = np.asarray(arrays[TERMS], np.int64).reshape(-1, 2).T
        term_weights = read_array(f"weights/{TERMS}", int(numbers.max()) + 1)
        machine = with_products(machine, numbers, members, term_weights)
    continuous.check(machine)
    return machine, pairs
