"""Where the table is among a file's lines: its header, its rows and its columns."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection
from functools import lru_cache
from typing import NamedTuple

from . import numerals
from .kinds import DATE
from .sheets import Sheet
from .words import folded

TOP_LINES, SAMPLED_ROWS = 50, 300
CLEAR = 3.0  # nats of evidence from a cell that leaves little doubt
_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")
_TOTAL = re.compile(r"((grand )?totals?|sum|average|mean):?")
Record = list[str]


class Layout(NamedTuple):
    """Places in the file, from 0. `aside` are the titles, comments and footers."""

    names: list[str] | None
    rows: list[int]
    columns: list[int]
    aside: list[int]


class Hints(NamedTuple):
    """What a model knows of the table: its width, and its folded names and values."""

    width: int | None = None
    names: Collection[str] = ()
    values: Collection[str] = ()


def find(
    path: str, sheet: Sheet, is_unknown: Callable[[str], bool], header: bool | None, hints: Hints
) -> Layout:
    records = sheet.records
    lines = [number for number, record in enumerate(records) if "".join(record).strip()]
    if sheet.names is not None or not lines:
        names, rows, width = sheet.names, lines, len(sheet.names or ())
    else:
        lengths = Counter(len(records[n]) for n in lines if not _is_comment(records[n]))
        width = max(reversed(lengths), key=lengths.__getitem__, default=1)
        judge = _Judge(records, lines, width, is_unknown, hints)
        top, start = judge.header(path, header)
        names = None if top is None else _names(records[top], width)
        if names is None and start and sheet.separator != " ":
            _refuse_ragged_header(path, records[lines[start - 1]], width)
        rows = judge.rows(lines[start:], top)
        lines = [n for n in lines if n != top]
    if not rows:
        raise ValueError(f"{path} is empty: it has no rows of data")
    columns = _used_columns([records[n] for n in rows], names, width, hints.width)
    for number in rows:
        record = records[number]
        if len(record) <= columns[-1] or "".join(record[width:]).strip():
            raise ValueError(
                f"{path} is ragged: row {number + 1} has {len(record)} cells, but the table has"
                f" {width} columns"
            )
    aside = sorted(set(lines) - set(rows))
    return Layout(names and [names[column] for column in columns], rows, columns, aside)


class _Judge:
    """Tells data from other lines by how well their cells fit the columns below."""

    def __init__(
        self,
        records: list[Record],
        lines: list[int],
        width: int,
        is_unknown: Callable[[str], bool],
        hints: Hints,
    ) -> None:
        self.records, self.lines, self.width = records, lines, width
        self.is_unknown, self.hints = is_unknown, hints
        sampled = {*lines[:TOP_LINES], *lines[:: max(1, len(lines) // SAMPLED_ROWS)]}
        self.sample = {n: self.words(n) for n in sorted(sampled) if len(records[n]) == width}
        self.used = sum(map(any, zip(*self.sample.values(), strict=True)))

    def words(self, line: int) -> tuple[str, ...]:
        return tuple(map(_folded, self.records[line]))

    def spans(self, line: int) -> bool:
        record = self.records[line]
        return len(record) >= self.used and len(_names(record, self.width)) == self.width

    def evidence(self, line: int, below: bool = True) -> list[float]:
        """For each cell that is not blank, the log odds that it is a name rather than a value."""
        own = self.words(line)
        others = [row for n, row in self.sample.items() if (n > line if below else n != line)]
        if len(set(own)) == len(own) and others.count(own) <= len(others) / 4:
            others = [row for row in others if row != own]  # a header may be repeated
        columns = [[row[k] for row in others] for k in range(min(len(own), self.width))]
        found = [self._cell(w, column) for w, column in zip(own, columns, strict=False) if w]
        counting = _counts_up([word for word in own if _is_value(word)], len(found))
        if counting and any(
            w not in c for w, c in zip(own, columns, strict=False) if w.isdecimal()
        ):
            return [CLEAR] * len(found)
        return found

    def _cell(self, word: str, column: list[str]) -> float:
        seen = Counter(column)
        known = [count for other, count in seen.items() if not self.is_unknown(other)]
        if word in self.hints.names and not _is_value(word):
            return CLEAR
        if self.is_unknown(word) or word in seen or word in self.hints.values:
            return -CLEAR
        values = sum(count for other, count in seen.items() if _is_value(other))
        if _is_value(word):
            return -CLEAR / 2 if 2 * values >= sum(known) else 0.0
        if not known:
            return 1.0
        # Good and Turing's chance of a new value
        return (
            CLEAR
            if 2 * values >= sum(known)
            else -math.log((known.count(1) + 0.5) / (sum(known) + 1))
        )

    def is_remark(self, line: int, below: bool) -> bool:
        """A comment, or a line of text that does not span the table."""
        record = self.records[line]
        words = [word for word in self.words(line) if word]
        evidence = self.evidence(line, below)
        if _is_comment(record):
            return min(evidence, default=0) > -CLEAR or len(record) != self.width
        if _is_value(words[0]) and not (len(words) == 1 and DATE.fullmatch(words[0])):
            return False
        if not self.spans(line):
            return len(words[0]) > 1 and min(evidence[:1], default=0) > -CLEAR
        sparse = len(words) == 1 < self.used or 2 * len(words) <= min(self.used - 1, 6)
        return sparse and evidence[0] >= 0 and min(evidence) > -CLEAR

    def header(self, path: str, wanted: bool | None) -> tuple[int | None, int]:
        """The header's line, and how many of the lines come before the data."""
        top, start = None, 0
        for line in self.lines[:TOP_LINES]:
            record = self.records[line]
            names, evidence = _names(record, self.width), self.evidence(line)
            if top is not None:  # a second header, such as one of units, or else data
                if line == self.lines[-1] or not evidence or min(evidence) < 0:
                    break
                if any(set(self.words(line)) & set(self.words(top))):
                    break
                if not self.spans(line) or sum(evidence) < CLEAR * max(2, 0.7 * self.used):
                    break
                top = line if len(set(names)) > len(set(self.records[top])) - 1 else top
            elif not self.is_remark(line, below=True):
                if not self.spans(line) or not (
                    _is_header(path, line, evidence) if wanted is None else wanted
                ):
                    break
                top = line
            start += 1
        if top is None and start and wanted is not False:  # such as numpy.savetxt writes
            last = self.lines[start - 1]
            names = _names(self.records[last], self.width)
            if len(names) == self.width and all(names) and _is_comment(self.records[last]):
                top = last
        return top, start

    def rows(self, lines: list[int], top: int | None) -> list[int]:
        """`lines` without comments, footers and repeats of the header."""
        records, rows = self.records, []
        for line in lines:
            record = records[line]
            repeat = top is not None and _folded(record[0]) == _folded(records[top][0])
            if repeat and top is not None and self.words(line) == self.words(top):
                continue
            if not (
                _is_comment(record)
                and not "".join(record[self.width - 1 :][:1]).strip()
                and self.is_remark(line, False)
            ):
                rows.append(line)
        while len(rows) > 1 and self._is_footer(rows[-1]):
            rows.pop()
        return rows

    def _is_footer(self, line: int) -> bool:
        first = next(word for word in self.words(line) if word)
        evidence = self.evidence(line, below=False)
        if _TOTAL.fullmatch(first) and evidence[:1] > [-CLEAR]:
            return True
        short = len(self.records[line]) < self.width and min(evidence, default=0) >= 0
        apart = not "".join(self.records[line - 1]).strip()
        odd = ":" in first or (" " in first and (evidence[:1] > [1] or first.count(" ") > 2))
        return (short or apart or odd) and self.is_remark(line, below=False)


