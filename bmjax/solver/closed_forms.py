"""Least states that need no search, and a descent in exact arithmetic."""

import math
from fractions import Fraction

import numpy as np

from bmjax.machine.edge_list import EdgeList

WORK = 1e8  # numbers, for all of a problem's components
MOST_ENUMERATED, MOST_RIVALS = 20, 4096
DESCENT_WORK = 2e7


def least(graph: EdgeList, work: float) -> tuple[np.ndarray, float] | None:
    """A least state of a connected problem and the work that it took, if that can be afforded."""
    size = len(graph.biases)
    if size <= MOST_ENUMERATED and 2**size <= work and (state := _enumerated(graph)) is not None:
        return state, 2**size
    if size > 2 and (factors := _factors(graph)) is not None:
        cost = size * abs(factors).sum() * (50 if graph.weights.dtype == object else 1)
        return (_by_sums(graph, factors), cost) if cost <= work else None
    return None


def _enumerated(graph: EdgeList) -> np.ndarray | None:
    """In float64. Where that rounds whole numbers, the near winners are added up exactly."""
    weights, biases, size = graph.as_floats().dense(), graph.biases.astype(float), len(graph.biases)
    low, high = (
        np.arange(2**n)[:, None] << shift >> np.arange(size) & 1
        for n, shift in ((size // 2, 0), (size - size // 2, size // 2))
    )
    gains = [np.sum(own * (biases + own @ weights / 2), axis=1) for own in (low, high)]
    table = gains[0][:, None] + gains[1] + low @ weights @ high.T.astype(float)
    if graph.weights.dtype != object:
        row, column = np.unravel_index(table.argmax(), table.shape)
        return low[row] + high[column]
    rounding = 2.0**-48 * (abs(weights).sum() + abs(biases).sum())
    rows, columns = np.nonzero(table >= table.max() - rounding)
    return min(low[rows] + high[columns], key=graph.energy) if len(rows) <= MOST_RIVALS else None


def _factors(graph: EdgeList) -> np.ndarray | None:
    """Whole numbers a with w_ij = K a_i a_j, as where the only links are one squared constraint."""
    size = len(graph.biases)
    if 2 * len(graph.weights) != size * (size - 1):
        return None
    weights = graph.as_floats().dense()
    ratios = np.append(weights[0, 1] * weights[0, 2] / weights[1, 2], weights[0, 1:])
    products = ratios[graph.first] * ratios[graph.second] / ratios[0]
    if not np.allclose(products, weights[graph.first, graph.second], rtol=1e-13, atol=0):
        return None
    ratios /= abs(ratios).min()
    unit = math.lcm(*(Fraction(own).limit_denominator(10**5).denominator for own in ratios))
    if unit * abs(ratios).sum() > WORK:
        return None
    factors = np.rint(unit * ratios).astype(int)
    products = factors[graph.first] * factors[graph.second]
    if graph.weights.dtype == object:
        return (
            factors
            if (graph.weights * products[0] == graph.weights[0] * products.astype(object)).all()
            else None
        )
    return factors if np.allclose(factors, unit * ratios, rtol=1e-12, atol=0) else None


def _by_sums(graph: EdgeList, factors: np.ndarray) -> np.ndarray:
    """Dynamic programming over the value of a · s, as for a knapsack."""
    kind, product = graph.weights.dtype, int(factors[graph.first[0]] * factors[graph.second[0]])
    strength = Fraction(graph.weights[0], product) if kind.hasobject else graph.weights[0] / product
    gains = 2 * graph.biases - strength * factors.astype(kind) ** 2
    totals = np.arange(factors.clip(max=0).sum(), factors.clip(min=0).sum() + 1)
    best, taken = np.where(totals == 0, 0, -np.inf).astype(kind), []
    best[totals == 0] = 0  # an integer, where the others are
    for factor, gain in zip(factors, gains, strict=True):
        moved = np.roll(best, factor) + gain  # only sums that cannot be reached wrap around
        taken.append(moved > best)
        best = np.maximum(moved, best)
    at, state = np.argmax(best + strength * totals.astype(kind) ** 2), np.zeros(len(factors), int)
    for unit in reversed(range(len(factors))):
        state[unit] = taken[unit][at]
        at -= state[unit] * factors[unit]
    return state


def descended(graph: EdgeList, state: np.ndarray) -> np.ndarray:
    """Flip the best unit or linked pair while that lowers the energy, for a bounded time."""
    state, cost = state.copy(), len(graph.weights) * (50 if graph.weights.dtype == object else 1)
    for _ in range(int(min(100, DESCENT_WORK / (1 + cost)))):
        changes = 1 - 2 * state
        alone = changes * graph.gaps(state)
        together = alone[graph.first] + alone[graph.second]
        together += graph.weights * (changes[graph.first] * changes[graph.second])
        unit, edge = alone.argmax(), together.argmax()
        if max(alone[unit], together[edge]) <= 0:
            break
        state[
            [unit] if alone[unit] >= together[edge] else [graph.first[edge], graph.second[edge]]
        ] ^= 1
    return state
