"""The sum Σ exp(-E) over all states of the free units, in log space and in chunks.

Groups with no links among them, and units with no edge, are summed in closed form, and continuous
units are integrated out. The other free units are split into a low and a high half, so that the
energies of all their states are one matrix product. Every exact moment is a derivative of this sum.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.nn import logsumexp

from bmjax import checks, devices
from bmjax.machine import Layout, Machine, Matrix, continuous, entries, join, matmul, split
from bmjax.machine.clamps import ClampArray, distinct
from bmjax.machine.conversions import dense_weights
from bmjax.machine.energies import term_energy
from bmjax.machine.layout import heaviest_independent_set
from bmjax.machine.sparse import Sparse
from bmjax.machine.terms import TERMS
from bmjax.machine.units.binary import Binary
from bmjax.machine.units.categorical import Categorical, impossible_log_weight

MAX_BINARY_UNITS = 24  # Each further enumerated unit doubles the work.
NUMBERS_AT_ONCE = 2**21  # A chunk of this size takes 8 MB in float32.
MAX_CHEAP_TERMS = 2**16  # A sum of this many terms is cheap enough to make for every row.
MAX_CANDIDATE_PLANS = 8  # This many rows, those with the most free units, each propose a plan.


class TooLargeError(ValueError):
    """There are too many states to enumerate."""


@dataclass(frozen=True)
class Plan:
    """Which free units are enumerated and which are summed in closed form. It is static in `jit`.

    Attributes:
        summed: The groups that are summed in closed form.
        binary: How many other binary units a row may leave free.
        categorical: The numbers of the other categorical units that some row leaves free.
        isolated: The entries of the units that have no edge.
        continuous: Whether some row leaves a continuous unit free.
    """

    summed: tuple[str, ...]
    binary: int
    categorical: tuple[int, ...]
    isolated: tuple[int, ...] = ()
    continuous: bool = False

    def states(self, layout: Layout) -> int:
        counts = np.bincount(layout.unit_table.sizes[list(self.categorical)]).tolist()
        return 2**self.binary * math.prod(size**count for size, count in enumerate(counts))

    def terms(self, layout: Layout) -> int:
        """The number of terms that are added up for one row."""
        closed = sum(layout.sizes[name] for name in self.summed) + _term_count(layout)
        return self.states(layout) * (1 + closed) + self.continuous * layout.state_size**2


def _term_count(layout: Layout) -> int:
    return layout.terms.size if layout.terms else 0


def isolated_units(machine: Machine | None) -> tuple[int, ...]:
    """The entries of a sparse machine's units that are known to have no edge."""
    if machine is None or not machine.edges or checks.traced(machine.edges, machine.terms):
        return ()
    layout, table = machine.layout, machine.layout.unit_table
    is_isolated = np.ones(layout.state_size, bool)
    for link in layout.links:
        for end, name in enumerate(link):
            edges = machine.edges.get(link.name)
            is_isolated[layout.slices[name]][np.asarray(edges[end]) if edges else ...] = False
    if machine.terms is not None:
        is_isolated[np.asarray(machine.terms.entries)] = False
    return tuple(np.flatnonzero(table.by_unit(is_isolated).all(axis=1)[table.unit]).tolist())


