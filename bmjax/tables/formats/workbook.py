"""Excel workbooks.

openpyxl reads the values. Filling edits the sheets' XML and copies every other part, as saving
through openpyxl would drop charts, pictures and the results of formulas.
"""

import copy
import io
import posixpath
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import product
from typing import Any

import openpyxl
from lxml import etree
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.utils import coordinate_to_tuple, get_column_letter, range_boundaries

from bmjax.io.files import MAX_BYTES
from bmjax.tables.cells import numerals
from bmjax.tables.cells.labels import Label
from bmjax.tables.cells.words import fold_text
from bmjax.tables.formats import formulas, number_formats
from bmjax.tables.formats.sheets import Fills, Place, Sheet, check_size

BOOK = "xl/workbook.xml"
MAX_ROWS, MAX_CELL_CHARACTERS = 2**20, 32_767  # These are Excel's limits.
Cell = tuple[Any, str]  # A value and its number format.
BLANK: Cell = None, number_formats.GENERAL
_BAD_FILE = zipfile.BadZipFile, zlib.error, LookupError, SyntaxError, TypeError, OSError, EOFError


def read(path: str, raw: bytes, name: str | None) -> Sheet:
    """Read one sheet, with the functions that fill it and trace its formulas."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(raw))
        if sum(part.file_size for part in archive.infolist()) > MAX_BYTES:
            raise ValueError(f"{path} unpacks to more than the limit of {MAX_BYTES >> 20} MiB")
        parts = _sheet_parts(archive)
        title = _choose_sheet(path, archive, parts, name)
        cells, root = _read_cells(path, raw, title), _parse_xml(archive, parts[title])
        results = _result_cells(root, cells)
        merged = (_places_in(merge.get("ref"), cells) for merge in root.iter("{*}mergeCell"))
        has_formulas = any(b"f>" in archive.read(part) for part in parts.values())  # As in </f>.
        locked = results.union(*merged)
    except _BAD_FILE as error:
        raise ValueError(f"{path} is damaged or is not an .xlsx workbook: {error}") from error
    records = [[_word(*cell) for cell in row] for row in cells]

    dependencies = cache(lambda: formulas.Dependencies(raw))

    def stale(places: Collection[Place]) -> dict[str, set[Place]]:
        return dependencies().stale(title, places) if places and has_formulas else {}

    @cache
    def examples(column: int) -> tuple[dict[str, Cell], str]:
        """A cell for each of a column's words, and its numbers' usual format."""
        pairs = zip(records, cells, strict=True)
        by_word = {record[column].strip(): row[column] for record, row in pairs}
        formats = Counter(shown for value, shown in by_word.values() if type(value) in (int, float))
        return by_word, max(formats, key=formats.__getitem__, default=number_formats.GENERAL)

    def display(line: int, column: int, word: str) -> str:
        if word == records[line][column]:
            return number_formats.display(*cells[line][column])
        cell_of_word, usual_format = examples(column)
        number = float(word) if numerals.is_plain(word) and len(word) < 16 else word
        return word and number_formats.display(*cell_of_word.get(word, (number, usual_format)))

    def fill(fills: Fills) -> bytes:
        """Write the fills, drop the results that they outdate, and ask for a recalculation."""
        outdated = stale([(line, column) for line in fills for column in fills[line]])
        changed_parts = BOOK, *(parts[sheet] for sheet in {title, *outdated})
        edited = {part: _parse_xml(archive, part) for part in changed_parts}
        _fill(edited[parts[title]], records, results, fills)
        for sheet, places in outdated.items():
            _drop_results(edited[parts[sheet]], places)
        for calculation in edited[BOOK].iterfind("{*}calcPr"):
            calculation.set("fullCalcOnLoad", "1")
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as out:
            for part in archive.namelist():
                content = _to_xml(edited[part]) if part in edited else archive.read(part)
                out.writestr(zipfile.ZipInfo(part), content, zipfile.ZIP_DEFLATED)
        return buffer.getvalue()

    return Sheet(
        "xlsx",
        records,
        fill,
        f"the sheet {title!r}",
        locked=locked,
        stale=lambda places: stale(places).get(title, set()) & results if results else set(),
        display=display,
    )


def new(records: Sequence[Sequence[str]], decimals: Mapping[int, str]) -> bytes:
    """A workbook of one sheet. Numbers show as typed. Labels, and codes such as 007, are text."""
    check({word for record in records for word in record}, len(records))
    cells = {(k, w) for record in records for k, w in enumerate(record) if not isinstance(w, Label)}
    codes = {k for k, word in cells if number_formats.is_code(word.strip(), decimals.get(k, "."))}
    numbers = {
        (column, word): number_formats.digits_and_format(word.strip(), decimals.get(column, "."))
        for column, word in cells
        if column not in codes
    }
    book, buffer = openpyxl.Workbook(write_only=True), io.BytesIO()
    sheet = book.create_sheet()

    def to_cell(column: int, word: str) -> Any:
        number = None if isinstance(word, Label) else numbers.get((column, word))
        cell = WriteOnlyCell(sheet, number[0] if number else str(word))
        cell.data_type = "n" if number else "s"  # A number keeps its digits. Text is no formula.
        if number and number[1] != number_formats.GENERAL:
            cell.number_format = number[1]
        return cell

    for record in records:
        sheet.append([to_cell(k, word) if word else None for k, word in enumerate(record)])
    book.save(buffer)
    return buffer.getvalue()


def check(words: Iterable[str], row_count: int = 1) -> None:
    """Refuse what a sheet cannot hold."""
    if row_count > MAX_ROWS:
        raise ValueError(f"a workbook holds at most {MAX_ROWS:,} rows: write CSV")
    for word in words:
        if ILLEGAL_CHARACTERS_RE.search(word):
            raise ValueError(f"a workbook cannot hold {word[:40]!r}: write CSV")
        if len(word.encode("utf-16-le", "surrogatepass")) > 2 * MAX_CELL_CHARACTERS:
            raise ValueError(
                f"a workbook's cell holds at most {MAX_CELL_CHARACTERS:,} characters, and"
                f" {word[:20]!r}... has more: write CSV"
            )


def _parse_xml(archive: zipfile.ZipFile, part: str) -> Any:
    return etree.fromstring(archive.read(part), etree.XMLParser(resolve_entities=False))


def _to_xml(root: Any) -> bytes:
    return etree.tostring(root, xml_declaration=True, encoding="UTF-8", standalone=True)


def _sheet_parts(archive: zipfile.ZipFile) -> dict[str, str]:
    """Each worksheet's file in the archive, by its title."""
    targets = {
        link.get("Id"): posixpath.join("/xl", link.get("Target"))[1:]
        for link in _parse_xml(archive, "xl/_rels/workbook.xml.rels")
        if link.get("Type").endswith("/worksheet")
    }
    return {
        sheet.get("name"): targets[value]
        for sheet in _parse_xml(archive, BOOK).iter("{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id") and value in targets
    }


