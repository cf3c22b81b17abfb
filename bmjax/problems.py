"""Max-cut, QUBO and Ising problems, from the files that they are published in."""

import decimal
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain
from pathlib import Path

import numpy as np

from bmjax import graphs
from bmjax.io import files
from bmjax.io.atomic import PathLike
from bmjax.machine import Machine

__all__ = ["Problem", "read"]

FORMATS = {
    "maxcut": "a max-cut graph (Gset)",
    "qubo": "a QUBO (Biq Mac)",
    "binary": "a model of 0/1 variables (dimod COO)",
    "spin": "a model of ±1 spins (dimod COO)",
}
NAMES = {"maxcut": r"\.mc(\.|$)", "qubo": r"\.sparse$|\.qubo$|^bqp|^gka"}
LARGEST_WEIGHT = 1e25  # sums of weights must stay finite in float32
_COMMENT = re.compile(r"#|%|//|^\s*c(\s|$)")
_VARTYPE = re.compile(r"^[ \t]*#.*?vartype[ \t]*[:=][ \t]*(\w+)", re.I | re.M)
_NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?", re.I)
# Other formats, by a line that only they have. Most would pass for entries under a title.
_FOREIGN = {
    r"%%?MatrixMarket\b": "a Matrix Market file",
    r"p[ \t]+w?cnf[ \t]+\d": "a DIMACS satisfiability problem",
    r"p[ \t]+(?!qubo\b)[a-z_-]+[ \t]+\d+[ \t]+\d+[ \t\r]*$": "a DIMACS graph",
    r"subject[ \t]+to[ \t\r]*$": "an LP file",
    r"ENDATA\b": "an MPS file",
    r"(NODE_COORD|EDGE_WEIGHT)_SECTION\b": "a TSPLIB file",
    r"\*vertices[ \t]+\d": "a Pajek network",
}
_QBSOLV = r"p[ \t]+qubo\b"
_Line = tuple[int, list[str]]


@dataclass(frozen=True)
class Problem:
    """A file's entries, with its variables numbered from 0.

    Attributes:
        format: "maxcut", "qubo", "binary" or "spin".
        variables: How many there are, those in no entry included.
        pairs: (entries, 2).
        values: Each entry's number, as it is written.
    """

    format: str
    variables: int
    pairs: np.ndarray
    values: list[str]

    def machine(self) -> Machine:
        """The machine whose energy is the objective, or for max-cut minus the cut."""
        values, own = np.array(self.values, float), self.pairs[:, 0] == self.pairs[:, 1]
        linear = np.bincount(self.pairs[own, 0], values[own], self.variables)
        pairs, values = self.pairs[~own], values[~own]
        if self.format == "spin":
            return graphs.from_spin_edges(pairs, -values, -linear)
        if self.format == "maxcut":
            degrees = np.bincount(pairs.ravel(), np.repeat(values, 2), self.variables)
            return graphs.from_edges(pairs, -2 * values, degrees)
        return graphs.from_edges(pairs, (-2 if self.format == "qubo" else -1) * values, -linear)

    @property
    def rounded(self) -> bool:
        """Whether it has whole weights that float32 cannot tell from their neighbours."""
        return any(
            len(v) > 7 and v.lstrip("+-").isdecimal() and int(v) != float(np.float32(v))
            for v in self.values
        )

    def assignment(self, state: np.ndarray) -> np.ndarray:
        """A state of the machine in the file's own values."""
        return 2 * np.asarray(state, int) - 1 if self.format == "spin" else np.asarray(state, int)

    def objective(self, state: np.ndarray) -> Decimal:
        """The cut or the energy, with no rounding."""
        first, second = self.assignment(state)[self.pairs.T]
        own = self.pairs[:, 0] == self.pairs[:, 1]
        if self.format == "maxcut":
            counts = (first != second).astype(int)
        else:
            counts = np.where(own, first, first * second * (2 if self.format == "qubo" else 1))
        with decimal.localcontext(prec=1000):
            terms = zip(self.values, counts.tolist(), strict=True)
            return sum((Decimal(value) * count for value, count in terms if count), Decimal(0))


def read(path: PathLike, format: str | None = None) -> Problem:
    """Read a problem. `format` is needed only where the file does not tell.

    >>> np.savetxt("edge.txt", [[1, 2, 5]], "%d", header="2 1", comments="")
    >>> bmjax.problems.read("edge.txt").objective([0, 1])
    Decimal('5')
    """
    if format not in (None, *FORMATS):
        raise ValueError(f"format must be one of {', '.join(FORMATS)}; got {format!r}")
    text = files.decoded(path, files.read_bytes(path))[0]
    _refuse_foreign(path, text, format)
    lines = _lines(text)
    start = next((line for line in lines if _is_data(line[1])), None)
    if start is None:
        raise ValueError(f"{path} is empty: it has no line of numbers")
    counted = len(start[1]) == 2 and format not in ("binary", "spin") and not _VARTYPE.search(text)
    if not counted and format in ("maxcut", "qubo"):
        raise ValueError(f"{path}, line {start[0]}: expected the counts of variables and entries")
    if not counted:
        format = _vartype(path, text, format, start)
        pairs, values, _ = _entries(path, chain([start], lines), 0, graphs.MOST_UNITS - 1)
        return Problem(format, int(pairs.max()) + 1, pairs, values)
    size, count = (_whole(path, start[0], word, "a count") for word in start[1])
    try:
        graphs.check_size(size, count)
    except ValueError as error:
        raise ValueError(f"{path}, line {start[0]}: {error}") from None
    if not size:
        raise ValueError(f"{path}, line {start[0]}: the problem has no variables")
    pairs, values, numbers = _entries(path, lines, 1, size)
    if len(pairs) != count:
        raise ValueError(
            f"{path}, line {start[0]}: it announces {count:,} entries, but {len(pairs):,} follow"
            + (f"; the first too many is on line {numbers[count]}" if len(pairs) > count else "")
        )
    return Problem(format or _counted_format(path, pairs), size, pairs - 1, values)


