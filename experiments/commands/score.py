"""`bmjax score`: the energy and log-likelihood of each row, or the effects of mutations."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

import bmjax
from bmjax import Machine
from bmjax.data_rows import FileRows, read_rows
from bmjax.families import alignments
from bmjax.families.mutations import single_changes
from bmjax.io import files
from bmjax.tables.cells.labels import Label
from bmjax.tables.encoding import encoding_of
from bmjax.tables.formats import arrays, writing
from bmjax.tables.formats.reading import Options

from ..messages import note, say, warn
from ..reports import likelihood_lines
from . import outputs

ROWS_AT_ONCE = 4096  # This bounds one batch's memory.
MUTATION_COLUMNS = ["mutation", "column", "from", "to", "effect"]


def score(
    model: str,
    data: str,
    output: str,
    overwrite: bool,
    mutations: bool,
    row: str | None,
    seed: int,
    effort: float,
    reading: dict[str, Any],
) -> None:
    outputs.check([outputs.Output(output, writing.FORMATS)], [model, data], overwrite)
    if row and not mutations:
        raise ValueError("--row chooses the row for --mutations")
    if mutations and files.suffix(output) == ".npy":
        raise ValueError(f"{output} can hold only numbers, and mutations have names: write CSV")
    machine = bmjax.load(model)
    encoding = encoding_of(machine)
    file_rows = read_rows(data, encoding, Options(**reading), warn)
    if mutations:
        writing.check_of_model(output, encoding, machine.layout.observed)
        index = _row_to_mutate(file_rows, row)
        residues = None
        if file_rows.names:
            residues = alignments.residue_numbers(data, index, encoding.width)
        if file_rows.names and residues is None:
            note("the sequence lacks residues of the span in its name, so mutations go by column")
        lines = list(_mutations(machine, file_rows.rows[index], residues))
        files.write_bytes(output, writing.new(output, MUTATION_COLUMNS, lines))
        say(f"wrote {len(lines):,} mutations to {output}")
    else:
        writing.check_new(output, len(file_rows.rows), file_rows.names or ())
        columns = _scores(machine, file_rows, seed, effort)
        files.write_bytes(output, _scores_table(output, columns))
        say(f"wrote {len(file_rows.rows):,} rows to {output}")


def _scores(machine: Machine, file_rows: FileRows, seed: int, effort: float) -> dict[str, Any]:
    """The table's columns. Where there are hidden units or holes, the energy is the free energy."""
    rows, is_possible = file_rows.possible_rows(), file_rows.unseen_cells == 0
    energies, likelihoods = np.full((2, len(is_possible)), [[np.inf], [-np.inf]])
    parts = np.array_split(rows, 1 + (len(rows) - 1) // ROWS_AT_ONCE)
    energies[is_possible] = np.concatenate([bmjax.free_energy(machine, part) for part in parts])
    evaluation = bmjax.evaluate(jax.random.key(seed), machine, rows, effort=effort)
    likelihoods[is_possible] = evaluation.of_rows
    for warning in evaluation.warnings:
        warn(warning)
    mean = likelihood_lines.sentence(evaluation.log_likelihood, likelihood_lines.fields(evaluation))
    say(f"mean log-likelihood: {mean}")
    say(*likelihood_lines.unseen_rows_lines(len(is_possible) - len(rows), file_rows.path))
    columns: dict[str, Any] = {"row": np.arange(1, len(is_possible) + 1)}
    if file_rows.names:
        columns["name"] = list(map(Label, file_rows.names))
    columns |= {"energy": energies, "log_likelihood": likelihoods}
    if not is_possible.all():
        columns["unseen_cells"] = file_rows.unseen_cells
    return columns


def _scores_table(path: str, columns: dict[str, Any]) -> bytes:
    if files.suffix(path) == ".npy":
        return arrays.array_bytes(np.column_stack(list(columns.values())))
    # Workbooks and ARFF have no infinity, and text in its place would sort above every number.
    has_infinity = files.suffix(path) not in (".xlsx", ".arff")

    def to_word(cell: Any) -> str:
        if isinstance(cell, float):
            return f"{cell:.7g}" if has_infinity or np.isfinite(cell) else ""
        return cell if isinstance(cell, str) else str(cell)

    lines = [list(map(to_word, line)) for line in zip(*columns.values(), strict=True)]
    return writing.new(path, list(columns), lines)


def _row_to_mutate(file_rows: FileRows, choice: str | None) -> int:
    """The index of the row that `choice` gives: a name, its first word, or a number from 1."""
    path, count = file_rows.path, len(file_rows.rows)
    matches = [
        k for k, name in enumerate(file_rows.names or ()) if choice in (name, *name.split()[:1])
    ]
    number = choice or "1"
    if not matches and not (number.isdecimal() and 1 <= int(number) <= count):
        raise ValueError(f"{path} has no row with the name or number {choice!r}")
    index = matches[0] if matches else int(number) - 1
    if file_rows.unseen_cells[index]:
        raise ValueError(
            f"row {index + 1} of {path} holds a value that the model has not seen, so it has no"
            " energy to change: choose another with --row"
        )
    if choice is None and count > 1:
        note(f"{path} has {count:,} rows, and the first is mutated; --row chooses another")
    return index


def _mutations(
    machine: Machine, row: np.ndarray, residues: np.ndarray | None
) -> Iterator[list[str]]:
    """A table line for each single change to `row`. The columns' `residues` give names as A23G."""
    encoding, units = encoding_of(machine), machine.layout.unit_table
    units_are_columns = len(encoding.units) == units.unit[len(row) - 1] + 1
    for unit, old, new, effect in single_changes(machine, row):
        name, values = str(unit + 1), list(map(str, range(max(2, units.sizes[unit]))))
        if units_are_columns:
            column = encoding.columns[encoding.units[unit]]
            name = Label(column.name) if encoding.named else column.name
            values = writing.with_labels(column, [column.values[k] for k in column.typical()])
        if residues is not None:
            values = list(map(Label, alignments.scoring_alphabet(encoding) or values))
        mutation = f"{name}: {values[old]} to {values[new]}"
        if residues is not None and residues[unit]:
            mutation = f"{values[old]}{residues[unit]}{values[new]}"
        yield [Label(mutation), name, values[old], values[new], f"{effect:.6g}"]
