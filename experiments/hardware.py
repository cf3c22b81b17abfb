"""How the commands set JAX up: a device for each core, a compilation cache, and several hosts."""

import os
import re
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import partial
from pathlib import Path
from typing import Any

import platformdirs

PROCESS = "BMJAX_PROCESS"
UNREADABLE = r"Error reading persistent compilation cache entry for '([\w.-]+)'"


def use_all_cores() -> None:
    """Make each core a device, unless the user has chosen or JAX is running already."""
    import jax
    import joblib

    chosen = "device_count" in os.environ.get("XLA_FLAGS", "")
    if not chosen and jax.config.values["jax_num_cpu_devices"] < 1:
        with suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", joblib.cpu_count())


def keep_compiled() -> None:
    """JAX reads these when it is imported. What the user has set stands."""
    heal_compiled()
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = platformdirs.user_cache_path("bmjax") / "compiled"
        try:
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        except OSError:
            return  # a home that cannot be written to only costs time
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def heal_compiled() -> None:
    """JAX warns of a cache entry that it cannot read, and compiles, but never replaces the entry.

    Its warning names the program. Once that program's entries are gone, it stores the new one.
    """
    warnings.filterwarnings("always", UNREADABLE)
    if getattr(warnings.showwarning, "func", None) is not _discard_or_show:
        warnings.showwarning = partial(_discard_or_show, warnings.showwarning)


def _discard_or_show(show: Callable[..., None], message: Warning | str, *details: Any) -> None:
    if program := re.match(UNREADABLE, str(message)):
        import jax

        folder = Path(jax.config.values["jax_compilation_cache_dir"])
        with suppress(OSError):
            if entries := list(folder.glob(f"{program[1]}-*")):
                for entry in entries:
                    entry.unlink(missing_ok=True)
                return
    show(message, *details)


@contextmanager
def joined(options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Join the other processes, if there are any, and give this one's options for the command.

    All run the same command. All but the first do so silently, in a folder that is thrown away.
    """
    if not (process := os.environ.get(PROCESS)):
        yield options
        return
    if {"-m", "--multirun"} & set(options.get("arguments", ())):
        raise ValueError(f"a sweep's jobs cannot span hosts: unset {PROCESS}, or drop -m")
    # Gloo greets on standard output, which is kept for the command's own answer.
    answers = os.dup(1)
    os.dup2(2, 1)
    first = _connect(process) == 0
    from jax.experimental.multihost_utils import sync_global_devices

    with (
        tempfile.TemporaryDirectory() as scratch,
        open(answers if first else os.devnull, "w") as out,
    ):
        own = options if first else _private(options, Path(scratch))
        sync_global_devices("the run folder is copied")
        with redirect_stdout(out), redirect_stderr(sys.stderr if first else out):
            yield own


def _connect(process: str) -> int:
    import jax

    numbers = re.fullmatch(r"(\d+)/(\d+)", process)
    if process != "auto" and not (numbers and int(numbers[1]) < int(numbers[2])):
        raise ValueError(f"{PROCESS} must be auto, or a number from 0 and a count, such as 0/2")
    number, count = map(int, numbers.groups()) if numbers else (None, None)
    jax.distributed.initialize(num_processes=count, process_id=number)
    return jax.process_index()


def _private(options: dict[str, Any], scratch: Path) -> dict[str, Any]:
    os.environ["WANDB_MODE"] = "disabled"
    own = dict(options)
    for name in ("output", "probabilities", "save_model"):
        if own.get(name):
            own[name] = str(scratch / f"{name}-{Path(own[name]).name}")
    if "arguments" in own:
        own["arguments"] = [*own["arguments"], f"hydra.run.dir={scratch / 'run'}"]
    if "folder" in own:
        own["folder"] = str(shutil.copytree(own["folder"], scratch / "run"))
    return own
