"""Fitting a search into a time, in such a way that its count of cycles alone repeats it.

An anneal must know its length in advance. So a search of N cycles is defined as the first of
`plan_lengths()` that is at least N, cut off at N. The clock chooses only the plan and the cut.
"""

import math
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bmjax import devices
from bmjax.machine.edge_list import EdgeList
from bmjax.solver.chains import Chains, Random
from bmjax.solver.portfolio import Portfolio
from bmjax.solver.rounds import Rounds
from bmjax.solver.strategies import HOT_FRACTION, Stage, geometric_cooling, random_state_fields

MAX_CYCLES = 2**32 - 1  # The count of cycles must fit in 32 bits.
# A plan is given up if it cannot be cut until this share of the time past the deadline, or if it
# would use less than the second share of the time left. The latter stops after so many restarts.
MAX_OVERRUN_SHARE, MIN_USED_SHARE, MAX_RESTARTS_TO_GROW = 1 / 50, 0.7, 2
# The rest are for `timed_anneal`. Its hottest and coldest temperatures are these fractions of the
# local fields in a random state. A spin glass freezes at about 0.4.
TIMED_HOT_FRACTION, TIMED_COLD_FRACTION = 0.5, 0.08
TIMED_FIELD_QUANTILES = 0.1, 0.8  # Over the units: the field for the coldest, and for the hottest.
FIRST_CYCLES, FIRST_SECONDS_PER_TERM = 8, 1.2e-7  # The first stage, and one chain's time for it.
TIMED_QUENCH_CYCLES = 3  # It ends with this many cycles at T = 0.
MIN_TIMED_STAGES = 10  # In a long anneal, this bounds the time to an interrupt.

Clock = Callable[[], float]
Report = Callable[[float], bool]  # Told the share that is done, it says whether the target is met.


def start_clock() -> Clock:
    """A clock of the seconds from now, which all processes read alike."""
    began = time.perf_counter()
    return lambda: devices.max_over_processes(time.perf_counter() - began)


