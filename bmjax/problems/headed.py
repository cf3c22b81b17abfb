"""The formats that a header gives away: qbsolv, Matrix Market, DIMACS and OR-Library."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from bmjax.io.atomic import PathLike

from . import lines
from .problem import Problem

QBSOLV = re.compile(r"^[ \t]*p[ \t]+qubo\b", re.I | re.M)
MATRIX_MARKET = re.compile(r"\A\s*%%?MatrixMarket\b(.*)", re.I)
DIMACS = re.compile(
    r"^[ \t]*p[ \t]+(edges?|col|mc|maxcut)[ \t]+\d+[ \t]+\d+[ \t]*([#%].*)?$", re.I | re.M
)
_BANNER = re.compile(r"matrix (coordinate|array) (real|double|integer|pattern) (symmetric|general)")


def _after_p(text: str) -> tuple[lines.Line, Iterator[lines.Line]]:
    rest = lines.of_text(text)
    return next(line for line in rest if line[1][0].lower() == "p"), rest


def _require(path: PathLike, format: str | None, name: str, *allowed: str) -> None:
    if format not in (None, *allowed):
        raise ValueError(
            f"{path} is {name}, which can be read as {' or '.join(allowed)}, not {format}"
        )


def qbsolv(path: PathLike, text: str, format: str | None) -> Problem:
    _require(path, format, name := "a QUBO in qbsolv's format", "binary", "qubo")
    (start, words), rest = _after_p(text)
    if len(words) != 6:
        raise ValueError(f"{path}, line {start}: expected p qubo 0 and three counts")
    size, *counts = lines.counts(path, start, words[3:])
    return Problem(
        "binary", size, *lines.counted(path, rest, start, size, sum(counts), 0), source=name
    )


def dimacs(path: PathLike, text: str, format: str | None) -> Problem:
    _require(path, format, name := "a DIMACS graph", "maxcut")
    (start, words), rest = _after_p(text)
    size, count = lines.counts(path, start, words[2:])
    edges = [(n, own[1:] if own[0].lower() == "e" else own) for n, own in rest]
    pairs, values, _ = lines.entries(
        path, ((n, [*own, "1"][: max(3, len(own))]) for n, own in edges), 1, size
    )
    problem = _graph(size, pairs - 1, values, name, any(len(own) > 2 for _, own in edges))
    if count not in (len(pairs), len(problem.pairs)):
        raise ValueError(
            f"{path}, line {start}: it announces {count:,} edges, but {len(pairs):,} follow"
        )
    return problem


def _graph(size: int, pairs: np.ndarray, values: list[str], name: str, weighted: bool) -> Problem:
    """An edge counts once if it has no weight, or if every one is listed in both directions."""
    codes, back = (own.astype(np.int64) @ [size, 1] for own in (pairs, pairs[:, ::-1]))
    once = np.sort(np.unique(np.minimum(codes, back), return_index=True)[1])
    if len(once) == len(pairs):
        return Problem("maxcut", size, pairs, values, source=name)
    numbers, mirrored = np.array(values, float), (np.argsort(codes), np.argsort(back))
    if np.array_equal(codes[mirrored[0]], back[mirrored[1]]) and np.allclose(
        numbers[mirrored[0]], numbers[mirrored[1]], rtol=1e-9, atol=0
    ):
        once = np.flatnonzero(codes < back) if weighted else once
        name += " that lists each edge both ways"
    elif weighted:
        return Problem("maxcut", size, pairs, values, source=f"{name}, whose repeated edges add up")
    else:
        name += ", whose repeated edges count once"
    return Problem("maxcut", size, pairs[once], [values[k] for k in once], source=name)


def matrix_market(path: PathLike, text: str, format: str | None, banner: str) -> Problem:
    """With a diagonal it is the Q of xᵀQx, and without one a graph."""
    _require(path, format, "a Matrix Market file", "maxcut", "qubo")
    if not (found := _BANNER.fullmatch(" ".join(banner.lower().split()))):
        raise ValueError(f"{path} must be real, and symmetric or general, not{banner.rstrip()}")
    rest, (layout, field, symmetry) = lines.of_text(text), found.groups()
    start, words = next(rest, (1, []))
    if len(words) != 2 + (layout == "coordinate") or words[0] != words[1]:
        raise ValueError(f"{path}, line {start}: expected the sizes of a square matrix")
    size, *count = lines.counts(path, start, words[1:])
    if layout == "array":
        count = [size * (size + 1) // 2 if symmetry == "symmetric" else size**2]
        rest = _by_columns(rest, size, symmetry == "symmetric")
    rest = ((n, [*own, "1"]) for n, own in rest) if field == "pattern" else rest
    pairs, values = lines.counted(path, rest, start, size, count[0])
    kept = np.flatnonzero(np.array(values, float))
    pairs, values = pairs[kept], [values[k] for k in kept]
    is_graph = field == "pattern" or (pairs[:, 0] != pairs[:, 1]).all()
    other = (
        "" if format else f" (for the other reading, --format {'qubo' if is_graph else 'maxcut'})"
    )
    if format == "maxcut" or (is_graph and not format):
        graph = _graph(size, pairs, values, "a Matrix Market graph", field != "pattern")
        return replace(graph, source=graph.source + other)
    format = "qubo" if symmetry == "symmetric" else "binary"
    return Problem(format, size, pairs, values, source=f"the Q of a QUBO in Matrix Market{other}")


def _by_columns(rest: Iterator[lines.Line], size: int, lower: bool) -> Iterator[lines.Line]:
    """An array's numbers as entries. Any too many stand in its first cell, and are refused."""
    cells = ((i + 1, j + 1) for j in range(size) for i in range(j * lower, size))
    for number, words in rest:
        yield number, [*map(str, next(cells, (1, 1))), *words]


def or_library(
    path: PathLike, first: lines.Line, rest: Iterator[lines.Line], format: str | None, number: int
) -> Problem:
    """A count of problems, and each as in Biq Mac. Beasley's are to be maximised."""
    _require(path, format, "an OR-Library file", "qubo")
    total = lines.whole(path, first[0], first[1][0], "a count")
    if number > total:
        raise ValueError(f"{path} has {total} problems, so there is no number {number}")
    source = f"problem {number} of {total} (OR-Library), to be maximised"
    for own in range(1, total + 1):
        start, words = next(rest, (first[0], []))
        if not words and own > 1:
            raise ValueError(
                f"{path}, line {start}: it announces {total:,} problems, as OR-Library's files do,"
                f" but holds {own - 1:,}; if that line is a title, remove it"
            )
        if len(words) != 2:
            raise ValueError(
                f"{path}, line {start}: after a count of problems, as in OR-Library's files,"
                " expected the counts of variables and entries"
            )
        size, count = lines.counts(path, start, words)
        entries = lines.counted(path, islice(rest, count + (own == total)), start, size, count)
        if own == number:
            problem = Problem("qubo", size, *entries, True, source)
    return problem
