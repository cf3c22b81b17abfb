"""The `dataset` group. A component takes its keys and returns a `Dataset`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

from bmjax import datasets
from bmjax.internal import Encoding, Options, description, matching, reading

from ..messages import warn

SPLITS = ("train", "valid", "test")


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
        exhaustive: Whether the training rows are the whole distribution, and no sample of it.
        encoded_as: For a table: gives the same dataset in the encoding of a saved model.
        gaussian: The positions in a row of the values that are Gaussian units.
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
        return replace(self, train=self.train[~held], valid=self.train[held], exhaustive=False)


def bars_and_stripes(side: int, inputs: PositiveInt | None) -> Dataset:
    return Dataset(
        datasets.bars_and_stripes(side), inputs=inputs, image=(side, side), exhaustive=True
    )


def parity(bits: int, inputs: PositiveInt | None) -> Dataset:
    return Dataset(datasets.parity(bits), inputs=inputs, exhaustive=True)


def encoder(size: int) -> Dataset:
    return Dataset(datasets.encoder(size), image=(2, size), exhaustive=True)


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


def digits(
    inputs: PositiveInt | None, pixels: Literal["binary", "grey", "gaussian"] = "binary"
) -> Dataset:
    """Of every six digits, the first is for testing and the second for validation.

    Gaussian pixels get uniform noise of one grey level, or their density would have no bound.
    """
    rows = datasets.digits(grey=pixels != "binary")
    turn, real = np.arange(len(rows)) % 6, range(64 * (pixels == "gaussian"))
    if real:
        rows = (16 * rows + np.random.default_rng(0).random(rows.shape)) / 17
    return Dataset(rows[turn > 1], rows[turn == 1], rows[turn == 0], inputs, (8, 8), gaussian=real)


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
    inputs: PositiveInt | list[str] | str | None,
    categories: tuple[PositiveInt, ...] | None,
    types: dict[str, str] | None = None,
    bins: Annotated[int, Field(ge=2, le=128)] = 8,
    separator: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    missing: tuple[str, ...] | None = None,
    sheet: str | None = None,
    shape: tuple[PositiveInt, PositiveInt] | None = None,
    numbers: Literal["bins", "gaussian"] = "bins",
) -> Dataset:
    """Zeros and ones are taken as they are. Any other table is encoded."""
    options = Options(separator, encoding, decimal, header, missing, sheet)
    table = reading.read(train, options, limited=False)
    count = inputs if isinstance(inputs, int) else None
    plain = not types and inputs == count
    if categories and not plain:
        raise ValueError("with dataset.categories, the inputs are a count and there are no types")
    if categories or (plain and matching.is_binary(table, count or 0)):
        advice = "; if that is meant, give its type in dataset.types"
        found = matching.identity(table, count or 0, advice)
    else:
        names = table.labels[:inputs] if isinstance(inputs, int) else inputs or []
        found = matching.encoded(
            table, options, types or {}, [names] if isinstance(names, str) else names, bins
        )
    if numbers == "gaussian" and not (found := found.with_gaussians()).gaussian:
        raise ValueError(f"dataset.numbers is gaussian, but {table.path} has no column of numbers")
    if not found.units:
        raise ValueError(f"no column of {table.path} can be learned: give dataset.types")

    def encoded(found: Encoding, cells: Any = None) -> Dataset:
        def rows(path: str) -> np.ndarray:
            return found.rows(matching.read(path, found, options, warn)[1])

        first = rows(train) if cells is None else found.rows(cells)
        held_out = (None if path is None else rows(path) for path in (valid, test))
        dataset = Dataset(first, *held_out, image=shape, encoded_as=encoded)  # type: ignore[arg-type, misc]
        dataset = replace(dataset, gaussian=[found.starts[number] for number in found.gaussian])
        if shape and (
            shape[0] * shape[1] != dataset.width or set(found.widths) != {1} or categories
        ):
            raise ValueError(
                f"dataset.shape is {shape[0]} × {shape[1]}, so {train} must have"
                f" {shape[0] * shape[1]} columns of zeros and ones; it has {found.width}"
                + " with other values"
                * (set(found.widths) != {1})
            )
        if found.is_identity:
            return replace(dataset, inputs=count, columns=found.names, categories=categories or ())
        inputs = sum(found.widths[: found.inputs]) or None
        return replace(dataset, inputs=inputs, categories=found.widths, encoding=found)

    report = (
        () if found.is_identity else description.how_read(table, dict(enumerate(found.columns)))
    )
    return replace(encoded(found, table.cells), report=report)
