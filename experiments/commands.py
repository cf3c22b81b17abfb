"""The commands that put a saved model to use: evaluate, sample and complete."""

import json
from pathlib import Path
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

import bmjax
from bmjax import binary_tables, schedules
from bmjax.clamping import FREE, Clamp
from bmjax.machine import Machine
from bmjax.storage import load_with_columns

from . import reports
from .messages import note

ROWS_AT_ONCE = 1024
MOST_CELLS = 10**8


def evaluate(model: str, data: str, as_json: bool, seed: int, **options: Any) -> None:
    machine, table = _model_and_table(model, data)
    rows = Clamp(table.cells, table.cells != FREE)
    found = bmjax.evaluate(jax.random.key(seed), machine, rows, **options)
    fields = reports.fields(found)
    for warning in found.warnings:
        note(f"warning: {warning}")
    value, count = found.log_likelihood, len(table.cells)
    if as_json:
        print(json.dumps({"log_likelihood": value, "rows": count} | fields))
    else:
        print(f"log-likelihood of {count} rows: {reports.sentence(value, fields)}")


def sample(model: str, count: int, inputs: str | None, output: str, seed: int, cycles: int) -> None:
    _check_output(output, model, inputs)
    machine, columns = load_with_columns(model)
    layout, width = machine.layout, machine.layout.count("input")
    if count * layout.observed > MOST_CELLS:
        raise ValueError(f"{count} rows would pass the limit of {MOST_CELLS:,} cells")
    if bool(width) != (inputs is not None):
        raise ValueError(
            f"{model} is an input-output machine: give a table of its {width} inputs with --inputs"
            if width
            else f"--inputs is for input-output machines, and {model} has no inputs"
        )
    cells = np.full((1, layout.units), FREE, np.int8)
    if inputs is not None:
        table = binary_tables.read(inputs, width, columns and columns[:width])
        table.require_inputs(width)
        cells = np.pad(table.cells, ((0, 0), (0, layout.units - width)), constant_values=FREE)
    temperatures, drawn = schedules.settling(machine, cycles), []
    for number, rows in enumerate(_chunks(count, "sampling")):
        known = cells[rows % len(cells)]
        key = jax.random.fold_in(jax.random.key(seed), number)
        result = bmjax.anneal(key, machine, temperatures, known=Clamp(known, known != FREE))
        drawn.append(np.asarray(result.states, np.int8)[:, : layout.observed])
    binary_tables.write(output, np.concatenate(drawn)[:count], columns)
    print(f"wrote {count} rows to {output}")


def complete(
    table: str,
    model: str,
    output: str,
    probabilities: str | None,
    overwrite: bool,
    seed: int,
    cycles: int,
) -> None:
    _check_output(output, model, None if overwrite else table)
    if probabilities is not None:
        _check_output(probabilities, model, table, output)
    machine, read = _model_and_table(model, table)
    unknown = read.cells == FREE
    open_rows = np.flatnonzero(unknown.any(axis=1))
    answers, chances = read.cells.copy(), read.cells.astype(np.float32)
    for number, chunk in enumerate(_chunks(len(open_rows), "completing")):
        rows = open_rows[chunk % len(open_rows)]
        key = jax.random.fold_in(jax.random.key(seed), number)
        done = bmjax.complete(key, machine, Clamp(read.cells[rows], ~unknown[rows]), cycles=cycles)
        answers[rows], chances[rows] = done.answer, done.probabilities
    if probabilities is not None:
        binary_tables.write_filled(probabilities, read, chances.round(4), probabilities=True)
    binary_tables.write_filled(output, read, answers)
    if read.empty_rows:
        note(f"left {read.empty_rows} rows of only separators empty; type ? in one to fill it")
    print(f"filled {unknown.sum()} cells in {len(open_rows)} rows; wrote {output}")


def _model_and_table(model: str, path: str) -> tuple[Machine, binary_tables.Table]:
    machine, columns = load_with_columns(model)
    table = binary_tables.read(path, machine.layout.observed, columns)
    table.require_inputs(machine.layout.count("input"))
    return machine, table


def _chunks(count: int, label: str) -> tqdm:
    """Row numbers in chunks of one size, so as to compile once. The last may run past `count`."""
    chunks = -(-count // ROWS_AT_ONCE)
    size = -(-count // max(chunks, 1))
    numbers = np.arange(chunks * size).reshape(chunks, size)
    return tqdm(numbers, desc=label, unit="batch", delay=2, disable=chunks < 2)


def _check_output(output: str, *others: str | None) -> None:
    """Refuse, before any work, an output that has no folder or that would replace an input."""
    target = Path(output).resolve()
    if not target.parent.is_dir():
        raise ValueError(f"cannot write {output}: its folder does not exist")
    for other in filter(None, others):
        if target == Path(other).resolve():
            raise ValueError(f"writing {output} would overwrite {other}: choose another name")
