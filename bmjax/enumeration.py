"""The sum over all states of the free units, in log space and in chunks.

Groups with no links among them are summed in closed form. The other free units are split into a
low and a high half, so that the energies of all their states are one matrix product. Every
exact moment is a derivative of this sum.
"""

from dataclasses import dataclass, field
from functools import partial
from itertools import combinations

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.nn import logsumexp, softplus

from bmjax.clamping import FREE, distinct
from bmjax.conversions import to_dense
from bmjax.machine import Layout, Machine, matmul

LIMIT = 24
CHUNK = 2**21  # numbers held at once
IMPOSSIBLE = -1e30  # a log weight; -inf would make derivatives NaN


class TooLargeError(ValueError):
    """There are too many states to enumerate."""


@dataclass(frozen=True)
class Plan:
    """Which groups are summed in closed form, and how many other units a row may leave free."""

    summed: tuple[str, ...]
    enumerated: int

    def terms(self, layout: Layout) -> int:
        """The work for one row."""
        return 2**self.enumerated * (1 + sum(layout.sizes[name] for name in self.summed))


def free_counts(layout: Layout, cells: np.ndarray) -> dict[str, np.ndarray]:
    return {name: (cells[:, place] == FREE).sum(axis=1) for name, place in layout.places.items()}


def make_plan(layout: Layout, free: dict[str, np.ndarray]) -> Plan:
    """The plan that enumerates least, given each group's number of free units in each row."""
    candidates = [name for name in free if free[name].any() and layout.independent((name,))]
    plans = [
        Plan(summed, int(np.max(sum(free[name] for name in free if name not in summed))))
        for size in range(len(candidates) + 1)
        for summed in combinations(candidates, size)
        if layout.independent(summed)
    ]
    best = min(plans, key=lambda plan: plan.enumerated)
    if best.enumerated > LIMIT:
        raise TooLargeError(
            f"the machine is too large to enumerate: {best.enumerated} free units cannot be"
            f" summed out, and the limit is {LIMIT}"
        )
    return best


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sums:
    """Distinct rows of cells, in batches with a plan each: one emptier row slows no other."""

    batches: tuple[Array | np.ndarray, ...]
    places: Array | np.ndarray  # of the original rows, in the batches laid end to end
    plans: tuple[Plan, ...] = field(metadata={"static": True})

    def work(self, layout: Layout) -> int:
        """About how many terms `of` adds up."""
        return sum(p.terms(layout) * len(b) for p, b in zip(self.plans, self.batches, strict=True))

    @jax.jit
    def of(self, machine: Machine) -> Array:
        """log Σ exp(-E) over the free units, for each of the original rows."""
        sums = map(partial(planned_log_sums, machine), self.batches, self.plans)
        return jnp.concatenate(list(sums))[self.places]


def sums(layout: Layout, cells: np.ndarray) -> Sums:
    """Plan the sums for `cells` (rows, units)."""
    unique, inverse = distinct(cells)
    free = free_counts(layout, unique)
    summed = make_plan(layout, free).summed
    counts = np.zeros(len(unique), int) + sum(free[name] for name in free if name not in summed)
    bands = (counts.max() - counts) // 3
    members = [np.flatnonzero(bands == band) for band in np.unique(bands)]
    return Sums(
        tuple(unique[rows] for rows in members),
        np.argsort(np.concatenate(members))[inverse],
        tuple(Plan(summed, int(counts[rows].max())) for rows in members),
    )


@partial(jax.jit, static_argnames="plan")
def planned_log_sums(machine: Machine, cells: Array, plan: Plan) -> Array:
    """`Sums.of` for traced cells that keep within `plan`."""
    layout = machine.layout
    summed = np.repeat([g.name in plan.summed for g in layout.groups], list(layout.sizes.values()))
    weights, biases = to_dense(machine)
    one_row = partial(_log_sum, weights, biases, summed, plan.enumerated)
    at_once = max(1, CHUNK // (plan.terms(layout) + layout.units))
    if at_once >= len(cells):
        return jax.vmap(one_row)(cells) - machine.offset
    chunks = -(-len(cells) // at_once)
    padded = jnp.resize(cells, (chunks, -(-len(cells) // chunks), layout.units))
    sums = lax.map(jax.checkpoint(jax.vmap(one_row)), padded)
    return sums.ravel()[: len(cells)] - machine.offset


def all_states(units: int) -> Array:
    """(2^units, units): row k is the binary digits of k, the first unit the most significant."""
    return ((jnp.arange(2**units)[:, None] >> jnp.arange(units)[::-1]) & 1).astype(jnp.float32)


def _log_sum(weights: Array, biases: Array, summed: np.ndarray, count: int, cells: Array) -> Array:
    on = (cells == 1).astype(jnp.float32)
    pull = matmul(weights, on)
    fields, constant = biases + pull, matmul(on, biases + pull / 2)
    closed = np.flatnonzero(summed)

    def closed_form(gaps: Array) -> Array:
        return jnp.sum(jnp.where(cells[closed] == FREE, softplus(gaps), 0), axis=-1)

    if not count:
        return constant + closed_form(fields[closed])

    # The first `count` places hold the row's free units. Any that are left over stay off.
    free = (cells == FREE) & ~summed
    units = jnp.argsort(~free)[:count]
    rows = weights[units]
    inner, outer, spare = rows[:, units], rows[:, closed], ~free[units]

    def log_weights(states: Array, part: slice) -> Array:
        gaps = fields[units[part]] + matmul(states, inner[part, part]) / 2
        possible = ~jnp.any((states == 1) & spare[part], axis=1)
        return jnp.where(possible, jnp.sum(states * gaps, axis=1), IMPOSSIBLE)

    low, high = slice(0, (count + 1) // 2), slice((count + 1) // 2, count)
    lows, highs = all_states((count + 1) // 2), all_states(count // 2)
    low_weights, low_gaps = log_weights(lows, low), fields[closed] + matmul(lows, outer[low])

    def chunk(highs: Array) -> Array:
        terms = log_weights(highs, high)[:, None] + low_weights
        terms += matmul(matmul(highs, inner[high, low]), lows.T)
        if closed.size:
            terms += closed_form(matmul(highs, outer[high])[:, None] + low_gaps)
        return logsumexp(terms)

    at_once = 1 << max(1, CHUNK // (len(lows) * (1 + closed.size))).bit_length() - 1
    if at_once >= len(highs):
        return constant + chunk(highs)
    chunks = highs.reshape(-1, at_once, count // 2)
    return constant + logsumexp(lax.map(jax.checkpoint(chunk), chunks))
