"""The time of a learning step, beside another installation of bmjax and the processor's limit.

Run it on one core, as `taskset -c 0 python -m benchmarks.steps --other PYTHON`, where PYTHON is the
interpreter of that installation. The cases use only calls that every release has. A time is the
best of three stretches of steps, after compiling. The rows are random: what a step costs depends on
how many units are on, and hardly on which.
"""

import argparse
import json
import subprocess
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

import bmjax
from bmjax import architectures, estimators

KEY = jax.random.key(0)
VALUES, VISIBLE, HIDDEN, DENSITY = 21, 784, 500, 0.13  # as in proteins, and in MNIST
# The limit is that of a core that in each nanosecond loads or stores this many bytes of its first
# cache (two vectors of 32 bytes at 2.5 GHz), and this many of its memory.
CACHE_BYTES, MEMORY_BYTES = 160, 20


class Case(NamedTuple):
    machine: bmjax.Machine
    rows: np.ndarray
    options: dict[str, Any]  # of `fit`
    stretch: int  # the steps that are timed together
    limit: float | None  # in nanoseconds for a step


def potts(columns: int, chains: int = 1000, cycles: int = 5) -> Case:
    """The limit loads a 16-bit row for each pair and cycle, and adds a count for each pair.

    It reads and writes the weights and Adam's two moments once.
    """
    random = np.random.default_rng(0)
    frequencies = random.dirichlet(np.full(VALUES, 0.3), columns)
    rows = random.multinomial(1, frequencies, (3000, columns)).reshape(3000, -1)
    units = architectures.Group("visible", columns * VALUES, categories=(VALUES,) * columns)
    estimator = estimators.persistent(chains, cycles, uniform_rows=1.0)
    options = {"estimator": estimator, "optimizer": optax.adam(0.01, eps=0.01), "l2": 1e-3}
    pairs = columns * (columns - 1) / 2
    cached = chains * pairs * (cycles * 2 * 2 * VALUES + 32)
    limit = cached / CACHE_BYTES + 24 * pairs * VALUES**2 / MEMORY_BYTES
    machine = architectures.completion(KEY, units, 0, scale=0.0)
    return Case(machine, rows, options | {"match_biases": True}, 1 + 800 // columns, limit)


def restricted(is_plain: bool, chains: int = 100) -> Case:
    """The limit loads a row of weights for each unit that is on, in the five products."""
    rows = (np.random.default_rng(0).random((6000, VISIBLE)) < DENSITY).astype(np.int8)
    options = {
        "estimator": estimators.persistent(chains, 1),
        "batch_size": chains,
        "optimizer": optax.sgd(0.05) if is_plain else optax.adam(1e-3),
        "centre": not is_plain,
        "match_biases": True,
    }
    passes = chains * (4 * DENSITY + 0.5) + (2 if is_plain else 6)
    machine = architectures.restricted(KEY, VISIBLE, HIDDEN, scale=0.01)
    return Case(machine, rows, options, 150, passes * 4 * VISIBLE * HIDDEN / CACHE_BYTES)


def classic() -> Case:
    estimator = estimators.annealed(repeats=4, order="random", until_equilibrium=True)
    options = {"estimator": estimator, "optimizer": optax.sgd(0.5), "centre": False}
    rows = bmjax.datasets.bars_and_stripes(4)
    return Case(architectures.completion(KEY, 16, 8), rows, options, 3, None)


CASES: dict[str, Callable[[], Case]] = {
    "Potts, 82 columns": partial(potts, 82),
    "Potts, 202 columns": partial(potts, 202),
    "Restricted, centred Adam": partial(restricted, is_plain=False),
    "Restricted, plain": partial(restricted, is_plain=True),
    "Classic, to equilibrium": classic,
}


def step_seconds(case: Case) -> float:
    times: list[float] = []
    options = {"steps": 4 * case.stretch, "every": case.stretch, **case.options}
    bmjax.fit(
        KEY,
        case.machine,
        case.rows,
        callback=lambda _: times.append(time.perf_counter()),
        **options,
    )
    return np.diff(times)[1:].min() / case.stretch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--other", metavar="PYTHON", help="the interpreter to compare with")
    parser.add_argument("--only", choices=CASES, help="print the seconds of this case alone")
    options = parser.parse_args()
    if options.only:
        print(json.dumps(step_seconds(CASES[options.only]())))
        return
    print("| Case | ms | The other, ms | Ratio | Times the limit |\n|---|---|---|---|---|")
    for name, build in CASES.items():
        seconds, other = step_seconds(case := build()), np.nan
        if options.other:  # With -I, it does not import the bmjax of this folder.
            command = [options.other, "-I", __file__, "--only", name]
            other = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        distance = f"{1e9 * seconds / case.limit:.1f}" if case.limit else ""
        cells = (
            name,
            f"{1e3 * seconds:.3g}",
            f"{1e3 * other:.4g}",
            f"{other / seconds:.1f}",
            distance,
        )
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
