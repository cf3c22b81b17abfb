"""Ways of learning, compared by held-out likelihood against time on several data and machines."""

import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Annotated, Any, Literal

import jax
from pydantic import Field

import bmjax

from ..components.datasets import Dataset
from ..config import Component, Config, Learning, build
from ..folders.sweeps import failure
from ..messages import warn
from ..reports.progress import with_progress
from .fitting import prepared_fit

Share = Annotated[float, Field(gt=0, lt=1)]
WARM_UP_STEPS = 10  # A run of any length compiles the same programs.


def comparison(
    config: Config,
    compared: dict[str, Learning],
    skipped: list[str],
    datasets: dict[str, Component],
    architectures: dict[str, Component],
    shares: list[Share],
    clock: Literal["wall", "cpu"],
) -> list[dict[str, Any]]:
    """A row for each whole run: at the recipe's own length, and at these `shares` of it.

    A shorter run is not the start of a longer one, since the rate falls to 0 at a run's end.
    """
    if config.init:
        raise ValueError("the estimators study builds its own machines, so it takes no init")
    methods = [name for name in compared if name not in skipped]
    if not (methods and datasets and architectures):
        raise ValueError("the estimators study needs a method, a dataset and an architecture")
    data = {name: build(f"study.datasets.{name}", keys) for name, keys in datasets.items()}
    if lacking := [name for name, dataset in data.items() if dataset.test is None]:
        raise ValueError(
            f"study.datasets.{lacking[0]} has no test rows to compare on: choose a dataset with"
            " a test split, or use experiment=costs"
        )
    cases = list(product(data, architectures, methods, range(config.replicas)))
    rows = []
    for dataset, architecture, method, replica in with_progress("learning", cases):
        components = compared[method], architectures[architecture], data[dataset]
        fit = prepared_fit(*components, config.seed, replica)
        case = {"dataset": dataset, "architecture": architecture, "estimator": method}
        for share, result, seconds in _timed_fits(fit, shares):
            row = case | {"replica": replica, "share": share, "step": result.steps, "clock": clock}
            row |= (
                {"learning_seconds": seconds[f"{clock}_seconds"]}
                | seconds
                | {"status": result.status}
            )
            row |= _scores(config, result.machine, data[dataset], replica)
            rows.append(row | {"failure": failure(row)})
    return rows


def _timed_fits(fit: partial[Any], shares: list[float]) -> Iterator[tuple[float, Any, dict]]:
    """Each share of the recipe's steps, its result, and the seconds that it took."""
    fit = partial(fit, watch_mixing=False)  # The probe only warns, and is no part of learning.
    _timed(partial(fit, steps=WARM_UP_STEPS))
    whole, seconds = _timed(fit)
    for share in sorted(shares):
        steps = max(1, round(share * (fit.keywords["steps"] or whole.steps)))
        yield share, *_timed(partial(fit, steps=steps))
    yield 1.0, whole, seconds


def _timed(fit: Callable[[], Any]) -> tuple[Any, dict[str, float]]:
    """The result and the seconds of a whole call. One that had to compile is made again."""
    compilations = []

    def listen(event: str, duration_secs: float, **details: object) -> None:
        if event.endswith("jaxpr_to_mlir_module_duration"):
            compilations.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        for _ in range(2):
            wall_start, cpu_start = time.perf_counter(), time.process_time()
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                result = jax.block_until_ready(fit())  # Its status says what a warning would.
            wall, cpu = time.perf_counter() - wall_start, time.process_time() - cpu_start
            if not compilations:
                break
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    return result, {"wall_seconds": wall, "cpu_seconds": cpu}


def _scores(config: Config, machine: bmjax.Machine, data: Dataset, replica: int) -> dict[str, Any]:
    """The test log-likelihood, beside those of independent units and of the true distribution."""
    assert data.test is not None
    baseline = bmjax.analysis.independent_log_likelihood(
        machine, data.test, data.train, weights=data.row_weights
    )
    scores = {
        "independent_log_likelihood": baseline,
        "true_log_likelihood": data.true_log_likelihood,
    }
    key = jax.random.fold_in(jax.random.key(config.seed), replica)
    try:
        evaluation = bmjax.evaluate(key, machine, data.test, **config.evaluation.model_dump())
    except ValueError as error:  # The weights may be too large for float32. The study goes on.
        warn(f"a run counts as failed, since it has no test log-likelihood: {error}")
        return scores | {"status": "failed", "test_log_likelihood": None}
    return scores | {
        "test_log_likelihood": evaluation.log_likelihood,
        "test_log_likelihood_method": evaluation.method,
        "test_log_likelihood_standard_error": evaluation.standard_error,
    }
