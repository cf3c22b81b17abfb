"""The `architecture` group. A component takes a key and the `Dataset`, and returns a machine."""

from collections import Counter
from dataclasses import replace
from itertools import accumulate, groupby
from typing import cast

import jax
import numpy as np
from jax import Array
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from bmjax import Machine, architectures, from_edges
from bmjax.architectures import Group
from bmjax.tables import matching
from bmjax.tables.cells.words import fold_text
from bmjax.tables.formats import edge_lists, reading
from bmjax.tables.formats.edge_lists import Label

from .datasets import Dataset

TABLE_SPREAD = 1.0  # The standard deviation of a hidden unit's first local field, over inputs.


def completion(
    key: Array, dataset: Dataset, hidden: NonNegativeInt, scale: NonNegativeFloat
) -> Machine:
    """A fully linked machine. For a table with inputs, that is the input-output machine."""
    if dataset.encoding and dataset.inputs:
        return input_output(key, dataset, hidden, scale, TABLE_SPREAD)
    return architectures.completion(key, _units(dataset), hidden, scale=scale)


def restricted(
    key: Array, dataset: Dataset, hidden: NonNegativeInt, scale: NonNegativeFloat
) -> Machine:
    return architectures.restricted(key, _units(dataset), hidden, scale=scale)


def semi_restricted(
    key: Array, dataset: Dataset, hidden: NonNegativeInt, scale: NonNegativeFloat, codes: bool
) -> Machine:
    units = _units(dataset)
    if codes and isinstance(units, Group) and not units.categories and _is_binary(dataset):
        units = replace(units, codes=architectures.find_codes(dataset.train))
    return architectures.semi_restricted(key, units, hidden, scale=scale)


def deep(
    key: Array, dataset: Dataset, hidden: list[PositiveInt], scale: NonNegativeFloat
) -> Machine:
    return architectures.deep(key, _units(dataset), hidden, scale=scale)


def masked(key: Array, dataset: Dataset, mask: str, scale: NonNegativeFloat) -> Machine:
    """The units of the table `mask` beyond the data's columns are hidden."""
    _require_binary(dataset)
    table = reading.read(mask, limited=False)
    links = matching.identity(table).rows(table.cells).data
    if len(links) < dataset.width:
        raise ValueError(f"{mask} has {len(links)} units, but the data has {dataset.width} columns")
    return architectures.masked(key, links, len(links) - dataset.width, scale=scale)


def graph(
    key: Array, dataset: Dataset, edges: str, hidden: list[str] | None, scale: NonNegativeFloat
) -> Machine:
    """The links of the file `edges`. A column is the node of its name, or else the next node."""
    _require_binary(dataset, "; if its first row has nodes' numbers, give dataset.header=true")
    pairs = edge_lists.read(edges)
    nodes = list(dict.fromkeys(end for pair in pairs for end in pair))
    nodes = sorted(nodes) if all(isinstance(node, int) for node in nodes) else nodes
    visible = dict.fromkeys(_visible_nodes(dataset, nodes, hidden, edges))
    number = {node: k for k, node in enumerate(visible | dict.fromkeys(nodes))}
    ends = np.unique(np.sort([[number[end] for end in pair] for pair in pairs]), axis=0)
    weights = scale * jax.random.normal(key, (len(ends),), np.float32)
    machine = from_edges(ends, weights, np.zeros(len(nodes)), hidden=len(nodes) - len(visible))
    return replace(machine, nodes=tuple(number))


def _visible_nodes(
    dataset: Dataset, nodes: list[Label], hidden: list[str] | None, path: str
) -> list[Label]:
    """The node of each of the data's columns."""
    encoding, hidden_nodes = dataset.encoding, set(map(edge_lists.label, hidden or ()))
    if absent := hidden_nodes.difference(nodes):
        raise ValueError(f"architecture.hidden names {min(map(repr, absent))}, which {path} lacks")
    names = dataset.columns
    if encoding and encoding.named:
        names = [encoding.columns[number].name for number in encoding.units]
    candidates = [node for node in nodes if node not in hidden_nodes]
    if len(candidates) < dataset.width or (hidden is not None and len(candidates) > dataset.width):
        raise ValueError(
            f"{path} has {len(candidates)} nodes that are not hidden, but the data has"
            f" {dataset.width} columns"
        )
    named_nodes = list(map(edge_lists.label, names or ()))
    if set(map(fold_text, names or ())).isdisjoint(fold_text(str(node)) for node in nodes):
        return candidates[: dataset.width]
    if wrong := Counter(named_nodes) - Counter(candidates):
        raise ValueError(
            f"columns are matched to the nodes of {path} by name, but {next(iter(wrong))!r} is"
            " hidden, repeated or not among them"
        )
    return named_nodes


def encoder(
    key: Array, dataset: Dataset, hidden: NonNegativeInt, scale: NonNegativeFloat
) -> Machine:
    _require_binary(dataset)
    if dataset.width % 2:
        raise ValueError(f"an encoder needs an even number of columns, got {dataset.width}")
    return architectures.encoder(key, dataset.width // 2, hidden, scale=scale)


def input_output(
    key: Array,
    dataset: Dataset,
    hidden: NonNegativeInt,
    scale: NonNegativeFloat,
    spread: NonNegativeFloat,
) -> Machine:
    """A machine that learns the other columns given the first `dataset.inputs`."""
    if dataset.inputs is None or dataset.inputs >= dataset.width:
        raise ValueError(
            f"input_output needs dataset.inputs=K, with K from 1 to {dataset.width - 1}: the first"
            " K columns are the inputs"
        )
    inputs, outputs = _units(dataset, 0, dataset.inputs), _units(dataset, dataset.inputs)
    return architectures.input_output(key, inputs, outputs, hidden, scale=scale, spread=spread)


def _units(dataset: Dataset, start: int = 0, stop: int | None = None) -> Group | list[Group]:
    """The units of the columns from `start` to `stop`, in one group for each run of one kind."""
    if dataset.encoding and dataset.inputs and not (start or stop):
        raise ValueError("with dataset.inputs, the architecture must be input_output")
    widths, stop = dataset.categories or (1,) * dataset.width, stop or dataset.width
    boundaries = [0, *accumulate(widths)]
    if boundaries[-1] != dataset.width:
        raise ValueError(f"dataset.categories must add up to the {dataset.width} columns")
    if start not in boundaries or stop not in boundaries:
        raise ValueError("dataset.inputs must not divide a categorical unit")
    units, groups = range(boundaries.index(start), boundaries.index(stop)), list[Group]()
    role = "input" if stop < dataset.width else "output" if start else "visible"
    for is_gaussian, run in groupby(units, lambda unit: boundaries[unit] in dataset.gaussian):
        categories = tuple(widths[unit] for unit in run)
        kind = "gaussian" if is_gaussian else "discrete"
        name = f"{kind}_{role}" + str(len(groups) // 2 or "")
        groups.append(Group(name, sum(categories), categories=categories, kind=kind))
    return groups if len(groups) > 1 else groups[0]


def _is_binary(dataset: Dataset) -> bool:
    return not (dataset.gaussian or np.any(np.nan_to_num(dataset.train) % 1))


def _require_binary(dataset: Dataset, advice: str = "") -> None:
    if dataset.gaussian or cast(Group, _units(dataset)).categories:
        raise ValueError(
            f"this architecture takes binary units only, and the data has others{advice}"
        )
