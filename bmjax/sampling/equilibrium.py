"""Annealing that stays at each temperature until the chains' energies pass split R-hat.

R-hat (Gelman and Rubin, 1992) is √((n - 1) / n + B / W), for parts of chains, of n draws, whose
means have the variance B, and whose variances have the mean W.
"""

import warnings
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax import checks, devices, kernels
from bmjax.checks import Numbers
from bmjax.kernels.types import Plan
from bmjax.machine import Machine
from bmjax.machine.clamps import ClampArray, Known
from bmjax.machine.energies import energy
from bmjax.machine.metadata import unwrap
from bmjax.randomness import checked_key
from bmjax.sampling.annealing import broadcast_start, checked_start, in_data_units

FIRST_PART_CYCLES = 8  # In fewer cycles a part's variance would be too noisy to test.
# Few chains are split into more parts than two. The means of fewer in all would agree by chance.
MIN_PARTS = 16
USUAL_MAX_CYCLES = 1024
# By default the last temperature gets so many cycles, or as many as visit so many weights.
MAX_LAST_CYCLES, MAX_LAST_WORK = 2**17, 2e11


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Equilibrated:
    """The final states and energies, and a report with one entry for each temperature.

    Attributes:
        cycles: How many cycles were run.
        mean_energy: The mean over the chains and the last half window.
        rhat: The largest split R-hat among the sets of chains with the same clamps.
        capped: Whether `max_cycles` ended the stage before the test passed.
        stuck: Whether chains with the same clamps were frozen at different energies.
    """

    states: Array
    energies: Array
    cycles: Array
    mean_energy: Array
    rhat: Array
    capped: Array
    stuck: Array

    @property
    def settled(self) -> Array:
        """Whether `states` passed the test, which is that of the last temperature."""
        return ~(self.capped[..., -1] | self.stuck[..., -1])


def equilibrate(
    key: Array,
    machine: Machine,
    temperatures: Numbers,
    *,
    chains: int | None = None,
    known: Known | None = None,
    order: str = "sequential",
    initial: Numbers | None = None,
    rhat: float = 1.05,
    max_cycles: int | None = None,
) -> Equilibrated:
    """Like `anneal`, but each entry of `temperatures` is held until equilibrium.

    The chains run for a window of 16 cycles, then 32, 64 and so on, until split R-hat over the
    latest window is below `rhat` or `max_cycles` are spent. Only chains with the same clamps are
    compared, and a lone chain with its own past. With under 8 chains the windows are longer.
    Chains frozen at one energy have settled. Chains frozen at different energies are stuck, which
    is reported and not waited out.

    By default a temperature gets at most 1,024 cycles, and the last one as many as take some
    seconds. If those do not pass, it is an error, and under `jit` the states are NaN. With
    `max_cycles` you get the chains as they are, and `settled` says whether they passed.

    >>> bmjax.equilibrate(key, machine, [4, 2, 1]).rhat.shape
    (3,)
    """
    machine, metadata = unwrap(machine)
    schedule = checks.schedule(temperatures)
    if not checks.traced(rhat) and not rhat > 1:
        raise ValueError(f"rhat must be above 1, got {rhat}")
    chains, clamp, states = checked_start(metadata.layout, chains, known, initial)
    if max_cycles is None:
        caps = {"max_last_cycles": _affordable_cycles(machine, chains)}
    else:
        caps = {"max_cycles": checks.count(max_cycles, "max_cycles", least=4)}
    start_key, key = jax.random.split(checked_key(key))
    clamp, states = broadcast_start(start_key, machine.layout, chains, clamp, states)
    end = _settle_compiled(key, machine, states, clamp, schedule, rhat, order=order, **caps)
    if not checks.traced(end):
        _report_unsettled(jax.device_get(end), rhat, may_be_capped=max_cycles is not None)
    elif max_cycles is None:
        states, energies = (
            jnp.where(end.capped[-1], jnp.nan, x) for x in (end.states, end.energies)
        )
        end = replace(end, states=states, energies=energies)
    return in_data_units(metadata.layout, end, "states")


