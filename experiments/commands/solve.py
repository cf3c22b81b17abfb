"""`bmjax solve`: the best solution of a max-cut, QUBO or Ising file."""

import json
import signal
import time
from contextlib import nullcontext

import jax

import bmjax
from bmjax import problems

from ..hosts import deferred_signals
from ..messages import Interrupted, note, say
from ..reports.progress import phase


def solve(
    file: str, format: str | None, seed: int, as_json: bool, **limits: float | int | None
) -> None:
    began = time.perf_counter()
    problem = problems.read(file, format)
    machine, cut = problem.machine(), problem.format == "maxcut"
    reading, goal = time.perf_counter() - began, "cut" if cut else "minimum"
    note(
        f"read {file} as {problems.FORMATS[problem.format]}: {problem.variables:,} variables,"
        f" {len(problem.pairs):,} entries"
    )
    stop = 0
    with (
        phase("searching") as shown,
        deferred_signals() if jax.process_count() > 1 else nullcontext(int) as caught,
    ):

        def stage_done(share: float, energy: float) -> None:
            nonlocal stop
            shown.update(share, f"{goal} {-energy if cut else energy:.7g}")
            if stop := caught():  # all hosts stop at the same stage
                raise KeyboardInterrupt

        found = bmjax.solve(jax.random.key(seed), machine, progress=stage_done, **limits)  # type: ignore[arg-type]
    objective, assignment = f"{problem.objective(found.state):f}", problem.assignment(found.state)
    if as_json:
        rest = {
            "assignment": assignment.tolist(),
            "format": problem.format,
            "path": found.path,
            "seed": seed,
            "cycles": found.cycles,
            "chains": found.chains,
            "seconds": round(found.seconds, 3),
            "reading_seconds": round(reading, 3),
            "compiling_seconds": round(found.setup_seconds, 3),
        }
        say(f'{{"objective": {objective}, {json.dumps(rest)[1:]}')  # with all its digits
    else:
        say(f"{goal}: {objective}\nassignment: {' '.join(map(str, assignment.tolist()))}")
        say(
            f"searched for {found.seconds:.1f} s on the {found.path} path, after {reading:.1f} s of"
            f" reading and {found.setup_seconds:.1f} s of compiling"
        )
        if found.cycles:
            say(f"to repeat: --seed {seed} --cycles {found.cycles} --chains {found.chains}")
    if not found.cycles:
        raise Interrupted(stop or signal.SIGINT, "interrupted: that is the best answer so far")
