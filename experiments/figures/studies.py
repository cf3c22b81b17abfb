"""The figures of the studies."""

from pathlib import Path
from typing import Any

import numpy as np

from ..folders.labels import value_labels
from .comparison import comparison
from .style import COLOURS, DASHES, MARKERS, band, figure, label, logarithmic

Rows = list[dict[str, Any]]


def draw(folder: Path, study: str, rows: Rows) -> None:
    """Only the built-in studies have figures."""
    if study.startswith("bmjax."):
        drawers = schedules, estimators, comparison, equilibrium, neurons
        {drawer.__name__: drawer for drawer in drawers}[study.rpartition(".")[2]](folder, rows)


def _grid(rows: Rows, series: str, sample: str, value: str) -> dict[str, np.ndarray]:
    """For each series, its values as (samples, points)."""
    samples = len({row[sample] for row in rows})
    return {
        name: np.reshape([row[value] for row in rows if row[series] == name], (samples, -1))
        for name in dict.fromkeys(row[series] for row in rows)
    }


def schedules(folder: Path, rows: Rows) -> None:
    cycles, shares = (_grid(rows, "schedule", "glass", value) for value in ("cycles", "share"))
    with figure(folder, "schedules", 2.6) as (drawing, numbers):
        axes = drawing.subplots()
        for k, (name, samples) in enumerate(shares.items()):
            style = {"marker": MARKERS[k % len(MARKERS)], "label": label(name)}
            quartiles = band(axes, cycles[name][0], samples, **style)
            numbers.add({"schedule": name, "cycles": cycles[name][0]} | quartiles)
        axes.set(xlabel="Cycles", ylabel="Ground-state probability", ylim=(0, 1.02))
        axes.set_title(f"Median and quartiles of {len(samples)} spin glasses", loc="right")
        logarithmic(axes, "x")
        axes.legend(loc="upper left")


def estimators(folder: Path, rows: Rows) -> None:
    times, kls = (_grid(rows, "estimator", "replica", value) for value in ("seconds", "kl"))
    methods = value_labels("estimator", kls)
    with figure(folder, "estimators", 3.0) as (drawing, numbers):
        axes = drawing.subplots()
        for k, (name, samples) in enumerate(kls.items()):
            seconds = np.median(times[name], axis=0)
            quartiles = band(axes, seconds, samples, label=methods[name], linestyle=DASHES[k % 4])
            numbers.add({"estimator": name, "seconds": seconds} | quartiles)
        axes.set(xlabel="Wall time (s)", ylabel=label("kl"))
        axes.set_title(f"Median and quartiles of {len(samples)} replicas", loc="right")
        logarithmic(axes, "x")
        logarithmic(axes, "y")
        drawing.legend(loc="outside lower center", ncols=2)


def equilibrium(folder: Path, rows: Rows) -> None:
    """Sampled against exact values: the energy and the entropy, then each state's probability."""
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    temperatures, chains = columns["temperature"], rows[0]["chains"]
    with figure(folder, "equilibrium", 3.3) as (drawing, numbers):
        panels = drawing.subplots(2, sharex=True)
        names = {"energy": "Mean energy (spin units)", "entropy": "Entropy (nats)"}
        for axes, (name, text) in zip(panels, names.items(), strict=True):
            values = {"exact": columns[f"exact_{name}"], "sampled": columns[name]}
            axes.plot(temperatures, values["exact"], color="0.3", linewidth=0.8, label="Exact")
            axes.plot(temperatures, values["sampled"], "o", label=f"{chains:,} chains")
            axes.set_ylabel(text)
            error = {"standard_error": columns[f"{name}_error"]}
            numbers.add({"quantity": name, "temperature": temperatures} | values | error)
        panels[0].legend()
        panels[1].set_xlabel("Temperature (spin units)")
        logarithmic(panels[1], "x")
        drawing.align_ylabels()
    with figure(folder, "probabilities", 3.2) as (drawing, numbers):
        axes, floor = drawing.subplots(), 3 / chains
        probs = np.geomspace(floor, 1, 200)
        error = 2 * np.sqrt(probs * (1 - probs) / chains)
        low = np.maximum(probs - error, floor / 10)
        axes.fill_between(probs, low, probs + error, color="0.87", label="± 2 standard errors")
        shown_rungs = np.unique(np.linspace(0, len(rows) - 1, 3).astype(int))
        for k, colour, marker in zip(shown_rungs, COLOURS, MARKERS, strict=False):
            x, y = columns["exact_probabilities"][k], columns["probabilities"][k]
            name = f"$T$ = {temperatures[k]:g}"
            axes.scatter(x, y, 9, colour, marker=marker, alpha=0.7, linewidths=0, label=name)
            numbers.add({"temperature": temperatures[k], "exact": x, "sampled": y})
        axes.set(xlabel="Exact probability of a state", ylabel=f"Frequency in {chains:,} chains")
        axes.set(xlim=(floor, 1), ylim=(floor, 1))
        logarithmic(axes, "x")
        logarithmic(axes, "y")
        axes.legend(loc="upper left")


def neurons(folder: Path, rows: Rows) -> None:
    """How many neurons are on at once: in the data, which is the first row, and in each model."""
    with figure(folder, "synchrony", 2.7) as (drawing, numbers):
        axes = drawing.subplots()
        for k, row in enumerate(rows):
            probs, name = np.array(row["counts"]), label(row["model"])
            counts = np.flatnonzero(probs)
            if k:
                name += f" ({row['test_log_likelihood']:.2f})"
                axes.plot(counts, probs[counts], linestyle=DASHES[k % 4], label=name)
            else:
                axes.plot(counts, probs[counts], "o", color="0.2", markersize=2, label="Test data")
            numbers.add({"model": row["model"], "count": counts, "probability": probs[counts]})
        axes.set(xlabel="Active neurons, $K$", ylabel="$P(K)$", yscale="log")
        axes.legend(title="Model (nats per time bin)", loc="upper right")
