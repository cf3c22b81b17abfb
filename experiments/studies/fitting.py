"""What a config's components are as a call of `bmjax.fit`."""

from functools import partial
from typing import Any

import jax
import numpy as np

import bmjax

from ..components.datasets import Dataset
from ..config import Component, Learning, build
from ..run.assembly import learning_options


def prepared_fit(
    learning: Learning, architecture: Component, dataset: Dataset, seed: int, replica: int = 0
) -> partial[Any]:
    """`bmjax.fit` with all its arguments. The machine and the key are those of a run's replica."""
    machine_key, key = jax.random.split(jax.random.fold_in(jax.random.key(seed), replica))
    machine = build("architecture", architecture, machine_key, dataset)
    if learning.start == "zero":
        machine = machine.with_params(jax.tree.map(np.zeros_like, machine.params))
    options = learning_options(learning)
    if options["patience"]:
        dataset = dataset.with_validation() if dataset.valid is None else dataset
        options["valid"] = dataset.valid
    options |= {"weights": dataset.row_weights, "match_biases": learning.start == "matched"}
    return partial(bmjax.fit, key, machine, dataset.train, **options)
