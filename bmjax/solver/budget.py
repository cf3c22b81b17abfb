"""Fitting a search into a time, in such a way that its count of cycles alone repeats it."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bmjax import devices
from bmjax.solver.portfolio import Portfolio
from bmjax.solver.strategies import HOT, Stage

MOST_CYCLES = 2**32 - 1
Clock = Callable[[], float]
Report = Callable[[float], object]  # is given the share that is done


def started_clock() -> Clock:
    began = time.perf_counter()
    return lambda: devices.max_over_processes(time.perf_counter() - began)


def lengths() -> Iterator[int]:
    """The lengths that a plan can have. A search of N cycles is the next one, cut at N.

    The clock may thus end a search anywhere in its last fifth.
    """
    length = 1
    while length <= MOST_CYCLES:
        yield length
        length += max(1, length // 4)
    yield MOST_CYCLES


def run(
    search: Portfolio, cycles: int, planned: bool, report: Report, reached: Callable[[], bool]
) -> int:
    length = next(own for own in lengths() if own >= cycles) if planned else None
    for done in search.stages(length):
        report(done / cycles)
        if done >= cycles or reached():
            search.finish()
            return min(done, cycles)
    return cycles


def run_until(
    search: Portfolio, seconds: float, clock: Clock, report: Report, reached: Callable[[], bool]
) -> int:
    """Rounds that grow, and need no plan. Gives the cycles made."""
    before, longest = clock(), 0.0
    for done in search.stages(None):
        now = clock()
        before, longest = now, max(now - before, 0.9 * longest)
        report(now / seconds)
        if now + 2 * longest > seconds or reached() or done >= MOST_CYCLES // 2:
            break
    search.finish()
    return done


class Pace(NamedTuple):
    """The seconds of a stage with no cycles, of a cycle, and of a crossover of two states."""

    stage: float
    cycle: float
    parent: float

    def of(self, stage: Stage) -> float:
        return (
            self.stage * (1 + bool(stage.parents))
            + stage.cycles * self.cycle
            + stage.parents * self.parent
        )

    def times(self, factor: float) -> "Pace":
        return Pace(*(own * factor for own in self))


def run_for(
    search: Portfolio, pace: Pace, seconds: float, clock: Clock, report: Report
) -> int | None:
    """One plan that fills the time. If its pace was misjudged, another takes its place.

    Gives the cycles made, or None if the best state is from a plan that was given up.
    """
    retries, earlier = 2, []
    while True:
        shorter, length = _affordable(search, pace, seconds - clock())
        cycles, factor = _attempt(
            search, pace, (shorter, length), seconds, clock, report, retries > 0
        )
        if cycles:
            break
        earlier.append((search.lowest, search.best))
        search.forget()
        pace, retries = pace.times(factor), retries - 1
    for lowest, best in earlier:
        if lowest < search.lowest:
            search.lowest, search.best, cycles = lowest, best, None
    return cycles


def _attempt(
    search: Portfolio,
    pace: Pace,
    span: tuple[int, int],
    seconds: float,
    clock: Clock,
    report: Report,
    may_grow: bool,
) -> tuple[int | None, float]:
    """The cycles made, or else None and how much slower than `pace` it has lately been."""
    (shorter, length), rounds = span, search.planned(span[1])
    stages = [stage for schedule in rounds for stage in schedule[:-1]]
    foreseen = np.cumsum([0, *map(pace.of, stages)])
    least = foreseen[1 + np.argmax(np.cumsum([own.cycles for own in stages]) > shorter)]
    ends, recent, factor = [clock()], max(4, len(stages) // 16), 1.0
    for number, done in enumerate(search.stages(length), 1):
        ends.append(now := clock())
        report(now / seconds)
        if number == len(stages):
            break
        if number >= (
            recent := min(recent, max(1, len(stages) // 4))
        ):  # a mean of all stages would show a slowing too late
            factor = float(
                np.median(
                    np.diff(ends[-recent - 1 :]) / np.diff(foreseen[number - recent : number + 1])
                )
            )
        left = (seconds - now) / factor - pace.of(rounds[0][-1])
        if done > shorter and pace.of(stages[number]) > left:
            break
        late = (
            done <= shorter and least - foreseen[number] > left + seconds / 50 / factor and shorter
        )
        early = may_grow and recent <= number <= len(stages) / 6 and foreseen[-1] < 0.7 * left
        if late or early:
            return None, factor
    search.finish()
    return length if number == len(stages) else done, factor


def _affordable(search: Portfolio, pace: Pace, seconds: float) -> tuple[int, int]:
    """The longest plan that fits the time, after the one before it."""
    every = [own for own in lengths() if own == 1 or own * pace.cycle < seconds]
    while len(every) > 1:
        rounds = search.planned(every[-1])
        if len(rounds) * sum(map(pace.of, rounds[0])) <= seconds:
            break
        every.pop()
    return [0, *every][-2], every[-1]


def measured_pace(search: Portfolio, seconds: float, clock: Clock) -> Pace:
    strategy, random = search.plain, np.random.default_rng(0)
    population, warm = strategy.piloted, np.array([HOT * strategy.high / 2])

    def timed(action: Callable[..., object], *arguments: object) -> float:
        began = clock()
        action(random, *arguments)
        return clock() - began

    def of_cycles(count: int) -> float:
        return timed(strategy.step, population, Stage(warm, count, "resample"))

    empty, cycles = min(of_cycles(8), of_cycles(8)), 64
    while (spent := of_cycles(8 + cycles)) < max(
        min(seconds / 100, 0.2), min(2 * empty, seconds / 10)
    ):
        cycles *= 4
    some = population.states[: 2 if seconds < 30 * empty else 8]
    parent = timed(strategy.crossover, some, some[::-1]) / len(some) if strategy.crossover else 0
    return Pace(empty, max(spent - empty, spent / 4) / cycles, parent)
