"""The bytes of a filled table, or of a new one, in the format that a file's name asks for."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from bmjax.io import files
from bmjax.io.atomic import PathLike
from bmjax.tables.cells import numerals
from bmjax.tables.cells.labels import Label, escape_formula
from bmjax.tables.cells.words import Words, format_number
from bmjax.tables.columns import BIT, SCALES, Bit, Column
from bmjax.tables.encoding import Encoding
from bmjax.tables.formats import arff, arrays, delimited
from bmjax.tables.formats.reading import Table
from bmjax.tables.formats.sheets import Place

FORMATS = dict.fromkeys((".csv", ".tsv", ".txt"), "text")  # By suffix, a `Sheet`'s format.
FORMATS |= {".arff": "arff", ".xlsx": "xlsx", ".npy": "npy"}
Changes = Mapping[int, tuple[np.ndarray, Any]]  # By column: the rows, and their new words.


def new(
    path: PathLike,
    names: Sequence[str] | None,
    rows: Sequence[Sequence[str]],
    decimals: Mapping[int, str] | None = None,
) -> bytes:
    """The bytes of a new table. Blank cells are unknown, and a `Label` stays text.

    `decimals` are the columns' decimal marks, where they are not points.
    """
    files.check_suffix(path, FORMATS)
    format, marks = FORMATS.get(files.suffix(path)), decimals or {}
    if format in ("npy", "arff") and "," in marks.values():
        rows = [[with_point(word, marks.get(k, ".")) for k, word in enumerate(r)] for r in rows]
    if format == "npy":
        return arrays.new(str(path), rows)
    if format == "arff":
        return arff.new(names or [str(k + 1) for k in range(len(rows[0]))], rows)
    records = [names, *rows] if names else rows
    if format == "xlsx":
        from bmjax.tables.formats import workbook  # openpyxl is slow to import.

        return workbook.new(records, marks)
    escaped = ([escape_formula(w) if isinstance(w, Label) else w for w in r] for r in records)
    return delimited.new(escaped, "\t" if files.suffix(path) == ".tsv" else ",")


def check_new(path: PathLike, row_count: int, labels: Iterable[str], header: bool = True) -> None:
    """Refuse, before any work, a format that cannot hold so many rows with these labels."""
    files.check_suffix(path, FORMATS)
    if files.suffix(path) == ".xlsx":
        from bmjax.tables.formats import workbook

        workbook.check(labels, row_count + header)
    if files.suffix(path) == ".npy" and (label := next(iter(labels), None)) is not None:
        raise ValueError(f"{path} can hold only numbers, not the text {label[:40]!r}: write CSV")


def with_labels(column: Column, words: Iterable[str]) -> list[str]:
    """These words of a column, with a `Label` for any that is not a quantity."""
    is_text = column.kind == "category" or (
        column.kind not in SCALES and None in map(numerals.value, column.values)
    )
    to_cell = cache(lambda word: Label(word) if is_text or numerals.value(word) is None else word)
    return list(map(to_cell, words))


def of_model(
    path: PathLike,
    encoding: Encoding,
    words: Mapping[int, np.ndarray],
    copied: Mapping[int, Words] | None = None,
) -> bytes:
    """A new table of a model's columns. Those `copied` from a user's table stay as typed."""
    columns, copied = encoding.columns, copied or {}
    if encoding.is_identity:
        rows = np.stack(list(words.values()), axis=1)
        if not encoding.gaussian and files.suffix(path) == ".npy" and (rows != "").all():
            return arrays.array_bytes((rows == "1").astype(np.int8))
        records = rows.tolist()
    else:
        cells = (
            np.resize(copied[n].typed, len(words[n]))
            if n in copied
            else with_labels(columns[n], words[n])
            for n in words
        )
        records = list(zip(*cells, strict=True))
    names = [Label(columns[number].name) for number in words if encoding.named]
    decimals = [(copied.get(number) or columns[number]).decimal for number in words]
    return new(path, names, records, dict(enumerate(decimals)))


def check_of_model(path: PathLike, encoding: Encoding, row_count: int) -> None:
    """Refuse, before any work, a format that cannot hold so many rows of this model."""
    columns = [encoding.columns[number] for number in encoding.modelled]
    if files.suffix(path) != ".npy":
        check_new(path, row_count, (word for c in columns for word in (c.name, *c.values)))
        return
    for column in columns:
        _check_fits_array(path, column.name, column, column.values, column.decimal)


def check(path: PathLike, table: Table, columns: Mapping[int, Column]) -> None:
    """Refuse, before any work, a format that cannot hold this table, read as these `columns`."""
    source_suffix = files.suffix(table.path)
    files.check_suffix(path, dict.fromkeys([*FORMATS, source_suffix]))
    if files.suffix(path) == ".xlsx" and source_suffix in (".xlsm", ".xltx", ".xltm"):
        raise ValueError(f"Excel would not open this workbook as {path}: end it in {source_suffix}")
    if files.suffix(path) == ".xlsx" and converts(path, table):
        words = (word for record in table.sheet.records for word in record)
        check_new(path, len(table.rows), words, header=bool(table.names))
    for k, cells in enumerate(table.cells if files.suffix(path) == ".npy" else ()):
        column = columns.get(k, Column("", "kept"))
        _check_fits_array(path, table.labels[k], column, cells.words, cells.decimal)


def converts(path: PathLike, table: Table) -> bool:
    """Whether `path` names another format than the table's, or the other of CSV and TSV."""
    sheet, suffix = table.sheet, files.suffix(path)
    if sheet.format == "text" and suffix in {".csv", ".tsv"} - {files.suffix(table.path)}:
        return (suffix == ".tsv") != (sheet.separator == "\t")
    return FORMATS.get(suffix, "text" if sheet.format == "npy" else sheet.format) != sheet.format


