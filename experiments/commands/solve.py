"""`bmjax solve`: the best solution of a max-cut, QUBO or Ising file."""

import json
import time
from dataclasses import replace
from decimal import Decimal
from typing import Any

import jax

import bmjax
from bmjax import problems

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
    began = time.perf_counter()
    problem = problems.read(file, format, number=number)
    problem, reading = (
        replace(problem, maximize=problem.maximize or maximize),
        time.perf_counter() - began,
    )
    goal = "cut" if problem.format == "maxcut" else "maximum" if problem.maximize else "minimum"
    counts = f"{problem.variables:,} variables, {len(problem.pairs):,} entries"
    note(f"read {file} as {problem.source}: {counts}")
    if target is not None:
        limits["target"] = problem.sign * (int(target) if target == int(target) else float(target))
    stop = 0
    with phase("searching") as shown, deferred_signals() as caught:

        def stage_done(share: float, energy: float) -> None:
            nonlocal stop
            shown.update(share, f"{goal} {problem.sign * energy:.7g}")
            if stop := caught():  # all hosts stop at the same stage
                raise KeyboardInterrupt

        found = bmjax.solve(jax.random.key(seed), problem, progress=stage_done, **limits)
    value, assignment = problem.objective(found.state), problem.assignment(found.state).tolist()
    reached = {} if target is None else {"target_reached": problem.sign * (value - target) <= 0}
    if as_json:
        rest = {
            "assignment": assignment,
            "format": problem.format,
            "goal": goal,
            "path": found.path,
            "method": found.method,
            "seed": seed,
            "cycles": found.cycles,
            "chains": found.chains,
            "seconds": round(found.seconds, 3),
            "reading_seconds": round(reading, 3),
            "compiling_seconds": round(found.setup_seconds, 3),
        }
        say(f'{{"objective": {value:f}, {json.dumps(rest | reached)[1:]}')  # with all its digits
    else:
        say(f"{goal}: {value:f}\nassignment: {' '.join(map(str, assignment))}")
        how = f"the best was by {found.method}"
        if found.method == "exact":
            whole = all(own == own.to_integral() for own in map(Decimal, problem.values))
            how = "no answer is better" + ", as far as float64 can tell" * (not whole)
        say(
            f"searched for {found.seconds:.2f} s, after {reading + found.setup_seconds:.1f} s of"
            f" reading and compiling; {how}"
        )
        if False in reached.values():
            say(f"the target, {target}, was not reached")
        if found.cycles:
            again = f"--seed {seed} --cycles {found.cycles} --chains {found.chains}"
            say(f"to repeat: {again}" + f" --target {target}" * bool(reached))
    if stop:
        raise Interrupted(stop, "interrupted: that is the best answer so far")
    if not found.cycles:
        note("the computer's pace changed during the search, so no --cycles repeats this answer")
