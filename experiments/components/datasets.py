"""The `dataset` group. A component takes its keys and returns a `Dataset`."""

from dataclasses import dataclass, replace

import numpy as np
from pydantic import PositiveInt

from bmjax import binary_tables, datasets
from bmjax.clamping import FREE
from bmjax.public_data import SPLITS


@dataclass(frozen=True)
class Dataset:
    """Rows of zeros and ones, with NaN or a mask where a cell is missing.

    Attributes:
        inputs: For an input-output machine, how many of the first columns are its inputs.
        image: The (height, width) of a row, if it is a picture.
        columns: The columns' names, which are saved with the model.
        categories: How many adjacent one-hot columns each unit takes; 1 for a binary one.
    """

    train: np.ndarray
    valid: np.ndarray | None = None
    test: np.ndarray | None = None
    inputs: int | None = None
    image: tuple[int, int] | None = None
    columns: list[str] | None = None
    categories: tuple[int, ...] = ()

    @property
    def width(self) -> int:
        return np.shape(self.train)[-1]

    @property
    def splits(self) -> dict[str, np.ndarray]:
        named = {"train": self.train, "valid": self.valid, "test": self.test}
        return {name: rows for name, rows in named.items() if rows is not None}

    def with_validation(self) -> "Dataset":
        """A tenth of the training rows, picked at random, become the validation split."""
        if len(self.train) < 10:
            raise ValueError(
                "with under 10 training rows, give dataset.valid to choose settings on"
            )
        held = np.random.default_rng(0).permutation(len(self.train)) % 10 == 0
        return replace(self, train=self.train[~held], valid=self.train[held])


def bars_and_stripes(side: int, inputs: PositiveInt | None) -> Dataset:
    return Dataset(datasets.bars_and_stripes(side), inputs=inputs, image=(side, side))


def parity(bits: int, inputs: PositiveInt | None) -> Dataset:
    return Dataset(datasets.parity(bits), inputs=inputs)


def encoder(size: int) -> Dataset:
    return Dataset(datasets.encoder(size), image=(2, size))


def shifter(bits: int, inputs: PositiveInt | None) -> Dataset:
    """A fifth of the strings, with their shifts, are for testing and a tenth for validation.

    Those two splits leave out the strings that look the same under two of the shifts.
    """
    rows = datasets.shifter(bits).reshape(-1, 3, 2 * bits + 3)
    turn = np.random.default_rng(0).permutation(len(rows)) % 10
    clear = np.array([len(np.unique(three[:, :-3], axis=0)) == 3 for three in rows])
    chosen = turn > 2, (turn == 2) & clear, (turn < 2) & clear
    train, valid, test = (rows[each].reshape(-1, 2 * bits + 3) for each in chosen)
    return Dataset(train, valid, test, inputs)


def digits(inputs: PositiveInt | None) -> Dataset:
    """Of every six digits, the first is for testing and the second for validation."""
    rows = datasets.digits()
    turn = np.arange(len(rows)) % 6
    return Dataset(rows[turn > 1], rows[turn == 1], rows[turn == 0], inputs, (8, 8))


def density(name: str, inputs: PositiveInt | None) -> Dataset:
    train, valid, test = (datasets.density(name, split) for split in SPLITS)
    return Dataset(train, valid, test, inputs)


def mnist(pixels: str) -> Dataset:
    train, valid, test = (datasets.mnist(split, pixels) for split in SPLITS)
    return Dataset(train, valid, test, image=(28, 28))


def file(
    train: str,
    valid: str | None,
    test: str | None,
    inputs: PositiveInt | None,
    categories: tuple[PositiveInt, ...] | None,
) -> Dataset:
    first = binary_tables.read(train)
    width = first.cells.shape[1]

    def rows(table: binary_tables.Table) -> np.ndarray:
        if inputs and inputs < width:
            table.require_inputs(inputs)
        return np.ma.masked_equal(table.cells, FREE)

    valid_rows, test_rows = (
        None if path is None else rows(binary_tables.read(path, width, first.names))
        for path in (valid, test)
    )
    return Dataset(rows(first), valid_rows, test_rows, inputs, None, first.names, categories or ())
