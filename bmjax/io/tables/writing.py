"""The bytes of a filled table, or of a new one, in the format that a file's name asks for."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bmjax.io import files
from bmjax.io.atomic import PathLike

from . import arff, arrays, delimited, numerals
from .columns import BIT, SCALES, Bit, Column
from .encoding import Encoding
from .reading import Table
from .sheets import Place
from .words import spelled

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
    decimals: Mapping[int, str] | None = None,
) -> bytes:
    """Blank cells are unknown. `decimals` are the columns' marks, where they are not points."""
    format, marks = FORMATS.get(files.suffix(path)), decimals or {}
    if format in ("npy", "arff") and "," in marks.values():
        rows = [[numerals.respelled(w, marks.get(k, ".")) for k, w in enumerate(r)] for r in rows]
    if format == "npy":
        return arrays.new(str(path), rows)
    if format == "arff":
        return arff.new(names or [str(k + 1) for k in range(len(rows[0]))], rows)
    records = [names, *rows] if names else rows
    if format == "xlsx":
        from . import workbook  # slow to import

        return workbook.new(records, marks)
    return delimited.new(records, "\t" if files.suffix(path) == ".tsv" else ",")


def of_model(
    path: PathLike, encoding: Encoding, words: Mapping[int, np.ndarray], marks: Mapping[int, str]
) -> bytes:
    """A new table of a model's columns. `marks` override their decimal marks."""
    rows = np.stack(list(words.values()), axis=1)
    if (
        encoding.is_identity
        and not encoding.gaussian
        and files.suffix(path) == ".npy"
        and (rows != "").all()
    ):
        return arrays.saved((rows == "1").astype(np.int8))
    names = [encoding.columns[number].name for number in words if encoding.named]
    decimals = [marks.get(number, encoding.columns[number].decimal) for number in words]
    return new(path, names, rows.tolist(), dict(enumerate(decimals)))


def check(path: PathLike, table: Table, columns: Mapping[int, Column]) -> None:
    """Refuse, before any work, a format that cannot hold this table, read as these `columns`."""
    if files.suffix(path) in (".xls", ".ods", ".parquet"):
        raise ValueError(f"cannot write {path}: the formats are {', '.join(FORMATS)}")
    if files.suffix(path) == ".xlsx" and converts(path, table):
        from . import workbook

        for word in (word for record in table.sheet.records for word in record):
            workbook.check(word)
    for k, cells in enumerate(table.cells if files.suffix(path) == ".npy" else ()):
        if isinstance(columns.get(k), Bit):
            continue
        for word in cells.words:
            arrays.number(str(path), word, cells.decimal)
        own = columns.get(k, Column("", "kept"))
        signs = set(map(numerals.sign, cells.words)) - {""}
        if len(signs) > 1 or (
            own.kind not in SCALES and any(map(numerals.leading_zeros, cells.words))
        ):
            raise ValueError(f"{path} would drop zeros or signs in {table.labels[k]!r}: write CSV")
        if len({arrays.number(str(path), v, own.decimal) for v in own.values}) < len(own.values):
            raise ValueError(f"as numbers, {path} would merge values of {own.name!r}: write CSV")


def converts(path: PathLike, table: Table) -> bool:
    """Whether `path` names another format than the table's own, or the other of CSV and TSV."""
    sheet, suffix = table.sheet, files.suffix(path)
    if sheet.format == "text" and suffix in {".csv", ".tsv"} - {files.suffix(table.path)}:
        return (suffix == ".tsv") != (sheet.separator == "\t")
    return FORMATS.get(suffix, "text" if sheet.format == "npy" else sheet.format) != sheet.format


def filled(path: PathLike, table: Table, changes: Changes) -> bytes:
    """`table` with `changes`. In another format, the results of stale formulas are blank."""
    sheet, fills = table.sheet, _by_line(table, changes)
    if not converts(path, table):
        return sheet.filled(fills)
    stale = sheet.stale([(line, k) for line in fills for k in fills[line]] if table.stale else ())
    for line, column in stale:
        fills[line][column] = ""
    if sheet.format == "npy" or FORMATS.get(files.suffix(path)) in ("npy", "arff"):
        return _cells_alone(path, table, changes, stale)
    records = []
    for line in table.rows.tolist() if sheet.names else range(len(sheet.records)):
        record, own = sheet.records[line], fills.get(line, {})
        if sheet.format == "text" and own:
            record = record + [""] * (max(own) + 1 - len(record))
        records.append([sheet.shown(line, k, own.get(k, word)) for k, word in enumerate(record)])
    decimals = {k: own.decimal for k, own in zip(table.columns, table.cells, strict=True)}
    return new(path, sheet.names, records, decimals)


def with_bits(path: PathLike, table: Table, values: np.ndarray) -> bytes:
    """A table of zeros and ones, with its holes from `values`: bits, or probabilities."""
    whole = values.dtype.kind == "i"
    if files.suffix(path) == ".npy" and not (whole and table.sheet.format == "npy"):
        return arrays.saved(values)
    changes = {}
    for k, cells in enumerate(table.cells):
        rows, words = table.holes(k), BIT.spellings(cells)
        found = values[rows, k].tolist()
        changes[k] = rows, [words[v] if whole else spelled(round(v, 4)) for v in found]
    return filled(path, table, changes)


def _by_line(table: Table, changes: Changes) -> dict[int, dict[int, str]]:
    fills: dict[int, dict[int, str]] = defaultdict(dict)
    for column, (rows, words) in changes.items():
        for line, word in zip(table.rows[rows].tolist(), words, strict=True):
            fills[line][table.columns[column]] = word
    return fills


def _cells_alone(path: PathLike, table: Table, changes: Changes, stale: set[Place]) -> bytes:
    """With no titles or remarks, and with any holes that are left as the format has them."""
    columns = [own.typed for own in table.cells]
    for k, (rows, words) in changes.items():
        columns[k][rows] = words
    for k, rows in table.withheld.items():
        places = [(line, table.columns[k]) for line in table.rows[rows].tolist()]
        records = table.sheet.records
        columns[k][rows] = ["" if (n, c) in stale else records[n][c] for n, c in places]
    decimals = {k: own.decimal for k, own in enumerate(table.cells)}
    return new(path, table.names, np.stack(columns, axis=1).tolist(), decimals)
