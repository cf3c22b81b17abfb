"""The `architecture` group. A component takes a key and the `Dataset`, and returns a machine."""

from dataclasses import replace
from itertools import accumulate, groupby
from typing import cast

import numpy as np
from jax import Array
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from bmjax import Machine, architectures
from bmjax.architectures import Group
from bmjax.tables import matching
from bmjax.tables.formats import reading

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


def _require_binary(dataset: Dataset) -> None:
    if dataset.gaussian or cast(Group, _units(dataset)).categories:
        raise ValueError("this architecture takes binary units only, and the data has others")
