"""Figures, drawn from a run's or a sweep's folder alone."""

from pathlib import Path

from .. import sweeps
from ..run_folder import RunFolder
from .run import draw_run
from .sweep import draw_sweep

__all__ = ["draw_run", "draw_sweep", "figures"]


def figures(folder: str, key: str | None, metric: str | None) -> None:
    """The `bmjax figures` command."""
    path = Path(folder)
    if jobs := sweeps.job_folders(path):
        rows, keys = sweeps.collect(path)
        if key is not None and key not in keys:
            raise ValueError(f"{key} was not swept; the swept keys are: {', '.join(keys)}")
        draw_sweep(path, rows, keys, key, metric)
        for job in map(RunFolder, jobs if key is None and metric is None else []):
            if job.config_file.exists():
                draw_run(job)
    elif key is not None or metric is not None:
        raise ValueError(f"--key and --metric are for a sweep's folder, and {folder} is not one")
    else:
        draw_run(RunFolder(path))
    if not (path / "figures").exists():
        raise ValueError(f"{folder} has no results to draw yet")
    print(f"figures: {path / 'figures'}")
