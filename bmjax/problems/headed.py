"""The formats that a header gives away: qbsolv, Matrix Market, DIMACS and OR-Library."""

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from bmjax.io.atomic import PathLike

from . import lines
from .problem import Problem

QBSOLV = re.compile(r"^[ \t]*p[ \t]+qubo\b", re.I | re.M)
MATRIX_MARKET = re.compile(r"\A\s*%%?MatrixMarket\b(.*)", re.I)
DIMACS = re.compile(r"^[ \t]*p[ \t]+(edges?|col|mc|maxcut)[ \t]+\d+[ \t]+\d+[ \t\r]*$", re.I | re.M)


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
    edges = ((n, own[1:] if own[0].lower() == "e" else own) for n, own in rest)
    pairs, values, _ = lines.entries(
        path, ((n, [*own, "1"][: max(3, len(own))]) for n, own in edges), 1, size
    )
    problem = _graph(size, pairs - 1, values, name)
    if count not in (len(pairs), len(problem.pairs)):
        raise ValueError(
            f"{path}, line {start}: it announces {count:,} edges, but {len(pairs):,} follow"
        )
    return problem


def _graph(size: int, pairs: np.ndarray, values: list[str], name: str) -> Problem:
    """An edge counts once, if every one is listed in both directions."""
    entries = list(zip(*pairs.T.tolist(), map(float, values), strict=True))
    if sorted(entries) != sorted((j, i, value) for i, j, value in entries) or not entries:
        return Problem("maxcut", size, pairs, values, source=name)
    once = np.flatnonzero(pairs[:, 0] < pairs[:, 1])
    return Problem(
        "maxcut",
        size,
        pairs[once],
        [values[k] for k in once],
        source=f"{name} that lists each edge both ways",
    )


def matrix_market(path: PathLike, text: str, format: str | None, banner: str) -> Problem:
    """With a diagonal it is the Q of xᵀQx, and without one a graph."""
    _require(path, format, "a Matrix Market file", "maxcut", "qubo")
    if not (
        found := re.fullmatch(
            r"matrix coordinate (real|double|integer|pattern) (symmetric|general)",
            " ".join(banner.lower().split()),
        )
    ):
        raise ValueError(
            f"{path} must be coordinate, real, and symmetric or general, not{banner.rstrip()}"
        )
    rest = lines.of_text(text)
    start, words = next(rest, (1, []))
    if len(words) != 3 or words[0] != words[1]:
        raise ValueError(f"{path}, line {start}: expected the sizes of a square matrix")
    size, count = lines.counts(path, start, words[1:])
    rest = ((n, [*own, "1"]) for n, own in rest) if found[1] == "pattern" else rest
    pairs, values = lines.counted(path, rest, start, size, count)
    if format == "maxcut" or (
        not format and (found[1] == "pattern" or (pairs[:, 0] != pairs[:, 1]).all())
    ):
        return _graph(size, pairs, values, "a Matrix Market graph")
    format = "qubo" if found[2] == "symmetric" else "binary"
    return Problem(format, size, pairs, values, source="the Q of a QUBO (Matrix Market)")


def or_library(
    path: PathLike, first: lines.Line, rest: Iterator[lines.Line], format: str | None, number: int
) -> Problem:
    """A count of problems, and each as in Biq Mac. Beasley's are to be maximised."""
    _require(path, format, "an OR-Library file", "qubo")
    total = lines.whole(path, first[0], first[1][0], "a count")
    if number > total:
        raise ValueError(f"{path} has {total} problems, so there is no number {number}")
    for _ in range(number):
        start, words = next(rest, (first[0], []))
        if len(words) != 2:
            raise ValueError(
                f"{path}, line {start}: after a count of problems, as in OR-Library's files,"
                " expected the counts of variables and entries"
            )
        size, count = lines.counts(path, start, words)
        pairs, values = lines.counted(path, islice(rest, count + (total == 1)), start, size, count)
    return Problem(
        "qubo",
        size,
        pairs,
        values,
        True,
        f"problem {number} of {total} (OR-Library), to be maximised",
    )
