"""Excel workbooks.

openpyxl reads the values. Filling edits the one sheet's XML and copies every other part, as saving
through openpyxl would drop charts, pictures and the results of formulas.
"""

import io
import posixpath
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any

import openpyxl
from lxml import etree
from openpyxl.cell import WriteOnlyCell
from openpyxl.utils import coordinate_to_tuple, get_column_letter, range_boundaries
from openpyxl.utils.exceptions import IllegalCharacterError

from bmjax.files import MOST_BYTES

from . import numerals
from .sheets import Fills, Sheet, check_size
from .words import folded, spelled

BOOK, MOST_SHEET_ROWS = "xl/workbook.xml", 2**20
_DAMAGE = zipfile.BadZipFile, zlib.error, LookupError, SyntaxError, TypeError, OSError, EOFError


def read(path: str, raw: bytes, name: str | None) -> Sheet:
    """The sheet with that name, or else the one with the most cells."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(raw))
        if sum(part.file_size for part in archive.infolist()) > MOST_BYTES:
            raise ValueError(f"{path} unpacks to more than the limit of {MOST_BYTES >> 20} MiB")
        parts = _parts(archive)
        title = _chosen(path, archive, parts, name)
        values = _values(path, raw, title)
        locked = frozenset(_locked(_parsed(archive, parts[title]), values))
    except _DAMAGE as error:
        raise ValueError(f"{path} is damaged or is not an .xlsx workbook: {error}") from error
    records = [[_word(value) for value in row] for row in values]

    def filled(fills: Fills) -> bytes:
        root, book = _parsed(archive, parts[title]), _parsed(archive, BOOK)
        _fill(root, values, records, fills)
        for calculation in book.iterfind("{*}calcPr"):  # formulas may use the filled cells
            calculation.set("fullCalcOnLoad", "1")
        edited, buffer = {parts[title]: root, BOOK: book}, io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as out:
            for part in archive.namelist():
                own = _serialised(edited[part]) if part in edited else archive.read(part)
                out.writestr(zipfile.ZipInfo(part), own, zipfile.ZIP_DEFLATED)
        return buffer.getvalue()

    return Sheet("xlsx", records, filled, f"the sheet {title!r}", locked=locked)


def new(records: Sequence[Sequence[str]]) -> bytes:
    """A cell becomes a number only if it would be shown as it was typed."""
    if len(records) > MOST_SHEET_ROWS:
        raise ValueError(f"a workbook holds at most {MOST_SHEET_ROWS:,} rows: write CSV")
    book, buffer = openpyxl.Workbook(write_only=True), io.BytesIO()
    sheet = book.create_sheet()

    def cell(word: str) -> Any:
        if not word or _is_number(word):
            return float(word) if word else None
        try:
            text = WriteOnlyCell(sheet, word)
        except IllegalCharacterError:
            raise ValueError(f"a workbook cannot hold {word[:40]!r}: write CSV") from None
        text.data_type = "s"  # never a formula
        return text

    for record in records:
        sheet.append([cell(word) for word in record])
    book.save(buffer)
    return buffer.getvalue()


def _is_number(word: str) -> bool:
    return len(word) < 16 and numerals.is_plain(word) and spelled(float(word)) == word


def _parsed(archive: zipfile.ZipFile, part: str) -> Any:
    return etree.fromstring(archive.read(part), etree.XMLParser(resolve_entities=False))


def _serialised(root: Any) -> bytes:
    return etree.tostring(root, xml_declaration=True, encoding="UTF-8", standalone=True)


def _parts(archive: zipfile.ZipFile) -> dict[str, str]:
    """Each worksheet's file in the archive, by its title."""
    targets = {
        link.get("Id"): posixpath.join("/xl", link.get("Target"))[1:]
        for link in _parsed(archive, "xl/_rels/workbook.xml.rels")
        if link.get("Type").endswith("/worksheet")
    }
    return {
        sheet.get("name"): targets[value]
        for sheet in _parsed(archive, BOOK).iter("{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id") and value in targets
    }


