"""The lowest state that can be found in a given time. docs/solving.md describes the method."""

import math
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax import checks, devices, graphs, kernels, schedules
from bmjax.kernels.types import Plan
from bmjax.machine import Machine, precision
from bmjax.machine.clamps import ClampArray
from bmjax.machine.conversions import from_dense
from bmjax.machine.edge_list import EdgeList
from bmjax.randomness import checked_key
from bmjax.solver.crossover import crossover

SECONDS = 10.0
MOST_CYCLES, MOST_NUMBERS = 2**32 - 1, 2**30
DENSE_FROM, FEWEST_DENSE = 1 / 5, 128  # of all possible edges, and units
STAGES, STAGE_NANOSECONDS = 128, 4e6  # the second bounds one chain's time between interrupts
PILOT_CYCLES, QUENCH_CYCLES, MOST_STAGE_CYCLES = 32, 8, 2**14
MOST_PARENTS, CYCLES_FOR_A_PARENT = 63, 64
JUDGED_EDGES = 10**6  # added up again in float64, since float32 may misrank the best chains
HOT, COLD = 0.25, 0.055  # the main range, as fractions of the gaps in a local minimum
WARM_FRACTION, COLD_FRACTION = 0.02, 0.06  # of the cycles, spent above and below that range

Progress = Callable[[float, float], None]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Solution:
    """The end of a search.

    Attributes:
        state: (units,), int8 zeros and ones, ordered as in `to_dense`.
        energy: Its energy, added up in float64 from the numbers that the machine was built of.
        cycles: With `chains` and the same key, this repeats the search. None after Ctrl-C.
        chains: How many ran.
        seconds: The time spent searching.
        setup_seconds: The time spent before that, on tables and compiling.
        path: "dense" or "sparse".
    """

    state: np.ndarray
    energy: float
    cycles: int | None
    chains: int
    seconds: float
    setup_seconds: float
    path: str = field(metadata={"static": True})


def solve(
    key: Array,
    machine: Machine,
    *,
    seconds: float | None = None,
    cycles: int | None = None,
    chains: int | None = None,
    progress: Progress | None = None,
) -> Solution:
    """Search for the state of least energy, on all devices. Ctrl-C gives the best state so far.

    The search adds in float32, and warns if that could hide differences that matter.

    Args:
        key: A JAX random key of any kind.
        machine: A machine of binary units, with no inputs.
        seconds: The time for the search, compiling apart. By default 10.
        cycles: The length of the search, in place of `seconds`.
        chains: By default as the problem, the time and the devices suggest.
        progress: Called now and then with the fraction done and the lowest energy so far.

    >>> bmjax.solve(key, bmjax.lattice((4, 4)), cycles=100).energy
    -32.0
    """
    began = time.perf_counter()
    checks.on_the_host("solve", key=key, machine=machine, seconds=seconds)
    if seconds is not None and cycles is not None:
        raise ValueError("give seconds or cycles, not both")
    if seconds is not None and not 0 < checks.numeric(seconds, "seconds") < math.inf:
        raise ValueError(f"seconds must be a positive number, got {seconds}")
    if not isinstance(machine, Machine):
        raise ValueError("solve takes a Machine, such as problem.machine()")
    if cycles is not None and checks.count(cycles, "cycles") > MOST_CYCLES:
        raise ValueError(f"{cycles:,} cycles are past the limit of {MOST_CYCLES:,}")
    machine.layout.require_discrete("solve")
    if machine.layout.count("input") or any(group.categories for group in machine.layout.groups):
        raise ValueError("solve takes binary units and no inputs: use bmjax.anneal")
    search = _Search(checked_key(key), machine, chains, seconds or SECONDS, progress)
    if lost := search.graph.lost_difference():
        warnings.warn(
            f"the search sees about 7 digits, but the weights on one unit add up to"
            f" {search.graph.reach:.3g} and differences of {lost:.3g} may matter: it may miss"
            " the best state; use smaller penalties if you can",
            RuntimeWarning,
            stacklevel=2,
        )
    setup = time.perf_counter() - began
    clock = _clock()
    try:
        made = search.run(cycles) if cycles else search.run_for(seconds or SECONDS, clock)
        state = search.answer(made)
    except KeyboardInterrupt:
        made, state = None, search.answer(None)
    energy = search.graph.energy(state) + search.offset
    spent = time.perf_counter() - began - setup
    return Solution(state, energy, made, search.count, spent, setup, search.cost.path)


