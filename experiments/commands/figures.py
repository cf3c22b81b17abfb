"""`bmjax figures`: draw a run's or a sweep's figures again."""

from pathlib import Path

from ..figures import draw_run, draw_sweep
from ..figures.course import draw_unmeasured
from ..folders import sweep_table, sweeps
from ..folders.run_folder import RunFolder
from ..folders.snapshot_folder import SnapshotFolder
from ..jobs import measure_course
from ..messages import cause, say


def figures(folder: str, key: str | None, metric: str | None, course: bool) -> None:
    """A sweep's jobs are drawn too, unless a `key` or a `metric` asks for one comparison."""
    path, failures = Path(folder), []
    if jobs := sweeps.job_folders(path):
        rows, keys = sweeps.collect(path)
        if key is not None and key not in keys:
            raise ValueError(f"{key} was not swept; the swept keys are: {', '.join(keys)}")
        runs = [job for job in map(RunFolder, jobs) if job.config_file.exists()]
        sweep_table.write(path, rows, keys)
        draw_sweep(path, rows, keys, key, metric)
    elif key is not None or metric is not None:
        raise ValueError(f"--key and --metric are for a sweep's folder, and {folder} is not one")
    else:
        runs = [RunFolder(path)]
    if course:
        failures = _measure_courses(folder, runs)
    for run in runs if course or (key is None and metric is None) else []:
        draw_run(run)
        draw_unmeasured(run)
    if failures:
        raise ValueError(f"not measured: {'; '.join(failures)}")
    if not (path / "figures").exists():
        raise ValueError(f"{folder} has no results to draw yet")
    say(f"figures: {path / 'figures'}")


def _measure_courses(folder: str, runs: list[RunFolder]) -> list[str]:
    """Measure the runs that have snapshots. Gives the reasons why any could not be."""
    kept = [run for run in runs if SnapshotFolder(run.replicas(run.config().replicas)[0])]
    if not kept:
        raise ValueError(f"{folder} has no snapshots: a run keeps them with tracking.snapshots=20")
    failures = []
    for run in kept:
        try:
            measure_course(run.path)
        except (ValueError, OSError) as error:
            failures.append(f"{run.path}: {cause(error)}")
    return failures
