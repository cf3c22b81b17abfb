"""Contacts, and how well samples match the data."""

from pathlib import Path

import numpy as np
from matplotlib.patches import Patch

from bmjax.families import couplings

from .style import COLOURS, DASHES, figure


def draw(folder: Path, arrays: dict[str, np.ndarray]) -> None:
    if "scores" in arrays:
        _draw_contact_map(folder, arrays["scores"], arrays.get("distances"))
    if "distances" in arrays:
        _draw_precision(folder, arrays["scores"], arrays["distances"])
    if "correlations" in arrays:
        _draw_correlations(folder, arrays["correlations"], arrays["fit"])


def _draw_contact_map(folder: Path, scores: np.ndarray, distances: np.ndarray | None) -> None:
    """As many of the best pairs as there are columns, over the true contacts if they are known."""
    count = len(scores)
    pairs = np.array(couplings.ranked_pairs(scores, distances))
    pairs = pairs[:, : couplings.scored_columns(scores)]
    kinds = {"Pair": pairs}
    if distances is not None:
        is_contact = distances[tuple(pairs)] <= couplings.MAX_CONTACT_DISTANCE
        kinds = {"Contact": pairs[:, is_contact], "No contact": pairs[:, ~is_contact]}
    with figure(folder, "contacts", 3.6) as (drawing, numbers):
        axes, ends = drawing.subplots(), (0.5, count + 0.5)
        if distances is not None:
            style: dict = {"cmap": "gray_r", "vmin": 0, "vmax": 6, "extent": (*ends, *ends[::-1])}
            axes.imshow(distances <= couplings.MAX_CONTACT_DISTANCE, **style)
        size = np.clip((200 / count) ** 2, 1.5, 30)  # in points², so that a dot fills its cell
        for (name, columns), colour in zip(kinds.items(), COLOURS, strict=False):
            i, j = columns + 1
            axes.scatter([*i, *j], [*j, *i], size, colour, linewidths=0, label=name)
            numbers.add({"i": i, "j": j, "score": scores[i - 1, j - 1], "kind": name})
        axes.set(xlim=ends, ylim=ends[::-1], aspect="equal", xlabel="Column", ylabel="Column")
        axes.set_title(f"The {pairs.shape[1]} best pairs, 5 or more columns apart", loc="right")
        axes.spines[:].set_visible(True)
        if distances is not None:
            handles = [*axes.collections, Patch(color="0.83", label="Within 8 Å")]
            drawing.legend(handles=handles, loc="outside lower center", ncols=3)


def _draw_precision(folder: Path, scores: np.ndarray, distances: np.ndarray) -> None:
    columns = couplings.scored_columns(scores)
    with figure(folder, "precision", 2.3) as (drawing, numbers):
        axes = drawing.subplots()
        for cutoff, dashes in zip((8, 5), DASHES, strict=False):
            precisions = couplings.precisions(scores, distances, cutoff)[: 3 * columns]
            ranks = np.arange(1, len(precisions) + 1)
            axes.plot(ranks, precisions, linestyle=dashes, label=f"Within {cutoff} Å")
            numbers.add({"within": cutoff, "rank": ranks, "precision": precisions})
        axes.axvline(columns, color="0.6", linewidth=0.6, linestyle=":", label="As many as columns")
        axes.set(xlabel="Top-ranked pairs", ylabel="Precision (PPV)", ylim=(0, 1.02))
        axes.legend(loc="lower left")


def _draw_correlations(folder: Path, correlations: np.ndarray, fit: np.ndarray) -> None:
    with figure(folder, "correlations", 3.2) as (drawing, numbers):
        axes = drawing.subplots()
        axes.axline((0, 0), slope=1, color="0.6", linewidth=0.6, zorder=0)
        axes.scatter(correlations[0], correlations[1], 3, alpha=0.5, linewidths=0, rasterized=True)
        axes.set(
            xlabel="Connected correlation, data", ylabel="Connected correlation, model", aspect=1
        )
        axes.set_title(f"Pearson correlation {fit:.3f}", loc="right")
        numbers.add({"data": correlations[0], "model": correlations[1]})