def plan_lengths() -> Iterator[int]:
    """Each is a quarter longer than the last, so a plan may be cut anywhere in its last fifth."""
    length = 1
    while length <= MAX_CYCLES:
        yield length
        length += max(1, length // 4)
    yield MAX_CYCLES


def run_cycles(search: Rounds, cycles: int, is_planned: bool, report: Report) -> int:
    """Search for this many cycles or until the target is met, and return the cycles made."""
    length = next(length for length in plan_lengths() if length >= cycles) if is_planned else None
    for done in search.stages(length):
        if report(done / cycles) or done >= cycles:
            search.finish()
            return min(done, cycles)
    return cycles


def run_growing_anneals(search: Rounds, deadline: float, clock: Clock, report: Report) -> int:
    """Search with no plan while two more stages fit the time, and return the cycles made."""
    before, stage_seconds = clock(), 0.0
    for done in search.stages(None):
        now = clock()
        before, stage_seconds = now, max(now - before, 0.9 * stage_seconds)  # a decaying maximum
        if report(now / deadline) or now + 2 * stage_seconds > deadline or done >= MAX_CYCLES // 2:
            break
    search.finish()
    return done


class Pace(NamedTuple):
    """The seconds that a call of the kernel, a cycle, and a crossover of two states each take."""

    call: float
    cycle: float
    crossover: float

    def seconds(self, stage: Stage) -> float:
        calls = 2 if stage.crossovers else 1  # The second one computes the new states' energies.
        return calls * self.call + stage.cycles * self.cycle + stage.crossovers * self.crossover


def run_plan(
    search: Portfolio, pace: Pace, deadline: float, clock: Clock, report: Report
) -> int | None:
    """Run the longest plan that fits the time. If the pace was misjudged, start another.

    Return the cycles made, or None if the best state is from a plan that was abandoned.
    """
    abandoned: list = []
    while True:
        may_grow = len(abandoned) < MAX_RESTARTS_TO_GROW
        cycles, slowdown = _try_plan(search, pace, deadline, clock, report, may_grow)
        if cycles:
            break
        abandoned.append((search.best_energy, search.best_state))
        search.reset()
        pace = Pace(*(seconds * slowdown for seconds in pace))
    for energy, state in abandoned:
        if energy < search.best_energy:
            search.best_energy, search.best_state, cycles = energy, state, None
    return cycles


def _try_plan(
    search: Portfolio, pace: Pace, deadline: float, clock: Clock, report: Report, may_grow: bool
) -> tuple[int | None, float]:
    """Return the cycles made, or None on giving up, and the real seconds per predicted second."""
    # A cut within `shorter_length` cycles would be repeated as the shorter plan, so none is made.
    shorter_length, length = _longest_plans(search, pace, deadline - clock())
    schedules = search.plan(length)
    stages = [stage for schedule in schedules for stage in schedule[:-1]]
    predicted_ends = np.cumsum([0, *map(pace.seconds, stages)])
    may_cut_after = np.cumsum([stage.cycles for stage in stages]) > shorter_length
    earliest_cut = predicted_ends[1 + may_cut_after.argmax()]
    # Only the latest stages measure the pace. A mean of all would show a slowdown too late.
    # They are a sixteenth of the stages or at least 4, but no more than a quarter.
    window = min(max(4, len(stages) // 16), max(1, len(stages) // 4))
    ends, slowdown = [clock()], 1.0
    for number, done in enumerate(search.stages(length), 1):
        ends.append(now := clock())
        report(now / deadline)
        if number == len(stages):
            break
        if number >= window:
            predicted = np.diff(predicted_ends[number - window : number + 1])
            slowdown = float(np.median(np.diff(ends[-window - 1 :]) / predicted))
        # This is in predicted seconds, and reserves the time for the final quench.
        time_left = (deadline - now) / slowdown - pace.seconds(schedules[0][-1])
        if done > shorter_length and pace.seconds(stages[number]) > time_left:
            break
        allowance = MAX_OVERRUN_SHARE * deadline / slowdown
        overruns = earliest_cut - predicted_ends[number] > time_left + allowance
        is_too_long = overruns and shorter_length > 0 and done <= shorter_length
        is_early = window <= number <= len(stages) / 6  # The pace is known, and little is lost.
        is_too_short = is_early and predicted_ends[-1] < MIN_USED_SHARE * time_left
        if is_too_long or (may_grow and is_too_short):
            return None, slowdown
    search.finish()
    return length if number == len(stages) else done, slowdown


def _longest_plans(search: Portfolio, pace: Pace, seconds: float) -> tuple[int, int]:
    """The lengths of the two longest plans that fit the time, the shorter first."""
    lengths = [length for length in plan_lengths() if length == 1 or length * pace.cycle < seconds]
    while len(lengths) > 1:
        schedules = search.plan(lengths[-1])
        if len(schedules) * sum(map(pace.seconds, schedules[0])) <= seconds:
            break
        lengths.pop()
    return [0, *lengths][-2], lengths[-1]


def measure_pace(search: Portfolio, seconds: float, clock: Clock) -> Pace:
    """Time ever longer stages, until one takes 1% of the `seconds` and outweighs its overhead."""
    strategy, random = search.annealing, np.random.default_rng(0)
    temperature = np.array([HOT_FRACTION * strategy.scales.strong / 2])

    def time_call(function: Callable[..., object], *arguments: object) -> float:
        began = clock()
        function(random, *arguments)
        return clock() - began

    def time_cycles(count: int) -> float:
        return time_call(strategy.step, strategy.pilot, Stage(temperature, count, "resample"))

    # A call of 8 cycles stands for the overhead.
    overhead, cycles = min(time_cycles(8), time_cycles(8)), 64
    # The 1% is capped at 0.2 s, and twice the overhead at a tenth of the time.
    min_seconds = max(min(seconds / 100, 0.2), min(2 * overhead, seconds / 10))
    while (elapsed := time_cycles(8 + cycles)) < min_seconds:
        cycles *= 4
    states = strategy.pilot.states[: 2 if seconds < 30 * overhead else 8]  # Few, if time is short.
    crossing = (
        time_call(strategy.crossover.cross, states, states[::-1]) if strategy.crossover else 0
    )
    in_cycles = max(elapsed - overhead, elapsed / 4)  # The floor is for an overstated overhead.
    return Pace(overhead, in_cycles / cycles, crossing / len(states))


def timed_anneal(
    random: Random, graph: EdgeList, chains: Chains, count: int, clock: Clock, deadline: float
) -> Iterator[tuple[float, np.ndarray]]:
    """An anneal by the clock alone. Yield the share that is done, and the lowest chain's state.

    It is for a problem too large for a pilot anneal and `measure_pace`, which cost dozens of cycles
    each. The temperatures come from the weights, and each stage is sized by the one before it.
    """
    fields = random_state_fields(graph)[1]
    weak, strong = np.quantile(fields[fields > 0] if fields.any() else 1.0, TIMED_FIELD_QUANTILES)
    cooling = geometric_cooling(TIMED_HOT_FRACTION * strong, TIMED_COLD_FRACTION * weak)
    states = random.integers(0, 2, (count, chains.size), np.int8)
    # Every stage lays the graph out anew, so none is much shorter than the first.
    shortest = FIRST_SECONDS_PER_TERM * (chains.size + len(graph.weights)) * count
    share, cycles, last_seconds, now = 0.0, 0, math.inf, clock()
    longest = (deadline - now) / MIN_TIMED_STAGES
    while share < 1:
        left = deadline - now
        if left < 3 * shortest:  # Too little is left to be worth splitting.
            seconds, end = left, 1.0
        else:
            seconds = min(left / 2, max(longest, 4 * shortest)) if share else shortest
            end = share + (1 - share) * seconds / left
        # The stage is sized for the worst case, where its fixed cost is nothing or `shortest`.
        factor = seconds / last_seconds
        if shortest < seconds < last_seconds:
            factor = (seconds - shortest) / (last_seconds - shortest)
        cycles = max(FIRST_CYCLES, int(factor * cycles))
        temperatures = cooling(np.linspace(share, end, cycles))
        if end == 1:
            temperatures[-TIMED_QUENCH_CYCLES:] = 0
        states, energies = chains.run(random, states, temperatures, 1)
        before, now = now, clock()
        shortest = shortest if share else now - before
        share, last_seconds = end, now - before
        yield share, states[energies.argmin()]
