"""A problem as its file writes it."""

import decimal
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from bmjax import graphs
from bmjax.machine import Machine
from bmjax.machine.edge_list import EdgeList, from_spins, sum_by_index
from bmjax.solver.energies import Energies, whole_numbers

EXACT = decimal.Context(prec=decimal.MAX_PREC)  # No sum or product of decimals is rounded.
FORMATS = {
    "maxcut": "a max-cut graph (Gset)",
    "qubo": "a QUBO to minimise, with each pair counted twice (Biq Mac)",
    "mqlib": "a QUBO to maximise, with each pair counted twice (MQLib)",
    "bq": "a QUBO to minimise, with each entry counted once",
    "edges": "a max-cut graph as a list of edges with no header",
    "binary": "a model of 0/1 variables (dimod COO)",
    "spin": "a model of ±1 spins (dimod COO)",
    "cnf": "clauses (DIMACS CNF)",
    "wcnf": "weighted clauses (DIMACS WCNF)",
}


def describe(formats: tuple[str, ...]) -> str:
    return "; ".join(f"--format {format} for {FORMATS[format]}" for format in formats)


@dataclass(frozen=True)
class Problem:
    """A file's entries, with its variables numbered from 0.

    `objective(state)` and `assignment(state)` give a solution's state in the file's terms. `goal`
    is "cut", "maximum" or "minimum". The energy that `solve` lowers is `sign` times the objective.

    Attributes:
        format: "maxcut"; "qubo", where an entry off the diagonal counts twice; or "binary" or
            "spin", where each counts once. For "cnf" and "wcnf" there is a value for each clause,
            and `failing(state)` says which of them fail.
        variables: How many there are, those in no entry included.
        pairs: (entries, 2).
        values: Each entry's number, as a decimal string.
        maximize: Whether the largest objective is sought, as that of a cut always is.
        source: How the file was read, in words.
        offset: A constant of the objective, as a decimal string.
        labels: The variables' names, if the file has any.
        other_formats: The other values of `read`'s `format` that fit the file. `other_readings`
            has them in words.
    """

    format: str
    variables: int
    pairs: np.ndarray
    values: list[str]
    maximize: bool = False
    source: str = ""
    offset: str = "0"
    labels: tuple = ()
    other_formats: tuple[str, ...] = ()

    @property
    def sign(self) -> int:
        return 1 if self.goal == "minimum" else -1

    @property
    def goal(self) -> str:
        return "cut" if self.format == "maxcut" else "maximum" if self.maximize else "minimum"

    @property
    def on_diagonal(self) -> np.ndarray:
        return self.pairs[:, 0] == self.pairs[:, 1]

    @property
    def counts(self) -> str:
        return f"{self.variables:,} variables, {len(self.pairs):,} entries"

    @property
    def other_readings(self) -> str:
        return describe(self.other_formats)

    def machine(self) -> Machine:
        """The machine whose energy is the objective, or minus an objective that is maximised."""
        (first, second, weights, biases), offset = self.edge_list()
        return graphs.from_edges_and_offset(np.c_[first, second], weights, biases, 0, offset)

    def edge_list(self) -> tuple[EdgeList, float]:
        """The machine's weights and biases, and its constant, in float64."""
        graph, constant = self._graph(np.array(self.values, float))
        return graph.as_floats(), constant + self.sign * float(self.offset)

    def energies(self) -> Energies:
        """The machine's energies with all their digits, for `solve`."""
        values, unit, is_exact = whole_numbers(self.values)
        graph, constant = self._graph(values)
        offset = unit * Fraction(constant) + self.sign * Fraction(Decimal(self.offset))
        return Energies(graph, offset, unit, is_exact)

    def _graph(self, values: np.ndarray) -> tuple[EdgeList, Any]:
        diagonal, values = self.on_diagonal, -self.sign * values
        first, second = self.pairs[~diagonal].T
        biases = sum_by_index(self.pairs[diagonal, 0], values[diagonal], self.variables)
        graph = EdgeList(first, second, weights := values[~diagonal], biases)
        if self.format == "spin":
            return from_spins(graph)
        if self.format == "maxcut":
            return EdgeList(first, second, -2 * weights, graph.totals(weights, weights)), 0
        return graph._replace(weights=weights * (2 if self.format == "qubo" else 1)), 0

    def assignment(self, state: np.ndarray) -> np.ndarray:
        """A state of the machine in the file's values: 0 and 1, or ±1 for spins."""
        return 2 * np.asarray(state, int) - 1 if self.format == "spin" else np.asarray(state, int)

    def objective(self, state: np.ndarray) -> Decimal:
        """The cut or the energy, with no rounding."""
        first, second = self.assignment(state)[self.pairs.T]
        if self.format == "maxcut":
            counts = (first != second).astype(int)
        else:
            products = first * second * (2 if self.format == "qubo" else 1)
            counts = np.where(self.on_diagonal, first, products)
        with decimal.localcontext(EXACT):
            terms = zip(self.values, counts.tolist(), strict=True)
            nonzero_terms = (Decimal(value) * count for value, count in terms if count)
            return sum(nonzero_terms, Decimal(self.offset))
