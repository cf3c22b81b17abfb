"""What `bmjax.solve` and its peers reach in a given time, on the same cores.

A peer runs once on each core, and its best answer counts. A cell is the mean over the seeds of how
far the answer is short of the best known value. The time to solution is that in which 99% of the
runs reach it as a `target`. With under 100 runs it is worked out from their mean time.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

import bmjax
from bmjax import kernels
from bmjax.problems import Problem

BEST = {"G1": 11624, "G11": 564, "G14": 3064, "G22": 13359, "G35": 7687, "G39": 2408}
BEST |= {"G55": 10299, "G63": 27047, "G77": 9940, "G81": 14060, "t3g7_5555": 28302918}
BEST |= {"gka4f": 172771, "bqp1000_1": 371438}
MATRIX_PEERS, MOST_FOR_A_MATRIX = ("tabu", "bifurcation"), 2000


def problem_of(name: str) -> Problem:
    folder = Path(os.environ.get("BMJAX_DATA", ""))
    path = next(own for own in folder.glob(f"*/{name}*") if own.name.split(".")[0] == name)
    return replace(bmjax.problems.read(path), maximize=path.suffix == ".qubo")


def peer(name: str, python: str, problem: Problem, times: list[float], seed: int) -> np.ndarray:
    """A QUBO is a cut with one more node."""
    graph = problem.edge_list()[0]
    fields, size = graph.gaps(np.full(len(graph.biases), 0.5)), len(graph.biases)
    ends = np.column_stack([np.flatnonzero(fields), np.full(np.count_nonzero(fields), size)])
    pairs = np.sort(np.vstack([np.column_stack(graph[:2]), ends]), axis=1)
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        weights = np.append(-graph.weights / 2, fields[fields != 0])
        np.savez(file.name, size=size + bool(fields.any()), pairs=pairs, weights=weights)
        command, cores = (
            [python, Path(__file__).with_name("cut_peers.py"), name, file.name],
            kernels.threads(),
        )
        lines = (list(map(str, [*command, seed * cores + k + 1, *times])) for k in range(cores))
        running = [subprocess.Popen(line, stdout=subprocess.PIPE) for line in lines]
        return np.array([own.communicate()[0].split() for own in running], float).max(axis=0)


def to_solution(problem: Problem, best: int, runs: int) -> str:
    found = [bmjax.solve(jax.random.key(k), problem, target=-best) for k in range(runs)]
    successes = sum(own.energy <= -best for own in found)
    seconds = sum(own.seconds for own in found) / (successes or math.nan)
    most = seconds * math.log(100)  # as for independent restarts
    if successes == runs >= 100:
        most = float(np.quantile([own.seconds for own in found], 0.99))
    return f"{seconds:.2g} s in the mean, {most:.2g} s for 99%"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(BEST))
    parser.add_argument("--seconds", type=float, nargs="*", default=[0.1, 1, 10])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--peer-seeds", type=int, default=1)
    parser.add_argument(
        "--peers",
        nargs="*",
        default=["annealer", "tabu"],
        metavar="NAME[=PYTHON]",
        help="also BURER2002, PALUBECKIS2004bMST2 and bifurcation",
    )
    parser.add_argument("--to-solution", type=int, default=0, metavar="RUNS")
    options = parser.parse_args()
    times = options.seconds
    print(
        "| Problem | Solver |",
        *(f"{s:g} s |" for s in times),
        "\n" + "|---" * (2 + len(times)) + "|",
    )
    for name in options.problems:
        problem, keys = problem_of(name), list(map(jax.random.key, range(options.seeds)))
        found = {
            "bmjax": [[-bmjax.solve(k, problem, seconds=s).energy for s in times] for k in keys]
        }
        for own, _, python in (word.partition("=") for word in options.peers):
            if own not in MATRIX_PEERS or problem.variables <= MOST_FOR_A_MATRIX:
                seeds = range(options.peer_seeds)
                found[own] = [
                    list(peer(own, python or sys.executable, problem, times, k)) for k in seeds
                ]
        for solver, values in found.items():
            short = BEST[name] - np.mean(values, axis=0) if values else []
            print(f"| {name} | {solver} |", *(f"{own:.1f} |" for own in short), flush=True)
        if options.to_solution:
            print(f"{name}: {to_solution(problem, BEST[name], options.to_solution)}", flush=True)


if __name__ == "__main__":
    main()
