"""The `dataset` of a MATLAB file."""

import numpy as np

from bmjax.io import recordings

from .datasets import Dataset


def mat(train: str, array: str | None, unit_axis: int | None) -> Dataset:
    """A recording, split along its first axis that is not the units', such as a stimulus's repeats.

    Of every ten along that axis, two are for testing and one is for validation. An array with only
    two axes is first cut into a hundred stretches, since neighbouring time bins are correlated.
    """
    values = recordings.read(train, array, unit_axis)
    count, units = len(values), values.shape[-1]
    if count < 10:
        raise ValueError(f"{train} has {count} repeats or rows, and splitting them takes 10")
    stretches_per_row = 1 if values.ndim > 2 else min(1, 100 / count)
    fold = (np.arange(count) * stretches_per_row).astype(int) % 10
    splits = ~np.isin(fold, (2, 4, 7)), fold == 4, np.isin(fold, (2, 7))
    rows = [values[split].reshape(-1, units) for split in splits]
    counts = ", ".join(f"{split.sum():,}" for split in splits)
    report = f"read {train}: {units} units; the first other axis is split into {counts}"
    return Dataset(rows[0], rows[1], rows[2], report=[report])
