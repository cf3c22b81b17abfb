"""`bmjax train`: from Hydra's command line to a run, or to the jobs of a sweep."""

import os
import sys
from pathlib import Path
from typing import Any, ClassVar

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from .. import jobs, messages
from ..folders import sweeps
from ..run import tracking
from . import launching
from .overrides import (
    allow_dataset_keys,
    hydra_cause,
    quote_override,
    resolve_config,
    task_overrides,
)

SWEEP_FLAGS = {"-m", "--multirun"}


class SweepFolder(Callback):
    """Learns from Hydra where a sweep goes, before anything is written there."""

    started: ClassVar[list[Path]] = []

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        folder = Path(config.hydra.sweep.dir).absolute()
        try:
            tracking.refuse_sweep_under_agent()
            sweeps.check_folder_is_free(folder)
            launching.rehearse(config.hydra)
        except ValueError as error:
            messages.note(f"error: {error}")
            sys.exit(1)  # Hydra turns a callback's other exceptions into warnings.
        self.started.append(folder)


def train(arguments: list[str]) -> None:
    """Hand the command line to Hydra, which calls `task` once for a run, or for each job."""
    sweeping = bool(SWEEP_FLAGS & set(arguments))
    if sweeping and any(argument.startswith("hydra.run.dir=") for argument in arguments):
        raise ValueError("a sweep's folder is set by hydra.sweep.dir, not hydra.run.dir")
    flags = ["--multirun"] if sweeping else []  # Hydra wants it before the overrides.
    overrides = [quote_override(text, sweeping) for text in arguments if text not in SWEEP_FLAGS]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises, rather than print several lines.
    original_argv, sys.argv = sys.argv, ["bmjax train", *flags, *allow_dataset_keys(overrides)]
    SweepFolder.started.clear()
    single_runs: list[tuple[Path, DictConfig, list[str]]] = []

    def task(config: DictConfig) -> None:
        settings = HydraConfig.get()
        if settings.mode == RunMode.MULTIRUN:
            launching.run_job(settings, config)
        else:  # It runs after Hydra has returned, since Hydra would add lines to an error.
            folder = Path(settings.runtime.output_dir)
            single_runs.append((folder, config, task_overrides(settings)))

    try:
        hydra.main("pkg://bmjax.conf", "train", version_base="1.3")(task)()
        for folder, config, overrides in single_runs:
            jobs.start(folder, resolve_config(config, overrides), overrides, None)
    except (HydraException, OmegaConfBaseException) as error:
        raise ValueError(hydra_cause(error)) from error
    except Exception as error:
        if not any(map(sweeps.job_folders, SweepFolder.started)):
            raise
        _recover(SweepFolder.started[0], error)
    finally:
        sys.argv = original_argv
    for folder in SweepFolder.started:
        jobs.finish_sweep(folder)


def _recover(sweep: Path, error: Exception) -> None:
    """Relaunch the sweep if one of joblib's workers was killed. Any other error ends it."""
    if type(error).__name__ != "TerminatedWorkerError":
        raise launching.broken_sweep_error(sweep, error) from error
    messages.note("a worker was killed; the jobs go on from their checkpoints, each by itself")
    launching.relaunch(sweep)
