"""The lowest state that can be found in a given time. docs/solving.md describes the method."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from numbers import Real
from typing import Any

import jax
import numpy as np
from jax import Array

from bmjax import checks, devices, kernels
from bmjax.machine import Machine, precision
from bmjax.machine.edge_list import EdgeList, from_spins, merged
from bmjax.randomness import checked_key
from bmjax.solver import budget
from bmjax.solver.chains import Cost
from bmjax.solver.portfolio import Portfolio
from bmjax.solver.reduction import Reduced, reduced

SECONDS, MOST_NUMBERS, LARGEST = 10.0, 2**30, 1e32
FREE_SECONDS = 0.25  # of setting up, that do not count

Progress = Callable[[float, float], None]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Solution:
    """The end of a search.

    Attributes:
        state: (units,), int8 zeros and ones, ordered as in `to_dense` or as a BQM's variables.
        energy: Its energy, from the numbers that the problem was built of. Whole ones are added up
            exactly, and others in float64.
        cycles: With `chains`, any `target` and the same key, this repeats the search. None after
            Ctrl-C, or if the computer's pace changed so much that the best state is from a search
            that was given up.
        chains: How many ran.
        seconds: The time spent searching.
        setup_seconds: The time spent before that: compiling, and up to 0.25 s of setting up.
        path: "dense" or "sparse".
        method: The strategy that found the state, or "exact" if it is known to be a least one:
            but for float64's rounding, unless all the numbers are whole.
    """

    state: np.ndarray
    energy: float
    cycles: int | None
    chains: int
    seconds: float
    setup_seconds: float
    path: str = field(metadata={"static": True})
    method: str = field(default="", metadata={"static": True})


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

    >>> bmjax.solve(key, bmjax.lattice((4, 4)), cycles=100).energy
    -32.0
    """
    checks.on_the_host("solve", key=key, machine=machine, seconds=seconds)
    _check_limits(seconds, cycles, target)
    seed, seconds = np.asarray(jax.random.key_data(checked_key(key))), seconds or SECONDS
    began, clock = time.perf_counter(), budget.started_clock()
    graph, offset = _energies(machine)
    unit = _unit(graph)
    scaled = (
        graph._replace(weights=graph.weights / unit, biases=graph.biases / unit)
        if unit < 1
        else graph
    )
    cost, problem = Cost.of(graph), reduced(scaled)
    count = _chain_count(cost, seconds) if chains is None else checks.count(chains, "chains")
    if count * cost.size > MOST_NUMBERS:
        raise ValueError(f"{count:,} chains would pass the limit of {MOST_NUMBERS:,} numbers")

    def energy(state: np.ndarray) -> Fraction:
        return Fraction(graph.energy(problem.expanded(state))) + offset

    made: int | None
    state, made, method, setup = np.zeros(0, np.int8), cycles or 1, "exact", 0.0
    if len(problem.graph.biases):
        search, compiling = _prepared(seed, problem, count, clock)
        planned = target is None and len(search.strategies) == 1
        pace = budget.measured_pace(search, seconds, clock) if planned and not cycles else None
        setup = min(clock(), compiling + FREE_SECONDS)
        constant = energy(search.best) - Fraction(search.lowest) * Fraction(unit)
        is_whole = not any((own % 1).any() for own in graph[2:])

        def lowest() -> Fraction:
            return constant + Fraction(search.lowest) * Fraction(unit)

        def report(share: float) -> None:
            if progress:
                progress(min(share, 1.0), float(lowest()))

        def reached() -> bool:
            if target is None or (is_whole and target % 1 == 0):
                return target is not None and lowest() <= target
            return lowest() <= target + 1e-12 * max(abs(target), abs(float(constant)))

        try:
            if cycles:
                made = budget.run(search, cycles, planned, report, reached)
            elif pace:
                made = budget.run_for(search, pace, seconds + setup, clock, report)
            else:
                made = budget.run_until(search, seconds + setup, clock, report, reached)
        except KeyboardInterrupt:
            made = None
        state, method = search.best, search.winner.name
    spent = time.perf_counter() - began - setup
    return Solution(
        problem.expanded(state), float(energy(state)), made, count, spent, setup, cost.path, method
    )


def _check_limits(seconds: float | None, cycles: int | None, target: float | None) -> None:
    if seconds is not None and cycles is not None:
        raise ValueError("give seconds or cycles, not both")
    if seconds is not None and not 0 < checks.numeric(seconds, "seconds") < math.inf:
        raise ValueError(f"seconds must be a positive number, got {seconds}")
    if cycles is not None and checks.count(cycles, "cycles") > budget.MOST_CYCLES:
        raise ValueError(f"{cycles:,} cycles are past the limit of {budget.MOST_CYCLES:,}")
    if target is not None and not (isinstance(target, Real | Array) and abs(target) < math.inf):
        raise ValueError(f"target must be a finite number, got {target!r}")


def _unit(graph: EdgeList) -> float:
    """A power of two that brings tiny numbers into float32's range, or 1."""
    largest = max(float(abs(own).max(initial=0)) for own in graph[2:])
    return 2.0 ** math.frexp(largest)[1] if 0 < largest < 1e-6 else 1.0


def _energies(problem: Any) -> tuple[EdgeList, Fraction]:
    """And the constant that they lack."""
    offset: Any
    if isinstance(problem, Machine):
        problem.layout.require_discrete("solve")
        if problem.layout.count("input") or any(own.categories for own in problem.layout.groups):
            raise ValueError("solve takes binary units and no inputs: use bmjax.anneal")
        graph, offset = (
            EdgeList.of(problem),
            precision.unrounded(problem).get("offset", problem.offset),
        )
    elif hasattr(problem, "edge_list"):
        graph, offset = problem.edge_list()
    elif hasattr(problem, "to_numpy_vectors") and hasattr(problem, "spin"):
        linear, (*ends, quadratic), offset = problem.to_numpy_vectors(list(problem.variables))
        whole = linear.dtype == object and all(isinstance(x, int) for x in (*linear, *quadratic))
        kind = object if whole else float
        graph = EdgeList(*ends, -quadratic.astype(kind), -linear.astype(kind))  # type: ignore[call-arg]
        if -1 in problem.vartype.value:
            graph, constant = from_spins(graph)
            offset = Fraction(float(offset)) + Fraction(constant)
    else:
        raise ValueError("solve takes a Machine, a Problem or a BinaryQuadraticModel")
    if not (all((abs(own) < LARGEST).all() for own in graph[2:]) and abs(offset) < math.inf):
        raise ValueError(f"solve needs finite weights and biases, under {LARGEST:g}")
    exact = isinstance(offset, int | Fraction)
    return merged(*graph.exact()), Fraction(offset if exact else float(offset))


def _prepared(
    seed: np.ndarray, problem: Reduced, count: int, clock: budget.Clock
) -> tuple[Portfolio, float]:
    """And the seconds that do not count, if the search is one that compiles."""
    before, search = clock(), Portfolio(seed, problem, count)
    compiles = not kernels.runs_at_once() or any(own.compiles for own in search.strategies)
    return search, (clock() - before) * compiles


def _chain_count(cost: Cost, seconds: float) -> int:
    """A few long chains beat many short ones, but a CPU runs 32 almost as fast as one."""
    each = int(np.clip(seconds * 1e9 / cost.nanoseconds / 1000, 8, 32))  # for 1,000 cycles or more
    on_cpu = (1 << each.bit_length() - 1) * len(devices.available()) * kernels.threads()
    return max(1, min(devices.chains_at_once(on_cpu, cost.size), MOST_NUMBERS // 4 // cost.size))
