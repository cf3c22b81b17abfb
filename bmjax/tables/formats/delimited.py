"""CSV and its relatives. Filling edits the text in place, so quotes and spaces stay as typed."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import TypeVar

from bmjax.io import files
from bmjax.tables.cells import numerals
from bmjax.tables.cells.holes import MARKS
from bmjax.tables.formats.sheets import MAX_COLUMNS, Fills, Sheet, check_size, check_text, splice

# The separator is inferred from the top of the file alone, since the sniffer is slow.
SNIFFED_CHARACTERS, SNIFFED_LINES, TOP_CHARACTERS = 20_000, 200, 2**22
SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
BITS = ""  # Nothing separates the cells of rows such as 0110?01.
_BITS = re.compile(r"[01?]{2,}")
Line = TypeVar("Line")
_QUOTED = r'"(?:[^"]|"")*+"'


def read(path: str, file: files.Text, separator: str | None, limited: bool) -> Sheet:
    """Cut the text into cells. If `limited`, a file too large is refused before it takes memory."""
    top = io.StringIO(file.text[:TOP_CHARACTERS], newline="").readlines()[:SNIFFED_LINES]
    separator = separator or _infer_separator(path, top)
    rough_records = (
        line.strip() if separator == BITS else line.split(None if separator == " " else separator)
        for line in top
    )
    widths = sorted(map(len, rough_records))
    if limited and widths and '"' not in top[len(top) // 2]:  # Quotes may hide separators.
        check_text(path, file.text, widths[len(widths) // 2])
    lines = list(io.StringIO(file.text, newline=""))
    if separator == BITS:
        return _read_bits(file, lines)
    if limited:  # Now the median width comes from parsed records.
        widths = [len(record) for record in islice(_records(path, lines, separator, []), 50)]
        check_size(path, len(lines), sorted(widths)[len(widths) // 2] if widths else 0)
    record_texts: list[str] = []
    records = list(_records(path, lines, separator, record_texts))

    def fill(fills: Fills) -> bytes:
        changed = list(record_texts)
        for line_index, cells in fills.items():
            text, body = record_texts[line_index], record_texts[line_index].rstrip("\r\n")
            padding = separator * (max(cells) + 1 - len(records[line_index]))  # A short row grows.
            text = body + padding + text[len(body) :]
            spans = _spans(text, separator)
            quoted = {k: _quote(cells[k], text[slice(*spans[k])], separator) for k in cells}
            changed[line_index] = splice(text, spans, quoted)
        return file.encoded("".join(changed))

    about = f"{file.encoding} text"
    if any(len(record) > 1 for record in records):
        about += f" with {SEPARATORS.get(separator, repr(separator))}"
    return Sheet("text", records, fill, about, separator)


def _read_bits(file: files.Text, lines: list[str]) -> Sheet:
    records = [list(line) if _BITS.fullmatch(line) else [line] for line in map(str.strip, lines)]

    def fill(fills: Fills) -> bytes:
        changed = list(lines)
        for line_index, cells in fills.items():
            spans = [match.span() for match in re.finditer(r"\S", lines[line_index])]
            changed[line_index] = splice(lines[line_index], spans, cells)
        return file.encoded("".join(changed))

    return Sheet("text", records, fill, "strings of bits", BITS)


def new(records: Iterable[Sequence[str]], separator: str = ",") -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(records)
    return text.getvalue().encode()


def _infer_separator(path: str, lines: list[str]) -> str:
    """The separator that the file states or its name implies, or `BITS`, or CleverCSV's guess."""
    if lines and (stated := re.match(r'"?sep=(.)', lines[0], re.I)):  # This is Excel's convention.
        return stated[1]
    if files.suffix(path) == ".tsv" and any("\t" in line for line in lines):
        return "\t"
    data_lines = [line for line in map(str.strip, lines) if line and not line.startswith("# ")]
    bit_lines = _body(data_lines, [bool(_BITS.fullmatch(line)) for line in data_lines])
    if 2 * len(bit_lines) > len(data_lines) and all(map(_BITS.fullmatch, bit_lines)):
        footer = data_lines[data_lines.index(bit_lines[0]) + len(bit_lines) :]
        # Short lines that all start with 1, such as 1000 and 1100, are more likely amounts.
        are_short = max(map(len, bit_lines)) < 6
        are_numbers = are_short and min(bit_lines) >= "1" and "?" not in "".join(bit_lines)
        if not are_numbers and all(" " in line for line in footer):
            return BITS
    import clevercsv  # It is slow to import.

    count = max(3, SNIFFED_CHARACTERS // max(map(len, lines), default=1))
    sample = "".join(line[: 50 * MAX_COLUMNS] for line in lines[:count])
    marks = [mark for mark in SEPARATORS if mark != " " or _spaces_separate(data_lines[:count])]
    dialect = sample.strip() and clevercsv.Sniffer().sniff(sample, delimiters=marks)
    return (dialect and dialect.delimiter) or ","


def _body(lines: list[Line], fitting: list[bool]) -> list[Line]:
    """From the first line that fits to the last."""
    indices = [index for index, fits in enumerate(fitting) if fits]
    return lines[indices[0] : indices[-1] + 1] if indices else []


def _spaces_separate(lines: list[str]) -> bool:
    """Whether spaces separate cells: the parts are mostly numbers, or make rows of one width."""
    rows = [re.findall(rf"{_QUOTED}|\S+", line[: 50 * MAX_COLUMNS]) for line in lines]
    cells = [cell for row in rows for cell in row]
    if not cells or any(line in MARKS for line in lines):
        return False
    if 2 * sum(cell in MARKS or numerals.value(cell) is not None for cell in cells) > len(cells):
        return True
    width, count = Counter(map(len, rows)).most_common(1)[0]
    body = _body(rows, [len(row) == width for row in rows])
    has_one_name = len(rows[0]) == 1 and rows[1:2] == body[:1] and not set(cells) & set(MARKS)
    # Four fifths of the body must have the usual width, or all of it if that is 2 or less.
    are_even = count >= (0.8 if width > 2 else 1) * len(body) and 2 * count > len(rows)
    return are_even and not has_one_name


def _records(
    path: str, lines: list[str], separator: str, record_texts: list[str]
) -> Iterable[list[str]]:
    """Yield each record's cells, and append its text, of one line or more, to `record_texts`."""
    source = (line.strip(" \r\n") + "\n" for line in lines) if separator == " " else lines
    reader, start = csv.reader(source, delimiter=separator, skipinitialspace=True), 0
    interned: dict[str, str] = {}
    try:
        for record in reader:
            record_texts.append(text := "".join(lines[start : reader.line_num]))
            # An unclosed quote makes a record run over several lines, or to the end of the file.
            if (reader.line_num > start + 1 or reader.line_num == len(lines)) and '"' in text:
                cells = (text[slice(*span)] for span in _spans(text, separator))
                unclosed = (c for c in cells if c[:1] == '"' and not re.fullmatch(_QUOTED, c))
                if any(len(c.splitlines()) > 1 or c.count('"') % 2 for c in unclosed):
                    raise csv.Error("a quotation mark opens a cell and is not closed")
            start = reader.line_num
            yield list(map(interned.setdefault, record, record))  # Equal cells share one string.
    except csv.Error as error:
        raise ValueError(f"{path}, line {start + 1}, cannot be read: {error}") from error


def _spans(text: str, separator: str) -> list[tuple[int, int]]:
    """Where each cell stands in a record's text, without the spaces around it."""
    text, mark = text.rstrip("\r\n"), re.escape(separator)
    cell = re.compile(rf" *+((?:{_QUOTED})?(?: *+[^{mark} ])*+) *+{mark}?")
    if separator == " ":
        return [match.span() for match in re.finditer(rf"{_QUOTED}[^ ]*|[^ ]+", text)]
    return [match.span(1) for match in cell.finditer(text)]


def _quote(word: str, replaced: str, separator: str) -> str:
    """`word`, in quotes if it needs them or if the cell that it replaces had them."""
    if replaced.startswith('"') or any(mark in word for mark in (separator, '"', "\r", "\n")):
        return '"' + word.replace('"', '""') + '"'
    return word
