"""Completion of partly known patterns."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array, lax

from bmjax import checks, devices, kernels, schedules
from bmjax.checks import Numbers
from bmjax.kernels.types import Plan
from bmjax.machine import Machine, gaussians, join, precision, split
from bmjax.machine.clamps import ClampArray, Known
from bmjax.machine.energies import conditional_means, energy
from bmjax.machine.known import as_clamp, as_given, clamped_phase, row_clamp
from bmjax.machine.naming import by_name
from bmjax.randomness import checked_key
from bmjax.sampling.chains import run_chains

CHAINS_AT_ONCE = 1024


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Completion:
    """Both arrays are shaped like the patterns, and equal to them where those are known.

    Attributes:
        answer: The annealed answer: the visible units of the chain that ended lowest in energy.
        probabilities: Each unit's probability of being on at T = 1, estimated by sampling. For a
            Gaussian unit it is the mean.
    """

    answer: Array
    probabilities: Array


def complete(
    key: Array,
    machine: Machine,
    patterns: Known,
    temperatures: Numbers | None = None,
    *,
    chains: int = 16,
    cycles: int = 200,
    order: str = "sequential",
) -> Completion:
    """Fill in the unknown (NaN) values of one pattern, or of each row of several.

    Args:
        key: A JAX random key of any kind.
        machine: The machine.
        patterns: A column for each input and visible unit, and none for hidden units. A
            DataFrame is matched by name, and the results are in the machine's order.
        temperatures: The anneal that gives the answer. By default `schedules.default`.
        chains: How many run for each pattern.
        cycles: The length of the default anneal, and of the run that gives the probabilities.
            That one cools to T = 1 and averages conditional means over its last quarter.
        order: "sequential" or "random".

    >>> print(bmjax.complete(key, machine, [1, np.nan]).answer)
    [1. 1.]
    """
    patterns = by_name(machine.encoding, patterns)
    layout, machine = machine.layout, precision.narrowed(machine)
    clamp = as_clamp(layout, patterns, "patterns")
    rows = row_clamp(machine.layout, clamp[None] if clamp.ndim == 1 else clamp)
    if temperatures is None:
        temperatures = schedules.default(machine, cycles)
    completion = _complete(
        checked_key(key),
        machine,
        rows,
        checks.schedule(temperatures),
        schedules.settling(machine, checks.count(cycles, "cycles", least=4)),
        chains=checks.count(chains, "chains"),
        order=order,
    )
    return jax.tree.map(lambda x: as_given(layout, patterns, x.reshape(clamp.shape)), completion)


@devices.program
def _complete(
    key: Array,
    machine: Machine,
    rows: ClampArray,
    cooling: Array,
    settling: Array,
    *,
    chains: int,
    order: str,
) -> Completion:
    layout, plan = machine.layout, kernels.prepare(machine, order)

    def one_chunk(inputs: tuple[Array, ClampArray]) -> Completion:
        key, rows = inputs
        answer_key, probability_key = jax.random.split(key)
        clamp = clamped_phase(layout, rows).repeat(chains)
        states = run_chains(answer_key, plan, None, clamp, cooling)
        states = _at_their_means(machine, states, clamp).reshape(len(rows), chains, -1)
        best = states[jnp.arange(len(rows)), energy(machine, states).argmin(axis=1)]
        means = _probabilities(probability_key, plan, clamp, settling)
        means = means.reshape(states.shape).mean(axis=1)[:, : layout.observed]
        return Completion(best[:, : layout.observed], rows.imposed(means))

    at_once = devices.chains_at_once(CHAINS_AT_ONCE, layout.state_size)
    chunks = devices.chunks(len(rows), at_once / chains)
    done = lax.map(one_chunk, (jax.random.split(key, len(chunks)), rows[chunks]))
    return jax.tree.map(lambda array: array.reshape(-1, layout.observed)[: len(rows)], done)


def _at_their_means(machine: Machine, states: Array, clamp: ClampArray) -> Array:
    """Given the discrete units, that is where the Gaussian ones have the lowest energy."""
    return gaussians.redrawn(machine, states, clamp.free)[0] if machine.layout.gaussian else states


def _probabilities(key: Array, plan: Plan, clamp: ClampArray, settling: Array) -> Array:
    layout, measured = plan.machine.layout, len(settling) // 4
    keys = jax.random.split(key, measured + 1)

    def add_cycle(carry: tuple[Array, Array], key: Array) -> tuple[tuple[Array, Array], None]:
        states, total = carry
        states = run_chains(key, plan, states, clamp, settling[-1:])
        means = conditional_means(plan.machine, split(layout, states), split(layout, clamp))
        real = _at_their_means(plan.machine, states, clamp)
        return (states, total + jnp.where(layout.is_real, real, join(layout, means))), None

    states = run_chains(keys[0], plan, None, clamp, settling[:-measured])
    (_, total), _ = lax.scan(add_cycle, (states, jnp.zeros_like(states)), keys[1:])
    return total / measured
