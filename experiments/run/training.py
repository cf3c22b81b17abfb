"""A training run or a study, from its folder and config to its results."""

import time
from collections.abc import Callable

from bmjax.families import couplings
from bmjax.learning import replicas
from bmjax.learning.driver import Callback, Progress
from bmjax.learning.step import State, Status

from ..config import Config, build
from ..folders.provenance import hardware
from ..folders.run_folder import Metrics, RunFolder, read_metrics, write_json
from ..messages import note, say, warn
from ..reports.progress import phase
from . import checkpoints, introduction, pretraining, results, snapshots, tracking, trials
from .assembly import Assembly, assemble
from .callbacks import Logger, checkpointing

METRICS_IN_BAR = {"kl": "kl", "gap": "cooccurrence_gap", "fit": "training_fit"}
MIN_STEPS_TO_FAIL = 100  # A shorter run cannot be expected to beat independent units.
MAX_LOSS, MAX_TUNING_LOSS = 1, 0.02  # The nats that a run may lose by chance, without a warning.
REMEDY = "learning=automatic, or a lower learning.rate"


def run(folder: RunFolder, config: Config) -> None:
    """Take the run in `folder` from its last checkpoint, or from the start, to its end."""
    with phase("reading the data"):
        assembly, dataset = assemble(config), None
        # A run that began before 0.2.0 is resumed with the bins that it had then.
        if _data_differs(folder, assembly) and assembly.dataset.with_released_bins:
            dataset = assembly.dataset.with_released_bins()
            assembly = assemble(config, dataset=dataset)
    _record_data(folder, assembly)
    say(*assembly.dataset.report)
    if assembly.dataset.inputs and not assembly.layout.count("input"):
        warn("dataset.inputs has no effect unless architecture=input_output")
    if assembly.dataset.distances is not None and not couplings.is_pairwise(assembly.layout):
        warn("dataset.structure has no effect unless the machine is pairwise, with no hidden units")
    if config.search:
        say(f"choosing settings on validation data, in up to {config.search.trials} trials")
        assembly = assemble(config := trials.choose_settings(folder, config), dataset=dataset)
    if config.pretraining and not config.init:
        assembly = pretraining.with_pretrained_start(folder, assembly, config.pretraining)
    with phase("compiling"):
        measures = [
            build(f"measures.{name}", component, assembly.dataset)
            for name, component in config.measures.items()
        ]
        trainer, start = assembly.trainer, assembly.start()
        say(*introduction.lines(assembly, replicas.count_parameters(start.state)))
        # Some mistakes in the config show only when the learning step is compiled.
        progress = checkpoints.restore(folder.path, start) or replicas.warm_up(trainer, start)
        del start  # It holds several arrays as large as the weights.
    snapshot_callbacks = snapshots.callbacks(folder, assembly, progress)
    logger = Logger(folder, assembly, replicas.Scorer(trainer, measures), progress.step)
    if trainer.estimates_kl and not trainer.monitor.exact(cheap=True):
        note("the machine is too large to enumerate as it learns, so the logged kl is an estimate")
    with tracking.wandb_logger(folder, config) as track:
        progress = _learn(folder, logger, track, progress, snapshot_callbacks)
        states = replicas.take_apart(progress.state)
        results.write(folder, assembly, states, progress.seconds, [log.last for log in logger.logs])
    _warn_if_worse(read_metrics(folder.path), config)
    _report_failure(states, progress.steps)


def run_study(folder: RunFolder, config: Config) -> None:
    """Call the function that the `study` key names, and write its rows and their figures."""
    assert config.study is not None
    write_json(folder.provenance_file, folder.provenance() | hardware())
    began = time.monotonic()
    rows = build("study", config.study, config)
    summary = {"status": "finished", "seconds": round(time.monotonic() - began, 1)}
    write_json(folder.study_file, {"study": config.study["_target_"], "rows": rows})
    with tracking.wandb_logger(folder, config):
        results.finish(folder, config, summary)
    if (table := folder.path / "figures" / "table.md").exists():
        say(table.read_text(encoding="utf-8"))
    say(f"run folder: {folder.path}")


