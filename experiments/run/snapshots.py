"""Keeping a run's snapshots, and measuring the course of learning from them."""

from dataclasses import asdict

import jax
import numpy as np

import bmjax
from bmjax.learning import replicas
from bmjax.learning.driver import Callback, Progress
from bmjax.learning.snapshots import machine_steps, taking

from ..config import Config
from ..folders.run_folder import RunFolder, write_json
from ..folders.snapshot_folder import SnapshotFolder
from ..messages import warn
from ..reports.progress import phase
from .assembly import Assembly, assemble


def callbacks(folder: RunFolder, assembly: Assembly, start: Progress) -> list[Callback]:
    """What writes the snapshots after `start`. It must come before the checkpoint's callback."""
    config = assembly.config
    if not config.tracking.kept_snapshots:
        return []
    stores = list(map(SnapshotFolder, folder.replicas(config.replicas)))
    machine_of = replicas.machine_reader(assembly.trainer)

    def write(progress: Progress) -> None:
        for replica, step in enumerate(machine_steps(progress)):
            stores[replica].path.mkdir(parents=True, exist_ok=True)
            machine = machine_of(progress.state, replica)
            assembly.write_model(stores[replica].file(step), machine)

    for store in stores:  # A killed run may have gone further than its last checkpoint.
        for step in filter(lambda step: step > start.step, store):
            store.file(step).unlink()
    if not start.over:  # The course of a stopped run would lack the snapshots to come.
        for path in (folder.course_file, *folder.path.glob("figures/course.*")):
            path.unlink(missing_ok=True)
    return taking(config.tracking.kept_snapshots, start.steps, write)


def write_course(folder: RunFolder, assembly: Assembly) -> None:
    """Write `course.json` from the first replica's snapshots, if it has any."""
    config, rows = assembly.config, assembly.rows
    if not (snapshots := SnapshotFolder(folder.replicas(config.replicas)[0])):
        return
    try:
        with phase("measuring the snapshots") as bar:
            course = bmjax.analysis.course(
                jax.random.key(config.seed),
                snapshots,
                rows["train"],
                rows.get("valid"),
                weights=assembly.dataset.row_weights,
                effort=config.evaluation.effort,
                progress=bar.update,
            )
    except ValueError as error:  # The run still ends, with its model and its summary.
        warn(f"the course of learning is left out: {error}")
        return
    write_json(folder.course_file, {k: np.asarray(v).tolist() for k, v in asdict(course).items()})


def measure_afterwards(folder: RunFolder, config: Config) -> None:
    """`write_course` for a run that is not going, whose data must be read again."""
    with phase("reading the data"):
        assembly = assemble(config)
    if assembly.data_hash() != folder.provenance().get("data_sha256"):
        raise ValueError("the data has changed since the run began, so restore it")
    write_course(folder, assembly)
