"""Learning curves, with bands across replicas."""

from pathlib import Path
from typing import Any

import numpy as np

from ..folders.run_folder import Metrics, read_metrics
from .style import band, figure, label, log_scale_if_wide


def align_curves(runs: list[list[Metrics]], name: str) -> tuple[np.ndarray, np.ndarray]:
    """The logged steps, and each run's values at them. A run that stopped keeps its last."""
    curves = [
        [(line["step"], line[name]) for line in run if line.get(name) is not None] for run in runs
    ]
    steps = np.unique([step for curve in curves for step, _ in curve])
    return steps, np.array([np.interp(steps, *np.transpose(curve)) for curve in curves if curve])


def draw_learning(folder: Path, replicas: list[Path], summary: dict[str, Any]) -> None:
    """A panel for each logged metric, with the KL divergence first.

    Where validation went back to an earlier machine, the last line scores that one. So the curves
    leave it out, and a lone run marks the machine's step.
    """
    runs, kept_step = [read_metrics(path) for path in replicas], None
    for run, final in zip(runs, summary.get("by_replica", [summary]), strict=False):
        if run and final.get("best_step", np.inf) < run[-1]["step"]:
            del run[-1]
            kept_step = final["best_step"] if len(runs) == 1 else None
    lines = [line for run in runs for line in run]
    logged = dict.fromkeys(name for line in lines for name in line if line[name] is not None)
    not_drawn = "step", "kl_method", "kl_standard_error", "cooccurrence_gap_max"
    names = [name for name in logged if name not in not_drawn]
    names.sort(key=lambda name: name != "kl")
    if not names:
        return
    with figure(folder, "learning", 0.6 + 1.25 * len(names)) as (drawing, numbers):
        panels = drawing.subplots(len(names), sharex=True, squeeze=False)[:, 0]
        for axes, name in zip(panels, names, strict=True):
            steps, values = align_curves(runs, name)
            is_share = name == "success"
            values = values.mean(axis=0, keepdims=True) if is_share else values
            quartiles = band(axes, steps, values, marker="o" if len(steps) < 10 else None)
            numbers.add({"metric": name, "step": steps} | quartiles)
            axes.set_ylabel("Success rate" if is_share else label(name))
            if kept_step is not None:
                axes.axvline(kept_step, color="0.6", linewidth=0.6, linestyle="--")
            if name == "kl" and any(line.get("kl_method") == "estimate" for line in runs[0]):
                axes.set_ylabel("KL divergence\n(nats, estimated)")
            if is_share:
                axes.set_ylim(-0.03, 1.03)
            elif name in ("kl", "cooccurrence_gap"):
                log_scale_if_wide(axes)
        panels[-1].set_xlabel(label("step"))
        if len(runs) > 1:
            panels[0].set_title(f"Median and quartiles of {len(runs)} replicas", loc="right")
        elif kept_step is not None:
            panels[0].set_title(f"Validation chose step {kept_step:,.0f}", loc="right")
        drawing.align_ylabels()
