"""Generated rows against the data: principal components, and nearest neighbours."""

from pathlib import Path

import numpy as np
from matplotlib.ticker import MaxNLocator

from .style import COLOURS, figure

MAX_BINS = 40
# For each table that distances are taken to: its name, and the real rows that are the yardstick.
TARGETS = {
    "train": ("training", "held_out", "Held-out rows"),
    "held_out": ("held-out", "train", "Training rows"),
}


def draw(folder: Path, arrays: dict[str, np.ndarray]) -> None:
    if "data_components" in arrays:
        _draw_components(folder, arrays)
    if "samples_to_train" in arrays:
        _draw_neighbours(folder, arrays)


def _draw_components(folder: Path, arrays: dict[str, np.ndarray]) -> None:
    data_size = np.clip(4000 / len(arrays["data_components"]), 8, 30)  # in points²
    kinds = ("Data", "data", data_size, "0.75"), ("Samples", "sample", 2.5, COLOURS[1])
    with figure(folder, "components", 3.2) as (drawing, numbers):
        axes = drawing.subplots()
        for name, prefix, size, colour in kinds:
            first, second = arrays[f"{prefix}_components"].T
            axes.scatter(first, second, size, colour, alpha=0.8, linewidths=0, label=name)
            numbers.add({"kind": name, "first": first, "second": second})
        shares = [f" ({share:.0%} of the variance)" for share in arrays.get("variance_shares", ())]
        axes.set(xlabel="".join(["PC 1", *shares[:1]]), ylabel="".join(["PC 2", *shares[1:]]))
        drawing.legend(loc="outside lower center", ncols=2, markerscale=1.5)


def _draw_neighbours(folder: Path, arrays: dict[str, np.ndarray]) -> None:
    """Samples beside real rows, in a panel for each table, since a longer one has nearer rows."""
    targets = [target for target in TARGETS if f"samples_to_{target}" in arrays]
    distances = np.concatenate([values for name, values in arrays.items() if "_to_" in name])
    distances = distances[np.isfinite(distances)]
    is_whole, longest = not np.any(distances % 1), distances.max(initial=0)
    power = 1 if is_whole else 0.5  # The distances are squared, which for bits is Hamming's.
    edges = np.linspace(0, longest**power, MAX_BINS + 1)
    if is_whole:
        width = 1 + longest // MAX_BINS
        edges = np.arange(0, longest + width + 1, width) - 0.5
    with figure(folder, "neighbours", 0.5 + 1.5 * len(targets)) as (drawing, numbers):
        panels = drawing.subplots(len(targets), sharex=True, squeeze=False)[:, 0]
        for axes, target in zip(panels, targets, strict=True):
            target_name, real, real_name = TARGETS[target]
            kinds = (real, real_name, "0.8", True), ("samples", "Samples", COLOURS[1], False)
            for source, name, colour, is_filled in kinds:
                if (values := arrays.get(f"{source}_to_{target}")) is not None:
                    shares = np.histogram(values**power, edges)[0] / len(values)
                    axes.stairs(shares, edges, color=colour, fill=is_filled, lw=1.2, label=name)
                    bins = {"from": edges[:-1], "to": edges[1:], "share": shares}
                    numbers.add({"rows": source, "nearest": target} | bins)
            axes.set_title(f"To the nearest {target_name} row", loc="left")
            axes.set(ylabel="Fraction", ylim=(0, 1.3 * axes.dataLim.ymax or 1))
            axes.legend(loc="upper right", ncols=2, borderaxespad=0)
        if "copying" in arrays:
            panels[0].set_title(f"Copying {arrays['copying']:.2f}", loc="right")
        panels[-1].set_xlabel("Hamming distance" if is_whole else "Euclidean distance")
        panels[-1].xaxis.set_major_locator(MaxNLocator("auto", integer=is_whole, min_n_ticks=1))
        drawing.align_ylabels()
