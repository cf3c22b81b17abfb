"""`bmjax resume`: go on with a run or a sweep that was stopped."""

from pathlib import Path

from .. import jobs
from ..folders import sweeps
from ..run import tracking


def resume(folder: str, here: bool = False) -> None:
    """Resume one run, or hand a sweep's unfinished jobs to its launcher."""
    path = Path(folder).absolute()
    if not (path / "multirun.yaml").exists():
        try:
            jobs.resume(path)
        except Exception as error:
            if (path / sweeps.JOB_FILE).exists():  # The sweep's table will show the failure.
                sweeps.record_failure(path, error)
            raise
        return
    from . import launching  # Importing Hydra is slow.

    tracking.refuse_sweep_under_agent()
    sweeps.collect(path)  # This reports a damaged file before any work is done.
    launching.relaunch(path, here=here)
    jobs.finish_sweep(path)
