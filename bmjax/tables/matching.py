"""Finding the columns that the user names, and those that a model knows, in a table."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bmjax.io.atomic import PathLike
from bmjax.machine.naming import positions, quote_words
from bmjax.tables.cells.labels import escape_formula
from bmjax.tables.cells.spellings import is_tick_box
from bmjax.tables.cells.words import UNKNOWN, Words, fold_text
from bmjax.tables.columns import BIT, UNSEEN, Bit
from bmjax.tables.encoding import Encoding, kinds
from bmjax.tables.formats import reading, sheets
from bmjax.tables.formats.lines import Hints
from bmjax.tables.formats.reading import Options, Table

Warn = Callable[[str], None]
# Up to this share of other cells are taken for typing errors in a table of zeros and ones.
MAX_STRAY_SHARE = 0.001


def position(labels: Sequence[str], name: str) -> int:
    """The index of the column with that name, or else with that number, counted from 1."""
    matches = [k for k, label in enumerate(labels) if label == name] or [
        k for k, label in enumerate(labels) if fold_text(label) == fold_text(name)
    ]
    if len(matches) > 1:
        raise ValueError(f"{len(matches)} columns are named {name!r}: give its number")
    if not matches and not (name.isdecimal() and 1 <= int(name) <= len(labels)):
        raise ValueError(f"there is no column {name!r} among {quote_words(labels, 12)}")
    return matches[0] if matches else int(name) - 1


def column_choices(labels: Sequence[str], types: Mapping[str, str]) -> dict[int, str]:
    """The user's `--type` choices, by the index of their column."""
    for name, kind in types.items():
        if str(kind).lower() not in kinds.CHOICES:
            raise ValueError(
                f"the type of {name!r} must be one of {', '.join(kinds.CHOICES)}; got {kind!r}"
            )
    return {position(labels, name): kind.lower() for name, kind in types.items()}


def infer_encoding(
    table: Table,
    options: Options,
    types: Mapping[str, str],
    inputs: Iterable[str] = (),
    bins: int | None = None,
) -> Encoding:
    """Infer a table's encoding. The user's `types` override what the file declares."""
    sheets.check_size(table.path, len(table.rows), len(table.cells))
    input_columns = {position(table.labels, name) for name in inputs}
    defaults = {k: _default_choice(table, k, k in input_columns) for k in range(len(table.cells))}
    column_types = {k: choice for k, choice in defaults.items() if choice}
    column_types |= column_choices(table.labels, types)
    names = table.labels if table.names else None
    encoding = Encoding.of(table.cells, names, column_types, input_columns, bins)
    for column in (encoding.columns[number] for number in sorted(input_columns)):
        if not column.size:
            raise ValueError(f"the input {column.name!r} was read as {column.kind}: give its type")
    if input_columns and len(encoding.units) == encoding.inputs:
        raise ValueError("the inputs leave no column to predict")
    return replace(encoding, missing=options.missing)


def _default_choice(table: Table, column: int, is_input: bool) -> str | None:
    """What the file says of a column's kind, or "keep" if the column gives nothing to learn."""
    cells, declared = table.cells[column], table.sheet.types[column] if table.sheet.types else None
    is_unnamed = table.names and not table.names[column]
    is_marginal_note = is_unnamed and cells.counts.sum() < len(table.rows) / 5
    if declared == "date" or is_marginal_note or (is_tick_box(cells) and not is_input):
        return "keep"
    if declared == "string":  # It is a category if its values repeat, and never a number.
        as_words = kinds.column(table.labels[column], cells, bins=1, unordered=True)
        return "category" if as_words.size else "keep"
    return {"nominal": kinds.NOMINAL, "numeric": kinds.NO_CODES}.get(declared or "")


def read(
    path: PathLike, encoding: Encoding, options: Options, warn: Warn, *, inputs: bool = False
) -> tuple[Table, list[Words], dict[int, int]]:
    """The table, the cells of each of the model's columns, and where in the table those are.

    With `inputs`, the table needs no other columns. A table of zeros and ones must have just the
    model's columns, and has hardly a limit on its size.
    """
    columns, is_strict = encoding.columns, encoding.is_identity
    wanted = [n for n in encoding.modelled if columns[n].input or not inputs]
    width = len(wanted) if inputs else len(columns)
    values = [v for c in columns if c.kind != "number" and not is_strict for v in c.values]
    hints = Hints(width, _folded_forms(encoding.names or ()), _folded_forms(values))
    options = replace(options, missing=encoding.missing) if options.missing is None else options
    table = reading.parse(path, options, hints, limited=not is_strict)
    table = _unescape_formulas(table, encoding)
    count, by_name = len(table.cells), encoding.named and table.names
    fits = count == width if is_strict else by_name or count in (len(wanted), len(columns))
    if not fits:
        reason = "" if is_strict else ", and without two headers they cannot be matched by name"
        raise ValueError(f"{path} has {count} columns, but {width} are expected{reason}")
    if by_name:
        table_columns = _match_by_name(table, encoding, wanted, warn)
    else:
        is_whole = count == len(columns)
        table_columns = {number: number if is_whole else k for k, number in enumerate(wanted)}
    known = {k: columns[number].values for number, k in table_columns.items()}
    table = reading.interpret(table, options, known)
    check(table, encoding, table_columns, warn)
    absent = Words([], np.full(len(table.rows), UNKNOWN, np.int8))
    cells = {number: table.cells[k] for number, k in table_columns.items()}
    return table, [cells.get(number, absent) for number in range(encoding.width)], table_columns