def make_plan(layout: Layout, clamp: ClampArray, isolated: tuple[int, ...] = ()) -> Plan:
    """The plan that enumerates least for `clamp` (rows, units). A traced one may be any clamp."""
    if checks.traced(clamp.mask):
        try:
            return make_plan(layout, clamp_all_but(layout, "visible", "hidden"), isolated)
        except TooLargeError as error:
            raise TooLargeError(f"known must be concrete, since {error}") from None
    table, free = layout.unit_table, clamp.free & ~_index_mask(layout, isolated) & ~layout.is_real
    binary, ever_free = table.binary[table.unit], free.any(axis=0)
    # Integrating a continuous unit out links all its neighbours, which then cannot be summed out.
    integrated = [name for name in layout.continuous if clamp.free[:, layout.slices[name]].any()]
    may_sum_out = [not any(layout.linked(a, b) for b in integrated) for a in layout.sizes]

    def plan_from_costs(bits: np.ndarray) -> Plan:
        """Sum out the unlinked groups that would cost the most `bits` to enumerate."""
        savings = dict(zip(layout.sizes, bits * may_sum_out, strict=True))
        summed = heaviest_independent_set(layout, savings)
        others = ever_free & ~layout.within(summed) & ~binary
        categorical = tuple(np.unique(table.unit[others]).tolist())
        candidate = Plan(summed, 0, categorical, isolated, bool(integrated))
        return replace(candidate, binary=int(_binary_counts(layout, clamp, candidate).max()))

    # A group's cost in a row is the log₂ of its number of free states. One candidate plan suits
    # every group's largest cost, and each of the others suits one of the emptiest rows.
    bits_per_entry = np.log2(table.sizes) / table.sizes
    costs = (ever_free & ~binary) * bits_per_entry[table.unit]
    slices = layout.slices.values()
    group_costs = [(free[:, part] & binary[part]).sum(1) + costs[part].sum() for part in slices]
    bits = np.unique(np.transpose(group_costs), axis=0)
    emptiest = bits[np.argsort(-bits.sum(axis=1))[:MAX_CANDIDATE_PLANS]]
    candidates = map(plan_from_costs, [bits.max(axis=0), *emptiest])
    best = min(candidates, key=lambda plan: plan.states(layout))
    if best.states(layout) > 2**MAX_BINARY_UNITS:
        raise TooLargeError(
            f"the machine is too large to enumerate: {best.binary + len(best.categorical)} free"
            f" units cannot be summed out, and the limit is {MAX_BINARY_UNITS} binary ones"
        )
    return best


def clamp_all_but(layout: Layout, *roles: str) -> ClampArray:
    """A clamp of one row, to plan with, in which only the units with these roles are free."""
    return ClampArray.from_coded(-layout.within(layout.names(*roles)).astype(np.int8))[None]


def plan_for_counts(layout: Layout, max_free: dict[str, int]) -> Plan:
    """A plan for any rows that leave at most this many entries free in each group."""
    counts = [
        g.size if g.categories and max_free[g.name] else max_free[g.name] for g in layout.groups
    ]
    free = [np.arange(g.size) < count for g, count in zip(layout.groups, counts, strict=True)]
    return make_plan(layout, ClampArray.from_coded(-np.concatenate(free, dtype=np.int8))[None])


def _index_mask(layout: Layout, indices: tuple[int, ...]) -> np.ndarray:
    return np.isin(np.arange(layout.state_size), indices)


def _enumerated_binary(layout: Layout, plan: Plan) -> np.ndarray:
    table = layout.unit_table
    closed = layout.within(plan.summed) | _index_mask(layout, plan.isolated) | layout.is_real
    return table.binary[table.unit] & ~closed


def _binary_counts(layout: Layout, clamp: ClampArray, plan: Plan) -> np.ndarray:
    return np.sum(clamp.free & _enumerated_binary(layout, plan), axis=1)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sums:
    """The sums for a clamp's distinct rows, batched so that emptier rows slow no fuller ones."""

    batches: tuple[ClampArray, ...]
    indices: Array | np.ndarray  # each original row's place in the concatenated batches
    plans: tuple[Plan, ...] = field(metadata={"static": True})
    field_work: int = field(metadata={"static": True})  # the cost of one row's local fields

    def work(self, layout: Layout) -> int:
        """About how many terms `log_sums` adds up."""
        pairs = zip(self.plans, self.batches, strict=True)
        return sum((plan.terms(layout) + self.field_work) * len(rows) for plan, rows in pairs)

    @jax.jit
    def log_sums(self, machine: Machine) -> Array:
        """log Σ exp(-E) over the free units, for each of the original rows."""
        sums = map(partial(planned_log_sums, machine), self.batches, self.plans)
        return jnp.concatenate(list(sums))[self.indices]


