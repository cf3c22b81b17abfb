"""The sum over all states of the free units, in log space and in chunks.

Groups with no links among them, and units with no edge, are summed in closed form. The other free
units are split into a low and a high half, so that the energies of all their states are one matrix
product. Every exact moment is a derivative of this sum.
"""

import math
from dataclasses import dataclass, field, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.nn import logsumexp

from bmjax import checks
from bmjax.machine import Layout, Machine, Matrix, categories, entries, join, matmul
from bmjax.machine.categories import impossible, slots
from bmjax.machine.clamps import FREE, distinct
from bmjax.machine.conversions import to_dense
from bmjax.machine.sparse import Sparse

LIMIT = 24
CHUNK = 2**21  # numbers held at once
MOST_CHOICES = 64  # of groups to sum out, that are weighed against each other
EMPTIEST_ROWS = 8  # that each suggest a plan


class TooLargeError(ValueError):
    """There are too many states to enumerate."""


@dataclass(frozen=True)
class Plan:
    """How to sum.

    Attributes:
        summed: The groups that are summed in closed form.
        binary: How many other binary units a row may leave free.
        categorical: The numbers of the other categorical units that some row leaves free.
        isolated: The places of the binary units that have no edge.
    """

    summed: tuple[str, ...]
    binary: int
    categorical: tuple[int, ...]
    isolated: tuple[int, ...] = ()

    def states(self, layout: Layout) -> int:
        widths = layout.widths
        return 2**self.binary * math.prod(widths[unit] for unit in self.categorical)

    def terms(self, layout: Layout) -> int:
        """The work for one row."""
        return self.states(layout) * (1 + sum(layout.sizes[name] for name in self.summed))


def heaviest_independent_set(layout: Layout, sizes: dict[str, float]) -> tuple[str, ...]:
    """The groups with no link among them whose `sizes` add up to the most.

    Of the choices that rule out the same later groups, only the best goes on. A stack of layers
    thus needs two at a time. Only a tangle that needs over `MOST_CHOICES` may get a lighter set.
    """
    names = [name for name, size in sizes.items() if size and layout.independent((name,))]
    choices: dict[frozenset[str], tuple[float, tuple[str, ...]]] = {frozenset(): (0, ())}
    for number, name in enumerate(names):
        linked = {other for other in names[number:] if layout.linked(name, other)}
        grown = [(barred - {name}, choice) for barred, choice in choices.items()] + [
            (barred | linked, (total + sizes[name], (*chosen, name)))
            for barred, (total, chosen) in choices.items()
            if name not in barred
        ]
        choices = {}
        for barred, choice in sorted(grown, key=lambda pair: -pair[1][0]):
            if len(choices) < MOST_CHOICES:
                choices.setdefault(barred, choice)
    return choices[frozenset()][1]


def isolated_units(machine: Machine | None) -> tuple[int, ...]:
    """The places of a sparse machine's binary units that are known to have no edge."""
    if machine is None or not machine.edges or checks.traced(machine.edges):
        return ()
    layout, table = machine.layout, slots(machine.layout.widths)
    alone = table.binary[table.unit]
    for link in layout.links:
        for end, name in enumerate(link):
            edges = machine.edges.get(link.name)
            alone[layout.places[name]][np.asarray(edges[end]) if edges else ...] = False
    return tuple(np.flatnonzero(alone).tolist())


def make_plan(layout: Layout, cells: np.ndarray, isolated: tuple[int, ...] = ()) -> Plan:
    """The plan that enumerates least for `cells` (rows, units)."""
    table, free = slots(layout.widths), (cells == FREE) & ~_among(layout, isolated)
    binary, loose = table.binary[table.unit], free.any(axis=0)

    def plan(bits: np.ndarray) -> Plan:
        summed = heaviest_independent_set(layout, dict(zip(layout.sizes, bits, strict=True)))
        others = loose & ~_within(layout, summed) & ~binary
        chosen = Plan(summed, 0, tuple(np.unique(table.unit[others]).tolist()), isolated)
        return replace(chosen, binary=int(_binary_counts(layout, cells, chosen).max()))

    # What each group costs in each row. The plan suits either all of the worst, or one of the rows.
    shares = np.log2(layout.widths) / layout.widths
    costs = (loose & ~binary) * shares[table.unit]
    parts = [(free[:, at] & binary[at]).sum(1) + costs[at].sum() for at in layout.places.values()]
    bits = np.unique(np.transpose(parts), axis=0)
    emptiest = bits[np.argsort(-bits.sum(axis=1))[:EMPTIEST_ROWS]]
    best = min(map(plan, [bits.max(axis=0), *emptiest]), key=lambda plan: plan.states(layout))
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


def _among(layout: Layout, places: tuple[int, ...]) -> np.ndarray:
    return np.isin(np.arange(layout.units), places)


