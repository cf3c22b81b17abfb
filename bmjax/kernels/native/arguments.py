"""A run as the flat list of arrays that `problem.h` reads."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bmjax import checks
from bmjax.kernels.types import UPDATES, Chains, Options, Plan, Run
from bmjax.machine.terms import TERMS

EMPTY = np.zeros(0, np.float32)


def pack(options: Options, plan: Plan, chains: Chains, threads: int) -> Iterator[Any]:
    """The arguments in the kernel's order. Unless some are traced, all are NumPy arrays."""
    machine, layout = plan.machine, plan.machine.layout
    xp = checks.numpy_for(plan, chains)
    flags = plan.order == "random", machine.sparse, options.may_round, options.has_one_key
    sizes = threads, options.chains, chains.temperatures.shape[-1], options.rungs, options.every
    update, temperatures_differ = UPDATES.index(options.update), chains.temperatures.ndim == 2
    yield np.array([update, *flags, temperatures_differ, *sizes, options.quantities], np.int32)
    repeats = 1 if chains.repeats is None else chains.repeats
    yield xp.asarray([repeats, *(chains.part or (0, -1))], np.int32)
    yield chains.seeds
    turns = {name: turn for turn, name in enumerate(options.moving)}
    groups = [(group.size, turns.get(group.name, -1), bool(group.codes)) for group in layout.groups]
    yield np.array(groups, np.int32)
    for group in layout.groups:
        yield xp.asarray(machine.params.biases.get(group.name, EMPTY), np.float32)
        yield np.array(group.categories or group.codes, np.int32)
    group_number = list(layout.sizes).index
    links = [(*map(group_number, link), link.name in machine.edges) for link in layout.links]
    yield np.array(links, np.int32)
    for name in (link.name for link in layout.links):
        weights = xp.asarray(machine.params.weights[name], np.float32)
        yield xp.where(machine.masks[name], weights, 0) if name in machine.masks else weights
        yield from (xp.asarray(ends, np.int32) for ends in machine.edges.get(name, ())[:2])
    yield xp.asarray(machine.offset, np.float32)
    yield EMPTY if chains.states is None else xp.asarray(chains.states, np.float32)
    yield xp.asarray(chains.clamp.map(xp.asarray).coded, np.int8)
    yield xp.asarray(chains.temperatures, np.float32)
    yield EMPTY if chains.tallies is None else xp.asarray(chains.tallies, np.float32)
    if (terms := machine.terms) is not None:
        numbers = machine.params.weights[TERMS], terms.factors, terms.thresholds
        yield from (xp.asarray(array, np.float32) for array in numbers)
        yield from (xp.asarray(array, np.int32) for array in (terms.numbers, terms.entries))


def result_shapes(options: Options, plan: Plan, chains: Chains) -> Run:
    """The shapes of the results, which are all float32. One that was not asked for has no rows."""
    count, size = chains.seeds.shape[0], plan.machine.layout.state_size
    stages = chains.temperatures.shape[-1]
    records = stages // options.every if options.every else 0
    return Run(
        states=(count, size),
        energies=(count * options.energies,),
        history=(count // options.rungs * options.history, stages),
        best_states=(count * options.keep_best, size),
        best_energies=(count * options.keep_best,),
        measured=(count * bool(records), records, options.quantities),
        tallies=(count * (options.rungs > 1), 3),
    )
