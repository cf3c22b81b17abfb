"""Comparisons along the swept keys. Seeds and replicas are pooled into bands."""

import math
from collections.abc import Collection
from contextlib import suppress
from operator import getitem
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from ..folders.labels import key_label, value_labels
from ..folders.run_folder import RunFolder, read_metrics, report_as_damage
from ..folders.sweeps import Row, group_rows, is_estimate, pooled_values, quartiles
from ..messages import note
from .curves import align_curves
from .style import (
    COLOURS,
    DASHES,
    FAILURE_MARK,
    MARKERS,
    band,
    figure,
    label,
    log_scale_if_wide,
    verbatim,
)

PREFERRED_METRICS = ("test_log_likelihood", "valid_log_likelihood", "kl", "cooccurrence_gap")
MAX_SHORT_NAME = 22  # Two names of so many letters fit side by side in a legend.
FAILURE_LINE = 0.06  # A line of crosses takes this share of the axes' height.


def draw_sweep(
    sweep: Path, rows: list[Row], keys: list[str], key: str | None = None, metric: str | None = None
) -> None:
    """Draw `metric` along `key`. By default that is the best metric there is, along every key."""
    numeric = [
        name for row in rows for name, value in row.items() if isinstance(value, float | int)
    ]
    if metric is not None and metric not in numeric:
        raise ValueError(f"no metric {metric}; there are: {', '.join(dict.fromkeys(numeric))}")
    metric = metric or next((name for name in PREFERRED_METRICS if name in numeric), None)
    if metric is None:
        return
    count = len(rows)
    rows = [row for row in rows if row["failure"] or isinstance(row.get(metric), float | int)]
    if missing := count - len(rows):
        note(f"{missing} of {count} rows have no {metric}, and are left out of the figures")
    settings = [name for name in keys if name != "seed"]
    for along in [key] if key else settings or keys:
        _draw_final_values(sweep, rows, along, [name for name in settings if name != along], metric)
    if keys:
        _draw_curves(sweep, rows, settings, metric)


def _metric_label(metric: str, rows: list[Row]) -> str:
    """The metric's label, which says so if any of its values is an estimate."""
    has_estimates = any(is_estimate(row, metric) for row in rows if not row.get("failure"))
    return label(metric) + ("\nwith AIS estimates" if has_estimates else "")


def _series(rows: list[Row], keys: list[str]) -> dict[str, list[Row]]:
    """The rows, grouped by their values of `keys`, under each group's label in a legend."""
    labels = [value_labels(key, (str(row[key]) for row in rows)) for key in keys]
    return {
        ", ".join(map(getitem, labels, values)): members
        for values, members in group_rows(rows, keys).items()
    }


def _legend_columns(names: Collection[str]) -> int:
    return 2 if max(map(len, names)) <= MAX_SHORT_NAME else 1


def _add_legend(axes: Axes, keys: list[str], names: Collection[str]) -> None:
    if keys:
        title = verbatim(", ".join(map(key_label, keys)))
        axes.figure.legend(title=title, loc="outside lower center", ncols=_legend_columns(names))


def _height(names: Collection[str], keys: list[str]) -> float:
    legend_lines = math.ceil(len(names) / _legend_columns(names))
    return 2.4 + (0.25 + 0.14 * legend_lines if keys else 0)


def _draw_final_values(
    sweep: Path, rows: list[Row], key: str, others: list[str], metric: str
) -> None:
    """Draw the final `metric` against the swept `key`, with a series for the `others`."""
    groups, stem = _series(rows, others), f"{metric}_by_{key.replace('/', '.')}"
    with figure(sweep, stem, _height(groups, others)) as (drawing, numbers):
        axes, run_counts = drawing.subplots(), [1]
        positions, is_numeric = _set_x_axis(axes, key, list(_series(rows, [key])))
        labels = value_labels(key, (str(row[key]) for row in rows))
        for number, (name, members) in enumerate(groups.items()):
            cells = {labels[value]: cell for (value,), cell in group_rows(members, [key]).items()}
            cells = dict(sorted(cells.items(), key=lambda cell: positions[cell[0]]))
            samples = [pooled_values(cell, metric) for cell in cells.values()]
            statistics = [quartiles(values, metric) for values in samples]
            middle, low, high = np.transpose([list(cell.values()) for cell in statistics])
            dodge = 0 if is_numeric else 0.5 * (number - (len(groups) - 1) / 2) / len(groups)
            x = np.array([positions[value] + dodge for value in cells])
            counts, colour = list(map(len, cells.values())), COLOURS[number % len(COLOURS)]
            failures = [sum(bool(row["failure"]) for row in cell) for cell in cells.values()]
            style: dict = {"color": colour, "marker": MARKERS[number % len(MARKERS)]}
            if metric != "success" and max(counts) > 1:
                each_x = x.repeat(list(map(len, samples)))
                axes.plot(each_x, np.concatenate(samples), ls="", alpha=0.3, mew=0, **style)
                run_counts += counts
            style |= {"ls": "-" if is_numeric else "", "capsize": 3, "label": verbatim(name)}
            axes.errorbar(x, middle, [middle - low, high - middle], **style)
            _mark_failures(axes, x, failures, colour, line=number if is_numeric else 0)
            columns = {"series": name, key: list(cells), "runs": counts, "failed": failures}
            numbers.add(columns | {"median": middle, "q25": low, "q75": high})
        axes.set(xlabel=verbatim(key_label(key)), ylabel=_metric_label(metric, rows))
        title = [f"Median and quartiles of {max(run_counts)} runs; each run faint"]
        title = title if max(run_counts) > 1 else []
        log_scale_if_wide(axes)
        if failed := sum(bool(row["failure"]) for row in rows):
            verb = "counted as no success" if metric == "success" else "left out"
            title.append(f"×: failed runs ({failed} of {len(rows)}), {verb}")
            _make_room_below(axes, len(groups) if is_numeric else 1)
        axes.set_title("\n".join(title), loc="right")
        _add_legend(axes, others, groups)


