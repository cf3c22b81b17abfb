"""Learning in one call."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import jax
import optax
from jax import Array

from bmjax import ais, checks, estimators
from bmjax.checks import Numbers
from bmjax.estimators import training_data
from bmjax.inference import mixing
from bmjax.inference.monitoring import Monitor
from bmjax.learning import centring
from bmjax.learning.driver import Progress, drive, first_state
from bmjax.learning.optimizer import build_optimizer
from bmjax.learning.step import Learner, State, Status
from bmjax.machine import Layout, Machine, precision
from bmjax.machine.clamps import Known
from bmjax.machine.known import row_clamp
from bmjax.machine.naming import by_name, names_of
from bmjax.randomness import checked_key

RATE, WEIGHT_DECAY = 0.03, 0.008

_DEFAULT_ESTIMATOR = estimators.persistent()


@jax.tree_util.register_dataclass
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
    status: str = field(metadata={"static": True})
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
    l1_reach: float | None = None,
    l2: float = 0.0,
    pseudocount: float = 0.0,
    noise: tuple[float, float] = (0.0, 0.0),
    averaging: float = 0.0,
    valid: Known | None = None,
    patience: int = 4,
    watch_mixing: bool = False,
) -> Fit:
    """Learn the distribution of `rows` by lowering G(P⁺, P⁻), starting from `machine`.

    Args:
        key: A JAX random key of any kind.
        machine: Where to start.
        rows: (rows, inputs + visible) zeros and ones. NaN values stay free in the clamped phase.
            A DataFrame is matched by name, or gives its names to a machine that has none.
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
        l1_reach: With this r, |w| becomes r log(1 + |w| / r), which spares large weights.
        pseudocount: Smooths the visible biases by so many rows with every unit half on.
        noise: The probabilities that a clamped 1 is turned off, and a clamped 0 on, in a step.
        averaging: Return a running average of the parameters, which keeps this much in a step.
        valid: Rows to check 20 times on the way. The machine that does best on them is returned.
        patience: Stop after this many checks in a row with no gain.
        watch_mixing: Whether to end with a probe of plain chains, and warn if they stick.

    >>> bmjax.fit(key, machine, rows, steps=100).status
    'finished'
    """
    encoding = machine.encoding or names_of(rows)
    rows, valid = by_name(encoding, rows), by_name(encoding, valid)
    machine = precision.narrowed(machine)
    steps = checks.count(steps, "steps", least=0)
    clamp = row_clamp(machine.layout, rows)
    data = training_data.prepare(
        machine.layout, clamp, weights=weights, batch_size=batch_size, noise=noise
    )
    if match_biases:
        machine = centring.matched(machine, data.means)
    if not 0 <= averaging < 1 or not all(penalty >= 0 for penalty in (l1, l2, pseudocount)):
        raise ValueError("averaging must be from 0 to below 1, and penalties cannot be negative")
    if l1_reach is not None and not l1_reach > 0:
        raise ValueError(f"l1_reach must be above 0, got {l1_reach}")
    optimizer = build_optimizer(
        optimizer or optax.adam,
        machine.layout,
        steps,
        rate=RATE,
        l1=l1,
        l1_reach=l1_reach,
        l2=l2,
        bias_prior=pseudocount / len(clamp) or None,
        weight_decay=0.0 if optimizer else WEIGHT_DECAY,
    )
    validate = None if valid is None else _validator(machine.layout, valid)
    checks_without_gain = None if valid is None else checks.count(patience, "patience")
    learner = Learner(estimator, optimizer, centre, tolerance, averaging, checks_without_gain)
    start = Progress(first_state(learner, checked_key(key), machine, data), steps)
    state = drive(learner, data, start, validate=validate).state
    if state.status == Status.DIVERGED:
        warnings.warn(state.divergence_message(), RuntimeWarning, stacklevel=2)
    elif (
        watch_mixing and (rhat := mixing.probe(state.key, state.learned, clamp)) > mixing.STUCK_RHAT
    ):
        advice = "try estimators.tempered, more cycles, or a penalty"
        message = f"the chains have stopped mixing (split R-hat {rhat:.1f}); {advice}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    gaps = {name: float(value) for name, value in state.gap_metrics().items()}
    learned = precision.with_encoding(state.learned, encoding)
    return Fit(learned, int(state.step), state.outcome, **gaps)


def _validator(layout: Layout, valid: Known) -> Callable[[State], float]:
    monitor = Monitor(layout, {"valid": row_clamp(layout, valid)})
    settings = ais.Settings(effort=0.05)
    return lambda state: monitor.validated(state.key, state.learned, settings).log_likelihood
