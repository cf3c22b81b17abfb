"""`bmjax resume`: go on with a run or a sweep that was stopped."""

from pathlib import Path

from .. import jobs
from ..folders import sweeps


def resume(folder: str, here: bool = False) -> None:
    path = Path(folder).absolute()
    if not (path / "multirun.yaml").exists():
        jobs.resume(path)
        return
    from . import launching  # Hydra

    sweeps.collect(path)  # damage to what the table needs shows before any work
    launching.relaunch(path, here=here)
    jobs.finish_sweep(path)