def _mark_failures(axes: Axes, x: np.ndarray, counts: list[int], colour: str, line: int) -> None:
    """A cross and a count at the foot of the axes, where a failed run cannot set their range."""
    height, transform = FAILURE_LINE * (line + 0.7), axes.get_xaxis_transform()
    for position, count in zip(x, counts, strict=True):
        if count:
            axes.plot(position, height, color=colour, transform=transform, **FAILURE_MARK)
            offset: dict = {
                "xytext": (3, 0),
                "textcoords": "offset points",
                "va": "center_baseline",
            }
            axes.annotate(
                str(count), (position, height), xycoords=transform, color=colour, size=7, **offset
            )


def _make_room_below(axes: Axes, lines: int) -> None:
    """Add a grey strip with no ticks for the crosses, so that their height is read as no value."""
    floor, top = axes.get_ylim()  # Reading the limits brings the transform up to date.
    to_data = (axes.transScale + axes.transLimits).inverted()
    share = min(FAILURE_LINE * (lines + 0.3), 0.5)
    bottom = to_data.transform((0.5, -share / (1 - share)))[1]
    axes.axhspan(bottom, floor, color="0.93", linewidth=0, zorder=0)
    axes.set_yticks([tick for tick in axes.get_yticks() if floor <= tick <= top])
    axes.set_ylim(bottom, top)


def _set_x_axis(axes: Axes, key: str, values: list[str]) -> tuple[dict[str, float], bool]:
    """Set the x axis. Return each value's position on it, and whether they are numbers."""
    positions, is_numeric = {value: float(position) for position, value in enumerate(values)}, False
    with suppress(ValueError):
        if key != "seed":
            positions, is_numeric = {value: float(value) for value in values}, True
    if not is_numeric:
        axes.set_xlim(-0.5, len(values) - 0.5)
    elif 0 < 8 * min(positions.values()) <= max(positions.values()):
        axes.set_xscale("log")
        axes.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
    if len(values) <= 10 or not is_numeric:
        is_crowded = len(values) * max(map(len, values)) > 64
        slant: dict = {"rotation": 30, "ha": "right"} if is_crowded else {}
        axes.set_xticks(list(positions.values()), list(map(verbatim, values)), **slant)
    return positions, is_numeric


def _draw_curves(sweep: Path, rows: list[Row], keys: list[str], metric: str) -> None:
    """The learning curves of each setting of `keys`, pooled over seeds and replicas."""

    def metrics(row: Row) -> list:
        job = RunFolder(sweep / row["job"])
        replicas = job.replicas(job.config().replicas)
        with report_as_damage(job.config_file):
            folder = replicas[row["replica"]]
        if not (lines := read_metrics(folder)) and not job.config().study:
            raise ValueError(f"{folder / 'metrics.jsonl'} is missing or empty")
        return lines

    groups, runs = _series(rows, keys), {}
    for name, members in groups.items():
        logs = [metrics(row) for row in members if not row["failure"]]
        failed = len(members) - len(logs)
        runs[f"{name} ({failed} of {len(members)} failed)" if failed else name] = logs
    lines = [line for logs in runs.values() for run in logs for line in run]
    logged = {name for line in lines for name in line}
    if not (metric := next((name for name in (metric, *PREFERRED_METRICS) if name in logged), "")):
        return
    with figure(sweep, "learning", _height(runs, keys)) as (drawing, numbers):
        axes = drawing.subplots()
        for number, (name, logs) in enumerate(runs.items()):
            steps, values = align_curves(logs, metric)
            style: dict = {
                "label": verbatim(name),
                "color": COLOURS[number % len(COLOURS)],
                "linestyle": DASHES[number % len(DASHES)],
            }
            if not steps.size:
                axes.plot([], label=style["label"], color=style["color"], **FAILURE_MARK)
                continue
            values = values.mean(axis=0, keepdims=True) if metric == "success" else values
            statistics = band(axes, steps, values, **style)
            numbers.add({"series": name, "metric": metric, "step": steps} | statistics)
        axes.set(xlabel=label("step"), ylabel=_metric_label(metric, lines))
        log_scale_if_wide(axes)
        title = []
        if (max_runs := max(map(len, groups.values()))) > 1 and metric != "success":
            title.append(f"Median and quartiles of {max_runs} runs")
        if failed := sum(bool(row["failure"]) for row in rows):
            title.append(f"Failed runs ({failed} of {len(rows)}) are left out")
        axes.set_title("\n".join(title), loc="right")
        _add_legend(axes, keys, runs)
