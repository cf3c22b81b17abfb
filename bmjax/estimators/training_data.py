"""Training rows as the compiled learning step holds them: one byte for each cell."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax import checks, devices
from bmjax.checks import Numbers
from bmjax.machine import Layout, categories
from bmjax.machine.clamps import FREE, clamped_phase, distinct


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Data:
    """What an estimator is given.

    Attributes:
        cells: (rows, observed) int8: 0, 1, or -1 where a cell is missing.
        shares: (rows,), each row's part of P⁺.
        means: (observed,), the columns' means, kept off 0 and 1.
        noise: None, or the chances that a clamped 1 is turned off and a clamped 0 on.
        batch_size: How many rows a step sees.
        most_free: For each group, the most units that one row leaves free.
    """

    cells: Array
    shares: Array
    means: Array
    noise: Array | None
    batch_size: int = field(metadata={"static": True})
    most_free: tuple[tuple[str, int], ...] = field(metadata={"static": True})

    @property
    def held(self) -> tuple[str, ...]:
        """The groups that every row clamps wholly."""
        return tuple(name for name, count in self.most_free if not count)

    def batch(self, key: Array, layout: Layout, rows: Array) -> tuple[Array, Array]:
        """The clamped phase's cells (len(rows), units) for these row numbers, and their shares.

        The shares sum to 1 on average over batches, which keeps weighted rows unbiased.
        """
        cells = self.cells[devices.split(rows)]
        if self.noise is not None:
            chance = jnp.where(cells == 1, self.noise[0], self.noise[1])
            flipped = (jax.random.uniform(key, cells.shape) < chance) & (cells != FREE)
            cells = jnp.where(flipped, 1 - cells, cells)
        return clamped_phase(layout, cells), self.shares[rows] * (len(self.cells) / len(rows))


def column_means(layout: Layout, cells: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The means of the known cells. One more row, on the fence, keeps the log-odds finite."""
    ones, known = (
        np.einsum("r,rc->c", len(cells) * shares, a) for a in (cells == 1, cells != FREE)
    )
    return (ones + categories.even(layout.widths)[: layout.observed]) / (known + 1)


def with_hidden(layout: Layout, means: Array) -> Array:
    """The columns' `means`, followed by even ones for the hidden units."""
    return jnp.concatenate([means, categories.even(layout.widths)[layout.observed :]])


def prepare(
    layout: Layout,
    cells: np.ndarray,
    *,
    weights: Numbers | None = None,
    batch_size: int | None = None,
    noise: tuple[float, float] = (0.0, 0.0),
) -> Data:
    """Hold checked `cells`. If the distinct rows fit in a batch, every step sees all of them."""
    shares = checks.row_weights(weights, len(cells))
    if not all(0 <= chance <= 1 for chance in noise):
        raise ValueError(f"noise must be two probabilities, got {noise}")
    if any(noise) and max(layout.widths) > 1:
        raise ValueError("noise is for binary units, and this machine has categorical ones")
    if (cells[:, layout.count("input") :] == FREE).all():
        raise ValueError("the data has no known cell to learn from")
    means = column_means(layout, cells, shares)
    unique, inverse = distinct(cells)
    if batch_size is None or len(unique) <= checks.count(batch_size, "batch_size"):
        cells, shares, batch_size = unique, np.bincount(inverse, shares), len(unique)
    most_free = tuple(
        (g.name, g.size if g.role == "hidden" else int((cells[:, place] == FREE).sum(axis=1).max()))
        for g, place in zip(layout.groups, layout.places.values(), strict=True)
    )
    return Data(
        jnp.asarray(cells),
        jnp.asarray(shares, jnp.float32),
        jnp.asarray(means, jnp.float32),
        jnp.asarray(noise, jnp.float32) if any(noise) else None,
        batch_size,
        most_free,
    )
