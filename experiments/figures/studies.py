"""The figures of the studies."""

from pathlib import Path
from typing import Any

import numpy as np

from .style import COLOURS, DASHES, MARKERS, band, figure, label, logarithmic

Rows = list[dict[str, Any]]


def draw(folder: Path, study: str, rows: Rows) -> None:
    known = {"schedules": _schedules, "estimators": _estimators, "equilibrium": _equilibrium}
    known["neurons"] = _neurons
    if study.startswith("bmjax."):
        known[study.rpartition(".")[2]](folder, rows)


def _grid(rows: Rows, series: str, sample: str, value: str) -> dict[str, np.ndarray]:
    """For each series, its values as (samples, points)."""
    samples = len({row[sample] for row in rows})
    return {
        name: np.reshape([row[value] for row in rows if row[series] == name], (samples, -1))
        for name in dict.fromkeys(row[series] for row in rows)
    }


def _schedules(folder: Path, rows: Rows) -> None:
    cycles, shares = (_grid(rows, "schedule", "glass", value) for value in ("cycles", "share"))
    with figure(folder, "schedules", 2.6) as (drawing, numbers):
        axes = drawing.subplots()
        for k, (name, samples) in enumerate(shares.items()):
            look = {"marker": MARKERS[k % len(MARKERS)], "label": label(name)}
            drawn = band(axes, cycles[name][0], samples, **look)
            numbers.add({"schedule": name, "cycles": cycles[name][0]} | drawn)
        axes.set(xlabel="Cycles", ylabel="Chance of ending in the ground state", ylim=(0, 1.02))
        axes.set_title(f"Median and quartiles of {len(samples)} spin glasses", loc="right")
        logarithmic(axes, "x")
        axes.legend(loc="upper left")


def _estimators(folder: Path, rows: Rows) -> None:
    times, kls = (_grid(rows, "estimator", "replica", value) for value in ("seconds", "kl"))
    with figure(folder, "estimators", 3.0) as (drawing, numbers):
        axes = drawing.subplots()
        for k, (name, samples) in enumerate(kls.items()):
            seconds = np.median(times[name], axis=0)
            drawn = band(axes, seconds, samples, label=label(name), linestyle=DASHES[k % 4])
            numbers.add({"estimator": name, "seconds": seconds} | drawn)
        axes.set(xlabel="Wall time (s)", ylabel=label("kl"))
        axes.set_title(f"Median and quartiles of {len(samples)} replicas", loc="right")
        logarithmic(axes, "x")
        logarithmic(axes, "y")
        drawing.legend(loc="outside lower center", ncols=2)


def _equilibrium(folder: Path, rows: Rows) -> None:
    found = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    temperatures, chains = found["temperature"], rows[0]["chains"]
    with figure(folder, "equilibrium", 3.3) as (drawing, numbers):
        panels = drawing.subplots(2, sharex=True)
        names = {"energy": "Mean energy (spin units)", "entropy": "Entropy (nats)"}
        for axes, (name, text) in zip(panels, names.items(), strict=True):
            values = {"exact": found[f"exact_{name}"], "sampled": found[name]}
            axes.plot(temperatures, values["exact"], color="0.3", linewidth=0.8, label="Exact")
            axes.plot(temperatures, values["sampled"], "o", label=f"{chains:,} chains")
            axes.set_ylabel(text)
            error = {"standard_error": found[f"{name}_error"]}
            numbers.add({"quantity": name, "temperature": temperatures} | values | error)
        panels[0].legend()
        panels[1].set_xlabel("Temperature (spin units)")
        logarithmic(panels[1], "x")
        drawing.align_ylabels()
    with figure(folder, "probabilities", 3.2) as (drawing, numbers):
        axes, floor = drawing.subplots(), 3 / chains
        line = np.geomspace(floor, 1, 200)
        error = 2 * np.sqrt(line * (1 - line) / chains)
        low = np.maximum(line - error, floor / 10)
        axes.fill_between(line, low, line + error, color="0.87", label="± 2 standard errors")
        chosen = np.unique(np.linspace(0, len(rows) - 1, 3).astype(int))
        for k, colour, marker in zip(chosen, COLOURS, MARKERS, strict=False):
            x, y = found["exact_probabilities"][k], found["probabilities"][k]
            name = f"$T$ = {temperatures[k]:g}"
            axes.scatter(x, y, 9, colour, marker=marker, alpha=0.7, linewidths=0, label=name)
            numbers.add({"temperature": temperatures[k], "exact": x, "sampled": y})
        axes.set(xlabel="Exact probability of a state", ylabel=f"Share of {chains:,} chains")
        axes.set(xlim=(floor, 1), ylim=(floor, 1))
        logarithmic(axes, "x")
        logarithmic(axes, "y")
        axes.legend(loc="upper left")


def _neurons(folder: Path, rows: Rows) -> None:
    with figure(folder, "synchrony", 2.7) as (drawing, numbers):
        axes = drawing.subplots()
        for k, row in enumerate(rows):
            probs, name = np.array(row["counts"]), label(row["model"])
            seen = np.flatnonzero(probs)
            if k:
                name += f" ({row['test_log_likelihood']:.2f})"
                axes.plot(seen, probs[seen], linestyle=DASHES[k % 4], label=name)
            else:
                axes.plot(seen, probs[seen], "o", color="0.2", markersize=2, label="Test data")
            numbers.add({"model": row["model"], "count": seen, "probability": probs[seen]})
        axes.set(xlabel="Cells that fire together", ylabel="Probability", yscale="log")
        axes.legend(title="Model (nats per time bin)", loc="upper right")
