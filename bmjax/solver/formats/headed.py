"""The formats that have a header: qbsolv, DIMACS, Matrix Market, QPLIB, OR-Library."""

import re
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from itertools import islice

import numpy as np

from bmjax.solver.formats import layouts, lines
from bmjax.solver.formats.lines import FormatError, Line, require_format
from bmjax.solver.formats.problem import EXACT, Problem

QBSOLV = re.compile(r"^[ \t]*p[ \t]+qubo\b", re.I | re.M)
MATRIX_MARKET = re.compile(r"\A\s*%%?MatrixMarket\b(.*)", re.I)
DIMACS = re.compile(
    r"^[ \t]*p[ \t]+(edges?|col|mc|maxcut)[ \t]+\d+[ \t]+\d+[ \t]*([#%].*)?$", re.I | re.M
)
# The letters give the kinds of objective, variables and constraints. The sense is on the next line.
QPLIB = re.compile(
    r"^[ \t]*([LDCQ][CBMIG][NBLDCQ])\b.*\n(?:[ \t]*(?:[!#%].*)?\n)*[ \t]*(min|max)imize\b",
    re.I | re.M,
)
_BANNER = re.compile(r"matrix (coordinate|array) (real|double|integer|pattern) (symmetric|general)")
# Besides edges, DIMACS describes nodes' weights, their geometry and the generator's parameters.
_DIMACS_DESCRIPTORS = ("n", "d", "v", "x")


def _split_at_problem_line(text: str) -> tuple[Line, Iterator[Line]]:
    """In these formats, any line that starts with a c is a comment."""
    rest = (line for line in lines.split(text) if line.words[0][:1].lower() != "c")
    return next(line for line in rest if line.words[0].lower() == "p"), rest


def qbsolv(text: str, format: str | None) -> Problem:
    require_format(format, name := "a QUBO in qbsolv's format", "binary", "qubo")
    (start, words), rest = _split_at_problem_line(text)
    if len(words) != 6:
        raise FormatError("expected p qubo 0 and three counts", start)
    size, *counts = lines.parse_counts(start, words[3:])
    pairs, values = lines.parse_exactly(rest, start, size, sum(counts), first_node=0)
    return Problem("binary", size, pairs, values, source=name)


def dimacs(text: str, format: str | None) -> Problem:
    """A line `p edge` with the counts of nodes and edges, then `e i j` with or without a weight."""
    require_format(format, name := "a DIMACS graph", "maxcut")
    (start, header), rest = _split_at_problem_line(text)
    size, count = lines.parse_counts(start, header[2:])
    edges = [
        Line(number, words[1:] if words[0].lower() == "e" else words)
        for number, words in rest
        if words[0].lower() not in _DIMACS_DESCRIPTORS
    ]
    pairs, values = lines.parse_entries(lines.with_unit_weights(edges), 1, size)
    weighted = any(len(words) > 2 for _, words in edges)
    graph = layouts.graph_problem(Problem("maxcut", size, pairs - 1, values, source=name), weighted)
    if count not in (len(pairs), len(graph.pairs)):
        raise FormatError(f"it announces {count:,} edges, but {len(pairs):,} follow", start)
    return graph


