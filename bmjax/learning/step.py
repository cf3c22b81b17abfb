"""The one learning step: gradient = (p⁻ - p⁺) / T, handed to an Optax optimiser."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from bmjax.estimators import Estimator
from bmjax.estimators.statistics import Phases, mean_square
from bmjax.estimators.training_data import Data
from bmjax.learning import centring, stopping, whitening
from bmjax.machine import Machine, Params, folding, ranges, restrict, split

SCORING_STREAM = 2**32 - 1  # No step folds this number into a run's key.


class Status(IntEnum):
    RUNNING = 0
    CONVERGED = 1
    DIVERGED = 2
    STOPPED_EARLY = 3
    WORSE_THAN_INDEPENDENT = 4


class Best(NamedTuple):
    """The parameters with the highest validation score, their step, and the checks since."""

    params: Params
    score: Array
    step: Array
    age: Array


class Audited(NamedTuple):
    """The parameters that did best in an audit, their score, and how much of the rate is left."""

    params: Params
    score: Array
    rate_share: Array


class State(NamedTuple):
    """All that a run needs to go on. Each step's key is `key` folded with the step's number."""

    step: Array  # weight changes made; -1 until the first machine has been measured
    status: Array
    key: Array
    machine: Machine  # A large Potts model is folded here, like all that is shaped like its params.
    phases: Phases  # of `machine`
    optimizer: Any
    estimator: Any
    window: stopping.Window | None
    average: Params | None
    best: Best | None
    order: Array  # the rows, shuffled
    position: Array  # where in `order` the next batch starts
    audited: Audited | None = None

    @property
    @jax.jit
    def scoring_key(self) -> Array:
        """A key for measuring this step's machine, independent of the keys that it learns with."""
        return jax.random.fold_in(jax.random.fold_in(self.key, SCORING_STREAM), self.step)

    def with_status(self, status: Status) -> "State":
        return self._replace(status=jax.device_put(np.int32(status)))

    @property
    @jax.jit
    def learned(self) -> Machine:
        """The machine, with its averaged parameters if there are any, rescaled to T = 1."""
        return folding.unfold(
            self.machine.with_params(self.result).rescaled(self.phases.temperature)
        )

    @property
    def result(self) -> Params:
        """The averaged parameters if there are any, and otherwise the latest."""
        return self.machine.params if self.average is None else self.average

    @property
    def outcome(self) -> str:
        """Why a run that is over has ended."""
        status = Status(int(self.status))
        return "finished" if status == Status.RUNNING else status.name.lower()

    def gap_metrics(self) -> dict[str, Array]:
        gap = self.phases.gap
        return {
            "cooccurrence_gap": jnp.sqrt(mean_square(self.machine, gap)),
            "cooccurrence_gap_max": jnp.stack([abs(x).max() for x in jax.tree.leaves(gap)]).max(),
        }

    def failure_message(self) -> str | None:
        """Why the machine is no success, or None if it is one."""
        if self.status == Status.WORSE_THAN_INDEPENDENT:
            return (
                f"after {int(self.step)} steps the machine is worse than independent units;"
                " try more steps, or a lower rate"
            )
        if self.status != Status.DIVERGED:
            return None
        return (
            f"learning diverged: weight change {int(self.step) + 1} was not finite, so the machine"
            " from before it is kept; try a lower rate"
        )

    @jax.jit
    def replica(self, number: int) -> "State":
        return jax.tree.map(lambda leaf: leaf[number], self)

    def replicas(self) -> list["State"]:
        return [self.replica(k) for k in range(len(self.step))] if self.step.ndim else [self]


