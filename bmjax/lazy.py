"""Names that are imported on first use, so that the command line answers without loading JAX."""

import ast
from collections.abc import Callable
from importlib import import_module
from pathlib import Path


def exports(module: str, file: str) -> tuple[list[str], Callable[[str], object]]:
    """A module's `__all__` and `__getattr__`, from the imports under its `if TYPE_CHECKING`."""
    block = next(n for n in ast.parse(Path(file).read_bytes()).body if isinstance(n, ast.If))
    lines = (line for line in block.body if isinstance(line, ast.ImportFrom))
    homes = {a.asname or a.name: f"{line.module}.{a.name}" for line in lines for a in line.names}

    def get(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        home, _, last = homes[name].rpartition(".")
        own = home != module and hasattr(parent := import_module(home), last)
        return getattr(parent, last) if own else import_module(homes[name])

    return list(homes), get
