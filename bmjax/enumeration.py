"""The sum over all states of the free units, in log space and in chunks.

Groups with no links among them are summed in closed form. The other free units are split into a
low and a high half, so that the energies of all their states are one matrix product. Every
exact moment is a derivative of this sum.
"""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.nn import logsumexp

from bmjax import categories
from bmjax.categories import IMPOSSIBLE, slots
from bmjax.clamping import FREE, distinct
from bmjax.conversions import to_dense
from bmjax.machine import Layout, Machine, matmul

LIMIT = 24
CHUNK = 2**21  # numbers held at once


class TooLargeError(ValueError):
    """There are too many states to enumerate."""


@dataclass(frozen=True)
class Plan:
    """How to sum.

    Attributes:
        summed: The groups that are summed in closed form.
        binary: How many other binary units a row may leave free.
        categorical: The numbers of the other categorical units that some row leaves free.
    """

    summed: tuple[str, ...]
    binary: int
    categorical: tuple[int, ...]

    def states(self, layout: Layout) -> int:
        widths = layout.widths
        return 2**self.binary * math.prod(widths[unit] for unit in self.categorical)

    def terms(self, layout: Layout) -> int:
        """The work for one row."""
        return self.states(layout) * (1 + sum(layout.sizes[name] for name in self.summed))


def independent_sets(layout: Layout, names: list[str]) -> list[tuple[str, ...]]:
    """Every choice among `names` with no link inside it, the empty one first."""
    names = [name for name in names if layout.independent((name,))]
    choices = (chosen for size in range(len(names) + 1) for chosen in combinations(names, size))
    return [chosen for chosen in choices if layout.independent(chosen)]


def make_plan(layout: Layout, cells: np.ndarray) -> Plan:
    """The plan that enumerates least for `cells` (rows, units)."""
    table, loose = slots(layout.widths), (cells == FREE).any(axis=0)

    def plan(summed: tuple[str, ...]) -> Plan:
        others = loose & ~_within(layout, summed) & ~table.binary[table.unit]
        binary = int(_binary_counts(layout, cells, summed).max())
        return Plan(summed, binary, tuple(np.unique(table.unit[others]).tolist()))

    names = [name for name, place in layout.places.items() if loose[place].any()]
    best = min(map(plan, independent_sets(layout, names)), key=lambda plan: plan.states(layout))
    if best.states(layout) > 2**LIMIT:
        raise TooLargeError(
            f"the machine is too large to enumerate: {best.binary + len(best.categorical)} free"
            f" units cannot be summed out, and the limit is {LIMIT} binary ones"
        )
    return best


def plan_for_counts(layout: Layout, most_free: dict[str, int]) -> Plan:
    """A plan for any rows that leave at most this many places free in each group."""
    counts = [
        g.size if g.categories and most_free[g.name] else most_free[g.name] for g in layout.groups
    ]
    free = [np.arange(g.size) < count for g, count in zip(layout.groups, counts, strict=True)]
    return make_plan(layout, np.where(np.concatenate(free), FREE, 0)[None])


def _within(layout: Layout, names: tuple[str, ...]) -> np.ndarray:
    return np.repeat([g.name in names for g in layout.groups], list(layout.sizes.values()))


