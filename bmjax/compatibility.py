"""Where the things are that released pickles and configs name by a path that has moved."""

import re
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NamedTuple

MOVED = {
    "bmjax.annealing": "bmjax.sampling.annealing",
    "bmjax.clamping": "bmjax.machine.clamps",
    "bmjax.completion": "bmjax.inference.completion",
    "bmjax.conversions": "bmjax.machine.conversions",
    "bmjax.equilibrium": "bmjax.sampling.equilibrium",
    "bmjax.evaluation": "bmjax.inference.evaluation",
    "bmjax.experiments.launching": "bmjax.experiments.commands.train",
    "bmjax.fitting": "bmjax.learning.fitting",
    "bmjax.imputation.places": __name__,
    "bmjax.solving": "bmjax.solver.search",
    "bmjax.sparse": "bmjax.machine.sparse",
    "bmjax.statistics": "bmjax.estimators.statistics",
    "bmjax.tables": "bmjax.io.tables",
    "bmjax.tables.columns": "bmjax.io.tables.columns",
    "bmjax.tables.encoding": "bmjax.io.tables.encoding",
    "bmjax.tempering": "bmjax.sampling.tempering",
    "bmjax.tiling": "bmjax.kernels.reference.tiling",
}


class MovedModules:
    """A finder and loader for `sys.meta_path`. An old module answers with the new one's names."""

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        names = vars(import_module(MOVED[module.__name__]))
        vars(module).update({name: own for name, own in names.items() if not name.startswith("__")})


class Grid(NamedTuple):
    """Each unit's start and size, and each bin's unit and number. That is negative in padding."""

    starts: Any
    sizes: Any
    unit: Any
    bin: Any
    lanes: Any


class Places(NamedTuple):
    """The model in an imputer pickled by 0.1.0, where a binary unit's off has weights too."""

    grid: Grid
    weights: Any
    biases: Any
    hidden_weights: Any
    hidden_biases: Any

    def as_dense(self) -> tuple[Any, Any]:
        """Weights (observed, state size) and biases (state size,) with the same distribution."""
        import numpy as np

        binary, each = self.grid.sizes[self.grid.unit] == 2, np.eye(len(self.biases))
        off, kept = binary & (self.grid.bin == 0), np.flatnonzero(self.grid.bin >= binary)
        change = each[kept] - binary[kept, None] * each[kept - 1]  # a binary on, less its off
        weights = change @ np.hstack([self.weights @ change.T, self.hidden_weights])
        visible = change @ (self.biases + self.weights[off].sum(0))
        biases = np.append(visible, self.hidden_biases + self.hidden_weights[off].sum(0))
        return weights.astype(np.float32), biases.astype(np.float32)


def stored_name(path: str) -> str:
    """The name in a checkpoint of the leaf at `path`, whose fields may have been renamed since."""
    return re.sub(r"(/edges/[^/]+)/plan/", r"\1/tiling/", path)


def install() -> None:
    sys.meta_path.append(MovedModules())
