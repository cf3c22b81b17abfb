"""Annealing with terms beyond pairs, and under linear constraints.

A constraint a · s ≤ b costs λ max(0, a · s - b), which is a term like any other, and needs no slack
bits. Its λ follows the share of the chains that break it. So the chains stay near the boundary,
where the best states are, and may cross it to get from one feasible state to another.
"""

import math

import numpy as np
from scipy import sparse

from bmjax.machine.edge_list import EdgeList
from bmjax.solver.chains import Chains, Population, Random
from bmjax.solver.strategies import (
    MAX_STAGE_NANOSECONDS,
    PILOT_COOLING,
    PILOT_CYCLES,
    QUENCH,
    FieldScales,
    Stage,
    anneal_stages,
    geometric_cooling,
    resample,
)
from bmjax.solver.term_lists import Constraints, TermList

# An anneal under constraints starts at this share of the objective's typical local field, and cools
# by this factor. It adapts its penalties at most so often, and after at least so many cycles.
HOT_SHARE, COOLING_FACTOR, MAX_ADAPTATIONS, MIN_STAGE_CYCLES = 0.3, 30, 400, 12
MIN_STAGE_NANOSECONDS = 4000  # For one chain. In a shorter stage, calling the kernel takes longer.
# A penalty's logarithm moves by this rate, times the surplus of the chains that break it.
ADAPTATION_RATE = 1.0
# So many of the chains should break each constraint, but a chain no more than so many in all.
# Toward the end of an anneal, both fall by the third share.
MAX_BREAKING_SHARE, MAX_BROKEN, FINAL_TIGHTENING = 0.6, 5.0, 0.9
MAX_LOG_PENALTY = 12.0  # Larger penalties would only cost the objective its digits.
QUENCH_PENALTY_FACTOR = 1000  # The last cycles mend what is broken, at any cost.


class TermAnnealing:
    """Simulated annealing of a polynomial, scaled by a short pilot anneal as `Annealing` is."""

    name = "annealing"

    def __init__(self, random: Random, graph: EdgeList, terms: TermList, count: int) -> None:
        self.chains, self.count = Chains(graph, terms=terms), count

        def field_sizes(states: np.ndarray) -> np.ndarray:
            fields = [graph.local_fields(state) + terms.local_fields(state) for state in states[:4]]
            return np.mean(np.abs(fields), axis=0)

        start = self.init(random)
        at_random = _positive(field_sizes(start.states))
        temperatures = np.geomspace(1, 1 / PILOT_COOLING, 4) * np.median(at_random)
        pilot = self.step(random, start, Stage(np.append(temperatures, 0), PILOT_CYCLES))
        weights = np.append(graph.weights, terms.weights)
        self.scales = FieldScales.of(_positive(field_sizes(pilot.states)), at_random, weights)

    def schedule(self, cycles: int) -> list[Stage]:
        return [*anneal_stages(self.scales.cooling, cycles, self.chains.nanoseconds), QUENCH]

    def init(self, random: Random) -> Population:
        states = random.integers(0, 2, (self.count, self.chains.size), np.int8)
        return Population(states, np.zeros(self.count))

    def step(self, random: Random, population: Population, stage: Stage) -> Population:
        return self.chains.run(random, population.states, stage.temperatures, stage.repeats)

    def decode(self, states: np.ndarray) -> np.ndarray:
        return states


def _positive(sizes: np.ndarray) -> np.ndarray:
    return sizes[sizes > 0] if sizes.any() else np.ones(1)


