"""The weights, as a matrix of colours and as a Hinton diagram."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch

from bmjax import Machine, to_dense
from bmjax.tables.encoding import encoding_of

from .style import COLOURS, Numbers, figure, name_ticks

MAX_HINTON_UNITS = 100  # Beyond it, the squares are too small to print.
MAX_MATRIX_SIDE = 1024  # Beyond it, a weight is smaller than a pixel.
MAX_DENSE_UNITS = 4096  # The dense weights take 64 MB at this size.


def entry_names(machine: Machine) -> list[str] | None:
    """A column's name, and for a one-hot entry its value too. None if the columns have no names."""
    encoding = encoding_of(machine)
    if encoding.is_identity or not encoding.named:
        return encoding.names
    names = []
    for column in (encoding.columns[index] for index in encoding.units):
        if column.gaussian:
            names.append(column.name)
            continue
        values = [*(column.values[k] for k in column.typical()), "unknown"][: column.size]
        sign = "≈" if column.kind == "number" else "="
        values = values[1:] if column.size == 2 else values  # A binary unit has no entry for off.
        names += [f"{column.name} {sign} {value}" for value in values]
    return names


def _matrix_sides(machine: Machine) -> tuple[list[list[str]], list[np.ndarray]]:
    """The groups on the matrix's rows and on its columns, and their units' indices.

    A side has only the groups that are linked from it, so a restricted machine is one block.
    """
    layout = machine.layout
    sides = [[n for n in layout.slices if n in side] for side in zip(*layout.links, strict=True)]
    if not sides or set(sides[0]) & set(sides[1]):
        sides = [list(layout.slices)] * 2
    return sides, [np.r_[tuple(layout.slices[name] for name in side)] for side in sides]


def draw_matrix(folder: Path, machine: Machine) -> None:
    """Each weight as a colour. The scale leaves out the largest thousandth."""
    if (
        machine.layout.terms
        or not machine.layout.links
        or machine.layout.state_size > MAX_DENSE_UNITS
    ):
        return
    sides, (rows, columns) = _matrix_sides(machine)
    if max(len(rows), len(columns)) > MAX_MATRIX_SIDE:
        return
    weights = np.asarray(to_dense(machine.without_metadata())[0])
    weights = weights - np.diag(weights.diagonal())
    limit = np.quantile(np.abs(weights[weights != 0]), 0.999) if weights.any() else 1
    with figure(folder, "weights", 2.8) as (drawing, numbers):
        axes, aspect = drawing.subplots(), len(columns) / len(rows)
        shown = weights[np.ix_(rows, columns)]
        picture = axes.imshow(shown, cmap="RdBu", vmin=-limit, vmax=limit, aspect=aspect)
        drawing.colorbar(picture, label="Weight (nats)", shrink=0.85, extend="both")
        _mark_groups(axes, machine, *sides)
        _add_weights(numbers, weights)


def draw_hinton(folder: Path, machine: Machine) -> None:
    """Each weight as a square, with its size as the area and its sign as the colour."""
    if machine.layout.terms or machine.layout.state_size > MAX_HINTON_UNITS:
        return
    weights, biases = map(np.asarray, to_dense(machine.without_metadata()))
    groups, (down, across) = _matrix_sides(machine)
    note = " Biases on the diagonal." if groups[0] == groups[1] else ""
    matrix = weights + np.diag(biases - weights.diagonal())
    if len(across) < len(down):  # A figure is wider than it is high.
        groups, down, across = groups[::-1], across, down
    values = matrix[np.ix_(down, across)]
    limit = np.abs(values).max() or 1
    rows, columns = np.nonzero(values)
    sides = 0.92 * np.sqrt(np.abs(values[rows, columns]) / limit)
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2
    squares = np.stack([columns, rows], axis=1)[:, None] + sides[:, None, None] * corners
    colours = np.where(values[rows, columns] > 0, *COLOURS[:2]).tolist()
    with figure(folder, "hinton", 0.95 + 2.7 * len(down) / len(across)) as (drawing, numbers):
        axes = drawing.subplots()
        axes.add_collection(PolyCollection(list(squares), facecolors=colours, linewidths=0))
        axes.set(xlim=(-0.5, len(across) - 0.5), ylim=(len(down) - 0.5, -0.5), aspect="equal")
        _mark_groups(axes, machine, *groups)
        drawing.legend(
            [Patch(color=colour) for colour in COLOURS[:2]],
            ["Positive", "Negative"],
            title=f"Area shows size, up to {limit:.3g} nats.{note}",
            loc="outside lower center",
            ncols=2,
        )
        _add_weights(numbers, matrix)


def _mark_groups(axes: Axes, machine: Machine, down: list[str], across: list[str]) -> None:
    """Rule lines between the groups, and label the units or, if they are many, the groups."""
    layout, columns = machine.layout, entry_names(machine)
    for axis, draw_line, groups in (
        (axes.yaxis, axes.axhline, down),
        (axes.xaxis, axes.axvline, across),
    ):
        sizes = np.array([layout.sizes[name] for name in groups])
        for end in sizes.cumsum()[:-1]:
            draw_line(end - 0.5, color="0.3", linewidth=0.5)
        names = [*(columns or ()), *(f"h{k + 1}" for k in range(layout.count("hidden")))]
        unit_names = [name for group in groups for name in names[layout.slices[group]]]
        shows_columns = columns and set(groups) - set(layout.names("hidden"))
        if not (shows_columns and name_ticks(axis, unit_names)):
            rotation: dict = {"rotation": 90, "va": "center"} if axis is axes.yaxis else {}
            labels = [f"{name}\n({size})" for name, size in zip(groups, sizes, strict=True)]
            middles = sizes.cumsum() - (sizes + 1) / 2
            axis.set_ticks(middles, labels, multialignment="center", **rotation)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(True)


def _add_weights(numbers: Numbers, values: np.ndarray) -> None:
    rows, columns = np.nonzero(np.triu(values))
    numbers.add({"unit": rows, "other_unit": columns, "weight": values[rows, columns]})
