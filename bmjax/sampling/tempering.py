"""Parallel tempering, or replica exchange (Hukushima and Nemoto, 1996).

A chain has a copy on each rung of a ladder of temperatures. Neighbours swap their states with
probability min(1, exp((β - β') (E - E'))), so that cold states cross barriers by way of hot rungs.
"""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax import checks, devices, kernels, schedules
from bmjax.checks import Numbers
from bmjax.kernels import Run
from bmjax.kernels.stepwise import Tallies
from bmjax.machine import Machine, scales
from bmjax.machine.clamps import ClampArray, Known, distinct
from bmjax.machine.energies import energy
from bmjax.machine.known import checked_states, state_clamp
from bmjax.machine.metadata import unwrap
from bmjax.randomness import checked_key
from bmjax.sampling import ladders, scouts, thermodynamics
from bmjax.sampling.annealing import broadcast_start, checked_start, in_data_units
from bmjax.sampling.moves import Cycle, Update
from bmjax.sampling.observers import Observe, Observer, run_observed
from bmjax.sampling.thermodynamics import EnergyRecords, Thermodynamics

DEFAULT_RUNGS = 12
TRIAL_ROWS, TRIAL_SCOUTS, TRIAL_CYCLES = 16, 32, 32  # These keep the test of a hot end cheap.
# Until its hot end mixes, a default ladder gains this factor in temperature and this many rungs.
HEATING_FACTOR, RUNGS_PER_HEATING = 1.5, 2
MAX_HEATINGS = 16  # By then the hot end is over 600 times hotter.
# A ladder adapts in this many rounds, which together make this share of the run's cycles, within a
# bound. In each, the rungs move this part of the way to their targets.
PILOT_ROUNDS, PILOT_SHARE, MAX_PILOT_CYCLES, PILOT_STRENGTH = 8, 0.25, 2048, 0.5


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Tempered:
    """The end of parallel tempering.

    Attributes:
        states: (chains, units), at the coldest temperature.
        energies: (chains,), the energies of `states`.
        temperatures: The ladder as it ended, from hot to cold.
        swap_rates: Between neighbouring rungs, over the second half of the run.
        history: (chains, cycles), the coldest rung's energies, or None if not asked for.
        rung_states: (chains, rungs, units), at every one of the `temperatures`.
        rung_energies: (chains, rungs), their energies.
        observed: (chains, cycles // every, rungs, ...), what `observe` gave, or None.
        round_trips: (chains,), how often a state went from the hot end to the cold one and back.
            Until there are a few, the cold rungs may still remember their start.
        log_partition: (rungs,), log Z at every temperature.
        log_partition_error: Its standard error.
        records: The energies from which those are worked out when you ask.
    """

    states: Array
    energies: Array
    temperatures: Array
    swap_rates: Array
    history: Array | None
    rung_states: Array | None = None
    rung_energies: Array | None = None
    observed: Any = None
    round_trips: Array | None = None
    records: EnergyRecords | None = field(default=None, repr=False)

    @property
    def log_partition(self) -> Any:
        return self.thermodynamics().log_partition

    @property
    def log_partition_error(self) -> Any:
        return self.thermodynamics().errors.log_partition

    def thermodynamics(self, temperatures: Numbers | None = None) -> Thermodynamics:
        """The free energy, entropy and heat capacity, at the rungs or at `temperatures` between."""
        if self.records is None:
            raise ValueError(
                "thermodynamics needs one row of `known` for all chains, and no Gaussian units:"
                " see bmjax.ais.log_partition"
            )
        if temperatures is None:
            return thermodynamics.estimate(self.records, self.temperatures, self.temperatures)
        values = checks.temperatures(temperatures, allow_zero=False)
        if not values.size:
            raise ValueError("temperatures must not be empty")
        if not checks.traced(values, self.temperatures):
            cold, hot = np.max(self.temperatures[..., -1]), np.min(self.temperatures[..., 0])
            if np.any((values < cold) | (values > hot)):
                raise ValueError(f"temperatures must lie on the ladder, from {cold:g} to {hot:g}")
        flat = thermodynamics.estimate(self.records, self.temperatures, values.ravel())
        return jax.tree.map(lambda x: x.reshape((*x.shape[:-1], *values.shape)), flat)


