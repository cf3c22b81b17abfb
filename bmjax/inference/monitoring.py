"""The likelihoods that are cheap enough to follow while a machine learns."""

from functools import cached_property
from typing import Any

import jax
import numpy as np
from jax import Array

from bmjax import ais, checks
from bmjax.checks import Numbers
from bmjax.exact.enumeration import TooLargeError
from bmjax.exact.likelihood import data_entropy, likelihood
from bmjax.inference.evaluation import MAX_AUTO_TERMS, Evaluation, Evaluator
from bmjax.machine import Layout, Machine, scales
from bmjax.machine.clamps import ClampArray

MAX_LOGGING_TERMS = 2**27  # The enumeration for a logged line takes about a second at most.
MAX_VALIDATION_TERMS = 2**29  # A likelihood that chooses between machines may take longer.
# A quick AIS gets this share of the effort, and aims at this variance of the log weights. Its error
# is about 0.1 nats.
QUICK_EFFORT, QUICK_VARIANCE = 0.02, 1.0
MAX_SUBSET_ROWS = 2000  # of each split; an eighth of that if every row needs a separate AIS


class Monitor:
    """Likelihoods of the `rows` of the splits "train" and "valid". Plans are made on first use."""

    def __init__(
        self, layout: Layout, rows: dict[str, ClampArray], weights: Numbers | None = None
    ) -> None:
        """`weights` are those of the training rows."""
        self.layout, self.rows, self.weights = layout, rows, {"train": weights}
        self._cache: tuple[Any, Evaluation] | None = None

    def exact(self, *, cheap: bool) -> dict:
        """Each split's `Likelihood`, or none if they would take too long."""
        work = sum(plan.work(self.layout) for plan in self._plans.values())
        return self._plans if work <= (MAX_LOGGING_TERMS if cheap else MAX_AUTO_TERMS) else {}

    @staticmethod
    def scores(exact: dict, machine: Machine) -> dict[str, Array]:
        """The metrics of `machine`, from the plans that `Monitor.exact` returned."""
        metrics = {}
        if train := exact.get("train"):
            metrics = _training_metric(train.mean(machine), train.entropy)
        if "valid" in exact:
            metrics["valid_log_likelihood"] = exact["valid"].mean(machine)
        return metrics

    def score_validation(
        self, key: Array, machine: Machine, settings: ais.Settings, modes: Array | None
    ) -> Evaluation:
        """The validation likelihood. Forward AIS alone would favour machines that do not mix."""
        return self._validator(key, machine, settings, modes)

    def audit_scores(
        self, key: Array, machine: Machine, settings: ais.Settings, modes: Array | None
    ) -> tuple[float, float, float]:
        """A training subset's log-likelihood, its standard error, and that of independent units."""
        evaluation, count = self._quick_evaluation(key, machine, settings, modes), self._subset[1]
        log_likelihood = float(evaluation.of_rows[:count].mean())
        return log_likelihood, evaluation.standard_error, self._independent_log_likelihood

    def estimate_metrics(
        self, key: Array, machine: Machine, settings: ais.Settings, modes: Array | None
    ) -> dict[str, float]:
        """The KL divergence and the validation likelihood, by a quick forward AIS of some rows."""
        evaluation = self._quick_evaluation(key, machine, settings, modes)
        _, count, entropy = self._subset
        train, valid = np.split(evaluation.of_rows, [count])
        # This is the finite-population correction. Weighted rows are drawn with replacement.
        correction = 1 - count / len(self.rows["train"]) * (self.weights["train"] is None)
        error = np.sqrt(evaluation.standard_error**2 + correction * train.var() / count)
        metrics = _training_metric(train.mean(), entropy)
        if entropy is not None:
            metrics["kl_standard_error"] = error
        if valid.size:
            metrics["valid_log_likelihood"] = valid.mean()
        return metrics

    def log_likelihoods(
        self, key: Array, machine: Machine, modes: Array | None, effort: float
    ) -> dict[str, float]:
        """Each split's, and the "standard_error" of log Z: exact, or by a quick AIS both ways."""
        if plans := self.exact(cheap=True):
            means = {
                split: np.asarray(plan.of_rows(machine), float) @ plan.row_weights
                for split, plan in plans.items()
            }
            return means | {"standard_error": 0.0}
        evaluator, count, _ = self._subset
        quick = ais.Settings(effort=effort * QUICK_EFFORT, good_variance=QUICK_VARIANCE / effort)
        evaluation = evaluator(key, machine, quick, modes)
        splits = zip(self.rows, np.split(evaluation.of_rows, [count]), strict=False)
        means = {split: of_rows.mean() for split, of_rows in splits}
        return means | {"standard_error": evaluation.standard_error}

    def _quick_evaluation(
        self, key: Array, machine: Machine, settings: ais.Settings, modes: Array | None
    ) -> Evaluation:
        """Forward AIS of the subset. An audit and a logged line often share it, so it is cached."""
        inputs = jax.random.key_data(key), machine.params
        if not (self._cache and jax.tree.all(jax.tree.map(np.array_equal, inputs, self._cache[0]))):
            effort = settings.effort * QUICK_EFFORT
            quick = ais.Settings(settings.chains, None, effort, QUICK_VARIANCE)
            self._cache = inputs, self._subset[0](key, machine, quick, modes, reverse=False)
        return self._cache[1]

    @cached_property
    def _independent_log_likelihood(self) -> float:
        """The log-likelihood of the audited rows under units with those rows' own frequencies."""
        evaluator, count, _ = self._subset
        rows = evaluator.clamp[:count]
        return independent_log_likelihood(self.layout, rows, rows)

    @cached_property
    def _plans(self) -> dict:
        try:
            return {
                split: likelihood(self.layout, rows, self.weights.get(split))
                for split, rows in self.rows.items()
            }
        except TooLargeError:
            return {}

    @cached_property
    def _validator(self) -> Evaluator:
        return Evaluator(self.layout, self.rows["valid"], max_terms=MAX_VALIDATION_TERMS)

    @cached_property
    def _subset(self) -> tuple[Evaluator, int, float | None]:
        """An evaluator of a subset of each split, its count of training rows, and the entropy."""
        random = np.random.default_rng(0)
        shuffled = [rows[random.permutation(len(rows))] for rows in self.rows.values()]
        if (weights := self.weights["train"]) is not None:
            probs = checks.row_weights(weights, len(shuffled[0]))
            shuffled[0] = self.rows["train"][random.choice(len(probs), MAX_SUBSET_ROWS, p=probs)]
        for max_rows in (MAX_SUBSET_ROWS, MAX_SUBSET_ROWS // 8):
            subsets = [rows[:max_rows] for rows in shuffled]
            clamp = ClampArray.concatenate(subsets)
            evaluator = Evaluator(self.layout, clamp, max_terms=MAX_LOGGING_TERMS)
            if evaluator.clamped is not None:
                break
        return evaluator, len(subsets[0]), data_entropy(self.layout, self.rows["train"], weights)


def independent_log_likelihood(
    layout: Layout, rows: ClampArray, train: ClampArray, weights: Numbers | None = None
) -> float:
    """That of `rows` under independent units with the moments of `train` and of one more row."""
    width, table = layout.observed, layout.unit_table
    row_counts = (len(train) * checks.row_weights(weights, len(train))).astype(np.float32)
    counts, pseudocounts = row_counts @ train.mask, layout.conditional().uniform_mean()[:width]
    means = (row_counts @ train.values + pseudocounts) / (counts + 1)
    is_real, is_binary = layout.is_real[:width], table.binary[table.unit[:width]]
    probs = np.where(is_real, 0.5, means)
    log_probs = rows.values * np.log(probs) + is_binary * (1 - rows.values) * np.log1p(-probs)
    if is_real.any():
        variances = (row_counts @ ((train.values - means) ** 2 * train.mask) + 1) / (counts + 1)
        squares = (rows.values - means) ** 2 / variances
        log_probs = np.where(is_real, -(squares + np.log(2 * np.pi * variances)) / 2, log_probs)
    outputs = (log_probs * rows.mask)[:, layout.count("input") :]
    return float(np.mean(outputs.sum(axis=1) - scales.log_volume(layout, rows.mask)))


def _training_metric(log_likelihood: Any, entropy: float | None) -> dict[str, Any]:
    """The KL divergence, or the log-likelihood for real values, which have no entropy."""
    if entropy is None:
        return {"train_log_likelihood": log_likelihood}
    return {"kl": -entropy - log_likelihood}
