"""An input-output machine as a scikit-learn classifier."""

import warnings
from collections.abc import Mapping
from numbers import Real
from typing import Any, Self

import jax
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from bmjax import checks
from bmjax.inference.classes import class_log_probabilities
from bmjax.learning.classifying import Classification
from bmjax.machine.naming import quote_words
from bmjax.sklearn._tables import declared_types, requested_types, validate_table
from bmjax.tables.cells import numerals
from bmjax.tables.encoding import frames
from bmjax.tables.encoding.inputs import Input

SETTING_BOUNDS = {
    "weight_prior": (1e-6, 1e6),
    "direct_prior": (1e-6, 1e6),
    "dropout": (0, 0.99),
    "unlabelled_weight": (0, 1e6),
}
BLANK_LABELS = "", "?", "nan"  # An array of words stores NaN as "nan".


class BoltzmannClassifier(ClassifierMixin, BaseEstimator):
    """Learns P(class | row) from numbers, categories and holes, and from rows with no label.

    The columns are inputs, linked to the class and to hidden units that sum out. So the
    probabilities and the gradient are exact. Cross-validation chooses those of `weight_prior`,
    `direct_prior`, `dropout` and `unlabelled_weight` that are None.

    Args:
        n_components: The hidden units. With 0 the machine is a logistic regression.
        weight_prior: The standard deviation of a normal prior on the weights from the hidden units
            to the class. That on their weights from the inputs is in proportion. A larger one
            lets fewer labels bend the boundary.
        direct_prior: The prior's deviation for the weights from the inputs straight to the class.
        dropout: The share of the inputs that are erased in each step.
        unlabelled: The label of a row that has none, besides NaN, None, "" and "?". "auto" is
            -1, as in `sklearn.semi_supervised`, if there are two or more other labels and all are
            0 or above, but it refuses to guess for -1, 0 and 1. With None, -1 is a class.
        unlabelled_weight: How much the rows without labels count. With 0 they only set the scales.
        types: "category", "number" or "keep" (to leave it out) for some columns, by name or by
            position from 0.
        steps: The gradient steps, of 64 rows. By default 20 passes, but from 1,000 to 20,000 steps.
        random_state: As in scikit-learn.

    Attributes:
        classes_: The labels, in the order of the columns of `predict_proba`.
        best_params_: The four settings that were used. Pass them to skip the cross-validation.
        kinds_: How each column was read, by name.
        machine_: The input-output machine. `encode` gives its inputs.
    """

    def __init__(
        self,
        n_components: int = 32,
        *,
        weight_prior: float | None = None,
        direct_prior: float | None = None,
        dropout: float | None = None,
        unlabelled: Any = "auto",
        unlabelled_weight: float | None = None,
        types: Mapping[str | int, str] | None = None,
        steps: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.weight_prior = weight_prior
        self.direct_prior = direct_prior
        self.dropout = dropout
        self.unlabelled = unlabelled
        self.unlabelled_weight = unlabelled_weight
        self.types = types
        self.steps = steps
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Infer each column's kind, and learn the classes `y` of the rows X."""
        fixed = self._fixed_settings()
        if y is None:
            raise ValueError("the classifier requires y to be passed, but the target y is None")
        columns, labels = self._columns(X, reset=True), _as_labels(y)
        check_consistent_length(columns[0], labels)
        self._mark = _mark_of_no_label(labels, self.unlabelled)
        is_labelled, known_labels = self._known_labels(labels)
        check_classification_targets(known_labels)
        self.classes_, numbers = np.unique(known_labels, return_inverse=True)
        if len(self.classes_) < 2:
            count = ("no class", "one class")[len(self.classes_)]
            raise ValueError(f"the labels hold {count}, and a classifier needs two or more")
        inputs = self._fit_inputs(X, columns)
        classes = np.full(len(inputs), -1)
        classes[is_labelled] = numbers
        key = jax.random.key(int(check_random_state(self.random_state).randint(2**31)))
        problem = Classification.of(key, inputs, classes, self.n_components, self.steps)
        regularization = problem.choose_regularization(fixed)
        self.best_params_ = regularization._asdict()
        self.machine_ = jax.device_get(problem.learn(regularization))
        return self

    def encode(self, X: Any) -> np.ndarray:
        """The rows as the inputs of `machine_`."""
        check_is_fitted(self)
        return np.hstack(list(map(Input.encode, self._inputs, self._columns(X, reset=False))))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        inputs = self.encode(X)
        return class_log_probabilities(self.machine_, inputs)

    def predict_proba(self, X: Any) -> np.ndarray:
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows that have a label."""
        answers, labels = self.predict(X), _as_labels(y)
        check_consistent_length(answers, labels, sample_weight)
        is_labelled, known_labels = self._known_labels(labels)
        weights = None if sample_weight is None else np.asarray(sample_weight)[is_labelled]
        return accuracy_score(known_labels, answers[is_labelled], sample_weight=weights)

    def _fixed_settings(self) -> dict[str, float]:
        """The checked values of those settings that cross-validation must leave alone."""
        checks.count(self.n_components, "n_components", least=0)
        settings = {name: getattr(self, name) for name in SETTING_BOUNDS}
        fixed = {name: value for name, value in settings.items() if value is not None}
        for name, value in fixed.items():
            low, high = SETTING_BOUNDS[name]
            if not (isinstance(value, Real) and low <= float(value) <= high):
                raise ValueError(f"{name} must be a number from {low:g} to {high:g}, got {value!r}")
        return {name: float(value) for name, value in fixed.items()}

    def _columns(self, X: Any, reset: bool) -> list[Any]:
        return frames.columns(validate_table(self, X.toarray() if sparse.issparse(X) else X, reset))

    def _known_labels(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which rows have a label, and those labels in the type that they have among themselves."""
        is_labelled = np.array(
            [not _is_blank(y) and y != self._mark for y in labels.tolist()], bool
        )
        known_labels = labels[is_labelled]
        is_text = all(isinstance(label, str) for label in known_labels)
        return is_labelled, known_labels if is_text else _without_objects(known_labels)

    def _fit_inputs(self, X: Any, columns: list[Any]) -> np.ndarray:
        names = list(getattr(self, "feature_names_in_", (f"x{k}" for k in range(len(columns)))))
        choices = declared_types(X, columns) | (requested := requested_types(names, self.types))
        self._inputs = list(map(Input.of, names, columns, map(choices.get, range(len(names)))))
        self.kinds_ = {part.column.name: part.column.kind for part in self._inputs}
        parts = list(map(Input.encode, self._inputs, columns))
        if not any(part.size for part in parts):
            raise ValueError("no column of X holds numbers or categories: give types")
        if unused := [
            names[k] for k, part in enumerate(parts) if not (part.size or k in requested)
        ]:
            advice = "as identifiers, dates, text or empty; give types to use them"
            warnings.warn(f"left out {quote_words(unused, 5)} {advice}", stacklevel=3)
        return np.hstack(parts)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags


def _as_labels(y: Any) -> np.ndarray:
    """A flat array. In a list, words may stand beside NaN or -1, which NumPy would make words."""
    if isinstance(y, list | tuple) and np.asarray(y).dtype.kind == "U":
        y = np.array(y, object)
    if np.ma.is_masked(y):
        y = np.where(y.mask, np.array(None), y.data)
    if getattr(y, "hasnans", False):
        y = y.astype(object)  # Whole numbers and truth values would otherwise become floats.
    return column_or_1d(y, warn=True)


def _is_blank(label: Any) -> bool:
    return label.strip() in BLANK_LABELS if isinstance(label, str) else frames.is_missing(label)


def _without_objects(labels: np.ndarray) -> np.ndarray:
    return np.array(labels.tolist()) if labels.dtype == object else labels


def _mark_of_no_label(labels: np.ndarray, unlabelled: Any) -> Any:
    """What the parameter `unlabelled` stands for. Among words, -1 may have become a word too."""
    if unlabelled not in ("auto", -1):
        return unlabelled
    distinct = {label for label in labels.tolist() if not _is_blank(label)}
    mark = "-1" if "-1" in distinct else -1
    others = [numerals.value(str(label)) for label in distinct - {mark}]
    if unlabelled == -1:
        return mark
    if len(others) < 2 or any(number and number < 0 for number in others):
        return None
    if mark in distinct and set(others) == {0, 1}:
        raise ValueError(
            "among the labels -1, 0 and 1, -1 may be a class or no label: make it a class with"
            " unlabelled=None, or no label with unlabelled=-1"
        )
    return mark