def fill_table(path: PathLike, table: Table, changes: Changes) -> bytes:
    """`table` with `changes`. In another format, the results of stale formulas are blank."""
    sheet, fills = table.sheet, _by_line(table, changes)
    if not converts(path, table):
        return sheet.fill(fills)
    stale = sheet.stale([(line, k) for line in fills for k in fills[line]] if table.stale else ())
    for line, column in stale:
        fills[line][column] = ""
    if sheet.format == "npy" or FORMATS.get(files.suffix(path)) in ("npy", "arff"):
        return _without_remarks(path, table, changes, stale)
    records = []
    for line in table.rows.tolist() if sheet.names else range(len(sheet.records)):
        record, new_words = sheet.records[line], fills.get(line, {})
        if sheet.format == "text" and new_words:
            record = record + [""] * (max(new_words) + 1 - len(record))
        records.append([sheet.display(line, k, new_words.get(k, w)) for k, w in enumerate(record)])
    decimals = {k: cells.decimal for k, cells in zip(table.columns, table.cells, strict=True)}
    return new(path, sheet.names, records, decimals)


def with_bits(path: PathLike, table: Table, values: np.ndarray) -> bytes:
    """A table of zeros and ones, with its holes from `values`: bits, or probabilities."""
    are_bits = values.dtype.kind == "i"
    if files.suffix(path) == ".npy" and not (are_bits and table.sheet.format == "npy"):
        return arrays.array_bytes(values)
    changes = {}
    for k, cells in enumerate(table.cells):
        rows, typed = table.holes(k), BIT.spellings(cells)
        words = [typed.get(bit, bit) for bit in BIT.values]
        fills = values[rows, k].tolist()
        changes[k] = rows, [words[v] if are_bits else format_number(round(v, 4)) for v in fills]
    return fill_table(path, table, changes)


def with_point(word: str, decimal: str) -> str:
    return word if isinstance(word, Label) else numerals.with_decimal_mark(word, decimal)


def _check_fits_array(
    path: PathLike, name: str, column: Column, words: Sequence[str], decimal: str
) -> None:
    """Refuse a column that would lose something as plain numbers."""
    if isinstance(column, Bit):
        return
    for word in words:
        arrays.parse_number(str(path), word, decimal)
    signs = set(map(numerals.sign, words)) - {""}
    if len(signs) > 1 or (column.kind not in SCALES and any(map(numerals.leading_zeros, words))):
        raise ValueError(f"{path} would drop zeros or signs in {name!r}: write CSV")
    numbers = {arrays.parse_number(str(path), value, column.decimal) for value in column.values}
    if len(numbers) < len(column.values):
        raise ValueError(f"as numbers, {path} would merge values of {column.name!r}: write CSV")


def _by_line(table: Table, changes: Changes) -> dict[int, dict[int, str]]:
    fills: dict[int, dict[int, str]] = defaultdict(dict)
    for column, (rows, words) in changes.items():
        for line, word in zip(table.rows[rows].tolist(), words, strict=True):
            fills[line][table.columns[column]] = word
    return fills


def _without_remarks(path: PathLike, table: Table, changes: Changes, stale: set[Place]) -> bytes:
    """The filled table with only its header and rows, for formats that hold nothing else."""
    columns = [cells.typed for cells in table.cells]
    for k, (rows, words) in changes.items():
        columns[k][rows] = words
    for k, rows in table.withheld.items():
        records, places = table.sheet.records, table.places({k: rows})
        columns[k][rows] = ["" if (n, c) in stale else records[n][c] for n, c in places]
    decimals = {k: cells.decimal for k, cells in enumerate(table.cells)}
    return new(path, table.names, np.stack(columns, axis=1).tolist(), decimals)
