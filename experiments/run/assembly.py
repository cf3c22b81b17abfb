"""Building a run's dataset, machines and trainer from its config."""

import hashlib
import json
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
from jax import Array

from bmjax import Machine, ais, load
from bmjax.families import recipe
from bmjax.io import models
from bmjax.learning import replicas
from bmjax.learning.driver import Progress
from bmjax.learning.settings import Settings, as_line_search, can_fold
from bmjax.learning.trainer import Trainer
from bmjax.machine import Layout
from bmjax.machine.clamps import ClampArray
from bmjax.tables.encoding import encoding_of

from .. import hardware
from ..components.datasets import Dataset
from ..components.schedules import LEARNING_SPAN
from ..config import Config, Learning, build, import_function

BYTES_PER_WEIGHT = 120  # With its gradient, statistics and optimiser state, a weight takes this.
BYTES_PER_FOLDED_WEIGHT = 52  # A family's run stores each pair once, and estimates no likelihood.
MAX_WEIGHTS = 2**28  # A run of this size needs 32 GB, so a larger one is probably a mistake.


@dataclass(frozen=True)
class Assembly:
    """Everything that a run needs in order to learn.

    Its learning states have a leading axis of replicas, even if there is only one. Their machines
    and its `rows` are in standard units, and `layout` holds the scales of the Gaussian units.
    """

    config: Config
    dataset: Dataset
    layout: Layout
    rows: dict[str, ClampArray]  # by split
    trainer: Trainer
    init_model: Machine | None = None  # the model that the config's `init` key names
    nodes: tuple[Hashable, ...] | None = None  # the units' labels, if they come from a graph

    def initial_machine(self, key: Array) -> Machine:
        return self.init_model or _build_machine(self.config, self.dataset, key).without_metadata()

    def start(self) -> Progress:
        """Every replica's state before the first step."""
        config, key = self.config, jax.random.key(self.config.seed)
        origin = self.initial_machine, config.learning.start, self.init_model
        return replicas.start(self.trainer, key, config.replicas, *origin)

    def write_model(self, path: Path, machine: Machine) -> None:
        """Save a machine of this run, with the names of its columns and of its nodes."""
        labelled = replace(machine, nodes=self.nodes)
        models.write(path, labelled, self.dataset.columns, self.dataset.encoding)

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
    """Read the data, unless `dataset` is passed, and build the trainer.

    A `trial` holds its penalties in its state, so that other penalties do not compile again. A
    `rehearsal` only checks the config, and computes nothing on a device.
    """
    dataset, model = dataset or build("dataset", config.dataset), None
    if config.init:
        model = load(config.init)
        dataset = replace(_match_dataset_to_model(dataset, model), distances=dataset.distances)
    build("schedule", config.schedule, LEARNING_SPAN)  # This reports a mistake in it at once.
    machine_shapes = model or jax.eval_shape(
        partial(_build_machine, config, dataset), jax.eval_shape(jax.random.key, 0)
    )
    weight_count = config.replicas * sum(leaf.size for leaf in jax.tree.leaves(machine_shapes))
    is_folded = not rehearsal and config.learning.target_fit and can_fold(machine_shapes)
    bytes_per_weight = BYTES_PER_FOLDED_WEIGHT if is_folded else BYTES_PER_WEIGHT
    _check_size(weight_count, bytes_per_weight, check_memory=not rehearsal)
    if dataset.valid is None and (config.search or config.learning.patience):
        dataset = dataset.with_validation()
    layout, rows = replicas.standardize_splits(machine_shapes.layout, dataset.splits, bool(model))
    model = model and model.without_metadata()
    # Weighting an alignment's sequences needs a device, so a rehearsal skips it.
    dataset = replace(dataset, weights=None if rehearsal else dataset.row_weights)
    evaluation = ais.Settings(**config.evaluation.model_dump())
    settings = Settings(**learning_options(config.learning), evaluation=evaluation)
    if config.learning.field_prior and not settings.weight_prior:
        prior = recipe.weight_prior(len(layout.widths), config.learning.field_prior)
        settings = replace(settings, weight_prior=prior)
    if config.learning.steps_per_unit and settings.steps is None:
        steps = recipe.step_count(len(layout.widths), config.learning.steps_per_unit)
        settings = replace(settings, steps=steps)
    splits = {name: split for name, split in rows.items() if name != "test"}
    trainer = Trainer.of(
        settings, layout, splits, dataset.row_weights, model, adjustable=trial, rehearsal=rehearsal
    )
    return Assembly(config, dataset, layout, rows, trainer, model, machine_shapes.nodes)


def learning_options(learning: Learning) -> dict[str, Any]:
    """The `learning` keys that are keywords of `bmjax.fit`, with their components built."""
    options = learning.model_dump(
        exclude={"optimizer_options", "field_prior", "steps_per_unit", "start", "watch_mixing"}
    )
    options |= {"estimator": build("learning.estimator", learning.estimator), "optimizer": None}
    if learning.optimizer or learning.optimizer_options:
        name = learning.optimizer or "adam"
        path = name if "." in name else f"optax.{name}"
        options["optimizer"] = _import_optimizer(path, json.dumps(learning.optimizer_options))
    return options


def _check_size(weights: int, bytes_per_weight: int, check_memory: bool) -> None:
    needed_bytes = bytes_per_weight * weights
    size = f"the run would have {weights:,} weights, and need about {needed_bytes / 1e9:,.0f} GB"
    if weights > MAX_WEIGHTS:
        raise ValueError(f"{size}; the limit is {MAX_WEIGHTS:,} weights")
    if check_memory and needed_bytes > (memory := hardware.memory()):
        raise ValueError(f"{size}; this computer gives it {memory / 1e9:,.0f} GB")


def _match_dataset_to_model(dataset: Dataset, model: Machine) -> Dataset:
    """A table is matched by name, and read with the model's own categories and bins."""
    encoding = encoding_of(model)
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


def _build_machine(config: Config, dataset: Dataset, key: Array) -> Machine:
    return build("architecture", config.architecture, key, dataset)


@cache
def _import_optimizer(name: str, options: str) -> Callable:
    """The same function for the same keys, so that trials share their compiled programs."""
    try:
        make_optimizer = import_function("learning.optimizer", name)
        if arguments := json.loads(options):
            make_optimizer = partial(make_optimizer, **arguments)
        if not as_line_search(probe := make_optimizer(optax.constant_schedule(1.0))):
            jax.eval_shape(lambda x: probe.update(x, probe.init(x), x), np.zeros((2, 2), "f"))
    except (TypeError, AttributeError) as error:
        raise ValueError(
            f"learning.optimizer {name} does not work with learning.optimizer_options and a"
            f" gradient alone: {error}"
        ) from error
    return make_optimizer
