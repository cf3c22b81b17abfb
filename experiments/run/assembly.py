"""From a configuration to the things that learn: data, machines and the learner."""

import hashlib
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from bmjax import devices
from bmjax.estimators import training_data
from bmjax.estimators.training_data import Data
from bmjax.learning import centring
from bmjax.learning.penalties import penalised
from bmjax.learning.step import Learner, State
from bmjax.machine import Layout, Machine
from bmjax.machine.clamps import ClampArray
from bmjax.machine.known import row_clamp

from ..components.datasets import Dataset
from ..components.schedules import LEARNING_SPAN
from ..config import Config, Learning, build, imported

MOST_WEIGHTS = 2**28
Tree = TypeVar("Tree")


@dataclass(frozen=True)
class Assembly:
    """Its states have a leading axis of replicas, also where there is only one."""

    config: Config
    dataset: Dataset
    layout: Layout
    rows: dict[str, ClampArray]  # by split
    data: Data
    learner: Learner

    def first_state(self) -> State:
        def one(replica: Array, data: Data) -> State:
            root = jax.random.fold_in(jax.random.key(self.config.seed), replica)
            machine_key, key = jax.random.split(root)
            machine = _machine(self.config, self.dataset, machine_key)
            if self.config.learning.start == "zero":
                machine = machine.with_params(jax.tree.map(jnp.zeros_like, machine.params))
            if self.config.learning.start == "matched":
                machine = centring.matched(machine, data.means)
            return self.learner.init(key, machine, data)

        return jax.jit(jax.vmap(one, (0, None)))(jnp.arange(self.config.replicas), self.data)

    def advance(self, states: State, until: int) -> State:
        return _advance(states, self.data, until, learner=self.learner)

    def record_validation(self, states: State, scores: list[float], last: bool) -> State:
        return _record_validation(self.learner, states, jnp.array(scores, jnp.float32), last)

    def data_hash(self) -> str:
        digest = hashlib.sha256()
        for name, rows in self.rows.items():
            digest.update(f"{name}{rows.shape}".encode())
            digest.update(np.ascontiguousarray(rows.coded).data)
        return digest.hexdigest()


def assemble(config: Config) -> Assembly:
    dataset, learning = build("dataset", config.dataset), config.learning
    if dataset.valid is None and (config.search or learning.patience):
        dataset = dataset.with_validation()
    build("schedule", config.schedule, LEARNING_SPAN)  # a mistake in it should not wait for the end
    shapes = jax.eval_shape(partial(_machine, config, dataset), jax.random.key(0))
    weights = config.replicas * sum(leaf.size for leaf in jax.tree.leaves(shapes))
    if weights > MOST_WEIGHTS:
        raise ValueError(f"the run would have {weights:,} weights; the limit is {MOST_WEIGHTS:,}")
    layout = shapes.layout
    rows = {name: row_clamp(layout, split) for name, split in dataset.splits.items()}
    data = training_data.prepare(
        layout, rows["train"], batch_size=learning.batch_size, noise=learning.noise
    )
    estimator = build("learning.estimator", learning.estimator)
    learner = Learner(
        estimator,
        _optimizer(learning, layout, len(rows["train"])),
        learning.centre,
        learning.tolerance,
        learning.averaging,
        learning.patience,
    )
    return Assembly(config, dataset, layout, rows, data, learner)


def replica(tree: Tree, number: int) -> Tree:
    return jax.tree.map(lambda leaf: leaf[number], tree)


def _machine(config: Config, dataset: Dataset, key: Array) -> Machine:
    return build("architecture", config.architecture, key, dataset)


def _optimizer(learning: Learning, layout: Layout, rows: int) -> optax.GradientTransformation:
    steps = max(learning.steps, 1)
    rate = {
        "constant": optax.constant_schedule(learning.rate),
        "linear": optax.linear_schedule(learning.rate, 0.0, steps),
        "cosine": optax.cosine_decay_schedule(learning.rate, steps),
    }[learning.decay]
    name = learning.optimizer if "." in learning.optimizer else f"optax.{learning.optimizer}"
    try:
        optimizer = imported("learning.optimizer", name)(rate, **learning.optimizer_options)
        jax.eval_shape(lambda x: optimizer.update(x, optimizer.init(x), x), jnp.zeros((2, 2)))
    except (TypeError, AttributeError) as error:
        raise ValueError(
            f"learning.optimizer {name} does not work with learning.optimizer_options and a"
            f" gradient alone: {error}"
        ) from error
    return penalised(
        optimizer,
        rate,
        l1=learning.l1,
        l1_reach=learning.l1_reach,
        l2=learning.l2,
        weight_decay=learning.weight_decay,
        bias_decay=dict.fromkeys(layout.names("hidden"), learning.hidden_bias_decay),
        bias_prior=dict.fromkeys(layout.names("visible"), learning.pseudocount / rows),
    )


@partial(jax.jit, static_argnames="learner")
def _record_validation(learner: Learner, states: State, scores: Array, last: Array) -> State:
    return jax.vmap(learner.record_validation, (0, 0, None))(states, scores, last)


@partial(devices.program, gather=True)
def _advance(states: State, data: Data, until: int, *, learner: Learner) -> State:
    if len(states.step) > 1:
        return devices.mapped(learner.advance, (0, None, None))(states, data, until)
    # Mapped over one replica, the loop would copy its whole state at every step.
    return jax.tree.map(lambda leaf: leaf[None], learner.advance(replica(states, 0), data, until))
