"""Independent rows from a machine's distribution."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax import checks, devices, kernels, schedules
from bmjax.checks import Numbers
from bmjax.exact.sampling import planned_samples
from bmjax.inference import conditionals
from bmjax.inference.conditionals import Effort, Progress, UnsettledError
from bmjax.machine import Machine, NamedArrays, precision
from bmjax.machine.clamps import ClampArray, Known, distinct
from bmjax.machine.known import as_clamp, clamped_phase, restore_data_units, row_clamp
from bmjax.machine.metadata import unwrap
from bmjax.machine.naming import by_name
from bmjax.randomness import checked_key
from bmjax.sampling import populations, scouts
from bmjax.sampling.importance import step_work
from bmjax.sampling.populations import Settings

CYCLES, SCOUTS = 256, 256  # the least length of a plain chain, and how many test whether it mixes
NUMBERS_AT_ONCE, CHAINS_AT_ONCE = 2**24, 4096  # These bound one batch's memory.
MIN_DRAWS_ALONE = 128  # A row of known values that needs this many draws gets chains to itself.
# A batch with a smaller effective sample size has met modes that the starting mixture lacks. They
# are added to it, and the batches begin again, at most `MAX_REPAIRS` times.
MIN_EFFECTIVE_BATCH, MAX_REPAIRS = 25, 4
MIN_EFFECTIVE_DRAWS = 100  # This many give a mode's share with a standard error of at most 0.05.


def sample(
    key: Array,
    machine: Machine,
    count: int,
    known: Known | None = None,
    temperature: Numbers = 1.0,
    *,
    effort: float = 1.0,
    unsettled: bool = False,
) -> Array:
    """`count` independent rows (count, inputs + visible) at equilibrium.

    They are exact where the machine can be enumerated or summed out. Otherwise each ends a chain
    of its own: a plain one if scouts forget their starts, and else one that anneals from a mixture
    of the modes and is kept by its weight. If the work allowed gives fewer such chains than rows,
    some rows share one but for their last cycles. Fewer than 100 are an error, or NaN under `jit`.

    Args:
        key: A JAX random key of any kind.
        machine: The machine.
        count: How many rows.
        known: One data row, or `count` of them, with NaN where a value is to be drawn.
        temperature: That of the distribution.
        effort: Scales the work allowed.
        unsettled: Whether to give rows even if that work was too little.

    >>> bmjax.sample(key, machine, 500, known=[1, np.nan]).shape
    (500, 2)
    """
    count, layout = checks.count(count, "count"), machine.layout
    rows = ClampArray.unclamped(layout.observed)
    if known is not None:
        rows = as_clamp(layout, known := by_name(machine.encoding, known), "known")
    rows = row_clamp(layout, rows.as_rows())
    if len(rows) not in (1, count):
        raise ValueError(f"known has {len(rows)} rows: give one, or one for each of the {count}")
    temperature, allowance = checks.temperature(temperature), Effort.checked(effort, unsettled)
    samples = draw(checked_key(key), machine, count, rows, allowance, temperature=temperature)
    return restore_data_units(layout, known, jnp.asarray(samples))


def draw(
    key: Array,
    machine: Machine,
    count: int,
    rows: ClampArray,
    effort: Effort = Effort(),  # noqa: B008
    *,
    temperature: Any = None,
    cycles: int = 0,
    progress: Progress = lambda share: None,
) -> Any:
    """`sample` in standard units, clamped to `rows` in turn. Plain chains make `cycles` or more."""
    machine, (layout, _, modes, originals, _) = unwrap(machine)
    if temperature is not None:
        machine = machine.rescaled(temperature)
        originals = {} if checks.traced(machine) else originals
        originals = {name: array / temperature for name, array in originals.items()}
    clamp, cycles = clamped_phase(layout, rows[:count]), max(cycles, CYCLES)
    xp: Any = jnp if checks.staged(key, machine, clamp) else np
    unique, inverse = (clamp, np.arange(len(clamp))) if checks.traced(clamp) else distinct(clamp)
    inverse = np.resize(inverse, count)
    counts, samples, row_order = np.bincount(inverse), [], []
    # Rows whose numbers of draws round up to the same power of 4 are drawn together. The size 0
    # marks the rows that are drawn one at a time.
    sizes = np.where(counts < MIN_DRAWS_ALONE, 4 ** np.ceil(np.log2(counts) / 2), 0).astype(int)
    sizes *= len(unique) > 1  # A lone row is always drawn by itself.
    for number, size in enumerate(np.unique(sizes).tolist()):
        members, size_key = np.flatnonzero(sizes == size), jax.random.fold_in(key, number)
        if size:
            options: Any = {"draws": size, "cycles": cycles, "progress": progress}
            answers = conditionals.conditionals(
                size_key, machine, unique[members], modes, effort, originals=originals, **options
            )
            wanted = np.nonzero(np.arange(size) < counts[members, None])
            samples.append(answers.states[wanted][:, : layout.observed])
        else:
            for row in members:
                row_key = jax.random.fold_in(size_key, row)
                arguments = machine, unique[row : row + 1], modes, int(counts[row]), effort, cycles
                states = states_of_row(row_key, *arguments, progress, originals)
                samples.append(states[:, : layout.observed])
        row_order.append(members.repeat(counts[members]))
    places = np.empty(count, int)  # These put the draws back in the order of the rows.
    by_row = np.argsort(np.concatenate(row_order), kind="stable")
    places[np.argsort(inverse, kind="stable")] = by_row
    return xp.concatenate(samples)[places]


def states_of_row(
    key: Array,
    machine: Machine,
    clamp: ClampArray,
    modes: Array | None,
    count: int,
    effort: Effort,
    cycles: int = CYCLES,
    progress: Progress = lambda share: None,
    originals: NamedArrays | None = None,
) -> Any:
    """`count` independent whole states, under the one row of `clamp`."""
    size, is_traced = machine.layout.state_size, checks.staged(key, machine, clamp)
    _, plan = conditionals.exact_rows(machine, clamp, effort.factor)
    scout_key, key = jax.random.split(key)
    survey = partial(scouts.survey, scout_key, machine, clamp, modes, scouts=SCOUTS, cycles=cycles)
    if plan is None and (is_traced or not survey().is_mixed.all()):
        return _importance_resample(key, machine, clamp, modes, count, effort, progress)
    at_once = NUMBERS_AT_ONCE // size if plan else min(NUMBERS_AT_ONCE // size, CHAINS_AT_ONCE)
    chunks = devices.chunks(count, devices.chains_at_once(max(32, at_once), size))

    def draw_chunk(key: Array) -> Array:
        if plan:
            with precision.with_tight_relations(machine, originals, key, clamp) as precise:
                return planned_samples(key, precise, clamp, plan, chunks.shape[1])[0]
        settling, prepared = schedules.settling(machine, cycles), kernels.prepare(machine)
        return kernels.run(prepared, key, chunks.shape[1], clamp[0], settling).states

    xp: Any = jnp if is_traced else np
    samples = []
    for number in range(len(chunks)):
        samples.append(xp.asarray(draw_chunk(jax.random.fold_in(key, number))))
        progress((number + 1) / len(chunks))
    return xp.concatenate(samples)[:count]


def _importance_resample(
    key: Array,
    machine: Machine,
    clamp: ClampArray,
    modes: Array | None,
    count: int,
    effort: Effort,
    progress: Progress,
) -> Any:
    """Sampling importance resampling: anneal batches of chains, and pick `count` by weight.

    Batches are added until hardly any chain is picked twice, or the work allowed is spent.
    """
    keys, is_traced = jax.random.split(key, 4), checks.staged(key, machine, clamp)
    settings = Settings(effort=effort.factor / 4, good_variance=conditionals.TARGET_VARIANCE / 2)
    pilot = populations.populate(keys[0], machine, clamp, modes, settings)
    if is_traced:
        batches = [populations.repopulate(keys[1], pilot, max(2 * count, settings.chains))]
    else:
        batches, batch_work = [], step_work(machine) * pilot.steps * settings.chains
        affordable_batches = 2 * effort.factor * populations.MAX_ANNEAL_OPERATIONS / batch_work
        max_batches = max(2 * count / settings.chains, affordable_batches)
        path, repairs = pilot, 0
        while (done := _share_done(batches, count)) < 1 and len(batches) < max_batches:
            batch_key = jax.random.fold_in(jax.random.fold_in(keys[1], repairs), len(batches))
            batches.append(populations.repopulate(batch_key, path, settings.chains))
            if batches[-1].effective_size[0] < MIN_EFFECTIVE_BATCH and repairs < MAX_REPAIRS:
                path, repairs = populations.add_heaviest_chains(batch_key, batches[-1]), repairs + 1
                batches = []
            progress(max(done, len(batches) / (max_batches + 1)))
    xp: Any = jnp if is_traced else np
    states, shares = xp.concatenate([batch.states[0] for batch in batches]), _shares(batches)
    min_effective = min(MIN_EFFECTIVE_DRAWS, conditionals.MIN_EFFECTIVE_CHAINS + count)
    has_too_few = 1 / xp.sum(shares**2) < min_effective
    is_unsettled = (has_too_few | ~pilot.is_explored[0]) & (not effort.unsettled)
    if not is_traced and is_unsettled:
        raise UnsettledError
    picks = populations.systematic_picks(keys[2], shares.astype(np.float32), count)
    starts = states[jax.random.permutation(keys[2], picks)]
    temperatures = np.ones(CYCLES, np.float32)
    ends = kernels.run(kernels.prepare(machine), keys[3], starts, clamp[0], temperatures).states
    return xp.where(is_unsettled, np.nan, ends)


def _shares(batches: list[populations.Population]) -> Any:
    log_weights = [batch.log_weights[0] for batch in batches]
    return populations.normalised_weights(checks.numpy_for(log_weights).concatenate(log_weights))


def _share_done(batches: list[populations.Population], count: int) -> float:
    """It is 1 once the effective sample is large enough and under 5% of draws repeat a chain."""
    if not batches:
        return 0.0
    shares = _shares(batches)
    repeats, effective_size = np.maximum(count * shares - 1, 0).sum() / count, 1 / np.sum(shares**2)
    return min(effective_size / max(count, MIN_EFFECTIVE_DRAWS), 1.0 if repeats < 0.05 else 0.99)
