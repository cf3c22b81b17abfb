"""A table as a machine's data rows, and back."""

import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from bmjax import checks
from bmjax.families import alignments, formats
from bmjax.io import files
from bmjax.io.atomic import PathLike
from bmjax.machine import Machine
from bmjax.machine.clamps import Clamp, Known, values_and_mask
from bmjax.machine.known import row_clamp
from bmjax.machine.naming import by_name, is_frame
from bmjax.tables import matching
from bmjax.tables.cells import numerals
from bmjax.tables.columns import SCALES, Column
from bmjax.tables.encoding import Encoding, encoding_of
from bmjax.tables.formats import writing
from bmjax.tables.formats.reading import Options


class FileRows(NamedTuple):
    """A model's data rows, read from a table or an alignment."""

    rows: np.ndarray
    names: Sequence[str] | None  # Those of an alignment's sequences, or None for a table.
    # For each row, how many cells hold a value that is new to the model. `rows` has them unknown.
    unseen_cells: np.ndarray
    path: str

    def possible_rows(self) -> np.ndarray:
        """The rows that have a likelihood. Summing an unseen value out would raise a row's."""
        if self.unseen_cells.all():
            raise ValueError(
                f"every row of {self.path} holds a value that the model has not seen, so none has a"
                " likelihood: blank those cells, or learn from rows that have those values"
            )
        return self.rows[self.unseen_cells == 0] if self.unseen_cells.any() else self.rows


def read_rows(
    path: PathLike, encoding: Encoding, options: Options, warn: Callable[[str], None]
) -> FileRows:
    """Read a table or an alignment in a model's encoding."""
    if formats.is_alignment(path):
        alignment = alignments.read_for_model(path, encoding, warn)
        count, columns = len(alignment.names), alignments.model_columns(alignment, encoding)
        rows = alignment.select(range(count), columns).rows
        return FileRows(rows, alignment.names, np.zeros(count, int), str(path))
    table, cells, _ = matching.read(path, encoding, options, warn)
    unseen_cells = np.zeros(len(table.rows), int)
    for number in () if encoding.is_identity else encoding.modelled:
        # A likelihood is conditional on the inputs, and an unknown input has a bin.
        if not (column := encoding.columns[number]).input:
            unseen_cells[column.unseen(cells[number])[0]] += 1
    return FileRows(encoding.rows(cells), None, unseen_cells, str(path))


def encode(machine: Machine, table: Any) -> np.ndarray:
    """The machine's data rows for a table: zeros, ones and Gaussian units' numbers, or NaN.

    `table` is a DataFrame of pandas or polars, or the path of a file that the commands can read.
    Columns are matched by name if both have names. A value that is new to the machine is unknown,
    with a warning.

    >>> import pandas
    >>> bmjax.save("named.npz", machine, columns=["wet", "rain"])
    >>> bmjax.encode(bmjax.load("named.npz"), pandas.DataFrame({"rain": [1], "wet": [None]}))
    array([[nan,  1.]], dtype=float32)
    """
    if isinstance(table, str | os.PathLike):
        rows = read_rows(table, encoding_of(machine), Options(), warnings.warn).rows
    elif is_frame(table):
        rows = by_name(machine.encoding, table)
    else:
        raise ValueError(f"table must be a DataFrame or a path, got {type(table).__name__}")
    clamp = row_clamp(machine.layout, rows)
    values = clamp.values if machine.layout.is_discrete else values_and_mask(rows, "rows")[0]
    return np.where(clamp.mask, values, np.float32("nan"))


def decode(machine: Machine, rows: Known, path: PathLike | None = None) -> Any:
    """The table of these data rows, as a pandas DataFrame. With `path`, it is written there.

    A bin of numbers gives its median, and an unknown unit a missing cell. Columns that the machine
    did not learn, such as identifiers, are left out.

    >>> bmjax.save("named.npz", machine, columns=["wet", "rain"])
    >>> bmjax.decode(bmjax.load("named.npz"), [[1, 0], [1, 1]])
       wet  rain
    0    1     0
    1    1     1
    """
    checks.require_concrete(rows=rows)
    encoding, cells = encoding_of(machine), {}
    values, mask = values_and_mask(by_name(machine.encoding, rows), "rows")
    unpacked_rows = Clamp(np.atleast_2d(values), np.atleast_2d(mask))
    clamp = row_clamp(machine.layout, unpacked_rows)
    for number, bins in encoding.from_one_hot(clamp.values - clamp.free).items():  # Unknown is -1.
        column = encoding.columns[number]
        if column.gaussian:
            entry = encoding.starts[number]
            known, numbers = clamp.mask[:, entry], np.asarray(unpacked_rows.values)[:, entry]
            numbers = column.style.rounded(np.where(known, numbers, 0.0))
            filled, hole = (column.style.spell(numbers), "") if path else (numbers, np.nan)
            cells[number] = np.where(known, filled, hole)
            continue
        values, unknown = (column.values, "") if path else (_python_values(column), None)
        # The bin after the last is that of an unknown input.
        cells[number] = np.array([*(values[k] for k in column.typical()), unknown], object)[bins]
    if path:
        return files.write_bytes(path, writing.of_model(path, encoding, cells))
    import pandas

    frame = pandas.DataFrame({number: column.tolist() for number, column in cells.items()})
    names = [encoding.columns[number].name if encoding.named else number for number in cells]
    return frame.set_axis(names, axis=1)


def _python_values(column: Column) -> list[Any]:
    """A column's values. Categories become numbers unless that loses a spelling, such as 007."""
    numbers = [numerals.exact(value, column.decimal) for value in column.values]
    numbers = [int(x) if x is not None and x % 1 == 0 and abs(x) < 2**63 else x for x in numbers]
    if column.kind in SCALES:
        return [*numbers[: len(column.numbers)], *column.values[len(column.numbers) :]]
    return numbers if tuple(map(str, numbers)) == column.values else list(column.values)
