"""A free phase for clustered data: parallel tempering from a mixture, with scouts and jumps.

The mixture has a component for each cluster of the data, whose hidden units follow the machine as
it learns. Further components are scouts: mean-field states from random starts. They find modes that
the machine has grown far from the data, where no chain would otherwise go to push them down.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax import checks
from bmjax.estimators.clusters import find_clusters
from bmjax.estimators.phases import Batch, Phase
from bmjax.estimators.statistics import rao_blackwellized_statistics, sufficient_statistics
from bmjax.estimators.training_data import Data
from bmjax.machine import Layout, Machine, Params, join, matmul, split
from bmjax.machine.clamps import ClampArray
from bmjax.machine.energies import conditional_means
from bmjax.machine.known import clamped_phase
from bmjax.sampling import jumps, ladders, mixtures
from bmjax.sampling.mean_field import mean_field_means
from bmjax.sampling.mixtures import Mixture
from bmjax.sampling.paths import KNOTS, MixturePath, knot_shares

MODEL_PROBES, DATA_PROBES = 96, 32  # These are the lengths of the two arrays of `Probes`.
SCOUTS, SCOUTS_SHARE = 12, 0.2  # These scouts together have this much of the mixture's weight.
# A scout is useful while it explains some chain better than any other component, by this many nats.
MIN_SCOUT_LEAD = 5.0
SOFTENING = 0.004  # Mean-field means can be all but 0 or 1, so they get this much uniform noise.
TRACKING_RATE = 0.03  # The hidden units' means and the balance move at this rate in each step.
ROW_PROPOSAL_SHARE = 0.7  # Rows propose this share of the jumps, and the mixture the rest.
MAX_UNITS_FOR_SHORT_LADDER = 20  # With this few jumping units, the jumps do most of the mixing.
SHORT_LADDER, LONG_LADDER = (48, 3), (32, 8)  # (chains, rungs)


class Probes(NamedTuple):
    """Whole states, as means, at which a step's effect on the distribution is measured.

    They come from other rows than the batch's, so that they share no noise with the gradient.
    """

    model: Array  # the machine's reconstructions of some rows
    data: Array  # other rows


class MixtureChains(NamedTuple):
    states: Array  # (chains, rungs, state size)
    ladder: ladders.Ladder
    clusters: Mixture
    balance: Array  # (knots, clusters): log weights that keep the clusters' shares along the path
    scouts: Array  # (scouts, state size)
    idle_steps: Array  # (scouts,): the steps since a scout was started or was last useful
    probes: Probes
    running_weights: Array  # the cumulative sum of the rows' weights


def mixture_tempered(chains: int | None, rungs: int | None) -> Phase:
    """The free phase. If `chains` or `rungs` is None, it is chosen from the machine's layout."""
    checks.count(1 if chains is None else chains, "chains")
    checks.count(2 if rungs is None else rungs, "rungs", 2)

    def init(key: Array, machine: Machine, data: Data, count: int) -> MixtureChains:
        layout = machine.layout
        if layout.count("input"):
            raise ValueError("mixture_tempered is for machines with no inputs: use tempered")
        is_small = jumps.count_jumping_units(layout) <= MAX_UNITS_FOR_SHORT_LADDER
        default_chains, default_rungs = SHORT_LADDER if is_small else LONG_LADDER
        return _init(key, machine, data, chains or default_chains, rungs or default_rungs)

    return Phase(init, _step)


