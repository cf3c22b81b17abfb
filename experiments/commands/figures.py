"""`bmjax figures`: draw a run's or a sweep's figures again."""

from pathlib import Path

from ..figures import draw_run, draw_sweep
from ..folders import sweep_table, sweeps
from ..folders.run_folder import RunFolder
from ..folders.snapshot_folder import SnapshotFolder
from ..jobs import measure_course
from ..messages import say


def figures(folder: str, key: str | None, metric: str | None, course: bool) -> None:
    """A sweep's jobs are drawn too, unless a `key` or a `metric` asks for one comparison."""
    path = Path(folder)
    jobs = sweeps.job_folders(path)
    if course:
        _measure_courses(folder, jobs or [path])
    if jobs:
        rows, keys = sweeps.collect(path)
        if key is not None and key not in keys:
            raise ValueError(f"{key} was not swept; the swept keys are: {', '.join(keys)}")
        sweep_table.write(path, rows, keys)
        draw_sweep(path, rows, keys, key, metric)
        for job in map(RunFolder, jobs if course or (key is None and metric is None) else []):
            if job.config_file.exists():
                draw_run(job)
    elif key is not None or metric is not None:
        raise ValueError(f"--key and --metric are for a sweep's folder, and {folder} is not one")
    else:
        draw_run(RunFolder(path))
    if not (path / "figures").exists():
        raise ValueError(f"{folder} has no results to draw yet")
    say(f"figures: {path / 'figures'}")


def _measure_courses(folder: str, runs: list[Path]) -> None:
    begun = [run for run in map(RunFolder, runs) if run.config_file.exists()]
    kept = [run for run in begun if SnapshotFolder(run.replicas(run.config().replicas)[0])]
    if not kept:
        raise ValueError(f"{folder} has no snapshots: a run keeps them with tracking.snapshots=20")
    for run in kept:
        measure_course(run.path)
