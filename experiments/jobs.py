"""Running a job in its folder. JAX is imported late: a run is resumable from its first second."""

import os
import sys
from pathlib import Path
from typing import Any

from . import hardware
from .config import Config, validated
from .folders import provenance, sweeps
from .folders.run_folder import RunFolder
from .run import tracking


def start(path: Path, values: dict[str, Any], overrides: list[str], sweep: str | None) -> None:
    config, folder = validated(values), RunFolder(path)
    with folder.locked():
        folder.claim(values, provenance.at_launch(overrides, sweep))
        try:
            run(folder, config)
        except Exception:
            if not any(path.glob("**/metrics.jsonl")) and not folder.summary_file.exists():
                folder.release()  # so that the corrected command may use the folder
            raise


def finish_sweep(sweep: Path) -> None:
    """Write the table and the figures, and fail if any job did."""
    from . import figures  # matplotlib

    rows, keys = sweeps.collect(sweep)
    figures.draw_sweep(sweep, rows, keys)
    print(f"results: {sweep / 'results.csv'}")
    bad = dict.fromkeys(
        r["job"] for r in rows if r["status"] not in ("finished", "converged", "stopped_early")
    )
    if bad:
        jobs = len({row["job"] for row in rows})
        raise ValueError(f"{len(bad)} of {jobs} jobs failed: {', '.join(bad)}")


def run(folder: RunFolder, config: Config) -> None:
    tracking.check(config)
    hardware.heal_compiled()  # a launcher's worker has not been through the command line
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # for the user's own components
    if config.replicas > 1:  # a single machine's products use all cores as they are
        hardware.use_all_cores()
    from . import studies
    from .run import training

    (training if config.study is None else studies).run(folder, config)
