"""Weighted, independent states of a machine with far-apart modes, by adaptive importance sampling.

Short chains (scouts) find the modes, a mixture is fitted to them, and chains anneal from it to the
machine (Neal, 2001). Each round moves the mixture's weights toward the last round's masses, and
anneals for longer, until the chains' weights are nearly equal or the work allowed is spent.
"""

import itertools
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax import checks, devices
from bmjax.machine import Machine, continuous, matmul
from bmjax.machine.clamps import ClampArray
from bmjax.machine.energies import energy
from bmjax.sampling import mixtures, scouts
from bmjax.sampling.importance import anneal_along, step_work
from bmjax.sampling.mixtures import Mixture
from bmjax.sampling.paths import MixturePath

MAX_ANNEAL_OPERATIONS = 5e11  # This bounds the multiplications in one anneal at effort 1.
MIN_CHAINS = 4  # With fewer for one row, the spread of the weights says nothing.
MAX_COMPONENTS, CHAINS_PER_COMPONENT = 32, 8  # A component needs several chains to be weighed.
SCOUTS_PER_CHAIN, SCOUT_CYCLES = 2, 64  # This is the first, quickest survey.
# If a row has no more scouts than this, they run half as long, and each becomes a component.
FEW_SCOUTS = 16
# In fitting the mixture a scout counts as this many rows, so the prior hardly blurs its means.
ROWS_PER_SCOUT = 200
# A mode is rare if at most two scouts reach it. If rare modes hold much of the mass, as much again
# may be in modes that no scout reached (Good, 1953), so slower scouts are sent.
MAX_SCOUTS_IN_RARE_MODE, MAX_RARE_MODE_SHARE = 2, 0.25
MIN_SCOUTS_TO_JUDGE_RARITY = 64  # Among fewer scouts, even a common mode may be reached only twice.
SAME_MODE_TOLERANCE = 0.1  # Squared distances under this share of the scouts' variance are ignored.
NEW_COMPONENTS = 2  # This many of the heaviest chains become components at a time.
RESERVE_SHARE = 0.1  # These chains go evenly to all components, in case a mass was underestimated.
FIRST_STEPS, GROWTH_FACTOR = 64, 4  # An anneal's steps, from round to round.
MIN_STEPS, MAX_STEPS = 10, 10**5  # The longest anneal is between these, whatever the work allowed.
TRACED_STEPS = 512  # Under `jit` the weights cannot be read, so the last round has this length.
UNUSED_STREAM = 2**31 - 1  # No loop folds this number into a key.
BLURRING_ROUND = 2  # This round also tries `_blur`. By then the weights are even enough to tell.
# A mixture whose log weights still spread by this much before the last round is tried against one
# broad component. That must halve the spread, lose at most this many nats of mean log weight, and
# miss at most this share of the mixture.
MIN_SPREAD_TO_MERGE, MAX_LOSS_OF_MERGING, MAX_MISSED_SHARE = 2.0, 1.0, 0.2


@dataclass(frozen=True)
class Settings:
    """The number of chains, the steps of an anneal if they are fixed, and a factor on its work.

    No more steps are added once the weighted variance of the log weights is under `good_variance`.
    """

    chains: int = 256
    steps: int | None = None
    effort: float = 1.0
    good_variance: float = 0.05

    def __post_init__(self) -> None:
        checks.count(self.chains, "chains", least=MIN_CHAINS)
        checks.count(1 if self.steps is None else self.steps, "steps")
        if not 0 < self.effort < np.inf:
            raise ValueError(f"effort must be above 0, got {self.effort}")

    def max_steps(self, step_work: float) -> int:
        """The length of the longest anneal, if one step of all its chains costs `step_work`."""
        affordable = self.effort * MAX_ANNEAL_OPERATIONS / step_work
        return self.steps or int(np.clip(affordable, MIN_STEPS, MAX_STEPS))


class Population(NamedTuple):
    """The end of an anneal. The mean weight of a row's chains is an unbiased estimate of its Z."""

    states: Array  # (rows, chains, state size)
    log_weights: Any  # (rows, chains), in float64 unless they are traced.
    mixture: Mixture
    path: MixturePath
    steps: int
    rare_mode_share: Any = 0.0  # (rows,): the share of the mass that is in rare modes.

    @property
    def shares(self) -> Any:
        """The weights, which add up to 1 in each row."""
        return normalised_weights(self.log_weights)

    @property
    def is_explored(self) -> Any:
        """For each row, whether most of its mass is in modes that several scouts reached."""
        return self.rare_mode_share <= 2 * MAX_RARE_MODE_SHARE

    @property
    def spread(self) -> Any:
        """The standard deviation of all the log weights."""
        return self.log_weights.std()

    @property
    def effective_size(self) -> Any:
        """How many equally weighted chains each row's are worth."""
        return 1 / (self.shares**2).sum(axis=1)


