"""The one reader of users' tables."""

import codecs
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bmjax.io import files
from bmjax.io.atomic import PathLike

from . import arff, arrays, bounds, delimited, numerals
from .holes import Marks
from .lines import Hints
from .sheets import Place, Sheet, check_binary_size, check_size, check_text
from .words import UNKNOWN, Words

_BINARY = re.compile(r"[01.]+(e\+?0+)?|true|false|[na]+|null", re.I)
_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class Options:
    """What the user says of a file. None leaves it to the reader. Blank is always unknown."""

    separator: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    header: bool | None = None
    missing: tuple[str, ...] | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.separator is not None:
            mark = _NAMED_SEPARATORS.get(self.separator.lower(), self.separator)
            if len(mark) != 1 or mark in '"\r\n':
                raise ValueError(f"the separator must be one character, or tab; got {mark!r}")
            object.__setattr__(self, "separator", mark)
        if self.decimal not in (None, *numerals.MARKS):
            raise ValueError(f"the decimal mark must be . or , but is {self.decimal!r}")
        try:
            object.__setattr__(
                self, "encoding", self.encoding and codecs.lookup(self.encoding).name
            )
        except LookupError as error:
            raise ValueError(error) from None


@dataclass(frozen=True)
class Table:
    """A table's cells by column, and where they stand in the file, counted from 0.

    Attributes:
        names: The header's names, if there is one.
        aside: The lines that are titles, comments or footers.
        sheet: The whole file.
        withheld: By column, the rows whose formulas' results are no evidence, for the holes that
            they may depend on. `cells` has them as unknown.
        stale: The formulas that do depend on a hole.
    """

    path: str
    cells: list[Words]
    names: list[str] | None
    rows: np.ndarray
    columns: list[int]
    aside: list[int]
    sheet: Sheet
    withheld: dict[int, np.ndarray] = field(default_factory=dict)
    stale: Collection[Place] = ()

    @property
    def labels(self) -> list[str]:
        """The names, with its number from 1 for a column that has none."""
        return [name or str(k) for k, name in enumerate(self.names or [""] * len(self.cells), 1)]

    @property
    def empty_rows(self) -> int:
        """How many lines among the rows have separators and nothing else."""
        lines = self.sheet.records[self.rows[0] :]
        return sum(
            len(line) >= min(2, len(self.cells)) and not "".join(line).strip() for line in lines
        )

    def holes(self, column: int) -> np.ndarray:
        """The rows in which a column may be filled: unknown, and no formula or merged cell."""
        rows = np.flatnonzero(self.cells[column].of_rows == UNKNOWN)
        return rows[~np.isin(self.rows[rows], self._locked.get(self.columns[column], []))]

    @cached_property
    def _locked(self) -> dict[int, list[int]]:
        return _by_column(self.sheet.locked)

    def where(self, row: int, column: int) -> str:
        name = f" ({self.names[column]!r})" if self.names and self.names[column] else ""
        return f"{self.path}: row {self.rows[row] + 1}, column {self.columns[column] + 1}{name}"


def read(
    path: PathLike, options: Options | None = None, hints: Hints | None = None, limited: bool = True
) -> Table:
    """Without `limited`, zeros and ones have only the far wider limits of `check_binary_size`."""
    options = options or Options()
    return interpreted(parsed(path, options, hints or Hints(), limited), options)


def parsed(path: PathLike, options: Options, hints: Hints, limited: bool = True) -> Table:
    """The table with only its blank cells unknown."""
    path, raw = str(path), files.read_bytes(path)
    if files.suffix(path) == ".npy":
        sheet, values = arrays.read(path, raw)
        check_size(path, *(values.shape if limited else (0, 0)))
        check_binary_size(path, 0, values.shape[1])
        cells = [Words.of_numbers(own) for own in values.T]
        return Table(path, cells, None, np.arange(len(values)), [*range(len(cells))], [], sheet)
    sheet = _sheet(path, raw, options, limited)
    check_binary_size(path, 0, max(map(len, sheet.records), default=0))
    names, rows, columns, aside = bounds.find(
        path, sheet, Marks(options.missing).resembles, options.header, hints
    )
    records = [sheet.records[number] for number in rows]
    cells = [
        Words.of((r[k] if k < len(r) else "" for r in records), strip=k not in sheet.declared)
        for k in columns
    ]
    return Table(path, cells, names, np.array(rows), columns, aside, sheet)


