"""What every format of file has in common: lines of cells, some of which can be filled."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

MOST_ROWS, MOST_COLUMNS, MOST_CELLS = 2_000_000, 2000, 30_000_000

Fills = Mapping[int, Mapping[int, str]]  # by line, then by column


@dataclass(frozen=True)
class Sheet:
    """Every line of a file as cells of text, titles and blank lines too.

    Attributes:
        format: "text", "arff" or "xlsx".
        filled: The file's bytes with these cells changed, and all else as it was.
        about: How it was read, for the user.
        names: The columns' names, where the format declares them. All lines are then data.
        declared: The values that a column is declared to take, by its position.
        locked: The cells (line, column) that must stay, though they may look unknown.
    """

    format: str
    records: list[list[str]]
    filled: Callable[[Fills], bytes]
    about: str
    separator: str = ","
    names: list[str] | None = None
    declared: dict[int, frozenset[str]] = field(default_factory=dict)
    locked: frozenset[tuple[int, int]] = frozenset()


def check_size(path: str, rows: int, columns: int) -> None:
    limits = ("rows", rows, MOST_ROWS), ("columns", columns, MOST_COLUMNS)
    for name, count, limit in (*limits, ("cells", rows * columns, MOST_CELLS)):
        if count > limit:
            raise ValueError(f"{path} has {count:,} {name}; the limit is {limit:,}")


def spliced(line: str, spans: list[tuple[int, int]], cells: Mapping[int, str]) -> str:
    """`line`, with some of the `spans` of its cells replaced."""
    for column in sorted(cells, reverse=True):
        start, stop = spans[column]
        line = line[:start] + cells[column] + line[stop:]
    return line


def encoded(text: str, encoding: str) -> bytes:
    try:
        return text.encode(encoding)
    except UnicodeEncodeError as error:
        raise ValueError(
            f"{text[error.start : error.end]!r} cannot be written in the table's encoding,"
            f" {encoding}: save the table as UTF-8"
        ) from None
