"""Learning from batches of rows as they come, when the whole of the data is never at hand.

The optimiser's state and the free chains carry over from batch to batch. The default estimator
needs all the rows to find their clusters, so here tempering keeps the chains mixing. A stream has
no last step for the rate to fall to, so the rate is constant and the machine is a running average.
"""

import math
from functools import cache

import jax
from jax import Array

from bmjax import schedules
from bmjax.estimators import Estimator, phases
from bmjax.estimators.by_chains import combine_phases
from bmjax.learning.driver import Progress
from bmjax.learning.settings import Settings
from bmjax.learning.starts import is_untrained
from bmjax.learning.trainer import Trainer
from bmjax.learning.watching import FitState
from bmjax.machine import Machine, scales
from bmjax.machine.clamps import Known, values_and_mask
from bmjax.machine.known import data_clamp
from bmjax.machine.metadata import unwrap, wrap

RATE, AVERAGING = 0.01, 0.98
CHAINS, RUNGS = 64, 8
CLAMPED_CYCLES = 20  # A batch's clamped chains are new, so they need more cycles than usual.
MIN_STEPS = 2  # A step applies the gradient of the one before, so a batch shows from its second.


def learn_batch(
    key: Array, start: Machine | FitState, rows: Known, batch_size: int | None
) -> tuple[Machine, FitState]:
    """Make one pass over `rows`, from a machine or from the state that the last batch left."""
    if isinstance(start, FitState):
        first_machine, previous = start.first_machine, start.learning
    else:
        first_machine, previous = _with_scales(start, rows), None
    machine, layout = unwrap(first_machine)[0], first_machine.layout
    if layout.count("input"):
        raise ValueError("an input-output machine keeps chains for each row, so it needs all rows")
    clamp = data_clamp(layout, rows)
    settings = Settings(
        _estimator(hottest=16.0 if layout.continuous else 4.0),
        steps=max(MIN_STEPS, math.ceil(len(clamp) / (batch_size or len(clamp)))),
        rate=RATE,
        decay="constant",
        averaging=AVERAGING,
        batch_size=batch_size,
    )
    steps_done = 0 if previous is None else int(previous.step)
    trainer = Trainer.of(settings, layout, {"train": clamp}, steps_done=steps_done, merge=False)
    if previous is None:
        initialization = "matched" if is_untrained(machine) else "saved"
        progress = Progress(
            trainer.start(key, machine, trainer.data, initialization), trainer.steps
        )
    else:
        fresh = trainer.start(jax.random.fold_in(key, steps_done), machine, trainer.data, "built")
        chains = previous.estimator._replace(clamped=fresh.estimator.clamped)
        state = previous._replace(order=fresh.order, position=fresh.position, estimator=chains)
        progress = Progress(state, trainer.steps, steps_done)
    end = trainer.run(progress).state
    if message := end.failure_message():
        raise ValueError(message)
    learned = wrap(end.learned, unwrap(first_machine)[1]._replace(originals={}))
    return learned, FitState(end, first_machine)


def _with_scales(machine: Machine, rows: Known) -> Machine:
    """The machine whose Gaussian units have scales that suit the first batch."""
    if machine.layout.is_discrete:
        return machine
    plain, metadata = unwrap(machine)
    layout = scales.for_learning(machine.layout, plain.params, *values_and_mask(rows, "data"))
    return wrap(plain, metadata._replace(layout=layout))


@cache
def _estimator(hottest: float) -> Estimator:
    free = phases.tempered(CHAINS, 1, schedules.geometric(hottest, 1, RUNGS), "sequential")
    return combine_phases(phases.sampled(CLAMPED_CYCLES, "sequential"), free, 1, temperature=1.0)
