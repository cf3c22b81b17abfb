"""The figures of one run."""

from pathlib import Path
from typing import Any

import numpy as np

import bmjax
from bmjax.io import archives

from ..config import Config
from ..folders import schemas
from ..folders.run_folder import FORMAT_VERSION, RunFolder, read_json, report_as_damage
from ..messages import warn
from . import confusion, course, families, pictures, samples, studies, weights
from .curves import draw_learning
from .style import COLOURS, band, figure, logarithmic

MAX_SCATTER_POINTS = 5000  # More would only hide each other, and swell the PDF.


def draw_run(folder: RunFolder, summary: dict[str, Any] | None = None) -> None:
    """Draw what the folder has the numbers for. All but the curves show the first replica.

    A run that is just ending passes the `summary` that it has not yet written.
    """
    config = folder.config()
    replicas = folder.replicas(config.replicas)
    if folder.summary_file.exists():
        summary = folder.summary()
        _warn_of_missing_files(folder, config, summary)
    if folder.study_file.exists():
        study = read_json(folder.study_file, schemas.Study)
        with report_as_damage(folder.study_file):
            studies.draw(folder.path, study["study"], study["rows"])
    draw_learning(folder.path, replicas, summary or {})
    course.draw(folder)
    if not (replicas[0] / "model.npz").exists():
        return
    machine = bmjax.load(replicas[0] / "model.npz")
    weights.draw_matrix(folder.path, machine)
    weights.draw_hinton(folder.path, machine)
    if not folder.measurements_file.exists():
        return
    with archives.reading(folder.measurements_file, "run", FORMAT_VERSION) as (header, arrays):
        image, names = header["image"], weights.entry_names(machine)
    with report_as_damage(folder.measurements_file):
        _draw_cooccurrences(folder.path, arrays, header)
        _draw_energy(folder.path, arrays["temperatures"], arrays["energies"])
        pictures.draw_completions(folder.path, arrays, image, names)
        confusion.draw(folder.path, arrays)
        families.draw(folder.path, arrays)
        samples.draw(folder.path, arrays)
        for name in {"data", "samples"} & set(arrays):
            pictures.draw_rows(folder.path, name, arrays[name], image, names)
        if "samples" in arrays:
            pictures.draw_filters(folder.path, machine, image)


def _warn_of_missing_files(folder: RunFolder, config: Config, summary: dict[str, Any]) -> None:
    """Name the files of a finished run that are gone."""
    replicas = folder.replicas(config.replicas)
    files = [replicas[0] / "model.npz", *(path / "metrics.jsonl" for path in replicas)]
    if "completion_rows" in summary:
        files.append(folder.measurements_file)
    files = [folder.study_file] if config.study else files
    if lost := [path for path in files if not path.exists()]:
        warn(f"the figures lack what was in {', '.join(map(str, lost))}: no such file")


def _draw_cooccurrences(folder: Path, arrays: dict[str, np.ndarray], gap: dict) -> None:
    """Each free statistic against its clamped one. A perfect machine lies on the diagonal."""
    clamped, free, is_bias = arrays["clamped"], arrays["free"], arrays["is_bias"]
    with figure(folder, "cooccurrences", 3.2) as (drawing, numbers):
        axes = drawing.subplots()
        axes.axline((0, 0), slope=1, color="0.6", linewidth=0.6, zorder=0)
        kinds = ("pairs", "Pairs, $p_{ij}$", ~is_bias, "o"), ("units", "Units, $p_i$", is_bias, "^")
        for (kind, name, is_of_kind, marker), colour in zip(kinds, COLOURS, strict=False):
            shown = np.flatnonzero(is_of_kind)[:: 1 + is_of_kind.sum() // MAX_SCATTER_POINTS]
            x, y = clamped[shown], free[shown]
            axes.scatter(x, y, 9, colour, marker=marker, alpha=0.7, linewidths=0, label=name)
            numbers.add({"kind": kind, "clamped": x, "free": y})
        top = 1.05 * max(clamped.max(), free.max(), 0.01)
        limits = 1.05 * min(clamped.min(), free.min(), -0.02 * top), top
        axes.set(xlim=limits, ylim=limits, aspect="equal")
        axes.set(xlabel="Clamped phase, $p^+$ (data)", ylabel="Free phase, $p^-$ (model)")
        title = "One step's estimate, with its noise"
        if "cooccurrence_gap" in gap:
            noise = gap.get("cooccurrence_gap_noise")
            method = "exact" if noise is None else f"averaged, with noise of {noise:.2g}"
            title = f"RMS gap {gap['cooccurrence_gap']:.2g} ({method})"
        axes.set_title(title, loc="right")
        axes.legend(loc="upper left")


def _draw_energy(folder: Path, temperatures: np.ndarray, energies: np.ndarray) -> None:
    with figure(folder, "energy", 2.3) as (drawing, numbers):
        axes = drawing.subplots()
        axes.set_title(f"Median and quartiles of {len(energies)} annealed chains", loc="right")
        numbers.add({"temperature": temperatures} | band(axes, temperatures, energies))
        axes.axvline(1, color="0.6", linewidth=0.6, linestyle="--")
        axes.set(xlabel="Temperature (learned at 1)", ylabel="Energy (nats at $T = 1$)")
        logarithmic(axes, "x")
