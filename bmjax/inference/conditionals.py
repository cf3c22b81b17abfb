"""Draws and means of the free units of many rows, each by the cheapest method that is right.

A row is enumerated if that is quick. If not, scouts (Gibbs chains from dispersed starts) show
whether plain chains mix. If they do not, annealed importance sampling weighs the row's modes.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax import checks, devices, kernels
from bmjax.exact import enumeration, listing
from bmjax.exact.enumeration import Plan, TooLargeError
from bmjax.exact.sampling import planned_samples
from bmjax.machine import Machine, NamedArrays, continuous, precision
from bmjax.machine.clamps import ClampArray
from bmjax.sampling import populations, scouts
from bmjax.sampling.importance import step_work
from bmjax.sampling.populations import Settings

# A row is enumerated if all the rows together stay under the first limit at effort 1, which takes
# two cores about 16 s, or if it stays under the second, which is about what its chains would cost.
MAX_EXACT_TERMS, MAX_TERMS_OF_A_ROW = 2**31, 2**18
CHAINS_AT_ONCE = 1024  # This bounds the memory on a CPU. An accelerator may run more.
MAX_CHAINS_OF_A_ROW = 1024  # This many already give a mode's share to about 0.02.
MIN_EFFECTIVE_CHAINS = 8  # A smaller effective sample cannot tell the shares of a row's modes.
# The fewest chains, and steps of an anneal, that a row gets in its first and its second attempt.
ATTEMPTS = (32, 128), (256, 2048)
USUAL_STEPS = 512  # Work beyond an anneal of this length goes into more chains.
AVERAGED_CYCLES = 32  # The means are averaged over this many cycles after the anneal.
# At this variance of the log weights, the effective sample is two thirds of the chains.
TARGET_VARIANCE = 0.4
Progress = Callable[[float], object]  # It is called with the share of the work that is done.


class Effort(NamedTuple):
    """A factor on the work allowed, and whether to answer even where that was too little."""

    factor: float = 1.0
    unsettled: bool = False

    @classmethod
    def checked(cls, factor: float, unsettled: bool) -> "Effort":
        return cls(Settings(effort=factor).effort, unsettled)  # `Settings` refuses a bad factor.


class UnsettledError(ValueError):
    """The work allowed did not bring the chains to equilibrium."""

    def __init__(self) -> None:
        super().__init__(
            "the chains did not settle: too few of them carry the weight, or found its modes, to"
            " tell the modes' shares. Raise the effort (effort=10, --effort 10), or take the answer"
            " as it is (unsettled=True, --unsettled)"
        )


class Conditionals(NamedTuple):
    means: Any  # (rows, state size)
    states: Any  # (rows, draws, state size)


def exact_rows(
    machine: Machine, clamp: ClampArray, effort: float = 1.0
) -> tuple[np.ndarray, Plan | None]:
    """The indices of the rows that are quick to enumerate, and their plan."""
    layout, isolated = machine.layout, enumeration.isolated_units(machine)

    def plan_for(rows: np.ndarray) -> Plan | None:
        try:
            plan = enumeration.make_plan(layout, clamp[rows], isolated)
        except TooLargeError:
            return None
        limit = max(MAX_TERMS_OF_A_ROW, effort * MAX_EXACT_TERMS / len(clamp))
        return plan if plan.terms(layout) <= limit else None

    if (plan := plan_for(np.arange(len(clamp)))) or checks.traced(clamp):
        return np.arange(len(clamp) if plan else 0), plan
    free_counts = clamp.free.sum(axis=1)
    order, low, high = np.argsort(free_counts, kind="stable"), 0, len(clamp)
    while high - low > 1:  # The `low` fullest rows have a plan, and the `high` fullest have none.
        if candidate := plan_for(order[: (middle := (low + high) // 2)]):
            low, plan = middle, candidate
        else:
            high = middle
    return np.sort(order[:low]), plan


def conditionals(
    key: Array,
    machine: Machine,
    clamp: ClampArray,
    modes: Array | None,
    effort: Effort,
    *,
    draws: int,
    chains: int = 16,
    cycles: int = 200,
    order: str = "sequential",
    progress: Progress = lambda share: None,
    originals: NamedArrays | None = None,
) -> Conditionals:
    """The means and `draws` states for each row of `clamp`, at T = 1.

    `chains`, `cycles` and `order` are for the scouts, which give the answer where they mix. A row
    that does not settle raises `UnsettledError`, or is NaN under `jit`.
    """
    keys, parts = jax.random.split(key, 3), list[tuple[np.ndarray, Conditionals]]()
    is_traced = checks.staged(key, machine, clamp)
    exact, plan = exact_rows(machine, clamp, effort.factor)
    if plan is not None:
        with precision.with_tight_relations(machine, originals, key, clamp) as precise:
            answers = _exact_conditionals(keys[0], precise, clamp[exact], plan, draws)
        parts.append((exact, answers))
    stuck = sampled_rows = np.setdiff1d(np.arange(len(clamp)), exact)
    if sampled_rows.size and not is_traced:
        count, stuck = max(chains, draws, len(scouts.STARTS)), sampled_rows[:0]
        for number, rows in _chunks(machine, sampled_rows, count):
            options: Any = {"scouts": count, "cycles": cycles, "order": order}
            chunk_key = jax.random.fold_in(keys[1], number)
            states, means, is_mixed = jax.device_get(
                scouts.survey(chunk_key, machine, clamp[rows], modes, **options)
            )
            picked = np.random.default_rng(number).permutation(count)[:draws]
            answers = Conditionals(means.mean(axis=1)[is_mixed], states[is_mixed][:, picked])
            parts.append((rows[is_mixed], answers))
            stuck = np.union1d(stuck, rows[~is_mixed])
            progress(np.searchsorted(sampled_rows, rows.max()) / len(sampled_rows) / 2)
    if stuck.size:
        parts += answer_stuck_rows(keys[2], machine, clamp, stuck, modes, effort, draws, progress)
    xp: Any = jnp if is_traced else np
    rows = np.concatenate([rows for rows, _ in parts])
    # A row that was tried again appears more than once, and its last answer counts.
    last_answers = len(rows) - 1 - np.unique(rows[::-1], return_index=True)[1]
    fields = zip(*(answers for _, answers in parts), strict=True)
    return Conditionals(*(xp.concatenate(arrays)[last_answers] for arrays in fields))


def _chunks(machine: Machine, rows: np.ndarray, chains: int) -> Iterator[tuple[int, np.ndarray]]:
    at_once = devices.chains_at_once(CHAINS_AT_ONCE, machine.layout.state_size) // chains
    return enumerate(rows[devices.power_of_two_chunks(len(rows), at_once)])


@partial(jax.jit, static_argnames=("plan", "draws"))
def _exact_conditionals(
    key: Array, machine: Machine, clamp: ClampArray, plan: Plan, draws: int
) -> Conditionals:
    means = enumeration.planned_means(machine, clamp, plan).astype(jnp.float32)
    return Conditionals(means, planned_samples(key, machine, clamp, plan, draws))


def answer_stuck_rows(
    key: Array,
    machine: Machine,
    clamp: ClampArray,
    rows: np.ndarray,
    modes: Array | None,
    effort: Effort,
    draws: int,
    progress: Progress = lambda share: None,
    max_chains: int = MAX_CHAINS_OF_A_ROW,
) -> Iterator[tuple[np.ndarray, Conditionals]]:
    """Yield row indices and their answers, for `rows` whose plain chains do not mix.

    Rows with a few holes have their completions listed. The others share the work of annealing.
    Those that do not settle get a second attempt, whose answer replaces the first.
    """
    is_traced = checks.staged(key, machine, clamp)
    if not is_traced:
        is_short = listing.can_be_listed(machine.layout, clamp[rows])
        short, rows = rows[is_short], rows[~is_short]
        if short.size:
            means, states = listing.listed_conditionals(key, machine, clamp[short], draws)
            yield short, Conditionals(means, states)
    if not rows.size:
        return
    usual_work = step_work(machine) * len(rows) * USUAL_STEPS  # with one chain for each row
    affordable_chains = effort.factor * populations.MAX_ANNEAL_OPERATIONS / usual_work
    for attempt, (min_chains, steps) in enumerate(ATTEMPTS):
        chains = int(max(min_chains, min(max(affordable_chains, 2 * draws), max_chains)))
        chains = 2 ** int(np.log2(chains))  # Powers of two share their compiled programs.
        unsettled = rows[:0]
        for number, chunk in _chunks(machine, rows, chains):
            keys = jax.random.split(jax.random.fold_in(jax.random.fold_in(key, attempt), number))
            min_work = steps * step_work(machine) * len(chunk) * chains
            min_effort = min_work / populations.MAX_ANNEAL_OPERATIONS
            factor = effort.factor * max(min_effort, len(chunk) / len(rows))
            settings = Settings(chains, effort=factor, good_variance=TARGET_VARIANCE)
            population = populations.populate(keys[0], machine, clamp[chunk], modes, settings)
            path, shares = population.path, population.shares.astype(np.float32)
            answers = _weighted_conditionals(
                keys[1], path.machine, path.clamp, population.states, shares, draws=draws
            )
            has_too_few = population.effective_size < MIN_EFFECTIVE_CHAINS
            is_unsettled = (has_too_few | ~population.is_explored) & (not effort.unsettled)
            if is_traced:
                nans = jnp.where(is_unsettled, np.float32("nan"), 0)[:, None]
                answers = Conditionals(answers.means + nans, answers.states + nans[:, None])
            elif attempt and is_unsettled.any():
                raise UnsettledError
            else:
                unsettled = np.union1d(unsettled, chunk[is_unsettled])
                progress(0.5 + np.searchsorted(rows, chunk.max()) / len(rows) / 2)
            yield chunk, answers
        if not (rows := unsettled).size:
            return


@partial(devices.program, gather=True)
def _weighted_conditionals(
    key: Array, machine: Machine, clamp: ClampArray, states: Array, shares: Array, *, draws: int
) -> Conditionals:
    """Run weighted chains on at T = 1, where their weights stay valid, for means and draws."""
    (rows, chains, size), plan = states.shape, kernels.prepare(machine)
    clamps, keys = clamp.repeat(chains), jax.random.split(key, 3)

    def add_cycle(carry: tuple[Array, Array], key: Array) -> tuple[tuple[Array, Array], None]:
        states = kernels.run(plan, key, carry[0], clamps, np.ones(1, np.float32)).states
        return (states, carry[1] + continuous.unit_means(machine, states, clamps)), None

    flat = states.reshape(-1, size)
    cycle_keys = jax.random.split(keys[0], AVERAGED_CYCLES)
    (flat, total), _ = lax.scan(add_cycle, (flat, 0 * flat), cycle_keys)
    means = jnp.sum(total.reshape(states.shape) * shares[..., None], axis=1) / AVERAGED_CYCLES
    picks = jax.random.categorical(keys[1], jnp.log(shares)[:, None], shape=(rows, draws))
    starts = jnp.take_along_axis(flat.reshape(states.shape), picks[..., None], axis=1)
    # Further cycles decorrelate the draws that came from the same chain.
    temperatures = np.ones(AVERAGED_CYCLES, np.float32)
    ends = kernels.run(plan, keys[2], starts.reshape(-1, size), clamp.repeat(draws), temperatures)
    return Conditionals(means, ends.states.reshape(rows, draws, size))
