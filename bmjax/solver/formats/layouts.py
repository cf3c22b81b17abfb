"""What a list of entries means, where its layout is shared by graphs and by matrices."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bmjax.io import files
from bmjax.io.atomic import PathLike
from bmjax.solver.formats.lines import FormatError
from bmjax.solver.formats.problem import FORMATS, Problem, describe

COUNTED_FORMATS = ("maxcut", "qubo", "mqlib", "bq")  # Each has two counts, and then `i j weight`.
SUFFIXES = {".mc": "maxcut", ".sparse": "qubo", ".bq": "bq"}


def ambiguity_error(cause: str, formats: tuple[str, ...] = COUNTED_FORMATS) -> FormatError:
    return FormatError(f"{cause}, so say how to read it: {describe(formats)}")


def choose_reading(path: PathLike, entries: Problem, format: str | None, maximize: bool) -> Problem:
    """The problem of a file with two counts and then `i j weight`, in any of COUNTED_FORMATS."""
    reading = format or _guess_format(path, entries, maximize)
    problem = replace(entries, source=FORMATS[reading], maximize=reading == "mqlib")
    if not format and (reading != "maxcut" or entries.on_diagonal.any()):
        others = tuple(other for other in COUNTED_FORMATS if other != reading)
        problem = replace(problem, other_formats=others)
    if reading == "maxcut":
        return graph_problem(problem, weighted=True)
    if reading == "bq":
        return replace(problem, format="binary")
    if lists_both_ways(entries):
        goal = "maximise" if problem.maximize else "minimise"
        return replace(problem, format="binary", source=f"the whole Q of a QUBO to {goal}")
    return replace(problem, format="qubo")


def _guess_format(path: PathLike, entries: Problem, maximize: bool) -> str:
    """Go by the suffix if it names a format, and otherwise by whether there is a diagonal."""
    diagonal, suffix = entries.on_diagonal, files.suffix(path)
    format = SUFFIXES.get(suffix, "qubo" if diagonal.any() else "maxcut")
    is_named_qubo = suffix in (".sparse", ".qubo") or (
        suffix not in SUFFIXES and Path(path).name.lower().startswith(("bqp", "gka"))
    )
    if is_named_qubo and not diagonal.any():
        raise ambiguity_error("is named like a QUBO, but has no diagonal entries")
    codes, reversed_codes = _pair_codes(entries)
    has_reversed_pairs = format == "qubo" and np.isin(codes[~diagonal], reversed_codes).any()
    if has_reversed_pairs and not lists_both_ways(entries):
        raise ambiguity_error("is neither one triangle of a symmetric matrix nor the whole of one")
    if suffix not in SUFFIXES:
        gains = np.array(entries.values, float) * (1 if maximize or format == "maxcut" else -1)
        if gains.any() and (gains <= 0).all():
            raise ambiguity_error(f"as --format {format} has its best answer at all zeros")
        if format == "qubo" and gains[~diagonal].any() and (gains[~diagonal] >= 0).all():
            raise ambiguity_error("as --format qubo is trivial, since no two variables compete")
    return format


def graph_problem(entries: Problem, weighted: bool) -> Problem:
    """An edge counts once if it has no weight, or if every one is listed in both directions."""
    codes, reversed_codes = _pair_codes(entries)
    # These are the entries in which an edge is first mentioned, in either direction.
    mentions = np.sort(np.unique(np.minimum(codes, reversed_codes), return_index=True)[1])
    source = entries.source
    if len(mentions) == len(codes):
        return entries
    if lists_both_ways(entries):
        mentions = np.flatnonzero(codes < reversed_codes) if weighted else mentions
        source += ", which lists each edge both ways"
    elif weighted:
        return replace(entries, source=f"{source}, whose repeated edges add up")
    else:
        source += ", whose repeated edges count once"
    values = [entries.values[k] for k in mentions]
    return replace(entries, pairs=entries.pairs[mentions], values=values, source=source)


def lists_both_ways(entries: Problem) -> bool:
    """Whether there are pairs, and each `i j` has a `j i` of the same weight but for rounding."""
    codes, reversed_codes = _pair_codes(entries)
    if not np.sum(codes < reversed_codes) == np.sum(codes > reversed_codes) > 0:
        return False
    values = np.array(entries.values, float)
    forward, backward = np.lexsort([values, codes]), np.lexsort([values, reversed_codes])
    return np.array_equal(codes[forward], reversed_codes[backward]) and np.allclose(
        values[forward], values[backward], rtol=1e-9, atol=0
    )


def _pair_codes(entries: Problem) -> tuple[np.ndarray, np.ndarray]:
    """A number for each entry's pair, and that of the pair in the other order."""
    first, second = entries.pairs.T.astype(np.int64)
    return first * entries.variables + second, second * entries.variables + first
