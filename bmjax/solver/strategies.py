"""Ways to search, each a `schedule` of stages with an `init` and a `step`. None has a clock."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from bmjax.machine.edge_list import EdgeList, sums
from bmjax.solver.chains import Chains, Cost, machine_of
from bmjax.solver.crossover import Crossover

STAGES, STAGE_NANOSECONDS, MOST_STAGE_CYCLES = 100, 4e6, 2**14  # bound the time to an interrupt
STAGE_CYCLES, STAGE_TEMPERATURES = 500, 32  # a call of the kernel costs as much as many cycles
PILOT_CYCLES, QUENCH_CYCLES = 8, 8
HOT, REHEATED, COLD = 0.2, 0.15, 0.07  # as fractions of the gaps in a local minimum
IN_FIELDS = 0.4, 0.6  # of the cold and the hot end: fields widen the gaps, but raise no barriers
WARM_FRACTION, COLD_FRACTION = 0.02, 0.04  # of the cycles, spent above and below that range
FEWEST_RESAMPLED = 3000  # units; on fewer, independent chains find more
FEW_EDGES, FEWEST_CROSSED = 8, 256  # for each unit; units
PERCOLATING = 0.9  # the largest cluster's share, past which a crossover has little to choose
MOST_REHEATS, CYCLES_FOR_A_REHEAT, CYCLES_FOR_A_PARENT = 24, 1500, 64
REHEATED_SHARE = 0.7  # of the cycles

Random = np.random.Generator


class Stage(NamedTuple):
    """`repeats` cycles at each temperature, and `then` a move among the chains.

    Attributes:
        then: "resample" by `cooling`, the coming rise of 1 / T; "cross" each chain with its former
            self and with another; "merge" the best `parents`; or nothing.
    """

    temperatures: np.ndarray
    repeats: int
    then: str = ""
    cooling: float = 0.0
    parents: int = 0  # how many crossovers of two states the move makes

    @property
    def cycles(self) -> int:
        return len(self.temperatures) * self.repeats


class Population(NamedTuple):
    states: np.ndarray  # in the strategy's own form
    energies: np.ndarray  # likewise


class Strategy(Protocol):
    name: str
    compiles: bool  # even where the kernel needs no compiling

    def schedule(self, cycles: int) -> list[Stage]:
        """One anneal of about so many cycles. The last stage ends it, wherever it was cut off."""

    def init(self, random: Random) -> Population: ...

    def step(self, random: Random, population: Population, stage: Stage) -> Population: ...

    def units(self, states: np.ndarray) -> np.ndarray:
        """The problem's own states."""


