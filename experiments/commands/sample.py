"""`bmjax sample`: rows drawn from a saved model."""

from typing import Any

import jax
import numpy as np
from jax import Array
from tqdm import tqdm

import bmjax
from bmjax import Machine, schedules
from bmjax.internal import ClampArray, Options, devices, files, matching, models, writing

from ..messages import warn
from . import outputs

ROWS_AT_ONCE = 1024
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
    print(f"wrote {count} rows to {output}")


def draw(key: Array, machine: Machine, coded: np.ndarray, count: int, cycles: int) -> np.ndarray:
    """`count` rows from chains of their own, which are clamped to the rows of `coded` in turn."""
    layout, temperatures, drawn = machine.layout, schedules.settling(machine, cycles), []
    clamp = ClampArray.from_coded(coded).padded(layout.state_size)
    for number, rows in enumerate(chunks(count, "sampling")):
        known = clamp[rows % len(clamp)]
        result = bmjax.anneal(jax.random.fold_in(key, number), machine, temperatures, known=known)
        drawn.append(np.asarray(result.states, np.int8)[:, : layout.observed])
    return np.concatenate(drawn)[:count]


def chunks(count: int, label: str) -> tqdm:
    """`devices.chunks` of row numbers, with a progress bar."""
    numbers = devices.chunks(count, ROWS_AT_ONCE)
    return tqdm(numbers, desc=label, unit="batch", delay=2, disable=len(numbers) < 2)
