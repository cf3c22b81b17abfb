"""Tables of zeros and ones, for a machine that has a place for each column and no encoding."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bmjax.io import files
from bmjax.io.atomic import PathLike

from . import arrays, reading, writing
from .lines import Hints
from .reading import Options, Table
from .words import UNKNOWN, folded, spelled

STRAY, STRAY_SHARE = 2, 0.001


def read(
    path: PathLike,
    width: int | None = None,
    names: Sequence[str] | None = None,
    options: Options | None = None,
) -> tuple[Table, np.ndarray]:
    """The table, and its cells as 0, 1 or -1. With `width` it must have that many columns.

    If both `names` and the file's header are there, they must agree, and the columns are put in
    the order of `names`.
    """
    hints = Hints(width, {folded(name) for name in names or ()})
    table = reading.read(path, options, hints, limited=False)
    cells = checked(table, meanings(table))
    if width is not None and cells.shape[1] != width:
        raise ValueError(f"{path} has {cells.shape[1]} columns, but {width} are expected")
    if names is None or table.names is None:
        return table, cells
    wanted, found = ([folded(name) for name in each] for each in (names, table.names))
    if wanted == found:
        return table, cells
    for name, key in zip(names, wanted, strict=True):
        if found.count(key) != 1 or wanted.count(key) != 1:
            raise ValueError(
                f"{path} must have one column named {name!r}, as the training data had"
            )
    order = [found.index(name) for name in wanted]
    return _ordered(table, order), cells[:, order]


def meanings(table: Table) -> np.ndarray:
    """(rows, columns): 0, 1, `UNKNOWN` or `STRAY`."""
    return np.stack([c.mapped(map(_meaning, c.words)).astype(np.int8) for c in table.cells], 1)


def is_meant(cells: np.ndarray) -> bool:
    """Whether these `meanings` are zeros and ones, but for a few typing errors."""
    return int(np.count_nonzero(cells == STRAY)) <= max(1, STRAY_SHARE * cells.size)


def checked(table: Table, cells: np.ndarray, advice: str = "") -> np.ndarray:
    for row, column in np.argwhere(cells == STRAY)[:1]:
        word = table.cells[column].words[table.cells[column].of_rows[row]]
        hint = "; convert ±1 spins to 0 and 1 first" if word in ("-1", "-1.0") else advice
        raise ValueError(f"{table.where(row, column)} is {word[:40]!r}, which is not 0 or 1{hint}")
    return cells


def require_inputs(table: Table, cells: np.ndarray, inputs: int) -> None:
    for row, column in np.argwhere(cells[:, :inputs] == UNKNOWN)[:1]:
        raise ValueError(
            f"{table.where(row, column)} is unknown, but this input-output machine needs all its"
            " inputs"
        )


def new(path: PathLike, names: Sequence[str] | None, cells: np.ndarray) -> bytes:
    if files.suffix(path) == ".npy":
        return arrays.saved(cells)
    return writing.new(path, names, np.array(["0", "1"], object)[cells].tolist())


def filled(path: PathLike, table: Table, values: np.ndarray) -> bytes:
    """The table with its unknown cells from `values`: whole ones as their column spells them."""
    order = np.argsort(table.columns).tolist()
    table, values = _ordered(table, order), values[:, order]
    own_dtype = table.sheet.format == "npy" and values.dtype.kind == "i"
    if files.suffix(path) == ".npy" and not own_dtype:
        return arrays.saved(values)
    changes = {}
    for column, own in enumerate(table.cells):
        rows = table.holes(column)
        words = {_meaning(w): w for w in reversed(own.words) if values.dtype.kind == "i"}
        found = values[rows, column].tolist()
        changes[column] = rows, [words.get(v) or spelled(round(v, 4)) for v in found]
    return writing.filled(path, table, changes)


def _ordered(table: Table, order: list[int]) -> Table:
    return replace(
        table,
        cells=[table.cells[k] for k in order],
        names=table.names and [table.names[k] for k in order],
        columns=[table.columns[k] for k in order],
        withheld={new: table.withheld[k] for new, k in enumerate(order) if k in table.withheld},
    )


def _meaning(word: str) -> int:
    word = word.casefold()
    if word in ("false", "true"):
        return int(word == "true")
    try:
        number = float(word.replace(",", "."))
    except ValueError:
        return STRAY
    bits = re.match(r"0\d", word)  # with no separator between them
    return int(number) if number in (0, 1) and not bits else STRAY
