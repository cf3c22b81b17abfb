"""The kernel contract: `prepare` a machine once, then `run` many chains through whole cycles.

Everything that samples comes through here. A back end is a module with `prepare_graph`,
`prepare`, `prepare_search` and `run` (see `reference`), and it must keep this law:

- A cycle is as many updates as there are units: of each unit once, or in random order of units
  picked with replacement. An update leaves exp(-E / T), given the clamp, as it is.
- A Gibbs update draws a unit from its conditional. A Metropolis update flips a binary unit with
  probability 7/8 × min(1, exp(-rise / T)). At T = 0 a Gibbs update breaks a tie fairly.
- Clamped units and inputs never move.
- A chain's result depends on its own key, start, clamp and temperatures alone: not on the other
  chains, the devices or the threads, and not on what is recorded. Two back ends may draw different
  numbers.
- `run` is pure, and composes with `jit`, `scan` and `vmap`. States have no gradient.
"""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax import devices
from bmjax.kernels import reference
from bmjax.kernels.types import Cost, Options, Plan, Run
from bmjax.machine import Link, Machine
from bmjax.machine.clamps import ClampArray
from bmjax.machine.sparse import Edges

ORDERS = ("sequential", "random")
UPDATES = ("gibbs", "metropolis")


def with_edges(machine: Machine, pairs: dict[Link, np.ndarray]) -> Machine:
    """`machine` with these distinct `pairs` (edges, 2) as its sparse blocks' edges.

    What a back end works out from a graph, such as its colouring, has a shape that depends on the
    graph, so `prepare` could not make it under `jit`. It is made here, once, and rides with them.
    """
    edges = {}
    for link, ends in pairs.items():
        first, second = ends.T.astype(np.int32)
        size = machine.layout.sizes[link.first]
        plan = reference.prepare_graph(first, second, size) if link.internal else None
        edges[link.name] = Edges(first, second, plan)
    return replace(machine, edges=jax.tree.map(jnp.asarray, edges))


def prepare(machine: Machine, order: str = "sequential") -> Plan:
    """Lay the weights out for `run`. The biases may have a leading axis of chains."""
    if order not in ORDERS:
        raise ValueError(f"order must be one of {ORDERS}, got {order!r}")
    return reference.prepare(machine, order)


def prepare_search(machine: Machine) -> tuple[Plan, Cost]:
    """A plan for seeking low states of binary units, by Metropolis updates with no clamp.

    It is made on the host, never under `jit`. It may give up the equilibrium for speed, so any
    sequential plan would do. Its energies are right.
    """
    return reference.prepare_search(machine)


@partial(jax.jit, static_argnames=("update", "held", "first", "history", "keep_best"))
def run(
    plan: Plan,
    keys: Array,
    states: Array,
    clamp: ClampArray,
    temperatures: Array | np.ndarray,
    *,
    repeats: Array | int | None = None,
    update: str = "gibbs",
    held: tuple[str, ...] = (),
    first: tuple[str, ...] = (),
    history: bool = False,
    keep_best: bool = False,
) -> Run:
    """Run every chain through one cycle for each temperature, spread over the devices.

    Args:
        plan: From `prepare`.
        keys: (chains,).
        states: (chains, units), to start from.
        clamp: (chains, units), or (units,) for all chains.
        temperatures: (chains, stages), or (stages,) for all chains.
        repeats: How many cycles to make at each temperature, in place of one. It may be traced.
        update: "gibbs" or "metropolis". Categorical units always take Gibbs updates.
        held: Groups that a sequential cycle leaves out, as it may those that are wholly clamped.
        first: Groups that a sequential cycle updates before the others.
        history: Whether to give the energies at the end of every temperature.
        keep_best: Whether to give each chain's lowest state among those.
    """
    if update not in UPDATES:
        raise ValueError(f"update must be one of {UPDATES}, got {update!r}")
    names = dict.fromkeys((*first, *plan.machine.layout.names("visible", "hidden")))
    options = Options(update, tuple(n for n in names if n not in held), history, keep_best)
    states, temperatures = lax.stop_gradient((clamp.imposed(states), jnp.asarray(temperatures)))
    by_chain = (0 if array.ndim == 2 else None for array in (clamp, temperatures))
    axes = replace(plan, machine=plan.machine_axes, tables=None), 0, 0, *by_chain, None
    spread = devices.sharded(partial(reference.run, options), axes)
    return spread(plan, keys, states, clamp, temperatures, repeats)
