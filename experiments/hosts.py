"""Processes that work together: on several hosts, or sharing the GPUs of one."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

import filelock


def visible_gpus() -> list[str]:
    """The GPUs that this process may use, listed without starting JAX."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name.strip() for name in visible.split(",") if name.strip()]
    if not shutil.which("nvidia-smi"):
        return []
    listed = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True).stdout
    return re.findall(r"^GPU (\d+):", listed, re.M)


@cache  # The lock is held for as long as the process lives, and JAX keeps its first choice.
def share_gpus(sweep: Path) -> filelock.BaseFileLock | None:
    """Give a sweep's parallel worker the next GPU in turn, and let it take memory as needed."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if len(names := visible_gpus()) < 2:
        return None
    for slot in count():
        with suppress(filelock.Timeout):
            lock = filelock.FileLock(sweep / ".workers" / str(slot), thread_local=False)
            lock.acquire(blocking=False)
            break
    os.environ["CUDA_VISIBLE_DEVICES"] = names[slot % len(names)]
    return lock


def slurm_gpus() -> list[int] | None:
    """A task's share of the GPUs that it sees. JAX would give it one, however many there are."""
    tasks_per_node = os.environ.get("SLURM_STEP_TASKS_PER_NODE", "")
    is_undecided = tasks_per_node and "JAX_LOCAL_DEVICE_IDS" not in os.environ
    if not is_undecided or not (gpu_count := len(visible_gpus())):
        return None
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", tasks_per_node)  # SLURM writes it as 2(x3),1.
    tasks = [int(size) for size, nodes in runs for _ in range(int(nodes or 1))]
    tasks_here = tasks[int(os.environ["SLURM_NODEID"])]
    local_task = int(os.environ["SLURM_LOCALID"])
    if any(os.environ.get(f"SLURM_{name}") for name in ("GPUS_PER_TASK", "GPU_BIND")):
        return list(range(gpu_count))  # SLURM has shared them out already.
    return list(range(local_task % gpu_count, gpu_count, tasks_here))


def has_scheduler() -> bool:
    """Whether a launcher such as submitit handles signals, and so may end the job at any line."""
    return callable(signal.getsignal(signal.SIGTERM))


@contextmanager
def deferred_signals() -> Iterator[Callable[[], int]]:
    """Record Ctrl-C and SIGTERM, and leave it to the caller to stop at a safe point.

    It yields a function that all hosts must call together, which returns the number of a signal
    that any of them has had, or 0. An existing SIGTERM handler stays: submitit's ignores the
    signal, which SLURM sends before it requeues a job.
    """
    from bmjax.devices import max_over_processes

    caught, numbers = [0], [signal.SIGINT]
    if not has_scheduler():
        numbers.append(signal.SIGTERM)
    old_handlers = {
        number: signal.signal(number, lambda number, frame: caught.append(number))
        for number in (numbers if threading.current_thread() is threading.main_thread() else ())
    }
    try:
        yield lambda: int(max_over_processes(max(caught)))
    finally:
        for number, handler in old_handlers.items():
            signal.signal(number, handler)


@contextmanager
def join_processes(options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Join the other processes, if there are any, and give this one's options for the command.

    All run the same command. All but the first do so silently, in a folder that is thrown away.
    """
    if not (process := os.environ.get("BMJAX_PROCESS")):
        yield options
        return
    resumes_sweep = Path(options.get("folder", ""), "multirun.yaml").exists() and "here" in options
    if resumes_sweep or {"-m", "--multirun"} & set(options.get("arguments", ())):
        raise ValueError("a sweep's jobs cannot span hosts: unset BMJAX_PROCESS, or drop -m")
    # Gloo prints a greeting on standard output, which must hold only the command's answer.
    stdout_copy = os.dup(1)
    os.dup2(2, 1)
    is_first = _connect(process) == 0
    from jax.experimental.multihost_utils import sync_global_devices

    with (
        tempfile.TemporaryDirectory() as scratch,
        open(stdout_copy if is_first else os.devnull, "w") as out,
    ):
        host_options = options if is_first else _redirect_outputs(options, Path(scratch))
        sync_global_devices("the run folder is copied")
        with redirect_stdout(out), redirect_stderr(sys.stderr if is_first else out):
            yield host_options


def _connect(process: str) -> int:
    """Start JAX's distributed runtime, and return this process's index."""
    import jax

    numbers = re.fullmatch(r"(\d+)/(\d+)", process)
    if process != "auto" and not (numbers and int(numbers[1]) < int(numbers[2])):
        raise ValueError("BMJAX_PROCESS must be auto, or a number from 0 and a count, such as 0/2")
    number, total = map(int, numbers.groups()) if numbers else (None, None)
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    # JAX's coordinator asks for no password, and by default listens on every interface.
    address = os.environ.get("JAX_COORDINATOR_ADDRESS")
    jax.distributed.initialize(
        address,
        total,
        number,
        local_device_ids=slurm_gpus(),
        coordinator_bind_address=os.environ.get("JAX_COORDINATOR_BIND_ADDRESS") or address,
    )
    counts = Counter(device.process_index for device in jax.devices())
    if len(set(counts.values())) > 1:
        listing = ", ".join(f"process {index} has {size}" for index, size in sorted(counts.items()))
        raise ValueError(
            f"the hosts have different numbers of devices: {listing}; give them the same, as with"
            " CUDA_VISIBLE_DEVICES or JAX_NUM_CPU_DEVICES"
        )
    return jax.process_index()


def _redirect_outputs(options: dict[str, Any], scratch: Path) -> dict[str, Any]:
    os.environ["WANDB_MODE"] = "disabled"
    options = dict(options)
    for name in ("output", "probabilities", "save_model"):
        if options.get(name):
            options[name] = str(scratch / f"{name}-{Path(options[name]).name}")
    if "arguments" in options:
        options["arguments"] = [*options["arguments"], f"hydra.run.dir={scratch / 'run'}"]
    if "folder" in options:
        options["folder"] = str(shutil.copytree(options["folder"], scratch / "run"))
    return options
