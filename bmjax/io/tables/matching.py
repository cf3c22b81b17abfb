"""Finding the columns that the user names, and those that a model knows, in a table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bmjax.io.atomic import PathLike

from . import kinds, reading, sheets
from .columns import UNSEEN, Column
from .encoding import Encoding
from .lines import Hints
from .reading import Options, Table
from .words import UNKNOWN, Words, folded

Warn = Callable[[str], None]


def position(labels: Sequence[str], name: str) -> int:
    """Of the column with that name, or else with that number from 1."""
    found = [k for k, label in enumerate(labels) if label == name] or [
        k for k, label in enumerate(labels) if folded(label) == folded(name)
    ]
    if len(found) > 1:
        raise ValueError(f"{len(found)} columns are named {name!r}: give its number")
    if not found and not (name.isdecimal() and 1 <= int(name) <= len(labels)):
        raise ValueError(f"there is no column {name!r} among {listed(labels, 12)}")
    return found[0] if found else int(name) - 1


def choices(labels: Sequence[str], types: Mapping[str, str]) -> dict[int, str]:
    for name, kind in types.items():
        if str(kind).lower() not in kinds.CHOICES:
            raise ValueError(
                f"the type of {name!r} must be one of {', '.join(kinds.CHOICES)}; got {kind!r}"
            )
    return {position(labels, name): kind.lower() for name, kind in types.items()}


def encoded(
    table: Table,
    options: Options,
    types: Mapping[str, str],
    inputs: Iterable[str] = (),
    bins: int | None = None,
) -> Encoding:
    sheets.check_size(table.path, len(table.rows), len(table.cells))
    declared = dict.fromkeys(table.sheet.declared, kinds.NOMINAL)
    declared |= dict.fromkeys(table.sheet.numeric, kinds.NO_CODES)
    given = {position(table.labels, name) for name in inputs}
    unnamed = (k for k, name in enumerate(table.names or ()) if not name)
    notes = {k: "keep" for k in unnamed if table.cells[k].counts.sum() < len(table.rows) / 5}
    chosen = declared | notes | choices(table.labels, types)
    encoding = Encoding.of(table.cells, table.labels if table.names else None, chosen, given, bins)
    for column in (encoding.columns[number] for number in sorted(given)):
        if not column.size:
            raise ValueError(f"the input {column.name!r} was read as {column.kind}: give its type")
    if given and len(encoding.units) == encoding.inputs:
        raise ValueError("the inputs leave no column to predict")
    return replace(encoding, missing=options.missing)


def read(
    path: PathLike, encoding: Encoding, options: Options, warn: Warn, *, inputs: bool = False
) -> tuple[Table, list[Words], dict[int, int]]:
    """The table, the cells of each of the model's columns, and where in the table those are.

    With `inputs`, the table needs no other columns.
    """
    columns = encoding.columns
    names = {folded(column.name) for column in columns if encoding.named}
    values = {folded(value) for c in columns if c.kind != "number" for value in c.values}
    options = replace(options, missing=encoding.missing) if options.missing is None else options
    wanted = [n for n, column in enumerate(columns) if column.size and column.input >= inputs]
    table = reading.parsed(
        path, options, Hints(len(wanted) if inputs else len(columns), names, values)
    )
    if encoding.named and table.names:
        places = _by_name(table, columns, wanted, warn)
    elif len(table.cells) in (len(wanted), len(columns)):
        whole = len(table.cells) == len(columns)
        places = {number: number if whole else k for k, number in enumerate(wanted)}
    else:
        raise ValueError(
            f"{path} has {len(table.cells)} columns, but {len(wanted) if inputs else len(columns)}"
            " are expected, and without two headers they cannot be matched by name"
        )
    table = reading.interpreted(table, options, {k: columns[n].values for n, k in places.items()})
    absent = Words([], np.full(len(table.rows), UNKNOWN, np.int8))
    cells = [table.cells[places[n]] if n in places else absent for n in range(len(columns))]
    for number, place in places.items():
        rows = np.flatnonzero(columns[number].nearest(cells[number]) == UNSEEN)
        if rows.size and columns[number].size:
            words = [cells[number].words[k] for k in np.unique(cells[number].of_rows[rows])]
            warn(
                f"{table.where(rows[0], place)}: the model has not seen {listed(words, 3)}, so"
                f" {len(rows)} such cells are no evidence, and stay as typed"
            )
    return table, cells, places


def _by_name(
    table: Table, columns: Sequence[Column], wanted: list[int], warn: Warn
) -> dict[int, int]:
    """Columns that share a name are matched in order."""
    theirs, ours = _keys(table.labels), _keys([column.name for column in columns])
    places = {number: theirs.index(ours[number]) for number in wanted if ours[number] in theirs}
    absent = [columns[number].name for number in wanted if number not in places]
    if not places:
        raise ValueError(f"{table.path} has none of the model's columns: {listed(absent, 5)}")
    if absent:
        warn(f"{table.path} lacks {listed(absent, 5)}, which the model takes as unknown")
    return places


def _keys(names: Sequence[str]) -> list[tuple[str, int]]:
    keys = [folded(name) for name in names]
    return [(key, keys[:k].count(key)) for k, key in enumerate(keys)]


def listed(words: Sequence[str], most: int) -> str:
    more = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(repr(word[:40]) for word in words[:most]) + more
