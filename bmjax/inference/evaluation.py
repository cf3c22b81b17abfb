"""The log-likelihood of rows under any machine, with its method and its uncertainty."""

import math
from contextlib import nullcontext
from dataclasses import dataclass, field

import jax
import numpy as np
from jax import Array

from bmjax import ais, checks
from bmjax.ais.estimates import MAX_SPREAD, log_sums
from bmjax.exact.enumeration import Sums, TooLargeError, sums
from bmjax.machine import Layout, Machine, NamedArrays, precision, scales
from bmjax.machine.clamps import ClampArray, Known, distinct
from bmjax.machine.known import clamped_phase, data_clamp, free_phase, is_soft
from bmjax.machine.metadata import unwrap
from bmjax.machine.naming import by_name
from bmjax.randomness import checked_key

METHODS = ("auto", "exact", "estimate")
MAX_AUTO_TERMS = 2**34  # "auto" enumerates up to this, which takes two cores about two minutes.
MAX_DISAGREEMENT = 1.0  # in nats, between forward and reverse AIS
SOFT_ROWS_CAVEAT = (
    "some values are between 0 and 1, so the log-likelihood is a lower bound for rows that are"
    " drawn with those probabilities"
)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Evaluation:
    """A mean log-likelihood of the known values, in nats per row.

    Attributes:
        log_likelihood: The exact value, or the lower of `forward` and `reverse`.
        method: "exact" or "estimate".
        standard_error: Of `log_likelihood` as an estimate for these rows; 0 if it is exact.
        row_standard_error: How much it depends on the choice of rows; None for one row.
        forward: The value with log Z from forward AIS, or None if log Z is exact.
        reverse: The same from reverse AIS.
        warnings: Why the interval is wide, or what the figure means.
        of_rows: Each row's log-likelihood.
    """

    log_likelihood: float
    method: str = field(metadata={"static": True})
    standard_error: float
    row_standard_error: float | None
    forward: float | None
    reverse: float | None
    warnings: tuple[str, ...] = field(metadata={"static": True})
    of_rows: np.ndarray

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval."""
        margin = 1.96 * self.standard_error
        return self.log_likelihood - margin, self.log_likelihood + margin


def evaluate(
    key: Array,
    machine: Machine,
    rows: Known,
    *,
    method: str = "auto",
    chains: int = 256,
    steps: int | None = None,
    effort: float = 1.0,
) -> Evaluation:
    """log P(known values), given the inputs if there are any: exact if that is quick, else by AIS.

    `method` "exact" refuses to estimate, and "estimate" never enumerates log Z. The other
    keywords are those of `ais.log_partition`. With Gaussian units it is a density in the data's
    units. If binary units have probabilities it is a lower bound for rows drawn with those.

    >>> round(bmjax.evaluate(key, machine, rows).log_likelihood, 3)
    -1.006
    """
    checks.require_eager("evaluate", key=key, machine=machine, rows=rows)
    if method not in METHODS:
        raise ValueError(f"method must be one of {METHODS}, got {method!r}")
    machine, (layout, encoding, modes, originals, _) = unwrap(machine)
    clamp = data_clamp(layout, by_name(encoding, rows, for_likelihood=True))
    evaluator = Evaluator(layout, clamp, method, machine=machine)
    settings = ais.Settings(chains, steps, effort)
    evaluation = evaluator(checked_key(key), machine, settings, modes, originals=originals)
    if not precision.fits_float32(machine):
        _check_rounding(machine, originals, distinct(free_phase(layout, clamp))[0], evaluation)
    return evaluation


def _check_rounding(
    machine: Machine, originals: NamedArrays, free: ClampArray, evaluation: Evaluation
) -> None:
    """Refuse an evaluation that rounding may have spoiled."""
    with precision.in_float64(machine, originals) as float64_machine:
        magnitude = float(precision.energy_magnitude(float64_machine, free))
    if evaluation.method == "exact":
        if precision.is_lost_to_rounding(evaluation.of_rows, magnitude).any():
            raise precision.rounding_refusal(magnitude)
    elif precision.is_lost_to_rounding(np.asarray(evaluation.log_likelihood, "f"), magnitude):
        raise precision.rounding_refusal(magnitude, "float32, which AIS uses,")


class Evaluator:
    """Plans once what can be enumerated for these rows, and then evaluates many machines.

    If `machine` is passed, they must all have its edges.
    """

    def __init__(
        self,
        layout: Layout,
        clamp: ClampArray,
        method: str = "auto",
        max_terms: int = MAX_AUTO_TERMS,
        machine: Machine | None = None,
    ) -> None:
        def plan_if_cheap(clamp: ClampArray) -> Sums | None:
            try:
                plan = sums(layout, clamp, machine)
            except TooLargeError:
                if method == "exact":
                    raise
                return None
            return plan if method == "exact" or plan.work(layout) <= max_terms else None

        self.clamp, self.log_scales = clamp, scales.log_volume(layout, clamp.mask)
        self.caveats = (SOFT_ROWS_CAVEAT,) if is_soft(layout, clamp).any() else ()
        self.free = None if method == "estimate" else plan_if_cheap(free_phase(layout, clamp))
        self.clamped = plan_if_cheap(clamped_phase(layout, clamp))

    @property
    def method(self) -> str:
        return "estimate" if self.free is None or self.clamped is None else "exact"

    def __call__(
        self,
        key: Array,
        machine: Machine,
        settings: ais.Settings,
        modes: Array | None = None,
        *,
        reverse: bool = True,
        originals: NamedArrays | None = None,
    ) -> Evaluation:
        """The clamped log sums less log Z, each exact if it has a plan and otherwise by AIS."""
        keys, clamp, layout = jax.random.split(key), self.clamp, machine.layout
        machine = precision.without_offset(machine)
        originals = {name: array for name, array in (originals or {}).items() if name != "offset"}
        if layout.continuous and self.method != "exact":
            # AIS runs on the float32 weights, so an exact sum beside it must use those too.
            originals = {}
        if self.clamped is None:
            rows = clamped_phase(layout, clamp)
            clamped = log_sums(keys[0], machine, rows, modes, settings)["forward"]
        else:
            clamped = _exact_estimate(self.clamped, machine, originals)
        if self.free is None:
            log_zs = log_sums(keys[1], machine, free_phase(layout, clamp), modes, settings, reverse)
        else:
            log_zs = {"exact": _exact_estimate(self.free, machine, originals)}
        largest_log_z = max(log_zs.values(), key=lambda estimate: estimate.value)
        value = clamped.value - float(np.mean(self.log_scales))
        values = {name: value - estimate.value for name, estimate in log_zs.items()}
        of_rows = clamped.of_rows - largest_log_z.of_rows - self.log_scales
        return Evaluation(
            min(values.values()),
            self.method,
            math.hypot(clamped.standard_error, largest_log_z.standard_error),
            float(of_rows.std(ddof=1) / math.sqrt(len(clamp))) if len(clamp) > 1 else None,
            values.get("forward"),
            values.get("reverse"),
            _ais_warnings(log_zs | {"clamped": clamped}) + self.caveats,
            of_rows,
        )


def _exact_estimate(plan: Sums, machine: Machine, originals: NamedArrays) -> ais.Estimate:
    """Exact log sums, as an estimate with no error."""
    fits = precision.fits_float32(machine)
    with nullcontext(machine) if fits else precision.in_float64(machine, originals) as machine:
        values = np.asarray(plan.log_sums(machine), np.float64)
    return ais.Estimate(float(values.mean()), 0.0, 0.0, 0, values)


def _ais_warnings(estimates: dict[str, ais.Estimate]) -> tuple[str, ...]:
    """Why the interval is wide, if it is."""
    messages = [
        f"the weights of the {name} AIS chains are degenerate (their logs spread by"
        f" {estimate.spread:.1f}): raise the effort"
        for name, estimate in estimates.items()
        if not estimate.spread <= MAX_SPREAD
    ]
    if "reverse" in estimates:
        forward, reverse = estimates["forward"], estimates["reverse"]
        disagreement = abs(forward.value - reverse.value)
        if disagreement > MAX_DISAGREEMENT:
            messages.append(
                f"forward and reverse AIS disagree by {disagreement:.2f} nats, so the interval is"
                " wide: raise the effort"
            )
    return tuple(messages)
