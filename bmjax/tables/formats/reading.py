"""The one reader of users' tables."""

import codecs
import re
import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bmjax.io import files
from bmjax.io.atomic import PathLike
from bmjax.tables.cells import numerals, sentinels
from bmjax.tables.cells.holes import MAX_SAMPLED_WORDS, Marks
from bmjax.tables.cells.words import UNKNOWN, KnownValues, Words, format_number
from bmjax.tables.formats import arff, arrays, bounds, delimited
from bmjax.tables.formats.lines import Hints
from bmjax.tables.formats.sheets import Place, Sheet, check_binary_size, check_size, check_text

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
            if self.encoding:
                object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)
        except LookupError as error:
            raise ValueError(error) from None


@dataclass(frozen=True)
class Table:
    """A table's cells by column, and where they stand in the file, counted from 0."""

    path: str
    cells: list[Words]
    names: list[str] | None  # The header's, if there is one.
    rows: np.ndarray  # The file's line for each row.
    columns: list[int]  # The file's column for each of `cells`.
    aside: list[int]  # The lines that are titles, comments or footers.
    sheet: Sheet  # The whole file.
    # By column, the rows whose cells are no evidence but stay as they are: sentinels, and results
    # of formulas that may depend on a hole. `cells` has them as unknown.
    withheld: dict[int, np.ndarray] = field(default_factory=dict)
    stale: Collection[Place] = ()  # Where those results stand.

    @property
    def labels(self) -> list[str]:
        """The names, with its number from 1 for a column that has none."""
        return [name or str(k) for k, name in enumerate(self.names or [""] * len(self.cells), 1)]

    @property
    def empty_rows(self) -> int:
        """How many lines among the rows have separators and nothing else."""
        lines, width = self.sheet.records[self.rows[0] :], min(2, len(self.cells))
        return sum(len(line) >= width and not "".join(line).strip() for line in lines)

    def holes(self, column: int) -> np.ndarray:
        """The rows in which a column may be filled: unknown, and neither withheld nor locked."""
        rows = np.setdiff1d(self.cells[column].unknown, self.withheld.get(column, []), True)
        return rows[~np.isin(self.rows[rows], self._locked.get(self.columns[column], []))]

    def places(self, rows: Mapping[int, np.ndarray]) -> list[Place]:
        """Where in the file these rows of each column stand."""
        return [(line, self.columns[k]) for k in rows for line in self.rows[rows[k]].tolist()]

    @cached_property
    def _locked(self) -> dict[int, list[int]]:
        return _by_column(self.sheet.locked)

    def where(self, row: int, column: int) -> str:
        name = f" ({self.names[column]!r})" if self.names and self.names[column] else ""
        return f"{self.path}: row {self.rows[row] + 1}, column {self.columns[column] + 1}{name}"

    def missing_option(self, *more_marks: str) -> str:
        """The `--missing` that makes holes of the table's marks, its sentinels and `more_marks`.

        The option replaces the usual marks and ends the search for sentinels, so it must name them
        all. A mark that is a value in some column is left out, as naming it would erase that value.
        """
        values = {word for cells in self.cells for word in cells.doubtful}
        marks = [mark for cells in self.cells for mark, _ in cells.marks if mark not in values]
        for cells in self.cells:
            # Commas separate the marks, so a number is written without one.
            marks += [
                format_number(numerals.value(word, cells.decimal) or 0) if "," in word else word
                for word, _ in cells.sentinels
            ]
        return "--missing=" + shlex.quote(",".join(dict.fromkeys([*marks, *more_marks])))


def read(path: PathLike, options: Options | None = None, limited: bool = True) -> Table:
    """Read a table. Without `limited`, zeros and ones have only `check_binary_size`'s limits."""
    options = options or Options()
    return interpret(parse(path, options, Hints(), limited), options, {})


def parse(path: PathLike, options: Options, hints: Hints, limited: bool) -> Table:
    """The table with only its blank cells unknown."""
    path, raw = str(path), files.read_bytes(path)
    if files.suffix(path) == ".npy":
        sheet, values = arrays.read(path, raw)
        if limited:
            check_size(path, *values.shape)
        check_binary_size(path, columns=values.shape[1])
        cells = [Words.of_numbers(column) for column in values.T]
        return Table(path, cells, None, np.arange(len(values)), [*range(len(cells))], [], sheet)
    sheet = _read_sheet(path, raw, options, limited)
    check_binary_size(path, columns=max(map(len, sheet.records), default=0))
    is_mark = Marks(options.missing).resembles
    names, rows, columns, aside = bounds.find(path, sheet, is_mark, options.header, hints)
    records = [sheet.records[number] for number in rows]
    cells = [
        Words.of((r[k] if k < len(r) else "" for r in records), strip=not sheet.types)
        for k in columns
    ]
    return Table(path, cells, names, np.array(rows), columns, aside, sheet)


