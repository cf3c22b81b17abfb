"""The lowest state that can be found in a given time. docs/solving.md describes the method."""

import math
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from numbers import Real
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from bmjax import checks, devices, kernels
from bmjax.machine.edge_list import EdgeList
from bmjax.randomness import checked_key
from bmjax.solver import budget, enumeration, penalties, reduction, slack
from bmjax.solver.chains import Chains, cycle_nanoseconds, is_dense, suits_bits
from bmjax.solver.energies import Energies, energies_of
from bmjax.solver.permutations import Permutations
from bmjax.solver.portfolio import Portfolio
from bmjax.solver.solution import (
    CHAIN_OVERHEAD,
    FREE_SECONDS,
    MAX_NUMBERS,
    Progress,
    Solution,
    allow_for_rounding,
)
from bmjax.solver.term_search import solve_with_terms

DEFAULT_SECONDS = 10.0
# These are rough times per unit and edge: of a round of exact steps, of the portfolio's setting
# up, and of that setting up when the units are few enough to stay in cache.
REDUCTION_SECONDS_PER_TERM, PORTFOLIO_SECONDS_PER_TERM, CACHED_SECONDS_PER_TERM = 1.5e-7, 4e-6, 5e-7
ENUMERATED_PER_SECOND = 2e8  # This is under half of one core's pace, so a slower one finishes.
# Enumerating this many states is quicker than any cycle. So a search that is repeated from its
# reported cycles enumerates if, and only if, the timed search did.
ENUMERATED_PER_CYCLE = 8
# With one bit for each chain, a core runs this many in the time of the second number without.
# That pays if each still makes this many cycles, and one for every unit.
CHAINS_IN_BITS, COST_OF_BITS, MIN_CYCLES_IN_BITS = 512, 160, 4000


def solve(
    key: Array,
    machine: Any,
    *,
    seconds: float | None = None,
    cycles: int | None = None,
    chains: int | None = None,
    progress: Progress | None = None,
    target: float | None = None,
) -> Solution:
    """Search for the state of least energy, on all devices. Ctrl-C gives the best state so far.

    Args:
        key: A JAX random key of any kind.
        machine: A machine of binary units with no inputs, a `problems.Problem`, or dimod's BQM.
        seconds: The time for the search, compiling apart. By default 10.
        cycles: The length of the search, in place of `seconds`.
        chains: By default as the problem, the time and the devices suggest.
        progress: Called now and then with the fraction done and the lowest energy so far.
        target: Stop as soon as the energy is this or lower.

    >>> bmjax.solve(key, bmjax.lattice((3, 3), coupling=-1.0), cycles=100).energy
    -6.0
    """
    checks.require_eager("solve", key=key, machine=machine, seconds=seconds)
    _check_limits(seconds, cycles, target)
    seed = np.asarray(jax.random.key_data(checked_key(key)))
    seconds = seconds or DEFAULT_SECONDS
    clock = budget.start_clock()
    energies = energies_of(machine)
    count = _chain_count(energies.graph, seconds, chains)
    if energies.terms or energies.constraints:
        return solve_with_terms(seed, energies, chains, clock, seconds, cycles, target, progress)
    if target is None and energies.floor is not None:
        target = float(energies.floor)
    search = _Search(seed, energies, clock, seconds, cycles, target, progress)
    if not (outcome := search.enumerate()):
        if search.has_no_time_for_portfolio():  # One long chain then beats many short ones.
            outcome = search.anneal_by_the_clock(chains or 1)
        else:
            outcome = search.run_portfolio(count, may_use_bits=not (chains or cycles))
    return Solution(
        search.problem.expand(outcome.state),
        float(search.energy(outcome.state)),
        None if search.is_reduction_timed else outcome.cycles,
        outcome.chains or count,
        clock() - search.start,
        search.start,
        "dense" if is_dense(energies.graph) else "sparse",
        outcome.method,
    )


class _Outcome(NamedTuple):
    state: np.ndarray  # This is a state of the reduced problem.
    method: str
    cycles: int | None
    chains: int = 0


