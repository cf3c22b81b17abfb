"""Rows drawn from a table's machine, with some of their cells held."""

from collections.abc import Sequence

import numpy as np
from jax import Array

from bmjax.inference import drawing
from bmjax.inference.conditionals import Effort, Progress
from bmjax.machine import Machine, scales
from bmjax.machine.clamps import Known
from bmjax.machine.known import row_clamp
from bmjax.tables import matching
from bmjax.tables.cells.words import Words
from bmjax.tables.encoding import Encoding


def fixed_row(
    encoding: Encoding, pairs: Sequence[tuple[str, str]], is_sequence: bool
) -> np.ndarray:
    """One masked data row, from (column, value) pairs. A sequence's value may span columns."""
    cells = [Words.of([None])] * encoding.width
    labels = [column.name for column in encoding.columns]
    for name, value in pairs:
        words = list(value.upper()) if is_sequence else [value]
        for index, word in enumerate(words, matching.position(labels, name)):
            if index >= encoding.width:
                raise ValueError(f"--fix {name}={value} passes the last column, {encoding.width}")
            if cells[index].words not in ([], [word]):
                raise ValueError(f"--fix gives two values for column {labels[index]!r}")
            cells[index], column = Words.of([word]), encoding.columns[index]
            if not word or column.input or column.unseen(cells[index])[1]:
                raise ValueError(f"--fix: the model cannot hold {word!r} in column {column.name!r}")
    return encoding.rows(cells)


def draw(
    key: Array,
    machine: Machine,
    known: Known,
    count: int,
    cycles: int,
    effort: Effort,
    progress: Progress,
) -> np.ndarray:
    """As `bmjax.sample`, but clamped to each `known` row in turn, and as int8 if it is discrete."""
    layout = machine.layout
    clamp = row_clamp(layout, known)
    samples = drawing.draw(key, machine, count, clamp, effort, cycles=cycles, progress=progress)
    dtype = np.int8 if layout.is_discrete else float
    return scales.unstandardize(layout, np.asarray(samples, dtype))
