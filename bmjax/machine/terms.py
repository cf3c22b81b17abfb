"""Couplings of any order (Sejnowski, 1986). Term k adds -w_k max(0, Σ_i a_ki s_i - b_k) to E.

With factors a of 1 for units and of -1 for complements, and a threshold b that only all of them
together pass, that is their product. With other factors it is the excess over a linear constraint,
which the solver penalises. So one count Σ a s - b for each term serves both.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

TERMS = "terms"  # The key of their weights in `Params.weights`.


class TermShape(NamedTuple):
    """What is static about a machine's terms."""

    size: int  # How many terms there are.
    groups: tuple[str, ...]  # Those that have a member. None of them can be summed out.
    degree: int  # The most members that one unit has.


class Terms(NamedTuple):
    """The nonzero factors a_ki, called members, in the order of their entries i of a flat state."""

    numbers: Any  # Each member's term k.
    entries: Any
    factors: Any
    parts: Any  # The members that have one term and one unit share a number here.
    thresholds: Any  # One for each term.

    def counts(self, states: Array) -> Array:
        """Σ_i a_ki s_i - b_k for `states` (..., entries), as (..., terms)."""
        inputs = states[..., self.entries] * self.factors
        return _sum_by(self.numbers, inputs, len(self.thresholds)) - self.thresholds

    def values(self, states: Array) -> Array:
        """What multiplies each term's weight, which is its statistic for learning."""
        return jnp.maximum(self.counts(states), 0)

    def local_fields(self, weights: Array, states: Array) -> Array:
        """How far the energy falls if an entry is on, against its whole unit being off."""
        inputs = states[..., self.entries] * self.factors
        of_unit = _sum_by(self.parts, inputs, len(self.parts))[..., self.parts]
        without_unit = self.counts(states)[..., self.numbers] - of_unit
        gains = weights[self.numbers] * rises(without_unit, self.factors)
        return _sum_by(self.entries, gains, states.shape[-1])

    def independent_means(self, means: Array) -> Array:
        """The mean of each product, if the units are independent and have these `means`."""
        chances = jnp.where(self.factors > 0, means[self.entries], 1 - means[self.entries])
        return jnp.exp(_sum_by(self.numbers, jnp.log(chances), len(self.thresholds)))


def rises(counts: Array, factors: Array) -> Array:
    """The change of a term's value when a member's factor is added to its count."""
    return jnp.maximum(counts + factors, 0) - jnp.maximum(counts, 0)


def _sum_by(segments: Array, values: Array, count: int) -> Array:
    return jnp.moveaxis(jax.ops.segment_sum(jnp.moveaxis(values, -1, 0), segments, count), 0, -1)


def lay_out(
    numbers: np.ndarray,
    entries: np.ndarray,
    factors: np.ndarray,
    thresholds: np.ndarray,
    unit_of_entry: np.ndarray,
) -> Terms:
    """The `Terms` with these members, of which no two have one term and one entry."""
    order = np.lexsort((numbers, entries))
    numbers, entries = numbers[order].astype(np.int32), entries[order].astype(np.int32)
    pairs = unit_of_entry[entries].astype(np.int64) << 32 | numbers
    parts = np.unique(pairs, return_inverse=True)[1].astype(np.int32)
    return Terms(numbers, entries, factors[order].astype("f"), parts, thresholds.astype("f"))
