"""Learning in one call."""

import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

import jax
import numpy as np
from jax import Array

from bmjax import checks, estimators
from bmjax.checks import Numbers
from bmjax.inference import mixing
from bmjax.learning.driver import Callback, Progress
from bmjax.learning.final_checks import final_gap, fresh_fit
from bmjax.learning.optimizer import Optimizer
from bmjax.learning.settings import RATE, Settings
from bmjax.learning.snapshots import Snapshots, taking
from bmjax.learning.starts import is_untrained
from bmjax.learning.step import State
from bmjax.learning.trainer import Trainer
from bmjax.learning.watching import FitProgress, FitState, Watcher
from bmjax.machine import Machine, scales
from bmjax.machine.clamps import ClampArray, Known, values_and_mask
from bmjax.machine.known import data_clamp
from bmjax.machine.metadata import unwrap, wrap
from bmjax.machine.naming import by_name, names_of
from bmjax.randomness import checked_key

AUTOMATIC = estimators.automatic()


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Fit:
    """The end of learning.

    Attributes:
        machine: What was learned, rescaled to T = 1.
        steps: How many weight changes were made.
        status: "finished" if all were, "converged" if the stopping rule ended learning,
            or "stopped_early" if validation, the callback or the last audit chose an earlier
            machine. It is "diverged" if a change was not finite, and `machine` is then the last
            good one. That and "worse_than_independent" are failures, and come with a warning.
        cooccurrence_gap: The root mean square of p⁺ - p⁻ over links and biases, as last estimated.
        cooccurrence_gap_max: Its largest magnitude.
        history: An array for "step" and for each of the callback's metrics, or None.
        state: For `fit` to go on from.
        checks: The figures of `final_checks`, under their names in a run's summary, or None.
        report: The estimator's own metrics at the last step, such as `effective_temperature`.
        snapshots: The machine at each step that was asked for and reached. If validation went
            back to an earlier machine, that one has its own step, in place of the last.
    """

    machine: Machine
    steps: int
    status: str = field(metadata={"static": True})
    cooccurrence_gap: float
    cooccurrence_gap_max: float
    history: dict[str, np.ndarray] | None = None
    state: FitState | None = field(default=None, repr=False)
    checks: dict[str, float] | None = None
    report: dict[str, float] = field(default_factory=dict)
    snapshots: dict[int, Machine] = field(default_factory=dict, repr=False)