def check(
    table: Table, encoding: Encoding, table_columns: Mapping[int, int], warn: Warn, advice: str = ""
) -> None:
    """Warn of values that are new to the model. Zeros and ones allow none, nor an unknown input."""
    for number, k in table_columns.items():
        column, cells = encoding.columns[number], table.cells[k]
        if cells.sentinels:
            row = table.withheld[k][0]
            message = (
                f"{table.where(row, k)}: {cells.sentinels[0][0]} lies far outside the column's"
                f" range; if it marks a hole, name it with {table.missing_option()}"
                " (dataset.missing in training)"
            )
            if isinstance(column, Bit):
                raise ValueError(message)
            warn(f"{message}. Such cells are no evidence, and stay as typed")
        rows, words = column.unseen(cells)
        if words and encoding.is_identity:
            word = cells.typed[rows[0]]
            hint = "; convert ±1 spins to 0 and 1 first" if word in ("-1", "-1.0") else advice
            raise ValueError(
                f"{table.where(rows[0], k)} is {word[:40]!r}, which is not"
                + (" a number" if column.gaussian else f" 0 or 1{hint}")
            )
        if words:
            warn(
                f"{table.where(rows[0], k)}: the model has not seen {quote_words(words, 3)}, in"
                f" {len(rows)} of this column's cells"
            )
        if encoding.is_identity and column.input and UNKNOWN in cells.of_rows:
            raise ValueError(
                f"{table.where(cells.first_row(UNKNOWN), k)} is unknown, but this input-output"
                " machine needs all its inputs"
            )


def identity(table: Table, inputs: int = 0, advice: str = "") -> Encoding:
    """The encoding of a table that must be zeros and ones."""
    encoding = Encoding.identity(len(table.cells), table.names, inputs)
    check(table, encoding, {k: k for k in encoding.modelled}, warnings.warn, advice)
    return encoding


def is_binary(table: Table, inputs: int) -> bool:
    """Whether it is zeros and ones but for a few typing errors, and its inputs are all known."""
    strays = sum(cells.counts[BIT.value_indices(cells) == UNSEEN].sum() for cells in table.cells)
    strays += sum(count for cells in table.cells for _, count in cells.sentinels)
    has_few_strays = strays <= max(1, MAX_STRAY_SHARE * len(table.rows) * len(table.cells))
    are_ticks = all(is_tick_box(cells) for cells in table.cells)
    lacks_inputs = any(UNKNOWN in cells.of_rows for cells in table.cells[:inputs])
    return has_few_strays and not are_ticks and not lacks_inputs


def _folded_forms(words: Iterable[str]) -> set[str]:
    """The folded words, both as typed and as a new CSV escapes them."""
    return {fold_text(form) for word in words for form in (word, escape_formula(word))}


def _unescape_formulas(table: Table, encoding: Encoding) -> Table:
    """Drop the apostrophes that bmjax puts before the model's names and values in a new CSV."""
    known = {word for column in encoding.columns for word in (column.name, *column.values)}
    plain = {escaped: word for word in known if (escaped := escape_formula(word)) not in known}
    cells = [c._replace(words=[plain.get(word, word) for word in c.words]) for c in table.cells]
    return replace(table, cells=cells, names=table.names and [plain.get(n, n) for n in table.names])


def _match_by_name(
    table: Table, encoding: Encoding, wanted: list[int], warn: Warn
) -> dict[int, int]:
    """The table's column for each wanted one. Case counts only if it tells two names apart."""
    names = [column.name or str(n) for n, column in enumerate(encoding.columns, 1)]
    key = fold_text if len(set(map(fold_text, names))) == len(set(names)) else str
    table_columns = positions(map(key, names), map(key, table.labels))
    absent = [names[number] for number in wanted if number not in table_columns]
    if absent and encoding.is_identity:
        raise ValueError(
            f"{table.path} must have one column named {absent[0]!r}, as the training data had"
        )
    if len(absent) == len(wanted):
        raise ValueError(f"{table.path} has none of the model's columns: {quote_words(absent, 5)}")
    if absent:
        warn(f"{table.path} lacks {quote_words(absent, 5)}, which the model takes as unknown")
    return {number: table_columns[number] for number in wanted if number in table_columns}
