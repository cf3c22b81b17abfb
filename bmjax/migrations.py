"""What earlier releases stored, brought up to date. Only reading such a file imports this.

Four migrations stand elsewhere, since this module imports the tables and the core:

- `BoltzmannMachine.visible` is a released class attribute, which also serves pickles without it.
- `Machine.__setstate__` turns a pickle's `_unrounded` into `originals`. It is in the core, which
  imports nothing that stands on it.
- `tables.encoding.units._column_from_json` drops the `tie` of 0.1.0's model files. Calling this
  module from there would be an import cycle.
- `tables.encoding.blend.GaussianMachine` makes an array of the nested tuples that an older pickle
  has as its `precision`, as it does with any other matrix.
"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any, NamedTuple

import jax
import numpy as np

from bmjax.tables.cells import spellings
from bmjax.tables.cells.styles import Style
from bmjax.tables.cells.words import Words
from bmjax.tables.columns import Column
from bmjax.tables.encoding import Encoding, binning
from bmjax.tables.encoding.blend import Blend, GaussianMachine
from bmjax.tables.imputer import multiple, priors, recipe


class Grid(NamedTuple):
    """Each unit's start and size, and each bin's unit and number, which is negative in padding."""

    starts: Any
    sizes: Any
    unit: Any
    bin: Any
    lanes: Any


class Places(NamedTuple):
    """The model in an imputer pickled by 0.1.0, where a binary unit has a bin for off as well."""

    grid: Grid
    weights: Any
    biases: Any
    hidden_weights: Any
    hidden_biases: Any

    def as_dense(self) -> tuple[Any, Any]:
        """Weights (observed, state size) and biases (state size,) with the same distribution."""
        binary, identity = self.grid.sizes[self.grid.unit] == 2, np.eye(len(self.biases))
        off, entries = binary & (self.grid.bin == 0), np.flatnonzero(self.grid.bin >= binary)
        # Substituting off = 1 - on gives a binary unit the weights of on, less those of off.
        change = identity[entries] - binary[entries, None] * identity[entries - 1]
        weights = change @ np.hstack([self.weights @ change.T, self.hidden_weights])
        visible = change @ (self.biases + self.weights[off].sum(0))
        biases = np.append(visible, self.hidden_biases + self.hidden_weights[off].sum(0))
        return weights.astype(np.float32), biases.astype(np.float32)


# A pickle names each class by its module. These modules are gone, and their classes have moved.
PICKLED_CLASSES: dict[str, list[type]] = {
    "bmjax.imputation.places": [Grid, Places],
    "bmjax.imputation.priors": [priors.Settings],
    "bmjax.io.tables.blend": [Blend, GaussianMachine],
    "bmjax.io.tables.columns": [Column],
    "bmjax.io.tables.encoding": [Encoding],
    "bmjax.io.tables.styles": [Style],
    "bmjax.io.tables.words": [Words],
}


def provide_pickled_paths(package: str) -> None:
    """Let `pickle` find the classes that were in the modules of a `package` that has moved."""
    for path, classes in PICKLED_CLASSES.items():
        if path.rpartition(".")[0] == package:
            sys.modules[path] = module = ModuleType(path)
            vars(module).update({moved.__name__: moved for moved in classes})


def update_imputer(state: dict[str, Any]) -> dict[str, Any]:
    """The attributes of a pickled `BoltzmannImputer` of any release, as today's class has them."""
    state = {"n_replicas": 10, "keep_empty_features": False} | state
    training = state.pop("_training", None)  # It held the cells, to learn a replica for each draw.
    if "_encoding" not in state or "_replicas" in state:
        return state
    if "_places" in state:
        places = state.pop("_places")
        state["_machine"] = places and recipe.machine_of(state["_encoding"], *places.as_dense())
    state |= {"_empty": [], "_replicas": [(state["_encoding"], state["_machine"])]}
    if training:
        settings, cells = training
        learned = recipe.Learned(state["_encoding"], state["_machine"], settings, {})
        count, effort = state["n_replicas"], state["effort"]
        replicas = multiple.learn_replicas(state["_drawing"], learned, cells, count, effort)
        state["_replicas"] = list(map(jax.device_get, replicas))
    return state


def with_released_bins(encoding: Encoding, cells: Sequence[Words], bins: int) -> Encoding:
    """The encoding with which a release before 0.2.0 began a run, so that it can be resumed."""
    columns = (
        _rebin_column(column, words, bins) if column.kind == "number" else column
        for column, words in zip(encoding.columns, cells, strict=True)
    )
    return replace(encoding, columns=tuple(columns))


def _rebin_column(column: Column, cells: Words, bins: int) -> Column:
    """Those releases did not pool cells: a bin ran from its least cell to its greatest."""
    meanings = spellings.meanings(cells)
    numbers = [meanings[key] for key in sorted(k for k in meanings if not isinstance(k, str))]
    counts = np.array([typed.total() for typed in numbers])
    indices = binning.assign_bins(counts, bins)
    # A bin's ends decide which cells it holds, and its middle cell stands for it.
    ends = np.flatnonzero((np.diff(indices, prepend=-1) > 0) | (np.diff(indices, append=bins) > 0))
    places = np.union1d(ends, (ends[1:] + ends[:-1]) // 2)
    nearest = np.searchsorted((places[1:] + places[:-1]) / 2, np.arange(len(counts)))
    words = slice(len(column.numbers), None)
    return replace(
        column,
        values=(*(numbers[k].most_common(1)[0][0] for k in places), *column.values[words]),
        counts=(*np.bincount(nearest, counts).astype(int).tolist(), *column.counts[words]),
        bins=(*indices[places].tolist(), *(indices[-1] + 1 + np.arange(column.words)).tolist()),
        spreads=(),
    )
