"""A problem's energies in whole numbers, whose sums and comparisons are exact."""

import math
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from bmjax.machine import Machine, precision
from bmjax.machine.edge_list import EdgeList, from_spins, merge_edges
from bmjax.machine.products import to_terms
from bmjax.solver.term_lists import Constraints, TermList, product_matrix, split_by_order

MAX_WEIGHT = 1e32  # Sums of weights must stay finite in float32.
MAX_FRACTIONS = 20_000  # The exact steps on this many of Python's integers take up to 0.25 s.
MAX_WHOLE_NUMBER = 2**300  # A product of three must stay finite in float64.
MAX_FLOAT_SUM = 2**50  # Float64 adds whole numbers exactly up to 8 times this.
FLOAT_DIGITS = 15  # Decimals of this many digits all differ in float64.


class Energies(NamedTuple):
    """The energy of a state is `offset + unit × whole_energy(state)`.

    If `is_exact`, the graph holds whole numbers, in float64 where their sums fit and as Python's
    integers otherwise. If not, it holds the problem's numbers in float64, and proves nothing. The
    same goes for any `terms` beyond pairs. No energy is under the `floor`, if one is known.
    """

    graph: EdgeList
    offset: Fraction
    unit: Fraction
    is_exact: bool
    terms: TermList | None = None
    constraints: Constraints | None = None
    floor: Fraction | None = None

    def whole_energy(self, state: np.ndarray) -> Any:
        return self.graph.energy(state) + (self.terms.energy(state) if self.terms else 0)

    def violations(self, states: np.ndarray) -> np.ndarray:
        """How far each of `states` is from feasible."""
        if self.constraints is None:
            return np.zeros(len(states))
        return self.constraints.excesses(states).sum(axis=0)


def whole_numbers(values: np.ndarray | Sequence[str]) -> tuple[np.ndarray, Fraction, bool]:
    """Numbers or decimal strings as whole multiples of a unit: the multiples, the unit, and True.

    If they are too many or too long for that: their float64 values, 1, and False.
    """
    floats = np.array(values, float)
    if not (abs(floats) < MAX_WEIGHT).all():
        raise ValueError(f"solve needs finite weights and biases, under {MAX_WEIGHT:g}")
    if isinstance(values, np.ndarray):
        is_lossless, numbers = values.dtype != object, map(python_number, values.flat)
    else:
        is_lossless = max(map(len, values), default=0) <= FLOAT_DIGITS
        numbers = map(Decimal, values)
    looks_whole = not (floats % 1).any()
    if looks_whole and is_lossless and abs(floats).sum() < MAX_FLOAT_SUM:
        return floats, Fraction(1), True
    if looks_whole or np.count_nonzero(floats) <= MAX_FRACTIONS:
        ratios = [number.as_integer_ratio() for number in numbers]
        denominator = math.lcm(*{divisor for _, divisor in ratios})
        multiples = np.array([top * (denominator // divisor) for top, divisor in ratios], object)
        total = abs(multiples).sum()
        if total < MAX_WHOLE_NUMBER:
            multiples = multiples.astype(float if total < MAX_FLOAT_SUM else object)
            return multiples, Fraction(1, denominator), True
    return floats, Fraction(1), False


def energies_of(problem: Any) -> Energies:
    """Convert a machine, a `problems.Problem` or dimod's BQM, and list each pair of units once."""
    if isinstance(problem, Energies):
        energies = problem
    elif isinstance(problem, Machine):
        energies = _of_machine(problem)
    elif hasattr(problem, "energies") and hasattr(problem, "edge_list"):
        energies = problem.energies()
    elif hasattr(problem, "to_numpy_vectors") and hasattr(problem, "spin"):
        energies = _of_bqm(problem)
    else:
        raise ValueError(
            "solve takes a Machine, a Problem or a BinaryQuadraticModel. For dimod's other models,"
            " use sample_poly or sample_cqm of bmjax.dimod.Solver"
        )
    return energies._replace(graph=merge_edges(*energies.graph.exact()))


def _of_machine(machine: Machine) -> Energies:
    machine.layout.require_discrete("solve")
    if machine.layout.count("input") or any(group.categories for group in machine.layout.groups):
        raise ValueError("solve takes binary units and no inputs: use bmjax.anneal")
    offset = precision.valid_originals(machine).get("offset", machine.offset)
    if machine.terms is None:
        return _of_graph(EdgeList.of(machine), float(offset))
    graph, products = EdgeList.of(machine, ignore_terms=True), to_terms(machine)
    keys = [*products, *zip(graph.first, graph.second, strict=True), *zip(range(len(graph.biases)))]
    numbers = np.repeat(np.arange(len(keys)), list(map(len, keys)))
    members = np.array([member for key in keys for member in key], np.int64)
    costs = -np.concatenate([list(products.values()), graph.weights, graph.biases])
    matrix, thresholds = product_matrix(numbers, members, len(keys), len(graph.biases))
    return of_terms(matrix, thresholds, costs, Fraction(float(offset)))


def of_terms(
    matrix: csr_array, thresholds: np.ndarray, costs: np.ndarray | Sequence[str], offset: Fraction
) -> Energies:
    """The energy is `offset`, plus `costs` times these terms. Under order 3 they are products."""
    multiples, unit, is_exact = whole_numbers(costs)
    graph, terms, constant = split_by_order(TermList(matrix, thresholds, -multiples))
    return Energies(graph, offset + unit * Fraction(python_number(constant)), unit, is_exact, terms)


def _of_bqm(bqm: Any) -> Energies:
    """A model of spins is made whole first, so that its conversion to 0/1 units is exact."""
    linear, (first, second, quadratic), _ = bqm.to_numpy_vectors(list(bqm.variables))
    if bqm.dtype == object:  # Its vectors may have rounded long integers to float64.
        labels = list(bqm.variables)
        linear = np.array([python_number(bqm.get_linear(label)) for label in labels], object)
        pairs = ((labels[i], labels[j]) for i, j in zip(first, second, strict=True))
        quadratic = np.array([python_number(bqm.get_quadratic(*pair)) for pair in pairs], object)
    energies = _of_graph(EdgeList(first, second, -quadratic, -linear), bqm.offset)
    if bqm.vartype.name != "SPIN":
        return energies
    graph, constant = from_spins(energies.graph)
    offset = energies.offset + energies.unit * Fraction(constant)
    return energies._replace(graph=graph, offset=offset)


def _of_graph(graph: EdgeList, offset: Any) -> Energies:
    if not abs(offset) < math.inf:
        raise ValueError(f"solve needs a finite offset, got {offset}")
    numbers, unit, is_exact = whole_numbers(np.concatenate([graph.weights, graph.biases]))
    weights, biases = np.split(numbers, [len(graph.weights)])
    graph = graph._replace(weights=weights, biases=biases)
    return Energies(graph, Fraction(python_number(offset)), unit, is_exact)


def python_number(number: Any) -> Any:
    return number.item() if isinstance(number, np.generic) else number
