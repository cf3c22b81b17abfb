"""The weights, as a matrix of colours and as a Hinton diagram."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch

from bmjax import Machine, to_dense
from bmjax.internal import Layout

from .style import COLOURS, Numbers, figure

MOST_HINTON_UNITS = 100  # beyond it, the squares are too small to print
MOST_MATRIX_UNITS = 1024  # and the cells smaller than a dot


def draw_matrix(folder: Path, machine: Machine) -> None:
    if machine.layout.state_size > MOST_MATRIX_UNITS:
        return
    weights = np.asarray(to_dense(machine)[0])
    limit = np.abs(weights).max() or 1
    with figure(folder, "weights", 2.8) as (drawing, numbers):
        axes = drawing.subplots()
        picture = axes.imshow(weights, cmap="RdBu", vmin=-limit, vmax=limit)
        drawing.colorbar(picture, label="Weight (nats)", shrink=0.85)
        _mark_groups(axes, machine.layout)
        _add_weights(numbers, weights)


def draw_hinton(folder: Path, machine: Machine) -> None:
    if machine.layout.state_size > MOST_HINTON_UNITS:
        return
    weights, biases = map(np.asarray, to_dense(machine))
    values = weights + np.diag(biases)
    limit = np.abs(values).max() or 1
    rows, columns = np.nonzero(values)
    sides = 0.92 * np.sqrt(np.abs(values[rows, columns]) / limit)
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2
    squares = np.stack([columns, rows], axis=1)[:, None] + sides[:, None, None] * corners
    colours = np.where(values[rows, columns] > 0, *COLOURS[:2]).tolist()
    with figure(folder, "hinton", 3.65) as (drawing, numbers):
        axes = drawing.subplots()
        axes.add_collection(PolyCollection(list(squares), facecolors=colours, linewidths=0))
        edge = len(values) - 0.5
        axes.set(xlim=(-0.5, edge), ylim=(edge, -0.5), aspect="equal")
        _mark_groups(axes, machine.layout)
        drawing.legend(
            [Patch(color=colour) for colour in COLOURS[:2]],
            ["Positive", "Negative"],
            title=f"Area shows size, up to {limit:.3g} nats. Biases on the diagonal.",
            loc="outside lower center",
            ncols=2,
        )
        _add_weights(numbers, values)


def _mark_groups(axes: Axes, layout: Layout) -> None:
    slices = layout.slices
    for part in list(slices.values())[1:]:
        axes.axhline(part.start - 0.5, color="0.3", linewidth=0.5)
        axes.axvline(part.start - 0.5, color="0.3", linewidth=0.5)
    middles = [(part.start + part.stop - 1) / 2 for part in slices.values()]
    names = [f"{name}\n({size})" for name, size in layout.sizes.items()]
    axes.set_xticks(middles, names)
    axes.set_yticks(middles, names, rotation=90, va="center", multialignment="center")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(True)


def _add_weights(numbers: Numbers, values: np.ndarray) -> None:
    rows, columns = np.nonzero(np.triu(values))
    numbers.add({"unit": rows, "other_unit": columns, "weight": values[rows, columns]})
