"""How a table was read, in words: each column's kind, and what became of its spellings."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from bmjax.machine.naming import quote_words
from bmjax.tables.cells import numerals, spellings
from bmjax.tables.cells.words import UNKNOWN, Words
from bmjax.tables.columns import UNSEEN, Bit, Column
from bmjax.tables.formats.reading import Table

MAX_LISTED_WORDS = 5  # A longer list would not fit on a line of the report.
_ACCOUNTING = re.compile(r"\((.+)\)|(.+)-")  # Accounts write a negative amount as (5) or 5-.


def describe_table(table: Table, columns: Mapping[int, Column]) -> list[str]:
    """The report's lines. `columns` go by position. A column of bits shows only if it has holes."""
    lines = [
        f"read {table.path} as {table.sheet.about}, with {'a' if table.names else 'no'} header:"
        f" {len(table.rows):,} rows, {len(table.cells):,} columns"
    ]
    if table.aside:
        lines.append(f"titles and remarks, left as they are: {_list_lines(table.aside)}")
    records, last = table.sheet.records, max(table.columns)
    if short := [line for line in table.rows.tolist() if records and len(records[line]) <= last]:
        lines.append(f"shorter than the header, so their ends are blank: {_list_lines(short)}")
    rows, notes = [("column", "read as", "unknown", "")], []
    for k, (label, cells) in enumerate(zip(table.labels, table.cells, strict=True)):
        column, unknown = columns.get(k), _count_unknown(table, k)
        if isinstance(column, Bit):
            if unknown != "0":
                rows.append((label, "binary", unknown, ""))
        elif column:
            kind = f"{column.kind} input" if column.input else column.kind
            rows.append((label, kind, unknown, _describe_values(column, cells)))
        else:
            rows.append((label, "not learned", unknown, "left as it is"))
        remarks = list(_withheld_notes(table, k))
        remarks += _spelling_notes(table, column, cells) if column else ()
        notes += [f"  {label!r}: {remark}" for remark in remarks]
    lines += align_columns(rows) if len(rows) > 1 else []
    return [*lines, "decided:", *notes] if notes else lines


def _list_lines(numbers: Sequence[int]) -> str:
    more = f" and {len(numbers) - 10:,} more" if len(numbers) > 10 else ""
    return f"line {', '.join(str(number + 1) for number in numbers[:10])}{more}"


def _count_unknown(table: Table, column: int) -> str:
    """The count of the unknown cells, and of each mark."""
    cells = table.cells[column]
    count = np.count_nonzero(cells.of_rows == UNKNOWN) - len(table.withheld.get(column, ()))
    if not cells.marks:
        return f"{count:,}"
    blank = count - sum(times for _, times in cells.marks)
    marks = [f"{blank:,} blank"] if blank else []
    marks += [f"{times:,} {mark!r}" for mark, times in cells.marks]
    return f"{count:,} ({', '.join(marks)})"


def _describe_values(column: Column, cells: Words) -> str:
    if not column.size:
        return "left as it is"
    if column.kind != "number":
        return quote_words(column.values, MAX_LISTED_WORDS)
    numbers, words = column.numbers_of(cells), cells.typed
    how = "as a Gaussian unit" if column.gaussian else f"in {column.ordered} bins"
    if np.isnan(numbers).all():
        return how
    return f"{words[np.nanargmin(numbers)]} to {words[np.nanargmax(numbers)]}, {how}"


def _withheld_notes(table: Table, column: int) -> Iterator[str]:
    """Notes on a column's doubtful marks, its sentinels, and the cells that cannot be filled."""
    cells, withheld = table.cells[column], len(table.withheld.get(column, ()))
    for word in cells.doubtful:
        listing = _tally(cells, [cells.words.index(word)])
        option = table.missing_option(word)
        yield f"{listing} may be a value, so it stays; if it marks a hole, name it with {option}"
    if cells.sentinels:
        listing = ", ".join(f"{word!r} ({count:,})" for word, count in cells.sentinels)
        yield (
            f"{listing} lies far outside its range, so it is no evidence and stays as typed; to"
            f" fill such cells, name it with {table.missing_option()}"
        )
    if results := withheld - sum(count for _, count in cells.sentinels):
        yield f"{results:,} results of formulas are no evidence, as they may depend on holes"
    if locked := np.sum(cells.of_rows == UNKNOWN) - withheld - len(table.holes(column)):
        yield f"{locked:,} unknown cells are not filled: they are formulas, merged or quoted"


