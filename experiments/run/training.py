"""The loop of a run: advance, log, checkpoint, and stop cleanly on a signal."""

import shlex
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import jax
import numpy as np
from tqdm import tqdm

from bmjax import devices
from bmjax.inference import mixing
from bmjax.learning.fitting import divergence_message, validation_steps
from bmjax.learning.step import State, Status

from ..config import Config
from ..folders.provenance import device
from ..folders.run_folder import Metrics, MetricsLog, RunFolder, read_metrics, write_json
from ..messages import Interrupted, note, warn
from . import checkpoints, results, searching, tracking
from .assembly import Assembly, assemble, replica
from .scoring import Scorer, medians, scoring_key

LOGGED_POINTS, ESTIMATED_POINTS, MIXING_PROBES = 40, 10, 3
CHUNK_SECONDS = 0.5  # between looks at the clock and at signals


def run(folder: RunFolder, config: Config) -> None:
    """Take the run in `folder` from its last checkpoint, or from the start, to its end."""
    assembly = assemble(config)
    _record_data(folder, assembly.data_hash())
    for line in assembly.dataset.report:
        print(line)
    if assembly.dataset.inputs and not assembly.layout.count("input"):
        warn("dataset.inputs has no effect unless architecture=input_output")
    if config.search:
        assembly = assemble(config := searching.chosen(folder, config))
    scorer, states = Scorer(assembly), assembly.first_state()
    states, header = checkpoints.restore(folder.path, states) or (states, {})
    if not header:
        states = assembly.advance(states, 0)  # the last of the config's mistakes show here
    loop = _Loop(folder, assembly, scorer, states, **header)
    if not scorer.always_exact:
        note("the machine is too large to enumerate as it learns, so the logged kl is an estimate")
    with tracking.tracked(folder, config) as track:
        with _caught_signals() as caught:
            loop.run(track, caught)
        lines = [log.last for log in loop.logs]
        results.write(folder, assembly, scorer, loop.states, lines, loop.seconds)
    logged = read_metrics(folder.path)
    first, last = logged[0].get("kl"), logged[-1].get("kl")
    if first is not None and last is not None and last > first + 1:
        warn("the KL divergence rose in this run; try a lower learning.rate")
    diverged = np.flatnonzero(np.asarray(loop.states.status) == Status.DIVERGED)
    if diverged.size:
        which = f"replicas {diverged.tolist()}: " if config.replicas > 1 else ""
        raise ValueError(which + divergence_message(int(loop.states.step[diverged[0]])))


def _record_data(folder: RunFolder, data_hash: str) -> None:
    provenance = folder.provenance()
    if provenance.get("data_sha256", data_hash) != data_hash:
        raise ValueError(f"the data has changed since {folder.path} began: restore it to resume")
    if "data_sha256" not in provenance:
        found = {"device": device(), "data_sha256": data_hash}
        write_json(folder.provenance_file, provenance | found)


