"""A search whose course follows from its seed and length: which strategies run, and how long."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from bmjax.machine.edge_list import EdgeList
from bmjax.solver import penalties
from bmjax.solver.chains import Population
from bmjax.solver.knapsack import INTEGER_SLOWDOWN
from bmjax.solver.permutations import Swaps
from bmjax.solver.reduction import NO_GUESS, Reduced
from bmjax.solver.strategies import Annealing, OneHot, Stage, Strategy

FIRST_ROUND_CYCLES, ROUND_GROWTH = 64, 1.4  # With no plan, anneals start short and grow.
# Past this many cycles for each unit, and this many in all, restarts beat a longer anneal.
MAX_CYCLES_PER_UNIT, MIN_CYCLES_BEFORE_RESTART = 200, 4000
MAX_RANKING_EDGES = 10**6  # Ranking the final chains exactly adds up this many edges at most.
MAX_DESCENT_EDGES = 2e7  # The steps of one descent visit this many in a fraction of a second.


class Portfolio:
    """Strategies take turns, and the best state by the problem's exact energy is recorded."""

    def __init__(self, seed: np.ndarray, problem: Reduced, count: int, plain_count: int) -> None:
        """Choose strategies by the penalties that the weights suggest, each with `count` chains.

        If there are no penalties, the one strategy has `plain_count`.
        """
        self.seed, self.graph, components = seed, problem.graph, problem.components
        graph, random = problem.graph.as_floats(), np.random.default_rng([*seed, 0])
        softer, groups = penalties.soften(problem.graph), penalties.one_hot_groups(graph)
        count = count if softer or groups else plain_count
        self.annealing = Annealing(random, graph, components, count)
        self.strategies: list[Strategy] = []
        if groups and (table := penalties.permutation_table(graph, groups)) is not None:
            self.strategies.append(Swaps(problem.graph, table, count))
        elif groups:
            self.strategies += [OneHot(variant, groups, count) for variant in softer or [graph]]
        else:
            self.strategies += [Annealing(random, variant, components, count) for variant in softer]
        self.strategies.append(self.annealing)
        for strategy in self.strategies:  # An empty step compiles whatever it needs.
            strategy.step(random, strategy.init(random), Stage(np.zeros(1), 0))
        self.max_cycles = max(MIN_CYCLES_BEFORE_RESTART, MAX_CYCLES_PER_UNIT * len(graph.biases))
        # Over a wide range of weights, float32 may misrank chains and miss a last step downhill.
        max_field = np.max(abs(graph.biases) + graph.totals(abs(graph.weights), abs(graph.weights)))
        self.is_rounded = bool(softer or groups) or max_field > 2**12 * abs(graph.weights).min()
        self.is_guessed = problem.guess != NO_GUESS  # A knapsack's recursion gave these units.
        self.guess = (problem.guess == 1).astype(np.int8)
        if self.is_guessed.any():
            self.guess = descend(self.graph, self.guess)
        self.reset()

    def reset(self) -> None:
        self.best_state, self.leader = self.guess, self.strategies[0]
        self.best_energy: Any = self.graph.energy(self.best_state)

    @property
    def method(self) -> str:
        """The name of the method that gave the best state."""
        is_guess = self.is_guessed.all() and self.best_state is self.guess
        return "dynamic programming" if is_guess else self.leader.name

    def plan(self, length: int) -> list[list[Stage]]:
        """The anneals of a search whose `length` is known from the start."""
        rounds = max(1, length // self.max_cycles)
        return [self.annealing.schedule(length // rounds)] * rounds

    def rounds(self, length: int | None) -> Iterator[tuple[Strategy, list[Stage]]]:
        """The anneals to run. With no `length` they grow, and the leader gets every other one."""
        if length is not None:
            yield from ((self.annealing, schedule) for schedule in self.plan(length))
            return
        cycles = dict.fromkeys(self.strategies, float(FIRST_ROUND_CYCLES))
        for number, challenger in enumerate(itertools.cycle(self.strategies)):
            all_have_run = number >= len(cycles) > 1
            for strategy in [challenger, self.leader] if all_have_run else [challenger]:
                yield strategy, strategy.schedule(int(cycles[strategy]))
                cycles[strategy] = min(cycles[strategy] * ROUND_GROWTH, self.max_cycles)

    def stages(self, length: int | None) -> Iterator[int]:
        """Yield the cycles made after each stage. A caller who stops early must call `finish`."""
        random, done = np.random.default_rng([*self.seed, 1]), 0
        for strategy, schedule in self.rounds(length):
            population = strategy.init(random)
            self._offer_lowest(strategy, population, 1)
            for stage in schedule[:-1]:
                population = strategy.step(random, population, stage)
                self._offer_lowest(strategy, population, 1)
                self._current_anneal = random, strategy, population, schedule[-1]
                yield (done := done + stage.cycles)
            self.finish()

    def finish(self) -> None:
        """Quench the current anneal, and polish its best states in exact arithmetic."""
        random, strategy, population, quench = self._current_anneal
        population = strategy.step(random, population, quench)
        count = max(2, MAX_RANKING_EDGES // len(self.graph.weights)) if self.is_rounded else 1
        self._offer_lowest(strategy, population, count)
        state = strategy.decode(population.states[[population.energies.argmin()]])[0]
        if self.is_rounded:
            state = descend(self.graph, state)
            self._offer(strategy, state)
        if self.is_guessed.any():
            self._offer(strategy, np.where(self.is_guessed, self.guess, state))

    def _offer_lowest(self, strategy: Strategy, population: Population, count: int) -> None:
        lowest = np.argsort(population.energies, kind="stable")[:count]
        for state in strategy.decode(population.states[lowest]):
            self._offer(strategy, state)

    def _offer(self, strategy: Strategy, state: np.ndarray) -> None:
        if (energy := self.graph.energy(state)) < self.best_energy:
            self.best_state, self.best_energy, self.leader = state.copy(), energy, strategy


def descend(graph: EdgeList, state: np.ndarray) -> np.ndarray:
    """Steepest descent by flips of one unit or of a linked pair, for a bounded time."""
    state = state.copy()
    cost = len(graph.weights) * (INTEGER_SLOWDOWN if graph.weights.dtype == object else 1)
    for _ in range(int(min(100, MAX_DESCENT_EDGES / (1 + cost)))):
        changes = 1 - 2 * state
        unit_gains = changes * graph.local_fields(state)
        pair_gains = unit_gains[graph.first] + unit_gains[graph.second]
        pair_gains += graph.weights * (changes[graph.first] * changes[graph.second])
        unit, edge = unit_gains.argmax(), pair_gains.argmax()
        if max(unit_gains[unit], pair_gains[edge]) <= 0:
            break
        pair = [graph.first[edge], graph.second[edge]]
        state[[unit] if unit_gains[unit] >= pair_gains[edge] else pair] ^= 1
    return state
