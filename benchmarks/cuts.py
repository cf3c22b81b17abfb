"""The cut that `bmjax.solve` and the C++ peers reach in a given time.

A peer gets one read that fills the time, on the better of its own range of temperatures and one
tuned for Gset. The time to solution is that of 99% success over repeated runs, at the best of the
times tried.
"""

import math
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jax
import numpy as np
from matplotlib.figure import Figure

import bmjax

from .cases import BEST_CUTS, Case, case, gset_file

Solver = Callable[[float, int], float]  # from seconds and a seed to a cut
TRIAL_SECONDS = 0.3


def ours(name: str) -> Solver:
    machine = bmjax.problems.read(gset_file(name)).machine()
    return lambda seconds, seed: -bmjax.solve(jax.random.key(seed), machine, seconds=seconds).energy


def peer(problem: Case, sample: Callable[..., Any]) -> Solver:
    """`sample` takes the model, the sweeps, a range of betas or None, and a seed."""
    bqm, field = problem.bqm(), np.sqrt(2 * np.sum(problem.couplings**2) / problem.units)

    def run(sweeps: float, betas: Any, seed: int) -> tuple[float, float]:
        began = time.perf_counter()
        energy = sample(bqm, max(1, int(sweeps)), betas, seed).first.energy
        return (-problem.couplings.sum() - energy) / 2, time.perf_counter() - began

    def tried(betas: Any) -> tuple[float, float, Any]:
        sweeps, overhead = 100.0, run(1, betas, 0)[1]
        while (spent := run(sweeps, betas, 0)[1] - overhead) < TRIAL_SECONDS / 2:
            sweeps *= 2
        cuts = [run(sweeps / spent * TRIAL_SECONDS, betas, seed)[0] for seed in (101, 102)]
        return sum(cuts), sweeps / spent, betas

    _, rate, betas = max(map(tried, (None, (1.3 / field, 9 / field))), key=lambda trial: trial[0])
    return lambda seconds, seed: run(rate * seconds, betas, seed)[0]


def dwave(bqm: Any, sweeps: int, betas: Any, seed: int) -> Any:
    from dwave.samplers import SimulatedAnnealingSampler

    return SimulatedAnnealingSampler().sample(bqm, num_sweeps=sweeps, beta_range=betas, seed=seed)


def openjij(bqm: Any, sweeps: int, betas: Any, seed: int) -> Any:
    from openjij import SASampler

    low, high = betas or (None, None)
    return SASampler().sample(bqm, low, high, num_sweeps=max(2, sweeps), sparse=True, seed=seed)


def compare(
    graphs: list[str], peers: list[str], times: list[float], seeds: int, folder: Path
) -> None:
    samplers = {n: s for n, s in (("dwave", dwave), ("openjij", openjij)) if n in peers}
    figure = Figure((2.6 * min(3, len(graphs)), 2.3 * -(-len(graphs) // 3)), layout="constrained")
    print("| Graph | Best known | Library |", *(f"{s:g} s: mean (least) |" for s in times), end=" ")
    print("To solution, s |\n" + "|---" * (4 + len(times)) + "|")
    for number, name in enumerate(graphs, 1):
        axes = figure.add_subplot(-(-len(graphs) // 3), min(3, len(graphs)), number)
        solvers = {n: peer(case(name), s) for n, s in samplers.items() if find_spec(n)}
        for library, solver in ({"bmjax": ours(name)} | solvers).items():
            cuts = np.array([[solver(limit, seed) for seed in range(seeds)] for limit in times])
            needed = min(map(_to_solution, times, (cuts >= BEST_CUTS[name]).mean(axis=1)))
            cells = [f"{row.mean():.1f} ({row.min():.0f})" for row in cuts]
            cells.append(f"{needed:.2g}" if needed < math.inf else "not reached")
            print(f"| {name} | {BEST_CUTS[name]} | {library} | {' | '.join(cells)} |", flush=True)
            axes.plot(times, cuts.mean(axis=1), "o-", label=library)
        axes.axhline(BEST_CUTS[name], color="grey", linestyle=":", label="best known")
        axes.set(title=name, xscale="log", xlabel="seconds")
        axes.ticklabel_format(axis="y", useOffset=False)
    figure.supylabel("mean cut")
    figure.axes[0].legend(frameon=False)
    figure.savefig(folder / "cuts.png", dpi=120)


def _to_solution(seconds: float, success: float) -> float:
    if success in (0, 1):
        return seconds if success else math.inf
    return seconds * max(1, math.log(0.01) / math.log1p(-success))
