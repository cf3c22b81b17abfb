"""The lines of a problem's file, and their entries `i j weight`."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from bmjax import graphs

MAX_WEIGHT = 1e25  # Sums of weights must stay finite in float32.
_COMMENT = re.compile(r"#|%|//|^\s*c(\s|$)")
_is_number = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?", re.I).fullmatch


class Line(NamedTuple):
    number: int
    words: list[str]


class FormatError(ValueError):
    """A fault of a file, or of one `line`. `read` writes the file's name before the message."""

    def __init__(self, fault: str, line: int | None = None) -> None:
        super().__init__(f" {fault}" if line is None else f", line {line}: {fault}")


def require_format(format: str | None, name: str, *allowed: str) -> None:
    if format not in (None, *allowed):
        raise FormatError(f"is {name}, which can be read as {' or '.join(allowed)}, not {format}")


def split(text: str) -> Iterator[Line]:
    """Each line's number and words. Commas separate words, unless something else does."""
    for number, line in enumerate(text.splitlines(), 1):
        words = line.split()
        # Most lines are plain entries, and are spared the slow patterns.
        if len(words) != 3 or not (words[0] + words[1]).isdecimal() or not _is_number(words[2]):
            line = _COMMENT.split(line, maxsplit=1)[0].replace('"', "").strip(" \t,;")
            words = list(filter(None, re.split(r"\s*,\s+|\s+,\s*|[\s;|]+", line)))
            if line and len(words) < 3 and ";" not in line:
                words = re.split(r"\s*,\s*|\s+", line)
        if words:
            yield Line(number, words)


def is_data(words: list[str]) -> bool:
    """Whether a line is neither a title nor a header. A mistyped entry counts, to be refused."""
    numbers = [bool(_is_number(word)) for word in words]
    return numbers[0] or (len(words) == 3 and numbers[2] and (numbers[1] or len(words[0]) == 1))


def parse_integer(line: int, word: str, name: str = "a count") -> int:
    is_whole = re.fullmatch(r"[-+]?\d{1,18}(\.\d*)?(e\+?\d\d?)?", word) and not float(word) % 1
    if not is_whole or (name == "a count" and word[0] == "-"):
        raise FormatError(f"{name} must be a whole number, got {word[:30]!r}", line)
    return int(float(word))


def with_unit_weights(lines: Iterable[Line]) -> Iterator[Line]:
    """An edge that has no weight gets a weight of 1."""
    return (Line(number, [*words, "1"] if len(words) == 2 else words) for number, words in lines)


def parse_entries(
    lines: Iterable[Line], first_node: int = 0, last_node: int = graphs.MAX_UNITS - 1
) -> tuple[np.ndarray, list[str]]:
    """The pairs of nodes, as the file numbers them, and the weights as decimal strings."""
    ends, values = [], []
    for number, words in lines:
        if len(words) != 3:
            text = " ".join(words)
            raise FormatError(f"expected two nodes and a weight, got {text[:40]!r}", number)
        for word in words[:2]:
            is_plain = word.isdecimal() and len(word) < 18
            node = int(word) if is_plain else parse_integer(number, word, "a node")
            if not first_node <= node <= last_node:
                raise FormatError(f"node {node} is outside {first_node} to {last_node}", number)
            ends.append(node)
        values.append(parse_weight(number, words[2]))
    return np.array(ends, np.int32).reshape(-1, 2), values


def parse_weight(line: int, word: str) -> str:
    """The weight as a decimal string with all its digits. A comma may stand for the point."""
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", word):
        raise FormatError(f"the comma in {word} may mark decimals or thousands", line)
    try:
        value = float(decimal := word.replace(",", "."))
    except ValueError:
        raise FormatError(f"the weight {word[:30]!r} is not a number", line) from None
    if not abs(value) <= MAX_WEIGHT:
        fault = f"is not finite, or is past the limit of {MAX_WEIGHT:g}"
        raise FormatError(f"the weight {word[:30]} {fault}", line)
    if not value and re.match(r"[^eE]*[1-9]", word):
        raise FormatError(f"the weight {word[:30]} is too near 0 for float64", line)
    return decimal if value else "0"


def parse_counts(line: int, words: list[str]) -> list[int]:
    """The count of variables, and then any counts of entries."""
    size, *others = (parse_integer(line, word) for word in words)
    try:
        graphs.check_size(size, sum(others))
    except ValueError as error:
        raise FormatError(str(error), line) from None
    if not size:
        raise FormatError("the problem has no variables", line)
    return [size, *others]


def parse_exactly(
    lines: Iterator[Line], start: int, size: int, count: int, first_node: int = 1
) -> tuple[np.ndarray, list[str]]:
    """The pairs, from 0, and the values of exactly `count` entries, announced on line `start`."""
    nodes = first_node, first_node + size - 1
    pairs, values = parse_entries(islice(lines, count), *nodes)
    surplus = list(lines)
    if (total := len(values) + len(parse_entries(surplus, *nodes)[1])) != count:
        where = f"; the first too many is on line {surplus[0].number}" if surplus else ""
        raise FormatError(f"it announces {count:,} entries, but {total:,} follow{where}", start)
    return pairs - first_node, values
