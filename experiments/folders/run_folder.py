"""The files of a run. Each is replaced whole, or only ever appended to."""

import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import filelock
from omegaconf import OmegaConf
from pydantic import BaseModel, ValidationError

from bmjax.io import atomic

from ..config import Config, escape_interpolations, parse_config, unescape_interpolations
from . import schemas

FORMAT_VERSION = 1
Metrics = dict[str, Any]


class RunFolder:
    """The paths of a run's files, and the readers that refuse damaged ones."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.config_file = path / "config.yaml"
        self.provenance_file = path / "provenance.json"
        self.summary_file = path / "summary.json"  # It is written last, and marks a finished run.
        self.measurements_file = path / "measurements.npz"
        self.study_file = path / "study.json"
        self.course_file = path / "course.json"
        self.search_file = path / "search.json"
        self.pretrained_file = path / "pretrained.npz"
        self.init_file = path / "init.npz"  # a copy of the model that the run began from

    def replicas(self, count: int) -> list[Path]:
        """Where each replica's model and metrics go."""
        if count == 1:
            return [self.path]
        return [self.path / "replicas" / f"{number:03d}" for number in range(count)]

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            lock = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise ValueError(f"{self.path} is in use by a run that is still going") from None
        with lock:
            yield

    def remove_drafts(self) -> None:
        """Remove the drafts of files that a killed run was writing."""
        for draft in self.path.rglob(atomic.DRAFT.format("?" * 12)):  # for the 12 random hex digits
            draft.unlink()

    def claim(self, config: dict[str, Any], provenance: dict[str, Any]) -> None:
        """Make this the folder of a new run, if it holds nothing that the run would replace."""
        run_files = (
            "config.yaml provenance.json summary.json metrics.jsonl model.npz checkpoint.npz"
            " measurements.npz search.json study.json init.npz replicas figures multirun.yaml"
            " couplings.csv confusion.csv checkpoint.previous.npz snapshots course.json"
        )
        for name in run_files.split():
            if os.path.lexists(self.path / name):
                raise ValueError(
                    f"{self.path} already holds {name}: choose another hydra.run.dir, or go on with"
                    " that run by bmjax resume"
                )
        write_json(self.provenance_file, {"format_version": FORMAT_VERSION} | provenance)
        if config.get("init"):
            with atomic.replacing(self.init_file) as file:
                file.write(Path(config["init"]).read_bytes())
        # With this defaults list the file is a whole Hydra config, which repeats the run.
        text = OmegaConf.to_yaml({"defaults": ["launch", "_self_"]} | escape_interpolations(config))
        atomic.write_text(self.config_file, text)

    def release(self) -> None:
        """Undo `claim`, for a run that could not start."""
        optional = self.init_file, self.search_file, self.pretrained_file
        for path in (self.config_file, self.provenance_file, *optional):
            path.unlink(missing_ok=True)

    def config(self) -> Config:
        if not self.config_file.is_file():
            raise ValueError(
                f"{self.path} is not a run folder: it has no config.yaml, nor a sweep's"
                " multirun.yaml"
            )
        try:
            values = dict(cast(dict, OmegaConf.to_container(OmegaConf.load(self.config_file))))
            values.pop("defaults", None)
            return parse_config(unescape_interpolations(values))
        except Exception as error:  # PyYAML and OmegaConf raise exceptions of their own.
            raise ValueError(f"{self.config_file} is damaged: {error}") from error

    def provenance(self) -> dict[str, Any]:
        stored = read_json(self.provenance_file, schemas.Version)
        if stored.get("format_version", 0) > FORMAT_VERSION:
            raise ValueError(f"{self.path} was written by a newer bmjax: upgrade bmjax")
        return read_json(self.provenance_file, schemas.Provenance)

    def summary(self) -> dict[str, Any]:
        try:
            return read_json(self.summary_file, schemas.Summary)
        except ValueError as error:
            raise ValueError(f"{error}; delete it, and bmjax resume writes it again") from error


def write_json(path: Path, values: dict[str, Any]) -> None:
    text = json.dumps(_to_strict_json(values), indent=2, ensure_ascii=False)
    atomic.write_text(path, text + "\n")


def read_json(path: Path, schema: type[BaseModel]) -> dict[str, Any]:
    with report_as_damage(path):
        return _parse_json(path.read_bytes(), schema)


def read_metrics(folder: Path) -> list[Metrics]:
    """The whole lines of `metrics.jsonl`. A kill or a full disk may have torn the last."""
    path = folder / "metrics.jsonl"
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    with report_as_damage(path):
        return [_parse_json(line, schemas.Line) for line in lines]


def _parse_json(text: bytes, schema: type[BaseModel]) -> dict[str, Any]:
    values = json.loads(text)
    if not isinstance(values, dict):
        raise ValueError("it does not hold a JSON object")
    schema.model_validate(values, strict=True)
    return values


@contextmanager
def report_as_damage(path: Path) -> Iterator[None]:
    """Report any error in this block, which only reads the file's contents, as damage to it."""
    try:
        yield
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        raise ValueError(f"{path} is damaged: '{place}': {fault['msg']}") from error
    except (LookupError, TypeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged: {cause}") from error


class MetricsLog:
    """A `metrics.jsonl`, cut back to the step that the run goes on from."""

    def __init__(self, folder: Path, step: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / "metrics.jsonl"
        if step >= 0 and not self.path.exists():
            raise ValueError(
                f"{self.path} is missing: restore it, or make an empty one to go on without it"
            )
        lines = [line for line in read_metrics(folder) if line["step"] <= step]
        self.last: Metrics = lines[-1] if lines else {"step": -1}
        if self.path.exists():
            atomic.write_text(self.path, "".join(map(_line, lines)))

    def append(self, metrics: Metrics, *, final: bool = False) -> bool:
        """Add the line unless its step is logged already, and return whether the log changed.

        A `final` line replaces an earlier one of the same step.
        """
        if metrics["step"] > self.last["step"]:
            with self.path.open("a") as file:
                file.write(_line(metrics))
        elif final and metrics != self.last:
            lines = [*read_metrics(self.path.parent)[:-1], metrics]
            atomic.write_text(self.path, "".join(map(_line, lines)))
        else:
            return False
        self.last = metrics
        return True

    def sync(self) -> None:
        with self.path.open("a") as file:
            os.fsync(file.fileno())


def _line(metrics: Metrics) -> str:
    return json.dumps(_to_strict_json(metrics)) + "\n"


def _to_strict_json(value: Any) -> Any:
    """JSON has no NaN or infinity: those become null."""
    if isinstance(value, dict):
        return {key: _to_strict_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_to_strict_json, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