def _binary_counts(layout: Layout, cells: np.ndarray, summed: tuple[str, ...]) -> np.ndarray:
    table = slots(layout.widths)
    return np.sum((cells == FREE) & (table.binary[table.unit] & ~_within(layout, summed)), axis=1)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sums:
    """Distinct rows of cells, in batches with a plan each: one emptier row slows no other."""

    batches: tuple[Array | np.ndarray, ...]
    places: Array | np.ndarray  # of the original rows, in the batches laid end to end
    plans: tuple[Plan, ...] = field(metadata={"static": True})

    def work(self, layout: Layout) -> int:
        """About how many terms `of` adds up, with 100 multiplications for a row's fields as one."""
        pairs = zip(self.plans, self.batches, strict=True)
        return sum(
            (plan.terms(layout) + layout.units**2 // 100) * len(rows) for plan, rows in pairs
        )

    @jax.jit
    def of(self, machine: Machine) -> Array:
        """log Σ exp(-E) over the free units, for each of the original rows."""
        sums = map(partial(planned_log_sums, machine), self.batches, self.plans)
        return jnp.concatenate(list(sums))[self.places]


def sums(layout: Layout, cells: np.ndarray) -> Sums:
    """Plan the sums for `cells` (rows, units)."""
    unique, inverse = distinct(cells)
    plan = make_plan(layout, unique)
    counts = _binary_counts(layout, unique, plan.summed)
    bands = (counts.max() - counts) // 3
    members = [np.flatnonzero(bands == band) for band in np.unique(bands)]
    return Sums(
        tuple(unique[rows] for rows in members),
        np.argsort(np.concatenate(members))[inverse],
        tuple(replace(plan, binary=int(counts[rows].max())) for rows in members),
    )


@partial(jax.jit, static_argnames="plan")
def planned_log_sums(machine: Machine, cells: Array, plan: Plan) -> Array:
    """`Sums.of` for traced cells that keep within `plan`."""
    layout = machine.layout
    weights, biases = to_dense(machine)
    one_row = partial(_log_sum, layout, plan, weights, biases)
    at_once = max(1, CHUNK // (plan.terms(layout) + layout.units))
    if at_once >= len(cells):
        return jax.vmap(one_row)(cells) - machine.offset
    chunks = -(-len(cells) // at_once)
    padded = jnp.resize(cells, (chunks, -(-len(cells) // chunks), layout.units))
    sums = lax.map(jax.checkpoint(jax.vmap(one_row)), padded)
    return sums.ravel()[: len(cells)] - machine.offset


def _all_states(widths: list[int]) -> np.ndarray:
    """Every state of units with these widths, one in a row."""
    states = np.zeros((1, 0), np.float32)
    for width in widths:
        own = np.eye(max(width, 2), width, dtype=np.float32)
        states = np.hstack([np.repeat(states, len(own), axis=0), np.tile(own, (len(states), 1))])
    return states


def _log_sum(layout: Layout, plan: Plan, weights: Array, biases: Array, cells: Array) -> Array:
    table, summed = slots(layout.widths), _within(layout, plan.summed)
    listed, closed = np.isin(table.unit, plan.categorical), np.flatnonzero(summed)
    on = ((cells == 1) & ~listed & ~summed).astype(jnp.float32)
    pull = matmul(weights, on)
    fields, constant = biases + pull, matmul(on, biases + pull / 2)
    closed_widths = sum((g.widths for g in layout.groups if g.name in plan.summed), ())

    def closed_form(gaps: Array) -> Array | float:
        return (
            categories.log_sums(closed_widths, gaps, cells[closed]).sum(-1) if closed.size else 0.0
        )

    if plan.states(layout) == 1:
        return constant + closed_form(fields[closed])

    # The first columns hold the row's free binary units. Any that are left over stay off.
    free = (cells == FREE) & table.binary[table.unit] & ~summed
    places = jnp.concatenate([jnp.argsort(~free)[: plan.binary], np.flatnonzero(listed)])
    spare = jnp.concatenate([~free[places[: plan.binary]], cells[listed] == 0])
    inner, outer = weights[places][:, places], weights[places][:, closed]

    def log_weights(states: Array, part: slice) -> Array:
        gaps = fields[places[part]] + matmul(states, inner[part, part]) / 2
        possible = ~jnp.any((states == 1) & spare[part], axis=1)
        return jnp.where(possible, jnp.sum(states * gaps, axis=1), IMPOSSIBLE)

    widths = [1] * plan.binary + [layout.widths[unit] for unit in plan.categorical]
    bits = np.cumsum(np.log2(np.maximum(widths, 2)))
    middle = int(np.searchsorted(bits, bits[-1] / 2)) + 1
    lows, highs = (jnp.asarray(_all_states(half)) for half in (widths[:middle], widths[middle:]))
    low, high = slice(0, lows.shape[1]), slice(lows.shape[1], None)
    low_weights, low_gaps = log_weights(lows, low), fields[closed] + matmul(lows, outer[low])

    def chunk(highs: Array) -> Array:
        terms = log_weights(highs, high)[:, None] + low_weights
        terms += matmul(matmul(highs, inner[high, low]), lows.T)
        return logsumexp(terms + closed_form(matmul(highs, outer[high])[:, None] + low_gaps))

    room = max(1, CHUNK // (len(lows) * (1 + closed.size)))
    if room >= len(highs):
        return constant + chunk(highs)
    at_once = next(size for size in range(room, 0, -1) if len(highs) % size == 0)
    chunks = highs.reshape(-1, at_once, highs.shape[1])
    return constant + logsumexp(lax.map(jax.checkpoint(chunk), chunks))
