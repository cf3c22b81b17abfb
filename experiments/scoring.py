"""The metrics of a run's machines. Scoring never touches the state that learns."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array, lax

from bmjax.enumeration import TooLargeError
from bmjax.exact_likelihood import Likelihood, likelihood
from bmjax.learning import State, gap_metrics

from .assembly import Assembly
from .components.measures import Measure
from .config import build
from .run_folder import Metrics

# Terms of an enumeration. Two cores add up some 2²⁷ a second.
ALWAYS_WORK, MOST_WORK = 2**27, 2**34
SCORING_STREAM = 2**32 - 1  # no step folds this number into a run's key


class Scorer:
    def __init__(self, assembly: Assembly) -> None:
        self.likelihoods: dict[str, Likelihood] = {}
        self.kl_method = "exact"
        for split, cells in assembly.cells.items():
            try:
                planned = likelihood(assembly.layout, cells)
                if planned.work(assembly.layout) > MOST_WORK:
                    raise TooLargeError("enumerating this machine would take too long")
                self.likelihoods[split] = planned
            except TooLargeError as error:
                if split == "train":
                    self.kl_method = f"not computed: {error}"
        self._watched = {s: each for s, each in self.likelihoods.items() if s != "test"}
        work = sum(each.work(assembly.layout) for each in self._watched.values())
        self._cheap = work <= ALWAYS_WORK
        if self.kl_method == "exact" and not self._cheap:
            self.kl_method = "exact, at the first and the last step only"
        self._measures: list[Measure] = [
            build(f"measures.{name}", component, assembly.dataset)
            for name, component in assembly.config.measures.items()
        ]
        self._scores = jax.jit(lambda states, watched: lax.map(self._of(watched), states))

    def __call__(self, states: State, *, end: bool) -> list[Metrics]:
        """A line for each replica. Costly figures are left out, but for either `end` of a run."""
        watched = self._watched if end or self._cheap else {}
        light = states._replace(estimator=None, optimizer=None, order=states.step)
        columns = jax.device_get(self._scores(light, watched))
        return [
            {"step": int(step)} | {name: _short(values[k]) for name, values in columns.items()}
            for k, step in enumerate(np.asarray(states.step))
        ]

    def _of(self, watched: dict[str, Likelihood]) -> Callable[[State], dict[str, Array]]:
        def scores(state: State) -> dict[str, Array]:
            found, machine = gap_metrics(state), state.learned
            if "train" in watched:
                found["kl"] = watched["train"].kl(machine)
            if "valid" in watched:
                found["valid_log_likelihood"] = watched["valid"].mean(machine)
            key = jax.random.fold_in(jax.random.fold_in(state.key, SCORING_STREAM), state.step)
            for measure in self._measures:
                found |= measure(key, machine)
            return found

        return scores


def likelihood_report(row_values: Array) -> dict[str, Any]:
    """The mean of exact log-likelihoods, and how much it depends on the choice of rows."""
    values = np.asarray(row_values, np.float64)
    error = float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else None
    return {
        "log_likelihood": float(values.mean()),
        "method": "exact",
        "standard_error": error,
        "rows": len(values),
    }


def medians(lines: list[Metrics]) -> Metrics:
    """One line for all replicas. Of `success`, it has the share that succeed."""
    middle = {
        name: _short((np.mean if name == "success" else np.median)(column(lines, name)))
        for name in lines[0]
    }
    return middle | {"step": max(line["step"] for line in lines)}


def column(lines: list[Metrics], name: str) -> np.ndarray:
    return np.array([line.get(name) for line in lines], np.float64)


def _short(value: Any) -> float:
    """A float32 with no more digits than it has."""
    return float(str(np.float32(value)))
