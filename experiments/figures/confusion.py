"""The confusion matrix of an input-output run."""

from pathlib import Path

import numpy as np

from .style import figure, name_ticks

MAX_NUMBERED_CLASSES = 12  # With more, the counts are too small to read.


def draw(folder: Path, arrays: dict[str, np.ndarray]) -> None:
    """Each square is shaded by its share of a true class, and shows its count."""
    if "confusion" not in arrays:
        return
    counts, names = arrays["confusion"], arrays["confusion_classes"]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    with figure(folder, "confusion", 3.0) as (drawing, numbers):
        axes = drawing.subplots()
        picture = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        drawing.colorbar(picture, label="Share of the true class", shrink=0.6)
        for axis in (axes.xaxis, axes.yaxis):
            name_ticks(axis, names.tolist())
        for row, column in np.argwhere(counts) if len(names) <= MAX_NUMBERED_CLASSES else ():
            colour = "white" if shares[row, column] > 0.6 else "black"
            style: dict = {"ha": "center", "va": "center", "size": min(8, 55 / len(names))}
            axes.text(column, row, counts[row, column], color=colour, **style)
        title = f"Accuracy {counts.trace() / counts.sum():.1%} of {counts.sum():,} rows"
        axes.set_title(title, loc="right")
        axes.set(xlabel="Predicted class", ylabel="True class")
        axes.spines[:].set_visible(True)
        numbers.add({"true": names[:, None], "predicted": names, "rows": counts})
