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


class FinalGap(NamedTuple):
    phases: Phases
    metrics: dict[str, Any]

    def cooccurrences(self, machine: Machine) -> dict[str, np.ndarray]:
        """The clamped and the free statistic of every bias, and of evenly spaced links."""
        ones = jax.tree.map(np.ones_like, machine.params)
        is_listed = _flatten(jax.jit(restrict)(machine, ones)) > 0
        is_bias = np.arange(len(is_listed)) >= len(is_listed) - len(_flatten(ones.biases))
        stride = 1 + is_listed.sum() // MAX_LISTED_LINKS
        is_listed &= is_bias | (np.cumsum(is_listed) % stride == 0)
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
    """`metrics` has "fit", and "training_fit" if the estimator keeps chains."""

    metrics: dict[str, float]
    correlations: Correlations  # of the fresh chains
    samples: np.ndarray  # their last rows

    @property
    def warning(self) -> str | None:
        fit, training_fit = self.metrics["fit"], self.metrics.get("training_fit")
        if training_fit is None or fit > training_fit - MAX_FIT_DIFFERENCE:
            return None
        return (
            f"fresh chains fit to {fit:.2f} and the training chains to {training_fit:.2f}, so the"
            " machine was learned out of equilibrium; try more cycles, or a lower rate"
        )


def fresh_fit(
    trainer: Trainer, state: State, progress: Callable[[float], object] = lambda share: None
) -> FreshFit:
    """Measure the fit of one replica, for a trainer that has a target fit."""
    target, key, machine = trainer.correlations, state.scoring_key, state.learned
    assert target is not None
    rows = correlations.draw_rows(key, machine, None, lambda share: progress(2 * share / 3))
    fresh = target.of_chains(rows)
    metrics = {"fit": float(target.fit(fresh))}
    if chains := trainer.learner.estimator.chains:
        starts = chains(state.estimator)
        training_rows = correlations.draw_rows(
            key, machine, starts, lambda share: progress((2 + share) / 3)
        )
        metrics["training_fit"] = float(target.fit(target.of_chains(training_rows)))
    return FreshFit(metrics, fresh, rows[-1])
