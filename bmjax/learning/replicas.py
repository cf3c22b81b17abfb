"""Replicas: independent machines that one trainer learns at once, along a leading axis."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import numpy as np
import optax
from jax import Array, lax

from bmjax.estimators.training_data import Data
from bmjax.learning.driver import Progress, drive, drop_replica_axis
from bmjax.learning.step import State
from bmjax.learning.trainer import Trainer
from bmjax.machine import Layout, Machine, folding, parameter_count, scales
from bmjax.machine.clamps import ClampArray, values_and_mask
from bmjax.machine.known import data_clamp

Measure = Callable[[Array, Machine], dict[str, Array]]


def standardize_splits(
    layout: Layout, splits: dict[str, Any], is_trained: bool
) -> tuple[Layout, dict[str, ClampArray]]:
    """`layout` with the scales of the split "train", and every split's checked rows in them."""
    if not layout.is_discrete:
        with_scales = scales.with_updated_scales if is_trained else scales.with_data_scales
        layout = with_scales(layout, *values_and_mask(splits["train"], "data"))
    return layout, {name: data_clamp(layout, rows) for name, rows in splits.items()}


def start(
    trainer: Trainer,
    key: Array,
    count: int,
    build: Callable[[Array], Machine],
    initialization: str,
    saved: Machine | None,
) -> Progress:
    """`count` replicas before their first step: new machines from `build`, or the `saved` one.

    Replica k has the same key whatever `count` is.
    """

    def start_one(replica: Any, key: Array, data: Data, saved: Machine | None) -> State:
        machine_key, key = jax.random.split(jax.random.fold_in(key, replica))
        method = "saved" if saved else initialization
        return trainer.start(key, saved or build(machine_key), data, method)

    if count == 1:  # A mapped start rounds otherwise, and would not give the machine of `fit`.
        state = start_one(np.int32(0), key, trainer.data, saved)
        return Progress(
            jax.jit(partial(jax.tree.map, lambda leaf: leaf[None]))(state), trainer.steps
        )
    start_all = jax.jit(jax.vmap(start_one, (0, None, None, None)))
    states = start_all(np.arange(count, dtype=np.int32), key, trainer.data, saved)
    return Progress(states, trainer.steps)


def with_penalties(trainer: Trainer, progress: Progress) -> Progress:
    """Write the penalties of an adjustable trainer into the states of its replicas."""
    if trainer.learner.with_loss:  # A line search has them compiled into its loss.
        return progress
    shape, penalties = progress.state.step.shape, trainer.penalties
    l1, l2 = (jax.device_put(np.full(shape, size, "f")) for size in (penalties.l1, penalties.l2))
    return replace(progress, state=optax.tree.set(progress.state, l1=l1, l2=l2))


def warm_up(trainer: Trainer, progress: Progress) -> Progress:
    """Do the work of step 0, so that compiling is not counted as time spent learning.

    It consumes `progress`: see `drive`.
    """
    at_step_zero = drive(trainer.learner, trainer.data, replace(progress, steps=0), consume=True)
    return replace(progress, state=at_step_zero.state)


def take_apart(states: State) -> list[State]:
    """Each replica's state. A lone one is not copied, so `states` cannot be used afterwards."""
    return states.replicas() if len(states.step) > 1 else [drop_replica_axis(states)]


def refold(states: State, name: str, stored: Array) -> Array:
    """A Potts model's `stored` block in its other form, folded or full. Other arrays are unchanged.

    The form depends on the back end and on the release, which may change before a run is resumed.
    """
    layout = states.machine.layout
    group, is_one_block = layout.groups[0], [link.name for link in layout.links] == [name]
    if not (is_one_block and len(layout.groups) == 1 and stored.shape[1:-1] == (group.size,)):
        return stored
    convert = folding.fold_block if stored.shape[-1] == group.size else folding.unfold_block
    return jax.vmap(partial(convert, group))(stored)


def count_parameters(states: State) -> int:
    """The weights and biases of one replica. `states` may have an axis of them."""
    count = jax.vmap(parameter_count) if states.step.ndim else parameter_count
    return int(np.max(jax.jit(count)(states.machine)))


def final_machine(trainer: Trainer, state: State) -> Machine:
    """One replica's machine in the data's units, with the modes that learning visited."""
    return replace(state.learned, layout=trainer.monitor.layout, modes=trainer.modes(state))


def machine_reader(trainer: Trainer) -> Callable[[State, int], Machine]:
    """`final_machine` of a numbered replica, compiled so that it copies no more of the states."""
    return jax.jit(lambda states, replica: final_machine(trainer, states.replica(replica)))


class Scorer:
    """The replicas' metrics, with those of `measures`. It never changes the state that learns."""

    def __init__(self, trainer: Trainer, measures: Sequence[Measure]) -> None:
        def scores(state: State, exact: dict) -> dict[str, Array]:
            metrics = state.gap_metrics() | trainer.monitor.scores(exact, state.learned)
            for measure in measures:
                metrics |= measure(state.scoring_key, final_machine(trainer, state))
            return metrics | trainer.learner.estimator.report(state.estimator)

        self._trainer = trainer
        self._scores = jax.jit(lambda states, exact: lax.map(lambda s: scores(s, exact), states))

    def __call__(self, states: State, *, end: bool, estimate: bool) -> list[dict[str, Any]]:
        """A line for each replica.

        A slow enumeration is done only at the first and the last step, where `end` is true. A line
        with no exact likelihood has an estimated one if `estimate` is true, and otherwise none.
        """
        trainer, lines = self._trainer, []
        estimate &= trainer.estimates_kl
        exact, chains = trainer.monitor.exact(cheap=not end), trainer.learner.estimator.chains
        method = {"kl_method": "exact" if exact else "estimate"} if exact or estimate else {}
        columns = jax.device_get(self._scores(states, exact))
        for replica, step in enumerate(np.asarray(states.step)):
            metrics = {name: values[replica] for name, values in columns.items()}
            if trainer.correlations and chains:
                cold_chains = chains(jax.tree.map(itemgetter(replica), states.estimator))
                metrics["training_fit"] = trainer.correlations.noiseless_fit(cold_chains)
            if estimate and not exact:
                metrics |= trainer.estimate_metrics(states.replica(replica))
            metrics = {name: round_to_float32(value) for name, value in metrics.items()}
            lines.append({"step": int(step)} | metrics | method)
        return lines


def round_to_float32(value: Any) -> float:
    """The shortest decimal that reads back as the same float32, which keeps a log short."""
    return float(str(np.float32(value)))