def _affordable_cycles(machine: Machine, chains: int) -> int:
    work = chains * kernels.work_per_cycle(machine)
    return int(np.clip(MAX_LAST_WORK / work, USUAL_MAX_CYCLES, MAX_LAST_CYCLES))


def _report_unsettled(end: Equilibrated, rhat: float, may_be_capped: bool) -> None:
    if end.settled:
        return
    cause = "they are frozen at different energies"
    if end.capped[-1]:
        cause = f"R-hat is {end.rhat[-1]:.3g} after {end.cycles[-1]:,} cycles, and not under {rhat}"
    message = (
        f"the chains have not settled at the last temperature: {cause}. bmjax.temper crosses"
        " barriers, and near a critical point update='cluster' in bmjax.anneal is far quicker"
    )
    if end.capped[-1] and not may_be_capped:
        raise ValueError(f"{message}. With max_cycles you get the chains as they are")
    warnings.warn(message, stacklevel=3)


class _Stage(NamedTuple):
    """The progress at one temperature. `length` is that of a part of the next window."""

    states: Array
    length: Array
    cycles: Array
    mean_energy: Array
    rhat: Array
    done: Array
    stuck: Array


def settle(
    key: Array,
    machine: Machine,
    states: Array,
    clamp: ClampArray,
    temperatures: Array,
    rhat: float = 1.05,
    *,
    max_cycles: int = USUAL_MAX_CYCLES,
    max_last_cycles: int | None = None,
    order: str,
) -> Equilibrated:
    """`equilibrate` for a plain machine, with a row of `states` and `clamp` for each chain."""
    plan, peers = kernels.prepare(machine, order), _peer_labels(clamp)
    block = min(FIRST_PART_CYCLES, max_cycles // 2)  # The cycles in one call of the kernel.
    parts = 2 * max(1, min(-(MIN_PARTS // -len(states)), max_cycles // block) // 2)

    def run_stage(states: Array, inputs: tuple) -> tuple[Array, tuple[Array, ...]]:
        """At one temperature, run windows of doubling length until R-hat passes or time is up."""
        key, temperature, cap = inputs

        def goes_on(stage: _Stage) -> Array:
            # The cap must leave a window as long as the last. A shorter one could pass by chance.
            has_room = cap - stage.cycles >= parts * stage.length // 2
            return ~stage.done & ((stage.cycles == 0) | has_room)

        def run_window(stage: _Stage) -> _Stage:
            length = jnp.minimum(stage.length, (cap - stage.cycles) // (parts * block) * block)
            window_key, held = jax.random.fold_in(key, stage.cycles), jnp.full(block, temperature)
            states, means, variances = _energy_moments(
                window_key, plan, stage.states, clamp, held, parts, length
            )
            resolution = _energy_resolution(machine, states)
            rhats, stuck = _split_rhat(means, variances, length, peers, resolution)
            done = jnp.all((rhats < rhat) | stuck)
            report = means[parts // 2 :].mean(), rhats.max(), done, stuck.any()
            return _Stage(states, 2 * length, stage.cycles + parts * length, *report)

        zero, false = jnp.float32(0), jnp.bool_(False)
        start = _Stage(states, jnp.int32(FIRST_PART_CYCLES), jnp.int32(0), zero, zero, false, false)
        end = lax.while_loop(goes_on, run_window, start)
        return end.states, (end.cycles, end.mean_energy, end.rhat, ~end.done, end.stuck)

    caps = np.full(len(temperatures), max_cycles, np.int32)
    caps[-1] = max_last_cycles or max_cycles
    stages = jax.random.split(key, len(temperatures)), temperatures, caps
    states, report = lax.scan(run_stage, clamp.impose(states), stages)
    return Equilibrated(states, energy(machine, states), *report)


_settle_compiled = devices.program(settle)


def _energy_moments(
    key: Array,
    plan: Plan,
    states: Array,
    clamp: ClampArray,
    temperatures: Array,
    parts: int,
    length: Array,
) -> tuple[Array, Array, Array]:
    """Run `parts` × `length` cycles, in blocks of `temperatures`.

    Returns the states, and the energy's means and variances in each part: (parts, chains).
    """
    block = len(temperatures)

    def run_block(number: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        states, means, squares = carry
        end = kernels.run(
            plan, jax.random.fold_in(key, number), states, clamp, temperatures, history=True
        )
        part, earlier_cycles = divmod(number * block, length)
        # This is Welford's update for a block of values. It is exact for a frozen chain.
        old_mean = jnp.where(earlier_cycles, means[part], end.history[:, 0])[:, None]
        mean = old_mean + jnp.sum(end.history - old_mean, 1, keepdims=True) / (
            earlier_cycles + block
        )
        added = jnp.sum((end.history - old_mean) * (end.history - mean), axis=1)
        return end.states, means.at[part].set(mean[:, 0]), squares.at[part].add(added)

    zeros = jnp.zeros((parts, len(states)), jnp.float32)
    states, means, squares = lax.fori_loop(
        0, parts * length // block, run_block, (states, zeros, zeros)
    )
    return states, means, squares / (length - 1)


def _peer_labels(clamp: ClampArray) -> Array:
    """For each chain, a label that it shares with its peers, the chains with the same clamps."""
    rows = jnp.arange(len(clamp), dtype=jnp.int32)
    if clamp.is_real:  # Real values are compared by a xor-shift-multiply hash of their bits.
        factors = np.random.default_rng(0).integers(2**32, size=clamp.shape[1], dtype=np.uint32)
        mixed = lax.bitcast_convert_type(clamp.coded, jnp.uint32) ^ factors
        hashes = jnp.sum((mixed ^ mixed >> 16) * (factors | 1), axis=1, dtype=jnp.uint32)
        return jnp.argsort(hashes)[jnp.searchsorted(jnp.sort(hashes), hashes)]

    def refine(labels: Array, column: Array) -> tuple[Array, None]:
        """Split each set by one more unit, which is free, off or on. Its first row labels it."""
        codes = 3 * labels + column + 1
        return jnp.full(3 * len(clamp), len(clamp), jnp.int32).at[codes].min(rows)[codes], None

    return lax.scan(refine, jnp.zeros_like(rows), clamp.coded.T)[0]


def _energy_resolution(machine: Machine, states: Array) -> Array:
    """The largest difference between these states' energies that could be float32 rounding."""
    absolute = replace(
        machine, params=jax.tree.map(jnp.abs, machine.params), offset=abs(machine.offset)
    )
    sum_of_magnitudes = absolute.offset + (absolute.offset - energy(absolute, states))
    return 1e-6 * jnp.max(sum_of_magnitudes)


def _split_rhat(
    means: Array, variances: Array, length: Array, peers: Array, resolution: Array
) -> tuple[Array, Array]:
    """For each chain, the split R-hat of its peers and whether they are stuck."""

    def sum_over_peers(values: Array) -> Array:
        return jax.ops.segment_sum(values, peers, len(peers))[peers]

    parts = sum_over_peers(jnp.full(len(peers), len(means), jnp.float32))
    shifted = means - means[0, peers]
    centred = shifted - sum_over_peers(shifted.sum(axis=0)) / parts
    between = sum_over_peers(jnp.sum(centred**2, axis=0)) / (parts - 1)
    within = sum_over_peers(variances.sum(axis=0)) / parts
    changes = jnp.sum(jnp.diff(means, axis=0) ** 2, axis=0)
    frozen = within + sum_over_peers(changes) / parts <= resolution**2
    agree = between <= resolution**2
    rhats = jnp.where(frozen & agree, 1.0, jnp.sqrt((length - 1) / length + between / within))
    return rhats, frozen & ~agree
