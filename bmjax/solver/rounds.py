"""Strategies that take turns at anneals, in a course that follows from a seed and a length."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from bmjax.solver.chains import Population
from bmjax.solver.strategies import Stage, Strategy

FIRST_ROUND_CYCLES, ROUND_GROWTH = 64, 1.4  # With no plan, anneals start short and grow.
# Past this many cycles for each unit, and this many in all, restarts beat a longer anneal.
MAX_CYCLES_PER_UNIT, MIN_CYCLES_BEFORE_RESTART = 200, 4000


class Rounds(ABC):
    """The anneals of a search. A subclass ranks the states that they offer, and keeps the best."""

    best_state: np.ndarray
    best_energy: Any

    def __init__(self, seed: np.ndarray, strategies: list[Strategy], units: int) -> None:
        self.seed, self.strategies, self.leader = seed, strategies, strategies[0]
        self.max_cycles = max(MIN_CYCLES_BEFORE_RESTART, MAX_CYCLES_PER_UNIT * units)

    def plan(self, length: int) -> list[list[Stage]]:
        """The anneals of a search whose `length` is known from the start."""
        rounds = max(1, length // self.max_cycles)
        return [self.strategies[-1].schedule(length // rounds)] * rounds

    def rounds(self, length: int | None) -> Iterator[tuple[Strategy, list[Stage]]]:
        """The anneals to run. With no `length` they grow, and the leader gets every other one."""
        if length is not None:
            yield from ((self.strategies[-1], schedule) for schedule in self.plan(length))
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
        """Quench the current anneal, and polish its best states."""
        random, strategy, population, quench = self._current_anneal
        self._polish(strategy, strategy.step(random, population, quench))

    def _offer_lowest(self, strategy: Strategy, population: Population, count: int) -> None:
        lowest = np.argsort(population.energies, kind="stable")[:count]
        for state in strategy.decode(population.states[lowest]):
            self._offer(strategy, state)

    @abstractmethod
    def _offer(self, strategy: Strategy, state: np.ndarray) -> None:
        """Keep `state` if it is the best so far."""

    @abstractmethod
    def _polish(self, strategy: Strategy, population: Population) -> None:
        """Offer the best that can be made of an anneal's last states."""
