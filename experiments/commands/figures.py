"""`bmjax figures`: draw a run's or a sweep's figures again."""

from pathlib import Path

from ..figures import draw_run, draw_sweep
from ..folders import sweep_table, sweeps
from ..folders.run_folder import RunFolder
from ..messages import say


def figures(folder: str, key: str | None, metric: str | None) -> None:
    """A sweep's jobs are drawn too, unless a `key` or a `metric` asks for one comparison."""
    path = Path(folder)
    if jobs := sweeps.job_folders(path):
        rows, keys = sweeps.collect(path)
        if key is not None and key not in keys:
            raise ValueError(f"{key} was not swept; the swept keys are: {', '.join(keys)}")
        sweep_table.write(path, rows, keys)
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
    say(f"figures: {path / 'figures'}")
