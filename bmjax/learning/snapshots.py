"""The steps at which a run keeps its machine."""

from collections.abc import Callable, Iterable

import numpy as np

from bmjax import checks
from bmjax.learning.driver import Callback, Progress
from bmjax.learning.step import Status

# A number of snapshots, their steps, or None for no snapshot.
Snapshots = int | Iterable[int] | None


def snapshot_steps(snapshots: Snapshots, steps: int, steps_done: int = 0) -> list[int]:
    """The rising steps that `snapshots` asks for, in a run from `steps_done` to `steps`."""
    if not isinstance(snapshots, Iterable):
        count = 0 if snapshots is None else checks.count(snapshots, "snapshots", least=0)
        return _log_spaced(count, min(steps_done + 1, steps), steps)
    first = steps_done + 1 if steps_done else 0
    listed = sorted({checks.count(step, "a snapshot's step", first) for step in snapshots})
    if listed and listed[-1] > steps:
        raise ValueError(f"there is a snapshot at step {listed[-1]}, and learning ends at {steps}")
    return listed


def _log_spaced(count: int, first: int, last: int) -> list[int]:
    """`count` different steps that end at `last`, or all from `first` on if those are fewer.

    Where rounding would repeat a step, the next one is taken, and the rest are spaced anew.
    """
    count = min(count, last - first + 1)
    steps = [first if count > 1 else last] if count else []
    for remaining in range(count - 1, 0, -1):
        ratio = (last / steps[-1]) ** (1 / remaining)
        steps.append(min(max(round(steps[-1] * ratio), steps[-1] + 1), last - remaining + 1))
    return steps


def machine_steps(progress: Progress) -> np.ndarray:
    """The step that made each replica's machine: an earlier one, if validation went back to it."""
    state = progress.state
    if state.best is None:
        return np.asarray(state.step)
    has_ended = progress.over | (np.asarray(state.status) == Status.STOPPED_EARLY)
    return np.where(has_ended, state.best.step, state.step)


def taking(
    snapshots: Snapshots, steps: int, keep: Callable[[Progress], object], steps_done: int = 0
) -> list[Callback]:
    """The callbacks that `keep` the progress at each snapshot: one, or none.

    If the snapshots are given as a number, a run that ends early has its last one there.
    """
    due = snapshot_steps(snapshots, steps, steps_done)

    def take(progress: Progress) -> None:
        if progress.step in due or not isinstance(snapshots, Iterable):
            keep(progress)

    return [Callback(take, due, keeps_state=False)] if due else []
