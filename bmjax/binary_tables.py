"""The user's own tables of zeros and ones: delimited text or `.npy`, either of them gzipped."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from bmjax import delimited
from bmjax.atomic import PathLike
from bmjax.clamping import FREE
from bmjax.delimited import Sheet

UNKNOWN_MARKS = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null"})
SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")
_OTHER_NUMBER, _TEXT = 2, 3


@dataclass(frozen=True)
class Table:
    """A table's cells, and where each of them stands in its file.

    Attributes:
        cells: (rows, columns) int8: 0, 1, or -1 where unknown.
        names: The header's names, if there is one.
        rows: The place in the file of each row of `cells`, from 0. `columns` likewise.
        sheet: The file's text, or None for an `.npy`.
    """

    path: str
    cells: np.ndarray
    names: list[str] | None
    rows: np.ndarray
    columns: np.ndarray
    sheet: Sheet | None

    @property
    def empty_rows(self) -> int:
        """How many lines below the first row have separators and nothing else."""
        lines = self.sheet.records[self.rows[0] :] if self.sheet else []
        return sum(len(line) > 1 and not "".join(line).strip() for line in lines)

    def where(self, row: int, column: int) -> str:
        name = f" ({self.names[column]!r})" if self.names and self.names[column] else ""
        return f"{self.path}: row {self.rows[row] + 1}, column {self.columns[column] + 1}{name}"

    def require_inputs(self, inputs: int) -> None:
        for row, column in np.argwhere(self.cells[:, :inputs] == FREE)[:1]:
            raise ValueError(
                f"{self.where(row, column)} is unknown, but an input-output machine needs all its"
                " inputs"
            )


def read(path: PathLike, width: int | None = None, names: Sequence[str] | None = None) -> Table:
    """Read a table. With `width` it must have that many columns.

    If both `names` and the file's header are there, they must agree, and the columns are put in
    the order of `names`.
    """
    table = _from_array(str(path)) if _is_npy(path) else _from_text(str(path), width)
    if width is not None and table.cells.shape[1] != width:
        raise ValueError(f"{path} has {table.cells.shape[1]} columns, but {width} are expected")
    if names is None or table.names is None:
        return table
    wanted, found = ([name.casefold() for name in each] for each in (names, table.names))
    if wanted == found:
        return table
    for name in names:
        if found.count(name.casefold()) != 1 or wanted.count(name.casefold()) != 1:
            raise ValueError(
                f"{path} must have one column named {name!r}, as the training data had"
            )
    order = [found.index(name) for name in wanted]
    return replace(
        table, cells=table.cells[:, order], names=list(names), columns=table.columns[order]
    )


def write(path: PathLike, values: np.ndarray, names: Sequence[str] | None = None) -> None:
    """Write a new table, in the format that the file's name asks for."""
    if _is_npy(path):
        buffer = io.BytesIO()
        np.save(buffer, values)
        delimited.write_bytes(path, buffer.getvalue())
        return
    records = [[f"{value:g}" for value in row] for row in values.tolist()]
    delimiter = "\t" if ".tsv" in _suffixes(path) else ","
    delimited.write(path, Sheet([list(names), *records] if names else records, delimiter))


def write_filled(
    path: PathLike, table: Table, values: np.ndarray, *, probabilities: bool = False
) -> None:
    """Write `table` with its unknown cells taken from `values`, and all else as it was typed."""
    if table.sheet is None or _is_npy(path):
        write(path, values[:, np.argsort(table.columns)])
        return
    records = [list(record) for record in table.sheet.records]
    words = _words(table)
    for row, column in np.argwhere(table.cells == FREE):
        value = float(values[row, column])
        word = f"{value:g}" if probabilities else words[column].get(value, f"{value:g}")
        records[table.rows[row]][table.columns[column]] = word
    delimited.write(path, replace(table.sheet, records=records))


def _words(table: Table) -> list[dict[float, str]]:
    """How each column spells 0 and 1, judged by its first of each."""
    assert table.sheet is not None
    records = table.sheet.records
    return [
        {
            float(value): records[table.rows[(cells == value).argmax()]][place].strip()
            for value in (0, 1)
            if value in cells
        }
        for cells, place in zip(table.cells.T, table.columns, strict=True)
    ]


def _suffixes(path: PathLike) -> list[str]:
    return Path(str(path).lower().removesuffix(".gz")).suffixes[-1:]


def _is_npy(path: PathLike) -> bool:
    return ".npy" in _suffixes(path)


