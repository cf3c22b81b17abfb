"""A run as the flat list of arrays that `problem.h` reads. They are NumPy's unless traced."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bmjax import checks
from bmjax.kernels.types import Chains, Options, Plan, Run

NOTHING = np.zeros(0, np.float32)


def packed(options: Options, plan: Plan, chains: Chains, threads: int) -> Iterator[Any]:
    machine, layout = plan.machine, plan.machine.layout
    xp: Any = jnp if checks.traced(plan, chains) else np
    flags = options.update == "metropolis", plan.order == "random", machine.sparse
    yield np.array([*flags, threads, options.chains, chains.temperatures.shape[-1]], np.int32)
    repeats = 1 if chains.repeats is None else chains.repeats
    yield xp.asarray([repeats, *(chains.part or (0, -1))], np.int32)
    yield chains.seeds
    turns = {name: turn for turn, name in enumerate(options.moving)}
    yield np.array([(g.size, turns.get(g.name, -1), bool(g.codes)) for g in layout.groups], "i4")
    for group in layout.groups:
        yield xp.asarray(machine.params.biases.get(group.name, NOTHING), np.float32)
        yield np.array(group.categories or group.codes, np.int32)
    number = list(layout.sizes).index
    links = [(*map(number, link), link.name in machine.edges) for link in layout.links]
    yield np.array(links, np.int32)
    for name in (link.name for link in layout.links):
        weights = xp.asarray(machine.params.weights[name], np.float32)
        yield xp.where(machine.masks[name], weights, 0) if name in machine.masks else weights
        yield from (xp.asarray(ends, np.int32) for ends in machine.edges.get(name, ())[:2])
    yield xp.asarray(machine.offset, np.float32)
    yield NOTHING if chains.states is None else xp.asarray(chains.states, np.float32)
    yield xp.asarray(chains.clamp.map(xp.asarray).coded, np.int8)
    yield xp.asarray(chains.temperatures, np.float32)


def shapes(options: Options, plan: Plan, chains: Chains) -> Run:
    """Of the results. Those that were not asked for are empty."""
    count, size = chains.seeds.shape[0], plan.machine.layout.state_size
    wanted = True, options.energies, options.history, options.keep_best, options.keep_best
    widths = (size,), (), chains.temperatures.shape[-1:], (size,), ()
    full = zip(wanted, widths, strict=True)
    return Run(*(jax.ShapeDtypeStruct((count * on, *width), np.float32) for on, width in full))
