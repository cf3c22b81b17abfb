"""Machines for the kernels' tests, and runs that name their back end in what they compile."""

import networkx
import numpy as np

import bmjax
from bmjax import kernels
from bmjax.architectures import Group
from bmjax.graphs import from_spin_edges
from bmjax.machine.known import state_clamp

from oracle import KEY, randomise


def run(machine, temperatures, chains, known=None, order="sequential", key=KEY, **options):
    """`chains` is a count, or states to start from."""
    plan, clamp = kernels.prepare(machine, order), state_clamp(machine.layout, known)
    return kernels.run(plan, key, chains, clamp, np.float32(temperatures), **options)


def weighted(pairs, units, kind, seed=0):
    """A spin machine with random couplings and fields of one of the `KINDS`."""
    random = np.random.default_rng(seed)
    sizes = {"unit": [1], "whole": [1, 2, 3], "large": [1, 40, 300]}
    if kind == "real":
        return from_spin_edges(pairs, random.normal(size=len(pairs)), random.normal(size=units))
    couplings, fields = (
        random.choice(sizes[kind], n) * random.choice([-1.0, 1], n) for n in (len(pairs), units)
    )
    return from_spin_edges(pairs, couplings, fields * (kind != "unit"))


SINGLE_SITE = ["gibbs", "metropolis"]
KINDS = ["unit", "whole", "large", "real"]


def with_hubs(units, kind):
    """A ring with chords, one unit linked to all, and one to a tenth."""
    graph = networkx.circulant_graph(units, [1, 2, 3])
    graph.add_edges_from((0, other) for other in range(1, units))
    graph.add_edges_from((5, other) for other in range(9, units, 10))
    return weighted(np.array(graph.edges), units, kind)


def only_categorical(widths=(3, 5, 4), hidden=(4,), scale=1.0):
    """With no binary unit, the native kernel has a method of its own."""
    groups = Group("v", sum(widths), categories=widths), Group("h", sum(hidden), "hidden", hidden)
    machine = bmjax.architectures.custom(KEY, groups, [("v", "v"), ("h", "v")])
    return randomise(machine, scale=scale)


def as_dense(machine):
    return bmjax.from_dense(*bmjax.to_dense(machine))
