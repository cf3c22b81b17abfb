"""Handing a sweep's jobs to Hydra's launchers when it starts, is requeued or is resumed."""

import shutil
import signal
import subprocess
import sys
from contextlib import chdir
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast

from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.core.utils import env_override, setup_globals
from hydra.errors import HydraException
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from .. import hosts, jobs
from ..config import escape_interpolations, parse_config
from ..folders import sweeps
from ..folders.run_folder import RunFolder
from ..messages import cause, muted, note, say, warn
from ..reports.progress import phase
from .overrides import hydra_cause, quote, resolve_config, task_overrides


def run_job(settings: Any, config: DictConfig) -> None:
    """Run one job. If a scheduler requeues it, this is called again and resumes it."""
    folder, overrides = Path(settings.runtime.output_dir), task_overrides(settings)
    sweep, run = Path(settings.sweep.dir), RunFolder(folder)
    _take_devices(settings.launcher, sweep)
    sweeps.record_job(folder, overrides)
    _announce(folder)
    with sweeps.catch_and_record_failure(folder):
        if run.config_file.exists() and run.provenance().get("overrides") == overrides:
            jobs.resume(folder)
        else:
            jobs.start(folder, resolve_config(config, overrides), overrides, sweep.name)


def _announce(folder: Path) -> None:
    overrides = sweeps.overrides_of(folder).items()
    say(f"job {folder.name}: {' '.join(f'{key}={value}' for key, value in overrides)}")


def rehearse(settings: Any) -> None:
    """Check every job's config before any has started, if the sweep is a grid."""
    if _class_name(settings.sweeper) != "BasicSweeper":
        return
    from ..run import rehearsal  # Importing JAX is slow.

    jobs.make_user_components_importable()
    grid, checks = _Grid(settings, Path()), rehearsal.Rehearsal()
    with phase("checking the jobs"), muted():
        for index, job_overrides in enumerate(grid.jobs):
            try:
                _, overrides, config = grid.compose_job(index, index)
                checks.check(parse_config(resolve_config(config, overrides)))
            except (HydraException, OmegaConfBaseException, ValueError) as error:
                job = f"job {index} ({' '.join(job_overrides)})"
                raise ValueError(f"{job}: {hydra_cause(error)}") from error


class _Grid:
    """The jobs of a sweep, from Hydra's own settings."""

    def __init__(self, settings: Any, sweep: Path) -> None:
        self.sweep, self.name = sweep, settings.job.config_name
        self.loader = _config_loader(settings.runtime.config_sources)
        self.overrides = cast(dict, OmegaConf.to_container(settings.overrides))  # with ${...} as is
        sweeper = settings.sweeper
        params: Any = OmegaConf.to_container(sweeper.params) if sweeper.params else {}
        overrides = [*(f"{key}={value}" for key, value in params.items()), *self.overrides["task"]]
        parsed = OverridesParser.create(self.loader).parse_overrides(overrides)
        (self.jobs,) = BasicSweeper.split_arguments(parsed, None)

    def compose_job(self, index: int, number: int) -> tuple[Path, list[str], DictConfig]:
        """The folder, overrides and config of job `index`, if Hydra gives it this `number`."""
        overrides = [*self.overrides["hydra"], *self.jobs[index]]
        config = self.loader.load_configuration(self.name, overrides, RunMode.RUN)
        with open_dict(config):
            config.hydra.job.num = config.hydra.job.id = number
        HydraConfig.instance().set_config(config)
        task_config = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        folder = self.sweep / str(config.hydra.sweep.subdir)
        return folder, task_overrides(config.hydra), task_config


def _take_devices(launcher: Any, sweep: Path) -> None:
    """Jobs that run side by side on this computer must share its GPUs."""
    kind = _class_name(launcher)
    if kind == "LocalLauncher" or (kind == "JoblibLauncher" and launcher.n_jobs != 1):
        hosts.share_gpus(sweep.absolute())


def _class_name(plugin: Any) -> str:
    return str(plugin["_target_"]).rpartition(".")[2]


def relaunch(sweep: Path, *, here: bool = False) -> None:
    """Run all the jobs that are not finished, by the sweep's own launcher or else `here`."""
    settings = _read_hydra_settings(sweep)
    working_directory = Path(settings.runtime.cwd)
    with chdir(working_directory if working_directory.is_dir() else Path.cwd()):
        claim_error = None
        try:
            _claim_unstarted_jobs(sweep, settings)
        except (HydraException, OmegaConfBaseException, ValueError) as error:
            claim_error = str(error).partition("\n")[0]  # The jobs that did begin still go on.
        waiting = [job for job in _started_jobs(sweep) if not RunFolder(job).summary_file.exists()]
        if here or not waiting or not _can_launch(settings.launcher):
            for folder in waiting:
                _resume_job(folder, settings, in_subprocess=False)
        else:
            _launch(sweep, settings, waiting)
    if claim_error:
        sweeps.collect(sweep)
        raise ValueError(f"the jobs that never began cannot be started: {claim_error}")


