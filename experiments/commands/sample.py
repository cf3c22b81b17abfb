"""`bmjax sample`: rows drawn from a saved model."""

from typing import Any

import jax
import numpy as np
from jax import Array

import bmjax
from bmjax import Machine
from bmjax.internal import (
    ClampArray,
    Options,
    drawing,
    files,
    matching,
    models,
    row_clamp,
    scales,
    writing,
)

from ..messages import say, warn
from ..reports.progress import phase
from . import outputs

MOST_CELLS = 10**8


def sample(
    model: str,
    count: int,
    inputs: str | None,
    output: str,
    seed: int,
    cycles: int,
    reading: dict[str, Any],
) -> None:
    outputs.check([output], [model, inputs])
    machine = bmjax.load(model)
    encoding = models.encoding_of(machine)
    layout, width = machine.layout, machine.layout.count("input")
    if count * layout.observed > MOST_CELLS:
        raise ValueError(f"{count} rows would pass the limit of {MOST_CELLS:,} cells")
    if bool(width) != (inputs is not None):
        raise ValueError(
            f"{model} is an input-output machine: give a table of its inputs with --inputs"
            if width
            else f"--inputs is for input-output machines, and {model} has no inputs"
        )
    known, given = ClampArray.unclamped(1, layout.observed), {}
    if inputs is not None:
        cells = matching.read(inputs, encoding, Options(**reading), warn, inputs=True)[1]
        known = row_clamp(layout, encoding.rows(cells))[:, :width].padded(layout.observed)
        as_typed = (n for n in encoding.modelled if not encoding.is_identity)
        given = {n: cells[n] for n in as_typed if encoding.columns[n].input}
    drawn = draw(jax.random.key(seed), machine, known, count, cycles)
    words = encoding.words(drawn, np.random.default_rng(seed))
    words |= {number: np.resize(own.typed, count) for number, own in given.items()}
    marks = {number: typed.decimal for number, typed in given.items()}
    files.write_bytes(output, writing.of_model(output, encoding, words, marks))
    say(f"wrote {count} rows to {output}")


def draw(key: Array, machine: Machine, rows: ClampArray, count: int, cycles: int) -> np.ndarray:
    """`count` rows from chains of their own, which are clamped to `rows` in turn."""
    with phase("sampling") as shown:
        drawn = drawing.draw(key, machine, count, rows, cycles=cycles, progress=shown.update)
    kind = np.int8 if machine.layout.is_discrete else float
    return scales.outward(machine.layout, np.asarray(drawn, kind), float)
