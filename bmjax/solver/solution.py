"""What every search gives, and the limits that they share."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import jax
import numpy as np

from bmjax.solver.energies import Energies

MAX_NUMBERS = 2**30  # The states of all chains then take 4 GiB.
CHAIN_OVERHEAD = 4096  # A chain is counted as this many numbers besides its state.
FREE_SECONDS = 0.25  # So much setting up is not counted as searching.

Progress = Callable[[float, float], None]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Solution:
    """The end of a search.

    Attributes:
        state: (units,), int8 zeros and ones, ordered as in `to_dense` or as a BQM's variables.
        energy: Its energy, from the numbers that the problem was built of. They are added up
            exactly, or in float64 if there are over 20,000 and not all are whole.
        cycles: With `chains`, any `target` and the same key, this repeats the search. None if the
            clock decided its course: after Ctrl-C, for a very large problem in a short time, or if
            the computer's pace changed so much that the best state is from a plan that was dropped.
        chains: How many ran.
        seconds: The time spent searching.
        setup_seconds: The time spent before that: converting the problem's numbers, compiling, and
            up to 0.25 s of setting up.
        path: "dense" or "sparse".
        method: The strategy that found the state, or "exact" if exact arithmetic has proved that
            no state is lower.
        feasible: Whether it keeps all the constraints or hard clauses. If not, it is the state
            that broke them least.
    """

    state: np.ndarray
    energy: float
    cycles: int | None
    chains: int
    seconds: float
    setup_seconds: float
    path: str = field(metadata={"static": True})
    method: str = field(default="", metadata={"static": True})
    feasible: bool = field(default=True, metadata={"static": True})


def allow_for_rounding(target: Any, energies: Energies, constant: Fraction) -> Any:
    """The energy at which a search may stop."""
    if target is None:
        return -math.inf
    if not energies.is_exact or energies.unit < 1 or target % 1:
        return target + 1e-12 * max(abs(target), abs(float(constant)))
    return target
