"""Where the table is among a file's lines: its header, its rows and its columns."""

from collections.abc import Callable
from typing import NamedTuple

from bmjax.tables.formats.delimited import BITS
from bmjax.tables.formats.lines import CLEAR_EVIDENCE, MAX_HEADER_LINES, Hints, Lines, Record
from bmjax.tables.formats.sheets import Sheet


class Bounds(NamedTuple):
    """Lines and columns of the file, from 0. `aside` has the titles, comments and footers."""

    names: list[str] | None
    rows: list[int]
    columns: list[int]
    aside: list[int]


def find(
    path: str, sheet: Sheet, is_unknown: Callable[[str], bool], header: bool | None, hints: Hints
) -> Bounds:
    """Find the table in a sheet, and refuse one that is empty or ragged."""
    records, header_line = sheet.records, None
    nonblank = [number for number, record in enumerate(records) if "".join(record).strip()]
    if sheet.names is not None or not nonblank:
        # The format declares its columns, so every record is a row. Or else the sheet is empty.
        rows = nonblank = [n for n, record in enumerate(records) if record and sheet.names]
        names, width = sheet.names, len(sheet.names or ())
    else:
        lines = Lines(sheet, nonblank, is_unknown, hints)
        (header_line, start), width = _find_header(path, lines, header), lines.width
        names = None if header_line is None else lines.names(header_line)
        above = records[nonblank[start - 1]] if start and sheet.separator != " " else []
        looks_like_names = len(above) > 2 and all(len(cell.split()) == 1 for cell in above)
        if names is None and looks_like_names:
            raise ValueError(
                f"{path} is ragged: its header has {len(above)} names for {width} columns"
            )
        rows = [line for line in nonblank[start:] if not lines.interrupts(line, header_line)]
        while len(rows) > 1 and lines.is_footer(rows):
            rows.pop()
    if not rows:
        raise ValueError(f"{path} is empty: it has no rows of data")
    columns = _used_columns([records[n] for n in rows], names, width, hints.width)
    # Under a header, a short row's end is blank. Between spaces, any cell might be the missing one.
    allows_short_rows = header_line is not None and sheet.separator not in (" ", BITS)
    for number in rows:
        record = records[number]
        is_too_short = len(record) <= columns[-1] and not allows_short_rows
        if is_too_short or "".join(record[width:]).strip():
            raise ValueError(
                f"{path} is ragged: row {number + 1} has {len(record)} cells, but the table has"
                f" {width} columns, read as {sheet.about}"
            )
    aside = sorted(set(nonblank) - {header_line, *rows})
    return Bounds(names and [names[column] for column in columns], rows, columns, aside)


def _find_header(path: str, lines: Lines, has_header: bool | None) -> tuple[int | None, int]:
    """The header's line, and the count of nonblank lines before the data.

    `has_header` is what the user said, if anything.
    """
    header_line, start = None, 0
    for line in lines.nonblank[:MAX_HEADER_LINES]:
        seeks_header = header_line is None and has_header is not False
        if seeks_header and (count := lines.survey_header_rows(start)):
            return line, start + count
        if header_line is not None:
            if lines.names_answers(line, header_line):
                return header_line, start + 1
            if not lines.is_second_header(line, header_line):
                break
            header_line = line if lines.has_better_names(line, header_line) else header_line
        elif not (lines.is_remark(line, below=True) or lines.precedes_header(start)):
            if has_header is False or not lines.spans(line):
                break
            if not (has_header or _is_header(path, line, lines.evidence(line))):
                break
            header_line = line
        start += 1
    if header_line is None and start and has_header is not False:
        # numpy.savetxt writes its header as a comment.
        last = lines.nonblank[start - 1]
        if lines.is_comment(last) and lines.spans(last) and all(lines.names(last)):
            header_line = last
    return header_line, start


def _is_header(path: str, line: int, evidence: list[float]) -> bool:
    """Decide from the cells' log odds of being names, and refuse a line that could be either."""
    total = sum(evidence)
    if min(evidence, default=-1) >= 0 and total >= 1:
        return True
    if total >= CLEAR_EVIDENCE or (total < 0 and min(evidence) <= -1):
        return total > 0
    raise ValueError(
        f"{path}: row {line + 1} may be a header or data: give --header or --no-header"
        " (dataset.header in training)"
    )


def _used_columns(
    records: list[Record], names: list[str] | None, width: int, needed: int | None
) -> list[int]:
    """Drop blank, unnamed columns from both edges, but keep the `needed` count of columns."""
    columns = list(range(width))
    for edge in (-1, 0):
        while len(columns) > (needed or 1):
            k = columns[edge]
            if (names and names[k]) or any("".join(r[k : k + 1]).strip() for r in records):
                break
            columns.pop(edge)
    return columns
