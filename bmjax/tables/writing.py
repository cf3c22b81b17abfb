"""The bytes of a filled table, or of a new one, in the format that a file's name asks for."""

import io
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from bmjax import files
from bmjax.atomic import PathLike

from . import arff, delimited, numerals
from .columns import Column
from .reading import Table

FORMATS = {
    ".csv": "text",
    ".tsv": "text",
    ".txt": "text",
    ".arff": "arff",
    ".xlsx": "xlsx",
    ".npy": "npy",
}
Changes = Mapping[int, tuple[np.ndarray, Any]]  # by column: the rows, and their new words


def new(
    path: PathLike,
    names: Sequence[str] | None,
    rows: Sequence[Sequence[str]],
    decimals: Sequence[str] = (),
) -> bytes:
    """Blank cells are unknown. `decimals` are the columns' marks, if they are not all points."""
    format = FORMATS.get(files.suffix(path))
    if format in ("npy", "arff") and "," in decimals:
        rows = [list(map(numerals.with_point, row, decimals)) for row in rows]
    if format == "npy":
        return array(_numbers(path, rows))
    if format == "arff":
        return arff.new(names or [str(k + 1) for k in range(len(rows[0]))], rows)
    records = [names, *rows] if names else rows
    if format == "xlsx":
        from . import workbook  # slow to import

        return workbook.new(records)
    return delimited.new(records, "\t" if files.suffix(path) == ".tsv" else ",")


def check(path: PathLike, columns: Iterable[Column]) -> None:
    """Refuse, before any work, a format that cannot hold these columns."""
    if files.suffix(path) in (".xls", ".ods", ".parquet"):
        raise ValueError(f"cannot write {path}: the formats are {', '.join(FORMATS)}")
    if files.suffix(path) == ".npy":
        for column in columns:
            _numbers(path, [column.values])


def array(values: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, values)
    return buffer.getvalue()


def filled(path: PathLike, table: Table, changes: Changes) -> bytes:
    """`table` with `changes`, in its own format unless `path` names another."""
    sheet, format = table.sheet, FORMATS.get(files.suffix(path))
    if sheet is None or format in {"npy", "arff"} - {sheet.format}:
        columns = [own.typed for own in table.cells]
        for column, (rows, words) in changes.items():
            columns[column][rows] = words
        return new(
            path,
            table.names,
            np.stack(columns, axis=1).tolist(),
            [own.decimal for own in table.cells],
        )
    fills: dict[int, dict[int, str]] = defaultdict(dict)
    for column, (rows, words) in changes.items():
        for line, word in zip(table.rows[rows].tolist(), words, strict=True):
            fills[line][table.columns[column]] = word
    if format in (None, sheet.format):
        return sheet.filled(fills)
    lines = table.rows.tolist() if sheet.names else range(len(sheet.records))
    records = [[fills[n].get(k, cell) for k, cell in enumerate(sheet.records[n])] for n in lines]
    return new(path, sheet.names, records)


def _numbers(path: PathLike, rows: Sequence[Sequence[str]]) -> np.ndarray:
    numbers = {word: numerals.value(word) if word else np.nan for row in rows for word in row}
    for word in (word for word, number in numbers.items() if number is None):
        raise ValueError(f"{path} can hold only numbers, not {word[:40]!r}: write CSV")
    return np.array([[numbers[word] for word in row] for row in rows])
