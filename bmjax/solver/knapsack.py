"""Dynamic programming for a problem whose only links are one squared constraint."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from bmjax.machine.edge_list import EdgeList

MAX_TOTAL_SIZE = 2**25  # The table of the best gain at each total then takes 256 MiB.
MAX_DENOMINATOR = 10**5  # Float64 tells all ratios of sizes apart up to this.
MAX_RELATIVE_MISFIT = 1e-3  # Weights further from a squared constraint give no useful guess.
SUMS_PER_WORK = 5  # This many sums take as long as one state of an enumeration.
INTEGER_SLOWDOWN = 50  # Python's integers are so much slower than float64.


class Knapsack(NamedTuple):
    """With t = sizes · s, minus twice the energy of s is `gains · s + strength t² + slope t`.

    This holds up to a positive factor: exactly if `is_exact`, and otherwise approximately.
    """

    sizes: np.ndarray
    gains: np.ndarray
    strength: Fraction
    slope: int
    is_exact: bool

    @property
    def work(self) -> float:
        sums = np.cumsum(np.sort(abs(self.sizes))).sum()
        return sums / SUMS_PER_WORK * (INTEGER_SLOWDOWN if self.gains.dtype == object else 1)

    def ground_state(self) -> np.ndarray:
        """Bellman's recursion, best[t] = max(best[t], best[t - size] + gain), traced back."""
        order = np.argsort(abs(self.sizes), kind="stable")
        best, min_total, choices = np.zeros(1, self.gains.dtype), 0, []
        for size, gain in zip(self.sizes[order], self.gains[order], strict=True):
            grown, with_item = np.full(len(best) + abs(size), -np.inf, best.dtype), best + gain
            grown[max(-size, 0) :][: len(best)] = best
            without_item = grown[max(size, 0) :][: len(best)]
            choices.append((min_total + size, len(best), np.packbits(with_item > without_item)))
            np.maximum(without_item, with_item, out=without_item)
            best, min_total = grown, min_total + min(size, 0)
        total, state = self._best_total(best, min_total), np.zeros(len(order), int)
        for unit, (start, count, bits) in zip(order[::-1], choices[::-1], strict=True):
            index = total - start  # `np.packbits` puts a byte's first choice in its highest bit.
            state[unit] = 0 <= index < count and (bits[index // 8] >> (7 - index % 8)) & 1
            total -= state[unit] * self.sizes[unit]
        return state

    def _best_total(self, gains: np.ndarray, min_total: int) -> int:
        """The t that maximises `gains[t - min_total] + strength t² + slope t`.

        Float64 rules out those that are behind by more than its rounding. The rest are compared
        exactly.
        """
        totals = min_total + np.flatnonzero(gains > -np.inf)
        vertex = round(-self.slope / self.strength / 2)
        centre = min(max(vertex, int(totals[0])), int(totals[-1]))
        steps, tilt = (totals - centre).astype(float), self.slope + 2 * self.strength * centre
        terms = (
            gains[totals - min_total].astype(float),
            float(self.strength) * steps**2,
            float(tilt) * steps,
        )
        estimates, errors = np.sum(terms, axis=0), 2.0**-48 * sum(map(abs, terms))
        return max(
            totals[estimates + errors >= np.max(estimates - errors)].tolist(),
            key=lambda t: Fraction(gains[t - min_total]) + (self.strength * t + self.slope) * t,
        )


def fit_knapsack(graph: EdgeList) -> Knapsack | None:
    """The problem as a knapsack, if its weights are close to K a_i a_j for whole sizes a.

    What the penalty adds to the biases is a function of t too. It is taken out exactly, so that
    float64 can usually add up what is left.
    """
    if (sizes := _item_sizes(graph)) is None:
        return None
    long_sizes, largest = sizes.astype(object), abs(sizes).argmax()
    products = sizes[graph.first] * sizes[graph.second]
    strength = Fraction(graph.weights[0]) / int(products[0])
    gains = 2 * np.array(list(map(Fraction, graph.biases))) - strength * long_sizes**2
    slope = round(gains[largest] / long_sizes[largest])
    gains, scale = gains - slope * long_sizes, strength.denominator
    if not _is_exact_square(graph, products, strength):
        return Knapsack(sizes, gains.astype(float), strength, slope, False)
    gains = np.array([int(gain * scale) for gain in gains], object)
    gains = gains.astype(float if abs(gains).sum() <= 2**53 else object)
    return Knapsack(sizes, gains, strength * scale, slope * scale, True)


def _is_exact_square(graph: EdgeList, products: np.ndarray, strength: Fraction) -> bool:
    """Whether the numbers are whole, and each weight is `strength` times its product of sizes."""
    if (graph.biases % 1).any() or graph.weights[0] % 1 or (products % strength.denominator).any():
        return False
    multiples = (products // strength.denominator).astype(graph.weights.dtype)
    # In float64 the weights are under 2⁵¹, so a product that was rounded equals none of them.
    return bool((graph.weights == multiples * strength.numerator).all())


def _item_sizes(graph: EdgeList) -> np.ndarray | None:
    """Guess the sizes a from the first unit's weights, in float64."""
    size = len(graph.biases)
    if size < 3 or 2 * len(graph.weights) != size * (size - 1):
        return None
    weights = graph.as_floats().dense()
    with np.errstate(all="ignore"):  # Weights of far different scales overflow, and do not fit.
        ratios = np.append(weights[0, 1] * (weights[0, 2] / weights[1, 2]), weights[0, 1:])
        fitted = ratios[graph.first] * (ratios[graph.second] / ratios[0])
        misfits = abs(fitted / weights[graph.first, graph.second] - 1)
        ratios /= abs(ratios).min()
    if not (misfits.max() < MAX_RELATIVE_MISFIT and abs(ratios).sum() <= MAX_TOTAL_SIZE):
        return None
    fractions = (Fraction(ratio).limit_denominator(MAX_DENOMINATOR) for ratio in ratios)
    smallest = math.lcm(*(fraction.denominator for fraction in fractions))
    if smallest > MAX_TOTAL_SIZE / float(abs(ratios).sum()):
        return None
    return np.rint(smallest * ratios).astype(int)
