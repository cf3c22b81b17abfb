"""`bmjax sample`: rows drawn from a saved model."""

from typing import Any

import jax
import numpy as np
from jax import Array
from tqdm import tqdm

import bmjax
from bmjax import devices, schedules
from bmjax.io import files, models
from bmjax.io.tables import binary, matching, writing
from bmjax.io.tables.encoding import Encoding
from bmjax.io.tables.reading import Options
from bmjax.io.tables.words import Words
from bmjax.machine import Machine
from bmjax.machine.clamps import ClampArray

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
    machine, columns, encoding = models.read(model)
    layout, width = machine.layout, machine.layout.count("input")
    if count * layout.observed > MOST_CELLS:
        raise ValueError(f"{count} rows would pass the limit of {MOST_CELLS:,} cells")
    if bool(width) != (inputs is not None):
        raise ValueError(
            f"{model} is an input-output machine: give a table of its inputs with --inputs"
            if width
            else f"--inputs is for input-output machines, and {model} has no inputs"
        )
    cells, words = np.zeros((1, 0), np.int8), []
    if inputs is not None and encoding:
        words = matching.read(inputs, encoding, Options(**reading), warn, inputs=True)[1]
        cells = encoding.one_hot(encoding.bins(words))[:, :width]
    elif inputs is not None:
        table, cells = binary.read(inputs, width, columns and columns[:width], Options(**reading))
        binary.require_inputs(table, cells, width)
    drawn = draw(jax.random.key(seed), machine, cells, count, cycles)
    if encoding:
        rows = _decoded(np.random.default_rng(seed), encoding, drawn, words)
        kept = {n: column for n, column in enumerate(encoding.columns) if column.size}
        names = [column.name for column in kept.values() if encoding.named]
        decimals = [(words[n] if column.input else column).decimal for n, column in kept.items()]
        files.write_bytes(output, writing.new(output, names, rows, dict(enumerate(decimals))))
    else:
        files.write_bytes(output, binary.new(output, columns, drawn))
    print(f"wrote {count} rows to {output}")


def draw(key: Array, machine: Machine, cells: np.ndarray, count: int, cycles: int) -> np.ndarray:
    """`count` rows from chains of their own, whose first places are clamped to `cells` in turn."""
    layout, temperatures, drawn = machine.layout, schedules.settling(machine, cycles), []
    clamp = ClampArray.from_coded(cells).padded(layout.state_size)
    for number, rows in enumerate(chunks(count, "sampling")):
        known = clamp[rows % len(clamp)]
        result = bmjax.anneal(jax.random.fold_in(key, number), machine, temperatures, known=known)
        drawn.append(np.asarray(result.states, np.int8)[:, : layout.observed])
    return np.concatenate(drawn)[:count]


def chunks(count: int, label: str) -> tqdm:
    """`devices.chunks` of row numbers, with a progress bar."""
    numbers = devices.chunks(count, ROWS_AT_ONCE)
    return tqdm(numbers, desc=label, unit="batch", delay=2, disable=len(numbers) < 2)


def _decoded(
    random: np.random.Generator, encoding: Encoding, drawn: np.ndarray, given: list[Words]
) -> list[list[str]]:
    """Inputs are as they were `given`. Columns that pass through are left out."""
    bins, columns = dict(zip(encoding.units, encoding.from_one_hot(drawn).T, strict=True)), []
    for number, column in enumerate(encoding.columns):
        if column.input:
            columns.append(np.resize(given[number].typed, len(drawn)))
        elif column.size:
            values = column.drawn(random, bins.get(number, np.zeros(len(drawn), int)))
            columns.append(np.array(column.values, object)[values])
    return np.stack(columns, axis=1).tolist()
