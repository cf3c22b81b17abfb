"""Telling a problem's format from its file."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, compress, islice

from bmjax import checks, graphs
from bmjax.io import files
from bmjax.io.atomic import PathLike
from bmjax.solver.formats import clauses, dimod_files, headed, layouts, lines
from bmjax.solver.formats.lines import FormatError, Line
from bmjax.solver.formats.problem import FORMATS, Problem

EDGE_LIST_SUFFIXES = (".el", ".wel", ".edges", ".edgelist")
_NETWORKX_WEIGHT = re.compile(r"\{(?:'weight': ([^,}]+))?\}")
_VARTYPE = re.compile(r"^[ \t]*#.*?vartype[ \t]*[:=][ \t]*(\w+)", re.I | re.M)
_PACKERS = {b"\xfd7zXZ\0": "xz", b"BZh91AY": "bzip2"}  # The SAT competitions use these.
# Other formats, by a line that only they have. Most would pass for entries under a title.
_FOREIGN = {
    r"p[ \t]+(?!(?:qubo|w?cnf)\b)[a-z_-]+[ \t]+\d+[ \t]+\d+[ \t\r]*$": "a DIMACS network",
    r"subject[ \t]+to[ \t\r]*$": "an LP file",
    r"ENDATA\b": "an MPS file",
    r"(?:NODE_COORD|EDGE_WEIGHT)_SECTION\b": "a TSPLIB file",
    r"\*vertices[ \t]+\d": "a Pajek network",
}


def read(
    path: PathLike, format: str | None = None, *, number: int = 1, maximize: bool = False
) -> Problem:
    """Read a problem.

    Args:
        path: The file, which may be gzipped.
        format: Needed only where the file does not tell: "maxcut", "qubo", "mqlib", "bq", "edges",
            "binary", "spin", "cnf" or "wcnf".
        number: Which of the problems in an OR-Library file.
        maximize: Seek the largest objective of a file that would be minimised.

    >>> np.savetxt("edge.txt", [[1, 2, 5]], "%d", header="2 1", comments="")
    >>> bmjax.problems.read("edge.txt").objective([0, 1])
    Decimal('5')
    """
    if format not in (None, *FORMATS):
        raise ValueError(f"format must be one of {', '.join(FORMATS)}; got {format!r}")
    checks.count(number, "number")
    try:
        problems = _parse(path, format, maximize)
    except FormatError as error:
        raise ValueError(f"{path}{error}") from None
    if number > len(problems):
        contents = "holds one problem" if len(problems) == 1 else f"has {len(problems)} problems"
        raise ValueError(f"{path} {contents}, so there is no number {number}")
    problem = problems[number - 1]
    return replace(problem, maximize=problem.maximize or maximize)


def _parse(path: PathLike, format: str | None, maximize: bool) -> list[Problem]:
    """The file's problems. A header tells the format, or else the first line of numbers does."""
    raw = files.read_bytes(path)
    if raw.startswith(dimod_files.MAGIC):
        return [dimod_files.from_binary(raw, format)]
    if packer := next((name for start, name in _PACKERS.items() if raw.startswith(start)), None):
        raise FormatError(f"is compressed with {packer}: unpack it, since bmjax reads only gzip")
    text = files.decode_text(path, raw).text.replace("\r\n", "\n").replace("\r", "\n")
    if re.match(r'\s*\{\s*"', text):
        return [dimod_files.from_json(text, format)]
    if banner := headed.MATRIX_MARKET.match(text):
        return [headed.matrix_market(text, format, banner[1], maximize)]
    if headed.QBSOLV.search(text):
        return [headed.qbsolv(text, format)]
    if headed.DIMACS.search(text):
        return [headed.dimacs(text, format)]
    if header := headed.QPLIB.search(text):
        return [headed.qplib(text, format, header)]
    _refuse_foreign(text)
    is_named = format in ("cnf", "wcnf") or (not format and files.suffix(path) in (".cnf", ".wcnf"))
    if is_named or clauses.HEADER.search(text) or clauses.HARD_CLAUSE.search(text):
        return [clauses.read(text, format, files.suffix(path))]

    rest = lines.split(text)
    if (start := next((line for line in rest if lines.is_data(line.words)), None)) is None:
        raise FormatError("is empty, or has no line of numbers")
    if len(start.words) == 1:
        return headed.or_library(start, rest, format)
    if (vartype := _VARTYPE.search(text)) or format in ("binary", "spin"):
        return [_coo(chain([start], rest), vartype[1] if vartype else str(format), format)]
    is_named_edge_list = len(start.words) > 2 and files.suffix(path) in EDGE_LIST_SUFFIXES
    if format == "edges" or (is_named_edge_list and not format):
        text = _NETWORKX_WEIGHT.sub(r"\1", text)
        return [_edge_list([line for line in lines.split(text) if line.number >= start.number])]
    if len(start.words) == 2:
        return [_read_after_two_numbers(path, start, rest, format, maximize)]
    if format:
        raise FormatError("expected the counts of variables and entries", start.number)
    raise _unknown_format_error(start, sum(1 for _ in rest))