def normalised_weights(log_weights: Any) -> Any:
    """The softmax over the last axis, which stays in NumPy's float64 unless it is traced."""
    weights = checks.numpy_for(log_weights).exp(log_weights - log_weights.max(-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def populate(
    key: Array, machine: Machine, clamp: ClampArray, modes: Array | None, settings: Settings
) -> Population:
    """Anneal `settings.chains` chains for each row of `clamp`. Some scouts start at `modes`."""
    chains, good_variance = settings.chains, settings.good_variance
    scout_key, key = jax.random.split(key)
    is_traced = checks.staged(key, machine, clamp)
    max_steps = settings.max_steps(step_work(machine) * len(clamp) * chains)
    if is_traced:
        max_steps = settings.steps or TRACED_STEPS
    max_cycles = 0 if is_traced else max_steps
    mixture, is_rare = _find_modes(scout_key, machine, clamp, modes, chains, max_cycles)
    steps, last_variance = max(1, min(FIRST_STEPS, max_steps // GROWTH_FACTOR)), np.inf
    for number in itertools.count():
        run = partial(_run_round, jax.random.fold_in(key, number), machine, clamp, chains, steps)
        population, components = run(mixture)
        if number and steps == max_steps:
            break
        is_next_last = is_traced or 2 * GROWTH_FACTOR * steps > max_steps
        if not is_traced and settings.steps is None:
            variance = _weighted_variance(population)
            is_even = population.effective_size.mean() > 0.5 * chains
            if number == BLURRING_ROUND and is_even and variance > good_variance:
                rival, rival_components = run(blurred := _blur(mixture, 0.5))
                if _is_better(rival, population):
                    population, components, mixture = rival, rival_components, blurred
                    variance, last_variance = _weighted_variance(rival), np.inf
            # Four times the steps should cut the variance to about a quarter. If they left over 0.4
            # of it, and it is already modest, further steps are not worth their time.
            is_stalled = 0.4 * last_variance < variance < 0.5
            if number and is_even and (variance < good_variance or is_stalled):
                break
            last_variance = variance
            is_erratic = not is_even and population.spread > MIN_SPREAD_TO_MERGE
            if is_next_last and is_erratic and len(clamp) == 1:
                rival, rival_components = run(merged := _blur(mixture, 1.0))
                if _can_replace(rival, population):
                    population, components, mixture = rival, rival_components, merged
                    is_rare = np.zeros_like(is_rare)
        mixture = _reweight(mixture, components, population.shares.astype(np.float32))
        steps = max_steps if is_next_last else GROWTH_FACTOR * steps
    in_rare_mode = checks.numpy_for(components).take_along_axis(is_rare, components, axis=1)
    return population._replace(rare_mode_share=(population.shares * in_rare_mode).sum(axis=1))


def _run_round(
    key: Array, machine: Machine, clamp: ClampArray, chains: int, steps: int, mixture: Mixture
) -> tuple[Population, Array]:
    """One anneal from `mixture`, and the component that each chain began in."""
    path, components, states = _stratified_start(key, machine, mixture, clamp, chains=chains)
    return _anneal(key, mixture, path, states, steps), components


@jax.jit
def _blur(mixture: Mixture, share: float) -> Mixture:
    """Move the components this `share` of the way to their mean, for many and close modes."""
    overall = jnp.sum(mixture.weights[..., None] * mixture.means, axis=1, keepdims=True)
    return mixture._replace(means=(1 - share) * mixture.means + share * overall)


def _is_better(rival: Population, population: Population) -> bool:
    """Whether `rival` has more even weights, and as large a Z to within two standard errors."""
    masses = [np.logaddexp.reduce(run.log_weights, axis=1).mean() for run in (rival, population)]
    sizes = [run.effective_size.mean() for run in (rival, population)]
    variance = sum(1 / size - 1 / rival.states.shape[1] for size in sizes) / len(rival.states)
    return bool(sizes[0] > sizes[1] and masses[0] > masses[1] - 2 * np.sqrt(abs(variance)))


def _can_replace(broad: Population, population: Population) -> bool:
    """Whether one row's chains from a `broad` component are more even, and reach all the modes.

    Where the components are only parts of one large mode, such as the digits of a machine of MNIST,
    a chain is held in its component until the very end, and its weight is mostly chance.
    """
    ends = jnp.vstack([broad.states[0], population.states[0]])
    log_joint = np.asarray(population.path.log_joint(ends))
    broad_posteriors, posteriors = np.split(normalised_weights(log_joint), 2)
    is_missed = broad_posteriors.sum(axis=0) < 0.5  # Not even half a chain ended in the component.
    missed_weight = np.asarray(population.mixture.weights[0]) @ is_missed
    missed_mass = population.shares[0] @ posteriors @ is_missed
    loss = population.log_weights.mean() - broad.log_weights.mean()
    is_better = broad.spread < population.spread / 2 and loss < MAX_LOSS_OF_MERGING
    return bool(is_better and max(missed_weight, missed_mass) < MAX_MISSED_SHARE)


def _find_modes(
    key: Array,
    machine: Machine,
    clamp: ClampArray,
    modes: Array | None,
    chains: int,
    max_cycles: int,
) -> tuple[Mixture, Any]:
    """A mixture of the modes that each row's scouts reach, and which of its components are rare."""
    count, means = max(len(scouts.STARTS), SCOUTS_PER_CHAIN * chains), []
    cycles = SCOUT_CYCLES if count > FEW_SCOUTS else SCOUT_CYCLES // 2
    components = int(np.clip(chains // CHAINS_PER_COMPONENT, 2, MAX_COMPONENTS))
    components = count if count <= FEW_SCOUTS else components
    while True:
        cycle_key = jax.random.fold_in(key, cycles)
        survey = scouts.survey(cycle_key, machine, clamp, modes, scouts=count, cycles=cycles)
        means.append(survey.means)
        mixture, members = _mixture_of_scouts(key, machine, clamp, means, components=components)
        is_rare = (members <= MAX_SCOUTS_IN_RARE_MODE) & (count >= MIN_SCOUTS_TO_JUDGE_RARITY)
        cycles *= 2 * GROWTH_FACTOR
        if cycles > max_cycles:
            break
        # Only half of the mixture's weight follows the modes' masses, so the rare part is doubled.
        if 2 * np.sum(mixture.weights * is_rare) <= MAX_RARE_MODE_SHARE * len(clamp):
            break
    return mixture, is_rare if checks.traced(is_rare) else np.asarray(is_rare)


def repopulate(key: Array, population: Population, chains: int) -> Population:
    """Anneal `chains` more chains along the same path, from independent draws of the mixture."""
    states = _independent_start(key, population.path, chains=chains)
    return _anneal(key, population.mixture, population.path, states, population.steps)


def add_heaviest_chains(key: Array, population: Population) -> Population:
    """Add components where the heaviest chains ended, for those are modes that the mixture lacks.

    They replace the lightest components. It is for one row, and its result is for `repopulate`.
    """
    path, (weights, means) = population.path, jax.tree.map(np.array, population.mixture)
    heaviest = np.argsort(-population.shares[0])[:NEW_COMPONENTS]
    ends = np.asarray(population.states)[0, heaviest]
    # Scouts start at known modes in turn, and their time averages make better components.
    options = {"scouts": len(scouts.STARTS), "cycles": SCOUT_CYCLES}
    survey = scouts.survey(key, path.machine, path.clamp, jnp.asarray(ends), **options)
    averages = np.asarray(survey.means)[0, scouts.STARTS == scouts.KNOWN_MODE]
    lightest = np.argsort(weights[0])[:NEW_COMPONENTS]
    weights[0, lightest] = 1 / weights.shape[1]
    means[0, lightest] = Mixture(weights, averages).toward_uniform(path.machine.layout, 0.01).means
    mixture = Mixture(*jax.device_put((weights / weights.sum(), means)))
    path = MixturePath.of(path.machine, mixture, path.clamp)
    return population._replace(mixture=mixture, path=path)


def _anneal(
    key: Array, mixture: Mixture, path: MixturePath, states: Array, steps: int
) -> Population:
    key, rows = jax.random.fold_in(key, UNUSED_STREAM), len(path.clamp)
    states, log_weights = anneal_along(key, path, states, steps, step_work(path.machine))
    by_row = states.reshape(rows, -1, states.shape[-1])
    return Population(by_row, log_weights.reshape(rows, -1), mixture, path, steps)


def _weighted_variance(population: Population) -> float:
    """The log weights' variance, with each chain counted by its weight, averaged over the rows."""
    shares, logs = population.shares, population.log_weights
    centred = logs - np.sum(shares * logs, axis=1, keepdims=True)
    return float(np.sum(shares * centred**2, axis=1).mean())


@partial(jax.jit, static_argnames="components")
def _mixture_of_scouts(
    key: Array, machine: Machine, clamp: ClampArray, surveys: list[Array], *, components: int
) -> tuple[Mixture, Array]:
    """Fit a mixture to each row's scouts, and count the scouts near each of its components.

    Half of the scouts' weight follows the mean-field masses of their modes. A heavy mode that few
    scouts reached thus gets a component, however many light ones there are.
    """
    means = jnp.concatenate(surveys, axis=1)
    layout, count = machine.layout, means.shape[1]

    def fit_row(clamp: ClampArray, means: Array) -> tuple[Mixture, Array]:
        one_per_scout = Mixture(jnp.ones(count, jnp.float32), means).toward_uniform(layout, 1e-5)
        reference = mixtures.reference(machine, one_per_scout, clamp)
        log_q = jnp.sum(reference.fields * means, axis=1) + reference.constants
        # This is the mean-field bound on the mode's log mass: its entropy less its mean energy.
        log_masses = continuous.internal_energy(machine, means) - log_q - energy(machine, means)
        weights = ROWS_PER_SCOUT * (1 + count * jax.nn.softmax(log_masses))
        # The mask must not be a constant: jaxlib 0.10.2 sums a batched product with one wrongly.
        rows = ClampArray(means, jnp.isfinite(means))
        if components < count:
            mixture = mixtures.fit_mixture(key, layout, rows, weights, components)
        else:
            mixture = mixtures.weighted_means(layout, rows, jnp.diag(weights))
        members = _count_members(mixture.means * ~layout.is_real, means * ~layout.is_real)
        return _with_reserve(mixture), members

    return jax.vmap(fit_row)(clamp, means)


def _count_members(centres: Array, points: Array) -> Array:
    """How many `points` have a squared distance from each centre under about twice its variance."""
    squares = jnp.sum(centres**2, axis=1, keepdims=True) + jnp.sum(points**2, axis=1)
    distances = squares - 2 * matmul(centres, points.T)
    variances = jnp.sum(centres * (1 - centres), axis=1)
    reach = 0.5 + 2 * variances + SAME_MODE_TOLERANCE * points.var(axis=0).sum()
    return jnp.sum(distances < reach[:, None], axis=1)


def _with_reserve(mixture: Mixture) -> Mixture:
    even = 1 / mixture.weights.shape[-1]
    return mixture._replace(weights=mixture.weights + RESERVE_SHARE * (even - mixture.weights))


@jax.jit
def _reweight(mixture: Mixture, components: Array, shares: Array) -> Mixture:
    """Move each component's weight toward the weighted share of the chains that began in it.

    That share is noisy, so it is averaged with the geometric mean of itself and the old weight. A
    component that had no chain takes its old weight as its share.
    """
    count = mixture.weights.shape[1]
    tally = jax.vmap(partial(jnp.bincount, length=count))
    was_tried = tally(components) > 0
    tried_weight = jnp.sum(mixture.weights * was_tried, axis=1, keepdims=True)
    masses = jnp.where(was_tried, tried_weight * tally(components, shares), mixture.weights)
    roots = jnp.sqrt(masses * mixture.weights)
    weights = (masses + roots / roots.sum(axis=1, keepdims=True)) / 2
    return _with_reserve(mixture._replace(weights=weights))


@partial(devices.program, gather=True)
def _stratified_start(
    key: Array, machine: Machine, mixture: Mixture, clamp: ClampArray, *, chains: int
) -> tuple[MixturePath, Array, Array]:
    """The path, each chain's component, and its state. Each component gets its share of chains."""
    path, keys = MixturePath.of(machine, mixture, clamp), jax.random.split(key, len(clamp) + 1)
    weights = jnp.exp(path.reference.log_weights)
    components = jax.vmap(partial(systematic_picks, count=chains))(keys[1:], weights)
    return path, components, path.start(keys[0], components)


@partial(devices.program, gather=True)
def _independent_start(key: Array, path: MixturePath, *, chains: int) -> Array:
    keys, logits = jax.random.split(key, 3), path.reference.log_weights[:, None]
    components = jax.random.categorical(keys[0], logits, shape=(len(logits), chains))
    return path.start(keys[2], components)


def systematic_picks(key: Array, shares: Array, count: int) -> Array:
    """Systematic resampling: `count` indices, with i there `count` × shares[i] times, rounded."""
    positions = (jnp.arange(count) + jax.random.uniform(key, dtype=jnp.float32)) / count
    totals = jnp.cumsum(shares)
    return jnp.searchsorted(totals / totals[-1], positions, side="right").clip(max=len(shares) - 1)
