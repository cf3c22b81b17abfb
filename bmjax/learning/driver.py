"""The one learning loop: advance in chunks, review the machine between them, and call back."""

import time
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bmjax import devices
from bmjax.estimators.training_data import Data
from bmjax.learning.step import Learner, State, Status

CHUNK_SECONDS = 0.5  # Python gets control this often, to run callbacks and to notice Ctrl-C.
# A chunk maps its temporary arrays anew, which can take a quarter of a large machine's step. So
# slow steps still go this many to a chunk, within this many seconds.
MIN_CHUNK_STEPS, MAX_CHUNK_SECONDS = 10, 4.0

first_state = jax.jit(Learner.init, static_argnums=0)


@dataclass(frozen=True)
class Progress:
    """How far learning has come. `drive` goes on from any of these, bit for bit.

    Attributes:
        state: The state of one machine, or those of replicas along a leading axis.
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

    It may raise an exception to end learning. If it `keeps_state` after it returns, learning goes
    on in a copy. Otherwise the next chunk overwrites the state's arrays.
    """

    call: Callable[[Progress], object]
    steps: Sequence[int] | None = None
    keeps_state: bool = True


class Review(NamedTuple):
    """`revise` takes one replica's state and whether the run is over, and gives its new state.

    It runs at these rising `steps` and at the end, before any callback.
    """

    revise: Callable[[State, bool], State]
    steps: Sequence[int]


def drive(
    learner: Learner,
    data: Data,
    progress: Progress,
    callbacks: Sequence[Callback] = (),
    reviews: Sequence[Review] = (),
    *,
    consume: bool = False,
) -> Progress:
    """Learn from `progress` to the end. The result does not depend on where the chunks end.

    Chunks work in place. With `consume` the first one does too, which spares a copy of the state,
    and leaves the arrays of `progress` unusable. For example, with a line every 100 steps:

        start = Progress(first_state(learner, key, machine, data), steps=1000)
        lines = Callback(lambda progress: print(progress.step), range(0, 1000, 100))
        learned = drive(learner, data, start, [lines]).state.learned
    """
    steps, chunk, is_shared = progress.steps, 1, not consume
    due_steps = [call.steps for call in callbacks] + [review.steps for review in reviews]
    stops = [[steps], *filter(None, due_steps)]
    while not progress.over:
        now = progress.step
        next_stops = (due[bisect_right(due, now)] for due in stops if due[-1] > now)
        progress = replace(progress, state=_writable(progress.state, is_shared))
        progress, chunk = _run_chunk(learner, data, progress, min(now + chunk, *next_stops))
        is_shared = False
        for revise, steps_due in reviews:
            if progress.step in steps_due or progress.over:
                progress = replace(progress, state=_review(revise, progress))
        for call, due, keeps_state in callbacks:
            if due is None or progress.step in due or progress.over:
                call(progress)
                is_shared |= keeps_state
    return progress


def _review(revise: Callable[[State, bool], State], progress: Progress) -> State:
    """Revise each replica. A lone one is not copied, since it may fill much of the memory."""
    state, is_over = progress.state, progress.over
    if not state.step.ndim:
        return revise(state, is_over)
    if len(state.step) > 1:
        return _stack([revise(replica, is_over) for replica in state.replicas()])
    revised = revise(drop_replica_axis(state), is_over)
    return _index_in_place(_writable(revised, False), np.newaxis)


def _writable(state: State, is_shared: bool) -> State:
    """`state` in arrays that a chunk may overwrite. A review may have put one in two places."""
    identities: set[int] = set()

    def unshare(leaf: jax.Array) -> jax.Array:
        needs_copy = is_shared or id(leaf) in identities
        identities.add(id(leaf))
        return jax.device_put(leaf, may_alias=False) if needs_copy else leaf

    return jax.tree.map(unshare, state)


def _run_chunk(
    learner: Learner, data: Data, progress: Progress, until: int
) -> tuple[Progress, int]:
    """Advance to step `until`. Gives the progress, and from its pace the next chunk's length."""
    start_time, state, stride = time.monotonic(), progress.state, devices.stride()
    for _, stop in devices.spans(progress.step, until, stride):
        state = _advance(state, data, stop, learner=learner, stride=stride)
    jax.block_until_ready(state)
    seconds = devices.max_over_processes(time.monotonic() - start_time)
    pace = (until - progress.step) / max(seconds, 1e-6)  # steps in a second
    fewest = max(min(MIN_CHUNK_STEPS, pace * MAX_CHUNK_SECONDS), stride or 1)
    chunk = int(max(pace * CHUNK_SECONDS, fewest))
    return replace(progress, state=state, step=until, seconds=progress.seconds + seconds), chunk


@partial(devices.program, gather=True, donate_first=True)
def _advance(
    state: State, data: Data, until: int, *, learner: Learner, stride: int | None
) -> State:
    advance = partial(learner.advance, stride=stride)
    if not state.step.ndim:
        return advance(state, data, until)
    if len(state.step) > 1:
        axes = 0, None, None
        return devices.shard_batch(jax.vmap(advance, axes), axes)(state, data, until)
    # Mapped over one replica, the loop would copy its whole state at every step.
    return jax.tree.map(lambda leaf: leaf[None], advance(state.replica(0), data, until))


@jax.jit
def _stack(states: list[State]) -> State:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *states)


def drop_replica_axis(state: State) -> State:
    """The only replica of `state`, which gives up its arrays to it."""
    return _index_in_place(_writable(state, False), 0)


@jax.jit(donate_argnums=0, static_argnums=1)
def _index_in_place(state: State, index: int | None) -> State:
    return jax.tree.map(lambda leaf: leaf[index], state)
