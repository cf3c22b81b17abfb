"""Learning in one call."""

import warnings
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial

import jax
import numpy as np
import optax
from jax import Array

from bmjax import ais, checks, estimators
from bmjax.checks import Numbers
from bmjax.estimators import training_data
from bmjax.exact.enumeration import TooLargeError, plan_for_counts
from bmjax.inference import mixing
from bmjax.inference.monitoring import Monitor
from bmjax.learning import centring
from bmjax.learning.correlations import Correlations, reaches
from bmjax.learning.driver import Callback, Progress, drive, first_state
from bmjax.learning.optimizer import build_optimizer, needs_loss
from bmjax.learning.step import Learner, State, Status
from bmjax.learning.watching import FitProgress, FitState, Watcher
from bmjax.machine import Layout, Machine, precision, scales
from bmjax.machine.clamps import ClampArray, Known, unpacked
from bmjax.machine.known import data_clamp
from bmjax.machine.naming import by_name, names_of
from bmjax.randomness import checked_key

RATE, WEIGHT_DECAY = 0.03, 0.008

FEW_TERMS = 2**21  # for the exact estimator to add up in a step

_DEFAULT_ESTIMATOR = estimators.persistent()._replace()  # equal to that, and told apart from it


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Fit:
    """The end of learning.

    Attributes:
        machine: What was learned, rescaled to T = 1.
        steps: How many weight changes were made.
        status: "finished" if all were, "converged" if the stopping rule ended learning,
            "stopped_early" if validation or the callback did, or "diverged" if a change was not
            finite. `machine` is then the last good one.
        cooccurrence_gap: The root mean square of p⁺ - p⁻ over links and biases, as last estimated.
        cooccurrence_gap_max: Its largest magnitude.
        history: An array for "step" and for each of the callback's metrics, or None.
        state: For `fit` to go on from.
    """

    machine: Machine
    steps: int
    status: str = field(metadata={"static": True})
    cooccurrence_gap: float
    cooccurrence_gap_max: float
    history: dict[str, np.ndarray] | None = None
    state: FitState | None = field(default=None, repr=False)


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
    callback: Callable[[FitProgress], object] | None = None,
    every: int = 100,
    history: bool = False,
    progress: bool = False,
    state: FitState | None = None,
    target_fit: float | None = None,
) -> Fit:
    """Learn the distribution of `rows` by lowering G(P⁺, P⁻), starting from `machine`.

    Args:
        key: A JAX random key of any kind.
        machine: Where to start.
        rows: (rows, inputs + visible). A binary unit's value may be a probability, such as a grey
            level. NaN values stay free in the clamped phase.
            A DataFrame is matched by name, or gives its names to a machine that has none.
        steps: The most weight changes to make.
        estimator: One of `bmjax.estimators`; by default persistent chains. Those stick between
            the modes of Gaussian units, which get the exact estimator if it is quick, or tempering.
        optimizer: Any Optax optimiser; by default Adam with a rate that falls from 0.03 to 0,
            and a slight weight decay that keeps the chains mixing. One that needs the loss, such
            as `optax.lbfgs()`, takes the exact or the pseudolikelihood estimator, and then sees all
            the rows at every step, uncentred.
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
        callback: Called at step 0 (unless going on), after `every` so many steps and at the end,
            with an object that has `step`, `machine`, `metrics` and `state`. The metrics are the
            gap, and if they are quick to enumerate `kl` (for real values `train_log_likelihood`)
            and `valid_log_likelihood`. To stop learning, raise `StopIteration`.
        history: Whether to keep those metrics.
        progress: Whether to show a progress bar.
        state: Of an earlier fit with these rows and settings, to go on from for `steps` more. It
            brings its own key. The result is that of one fit, but the default rate falls to 0 at
            the new end.
        target_fit: Stop when the free chains' connected correlations have this Pearson correlation
            with the data's, once their sampling noise is allowed for.

    >>> bmjax.fit(key, machine, rows, steps=100).status
    'finished'
    """
    checks.on_the_host("fit", key=key, machine=machine, rows=rows, weights=weights, valid=valid)
    if not isinstance(state, FitState | None):
        raise ValueError("state must be the `state` of an earlier fit's result or progress")
    encoding = machine.encoding or names_of(rows, real=not machine.layout.is_discrete)
    given = {"train": rows} | ({} if valid is None else {"valid": valid})
    given = {name: by_name(encoding, own) for name, own in given.items()}
    if not machine.layout.is_discrete:
        precision.narrowed(machine)  # which checks it
        machine = scales.taken_from(machine, *unpacked(given["train"], "data"))
    splits = {name: data_clamp(machine.layout, own) for name, own in given.items()}
    first, machine = precision.with_encoding(machine, encoding), precision.narrowed(machine)
    done = 0 if state is None else int(state.learning.step)
    steps, clamp = done + checks.count(steps, "steps", least=0), splits["train"]
    if callable(optimizer) and needs_loss(built := optimizer(1.0)):  # it finds its own steps
        optimizer = built
    with_loss = optimizer is not None and not callable(optimizer) and needs_loss(optimizer)
    data = training_data.prepare(
        machine.layout, clamp, weights=weights, batch_size=batch_size, noise=noise, whole=with_loss
    )
    if estimator is _DEFAULT_ESTIMATOR and machine.layout.gaussian:
        estimator = _for_gaussians(machine.layout, data)
    if estimators.keeps_free_chains(estimator):
        data = training_data.with_statistics(data, machine)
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
    checks_without_gain = None if valid is None else checks.count(patience, "patience")
    learner = Learner(
        estimator, optimizer, centre, tolerance, averaging, checks_without_gain, with_loss
    )
    start = Progress(first_state(learner, checked_key(key), machine, data), steps)
    if state is not None:
        start, first = (
            Progress(state.continued(first, start.state), steps, done),
            state.first_machine,
        )
    watcher = Watcher(Monitor(first.layout, splits, weights), estimator, first)
    callbacks = [Callback(watcher.show)] if progress else []
    if callback or history or progress:
        due = range(0, steps, checks.count(every, "every"))
        callbacks.insert(0, Callback(partial(watcher.measure, callback), due))
    validate = None if valid is None else partial(_validated, watcher.monitor)
    enough = None
    if target_fit is not None:
        if not (0 < target_fit <= 1 and estimators.keeps_free_chains(estimator)):
            raise ValueError("target_fit must be from 0 to 1, with an estimator that keeps chains")
        enough = partial(reaches, Correlations.of(machine.layout, clamp, weights), target_fit)
    with closing(watcher):
        try:
            end = drive(learner, data, start, callbacks, validate, enough).state
        except StopIteration:
            end = watcher.stopped()
    _warn_of_trouble(end, clamp if watch_mixing else None)
    gaps = {name: float(value) for name, value in end.gap_metrics().items()}
    learned = precision.dressed(end.learned, first)
    kept = watcher.history() if history else None
    return Fit(
        learned, int(end.step), end.outcome, **gaps, history=kept, state=FitState(end, first)
    )


def _for_gaussians(layout: Layout, data: training_data.Data) -> estimators.Estimator:
    inputs = dict.fromkeys(layout.names("input"), 0)
    phases = (
        (dict(data.most_free), data.batch_size),
        (layout.sizes | inputs, data.batch_size if inputs else 1),
    )
    with suppress(TooLargeError):
        if sum(plan_for_counts(layout, free).terms(layout) * n for free, n in phases) <= FEW_TERMS:
            return estimators.exact()
    return estimators.tempered(hottest=16)


def _warn_of_trouble(end: State, probed: ClampArray | None) -> None:
    if end.status == Status.DIVERGED:
        warnings.warn(end.divergence_message(), RuntimeWarning, stacklevel=3)
    elif probed and (rhat := mixing.probe(end.key, end.learned, probed)) > mixing.STUCK_RHAT:
        advice = "try estimators.tempered, more cycles, or a penalty"
        message = f"the chains have stopped mixing (split R-hat {rhat:.1f}); {advice}"
        warnings.warn(message, RuntimeWarning, stacklevel=3)


def _validated(monitor: Monitor, state: State) -> float:
    return monitor.validated(state.key, state.learned, ais.Settings(effort=0.05)).log_likelihood
