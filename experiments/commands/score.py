"""`bmjax score`: the energy and log-likelihood of each row, or the effects of mutations."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

import bmjax
from bmjax import Machine
from bmjax.data_rows import FileRows, read_rows
from bmjax.families import alignments, formats
from bmjax.families import mutants as mutant_lists
from bmjax.families.alignments import Alignment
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
SEQUENCE_COLUMNS = [*MUTATION_COLUMNS, "residue"]
MUTANT_COLUMNS = ["mutant", "effect", "columns", "note"]


def score(
    model: str,
    data: str,
    output: str,
    overwrite: bool,
    mutations: bool,
    mutants: str | None,
    row: str | None,
    seed: int,
    effort: float,
    reading: dict[str, Any],
) -> None:
    """Write a line for each row of `data`, or for each change to one of its rows."""
    outputs.check([outputs.Output(output, writing.FORMATS)], [model, data, mutants], overwrite)
    if mutations and mutants:
        raise ValueError("give --mutations for every single change, or --mutants for a list")
    if row and not (mutations or mutants):
        raise ValueError("--row chooses the row for --mutations or --mutants")
    if (mutations or mutants) and files.suffix(output) == ".npy":
        raise ValueError(f"{output} can hold only numbers, and mutations have names: write CSV")
    machine, options = bmjax.load(model), Options(**reading)
    encoding = encoding_of(machine)
    if not (mutations or mutants):
        file_rows = read_rows(data, encoding, options, warn)
        writing.check_new(output, len(file_rows.rows), file_rows.names or ())
        columns = _scores(machine, file_rows, seed, effort)
        files.write_bytes(output, _scores_table(output, columns))
        return say(f"wrote {len(file_rows.rows):,} rows to {output}")
    writing.check_of_model(output, encoding, machine.layout.observed)
    if formats.is_alignment(data):
        alignment = alignments.read_for_model(data, encoding, warn)
        index = _row_to_mutate(data, alignment.names, len(alignment.names), row)
        if mutants:
            names, lines = (
                MUTANT_COLUMNS,
                _listed_mutants(machine, alignment, index, mutants, options),
            )
        else:
            names, lines = SEQUENCE_COLUMNS, list(_sequence_mutations(machine, alignment, index))
    elif mutants:
        raise ValueError(f"--mutants changes a sequence, and {data} is no alignment")
    else:
        file_rows = read_rows(data, encoding, options, warn)
        names, lines = MUTATION_COLUMNS, list(_table_mutations(machine, file_rows, row))
    files.write_bytes(output, writing.new(output, names, lines))
    say(f"wrote {len(lines):,} {'mutants' if mutants else 'mutations'} to {output}")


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


def _row_to_mutate(path: str, names: Sequence[str], count: int, choice: str | None) -> int:
    if choice is None and count > 1:
        note(f"{path} has {count:,} rows, and the first is mutated; --row chooses another")
    return 0 if choice is None else alignments.find_row(names, count, choice, path)


def _table_mutations(
    machine: Machine, file_rows: FileRows, choice: str | None
) -> Iterator[list[str]]:
    """A line for each single change to a table's row."""
    index = _row_to_mutate(file_rows.path, (), len(file_rows.rows), choice)
    if file_rows.unseen_cells[index]:
        raise ValueError(
            f"row {index + 1} of {file_rows.path} holds a value that the model has not seen, so it"
            " has no energy to change: choose another with --row"
        )
    encoding, units, row = encoding_of(machine), machine.layout.unit_table, file_rows.rows[index]
    units_are_columns = len(encoding.units) == units.unit[len(row) - 1] + 1
    for unit, old, new, effect in single_changes(machine, row):
        name, values = str(unit + 1), list(map(str, range(max(2, units.sizes[unit]))))
        if units_are_columns:
            column = encoding.columns[encoding.units[unit]]
            name = Label(column.name) if encoding.named else column.name
            values = writing.with_labels(column, [column.values[k] for k in column.typical()])
        mutation = Label(f"{name}: {values[old]} to {values[new]}")
        yield [mutation, name, values[old], values[new], f"{effect:.6g}"]


def _sequence_mutations(machine: Machine, alignment: Alignment, row: int) -> Iterator[list[str]]:
    """A line for each single change to a sequence, named as A23G where the residue has a number."""
    encoding, letters = encoding_of(machine), list(map(Label, alignment.alphabet))
    columns = alignments.model_columns(alignment, encoding)
    if (residues := alignment.residue_numbers(row)) is None:
        note("the sequence lacks residues of the span in its name, so mutations go by column")
    for unit, old, new, effect in single_changes(machine, alignment.select([row], columns).rows[0]):
        column, before, after = encoding.units[unit] + 1, letters[old], letters[new]
        residue = "" if residues is None else residues[columns[unit]] or ""
        mutation = f"{before}{residue}{after}" if residue else f"{column}: {before} to {after}"
        yield [Label(mutation), str(column), before, after, f"{effect:.6g}", str(residue)]


def _listed_mutants(
    machine: Machine, alignment: Alignment, row: int, path: str, options: Options
) -> list[list[str]]:
    """A line for each mutant of the list, in its order. One with no effect has the reason."""
    names = mutant_lists.read(path, options)
    mutants = mutant_lists.locate(names, alignment, row, encoding_of(machine))
    reasons = Counter(mutant.note for mutant in mutants if mutant.note)
    counts = "; ".join(f"{reason} ({count:,})" for reason, count in reasons.items())
    if reasons.total() == len(mutants):
        raise ValueError(f"no mutant of {path} can be scored: {counts}")
    if reasons:
        warn(f"{reasons.total():,} of the {len(mutants):,} mutants are not scored: {counts}")
    effects = mutant_lists.effects(machine, alignment, row, mutants)
    return [
        [
            Label(name),
            "" if mutant.note else f"{effect:.6g}",
            Label(" ".join(str(column + 1) for column in mutant.symbols)),
            mutant.note,
        ]
        for name, mutant, effect in zip(names, mutants, effects, strict=True)
    ]
