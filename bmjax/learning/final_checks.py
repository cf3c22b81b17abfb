"""Checks of the machine that a run ends with: its co-occurrence gap, and the fit of fresh chains.

One step's estimate of the gap is mostly noise, and the training chains can fit the data's
correlations well even if the machine's equilibrium distribution does not.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax import devices
from bmjax.estimators import Estimator, Phases, persistent, training_data
from bmjax.estimators.statistics import mean_square
from bmjax.learning import correlations
from bmjax.learning.correlations import Correlations
from bmjax.learning.starts import SETTLING_STEPS
from bmjax.learning.step import State
from bmjax.learning.trainer import Trainer
from bmjax.machine import Machine, restrict

MAX_EXACT_TERMS = 2**30  # Enumeration may add up this many terms, over all the replicas together.
# An estimate averages this many blocks of steps, which together are about a tenth of the run.
BLOCKS, MAX_BLOCK_STEPS = 8, 50
MAX_LISTED_LINKS = 10**6  # It keeps the list of a large machine's co-occurrences small.
MAX_FIT_DIFFERENCE = 0.05  # At equilibrium, fresh chains fit within this of the training chains.
# The two run on until their fits are this close, or for this many rounds.
SETTLED_DIFFERENCE, MAX_ROUNDS = 0.015, 10


class FinalGap(NamedTuple):
    phases: Phases
    metrics: dict[str, Any]

    def cooccurrences(self, machine: Machine) -> dict[str, np.ndarray]:
        """The clamped and the free statistic of every bias, and of evenly spaced links."""
        ones = jax.tree.map(np.ones_like, machine.params)
        is_listed = _flatten(jax.jit(restrict)(machine, ones)) > 0
        is_bias = np.arange(len(is_listed)) >= len(is_listed) - len(_flatten(ones.biases))
        stride = 1 + is_listed.sum() // MAX_LISTED_LINKS
        is_listed &= is_bias | (np.cumsum(is_listed, dtype=np.int32) % int(stride) == 0)
        clamped, free = _flatten(self.phases.clamped), _flatten(self.phases.free)
        columns = {"clamped": clamped, "free": free, "is_bias": is_bias}
        return {name: values[is_listed] for name, values in columns.items()}


def final_gap(trainer: Trainer, state: State, replicas: int = 1) -> FinalGap:
    """One replica's gap: exact if that is quick, or else the mean of many steps' estimates."""
    plan, layout = trainer.monitor.exact(cheap=False).get("train"), trainer.monitor.layout
    if is_exact := plan and plan.work(layout) * replicas <= MAX_EXACT_TERMS:
        phases, metrics = _exact_gap(plan, state)
    else:
        steps = int(np.clip(int(state.step) // (10 * BLOCKS), 2, MAX_BLOCK_STEPS))
        # Learning drives a biased estimator's own gap to 0, whatever the true one is.
        fresh_chains = not trainer.learner.estimator.is_unbiased
        estimator = persistent(cycles=10) if fresh_chains else trainer.learner.estimator
        phases, metrics = _average_gap(
            state, trainer.data, estimator=estimator, steps=steps, fresh_chains=fresh_chains
        )
    floats = {name: float(value) for name, value in metrics.items()}
    method = "exact" if is_exact else "estimate"
    return FinalGap(phases, floats | {"cooccurrence_gap_method": method})


def _flatten(tree: object) -> np.ndarray:
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


@jax.jit
def _exact_gap(plan: Any, state: State) -> tuple[Phases, dict[str, Array]]:
    clamped, free = (
        restrict(state.machine, counts) for counts in plan.cooccurrences(state.learned)
    )
    phases = Phases(clamped, free, jnp.float32(1))
    return phases, state._replace(phases=phases).gap_metrics()


@partial(devices.program, gather=True)
def _average_gap(
    state: State, data: training_data.Data, *, estimator: Estimator, steps: int, fresh_chains: bool
) -> tuple[Phases, dict[str, Array]]:
    """Average the phases at fixed weights. The mean's noise comes from the blocks' scatter."""
    machine = state.learned if fresh_chains else state.machine.with_params(state.result)
    count = BLOCKS * steps

    def step(carry: tuple, number: Array) -> tuple[tuple, None]:
        chains, mean = carry
        positions = state.position + number * data.batch_size + jnp.arange(data.batch_size)
        indices = state.order[positions % len(state.order)]
        key = jax.random.fold_in(state.scoring_key, number)
        chains, phases = estimator.step(key, chains, machine, data, indices)
        return (chains, jax.tree.map(lambda total, new: total + new / steps, mean, phases)), None

    def block(carry: tuple, numbers: Array) -> tuple[tuple, Array]:
        chains, mean = carry
        (chains, block_mean), _ = lax.scan(step, (chains, zeros), numbers)
        mean = jax.tree.map(lambda total, new: total + new / BLOCKS, mean, block_mean)
        return (chains, mean), mean_square(machine, block_mean.gap)

    zeros = jax.tree.map(jnp.zeros_like, state.phases)
    numbers = jnp.arange(count, dtype=jnp.int32).reshape(BLOCKS, steps)
    chains = state.estimator
    if fresh_chains:
        chains = estimator.init(state.key, machine, data)
        burn_in_numbers = count + jnp.arange(SETTLING_STEPS, dtype=jnp.int32)
        (chains, _), _ = lax.scan(step, (chains, zeros), burn_in_numbers)
    (_, phases), squares = lax.scan(block, (chains, zeros), numbers)
    scatter = jnp.maximum(squares.mean() - mean_square(machine, phases.gap), 0)
    noise = {"cooccurrence_gap_noise": jnp.sqrt(scatter / (BLOCKS - 1))}
    return phases, state._replace(phases=phases).gap_metrics() | noise


class FreshFit(NamedTuple):
    """The fit of the last round of fresh chains.

    `metrics` has "fit". If the estimator keeps chains, it also has their "training_fit" in that
    round, their "fit_drift" since the first round, and the "fit_cycles" that they ran.
    """

    metrics: dict[str, float]
    correlations: Correlations  # of the fresh chains
    samples: np.ndarray  # their last rows

    @property
    def warning(self) -> str | None:
        if "training_fit" not in self.metrics:
            return None
        fit, training_fit = self.metrics["fit"], self.metrics["training_fit"]
        first_fit = training_fit - self.metrics["fit_drift"]
        if fit > max(first_fit, training_fit) - MAX_FIT_DIFFERENCE:
            return None
        return (
            f"fresh chains fit to {fit:.2f}, and the training chains to {first_fit:.2f} and then"
            f" {training_fit:.2f}, so the machine was learned out of equilibrium or mixes slowly;"
            " try more cycles, or a lower rate"
        )


def fresh_fit(
    trainer: Trainer, state: State, progress: Callable[[float], object] = lambda share: None
) -> FreshFit:
    """Measure one replica's fit at equilibrium, for a trainer that has a target fit.

    Chains from random states approach equilibrium from one side, and the training chains from the
    other. Where their fits meet, neither remembers its start.
    """
    target, machine, chains = trainer.correlations, state.learned, trainer.learner.estimator.chains
    assert target is not None
    fresh_key, training_key = jax.random.split(state.scoring_key)
    fresh_rounds = correlations.draw_rounds(fresh_key, machine)
    if chains:
        training_rounds = correlations.draw_rounds(training_key, machine, chains(state.estimator))
    training_fits: list[float] = []
    for number in range(1, MAX_ROUNDS + 1):
        fresh = target.of_chains(rows := next(fresh_rounds))
        metrics = {"fit": float(target.fit(fresh))}
        if not chains:
            break
        training_fits.append(float(target.fit(target.of_chains(next(training_rounds)))))
        metrics["training_fit"] = training_fits[-1]
        metrics["fit_drift"] = training_fits[-1] - training_fits[0]
        metrics["fit_cycles"] = number * correlations.DRAWS * correlations.CYCLES_APART
        if not abs(metrics["fit"] - training_fits[-1]) > SETTLED_DIFFERENCE:
            break
        progress(number / MAX_ROUNDS)
    return FreshFit(metrics, fresh, rows[-1].copy())