def interpret(table: Table, options: Options, known: KnownValues) -> Table:
    """Find the holes, decimal marks and withheld cells. `known` has a model's values, by column."""
    # A format with declared types has its own mark of holes, so the usual marks are values there.
    missing = (options.missing or ()) if table.sheet.types else options.missing
    table = replace(table, cells=Marks(missing).blank_out(table.cells, known))
    marks = _decimal_marks(table, "." if table.sheet.types else options.decimal)
    cells = [words._replace(decimal=mark) for words, mark in zip(table.cells, marks, strict=True)]
    table = _without_sentinels(replace(table, cells=cells), options, known)
    return _without_stale_results(table) if table.sheet.format == "xlsx" else table


def _without_sentinels(table: Table, options: Options, known: KnownValues) -> Table:
    """Withhold the sentinels, or only point them out if the user has named the marks of holes."""
    sheet, cells, withheld = table.sheet, list(table.cells), {}
    numeric = sheet.numeric if sheet.types else range(len(cells))
    for k, indices in sentinels.find({k: cells[k] for k in numeric}, known).items():
        words = tuple(cells[k].words[index] for index in indices)
        if options.missing is not None:
            cells[k] = cells[k]._replace(doubtful=cells[k].doubtful + words)
            continue
        withheld[k] = np.flatnonzero(np.isin(cells[k].of_rows, indices))
        word_counts = tuple(zip(words, cells[k].counts[indices].tolist(), strict=True))
        cells[k] = cells[k].without(withheld[k])._replace(sentinels=word_counts)
    if withheld and not sheet.records:  # Withheld cells are written from the records.
        sheet = replace(sheet, records=np.stack([c.typed for c in table.cells], axis=1).tolist())
    return replace(table, cells=cells, sheet=sheet, withheld=withheld)


def _without_stale_results(table: Table) -> Table:
    """Withhold the results of formulas that may depend on a hole or a sentinel."""
    unknown = table.places({k: table.holes(k) for k in range(len(table.cells))})
    unknown += table.places(table.withheld)
    stale, cells, withheld = table.sheet.stale(unknown), list(table.cells), dict(table.withheld)
    lines = _by_column(stale)
    for k, column in enumerate(table.columns):
        is_stale = np.isin(table.rows, lines.get(column, [])) & (cells[k].of_rows != UNKNOWN)
        if is_stale.any():
            withheld[k] = np.union1d(np.flatnonzero(is_stale), withheld.get(k, [])).astype(int)
            cells[k] = cells[k].without(is_stale)
    return replace(table, cells=cells, withheld=withheld, stale=stale)


def _by_column(places: Collection[Place]) -> dict[int, list[int]]:
    lines: dict[int, list[int]] = {}
    for line, column in places:
        lines.setdefault(column, []).append(line)
    return lines


def _read_sheet(path: str, raw: bytes, options: Options, limited: bool) -> Sheet:
    """Tell a workbook, ARFF and delimited text apart by their content, and read the file."""
    if raw.startswith(b"PK\x03\x04"):  # An .xlsx is a zip archive.
        from bmjax.tables.formats import workbook  # openpyxl is slow to import.

        return workbook.read(path, raw, options.sheet)
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError(f"{path} is an old or a locked workbook: save it as .xlsx or CSV")
    if not limited:
        check_binary_size(path, lines=max(raw.count(b"\n"), raw.count(b"\r")))
    try:
        file = files.decode_text(path, raw, options.encoding)
    except ValueError as error:
        raise ValueError(f"{error}: save it as UTF-8, or name its encoding") from None
    limited = limited or not (options.missing or _looks_binary(file.text))
    if limited:
        check_text(path, file.text)
    if arff.is_arff(file.text):
        return arff.read(path, file, limited, Marks(options.missing or ()).resembles)
    return delimited.read(path, file, options.separator, limited)


def _looks_binary(text: str) -> bool:
    """Whether nine tenths of a sample of its words are bits. Two words may be cut short."""
    words = re.findall(r"[\w.+]+", text[len(text) // 2 : len(text) // 2 + 10_000])
    return sum(bool(_BINARY.fullmatch(word)) for word in words) >= 0.9 * len(words) - 2


def _decimal_marks(table: Table, stated: str | None) -> list[str]:
    """Each column's decimal mark: as its numbers prove, or else as the other columns' do."""
    samples = [cells.words[:MAX_SAMPLED_WORDS] for cells in table.cells]
    column_marks = [stated or numerals.likely_decimal_mark(words) for words in samples]
    distinct_marks = set(column_marks) - {None}
    table_mark = distinct_marks.pop() if len(distinct_marks) == 1 else None
    for column, cells in enumerate(table.cells):
        is_settled = column_marks[column] or table_mark
        word = None if is_settled else numerals.ambiguous_word(samples[column])
        if word and ("," in word or table.sheet.separator == ";"):
            raise ValueError(
                f"{table.where(cells.first_row(cells.words.index(word)), column)} is {word}, whose"
                " mark may be for decimals or thousands: give --decimal (dataset.decimal in"
                " training)"
            )
    return [mark or table_mark or "." for mark in column_marks]
