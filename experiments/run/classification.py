"""An input-output run's accuracy, and its `confusion.csv`."""

import csv
import io
from pathlib import Path
from typing import Any

import jax
import numpy as np

from bmjax import Machine, architectures
from bmjax.io import atomic
from bmjax.learning.final_classification import classify
from bmjax.tables.cells.labels import escape_formula

from ..reports.progress import phase
from .assembly import Assembly

MAX_CLASSES = 128  # Outputs that take more patterns than this get an accuracy, and no matrix.


def write(
    folder: Path, assembly: Assembly, machine: Machine
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Score the last split. Return the summary's entries, and the arrays for the figure."""
    layout, (split, rows) = assembly.layout, list(assembly.rows.items())[-1]
    if not layout.count("input") or layout.continuous:
        return {}, {}
    widths = _cell_widths(assembly)
    with phase(f"classifying the {split} rows"):
        answers = classify(jax.random.key(assembly.config.seed), machine, rows, widths)
    if answers is None:
        return {}, {}
    entries = {
        f"{split}_accuracy": answers.accuracy,
        f"{split}_accuracy_baseline": answers.baseline,
        f"{split}_accuracy_rows": len(answers.truth),
    }
    if (confusion := answers.confusion(MAX_CLASSES)) is None:
        return entries, {}
    classes, counts = confusion
    value_names = _value_names(assembly, widths)
    names = [" ".join(map(list.__getitem__, value_names, cells)) for cells in classes.tolist()]
    text, labels = io.StringIO(), list(map(escape_formula, names))
    lines = ([label, *row] for label, row in zip(labels, counts.tolist(), strict=True))
    csv.writer(text, lineterminator="\n").writerows([["true \\ predicted", *labels], *lines])
    atomic.write_text(folder / "confusion.csv", text.getvalue())
    return entries, {"confusion": counts, "confusion_classes": np.array(names)}


def report_lines(summary: dict[str, Any], prefix: str) -> list[str]:
    return [
        f"{prefix}{split} accuracy: {summary[name]:.1%} of {summary[f'{name}_rows']:,.0f} rows,"
        f" against {summary[f'{name}_baseline']:.1%} for the most common class"
        for split in ("train", "valid", "test")
        if (name := f"{split}_accuracy") in summary
    ]


def _cell_widths(assembly: Assembly) -> tuple[int, ...]:
    """The output units' widths. Plain binary outputs that are one-hot in the data are one cell."""
    layout = assembly.layout
    widths = sum((layout.group(name).widths for name in layout.names("visible")), ())
    outputs = assembly.rows["train"][:, layout.count("input") :]
    if assembly.dataset.encoding or max(widths) > 1 or not np.isin(outputs.values, (0, 1)).all():
        return widths
    return architectures.find_codes(outputs)


def _value_names(assembly: Assembly, widths: tuple[int, ...]) -> list[list[str]]:
    """For each output cell, the names of its values."""
    encoding, names = assembly.dataset.encoding, assembly.dataset.columns
    if encoding:
        return [
            ["≈" * (column.kind == "number") + column.values[k] for k in column.typical()]
            for column in (encoding.columns[n] for n in encoding.units[encoding.inputs :])
        ]
    starts = assembly.layout.count("input") + np.cumsum(widths) - widths
    return [
        list(names[start : start + width])
        if names and width > 1
        else [str(value) for value in range(max(width, 2))]
        for start, width in zip(starts, widths, strict=True)
    ]
