"""Learning in one call."""

import warnings
from dataclasses import dataclass
from functools import lru_cache, partial

import jax
import optax
from jax import Array

from bmjax import ais, checks, devices, estimators
from bmjax.checks import Numbers
from bmjax.estimators import training_data
from bmjax.estimators.training_data import Data
from bmjax.inference import mixing
from bmjax.inference.evaluation import Evaluator
from bmjax.learning import centring
from bmjax.learning.penalties import penalised
from bmjax.learning.step import Learner, State, Status, gap_metrics
from bmjax.machine import Machine, precision
from bmjax.machine.clamps import Known
from bmjax.machine.known import row_clamp
from bmjax.randomness import checked_key

RATE, WEIGHT_DECAY = 0.03, 0.008
STEPS_BETWEEN_INTERRUPTS = 100
VALIDATIONS, VALIDATION_TERMS = 20, 2**29

_DEFAULT_ESTIMATOR = estimators.persistent()
_init = jax.jit(Learner.init, static_argnums=0)
_record_validation = jax.jit(Learner.record_validation, static_argnums=0)


@partial(devices.program, gather=True)
def _advance(state: State, data: Data, until: int, *, learner: Learner) -> State:
    return learner.advance(state, data, until)


@dataclass(frozen=True)
class Fit:
    """The end of learning.

    Attributes:
        machine: What was learned, rescaled to T = 1.
        steps: How many weight changes were made.
        status: "finished" if all were, "converged" if the stopping rule ended learning,
            "stopped_early" if validation did, or "diverged" if a change was not finite.
            `machine` is then the last good one.
        cooccurrence_gap: The root mean square of p⁺ - p⁻ over links and biases, as last estimated.
        cooccurrence_gap_max: Its largest magnitude.
    """

    machine: Machine
    steps: int
    status: str
    cooccurrence_gap: float
    cooccurrence_gap_max: float


def fit(
    key: Array,
    machine: Machine,
    rows: Known,
    *,
    steps: int = 10_000,
    estimator: estimators.Estimator = _DEFAULT_ESTIMATOR,
    optimizer: optax.GradientTransformation | None = None,
    weights: Numbers | None = None,
    batch_size: int | None = 256,
    centre: bool = True,
    match_biases: bool = False,
    tolerance: float | None = None,
    l1: float = 0.0,
    l2: float = 0.0,
    averaging: float = 0.0,
    valid: Known | None = None,
    patience: int = 4,
    watch_mixing: bool = False,
) -> Fit:
    """Learn the distribution of `rows` by lowering G(P⁺, P⁻), starting from `machine`.

    Args:
        key: A JAX random key of any kind.
        machine: Where to start.
        rows: (rows, inputs + visible) zeros and ones. NaN cells stay free in the clamped phase.
        steps: The most weight changes to make.
        estimator: One of `bmjax.estimators`; by default persistent chains.
        optimizer: Any Optax optimiser; by default Adam with a rate that falls from 0.03 to 0,
            and a slight weight decay that keeps the chains mixing.
        weights: The rows' relative frequencies; by default equal.
        batch_size: The rows for one step, or None for all.
        centre: Whether to learn in centred coordinates.
        match_biases: Whether to start by setting the biases from the columns' means.
        tolerance: Stop when the gap, beyond its sampling noise, is smaller than this.
        l1: Adds l1 Σ |w| to G. `l2` adds l2 Σ w² / 2.
        averaging: Return a running average of the parameters, which keeps this much in a step.
        valid: Rows to check 20 times on the way. The machine that does best on them is returned.
        patience: Stop after this many checks in a row with no gain.
        watch_mixing: Whether to end with a probe of plain chains, and warn if they stick.
    """
    machine = precision.narrowed(machine)
    steps = checks.count(steps, "steps", least=0)
    clamp = row_clamp(machine.layout, rows)
    data = training_data.prepare(machine.layout, clamp, weights=weights, batch_size=batch_size)
    if match_biases:
        machine = centring.matched(machine, data.means)
    if not 0 <= averaging < 1 or not min(l1, l2) >= 0:
        raise ValueError("averaging must be from 0 to below 1, and penalties cannot be negative")
    checked = (
        None
        if valid is None
        else Evaluator(
            machine.layout, row_clamp(machine.layout, valid), most_terms=VALIDATION_TERMS
        )
    )
    learner = Learner(
        estimator,
        _optimizer(optimizer, steps, l1, l2),
        centre,
        tolerance,
        averaging,
        None if valid is None else checks.count(patience, "patience"),
    )
    state = _init(learner, checked_key(key), machine, data)
    for mark in validation_steps(steps):
        while state.step < mark and state.status == Status.RUNNING:
            until = min(mark, int(state.step) + STEPS_BETWEEN_INTERRUPTS)
            state = _advance(state, data, until, learner=learner)
        if checked:
            score = checked(state.key, state.learned, ais.Settings(effort=0.05)).log_likelihood
            state = _record_validation(learner, state, score, mark == steps)
        if state.status != Status.RUNNING:
            break
    if state.status == Status.DIVERGED:
        warnings.warn(divergence_message(int(state.step)), RuntimeWarning, stacklevel=2)
    elif (
        watch_mixing and (rhat := mixing.probe(state.key, state.learned, clamp)) > mixing.STUCK_RHAT
    ):
        advice = "try estimators.tempered, more cycles, or a penalty"
        message = f"the chains have stopped mixing (split R-hat {rhat:.1f}); {advice}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    gaps = {name: float(value) for name, value in gap_metrics(state).items()}
    return Fit(state.learned, int(state.step), outcome(state), **gaps)


@lru_cache(maxsize=16)
def _optimizer(
    given: optax.GradientTransformation | None, steps: int, l1: float, l2: float
) -> optax.GradientTransformation:
    """The same object for the same arguments, so that a second fit does not compile again."""
    rate, decay = optax.linear_schedule(RATE, 0.0, max(steps, 1)), 0.0 if given else WEIGHT_DECAY
    return penalised(given or optax.adam(rate), rate, l1=l1, l2=l2, weight_decay=decay)


def validation_steps(steps: int) -> list[int]:
    """When early stopping looks at the validation data."""
    return sorted({-(-steps * k // VALIDATIONS) for k in range(1, VALIDATIONS + 1)})


def outcome(state: State) -> str:
    """Why a run that is over has ended."""
    status = Status(int(state.status))
    return "finished" if status == Status.RUNNING else status.name.lower()


def divergence_message(step: int) -> str:
    return (
        f"learning diverged: weight change {step + 1} was not finite, so the machine from before"
        " it is kept; try a lower rate"
    )
