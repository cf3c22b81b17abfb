"""A run made one cycle at a time, for any move: its records, and the swaps of parallel tempering.

This is the definition of those. A back end may do the same within its own loop, which is quicker.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax.kernels.types import Chains, Options, Plan, Run
from bmjax.machine import Layout
from bmjax.machine.energies import energy

# `step(memory, states, temperatures, number)` makes the cycle of this number, at one temperature or
# at each chain's, and gives the next memory and states.
Step = Callable[[Any, Array, Array, Array], tuple[Any, Array]]
SWAP_STREAM = 2**32 - 2  # No cycle folds this number into a chain's key.


class Tallies(NamedTuple):
    """What a ladder counts, as the columns of `Run.tallies`."""

    heading: Any  # 1 if the state has come from the hot end, -1 if since then from the cold, or 0.
    round_trips: Any  # On the hottest rung: the states that have come back from the cold end.
    swap_chances: Any  # The sum over the run's second half, for a swap with the next colder rung.


class _Carry(NamedTuple):
    memory: Any
    states: Array
    energies: Array
    tallies: Array | None
    best: tuple[Array, Array] | tuple[()]


def run(
    options: Options, plan: Plan, chains: Chains, step: Step, memory: Any = None
) -> tuple[Any, Run]:
    """Make a cycle at each of the temperatures. Gives the last memory, and the run."""
    machine, rungs, states = plan.machine, options.rungs, chains.clamp.impose(chains.states)
    temperatures = jnp.asarray(chains.temperatures, jnp.float32).T
    first, total = chains.part or (0, len(temperatures))

    def one_cycle(old: _Carry, inputs: tuple[Array, Array]) -> tuple[_Carry, Array | None]:
        number, temperatures = inputs
        of_chains = jnp.tile(temperatures, len(states) // rungs) if rungs > 1 else temperatures
        memory, moved = step(old.memory, old.states, of_chains, number)
        energies = jax.vmap(energy, (plan.machine_axes, 0))(machine, moved)
        new = _Carry(memory, moved, energies, old.tallies, old.best)
        if rungs > 1:
            new = _exchange(chains.seeds[::rungs], new, 1 / temperatures, number, total)
        if old.best:
            best_states = jnp.where((energies < old.best[1])[:, None], moved, old.best[0])
            new = new._replace(best=(best_states, jnp.minimum(energies, old.best[1])))
        return new, new.energies[rungs - 1 :: rungs] if options.history else None

    def measured_cycles(old: _Carry, inputs: Any) -> tuple[_Carry, tuple]:
        new, history = lax.scan(one_cycle, old, inputs)
        order = order_parameters(machine.layout, new.states, rungs) if options.order_too else ()
        return new, (history, jnp.stack([new.energies, *order], axis=-1))

    infinite = jnp.full(len(states), jnp.inf, jnp.float32)
    tallies = jnp.zeros((len(states), 3), jnp.float32) if chains.tallies is None else chains.tallies
    best: Any = (states, infinite) if options.keep_best else ()
    end = _Carry(memory, states, infinite, tallies if rungs > 1 else None, best)
    inputs = first + jnp.arange(len(temperatures), dtype=jnp.int32), temperatures
    records = len(temperatures) // options.every if options.every else 0
    histories: list[Any] = []
    history: Any = None
    measured, cut = None, records * options.every
    if records:
        by_record = tuple(x[:cut].reshape(records, -1, *x.shape[1:]) for x in inputs)
        end, (history, measured) = lax.scan(measured_cycles, end, by_record)
        histories.append(history)
        measured = measured.swapaxes(0, 1)
    if cut < len(temperatures):
        end, history = lax.scan(one_cycle, end, (inputs[0][cut:], temperatures[cut:]))
        histories.append(history)
    if options.history:
        history = jnp.vstack([part.reshape(-1, part.shape[-1]) for part in histories]).T
    best_states, best_energies = end.best or (None, None)
    return end.memory, Run(
        end.states, None, history, best_states, best_energies, measured, end.tallies
    )


def run_by_cycles(run_cycles: Callable, options: Options, plan: Plan, chains: Chains) -> Run:
    """`run` with the cycles of `run_cycles`, a `BackEnd.run` that need not swap or measure."""
    bare = options._replace(history=False, keep_best=False, rungs=1, every=0, max_repeats=None)
    total = chains.part[1] if chains.part else chains.temperatures.shape[-1]

    def step(_: None, states: Array, temperatures: Array, number: Array) -> tuple[None, Array]:
        arrays = chains.seeds, states, chains.clamp, temperatures[..., None]
        return None, run_cycles(bare, plan, Chains(*arrays, None, (number, total))).states

    if chains.states is None:  # A run of no cycles only draws the first states.
        no_cycles = Chains(chains.seeds, None, chains.clamp, np.ones(1, "f"), 0, (0, total))
        chains = chains._replace(states=run_cycles(bare, plan, no_cycles).states)
    return run(options, plan, chains, step)[1]


def offer_swaps(uniforms: Array, log_ratios: Array, number: Array) -> tuple[Array, Array]:
    """The rung whose state each rung takes, (ladders, rungs), and every pair's chance of a swap.

    The arguments are (ladders, pairs of neighbours). Even and odd pairs take turns, by the `number`
    of the round, which keeps a state travelling in one direction (Syed and others, 2022).
    """
    chances, pairs = jnp.exp(jnp.minimum(log_ratios, 0)), log_ratios.shape[1]
    swapped = (((jnp.arange(pairs) + number) % 2 == 0) & (uniforms < chances)).astype(jnp.int32)
    takes_colder, takes_hotter = (jnp.pad(swapped, ((0, 0), ends)) for ends in ((0, 1), (1, 0)))
    return jnp.arange(pairs + 1) + takes_colder - takes_hotter, chances


def _exchange(seeds: Array, old: _Carry, betas: Array, number: Array, total: Any) -> _Carry:
    """Offer swaps in every ladder, with the chance min(1, exp(Δβ ΔE)), and add to the tallies."""

    def draw_uniforms(seed: Array) -> Array:
        key = jax.random.wrap_key_data(seed[:2], impl="threefry2x32")
        for word in (seed[2], np.uint32(SWAP_STREAM), number):
            key = jax.random.fold_in(key, word)
        return jax.random.uniform(key, (len(betas) - 1,), jnp.float32)

    log_ratios = jnp.diff(betas) * jnp.diff(old.energies.reshape(len(seeds), -1))
    sources, chances = offer_swaps(jax.vmap(draw_uniforms)(seeds), log_ratios, number)
    rows = (sources + len(betas) * jnp.arange(len(seeds))[:, None]).ravel()
    assert old.tallies is not None
    tallies = Tallies(*old.tallies.T.reshape(3, len(seeds), -1))
    heading = jnp.take_along_axis(tallies.heading, sources, axis=1)
    tallies = Tallies(
        heading.at[:, 0].set(1).at[:, -1].set(-abs(heading[:, -1])),
        tallies.round_trips.at[:, 0].add((heading[:, 0] < 0).astype(jnp.float32)),
        tallies.swap_chances.at[:, :-1].add(chances * (number >= total // 2)),
    )
    table = jnp.stack(tallies, axis=-1).reshape(-1, 3)
    return old._replace(states=old.states[rows], energies=old.energies[rows], tallies=table)


def order_parameters(layout: Layout, states: Array, rungs: int) -> tuple[Array, Array]:
    """Each chain's magnetisation, and its overlap with the same rung of the other ladder of a pair.

    They are the means of σ and of σσ' for binary units. For units of q values they are
    (q x - 1) / (q - 1), where x is the share of the most common value, or of the equal units.
    """
    width, ladders = layout.widths[0], len(states) // rungs
    partners = np.minimum(np.arange(ladders) ^ 1, ladders - 1)
    others = states.reshape(ladders, rungs, -1)[partners].reshape(states.shape)
    if width == 1:
        return 2 * states.mean(axis=1) - 1, 1 - 2 * abs(states - others).mean(axis=1)
    by_unit = len(states), -1, width
    most_common = states.reshape(by_unit).mean(axis=1).max(axis=1)
    equal = (states * others).reshape(by_unit).sum(axis=2).mean(axis=1)
    return (width * most_common - 1) / (width - 1), (width * equal - 1) / (width - 1)
