"""Nanoseconds for a spin's update in tempering, cluster moves and Potts models, beside peapods.

All of it runs on one core. Each time is that of the fastest whole warm call.
"""

import os
import timeit
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import jax
import numpy as np

import bmjax

CHAINS, RUNGS, EVERY, REPEATS = 64, 16, 10, 3
GLASS_SHAPE, MAGNET_SHAPE = (8, 8, 8), (64, 64)
LADDER, CRITICAL = np.geomspace(2, 1, RUNGS), 2 / np.log(1 + 2**0.5)
DISORDER_SAMPLES = 8


def nanoseconds(run: Callable[[], Any], updates: int) -> float:
    def run_and_wait() -> None:
        jax.block_until_ready(run())

    return min(timeit.repeat(run_and_wait, number=1, repeat=1 + REPEATS)[1:]) * 1e9 / updates


def annealing(machine: bmjax.Machine, temperature: float, cycles: int, **options: Any) -> float:
    """At a constant temperature."""
    options = {"chains": CHAINS} | options
    run = partial(bmjax.anneal, jax.random.key(0), machine, np.full(cycles, temperature), **options)
    return nanoseconds(run, options["chains"] * cycles * len(machine.layout.widths))


def tempering(couplings: np.ndarray, cycles: int = 1000) -> float:
    """For all the samples of `couplings`, under `vmap`."""

    def overlaps(coupling: jax.Array) -> jax.Array:
        glass = bmjax.lattice(GLASS_SHAPE, coupling)
        options: Any = {"chains": CHAINS, "adapt": False, "observe": "overlap", "every": EVERY}
        return bmjax.temper(jax.random.key(0), glass, LADDER, cycles=cycles, **options).observed

    run = partial(overlaps, couplings[0])
    if len(couplings) > 1:
        run = partial(jax.jit(jax.vmap(overlaps)), couplings)
    return nanoseconds(run, len(couplings) * CHAINS * RUNGS * cycles * couplings[0, 0].size)


def peapods_tempering(coupling: np.ndarray, cycles: int = 50) -> float:
    from peapods import Ising

    glass = Ising(GLASS_SHAPE, np.moveaxis(coupling, 0, -1).copy(), LADDER, n_replicas=CHAINS)
    run = partial(glass.sample, cycles, "gibbs", pt_interval=1)
    return nanoseconds(run, CHAINS * RUNGS * cycles * coupling[0].size)


def peapods_clusters(cycles: int = 50) -> float:
    """It makes a sweep beside every cluster move, whose time is taken off."""
    from peapods import Ising

    magnet = Ising(MAGNET_SHAPE, "ferro", np.array([CRITICAL]), n_replicas=CHAINS)
    updates = CHAINS * cycles * magnet.n_spins
    with_clusters = nanoseconds(partial(magnet.sample, cycles, cluster_update_interval=1), updates)
    return with_clusters - nanoseconds(partial(magnet.sample, cycles), updates)


def main() -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    random, has_peer = np.random.default_rng(0), bool(find_spec("peapods"))
    couplings = random.choice([-1.0, 1.0], (DISORDER_SAMPLES, 3, *GLASS_SHAPE))
    glass, magnet = bmjax.lattice(GLASS_SHAPE, couplings[0]), bmjax.lattice(MAGNET_SHAPE)
    real = bmjax.lattice(MAGNET_SHAPE, random.uniform(0.5, 1.5, (2, *MAGNET_SHAPE)))
    potts = bmjax.lattice(MAGNET_SHAPE, categories=3)
    rows = {
        "±J glass, anneal": (annealing(glass, 1.4, 1000, chains=CHAINS * RUNGS), 0),
        "±J glass, temper": (
            tempering(couplings[:1]),
            has_peer and peapods_tempering(couplings[0]),
        ),
        "±J glasses, temper under vmap": (tempering(couplings), 0),
        "Swendsen-Wang": (
            annealing(magnet, CRITICAL, 100, update="cluster"),
            has_peer and peapods_clusters(),
        ),
        "Ising, real weights": (annealing(real, CRITICAL, 200), 0),
        "3-state Potts": (annealing(potts, 1, 200), 0),
    }
    print("| Case | bmjax, ns | peapods | Ratio |\n|---|---|---|---|")
    for name, (ours, peer) in rows.items():
        print(f"| {name} | {ours:.3g} |", f"{peer:.3g} | {peer / ours:.3g} |" if peer else "| |")


if __name__ == "__main__":
    main()
