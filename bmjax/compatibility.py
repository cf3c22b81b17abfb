"""Where the things are that released pickles and configs name by a path that has moved."""

import re
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "bmjax.annealing": "bmjax.sampling.annealing",
    "bmjax.clamping": "bmjax.machine.clamps",
    "bmjax.completion": "bmjax.inference.completion",
    "bmjax.conversions": "bmjax.machine.conversions",
    "bmjax.equilibrium": "bmjax.sampling.equilibrium",
    "bmjax.evaluation": "bmjax.inference.evaluation",
    "bmjax.experiments.launching": "bmjax.experiments.commands.train",
    "bmjax.fitting": "bmjax.learning.fitting",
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


def stored_name(path: str) -> str:
    """The name in a checkpoint of the leaf at `path`, whose fields may have been renamed since."""
    return re.sub(r"(/edges/[^/]+)/plan/", r"\1/tiling/", path)


def install() -> None:
    sys.meta_path.append(MovedModules())
