"""Independent rows from a machine's distribution, from runs that a probe has found long enough.

The probe runs pairs of chains from different starts. At equilibrium, how two chains differ in one
stretch of time says nothing of how they differ in the next. What it does say is their *memory*.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax import checks, devices, schedules
from bmjax.checks import Numbers
from bmjax.machine import Machine, precision
from bmjax.machine.clamps import ClampArray, Known
from bmjax.machine.known import as_clamp, as_given, clamped_phase, row_clamp
from bmjax.machine.naming import by_name
from bmjax.randomness import checked_key
from bmjax.sampling.annealing import anneal
from bmjax.sampling.tempering import DEFAULT_RUNGS, temper

PAIRS, DRAWS, MOST_WATCHED = 64, 32, 4096
MOST_MEMORY, MOST_OF_A_UNIT = 0.02, 0.12  # as shares of the variance
WORK = 1e11  # weights visited in one probe
NUMBERS_AT_ONCE = 2**22


class Method(NamedTuple):
    cycles: int
    tempered: bool = False

    def work(self, machine: Machine) -> float:
        """Of one chain."""
        weights = sum(block.size for block in machine.params.weights.values())
        rungs = DEFAULT_RUNGS if self.tempered else 1
        return self.cycles * rungs * (weights + 20 * machine.layout.state_size)


METHODS = Method(128), Method(512), Method(2048), Method(512, True), Method(4096, True)
TRACED = Method(1024)


def sample(
    key: Array,
    machine: Machine,
    count: int,
    known: Known | None = None,
    temperature: Numbers = 1.0,
) -> Array:
    """`count` independent rows (count, inputs + visible) at equilibrium, or else with a warning.

    Each row ends a chain of its own. The chains are as long as a probe needs to forget its start,
    and use parallel tempering if plain ones do not. Under `jit` or `vmap` they make 1,024 cycles.
    The probe tries at most 64 of the rows of `known`, and cannot know of a mode that it never met.

    Args:
        key: A JAX random key of any kind.
        machine: The machine.
        count: How many rows.
        known: One data row, or `count` of them, with NaN where a value is to be drawn.
        temperature: That of the distribution.

    >>> bmjax.sample(key, machine, 500, known=[1, np.nan]).shape
    (500, 2)
    """
    count, layout = checks.count(count, "count"), machine.layout
    rows = ClampArray.unclamped(layout.observed)
    if known is not None:
        rows = as_clamp(layout, known := by_name(machine.encoding, known), "known")
    rows = row_clamp(layout, rows[None] if rows.ndim == 1 else rows)
    if len(rows) not in (1, count):
        raise ValueError(f"known has {len(rows)} rows: give one, or one for each of the {count}")
    drawn = draw(checked_key(key), machine, count, rows, checks.temperature(temperature))
    return as_given(layout, known, drawn)


def draw(
    key: Array,
    machine: Machine,
    count: int,
    rows: ClampArray,
    temperature: Any = 1.0,
    *,
    cycles: int = 0,
    progress: Callable[[float], object] = lambda share: None,
) -> Array:
    """`sample` in standard units, clamped to `rows` in turn, with at least so many `cycles`."""
    machine, clamp = precision.narrowed(machine), clamped_phase(machine.layout, rows)
    probe_key, key = jax.random.split(key)
    probe = partial(_memory, probe_key, machine, clamp, temperature)
    if checks.staged(key, machine, clamp, temperature):
        jax.debug.callback(partial(_warn_of_memory, method := TRACED), probe(TRACED))
    else:
        method = _chosen(probe, _affordable(machine, cycles))
    size = machine.layout.state_size * (DEFAULT_RUNGS if method.tempered else 1)
    at_once = devices.chains_at_once(int(np.clip(NUMBERS_AT_ONCE // size, 32, 4096)), size)
    chunks, drawn = devices.chunks(count, at_once), []
    for number, chunk in enumerate(chunks):
        own = clamp[chunk % len(clamp)]
        end = _settled(jax.random.fold_in(key, number), machine, own, temperature, method)
        drawn.append(end.states[:, : machine.layout.observed])
        progress((number + 1) / len(chunks))
    return jnp.concatenate(drawn)[:count]


def _affordable(machine: Machine, cycles: int) -> list[Method]:
    first = [Method(cycles)] if cycles else METHODS[:2]
    longer = (m for m in METHODS if m.work(machine) > first[-1].work(machine))
    return [*first, *(m for m in longer if 4 * PAIRS * m.work(machine) <= WORK)]


def _chosen(probe: Callable[[Method], Array], methods: list[Method]) -> Method:
    """The first that forgets, or else the longest."""
    for method in methods:
        if (memory := probe(method)) < 1:
            break
    _warn_of_memory(method, memory)
    return method


def _warn_of_memory(method: Method, memory: Any) -> None:
    if not memory < 1:
        warnings.warn(
            f"the samples may not be at equilibrium: after {method.cycles:,} cycles"
            f"{' of parallel tempering' * method.tempered} the chains still remember their starts,"
            " so the modes may have the wrong shares",
            RuntimeWarning,
            stacklevel=5,
        )


def _settled(
    key: Array, machine: Machine, clamp: ClampArray, temperature: Any, method: Method, **start: Any
) -> Any:
    if not method.tempered:
        schedule = schedules.settling(machine, method.cycles, temperature)
        return anneal(key, machine, schedule, known=clamp)
    hot = max(schedules.temperature_range(machine)[0], 2 * temperature)
    ladder = schedules.geometric(hot, temperature, DEFAULT_RUNGS)
    return temper(key, machine, ladder, cycles=method.cycles, known=clamp, **start)


def _memory(
    key: Array, machine: Machine, clamp: ClampArray, temperature: Any, method: Method
) -> Array:
    """It is under 1 if the chains forget.

    One of each pair runs as the samples do. The other starts all on, all off or at random, with no
    cooling, to find the modes that annealing misses.
    """
    keys, size = jax.random.split(key, 4), machine.layout.state_size
    clamp = clamp[np.linspace(0, len(clamp) - 1, PAIRS).astype(int)]
    pushes = np.resize(np.array([20, -20, 0], "f"), (PAIRS, 1)) * np.ones(size, np.float32)
    starts, both = (
        _drawn_alone(keys[0], machine, pushes, clamp),
        ClampArray.concatenate([clamp] * 2),
    )
    every = max(1, method.cycles // DRAWS)
    watch: Any = {"known": both, "observe": _watched, "every": every}
    if method.tempered:
        first = jnp.vstack([_drawn_alone(keys[1], machine, 0 * pushes, clamp), starts])
        end = _settled(keys[2], machine, both, temperature, method, initial=first)
        seen = temper(keys[3], machine, initial=end, cycles=every * DRAWS, **watch).observed
        return _remembered(seen[:, :, -1])
    level = schedules.constant(temperature, every * DRAWS)
    cooled = _settled(keys[1], machine, clamp, temperature, method).states
    quenched = anneal(keys[2], machine, level, known=clamp, initial=starts).states
    first = jnp.vstack([cooled, quenched])
    return _remembered(anneal(keys[3], machine, level, initial=first, **watch).observed)


@jax.jit
def _drawn_alone(key: Array, machine: Machine, gaps: Array, clamp: ClampArray) -> Array:
    return machine.layout.conditional().sample(key, gaps, clamp)


def _watched(state: Array) -> Array:
    return state[:: -(-len(state) // MOST_WATCHED)]


@jax.jit
def _remembered(seen: Array) -> Array:
    """From (2 × pairs, draws, units): over all the units, and in the worst of them."""
    apart = jnp.subtract(*jnp.split(seen, 2))
    early, late = (half.mean(axis=1) for half in jnp.split(apart, 2, axis=1))
    kept, variances = jnp.mean(early * late, axis=0), jnp.mean(apart**2, axis=(0, 1))
    overall = kept.sum() / (variances.sum() + 0.05) / MOST_MEMORY
    return jnp.maximum(overall, jnp.max(kept / (variances + 0.05)) / MOST_OF_A_UNIT)
