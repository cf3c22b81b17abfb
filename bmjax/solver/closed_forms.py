"""Least states that need no search, and a descent in exact arithmetic."""

import math
from fractions import Fraction

import numpy as np

from bmjax.machine.edge_list import EdgeList

WORK = 1e8  # numbers, for all of a problem's components
MOST_ENUMERATED, MOST_RIVALS = 20, 4096
DESCENT_WORK, SUMS_FOR_A_NUMBER, MOST_SUMS = 2e7, 5, 2**25


def least(graph: EdgeList, work: float) -> tuple[np.ndarray, float] | None:
    """A least state of a connected problem and the work that it took, if that can be afforded."""
    size = len(graph.biases)
    if size <= MOST_ENUMERATED and 2**size <= work and (state := _enumerated(graph)) is not None:
        return state, 2**size
    if size > 2 and (factors := _factors(graph)) is not None:
        cost = np.cumsum(np.sort(abs(factors))).sum() / SUMS_FOR_A_NUMBER
        if cost <= work and (state := _by_sums(graph, factors, 50 * cost <= work)) is not None:
            return state, cost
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
    if unit * abs(ratios).sum() > MOST_SUMS:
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


def _by_sums(graph: EdgeList, factors: np.ndarray, may_be_slow: bool) -> np.ndarray | None:
    """Dynamic programming over t = a · s, as for a knapsack.

    What the penalty adds to the biases is a function of t too. It is taken out exactly, so that
    float64 can add what is left.
    """
    sizes, order = factors.astype(object), np.argsort(abs(factors), kind="stable")
    strength = Fraction(graph.weights[0]) / (sizes[graph.first[0]] * sizes[graph.second[0]])
    gains = 2 * np.array(list(map(Fraction, graph.biases))) - strength * sizes**2
    slope = round(gains[order[-1]] / sizes[order[-1]])
    gains, scale = gains - slope * sizes, strength.denominator
    rounds = graph.weights.dtype == object and abs(gains).sum() * scale > 2**53
    if rounds and not may_be_slow:
        return None
    scale = scale if graph.weights.dtype == object else 1
    best, lowest, taken = np.zeros(1, object if rounds else float), 0, []
    for factor, gain in zip(factors[order], (scale * gains[order]).astype(best.dtype), strict=True):
        off, on = slice(max(-factor, 0), None), slice(max(factor, 0), None)
        grown, moved = np.full(len(best) + abs(factor), -np.inf, best.dtype), best + gain
        grown[off][: len(best)] = best
        rivals = grown[on][: len(best)]
        taken.append((lowest + factor, len(best), np.packbits(moved > rivals)))
        np.maximum(rivals, moved, out=rivals)
        best, lowest = grown, lowest + min(factor, 0)
    total, state = _best_sum(best, lowest, scale * strength, scale * slope), 0 * factors
    for unit, (start, count, bits) in zip(order[::-1], taken[::-1], strict=True):
        at = total - start
        state[unit] = 0 <= at < count and bits[at // 8] >> 7 - at % 8 & 1
        total -= state[unit] * factors[unit]
    return state


def _best_sum(gains: np.ndarray, lowest: int, strength: Fraction, slope: int) -> int:
    """The t with the most of `gains[t - lowest] + strength t² + slope t`, exactly."""
    totals = lowest + np.arange(len(gains))
    centre = min(max(round(-slope / strength / 2), lowest), int(totals[-1]))
    steps, tilt = (totals - centre).astype(float), slope + 2 * strength * centre
    terms = gains.astype(float), float(strength) * steps**2, float(tilt) * steps
    top = np.argmax(rough := np.sum(terms, axis=0))
    near = np.flatnonzero(rough >= rough[top] - 2.0**-48 * sum(abs(own[top]) for own in terms))
    return max(
        totals[near].tolist(),
        key=lambda t: Fraction(gains[t - lowest]) + (strength * t + slope) * t,
    )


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
