"""`bmjax sample`: rows drawn from a saved model."""

from typing import Any

import jax
import numpy as np
from jax import Array

import bmjax
from bmjax import Machine
from bmjax.internal import ClampArray, Options, drawing, files, matching, models, writing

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
    known, given = np.zeros((1, 0), np.int8), {}
    if inputs is not None:
        cells = matching.read(inputs, encoding, Options(**reading), warn, inputs=True)[1]
        known = encoding.one_hot(encoding.bins(cells))[:, :width]
        as_typed = (n for n in encoding.modelled if not encoding.is_identity)
        given = {n: cells[n] for n in as_typed if encoding.columns[n].input}
    drawn = draw(jax.random.key(seed), machine, known, count, cycles)
    random, words = np.random.default_rng(seed), {}
    for number, bins in encoding.from_one_hot(drawn).items():
        column = encoding.columns[number]
        if number in given:
            words[number] = np.resize(given[number].typed, count)
        else:
            words[number] = np.array(column.values, object)[column.drawn(random, bins)]
    marks = {number: typed.decimal for number, typed in given.items()}
    files.write_bytes(output, writing.of_model(output, encoding, words, marks))
    say(f"wrote {count} rows to {output}")


def draw(key: Array, machine: Machine, coded: np.ndarray, count: int, cycles: int) -> np.ndarray:
    """`count` rows from chains of their own, which are clamped to the rows of `coded` in turn."""
    rows = ClampArray.from_coded(coded).padded(machine.layout.observed)
    with phase("sampling") as shown:
        drawn = drawing.draw(key, machine, count, rows, cycles=cycles, progress=shown.update)
    return np.asarray(drawn, np.int8)