def _choose_sheet(
    path: str, archive: zipfile.ZipFile, parts: dict[str, str], name: str | None
) -> str:
    """The sheet with that `name`, or else the visible one whose XML closes the most cells."""
    titles = [title for title in parts if name is None or fold_text(title) == fold_text(name)]
    if not titles:
        raise ValueError(f"{path} has no sheet {name!r}; it has {', '.join(map(repr, parts))}")
    tabs = _parse_xml(archive, BOOK).iter("{*}sheet")
    states = {tab.get("name"): tab.get("state") for tab in tabs}
    visible = [title for title in titles if states[title] in (None, "visible")]
    return max(visible or titles, key=lambda title: archive.read(parts[title]).count(b"c>"))


def _read_cells(path: str, raw: bytes, title: str) -> list[list[Cell]]:
    """The rectangle that holds a sheet's values, whatever dimensions the file claims."""
    with warnings.catch_warnings(action="ignore"):  # openpyxl warns of parts that it cannot save.
        sheet = openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=True)[title]
        sheet.reset_dimensions()
        rows, width, height = [], 0, 0
        for line in sheet.iter_rows():
            row = [BLANK if c.value is None else (c.value, c.number_format) for c in line]
            while row and row[-1] is BLANK:
                row.pop()
            rows.append(row)
            width, height = max(width, len(row)), len(rows) if row else height
            check_size(path, height, width)
    return [row + [BLANK] * (width - len(row)) for row in rows[:height]]