def _read_hydra_settings(sweep: Path) -> Any:
    """Hydra's own settings, as it wrote them down when the sweep began."""
    version.setbase("1.3")
    setup_globals()
    Plugins.instance()  # This registers the sources of configs.
    try:
        settings = OmegaConf.load(sweep / "multirun.yaml").hydra
        # Reading these keys shows whether the file is whole.
        _ = settings.launcher["_target_"], settings.overrides.task, settings.runtime.cwd
    except Exception as error:  # PyYAML and OmegaConf raise exceptions of their own.
        raise ValueError(f"{sweep / 'multirun.yaml'} is damaged: {cause(error)}") from error
    return settings


def _can_launch(launcher: Any) -> bool:
    if (kind := _class_name(launcher)) == "BasicLauncher":
        return False
    parts = str(launcher["_target_"]).split(".")
    installed = all(find_spec(".".join(parts[:depth])) for depth in (1, 2))
    if not installed or (kind == "SlurmLauncher" and not shutil.which("sbatch")):
        note(f"the sweep's {kind} is not at hand, so its jobs run here, one after another")
        return False
    return True


def _config_loader(sources: Any) -> ConfigLoaderImpl:
    path = ConfigSearchPathImpl()
    for source in sources:
        path.append(source.provider, f"{source.schema}://{source.path}")
    return ConfigLoaderImpl(path)


def _started_jobs(sweep: Path) -> list[Path]:
    files = "config.yaml", "provenance.json", "summary.json"
    folders = sweeps.job_folders(sweep)
    return [folder for folder in folders if any((folder / name).exists() for name in files)]


def _claim_unstarted_jobs(sweep: Path, settings: Any) -> None:
    """Give each job that never began its folder and config, so that it can be resumed."""
    if _class_name(settings.sweeper) != "BasicSweeper":
        warn("only a grid's jobs are known beforehand, so no new ones are started")
        return
    grid = _Grid(settings, sweep)
    started = {job: sweeps.overrides_of(job) for job in _started_jobs(sweep)}
    if (missing := len(grid.jobs) - len(started)) <= 0:
        return

    # A shuffled grid has another order each time, so jobs are known by their values first.
    unmatched = []
    for index in range(len(grid.jobs)):
        folder, overrides, _ = grid.compose_job(index, index)
        values = sweeps.overrides_by_key(overrides)
        if matches := [job for job in started if started[job] == values]:
            del started[folder if folder in matches else matches[0]]
        else:
            unmatched.append((index, folder))
    unstarted = [index for index, folder in unmatched if folder not in started]
    if len(unstarted) != missing:
        raise ValueError("the jobs in the folder are not those of its command")
    for index in unstarted:
        taken = _started_jobs(sweep)
        places = (grid.compose_job(index, number) for number in (index, *range(len(grid.jobs))))
        if not (free := next((place for place in places if place[0] not in taken), None)):
            raise ValueError("hydra.sweep.subdir gives two jobs one folder")
        folder, overrides, config = free
        folder.mkdir(parents=True, exist_ok=True)
        sweeps.record_job(folder, overrides)
        with sweeps.catch_and_record_failure(folder), RunFolder(folder).locked():
            jobs.claim(folder, resolve_config(config, overrides), overrides, sweep.name)


def _launch(sweep: Path, settings: Any, waiting: list[Path]) -> None:
    """Resume the `waiting` jobs by the launcher. Each one's only override is its index."""
    sources = settings.runtime.config_sources
    loader = _config_loader(source for source in sources if source.schema != "file")
    folder = quote(escape_interpolations(str(sweep)))
    folder_overrides = [f"hydra.sweep.dir={folder}", "hydra.sweep.subdir=."]
    config = loader.load_configuration("launch", folder_overrides, RunMode.MULTIRUN)
    with open_dict(config):
        config.hydra = OmegaConf.to_container(config.hydra)  # This drops the launcher's schema.
        config.hydra.launcher = settings.launcher
    task = partial(_resume_nth_job, sweep, settings, waiting)
    context = HydraContext(loader, Callbacks())
    launcher = Plugins.instance().instantiate_launcher(context, task, config)
    try:
        launcher.launch([[f"+job={number}"] for number in range(len(waiting))], 0)
    except Exception as error:
        raise broken_sweep_error(sweep, error) from error


def broken_sweep_error(sweep: Path, error: Exception) -> ValueError:
    sweeps.collect(sweep)
    reason = cause(error).partition("\n")[0]
    return ValueError(f"the sweep broke off: {reason}; to go on: bmjax resume {sweep}")


def _resume_nth_job(sweep: Path, settings: Any, waiting: list[Path], config: DictConfig) -> None:
    _take_devices(settings.launcher, sweep)
    is_joblib = _class_name(settings.launcher) == "JoblibLauncher"
    _resume_job(waiting[config.job], settings, in_subprocess=is_joblib)


def _resume_job(folder: Path, settings: Any, *, in_subprocess: bool) -> None:
    """When one of joblib's workers dies, all are ended. A job in a subprocess dies alone."""
    with sweeps.catch_and_record_failure(folder), env_override(settings.job.env_set):
        _announce(folder)
        if not in_subprocess:
            jobs.resume(folder)
            return
        command = [sys.executable, "-m", "bmjax.experiments", "resume", str(folder)]
        if (status := subprocess.run(command).returncode) < 0:
            raise ValueError(f"its process was killed by {signal.Signals(-status).name}")
