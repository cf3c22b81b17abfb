"""The kernel contract: `prepare` a machine once, then `run` many chains through whole cycles.

Everything that samples comes through here. Every `BackEnd` keeps this contract:

- A cycle (a sweep) is as many updates as there are units: of each unit once, or in random order of
  units picked with replacement. An update leaves exp(-E / T), under the clamp, invariant.
- A Gibbs update draws a unit from its conditional. A Metropolis update flips a binary unit with
  probability min(1, exp(-ΔE / T)). Where |ΔE| < 0.134 T that is lowered, to 7/8 at ΔE = 0: see
  `reference.noise`. At T = 0 a Gibbs update breaks a tie fairly.
- A cycle of "cluster" updates is one Swendsen-Wang move. One of "houdayer" is Houdayer's move
  between the chains 0 and 1, 2 and 3, and so on. `reference.clusters` defines both.
- A cycle draws all the free Gaussian units at once, from their joint conditional, in either order.
- Clamped units and inputs never move.
- Chains share no noise. Apart from rounding, their results do not depend on the devices, the
  threads or what is recorded. A back end may choose its method by the number of chains, and
  different methods draw different random numbers.
- `run` is pure, and composes with `jit`, `scan` and `vmap`. States have no gradient.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax import checks, devices
from bmjax.kernels import real_values, reference, stepwise
from bmjax.kernels.choice import choose_back_end
from bmjax.kernels.types import CLUSTER_UPDATES, UPDATES, Chains, Options, Plan, Run
from bmjax.machine import Link, Machine
from bmjax.machine.clamps import ClampArray
from bmjax.machine.energies import energy
from bmjax.machine.sparse import Edges

ORDERS = ("sequential", "random")
_key_data = jax.jit(jax.random.key_data)  # Called directly, it takes a tenth of a short run.


def with_edges(machine: Machine, pairs: dict[Link, np.ndarray]) -> Machine:
    """`machine` with these distinct `pairs` (edges, 2) as its sparse blocks' edges.

    The reference back end needs a colouring of each graph. Its shape depends on the graph, so
    `prepare` could not make it under `jit`. It is made here, once, and stored with the edges.
    """
    edges = {}
    for link, ends in pairs.items():
        first, second = ends.T.astype(np.int32)
        group = machine.layout.group(link.first) if link.internal else None
        edges[link.name] = Edges(first, second, reference.prepare_graph(first, second, group))
    return replace(machine, edges=jax.device_put(edges))


def prepare(machine: Machine, order: str = "sequential") -> Plan:
    """Lay the weights out for `run`. The biases may have a leading axis of chains."""
    if order not in ORDERS:
        raise ValueError(f"order must be one of {ORDERS}, got {order!r}")
    return choose_back_end().prepare(machine, order)


def threads() -> int:
    """How many threads share one device's chains."""
    return choose_back_end().threads()


def runs_at_once(*arguments: object) -> bool:
    """Whether `run` on these arguments would compile nothing.

    That takes a back end that runs eagerly, a single device, and arguments that are not traced.
    """
    on_one_device = len(devices.available()) == 1
    return choose_back_end().runs_eagerly and on_one_device and not checks.traced(arguments)


