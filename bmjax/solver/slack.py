"""Reading a QUBO as the inequalities that it was written from, with no slack units.

The penalty P (a·x + c·s - b)² lets the slack units s take up what the items x leave of b. Their
values c are binary or unary. Or they are one-hot under a second penalty A (Σ s - 1)², as in Lucas
(2014), "Ising formulations of many NP problems", or come on in order under A Σ s' (1 - s).

A slack unit has no cost and no other link, and that gives it away. A wrong reading costs only time,
since answers are ranked by the QUBO's own energy.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bmjax.machine.edge_list import EdgeList
from bmjax.solver import penalties

# Relative errors: of float64's arithmetic, and of a file that has rounded the weights.
TOLERANCES = 2e-14, 1e-8
# Slack is sought from so many of the weakest units and of the strongest, where its values end.
PIVOTS = 16
REFERENCES = 3  # So many units of each kind are tried as an item of the constraint.


class Inequality(NamedTuple):
    """The penalty `strength (sizes · items + values · slack - total)²`."""

    items: np.ndarray
    sizes: np.ndarray
    slack: np.ndarray
    values: np.ndarray
    total: float
    strength: float
    is_one_hot: bool = False

    @property
    def item_range(self) -> tuple[float, float]:
        """The least and the most `sizes · items` for which the slack can make up the total."""
        values = self.values
        ends = values if self.is_one_hot else [values.clip(max=0).sum(), values.clip(min=0).sum()]
        return self.total - max(ends), self.total - min(ends)

    def best_slack(self, states: np.ndarray) -> np.ndarray:
        """(states, slack): the slack units that leave the least penalty."""
        wanted = self.total - states[:, self.items] @ self.sizes
        if self.is_one_hot:
            nearest = abs(wanted[:, None] - self.values).argmin(axis=1)
            return nearest[:, None] == np.arange(len(self.values))
        # No value is over 1 more than the sum of the smaller ones, so the largest can go first.
        # Units of equal value come on in their order.
        wanted -= self.values.clip(max=0).sum()
        counted, steps = np.zeros((len(states), len(self.slack)), bool), abs(self.values)
        for step in np.unique(steps)[::-1]:
            bits = steps == step
            counted[:, bits] = taken = step * np.arange(1, bits.sum() + 1) <= wanted[:, None]
            wanted -= step * taken.sum(axis=1)
        return counted ^ (self.values < 0)


def find_inequalities(graph: EdgeList) -> tuple[list[Inequality], EdgeList]:
    """The inequalities, and the graph without their penalties, in which slack units have no terms.

    There are none unless they account for most of the weights. The graph is in float64.
    """
    if len(graph.biases) > penalties.MAX_GROUPED_UNITS or not _has_fields(graph):
        return [], graph
    weights = graph.dense()
    if not (twins := _twins(weights)):
        return [], graph
    for tolerance in TOLERANCES:
        inequalities = _Reader(weights, graph.biases, tolerance).read(twins)
        if inequalities:
            rest = _without_penalties(weights, graph.biases, inequalities, tolerance)
            if abs(rest.weights).sum() < abs(graph.weights).sum() / 2:
                return inequalities, rest
    return [], graph


def _has_fields(graph: EdgeList) -> bool:
    """Whether the spins have external fields. Those of a cut do not."""
    return bool(graph.local_fields(np.full(len(graph.biases), 0.5)).any())


def _twins(weights: np.ndarray) -> list[np.ndarray]:
    """Sets of linked units with the same neighbours, as slack units have. Fewest links first."""
    links = (weights != 0) | np.eye(len(weights), dtype=bool)
    members: dict[bytes, list[int]] = {}
    for unit in np.argsort(links.sum(axis=1), kind="stable"):
        members.setdefault(np.packbits(links[unit]).tobytes(), []).append(unit)
    return [np.array(units) for units in members.values() if len(units) > 1]


class _Reader(NamedTuple):
    """A slack unit of value c has the weight -2 P c a to an item of size a.

    Its bias is P c (2b - c), and its weight to another of value c' is -2 P c c'. A one-hot penalty
    adds A to the bias, and -2A to the weight.
    """

    weights: np.ndarray
    biases: np.ndarray
    tolerance: float

    def read(self, twins: list[np.ndarray]) -> list[Inequality]:
        """Inequalities that share no slack unit.

        Many an ordinary unit passes for a slack of one bit, so those count only beside others.
        """
        inequalities, is_free = [], np.ones(len(self.biases), bool)

        def accept(candidates: Iterator[Inequality | None]) -> None:
            if readings := list(filter(None, candidates)):
                inequalities.append(inequality := max(readings, key=lambda row: len(row.slack)))
                is_free[inequality.items] = is_free[inequality.slack] = False

        for units in twins:
            if is_free[units].all():
                accept(self._candidates(units))
        if inequalities:
            for unit in np.argsort(np.count_nonzero(self.weights, axis=1), kind="stable"):
                if is_free[unit] and self.weights[unit].any():
                    accept(self._single_bit(unit))
        return inequalities

    def _candidates(self, twins: np.ndarray) -> Iterator[Inequality | None]:
        """Readings of the constraint to which the twins belong, with some of them as its slack."""
        units = np.union1d(twins, np.flatnonzero(self.weights[twins[0]]))
        for reference in self._references(twins, np.setdiff1d(units, twins)):
            others = units[units != reference]
            for slack in self._costless_sets(twins[twins != reference], others, reference):
                links = self.weights[reference, slack]  # These are in proportion to the values.
                yield self._binary(units, slack, links)
                yield self._one_hot(units, slack, links)
                yield self._ordered(units, slack, links)

    def _references(self, twins: np.ndarray, neighbours: np.ndarray) -> Iterator[int]:
        """Units of which one is likely to be an item. In a lone constraint, all units are twins."""
        yield from neighbours[:REFERENCES]
        if len(neighbours) >= REFERENCES:
            return
        spread = twins[np.linspace(0, len(twins) - 1, min(len(twins), 2 * REFERENCES), dtype=int)]
        yield from spread
        yield from twins[[self.biases[twins].argmin(), self.biases[twins].argmax()]]
        # One-hot slack may far outnumber the items, but only on items are its weights in one ratio.
        for first, second in zip(spread[::2], spread[1::2], strict=False):
            rest = np.setdiff1d(twins, [first, second])
            ratios = (self.weights[first, rest] / self.weights[second, rest]).astype("f")
            _, starts, counts = np.unique(ratios, return_index=True, return_counts=True)
            yield from rest[starts[counts == counts.max(initial=0)][:1]]

    def _costless_sets(
        self, pivots: np.ndarray, units: np.ndarray, reference: int
    ) -> Iterator[np.ndarray]:
        """Sets of units that could be slack together, the largest first.

        For any P, A and b, two slack units with biases h, h' and weight w have
        c (h' + w / 2) = c' (h + w / 2).
        """
        links = self.weights[reference]
        pivots = pivots[np.argsort(abs(links[pivots]), kind="stable")]
        pivots = np.union1d(pivots[:PIVOTS], pivots[-PIVOTS:])[:, None]
        halves = self.weights[pivots, units] / 2
        terms = np.broadcast_arrays(
            links[pivots] * self.biases[units],
            links[pivots] * halves,
            -links[units] * self.biases[pivots],
            -links[units] * halves,
        )
        matches = abs(np.sum(terms, axis=0)) <= self.tolerance * np.abs(terms).sum(axis=0)
        sets = {row.tobytes(): units[row] for row in matches if row.sum() > 1}
        yield from sorted(sets.values(), key=len, reverse=True)[: 2 * REFERENCES]

    def _binary(self, units: np.ndarray, slack: np.ndarray, links: np.ndarray) -> Inequality | None:
        """Binary or unary slack. Units that would leave gaps in its range count as items."""
        if not links.all():
            return None
        order = np.argsort(abs(links), kind="stable")
        slack, values = slack[order], np.rint(links[order] / links[order[0]])
        leaves_no_gap = np.minimum.accumulate(2 * abs(values) <= 1 + np.cumsum(abs(values)))
        slack, values = slack[leaves_no_gap], values[leaves_no_gap]
        if len(slack) < 2:
            return None
        strength = -self.weights[slack[-1], slack[-2]] / (2 * values[-1] * values[-2])
        return self._fit(units, slack, values, strength)

    def _one_hot(
        self, units: np.ndarray, slack: np.ndarray, links: np.ndarray
    ) -> Inequality | None:
        """One-hot slack, whose values are consecutive."""
        order = np.argsort(links)
        if len(slack) < 3 or not (step := np.ptp(links) / (len(slack) - 1)):
            return None
        slack, values = slack[order], np.rint(links[order] / step)
        if (np.diff(values) != 1).any():
            return None
        if abs(values[0]) > abs(values[-1]):
            slack, values = slack[::-1], -values[::-1]
        to_first, to_neighbour = self.weights[slack[-1], slack[[0, -2]]]
        strength = (to_first - to_neighbour) / (2 * values[-1] * (len(slack) - 2))
        one_hot_strength = -to_first / 2 - strength * values[-1] * values[0]
        if one_hot_strength <= self.tolerance * abs(to_neighbour):
            return None
        inequality = self._fit(
            units, slack, values, strength, -2 * one_hot_strength, one_hot_strength
        )
        return inequality and inequality._replace(is_one_hot=True)

    def _ordered(
        self, units: np.ndarray, slack: np.ndarray, links: np.ndarray
    ) -> Inequality | None:
        """Unary slack that comes on in order. `slack` lacks its first unit, whose bias differs."""
        if len(slack) < 4 or not np.allclose(links, links[0], rtol=self.tolerance, atol=0):
            return None
        weights = self.weights[slack[0], slack[1:]]
        order_strength = np.ptp(weights)
        # Only the one or two units beside it in the order repel it less than the others do.
        if not 0 < np.sum(weights > weights.min() + order_strength / 2) <= 2:
            return None
        # The first unit's bias is higher by A, and the next in order is always the least repelled.
        order = [units[abs(self.biases[units] - self.biases[slack[0]] - order_strength).argmin()]]
        while len(slack := slack[slack != order[-1]]):
            order.append(slack[self.weights[order[-1], slack].argmax()])
        size = len(order)
        bonuses = order_strength * (np.eye(size, k=1) + np.eye(size, k=-1))
        costs = order_strength * (np.arange(size) > 0)
        return self._fit(units, np.array(order), np.ones(size), -weights.min() / 2, bonuses, -costs)

    def _single_bit(self, unit: int) -> Iterator[Inequality | None]:
        """One slack bit, beside an item of size 1, if the items are linked as its penalty says."""
        items = np.flatnonzero(links := self.weights[unit])
        products = np.outer(links[items], links[items]) / (step := abs(links[items]).min())
        agreement = -self.weights[np.ix_(items, items)] / products + np.eye(len(items))
        if len(items) > 1 and np.mean(agreement > 1 / 2) > 0.9:
            yield self._fit(items, np.array([unit]), np.ones(1), step / 2)

    def _fit(
        self,
        units: np.ndarray,
        slack: np.ndarray,
        values: np.ndarray,
        strength: float,
        extra_weights: np.ndarray | float = 0,
        extra_biases: np.ndarray | float = 0,
    ) -> Inequality | None:
        """The inequality with whole sizes and total, if it gives the slack's every term.

        The extra weights and biases are those of a second penalty, among the slack units.
        """
        items = np.setdiff1d(units, slack)
        if strength <= 0 or not len(items):
            return None
        sizes = np.rint(self.weights[slack[-1], items] / (-2 * strength * values[-1]))
        bias = (self.biases[slack] - extra_biases)[-1]
        total = np.rint((bias / (strength * values[-1]) + values[-1]) / 2)
        biases = extra_biases + strength * values * (2 * total - values)
        scales = abs(extra_biases) + strength * abs(values) * (2 * abs(total) + abs(values))
        if (abs(self.biases[slack] - biases) > self.tolerance * scales).any():
            return None
        weights = np.zeros((len(slack), len(self.biases)))
        weights[:, items] = -2 * strength * np.outer(values, sizes)
        weights[:, slack] = -2 * strength * np.outer(values, values) + extra_weights
        weights[np.arange(len(slack)), slack] = 0
        if (abs(self.weights[slack] - weights) > self.tolerance * abs(weights).max()).any():
            return None
        return Inequality(items, sizes, slack, values, total, strength)


def _without_penalties(
    weights: np.ndarray, biases: np.ndarray, inequalities: list[Inequality], tolerance: float
) -> EdgeList:
    """What is left of a weight within its rounding counts as zero."""
    weights, biases, scales = weights.copy(), biases.copy(), abs(weights)
    for items, sizes, slack, _, total, strength, _ in inequalities:
        penalty = 2 * strength * np.outer(sizes, sizes)
        weights[np.ix_(items, items)] += penalty
        scales[np.ix_(items, items)] += abs(penalty)
        biases[items] -= strength * sizes * (2 * total - sizes)
        weights[slack] = weights[:, slack] = biases[slack] = 0
    first, second = np.nonzero(np.triu(abs(weights) > tolerance * scales, 1))
    return EdgeList(first.astype(np.int32), second.astype(np.int32), weights[first, second], biases)