def spread(
    course: Callable[[np.ndarray], np.ndarray], cycles: int, cost: Cost, resample: bool = False
) -> list[Stage]:
    """An anneal whose `course` gives the temperature at each fraction of the way."""
    most = np.clip(STAGE_NANOSECONDS / cost.nanoseconds, 16, MOST_STAGE_CYCLES)
    count = max(1, min(STAGES, cycles // STAGE_CYCLES), math.ceil(cycles / most))
    repeats = max(1, math.ceil(cycles / count / STAGE_TEMPERATURES))
    total = count * max(1, cycles // count // repeats)
    temperatures = course((np.arange(total) + 0.5) / total).reshape(count, -1)
    coolings = np.append(np.diff(1 / temperatures[:, -1]), 0)
    return [
        Stage(t, repeats, "resample" * resample, c)
        for t, c in zip(temperatures, coolings, strict=True)
    ]


def geometric(hot: float, cold: float) -> Callable[[np.ndarray], np.ndarray]:
    return lambda fractions: hot * (cold / hot) ** fractions


def scales(sizes: np.ndarray) -> tuple[float, float]:
    """A temperature at which the largest of these steps is taken, and one that few are."""
    sizes = abs(sizes)[abs(sizes) > 1e-9 * abs(sizes).max()] if sizes.any() else np.ones(1)
    return float(sizes.max()), float(np.quantile(sizes, 0.05)) / 6


class Annealing:
    """Of binary units. On a graph with few edges, chains exchange patches between reheats.

    If it is large and its patches are all one, it is population annealing: lower chains are copied
    over higher ones as they cool.
    """

    compiles = False

    def __init__(self, random: Random, graph: EdgeList, components: np.ndarray, count: int) -> None:
        graph, size = _levelled(graph, components), len(graph.biases)
        self.chains, self.cost, self.count = Chains(machine_of(graph)), Cost.of(graph), count
        squares = graph.totals(graph.weights**2, graph.weights**2)
        fields = abs(graph.gaps(np.full(size, 0.5)))
        widest = np.hypot(fields, np.sqrt(squares) / 2)
        self.widest = widest.max(), min(scales(graph.weights)[1], widest.min() / 40)
        pilot = [*np.geomspace(np.median(widest), np.median(widest) / 20, 4), 0]
        self.piloted = Population(
            *self.chains.run(random, self.init(random).states, np.array(pilot), PILOT_CYCLES)
        )
        some = self.piloted.states[: int(np.clip(10**6 // len(graph.weights), 2, 8))]
        gaps = np.mean([abs(graph.gaps(state)) for state in some], axis=0)
        self.low, self.high = np.quantile(gaps[gaps > 0] if gaps.any() else widest, [0.3, 0.7])
        if np.mean(fields > widest / 4) > 0.5:
            self.low, self.high = IN_FIELDS[0] * self.low, IN_FIELDS[1] * self.high
        sparse, apart = len(graph.weights) <= FEW_EDGES * size, components.any()
        self.crossover, self.resamples = None, size >= FEWEST_RESAMPLED
        if count > 1 and (apart or (sparse and size > FEWEST_CROSSED)):
            self.crossover = Crossover(graph, None if sparse else components)
            self.resamples &= self.crossover.largest_share(some[1:], some[:-1]) > PERCOLATING
        self.in_patches = bool(self.crossover) and not self.resamples
        self.name = (
            "population " * bool(self.resamples) + "annealing" + " with crossover" * self.in_patches
        )

    def schedule(self, cycles: int) -> list[Stage]:
        reheats = min(MOST_REHEATS, cycles // CYCLES_FOR_A_REHEAT) * self.in_patches
        each = int(REHEATED_SHARE * cycles / max(reheats, 8)) // 16
        first, hot, cold = cycles - reheats * each * 16, HOT * self.high, COLD * self.low
        knots = [0, WARM_FRACTION, 1 - COLD_FRACTION, 1]
        beyond = np.log([max(1, self.widest[0] / hot), 1, 1, min(1, self.widest[1] / cold)])

        def course(fractions: np.ndarray) -> np.ndarray:
            main = np.interp(fractions, knots[1:3], [hot, cold])
            return main * np.exp(np.interp(fractions, knots, beyond))

        stages = spread(course, first, self.cost, resample=bool(self.resamples))
        reheat = np.append(np.linspace(REHEATED * self.high, cold, 15), 0)
        stages += [Stage(reheat, each, "cross", parents=self.count * 3 // 2)] * reheats
        parents = min(self.count - 1, cycles // CYCLES_FOR_A_PARENT) * bool(self.crossover)
        return [
            *stages,
            Stage(np.zeros(1), QUENCH_CYCLES, "merge" * bool(parents), parents=parents),
        ]

    def init(self, random: Random) -> Population:
        return Population(
            random.integers(0, 2, (self.count, self.chains.size), np.int8), np.zeros(self.count)
        )

    def step(self, random: Random, population: Population, stage: Stage) -> Population:
        states, energies = self.chains.run(random, population.states, *stage[:2])
        if stage.then == "resample":
            return resampled(random, Population(states, energies), stage.cooling)
        if not (stage.then and self.crossover):
            return Population(states, energies)
        if stage.then == "cross":
            states, half = self.crossover(random, population.states, states), self.count // 2
            pairs = self.crossover(random, states[:half], states[-half:]).repeat(2, axis=0)
            states = np.vstack([pairs, states[half:-half]])
        else:
            order = np.argsort(energies, kind="stable")[: 1 + stage.parents]
            states[order[0]] = self.crossover.merged(random, states[order])
        return Population(*self.chains.run(random, states, np.zeros(1), 0))

    def units(self, states: np.ndarray) -> np.ndarray:
        return states


def _levelled(graph: EdgeList, components: np.ndarray) -> EdgeList:
    """Each component by a power of two, so that they all freeze at about one temperature."""
    labels, count = components[graph.first], components.max() + 1
    means = sums(labels, abs(graph.weights), count) / np.bincount(labels, minlength=count).clip(1)
    factors = 4.0 ** np.trunc(
        np.log2(means[np.bincount(labels).argmax()] / means.clip(1e-300)) / 2
    ).clip(-200, 200)
    factors[means == 0] = 1
    return graph._replace(
        weights=graph.weights * factors[labels], biases=graph.biases * factors[components]
    )


def resampled(random: Random, population: Population, cooling: float) -> Population:
    """Systematically, by the weights that take the chains to the next temperature."""
    energies = population.energies
    ends = np.cumsum(np.exp(-max(cooling, 0) * (energies - energies.min())))
    marks = (np.arange(len(ends)) + random.random()) / len(ends) * ends[-1]
    return Population(*(own[np.searchsorted(ends[:-1], marks)] for own in population))


class OneHot:
    """Each group is a categorical unit, with a further value for none of its units.

    One update thus moves the unit that is on, and never meets the penalty between them.
    """

    name, compiles = "annealing of one-hot groups", False

    def __init__(self, graph: EdgeList, groups: list[np.ndarray], count: int) -> None:
        size, self.count = len(graph.biases), count
        alone = np.setdiff1d(np.arange(size), np.concatenate(groups))
        order = np.concatenate([*(np.append(group, size) for group in groups), alone])
        widths = tuple(len(group) + 1 for group in groups) + (1,) * len(alone)
        unit, self.places = (
            np.repeat(np.arange(len(widths)), widths),
            np.argsort(order, kind="stable")[:size],
        )
        biases, starts = np.append(graph.biases, 0)[order], np.cumsum(widths) - widths
        biases -= (np.maximum.reduceat(biases, starts) * (np.array(widths) > 1))[unit]
        first, second = self.places[graph.first], self.places[graph.second]
        between = unit[first] != unit[second]
        own = EdgeList(first[between], second[between], graph.weights[between], biases)
        self.chains, self.cost = Chains(machine_of(own, widths)), Cost.of(own, dense=True)
        self.range: Any = scales(np.append(own.weights, biases))
        self.first = np.isin(np.arange(len(order)), starts).astype(np.int8)

    def schedule(self, cycles: int) -> list[Stage]:
        course = geometric(self.range[0] / 2, self.range[1])
        return [
            *spread(course, cycles, self.cost),
            Stage(np.zeros(1), QUENCH_CYCLES),
        ]

    def init(self, random: Random) -> Population:
        return Population(
            *self.chains.run(
                random, np.tile(self.first, (self.count, 1)), np.array([100 * self.range[0]]), 1
            )
        )

    def step(self, random: Random, population: Population, stage: Stage) -> Population:
        return Population(*self.chains.run(random, population.states, *stage[:2]))

    def units(self, states: np.ndarray) -> np.ndarray:
        return states[:, self.places]