def temper(
    key: Array,
    machine: Machine,
    temperatures: Numbers | None = None,
    *,
    cycles: int = 1000,
    chains: int | None = None,
    known: Known | None = None,
    order: str = "sequential",
    initial: Numbers | Tempered | None = None,
    adapt: bool = True,
    history: bool = False,
    update: Update = "gibbs",
    observe: Observe = None,
    every: int = 1,
) -> Tempered:
    """Sample at the last of `temperatures` by parallel tempering, with a copy of a chain at each.

    The default ladder has 12 rungs, from the hot end of `schedules.temperature_range` down to 1.
    It is extended to higher temperatures until chains at its hot end forget their starts.

    With `adapt`, the inner rungs move toward equal swap rates in a pilot run, a quarter as long,
    that comes before the `cycles`. To measure at exactly your temperatures, set it to False.

    To continue, give an earlier result as `initial`, with a new key and the same `known`. Its
    ladder stays as it is, unless you give `temperatures`. Other arguments are those of `anneal`.

    >>> bmjax.temper(key, machine, [4, 2, 1], cycles=100).swap_rates.shape
    (2,)
    """
    machine, metadata = unwrap(machine)
    layout = metadata.layout
    if isinstance(initial, Tempered):
        if temperatures is None:
            temperatures, adapt = initial.temperatures, False
        initial = initial.rung_states
    if temperatures is None:
        temperatures = _mixing_ladder(checked_key(key), machine, state_clamp(layout, known))
    rungs, cycles = ladders.checked_temperatures(temperatures), checks.count(cycles, "cycles")
    states = None if initial is None else checked_states(layout, initial)
    if states is not None and states.ndim == 3 and states.shape[1] != len(rungs):
        raise ValueError(f"initial has {states.shape[1]} rungs, and the ladder {len(rungs)}")
    coldest = states[:, -1] if states is not None and states.ndim == 3 else states
    chains, clamp, _ = checked_start(layout, chains, known, scales.unstandardize(layout, coldest))
    observer = Observer.of(observe, every, layout, cycles, chains)
    arrays = checked_key(key), machine, rungs, clamp, states, observer
    cycle = Cycle.checked(update, order, layout, chains)
    checks.require_concrete(adapt=adapt)
    options = {"chains": chains, "cycles": cycles, "adapt": bool(adapt), "history": history}
    end = _temper(*arrays, cycle=cycle, **options)
    return in_data_units(layout, end, "states", "rung_states")


def _mixing_ladder(key: Array, machine: Machine, clamp: ClampArray) -> Array | np.ndarray:
    """The default temperatures, whose hot end is raised until trial chains mix there.

    Under `jit` no trial can be read, so the hot end is one at which every mode must have melted.
    """
    hot: Any = checks.numpy_for(machine).maximum(schedules.temperature_range(machine)[0], 2)
    if checks.staged(key, machine, clamp):
        hot = jnp.maximum(hot, scouts.melting_temperature(machine))
        return schedules.geometric(hot, 1, DEFAULT_RUNGS)
    rows = clamp[None] if clamp.ndim == 1 else distinct(clamp)[0][:TRIAL_ROWS]
    for heatings in range(MAX_HEATINGS + 1):
        heated = machine.rescaled(np.float32(hot * HEATING_FACTOR**heatings))
        trial = scouts.survey(key, heated, rows, None, scouts=TRIAL_SCOUTS, cycles=TRIAL_CYCLES)
        if trial.is_mixed.all():
            break
    rungs = DEFAULT_RUNGS + RUNGS_PER_HEATING * heatings
    return schedules.geometric(hot * HEATING_FACTOR**heatings, 1, rungs)