def sums(layout: Layout, clamp: ClampArray, machine: Machine | None = None) -> Sums:
    """Plan the sums for `clamp` (rows, units): for any machine, or those with this one's edges."""
    if checks.traced(clamp):
        plan = make_plan(layout, clamp, isolated_units(machine))
        return Sums((clamp,), np.arange(len(clamp)), (plan,), 0)
    unique, inverse = distinct(clamp)
    plan = make_plan(layout, unique, isolated_units(machine))
    counts = _binary_counts(layout, unique, plan)
    bands = (counts.max() - counts) // 3  # Within a band, the rows' work differs at most fourfold.
    members = [np.flatnonzero(bands == band) for band in np.unique(bands)]
    return Sums(
        tuple(unique[rows] for rows in members),
        np.argsort(np.concatenate(members))[inverse],
        tuple(replace(plan, binary=int(counts[rows].max())) for rows in members),
        _sparse_size(machine) if machine and machine.sparse else layout.state_size**2 // 100,
    )


def row_sums(layout: Layout, clamp: ClampArray, machine: Machine | None = None) -> Sums:
    """`sums` for data rows. Traced ones with holes give NaN, unless holes cost little."""
    if not checks.traced(clamp):
        return sums(layout, clamp, machine)
    with suppress(TooLargeError):
        if (general_sums := sums(layout, clamp, machine)).plans[0].terms(layout) <= MAX_CHEAP_TERMS:
            return general_sums
    plan = make_plan(layout, clamp_all_but(layout, "hidden"), isolated_units(machine))
    holes = clamp.free[:, : layout.observed].any(axis=1, keepdims=True)
    nan_if_holed = ClampArray(jnp.where(holes, np.float32("nan"), clamp.values), clamp.mask)
    return Sums((nan_if_holed,), np.arange(len(clamp)), (plan,), 0)


def _sparse_size(machine: Machine) -> int:
    """The number of values in a sparse machine's biases and symmetric weight matrix."""
    weight_count = sum(block.size for block in machine.params.weights.values())
    return machine.layout.state_size + 2 * weight_count


