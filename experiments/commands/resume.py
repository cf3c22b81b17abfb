"""`bmjax resume`: go on with a run or a sweep that was stopped."""

from contextlib import chdir
from pathlib import Path

from .. import jobs
from ..folders import provenance, sweeps
from ..folders.run_folder import RunFolder
from ..messages import note, warn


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
        jobs.run(run, config)


def _resume_sweep(sweep: Path) -> None:
    """Go on with every job that had started, one after another."""
    sweeps.collect(sweep)  # damage to what the table needs shows before any work
    for job in sweeps.job_folders(sweep):
        if RunFolder(job).config_file.exists() or RunFolder(job).provenance_file.exists():
            with sweeps.failure_recorded(job):
                resume(str(job))
    note("jobs that had not started are not run: launch those as a new sweep")
    jobs.finish_sweep(sweep)
