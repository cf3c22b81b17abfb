"""Comparisons along the swept keys. Seeds and replicas are pooled into bands."""

import os
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from ..folders.run_folder import RunFolder, blaming, read_metrics
from ..folders.sweeps import Row
from ..messages import note
from .curves import aligned
from .style import DASHES, MARKERS, band, figure, label, log_scale_if_wide, verbatim

PREFERRED = ("test_log_likelihood", "kl", "cooccurrence_gap")


def draw_sweep(
    sweep: Path, rows: list[Row], keys: list[str], key: str | None = None, metric: str | None = None
) -> None:
    numeric = [
        name for row in rows for name, value in row.items() if isinstance(value, float | int)
    ]
    if metric is not None and metric not in numeric:
        raise ValueError(f"no metric {metric}; there are: {', '.join(dict.fromkeys(numeric))}")
    metric = metric or next((name for name in PREFERRED if name in numeric), None)
    if metric is None:
        return
    count, rows = len(rows), [row for row in rows if isinstance(row.get(metric), float | int)]
    if missing := count - len(rows):
        note(f"{missing} of {count} rows have no {metric}, and are left out of the figures")
    for along in [key] if key else keys:
        others = [name for name in keys if name not in (along, "seed")]
        _final_values(sweep, rows, along, others, metric)
    if settings := [name for name in keys if name != "seed"] or keys:
        _curves(sweep, rows, settings, metric)


def _marked(metric: str, rows: list[Row]) -> str:
    """The metric's label, which says so if any of its values is an estimate."""
    method = "kl_method" if metric == "valid_log_likelihood" else f"{metric}_method"
    estimated = any(row.get(method) == "estimate" for row in rows)
    return label(metric) + ("\nwith estimates" if estimated else "")


def _grouped(rows: list[Row], keys: list[str]) -> dict[str, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[", ".join(str(row[key]) for key in keys)].append(row)
    return groups


def _final_values(sweep: Path, rows: list[Row], key: str, others: list[str], metric: str) -> None:
    groups = _grouped(rows, others)
    with figure(sweep, f"{metric}_by_{key.replace('/', '.')}", 2.5) as (drawing, numbers):
        axes = drawing.subplots()
        places, ordered = _axis(axes, list(_grouped(rows, [key])))
        for number, (name, members) in enumerate(groups.items()):
            cells = dict(sorted(_grouped(members, [key]).items(), key=lambda x: places[x[0]]))
            samples = [[row[metric] for row in cell] for cell in cells.values()]
            low, middle, high = np.transpose([np.quantile(s, [0.25, 0.5, 0.75]) for s in samples])
            if metric == "success":
                low = middle = high = np.array([np.mean(s) for s in samples])
            dodge = 0 if ordered else 0.3 * (number - (len(groups) - 1) / 2) / len(groups)
            axes.errorbar(
                [places[value] + dodge for value in cells],
                middle,
                [middle - low, high - middle],
                fmt=MARKERS[number % len(MARKERS)] + ("-" if ordered else ""),
                capsize=2,
                label=verbatim(name),
            )
            quantiles = {"median": middle, "q25": low, "q75": high}
            numbers.add(
                {"series": name, key: list(cells), "runs": [*map(len, samples)]} | quantiles
            )
        axes.set(xlabel=verbatim(key), ylabel=_marked(metric, rows))
        log_scale_if_wide(axes)
        if others:
            axes.legend(title=verbatim(", ".join(others)))


def _axis(axes: Axes, values: list[str]) -> tuple[dict[str, float], bool]:
    """Set the x axis. Gives each value's place on it, and whether the values are numbers."""
    try:
        places, ordered = {value: float(value) for value in values}, True
    except ValueError:
        places, ordered = {value: place for place, value in enumerate(values)}, False
        axes.set_xlim(-0.5, len(values) - 0.5)
    if ordered and 0 < 8 * min(places.values()) <= max(places.values()):
        axes.set_xscale("log")
        axes.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
    if len(values) <= 10 or not ordered:
        shared = len(os.path.commonprefix(values).rpartition("/")[0])  # noqa: RUF071
        axes.set_xticks(
            list(places.values()), [verbatim(value[shared:].lstrip("/")) for value in values]
        )
    return places, ordered


def _curves(sweep: Path, rows: list[Row], keys: list[str], metric: str) -> None:
    def metrics(row: Row) -> list:
        job = RunFolder(sweep / row["job"])
        replicas = job.replicas(job.config().replicas)
        with blaming(job.config_file):
            folder = replicas[row["replica"]]
        if not (lines := read_metrics(folder)) and not job.config().study:
            raise ValueError(f"{folder / 'metrics.jsonl'} is missing or empty")
        return lines

    runs = {name: list(map(metrics, members)) for name, members in _grouped(rows, keys).items()}
    lines = [line for each in runs.values() for run in each for line in run]
    logged = {name for line in lines for name in line}
    if not (metric := next((name for name in (metric, *PREFERRED) if name in logged), "")):
        return
    with figure(sweep, "learning", 2.5) as (drawing, numbers):
        axes = drawing.subplots()
        for number, (name, each) in enumerate(runs.items()):
            steps, values = aligned(each, metric)
            if steps.size:
                dashes = DASHES[number % 4]
                drawn = band(axes, steps, values, label=verbatim(name), linestyle=dashes)
                numbers.add({"series": name, "metric": metric, "step": steps} | drawn)
        axes.set(xlabel=label("step"), ylabel=_marked(metric, lines))
        log_scale_if_wide(axes)
        axes.legend(title=verbatim(", ".join(keys)))