@partial(jax.jit, static_argnames="plan")
def planned_log_sums(machine: Machine, clamp: ClampArray, plan: Plan) -> Array:
    """log Σ exp(-E) over the free units of each row. `clamp` may be traced, but must fit `plan`."""
    layout, one_row = machine.layout, partial(_log_sum, machine, plan, _weights(machine))
    enumerated = plan.binary + int(layout.unit_table.sizes[list(plan.categorical)].sum())
    row_size = _sparse_size(machine) * (1 + enumerated) if machine.sparse else layout.state_size
    at_once = max(1, NUMBERS_AT_ONCE // (plan.terms(layout) + row_size))
    if at_once >= len(clamp):
        return jax.vmap(one_row)(clamp) - machine.offset
    sums = lax.map(jax.checkpoint(jax.vmap(one_row)), clamp[devices.chunks(len(clamp), at_once)])
    return sums.ravel()[: len(clamp)] - machine.offset


def _weights(machine: Machine) -> Matrix:
    return entries(machine).symmetric() if machine.sparse else dense_weights(machine)


def planned_marginals(
    machine: Machine, clamp: ClampArray, plan: Plan, bias_shift: Array | None = None
) -> Array:
    """The means ∂ log Z / ∂b under one row of `clamp`, with `bias_shift` added to the biases b."""

    def log_sum(bias_shift: Array) -> Array:
        parts = split(machine.layout, bias_shift)
        biases = {name: bias + parts[name] for name, bias in machine.params.biases.items()}
        shifted = machine.with_params(machine.params._replace(biases=biases))
        return planned_log_sums(shifted, clamp[None], plan)[0]

    origin = jnp.zeros_like(machine.offset, shape=len(clamp)) if bias_shift is None else bias_shift
    return jnp.where(clamp.free, jax.grad(log_sum)(origin), clamp.values)


def planned_means(machine: Machine, clamp: ClampArray, plan: Plan) -> Array:
    """`planned_marginals` for every row of `clamp`."""
    at_once = NUMBERS_AT_ONCE // (plan.terms(machine.layout) + machine.layout.state_size)
    one_row = partial(planned_marginals, machine, plan=plan)
    return lax.map(one_row, clamp, batch_size=max(1, min(at_once, len(clamp))))


def _all_states(sizes: list[int]) -> np.ndarray:
    """Every state of units with these sizes, one in a row."""
    states = np.zeros((1, 0), np.float32)
    for size in sizes:
        unit_values = np.eye(max(size, 2), size, dtype=np.float32)
        last_unit = np.tile(unit_values, (len(states), 1))
        states = np.hstack([np.repeat(states, len(unit_values), axis=0), last_unit])
    return states


class _Table(NamedTuple):
    """The log weights of all the states of one row's enumerated units, less a `constant`.

    A state sets the entries `indices` to a row of `lows` followed by a row of `highs`. The highs
    are stacked in chunks that fit in memory. `log_weights` maps a chunk to an array (highs, lows).
    """

    constant: Array
    on: Array  # the clamped values that are not summed out or enumerated
    indices: Any = None
    lows: Any = None
    highs: Any = None
    log_weights: Any = None


def _log_sum(machine: Machine, plan: Plan, weights: Matrix, clamp: ClampArray) -> Array:
    """log Σ exp(-E) for one row, without the offset."""
    table = _table(machine, plan, weights, clamp)
    if table.indices is None:
        return table.constant

    def chunk(highs: Array) -> Array:
        return logsumexp(table.log_weights(highs))

    if len(table.highs) == 1:
        return table.constant + chunk(table.highs[0])
    return table.constant + logsumexp(lax.map(jax.checkpoint(chunk), table.highs))


def enumerated_states(
    key: Array, machine: Machine, clamp: ClampArray, plan: Plan, count: int
) -> Array:
    """`count` draws of the enumerated units under one row of `clamp`. Other free ones are 0."""
    layout, keys = machine.layout, jax.random.split(key)
    table = _table(machine, plan, _weights(machine), clamp)
    states = jnp.broadcast_to(table.on, (count, layout.state_size))
    if table.indices is None:
        return states
    log_weights = lax.map(table.log_weights, table.highs).reshape(-1, len(table.lows))
    # The high half is drawn from its marginal, and then the low half by bisection of its cumulative
    # distribution. Two short running sums keep more digits in float32 than one over all the states.
    high_probs = jax.nn.softmax(logsumexp(log_weights, axis=1))
    high = jax.random.choice(keys[0], len(log_weights), (count,), p=high_probs)
    totals = jnp.cumsum(jax.nn.softmax(log_weights), axis=1)
    levels = totals[high, -1] * (1 - jax.random.uniform(keys[1], (count,), jnp.float32))
    low = jnp.zeros(count, jnp.int32)
    for bit in reversed(range((len(table.lows) - 1).bit_length())):
        further = jnp.minimum(low + (1 << bit), len(table.lows))
        low = jnp.where(totals[high, further - 1] < levels, further, low)
    highs = table.highs.reshape(len(log_weights), table.highs.shape[-1])
    return states.at[:, table.indices].add(jnp.hstack([table.lows[low], highs[high]]))


def _table(machine: Machine, plan: Plan, weights: Matrix, clamp: ClampArray) -> _Table:
    """Fold one row's clamped and continuous units into local fields, and tabulate the others."""
    layout, biases = machine.layout, join(machine.layout, machine.params.biases)
    table, summed = layout.unit_table, layout.within(plan.summed)
    is_categorical, summed_indices = np.isin(table.unit, plan.categorical), np.flatnonzero(summed)
    is_isolated = _index_mask(layout, plan.isolated) & ~summed
    on = (clamp.values * ~(is_categorical | summed | is_isolated)).astype(jnp.float32)
    constant: Any = 0.0
    if plan.continuous:
        weights, biases, constant = continuous.integrate_out(layout, weights, biases, clamp.free)
    clamped_fields = matmul(weights, on)
    fields, constant = biases + clamped_fields, constant + matmul(on, biases + clamped_fields / 2)
    if (isolated := np.flatnonzero(is_isolated)).size:
        widths = table.sizes[np.unique(table.unit[isolated])]
        units = Categorical(tuple(widths.tolist())) if widths.max() > 1 else Binary(len(widths))
        constant += units.log_normalizer(biases[isolated], clamp[isolated]).sum()

    def closed_form(local_fields: Array) -> Array | float:
        if not summed_indices.size:
            return 0.0
        units = layout.conditional(plan.summed)
        return units.log_normalizer(local_fields, clamp[summed_indices]).sum(-1)

    if plan.states(layout) == 1:
        constant -= term_energy(machine, split(layout, on))
        return _Table(constant + closed_form(fields[summed_indices]), on)

    # The first columns hold the row's free binary units. Any that are left over stay off.
    free = clamp.free & _enumerated_binary(layout, plan)
    indices = jnp.concatenate([jnp.argsort(~free)[: plan.binary], np.flatnonzero(is_categorical)])
    must_stay_off = jnp.concatenate([~free[indices[: plan.binary]], ~clamp.allowed[is_categorical]])
    if isinstance(weights, Sparse):
        rows = matmul(jax.nn.one_hot(indices, layout.state_size, dtype=jnp.float32), weights)
    else:
        rows = weights[indices]
    among_enumerated, to_summed = rows[:, indices], rows[:, summed_indices]

    def log_weights(states: Array, part: slice) -> Array:
        local_fields = fields[indices[part]] + matmul(states, among_enumerated[part, part]) / 2
        possible = ~jnp.any((states == 1) & must_stay_off[part], axis=1)
        minus_energies = jnp.sum(states * local_fields, axis=1)
        return jnp.where(possible, minus_energies, impossible_log_weight(local_fields))

    sizes = [1] * plan.binary + table.sizes[list(plan.categorical)].tolist()
    bits = np.cumsum(np.log2(np.maximum(sizes, 2)))
    middle = int(np.searchsorted(bits, bits[-1] / 2)) + 1
    lows, highs = (jnp.asarray(_all_states(half)) for half in (sizes[:middle], sizes[middle:]))
    low, high = slice(0, lows.shape[1]), slice(lows.shape[1], None)
    low_weights = log_weights(lows, low)
    low_fields = fields[summed_indices] + matmul(lows, to_summed[low])

    def chunk(highs: Array) -> Array:
        terms = log_weights(highs, high)[:, None] + low_weights
        terms += matmul(matmul(highs, among_enumerated[high, low]), lows.T)
        if machine.terms is not None:
            terms += _higher_terms(machine, on, indices, lows, highs)
        return terms + closed_form(matmul(highs, to_summed[high])[:, None] + low_fields)

    max_highs = max(
        1, NUMBERS_AT_ONCE // (len(lows) * (1 + summed_indices.size + _term_count(layout)))
    )
    at_once = next(n for n in range(min(max_highs, len(highs)), 0, -1) if len(highs) % n == 0)
    chunks = highs.reshape(len(highs) // at_once, at_once, highs.shape[1])
    return _Table(constant, on, indices, lows, chunks, chunk)


def _higher_terms(machine: Machine, on: Array, indices: Array, lows: Array, highs: Array) -> Array:
    """Minus the energy of the terms beyond pairs, (highs, lows). Their counts add over halves."""
    assert machine.terms is not None
    fixed = machine.terms.counts(on)
    factors = machine.terms.counts(on + jax.nn.one_hot(indices, len(on), dtype=on.dtype)) - fixed
    from_lows, from_highs = (
        matmul(lows, factors[: lows.shape[1]]),
        matmul(highs, factors[lows.shape[1] :]),
    )
    values = jnp.maximum(from_highs[:, None] + (fixed + from_lows), 0)
    return matmul(values, machine.params.weights[TERMS])
