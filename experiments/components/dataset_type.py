"""The value that a `dataset` component returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bmjax.families.trimming import Trimmed
from bmjax.tables.encoding import Encoding


@dataclass(frozen=True)
class Dataset:
    """Rows of bits, probabilities or real values, with NaN or a mask where a cell is missing.

    Attributes:
        inputs: For an input-output machine, how many of the first columns are its inputs.
        image: The (height, width) of a row, if it is a picture.
        columns: The columns' names, which are saved with the model.
        categories: How many adjacent one-hot columns each unit takes; 1 for a binary one.
        encoding: How a table became these rows. It is saved with the model.
        report: Lines to print when a run starts.
        exhaustive: Whether the training rows are the whole distribution, rather than a sample.
        encoded_as: For a table: gives the same dataset in the encoding of a saved model.
        gaussian: The positions in a row of the values that are Gaussian units.
        weights: How many rows each training row counts for, or a function that works that out.
        distances: (columns, columns) in Å, with NaN where unknown, to judge couplings by.
        unseen_rows: By split, how many rows were left out for a value that training never saw.
        with_released_bins: For a table: gives it in the bins of a run from before 0.2.0.
        family: For an alignment: the part of it that these rows are.
        split_rows: From the rows' weights, the numbers of the rows to train and to validate on.
        true_log_likelihood: That of the test rows under the distribution that made them.
    """

    train: np.ndarray
    valid: np.ndarray | None = None
    test: np.ndarray | None = None
    inputs: int | None = None
    image: tuple[int, int] | None = None
    columns: list[str] | None = None
    categories: tuple[int, ...] = ()
    encoding: Encoding | None = None
    report: Sequence[str] = ()
    exhaustive: bool = False
    encoded_as: Callable[[Encoding], "Dataset"] | None = None
    gaussian: Sequence[int] = ()
    weights: np.ndarray | Callable[[], np.ndarray] | None = None
    distances: np.ndarray | None = None
    unseen_rows: dict[str, int] = field(default_factory=dict)
    with_released_bins: Callable[[], "Dataset"] | None = None
    family: Trimmed | None = None
    split_rows: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]] | None = None
    true_log_likelihood: float | None = None

    @property
    def width(self) -> int:
        return np.shape(self.train)[-1]

    @property
    def splits(self) -> dict[str, np.ndarray]:
        named = {"train": self.train, "valid": self.valid, "test": self.test}
        return {name: rows for name, rows in named.items() if rows is not None}

    @property
    def row_weights(self) -> np.ndarray | None:
        return self.weights() if callable(self.weights) else self.weights

    def with_validation(self) -> "Dataset":
        """A tenth of the training rows, by default random ones, become the validation split."""
        if len(self.train) < 10:
            raise ValueError(
                "with under 10 training rows, give dataset.valid to choose settings on"
            )
        is_held_out = np.random.default_rng(0).permutation(len(self.train)) % 10 == 0
        train, valid = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
        weights = None if self.weights is None else np.asarray(self.row_weights)
        if self.split_rows and weights is not None:
            train, valid = self.split_rows(weights)
        return replace(
            self,
            train=self.train[train],
            valid=self.train[valid],
            exhaustive=False,
            weights=None if weights is None else weights[train],
            family=self.family and self.family.with_rows(train),
        )
