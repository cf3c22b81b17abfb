"""What every format of file has in common: lines of cells, some of which can be filled."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

MOST_ROWS, MOST_COLUMNS, MOST_CELLS = 2_000_000, 2000, 30_000_000
MOST_REMARKS = 100_000  # lines that are no rows

Fills = Mapping[int, Mapping[int, str]]  # by line, then by column
Place = tuple[int, int]  # a line and a column


@dataclass(frozen=True)
class Sheet:
    """Every line of a file as cells of text, titles and blank lines too.

    Attributes:
        format: "text", "arff", "xlsx", or "npy", which has no records.
        filled: The file's bytes with these cells changed, and all else as it was.
        about: How it was read, for the user.
        names: The columns' names, where the format declares them. All lines are then data.
        declared: The values that a column is declared to take, by its position.
        locked: The cells that must stay, though they may look unknown.
        formulas: The cells that hold a formula's result.
        stale: Those of them that depend on the given cells.
        shown: A cell's word as its reader sees it, where that takes a number format.
    """

    format: str
    records: list[list[str]]
    filled: Callable[[Fills], bytes]
    about: str
    separator: str = ","
    names: list[str] | None = None
    declared: dict[int, frozenset[str]] = field(default_factory=dict)
    locked: frozenset[Place] = frozenset()
    formulas: frozenset[Place] = frozenset()
    stale: Callable[[Collection[Place]], set[Place]] = lambda changed: set()
    shown: Callable[[int, int, str], str] = lambda line, column, word: word


def check_size(path: str, rows: int, columns: int, about: str = "") -> None:
    limits = ("rows", rows, MOST_ROWS), ("columns", columns, MOST_COLUMNS)
    for name, count, limit in (*limits, ("cells", rows * columns, MOST_CELLS)):
        if count > limit:
            raise ValueError(f"{path} has {about}{count:,} {name}; the limit is {limit:,}")


def check_text(path: str, text: str) -> None:
    """Refuse what is far past the limits from counts alone, before it is cut into lines."""
    check_size(path, max(text.count("\n"), text.count("\r")) - MOST_REMARKS, 0, "over ")
    if (cells := max(map(text.count, ",;\t|"))) > 2 * MOST_CELLS:
        raise ValueError(f"{path} has some {cells:,} cells; the limit is {MOST_CELLS:,}")


def spliced(line: str, spans: list[tuple[int, int]], cells: Mapping[int, str]) -> str:
    """`line`, with some of the `spans` of its cells replaced."""
    for column in sorted(cells, reverse=True):
        start, stop = spans[column]
        line = line[:start] + cells[column] + line[stop:]
    return line