def matrix_market(text: str, format: str | None, banner: str, maximize: bool) -> Problem:
    """A matrix with a diagonal is the Q of xᵀQx, and one without is a graph."""
    require_format(format, "a Matrix Market file", "maxcut", "qubo")
    if not (kinds := _BANNER.fullmatch(" ".join(banner.lower().split()))):
        raise FormatError(f"must be real, and symmetric or general, not{banner.rstrip()}")
    rest, (layout, field, symmetry) = lines.split(text), kinds.groups()
    start, words = next(rest, (1, []))
    if len(words) != (3 if layout == "coordinate" else 2) or words[0] != words[1]:
        raise FormatError("expected the sizes of a square matrix", start)
    size, *count = lines.parse_counts(start, words[1:])
    if layout == "array":
        count = [size * (size + 1) // 2 if symmetry == "symmetric" else size**2]
        rest = _by_columns(rest, size, symmetry == "symmetric")
    rest = lines.with_unit_weights(rest) if field == "pattern" else rest
    pairs, values = lines.parse_exactly(rest, start, size, count[0])
    numbers, diagonal = np.array(values, float), pairs[:, 0] == pairs[:, 1]
    other_formats: tuple[str, ...] = ()
    if not format:
        # Listed zeros count as a diagonal, unless the minimum would then be at all zeros.
        has_diagonal = numbers[diagonal].any() or (
            layout == "coordinate" and diagonal.any() and (numbers < 0).any()
        )
        format = "qubo" if has_diagonal and field != "pattern" else "maxcut"
        other_formats = ("maxcut" if format == "qubo" else "qubo",)
        gains = numbers if maximize or format == "maxcut" else -numbers
        if gains.any() and (gains <= 0).all():
            cause = f"as --format {format} has its best answer at all zeros"
            raise layouts.ambiguity_error(cause, ("maxcut", "qubo"))
    nonzero = np.flatnonzero(numbers)
    pairs, values = pairs[nonzero], [values[k] for k in nonzero]
    entries = Problem("maxcut", size, pairs, values, other_formats=other_formats)
    if format == "maxcut":
        graph = replace(entries, source="a Matrix Market graph")
        return layouts.graph_problem(graph, weighted=field != "pattern")
    is_triangle = symmetry == "symmetric" and not layouts.lists_both_ways(entries)
    source = "the Q of a QUBO in Matrix Market"
    return replace(entries, format="qubo" if is_triangle else "binary", source=source)


def _by_columns(rest: Iterator[Line], size: int, lower: bool) -> Iterator[Line]:
    """An array's numbers as entries. Surplus ones go to the first cell, for the count to refuse."""
    cells = ((i + 1, j + 1) for j in range(size) for i in range(j if lower else 0, size))
    for number, words in rest:
        yield Line(number, [*map(str, next(cells, (1, 1))), *words])


def or_library(first: Line, rest: Iterator[Line], format: str | None) -> list[Problem]:
    """A count of problems, and each as in Biq Mac. Beasley's are to be maximised."""
    require_format(format, "an OR-Library file", "qubo")
    total, problems = lines.parse_integer(first.number, first.words[0]), list[Problem]()
    for number in range(1, total + 1):
        start, words = next(rest, (first.number, []))
        if not words and problems:
            fault = f"it announces {total:,} problems, as OR-Library's files do, but holds"
            raise FormatError(f"{fault} {number - 1:,}; if that line is a title, remove it", start)
        if len(words) != 2:
            place = "after a count of problems, as in OR-Library's files"
            raise FormatError(f"{place}, expected the counts of variables and entries", start)
        size, count = lines.parse_counts(start, words)
        body = islice(rest, count + (number == total))  # One more line would show a surplus.
        pairs, values = lines.parse_exactly(body, start, size, count)
        source = f"problem {number} of {total} (OR-Library), to be maximised"
        problems.append(Problem("qubo", size, pairs, values, maximize=True, source=source))
    return problems


def qplib(text: str, format: str | None, header: re.Match[str]) -> Problem:
    """The objective is ½ Σ Q_ij x_i x_j + b · x + a constant. See Furini et al. (2019)."""
    require_format(format, "a QPLIB file", "binary", "qubo")
    kind = header[1].upper()
    if kind[1] != "B" or kind[2] not in "NB":
        fault = "constraints" if kind[1] == "B" else "variables that are not binary"
        raise FormatError(f"is a QPLIB problem of type {kind}, with {fault}: it is no QUBO")
    sense_line = text.count("\n", 0, header.end()) + 1
    after_sense = (line for line in lines.split(text) if line.number > sense_line)
    rest = (line for line in after_sense if not line.words[0].startswith("!"))

    def take(count: int, width: int, name: str) -> list[Line]:
        """The next `count` lines. Whatever follows the first `width` words is a comment."""
        taken = [Line(number, words[:width]) for number, words in islice(rest, count)]
        if len(taken) < count:
            raise FormatError(f"is a QPLIB file that ends before {name}")
        return taken

    def take_word(name: str) -> tuple[int, str]:
        [(number, [word])] = take(1, 1, name)
        return number, word

    [size] = lines.parse_counts(*take(1, 1, "the count of variables")[0])
    count = 0 if kind[0] == "L" else lines.parse_integer(*take_word("the count of quadratic terms"))
    pairs, doubled = lines.parse_entries(take(count, 3, "its last term"), 1, size)
    default = lines.parse_weight(*take_word("the default linear term"))
    count = lines.parse_integer(*take_word("the count of linear terms"))
    linear = take(count, 2, "its last linear term")
    as_entries = (Line(number, [words[0], *words]) for number, words in linear)
    units, coefficients = lines.parse_entries(as_entries, 1, size)
    offset = lines.parse_weight(*take_word("the constant"))

    biases = dict.fromkeys(range(1, size + 1), default) if float(default) else {}
    biases.update(zip(units[:, 0].tolist(), coefficients, strict=True))
    pairs = np.vstack([pairs, np.array([*biases], np.int32)[:, None].repeat(2, axis=1)]) - 1
    halves = (EXACT.multiply(Decimal(value), Decimal("0.5")).normalize(EXACT) for value in doubled)
    values, maximize = [*map(str, halves), *biases.values()], header[2].lower() == "max"
    return Problem("binary", size, pairs, values, maximize, "a QUBO in QPLIB's format", offset)
