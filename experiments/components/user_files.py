"""Datasets from a user's tables and alignments."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bmjax import families
from bmjax.data_rows import read_rows
from bmjax.families import alignments, structures, trimming, weighting
from bmjax.families.alignments import Alignment
from bmjax.tables import description, matching
from bmjax.tables.cells import numerals
from bmjax.tables.encoding import Encoding
from bmjax.tables.formats import reading
from bmjax.tables.formats.reading import Options, Table

from ..messages import warn
from ..reports.progress import phase
from .dataset_type import Dataset

Paths = tuple[str, str | None, str | None]  # The training, validation and test files.


class FamilyKeys(NamedTuple):
    """The keys of `dataset=file` that say how an alignment is weighted, trimmed and split."""

    weights: str | None
    identity: float | None
    reference: str | None
    max_gaps: float | None
    hold_out: str


def table(
    paths: Paths,
    options: Options,
    inputs: int | list[str] | str | None,
    categories: tuple[int, ...] | None,
    types: dict[str, str] | None,
    bins: int,
    shape: tuple[int, int] | None,
    numbers: str,
    weights: str | None,
) -> Dataset:
    """The dataset of a table. The arguments are the keys of `dataset=file`."""
    source, row_weights = reading.read(paths[0], options, limited=False), None
    if weights and not Path(weights).is_file():
        row_weights = _weight_column(source, matching.position(source.labels, weights))
        types = (types or {}) | {weights: "keep"}
    elif weights:
        row_weights = _read_weights(weights, len(source.rows))
    input_count = inputs if isinstance(inputs, int) else None
    is_plain = not types and inputs == input_count
    if categories and not is_plain:
        raise ValueError("with dataset.categories, the inputs are a count and there are no types")
    if categories or (is_plain and matching.is_binary(source, input_count or 0)):
        advice = "; if that is meant, give its type in dataset.types"
        encoding = matching.identity(source, input_count or 0, advice)
    else:
        names = source.labels[:inputs] if isinstance(inputs, int) else inputs or []
        encoding = matching.infer_encoding(
            source, options, types or {}, [names] if isinstance(names, str) else names, bins
        )
    if numbers == "gaussian" and not (encoding := encoding.with_gaussians()).gaussian:
        raise ValueError(f"dataset.numbers is gaussian, but {source.path} has no column of numbers")
    if not encoding.units:
        raise ValueError(f"no column of {source.path} can be learned: give dataset.types")
    is_binary = set(encoding.widths) == {1}
    if shape and (shape[0] * shape[1] != sum(encoding.widths) or not is_binary or categories):
        detail = "" if is_binary else " with other values"
        raise ValueError(
            f"dataset.shape is {shape[0]} × {shape[1]}, so {source.path} must have"
            f" {shape[0] * shape[1]} columns of zeros and ones; it has {encoding.width}{detail}"
        )
    columns = dict(enumerate(encoding.columns))
    report = () if encoding.is_identity else description.describe_table(source, columns)
    dataset = Dataset(
        encoding.rows(source.cells),
        inputs=input_count,
        image=shape,
        categories=categories or (),
        weights=row_weights,
    )

    def with_released_bins() -> Dataset:
        from bmjax import migrations

        cells = reading.read(paths[0], options).cells
        released = migrations.with_released_bins(encoding, cells, bins)
        return replace(_with_encoding(dataset, paths, options, released), report=report)

    return replace(
        _with_encoding(dataset, paths, options, encoding, reread_train=False),
        report=report,
        with_released_bins=None if encoding.is_identity else with_released_bins,
    )


def family(
    paths: Paths,
    options: Options,
    alignment: Alignment,
    keys: FamilyKeys,
    encoding: Encoding | None = None,
) -> Dataset:
    """The dataset of an alignment. With a model's `encoding`, it has that model's columns."""
    columns = alignments.model_columns(alignment, encoding) if encoding else None
    trimmed = trimming.trim(alignment, keys.reference, keys.max_gaps, columns, source=paths[0])
    count, alphabet = len(alignment.names), alignment.alphabet
    kinds = (name for name, symbols in alignments.ALPHABETS.items() if symbols == alphabet)
    size = f"{count:,} sequences of {alignment.width:,} columns of {next(kinds, 'symbols')}"
    notes = [f"  {note}" for note in (*alignment.notes, *trimmed.notes)]

    @cache
    def weigh() -> np.ndarray:
        """This is slow, so it waits until the machine is known to fit in memory."""
        assert keys.identity
        with phase("weighting the sequences") as bar:
            return families.sequence_weights(trimmed.alignment, keys.identity, progress=bar.update)

    def encoded_as(encoding: Encoding) -> Dataset:
        for_model = alignments.read_for_model(paths[0], encoding, lambda note: None)
        return family(paths, options, for_model, keys, encoding)

    weights: Any = weigh if keys.identity else None
    if keys.weights:
        weights = _read_weights(keys.weights, count)[trimmed.sequences]
    dataset = Dataset(trimmed.alignment.rows, weights=weights, family=trimmed)
    if keys.hold_out == "clusters" and keys.identity:
        split = partial(weighting.hold_out_clusters, trimmed.alignment, identity=keys.identity)
        dataset = replace(dataset, split_rows=split)
    encoding = encoding or trimmed.encoding
    dataset = _with_encoding(dataset, paths, options, encoding, reread_train=False)
    report = [f"read {paths[0]}: {size}, {alphabet}", *notes]
    return replace(dataset, report=report, encoded_as=encoded_as)


def with_structure(dataset: Dataset, path: str | None, alignment: Any) -> Dataset:
    if path is None:
        return dataset
    width = dataset.encoding.width if dataset.encoding else len(dataset.categories) or dataset.width
    contacts = structures.read(path, width, alignment)
    return replace(dataset, distances=contacts.matrix, report=[*dataset.report, contacts.note])


def _with_encoding(
    dataset: Dataset, paths: Paths, options: Options, encoding: Encoding, reread_train: bool = True
) -> Dataset:
    """`dataset` with its splits read in `encoding`. The training rows may be in it already."""
    held_out = {
        split: read_rows(path, encoding, options, warn)
        for split, path in zip(("valid", "test"), paths[1:], strict=True)
        if path is not None
    }
    dataset = replace(
        dataset,
        train=read_rows(paths[0], encoding, options, warn).rows if reread_train else dataset.train,
        valid=held_out["valid"].possible_rows() if "valid" in held_out else None,
        test=held_out["test"].possible_rows() if "test" in held_out else None,
        unseen_rows={split: int((rows.unseen_cells > 0).sum()) for split, rows in held_out.items()},
        encoded_as=partial(_with_encoding, dataset, paths, options),
        gaussian=[encoding.starts[column] for column in encoding.gaussian],
    )
    if encoding.is_identity:
        return replace(dataset, columns=encoding.names)
    inputs = sum(encoding.widths[: encoding.inputs]) or None
    return replace(dataset, inputs=inputs, categories=encoding.widths, encoding=encoding)


def _read_weights(path: str, count: int) -> np.ndarray:
    weights = _weight_column(source := reading.read(path), len(source.cells) - 1)
    if len(weights) != count:
        raise ValueError(f"{path} has {len(weights):,} weights for {count:,} training rows")
    return weights


def _weight_column(source: Table, column: int) -> np.ndarray:
    cells = source.cells[column]
    numbers: Sequence = [numerals.value(word, cells.decimal) for word in cells.words]
    weights = np.array([*numbers, None], float)[cells.of_rows]
    if (is_invalid := ~(weights >= 0)).any():
        raise ValueError(
            f"{source.where(is_invalid.argmax(), column)}: a weight must be a number, 0 or more"
        )
    return weights
