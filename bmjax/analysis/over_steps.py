"""The course of learning: likelihoods, singular values and mixing time, from a run's snapshots."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import jax
import numpy as np
from jax import Array

from bmjax import checks
from bmjax.analysis.spectrum import singular_values
from bmjax.checks import Numbers
from bmjax.inference import mixing, monitoring
from bmjax.inference.mixing import MixingTime
from bmjax.machine import Machine
from bmjax.machine.clamps import ClampArray, Known
from bmjax.machine.known import data_clamp
from bmjax.machine.metadata import unwrap
from bmjax.machine.naming import by_name
from bmjax.randomness import checked_key


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Course:
    """Each array has an entry for each snapshot.

    Attributes:
        steps: In rising order.
        train_log_likelihood: In nats per row.
        valid_log_likelihood: Likewise, or None without validation rows.
        method: "exact", or "estimate" for forward and reverse AIS on up to 2,000 rows of a split.
        standard_error: That of log Z, which the two likelihoods share; 0 if they are exact.
        singular_values: (snapshots, values), the largest first. See `singular_values`.
        mixing_time: In cycles. See `mixing_time`.
        is_mixed: Where it is false, the mixing time is only a lower bound.
    """

    steps: np.ndarray
    train_log_likelihood: np.ndarray
    valid_log_likelihood: np.ndarray | None
    method: str = field(metadata={"static": True})
    standard_error: np.ndarray
    singular_values: np.ndarray
    mixing_time: np.ndarray
    is_mixed: np.ndarray


def course(
    key: Array,
    snapshots: Mapping[int, Machine],
    rows: Known,
    valid: Known | None = None,
    *,
    weights: Numbers | None = None,
    effort: float = 1.0,
    progress: Callable[[float], object] = lambda share: None,
) -> Course:
    """Measure the `snapshots` of a run that learned from `rows` with their `weights`.

    `effort` scales the work allowed for estimated likelihoods and for mixing times. `progress` is
    called with the share of the snapshots that are done.

    >>> snapshots = bmjax.fit(key, machine, rows, steps=100, snapshots=3).snapshots
    >>> print(bmjax.analysis.course(key, snapshots, rows).steps)
    [  1  10 100]
    """
    if not isinstance(snapshots, Mapping) or not snapshots:
        raise ValueError("snapshots must map steps to machines, as fit(..., snapshots=20) gives")
    checks.require_eager("analysis.course", key=key, rows=rows, valid=valid, weights=weights)
    steps = sorted(snapshots)
    first, key = snapshots[steps[0]], checked_key(key)
    tables = {"train": rows} | ({} if valid is None else {"valid": valid})
    splits = {name: _checked_rows(first, table) for name, table in tables.items()}
    monitor = monitoring.Monitor(first.layout, splits, weights)
    starts = mixing.Starts.of(splits["train"])
    scores, spectra, times = [], [], []
    for number, step in enumerate(steps):
        machine, metadata = unwrap(snapshots[step])
        if metadata.layout != first.layout:
            raise ValueError(f"the snapshots at steps {steps[0]} and {step} have other layouts")
        times.append(mixing.mixing_time(key, machine, starts, effort))
        scores.append(monitor.log_likelihoods(key, machine, metadata.modes, effort))
        spectra.append(singular_values(machine))
        progress((number + 1) / len(steps))
    columns = {name: np.array([score[name] for score in scores]) for name in scores[0]}
    return Course(
        np.array(steps),
        columns["train"],
        columns.get("valid"),
        "estimate" if columns["standard_error"].any() else "exact",
        columns["standard_error"],
        np.array(spectra),
        np.array([time.cycles for time in times]),
        np.array([time.is_mixed for time in times]),
    )


def mixing_time(key: Array, machine: Machine, rows: Known, *, effort: float = 1.0) -> MixingTime:
    """The integrated autocorrelation time of plain Gibbs chains at T = 1, in cycles.

    The chains start at some of the `rows`, and the time is that of the slowest among the energy
    and the projections on the rows' first three principal axes. They run for longer until it is
    known, or the work that `effort` allows is spent. With inputs, all chains have one row's.

    >>> round(bmjax.analysis.mixing_time(key, machine, rows).cycles)
    2
    """
    checks.require_eager("analysis.mixing_time", key=key, machine=machine, rows=rows)
    starts = mixing.Starts.of(_checked_rows(machine, rows))
    return mixing.mixing_time(checked_key(key), unwrap(machine)[0], starts, effort)


def independent_log_likelihood(
    machine: Machine, rows: Known, train: Known, *, weights: Numbers | None = None
) -> float:
    """The baseline: the log-likelihood of `rows` if the machine's units were independent.

    Each unit has its mean in `train`, by those rows' `weights`, and if it is Gaussian its variance
    there. One pseudo-observation keeps the result finite. The machine's weights play no part.

    >>> round(bmjax.analysis.independent_log_likelihood(machine, rows, rows), 3)
    -1.386
    """
    checks.require_concrete(rows=rows, train=train, weights=weights)
    scored, training = (_checked_rows(machine, table) for table in (rows, train))
    return monitoring.independent_log_likelihood(machine.layout, scored, training, weights)


def _checked_rows(machine: Machine, rows: Known) -> ClampArray:
    return data_clamp(machine.layout, by_name(machine.encoding, rows, for_likelihood=True))
