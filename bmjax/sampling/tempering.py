"""Parallel tempering, or replica exchange (Hukushima and Nemoto, 1996).

A chain has a copy on each rung of a ladder of temperatures. Neighbours swap their states with
probability min(1, exp((β - β') (E - E'))), so that cold states cross barriers by way of hot rungs.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax import checks, devices, kernels, schedules
from bmjax.checks import Numbers
from bmjax.machine import Machine, scales
from bmjax.machine.clamps import ClampArray, Known, distinct
from bmjax.machine.energies import energy
from bmjax.machine.known import checked_states, state_clamp
from bmjax.machine.metadata import unwrap
from bmjax.randomness import checked_key
from bmjax.sampling import scouts
from bmjax.sampling.annealing import broadcast_start, checked_start, in_data_units
from bmjax.sampling.moves import BatchedMove, Move, checked_update
from bmjax.sampling.observers import Observer, repeat_cycle, run_in_parts
from bmjax.sampling.paths import Path, TemperaturePath

DEFAULT_RUNGS = 12
TRIAL_ROWS, TRIAL_SCOUTS, TRIAL_CYCLES = 16, 32, 32  # These keep the test of a hot end cheap.
# Until its hot end mixes, a default ladder gains this factor in temperature and this many rungs.
HEATING_FACTOR, RUNGS_PER_HEATING = 1.5, 2
MAX_HEATINGS = 16  # By then the hot end is over 600 times hotter.
TARGET_SWAP_RATE = 0.2  # This is about the most efficient mean rate.
RATE_DECAY = 0.9  # The swap rates are averaged over about ten rounds, to smooth their noise.
ADAPTATION_RATE = 0.02  # In one round the rungs move this part of the way to their targets.


class Ladder(NamedTuple):
    """Values of β along a path, from hot to cold, and the recent swap rates between neighbours."""

    betas: Array
    rates: Array
    rounds: Array

    def adapt_spacing(self, rates: Array, strength: Array | float = ADAPTATION_RATE) -> "Ladder":
        """Space the inner rungs so that every pair rejects as often (Syed and others, 2022)."""
        rates += RATE_DECAY * (self.rounds > 0) * (self.rates - rates)
        # The communication barrier sums the rejection rates. The 0.01 keeps it strictly rising.
        barrier = jnp.cumsum(jnp.pad(1.01 - rates, (1, 0)))
        targets = jnp.interp(jnp.linspace(0, barrier[-1], len(barrier)), barrier, self.betas)
        betas = self.betas.at[1:-1].add(strength * (targets - self.betas)[1:-1])
        return Ladder(betas, rates, self.rounds + 1)

    def adapt_hot_end(self, lowest_beta: Array) -> "Ladder":
        """Move the hot end, no further than `lowest_beta`, toward the target mean swap rate."""
        span = self.betas[-1] - self.betas
        growth = jnp.exp(ADAPTATION_RATE * (self.rates.mean() - TARGET_SWAP_RATE))
        factor = jnp.minimum(growth, (self.betas[-1] - lowest_beta) / span[0])
        return self._replace(betas=self.betas[-1] - factor * span)


def ladder(temperatures: Numbers) -> Ladder:
    """The initial ladder at these temperatures, once they are checked."""
    values = checks.schedule(checks.temperatures(temperatures, allow_zero=False))
    if len(values) < 2 or (not checks.traced(values) and np.any(np.diff(values) > 0)):
        raise ValueError("a ladder needs two or more temperatures, from hot to cold")
    return Ladder(1 / jnp.asarray(values), jnp.ones(len(values) - 1, jnp.float32), jnp.int32(0))


def exchange(key: Array, path: Path, states: Array, ladder: Ladder) -> tuple[Array, Array]:
    """One round for `states` (chains, rungs, units): a step on each rung, then offers to swap.

    Even and odd pairs take turns, which keeps a state travelling in one direction. It gives the
    new states, and every pair's mean probability of a swap.
    """
    step_key, swap_key = jax.random.split(key)
    chains, _, units = states.shape
    moved, terms = path.step(step_key, states.reshape(-1, units), jnp.tile(ladder.betas, chains))
    return _swap(swap_key, path, moved.reshape(states.shape), terms, ladder)


def _swap(key: Array, path: Path, states: Array, terms: Any, ladder: Ladder) -> tuple[Array, Array]:
    """Offer swaps to the even pairs or the odd ones. `terms` are what `path.log_ratio` reads."""
    chains, rungs, _ = states.shape
    betas = jnp.tile(ladder.betas, chains)
    to_colder, to_hotter = (
        path.log_ratio(terms, betas, jnp.tile(jnp.roll(ladder.betas, shift), chains))
        for shift in (-1, 1)
    )
    log_ratios = to_colder.reshape(-1, rungs)[:, :-1] + to_hotter.reshape(-1, rungs)[:, 1:]
    probs = jnp.exp(jnp.minimum(log_ratios, 0))
    offered = (jnp.arange(rungs - 1) + ladder.rounds) % 2 == 0
    swapped = (offered & (jax.random.uniform(key, probs.shape) < probs)).astype(jnp.int32)
    takes_colder, takes_hotter = (jnp.pad(swapped, ((0, 0), ends)) for ends in ((0, 1), (1, 0)))
    source = jnp.arange(rungs) + takes_colder - takes_hotter
    return jnp.take_along_axis(states, source[..., None], axis=1), probs.mean(axis=0)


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
    """

    states: Array
    energies: Array
    temperatures: Array
    swap_rates: Array
    history: Array | None
    rung_states: Array | None = None
    rung_energies: Array | None = None
    observed: Any = None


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
    update: str | Move = "gibbs",
    observe: Callable[[Array], Any] | None = None,
    every: int = 1,
) -> Tempered:
    """Sample at the last of `temperatures` by parallel tempering, with a copy of a chain at each.

    The default ladder has 12 rungs, from the hot end of `schedules.temperature_range` down to 1.
    It is extended to higher temperatures until chains at its hot end forget their starts.

    With `adapt`, the inner rungs move toward equal swap rates in the first half of the `cycles`,
    and then stay. To measure at exactly the temperatures that you give, set it to False.

    To continue, give an earlier result as `initial`, with a new key and the same `known`. Its
    ladder stays as it is, unless you give `temperatures`. Other arguments are those of `anneal`.

    >>> bmjax.temper(key, machine, [4, 2, 1], cycles=100).swap_rates.shape
    (2,)
    """
    machine, metadata = unwrap(machine)
    layout = metadata.layout
    rule = checked_update(update, order, layout)
    if isinstance(initial, Tempered):
        if temperatures is None:
            temperatures, adapt = initial.temperatures, False
        initial = initial.rung_states
    if temperatures is None:
        temperatures = _mixing_ladder(checked_key(key), machine, state_clamp(layout, known))
    rungs, cycles = ladder(temperatures), checks.count(cycles, "cycles")
    states = None if initial is None else checked_states(layout, initial)
    if states is not None and states.ndim == 3 and states.shape[1] != len(rungs.betas):
        raise ValueError(f"initial has {states.shape[1]} rungs, and the ladder {len(rungs.betas)}")
    coldest = states[:, -1] if states is not None and states.ndim == 3 else states
    chains, clamp, _ = checked_start(layout, chains, known, scales.unstandardize(layout, coldest))
    observer = Observer.of(observe, every, layout, cycles)
    arrays = checked_key(key), machine, rungs, clamp, states, adapt, observer
    end = _temper(*arrays, chains=chains, cycles=cycles, order=order, update=rule, history=history)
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


