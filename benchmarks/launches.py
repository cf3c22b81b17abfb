"""Kernel launches, their bytes and waits for the host, in the main programs compiled for an H100.

Nothing runs, so it needs no GPU and times none. It needs `pip install "jax[cuda13]"`, and takes the
Gset graphs from maxcut/ in the folder that BMJAX_DATA names.
"""

from . import h100  # isort: skip

import argparse
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
import optax

import bmjax
from bmjax import architectures, devices, estimators, kernels
from bmjax.estimators import training_data
from bmjax.learning import driver
from bmjax.learning.optimizer import build_optimizer
from bmjax.learning.step import Learner
from bmjax.machine.clamps import ClampArray
from bmjax.machine.known import row_clamp
from bmjax.sampling import importance
from bmjax.sampling.mixtures import Mixture
from bmjax.sampling.paths import MixturePath
from bmjax.solver import chains
from bmjax.tables.imputer import posterior

from .cases import case, gset_file

KEY, CYCLES, CHAINS, STRIDE = jax.random.key(0), 1000, 1024, devices.STRIDE
Program = tuple[int, Callable[..., Any], tuple]  # Its cycles or steps, its function and arguments.


def anneal(name: str, **options: Any) -> Program:
    def run(key: Any, machine: Any) -> Any:
        return bmjax.anneal(key, machine, np.ones(CYCLES), chains=CHAINS, **options)

    return CYCLES, run, (KEY, case(name).machine())


def potts() -> Program:
    run = partial(bmjax.anneal, temperatures=np.ones(CYCLES), chains=CHAINS)
    return CYCLES, run, (KEY, bmjax.lattice((100, 100), categories=3))


def temper(name: str) -> Program:
    run = partial(bmjax.temper, temperatures=[3, 2, 1.5, 1], cycles=CYCLES)
    return CYCLES, run, (KEY, case(name).machine())


def ais() -> Program:
    machine, free = architectures.restricted(KEY, 784, 500), ClampArray.unclamped(1, 1284)
    mixture = Mixture(jax.numpy.ones((1, 32)), jax.numpy.full((1, 32, 1284), 0.5))
    path, states = MixturePath.of(machine, mixture, free), np.zeros((CHAINS, 1284), np.float32)
    return (
        STRIDE,
        partial(importance._segment, stride=STRIDE),
        (KEY, path, states, 0, 10, 10, False),
    )


def solve(name: str) -> Program:
    plan = kernels.prepare(case(name).machine())
    states = np.zeros((CHAINS, plan.machine.layout.state_size), np.int8)
    return STRIDE, partial(chains.stage, stride=STRIDE), (np.zeros(4, "u4"), plan, states, 1.0, 9)


def learn(build: Callable[[], bmjax.Machine], **options: Any) -> Program:
    machine = build()
    rows = np.random.default_rng(0).integers(0, 2, (1000, machine.layout.observed))
    data = training_data.prepare(machine.layout, row_clamp(machine.layout, rows), batch_size=256)
    data = replace(data, steps=np.int32(1000))
    optimizer = build_optimizer(optax.adam, machine.layout, rate=0.01, weight_decay=0.01)
    learner = Learner(estimators.persistent(**options), optimizer)
    return _steps(learner, jax.eval_shape(learner.init, KEY, machine, data), data)


def _steps(learner: Learner, state: Any, data: Any) -> Program:
    return STRIDE, partial(learner.advance, stride=STRIDE), (state, data, 10)


def impute(part: str) -> Program:
    """The programs are caught as the imputer calls them, on a table of numbers and categories."""
    from unittest.mock import patch

    from bmjax.sklearn import BoltzmannImputer

    random = np.random.default_rng(0)
    table = np.hstack([random.normal(size=(300, 8)), random.integers(0, 3, (300, 8))])
    table[random.random(table.shape) < 0.1] = np.nan
    with patch.object(driver, "drive", side_effect=StopIteration) as drive:
        try:
            BoltzmannImputer().fit(table)
        except StopIteration:
            learner, data, progress = drive.call_args.args[:3]
    if part == "learning":
        return _steps(learner, progress.state, data)
    machine = progress.state.machine
    free = ClampArray.unclamped(CHAINS, machine.layout.state_size)
    run = partial(posterior._anneal_and_average, blocks=16)
    return 32 * posterior.CYCLES_PER_MEAN, run, (KEY, machine, free, np.full(CHAINS, 5, "f"))


def programs() -> Iterator[tuple[str, Callable[[], Program]]]:
    graphs = [name for name in ("G1", "G14", "G55") if gset_file(name).exists()]
    for name in (*graphs, "lattice-100", "dense-512"):
        yield f"anneal {name}", partial(anneal, name)
    yield "anneal Potts-100", potts
    yield "anneal lattice-100, keep_best", partial(anneal, "lattice-100", keep_best=True)
    for name in ("lattice-16", "dense-128"):
        yield f"anneal {name}, random order", partial(anneal, name, order="random")
    yield "temper lattice-100", partial(temper, "lattice-100")
    yield "solve lattice-100", partial(solve, "lattice-100")
    yield "AIS, restricted 784 × 500", ais
    restricted = partial(architectures.restricted, KEY, 784, 500)
    yield "fit, restricted 784 × 500", partial(learn, restricted)
    yield "fit, completion 64 + 32", partial(learn, partial(architectures.completion, KEY, 64, 32))
    yield "fit, lattice-16", partial(learn, case("lattice-16").machine)
    for part in ("learning", "filling"):
        yield f"imputer, {part}", partial(impute, part)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the programs that match this")
    pattern = parser.parse_args().pattern
    print(
        "| Program | Launches in a cycle or step | Their megabytes | Waits | Seconds to compile |"
    )
    print("|---" * 5 + "|")
    for name, build in programs():
        if re.search(pattern, name):
            iterations, function, arguments = build()
            hlo, seconds = h100.compile_to_hlo(function, *arguments)
            work = h100.count_work(hlo)
            launches, megabytes = work["launches"] / iterations, work["bytes"] / iterations / 1e6
            counts = f"{launches:.0f} | {megabytes:.1f} | {work['waits']}"
            print(f"| {name} | {counts} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
