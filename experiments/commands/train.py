"""`bmjax train`: from Hydra's command line to a run, or to the jobs of a sweep."""

import os
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, OverrideParseException
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from .. import jobs, messages
from ..config import validated
from ..folders import sweeps
from .overrides import DATA_KEYS, literal, mapping


class SweepFolder(Callback):
    """Learns from Hydra where a sweep goes, before anything is written there."""

    started: ClassVar[list[Path]] = []

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        folder = Path(config.hydra.sweep.dir).absolute()
        if sweeps.job_folders(folder) or (folder / "config.yaml").exists():
            messages.note(f"error: {folder} already holds results: choose another folder")
            sys.exit(1)  # Hydra turns a callback's other exceptions into warnings
        self.started.append(folder)


def train(arguments: list[str]) -> None:
    sweeping = bool({"-m", "--multirun"} & set(arguments))
    if sweeping and any(argument.startswith("hydra.run.dir=") for argument in arguments):
        raise ValueError("a sweep's folder is set by hydra.sweep.dir, not hydra.run.dir")
    flags = ["--multirun"] if sweeping else []  # Hydra wants it before the overrides
    overrides = [literal(a, sweeping) for a in arguments if a not in ("-m", "--multirun")]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # raise, rather than print several lines
    saved, sys.argv = sys.argv, ["bmjax train", *flags, *overrides]
    SweepFolder.started.clear()
    single: list[Callable[[], None]] = []

    def task(config: DictConfig) -> None:
        launch = HydraConfig.get()
        folder, given = Path(launch.runtime.output_dir), list(launch.overrides.task)
        if launch.mode == RunMode.MULTIRUN:
            _sweep_job(folder, config, given, Path(launch.sweep.dir).name)
        else:  # it runs once Hydra has returned, which would add lines of its own to an error
            single.append(partial(_start, folder, config, given, None))

    try:
        hydra.main("pkg://bmjax.conf", "train", version_base="1.3")(task)()
        for start in single:
            start()
    except (HydraException, OmegaConfBaseException) as error:
        raise ValueError(_hydra_cause(error)) from error
    except Exception as error:  # a job's process died, and its launcher gave up
        for folder in filter(sweeps.job_folders, SweepFolder.started):
            sweeps.collect(folder)
            cause = messages.cause(error).partition("\n")[0]
            raise ValueError(
                f"the sweep broke off: {cause}; to go on: bmjax resume {folder}"
            ) from error
        raise
    finally:
        sys.argv = saved
    for folder in SweepFolder.started:
        jobs.finish_sweep(folder)


def _start(folder: Path, config: DictConfig, overrides: list[str], sweep: str | None) -> None:
    jobs.start(folder, _resolved(config, overrides), overrides, sweep)


def _sweep_job(folder: Path, config: DictConfig, overrides: list[str], sweep: str) -> None:
    sweeps.record_job(folder, overrides)
    with sweeps.failure_recorded(folder):
        _start(folder, config, overrides, sweep)


def _resolved(config: DictConfig, overrides: list[str]) -> dict[str, Any]:
    """Plain values, with paths that hold from any directory. What the user set is not searched."""
    try:
        values = cast(dict, OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
    except MissingMandatoryValue as error:
        raise ValueError(f"config key '{error.full_key}' needs a value") from error
    validated(values)
    for group, name in (key.split(".") for key in DATA_KEYS):
        section = values.get(group) or {}
        if str(section.get("_target_")).startswith("bmjax.") and section.get(name) is not None:
            section[name] = str(Path(str(section[name])).expanduser().absolute())
    if isinstance(types := values["dataset"].get("types"), str) and types[:1] + types[-1:] == "{}":
        values["dataset"]["types"] = mapping(types)
    given = {override.partition("=")[0].lstrip("+") for override in overrides}
    for name, axis in list((values["search"] or {"axes": {}})["axes"].items()):
        keys = set().union(*axis)
        if any(f"{own}.".startswith(f"{key}.") for own in given for key in keys):
            del values["search"]["axes"][name]
            messages.note(
                f"your settings stand, so there is no search over {', '.join(sorted(keys))}"
            )
    return values


def _hydra_cause(error: Exception) -> str:
    text = str(error) or str(error.__cause__)
    if unknown := re.match(r"Could not override '([^']*)'", text):
        return f"unknown config key '{unknown[1]}'"
    if isinstance(error, OverrideParseException):
        return f"cannot read {error.override!r}: write KEY=VALUE, with unusual values in quotes"
    if text.startswith("Ambiguous value"):
        return f"{text.splitlines()[0]}: add -m to sweep, or write a list in [brackets]"
    return text.partition("Config search path")[0]