def _spelling_notes(table: Table, column: Column, cells: Words) -> Iterator[str]:
    """Notes on which of a column's words were merged, kept apart or not used."""
    if not column.size and spellings.is_tick_box(cells):
        yield (
            f"its one value, {cells.words[0][:40]!r}, gives no evidence of what its blanks are, so"
            " they stay; to fill them with it, give its --type as category"
        )
    is_numeric = all(numerals.value(word) is not None for word in cells.words[:100])
    is_id_with_holes = column.kind == "identifier" and UNKNOWN in cells.of_rows
    if is_numeric and (column.kind == "category" or is_id_with_holes):
        yield "its numbers are read as labels; if they are quantities, give its --type as number"
    for k, word in enumerate(cells.words[:1000]):
        negative = _ACCOUNTING.fullmatch(word)
        if negative and numerals.value(negative[1] or negative[2]) is not None:
            yield f"{_tally(cells, [k])} is not read as a number; if it is one, put a minus first"
            break
    if not column.size or isinstance(column, Bit):
        return
    nearest = np.zeros(len(cells.words) + 1, int)
    nearest[cells.of_rows] = column.nearest(cells)
    value_of_word = column.value_indices(cells)
    by_meaning: dict[float | str, list[int]] = {}
    for k, word in enumerate(cells.words):
        by_meaning.setdefault(spellings.meaning(word, cells.decimal), []).append(k)
    merges = []
    for words in by_meaning.values():
        values = {nearest[k] for k in words} - {UNSEEN}
        for value in sorted(values):
            group = [k for k in words if nearest[k] == value]
            first = cells.words[group[0]]
            is_renamed = column.kind != "number" and value_of_word[group[0]] == value
            if len(group) > 1 or (is_renamed and first != column.values[value]):
                merges.append((group, column.values[value] if is_renamed else first))
        if len(values) > 1:
            yield f"kept {_tally(cells, words, None)} apart"
    limit = MAX_LISTED_WORDS if column.kind == "number" else len(merges)
    for group, target in merges[:limit]:
        yield f"merged {_tally(cells, group, None)} into {target!r}"
    if merges[limit:]:
        count = cells.counts[[k for group, _ in merges[limit:] for k in group]].sum()
        yield f"merged the spellings of {len(merges) - limit:,} more numbers, in {count:,} cells"
    if words := np.flatnonzero(nearest[:-1] >= len(column.numbers)).tolist():
        yield (
            f"among its numbers, {_tally(cells, words, None)} is a value of its own; if it marks"
            f" a hole, name it with {table.missing_option('WORD')}"
        )
    if unseen := np.flatnonzero(nearest[:-1] == UNSEEN).tolist():
        count = cells.counts[unseen].sum()
        yield f"{count:,} cells are no evidence, and stay as typed: {_tally(cells, unseen)}"
    if column.kind == "category" and (rare_count := column.bins.count(max(column.bins))) > 1:
        count = np.sum(column.counts, where=np.equal(column.bins, max(column.bins)))
        yield f"its {rare_count:,} rarest categories, in {count:,} cells, are learned as one"


def _tally(cells: Words, words: Sequence[int], limit: int | None = MAX_LISTED_WORDS) -> str:
    counts = cells.counts
    entries = [f"{cells.words[k][:40]!r} ({counts[k]:,})" for k in words[:limit]]
    unlisted = len(words) - len(entries)
    return ", ".join(entries) + (f" and {unlisted:,} more" if unlisted else "")


def align_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    rows = [[" ".join(row[0].split())[:40], *row[1:]] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [f"  {'  '.join(map(str.ljust, row, widths))}".rstrip() for row in rows]