def _is_header(path: str, line: int, evidence: list[float]) -> bool:
    total = sum(evidence)
    if min(evidence, default=-1) >= 0 and total >= 1:
        return True
    if total >= CLEAR or (total < 0 and min(evidence) <= -1):
        return total > 0
    raise ValueError(
        f"{path}: row {line + 1} may be a header or data: give --header or --no-header"
        " (dataset.header in training)"
    )


_folded = lru_cache(maxsize=2**14)(folded)


@lru_cache(maxsize=2**14)
def _is_value(word: str) -> bool:
    """Whether a folded word is of a kind that names seldom are."""
    return (
        word in ("true", "false") or numerals.value(word) is not None or bool(DATE.fullmatch(word))
    )


def _counts_up(words: list[str], cells: int) -> bool:
    """Such as 0, 1, 2 or a run of years."""
    if len(words) < max(3, cells - 3) or not all(word.isdecimal() for word in words):
        return False
    first = int(words[0])
    usual = first < 2 or 1800 < first < 2200
    return usual and words == [str(first + k) for k in range(len(words))]


def _is_comment(record: Record) -> bool:
    first = record[0].strip()
    marked = first.startswith("#") and not _ERROR.fullmatch(first)
    return marked or first.lower().startswith("sep=")


def _names(record: Record, width: int) -> list[str]:
    """The line as a header. It has `width` names unless it has too many."""
    names = [cell.strip() for cell in record]
    names = names[1:] if names[0] == "#" and len(names) > width else names
    names[0] = names[0].removeprefix("# ")
    return names if any(names[width:]) else (names + [""] * width)[:width]


def _refuse_ragged_header(path: str, record: Record, width: int) -> None:
    if len(record) > 2 and all(len(cell.split()) == 1 for cell in record):
        raise ValueError(
            f"{path} is ragged: its header has {len(record)} names for {width} columns"
        )


def _used_columns(
    records: list[Record], names: list[str] | None, width: int, needed: int | None
) -> list[int]:
    """All but the blank, unnamed columns at the edges, unless those are `needed`."""
    columns = list(range(width))
    for edge in (-1, 0):
        while len(columns) > (needed or 1):
            k = columns[edge]
            if (names and names[k]) or any("".join(r[k : k + 1]).strip() for r in records):
                break
            columns.pop(edge)
    return columns