def interpreted(
    table: Table, options: Options, known: Mapping[int, Collection[str]] | None = None
) -> Table:
    """With its holes and decimal marks. `known` has the values that a model knows, by column."""
    sheet, given = table.sheet, dict(known or {})
    if sheet.format == "arff":
        given |= {k: {"?", *given.get(k, ()), *sheet.declared.get(k, ())} for k in table.columns}
    table = replace(table, cells=Marks(options.missing).applied(table.cells, given))
    marks = _decimals(table, options.decimal)
    cells = [own._replace(decimal=mark) for own, mark in zip(table.cells, marks, strict=True)]
    table = replace(table, cells=cells)
    return _without_stale_results(table) if sheet.formulas else table


def _without_stale_results(table: Table) -> Table:
    holes = [
        (line, column)
        for k, column in enumerate(table.columns)
        for line in table.rows[table.holes(k)].tolist()
    ]
    stale, holed = table.sheet.stale(holes), {line for line, _ in holes}
    doubtful = _by_column(stale | {place for place in table.sheet.formulas if place[0] in holed})
    withheld = {
        k: np.flatnonzero(np.isin(table.rows, doubtful[column]) & (own.of_rows != UNKNOWN))
        for k, (column, own) in enumerate(zip(table.columns, table.cells, strict=True))
        if column in doubtful
    }
    cells = [
        own.without(withheld[k]) if k in withheld else own for k, own in enumerate(table.cells)
    ]
    return replace(table, cells=cells, withheld=withheld, stale=stale)


def _by_column(places: Collection[Place]) -> dict[int, list[int]]:
    lines: dict[int, list[int]] = {}
    for line, column in places:
        lines.setdefault(column, []).append(line)
    return lines


def _sheet(path: str, raw: bytes, options: Options, limited: bool) -> Sheet:
    if raw.startswith(b"PK\x03\x04"):
        from . import workbook  # slow to import

        return workbook.read(path, raw, options.sheet)
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError(f"{path} is an old or a locked workbook: save it as .xlsx or CSV")
    check_binary_size(path, 0 if limited else max(raw.count(b"\n"), raw.count(b"\r")), 0)
    try:
        file = files.decoded(path, raw, options.encoding)
    except ValueError as error:
        raise ValueError(f"{error}: save it as UTF-8, or name its encoding") from None
    if limited := limited or not (options.missing or _looks_binary(file.text)):
        check_text(path, file.text)
    if arff.is_arff(file.text):
        return arff.read(path, file, limited)
    return delimited.read(path, file, options.separator, limited)


def _looks_binary(text: str) -> bool:
    words = re.findall(r"[\w.+]+", text[len(text) // 2 : len(text) // 2 + 10_000])
    return sum(bool(_BINARY.fullmatch(word)) for word in words) >= 0.9 * len(words) - 2


def _decimals(table: Table, given: str | None) -> list[str]:
    """Each column's decimal mark: as its own numbers prove, or else as the other columns' do."""
    shown = [given or numerals.shown_mark(own.words[:1000]) for own in table.cells]
    proved = set(shown) - {None}
    usual = proved.pop() if len(proved) == 1 else None
    for column, own in enumerate(table.cells):
        word = None if shown[column] or usual else numerals.doubtful(own.words[:1000])
        if word and ("," in word or table.sheet.separator == ";"):
            raise ValueError(
                f"{table.where(own.first_row(own.words.index(word)), column)} is {word}, whose mark"
                " may be for decimals or thousands: give --decimal (dataset.decimal in training)"
            )
    return [mark or usual or "." for mark in shown]