def _init(key: Array, machine: Machine, data: Data, chains: int, rungs: int) -> MixtureChains:
    """Extend the data's clusters to whole states, and draw every rung's states from them."""
    layout, keys = machine.layout, jax.random.split(key)
    clusters = data.clusters or find_clusters(layout, data)
    known = ClampArray(clusters.means, jnp.ones(clusters.means.shape, bool))
    means = mean_field_means(machine, clamped_phase(layout, known), iterations=5)
    clusters = clusters._replace(means=means).toward_uniform(layout, 1e-5)
    scouts = jnp.resize(means, (SCOUTS, layout.state_size))
    balance = jnp.zeros((KNOTS, len(means)), "f")
    path = _mixture_path(machine, _with_scouts(layout, clusters, scouts), balance)
    logits = path.reference.log_weights
    components = jax.random.categorical(keys[0], logits, shape=(chains * rungs, 1))
    states = path.start(keys[1], components.T).reshape(chains, rungs, -1)
    betas = jnp.linspace(0, 1, rungs, dtype="f")
    ladder = ladders.Ladder(betas, jnp.ones(rungs - 1, "f"), jnp.int32(0))
    size = layout.state_size
    probes = Probes(jnp.zeros((MODEL_PROBES, size), "f"), jnp.zeros((DATA_PROBES, size), "f"))
    idle_steps, running_weights = jnp.zeros(SCOUTS, jnp.int32), jnp.cumsum(data.row_weights)
    return MixtureChains(
        states, ladder, clusters, balance, scouts, idle_steps, probes, running_weights
    )


def _step(
    key: Array, state: MixtureChains, machine: Machine, batch: Batch
) -> tuple[MixtureChains, Array, Params]:
    """Refresh the scouts and the mixture, make one round of tempering, and let cold chains jump."""
    layout, keys = machine.layout, jax.random.split(key, 4)
    rows = _draw_rows(keys[0], machine, batch.data, state.running_weights)
    scouts, idle_steps = _restart_idlest_scout(keys[1], layout, state)
    relaxed = relax(machine, jnp.vstack([scouts, rows[:MODEL_PROBES]]), iterations=1)
    scouts, probes = relaxed[:SCOUTS], Probes(relaxed[SCOUTS:], rows[MODEL_PROBES:])
    mixture = _with_scouts(layout, state.clusters, scouts)
    path = _mixture_path(machine, mixture, state.balance)

    chains, rungs, size = state.states.shape
    log_joint = path.log_joint(state.states.reshape(-1, size))
    cold_log_joint = log_joint.reshape(chains, rungs, -1)[:, -1]
    idle_steps = jnp.where(_is_scout_useful(cold_log_joint), 0, idle_steps)
    balance = _update_balance(state, path, log_joint)
    clusters = _update_hidden_means(layout, state.clusters, rows, path.log_joint(rows))

    states, rates = ladders.exchange(keys[2], path, state.states, state.ladder)
    cold, free = states[:, -1], ClampArray.unclamped(size)
    if jumps.count_jumping_units(layout) <= jumps.MAX_JUMPING_UNITS:
        row_shares = np.full(len(rows), ROW_PROPOSAL_SHARE / len(rows), "f")
        weights = jnp.append((1 - ROW_PROPOSAL_SHARE) * mixture.weights, row_shares)
        proposal = Mixture(weights, jnp.vstack([mixture.means, rows]))
        cold = jumps.jump(keys[3], machine, proposal, free, cold)
        states = states.at[:, -1].set(cold)
    ladder = state.ladder.adapt_spacing(rates)
    state = MixtureChains(
        states, ladder, clusters, balance, scouts, idle_steps, probes, state.running_weights
    )
    return state, cold, _statistics(machine, cold, batch.row_weights.sum())


def relax(machine: Machine, means: Array, iterations: int) -> Array:
    """Mean-field iterations from these `means`, with no unit clamped."""
    return mean_field_means(machine, ClampArray.unclamped(*means.shape), iterations, start=means)


def _draw_rows(key: Array, machine: Machine, data: Data, running_weights: Array) -> Array:
    """Rows picked by their weights, with the mean-field means of the units that they leave free."""
    layout = machine.layout
    uniforms = jax.random.uniform(key, (MODEL_PROBES + DATA_PROBES,), jnp.float32)
    picks = jnp.searchsorted(running_weights, uniforms * running_weights[-1])
    clamp = clamped_phase(layout, data.rows[picks])
    free_groups = tuple(name for name in layout.slices if name not in data.held)
    iterations = 1 if layout.independent(free_groups) else 4  # With no links, one is exact.
    return mean_field_means(machine, clamp, iterations, data.held)


def _with_scouts(layout: Layout, clusters: Mixture, scouts: Array) -> Mixture:
    added = Mixture(jnp.full(SCOUTS, SCOUTS_SHARE / SCOUTS, "f"), scouts)
    added = added.toward_uniform(layout, SOFTENING)
    weights = jnp.append((1 - SCOUTS_SHARE) * clusters.weights, added.weights)
    return Mixture(weights, jnp.vstack([clusters.means, added.means]))