@dataclass
class _Search:
    """One call of `solve`. It reduces the problem, and has three ways to search what is left."""

    seed: np.ndarray
    energies: Energies
    clock: budget.Clock
    seconds: float
    cycles: int | None
    target: Any
    progress: Progress | None

    def __post_init__(self) -> None:
        """Make the exact steps that fit the time, and allow for rounding in the target."""
        energies = self.energies
        self.latest_start = self.clock() + FREE_SECONDS  # Later setting up counts as searching.
        self.is_rushed = not self.cycles and _is_slow_to_set_up(energies.graph, self.seconds / 4)
        # With few units the exact steps run in any case, since only they solve a knapsack.
        self.is_reduction_timed = self.is_rushed and _is_large(energies.graph)
        self.problem = reduction.reduce_problem(energies.graph, self._has_time_to_reduce)
        self.zeros = np.zeros(len(self.problem.graph.biases), np.int8)
        self.constant = self.energy(self.zeros)
        self.target = allow_for_rounding(self.target, energies, self.constant)

    def _has_time_to_reduce(self, graph: EdgeList) -> bool:
        """Whether one more round of exact steps fits in their quarter of the time."""
        if not self.is_reduction_timed:
            return True
        end = self.clock() + REDUCTION_SECONDS_PER_TERM * _term_count(graph)
        return end < self.latest_start + self.seconds / 4

    def _end_setup(self, compiling_seconds: float = 0.0) -> float:
        """Set the `start`, from which the search counts, and return its deadline."""
        self.start = min(self.clock(), self.latest_start + compiling_seconds)
        return self.start + self.seconds

    def energy(self, state: np.ndarray) -> Fraction:
        """The energy, in the user's terms, of a state of the reduced problem."""
        graph, offset, unit, *_ = self.energies
        return offset + unit * Fraction(graph.energy(self.problem.expand(state)))

    def report(self, share: float, energy: Fraction) -> bool:
        """Tell the caller of the progress, and return whether the target is met."""
        if self.progress:
            self.progress(min(share, 1.0), float(energy))
        return energy <= self.target

    def enumerate(self) -> _Outcome | None:
        """Try every state. Return None if that exceeds the limits, or its pace shows it will."""
        graph, labels = self.problem.graph, self.problem.components
        sizes = np.bincount(labels)
        if sizes.max(initial=0) > enumeration.MAX_UNITS or len(sizes) > reduction.MAX_COMPONENTS:
            return None
        components = list(reduction.split_components(graph, labels))
        work = sum(enumeration.work(component) for _, component in components)
        max_work: float = (self.cycles or budget.MAX_CYCLES) * ENUMERATED_PER_CYCLE
        max_work = max_work if self.cycles else min(max_work, self.seconds * ENUMERATED_PER_SECOND)
        # Chains reach a target far sooner than a long enumeration does.
        if work > (max_work if self.target == -math.inf else 0):
            return None
        self._end_setup()
        state, done = self.zeros.copy(), 0.0
        try:
            for units, component in components:
                for component_share, component_state in enumeration.stages(component):
                    state[units] = component_state
                    share = (done + component_share * enumeration.work(component)) / work
                    self.report(share, self.energy(state))
                    is_late = self.clock() - self.start > self.seconds * max(share, 1 / 5)
                    if is_late and share < 1 and not self.cycles:
                        return None
                done += enumeration.work(component)
        except KeyboardInterrupt:
            return _Outcome(state, "an enumeration that was cut short", None)
        method = "exact" if self.energies.is_exact else "elimination in float64"
        return _Outcome(state, method, self.cycles or math.ceil(work / ENUMERATED_PER_CYCLE) or 1)

    def has_no_time_for_portfolio(self) -> bool:
        """Plain annealing would break constraints, so those get the portfolio in any time."""
        graph = self.problem.graph
        if not self.is_rushed or not _is_slow_to_set_up(graph, self.seconds / 16):
            return False
        return _is_large(graph) or not (
            (self.problem.guess != reduction.NO_GUESS).any()
            or penalties.soften(graph)
            or slack.find_inequalities(graph.as_floats())[0]
            or penalties.permutation_table(graph.as_floats()) is not None
            or penalties.one_hot_groups(graph.as_floats())
        )

    def anneal_by_the_clock(self, count: int) -> _Outcome:
        """Run `budget.timed_anneal` with `count` chains, and keep its lowest state."""
        graph, random = self._scale_for_float32()[0].as_floats(), np.random.default_rng(self.seed)
        best, lowest = self.zeros, self.constant
        before, chains, compiles = self.clock(), Chains(graph), not kernels.runs_at_once()
        if compiles:
            chains.run(random, np.tile(best, (count, 1)), [0], 0)
        deadline = self._end_setup(self.clock() - before if compiles else 0)
        stages = budget.timed_anneal(random, graph, chains, count, self.clock, deadline)
        with suppress(KeyboardInterrupt):
            for share, state in stages:
                if (energy := self.energy(state)) < lowest:
                    best, lowest = state, energy
                if self.report(share, lowest):
                    break
        return _Outcome(best, "annealing", None, count)

    def run_portfolio(self, count: int, may_use_bits: bool) -> _Outcome:
        """Search for so many cycles, by a plan that fits the time, or by growing anneals."""
        (graph, unit), clock, cycles = self._scale_for_float32(), self.clock, self.cycles
        problem, before = self.problem._replace(graph=graph), clock()
        count_in_bits = may_use_bits and _count_in_bits(graph.as_floats(), self.seconds)
        search = Portfolio(self.seed, problem, count, count_in_bits or count)
        compiles = not kernels.runs_at_once() or isinstance(search.strategies[0], Permutations)
        compiling_seconds = (clock() - before) * compiles
        is_planned = self.target == -math.inf and len(search.strategies) == 1
        pace = is_planned and not cycles and budget.measure_pace(search, self.seconds, clock)
        deadline = self._end_setup(compiling_seconds)

        def report(share: float) -> bool:
            return self.report(share, self.constant + unit * Fraction(search.best_energy))

        try:
            if cycles:
                cycles = budget.run_cycles(search, cycles, is_planned, report)
            elif pace:
                cycles = budget.run_plan(search, pace, deadline, clock, report)
            else:
                cycles = budget.run_growing_anneals(search, deadline, clock, report)
        except KeyboardInterrupt:
            cycles = None
        return _Outcome(search.best_state, search.method, cycles, search.annealing.count)

    def _scale_for_float32(self) -> tuple[EdgeList, Fraction]:
        """The graph for the chains, and the energy of its unit.

        Tiny numbers, and the long whole numbers that stand for fractions, are scaled to about 1.
        """
        graph, unit = self.problem.graph, self.energies.unit
        largest = float(abs(np.append(graph.weights, graph.biases)).max())
        if largest > 1e-6 and (unit == 1 or graph.biases.dtype != object):
            return graph, unit
        first, second, weights, biases = graph.as_floats()
        scale = 2.0 ** math.frexp(largest)[1]
        return EdgeList(first, second, weights / scale, biases / scale), unit * Fraction(scale)


