"""What an estimator is, and what it may offer the trainer."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any, NamedTuple, ParamSpec

import numpy as np
from jax import Array

from bmjax import checks
from bmjax.estimators.mixture_phase import Probes
from bmjax.estimators.statistics import Phases
from bmjax.estimators.training_data import Data
from bmjax.machine import Machine
from bmjax.machine.ranges import Ranges

Arguments = ParamSpec("Arguments")


class Estimator(NamedTuple):
    """`init(key, machine, data) -> state`; `step(key, state, machine, data, indices)` gives the
    new state and the `Phases` for the rows with these `indices`. Both are pure, and are compiled.

    The other fields say what else it offers:

    - `report(state)`: further metrics by name.
    - `name`: for messages.
    - `loss(state, machine, data)`: the value over all rows, which optimisers such as L-BFGS need.
    - `chains(state)`: the free chains that it keeps at T = 1, (chains, units).
    - `is_unbiased`: whether its gap, with the weights held still, averages to the true one.
    - `probes(state)`: states at which to measure a step. Steps are then bounded.
    - `modes(state)`: the means of the modes that it knows, (modes, units). The model keeps them.
    - `is_audited`: whether the trainer follows the likelihood, and goes back if that falls.
    - `for_clusters`: the estimator that takes its place if the rows fall into clusters.
    - `takes_folded`: whether it can learn a Potts model that stores each pair of units once.
    - `ranges(state)`: bounds in spin units, which the machine of its next step must keep.
    """

    init: Callable[[Array, Machine, Data], Any]
    step: Callable[[Array, Any, Machine, Data, Array], tuple[Any, Phases]]
    report: Callable[[Any], dict[str, Array]] = lambda state: {}
    name: str = "given"
    loss: Callable[[Any, Machine, Data], Array] | None = None
    chains: Callable[[Any], Array] | None = None
    is_unbiased: bool = False
    probes: Callable[[Any], Probes] | None = None
    modes: Callable[[Any], Array] | None = None
    is_audited: bool = False
    for_clusters: "Estimator | None" = None
    takes_folded: bool = False
    ranges: Callable[[Any], Ranges] | None = None


def equal_by_arguments(build: Callable[Arguments, Estimator]) -> Callable[Arguments, Estimator]:
    """Make equal arguments give the same estimator, so that learning does not compile again."""
    by_arguments: dict[tuple, Estimator] = {}

    @wraps(build)
    def build_or_reuse(*arguments: Arguments.args, **options: Arguments.kwargs) -> Estimator:
        estimator = build(*arguments, **options)._replace(name=build.__name__)
        if checks.traced(arguments, options):
            return estimator
        bound = signature(build).bind(*arguments, **options)
        bound.apply_defaults()
        values = tuple(tuple(np.ravel(value).tolist()) for value in bound.arguments.values())
        return by_arguments.setdefault(values, estimator)

    return build_or_reuse
