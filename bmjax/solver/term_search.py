"""The search of a problem that has terms beyond pairs, or constraints."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from bmjax import devices, kernels
from bmjax.solver import budget
from bmjax.solver.chains import Population
from bmjax.solver.constrained import ConstrainedAnnealing, TermAnnealing, take_groups
from bmjax.solver.energies import Energies
from bmjax.solver.repair import repair
from bmjax.solver.rounds import Rounds
from bmjax.solver.solution import (
    CHAIN_OVERHEAD,
    FREE_SECONDS,
    MAX_NUMBERS,
    Progress,
    Solution,
    allow_for_rounding,
)
from bmjax.solver.strategies import Stage, Strategy

MAX_ENUMERATED_NUMBERS = 2**24  # The states times their terms, which take a fraction of a second.
CHAINS_FOR_TERMS = 32  # The native kernel updates so many at once.
MIN_LARGE_SIZE = 30_000  # With more units and members, longer anneals beat more chains.


def solve_with_terms(
    seed: np.ndarray,
    energies: Energies,
    chains: int | None,
    clock: budget.Clock,
    seconds: float,
    cycles: int | None,
    target: Any,
    progress: Progress | None,
) -> Solution:
    """Enumerate a small problem. Anneal any other, until a limit or its least possible energy."""

    def true_energy(whole_energy: Any) -> Fraction:
        return energies.offset + energies.unit * Fraction(whole_energy)

    def report(share: float) -> bool:
        energy = true_energy(search.best_energy)
        if progress:
            progress(min(share, 1.0), float(energy))
        return not search.best_violation and energy <= max(floor, target)

    count = chains or _chains_for_terms(energies)
    floor = true_energy(energy_floor(energies))
    floor = floor if energies.floor is None else max(floor, energies.floor)
    start, target = clock(), allow_for_rounding(target, energies, energies.offset)
    state, is_proved, method = best_by_enumeration(energies), True, "enumeration in float64"
    if state is None:
        search = TermSearch(seed, energies, count)
        start = clock() if not kernels.runs_at_once() else min(clock(), start + FREE_SECONDS)
        try:
            if cycles:
                cycles = budget.run_cycles(search, cycles, False, report)
            else:
                cycles = budget.run_growing_anneals(search, start + seconds, clock, report)
        except KeyboardInterrupt:
            cycles = None
        state, method = search.best_state, search.leader.name
        is_proved = not search.best_violation and true_energy(search.best_energy) <= floor
    else:
        cycles = cycles or 1
    energy = float(true_energy(energies.whole_energy(state)))
    method = "exact" if is_proved and energies.is_exact else method
    feasible = not energies.violations(state[None])[0]
    return Solution(
        state, energy, cycles, count, clock() - start, start, "sparse", method, feasible
    )


def _chains_for_terms(energies: Energies) -> int:
    """One vector of chains for each core, or four where penalties are tuned by their shares."""
    parts = (part for part in (energies.terms, energies.constraints) if part)
    size = len(energies.graph.biases) + sum(part.matrix.nnz for part in parts) + CHAIN_OVERHEAD
    per_core = CHAINS_FOR_TERMS * (4 if energies.constraints and size < MIN_LARGE_SIZE else 1)
    on_cpu = per_core * len(devices.available()) * kernels.threads()
    return max(1, min(devices.chains_at_once(on_cpu, size), MAX_NUMBERS // size))


class TermSearch(Rounds):
    """Anneals that grow. Of two states, the one that breaks the constraints less is the better."""

    def __init__(self, seed: np.ndarray, energies: Energies, count: int) -> None:
        self.energies, (graph, terms) = energies, (energies.graph.as_floats(), energies.terms)
        # The chains work in float32, so the numbers are scaled to about 1.
        term_weights = np.zeros(0) if terms is None else terms.weights.astype(float)
        largest = abs(np.concatenate([graph.weights, graph.biases, term_weights])).max()
        scale = 2.0 ** math.frexp(largest)[1]
        graph = graph._replace(weights=graph.weights / scale, biases=graph.biases / scale)
        terms = terms and terms._replace(weights=term_weights / scale)
        self.random = random = np.random.default_rng([*seed, 0])
        strategy: Strategy
        if energies.constraints is None:
            assert terms is not None
            strategy = TermAnnealing(random, graph, terms, count)
        else:
            strategy = ConstrainedAnnealing(graph, *take_groups(energies.constraints), count, terms)
        if not kernels.runs_at_once():
            strategy.step(random, strategy.init(random), Stage(np.zeros(1), 0))  # This compiles.
        super().__init__(seed, [strategy], len(graph.biases))
        self.best_state, self.best_energy = np.zeros(len(graph.biases), np.int8), math.inf
        self.best_violation = math.inf
        self._offer(strategy, self.best_state)

    def _offer(self, strategy: Strategy, state: np.ndarray) -> None:
        violation = self.energies.violations(state[None])[0]
        if violation > self.best_violation:
            return
        energy = self.energies.whole_energy(state)
        if violation < self.best_violation or energy < self.best_energy:
            self.best_state, self.best_energy, self.best_violation = state.copy(), energy, violation

    def _polish(self, strategy: Strategy, population: Population) -> None:
        self._offer_lowest(strategy, population, 4)  # Float32 may have misranked them.
        if self.energies.constraints and self.best_violation:
            state = strategy.decode(population.states)[population.energies.argmin()]
            self._offer(strategy, repair(self.random, self.energies.constraints, state))


def energy_floor(energies: Energies) -> Any:
    """No state's `whole_energy` is lower: it is that of a state that gained every weight."""
    arrays = [energies.graph.weights, energies.graph.biases]
    arrays += (
        [] if energies.terms is None else [energies.terms.weights * energies.terms.max_values()]
    )
    return -sum(array[array > 0].sum() for array in arrays)


def best_by_enumeration(energies: Energies) -> np.ndarray | None:
    """The best of all states, or None if they are too many."""
    graph, terms, size = energies.graph, energies.terms, len(energies.graph.biases)
    matrices = [part.matrix for part in (terms, energies.constraints) if part is not None]
    numbers = size + len(graph.weights) + sum(matrix.nnz for matrix in matrices)
    if size > math.log2(MAX_ENUMERATED_NUMBERS / max(1, numbers)):
        return None
    states = (np.arange(2**size)[:, None] >> np.arange(size) & 1).astype(np.int8)
    violations = energies.violations(states)
    states = states[violations == violations.min()]
    gains = list(_gains(energies, states))
    # Float64 narrows the choice to the states that its rounding could misrank.
    totals = sum(is_on @ weights.astype(float) for is_on, weights in gains)
    rounding = 1e-12 * sum(abs(weights.astype(float)).sum() for _, weights in gains)
    is_near = totals >= np.max(totals) - rounding
    exact_totals = sum(is_on[is_near].astype(weights.dtype) @ weights for is_on, weights in gains)
    return states[is_near][np.argmax(exact_totals)]


def _gains(energies: Energies, states: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For the biases, the edges and the terms: which of them each state gains, and the weights."""
    graph, terms = energies.graph, energies.terms
    yield states, graph.biases
    yield states[:, graph.first] & states[:, graph.second], graph.weights
    if terms is not None:
        yield terms.values(states), terms.weights
