"""The `dataset` group. A component takes its keys and returns a `Dataset`."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveInt

from bmjax import datasets
from bmjax.families import alignments, formats
from bmjax.io import files
from bmjax.tables.formats.reading import Options

from . import user_files
from .dataset_type import Dataset as Dataset

SPLITS = ("train", "valid", "test")


def bars_and_stripes(side: int, inputs: PositiveInt | None) -> Dataset:
    return Dataset(
        datasets.bars_and_stripes(side), inputs=inputs, image=(side, side), exhaustive=True
    )


def noisy_bars(side: int, noise: float, rows: PositiveInt, inputs: PositiveInt | None) -> Dataset:
    source = datasets.NoisyCopies(datasets.bars_and_stripes(side), noise)
    return replace(_draw_splits(source, rows, inputs), image=(side, side))


def clusters(
    patterns: PositiveInt,
    bits: PositiveInt,
    noise: float,
    rows: PositiveInt,
    inputs: PositiveInt | None,
) -> Dataset:
    """Noisy copies of random patterns, whose shares are as 1 to 2 to 3 and so on."""
    centres = np.random.default_rng(len(SPLITS)).integers(2, size=(patterns, bits))
    source = datasets.NoisyCopies(centres, noise, weights=1 + np.arange(patterns))
    return _draw_splits(source, rows, inputs)


def _draw_splits(source: datasets.NoisyCopies, rows: int, inputs: int | None) -> Dataset:
    """Each split has so many `rows`. The source does not say how likely they are given inputs."""
    train, valid, test = (source.rows(rows, seed) for seed in range(len(SPLITS)))
    truth = None if inputs else source.log_likelihood(test)
    return Dataset(train, valid, test, inputs, true_log_likelihood=truth)


def parity(bits: int, inputs: PositiveInt | None) -> Dataset:
    return Dataset(datasets.parity(bits), inputs=inputs, exhaustive=True)


def encoder(size: int) -> Dataset:
    return Dataset(datasets.encoder(size), image=(2, size), exhaustive=True)


def shifter(bits: int, inputs: PositiveInt | None) -> Dataset:
    """A fifth of the strings, with their shifts, are for testing and a tenth for validation.

    Those two splits leave out the strings that look the same under two of the shifts.
    """
    rows = datasets.shifter(bits).reshape(-1, 3, 2 * bits + 3)
    fold = np.random.default_rng(0).permutation(len(rows)) % 10
    is_unambiguous = np.array([len(np.unique(shifts[:, :-3], axis=0)) == 3 for shifts in rows])
    masks = fold > 2, (fold == 2) & is_unambiguous, (fold < 2) & is_unambiguous
    train, valid, test = (rows[mask].reshape(-1, 2 * bits + 3) for mask in masks)
    return Dataset(train, valid, test, inputs)


def digits(
    inputs: PositiveInt | None, pixels: Literal["binary", "grey", "gaussian"] = "binary"
) -> Dataset:
    """Of every six digits, the first is for testing and the second for validation.

    Gaussian pixels get uniform noise of one grey level, or their density would have no bound.
    """
    rows = datasets.digits(grey=pixels != "binary")
    fold, gaussian = np.arange(len(rows)) % 6, range(64 if pixels == "gaussian" else 0)
    if gaussian:
        rows = (16 * rows + np.random.default_rng(0).random(rows.shape)) / 17
    train, valid, test = rows[fold > 1], rows[fold == 1], rows[fold == 0]
    return Dataset(train, valid, test, inputs, (8, 8), gaussian=gaussian)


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
    weights: str | None = None,
    alphabet: str | None = None,
    identity: Annotated[float, Field(gt=0, le=1)] | None = 0.8,
    structure: str | None = None,
    reference: str | None = None,
    max_gaps: Annotated[float, Field(ge=0, le=1)] | None = None,
    hold_out: Literal["rows", "clusters"] = "rows",
) -> Dataset:
    """An alignment or a table. Zeros and ones are taken as they are, and others are encoded."""
    options = Options(separator, encoding, decimal, header, missing, sheet)
    paths = train, valid, test
    if files.suffix(train) == ".mat":
        raise ValueError(f"{train} is read by dataset=mat, with dataset.unit_axis")
    if not formats.is_alignment(train):
        if reference:
            raise ValueError(f"dataset.reference names a sequence, and {train} is no alignment")
        dataset = user_files.table(
            paths, options, inputs, categories, types, bins, shape, numbers, weights
        )
        return user_files.with_structure(dataset, structure, None)
    if inputs or categories or types or shape or numbers != "bins":
        raise ValueError(
            f"{train} is an alignment, and takes none of the keys for a table's columns"
        )
    alignment = alignments.read(train, alphabet)
    keys = user_files.FamilyKeys(weights, identity, reference, max_gaps, hold_out)
    dataset = user_files.family(paths, options, alignment, keys)
    return user_files.with_structure(dataset, structure, alignment)
