"""`bmjax solve`: the best solution of a max-cut, QUBO, Ising or satisfiability file."""

import json
import time
from decimal import Decimal
from typing import Any

import jax

import bmjax

from ..hosts import deferred_signals
from ..messages import Interrupted, note, say
from ..reports.progress import phase


def solve(
    file: str,
    format: str | None,
    seed: int,
    as_json: bool,
    maximize: bool = False,
    target: Decimal | None = None,
    number: int = 1,
    **limits: Any,
) -> None:
    """Read `file`, search within the `limits` of `bmjax.solve`, and print the best answer."""
    began = time.perf_counter()
    problem = bmjax.problems.read(file, format, number=number, maximize=maximize)
    reading_seconds = time.perf_counter() - began
    note(f"read {file} as {problem.source}: {problem.counts}")
    if problem.other_formats:
        note(f"it also fits {problem.other_readings}")
    if target is not None:
        limits["target"] = problem.sign * (int(target) if target == int(target) else float(target))
    signal_number = 0
    with phase("searching") as bar, deferred_signals() as caught_signal:

        def stage_done(share: float, energy: float) -> None:
            nonlocal signal_number
            bar.update(share, f"{problem.goal} {problem.sign * energy:.7g}")
            if signal_number := caught_signal():  # All hosts stop at the same stage.
                raise KeyboardInterrupt

        solution = bmjax.solve(jax.random.key(seed), problem, progress=stage_done, **limits)
    value = problem.objective(solution.state)
    assignment = problem.assignment(solution.state).tolist()
    reached = (
        {}
        if target is None
        else {"target_reached": solution.feasible and problem.sign * (value - target) <= 0}
    )
    if as_json:
        fields = {
            "assignment": assignment,
            **({"variables": problem.labels} if problem.labels else {}),
            "format": problem.format,
            "other_formats": problem.other_formats,
            "goal": problem.goal,
            "feasible": solution.feasible,
            "path": solution.path,
            "method": solution.method,
            "seed": seed,
            "cycles": solution.cycles,
            "chains": solution.chains,
            "seconds": round(solution.seconds, 3),
            "reading_seconds": round(reading_seconds, 3),
            "compiling_seconds": round(solution.setup_seconds, 3),
        }
        # The objective is a Decimal, and is written by hand to keep all its digits.
        say(f'{{"objective": {value:f}, {json.dumps(fields | reached)[1:]}')
    else:
        say(f"{problem.goal}: {value:f}\nassignment: {' '.join(map(str, assignment))}")
        if problem.labels:
            say(f"variables: {' '.join(map(str, problem.labels))}")
        setup_seconds = reading_seconds + solution.setup_seconds
        is_proved = solution.method == "exact"
        outcome = "no answer is better" if is_proved else f"the best was by {solution.method}"
        times = f"{solution.seconds:.2f} s, after {setup_seconds:.1f} s of reading and compiling"
        say(f"searched for {times}; {outcome}")
        if False in reached.values():
            say(f"the target, {target}, was not reached")
        if solution.cycles:
            flags = f"--seed {seed} --cycles {solution.cycles} --chains {solution.chains}"
            say(f"to repeat: {flags}" + ("" if target is None else f" --target {target}"))
    if signal_number:
        raise Interrupted(signal_number, "interrupted: that is the best answer so far")
    if not solution.feasible:
        outcome = (
            "no assignment keeps"
            if solution.method == "exact"
            else "no assignment was found that keeps"
        )
        raise ValueError(f"{outcome} all the hard clauses: the one above breaks the fewest")
    if not solution.cycles:
        note("the clock decided the course of this search, so no --cycles repeats this answer")
