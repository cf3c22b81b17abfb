"""The metrics of a run's machines. Scoring never touches the state that learns."""

from collections.abc import Callable
from dataclasses import replace
from operator import itemgetter
from typing import Any

import jax
import numpy as np
from jax import Array, lax

from bmjax import ais
from bmjax.internal import Evaluation, Monitor, State, correlations, free_chains, keeps_free_chains

from ..components.measures import Measure
from ..config import build
from ..folders.run_folder import Metrics
from .assembly import Assembly

SCORING_STREAM = 2**32 - 1  # no step folds this number into a run's key


class Scorer:
    def __init__(self, assembly: Assembly) -> None:
        self._assembly, watched = assembly, {s: r for s, r in assembly.rows.items() if s != "test"}
        self.settings = ais.Settings(**assembly.config.evaluation.model_dump())
        self._monitor = Monitor(assembly.layout, watched, weights := assembly.dataset.row_weights)
        self.correlations = None
        if assembly.config.learning.target_fit:
            self.correlations = correlations.Correlations.of(
                assembly.layout, watched["train"], weights
            )
        self.always_exact = bool(self._monitor.exact(cheap=True))
        self.exact_training_likelihood = self._monitor.exact(cheap=False).get("train")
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
        exact = self._monitor.exact(cheap=not end)
        columns = jax.device_get(self._scores(states, exact))
        lines, effort = [], self.settings.effort
        for k, step in enumerate(np.asarray(states.step)):
            line: Metrics = {"step": int(step)} | {
                name: _short(each[k]) for name, each in columns.items()
            }
            if self.correlations and keeps_free_chains(self._assembly.learner.estimator):
                chains = free_chains(jax.tree.map(itemgetter(k), states.estimator))
                line["training_fit"] = _short(self.correlations.noiseless_fit(chains))
            if exact:
                line["kl_method"] = "exact"
            elif estimate:
                state = states.replica(k)
                found = self._monitor.estimated(scoring_key(state), state.learned, effort)
                line |= {name: _short(x) for name, x in found.items()} | {"kl_method": "estimate"}
            lines.append(line)
        return lines

    def validated(self, state: State) -> Evaluation:
        """Of one replica."""
        settings = replace(self.settings, effort=self.settings.effort / 8)
        return self._monitor.validated(scoring_key(state), state.learned, settings)

    def _of(self, exact: dict) -> Callable[[State], dict[str, Array]]:
        def scores(state: State) -> dict[str, Array]:
            machine = state.learned
            found = state.gap_metrics() | Monitor.scores(exact, machine)
            for measure in self._measures:
                found |= measure(scoring_key(state), self._assembly.learned(state))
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
