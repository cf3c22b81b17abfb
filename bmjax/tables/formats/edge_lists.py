"""A graph as a table with an edge in each row, as NetworkX and pandas write one."""

import re
from collections import Counter

from bmjax.io.atomic import PathLike
from bmjax.tables.cells.words import fold_text
from bmjax.tables.formats import reading
from bmjax.tables.formats.lines import Hints

Label = int | str
# These name the column of an edge's end. Above labels that are words, only they show a header.
_END = re.compile(r"source|target|from|to|src|dst|(node|qubit|unit|spin|vertex)[ _]?[12abijuv]")
_WHOLE_NUMBER = re.compile(r"0|-?[1-9]\d*")


def label(word: str) -> Label:
    """A node's label: a whole number if it is written as one, and otherwise the text."""
    word = word.strip()
    return int(word) if _WHOLE_NUMBER.fullmatch(word) else word


def read(path: PathLike) -> list[tuple[Label, Label]]:
    """The ends of each edge: the two columns that a header names so, or else the first two.

    Other columns, such as weights, are unused.
    """
    table = reading.parse(path, reading.Options(header=False), Hints(), limited=False)
    columns = [list(map(label, cells.typed)) for cells in table.cells]
    counts = Counter(cell for column in columns for cell in column)
    may_be_header = all(column[0] == "" or counts[column[0]] == 1 for column in columns)
    named = [c for c in columns if may_be_header and _END.fullmatch(fold_text(str(c[0])))]
    has_index = len(columns) > 2 and columns[0][0] == ""  # pandas leaves its index unnamed.
    if len(ends := named or columns[has_index:][:2]) != 2:
        raise ValueError(
            f"{path} must have two columns with the two ends of an edge, such as source and target"
        )
    edges = list(zip(*ends, strict=True))
    are_numbers = [isinstance(end, int) for edge in edges for end in edge]
    has_words_above_numbers = len(edges) > 1 and not any(are_numbers[:2]) and all(are_numbers[2:])
    start = int(bool(named) or has_index or has_words_above_numbers)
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
