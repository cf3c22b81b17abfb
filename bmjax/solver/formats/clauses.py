"""Satisfiability problems in DIMACS's CNF and WCNF, with a header or in the style of 2022."""

import re
from dataclasses import dataclass
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np

from bmjax import graphs
from bmjax.machine import Machine
from bmjax.solver.energies import Energies, of_terms
from bmjax.solver.formats import lines
from bmjax.solver.formats.lines import FormatError
from bmjax.solver.formats.problem import EXACT, FORMATS, Problem
from bmjax.solver.term_lists import MAX_MEMBERS, Constraints, product_matrix

HEADER = re.compile(r"^[ \t]*p[ \t,;]+(w?cnf)\b(.*)$", re.I | re.M)
HARD_CLAUSE = re.compile(r"^[ \t]*h([ \t]+-?\d+)+[ \t]*$", re.I | re.M)
HARD = "h"  # This stands for the weight of a hard clause.


@dataclass(frozen=True)
class Clauses(Problem):
    """The objective is the weight of the soft clauses that fail, and no hard one may.

    Its `pairs` are a clause's number and one of its literals: a variable i, or ~i for its negation.
    """

    @property
    def is_hard(self) -> np.ndarray:
        return np.array([value == HARD for value in self.values], bool)

    @property
    def counts(self) -> str:
        hard = f", {self.is_hard.sum():,} of them hard" if self.is_hard.any() else ""
        return f"{self.variables:,} variables, {len(self.values):,} clauses{hard}"

    def energies(self) -> Energies:
        """A clause fails if the product of its literals' complements is 1."""
        if self.maximize:
            raise ValueError("the weight of the clauses that fail cannot be maximised")
        numbers, literals = self.pairs.T
        matrix, thresholds = product_matrix(numbers, ~literals, len(self.values), self.variables)
        costs, is_hard = [value for value in self.values if value != HARD], self.is_hard
        energies = of_terms(matrix[~is_hard], thresholds[~is_hard], costs, Fraction(0))
        constraints = Constraints(matrix[is_hard], thresholds[is_hard]) if is_hard.any() else None
        return energies._replace(constraints=constraints, floor=Fraction(0))

    def machine(self) -> Machine:
        """Here a hard clause costs more than all the soft ones together."""
        hard_cost = 1 + sum(float(value) for value in self.values if value != HARD)
        ends = np.searchsorted(self.pairs[:, 0], np.arange(1, len(self.values)))
        terms: dict[tuple, float] = {}
        for literals, value in zip(np.split(~self.pairs[:, 1], ends), self.values, strict=False):
            key = tuple(literals.tolist())
            terms[key] = terms.get(key, 0) - (hard_cost if value == HARD else float(value))
        return graphs.from_terms(terms, self.variables)

    def edge_list(self) -> tuple:
        raise ValueError("clauses are no list of edges: use `machine()`")

    def failing(self, state: np.ndarray) -> np.ndarray:
        """Whether each clause fails."""
        numbers, literals = self.pairs.T
        is_true = np.asarray(state)[np.maximum(literals, ~literals)] == (literals >= 0)
        return np.bincount(numbers, is_true, len(self.values)) == 0

    def objective(self, state: np.ndarray) -> Decimal:
        with localcontext(EXACT):
            failing = np.flatnonzero(self.failing(state) & ~self.is_hard)
            return sum((Decimal(self.values[number]) for number in failing), Decimal(0))


def read(text: str, format: str | None, suffix: str) -> Clauses:
    """A clause is its literals and a 0, on any number of lines. In WCNF a weight comes first."""
    header = HEADER.search(text)
    is_plain = format == "cnf" or (not format and suffix == ".cnf" and not HARD_CLAUSE.search(text))
    kind = header[1].lower() if header else "cnf" if is_plain else "wcnf"
    lines.require_format(format, FORMATS[kind], kind)
    start = text.count("\n", 0, header.start()) + 1 if header else 0
    counts = header[2].replace(",", " ").replace(";", " ").split() if header else []
    if header and not 2 <= len(counts) <= 2 + (kind == "wcnf"):
        raise FormatError(f"expected p {kind}, and the counts of variables and clauses", start)
    size, count = lines.parse_counts(start, counts[:2]) if header else (graphs.MAX_UNITS, None)
    top = Decimal(lines.parse_weight(start, counts[2])) if counts[2:] else Decimal("inf")
    body = re.split(r"^%\s+0\s*\Z", text, maxsplit=1, flags=re.M)[0]  # SATLIB ends its files so.
    numbers, literals, values = _parse_clauses(body, start, kind == "wcnf", size)
    if count not in (None, len(values)):
        raise FormatError(f"it announces {count:,} clauses, but {len(values):,} follow", start)
    if not (header or literals):
        raise FormatError("is empty, or has no clause")
    values = [value if value == HARD or Decimal(value) < top else HARD for value in values]
    signed = np.array(literals, np.int32)
    pairs = np.column_stack([np.array(numbers, np.int32), np.where(signed > 0, signed - 1, signed)])
    size = size if header else int(abs(signed).max())
    return Clauses(kind, size, pairs, values, source=FORMATS[kind])


def _parse_clauses(
    text: str, start: int, is_weighted: bool, size: int
) -> tuple[list[int], list[int], list[str]]:
    """Each literal's clause, the literals as the file numbers them, and the clauses' weights."""
    numbers: list[int] = []
    literals: list[int] = []
    values: list[str] = []
    is_open, line = False, start
    for line, row in enumerate(text.split("\n")[start:], start + 1):
        words = re.sub(r"(?i)(^\s*c|[#%]).*", "", row).replace(",", " ").replace(";", " ").split()
        for word in words:
            if not is_open:
                values.append(_parse_cost(line, word) if is_weighted else "1")
                is_open = True
                if is_weighted:
                    continue
            is_plain = len(word) < 18 and word.removeprefix("-").isdecimal()
            literal = int(word) if is_plain else lines.parse_integer(line, word, "a literal")
            if abs(literal) > size:
                raise FormatError(f"variable {abs(literal)} is outside 1 to {size}", line)
            if is_open := literal != 0:
                numbers.append(len(values) - 1)
                literals.append(literal)
        if len(literals) > MAX_MEMBERS:
            raise FormatError(f"the clauses are past the limit of {MAX_MEMBERS:,} literals", line)
    if is_open:
        raise FormatError("ends within a clause: each must end with 0")
    return numbers, literals, values


def _parse_cost(line: int, word: str) -> str:
    if word.lower() == HARD:
        return HARD
    if float(cost := lines.parse_weight(line, word)) < 0:
        raise FormatError(f"a clause's weight cannot be negative, got {word}", line)
    return cost
