"""Learning a classifier, with its dropout and its priors chosen by cross-validation.

No one setting suits all tables. Noisy labels need a smooth boundary and clean ones a free one, and
guesses at the unlabelled rows help only if few rows lie between the classes.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from bmjax import architectures
from bmjax.estimators.by_classes import DISCRIMINATIVE, Objective
from bmjax.inference.classes import class_log_probabilities
from bmjax.learning.driver import Progress, drive, first_state
from bmjax.learning.settings import Settings
from bmjax.learning.trainer import Trainer
from bmjax.machine import Group, Machine
from bmjax.machine.known import data_clamp
from bmjax.machine.metadata import unwrap, wrap

BATCH_SIZE = 64
# By default a fit goes through the rows this often, in a number of steps within these bounds.
PASSES, STEP_BOUNDS = 20, (1000, 20_000)
FOLDS, FOLD_STEP_SHARE = 4, 0.3  # A fold's machine learns for this share of the steps.
ENOUGH_HELD_OUT = 1000  # Once so many labels are held out, no further fold is learned.
STANDARD_ERRORS = 0.5  # Another candidate must beat the first by so many.
FIELD_PRIOR = 10.0  # Under the prior, a hidden unit's local field is this times `weight_prior`.


class Regularization(NamedTuple):
    """What shapes the boundary between the classes. `BoltzmannClassifier` describes each."""

    dropout: float
    weight_prior: float
    direct_prior: float
    unlabelled_weight: float


# With the first two, the hidden units play no part unless thousands of labels call for them.
CANDIDATES = (
    Regularization(0.15, 0.05, 0.7, 1.0),
    Regularization(0.0, 0.05, 1.0, 0.0),
    Regularization(0.3, 0.8, 0.16, 0.0),
    Regularization(0.25, 1.2, 0.24, 1.0),
    Regularization(0.03, 1.6, 0.32, 0.0),
)


@dataclass(frozen=True)
class Classification:
    """One table's problem. All that is learned from it runs the same compiled program.

    Attributes:
        inputs: (rows, inputs), centred.
        classes: Each row's class from 0, or -1 if it has no label.
    """

    key: Array
    inputs: np.ndarray
    classes: np.ndarray
    untrained: Machine
    trainer: Trainer

    @classmethod
    def of(
        cls, key: Array, inputs: np.ndarray, classes: np.ndarray, hidden: int, steps: int | None
    ) -> "Classification":
        start_key, key = jax.random.split(key)
        untrained = _untrained(start_key, inputs.shape[1], int(classes.max()) + 1, hidden)
        outputs = np.where(classes[:, None] < 0, np.nan, np.eye(classes.max() + 1)[classes])
        rows = {"train": data_clamp(untrained.layout, np.hstack([inputs, outputs]))}
        usual_steps = int(np.clip(PASSES * len(inputs) // BATCH_SIZE, *STEP_BOUNDS))
        settings = Settings(
            DISCRIMINATIVE,
            steps=usual_steps if steps is None else steps,
            batch_size=BATCH_SIZE,
            centre=False,
            weight_decay=0.0,
        )
        trainer = Trainer.of(settings, untrained.layout, rows, merge=False)
        return cls(key, inputs, classes, untrained, trainer)

    def choose_regularization(self, fixed: dict[str, float]) -> Regularization:
        """The one of `CANDIDATES` that predicts best, once each has the `fixed` values."""
        if (self.classes >= 0).all():
            fixed = {"unlabelled_weight": 0.0} | fixed
        candidates = list(dict.fromkeys(candidate._replace(**fixed) for candidate in CANDIDATES))
        if len(candidates) == 1:
            return candidates[0]
        scores = np.array([self._held_out_scores(candidate) for candidate in candidates])
        gains = scores - scores[0]
        errors_of_totals = np.linalg.norm(gains, axis=1)  # This supposes that the true gain is 0.
        margins = gains.sum(axis=1) - STANDARD_ERRORS * errors_of_totals
        return candidates[margins.argmax()]

    def learn(self, regularization: Regularization, held_out: np.ndarray | None = None) -> Machine:
        """The machine for all the labels, or a quicker one that lacks the `held_out` rows'."""
        labelled, steps = np.flatnonzero(self.classes >= 0), self.trainer.steps
        if held_out is not None:
            labelled, steps = np.setdiff1d(labelled, held_out), math.ceil(FOLD_STEP_SHARE * steps)
        learner = self.trainer.learner
        data = replace(self.trainer.data, steps=jax.device_put(np.int32(steps)))
        deviations = self._prior_deviations(regularization)
        objective = Objective(
            np.resize(labelled, len(self.classes)).astype(np.int32),
            np.int32(len(labelled)),
            {name: np.float32(1 / (len(labelled) * size**2)) for name, size in deviations.items()},
            np.float32(regularization.dropout),
            np.float32(regularization.unlabelled_weight),
        )
        machine, metadata = unwrap(self.untrained)
        start = first_state(learner, self.key, machine, data)
        end = drive(learner, data, Progress(start._replace(estimator=objective), steps)).state
        if end.outcome == "diverged":
            raise ValueError(f"learning diverged with {regularization._asdict()}")
        return wrap(end.learned, metadata._replace(originals={}))

    def _prior_deviations(self, regularization: Regularization) -> dict[str, float]:
        """By link. A wide table's weights get less each, since its local fields add up more."""
        row_length = np.sqrt(self.inputs.var(axis=0).sum()) or 1
        deviations = {
            "input:output": regularization.direct_prior,
            "input:hidden": regularization.weight_prior * FIELD_PRIOR / row_length,
            "output:hidden": regularization.weight_prior,
        }
        return {name: deviations[name] for name in self.untrained.params.weights}

    def _held_out_scores(self, regularization: Regularization) -> np.ndarray:
        """Minus each held-out row's Brier score. One sure mistake would decide the log loss."""
        by_class = np.argsort(self.classes, kind="stable")[np.sum(self.classes < 0) :]
        fold_count = min(FOLDS, len(by_class), math.ceil(FOLDS * ENOUGH_HELD_OUT / len(by_class)))
        scores = []
        for fold in range(fold_count):
            held_out = by_class[fold::FOLDS]
            machine = self.learn(regularization, held_out)
            errors = np.exp(class_log_probabilities(machine, self.inputs[held_out]))
            errors[np.arange(len(held_out)), self.classes[held_out]] -= 1
            scores.append(-np.sum(errors**2, axis=1))
        return np.concatenate(scores)


def _untrained(key: Array, input_count: int, class_count: int, hidden: int) -> Machine:
    """A machine whose hidden units' local fields start with a deviation of about 1."""
    groups = (
        Group("input", input_count, "input", kind="gaussian", location=(0,), scale=(1,)),
        Group("output", class_count, categories=(class_count,)),
        Group("hidden", hidden, "hidden"),
    )
    scales = {"input:output": 0.0, "input:hidden": input_count**-0.5, "output:hidden": 0.1}
    links = ("input", "output"), ("input", "hidden"), ("output", "hidden")
    machine = architectures.custom(key, groups, links, scale=1)
    weights = {name: scales[name] * np.asarray(w) for name, w in machine.params.weights.items()}
    return machine.with_params(machine.params._replace(weights=weights))
