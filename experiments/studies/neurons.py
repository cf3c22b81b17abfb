"""How much of a population's activity single units, pairs and hidden units explain."""

from typing import Any

import jax
import numpy as np
from pydantic import PositiveInt

import bmjax

from ..components.datasets import Dataset
from ..config import Config, build
from ..messages import say, warn
from ..reports import likelihood_lines
from ..reports.progress import phase
from .fitting import prepared_fit


def neurons(config: Config, samples: PositiveInt) -> list[dict[str, Any]]:
    """Each machine's test log-likelihood, and its distribution of how many units are on at once."""
    dataset, key = build("dataset", config.dataset), jax.random.key(config.seed)
    if dataset.test is None or dataset.categories or dataset.gaussian or dataset.inputs:
        raise ValueError("the neurons study needs zeros and ones, with a test split and no inputs")
    if config.init:
        raise ValueError("the neurons study builds its own machines, so it takes no init")
    say(*dataset.report)
    # With no links, matching the biases to the columns' means is all that there is to learn.
    unlinked = bmjax.architectures.restricted(key, dataset.width, 0)
    matched = bmjax.fit(key, unlinked, dataset.train, steps=0, weights=dataset.row_weights)
    machines = {
        "independent": matched.machine,
        "pairwise": _learn("pairwise", config, dataset, hidden=0),
        "hidden_units": _learn("hidden_units", config, dataset),
    }
    data_counts = _synchrony(dataset.test)
    rows: list[dict[str, Any]] = [{"model": "data", "counts": data_counts.tolist()}]
    for name, machine in machines.items():
        with phase(f"measuring: {name}"):
            evaluation = bmjax.evaluate(
                key, machine, dataset.test, **config.evaluation.model_dump()
            )
            counts = _synchrony(np.asarray(bmjax.sample(key, machine, samples)))
        for warning in evaluation.warnings:
            warn(warning)
        distance = float(abs(counts - data_counts).sum() / 2)
        fields = likelihood_lines.fields(evaluation)
        rows.append(
            {"model": name, "test_log_likelihood": evaluation.log_likelihood, **fields}
            | {"counts_distance": distance, "counts": counts.tolist()}
        )
        sentence = likelihood_lines.sentence(evaluation.log_likelihood, fields)
        say(
            f"{name.replace('_', ' ')}: {sentence}",
            f"  the number of units that are on is off by {distance:.3f} in total variation",
        )
    return rows


def _learn(name: str, config: Config, dataset: Dataset, **sizes: int) -> bmjax.Machine:
    """Learn the config's architecture, with `sizes` in place of its own, by `bmjax.fit`."""
    fit = prepared_fit(config.learning, config.architecture | sizes, dataset, config.seed)
    with phase(f"learning: {name}") as bar:
        if steps := config.learning.steps:
            return fit(callback=lambda progress: bar.update(progress.step / steps)).machine
        return fit().machine


def _synchrony(rows: np.ndarray) -> np.ndarray:
    """P(K), the probability that K units are on together, in the rows with no missing value."""
    sums = rows.sum(axis=1, dtype=float)
    counts = np.bincount(sums[~np.isnan(sums)].astype(int), minlength=rows.shape[1] + 1)
    return counts / counts.sum()
