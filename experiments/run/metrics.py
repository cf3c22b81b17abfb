"""The metrics of a run's machines. Scoring never touches the state that learns."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jax import Array, lax

from bmjax import ais
from bmjax.internal import (
    MOST_TERMS,
    VALIDATION_TERMS,
    ClampArray,
    Evaluation,
    Evaluator,
    Likelihood,
    State,
    TooLargeError,
    data_entropy,
    likelihood,
)

from ..components.measures import Measure
from ..config import build
from ..folders.run_folder import Metrics
from .assembly import Assembly

CHEAP_TERMS = 2**27  # enumerated for every logged line
ESTIMATED_ROWS = 2000  # of each split; an eighth of that if each needs AIS of its own
SCORING_STREAM = 2**32 - 1  # no step folds this number into a run's key


class Scorer:
    def __init__(self, assembly: Assembly) -> None:
        self._assembly, layout = assembly, assembly.layout
        self._watched = {s: rows for s, rows in assembly.rows.items() if s != "test"}
        self.settings = ais.Settings(**assembly.config.evaluation.model_dump())
        try:
            exact = {split: likelihood(layout, rows) for split, rows in self._watched.items()}
        except TooLargeError:
            exact = {}
        work = sum(each.work(layout) for each in exact.values())
        self._exact = exact if work <= MOST_TERMS else {}
        self.always_exact = bool(exact) and work <= CHEAP_TERMS
        self._measures: list[Measure] = [
            build(f"measures.{name}", component, assembly.dataset)
            for name, component in assembly.config.measures.items()
        ]
        self._scores = jax.jit(lambda states, exact: lax.map(self._of(exact), states))

    def __call__(self, states: State, *, end: bool, estimate: bool) -> list[Metrics]:
        """A line for each replica.

        Slow enumeration waits for either `end` of a run. Without it there are likelihoods only if
        an `estimate` is asked for.
        """
        exact = self._exact if end or self.always_exact else {}
        columns = jax.device_get(self._scores(states, exact))
        lines = []
        for k, step in enumerate(np.asarray(states.step)):
            line: Metrics = {"step": int(step)} | {
                name: _short(each[k]) for name, each in columns.items()
            }
            if exact:
                line["kl_method"] = "exact"
            elif estimate:
                line |= self._estimated(states.replica(k))
            lines.append(line)
        return lines

    def validated(self, state: State) -> Evaluation:
        """Of one replica, to choose by. Forward AIS alone would favour machines that do not mix."""
        settings = replace(self.settings, effort=self.settings.effort / 8)
        return self._validator(scoring_key(state), state.learned, settings)

    @cached_property
    def _validator(self) -> Evaluator:
        return Evaluator(self._assembly.layout, self._watched["valid"], most_terms=VALIDATION_TERMS)

    @cached_property
    def _estimator(self) -> tuple[Evaluator, int, float]:
        """Of some rows of each split; the number of its training rows; the data's entropy."""
        random, layout = np.random.default_rng(0), self._assembly.layout
        some = [c[random.permutation(len(c))[:ESTIMATED_ROWS]] for c in self._watched.values()]
        evaluator = Evaluator(layout, ClampArray.concatenate(some), most_terms=CHEAP_TERMS)
        if evaluator.clamped is None:
            some = [rows[: ESTIMATED_ROWS // 8] for rows in some]
            evaluator = Evaluator(layout, ClampArray.concatenate(some), most_terms=CHEAP_TERMS)
        return evaluator, len(some[0]), data_entropy(layout, self._watched["train"])

    def _estimated(self, state: State) -> Metrics:
        evaluator, count, entropy = self._estimator
        settings = ais.Settings(chains=64, effort=self.settings.effort / 50)
        found = evaluator(scoring_key(state), state.learned, settings, reverse=False)
        of_rows, unseen = found.of_rows, 1 - count / len(self._watched["train"])
        error = np.sqrt(found.standard_error**2 + unseen * of_rows[:count].var() / count)
        line = {"kl": _short(-entropy - of_rows[:count].mean()), "kl_method": "estimate"}
        line["kl_standard_error"] = _short(error)
        if count < len(of_rows):
            line["valid_log_likelihood"] = _short(of_rows[count:].mean())
        return line

    def _of(self, exact: dict[str, Likelihood]) -> Callable[[State], dict[str, Array]]:
        def scores(state: State) -> dict[str, Array]:
            found, machine = state.gap_metrics(), state.learned
            if "train" in exact:
                found["kl"] = exact["train"].kl(machine)
            if "valid" in exact:
                found["valid_log_likelihood"] = exact["valid"].mean(machine)
            for measure in self._measures:
                found |= measure(scoring_key(state), machine)
            return found | self._assembly.learner.estimator.report(state.estimator)

        return scores


@jax.jit
def scoring_key(state: State) -> Array:
    return jax.random.fold_in(jax.random.fold_in(state.key, SCORING_STREAM), state.step)


def medians(lines: list[Metrics]) -> Metrics:
    """One line for all replicas. Of `success`, it has the share that succeed."""
    middle = {
        name: _short((np.mean if name == "success" else np.median)(column(lines, name)))
        for name in numeric(lines[0])
    }
    return lines[0] | middle | {"step": max(line["step"] for line in lines)}


def numeric(line: Metrics) -> list[str]:
    return [name for name, value in line.items() if not isinstance(value, str | list)]


def column(lines: list[Metrics], name: str) -> np.ndarray:
    return np.array([line.get(name) for line in lines], np.float64)


def _short(value: Any) -> float:
    """A float32 with no more digits than it has."""
    return float(str(np.float32(value)))
