"""A walk that mends a state's broken constraints one by one, as WalkSAT does (Selman et al., 1994).

An anneal under thousands of constraints may end with a few still broken. The walk flips only units
of broken ones, so it keeps nearly all that the anneal gained for the objective.
"""

import numpy as np

from bmjax.solver.chains import Random
from bmjax.solver.term_lists import Constraints

# The walk makes so many flips for each constraint that is broken at its start, and so many in all.
FLIPS_PER_BROKEN, MAX_FLIPS = 30, 3000
MAX_CANDIDATES = 6  # So many of a constraint's units are compared for one flip.
FLIP_COST = 0.3  # Each earlier flip of a unit counts as this much excess, which ends any circling.


def repair(random: Random, constraints: Constraints, state: np.ndarray) -> np.ndarray:
    """`state` at the end of the walk, which comes early if no constraint is broken."""
    by_row, by_unit, state = constraints.matrix, constraints.matrix.tocsc(), state.copy()
    surpluses = by_row @ state - constraints.bounds - constraints.roundings

    def after_flip(unit: int) -> tuple[np.ndarray, np.ndarray]:
        """The unit's constraints, and the surpluses that they would have."""
        part = slice(*by_unit.indptr[unit : unit + 2])
        rows = by_unit.indices[part]
        return rows, surpluses[rows] + by_unit.data[part] * (1 - 2 * state[unit])

    def damage(unit: int) -> float:
        rows, changed = after_flip(unit)
        rises = np.maximum(changed, 0) - np.maximum(surpluses[rows], 0)
        return float(np.sum(rises / constraints.mean_factors[rows]))

    flip_counts = np.zeros(len(state))
    flips_left = min(MAX_FLIPS, FLIPS_PER_BROKEN * int(np.sum(surpluses > 0)))
    while len(broken := random.permutation(np.flatnonzero(surpluses > 0))[:flips_left]):
        flips_left -= len(broken)
        for row in broken:
            part = slice(*by_row.indptr[row : row + 2])
            units = by_row.indices[part]
            helpful = units[by_row.data[part] * (1 - 2 * state[units]) < 0]
            if surpluses[row] <= 0 or not len(helpful):
                continue
            candidates = random.permutation(helpful)[:MAX_CANDIDATES]
            unit = min(candidates, key=lambda unit: damage(unit) + FLIP_COST * flip_counts[unit])
            flip_counts[unit] += 1
            rows, changed = after_flip(unit)
            surpluses[rows], state[unit] = changed, 1 - state[unit]
    return state