class ConstrainedAnnealing:
    """Population annealing under `constraints`, with exactly one unit on in each of the `groups`.

    A group of two or more units is one categorical unit. The constraints and groups may have more
    units than the objective, which cost nothing. The feasible chains rank first.
    """

    name = "annealing with adaptive penalties"

    def __init__(
        self,
        objective: EdgeList,
        constraints: Constraints,
        groups: list[np.ndarray],
        count: int,
        terms: TermList | None = None,
    ) -> None:
        size, units, self.count = constraints.matrix.shape[1], len(objective.biases), count
        objective = objective._replace(biases=np.pad(objective.biases, (0, size - units)))
        grouped = np.concatenate([np.zeros(0, int), *groups])
        order = np.append(grouped, np.setdiff1d(np.arange(size), grouped))
        self.entry_of_unit = np.argsort(order)[:units]
        widths = np.array([*map(len, groups), *[1] * (size - len(grouped))])
        graph = _by_entry(objective.as_floats(), order, widths)
        self.start = np.isin(np.arange(size), np.cumsum(widths) - widths).astype(np.int8)
        self.constraints = Constraints(constraints.matrix[:, order], constraints.bounds)
        if terms is None:
            terms = TermList(sparse.csr_array((0, size)), np.zeros(0), np.zeros(0))
        self.term_weights = terms.weights.astype(float)
        terms = TermList(_widen(terms.matrix, size)[:, order], terms.thresholds, self.term_weights)

        # A weight of 1 is a penalty of one typical local field, for one typical factor too much.
        self.field = _typical_field(graph, terms, widths)
        scales = 2.0 ** -np.round(np.log2(self.constraints.mean_factors))
        matrix = sparse.vstack([terms.matrix, self.constraints.matrix * scales[:, None]], "csr")
        thresholds = np.append(terms.thresholds, scales * constraints.bounds)
        all_terms = TermList(matrix, thresholds, np.zeros(len(thresholds)))
        self.chains = Chains(graph, tuple(widths.tolist()), all_terms)
        self.max_energy = sum(abs(x).sum() for x in (graph.weights, graph.biases, terms.weights))
        self.log_penalties = np.zeros(len(scales))

    def schedule(self, cycles: int) -> list[Stage]:
        shortest, longest = (
            max(MIN_STAGE_CYCLES, nanoseconds / self.chains.nanoseconds)
            for nanoseconds in (MIN_STAGE_NANOSECONDS, MAX_STAGE_NANOSECONDS)
        )
        repeats = int(
            np.clip(cycles / MAX_ADAPTATIONS, np.minimum(shortest, 1 + cycles / 8), longest)
        )
        cooling = geometric_cooling(HOT_SHARE * self.field, HOT_SHARE * self.field / COOLING_FACTOR)
        temperatures = cooling(np.linspace(0, 1, max(1, cycles // repeats)))
        beta_steps = np.append(np.diff(1 / temperatures), 0)
        pairs = zip(temperatures[:, None], beta_steps, strict=True)
        return [*(Stage(t, repeats, "adapt", beta_step) for t, beta_step in pairs), QUENCH]

    def init(self, random: Random) -> Population:
        """The penalties start afresh, and one very hot cycle makes the states random."""
        self.log_penalties = np.zeros_like(self.log_penalties)
        start = Population(np.tile(self.start, (self.count, 1)), np.zeros(self.count))
        return self.step(random, start, Stage(np.array([100 * self.field]), 1))

    def step(self, random: Random, population: Population, stage: Stage) -> Population:
        penalties = self.field * np.exp(self.log_penalties)
        penalties *= 1 if stage.temperatures.any() else QUENCH_PENALTY_FACTOR
        self.chains.set_term_weights(np.append(self.term_weights, -penalties))
        states, energies = self.chains.run(
            random, population.states, stage.temperatures, stage.repeats
        )
        excesses = self.constraints.excesses(states)
        ranks = (1 + self.max_energy) * (1 + excesses.sum(axis=0))
        ranks = np.where(excesses.any(axis=0), ranks, energies)
        if stage.move != "adapt":
            return Population(states, ranks)
        self._adapt(np.mean(excesses > 0, axis=1), stage.temperatures[0])
        ancestors = resample(random, energies, stage.beta_step)
        if ranks.argmin() not in ancestors:  # The best chain must stay, to be recorded.
            ancestors[energies[ancestors].argmax()] = ranks.argmin()
        return Population(states[ancestors], ranks[ancestors])

    def _adapt(self, breaking_shares: np.ndarray, temperature: float) -> None:
        progress = math.log(HOT_SHARE * self.field / temperature, COOLING_FACTOR)
        target = min(MAX_BREAKING_SHARE, MAX_BROKEN / max(1, int(np.sum(breaking_shares > 0))))
        target *= 1 - FINAL_TIGHTENING * progress**4
        self.log_penalties += ADAPTATION_RATE * (breaking_shares - target)
        self.log_penalties.clip(-MAX_LOG_PENALTY / 2, MAX_LOG_PENALTY, out=self.log_penalties)

    def decode(self, states: np.ndarray) -> np.ndarray:
        return states[:, self.entry_of_unit]


def _by_entry(graph: EdgeList, order: np.ndarray, widths: np.ndarray) -> EdgeList:
    """The graph with its units in this `order`, without what is the same in all one-hot states."""
    unit_of_entry, entry_of = np.repeat(np.arange(len(widths)), widths), np.argsort(order)
    biases, first, second = graph.biases[order], entry_of[graph.first], entry_of[graph.second]
    biases -= (np.maximum.reduceat(biases, np.cumsum(widths) - widths) * (widths > 1))[
        unit_of_entry
    ]
    between = unit_of_entry[first] != unit_of_entry[second]
    return EdgeList(first[between], second[between], graph.weights[between], biases)


def _typical_field(graph: EdgeList, terms: TermList, widths: np.ndarray) -> float:
    """The mean change of the objective in one move, from a random state."""
    means = np.repeat(1 / np.maximum(widths, 2), widths)
    variances = means * (1 - means)
    squares = graph.weights**2 * variances[graph.second], graph.weights**2 * variances[graph.first]
    from_terms = abs(terms.matrix).T @ (terms.weights**2 * 0.5 ** np.diff(terms.matrix.indptr))
    sizes = np.hypot(graph.local_fields(means), np.sqrt(graph.totals(*squares) + from_terms))
    return float(_positive(sizes).mean())


def take_groups(constraints: Constraints) -> tuple[Constraints, list[np.ndarray]]:
    """The other constraints, and disjoint groups of which exactly one unit must be on.

    "At most one" becomes such a group with a new unit for none, unless it overlaps another. One
    move can then change its choice.
    """
    matrix, bounds = constraints.matrix, constraints.bounds
    rows_by_members: dict[bytes, dict[bool, int]] = {}
    sizes = np.diff(matrix.indptr)
    row_of_member = np.repeat(np.arange(len(bounds)), sizes)
    unlike_bound = np.bincount(row_of_member, matrix.data != bounds[row_of_member], len(bounds))
    for row in np.flatnonzero((sizes > 1) & (bounds != 0) & (unlike_bound == 0)):
        units = matrix.indices[slice(*matrix.indptr[row : row + 2])]
        members = np.sort(units).astype(np.int64).tobytes()
        rows_by_members.setdefault(members, {})[bounds[row] > 0] = int(row)
    groups, is_grouped, is_left = [], np.zeros(matrix.shape[1], bool), np.ones(len(bounds), bool)
    candidates = [(np.frombuffer(key, np.int64), rows) for key, rows in rows_by_members.items()]
    candidates, size = (
        [(group, rows) for group, rows in candidates if True in rows],
        len(is_grouped),
    )
    all_members = np.concatenate([np.zeros(0, int), *(group for group, _ in candidates)])
    memberships = np.bincount(all_members, minlength=size)
    for group, rows in candidates:
        if len(rows) == 2 and not is_grouped[group].any():
            groups.append(group)
        elif memberships[group].max() == 1:
            groups.append(np.append(group, size))
            size += 1
        else:
            continue
        is_grouped[group], is_left[list(rows.values())] = True, False
    return Constraints(_widen(matrix[is_left], size), bounds[is_left]), groups


def _widen(matrix: sparse.csr_array, columns: int) -> sparse.csr_array:
    return sparse.csr_array(
        (matrix.data, matrix.indices, matrix.indptr), (matrix.shape[0], columns)
    )
