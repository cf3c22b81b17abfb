"""From a configuration to the things that learn: data, machines and the learner."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from bmjax import Machine, load
from bmjax.internal import (
    ClampArray,
    Layout,
    Learner,
    Progress,
    State,
    blank,
    build_optimizer,
    centring,
    data_clamp,
    drive,
    keeps_free_chains,
    models,
    needs_loss,
    precision,
    scales,
    training_data,
    unpacked,
)

from .. import hardware
from ..components.datasets import Dataset
from ..components.schedules import LEARNING_SPAN
from ..config import Config, Learning, build, imported

MOST_WEIGHTS, BYTES_FOR_A_WEIGHT = 2**28, 120
SETTLING_STEPS = 100


@dataclass(frozen=True)
class Assembly:
    """Its states have a leading axis of replicas, also where there is only one.

    Their machines are `bare`: it is `layout` that has the scales of Gaussian units.
    """

    config: Config
    dataset: Dataset
    layout: Layout
    rows: dict[str, ClampArray]  # by split
    data: training_data.Data
    learner: Learner
    saved: Machine | None = None  # the model that `init` names

    def start(self) -> Progress:
        def one(replica: Array, seed: Array, data: training_data.Data, saved: Any) -> State:
            machine_key, key = jax.random.split(jax.random.fold_in(seed, replica))
            if saved is not None:
                return self._going_on(self.learner.init(key, saved, data), data)
            machine = precision.bare(_machine(self.config, self.dataset, machine_key))
            if self.config.learning.start == "zero":
                machine = machine.with_params(jax.tree.map(jnp.zeros_like, machine.params))
            if self.config.learning.start == "matched":
                machine = centring.matched(machine, data.means)
            return self.learner.init(key, machine, data)

        numbers = np.arange(self.config.replicas, dtype=np.int32)
        seed = jax.random.key(self.config.seed)  # traced, so that a sweep's jobs share the program
        states = jax.jit(jax.vmap(one, (0, None, None, None)))(numbers, seed, self.data, self.saved)
        return Progress(states, self.config.learning.steps)

    def _going_on(self, state: State, data: training_data.Data) -> State:
        """A saved machine means T = 1, and the estimator may work at another temperature.

        Its chains first come to equilibrium: fresh ones would push a good machine the wrong way.
        """
        step, rows = self.learner.estimator.step, state.order[: data.batch_size]
        temperature = step(state.key, state.estimator, state.machine, data, rows)[1].temperature
        machine = state.machine.rescaled(1 / temperature)

        def settle(number: Array, chains: Any) -> Any:
            rows = (number * data.batch_size + jnp.arange(data.batch_size)) % len(state.order)
            key = jax.random.fold_in(jax.random.split(state.key)[1], number)
            return step(key, chains, machine, data, state.order[rows])[0]

        chains = jax.lax.fori_loop(0, SETTLING_STEPS, settle, state.estimator)
        return self.learner.init(state.key, machine, data)._replace(estimator=chains)

    def compiled(self, start: Progress) -> Progress:
        """`start`, after the work of step 0, so that compiling counts in nobody's seconds."""
        return replace(start, state=drive(self.learner, self.data, replace(start, steps=0)).state)

    def learned(self, state: State) -> Machine:
        """One replica's, in the data's units."""
        return replace(state.learned, layout=self.layout)

    def data_hash(self) -> str:
        digest = hashlib.sha256()
        for name, rows in self.rows.items():
            digest.update(f"{name}{rows.shape}".encode())
            digest.update(np.ascontiguousarray(rows.coded).data)
        if self.dataset.weights is not None:
            digest.update(np.asarray(self.dataset.row_weights, np.float32).tobytes())
        return digest.hexdigest()