def _read_after_two_numbers(
    path: PathLike, start: Line, rest: Iterator[Line], format: str | None, maximize: bool
) -> Problem:
    head = list(islice(rest, 1))
    if format in (None, "maxcut") and head and len(head[0].words) == 2:
        head.extend(rest)
        if all(len(words) == 2 for _, words in head):
            return _unweighted_graph(start, head, format)
    size, count = lines.parse_counts(*start)
    pairs, values = lines.parse_exactly(chain(head, rest), start.number, size, count)
    return layouts.choose_reading(path, Problem("maxcut", size, pairs, values), format, maximize)


def _unweighted_graph(start: Line, edges: list[Line], format: str | None) -> Problem:
    """The `start` is the counts of nodes and edges if it could be, and otherwise an edge."""
    size, count = (lines.parse_integer(start.number, word) for word in start.words)
    pairs, _ = lines.parse_entries(lines.with_unit_weights(edges), 0, graphs.MAX_UNITS)
    first_node = 0 if 0 in pairs else 1
    if not format and (len(pairs) != count or pairs.max() >= size + first_node):
        return _edge_list([start, *edges])
    size, count = lines.parse_counts(*start)
    entries = lines.with_unit_weights(edges)
    pairs, values = lines.parse_exactly(entries, start.number, size, count, first_node)
    source = "a graph whose first line counts its nodes and edges"
    others = () if format else ("edges",)
    graph = Problem("maxcut", size, pairs, values, source=source, other_formats=others)
    return layouts.graph_problem(graph, weighted=False)


def _edge_list(edges: list[Line]) -> Problem:
    """Lines of `i j` or `i j weight`. The nodes are numbered from 1, unless there is a node 0."""
    weighted = any(len(words) > 2 for _, words in edges)
    pairs, values = lines.parse_entries(edges if weighted else lines.with_unit_weights(edges))
    first_node = 0 if 0 in pairs else 1
    source, pairs = f"a list of edges with nodes from {first_node}", pairs - first_node
    graph = Problem("maxcut", int(pairs.max()) + 1, pairs, values, source=source)
    return layouts.graph_problem(graph, weighted)


def _refuse_foreign(text: str) -> None:
    patterns = "|".join(f"({pattern})" for pattern in _FOREIGN)
    if line := re.search(rf"^[ \t]*(?=[^\d\s])(?:{patterns})", text, re.I | re.M):
        name = next(compress(_FOREIGN.values(), line.groups()))
        raise FormatError(
            f"is {name}, which bmjax does not read: convert it to a max-cut graph, a QUBO or"
            " dimod's BinaryQuadraticModel"
        )


def _coo(entries: Iterator[Line], stated_vartype: str, format: str | None) -> Problem:
    """dimod's coordinate format: lines of `i j bias`, with variables from 0."""
    if (vartype := stated_vartype.lower()) not in ("binary", "spin"):
        raise FormatError(f"says that its vartype is {stated_vartype}: it must be BINARY or SPIN")
    if format not in (None, vartype):
        raise FormatError(f"says that its vartype is {vartype}, not {format}")
    pairs, values = lines.parse_entries(entries)
    return Problem(vartype, int(pairs.max()) + 1, pairs, values, source=FORMATS[vartype])


def _unknown_format_error(start: Line, following_lines: int) -> FormatError:
    """Its advice depends on whether the first line of numbers looks like sizes or like an entry."""
    line, words = start
    unknown = "has neither a line of two counts nor a vartype, so its format is unknown"
    if words[-1] == "0" and len(words) > 3:
        return FormatError(f"{unknown}. For clauses with no header, give --format cnf or wcnf")
    could_be_sizes = words[0] != "0" and str(following_lines) in words[1:]
    if could_be_sizes or (len(words) != 3 and not words[-1].endswith("}")):
        return FormatError(
            f"{unknown}. If line {line} gives sizes, make it the counts of variables and entries;"
            " if it is an edge, name the file *.el; if it is an entry of dimod's, put"
            " '# vartype=BINARY' or SPIN above it"
        )
    return FormatError(
        f"{unknown}. For the edges of a graph, give --format edges. For dimod's lines of"
        " 'i j bias', give --format binary or --format spin"
    )