def _mixture_path(machine: Machine, mixture: Mixture, balance: Array) -> MixturePath:
    one_row = Mixture(mixture.weights[None], mixture.means[None])
    free = ClampArray.unclamped(1, machine.layout.state_size)
    return MixturePath.of(machine, one_row, free, jnp.pad(balance, ((0, 0), (0, SCOUTS))))


def _restart_idlest_scout(key: Array, layout: Layout, state: MixtureChains) -> tuple[Array, Array]:
    """Restart it as a crossover of two clusters, with some or all of its units set at random."""
    keys, table, size = jax.random.split(key, 4), layout.unit_table, layout.state_size
    picks = jax.random.categorical(keys[0], jnp.log(state.clusters.weights), shape=(2,))
    parents = state.clusters.means[picks]
    coins = jax.random.uniform(keys[1], (2, len(table.sizes)), jnp.float32)[:, table.unit]
    noise = layout.conditional().sample(keys[2], jnp.zeros(size, "f"), ClampArray.unclamped(size))
    start = jnp.where(coins[0] < 0.5, parents[0], parents[1])
    start = jnp.where(coins[1] < 2 * jax.random.uniform(keys[3], dtype=jnp.float32), noise, start)
    idlest = state.idle_steps.argmax()
    return state.scouts.at[idlest].set(start), (state.idle_steps + 1).at[idlest].set(0)


def _is_scout_useful(log_joint: Array) -> Array:
    """Whether each scout explains some cold chain far the best, given the chains' log q(s, z)."""
    is_best = log_joint.argmax(axis=1, keepdims=True) == np.arange(log_joint.shape[1])
    lead = log_joint.max(axis=1) - jnp.where(is_best, -jnp.inf, log_joint).max(axis=1)
    return jnp.any(is_best[:, -SCOUTS:] & (lead[:, None] > MIN_SCOUT_LEAD), axis=0)


def _update_balance(state: MixtureChains, path: MixturePath, log_joint: Array) -> Array:
    """Raise the balance of a cluster at the β where it has under its share of the warm chains."""
    betas = jnp.tile(state.ladder.betas, len(state.states))
    posterior = jax.nn.softmax(path.component_logits(log_joint, betas))[:, :-SCOUTS]
    counts = matmul(knot_shares(betas).T, posterior * (betas < 1)[:, None])
    targets = counts.sum(axis=1, keepdims=True) * state.clusters.weights
    return (state.balance + TRACKING_RATE * (targets - counts) / (targets + 1)).at[0].set(0)


def _update_hidden_means(
    layout: Layout, clusters: Mixture, rows: Array, log_joint: Array
) -> Mixture:
    """One step of online expectation-maximisation, for the hidden units' means alone."""
    if not layout.count("hidden"):
        return clusters
    counts = TRACKING_RATE * jax.nn.softmax(log_joint[:, :-SCOUTS]) / len(rows)
    softened = Mixture(clusters.weights, rows).toward_uniform(layout, SOFTENING).means
    old = clusters.means[:, layout.observed :]
    weights = clusters.weights[:, None] + mixtures.MIN_WEIGHT
    sums = weights * old + matmul(counts.T, softened[:, layout.observed :])
    new = sums / (weights + counts.sum(axis=0)[:, None])
    return clusters._replace(means=clusters.means.at[:, layout.observed :].set(new))


def _statistics(machine: Machine, states: Array, total_weight: Array) -> Params:
    """The chains' statistics. Visible units that can be summed out count by their means."""
    layout, weights = machine.layout, jnp.full(len(states), total_weight / len(states))
    parts, free = split(layout, states), ClampArray.unclamped(*states.shape)
    summed = jumps.summed_groups(layout)
    if layout.continuous or not set(summed) & set(layout.names("visible")):
        return rao_blackwellized_statistics(machine, parts, free, weights)
    others = tuple(name for name in parts if name not in summed)
    means = conditional_means(machine, parts, split(layout, free), held=others)
    return sufficient_statistics(machine, join(layout, means), weights)
