"""What a run was made with."""

import os
import platform
import secrets
import shutil
import subprocess
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import bmjax

PACKAGES = ("bmjax", "jax", "jaxlib", "optax", "numpy", "hydra-core", "wandb", "scikit-learn")


def at_launch(overrides: list[str], sweep: str | None) -> dict[str, Any]:
    """What is known before JAX starts. Under a W&B agent, the run takes the agent's id."""
    agent = dict(os.environ) if "WANDB_SWEEP_ID" in os.environ and not sweep else {}
    source = Path(bmjax.__file__).parents[1]
    return {
        "id": agent.get("WANDB_RUN_ID") or secrets.token_hex(6),
        "wandb_agent": {name: agent.get(f"WANDB_{name.upper()}") for name in ("project", "entity")},
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "overrides": overrides,
        "sweep": sweep,
        "working_directory": str(Path.cwd()),
        "platform": platform.platform(),
        "versions": {"python": platform.python_version()} | versions(),
        "git_commit": _commit(Path.cwd()),
        "bmjax_git_commit": _commit(source) if (source / ".git").exists() else None,
    }


def versions() -> dict[str, str]:
    return {name: version(name) for name in PACKAGES}


def hardware() -> dict[str, str]:
    import jax  # It is slow to import, and the run folder is claimed first.

    from bmjax.kernels import back_end

    kernel = "jax" if back_end() == "jax" else f"native: {back_end()}"
    return {"device": f"{jax.default_backend()}: {jax.devices()[0].device_kind}", "kernel": kernel}


def _commit(folder: Path) -> str | None:
    """The commit checked out at `folder`, with "-dirty" if tracked files differ from it."""
    if not shutil.which("git"):
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    output = subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout
    return output.strip() or None
