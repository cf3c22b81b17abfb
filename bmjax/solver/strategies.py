"""Ways to search, each a `schedule` of stages with an `init` and a `step`. None reads a clock."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from bmjax.machine.edge_list import EdgeList, sum_by_index
from bmjax.solver.chains import Chains, Population, Random
from bmjax.solver.crossover import Crossover

# A call of the kernel costs as much as many cycles, so stages are few and long. But they are cut
# at the next two limits, which bound the time to an interrupt.
USUAL_STAGES, USUAL_STAGE_CYCLES, MAX_STAGE_TEMPERATURES = 100, 500, 32
MAX_STAGE_NANOSECONDS, MAX_STAGE_CYCLES = 4e6, 2**14
MIN_STAGE_CAP = 16  # However slow the cycles are, a stage may have this many.
PILOT_CYCLES, QUENCH_CYCLES = 8, 8  # At each temperature of the pilot, and at the final T = 0.
# The main range of temperatures, as fractions of the local fields in a local minimum.
HOT_FRACTION, REHEAT_FRACTION, COLD_FRACTION = 0.2, 0.15, 0.07
FIELD_QUANTILES = 0.3, 0.7  # Over the units: the weak field for its cold end, and the strong one.
# External fields add to the local fields but raise no barriers, so they scale that range down.
COLD_FACTOR_IN_FIELDS, HOT_FACTOR_IN_FIELDS = 0.4, 0.6
# The shares of the cycles that are spent above that range, below it, and at most in reheats.
HOTTER_SHARE, COLDER_SHARE, REHEAT_SHARE = 0.02, 0.04, 0.7
MAX_REHEATS, CYCLES_PER_REHEAT, REHEAT_TEMPERATURES, CYCLES_PER_MERGE = 24, 1500, 16, 64
PILOT_COOLING = 20  # The factor by which T falls in the pilot.
MIN_RESAMPLED_UNITS = 3000  # On fewer units, independent chains find lower states.
# Crossover needs a graph that is sparse and large enough to differ in many separate clusters.
MAX_CROSSOVER_EDGES_PER_UNIT, MIN_CROSSOVER_UNITS, MAX_CLUSTER_SHARE = 8, 256, 0.9

Cooling = Callable[[np.ndarray], np.ndarray]  # The temperature at each fraction of an anneal.


class Stage(NamedTuple):
    """`repeats` cycles at each temperature, followed by a move among the chains.

    Attributes:
        move: "resample" the chains for the coming rise of 1 / T, which is `beta_step`; "cross" each
            chain with its former state and then with another chain; "merge" the best; "adapt" the
            penalties of constraints, and resample; or nothing.
        crossovers: How many crossovers of two states the move makes.
    """

    temperatures: np.ndarray
    repeats: int
    move: str = ""
    beta_step: float = 0.0
    crossovers: int = 0

    @property
    def cycles(self) -> int:
        return len(self.temperatures) * self.repeats


QUENCH = Stage(np.zeros(1), QUENCH_CYCLES)


class Strategy(Protocol):
    name: str

    def schedule(self, cycles: int) -> list[Stage]:
        """One anneal of about so many cycles. The last stage ends it, wherever it was cut off."""

    def init(self, random: Random) -> Population: ...

    def step(self, random: Random, population: Population, stage: Stage) -> Population: ...

    def decode(self, states: np.ndarray) -> np.ndarray:
        """The states as the problem's binary units."""


