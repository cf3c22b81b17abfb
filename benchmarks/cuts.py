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

BEST_KNOWN = {"G1": 11624, "G11": 564, "G14": 3064, "G22": 13359, "G35": 7687, "G39": 2408}
BEST_KNOWN |= {"G55": 10299, "G63": 27047, "G77": 9940, "G81": 14060, "t3g7_5555": 28302918}
BEST_KNOWN |= {"gka4f": 172771, "bqp1000_1": 371438}
# These peers need a dense matrix of weights, so they are left out of larger problems.
MATRIX_PEERS, MAX_NODES_FOR_MATRIX_PEERS = ("tabu", "bifurcation"), 2000


def read_problem(name: str) -> Problem:
    folder = Path(os.environ.get("BMJAX_DATA", ""))
    path = next(file for file in folder.glob(f"*/{name}*") if file.name.split(".")[0] == name)
    return replace(bmjax.problems.read(path), maximize=path.suffix == ".qubo")


def run_peer(name: str, python: str, problem: Problem, times: list[float], seed: int) -> np.ndarray:
    """A peer's best cut over all cores, at each time limit. A QUBO is a cut with one more node."""
    graph = problem.edge_list()[0]
    fields, size = graph.local_fields(np.full(len(graph.biases), 0.5)), len(graph.biases)
    ends = np.column_stack([np.flatnonzero(fields), np.full(np.count_nonzero(fields), size)])
    pairs = np.sort(np.vstack([np.column_stack(graph[:2]), ends]), axis=1)
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        weights = np.append(-graph.weights / 2, fields[fields != 0])
        np.savez(file.name, size=size + bool(fields.any()), pairs=pairs, weights=weights)
        command = [python, Path(__file__).with_name("cut_peers.py"), name, file.name]
        cores = kernels.threads()
        lines = (list(map(str, [*command, seed * cores + k + 1, *times])) for k in range(cores))
        processes = [subprocess.Popen(line, stdout=subprocess.PIPE) for line in lines]
        cuts = [process.communicate()[0].split() for process in processes]
        return np.array(cuts, float).max(axis=0)


def time_to_solution(problem: Problem, best: int, runs: int) -> str:
    solutions = [bmjax.solve(jax.random.key(k), problem, target=-best) for k in range(runs)]
    successes = sum(solution.energy <= -best for solution in solutions)
    seconds = sum(solution.seconds for solution in solutions) / (successes or math.nan)
    seconds_for_99 = seconds * math.log(100)  # This holds for independent restarts.
    if successes == runs >= 100:
        seconds_for_99 = float(np.quantile([solution.seconds for solution in solutions], 0.99))
    return f"{seconds:.2g} s in the mean, {seconds_for_99:.2g} s for 99%"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(BEST_KNOWN))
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
        problem, keys = read_problem(name), list(map(jax.random.key, range(options.seeds)))
        cuts = {
            "bmjax": [[-bmjax.solve(k, problem, seconds=s).energy for s in times] for k in keys]
        }
        for peer, _, python in (word.partition("=") for word in options.peers):
            if peer not in MATRIX_PEERS or problem.variables <= MAX_NODES_FOR_MATRIX_PEERS:
                seeds = range(options.peer_seeds)
                cuts[peer] = [
                    list(run_peer(peer, python or sys.executable, problem, times, k)) for k in seeds
                ]
        for solver, values in cuts.items():
            shortfalls = BEST_KNOWN[name] - np.mean(values, axis=0) if values else []
            cells = (f"{shortfall:.1f} |" for shortfall in shortfalls)
            print(f"| {name} | {solver} |", *cells, flush=True)
        if options.to_solution:
            summary = time_to_solution(problem, BEST_KNOWN[name], options.to_solution)
            print(f"{name}: {summary}", flush=True)


if __name__ == "__main__":
    main()
