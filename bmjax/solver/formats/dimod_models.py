"""dimod's polynomials and constrained models, as the solver's energies."""

from collections.abc import Hashable, Iterator, Mapping
from fractions import Fraction
from itertools import chain, combinations
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bmjax.solver.energies import Energies, of_terms, python_number
from bmjax.solver.term_lists import MAX_MEMBERS, Constraints

Hinge = tuple[list[int], int, Any]  # Units, a threshold b, and the cost of max(0, Σ s - b).


def of_polynomial(polynomial: Any) -> tuple[Energies, list[Hashable]]:
    """The energies of a `BinaryPolynomial`, and its variables in the order of a state."""
    labels = sorted(polynomial.variables, key=repr)  # A set's order would differ between runs.
    spins = set(labels) if polynomial.vartype.name == "SPIN" else set()
    terms = {term: python_number(x) for term, x in polynomial.items()}  # NumPy's could overflow.
    energies = _of_products(terms, labels, spins)
    # No state does better than one that gains from every term.
    gains = (-abs(x) if spins else min(x, 0) for term, x in terms.items() if term)
    floor = sum(map(Fraction, gains), Fraction(terms.get(frozenset(), 0)))
    return energies._replace(floor=floor), labels


def of_constrained_model(model: Any) -> tuple[Energies, list[Hashable]]:
    """The same for a `ConstrainedQuadraticModel`. What cannot be handled is refused by name."""
    labels = list(model.variables)
    for label in labels:
        if (kind := model.vartype(label).name) not in ("BINARY", "SPIN"):
            raise ValueError(
                f"the variable {label!r} is {kind.lower()}, and bmjax takes only binary, spin and"
                " discrete ones"
            )
    spins = {label for label in labels if model.vartype(label).name == "SPIN"}
    number_of, objective = {label: k for k, label in enumerate(labels)}, model.objective
    terms = {(label,): bias for label, bias in objective.linear.items()}
    energies = _of_products(
        terms | dict(objective.quadratic) | {(): objective.offset}, labels, spins
    )
    rows, units, factors = [], [], []
    bounds: list[float] = []
    for name, constraint in model.constraints.items():
        left, linear = constraint.lhs, dict(constraint.lhs.linear)
        if any(left.quadratic.values()):
            raise ValueError(f"the constraint {name!r} is quadratic, and bmjax takes linear ones")
        if left.is_soft():
            raise ValueError(f"the constraint {name!r} is soft: put its penalty in the objective")
        # A spin is 2 s - 1.
        bound = constraint.rhs - left.offset + sum(a for x, a in linear.items() if x in spins)
        if not np.isfinite([bound, *linear.values()]).all():
            raise ValueError(f"the constraint {name!r} has a number that is not finite")
        for sign in {"Le": [1], "Ge": [-1], "Eq": [1, -1]}[constraint.sense.name]:
            rows += [len(bounds)] * len(linear)
            units += [number_of[label] for label in linear]
            factors += [sign * a * (1 + (label in spins)) for label, a in linear.items()]
            bounds.append(sign * bound)
    matrix = csr_array((np.array(factors, float), (rows, units)), (len(bounds), len(labels)))
    matrix.eliminate_zeros()
    constraints = Constraints(matrix, np.array(bounds, float)) if bounds else None
    return energies._replace(constraints=constraints), labels


def _of_products(
    terms: Mapping[Any, Any], labels: list[Hashable], spins: set[Hashable]
) -> Energies:
    """A term is all spins or all 0/1 variables, unless it is a pair."""
    number_of = {label: k for k, label in enumerate(labels)}
    if sum(len(term) ** (2 if spins.issuperset(term) else 1) for term in terms) > MAX_MEMBERS:
        raise ValueError(
            f"the polynomial is past the limit of {MAX_MEMBERS:,} variables in its terms"
        )
    hinges: list[Hinge] = []
    for term, cost in sorted(terms.items(), key=lambda item: sorted(number_of[x] for x in item[0])):
        plain, of_spins = (
            sorted(number_of[label] for label in term if (label in spins) == is_spin)
            for is_spin in (False, True)
        )
        if not of_spins:
            hinges.append((plain, len(plain) - 1, cost))
        elif plain:
            hinges += [(plain + of_spins, 1, 2 * cost), (plain, 0, -cost)]
        else:
            hinges += _parity(of_spins, cost)
    members, thresholds, costs = zip(*hinges, strict=True) if hinges else ((), (), ())
    ends = np.cumsum([0, *map(len, members)])
    units = np.fromiter(chain.from_iterable(members), np.int32)
    matrix = csr_array((np.ones(len(units)), units, ends), (len(hinges), len(labels)))
    return of_terms(matrix, np.array(thresholds, float), np.array(costs, object), Fraction(0))


def _parity(units: list[int], cost: Any) -> Iterator[Hinge]:
    """A product of k spins, of which c are +1, is (-1)^k (-1)^c. That needs no 2^k terms:

    (-1)^c = 1 - 2 c + 2 c (c - 1) - 8 Σ_j max(0, c - j), for j = 2, 4, 6, ...
    """
    cost = -cost if len(units) % 2 else cost
    yield [], -1, cost
    yield from (([unit], 0, -2 * cost) for unit in units)
    yield from ((list(pair), 1, 4 * cost) for pair in combinations(units, 2))
    yield from ((units, threshold, -8 * cost) for threshold in range(2, len(units), 2))
