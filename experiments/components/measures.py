"""The `measures` key. A component takes the `Dataset`, and returns a function of a key and a
machine that gives named numbers. That function is compiled, and logged with the other metrics.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

import bmjax
from bmjax import Machine, schedules
from bmjax.learning.replicas import Measure

from .datasets import Dataset


def codes(dataset: Dataset, apart: PositiveInt) -> Measure:
    """Success is that the patterns' most probable hidden codes all differ in `apart` bits."""
    first, second = np.triu_indices(len(dataset.train), 1)

    def measure(key: Array, machine: Machine) -> dict[str, Array]:
        layout = machine.layout
        if not layout.independent(layout.names("hidden")):
            raise ValueError("measures.codes needs hidden units with no links among them")
        states = np.pad(dataset.train, ((0, 0), (0, layout.count("hidden"))))
        bits = bmjax.energy_gaps(machine, states)[:, layout.observed :] > 0
        return {"success": jnp.sum(bits[first] != bits[second], axis=1).min() >= apart}

    return measure


def recall(
    dataset: Dataset,
    split: str,
    given: list[tuple[NonNegativeInt, PositiveInt]],
    repeats: PositiveInt,
    start: PositiveFloat,
    stop: PositiveFloat,
    cycles: PositiveInt,
) -> Measure:
    """The share of anneals that restore a whole row, with each range of columns `given` in turn.

    A row's missing values are neither given nor judged.
    """
    if split not in dataset.splits:
        raise ValueError(f"measures.recall needs a {split} split, and this dataset has none")
    cells = np.ma.filled(np.asanyarray(dataset.splits[split], float), np.nan)
    rows, columns = np.repeat(cells, repeats, axis=0), np.arange(dataset.width)
    masks = [(first <= columns) & (columns < last) for first, last in given]
    known = np.vstack([np.where(mask, rows, np.nan) for mask in masks])
    truth, temperatures = np.tile(rows, (len(given), 1)), schedules.geometric(start, stop, cycles)

    def measure(key: Array, machine: Machine) -> dict[str, Array]:
        units = np.pad(known, ((0, 0), (0, machine.layout.count("hidden"))), constant_values=np.nan)
        states = bmjax.anneal(key, machine, temperatures, known=units).states
        is_right = (states[:, : dataset.width] == truth) | np.isnan(truth)
        return {f"{split}_recall": is_right.all(axis=1).mean()}

    return measure
