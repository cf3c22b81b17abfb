"""Comparisons along the swept keys. Seeds and replicas are pooled into bands."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from ..folders.run_folder import RunFolder, blaming, read_metrics
from ..folders.sweeps import Row, grouped, is_estimate
from ..messages import note
from ..reports import names
from .curves import aligned
from .style import COLOURS, DASHES, MARKERS, band, figure, label, log_scale_if_wide, verbatim

PREFERRED = ("test_log_likelihood", "valid_log_likelihood", "kl", "cooccurrence_gap")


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
    settings = [name for name in keys if name != "seed"]
    for along in [key] if key else settings or keys:
        _final_values(sweep, rows, along, [name for name in settings if name != along], metric)
    if keys:
        _curves(sweep, rows, settings, metric)


def _marked(metric: str, rows: list[Row]) -> str:
    """The metric's label, which says so if any of its values is an estimate."""
    return label(metric) + "\nwith estimates" * any(is_estimate(row, metric) for row in rows)


def _series(rows: list[Row], keys: list[str]) -> dict[str, list[Row]]:
    """The rows by their values of `keys`, as a legend names those."""
    spelled = [names.of_values(key, (str(row[key]) for row in rows)) for key in keys]
    return {
        ", ".join(own[value] for own, value in zip(spelled, values, strict=True)): members
        for values, members in grouped(rows, keys).items()
    }


def _legend(axes: Axes, keys: list[str]) -> None:
    if keys:
        title = verbatim(", ".join(map(names.of_key, keys)))
        axes.figure.legend(title=title, loc="outside lower center", ncols=2 if len(keys) < 3 else 1)


def _height(series: int, keys: list[str]) -> float:
    return 2.4 + bool(keys) * (0.25 + 0.14 * -(-series // (2 if len(keys) < 3 else 1)))


def _final_values(sweep: Path, rows: list[Row], key: str, others: list[str], metric: str) -> None:
    groups, name = _series(rows, others), f"{metric}_by_{key.replace('/', '.')}"
    with figure(sweep, name, _height(len(groups), others)) as (drawing, numbers):
        axes, most = drawing.subplots(), 1
        places, ordered = _axis(axes, key, list(_series(rows, [key])))
        spelled = names.of_values(key, (str(row[key]) for row in rows))
        for number, (name, members) in enumerate(groups.items()):
            cells = {spelled[value]: own for (value,), own in grouped(members, [key]).items()}
            cells = dict(sorted(cells.items(), key=lambda cell: places[cell[0]]))
            samples = [[row[metric] for row in cell] for cell in cells.values()]
            low, middle, high = np.transpose([np.quantile(s, [0.25, 0.5, 0.75]) for s in samples])
            dodge = 0 if ordered else 0.3 * (number - (len(groups) - 1) / 2) / len(groups)
            x, counts = np.array([places[value] + dodge for value in cells]), [*map(len, samples)]
            look: dict = {
                "color": COLOURS[number % len(COLOURS)],
                "marker": MARKERS[number % len(MARKERS)],
            }
            if metric == "success":
                low = middle = high = np.array([np.mean(s) for s in samples])
            elif (most := max(most, *counts)) > 1:
                axes.plot(
                    x.repeat(counts), np.concatenate(samples), ls="", alpha=0.3, mew=0, **look
                )
            line = "-" if ordered else ""
            axes.errorbar(
                x,
                middle,
                [middle - low, high - middle],
                ls=line,
                capsize=3,
                label=verbatim(name),
                **look,
            )
            quantiles = {"median": middle, "q25": low, "q75": high}
            numbers.add({"series": name, key: list(cells), "runs": counts} | quantiles)
        axes.set(xlabel=verbatim(names.of_key(key)), ylabel=_marked(metric, rows))
        if most > 1:
            axes.set_title(f"Median and quartiles of {most} runs; each run faint", loc="right")
        log_scale_if_wide(axes)
        _legend(axes, others)


def _axis(axes: Axes, key: str, values: list[str]) -> tuple[dict[str, float], bool]:
    """Set the x axis. Gives each value's place on it, and whether they lie on a scale."""
    places, ordered = {value: float(place) for place, value in enumerate(values)}, False
    with suppress(ValueError):
        if key != "seed":
            places, ordered = {value: float(value) for value in values}, True
    if not ordered:
        axes.set_xlim(-0.5, len(values) - 0.5)
    elif 0 < 8 * min(places.values()) <= max(places.values()):
        axes.set_xscale("log")
        axes.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
    if len(values) <= 10 or not ordered:
        crowded = len(values) * max(map(len, values)) > 64
        slant: dict = {"rotation": 30, "ha": "right"} if crowded else {}
        axes.set_xticks(list(places.values()), list(map(verbatim, values)), **slant)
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

    runs = {name: list(map(metrics, members)) for name, members in _series(rows, keys).items()}
    lines = [line for each in runs.values() for run in each for line in run]
    logged = {name for line in lines for name in line}
    if not (metric := next((name for name in (metric, *PREFERRED) if name in logged), "")):
        return
    with figure(sweep, "learning", _height(len(runs), keys)) as (drawing, numbers):
        axes = drawing.subplots()
        for number, (name, each) in enumerate(runs.items()):
            steps, values = aligned(each, metric)
            if steps.size:
                dashes = DASHES[number % 4]
                drawn = band(axes, steps, values, label=verbatim(name), linestyle=dashes)
                numbers.add({"series": name, "metric": metric, "step": steps} | drawn)
        axes.set(xlabel=label("step"), ylabel=_marked(metric, lines))
        log_scale_if_wide(axes)
        if (most := max(map(len, runs.values()))) > 1:
            axes.set_title(f"Median and quartiles of {most} runs", loc="right")
        _legend(axes, keys)