def _word(value: Any, format: str) -> str:
    """A cell's plain value, or the displayed one if its format pads it with zeros like a code."""
    is_padded = "00" in format.partition(".")[0] and "%" not in format
    return number_formats.display(value, format) if is_padded else number_formats.plain(value)


def _with_indices(elements: Iterable[Any]) -> Iterator[tuple[int, Any]]:
    """Rows, or a row's cells, with their indices. One with no address follows the last."""
    number = -1
    for element in elements:
        address = element.get("r") or str(number + 2)
        number = (int(address) if address.isdecimal() else coordinate_to_tuple(address)[1]) - 1
        yield number, element


def _places_in(address: str, cells: list[list[Cell]]) -> Iterator[Place]:
    left, top, right, bottom = range_boundaries(address)
    rows, columns = range(len(cells)), range(len(cells[0]) if cells else 0)
    return product(rows[top - 1 : bottom], columns[left - 1 : right])


def _result_cells(root: Any, cells: list[list[Cell]]) -> frozenset[Place]:
    """The cells that hold a formula, or a part of the result of an array formula or data table.

    The `ref` of a shared formula only bounds the cells that repeat it, and may span typed cells.
    """
    places = set()
    for line, row in _with_indices(root.iter("{*}row")):
        if row.find("{*}c/{*}f") is not None:
            row_cells = _with_indices(row.iterfind("{*}c"))
            places |= {(line, k) for k, cell in row_cells if cell.find("{*}f") is not None}
    arrays = (f for f in root.iterfind(".//{*}c/{*}f[@ref]") if f.get("t") != "shared")
    return frozenset(places.union(*(_places_in(f.get("ref"), cells) for f in arrays)))


def _drop_results(root: Any, places: Collection[Place]) -> None:
    """Remove these stored results. A spreadsheet computes them again when it opens the file."""
    lines = {line for line, _ in places}
    for line, row in _with_indices(root.iter("{*}row")):
        for column, cell in _with_indices(row.iterfind("{*}c") if line in lines else ()):
            if (line, column) in places:
                cell[:] = cell.findall("{*}f")
                cell.attrib.pop("t", None)


def _fill(root: Any, records: list[list[str]], results: Collection[Place], fills: Fills) -> None:
    """Write the fills into a sheet's XML. Copying a cell with the same word keeps its type."""
    rows, namespace = dict(_with_indices(root.iter("{*}row"))), root.tag.removesuffix("worksheet")
    examples: dict[tuple[int, str], Any] = {}
    wanted = {pair for cells in fills.values() for pair in cells.items()}
    for line, record in enumerate(records):
        for column, word in wanted.intersection(enumerate(map(str.strip, record))):
            if (line, column) not in results:
                examples[column, word] = dict(_with_indices(rows[line].iterfind("{*}c")))[column]
                wanted.remove((column, word))
    examples |= {pair: _new_cell(namespace, pair[1]) for pair in wanted}
    for line, words in fills.items():
        cells = dict(_with_indices(rows[line].iterfind("{*}c")))
        for column, word in words.items():
            cell = copy.deepcopy(examples[column, word])
            style = cells[column].get("s", "0") if column in cells else "0"
            cell.set("s", style if style != "0" else cell.get("s") or "0")  # 0 is the default.
            cells[column] = cell
        for column, cell in cells.items():
            cell.set("r", f"{get_column_letter(column + 1)}{line + 1}")
        rows[line][:] = [cells[column] for column in sorted(cells)]
        rows[line].attrib.pop("spans", None)


def _new_cell(namespace: str, word: str) -> Any:
    check([word])
    is_code = number_formats.is_code(word, ".")
    number = None if is_code else number_formats.digits_and_format(word, ".")
    cell = etree.Element(f"{namespace}c", t="n" if number else "inlineStr")
    if number:
        etree.SubElement(cell, f"{namespace}v").text = number[0]
    else:
        etree.SubElement(etree.SubElement(cell, f"{namespace}is"), f"{namespace}t").text = word
    return cell