def anneal_stages(cooling: Cooling, cycles: int, nanoseconds: float, move: str = "") -> list[Stage]:
    """An anneal of about so many cycles, each of which takes a chain `nanoseconds`."""
    max_cycles = np.clip(MAX_STAGE_NANOSECONDS / nanoseconds, MIN_STAGE_CAP, MAX_STAGE_CYCLES)
    count = max(1, min(USUAL_STAGES, cycles // USUAL_STAGE_CYCLES), math.ceil(cycles / max_cycles))
    repeats = max(1, math.ceil(cycles / count / MAX_STAGE_TEMPERATURES))
    total = count * max(1, cycles // count // repeats)
    temperatures = cooling((np.arange(total) + 0.5) / total).reshape(count, -1)
    beta_steps = np.append(np.diff(1 / temperatures[:, -1]), 0)
    return [Stage(temperatures[k], repeats, move, beta_steps[k]) for k in range(count)]


def geometric_cooling(hot: float, cold: float) -> Cooling:
    return lambda fractions: hot * (cold / hot) ** fractions


def temperature_bounds(steps: np.ndarray) -> tuple[float, float]:
    """A temperature at which chains climb any of these steps in energy, and one at which few.

    At the second, the chance to climb a step at the 5th percentile is e⁻⁶. Steps under a billionth
    of the largest count as zero.
    """
    steps = abs(steps)[abs(steps) > 1e-9 * abs(steps).max()] if steps.any() else np.ones(1)
    return float(steps.max()), float(np.quantile(steps, 0.05)) / 6


def random_state_fields(graph: EdgeList) -> tuple[np.ndarray, np.ndarray]:
    """The size of each unit's mean local field over all states, and its root mean square."""
    means = abs(graph.local_fields(np.full(len(graph.biases), 0.5)))
    return means, np.hypot(means, np.sqrt(graph.totals(graph.weights**2, graph.weights**2)) / 2)


def resample(random: Random, energies: np.ndarray, beta_step: float) -> np.ndarray:
    """Each chain's ancestor, by systematic resampling with the weights exp(-Δβ E)."""
    cumulative = np.cumsum(np.exp(-max(beta_step, 0) * (energies - energies.min())))
    points = (np.arange(len(energies)) + random.random()) / len(energies) * cumulative[-1]
    return np.searchsorted(cumulative[:-1], points)


class FieldScales(NamedTuple):
    """A `weak` and a `strong` local field in a local minimum, and the ends of an anneal."""

    weak: float
    strong: float
    hottest: float
    coldest: float

    @classmethod
    def of(cls, in_minima: np.ndarray, at_random: np.ndarray, weights: np.ndarray) -> "FieldScales":
        """From the sizes of the units' local fields, in minima and in random states."""
        # The anneal ends far below the smallest weights, and below the weakest unit's field.
        coldest = min(temperature_bounds(weights)[1], at_random.min() / 40)
        weak, strong = np.quantile(in_minima, FIELD_QUANTILES)
        return cls(weak, strong, at_random.max(), coldest)

    def cooling(self, fractions: np.ndarray) -> np.ndarray:
        """Linear from hot to cold, with a short geometric stretch beyond either end."""
        hot, cold = HOT_FRACTION * self.strong, COLD_FRACTION * self.weak
        knots = [0, HOTTER_SHARE, 1 - COLDER_SHARE, 1]
        log_factors = np.log([max(1, self.hottest / hot), 1, 1, min(1, self.coldest / cold)])
        linear = np.interp(fractions, knots[1:3], [hot, cold])
        return linear * np.exp(np.interp(fractions, knots, log_factors))


class Annealing:
    """Simulated annealing (Kirkpatrick, Gelatt and Vecchi, 1983), scaled by a short pilot anneal.

    On a sparse graph the chains are then reheated, and exchange clusters by `Crossover`. If the
    graph is large and has no such clusters, it is population annealing (Hukushima and Iba, 2003).
    """

    def __init__(self, random: Random, graph: EdgeList, components: np.ndarray, count: int) -> None:
        """Run the pilot. Its local minima set the temperatures, and whether crossover can help."""
        graph, size = _equalize_components(graph, components), len(graph.biases)
        self.chains, self.count = Chains(graph), count
        external_fields, rms_fields = random_state_fields(graph)
        median = np.median(rms_fields)
        pilot = Stage(np.append(np.geomspace(median, median / PILOT_COOLING, 4), 0), PILOT_CYCLES)
        self.pilot = self.step(random, self.init(random), pilot)
        # From 2 to 8 minima are examined, with about a million edges in all.
        minima = self.pilot.states[: int(np.clip(10**6 // len(graph.weights), 2, 8))]
        local_fields = np.mean([abs(graph.local_fields(state)) for state in minima], axis=0)
        local_fields = local_fields[local_fields > 0] if local_fields.any() else rms_fields
        self.scales = scales = FieldScales.of(local_fields, rms_fields, graph.weights)
        if np.mean(external_fields > rms_fields / 4) > 0.5:  # Most feel a strong external field.
            weak, strong = COLD_FACTOR_IN_FIELDS * scales.weak, HOT_FACTOR_IN_FIELDS * scales.strong
            self.scales = scales._replace(weak=weak, strong=strong)

        is_sparse = len(graph.weights) <= MAX_CROSSOVER_EDGES_PER_UNIT * size
        self.crossover, self.resamples = None, size >= MIN_RESAMPLED_UNITS
        if count > 1 and (components.any() or (is_sparse and size > MIN_CROSSOVER_UNITS)):
            self.crossover = Crossover(self.chains, inverts=is_sparse)
            share = self.crossover.largest_cluster_share(graph, minima[0], minima[1])
            self.resamples &= share > MAX_CLUSTER_SHARE
        self.reheats = bool(self.crossover) and not self.resamples
        self.name = "population annealing" if self.resamples else "annealing"
        self.name += " with crossover" if self.reheats else ""

    def schedule(self, cycles: int) -> list[Stage]:
        """One anneal, then any reheats with crossover, and a quench that merges the best chains."""
        reheats = min(MAX_REHEATS, cycles // CYCLES_PER_REHEAT) if self.reheats else 0
        # No one reheat takes more than an eighth of their share.
        repeats = int(REHEAT_SHARE * cycles / max(reheats, 8)) // REHEAT_TEMPERATURES
        ends = REHEAT_FRACTION * self.scales.strong, COLD_FRACTION * self.scales.weak
        ramp = np.linspace(*ends, REHEAT_TEMPERATURES - 1)
        # A crossover for each chain with its former state, and one for each pair of chains.
        reheat = Stage(np.append(ramp, 0), repeats, "cross", crossovers=self.count * 3 // 2)
        move, cycles_left = "resample" if self.resamples else "", cycles - reheats * reheat.cycles
        anneal = anneal_stages(self.scales.cooling, cycles_left, self.chains.nanoseconds, move)
        merges = min(self.count - 1, cycles // CYCLES_PER_MERGE) if self.crossover else 0
        quench = QUENCH._replace(move="merge", crossovers=merges) if merges else QUENCH
        return [*anneal, *[reheat] * reheats, quench]

    def init(self, random: Random) -> Population:
        states = random.integers(0, 2, (self.count, self.chains.size), np.int8)
        return Population(states, np.zeros(self.count))

    def step(self, random: Random, population: Population, stage: Stage) -> Population:
        """Run the stage's cycles, and then its move."""
        parents = population.states
        states, energies = self.chains.run(random, parents, stage.temperatures, stage.repeats)
        if stage.move == "resample":
            ancestors = resample(random, energies, stage.beta_step)
            return Population(states[ancestors], energies[ancestors])
        if not (stage.move and self.crossover):
            return Population(states, energies)
        if stage.move == "cross":
            states, half = self.crossover.cross(random, parents, states), self.count // 2
            children = self.crossover.cross(random, states[:half], states[-half:])
            states = np.vstack([children.repeat(2, axis=0), states[half:-half]])
        else:
            best = np.argsort(energies, kind="stable")[: 1 + stage.crossovers]
            states[best[0]] = self.crossover.merge(random, states[best])
        return self.chains.run(random, states, [0], 0)  # No cycle is made: this gives the energies.

    def decode(self, states: np.ndarray) -> np.ndarray:
        return states


def _equalize_components(graph: EdgeList, components: np.ndarray) -> EdgeList:
    """Scale each component by a power of four, so that all freeze at about one temperature."""
    labels, count = components[graph.first], components.max() + 1
    edge_counts = np.bincount(labels, minlength=count)
    means = sum_by_index(labels, abs(graph.weights), count) / edge_counts.clip(1)
    # The clips keep the ratios and the factors finite.
    exponents = np.trunc(np.log2(means[edge_counts.argmax()] / means.clip(1e-300)) / 2)
    factors = np.where(means == 0, 1, 4.0 ** exponents.clip(-200, 200))
    return graph._replace(
        weights=graph.weights * factors[labels], biases=graph.biases * factors[components]
    )


class OneHot:
    """Annealing in which each one-hot group is a categorical unit, with a last value for all off.

    One update then moves a group's 1 to another unit, without crossing the penalty between them.
    """

    name = "annealing of one-hot groups"

    def __init__(self, graph: EdgeList, groups: list[np.ndarray], count: int) -> None:
        """Rewrite the graph as a Potts model, without the weights inside each group."""
        size, self.count = len(graph.biases), count
        ungrouped = np.setdiff1d(np.arange(size), np.concatenate(groups))
        # This is the problem's unit at each entry of a chain's state, or `size` for "all off".
        order = np.concatenate([*(np.append(group, size) for group in groups), ungrouped])
        self.entry_of_unit = np.argsort(order, kind="stable")[:size]
        widths = tuple(len(group) + 1 for group in groups) + (1,) * len(ungrouped)
        group_of_entry = np.repeat(np.arange(len(widths)), widths)
        biases, starts = np.append(graph.biases, 0)[order], np.cumsum(widths) - widths
        # Shifting a group's biases changes no probability, and lets float32 keep the small costs.
        biases -= (np.maximum.reduceat(biases, starts) * (np.array(widths) > 1))[group_of_entry]
        first, second = self.entry_of_unit[graph.first], self.entry_of_unit[graph.second]
        between = group_of_entry[first] != group_of_entry[second]
        potts = EdgeList(first[between], second[between], graph.weights[between], biases)
        self.chains = Chains(potts, widths)
        self.hot, self.cold = temperature_bounds(np.append(potts.weights, biases))
        self.start = np.isin(np.arange(len(order)), starts).astype(np.int8)

    def schedule(self, cycles: int) -> list[Stage]:
        cooling = geometric_cooling(self.hot / 2, self.cold)
        return [*anneal_stages(cooling, cycles, self.chains.nanoseconds), QUENCH]

    def init(self, random: Random) -> Population:
        """One very hot cycle makes the states random."""
        return self.chains.run(random, np.tile(self.start, (self.count, 1)), [100 * self.hot], 1)

    def step(self, random: Random, population: Population, stage: Stage) -> Population:
        return self.chains.run(random, population.states, stage.temperatures, stage.repeats)

    def decode(self, states: np.ndarray) -> np.ndarray:
        return states[:, self.entry_of_unit]
