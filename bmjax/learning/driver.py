"""The one learning loop: advance in chunks, stop early on validation scores, and call back."""

import time
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax import devices
from bmjax.estimators.training_data import Data
from bmjax.learning.step import Learner, State, Status

CHUNK_SECONDS = 0.5  # between returns to Python, where callbacks run and Ctrl-C is seen
VALIDATIONS, STEPS_BETWEEN_FITS = 20, 25

first_state = jax.jit(Learner.init, static_argnums=0)


@dataclass(frozen=True)
class Progress:
    """How far learning has come. `drive` goes on from any of these, bit for bit.

    Attributes:
        state: Of one machine, or of replicas on a leading axis.
        steps: The most weight changes to make.
        step: The clock of all replicas. It is -1 until the first machine has been measured.
        seconds: The time spent in learning steps, without validation and callbacks.
    """

    state: State
    steps: int
    step: int = -1
    seconds: float = 0.0

    @property
    def over(self) -> bool:
        running = (np.asarray(self.state.status) == Status.RUNNING).any()
        return self.step >= 0 and (self.step >= self.steps or not running)


class Callback(NamedTuple):
    """`call` runs at these rising `steps` and at the end, or after every chunk if they are None.

    It may raise an exception to end learning.
    """

    call: Callable[[Progress], object]
    steps: Sequence[int] | None = None


def drive(
    learner: Learner,
    data: Data,
    progress: Progress,
    callbacks: Sequence[Callback] = (),
    validate: Callable[[State], float] | None = None,
    enough: Callable[[State], bool] | None = None,
) -> Progress:
    """Learn from `progress` to the end. The result does not depend on where the chunks end.

    With `learner.patience`, `validate` scores each replica at evenly spaced steps, and the best
    parameters are the result. Every 25 steps, a replica that has learned `enough` converges.
    For example, with a line every 100 steps:

        start = Progress(first_state(learner, key, machine, data), steps=1000)
        lines = Callback(lambda progress: print(progress.step), range(0, 1000, 100))
        learned = drive(learner, data, start, [lines]).state.learned
    """
    steps, chunk = progress.steps, 1
    checks = [-(-steps * (k + 1) // VALIDATIONS) for k in range(VALIDATIONS)] if validate else []
    fits = range(STEPS_BETWEEN_FITS, steps if enough else 0, STEPS_BETWEEN_FITS)
    stops = [[steps], checks, fits, *(callback.steps for callback in callbacks if callback.steps)]
    while not progress.over:
        ahead = (s[bisect_right(s, progress.step)] for s in stops if s and s[-1] > progress.step)
        progress, chunk = _run_chunk(learner, data, progress, min(progress.step + chunk, *ahead))
        if enough and progress.step in fits:
            state, done = progress.state, [enough(own) for own in progress.state.replicas()]
            done = np.reshape(done, state.status.shape) & (state.status == Status.RUNNING)
            status = jnp.where(done, np.int32(Status.CONVERGED), state.status)
            progress = replace(progress, state=state._replace(status=status))
        if validate and (progress.step in checks or progress.over):
            scores = np.array([validate(state) for state in progress.state.replicas()], np.float32)
            state = _record_validation(learner, progress.state, scores, progress.over)
            progress = replace(progress, state=state)
        for call, due in callbacks:
            if due is None or progress.step in due or progress.over:
                call(progress)
    return progress


def _run_chunk(
    learner: Learner, data: Data, progress: Progress, until: int
) -> tuple[Progress, int]:
    """Also gives a length for the next chunk, from this one's pace."""
    began, state, stride = time.monotonic(), progress.state, devices.stride()
    for _, stop in devices.spans(progress.step, until, stride):
        state = _advance(state, data, stop, learner=learner, stride=stride)
    jax.block_until_ready(state)
    spent, made = devices.max_over_processes(time.monotonic() - began), until - progress.step
    chunk = max(stride or 1, int(made * CHUNK_SECONDS / max(spent, 1e-6)))
    return replace(progress, state=state, step=until, seconds=progress.seconds + spent), chunk


@partial(devices.program, gather=True)
def _advance(
    state: State, data: Data, until: int, *, learner: Learner, stride: int | None
) -> State:
    advance = partial(learner.advance, stride=stride)
    if not state.step.ndim:
        return advance(state, data, until)
    if len(state.step) > 1:
        return devices.mapped(advance, (0, None, None))(state, data, until)
    # Mapped over one replica, the loop would copy its whole state at every step.
    return jax.tree.map(lambda leaf: leaf[None], advance(state.replica(0), data, until))


@partial(jax.jit, static_argnums=0)
def _record_validation(learner: Learner, state: State, scores: Array, last: Array) -> State:
    if not state.step.ndim:
        return learner.record_validation(state, scores[0], last)
    return jax.vmap(learner.record_validation, (0, 0, None))(state, scores, last)
