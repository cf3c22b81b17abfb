"""How well `bmjax complete` predicts a table's held-out cells."""

import numpy as np

from bmjax.tables import description
from bmjax.tables.imputer import recipe


def held_out(learned: recipe.Learned, count: int) -> list[str]:
    """The report's lines: the chosen settings, and each column's score. There are `count` rows."""
    if not learned.records:
        return ["there are too few known cells to measure the accuracy"]
    rows, categorical = [("column", "held out", "bmjax", "baseline", "")], []
    for number, record in learned.records.items():
        column = learned.encoding.columns[number]
        if column.kind == "number":
            scores = f"{record.score:.4g}", f"{record.baseline:.4g}", "mean error; the median's"
        else:
            scores = f"{record.score:.1%}", f"{record.baseline:.1%}", ""
            categorical.append(record)
        rows.append((column.name, str(record.cells), *scores))
    if categorical:
        cells, *accuracies = np.transpose(categorical)
        accuracy, baseline = np.average(accuracies, axis=1, weights=cells)
        scores = f"{accuracy:.1%}", f"{baseline:.1%}", ""
        rows.append(("all but numbers", f"{cells.sum():.0f}", *scores))
    subset = f"learned from {recipe.MAX_ROWS:,} random rows of the {count:,}"
    return [
        f"chose {learned.settings.hidden} hidden units and weights of about"
        f" {learned.settings.spread:g}",
        *([subset] if count > recipe.MAX_ROWS else []),
        "accuracy on held-out cells, beside that of the most common value:",
        *description.align_columns(rows),
    ]
