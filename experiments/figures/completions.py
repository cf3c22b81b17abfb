"""Rows with a part erased, beside what the machine made of them."""

from pathlib import Path

import matplotlib as mpl
import numpy as np

from .style import COLOURS, figure, tiles

STAGES = {"given": "Given", "answer": "Annealed", "probabilities": "P(on)", "truth": "Original"}
PICTURES, ROWS = 10, 24
SHADES = mpl.colormaps["gray_r"].with_extremes(bad=COLOURS[5])


def draw(folder: Path, arrays: dict[str, np.ndarray], image: list[int] | None) -> None:
    count = len(arrays["truth"])
    chosen = np.unique(np.linspace(0, count - 1, PICTURES if image else ROWS).astype(int))
    stages = {s: np.where(arrays[s] < 0, np.nan, arrays[s])[chosen] for s in STAGES}
    with figure(folder, "completions", 1.45 if image else 2.2) as (drawing, numbers):
        if image:
            axes = drawing.subplots()
            tiles(axes, list(stages.values()), image, cmap=SHADES, vmin=0, vmax=1)
            axes.set_yticks(range(len(STAGES)), STAGES.values())
            axes.tick_params(length=0)
        else:
            panels = drawing.subplots(1, len(stages))
            for axes, (stage, rows) in zip(panels, stages.items(), strict=True):
                axes.imshow(rows, cmap=SHADES, vmin=0, vmax=1, aspect="auto")
                axes.set(title=STAGES[stage], xlabel="Columns", xticks=[], yticks=[])
                axes.spines[:].set(visible=True, color="0.7", linewidth=0.4)
            panels[0].set_ylabel("Rows")
        cells = np.arange(arrays["truth"].shape[1])
        numbers.add({"row": chosen[:, None], "column": cells} | stages)
