"""The run's metrics, mirrored to Weights & Biases: online with credentials, else offline."""

import math
import os
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..config import Config
from ..folders import schemas
from ..folders.run_folder import Metrics, RunFolder, read_json, read_metrics
from ..messages import note, warn
from ..reports.progress import phase

CONNECT_SECONDS = 20  # A run waits this long for W&B, and then logs offline.
# These figures show statistics of all the rows, and name no value. Any other may show a row: data,
# completions and components do, samples and weights can copy one, and their axes quote cells.
AGGREGATE_FIGURES = (
    *("learning", "cooccurrences", "energy", "contacts", "precision", "correlations"),
    *(
        "schedules",
        "estimators",
        "equilibrium",
        "probabilities",
        "synchrony",
        "course",
        "neighbours",
    ),
)
PUBLIC_DATASETS = tuple(
    f"bmjax.experiments.components.datasets.{name}"
    for name in (
        *("bars_and_stripes", "noisy_bars", "clusters", "parity", "encoder", "shifter"),
        *("digits", "density", "mnist"),
    )
)


def check(config: Config) -> None:
    """Refuse a project name that W&B would. W&B checks WANDB_PROJECT even if the key is set."""
    if _is_disabled(config):
        return
    projects = {
        "WANDB_PROJECT": os.environ.get("WANDB_PROJECT"),
        "config key 'tracking.project'": config.tracking.project,
    }
    for source, project in projects.items():
        try:
            _wandb().Settings(project=project)
        except _wandb().Error as error:
            raise ValueError(f"{source}: {error}; a team's name goes in tracking.entity") from error


def refuse_sweep_under_agent() -> None:
    """Under an agent, W&B ignores the id that it is given and logs every job to the agent's run."""
    if os.environ.get("WANDB_SWEEP_ID"):
        raise ValueError(
            "a W&B agent has one run for this command, so a sweep's jobs would all log to it: drop"
            " -m and let the agent vary those keys, or use replicas=N for several seeds"
        )


@contextmanager
def wandb_logger(folder: RunFolder, config: Config) -> Iterator[Callable[[Metrics], None]]:
    """Yield a function that logs a line. A resumed run first sends the lines that W&B lacks."""
    if _is_disabled(config):
        yield lambda metrics: None
        return
    run = _open_wandb_run(folder, config)
    first_unsent = run.step
    if not run.offline:
        note(f"logging online to W&B, at {run.url}; tracking=offline keeps a run on this computer")

    def log(metrics: Metrics) -> None:
        if metrics["step"] >= first_unsent:
            run.log(metrics, step=metrics["step"], commit=True)

    exit_code = 1
    try:
        for metrics in read_metrics(folder.path):
            log(metrics)
        yield log
        _log_course(run, folder)
        summary = folder.summary()
        run.summary.update({name: summary[name] for name in summary if name != "provenance"})
        for picture in sorted(folder.path.glob("figures/*.png")):
            if picture.stem in AGGREGATE_FIGURES or _may_upload_rows(config):
                run.summary[f"figures/{picture.stem}"] = _wandb().Image(str(picture))
        exit_code = 0
    finally:
        offline, files = run.offline, Path(run.dir).parent
        with phase("closing W&B"):
            run.finish(exit_code=exit_code)
    if offline:
        note(f"W&B is offline; to upload: wandb login && wandb sync {shlex.quote(str(files))}")


def _log_course(run: Any, folder: RunFolder) -> None:
    """Log a line for each snapshot, with the logarithm of its step as the charts' x axis."""
    if not folder.course_file.exists():
        return
    course = read_json(folder.course_file, schemas.Course)
    run.define_metric("course/log10_step")
    run.define_metric("course/*", step_metric="course/log10_step")
    names = "train_log_likelihood", "valid_log_likelihood", "mixing_time", "is_mixed"
    for number, step in enumerate(course["steps"]):
        if step:
            line = {"step": step, "log10_step": math.log10(step)}
            line |= {name: course[name][number] for name in names if course[name] is not None}
            spectrum = enumerate(course["singular_values"][number], start=1)
            line |= {f"singular_value_{rank}": value for rank, value in spectrum}
            run.log({f"course/{name}": value for name, value in line.items()})


def _is_disabled(config: Config) -> bool:
    return "disabled" in (config.tracking.mode, os.environ.get("WANDB_MODE"))


def _may_upload_rows(config: Config) -> bool:
    """The model that `init` names may have learned private rows, whatever the dataset is now."""
    is_public = config.dataset.get("_target_") in PUBLIC_DATASETS and not config.init
    return is_public or config.tracking.upload_rows


def _wandb() -> Any:
    import wandb  # This takes seconds.

    return wandb


def _open_wandb_run(folder: RunFolder, config: Config) -> Any:
    """An online run if the config allows it and W&B can be reached, and otherwise offline."""
    os.environ.setdefault("WANDB_SILENT", "true")
    wandb, provenance, tracking = _wandb(), folder.provenance(), config.tracking
    sweep = provenance["sweep"]
    options = {
        "id": provenance["id"],
        "name": f"{sweep}/{folder.path.name}" if sweep else folder.path.name,
        "group": sweep,
        "project": provenance["wandb_agent"]["project"] or tracking.project or "bmjax",
        "entity": provenance["wandb_agent"]["entity"] or tracking.entity or None,
        "dir": folder.path,
        "config": config.model_dump(mode="json"),
        "reinit": "create_new",
        # The console quotes cells. An account that saves code would upload the working tree's git
        # diff, with the changed rows of any table in it.
        "settings": wandb.Settings(console="off", save_code=False, init_timeout=CONNECT_SECONDS),
    }
    if tracking.mode == "auto":
        try:
            # With credentials at hand this asks nothing and calls no server. It is False offline.
            if wandb.login(prompt=False, verify=False):
                return wandb.init(mode="online", resume="allow", **options)
        except wandb.Error as error:
            warn(f"cannot reach W&B, so logging offline: {error}")
    return wandb.init(mode="offline", **options)
