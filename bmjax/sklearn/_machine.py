"""Any architecture behind the methods of scikit-learn's `BernoulliRBM`."""

import warnings
from typing import Any, Self

import jax
import numpy as np
from jax import Array
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from bmjax import architectures, checks, schedules
from bmjax.inference.evaluation import evaluate
from bmjax.learning.fitting import fit
from bmjax.learning.streaming import learn_batch
from bmjax.learning.watching import FitState
from bmjax.machine import Group, Machine, scales
from bmjax.machine.clamps import Clamp, ClampArray
from bmjax.machine.known import clamped_phase, data_clamp
from bmjax.sampling.annealing import anneal
from bmjax.sampling.mean_field import mean_field_means

ARCHITECTURES = ("restricted", "semi_restricted", "completion", "deep")
SETTLING_CYCLES = MEAN_FIELD_ITERATIONS = 50  # For hidden units that are linked to each other.
CELLS_AT_ONCE = 2**22  # Sparse rows are made dense in chunks of this size.
ROUNDING = 1e-6  # A probability may lie so far outside 0 to 1: a few steps of float32.


class BoltzmannMachine(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Learns rows of zeros and ones, of probabilities, or of real values. NaN is unknown.

    X may be a SciPy sparse matrix.

    Args:
        n_components: The hidden units, or for "deep" a list of layers.
        architecture: "restricted", "semi_restricted", "completion", "deep", or any `Machine` to
            start from.
        steps: The gradient steps of `fit`. It and `batch_size` are those of `bmjax.fit`.
        binarize: Values above this are 1 and the others 0. By default values from 0 to 1 are
            probabilities, as `BernoulliRBM` takes them, and any others are refused.
        visible: "binary", or "gaussian" for real values, which are not binarized.
        random_state: As in scikit-learn.

    Attributes:
        machine_: What was learned.
    """

    # An older pickle lacks these attributes.
    visible = "binary"
    _stream: FitState | None = None  # The optimiser and the chains of `partial_fit`.
    machine_: Machine

    def __init__(
        self,
        n_components: int | list[int] = 16,
        *,
        architecture: str | Machine = "restricted",
        steps: int = 2000,
        batch_size: int | None = 256,
        binarize: float | None = None,
        visible: str = "binary",
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.architecture = architecture
        self.steps = steps
        self.batch_size = batch_size
        self.binarize = binarize
        self.visible = visible
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        rows, is_new = self._rows(X, reset=True), not isinstance(self.architecture, Machine)
        start, key = self._reset()
        self.machine_ = fit(
            key, start, rows, steps=self.steps, batch_size=self.batch_size, match_biases=is_new
        ).machine
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Make one pass over these rows, going on from any earlier `fit` or `partial_fit`."""
        is_fitted = hasattr(self, "machine_")
        rows = self._rows(X, reset=not is_fitted)
        start, key = (self.machine_, jax.random.key(self._seed)) if is_fitted else self._reset()
        self.machine_, self._stream = learn_batch(key, self._stream or start, rows, self.batch_size)
        return self

    def _reset(self) -> tuple[Machine, Array]:
        """Forget what was learned. Gives the machine to start from, and a key to learn with."""
        self._seed = int(check_random_state(self.random_state).randint(2**31))
        self._drawing, self._stream = np.random.default_rng(self._seed), None
        start_key, key = jax.random.split(jax.random.key(self._seed))
        start = self._start(start_key)
        self._n_features_out = start.layout.count("hidden")
        return start, key

    def transform(self, X: Any) -> np.ndarray:
        """Each hidden unit's chance of being on: exact, or by mean field for linked free units."""
        clamp = self._clamp(X)
        means = mean_field_means(self.machine_.without_metadata(), clamp, MEAN_FIELD_ITERATIONS)
        return np.array(means, float)[:, self.n_features_in_ :]

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log-likelihood, where `BernoulliRBM` gives a pseudolikelihood."""
        check_is_fitted(self)
        evaluation = evaluate(jax.random.key(self._seed), self.machine_, self._rows(X))
        for warning in evaluation.warnings:
            warnings.warn(warning, RuntimeWarning, stacklevel=2)
        return evaluation.of_rows

    def score(self, X: Any, y: Any = None) -> float:
        return float(self.score_samples(X).mean())

    def gibbs(self, v: Any) -> np.ndarray:
        """Draw the hidden units given the rows `v`, and then the visible ones anew."""
        clamp = self._clamp(v if np.ndim(v) != 1 else [v])
        machine = self.machine_.without_metadata()
        first, second = jax.random.split(jax.random.key(self._drawing.integers(2**31)))
        settling = schedules.settling(machine, SETTLING_CYCLES)
        if clamp.is_real:  # probabilities become states
            on = self._drawing.random(clamp.shape) < clamp.values
            clamp = ClampArray(np.where(machine.layout.is_real, clamp.values, on), clamp.mask)
        states = anneal(first, machine, settling, known=clamp).states
        inputs = Clamp(states, np.arange(states.shape[1]) < machine.layout.count("input"))
        states = anneal(second, machine, [1.0], known=inputs, initial=states).states
        rows = scales.unstandardize(self.machine_.layout, np.asarray(states))
        rows = rows[:, : self.n_features_in_].reshape(np.shape(v))
        return rows.astype(bool if machine.layout.is_discrete else float)

    def _start(self, key: Array) -> Machine:
        if isinstance(self.architecture, Machine):
            return self.architecture
        if self.architecture not in ARCHITECTURES:
            raise ValueError(
                f"architecture must be a Machine or one of {ARCHITECTURES}; got"
                f" {self.architecture!r}"
            )
        hidden = np.ravel(self.n_components) if self.architecture == "deep" else self.n_components
        kind = "gaussian" if self.visible == "gaussian" else "discrete"
        units = Group("visible", self.n_features_in_, kind=kind)
        return getattr(architectures, self.architecture)(key, units, hidden)

    def _rows(self, X: Any, reset: bool = False) -> Clamp:
        """X as checked rows, binarized if that was asked for, with NaN as unknown."""
        X = validate_data(self, X, reset=reset, accept_sparse="csr", ensure_all_finite="allow-nan")
        if self.visible not in ("binary", "gaussian"):
            raise ValueError(f"visible must be 'binary' or 'gaussian'; got {self.visible!r}")
        chunks = gen_batches(X.shape[0], max(1, CELLS_AT_ONCE // X.shape[1]))
        parts = [self._dense_rows(X[chunk], chunk.start) for chunk in chunks]
        return Clamp(*map(np.concatenate, zip(*parts, strict=True)))

    def _dense_rows(self, X: Any, first_row: int) -> Clamp:
        """Some of the rows, which may be sparse. Zeros and ones take a byte each."""
        X = X.toarray() if hasattr(X, "toarray") else X
        real: Any = self.visible == "gaussian"
        if isinstance(self.architecture, Machine):
            real = np.resize(self.architecture.layout.is_real, X.shape[1])
        values = X if self.binarize is None else np.where(real, X, self.binarize < X)
        if values.dtype.kind == "f":  # MinMaxScaler may pass 1 by a rounding error.
            nearest = values.clip(0, 1)
            is_rounding = np.logical_not(real) & (abs(values - nearest) < ROUNDING)
            values = np.where(is_rounding, nearest, values)
        if (is_outside := np.logical_not(real) & ((values < 0) | (values > 1))).any():
            row, column = checks.first_index(is_outside)
            raise ValueError(
                f"X has {X[row, column]:g} in row {first_row + row}, column {column}, and binary"
                " units take values from 0 to 1: set visible='gaussian' for real values, binarize="
                " for a threshold, or scale X with MinMaxScaler(clip=True)"
            )
        are_bits = ((values == 0) | (values == 1) | (X != X)).all()
        return Clamp((values == 1).astype(np.int8) if are_bits else values, X == X)

    def _clamp(self, X: Any) -> ClampArray:
        check_is_fitted(self)
        return clamped_phase(self.machine_.layout, data_clamp(self.machine_.layout, self._rows(X)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
