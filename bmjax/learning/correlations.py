"""How well chains reproduce the data's connected correlations, f_ij(a, b) - f_i(a) f_j(b).

The *fit* is Pearson's correlation between the two, over all pairs of different visible units.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax import devices, kernels
from bmjax.estimators.statistics import MIN_WIDTH_FOR_INDEXING
from bmjax.machine import Group, Layout, Machine, folding, matmul
from bmjax.machine.clamps import ClampArray
from bmjax.machine.metadata import unwrap

ROWS_AT_ONCE = 2048  # Rows are counted in chunks of this many, which bounds the memory.
# The final fit is measured in rounds, in which this many chains each give these draws.
CHAINS, DRAWS, CYCLES_APART = 512, 25, 20
MIN_WEIGHT = 1e-30  # A pair that is never known has sums of 0, which are divided by this.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Correlations:
    """A matrix over a row's entries, which is 0 but for the pairs of different units, each once.

    For a Potts model's rows it is folded, as its weights are: see `machine.folding`.
    """

    matrix: Array
    group: Group = field(metadata={"static": True})
    is_folded: bool = field(metadata={"static": True})

    @classmethod
    def of(cls, layout: Layout, rows: ClampArray, row_weights: Any = None) -> "Correlations":
        """The correlations of `rows`. A pair is counted over the rows in which both are known."""
        if layout.count("input") or layout.widths[0] == layout.observed:
            raise ValueError("a target fit needs two or more visible units, and no inputs")
        widths = sum((g.widths for g in layout.groups if g.role == "visible"), ())
        group = Group("row", layout.observed, categories=widths)
        chunks = devices.chunks(len(rows), ROWS_AT_ONCE)
        weights = np.ones(len(rows)) if row_weights is None else np.asarray(row_weights)
        weights = np.pad(weights, (0, chunks.size - len(rows))).reshape(chunks.shape).astype("f")
        masks = None if rows.mask.all() else rows.mask[chunks]
        is_wide = len(set(widths)) == 1 and widths[0] >= MIN_WIDTH_FOR_INDEXING
        is_folded = is_wide and masks is None and not rows.is_real
        matrix = _connected_correlations(group, is_folded, rows.values[chunks], weights, masks)
        return cls(matrix, group, is_folded)

    def of_chains(self, states: Any) -> "Correlations":
        """The correlations of the same units in `states` (draws, chains, units)."""
        rows, weights = states[..., : self.group.size], jnp.ones(states.shape[:2], jnp.float32)
        return replace(
            self, matrix=_connected_correlations(self.group, self.is_folded, rows, weights)
        )

    @property
    def pairs(self) -> Array:
        return _is_pair(self.group, self.is_folded)

    def covariance(self, other: "Correlations") -> Array:
        count = (self.group.size**2 - sum(width**2 for width in self.group.widths)) / 2
        products = jnp.vdot(self.matrix, other.matrix, precision=lax.Precision.HIGHEST)
        return (products - self.matrix.sum() * other.matrix.sum() / count) / count

    @jax.jit
    def fit(self, other: "Correlations") -> Array:
        return self.covariance(other) / jnp.sqrt(self.covariance(self) * other.covariance(other))

    @jax.jit
    def noiseless_fit(self, states: Array) -> Array:
        """The fit that infinitely many chains like `states` (chains, units) would have.

        The two halves of the chains share no noise, so their covariance is the signal's variance.
        """
        one, other = (self.of_chains(states[None, k::2]) for k in (0, 1))
        covariance = (self.covariance(one) + self.covariance(other)) / 2
        signal = one.covariance(other)
        # Until the signal is well above the noise, the ratio would be noise too.
        signal = jnp.maximum(signal, one.covariance(one) / 50)
        return jnp.minimum(covariance / jnp.sqrt(self.covariance(self) * signal), 1)


def _is_pair(group: Group, is_folded: bool) -> Array:
    unit = jnp.asarray(group.unit_table.unit)
    return folding.is_link(group) if is_folded else unit[:, None] < unit


@partial(jax.jit, static_argnums=(0, 1))
def _connected_correlations(
    group: Group, is_folded: bool, rows: Array, weights: Array, masks: Array | None = None
) -> Array:
    """f_ij - f_i f_j, from `rows` and `masks` of shape (chunks, rows, entries)."""
    back_end = kernels.choose_back_end()

    def count(values: Array, shares: Array, mask: Array | None) -> tuple[Array, ...]:
        """One chunk's sums for pairs and for entries, and the total weight in each sum."""
        values = values.astype(jnp.float32)
        if is_folded:
            sums = back_end.folded_counts(group, values, shares), matmul(shares, values)
        else:
            sums = matmul(values.T * shares, values), matmul(shares, values)
        if mask is None:
            return *sums, shares.sum(), shares.sum()
        return *sums, matmul(mask.T * shares, mask * 1.0), matmul(shares, mask * 1.0)

    def add(totals: Any, chunk: tuple) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, totals, count(*chunk)), None

    chunks = rows, weights, masks
    totals = count(*jax.tree.map(lambda array: array[0], chunks))
    if len(rows) > 1:
        totals = lax.scan(add, totals, jax.tree.map(lambda array: array[1:], chunks))[0]
    pair_sums, sums, pair_weights, entry_weights = totals
    pairs = pair_sums / jnp.maximum(pair_weights, MIN_WEIGHT)
    means = sums / jnp.maximum(entry_weights, MIN_WEIGHT)
    products = folding.outer_product(group, means, means) if is_folded else jnp.outer(means, means)
    return jnp.where(_is_pair(group, is_folded) & (pair_weights > 0), pairs - products, 0)


def draw_rounds(key: Array, machine: Machine, start: Array | None = None) -> Iterator[np.ndarray]:
    """Endless rounds of rows (draws, chains, entries) at T = 1.

    The chains go on from the states `start`, or else settle for a round from random ones.
    """
    plan, layout = kernels.prepare(unwrap(machine)[0]), machine.layout
    free, temperatures = ClampArray.unclamped(layout.state_size), np.ones(CYCLES_APART, np.float32)
    states: Any = CHAINS
    if start is not None:
        states = np.resize(np.asarray(start, np.float32), (CHAINS, layout.state_size))
    for number in itertools.count():
        rows = np.empty((DRAWS, CHAINS, layout.observed), "b" if layout.is_discrete else "f")
        for draw, draw_key in enumerate(jax.random.split(jax.random.fold_in(key, number), DRAWS)):
            states = kernels.run(plan, draw_key, states, free, temperatures, may_round=True).states
            rows[draw] = np.asarray(states)[:, : layout.observed]
        if number or start is not None:
            yield rows
