"""QUBOs whose constraints are penalties, solved beside dwave-samplers' annealer and tabu search.

A penalty of 1 is just enough for the ground state to be feasible. A cell is the cost of the answer,
or says that it breaks a constraint.
"""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import dimod
import numpy as np

from bmjax.dimod import Solver


class Constrained(NamedTuple):
    costs: Any  # A BQM.
    violations: Any  # A BQM that is 0 where every constraint holds, and else 1 or more.
    sufficient_penalty: float

    def bqm(self, penalty: float) -> Any:
        return self.costs + self.violations * (penalty * self.sufficient_penalty)


def _one_hot_violations(groups: Any) -> Any:
    bqm = dimod.BQM("BINARY")
    for group in groups:
        bqm.add_linear_equality_constraint([(int(unit), 1) for unit in group], 1, -1)
    return bqm


def assignment(random: np.random.Generator, size: int = 20) -> Constrained:
    units, costs = np.arange(size**2).reshape(size, size), random.integers(1, 100, size**2)
    return Constrained(
        dimod.BQM(dict(enumerate(costs)), {}, 0, "BINARY"),
        _one_hot_violations([*units, *units.T]),
        100,
    )


def colouring(random: np.random.Generator, size: int = 100, colours: int = 4) -> Constrained:
    """The graph has a planted colouring, and each node's colours have prices."""
    units = np.arange(size * colours).reshape(size, -1)
    planted = random.integers(colours, size=size)
    violations = _one_hot_violations(units)
    for i, j in combinations(range(size), 2):
        if planted[i] != planted[j] and random.random() < 7 / size:
            violations.add_quadratic_from(
                (a, b, 1) for a, b in zip(units[i].tolist(), units[j].tolist(), strict=True)
            )
    prices = dimod.BQM(dict(enumerate(random.integers(0, 10, units.size))), {}, 0, "BINARY")
    return Constrained(prices, violations, 30)


def knapsack(
    random: np.random.Generator, size: int = 40, constraints: int = 1, is_one_hot: bool = False
) -> Constrained:
    """Each unused capacity is written in slack variables: in binary, or one for each amount."""
    *all_sizes, values = random.integers(5, 60, (constraints + 1, size)).tolist()
    violations = dimod.BQM(size, "BINARY")
    for sizes in all_sizes:
        capacity, first_slack = sum(sizes) // 3, violations.num_variables
        powers = [2**k for k in range(capacity.bit_length() - 1)]
        amounts = range(capacity + 1) if is_one_hot else [*powers, capacity - sum(powers)]
        slack = dict(enumerate(amounts, first_slack))
        violations.add_linear_equality_constraint([*enumerate(sizes), *slack.items()], 1, -capacity)
        if is_one_hot:
            violations += _one_hot_violations([slack])
    return Constrained(
        dimod.BQM(dict(enumerate(-np.array(values))), {}, 0, "BINARY"), violations, max(values) + 1
    )


def salesman(random: np.random.Generator, size: int = 12) -> Constrained:
    points, units = random.integers(100, size=(size, 2)), np.arange(size**2).reshape(size, size)
    distances, tour = np.linalg.norm(points[:, None] - points, axis=2).round(), dimod.BQM("BINARY")
    for stop, a, b in np.ndindex(size, size, size):
        if a != b:
            tour.add_quadratic(int(units[stop - 1, a]), int(units[stop, b]), distances[a, b])
    return Constrained(tour, _one_hot_violations([*units, *units.T]), distances.max() + 1)


def _anneal(bqm: Any, seconds: float) -> Any:
    from dwave.samplers import SimulatedAnnealingSampler

    sample = SimulatedAnnealingSampler().sample
    trial_seconds = sample(bqm, num_sweeps=2000, seed=0).info["timing"]["sampling_ns"] / 1e9
    reads = max(1, int(seconds / trial_seconds / 10))
    return sample(bqm, num_sweeps=20_000, num_reads=reads, seed=0)


def _tabu(bqm: Any, seconds: float) -> Any:
    from dwave.samplers import TabuSampler

    return TabuSampler().sample(bqm, timeout=int(1000 * seconds), seed=0)


PROBLEMS: dict[str, Callable[[np.random.Generator], Constrained]] = {
    "assignment": assignment,
    "colouring": colouring,
    "knapsack": knapsack,
    "knapsack, 4 constraints": partial(knapsack, constraints=4),
    "knapsack, one-hot slack": partial(knapsack, is_one_hot=True),
    "salesman, 12 cities": salesman,
    "salesman, 40 cities": partial(salesman, size=40),
}
SOLVERS: dict[str, Callable[[Any, float], Any]] = {
    "bmjax": lambda bqm, seconds: Solver().sample(bqm, time_limit=seconds, seed=0),
    "dwave annealer": _anneal,
    "dwave tabu": _tabu,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print("| Problem | Penalty |", *(f"{name} |" for name in SOLVERS), "\n" + "|---" * 5 + "|")
    for name, build in PROBLEMS.items():
        problem = build(np.random.default_rng(options.seed))
        for penalty in (1, 30, 1000):
            answers = (
                solver(problem.bqm(penalty), options.seconds).first.sample
                for solver in SOLVERS.values()
            )
            cells = [
                "infeasible"
                if problem.violations.energy(answer)
                else f"{problem.costs.energy(answer):g}"
                for answer in answers
            ]
            print(f"| {name} | {penalty} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
