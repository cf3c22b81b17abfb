"""Audits: the likelihood as learning goes, by enumeration or by chains that have no part in it.

The gap that the learning chains report stays small when they miss a mode, so it cannot show that a
machine is getting worse. A run whose audit falls goes back to its best machine, at half the rate.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np

from bmjax.estimators.training_data import Data
from bmjax.learning.step import Audited, Learner, State, Status
from bmjax.machine import Machine, Params

AUDITS = 5  # A run has this many, after the one at its start.
# The likelihood may fall by (nats, a share of the independent units' likelihood) before the run
# goes back. Midway it wanders with the noise of the steps, and at the end that has died down.
MAX_FALL_MIDWAY, MAX_FALL_AT_END = (1.0, 0.03), (0.05, 0.005)


class Score(NamedTuple):
    """The mean log-likelihood of some training rows, and that of independent units for them."""

    log_likelihood: float
    standard_error: float
    of_independent_units: float


@dataclass(frozen=True)
class Auditor:
    """Follows the objective of learning, which is the `score` less the `penalty`."""

    learner: Learner
    data: Data
    score: Callable[[State], Score]
    penalty: Callable[[Params], float]

    def audit(self, state: State, is_last: bool) -> State:
        """Score one replica. Record its machine if that is the best, or go back if it is worse."""
        best, score = state.audited, self.score(state)
        assert best is not None
        objective = score.log_likelihood - float(self.penalty(state.result))
        nats, share = MAX_FALL_AT_END if is_last else MAX_FALL_MIDWAY
        max_fall = nats + share * abs(score.of_independent_units)
        # The best machine so far is recorded with a lower bound on its objective.
        if not objective + 3 * score.standard_error >= float(best.score) - max_fall:
            state = self._roll_back(state, is_last)
            score = self.score(state) if is_last else score
        elif (lower_bound := objective - score.standard_error) > float(best.score):
            best_score = jax.device_put(np.float32(lower_bound))
            state = state._replace(audited=best._replace(params=state.result, score=best_score))
        upper_bound = score.log_likelihood + 3 * score.standard_error
        if is_last and not upper_bound >= score.of_independent_units - 2 * max_fall:
            return state.with_status(Status.WORSE_THAN_INDEPENDENT)
        return state

    def _roll_back(self, state: State, is_last: bool) -> State:
        best = state.audited
        assert best is not None
        machine = state.machine.with_params(best.params)
        state = state._replace(machine=machine, average=state.average and best.params)  # or None
        if is_last:
            return state.with_status(Status.STOPPED_EARLY)
        return _restart_chains(self.learner, state, machine, self.data, best)


@jax.jit(static_argnums=0)
def _restart_chains(
    learner: Learner, state: State, machine: Machine, data: Data, best: Audited
) -> State:
    """Halve the rate and start new chains, since the old ones led the machine astray."""
    key = jax.random.fold_in(state.scoring_key, 1)
    return state._replace(
        estimator=learner.estimator.init(key, machine, data),
        phases=state.phases._replace(free=state.phases.clamped),  # The next gradient is 0.
        audited=best._replace(rate_share=best.rate_share / 2),
    )
