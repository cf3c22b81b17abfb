"""The search of a problem of pairs: which strategies suit it, and its best state so far."""

import numpy as np

from bmjax.machine.edge_list import EdgeList
from bmjax.solver import penalties
from bmjax.solver.chains import Population
from bmjax.solver.knapsack import INTEGER_SLOWDOWN
from bmjax.solver.permutations import permutation_strategy
from bmjax.solver.reduction import NO_GUESS, Reduced
from bmjax.solver.rounds import Rounds
from bmjax.solver.slack_search import slack_strategies
from bmjax.solver.strategies import Annealing, OneHot, Stage, Strategy

MAX_RANKING_EDGES = 10**6  # Ranking the final chains exactly adds up this many edges at most.
MAX_DESCENT_EDGES = 2e7  # The steps of one descent visit this many in a fraction of a second.


class Portfolio(Rounds):
    """Strategies take turns, and the best state by the problem's exact energy is recorded."""

    def __init__(self, seed: np.ndarray, problem: Reduced, count: int, plain_count: int) -> None:
        """Choose strategies by the penalties that the weights suggest, each with `count` chains.

        If there are no penalties, the one strategy has `plain_count`.
        """
        self.graph, components = problem.graph, problem.components
        graph, random = problem.graph.as_floats(), np.random.default_rng([*seed, 0])
        softer, groups = penalties.soften(problem.graph), penalties.one_hot_groups(graph)
        table = penalties.permutation_table(graph)
        self.strategies: list[Strategy] = [*slack_strategies(graph, count)]
        has_penalties = bool(softer or groups or self.strategies) or table is not None
        count = count if has_penalties else plain_count
        self.annealing = Annealing(random, graph, components, count)
        if table is not None:
            self.strategies.append(permutation_strategy(problem.graph, table, count))
        elif groups:
            self.strategies += [OneHot(variant, groups, count) for variant in softer or [graph]]
        else:
            self.strategies += [Annealing(random, variant, components, count) for variant in softer]
        self.strategies.append(self.annealing)
        for strategy in self.strategies:  # An empty step compiles whatever it needs.
            strategy.step(random, strategy.init(random), Stage(np.zeros(1), 0))
        super().__init__(seed, self.strategies, len(graph.biases))
        # Over a wide range of weights, float32 may misrank chains and miss a last step downhill.
        max_field = np.max(abs(graph.biases) + graph.totals(abs(graph.weights), abs(graph.weights)))
        self.is_rounded = has_penalties or max_field > 2**12 * abs(graph.weights).min()
        self.is_guessed = problem.guess != NO_GUESS  # A knapsack's recursion gave these units.
        self.guess = (problem.guess == 1).astype(np.int8)
        if self.is_guessed.any():
            self.guess = descend(self.graph, self.guess)
        self.reset()

    def reset(self) -> None:
        self.best_state, self.leader = self.guess, self.strategies[0]
        self.best_energy = self.graph.energy(self.best_state)

    @property
    def method(self) -> str:
        """The name of the method that gave the best state."""
        is_guess = self.is_guessed.all() and self.best_state is self.guess
        return "dynamic programming" if is_guess else self.leader.name

    def _polish(self, strategy: Strategy, population: Population) -> None:
        """Rank the states, and bring the best to a local minimum, in exact arithmetic."""
        count = max(2, MAX_RANKING_EDGES // len(self.graph.weights)) if self.is_rounded else 1
        self._offer_lowest(strategy, population, count)
        state = strategy.decode(population.states[[population.energies.argmin()]])[0]
        if self.is_rounded:
            state = descend(self.graph, state)
            self._offer(strategy, state)
        if self.is_guessed.any():
            self._offer(strategy, np.where(self.is_guessed, self.guess, state))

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