class _TemperingState(NamedTuple):
    states: Array  # (chains, rungs, units)
    ladder: Ladder
    summed_rates: Array  # The swap rates, summed over the second half of the run.
    memories: Any  # Those of a user's move, or None.


@devices.program
def _temper(
    key: Array,
    machine: Machine,
    rungs: Ladder,
    clamp: ClampArray,
    states: Array | None,
    adapt: bool,
    observer: Observer | None,
    *,
    chains: int,
    cycles: int,
    order: str,
    update: str | BatchedMove,
    history: bool,
) -> Tempered:
    """Run all the rounds. The ladder may adapt in the first half, and rates come from the rest."""
    start_key, key = jax.random.split(key)
    if states is None or states.ndim < 3:
        _, states = broadcast_start(start_key, machine.layout, chains, clamp, states)
        states = jnp.repeat(states[:, None], len(rungs.betas), axis=1)
    clamp, memories = clamp.broadcast_to(states[:, 0].shape).repeat(len(rungs.betas)), None
    if isinstance(update, BatchedMove):
        init_key, key = jax.random.split(key)
        copies = clamp.impose(states.reshape(clamp.shape))
        states, memories = copies.reshape(states.shape), update.init(init_key, machine, copies)
    path = TemperaturePath(kernels.prepare(machine, order), clamp)

    def one_round(old: _TemperingState) -> tuple[_TemperingState, Array | None]:
        """Move every copy and offer swaps. The ladder may adapt in the run's first half."""
        step_key, swap_key = jax.random.split(jax.random.fold_in(key, old.ladder.rounds))
        copies, betas = old.states.reshape(clamp.shape), jnp.tile(old.ladder.betas, chains)
        memories = old.memories
        if isinstance(update, BatchedMove):
            memories, copies = update.step(step_key, memories, machine, copies, 1 / betas, clamp)
            energies = energy(machine, copies)
        else:
            copies, energies = replace(path, update=update).step(step_key, copies, betas)
        moved = copies.reshape(old.states.shape)
        states, rates = _swap(swap_key, path, moved, energies, old.ladder)
        is_late = old.ladder.rounds >= cycles // 2
        ladder = old.ladder.adapt_spacing(rates, ADAPTATION_RATE * (adapt & ~is_late))
        new = _TemperingState(states, ladder, old.summed_rates + is_late * rates, memories)
        return new, energy(machine, states[:, -1]) if history else None

    start = _TemperingState(states, rungs, 0 * rungs.rates, memories)
    end, trace, observed = run_in_parts(repeat_cycle(one_round), start, cycles, observer)
    energies, rates = energy(machine, end.states), end.summed_rates / (cycles - cycles // 2)
    coldest = end.states[:, -1], energies[:, -1]
    return Tempered(*coldest, 1 / end.ladder.betas, rates, trace, end.states, energies, observed)