def run(
    plan: Plan,
    keys: Array,
    states: Array | np.ndarray | int,
    clamp: ClampArray,
    temperatures: Array | np.ndarray,
    *,
    repeats: Array | int | None = None,
    max_repeats: int | None = None,
    part: tuple[Array | int, Array | int] | None = None,
    update: str = "gibbs",
    held: tuple[str, ...] = (),
    first: tuple[str, ...] = (),
    energies: bool = False,
    history: bool = False,
    keep_best: bool = False,
    may_round: bool = False,
    rungs: int = 1,
    tallies: Array | None = None,
    every: int = 0,
    order_too: bool = False,
) -> Run:
    """Run every chain through the temperatures, spread over the devices.

    Args:
        plan: From `prepare`.
        keys: A key for each chain, or one key from which all theirs are derived.
        states: (chains, units) to start from, or the number of chains that start at random.
        clamp: (chains, units), or (units,) for all chains.
        temperatures: (chains, stages), or (stages,) for all chains.
        repeats: How many cycles to make at each temperature, in place of one. It may be traced.
        max_repeats: A bound on traced `repeats`, so that no host waits: see `devices.stride`.
        part: For one part of a longer run with these `keys`: the number of its first cycle, and the
            whole run's length. The parts, one after the other, end in the same states as that run.
        update: One of `UPDATES`. With "metropolis", categorical units take Gibbs updates.
        held: Groups that a sequential cycle skips, which saves time if they are wholly clamped.
        first: Groups that a sequential cycle updates before the others.
        energies: Whether to give the last states' energies.
        history: Whether to give the energies at the end of every temperature.
        keep_best: Whether to give each chain's lowest-energy state among those at the ends of the
            temperatures.
        may_round: Whether the chains may follow the machine with its weights rounded to 16 bits,
            which is enough for learning.
        rungs: With more than 1, so many consecutive chains form a ladder, from hot to cold, with
            one clamp. They are offered swaps after every cycle, and `temperatures` are (rungs,
            stages). See `stepwise`. Ladders take no `repeats`, and do not `keep_best`.
        tallies: The ladders' tallies from the part before.
        every: Measure the chains' energies after every so many temperatures, with no `repeats`.
        order_too: Whether to measure `stepwise.order_parameters` as well.
    """
    if update not in UPDATES:
        raise ValueError(f"update must be one of {UPDATES}, got {update!r}")
    if update in CLUSTER_UPDATES:
        plan.machine.layout.require_pairs(f"the {update} move")
    names = dict.fromkeys((*first, *plan.machine.layout.names("visible", "hidden")))
    moving = tuple(name for name in names if name not in held)
    count, start = (states, None) if isinstance(states, int) else (len(states), states)
    max_repeats = repeats if isinstance(repeats, int) else max_repeats
    options = Options(update, moving, count, energies, history, keep_best, max_repeats, may_round)
    options = options._replace(
        has_one_key=not keys.ndim, rungs=rungs, every=every, order_too=order_too
    )
    chains = Chains(_chain_seeds(keys, count), start, clamp, temperatures, repeats, part, tallies)
    needs_jax = _has_real_values(plan, clamp) or checks.traced(plan, chains)
    if plan.back_end.runs_eagerly and not needs_jax:
        return plan.back_end.run(options, plan, chains)
    return _run_compiled(options, plan, chains)


def run_steps(
    step: stepwise.Step,
    memory: Any,
    plan: Plan,
    key: Array,
    states: Array,
    clamp: ClampArray,
    temperatures: Array,
    *,
    part: tuple[Array | int, Array | int] | None = None,
    tallies: Array | None = None,
    **records: Any,
) -> tuple[Any, Run]:
    """`run`, with the caller's `step` in place of each cycle. Gives its last memory too."""
    options = Options("", (), len(states), False, False, False)._replace(**records)
    seeds = _chain_seeds(key, len(states))
    chains = Chains(seeds, states, clamp, temperatures, None, part, tallies)
    return stepwise.run(options, plan, chains, step, memory)


def _has_real_values(plan: Plan, clamp: ClampArray) -> bool:
    return clamp.is_real or not plan.machine.layout.is_discrete


def _chain_seeds(keys: Array, count: int) -> Array | np.ndarray:
    """(chains, 3): a key's two words, and the chain's number among those that share that key."""
    words = _key_data(keys)
    if words.shape[-1] != 2:  # Keys other than Threefry's have more words, so two are drawn.
        bits = partial(jax.random.bits, shape=(2,), dtype=jnp.uint32)
        words = jax.vmap(bits)(keys) if keys.ndim else bits(keys)
    step = np.uint32(not keys.ndim)
    if checks.traced(words):
        numbers = step * jnp.arange(count, dtype=np.uint32)
        return jnp.column_stack([jnp.broadcast_to(words, (count, 2)), numbers])
    seeds = np.empty((count, 3), np.uint32)
    seeds[:, :2], seeds[:, 2] = np.asarray(words), step * np.arange(count)
    return seeds


@partial(jax.jit, static_argnums=0)
def _run_compiled(options: Options, plan: Plan, chains: Chains) -> Run:
    """`run` under `jit`, with the chains split among the devices."""
    run_on_device = real_values.run if _has_real_values(plan, chains.clamp) else plan.back_end.run
    # These are `in_axes` over the chains, as `vmap` takes them.
    axes = replace(plan, machine=plan.machine_axes, tables=None), chains.axes(options.rungs)
    run_on_device = partial(run_on_device, options._replace(energies=False))
    run_on_all_devices = devices.shard_batch(run_on_device, axes, options.bundle)
    end = run_on_all_devices(*lax.stop_gradient((plan, chains)))
    if not options.energies:
        return end
    # The energies are computed outside `stop_gradient`, so they have a gradient in the weights.
    return end._replace(energies=jax.vmap(energy, (plan.machine_axes, 0))(plan.machine, end.states))