@devices.program
def _temper(
    key: Array,
    machine: Machine,
    temperatures: Array,
    clamp: ClampArray,
    states: Array | None,
    observer: Observer,
    *,
    chains: int,
    cycles: int,
    cycle: Cycle,
    adapt: bool,
    history: bool,
) -> Tempered:
    """Run the pilot and the cycles. The kernel's chains are the copies, ladder by ladder."""
    keys, rungs = jax.random.split(key, 5), len(temperatures)
    plan = kernels.prepare(machine, cycle.order)
    if states is None or states.ndim < 3:
        _, states = broadcast_start(keys[0], machine.layout, chains, clamp, states)
        states = jnp.repeat(states[:, None], rungs, axis=1)
    clamps = clamp.repeat(rungs) if clamp.ndim == 2 else clamp
    copies = clamps.impose(states.reshape(chains * rungs, -1))
    if adapt and rungs > 2:
        length = int(np.clip(PILOT_SHARE * cycles, PILOT_ROUNDS, MAX_PILOT_CYCLES)) // PILOT_ROUNDS
        temperatures, copies = _pilot(keys[1], cycle, plan, copies, clamps, temperatures, length)
    every = observer.every or max(1, cycles // (2 * thermodynamics.MAX_RECORDS))
    options: Any = {"history": history, "every": every, "order_too": observer.needs_order}

    def run_part(memories: tuple, old: Run, first: Any, length: int) -> tuple[tuple, Run]:
        held = jnp.broadcast_to(temperatures[:, None], (rungs, length))
        part = options | {"part": (first, cycles), "tallies": old.tallies, "rungs": rungs}
        return cycle.run(memories, plan, keys[2], old.states, clamps, held, **part)

    def by_rung(records: Array) -> Array:
        return records.reshape(chains, rungs, *records.shape[1:]).swapaxes(1, 2)

    start = Run(copies, tallies=jnp.zeros((len(copies), 3), jnp.float32))
    memories = cycle.init(keys[3], machine, copies)
    end, observed = run_observed(run_part, memories, start, cycles, observer)
    measured, states = by_rung(end.measured), end.states.reshape(chains, rungs, -1)
    observed = observer.select(measured) if observer.names else jax.tree.map(by_rung, observed)
    records = None
    if clamp.ndim == 1 and not machine.layout.continuous:
        hottest = temperatures[0], states[:, 0]
        records = thermodynamics.record(keys[4], plan, clamp, *hottest, measured[..., 0], cycles)
    energies = energy(machine, states)
    rates, round_trips = _read_tallies(end.tallies, rungs, cycles)
    coldest = states[:, -1], energies[:, -1]
    return Tempered(
        *coldest, temperatures, rates, end.history, states, energies, observed, round_trips, records
    )


def _pilot(
    key: Array,
    cycle: Cycle,
    plan: kernels.Plan,
    copies: Array,
    clamps: ClampArray,
    temperatures: Array,
    length: int,
) -> tuple[Array, Array]:
    """The adapted temperatures and the copies' states, after rounds of `length` cycles."""
    rungs, (init_key, key) = len(temperatures), jax.random.split(key)

    def one_round(carry: tuple, key: Array) -> tuple[tuple, None]:
        temperatures, copies, memories = carry
        arrays = copies, clamps, jnp.broadcast_to(temperatures[:, None], (rungs, length))
        memories, end = cycle.run(memories, plan, key, *arrays, rungs=rungs)
        rates, _ = _read_tallies(end.tallies, rungs, length)
        betas = ladders.ladder(temperatures).adapt_spacing(rates, PILOT_STRENGTH).betas
        return (temperatures.at[1:-1].set(1 / betas[1:-1]), end.states, memories), None

    start = temperatures, copies, cycle.init(init_key, plan.machine, copies)
    return lax.scan(one_round, start, jax.random.split(key, PILOT_ROUNDS))[0][:2]


def _read_tallies(table: Array, rungs: int, cycles: int) -> tuple[Array, Array]:
    """The swap rates between the rungs, and each chain's round trips."""
    tallies = Tallies(*table.T.reshape(3, -1, rungs))
    rates = tallies.swap_chances.mean(axis=0)[:-1] / (cycles - cycles // 2)
    return rates, tallies.round_trips[:, 0].astype(jnp.int32)
