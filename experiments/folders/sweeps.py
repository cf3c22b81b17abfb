"""A sweep's folder: what became of each job, and the one table of results."""

import csv
import io
import os
import traceback
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from bmjax.io import atomic
from bmjax.tables.cells.labels import escape_formula

from ..messages import cause, is_mistake, note
from . import schemas
from .run_folder import RunFolder, read_json, read_metrics, write_json

JOB_FILE = "job.json"
SWEEP_FILES = ("results.csv", "table.csv", "table.md", "table.tex", "figures")
# A summary has these once, for all its replicas.
PER_RUN_METRICS = ("learning_seconds", "valid_unseen_rows", "test_unseen_rows")
SUCCESSES = ("finished", "converged", "stopped_early")
# A run has failed if it is below a baseline by more than a nat and this share of the baseline.
FAILURE_NATS, FAILURE_SHARE = 1.0, 0.03
QUARTILES = {"median": 0.5, "q25": 0.25, "q75": 0.75}
Row = dict[str, Any]


def overrides_by_key(overrides: Iterable[str]) -> dict[str, str]:
    pairs = (override.partition("=") for override in overrides)
    return {key.lstrip("+"): value.strip("'") for key, _, value in pairs}


def check_folder_is_free(sweep: Path) -> None:
    """Refuse a folder that holds a run, a sweep's jobs, or a file that a sweep would replace."""
    if job_folders(sweep) or (sweep / "config.yaml").exists():
        raise ValueError(f"{sweep} already holds results: choose another folder")
    for path in (*(sweep / name for name in SWEEP_FILES), *sweep.glob(f"*/{JOB_FILE}")):
        if os.path.lexists(path):
            raise ValueError(
                f"{sweep} already holds {path.relative_to(sweep)}: choose another hydra.sweep.dir"
            )


def record_job(folder: Path, overrides: Iterable[str]) -> None:
    write_json(folder / JOB_FILE, {"overrides": overrides_by_key(overrides)})


def overrides_of(folder: Path) -> dict[str, str]:
    return read_json(folder / JOB_FILE, schemas.Job)["overrides"]


@contextmanager
def catch_and_record_failure(folder: Path) -> Iterator[None]:
    """Record a job's error in its folder, so that one failing job does not end the others."""
    try:
        yield
    except Exception as error:
        if not is_mistake(error):
            traceback.print_exc()
        note(f"error: job {folder.name}: {cause(error)}")
        record_failure(folder, error)


def record_failure(folder: Path, error: Exception) -> None:
    job = read_json(folder / JOB_FILE, schemas.Job)
    write_json(folder / JOB_FILE, job | {"error": cause(error)})


def job_folders(sweep: Path) -> list[Path]:
    if not (sweep / "multirun.yaml").exists():
        return []
    folders = {path.parent for path in sweep.glob(f"**/{JOB_FILE}")}
    # A job that has lost that file must not drop out of the table unnoticed.
    folders |= {path.parent for path in sweep.glob("*/config.yaml") if path.parent.name.isdecimal()}
    return sorted(folders, key=lambda folder: (len(str(folder)), folder))


def collect(sweep: Path) -> tuple[list[Row], list[str]]:
    """Write `results.csv`. Return its rows, one for each job and replica, and the swept keys."""
    jobs = {folder: read_json(folder / JOB_FILE, schemas.Job) for folder in job_folders(sweep)}
    overrides = [job["overrides"] for job in jobs.values()]
    all_keys = dict.fromkeys(key for values in overrides for key in values)
    keys = [key for key in all_keys if len({values.get(key) for values in overrides}) > 1]
    rows = []
    for folder, job in jobs.items():
        swept = {key: job["overrides"].get(key) for key in keys}
        first_line = next(iter(read_metrics(folder)), {})
        for replica, final in enumerate(_final_rows(folder, job)):
            place = {"job": folder.relative_to(sweep).as_posix(), "replica": replica}
            rows.append(place | swept | final | {"failure": failure(final, first_line)})
    write_csv(sweep / "results.csv", rows)
    return rows, keys


def write_csv(path: Path, rows: list[Row]) -> None:
    names, text = list(dict.fromkeys(name for row in rows for name in row)), io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [escape_formula(cell) if isinstance(cell, str) else cell for cell in line]
        for line in (names, *(map(row.get, names) for row in rows))
    )
    atomic.write_text(path, text.getvalue())


def _final_rows(folder: Path, job: dict[str, Any]) -> list[Row]:
    run = RunFolder(folder)
    if not run.summary_file.exists():
        return [{"status": "failed" if "error" in job else "unfinished", "error": job.get("error")}]
    summary = run.summary()
    shared = {name: summary[name] for name in PER_RUN_METRICS if name in summary}
    return [
        {name: value for name, value in final.items() if not isinstance(value, dict | list)}
        | shared
        for final in summary.get("by_replica", [summary])
    ]


def group_rows(rows: list[Row], keys: list[str]) -> dict[tuple[str, ...], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(str(row[key]) for key in keys)].append(row)
    return groups


def is_estimate(row: Row, metric: str) -> bool:
    """Whether the metric was estimated. A logged likelihood shares the method of the KL."""
    is_logged = metric in ("train_log_likelihood", "valid_log_likelihood")
    return row.get(f"{metric}_method", row.get("kl_method") if is_logged else None) == "estimate"


def failure(row: Row, first_line: Row | None = None) -> str | None:
    """Why a run's results are not to be pooled with the others', or None if they may be.

    The textbook estimators do not audit themselves, so a ruined machine's status may be "finished".
    `first_line` holds the run's metrics at step 0.
    """
    if row["status"] not in SUCCESSES:
        return row["status"]
    held_out = row.get("test_log_likelihood", row.get("valid_log_likelihood"))
    if _is_far_below(held_out, row.get("independent_log_likelihood")):
        return "worse_than_independent"
    if first_line and _is_far_below(_training_score(row), _training_score(first_line)):
        return "worse_than_start"
    return None


def _training_score(metrics: Row) -> float | None:
    """The training log-likelihood, but for the data's entropy."""
    return metrics.get("train_log_likelihood") if metrics.get("kl") is None else -metrics["kl"]


def _is_far_below(score: float | None, baseline: float | None) -> bool:
    if score is None or baseline is None:
        return False
    return score < baseline - FAILURE_NATS - FAILURE_SHARE * abs(baseline)


def pooled_values(rows: list[Row], metric: str) -> list[float]:
    """The values of the runs that did not fail. For `success`, a failed run counts as a 0."""
    if metric == "success":
        return [0 if row["failure"] else row.get(metric) or 0 for row in rows]
    values = (row.get(metric) for row in rows if not row["failure"])
    return [value for value in values if isinstance(value, float | int)]


def quartiles(values: list[float], metric: str = "") -> dict[str, float]:
    """The one statistic of every table and figure. For `success`, all three are the share."""
    if not values or metric == "success":
        return dict.fromkeys(QUARTILES, float(np.mean(values)) if values else np.nan)
    return {name: float(np.quantile(values, share)) for name, share in QUARTILES.items()}
