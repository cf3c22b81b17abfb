"""Training rows as the compiled learning step holds them."""

from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax import checks, devices
from bmjax.checks import Numbers
from bmjax.estimators.statistics import rao_blackwellized_statistics
from bmjax.machine import Layout, Machine, Params, split
from bmjax.machine.clamps import ClampArray, distinct
from bmjax.machine.known import clamped_phase
from bmjax.sampling.mixtures import Mixture

ROWS_AT_ONCE = 2048  # All the rows are counted in chunks of this many, which bounds the memory.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Data:
    """What an estimator is given.

    Attributes:
        rows: (rows, observed), as a clamp that leaves the missing values free.
        row_weights: (rows,), each row's probability under P⁺.
        means: (observed,), the columns' means, kept off 0 and 1.
        noise: None, or the probabilities that a clamped 1 is turned off and a clamped 0 on.
        batch_size: How many rows a step sees.
        most_free: For each group, the most units that one row leaves free.
        total_weight: The effective number of rows: the sum of the user's weights.
        statistics: Those of the clamped phase, if they are counted once for all steps, or None.
        clusters: A mixture fitted to the rows, if the estimator needs one, or None.
        steps: The length of the run, over which the rate falls.
    """

    rows: ClampArray
    row_weights: Array
    means: Array
    noise: Array | None
    batch_size: int = field(metadata={"static": True})
    most_free: tuple[tuple[str, int], ...] = field(metadata={"static": True})
    total_weight: Any = 1.0
    statistics: Params | None = None
    clusters: Mixture | None = None
    steps: Any = None

    @property
    def held(self) -> tuple[str, ...]:
        """The groups that every row clamps wholly."""
        return tuple(name for name, count in self.most_free if not count)

    def minibatch(self, key: Array, layout: Layout, indices: Array) -> tuple[ClampArray, Array]:
        """The clamp of the clamped phase for the rows with these indices, and their weights.

        The weights sum to 1 on average over batches, which keeps weighted rows unbiased.
        """
        rows = self.rows[devices.shard_rows(indices)]
        if self.noise is not None:
            probs = jnp.where(rows.on, self.noise[0], self.noise[1])
            flipped = (jax.random.uniform(key, rows.shape) < probs) & rows.mask
            rows = ClampArray(jnp.where(flipped, 1 - rows.values, rows.values), rows.mask)
        scale = len(self.rows) / len(indices)
        return clamped_phase(layout, rows), self.row_weights[indices] * scale


def column_means(layout: Layout, rows: ClampArray, row_weights: np.ndarray) -> np.ndarray:
    """The means of the known values. One uniform pseudo-observation keeps the log-odds finite."""
    sums = np.einsum("r,rc->c", len(rows) * row_weights, rows.values)
    counts = np.einsum("r,rc->c", len(rows) * row_weights, rows.mask)
    return (sums + layout.conditional().uniform_mean()[: layout.observed]) / (counts + 1)


def with_hidden(layout: Layout, means: Array) -> Array:
    """The columns' `means`, followed by uniform ones for the hidden units."""
    return jnp.concatenate([means, layout.conditional().uniform_mean()[layout.observed :]])


def prepare(
    layout: Layout,
    clamp: ClampArray,
    *,
    weights: Numbers | None = None,
    batch_size: int | None = None,
    noise: tuple[float, float] = (0.0, 0.0),
    whole: bool = False,
    merge: bool = True,
) -> Data:
    """Put the checked rows `clamp` on the device.

    If the distinct rows fit in a batch, every step sees them all. `whole` asks for that whatever
    their number, for an optimiser that needs the loss. Without `merge` equal rows stay apart, so
    that any table of one shape runs the same program.
    """
    if whole and any(noise):
        raise ValueError("an optimiser that needs the loss cannot have noise in the rows")
    row_weights = checks.row_weights(weights, len(clamp))
    if not all(0 <= prob <= 1 for prob in noise):
        raise ValueError(f"noise must be two probabilities, got {noise}")
    if any(noise) and any(group.categories for group in layout.groups):
        raise ValueError("noise is for binary units, and this machine has categorical ones")
    if any(noise) and clamp.is_real:
        raise ValueError("noise is for zeros and ones, and the data has other values")
    if clamp[:, layout.count("input") :].free.all():
        raise ValueError("the data has no known cell to learn from")
    means = column_means(layout, clamp, row_weights)
    total_weight = len(clamp) if weights is None else np.sum(np.asarray(weights))
    unique, inverse = distinct(clamp) if merge else (clamp, np.arange(len(clamp)))
    if whole or batch_size is None or len(unique) <= checks.count(batch_size, "batch_size"):
        clamp, batch_size = unique, len(unique)
        row_weights = np.bincount(inverse, row_weights)
    most_free = tuple(
        (g.name, g.size if g.role == "hidden" else int(clamp[:, part].free.sum(axis=1).max()))
        for g, part in zip(layout.groups, layout.slices.values(), strict=True)
    )
    return Data(
        jax.device_put(clamp),
        jax.device_put(row_weights.astype(np.float32)),
        jax.device_put(means.astype(np.float32)),
        jnp.asarray(noise, jnp.float32) if any(noise) else None,
        batch_size,
        most_free,
        jax.device_put(np.float32(total_weight)),
    )


def with_statistics(data: Data, machine: Machine) -> Data:
    """Count the clamped phase once, over all the rows, if they hold every unit.

    That is for categorical units, most of whose pairs of values a batch would never see.
    """
    layout = machine.layout
    if min(layout.widths) < 2 or layout.count("input") or len(data.held) < len(layout.groups):
        return data
    return replace(data, statistics=_count_all_rows(machine, data.rows, data.row_weights))


@jax.jit
def _count_all_rows(machine: Machine, rows: ClampArray, row_weights: Array) -> Params:
    """The rows' weighted statistics, summed in chunks to bound the memory."""
    chunks = devices.chunks(len(rows), ROWS_AT_ONCE)
    weights = jnp.pad(row_weights, (0, chunks.size - len(rows))).reshape(chunks.shape)
    layout = machine.layout

    def add(total: Params, chunk: tuple) -> tuple[Params, None]:
        indices, chunk_weights = chunk
        chunk_rows = rows[indices]
        parts = split(layout, chunk_rows.values.astype(jnp.float32))
        statistics = rao_blackwellized_statistics(
            machine, parts, chunk_rows, chunk_weights, tuple(parts)
        )
        return jax.tree.map(jnp.add, total, statistics), None

    return jax.lax.scan(add, jax.tree.map(jnp.zeros_like, machine.params), (chunks, weights))[0]