def _enumerated_binary(layout: Layout, plan: Plan) -> np.ndarray:
    table = slots(layout.widths)
    return table.binary[table.unit] & ~_within(layout, plan.summed) & ~_among(layout, plan.isolated)


def _binary_counts(layout: Layout, cells: np.ndarray, plan: Plan) -> np.ndarray:
    return np.sum((cells == FREE) & _enumerated_binary(layout, plan), axis=1)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sums:
    """Distinct rows of cells, in batches with a plan each: one emptier row slows no other."""

    batches: tuple[Array | np.ndarray, ...]
    places: Array | np.ndarray  # of the original rows, in the batches laid end to end
    plans: tuple[Plan, ...] = field(metadata={"static": True})
    field_work: int = field(metadata={"static": True})  # for one row's fields, in terms

    def work(self, layout: Layout) -> int:
        """About how many terms `of` adds up."""
        pairs = zip(self.plans, self.batches, strict=True)
        return sum((plan.terms(layout) + self.field_work) * len(rows) for plan, rows in pairs)

    @jax.jit
    def of(self, machine: Machine) -> Array:
        """log Σ exp(-E) over the free units, for each of the original rows."""
        sums = map(partial(planned_log_sums, machine), self.batches, self.plans)
        return jnp.concatenate(list(sums))[self.places]


def sums(layout: Layout, cells: np.ndarray, machine: Machine | None = None) -> Sums:
    """Plan the sums for `cells` (rows, units): for any machine, or those with this one's edges."""
    unique, inverse = distinct(cells)
    plan = make_plan(layout, unique, isolated_units(machine))
    counts = _binary_counts(layout, unique, plan)
    bands = (counts.max() - counts) // 3
    members = [np.flatnonzero(bands == band) for band in np.unique(bands)]
    return Sums(
        tuple(unique[rows] for rows in members),
        np.argsort(np.concatenate(members))[inverse],
        tuple(replace(plan, binary=int(counts[rows].max())) for rows in members),
        _listed_size(machine) if machine and machine.sparse else layout.units**2 // 100,
    )


def _listed_size(machine: Machine) -> int:
    return machine.layout.units + 2 * sum(block.size for block in machine.params.weights.values())


@partial(jax.jit, static_argnames="plan")
def planned_log_sums(machine: Machine, cells: Array, plan: Plan) -> Array:
    """`Sums.of` for traced cells that keep within `plan`."""
    layout = machine.layout
    weights = entries(machine).symmetric() if machine.sparse else to_dense(machine)[0]
    one_row = partial(_log_sum, layout, plan, weights, join(layout, machine.params.biases))
    held = _listed_size(machine) * (1 + plan.binary) if machine.sparse else layout.units
    at_once = max(1, CHUNK // (plan.terms(layout) + held))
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


def _log_sum(layout: Layout, plan: Plan, weights: Matrix, biases: Array, cells: Array) -> Array:
    table, summed = slots(layout.widths), _within(layout, plan.summed)
    listed, closed = np.isin(table.unit, plan.categorical), np.flatnonzero(summed)
    on = ((cells == 1) & ~listed & ~summed).astype(jnp.float32)
    pull = matmul(weights, on)
    fields, constant = biases + pull, matmul(on, biases + pull / 2)
    if (alone := np.flatnonzero(_among(layout, plan.isolated) & ~summed)).size:
        constant += jnp.sum(jax.nn.softplus(biases[alone]), where=cells[alone] == FREE)
    closed_widths = sum((g.widths for g in layout.groups if g.name in plan.summed), ())

    def closed_form(gaps: Array) -> Array | float:
        return (
            categories.log_sums(closed_widths, gaps, cells[closed]).sum(-1) if closed.size else 0.0
        )

    if plan.states(layout) == 1:
        return constant + closed_form(fields[closed])

    # The first columns hold the row's free binary units. Any that are left over stay off.
    free = (cells == FREE) & _enumerated_binary(layout, plan)
    places = jnp.concatenate([jnp.argsort(~free)[: plan.binary], np.flatnonzero(listed)])
    spare = jnp.concatenate([~free[places[: plan.binary]], cells[listed] == 0])
    if isinstance(weights, Sparse):
        rows = matmul(jax.nn.one_hot(places, layout.units, dtype=jnp.float32), weights)
    else:
        rows = weights[places]
    inner, outer = rows[:, places], rows[:, closed]

    def log_weights(states: Array, part: slice) -> Array:
        gaps = fields[places[part]] + matmul(states, inner[part, part]) / 2
        possible = ~jnp.any((states == 1) & spare[part], axis=1)
        return jnp.where(possible, jnp.sum(states * gaps, axis=1), impossible(gaps))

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
