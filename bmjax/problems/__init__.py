"""Max-cut, QUBO and Ising problems, from the files that they are published in."""

import re
from itertools import chain
from pathlib import Path

import numpy as np

from bmjax import checks, graphs
from bmjax.io import files
from bmjax.io.atomic import PathLike

from . import headed, lines
from .problem import Problem

__all__ = ["Problem", "read"]

FORMATS = {
    "maxcut": "a max-cut graph (Gset)",
    "qubo": "a QUBO (Biq Mac)",
    "binary": "a model of 0/1 variables (dimod COO)",
    "spin": "a model of ±1 spins (dimod COO)",
}
NAMES = {"maxcut": r"\.mc(\.|$)", "qubo": r"\.sparse$|\.qubo$|^bqp|^gka"}
_VARTYPE = re.compile(r"^[ \t]*#.*?vartype[ \t]*[:=][ \t]*(\w+)", re.I | re.M)
# Other formats, by a line that only they have. Most would pass for entries under a title.
_FOREIGN = {
    r"p[ \t]+w?cnf[ \t]+\d": "a DIMACS satisfiability problem",
    r"p[ \t]+(?!qubo\b)[a-z_-]+[ \t]+\d+[ \t]+\d+[ \t\r]*$": "a DIMACS network",
    r"subject[ \t]+to[ \t\r]*$": "an LP file",
    r"ENDATA\b": "an MPS file",
    r"(NODE_COORD|EDGE_WEIGHT)_SECTION\b": "a TSPLIB file",
    r"\*vertices[ \t]+\d": "a Pajek network",
}


def read(path: PathLike, format: str | None = None, *, number: int = 1) -> Problem:
    """Read a problem. `format` is needed only where the file does not tell.

    An OR-Library file holds several, of which `number` chooses one.

    >>> np.savetxt("edge.txt", [[1, 2, 5]], "%d", header="2 1", comments="")
    >>> bmjax.problems.read("edge.txt").objective([0, 1])
    Decimal('5')
    """
    if format not in (None, *FORMATS):
        raise ValueError(f"format must be one of {', '.join(FORMATS)}; got {format!r}")
    text = files.decoded(path, files.read_bytes(path))[0].replace("\r\n", "\n").replace("\r", "\n")
    rest = lines.of_text(text)
    start = next((line for line in rest if lines.is_data(line[1])), None)
    several = start and len(start[1]) == 1
    if checks.count(number, "number") > 1 and not several:
        raise ValueError(f"{path} holds one problem, so there is no number {number}")
    if banner := headed.MATRIX_MARKET.match(text):
        return headed.matrix_market(path, text, format, banner[1])
    if headed.QBSOLV.search(text):
        return headed.qbsolv(path, text, format)
    if headed.DIMACS.search(text):
        return headed.dimacs(path, text, format)
    _refuse_foreign(path, text)
    if start is None:
        raise ValueError(f"{path} is empty: it has no line of numbers")
    if several:
        return headed.or_library(path, start, rest, format, number)
    counted = len(start[1]) == 2 and format not in ("binary", "spin") and not _VARTYPE.search(text)
    if not counted and format in ("maxcut", "qubo"):
        raise ValueError(f"{path}, line {start[0]}: expected the counts of variables and entries")
    if not counted:
        format = _vartype(path, text, format, start)
        pairs, values, _ = lines.entries(path, chain([start], rest), 0, graphs.MOST_UNITS - 1)
        return Problem(format, int(pairs.max()) + 1, pairs, values, source=FORMATS[format])
    size, count = lines.counts(path, *start)
    pairs, values = lines.counted(path, rest, start[0], size, count)
    format = format or _counted_format(path, pairs)
    return Problem(format, size, pairs, values, source=FORMATS[format])


def _refuse_foreign(path: PathLike, text: str) -> None:
    signs = "|".join(f"({sign})" for sign in _FOREIGN)
    found = re.search(rf"^[ \t]*(?=[^\d\s])(?:{signs})", text, re.I | re.M)
    for sign, name in _FOREIGN.items():
        if found and re.match(sign, found[0].lstrip(), re.I):
            raise ValueError(
                f"{path} is {name}, which bmjax does not read: convert it to one of these:"
                f" {'; '.join(FORMATS.values())}"
            )


def _vartype(path: PathLike, text: str, given: str | None, start: lines.Line) -> str:
    header = _VARTYPE.search(text)
    stated = header[1].lower() if header else given
    if header and stated not in ("binary", "spin"):
        raise ValueError(f"{path} says that its vartype is {header[1]}: it must be BINARY or SPIN")
    if stated is None:
        line, words = start
        unknown = f"{path} has neither a line of two counts nor a vartype, so its format is unknown"
        following = sum(number > line for number, _ in lines.of_text(text))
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