def _is_large(graph: EdgeList) -> bool:
    return len(graph.biases) > penalties.MAX_GROUPED_UNITS


def _term_count(graph: EdgeList) -> int:
    """The number of units and edges. Python's integers count for more, since they are slower."""
    return (len(graph.biases) + len(graph.weights)) * (8 if graph.biases.dtype == object else 1)


def _is_slow_to_set_up(graph: EdgeList, seconds: float) -> bool:
    """Whether setting up the portfolio would take more than these seconds from the search."""
    per_term = PORTFOLIO_SECONDS_PER_TERM if _is_large(graph) else CACHED_SECONDS_PER_TERM
    return per_term * _term_count(graph) > FREE_SECONDS + seconds


def _check_limits(seconds: float | None, cycles: int | None, target: float | None) -> None:
    if seconds is not None and cycles is not None:
        raise ValueError("give seconds or cycles, not both")
    if seconds is not None and not 0 < checks.numeric(seconds, "seconds") < math.inf:
        raise ValueError(f"seconds must be a positive number, got {seconds}")
    if cycles is not None and checks.count(cycles, "cycles") > budget.MAX_CYCLES:
        raise ValueError(f"{cycles:,} cycles are past the limit of {budget.MAX_CYCLES:,}")
    if target is not None and not (isinstance(target, Real | Array) and abs(target) < math.inf):
        raise ValueError(f"target must be a finite number, got {target!r}")


def _chain_count(graph: EdgeList, seconds: float, chains: int | None) -> int:
    """A few long chains beat many short ones, but a CPU runs 32 almost as fast as one."""
    size = len(graph.biases) + CHAIN_OVERHEAD
    if chains is None:
        cycles = seconds * 1e9 / cycle_nanoseconds(graph, is_dense(graph))
        per_core = int(np.clip(cycles / 1000, 8, 32))  # Each chain should make 1,000 cycles.
        per_core = 2 ** int(math.log2(per_core))
        on_cpu = per_core * len(devices.available()) * kernels.threads()
        chains = max(1, min(devices.chains_at_once(on_cpu, size), MAX_NUMBERS // 4 // size))
    if (count := checks.count(chains, "chains")) * size > MAX_NUMBERS:
        raise ValueError(f"{count:,} chains would pass the limit of {MAX_NUMBERS:,} numbers")
    return count


def _count_in_bits(graph: EdgeList, seconds: float) -> int:
    """The chains to run with one bit for each, or 0 if fewer and longer ones would do better."""
    size, count = len(graph.biases), CHAINS_IN_BITS * kernels.threads()
    cycles = seconds * 1e9 / (COST_OF_BITS * cycle_nanoseconds(graph, dense=False))
    is_affordable = cycles >= max(MIN_CYCLES_IN_BITS, size) and count * size <= MAX_NUMBERS // 16
    return count if is_affordable and suits_bits(graph) else 0
