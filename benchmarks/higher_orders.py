"""Clauses, polynomials and constraints, beside OpenJij and SciPy's exact solver."""

import argparse
import tempfile
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import dimod
import jax
import numpy as np
from scipy import optimize

import bmjax
from bmjax.dimod import Solver

VARIABLES, CLAUSES = 400, 1680
# The seeds of `random_clauses` for which a separate probSAT found a solution in 5 × 10⁷ flips.
SATISFIABLE_SEEDS = sorted(set(range(28)) - {3, 10, 12, 16, 19, 23})
Linear = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # Costs, A, and bounds on A x.


def random_clauses(seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    variables = [1 + random.choice(VARIABLES, 3, replace=False) for _ in range(CLAUSES)]
    return np.array(variables) * random.choice([-1, 1], (CLAUSES, 3))


def satisfiability(seconds: float) -> None:
    times = []
    for seed in SATISFIABLE_SEEDS:
        with tempfile.TemporaryDirectory() as folder:
            path, rows = Path(folder, "random.cnf"), np.pad(random_clauses(seed), ((0, 0), (0, 1)))
            np.savetxt(path, rows, "%d", header=f"p cnf {VARIABLES} {CLAUSES}", comments="")
            solution = bmjax.solve(jax.random.key(seed), bmjax.problems.read(path), seconds=seconds)
        times.append(solution.seconds if solution.energy == 0 else np.inf)
    solved = f"{np.isfinite(times).sum()} of {len(times)} solved in {seconds:g} s"
    print(f"3-SAT: {solved}; the median took {np.median(times):.2g} s")


def random_polynomial(vartype: str, variables: int, terms: int, orders: list[int]) -> Any:
    random = np.random.default_rng(0)
    keys = [random.choice(variables, k, replace=False) for k in random.choice(orders, terms)]
    return dimod.BinaryPolynomial(
        {tuple(np.ravel(key).tolist()): random.normal() for key in keys}, vartype
    )


def polynomials(seconds: float) -> None:
    """Updates of OpenJij's `sample_hubo`, by its own clock, and answers in about equal times."""
    from openjij import SASampler

    print("| Polynomial | ns | OpenJij | Ratio | Energy | OpenJij's |\n" + "|---" * 6 + "|")
    for vartype, size, terms, orders in [
        ("BINARY", 400, 1680, [3]),
        ("BINARY", 200, 4000, [2, 3, 4, 5]),
        ("SPIN", 300, 600, [3]),
        ("SPIN", 200, 600, [2, 3, 4]),
    ]:
        polynomial, sweeps = random_polynomial(vartype, size, terms, orders), 2000
        size, terms_of = len(polynomial.variables), {tuple(k): x for k, x in polynomial.items()}

        def peer(sweeps: int, reads: int, terms: dict = terms_of, kind: str = vartype) -> Any:
            return SASampler().sample_hubo(terms, kind, num_sweeps=sweeps, num_reads=reads, seed=1)

        peer_update = peer(sweeps, 4).info["time"]["sample"] / (4 * sweeps * size)
        ours = Solver().sample_poly(polynomial, seconds, seed=1)
        update = ours.info["seconds"] / (ours.info["cycles"] * ours.info["chains"] * size)
        all_sweeps = int(seconds / peer_update / size)
        theirs = min(peer(all_sweeps // reads, reads).first.energy for reads in (1, 16))
        cells = f"{1e9 * update:.2g} | {1e9 * peer_update:.3g} | {peer_update / update:.0f}"
        name = f"{vartype.lower()}, {size} variables, {terms} terms of orders {orders}"
        print(f"| {name} | {cells} | {ours.first.energy:.2f} | {theirs:.2f} |", flush=True)


def knapsack(random: np.random.Generator, tightness: float, is_correlated: bool) -> Linear:
    """60 items and 4 constraints. The correlated values are those of Chu and Beasley (1998)."""
    weights, values = random.integers(1, 1000, (4, 60)), random.integers(1, 500, 60)
    values = values + is_correlated * weights.sum(axis=0) // 4
    return -values, weights, np.full(4, -np.inf), np.floor(tightness * weights.sum(axis=1))


def assignment(random: np.random.Generator, agents: int, jobs: int, is_correlated: bool) -> Linear:
    """Each job goes to one agent, whose capacity is 0.8 of its mean load."""
    loads, costs = random.integers(5, 26, (jobs, agents)), random.integers(10, 51, (jobs, agents))
    if is_correlated:  # The cheap choices are the heavy ones.
        loads = random.integers(1, 101, (jobs, agents))
        costs = 111 - loads + random.integers(-10, 11, (jobs, agents))
    by_job, by_agent = np.eye(jobs).repeat(agents, axis=1), np.tile(np.eye(agents), jobs)
    lower = np.append(np.ones(jobs), np.full(agents, -np.inf))
    upper = np.append(np.ones(jobs), np.floor(0.8 * loads.sum(axis=0) / agents))
    return costs.ravel(), np.vstack([by_job, by_agent * loads.ravel()]), lower, upper


def as_model(costs: np.ndarray, matrix: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Any:
    model = dimod.ConstrainedQuadraticModel()
    model.set_objective(dimod.BQM(dict(enumerate(costs)), {}, 0, "BINARY"))
    for row, low, high in zip(matrix, lower, upper, strict=True):
        terms = [(unit, factor) for unit, factor in enumerate(row) if factor]
        model.add_constraint(terms, "==" if low == high else "<=", high)
    return model


CONSTRAINED: dict[str, Callable[[np.random.Generator], Linear]] = {
    "Knapsack, a quarter fits": lambda random: knapsack(random, 0.25, False),
    "Knapsack, correlated, a quarter fits": lambda random: knapsack(random, 0.25, True),
    "Knapsack, correlated, half fits": lambda random: knapsack(random, 0.5, True),
    "Assignment, 5 × 40": lambda random: assignment(random, 5, 40, False),
    "Assignment, 10 × 100": lambda random: assignment(random, 10, 100, False),
    "Assignment, correlated, 5 × 30": lambda random: assignment(random, 5, 30, True),
}


def constraints(seconds: float, seeds: int) -> None:
    print("| Problem | Feasible | Mean gap, % | Worst | SciPy's seconds |\n" + "|---" * 5 + "|")
    for name, build in CONSTRAINED.items():
        gaps, feasible, exact_seconds = [], 0, []
        for seed in range(seeds):
            problem, began = build(np.random.default_rng(seed)), time.perf_counter()
            limits: Any = {"integrality": 1, "bounds": (0, 1), "options": {"mip_rel_gap": 0}}
            best = optimize.milp(problem[0], constraints=problem[1:], **limits).fun
            exact_seconds.append(time.perf_counter() - began)
            answer = Solver().sample_cqm(as_model(*problem), seconds, seed).first
            gaps.append(100 * (answer.energy - best) / abs(best))
            feasible += answer.is_feasible
        cells = f"{np.mean(gaps):.2f} | {max(gaps):.2f} | {np.mean(exact_seconds):.2g}"
        print(f"| {name} | {feasible} of {seeds} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["clauses", "polynomials", "constraints"])
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    if "clauses" in options.parts:
        satisfiability(options.seconds)
    if "polynomials" in options.parts and find_spec("openjij"):
        polynomials(options.seconds / 3)
    if "constraints" in options.parts:
        constraints(options.seconds, options.seeds)


if __name__ == "__main__":
    main()