def _from_array(path: str) -> Table:
    raw = delimited.read_bytes(path)
    try:
        values = np.lib.format.read_array(io.BytesIO(raw), allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise ValueError(f"{path} is damaged or is not an .npy of numbers: {error}") from error
    if values.dtype.kind not in "biuf" or values.ndim != 2:
        raise ValueError(f"{path} must hold rows of numbers, not {values.dtype} {values.shape}")
    if not values.size:
        raise ValueError(f"{path} is empty: it has no rows of data")
    known = values == values
    cells = np.where(known, (values == 1).astype(np.int8), np.int8(FREE))
    table = Table(path, cells, None, np.arange(len(cells)), np.arange(cells.shape[1]), None)
    for row, column in np.argwhere(known & (values != 0) & (values != 1))[:1]:
        raise _not_binary(table.where(row, column), f"{values[row, column]:g}")
    return table


def _from_text(path: str, width: int | None) -> Table:
    sheet = delimited.read(path)
    filled = [number for number, record in enumerate(sheet.records) if "".join(record).strip()]
    start = _first_data_row([sheet.records[number] for number in filled])
    rows = np.array(filled[start:])
    if not rows.size:
        raise ValueError(f"{path} is empty: it has no rows of data")
    records = [sheet.records[number] for number in rows]
    found = len(records[0])
    for number, record in zip(rows, records, strict=True):
        if len(record) != found:
            raise ValueError(
                f"{path} is ragged: row {number + 1} has {len(record)} cells, but row"
                f" {rows[0] + 1} has {found}"
            )
    above = [sheet.records[number] for number in filled[:start]]
    names = _header(above, found)
    if above and not names and sheet.delimiter != " " and (count := _named(above[-1])) > 2:
        raise ValueError(f"{path} is ragged: its header has {count} names for {found} columns")
    columns = _used_columns(records, names, width)
    cells = np.array([list(map(_meaning, record)) for record in records], np.int8)[:, columns]
    names = [names[column] for column in columns] if names else None
    table = Table(path, cells, names, rows, columns, sheet)
    for row, column in np.argwhere(cells > 1)[:1]:
        raise _not_binary(table.where(row, column), records[row][columns[column]].strip())
    return table


@lru_cache(maxsize=4096)
def _meaning(cell: str) -> int:
    word = cell.strip().strip('"').casefold()
    if word in UNKNOWN_MARKS:
        return FREE
    if word in ("false", "true"):
        return int(word == "true")
    if re.match(r"0\d", word):  # bits with no separator
        return _OTHER_NUMBER
    try:
        number = float(word.replace(",", "."))
    except ValueError:
        return _TEXT
    return int(number) if number in (0, 1) else _OTHER_NUMBER


def _first_data_row(records: list[list[str]]) -> int:
    """How many of these lines are titles, comments or a header."""
    seen_header: set[str] = set()
    for number, record in enumerate(records):
        meanings = [_meaning(cell) for cell in record if cell.strip()]
        words = [cell.strip() for cell in record]
        numbered = len(words) > 2 and any(
            words == [str(first + i) for i in range(len(words))] for first in (0, 1)
        )
        remark = words[0].startswith("#") and not SPREADSHEET_ERROR.fullmatch(words[0])
        comment = remark or words[0].casefold() == "sep="
        wordy = _TEXT in meanings and not {0, 1} & {*meanings}
        # "Wave 1" is a title, while "O,1" is a mistyped row.
        title = meanings[0] == _TEXT and len(record) != len(records[-1]) and len(words[0]) > 1
        holed = any(word and _meaning(word) == FREE for word in words) and meanings.count(_TEXT) < 2
        if not (numbered or comment or title or (wordy and not holed)):
            return number
        if wordy and not comment and len(record) == len(records[-1]) and all(words):
            if seen_header and {*words} & seen_header:
                return number  # the same words twice are values
            seen_header = {*words} if len(words) > 1 else set()
    # Nothing but text. Past a header, let the first of it be refused by row and column.
    return min(1, len(records))


def _named(line: list[str]) -> int:
    """How many one-word names a line has, if it has nothing else."""
    return 0 if any(len(cell.split()) != 1 for cell in line) else len(line)


def _header(above: list[list[str]], width: int) -> list[str] | None:
    """The names on the last line above the data, unless that is a title."""
    if not above:
        return None
    names = [cell.strip() for cell in above[-1]]
    names = names[1:] if names[0] == "#" and len(names) > width else names
    names[0] = names[0].removeprefix("# ")
    is_title = width > 1 and sum(map(bool, names)) == 1
    return names if len(names) == width and not is_title else None


def _used_columns(
    records: list[list[str]], names: list[str] | None, width: int | None
) -> np.ndarray:
    """All but the blank, unnamed columns at the edges, unless `width` needs those."""
    columns = list(range(len(records[0])))
    for edge in (-1, 0):
        while len(columns) > (width or 1):
            column = columns[edge]
            if (names and names[column]) or any(record[column].strip() for record in records):
                break
            columns.pop(edge)
    return np.array(columns)


def _not_binary(where: str, value: str) -> ValueError:
    hint = "; convert ±1 spins to 0 and 1 first" if value in ("-1", "-1.0") else ""
    return ValueError(f"{where} is {value[:40]!r}, which is not 0 or 1{hint}")