def _warn_if_worse(logged: list[Metrics], config: Config) -> None:
    """Warn if the run ended worse than it began. A trained model is held to a tighter margin."""
    first, last = logged[0], logged[-1]
    margin = MAX_TUNING_LOSS + 3 * (last.get("kl_standard_error") or 0) if config.init else MAX_LOSS
    before, after = first.get("kl"), last.get("kl")
    if before is not None and after is not None and after > before + margin:
        warn(f"the KL divergence rose from {before:.3g} to {after:.3g}; try {REMEDY}")
    before, after = first.get("train_log_likelihood"), last.get("train_log_likelihood")
    if before is not None and after is not None and after < before - margin:
        warn(
            f"the train log-likelihood fell from {before:.3g} to {after:.3g}, so this machine is"
            f" worse than its start; try {REMEDY}"
        )


def _report_failure(states: list[State], steps: int) -> None:
    """Raise if a replica failed, now that the models are saved. A short run only warns."""
    failures = (state.failure_message() for state in states)
    messages = {replica: message for replica, message in enumerate(failures) if message}
    if not messages:
        return
    prefix = f"replicas {list(messages)}: " if len(states) > 1 else ""
    message = prefix + next(iter(messages.values()))
    if steps >= MIN_STEPS_TO_FAIL or any(state.status == Status.DIVERGED for state in states):
        raise ValueError(message)
    warn(message)


def _data_differs(folder: RunFolder, assembly: Assembly) -> bool:
    recorded = folder.provenance().get("data_sha256")
    return recorded is not None and recorded != assembly.data_hash()


def _record_data(folder: RunFolder, assembly: Assembly) -> None:
    """Record the data's hash and the hardware. A resumed run must have the same data."""
    provenance = folder.provenance()
    if _data_differs(folder, assembly):
        raise ValueError(
            f"the data has changed since {folder.path} began, or this version reads it otherwise:"
            " restore the data, or the version, to resume"
        )
    if "data_sha256" not in provenance:
        data_hash = {"data_sha256": assembly.data_hash()}
        write_json(folder.provenance_file, provenance | hardware() | data_hash)
    elif (kernel := provenance.get("kernel", "jax")) != hardware()["kernel"]:
        warn(f"the run began with another kernel ({kernel}); bits may differ")


def _learn(
    folder: RunFolder,
    logger: Logger,
    track: Callable[[Metrics], None],
    progress: Progress,
    snapshot_callbacks: list[Callback],
) -> Progress:
    """Learn to the end, with the log, the snapshots, the progress bar and the checkpoints."""
    assembly, config, steps = logger.assembly, logger.assembly.config, progress.steps
    if progress.step >= 0 and logger.is_missing_lines(progress):
        warn(f"a metrics.jsonl in {folder.path} was cut short: its curves will have a gap")
        if progress.over:
            logger.log(progress, track)

    def log(progress: Progress) -> None:
        line = logger.log(progress, track)
        latest.update({name: line[key] for name, key in METRICS_IN_BAR.items() if key in line})

    def show(progress: Progress) -> None:
        metrics = (f"{name} {value:.3g}" for name, value in latest.items())
        bar.update(progress.step / max(steps, 1), ", ".join(metrics))

    latest: dict[str, float] = {}
    with checkpointing(folder, logger, config.checkpoint_seconds) as save, phase("learning") as bar:
        if progress.over:
            save.call(progress)
        lines = Callback(log, range(0, steps, logger.every), keeps_state=False)
        callbacks = [lines, *snapshot_callbacks, Callback(show, keeps_state=False), save]
        return assembly.trainer.run(progress, callbacks, consume=True)
