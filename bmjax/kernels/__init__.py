"""The kernel contract: `prepare` a machine once, then `run` many chains through whole cycles."""

from bmjax.kernels.choice import back_end, choose_back_end
from bmjax.kernels.contract import ORDERS, UPDATES, prepare, run, runs_at_once, threads, with_edges
from bmjax.kernels.types import Plan, Run

__all__ = [
    "ORDERS",
    "UPDATES",
    "Plan",
    "Run",
    "back_end",
    "choose_back_end",
    "prepare",
    "run",
    "runs_at_once",
    "threads",
    "with_edges",
]
