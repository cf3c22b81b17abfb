"""Starting and resuming a run. JAX is imported late: a run is resumable from its first second."""

import os
import sys
from contextlib import chdir
from pathlib import Path
from typing import Any

from . import hardware, provenance, sweeps, tracking
from .config import Config, validated
from .messages import note, warn
from .run_folder import RunFolder


def start(path: Path, values: dict[str, Any], overrides: list[str], sweep: str | None) -> None:
    config, folder = validated(values), RunFolder(path)
    with folder.locked():
        folder.claim(values, provenance.at_launch(overrides, sweep))
        try:
            _run(folder, config)
        except Exception:
            if not any(path.glob("**/metrics.jsonl")) and not folder.summary_file.exists():
                folder.release()  # so that the corrected command may use the folder
            raise


def resume(folder: str) -> None:
    run = RunFolder(Path(folder).absolute())
    if sweeps.job_folders(run.path):
        _resume_sweep(run.path)
        return
    config = run.config()
    if run.summary_file.exists():
        run.summary()
        print(f"{run.path} is finished; nothing to do")
        return
    recorded = run.provenance()
    if changed := [n for n, v in provenance.versions().items() if recorded["versions"].get(n) != v]:
        warn(f"the run began with other versions of {', '.join(changed)}; bits may differ")
    home = Path(recorded["working_directory"])
    with run.locked(), chdir(home if home.is_dir() else Path.cwd()):
        run.tidy()
        _run(run, config)


def _resume_sweep(sweep: Path) -> None:
    """Go on with every job that had started, one after another."""
    sweeps.collect(sweep)  # damage to what the table needs shows before any work
    for job in sweeps.job_folders(sweep):
        if RunFolder(job).config_file.exists() or RunFolder(job).provenance_file.exists():
            with sweeps.failure_recorded(job):
                resume(str(job))
    note("jobs that had not started are not run: launch those as a new sweep")
    sweeps.finish(sweep)


def _run(folder: RunFolder, config: Config) -> None:
    tracking.check(config)
    hardware.heal_compiled()  # a launcher's worker has not been through the command line
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # for the user's own components
    if config.replicas > 1:  # a single machine's products use all cores as they are
        hardware.use_all_cores()
    from . import studies, training

    (training if config.study is None else studies).run(folder, config)
