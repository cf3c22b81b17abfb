"""A graph as a table with an edge in each row, as NetworkX and pandas write one."""

import re
from collections import Counter

from bmjax.io.atomic import PathLike
from bmjax.tables.cells.words import fold_text
from bmjax.tables.formats import reading
from bmjax.tables.formats.lines import Hints

Label = int | str
# Beside labels that are words, only these show that the first row is a header.
_NAME_OF_AN_END = re.compile(
    r"source|target|from|to|src|dst|first|second|(node|qubit|unit|spin|vertex)[ _]?[12abijuv]"
)
_WHOLE_NUMBER = re.compile(r"0|-?[1-9]\d*")


def label(word: str) -> Label:
    """A node's label: a whole number if it is written as one, and otherwise the text."""
    word = word.strip()
    return int(word) if _WHOLE_NUMBER.fullmatch(word) else word


def read(path: PathLike) -> list[tuple[Label, Label]]:
    """The ends of each edge, from the first two columns. Further ones, such as weights, are unused.

    There may be a header. A column that it leaves unnamed is an index, and does not count.
    """
    table = reading.parse(path, reading.Options(header=False), Hints(), limited=False)
    columns = [cells.typed.tolist() for cells in table.cells]
    has_index = len(columns) > 2 and not columns[0][0]
    ends = columns[has_index:][:2]
    if len(ends) < 2:
        raise ValueError(f"{path} must have the two ends of an edge in each row")
    edges = [(label(first), label(second)) for first, second in zip(*ends, strict=True)]
    start = int(has_index or _has_header(edges))
    for line, (first, second) in zip(table.rows[start:], edges[start:], strict=True):
        if not (_is_whole(str(first)) and _is_whole(str(second))):
            raise ValueError(
                f"{path}: row {line + 1} must start with two labels; quote those that hold a space"
                " or a comma, and write NetworkX's edges with data=False"
            )
        if first == second:
            raise ValueError(f"{path}: row {line + 1} joins the node {first!r} to itself")
    if not edges[start:]:
        raise ValueError(f"{path} has no edge")
    return edges[start:]


def _is_whole(word: str) -> bool:
    """Whether it can be a label: it is not blank, nor a piece of a tuple or of a dictionary."""
    return bool(word) and all(word.count(left) == word.count(right) for left, right in ("()", "{}"))


def _has_header(edges: list[tuple[Label, Label]]) -> bool:
    """Whether the first row's words stand nowhere else, and are names or stand above numbers."""
    counts = Counter(end for edge in edges for end in edge)
    if any(isinstance(end, int) or counts[end] > 1 for end in edges[0]):
        return False
    are_names = all(_NAME_OF_AN_END.fullmatch(fold_text(str(end))) for end in edges[0])
    are_numbers = [isinstance(end, int) for edge in edges[1:] for end in edge]
    return are_names or (bool(are_numbers) and all(are_numbers))