def assemble(
    config: Config, *, trial: bool = False, dataset: Dataset | None = None, rehearsal: bool = False
) -> Assembly:
    """A `trial` holds its penalties in its state, so that other penalties do not compile again."""
    dataset, learning, saved = dataset or build("dataset", config.dataset), config.learning, None
    if config.init:
        saved = load(config.init)
        dataset = replace(_as_the_model_has_it(dataset, saved), distances=dataset.distances)
    build("schedule", config.schedule, LEARNING_SPAN)  # a mistake in it should not wait for the end
    shapes = saved or jax.eval_shape(
        partial(_machine, config, dataset), jax.eval_shape(jax.random.key, 0)
    )
    weights = config.replicas * sum(leaf.size for leaf in jax.tree.leaves(shapes))
    _check_size(weights, here=not rehearsal)
    if dataset.valid is None and (config.search or learning.patience):
        dataset = dataset.with_validation()
    layout, saved = shapes.layout, saved and precision.bare(saved)
    if not (saved or layout.is_discrete):
        layout = scales.fitted(layout, *unpacked(dataset.train, "data"))
    rows = {name: data_clamp(layout, split) for name, split in dataset.splits.items()}
    with_loss = needs_loss(_inner(learning)(optax.constant_schedule(learning.rate)))
    # A rehearsal has no device to weigh sequences on.
    dataset = replace(dataset, weights=None if rehearsal else dataset.row_weights)
    data = training_data.prepare(
        layout,
        rows["train"],
        weights=dataset.row_weights,
        batch_size=learning.batch_size,
        noise=learning.noise,
        whole=with_loss,
    )
    estimator = build("learning.estimator", learning.estimator)
    if keeps_free_chains(estimator):
        data = training_data.with_statistics(data, saved or blank(scales.without(layout)))
    count = len(rows["train"]) if dataset.weights is None else float(np.sum(dataset.row_weights))  # type: ignore[arg-type]
    optimizer = _optimizer(learning, layout, count)
    if trial and not with_loss:
        rest = learning.model_copy(update={"l1": 0.0, "l2": 0.0}).model_dump_json()
        optimizer = _adjustable(rest, layout, count)
    learner = Learner(
        estimator,
        optimizer,
        learning.centre,
        learning.tolerance,
        learning.averaging,
        learning.patience,
        with_loss,
    )
    return Assembly(config, dataset, layout, rows, data, learner, saved)


def _check_size(weights: int, here: bool) -> None:
    """`here`, the memory of this computer counts too."""
    needed = BYTES_FOR_A_WEIGHT * weights
    size = f"the run would have {weights:,} weights, and need about {needed / 1e9:,.0f} GB"
    if weights > MOST_WEIGHTS:
        raise ValueError(f"{size}; the limit is {MOST_WEIGHTS:,} weights")
    if here and needed > (memory := hardware.memory()):
        raise ValueError(f"{size}; this computer gives it {memory / 1e9:,.0f} GB")


def _as_the_model_has_it(dataset: Dataset, saved: Machine) -> Dataset:
    """A table is matched by name, and read with the model's own categories and bins."""
    encoding = models.encoding_of(saved)
    if dataset.encoded_as:
        return dataset.encoded_as(encoding)
    if not encoding.is_identity:
        raise ValueError("init was learned from a table: give dataset=file dataset.train=TABLE")
    if dataset.width != encoding.width:
        raise ValueError(
            f"init has {encoding.width} columns, and the dataset {dataset.width}: give the dataset"
            " to go on with"
        )
    return replace(dataset, columns=dataset.columns or encoding.names)


@cache
def _adjustable(settings: str, layout: Layout, rows: float) -> optax.GradientTransformation:
    def with_penalties(l1: Array, l2: Array) -> optax.GradientTransformation:
        learning = Learning.model_validate_json(settings).model_copy(update={"l1": l1, "l2": l2})
        return _optimizer(learning, layout, rows, build_optimizer.__wrapped__)  # they are traced

    return optax.inject_hyperparams(with_penalties)(l1=0.0, l2=0.0)


def _machine(config: Config, dataset: Dataset, key: Array) -> Machine:
    return build("architecture", config.architecture, key, dataset)


def _inner(learning: Learning) -> Callable[[optax.Schedule], optax.GradientTransformation]:
    name = learning.optimizer if "." in learning.optimizer else f"optax.{learning.optimizer}"
    try:
        inner = imported("learning.optimizer", name)
        if learning.optimizer_options:
            inner = partial(inner, **learning.optimizer_options)
        probe = inner(optax.constant_schedule(learning.rate))
        if needs_loss(probe):
            return lambda schedule: inner(1.0)  # it finds its own steps
        jax.eval_shape(lambda x: probe.update(x, probe.init(x), x), np.zeros((2, 2), "f"))
    except (TypeError, AttributeError) as error:
        raise ValueError(
            f"learning.optimizer {name} does not work with learning.optimizer_options and a"
            f" gradient alone: {error}"
        ) from error
    return inner


def _optimizer(
    learning: Learning, layout: Layout, rows: float, builder: Callable = build_optimizer
) -> optax.GradientTransformation:
    share = min(1, (learning.full_rate_units or np.inf) / len(layout.widths))
    return builder(
        _inner(learning),
        layout,
        learning.steps,
        rate=learning.rate * share**1.5,
        decay=learning.decay,
        l1=learning.l1,
        l1_reach=learning.l1_reach,
        l2=learning.l2 + (1 / (rows * learning.weight_prior**2) if learning.weight_prior else 0.0),
        weight_decay=learning.weight_decay,
        hidden_bias_decay=learning.hidden_bias_decay,
        bias_prior=learning.pseudocount / rows,
    )