def fit(
    key: Array,
    machine: Machine,
    rows: Known,
    *,
    steps: int | None = None,
    estimator: estimators.Estimator = AUTOMATIC,
    optimizer: Optimizer | None = None,
    weights: Numbers | None = None,
    batch_size: int | None = 256,
    centre: bool = True,
    match_biases: bool | None = None,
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
    snapshots: Snapshots = None,
    progress: bool = False,
    state: FitState | None = None,
    target_fit: float | None = None,
    rate: float = RATE,
    decay: str = "linear",
    full_rate_units: int | None = None,
    weight_prior: float | None = None,
    weight_decay: float | None = None,
    hidden_bias_decay: float = 0.0,
    final_checks: bool = False,
    coupling_range: tuple[float, float] | None = None,
    field_range: tuple[float, float] | None = None,
) -> Fit:
    """Learn the distribution of `rows` by lowering G(P⁺, P⁻), starting from `machine`.

    Args:
        key: A JAX random key of any kind.
        machine: Where to start.
        rows: (rows, inputs + visible). A binary unit's value may be a probability, such as a grey
            level. NaN values stay free in the clamped phase.
            A DataFrame is matched by name, or gives its names to a machine that has none.
        steps: The most weight changes to make. By default 10,000, or on clustered data 3,000, and
            half of that for a machine of over 200,000 weights.
        estimator: One of `bmjax.estimators`. The default has persistent chains, and on clustered
            data chains that cross between the clusters.
        optimizer: Any Optax optimiser, or a function such as `optax.adam` that is given the rate's
            schedule. By default Adam, or on clustered data the natural gradient. One that needs the
            loss, such as `optax.lbfgs()`, takes the exact or the pseudolikelihood estimator, and
            then sees all the rows at every step, uncentred.
        weights: The rows' relative frequencies; by default equal.
        batch_size: The rows for one step, or None for all.
        centre: Whether to learn in centred coordinates.
        match_biases: Whether to start by setting the biases from the columns' means, and on
            clustered data the weights from their principal axes. The default estimator does so
            for an untrained machine: one with no biases and small weights.
        tolerance: Stop when the gap, beyond its sampling noise, is smaller than this.
        l1: Adds l1 Σ |w| to G. `l2` adds l2 Σ w² / 2.
        l1_reach: With this r, |w| becomes r log(1 + |w| / r), which spares large weights.
        pseudocount: Smooths the visible biases by this many rows with every unit half on.
        noise: The probabilities that a clamped 1 is turned off, and a clamped 0 on, in a step.
        averaging: Return a running average of the parameters, which keeps this much in a step.
        valid: Rows to check 20 times on the way. The machine that does best on them is returned.
        patience: Stop after this many checks in a row with no gain.
        watch_mixing: Whether to end with a probe of plain chains, and warn if they stick.
        callback: Called at step 0 (unless going on), at each multiple of `every` and at the end,
            with an object that has `step`, `machine`, `metrics` and `state`. The metrics are the
            gap, and if they are quick to enumerate `kl` (for real values `train_log_likelihood`)
            and `valid_log_likelihood`. Each is computed only if it is read. To stop learning,
            raise `StopIteration`.
        history: Whether to keep those metrics.
        snapshots: How many machines to keep, at log-spaced steps from the first to the last, or a
            list of their steps. They change nothing in learning. See `analysis.course`.
        progress: Whether to show a progress bar.
        state: The state of an earlier fit with these rows and settings, to go on from for `steps`
            more. It brings its own key. The result is that of one fit, but the default rate falls
            to 0 at the new end.
        target_fit: Stop when the free chains' connected correlations have this Pearson correlation
            with the data's, once their sampling noise is allowed for.
        rate: The first rate. Its `decay` is "linear" or "cosine" to 0, or "constant".
        full_rate_units: With more units than this, the rate falls as their number to the power 1.5.
        weight_prior: The standard deviation of a normal prior on the weights. The natural gradient
            has one by default, unless there is another penalty.
        weight_decay: Shrinks the weights by this times the rate in each step. By default it is
            0.008 with the default Adam, which keeps the chains mixing.
        hidden_bias_decay: The same for the hidden biases.
        final_checks: Whether to end as a run does: with the gap of the final machine, exact or
            averaged, and with a `target_fit`, the fit of fresh chains beside the training chains'.
        coupling_range: (low, high) for the couplings J of `to_ising`, at every step and at the end.
            `field_range` is the same for its fields h. With either, learning is centred on ½.

    >>> bmjax.fit(key, machine, rows, steps=100).status
    'finished'
    """
    checks.require_eager("fit", key=key, machine=machine, rows=rows, weights=weights, valid=valid)
    if not isinstance(state, FitState | None):
        raise ValueError("state must be the `state` of an earlier fit's result or progress")
    machine, metadata = unwrap(machine)
    layout = metadata.layout
    encoding = metadata.encoding or names_of(rows, not layout.is_discrete, metadata.nodes)
    tables = {"train": rows} | ({} if valid is None else {"valid": valid})
    tables = {name: by_name(encoding, table) for name, table in tables.items()}
    if not layout.is_discrete:
        values, mask = values_and_mask(tables["train"], "data")
        layout = scales.for_learning(layout, machine.params, values, mask)
    splits = {name: data_clamp(layout, table) for name, table in tables.items()}
    first_machine = wrap(machine, metadata._replace(layout=layout, encoding=encoding))
    if match_biases is None:
        match_biases = estimator.is_audited and is_untrained(machine)
    settings = Settings(
        estimator,
        optimizer,
        steps,
        rate=rate,
        decay=decay,
        full_rate_units=full_rate_units,
        l1=l1,
        l1_reach=l1_reach,
        l2=l2,
        weight_prior=weight_prior,
        weight_decay=weight_decay,
        hidden_bias_decay=hidden_bias_decay,
        pseudocount=pseudocount,
        averaging=averaging,
        batch_size=batch_size,
        centre=centre,
        noise=noise,
        tolerance=tolerance,
        target_fit=target_fit,
        coupling_range=coupling_range,
        field_range=field_range,
        patience=None if valid is None else checks.count(patience, "patience"),
    )
    steps_done = 0 if state is None else int(state.learning.step)
    trainer = Trainer.of(settings, layout, splits, weights, machine, steps_done=steps_done)
    if target_fit is not None and not trainer.learner.estimator.chains:
        raise ValueError("target_fit needs an estimator that keeps chains")
    initialization = "matched" if match_biases else "built"
    first_state = trainer.start(checked_key(key), machine, trainer.data, initialization)
    start = Progress(first_state, trainer.steps)
    if state is not None:
        start = Progress(state.resume(first_machine, first_state), trainer.steps, steps_done)
        first_machine = state.first_machine
    watcher = Watcher(trainer, first_machine, keeps_metrics=history or progress)
    callbacks = [Callback(watcher.show, keeps_state=False)] if progress else []
    if callback or history or progress:
        due = range(0, trainer.steps, checks.count(every, "every"))
        callbacks.insert(0, Callback(partial(watcher.measure, callback), due, bool(callback)))
    callbacks = taking(snapshots, trainer.steps, watcher.keep_snapshot, steps_done) + callbacks
    with closing(watcher):
        try:
            end = trainer.run(start, callbacks, consume=state is None).state
        except StopIteration:
            end = watcher.stopped_state()
    _warn_of_trouble(end, splits["train"] if watch_mixing else None)
    return Fit(
        trainer.user_machine(end, first_machine),
        int(end.step),
        end.outcome,
        **{name: float(value) for name, value in end.gap_metrics().items()},
        history=watcher.history() if history else None,
        state=FitState(end, first_machine),
        checks=_final_checks(trainer, end) if final_checks else None,
        report=jax.tree.map(float, trainer.learner.estimator.report(end.estimator)),
        snapshots=dict(sorted(watcher.snapshots.items())),
    )


def _final_checks(trainer: Trainer, end: State) -> dict[str, float]:
    gap = final_gap(trainer, end).metrics
    metrics = {name: value for name, value in gap.items() if not isinstance(value, str)}
    if trainer.correlations is None:
        return metrics
    fresh = fresh_fit(trainer, end)
    if fresh.warning:
        warnings.warn(fresh.warning, RuntimeWarning, stacklevel=3)
    return metrics | fresh.metrics


def _warn_of_trouble(end: State, rows: ClampArray | None) -> None:
    if message := end.failure_message():
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    elif rows and (rhat := mixing.probe(end.key, end.learned, rows)) > mixing.MAX_RHAT:
        advice = "try the default estimator, more cycles, or a penalty"
        message = f"the chains have stopped mixing (split R-hat {rhat:.1f}); {advice}"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
