"""The course of learning, on a logarithmic step axis."""

from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes

import bmjax

from ..folders import schemas
from ..folders.run_folder import RunFolder, read_json, report_as_damage
from ..folders.snapshot_folder import SnapshotFolder
from .style import COLOURS, Numbers, figure, label, logarithmic

Columns = dict[str, Any]


def draw(folder: RunFolder) -> None:
    if folder.course_file.exists():
        course = read_json(folder.course_file, schemas.Course)
        with report_as_damage(folder.course_file):
            _draw(folder.path, course)


def draw_unmeasured(folder: RunFolder) -> None:
    """The singular values alone, which need no data, if the snapshots have not been measured."""
    snapshots = SnapshotFolder(folder.replicas(folder.config().replicas)[0])
    if snapshots and not folder.course_file.exists():
        spectra = list(map(bmjax.analysis.singular_values, snapshots.values()))
        _draw(folder.path, {"steps": list(snapshots), "singular_values": spectra})


def _draw(folder: Path, course: Columns) -> None:
    """Step 0 has no place on the axis, and is only in the figure's numbers."""
    steps, drawers = np.array(course["steps"]), []
    if np.size(course["singular_values"]):
        drawers.append(_draw_spectrum)
    if "mixing_time" in course:
        drawers = [_draw_likelihoods, *drawers, _draw_mixing_time]
    if not (drawers and steps.any()):
        return
    with figure(folder, "course", 0.5 + 1.4 * len(drawers)) as (drawing, numbers):
        panels = drawing.subplots(len(drawers), sharex=True, squeeze=False)[:, 0]
        for axes, drawer in zip(panels, drawers, strict=True):
            drawer(axes, numbers, course)
        panels[-1].set_xlabel(label("step"))
        logarithmic(panels[-1], "x")
        drawing.align_ylabels()


def _plot(
    axes: Axes, numbers: Numbers, course: Columns, name: str, values: Any, **line: Any
) -> None:
    steps, values = np.array(course["steps"]), np.array(values, float)
    axes.plot(steps[steps > 0], values[steps > 0], marker="o", markersize=2, **line)
    numbers.add({"quantity": name, "step": steps, "value": values})


def _draw_likelihoods(axes: Axes, numbers: Numbers, course: Columns) -> None:
    for split, name, dashes in (("train", "Training", "-"), ("valid", "Validation", "--")):
        quantity = f"{split}_log_likelihood"
        if course[quantity] is not None:
            _plot(axes, numbers, course, quantity, course[quantity], label=name, linestyle=dashes)
    method = "exact" if course["method"] == "exact" else "AIS"
    axes.set_ylabel(f"Log-likelihood\n(nats per row, {method})")
    axes.legend()


def _draw_spectrum(axes: Axes, numbers: Numbers, course: Columns) -> None:
    spectra = np.transpose(course["singular_values"])
    colours = mpl.colormaps["viridis"](np.linspace(0, 0.9, len(spectra)))
    for rank, (values, colour) in enumerate(zip(spectra, colours, strict=True), start=1):
        style = {"color": colour, "linewidth": 0.9, "zorder": 2 + 1 / rank}
        _plot(axes, numbers, course, f"singular_value_{rank}", values, **style)
    axes.set_ylabel(f"Singular values of the\nweights (largest {len(spectra)})")
    axes.set_ylim(bottom=0)


def _draw_mixing_time(axes: Axes, numbers: Numbers, course: Columns) -> None:
    steps, times = np.array(course["steps"]), np.array(course["mixing_time"], float)
    _plot(axes, numbers, course, "mixing_time", times, color=COLOURS[2])
    numbers.add({"quantity": "is_mixed", "step": steps, "value": np.array(course["is_mixed"], int)})
    if (is_bound := ~np.array(course["is_mixed"]) & (steps > 0)).any():
        style: dict = {"color": COLOURS[2], "markerfacecolor": "white", "markersize": 4.5}
        axes.plot(steps[is_bound], times[is_bound], "^", label="Lower bound", **style)
        axes.legend(loc="upper left")
    axes.set_ylabel("Autocorrelation time\n(Gibbs sweeps)")
    axes.set(yscale="log", ylim=(0.7 * min(times.min(), 1), 1.6 * max(times.max(), 4)))
    logarithmic(axes, "y")