def _chosen(path: str, archive: zipfile.ZipFile, parts: dict[str, str], name: str | None) -> str:
    titles = [title for title in parts if name is None or folded(title) == folded(name)]
    if not titles:
        raise ValueError(f"{path} has no sheet {name!r}; it has {', '.join(map(repr, parts))}")
    return max(titles, key=lambda title: archive.read(parts[title]).count(b"c>"))


def _values(path: str, raw: bytes, title: str) -> list[list[Any]]:
    with warnings.catch_warnings(action="ignore"):  # about parts that it would not save
        sheet = openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=True)[title]
        sheet.reset_dimensions()
        rows, width, count = [], 0, 0
        for row in map(list, sheet.iter_rows(values_only=True)):
            while row and row[-1] is None:
                row.pop()
            rows.append(row)
            width, count = max(width, len(row)), len(rows) if row else count
            check_size(path, count, width)
    return [row + [None] * (width - len(row)) for row in rows[:count]]


def _word(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    return "" if value is None else spelled(value) if isinstance(value, float) else str(value)


def _numbered(elements: Iterable[Any]) -> Iterator[tuple[int, Any]]:
    """Rows, or a row's cells, with their numbers from 0. A missing address means the next."""
    number = -1
    for element in elements:
        at = element.get("r") or str(number + 2)
        number = (int(at) if at.isdecimal() else coordinate_to_tuple(at)[1]) - 1
        yield number, element


def _locked(root: Any, values: list[list[Any]]) -> Iterator[tuple[int, int]]:
    """Formulas, the cells that they spill into, and merged cells."""
    ranges = [each.get("ref") for each in root.iter("{*}mergeCell", "{*}f") if each.get("ref")]
    for left, top, right, bottom in map(range_boundaries, ranges if values else ()):
        rows, columns = range(len(values)), range(len(values[0]))
        yield from product(rows[top - 1 : bottom], columns[left - 1 : right])
    for line, row in _numbered(root.iter("{*}row")):
        if row.find("{*}c/{*}f") is not None:
            cells = _numbered(row.iterfind("{*}c"))
            yield from ((line, column) for column, cell in cells if cell.find("{*}f") is not None)


def _fill(root: Any, values: list[list[Any]], records: list[list[str]], fills: Fills) -> None:
    """A filled cell takes the type of one with the same word, and its style if it has none."""
    rows, space = dict(_numbered(root.iter("{*}row"))), root.tag.removesuffix("worksheet")
    donors: dict[tuple[int, str], tuple[Any, str | None]] = {}
    wanted = {pair for cells in fills.values() for pair in cells.items()}
    for line, record in enumerate(records):
        for column, word in wanted.intersection(enumerate(map(str.strip, record))):
            style = dict(_numbered(rows[line].iterfind("{*}c")))[column].get("s")
            donors[column, word] = values[line][column], style
            wanted.remove((column, word))
    for line, words in fills.items():
        cells = dict(_numbered(rows[line].iterfind("{*}c")))
        for column, word in words.items():
            value, style = donors.get((column, word), (0 if _is_number(word) else word, None))
            cell = cells[column] = etree.Element(f"{space}c", s=_style(cells.get(column), style))
            if isinstance(value, int | float):
                cell.set("t", "b" if isinstance(value, bool) else "n")
                etree.SubElement(cell, f"{space}v").text = {"TRUE": "1", "FALSE": "0"}.get(
                    word, word
                )
            else:
                cell.set("t", "inlineStr")
                etree.SubElement(etree.SubElement(cell, f"{space}is"), f"{space}t").text = word
        for column, cell in cells.items():
            cell.set("r", f"{get_column_letter(column + 1)}{line + 1}")
        rows[line][:] = [cells[column] for column in sorted(cells)]
        rows[line].attrib.pop("spans", None)


def _style(replaced: Any, donated: str | None) -> str:
    own = "0" if replaced is None else replaced.get("s", "0")
    return own if own != "0" else donated or "0"
