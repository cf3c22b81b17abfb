"""Names that are imported on first use, so that the command line answers without loading JAX."""

import ast
from collections.abc import Callable
from importlib import import_module
from pathlib import Path


def exports(module: str, file: str) -> tuple[list[str], Callable[[str], object]]:
    """A module's `__all__` and `__getattr__`, from the imports under its `if TYPE_CHECKING`."""
    block = next(n for n in ast.parse(Path(file).read_bytes()).body if isinstance(n, ast.If))
    lines = (line for line in block.body if isinstance(line, ast.ImportFrom))
    homes = {alias.name: f"{line.module}.{alias.name}" for line in lines for alias in line.names}

    def get(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        parent = import_module(homes[name].rpartition(".")[0])
        own = parent.__name__ != module and hasattr(parent, name)
        return getattr(parent, name) if own else import_module(homes[name])

    return list(homes), get
