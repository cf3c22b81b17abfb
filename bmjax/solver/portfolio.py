"""A search whose course follows from its seed and length: which strategies run, and how long."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from bmjax.solver import closed_forms, penalties
from bmjax.solver.reduction import Reduced
from bmjax.solver.strategies import Annealing, OneHot, Population, Stage, Strategy

FIRST_ROUND, GROWTH = 64, 1.4
CYCLES_FOR_A_UNIT, LEAST_CAP = 200, 4000  # past which restarts do better than a longer anneal
JUDGED_EDGES = 10**6  # added up again exactly, since float32 may misrank the best chains


class Portfolio:
    """It keeps the best state that it has seen, by the problem's exact energy."""

    def __init__(self, seed: np.ndarray, problem: Reduced, count: int) -> None:
        self.seed, self.graph, graph = seed, problem.graph, problem.graph.as_floats()
        random, lowered = np.random.default_rng([*seed, 0]), penalties.lowered(problem.graph)
        groups = penalties.one_hot_groups(graph)
        self.plain = Annealing(random, graph, problem.components, count)
        self.strategies: list[Strategy] = []
        if groups and (table := penalties.permutation(graph, groups)) is not None:
            from bmjax.solver.swaps import Swaps  # SciPy's optimisers are slow to import

            self.strategies.append(Swaps(problem.graph, table, count))
        elif groups:
            self.strategies += [OneHot(own, groups, count) for own in lowered or [graph]]
        else:
            self.strategies += [
                Annealing(random, own, problem.components, count) for own in lowered
            ]
        self.strategies.append(self.plain)
        for strategy in self.strategies:  # which compiles whatever it needs
            strategy.step(random, strategy.init(random), Stage(np.zeros(1), 0))
        self.cap = max(LEAST_CAP, CYCLES_FOR_A_UNIT * len(graph.biases))
        # Float32 holds the gaps of whole weights exactly, or else may hide a last descent.
        sizes = abs(graph.biases) + graph.totals(abs(graph.weights), abs(graph.weights))
        self.is_rounded = bool(lowered or groups) or sizes.max() > 2**12 * abs(graph.weights).min()
        self.forget()

    def forget(self) -> None:
        self.best = np.zeros(len(self.graph.biases), np.int8)
        self.lowest: Any = self.graph.energy(self.best)
        self.winner = self.strategies[0]

    def planned(self, length: int) -> list[list[Stage]]:
        """The anneals of a search whose `length` is known from the start."""
        rounds = max(1, length // self.cap)
        return [self.plain.schedule(length // rounds)] * rounds

    def rounds(self, length: int | None) -> Iterator[tuple[Strategy, list[Stage]]]:
        """With no `length` they grow, and every other one goes to the strategy that leads."""
        if length is not None:
            yield from ((self.plain, schedule) for schedule in self.planned(length))
            return
        cycles = dict.fromkeys(self.strategies, float(FIRST_ROUND))
        for number, challenger in enumerate(itertools.cycle(self.strategies)):
            for own in [challenger] + [self.winner] * (number >= len(cycles) > 1):
                yield own, own.schedule(int(cycles[own]))
                cycles[own] = min(cycles[own] * GROWTH, self.cap)

    def stages(self, length: int | None) -> Iterator[int]:
        """Run, and give the cycles made after each stage. `finish` ends the anneal in hand."""
        random, done = np.random.default_rng([*self.seed, 1]), 0
        for strategy, schedule in self.rounds(length):
            population = self._judged(strategy, strategy.init(random), 1)
            for stage in schedule[:-1]:
                population = self._judged(strategy, strategy.step(random, population, stage), 1)
                self._in_hand = random, strategy, population, schedule[-1]
                yield (done := done + stage.cycles)
            self.finish()

    def finish(self) -> None:
        random, strategy, population, last = self._in_hand
        population = strategy.step(random, population, last)
        self._judged(
            strategy,
            population,
            max(2, JUDGED_EDGES // len(self.graph.weights)) if self.is_rounded else 1,
        )
        if self.is_rounded:
            first = strategy.units(population.states[[population.energies.argmin()]])[0]
            self._offer(strategy, closed_forms.descended(self.graph, first))

    def _judged(self, strategy: Strategy, population: Population, most: int) -> Population:
        for state in strategy.units(
            population.states[np.argsort(population.energies, kind="stable")[:most]]
        ):
            self._offer(strategy, state)
        return population

    def _offer(self, strategy: Strategy, state: np.ndarray) -> None:
        if (energy := self.graph.energy(state)) < self.lowest:
            self.best, self.lowest, self.winner = state.copy(), energy, strategy
