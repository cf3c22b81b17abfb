"""The one reader of users' tables."""

import codecs
import io
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from bmjax import files
from bmjax.atomic import PathLike

from . import arff, delimited, layout, numerals
from .columns import meaning
from .lines import Hints
from .sheets import Sheet, check_size
from .words import Words, folded

MISSING = ("?", "NA", "N/A", "#N/A", "NaN", "null")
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
        sheet: The whole file, or None for an `.npy`.
    """

    path: str
    cells: list[Words]
    names: list[str] | None
    rows: np.ndarray
    columns: list[int]
    aside: list[int]
    sheet: Sheet | None

    @property
    def labels(self) -> list[str]:
        """The names, with its number from 1 for a column that has none."""
        return [name or str(k) for k, name in enumerate(self.names or [""] * len(self.cells), 1)]

    @property
    def empty_rows(self) -> int:
        """How many lines among the rows have separators and nothing else."""
        lines = self.sheet.records[self.rows[0] :] if self.sheet else []
        return sum(
            len(line) >= min(2, len(self.cells)) and not "".join(line).strip() for line in lines
        )

    def locked(self, rows: np.ndarray, column: int) -> np.ndarray:
        """Which of these cells must stay as they are, as a formula must."""
        locked = self.sheet.locked if self.sheet else ()
        return np.isin(self.rows[rows], [line for line, k in locked if k == self.columns[column]])

    def where(self, row: int, column: int) -> str:
        name = f" ({self.names[column]!r})" if self.names and self.names[column] else ""
        return f"{self.path}: row {self.rows[row] + 1}, column {self.columns[column] + 1}{name}"


def read(
    path: PathLike, options: Options | None = None, hints: Hints | None = None, limited: bool = True
) -> Table:
    """Without `limited`, only the limit on a file's bytes holds."""
    path, raw, options = str(path), files.read_bytes(path), options or Options()
    marks = {
        meaning(w, ".") for w in ("", *(MISSING if options.missing is None else options.missing))
    }
    numeric = any(isinstance(mark, float) for mark in marks)

    @lru_cache(maxsize=2**12)
    def is_unknown(word: str) -> bool:
        return (meaning(word, ".") if numeric else folded(word)) in marks

    if files.suffix(path) == ".npy":
        return _from_array(path, raw, marks, limited)
    sheet = _sheet(path, raw, options, limited)
    names, rows, columns, aside = layout.find(
        path, sheet, is_unknown, options.header, hints or Hints()
    )
    records = [sheet.records[number] for number in rows]
    cells = [
        Words.of((r[k] for r in records), partial(_unless, sheet.declared.get(k, ()), is_unknown))
        for k in columns
    ]
    table = Table(path, cells, names, np.array(rows), columns, aside, sheet)
    cells[:] = [
        own._replace(decimal=mark)
        for own, mark in zip(cells, _decimals(table, options.decimal), strict=True)
    ]
    return table


def _unless(declared: Iterable[str], is_unknown: Callable[[str], bool], word: str) -> bool:
    return is_unknown(word) and (word not in declared or word in "?")


def _sheet(path: str, raw: bytes, options: Options, limited: bool) -> Sheet:
    if raw.startswith(b"PK\x03\x04"):
        from . import workbook  # slow to import

        return workbook.read(path, raw, options.sheet)
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError(f"{path} is an old or a locked workbook: save it as .xlsx or CSV")
    try:
        text, encoding = files.decoded(path, raw, options.encoding)
    except ValueError as error:
        raise ValueError(f"{error}: save it as UTF-8, or name its encoding") from None
    if arff.is_arff(text):
        return arff.read(path, text, encoding, limited)
    return delimited.read(path, text, encoding, options.separator, limited)


def _from_array(path: str, raw: bytes, marks: set[float | str], limited: bool) -> Table:
    try:
        values = np.lib.format.read_array(io.BytesIO(raw), allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise ValueError(f"{path} is damaged or is not an .npy of numbers: {error}") from error
    if values.dtype.kind not in "biuf" or values.ndim != 2:
        raise ValueError(f"{path} must hold rows of numbers, not {values.dtype} {values.shape}")
    if not values.size:
        raise ValueError(f"{path} is empty: it has no rows of data")
    if limited:
        check_size(path, *values.shape)
    unknown = [mark for mark in marks if isinstance(mark, float)]
    cells = [Words.of_numbers(np.where(np.isin(own, unknown), np.nan, own)) for own in values.T]
    return Table(path, cells, None, np.arange(len(values)), list(range(len(cells))), [], None)


def _decimals(table: Table, given: str | None) -> list[str]:
    """Each column's decimal mark: as its own numbers prove, or else as the other columns' do."""
    assert table.sheet is not None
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
