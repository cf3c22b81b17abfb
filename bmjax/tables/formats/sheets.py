"""What every format of file has in common: lines of cells, some of which can be filled."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

# These limits bound the memory that a file can take as Python strings.
MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 2_000_000, 2000, 30_000_000
MAX_BINARY_ROWS, MAX_BINARY_COLUMNS = 20_000_000, 1_000_000  # Either takes 500 bytes or more.
MAX_REMARK_LINES = 100_000  # A file may have this many lines that are not rows.

Fills = Mapping[int, Mapping[int, str]]  # The new words, by line and then by column.
Place = tuple[int, int]  # A line and a column, counted from 0.


@dataclass(frozen=True)
class Sheet:
    """Every line of a file as cells of text, titles and blank lines too."""

    format: str  # "text", "arff", "xlsx", or "npy".
    records: list[list[str]]  # For each line, its cells. An array may have none.
    fill: Callable[[Fills], bytes]  # The file with some cells changed, and all else as it was.
    about: str  # How the file was read, in words for the user.
    separator: str = ","
    names: list[str] | None = None  # The columns', if declared. All lines are then data.
    types: Sequence[str] = ()  # If declared: "numeric", "nominal", "string" or "date".
    locked: frozenset[Place] = frozenset()  # These cells must stay, though they may look unknown.
    # From changed cells, it gives those whose formulas' results may depend on them.
    stale: Callable[[Collection[Place]], set[Place]] = lambda changed: set()
    # It gives a word in the number format of a cell.
    display: Callable[[int, int, str], str] = lambda line, column, word: word

    @property
    def numeric(self) -> list[int]:
        """The columns that are declared to be numbers."""
        return [column for column, kind in enumerate(self.types) if kind == "numeric"]


def check_size(path: str, rows: int, columns: int, about: str = "") -> None:
    _check_limit(path, rows, "rows", MAX_ROWS, about)
    _check_limit(path, columns, "columns", MAX_COLUMNS, about)
    _check_limit(path, rows * columns, "cells", MAX_CELLS, about)


def check_binary_size(path: str, lines: int = 0, columns: int = 0) -> None:
    """Check the limits that hold even for zeros and ones."""
    _check_limit(path, lines, "lines", MAX_BINARY_ROWS)
    _check_limit(path, columns, "columns", MAX_BINARY_COLUMNS)


def _check_limit(path: str, count: int, noun: str, limit: int, about: str = "") -> None:
    if count > limit:
        raise ValueError(f"{path} has {about}{count:,} {noun}; the limit is {limit:,}")


def check_text(path: str, text: str, columns: int = 0) -> None:
    """Refuse what is far past the limits from a count of its lines, before it is cut into them."""
    lines = max(text.count("\n"), text.count("\r"))
    check_size(path, max(0, lines - MAX_REMARK_LINES), columns, "at least ")


def splice(line: str, spans: list[tuple[int, int]], cells: Mapping[int, str]) -> str:
    """`line` with new words in `cells`, by column. `spans` says where its cells start and stop."""
    for column in sorted(cells, reverse=True):
        start, stop = spans[column]
        line = line[:start] + cells[column] + line[stop:]
    return line
