"""The kernel contract: `prepare` a machine once, then `run` many chains through whole cycles.

Everything that samples comes through here. Every `BackEnd` keeps this contract:

- A cycle (a sweep) is as many updates as there are units: of each unit once, or in random order of
  units picked with replacement. An update leaves exp(-E / T), under the clamp, invariant.
- A Gibbs update draws a unit from its conditional. A Metropolis update flips a binary unit with
  probability min(1, exp(-ΔE / T)). Where |ΔE| < 0.134 T that is lowered, to 7/8 at ΔE = 0: see
  `reference.noise`. At T = 0 a Gibbs update breaks a tie fairly.
- A cycle draws all the free Gaussian units at once, from their joint conditional, in either order.
- Clamped units and inputs never move.
- Apart from rounding, a chain's result depends only on its key, start, clamp and temperatures. It
  does not depend on the other chains, the devices, the threads or what is recorded. Different back
  ends draw different random numbers.
- `run` is pure, and composes with `jit`, `scan` and `vmap`. States have no gradient.
"""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax import checks, devices
from bmjax.kernels import real_values, reference
from bmjax.kernels.choice import choose_back_end
from bmjax.kernels.types import Chains, Options, Plan, Run
from bmjax.machine import Link, Machine
from bmjax.machine.clamps import ClampArray
from bmjax.machine.energies import energy
from bmjax.machine.sparse import Edges

ORDERS = ("sequential", "random")
UPDATES = ("gibbs", "metropolis")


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
        update: "gibbs" or "metropolis". Categorical units always take Gibbs updates.
        held: Groups that a sequential cycle skips, which saves time if they are wholly clamped.
        first: Groups that a sequential cycle updates before the others.
        energies: Whether to give the last states' energies.
        history: Whether to give the energies at the end of every temperature.
        keep_best: Whether to give each chain's lowest-energy state among those at the ends of the
            temperatures.
        may_round: Whether the chains may follow the machine with its weights rounded to 16 bits,
            which is enough for learning.
    """
    if update not in UPDATES:
        raise ValueError(f"update must be one of {UPDATES}, got {update!r}")
    names = dict.fromkeys((*first, *plan.machine.layout.names("visible", "hidden")))
    moving = tuple(name for name in names if name not in held)
    count, start = (states, None) if isinstance(states, int) else (len(states), states)
    max_repeats = repeats if isinstance(repeats, int) else max_repeats
    options = Options(update, moving, count, energies, history, keep_best, max_repeats, may_round)
    chains = Chains(_chain_seeds(keys, count), start, clamp, temperatures, repeats, part)
    needs_jax = _has_real_values(plan, clamp) or checks.traced(plan, chains)
    if plan.back_end.runs_eagerly and not needs_jax:
        return plan.back_end.run(options, plan, chains)
    return _run_compiled(options, plan, chains)


def _has_real_values(plan: Plan, clamp: ClampArray) -> bool:
    return clamp.is_real or not plan.machine.layout.is_discrete


def _chain_seeds(keys: Array, count: int) -> Array | np.ndarray:
    """(chains, 3): a key's two words, and the chain's number among those that share that key."""
    words = jax.random.key_data(keys)
    if words.shape[-1] != 2:  # Keys other than Threefry's have more words, so two are drawn.
        bits = partial(jax.random.bits, shape=(2,), dtype=jnp.uint32)
        words = jax.vmap(bits)(keys) if keys.ndim else bits(keys)
    xp = jnp if checks.traced(words) else np
    chain_numbers = xp.zeros(count, np.uint32) if keys.ndim else xp.arange(count, dtype=np.uint32)
    return xp.column_stack([xp.broadcast_to(words, (count, 2)), chain_numbers])


@partial(jax.jit, static_argnums=0)
def _run_compiled(options: Options, plan: Plan, chains: Chains) -> Run:
    """`run` under `jit`, with the chains split among the devices."""
    run_on_device = real_values.run if _has_real_values(plan, chains.clamp) else plan.back_end.run
    # These are `in_axes` over the chains, as `vmap` takes them.
    axes = replace(plan, machine=plan.machine_axes, tables=None), chains.axes
    run_on_device = partial(run_on_device, options._replace(energies=False))
    run_on_all_devices = devices.shard_batch(run_on_device, axes)
    end = run_on_all_devices(*lax.stop_gradient((plan, chains)))
    if not options.energies:
        return end
    # The energies are computed outside `stop_gradient`, so they have a gradient in the weights.
    return end._replace(energies=jax.vmap(energy, (plan.machine_axes, 0))(plan.machine, end.states))
