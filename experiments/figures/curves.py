"""Learning curves, with bands across replicas."""

from pathlib import Path

import numpy as np

from ..folders.run_folder import Metrics, read_metrics
from .style import band, figure, label, log_scale_if_wide


def aligned(runs: list[list[Metrics]], name: str) -> tuple[np.ndarray, np.ndarray]:
    """The logged steps, and each run's values at them. A run that stopped keeps its last."""
    series = [[(x["step"], x[name]) for x in run if x.get(name) is not None] for run in runs]
    pairs: list[np.ndarray] = [np.array(each).T for each in series if each]
    steps = np.unique([step for each in series for step, _ in each])
    return steps, np.array([np.interp(steps, *pair) for pair in pairs])


def draw_learning(folder: Path, replicas: list[Path]) -> None:
    runs = [read_metrics(path) for path in replicas]
    logged = dict.fromkeys(name for run in runs for x in run for name in x if x[name] is not None)
    names = [
        name
        for name in logged
        if name not in ("step", "kl_method", "kl_standard_error", "cooccurrence_gap_max")
    ]
    names.sort(key=lambda name: name != "kl")
    if not names:
        return
    with figure(folder, "learning", 0.6 + 1.25 * len(names)) as (drawing, numbers):
        panels = drawing.subplots(len(names), sharex=True, squeeze=False)[:, 0]
        for axes, name in zip(panels, names, strict=True):
            steps, values = aligned(runs, name)
            is_share = name == "success"
            values = values.mean(axis=0, keepdims=True) if is_share else values
            drawn = band(axes, steps, values, marker="o" if len(steps) < 10 else None)
            numbers.add({"metric": name, "step": steps} | drawn)
            axes.set_ylabel("Successful\n(share of replicas)" if is_share else label(name))
            if name == "kl" and any(line.get("kl_method") == "estimate" for line in runs[0]):
                axes.set_ylabel("KL divergence\n(nats, estimated)")
            if is_share:
                axes.set_ylim(-0.03, 1.03)
            elif name in ("kl", "cooccurrence_gap"):
                log_scale_if_wide(axes)
        panels[-1].set_xlabel(label("step"))
        if len(runs) > 1:
            panels[0].set_title(f"Median and quartiles of {len(runs)} replicas", loc="right")
        drawing.align_ylabels()
