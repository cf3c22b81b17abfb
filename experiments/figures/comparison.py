"""The figure and the table of the study that compares ways of learning."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ..folders import sweep_table
from ..folders.labels import value_labels
from ..folders.sweeps import Row, group_rows, is_estimate, quartiles
from .style import COLOURS, FAILURE_MARK, MARKERS, Numbers, figure, label, logarithmic, verbatim

KEYS = ["dataset", "architecture", "estimator"]
METRIC = "test_log_likelihood"
CLOCKS = {"wall": "Wall time (s)", "cpu": "CPU time (s)"}
LEAST_SHORTFALL = 0.001  # in nats. By chance a machine may beat the truth, and is then drawn here.


def comparison(folder: Path, rows: list[Row]) -> None:
    """A panel for each dataset and machine. Where the truth is known, it is the origin."""
    data, machines, methods = (value_labels(key, (row[key] for row in rows)) for key in KEYS)
    height, runs = 0.6 + 1.9 * len(data), len({row["replica"] for row in rows})
    with figure(folder, "estimators", height, min(len(machines), 2)) as (drawing, numbers):
        grid = drawing.subplots(len(data), len(machines), sharex=True, sharey="row", squeeze=False)
        panels = group_rows(rows, KEYS[:2])
        for axes, ((dataset, machine), members) in zip(grid.flat, panels.items(), strict=True):
            for number, series in enumerate(group_rows(members, KEYS[2:]).values()):
                _draw_method(axes, numbers, series, number, methods[series[0]["estimator"]])
            baseline = _height(members[0], "independent_log_likelihood")
            axes.axhline(baseline, color="0.45", lw=0.7, ls="--", label="Independent units")
            method = "by AIS" if any(is_estimate(row, METRIC) for row in members) else "exact"
            title = f"{machines[machine]}, {data[dataset].lower()} data ({method})"
            axes.set_title(verbatim(title), loc="left")
        for axes, members in zip(grid[:, 0], group_rows(rows, KEYS[:1]).values(), strict=True):
            _set_y_axis(axes, members)
        for axes in grid[-1]:
            axes.set_xlabel(CLOCKS[rows[0]["clock"]])
            logarithmic(axes, "x")
        handles = grid[0, 0].get_legend_handles_labels()[0]
        if any(row["failure"] for row in rows):
            handles.append(Line2D([], [], color="0.2", label="Failed run", **FAILURE_MARK))
        drawing.legend(
            handles=handles,
            title=f"Median and quartiles of {runs} seeds" if runs > 1 else None,
            loc="outside lower center",
            ncols=6 if len(machines) > 1 else 2,
        )
        drawing.align_ylabels()
    whole_runs = [row for row in rows if row["share"] == 1]
    note = f"Time is {CLOCKS[rows[0]['clock']].split()[0]} time, without compiling."
    sweep_table.write(folder / "figures", whole_runs, KEYS, note.replace("Wall", "wall"))


def _height(row: Row, metric: str = METRIC) -> float:
    """A log-likelihood, or how far it is below the true distribution's if that is known."""
    truth = row["true_log_likelihood"]
    return row[metric] if truth is None else max(truth - row[metric], LEAST_SHORTFALL)


def _draw_method(axes: Axes, numbers: Numbers, rows: list[Row], number: int, name: str) -> None:
    """A point for each length of run. A failed run stands alone, as a cross."""
    colour, points = COLOURS[number % len(COLOURS)], []
    for runs in group_rows(rows, ["share"]).values():
        sound_runs = [row for row in runs if not row["failure"]]
        seconds = quartiles([row["learning_seconds"] for row in sound_runs])["median"]
        heights = quartiles(list(map(_height, sound_runs)))
        points.append((seconds, heights["median"], heights["q25"], heights["q75"]))
        counts = {"runs": len(runs), "failed": len(runs) - len(sound_runs), "seconds": seconds}
        place = {key: runs[0][key] for key in (*KEYS, "share")}
        numbers.add(place | counts | quartiles([row[METRIC] for row in sound_runs]))
    times, middle, low, high = np.array(points).T
    marker = MARKERS[number % len(MARKERS)]
    axes.plot(times, middle, color=colour, marker=marker, label=verbatim(name))
    axes.vlines(times, low, high, colour, linewidth=0.8)
    failed = [row for row in rows if row["failure"] and row[METRIC] is not None]
    failed_times = [row["learning_seconds"] for row in failed]
    axes.plot(failed_times, list(map(_height, failed)), color=colour, **FAILURE_MARK)


def _set_y_axis(axes: Axes, rows: list[Row]) -> None:
    """Better is always higher. A linear axis turns logarithmic where the failed runs are."""
    if rows[0]["true_log_likelihood"] is None:
        axes.set_ylabel(label(METRIC))
        if any(row["failure"] for row in rows):
            axes.set_yscale(
                "symlog", linthresh=abs(rows[0]["independent_log_likelihood"]), linscale=9
            )
        return
    logarithmic(axes, "y")
    axes.invert_yaxis()
    axes.set_ylabel("Test log-likelihood\n(nats below the truth)")
