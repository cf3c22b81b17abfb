"""Estimators that pair a clamped phase with a free phase of Markov chains."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bmjax import checks, schedules
from bmjax.estimators import mixture_phase, phases
from bmjax.estimators.contract import Estimator, equal_by_arguments
from bmjax.estimators.phases import Batch, Phase
from bmjax.estimators.statistics import Phases, mix_with_uniform
from bmjax.estimators.training_data import Data
from bmjax.machine import Machine


@equal_by_arguments
def persistent(
    chains: int = 256,
    cycles: int = 5,
    *,
    temperature: float = 1.0,
    order: str = "sequential",
    uniform_rows: float = 0.0,
) -> Estimator:
    """Persistent contrastive divergence (Tieleman, 2008), counted by conditional means.

    The chains carry over from one step to the next, and every step runs `cycles` cycles of each
    phase. Each training row keeps a clamped chain, or several if a batch has fewer rows than
    `chains`. In an input-output machine it keeps its free chains as well.

    `uniform_rows` is a pseudocount: the frequencies of the observed units and of their pairs are
    those of the data plus this many uniformly random rows. A row of data counts by its weight.

    >>> estimator = bmjax.estimators.persistent(chains=64, cycles=2)
    """
    free = phases.persistent(chains, cycles, order)
    estimator = combine_phases(
        phases.sampled(cycles, order), free, chains, temperature, uniform_rows
    )
    return estimator._replace(
        chains=lambda state: state.free, is_unbiased=True, takes_folded=order == "sequential"
    )


@equal_by_arguments
def automatic(
    chains: int = 256,
    cycles: int = 5,
    *,
    temperature: float = 1.0,
    order: str = "sequential",
    uniform_rows: float = 0.0,
) -> Estimator:
    """The default: `persistent` with these arguments, unless its chains would stick.

    Rows that fall into clusters get `mixture_tempered`. So do Gaussian units, unless `exact` is
    quick. With any of them, the trainer audits the likelihood as learning goes.

    >>> estimator = bmjax.estimators.automatic()
    """
    plain = persistent(
        chains, cycles, temperature=temperature, order=order, uniform_rows=uniform_rows
    )
    return plain._replace(is_audited=True, for_clusters=mixture_tempered(uniform_rows=uniform_rows))


@equal_by_arguments
def mixture_tempered(
    chains: int | None = None, *, rungs: int | None = None, uniform_rows: float = 0.0
) -> Estimator:
    """For clustered data: parallel tempering from a mixture of the rows, with scouts and jumps.

    There are 32 `chains` on each of 8 `rungs`, or 48 on 3 where jumps do most of the mixing. It
    reports `swap_rate`, the lowest. The trainer bounds its steps, audits them, and ends by giving
    the modes the data's shares. It is for machines with no inputs.

    >>> estimator = bmjax.estimators.mixture_tempered(rungs=12)
    """
    free = mixture_phase.mixture_tempered(chains, rungs)
    clamped = phases.sampled(cycles=2, order="sequential")
    return combine_phases(
        clamped, free, chains=1, temperature=1.0, uniform_rows=uniform_rows
    )._replace(
        report=lambda state: {"swap_rate": state.free.ladder.rates.min()},
        chains=lambda state: state.free.states[:, -1],
        is_unbiased=True,
        probes=lambda state: state.free.probes,
        modes=lambda state: jnp.vstack([state.free.clusters.means, state.free.scouts]),
        is_audited=True,
    )


@equal_by_arguments
def tempered(
    chains: int = 64,
    cycles: int = 1,
    *,
    rungs: int = 8,
    hottest: float = 4.0,
    temperature: float = 1.0,
    order: str = "sequential",
) -> Estimator:
    """Like `persistent`, with parallel tempering in the free phase, for chains that stick.

    The ladder starts at `hottest` times `temperature`. Its rungs move toward equal swap rates, and
    draw together where those are under 0.2. It reports `swap_rate`, the lowest, and `hottest`.

    >>> estimator = bmjax.estimators.tempered(rungs=4, hottest=2)
    """
    if not hottest > 1:
        raise ValueError(f"hottest must be above 1, got {hottest}")
    ladder = schedules.geometric(hottest, 1, checks.count(rungs, "rungs", 2))
    free = phases.tempered(chains, cycles, ladder, order)
    estimator = combine_phases(phases.sampled(cycles, order), free, chains, temperature)

    def report(state: _PhaseStates) -> dict[str, Array]:
        _, ladder = state.free
        return {"swap_rate": ladder.rates.min(), "hottest": 1 / ladder.betas[0]}

    def cold_chains(state: _PhaseStates) -> Array:
        chains_by_rung, _ = state.free
        return chains_by_rung[:, -1]

    return estimator._replace(report=report, chains=cold_chains, is_unbiased=True)


@equal_by_arguments
def contrastive(cycles: int = 1, *, temperature: float = 1.0) -> Estimator:
    """Contrastive divergence, CD-k (Hinton, 2002), which is biased.

    The free chains start at the batch's rows, and run k = `cycles` cycles.

    >>> estimator = bmjax.estimators.contrastive(cycles=10)
    """
    return combine_phases(
        phases.sampled(cycles, "sequential"), phases.contrastive(cycles), 1, temperature
    )


@equal_by_arguments
def mean_field(
    chains: int = 256, cycles: int = 5, *, iterations: int = 10, temperature: float = 1.0
) -> Estimator:
    """Persistent free chains and a deterministic clamped phase, for deep machines.

    This is the method of Salakhutdinov and Hinton (2009). It is biased wherever the units that a
    row leaves free are linked to each other.

    >>> estimator = bmjax.estimators.mean_field(iterations=20)
    """
    free = phases.persistent(checks.count(chains, "chains"), cycles, "sequential")
    estimator = combine_phases(phases.mean_field(iterations), free, 1, temperature)
    return estimator._replace(chains=lambda state: state.free)


class _PhaseStates(NamedTuple):
    clamped: Any
    free: Any
    temperature: Array


def combine_phases(
    clamped: Phase, free: Phase, chains: int, temperature: float, uniform_rows: float = 0.0
) -> Estimator:
    """The estimator with these phases. A batch of fewer rows than `chains` repeats its rows."""
    first_temperature = checks.temperature(temperature)
    checks.count(chains, "chains")
    if not uniform_rows >= 0:
        raise ValueError(f"uniform_rows cannot be negative, got {uniform_rows}")

    def copies(data: Data) -> int:
        return max(1, chains // data.batch_size)

    def init(key: Array, machine: Machine, data: Data) -> _PhaseStates:
        keys, row_copies = jax.random.split(key), copies(data) * len(data.rows)
        return _PhaseStates(
            clamped.init(keys[0], machine, data, row_copies),
            free.init(keys[1], machine, data, row_copies),
            jnp.asarray(first_temperature),
        )

    def step(
        key: Array, state: _PhaseStates, machine: Machine, data: Data, indices: Array
    ) -> tuple[_PhaseStates, Phases]:
        keys = jax.random.split(key, 3)
        if checks.traced(first_temperature) or first_temperature != 1:
            machine = machine.rescaled(state.temperature)
        copy_indices = (indices + len(data.rows) * jnp.arange(copies(data))[:, None]).ravel()
        clamp, row_weights = data.minibatch(keys[0], machine.layout, copy_indices % len(data.rows))
        batch = Batch(copy_indices, clamp, row_weights, data, clamp.values.astype(jnp.float32))
        clamped_state, states, positive = clamped.step(keys[1], state.clamped, machine, batch)
        positive = data.statistics or positive  # The compiler drops whichever is unused.
        if uniform_rows:
            uniform_share = uniform_rows / (uniform_rows + data.total_weight)
            positive = mix_with_uniform(machine, positive, uniform_share)
        batch = batch._replace(states=states)
        free_state, _, negative = free.step(keys[2], state.free, machine, batch)
        new_state = _PhaseStates(clamped_state, free_state, state.temperature)
        return new_state, Phases(positive, negative, state.temperature)

    return Estimator(init, step)
