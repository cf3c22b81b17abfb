"""Completion of partly known patterns."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array, lax

from bmjax import checks, devices, kernels, schedules
from bmjax.checks import Numbers
from bmjax.inference.conditionals import CHAINS_AT_ONCE, Effort, conditionals
from bmjax.machine import Machine, continuous
from bmjax.machine.clamps import ClampArray, Known
from bmjax.machine.energies import energy
from bmjax.machine.known import as_clamp, clamped_phase, restore_data_units, row_clamp
from bmjax.machine.metadata import unwrap
from bmjax.machine.naming import by_name
from bmjax.randomness import checked_key
from bmjax.sampling.chains import random_states, run_chains


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Completion:
    """Both arrays are shaped like the patterns, and equal to them where those are known.

    Attributes:
        answer: The annealed answer: the visible units of the chain that ended lowest in energy.
        probabilities: Each unit's probability of being on at T = 1. For a Gaussian unit it is the
            mean.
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
    effort: float = 1.0,
    unsettled: bool = False,
) -> Completion:
    """Fill in the unknown (NaN) values of one pattern, or of each row of several.

    The probabilities are exact where a pattern can be enumerated quickly. Otherwise they come from
    Gibbs chains if those mix, and else from annealed importance sampling over the modes. If that
    does not converge in the work allowed, it is an error, or NaN under `jit`.

    Args:
        key: A JAX random key of any kind.
        machine: The machine.
        patterns: A column for each input and visible unit, and none for hidden units. A
            DataFrame is matched by name, and the results are in the machine's order.
        temperatures: The anneal that gives the answer. By default it is `schedules.default`, and
            half of the chains join it at T = 1, from states at equilibrium.
        chains: How many run for each pattern.
        cycles: The length of the default anneal, and of the Gibbs chains.
        order: "sequential" or "random", for the anneal and the Gibbs chains.
        effort: Scales the work allowed for weighing modes.
        unsettled: Whether to give probabilities even if that work was too little.

    >>> print(bmjax.complete(key, machine, [1, np.nan]).answer)
    [1. 1.]
    """
    machine, (layout, encoding, modes, originals, _) = unwrap(machine)
    patterns = by_name(encoding, patterns)
    clamp = as_clamp(layout, patterns, "patterns")
    rows = row_clamp(machine.layout, clamp.as_rows())
    chains, cycles = checks.count(chains, "chains"), checks.count(cycles, "cycles", least=4)
    if temperatures is None:
        cooling = schedules.default(machine, cycles)
    else:
        cooling = checks.schedule(temperatures)
    keys, clamps = jax.random.split(checked_key(key)), clamped_phase(layout, rows)
    allowance, draws = Effort.checked(effort, unsettled), (chains + 1) // 2
    means, states = conditionals(
        keys[0],
        machine,
        clamps,
        modes,
        allowance,
        draws=draws,
        chains=chains,
        cycles=cycles,
        order=order,
        originals=originals,
    )
    starts = states[:, :draws] if temperatures is None else states[:, :0]  # See `temperatures`.
    answer = _anneal_best(keys[1], machine, clamps, starts, cooling, chains=chains, order=order)
    results = answer[:, : layout.observed], rows.impose(means[:, : layout.observed])
    shaped = (result.reshape(clamp.shape) for result in results)
    return Completion(*(restore_data_units(layout, patterns, result) for result in shaped))


@devices.program
def _anneal_best(
    key: Array,
    machine: Machine,
    clamp: ClampArray,
    starts: Array,
    cooling: Array,
    *,
    chains: int,
    order: str,
) -> Array:
    """Anneal `chains` chains for each row, and return the final state of lowest energy.

    A row's first chains begin at its `starts`, and are never hotter than T = 1.
    """
    layout, plan = machine.layout, kernels.prepare(machine, order)
    has_start = jnp.arange(chains)[:, None] < starts.shape[1]
    temperatures = jnp.where(has_start, jnp.minimum(cooling, 1), cooling)

    def one_chunk(inputs: tuple[Array, ClampArray, Array]) -> Array:
        key, rows, starts = inputs
        keys, clamps = jax.random.split(key), rows.repeat(chains)
        states = random_states(keys[0], layout, clamps).reshape(len(starts), chains, -1)
        states = states.at[:, : starts.shape[1]].set(starts).reshape(clamps.shape)
        states = run_chains(keys[1], plan, states, clamps, jnp.tile(temperatures, (len(starts), 1)))
        # Given the discrete units, the lowest energy is at the continuous units' means.
        states = continuous.at_means(machine, states, clamps).reshape(len(starts), chains, -1)
        return states[jnp.arange(len(starts)), energy(machine, states).argmin(axis=1)]

    at_once = devices.chains_at_once(CHAINS_AT_ONCE, layout.state_size)
    chunks = devices.chunks(len(clamp), at_once / chains)
    lowest = lax.map(one_chunk, (jax.random.split(key, len(chunks)), clamp[chunks], starts[chunks]))
    return lowest.reshape(-1, layout.state_size)[: len(clamp)]
