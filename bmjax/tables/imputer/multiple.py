"""Multiple imputation (Rubin, 1987): random completions that carry the weights' uncertainty.

Each replica of the machine learns from a Bayesian bootstrap of the rows (Rubin, 1981), so the
replicas differ as much as the table leaves uncertain. Each then draws the unknown cells.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from bmjax.inference.conditionals import Effort
from bmjax.tables.cells.words import Words
from bmjax.tables.imputer import filling
from bmjax.tables.imputer.recipe import Learned, Replica, learn_replica

MAX_REPLICAS = 20  # Further draws share these replicas, which bounds the time to learn.


def draws_per_replica(draws: int) -> list[int]:
    return [len(share) for share in np.array_split(range(draws), min(draws, MAX_REPLICAS))]


def learn_replicas(
    random: np.random.Generator, learned: Learned, cells: Sequence[Words], count: int, effort: float
) -> Iterator[Replica]:
    """Each is learned when it is asked for, so that they need not all be in memory."""
    return (learn_replica(random, learned, cells, effort) for _ in range(count))


def draw(
    random: np.random.Generator,
    replicas: Iterable[Replica],
    counts: Iterable[int],
    cells: Sequence[Words],
    effort: Effort,
    cycles: int | None = None,
) -> dict[int, np.ndarray]:
    """By column, answers (unknown cells, draws). Each replica makes its count of the draws."""
    parts: dict[int, list[np.ndarray]] = {}
    for count, replica in zip(counts, replicas, strict=True):
        for number, filled in filling.fill(random, *replica, cells, effort, cycles, count).items():
            parts.setdefault(number, []).append(filled.draws)
    return {number: np.hstack(draws) for number, draws in parts.items()}
