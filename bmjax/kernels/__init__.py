"""The kernel contract: `prepare` a machine once, then `run` many chains through whole cycles."""

from bmjax.kernels.choice import back_end, choose_back_end
from bmjax.kernels.contract import (
    ORDERS,
    prepare,
    run,
    run_steps,
    runs_at_once,
    threads,
    with_edges,
)
from bmjax.kernels.types import CLUSTER_UPDATES, UPDATES, Plan, Run, work_per_cycle

__all__ = [
    "CLUSTER_UPDATES",
    "ORDERS",
    "UPDATES",
    "Plan",
    "Run",
    "back_end",
    "choose_back_end",
    "prepare",
    "run",
    "run_steps",
    "runs_at_once",
    "threads",
    "with_edges",
    "work_per_cycle",
]