@dataclass(frozen=True)
class Learner:
    """Pure `init`, `step` and `advance` functions, to be compiled and mapped over replicas."""

    estimator: Estimator
    optimizer: optax.GradientTransformation
    centre: bool = True
    tolerance: float | None = None
    averaging: float = 0.0
    patience: int | None = None
    with_loss: bool = False  # An optimiser that `needs_loss` gets whole batches, uncentred.
    bound: optax.GradientTransformationExtraArgs | None = None  # It shortens too long a step.
    is_audited: bool = False
    folds: bool = False  # Whether the state holds a Potts model folded: see `machine.folding`.
    spin_ranges: ranges.Ranges | None = None  # On the couplings and fields of the machine at T = 1.

    def __post_init__(self) -> None:
        if self.with_loss and self.estimator.loss is None:
            raise ValueError(
                "the optimiser needs the value of the loss, as L-BFGS does, and"
                f" the {self.estimator.name} estimator gives only its gradient:"
                " use the exact or the pseudolikelihood estimator, or an optimiser such as Adam"
            )
        if self.with_loss and self._is_bounded:
            raise ValueError("a line search, as in L-BFGS, cannot keep to ranges: use Adam")

    @property
    def _is_bounded(self) -> bool:
        return bool(self.spin_ranges or self.estimator.ranges)

    @property
    def _optimizer(self) -> optax.GradientTransformationExtraArgs:
        if self.with_loss:
            return self.optimizer
        is_centred = self.centre or self._is_bounded
        wrap = centring.with_centring if is_centred else optax.with_extra_args_support
        return optax.chain(wrap(self.optimizer), self.bound) if self.bound else wrap(self.optimizer)

    def init(self, key: Array, machine: Machine, data: Data) -> State:
        """The state before the first step, with no phases yet, and the rows shuffled."""
        key, order_key, estimator_key = jax.random.split(key, 3)
        machine = folding.fold(machine) if self.folds else machine
        zeros = jax.tree.map(jnp.zeros_like, machine.params)
        order = jnp.arange(len(data.rows), dtype=jnp.int32)
        if data.batch_size < len(order):
            order = jax.random.permutation(order_key, order)
        no_score = jnp.float32(-jnp.inf)
        best = Best(machine.params, no_score, step=jnp.int32(0), age=jnp.int32(0))
        audited = Audited(machine.params, no_score, rate_share=jnp.float32(1))
        return State(
            step=jnp.int32(-1),
            status=jnp.int32(Status.RUNNING),
            key=key,
            machine=machine,
            phases=Phases(zeros, zeros, jnp.float32(1)),
            optimizer=centring.start_centres(self._optimizer.init(machine.params), machine, data),
            estimator=self.estimator.init(estimator_key, machine, data),
            window=None if self.tolerance is None else stopping.empty_window(machine),
            average=machine.params if self.averaging else None,
            best=best if self.patience else None,
            order=order,
            position=jnp.int32(0),
            audited=audited if self.is_audited else None,
        )

    def step(self, state: State, data: Data, may_branch: bool = True) -> State:
        """Change the weights by the phases in hand, then estimate those of the new machine.

        The first step only estimates, so the estimator is compiled once. A change that is not
        finite is not made: the last good machine stays, and the status says so. The host of an
        accelerator waits at a branch, so there the first step computes a change, and drops it.
        """

        def compute_both(condition: Array, if_true: Callable, if_false: Callable) -> tuple:
            return optax.tree.where(condition, if_true(), if_false())

        has_started = state.step >= 0
        params, optimizer_state, is_good = (lax.cond if may_branch else compute_both)(
            has_started,
            lambda: self.apply_optimizer(state, data),
            lambda: (state.machine.params, state.optimizer, jnp.bool_(True)),
        )
        machine = state.machine.with_params(params)
        if self.spin_ranges:
            machine = ranges.clip(machine, self.spin_ranges.scaled(state.phases.temperature))
        if self.estimator.ranges:
            machine = ranges.clip(machine, self.estimator.ranges(state.estimator))
        indices = state.order[(state.position + jnp.arange(data.batch_size)) % len(state.order)]
        key = jax.random.fold_in(state.key, state.step + 1)
        estimator_state, phases = self.estimator.step(key, state.estimator, machine, data, indices)
        status, window = jnp.int32(Status.RUNNING), state.window
        if window is not None and self.tolerance is not None:
            last_gap = optax.tree.where(has_started, state.phases.gap, phases.gap)
            window, has_converged = stopping.observe(
                machine, window, phases.gap, last_gap, self.tolerance
            )
            status = jnp.where(has_converged, jnp.int32(Status.CONVERGED), status)
        average = state.average
        if average is not None:
            # The average has a short memory at first, a ninth of the steps so far, so that it
            # forgets the untrained machine.
            share = jnp.maximum(1 - self.averaging, 9 / (state.step + 10))
            average = jax.tree.map(lambda a, new: a + share * (new - a), average, machine.params)
        return state._replace(
            average=average,
            step=state.step + is_good,
            status=jnp.where(is_good, status, jnp.int32(Status.DIVERGED)),
            machine=machine,
            phases=phases,
            optimizer=optimizer_state,
            estimator=estimator_state,
            window=window,
            position=(state.position + data.batch_size) % len(state.order),
        )

    def advance(self, state: State, data: Data, until: Array | int, stride: int | None) -> State:
        """Step until `until` changes are made, or learning has converged or diverged.

        With a `stride`, exactly that many steps are computed, and a mask drops those past the end.
        """

        def is_running(state: State) -> Array:
            return (state.step < until) & (state.status == Status.RUNNING)

        def masked_step(state: State, _: None) -> tuple[State, None]:
            select = partial(lax.select, is_running(state))
            new = self.step(state, data, may_branch=False)
            return jax.tree.map(lambda a, b: a if a is b else select(a, b), new, state), None

        if stride is None:
            return lax.while_loop(is_running, lambda state: self.step(state, data), state)
        return lax.scan(masked_step, state, length=stride)[0]

    def record_validation(self, state: State, score: Array, last: Array) -> State:
        """Note a validation score. Stop if `patience` checks in a row brought no better one.

        A run that ends here, or whose `last` step this is, goes back to its best parameters.
        """
        assert state.best is not None
        assert self.patience is not None
        old = state.best._replace(age=state.best.age + 1)
        best = optax.tree.where(
            (score > old.score) | ~jnp.isfinite(old.score),
            Best(state.result, score, state.step, jnp.int32(0)),
            old,
        )
        is_running = state.status == Status.RUNNING
        is_out_of_patience = is_running & (best.age >= self.patience) & ~last
        ended = state._replace(
            status=jnp.where(is_out_of_patience, jnp.int32(Status.STOPPED_EARLY), state.status),
            machine=state.machine.with_params(best.params),
            average=None if state.average is None else best.params,
        )
        has_ended = is_out_of_patience | last | ~is_running
        return optax.tree.where(has_ended, ended, state)._replace(best=best)

    def apply_optimizer(self, state: State, data: Data) -> tuple[Params, Any, Array]:
        """The parameters after one change, the optimiser's new state, and whether it was finite."""
        machine, phases = state.machine, state.phases
        gradient = optax.tree.scale(-1 / phases.temperature, phases.gap)
        extra: dict[str, Any] = {}
        if self.with_loss and (loss := self.estimator.loss):
            extra = {"loss": lambda at: loss(state.estimator, machine.with_params(at), data)}
        elif self._is_bounded:
            # Clipping finds the best machine within the bounds only if the optimiser steps in
            # their coordinates. Those of spins are centred on ½.
            extra = {"machine": machine, "means": optax.tree.full_like(machine.params.biases, 0.5)}
        elif self.centre:
            observed = split(machine.layout, data.means)
            inputs = {name: observed[name] for name in machine.layout.names("input")}
            extra = {"machine": machine, "means": inputs | phases.clamped.biases}
        if self.estimator.probes:
            extra |= {"machine": machine, "probes": self.estimator.probes(state.estimator)}
        change, optimizer_state = self._optimizer.update(
            gradient, state.optimizer, machine.params, steps=data.steps, **extra
        )
        change = restrict(machine, change)
        if state.audited is not None:
            change = optax.tree.scale(state.audited.rate_share, change)
        change = whitening.within_bounds(machine, change)
        # Changes whose squares are finite cannot add up to an overflow in any number of steps.
        is_finite = jnp.isfinite(sum(jnp.sum(leaf**2) for leaf in jax.tree.leaves(change)))
        change = jax.tree.map(lambda leaf: jnp.where(is_finite, leaf, 0), change)
        return optax.apply_updates(machine.params, change), optimizer_state, is_finite
