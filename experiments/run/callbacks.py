"""What a run does between chunks of learning: log, save, and stop cleanly on a signal."""

import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from bmjax.inference import mixing
from bmjax.learning.driver import Callback, Progress
from bmjax.learning.replicas import Scorer
from bmjax.learning.step import Status

from ..folders.run_folder import Metrics, MetricsLog, RunFolder
from ..hosts import deferred_signals, has_scheduler
from ..messages import Interrupted, warn
from ..reports.progress import Phase
from . import checkpoints
from .assembly import Assembly
from .pooling import medians

# How often a run logs a line, estimates a likelihood, and probes its chains. Each costs more time
# than the one before.
LOGGED_POINTS, ESTIMATED_POINTS, MIXING_PROBES = 40, 10, 3


def show_steps(bar: Phase) -> Callback:
    return Callback(
        lambda progress: bar.update(progress.step / max(progress.steps, 1)), keeps_state=False
    )


class Logger:
    """Scores the replicas, and appends to their `metrics.jsonl` from `step` on."""

    def __init__(self, folder: RunFolder, assembly: Assembly, scorer: Scorer, step: int) -> None:
        self.assembly, self.scorer, config = assembly, scorer, assembly.config
        self.every = config.tracking.every or max(1, assembly.trainer.steps // LOGGED_POINTS)
        self.watch_mixing = config.learning.watch_mixing
        self.logs = [MetricsLog(path, step) for path in folder.replicas(config.replicas)]
        self.overall = MetricsLog(folder.path, step) if len(self.logs) > 1 else None

    def log(self, progress: Progress, track: Callable[[Metrics], None]) -> Metrics:
        """Log every replica, and return the line of medians. If that is new, `track` gets it."""
        is_over, estimate = progress.over, self._is_due(progress, ESTIMATED_POINTS)
        lines = self.scorer(progress.state, end=progress.step == 0 or is_over, estimate=estimate)
        if self.watch_mixing and progress.step > 0 and self._is_due(progress, MIXING_PROBES):
            self._probe_mixing(progress, lines[0])
        is_new = [log.append(x, final=is_over) for log, x in zip(self.logs, lines, strict=True)]
        line = medians(lines)
        if self.overall.append(line, final=is_over) if self.overall else is_new[0]:
            track(line)
        return line

    def is_missing_lines(self, progress: Progress) -> bool:
        """Whether a log ends before the last line that was due."""
        steps_since_due = 0 if progress.over else progress.step % self.every
        due_steps = np.minimum(progress.state.step, progress.step - steps_since_due)
        last_steps = [log.last["step"] for log in self.logs]
        overall = self.overall or self.logs[0]
        return bool((last_steps < due_steps).any() or overall.last["step"] < due_steps.max())

    def sync(self) -> None:
        for log in filter(None, [*self.logs, self.overall]):
            log.sync()

    def _is_due(self, progress: Progress, parts: int) -> bool:
        """Whether one of `parts` equal parts of the run has ended since the last logged line."""
        step, steps = progress.step, max(1, progress.steps)
        return progress.over or step * parts // steps > (step - self.every) * parts // steps

    def _probe_mixing(self, progress: Progress, line: Metrics) -> None:
        """Warn once if the first replica's chains are stuck. Tempering probes its hottest rung."""
        state = progress.state.replica(0)
        if state.status == Status.DIVERGED:
            return
        machine = state.learned.rescaled(line["hottest"]) if "hottest" in line else state.learned
        rhat = mixing.probe(state.scoring_key, machine, self.assembly.rows["train"])
        if rhat > mixing.MAX_RHAT:
            remedy = "more learning.estimator.rungs" if "hottest" in line else "learning=automatic"
            warn(
                f"the chains have stopped mixing by step {progress.step} (split R-hat {rhat:.1f});"
                f" try {remedy}, more cycles, or a penalty such as learning.l2"
            )
            self.watch_mixing = False


@contextmanager
def checkpointing(folder: RunFolder, logger: Logger, seconds: float) -> Iterator[Callback]:
    """A callback that saves every so many `seconds` and at the end.

    Within the block, Ctrl-C and SIGTERM wait for that callback, which saves and then raises. If a
    scheduler's own signal handler ends the job, the last step that was called back is saved.
    """
    last_save_time, unsaved = time.monotonic(), list[Progress]()
    keeps_state = has_scheduler()

    def write() -> None:
        nonlocal last_save_time
        logger.sync()
        checkpoints.save(folder.path, unsaved[0])
        unsaved.clear()
        last_save_time = time.monotonic()

    def save(progress: Progress) -> None:
        unsaved[:], signal_number = [progress], caught_signal()
        if signal_number or progress.over or time.monotonic() - last_save_time >= seconds:
            write()
        if signal_number:
            command = f"bmjax resume {shlex.quote(str(folder.path))}"
            raise Interrupted(signal_number, f"saved at step {progress.step}; to go on: {command}")

    with deferred_signals() as caught_signal:
        try:
            yield Callback(save, keeps_state=keeps_state)
        except (SystemExit, RuntimeError):  # submitit raises these to requeue or abandon a job.
            if unsaved and keeps_state:
                write()
            raise