class _Loop:
    """`step` is the clock of all replicas, and -1 until the first line is logged."""

    def __init__(
        self,
        folder: RunFolder,
        assembly: Assembly,
        scorer: Scorer,
        states: State,
        step: int = -1,
        seconds: float = 0.0,
    ) -> None:
        self.folder, self.assembly, self.scorer = folder, assembly, scorer
        self.states, self.step, self.seconds = states, step, seconds
        self.config, self.warned = assembly.config, False
        self.logs = [MetricsLog(path, step) for path in folder.replicas(self.config.replicas)]
        self.overall = MetricsLog(folder.path, step) if len(self.logs) > 1 else None

    @property
    def over(self) -> bool:
        stopped = bool(np.all(np.asarray(self.states.status) != Status.RUNNING))
        return self.step >= 0 and (stopped or self.step >= self.config.learning.steps)

    def run(self, track: Callable[[Metrics], None], caught: list[int]) -> None:
        steps = self.config.learning.steps
        every = self.config.tracking.every or max(1, steps // LOGGED_POINTS)
        checks = validation_steps(steps) if self.config.learning.patience else []
        chunk, saved = 1, time.monotonic()
        if self.step >= 0 and self._lacks_lines(every):
            warn(f"a metrics.jsonl in {self.folder.path} was cut short: its curves will have a gap")
            if self.over:
                self._log(track, every)
        with tqdm(total=steps, initial=max(self.step, 0), desc="learning", unit="step") as bar:
            while (
                not (stop := int(devices.max_over_processes(max(caught, default=0))))
                and not self.over
            ):
                until = min(steps, self.step + chunk, (self.step // every + 1) * every)
                chunk = self._advance(min([until, *(s for s in checks if s > self.step)]), chunk)
                if checks and (self.step in checks or self.over):
                    self._validate()
                bar.update(self.step - bar.n)
                if self.step % every == 0 or self.over:
                    line = self._log(track, every)
                    shown = {"kl": line.get("kl"), "gap": line["cooccurrence_gap"]}
                    bar.set_postfix(
                        {k: v for k, v in shown.items() if v is not None}, refresh=False
                    )
                if time.monotonic() - saved >= self.config.checkpoint_seconds:
                    self._save()
                    saved = time.monotonic()
        self._save()
        if stop:
            again = f"bmjax resume {shlex.quote(str(self.folder.path))}"
            raise Interrupted(stop, f"saved at step {max(self.step, 0)}; to go on: {again}")

    def _lacks_lines(self, every: int) -> bool:
        """Whether a log ends before the last line that was due at the checkpoint."""
        due = np.minimum(self.states.step, self.step - (0 if self.over else self.step % every))
        ends = [log.last["step"] for log in self.logs]
        overall = self.overall or self.logs[0]
        return bool((ends < due).any() or overall.last["step"] < due.max())

    def _advance(self, until: int, chunk: int) -> int:
        """Gives the next chunk's length. The results do not depend on where the chunks end."""
        began = time.monotonic()
        self.states = jax.block_until_ready(self.assembly.advance(self.states, until))
        spent, made = devices.max_over_processes(time.monotonic() - began), until - self.step
        self.step, self.seconds = until, self.seconds + spent
        return max(1, min(8 * chunk, int(made * CHUNK_SECONDS / max(spent, 1e-6))))

    def _validate(self) -> None:
        each = (replica(self.states, k) for k in range(self.config.replicas))
        scores = [self.scorer.validated(state).log_likelihood for state in each]
        self.states = self.assembly.record_validation(self.states, scores, self.over)

    def _passed(self, parts: int, every: int) -> bool:
        """Whether one of so many equal parts of the run ended since the last logged line."""
        steps = max(1, self.config.learning.steps)
        return self.over or self.step * parts // steps > (self.step - every) * parts // steps

    def _log(self, track: Callable[[Metrics], None], every: int) -> Metrics:
        end, estimate = self.step == 0 or self.over, self._passed(ESTIMATED_POINTS, every)
        lines = self.scorer(self.states, end=end, estimate=estimate)
        if self.step > 0 and self._passed(MIXING_PROBES, every) and not self.warned:
            self._watch_mixing(lines[0])
        added = [
            log.append(line, final=self.over) for log, line in zip(self.logs, lines, strict=True)
        ]
        line = medians(lines)
        if self.overall.append(line, final=self.over) if self.overall else added[0]:
            track(line)
        return line

    def _watch_mixing(self, line: Metrics) -> None:
        """Warn, once, if the first replica's chains stick; with tempering, on the hottest rung."""
        state = replica(self.states, 0)
        if not self.config.learning.watch_mixing or state.status == Status.DIVERGED:
            return
        machine = state.learned.rescaled(line.get("hottest", 1))
        rhat = mixing.probe(scoring_key(state), machine, self.assembly.rows["train"])
        if rhat > mixing.STUCK_RHAT:
            cure = "more learning.estimator.rungs" if "hottest" in line else "learning=tempered"
            note(
                f"warning: the chains have stopped mixing by step {self.step} (split R-hat"
                f" {rhat:.1f}); try {cure}, more cycles, or a penalty such as learning.l2"
            )
            self.warned = True

    def _save(self) -> None:
        for log in filter(None, [*self.logs, self.overall]):
            log.sync()
        header = {"step": self.step, "seconds": self.seconds}
        checkpoints.save(self.folder.path, self.states, header)


@contextmanager
def _caught_signals() -> Iterator[list[int]]:
    """Note Ctrl-C and SIGTERM in a list, so that the loop can save before it stops."""
    caught: list[int] = []
    main = threading.current_thread() is threading.main_thread()
    before = {
        number: signal.signal(number, lambda number, frame: caught.append(number))
        for number in ((signal.SIGINT, signal.SIGTERM) if main else ())
    }
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
