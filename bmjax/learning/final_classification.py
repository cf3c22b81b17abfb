"""How often the input-output machine that a run ends with gives a row's outputs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jax import Array

from bmjax.inference.conditionals import Effort, conditionals
from bmjax.machine import Machine
from bmjax.machine.clamps import ClampArray
from bmjax.machine.known import free_phase

MAX_ROWS = 10_000  # This many give an accuracy to within 0.005.
EFFORT = Effort(0.1, unsettled=True)  # A report is no reason to fail a run, or to keep it waiting.


class Answers(NamedTuple):
    """For each row and output cell, the number of its true value, and of its most probable one."""

    truth: np.ndarray
    predicted: np.ndarray

    @property
    def accuracy(self) -> float:
        """The share of rows in which every cell is right."""
        return float((self.truth == self.predicted).all(axis=1).mean())

    @property
    def baseline(self) -> float:
        """The accuracy of always giving the most common outputs."""
        return float(np.unique(self.truth, axis=0, return_counts=True)[1].max() / len(self.truth))

    def confusion(self, max_classes: int) -> tuple[np.ndarray, np.ndarray] | None:
        """The classes (classes, cells) that occur, and the counts by true and predicted class."""
        classes, numbers = np.unique(np.vstack(self), axis=0, return_inverse=True)
        if len(classes) > max_classes:
            return None
        counts = np.zeros((len(classes),) * 2, int)
        np.add.at(counts, tuple(numbers.reshape(2, -1)), 1)
        return classes, counts


def classify(
    key: Array, machine: Machine, rows: ClampArray, widths: Sequence[int]
) -> Answers | None:
    """The answers for the standardised rows whose outputs are all 0 or 1, if there are any.

    `widths` splits the outputs into cells: a binary unit, or entries of which one is on.
    """
    layout, input_count = machine.layout, machine.layout.count("input")
    outputs = rows[:, input_count:]
    usable = np.flatnonzero((outputs.mask & np.isin(outputs.values, (0, 1))).all(axis=1))
    if not usable.size:
        return None
    rows = rows[np.sort(np.random.default_rng(0).permutation(usable)[:MAX_ROWS])]
    plain, clamp = machine.without_metadata(), free_phase(layout, rows)
    probs = np.asarray(conditionals(key, plain, clamp, machine.modes, EFFORT, draws=1).means)

    def values(states: np.ndarray) -> np.ndarray:
        cells = np.split(states[:, input_count : layout.observed], np.cumsum(widths)[:-1], axis=1)
        return np.column_stack([c.argmax(1) if c.shape[1] > 1 else c[:, 0] > 0.5 for c in cells])

    return Answers(values(rows.values).astype(int), values(probs).astype(int))
