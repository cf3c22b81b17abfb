"""The one trainer: from settings and rows to a learning run. `fit` and `bmjax train` use it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax import checks
from bmjax.checks import Numbers
from bmjax.estimators import mixture_phase, training_data
from bmjax.estimators.training_data import Data
from bmjax.inference.evaluation import Evaluation
from bmjax.inference.monitoring import Monitor
from bmjax.learning import audits, linear_relations, starts
from bmjax.learning.calibration import calibrate_shares
from bmjax.learning.correlations import Correlations
from bmjax.learning.driver import Callback, Progress, Review, drive
from bmjax.learning.natural_gradient import bound_divergence, natural_gradient
from bmjax.learning.optimizer import Penalties
from bmjax.learning.settings import (
    Settings,
    as_line_search,
    choose_estimator,
    gains_by_folding,
    moves_biases,
    optimizer_for,
    penalties_for,
    with_defaults,
)
from bmjax.learning.step import Learner, State, Status
from bmjax.machine import Layout, Machine, blank, folding, ranges
from bmjax.machine.clamps import ClampArray
from bmjax.machine.metadata import Metadata, wrap

VALIDATIONS = 20  # A run with validation rows scores them this many times.
VALIDATION_EFFORT = 1 / 8  # Each of those gets this share of the final evaluation's effort.
STEPS_BETWEEN_FITS = 25  # A run with a target fit measures its chains' fit this often.
MODE_ITERATIONS = 3  # This many mean-field iterations take a cluster's mean to the machine's mode.


@dataclass(frozen=True)
class Trainer:
    """All that a run needs, with the defaults filled in. It works on machines without metadata."""

    settings: Settings
    learner: Learner
    data: Data
    steps: int
    monitor: Monitor
    penalties: Penalties
    axes: np.ndarray | None  # The principal axes of clustered data, for the first weights.

    @classmethod
    def of(
        cls,
        settings: Settings,
        layout: Layout,
        rows: dict[str, ClampArray],
        weights: Numbers | None = None,
        machine: Machine | None = None,
        *,
        steps_done: int = 0,
        adjustable: bool = False,
        rehearsal: bool = False,
        merge: bool = True,
    ) -> "Trainer":
        """The trainer for `rows["train"]` with their `weights`, and `rows["valid"]` if it is there.

        Args:
            machine: A machine with the masks and edges of those that will learn, if they have any.
            steps_done: The steps of an earlier run, which this one goes on from.
            adjustable: Hold `l1` and `l2` in the optimiser's state, to be changed there.
            rehearsal: Only check the settings. Nothing is computed from the rows.
            merge: That of `training_data.prepare`.
        """
        monitor, layout = Monitor(layout, rows, weights), layout.without_scales()
        if settings.spin_ranges:
            ranges.require_spins(layout, "a range of couplings or fields")
        line_search = as_line_search(settings.optimizer)
        with_loss = line_search is not None
        options: Any = {"batch_size": settings.batch_size, "noise": settings.noise}
        data = training_data.prepare(
            layout, rows["train"], weights=weights, whole=with_loss, merge=merge, **options
        )
        estimator = settings.estimator
        if not rehearsal:
            estimator, data = choose_estimator(estimator, layout, data)
        row_weights = np.ones(len(rows["train"])) if weights is None else np.asarray(weights, float)
        settings = replace(
            settings, estimator=estimator, optimizer=line_search or settings.optimizer
        )
        settings = with_defaults(settings, layout, row_weights)
        steps = steps_done + checks.count(settings.steps, "steps", least=0)
        data = replace(data, steps=jax.device_put(np.int32(steps)))
        penalties = penalties_for(settings, float(row_weights.sum()))
        learner = Learner(
            estimator,
            optimizer_for(settings, layout, penalties, adjustable and not with_loss),
            centre=settings.centre,
            tolerance=settings.tolerance,
            averaging=settings.averaging,
            patience=settings.patience,
            with_loss=with_loss,
            bound=bound_divergence(settings.decay) if estimator.probes else None,
            is_audited=estimator.is_audited and not any(settings.noise),
            spin_ranges=settings.spin_ranges,
        )
        if estimator.chains:
            template = machine or blank(layout)
            if gains_by_folding(learner, template, data):
                learner, template = replace(learner, folds=True), jax.jit(folding.fold)(template)
            data = training_data.with_statistics(data, template)
        axes = None if data.clusters is None else starts.principal_axes(layout, data)
        return cls(settings, learner, data, steps, monitor, penalties, axes)

    @property
    def is_natural(self) -> bool:
        """Whether the optimiser is the natural gradient."""
        return self.settings.optimizer is natural_gradient(self.settings.rate)

    @property
    def estimates_kl(self) -> bool:
        """A run with a target fit follows that alone: on a long family, AIS outlasts learning."""
        return not self.settings.target_fit or "valid" in self.monitor.rows

    def start(self, key: Array, machine: Machine, data: Data, initialization: str) -> State:
        """`starts.start_state` for this trainer. It is pure, so it can be mapped over replicas."""
        return starts.start_state(self.learner, initialization, key, machine, data, self.axes)

    def run(
        self, progress: Progress, callbacks: Sequence[Callback] = (), *, consume: bool = False
    ) -> Progress:
        """Learn from `progress` to the end, with the checks that the settings ask for.

        See `drive` for `consume`.
        """
        reviews, steps = [], progress.steps
        # A target of 1 only has the fit measured.
        if self.settings.target_fit not in (None, 1) and self.learner.estimator.chains:
            due = range(STEPS_BETWEEN_FITS, steps, STEPS_BETWEEN_FITS)
            reviews.append(Review(self._stop_at_target, due))
        if self.settings.patience:
            reviews.append(Review(self._validate, _even_steps(steps, VALIDATIONS)))
        if self.learner.is_audited and steps:
            reviews.append(Review(self._audit, [0, *_even_steps(steps, audits.AUDITS)]))
        if self.data.clusters is not None and steps and not any(self.settings.noise):
            reviews.append(Review(self._calibrate, ()))
        return drive(self.learner, self.data, progress, callbacks, reviews, consume=consume)

    def user_machine(self, state: State, like: Machine) -> Machine:
        """One replica's machine with its modes, and with the scales and names of `like`."""
        machine = state.learned
        originals = linear_relations.tighten_relations(machine, self.data)
        metadata = Metadata(like.layout, like.encoding, self.modes(state), originals, like.nodes)
        return wrap(machine, metadata)

    def modes(self, state: State) -> Array | None:
        """One replica's modes. They are mean-field states of the machine, and hold no data row."""
        if (centres := self.learner.estimator.modes) is None:
            return None
        return _relax(state.learned, centres(state.estimator))

    def score_validation(self, state: State) -> Evaluation:
        """One replica's likelihood of the validation rows, quick enough to choose by."""
        settings = replace(
            self.settings.evaluation, effort=self.settings.evaluation.effort * VALIDATION_EFFORT
        )
        return self.monitor.score_validation(
            state.scoring_key, state.learned, settings, self.modes(state)
        )

    def estimate_metrics(self, state: State) -> dict[str, float]:
        """One replica's KL divergence and validation likelihood, from a quick estimate."""
        arguments = state.learned, self.settings.evaluation, self.modes(state)
        return self.monitor.estimate_metrics(state.scoring_key, *arguments)

    @cached_property
    def correlations(self) -> Correlations | None:
        """The data's connected correlations, if there is a target for the fit to them."""
        if not self.settings.target_fit:
            return None
        monitor = self.monitor
        return Correlations.of(monitor.layout, monitor.rows["train"], monitor.weights["train"])

    def _stop_at_target(self, state: State, is_last: bool) -> State:
        chains, target = self.learner.estimator.chains, self.settings.target_fit
        assert self.correlations and chains and target  # noqa: PT018
        if is_last or state.status != Status.RUNNING:
            return state
        fit = self.correlations.noiseless_fit(chains(state.estimator))
        return state.with_status(Status.CONVERGED) if fit >= target else state

    def _validate(self, state: State, is_last: bool) -> State:
        score = np.float32(self.score_validation(state).log_likelihood)
        return _record_validation(self.learner, state, score, is_last)

    def _calibrate(self, state: State, is_last: bool) -> State:
        if state.status == Status.DIVERGED or not moves_biases(self.settings, state.machine):
            return state
        key, modes = jax.random.fold_in(state.scoring_key, 2), self.modes(state)
        machine = calibrate_shares(key, state.learned, self.data, modes, self.settings.evaluation)
        return state._replace(machine=machine, average=state.average and machine.params)

    def _audit(self, state: State, is_last: bool) -> State:
        """Score a replica that is still learning or has just ended, and go back if it is worse."""
        if state.status == Status.DIVERGED or (state.status != Status.RUNNING and not is_last):
            return state
        if is_last and state.best is not None:  # Validation has chosen among the earlier machines.
            assert state.audited is not None
            no_score = jnp.full_like(state.audited.score, -np.inf)
            state = state._replace(audited=state.audited._replace(score=no_score))

        def score(state: State) -> audits.Score:
            arguments = state.learned, self.settings.evaluation, self.modes(state)
            return audits.Score(*self.monitor.audit_scores(state.scoring_key, *arguments))

        penalty = partial(_penalty, self.penalties, state.machine.layout)
        return audits.Auditor(self.learner, self.data, score, penalty).audit(state, is_last)


_record_validation = jax.jit(Learner.record_validation, static_argnums=0)
_relax = jax.jit(partial(mixture_phase.relax, iterations=MODE_ITERATIONS))
_penalty = jax.jit(Penalties.total, static_argnums=(0, 1))


def _even_steps(steps: int, count: int) -> list[int]:
    """`count` evenly spaced steps, rounded up, of which the last is `steps`."""
    return [math.ceil(steps * (k + 1) / count) for k in range(count)]
