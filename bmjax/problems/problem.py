"""A problem as its file writes it."""

import decimal
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from bmjax import graphs
from bmjax.machine import Machine
from bmjax.machine.edge_list import EdgeList, from_spins, sums


@dataclass(frozen=True)
class Problem:
    """A file's entries, with its variables numbered from 0.

    Attributes:
        format: "maxcut", "qubo", "binary" or "spin".
        variables: How many there are, those in no entry included.
        pairs: (entries, 2).
        values: Each entry's number, as it is written.
        maximize: Whether the largest objective is sought, as that of a cut always is.
        source: How the file was read, in words.
    """

    format: str
    variables: int
    pairs: np.ndarray
    values: list[str]
    maximize: bool = False
    source: str = ""

    @property
    def sign(self) -> int:
        """The energy is the objective times this."""
        return -1 if self.maximize or self.format == "maxcut" else 1

    def machine(self) -> Machine:
        """The machine whose energy is the objective, or minus an objective that is maximised."""
        graph, offset = self.edge_list()
        first, second, weights, biases = graph.as_floats()
        return graphs.with_offset(
            np.stack([first, second], axis=1), weights, biases, 0, float(offset)
        )

    def edge_list(self) -> tuple[EdgeList, Any]:
        """Those energies and their constant, with no rounding of whole numbers however large."""
        values, own = np.array(self.values, float), self.pairs[:, 0] == self.pairs[:, 1]
        if abs(values).sum() > 2**50 and not (values % 1).any():
            exact = list(map(Decimal, self.values))
            if all(value == int(value) for value in exact):
                values = np.array(list(map(int, exact)), object)
        (first, second), values = self.pairs[~own].T, -self.sign * values
        graph = EdgeList(
            first, second, values[~own], sums(self.pairs[own, 0], values[own], self.variables)
        )
        if self.format == "spin":
            return from_spins(graph)
        if self.format == "maxcut":
            return EdgeList(
                first, second, -2 * graph.weights, graph.totals(*[graph.weights] * 2)
            ), 0
        return graph._replace(weights=graph.weights * (2 if self.format == "qubo" else 1)), 0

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