def _refuse_foreign(path: PathLike, text: str, format: str | None) -> None:
    signs = "|".join(f"({sign})" for sign in (*_FOREIGN, _QBSOLV))
    found = re.search(rf"^[ \t]*(?=[^\d\s])(?:{signs})", text, re.I | re.M)
    if not found:
        return
    for sign, name in _FOREIGN.items():
        if re.match(sign, found[0].lstrip(), re.I):
            raise ValueError(
                f"{path} is {name}, which bmjax does not read: convert it to one of these:"
                f" {'; '.join(FORMATS.values())}"
            )
    if format != "binary" and not _VARTYPE.search(text):
        raise ValueError(
            f"{path} is a QUBO in qbsolv's format, whose entries are those of 0/1 variables"
            " numbered from 0: give --format binary"
        )


def _lines(text: str) -> Iterator[_Line]:
    """The words of each line that has any. Commas separate, unless something else does."""
    for number, line in enumerate(text.splitlines(), 1):
        words = line.split()
        if len(words) != 3 or not (words[0] + words[1]).isdecimal() or not _is_number(words[2]):
            line = _COMMENT.split(line, maxsplit=1)[0].replace('"', "").strip(" \t,;")
            words = list(filter(None, re.split(r"\s*,\s+|\s+,\s*|[\s;|]+", line)))
            words = (
                re.split(r"\s*,\s*|\s+", line)
                if line and len(words) < 3 and ";" not in line
                else words
            )
        if words:
            yield number, words


def _is_data(words: list[str]) -> bool:
    """Unlike a title or a header. A mistyped entry is data, and is then refused."""
    numbers = list(map(_is_number, words))
    return numbers[0] or (len(words) == 3 and numbers[2] and (numbers[1] or len(words[0]) == 1))


def _is_number(word: str) -> bool:
    return bool(_NUMBER.fullmatch(word))


def _whole(path: PathLike, line: int, word: str, name: str) -> int:
    if (
        not re.fullmatch(r"[-+]?\d{1,18}(\.\d*)?(e\+?\d\d?)?", word)
        or float(word) % 1
        or (name == "a count" and word[0] == "-")
    ):
        raise ValueError(f"{path}, line {line}: {name} must be a whole number, got {word[:30]!r}")
    return int(float(word))


def _entries(
    path: PathLike, lines: Iterator[_Line], least: int, most: int
) -> tuple[np.ndarray, list[str], list[int]]:
    ends, values, numbers = [], [], []
    for number, words in lines:
        if len(words) != 3:
            raise ValueError(
                f"{path}, line {number}: expected two nodes and a weight, got"
                f" {' '.join(words)[:40]!r}"
            )
        for word in words[:2]:
            short = word.isdecimal() and len(word) < 18
            node = int(word) if short else _whole(path, number, word, "a node")
            if not least <= node <= most:
                raise ValueError(f"{path}, line {number}: node {node} is outside {least} to {most}")
            ends.append(node)
        values.append(_weight(path, number, words[2]))
        numbers.append(number)
    return np.array(ends, np.int32).reshape(-1, 2), values, numbers


def _weight(path: PathLike, line: int, word: str) -> str:
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", word):
        raise ValueError(f"{path}, line {line}: the comma in {word} may mark decimals or thousands")
    try:
        value = float(spelled := word.replace(",", "."))
    except ValueError:
        raise ValueError(f"{path}, line {line}: the weight {word[:30]!r} is not a number") from None
    if not abs(value) <= LARGEST_WEIGHT:
        raise ValueError(
            f"{path}, line {line}: the weight {word[:30]} is not finite, or is past the limit of"
            f" {LARGEST_WEIGHT:g}"
        )
    return spelled if value else "0"


def _vartype(path: PathLike, text: str, given: str | None, start: _Line) -> str:
    header = _VARTYPE.search(text)
    stated = header[1].lower() if header else given
    if header and stated not in ("binary", "spin"):
        raise ValueError(f"{path} says that its vartype is {header[1]}: it must be BINARY or SPIN")
    if stated is None:
        line, words = start
        unknown = f"{path} has neither a line of two counts nor a vartype, so its format is unknown"
        following = sum(number > line for number, _ in _lines(text))
        if len(words) != 3 or (words[0] != "0" and str(following) in words[1:]):
            raise ValueError(
                f"{unknown}. If line {line} gives sizes, make it the counts of variables and"
                " entries; if it is an entry of dimod's, put '# vartype=BINARY' or SPIN above it"
            )
        raise ValueError(
            f"{unknown}. For a graph, add a first line with the counts of nodes and edges. For"
            " dimod's lines of 'i j bias', give --format binary or --format spin"
        )
    if given not in (None, stated):
        raise ValueError(f"{path} says that its vartype is {stated}, not {given}")
    return stated


def _counted_format(path: PathLike, pairs: np.ndarray) -> str:
    """The two formats share a layout. Only a diagonal and the usual names tell them apart."""
    name = Path(path).name.lower().removesuffix(".gz")
    named = next((format for format, pattern in NAMES.items() if re.search(pattern, name)), None)
    diagonal = (pairs[:, 0] == pairs[:, 1]).any()
    if named == ("maxcut" if diagonal else "qubo"):
        raise ValueError(
            f"{path} is named like {FORMATS[named]}, but has {'' if diagonal else 'no '}diagonal"
            " entries: give --format maxcut or --format qubo"
        )
    return "qubo" if diagonal else "maxcut"
