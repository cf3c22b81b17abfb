"""Running a job in its folder. JAX is imported late: a run is resumable from its first second."""

import os
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

from . import hardware
from .config import Config, parse_config
from .folders import provenance, sweep_table, sweeps
from .folders.run_folder import RunFolder
from .messages import say, warn
from .reports.progress import phase
from .run import tracking


def start(path: Path, values: dict[str, Any], overrides: list[str], sweep: str | None) -> None:
    config, folder = parse_config(values), RunFolder(path)
    with folder.locked():
        claim(path, values, overrides, sweep)
        try:
            run(folder, config)
        except Exception:
            has_results = folder.summary_file.exists() or folder.study_file.exists()
            if not (has_results or any(path.glob("**/metrics.jsonl"))):
                folder.release()  # The corrected command may then use the same folder.
            raise


def claim(path: Path, values: dict[str, Any], overrides: list[str], sweep: str | None) -> None:
    """Give a new run its folder and config, so that it can be resumed from now on."""
    RunFolder(path).claim(values, provenance.at_launch(overrides, sweep))


def resume(path: Path) -> None:
    """Go on with the run in `path`."""
    folder = RunFolder(path)
    config = folder.config()
    if folder.summary_file.exists():
        folder.summary()  # This refuses a damaged one.
        say(f"{path} is finished; nothing to do")
        return
    recorded = folder.provenance()
    versions = provenance.versions()
    if changed := [name for name in versions if recorded["versions"].get(name) != versions[name]]:
        warn(f"the run began with other versions of {', '.join(changed)}; bits may differ")
    with _reopened(folder):
        folder.remove_drafts()
        run(folder, config)


def measure_course(path: Path) -> None:
    """Measure the snapshots of a run that has ended or was stopped, on the data that it had."""
    from .run import snapshots

    folder = RunFolder(path.absolute())
    config = _with_stored_init(folder, folder.config())
    with _reopened(folder):
        make_user_components_importable()
        snapshots.measure_afterwards(folder, config)


@contextmanager
def _reopened(folder: RunFolder) -> Iterator[None]:
    """Lock a run's folder, and work in the directory in which the run began."""
    working_directory = Path(folder.provenance()["working_directory"])
    with folder.locked(), chdir(working_directory if working_directory.is_dir() else Path.cwd()):
        yield


def _with_stored_init(folder: RunFolder, config: Config) -> Config:
    """The model that `init` named may have changed, so a run reads its folder's copy."""
    return config.model_copy(update={"init": config.init and str(folder.init_file.absolute())})


def finish_sweep(sweep: Path) -> None:
    """Write the table and the figures, and fail if any job did."""
    from . import figures  # Importing matplotlib is slow.

    rows, keys = sweeps.collect(sweep)
    figures.draw_sweep(sweep, rows, keys)
    say(*sweep_table.write(sweep, rows, keys), f"results: {sweep / 'results.csv'}")
    if failed := dict.fromkeys(row["job"] for row in rows if row["status"] not in sweeps.SUCCESSES):
        job_count = len({row["job"] for row in rows})
        raise ValueError(f"{len(failed)} of {job_count} jobs failed: {', '.join(failed)}")


def run(folder: RunFolder, config: Config) -> None:
    """Set this process up for the job, and do it."""
    with phase("starting"):
        tracking.check(config)
        # A launcher's worker has not been through the command line.
        hardware.replace_damaged_cache_entries()
        make_user_components_importable()
        if config.replicas > 1:  # A single machine's matrix products use all cores already.
            hardware.use_all_cores()
        from .run import training

    config = _with_stored_init(folder, config)
    with phase("working"):
        (training.run_study if config.study is not None else training.run)(folder, config)


def make_user_components_importable() -> None:
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
