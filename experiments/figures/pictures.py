"""Rows as pictures: the data, their completions, samples, and what hidden units respond to."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch, Rectangle

from bmjax import Machine, to_dense

from .style import COLOURS, SHADES, Numbers, figure, name_ticks

STAGES = {"given": "Given", "answer": "Annealed", "probabilities": "Mean", "truth": "Original"}
GREYS: dict[str, Any] = {"cmap": SHADES, "vmin": 0, "vmax": 1}
# No more than these fit in one column of a page.
COMPLETED_IMAGES, COMPLETED_ROWS, TILES_PER_LINE, MAX_TILES = 10, 24, 8, 48
LINE_INCHES = 0.42  # The height of a line of tiles.
TILE = 0.93  # A picture's side, as a share of the distance between two pictures.
Image = list[int]  # height and width


def draw_completions(
    folder: Path, arrays: dict[str, np.ndarray], image: Image | None, names: list[str] | None
) -> None:
    """Rows with a part erased, beside what the machine made of them."""
    indices = _evenly_spaced(len(arrays["truth"]), COMPLETED_IMAGES if image else COMPLETED_ROWS)
    stages = {stage: _with_nan(arrays[stage])[indices] for stage in STAGES}
    with figure(folder, "completions", 1.62 if image else 2.8) as (drawing, numbers):
        if image:
            axes = drawing.subplots()
            _draw_tiles(axes, list(stages.values()), image, **GREYS)
            axes.set_yticks(range(len(STAGES)), STAGES.values())
            axes.tick_params(length=0)
        else:
            panels = drawing.subplots(1, len(stages), sharey=True)
            for axes, (stage, rows) in zip(panels, stages.items(), strict=True):
                _draw_table(axes, rows, title=STAGES[stage], xlabel="Rows", yticks=[])
                axes.tick_params(length=0)
            if not (names and name_ticks(panels[0].yaxis, names)):
                panels[0].set_ylabel("Columns")
        erased = Patch(color=COLOURS[5], label="Erased or missing")
        drawing.legend(handles=[erased], loc="outside lower right", borderpad=0, handlelength=0.8)
        cells = np.arange(arrays["truth"].shape[1])
        numbers.add({"row": indices[:, None], "column": cells} | stages)


def draw_rows(
    folder: Path, name: str, rows: np.ndarray, image: Image | None, names: list[str] | None
) -> None:
    """The training rows that the run stored, or samples, which are always images."""
    rows = rows if name == "samples" else _with_nan(rows)
    if image:
        rows = rows[:MAX_TILES]
        height = LINE_INCHES * math.ceil(len(rows) / TILES_PER_LINE)
        with figure(folder, name, height) as (drawing, numbers):
            _draw_grid(drawing.subplots(), numbers, rows, np.arange(len(rows)), image, **GREYS)
        return
    with figure(folder, name, 2.8) as (drawing, numbers):
        axes = drawing.subplots()
        _draw_table(axes, rows, xlabel=f"{len(rows)} training rows")
        title = "Black is on, and blue is missing" if np.isnan(rows).any() else "Black is on"
        axes.set_title(title, loc="right")
        if not (names and name_ticks(axes.yaxis, names)):
            axes.set_ylabel("Column")
            axes.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        row, column = np.indices(rows.shape)
        numbers.add({"row": row, "column": column, "value": rows})


def draw_filters(folder: Path, machine: Machine, image: Image) -> None:
    """The weights from the pixels to hidden units, chosen evenly by the size of their weights."""
    layout, pixels = machine.layout, machine.layout.groups[0]
    hidden = [name for name in layout.names("hidden") if layout.linked(pixels.name, name)]
    if layout.terms or not hidden or pixels.size != layout.observed:
        return
    weights = to_dense(machine.without_metadata())[0]
    filters = np.asarray(weights)[layout.slices[hidden[0]], : pixels.size]
    units = np.argsort(-np.linalg.norm(filters, axis=1))[_evenly_spaced(len(filters), MAX_TILES)]
    limit = np.quantile(np.abs(filters[units]), 0.997) or 1
    height = 0.55 + LINE_INCHES * math.ceil(len(units) / TILES_PER_LINE)
    with figure(folder, "filters", height) as (drawing, numbers):
        style = {"cmap": "RdBu", "vmin": -limit, "vmax": limit}
        picture = _draw_grid(drawing.subplots(), numbers, filters[units], units, image, **style)
        options: dict = {"location": "bottom", "aspect": 40, "shrink": 0.7, "extend": "both"}
        drawing.colorbar(picture, ax=drawing.axes, label="Weight (nats)", **options)


def _with_nan(rows: np.ndarray) -> np.ndarray:
    return np.where(rows < 0, np.nan, rows) if rows.dtype.kind == "i" else rows


def _evenly_spaced(total: int, count: int) -> np.ndarray:
    return np.unique(np.linspace(0, total - 1, count).astype(int))


def _draw_table(axes: Axes, rows: np.ndarray, **labels: Any) -> None:
    axes.imshow(rows.T, aspect="auto", **GREYS)
    axes.set(xticks=[], **labels)
    axes.spines[:].set(visible=True, color="0.7", linewidth=0.4)


def _draw_grid(
    axes: Axes, numbers: Numbers, rows: np.ndarray, names: np.ndarray, image: Image, **style: Any
) -> Any:
    numbers.add({"number": names[:, None], "pixel": np.arange(rows.shape[1]), "value": rows})
    lines = np.split(rows, range(TILES_PER_LINE, len(rows), TILES_PER_LINE))
    return _draw_tiles(axes, lines, image, **style)


def _draw_tiles(axes: Axes, lines: list[np.ndarray], image: Image, **style: Any) -> Any:
    """Draw each row of each of the `lines` as a framed picture, and return the last picture."""
    for top, line in enumerate(lines):
        for left, row in enumerate(line):
            box = left - TILE / 2, left + TILE / 2, top + TILE / 2, top - TILE / 2
            picture = axes.imshow(row.reshape(image), extent=box, **style)
            axes.add_artist(Rectangle(box[::3], TILE, TILE, fill=False, color="0.7", lw=0.4))
    axes.set(xlim=(-0.5, len(lines[0]) - 0.5), ylim=(len(lines) - 0.5, -0.5), xticks=[], yticks=[])
    axes.set(aspect=image[0] / image[1], frame_on=False)
    return picture