def _clock() -> Callable[[], float]:
    began = time.perf_counter()
    return lambda: devices.max_over_processes(time.perf_counter() - began)


def _lengths() -> Iterator[int]:
    """The lengths that a schedule can have. A search of N cycles is the next one, cut at N.

    The clock may thus end a search anywhere in its last fifth, and the count alone repeats it.
    """
    length = 1
    while length <= MOST_CYCLES:
        yield length
        length += max(1, length // 4)
    yield MOST_CYCLES


class _Cost(NamedTuple):
    """What one chain takes."""

    path: str  # "dense" or "sparse"
    nanoseconds: float  # for a cycle on one core of a CPU, roughly
    size: int  # the numbers that it holds


def _cheapest(machine: Machine, graph: EdgeList) -> tuple[Machine, _Cost]:
    """The same energies without the offset, dense or sparse as is faster."""
    size, edges = len(graph.biases), len(graph.weights)
    dense = size >= FEWEST_DENSE and 2 * edges >= DENSE_FROM * size**2
    if dense and machine.sparse:
        matrix = np.zeros((size, size), np.float32)
        matrix[graph.first, graph.second] = matrix[graph.second, graph.first] = graph.weights
        machine = from_dense(matrix, graph.biases)
    elif not (dense or machine.sparse):
        machine = graphs.from_edges(np.stack(graph[:2], axis=1), graph.weights, graph.biases)
    nanoseconds = size * (2 + size / 200) if dense else (size * 10 + edges) / 40
    cost = _Cost("dense" if dense else "sparse", nanoseconds, size + 4096)
    return precision.narrowed(precision.without_offset(machine)), cost


class _Pace(NamedTuple):
    """The seconds of an empty stage, of a cycle, of a parent, and of the pilot and the answer."""

    stage: float
    cycle: float
    parent: float
    ending: float

    def times(self, factor: float) -> "_Pace":
        return self._replace(stage=self.stage * factor, cycle=self.cycle * factor)


class _Chains(NamedTuple):
    states: Array | np.ndarray  # (chains, units), int8
    best: Array | np.ndarray  # each chain's lowest state at the end of a stage
    lowest: Array | np.ndarray  # (chains,), without the offset


@devices.program
def _stage(
    seed: Array,
    plan: Plan,
    chains: _Chains,
    temperature: Array,
    cycles: Array,
    *,
    stride: int | None,
) -> _Chains:
    """Cycles at one temperature. `seed` is a key's two words, a stage, and its first cycle."""
    key = jax.random.wrap_key_data(seed[:2], impl="threefry2x32")
    key = jax.random.fold_in(jax.random.fold_in(key, seed[2]), seed[3])
    units = chains.states.shape[1]
    free = ClampArray(jnp.zeros(units, jnp.int8), jnp.zeros(units, bool))
    arrays = key, chains.states, free, temperature[None]
    end = kernels.run(
        plan, *arrays, repeats=cycles, most_repeats=stride, update="metropolis", keep_best=True
    )
    states, energies = end.states.astype(jnp.int8), end.best_energies
    best = jnp.where((energies <= chains.lowest)[:, None], states, chains.best)
    return devices.joined(_Chains(states, best, jnp.minimum(energies, chains.lowest)))


class _Search:
    def __init__(
        self,
        key: Array,
        machine: Machine,
        chains: int | None,
        seconds: float,
        progress: Progress | None,
    ) -> None:
        self.graph = EdgeList.of(machine)
        self.progress = progress
        self.offset = float(precision.unrounded(machine).get("offset", machine.offset))
        self.widest = schedules.temperature_range(machine)
        searched, self.cost = _cheapest(machine, self.graph)
        plan = kernels.prepare(searched)
        self.count = _chain_count(self.cost, seconds) if chains is None else chains
        if checks.count(self.count, "chains") * self.cost.size > MOST_NUMBERS:
            raise ValueError(
                f"{self.count:,} chains would pass the limit of {MOST_NUMBERS:,} numbers"
            )
        self.plan, units = devices.shared(plan), machine.layout.state_size
        # With many neighbours, the units where two states differ are all one cluster.
        self.use_crossover = len(self.graph.weights) <= 8 * units and units > 256 and self.count > 1
        random = np.random.default_rng(np.asarray(jax.random.key_data(key)))
        self.seed = random.integers(0, 2**32, 2, np.uint32)
        states = random.integers(0, 2, (self.count, units), np.int8)
        self.start = _Chains(states, states, np.full(self.count, np.inf, np.float32))
        self.chains = self.start
        self._stage(0, 0.0, 0)
        self._stage(0, 0.0, 0)  # its results are now laid out as they will be in the search
        if self.use_crossover:
            import scipy.sparse.csgraph  # noqa: F401

    def run(self, cycles: int) -> int:
        length = next(length for length in _lengths() if length >= cycles)
        for done in self._stages(length, cycles):
            self._report(done / cycles)
        return cycles

    def run_for(self, seconds: float, clock: Callable[[], float]) -> int:
        """Gives the cycles made. If it misjudged their pace, it starts another schedule."""
        pace, retries = self._timed(seconds, clock), 2
        while True:
            shorter, length = self._affordable(pace, seconds - clock())
            deadline = seconds - pace.ending - self._parents(length) * pace.parent
            count = self._stage_count(length)
            foreseen = step = pace.stage + pace.cycle * length / count
            ends, recent = [], max(4, count // 16)
            for number, done in enumerate(self._stages(length, length)):
                ends.append(now := clock())
                self._report(now / seconds)
                if number >= recent:  # a mean of all stages would show a slowing too late
                    step = float(np.median(np.diff(ends[-recent - 1 :])))
                    if retries and number < count // 4 and step * count < (deadline - now) / 2:
                        retries, pace = retries - 1, pace.times(step / foreseen)
                        break
                if done == length or (done > shorter and now + step > deadline):
                    return done
                late = now + step * count * (shorter - done) / length > deadline
                if late and done <= shorter and length > PILOT_CYCLES:
                    pace = pace.times(max(1, step / foreseen))
                    break

    def _affordable(self, pace: _Pace, seconds: float) -> tuple[int, int]:
        """The longest schedule that fits the time, after the one before it."""
        shorter, length = 0, 1
        for longer in _lengths():
            searching = self._stage_count(longer) * pace.stage + longer * pace.cycle
            if searching + self._parents(longer) * pace.parent + pace.ending > seconds:
                break
            shorter, length = (length if longer > 1 else 0), longer
        return shorter, length

    def answer(self, cycles: int | None) -> np.ndarray:
        """The best state after a search of `cycles`, or at once if it was interrupted."""
        if cycles:
            self._stage(0, 0.0, QUENCH_CYCLES)
            self.chains = self.chains._replace(states=self.chains.best)
            self._stage(1, 0.0, QUENCH_CYCLES)
        order = np.argsort(np.asarray(self.chains.lowest), kind="stable")
        states = np.asarray(self.chains.best)[order[: MOST_PARENTS + 1]]
        if not (cycles and self._parents(cycles)):
            judged = max(4, JUDGED_EDGES // max(1, len(self.graph.weights)))
            return min(states[:judged], key=self.graph.energy)
        best = states[0]
        for other in states[1 : 1 + self._parents(cycles)]:
            best = crossover(self.graph, best, other)
        return best

    def _parents(self, cycles: int) -> int:
        """How many other chains the best one takes clusters from. A short search can afford few."""
        return self.use_crossover * min(MOST_PARENTS, self.count - 1, cycles // CYCLES_FOR_A_PARENT)

    def _stage(self, number: int, temperature: float, cycles: int) -> None:
        for start, stop in devices.spans(0, cycles, stride := devices.stride()):
            seed = np.array([*self.seed, number, start], np.uint32)
            arguments = self.plan, self.chains, np.float32(temperature), np.int32(stop - start)
            self.chains = _stage(seed, *arguments, stride=stride)
        jax.block_until_ready(self.chains)

    def _stage_count(self, length: int) -> int:
        most = np.clip(STAGE_NANOSECONDS / self.cost.nanoseconds, 16, MOST_STAGE_CYCLES)
        return max(min(STAGES, math.ceil(2 * math.sqrt(length)), length), math.ceil(length / most))

    def _stages(self, length: int, cycles: int) -> Iterator[int]:
        """Run the first `cycles` of a schedule of `length`, giving the count after every stage."""
        self.chains, count = self.start, self._stage_count(length)
        hot, cold = self._pilot(min(PILOT_CYCLES, length // 8))
        knots = [0, WARM_FRACTION, 1 - COLD_FRACTION, 1]
        for number in range(count):
            fraction = (number + 1) / count
            temperature = np.interp(fraction, knots[1:3], [hot, cold])
            ends = [max(self.widest[0], hot), temperature, temperature, min(self.widest[1], cold)]
            temperature = np.exp(np.interp(fraction, knots, np.log(ends)))
            start, end = (min(cycles, length * n // count) for n in (number, number + 1))
            self._stage(100 + number, temperature, end - start)
            yield end
            if end == cycles:
                return

    def _pilot(self, cycles: int) -> tuple[float, float]:
        """The main range of temperatures, from how firmly units are held after a quick anneal."""
        for number, temperature in enumerate([*schedules.geometric(*self.widest, 3), 0]):
            self._stage(2 + number, temperature, max(1, cycles // 4))
        states = np.asarray(self.chains.states)[: self._pilot_chains]
        gaps = np.mean([np.abs(self.graph.gaps(state)) for state in states], axis=0)
        if not gaps.any():
            return self.widest
        low, high = np.quantile(gaps[gaps > 0], [0.3, 0.7])
        return HOT * high, COLD * low

    @property
    def _pilot_chains(self) -> int:
        return int(np.clip(10**6 // max(1, len(self.graph.weights)), 1, 8))

    def _timed(self, seconds: float, clock: Callable[[], float]) -> _Pace:
        def timed(action: Callable[..., object], *arguments: object) -> float:
            began = clock()
            action(*arguments)
            return clock() - began

        per_stage, cycles = min(timed(self._stage, 0, 0.0, 0) for _ in range(2)), 1
        enough = max(min(seconds / 100, 0.2), min(2 * per_stage, seconds / 10))
        while (spent := timed(self._stage, 0, 0.0, cycles)) < enough:
            cycles *= 4
        per_cycle = max(spent - per_stage, spent / 4) / cycles
        state, other = np.asarray(self.chains.states)[[0, -1]]
        ending = timed(self.graph.gaps, state) * 4
        per_parent = timed(crossover, self.graph, state, other) if self.use_crossover else 0
        ending += 2 * (per_stage + QUENCH_CYCLES * per_cycle)
        return _Pace(per_stage, per_cycle, per_parent, ending)

    def _report(self, fraction: float) -> None:
        if self.progress:
            lowest = float(np.asarray(self.chains.lowest).min())
            self.progress(min(fraction, 1.0), lowest + self.offset)


def _chain_count(cost: _Cost, seconds: float) -> int:
    """A few long chains beat many short ones, but a CPU runs 32 almost as fast as one."""
    each = int(np.clip(seconds * 1e9 / cost.nanoseconds / 1000, 8, 32))  # for 1,000 cycles or more
    on_cpu = (1 << each.bit_length() - 1) * len(devices.available()) * kernels.threads()
    return max(1, min(devices.chains_at_once(on_cpu, cost.size), MOST_NUMBERS // 4 // cost.size))
