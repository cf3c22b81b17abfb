"""The `schedule` group. A component takes a `Span`, which stands in for the keys left null."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from bmjax import estimators, schedules

from ..config import build


@dataclass(frozen=True)
class Span:
    """The temperatures and the length that a schedule takes where its own keys are null."""

    start: float
    stop: float
    cycles: int


LEARNING_SPAN = Span(4.0, 1.0, 20)  # Learning anneals twice in every step, so this is short.


def geometric(
    span: Span, start: PositiveFloat | None, stop: PositiveFloat | None, cycles: PositiveInt | None
) -> np.ndarray:
    return schedules.geometric(start or span.start, stop or span.stop, cycles or span.cycles)


def linear(
    span: Span,
    start: PositiveFloat | None,
    stop: NonNegativeFloat | None,
    cycles: PositiveInt | None,
) -> np.ndarray:
    stop = span.stop if stop is None else stop
    return schedules.linear(start or span.start, stop, cycles or span.cycles)


def logarithmic(span: Span, scale: PositiveFloat | None, cycles: PositiveInt | None) -> np.ndarray:
    return schedules.logarithmic(scale or span.start * math.log(2), cycles or span.cycles)


def constant(
    span: Span, temperature: NonNegativeFloat | None, cycles: PositiveInt | None
) -> np.ndarray:
    temperature = span.stop if temperature is None else temperature
    return schedules.constant(temperature, cycles or span.cycles)


def table(span: Span, stages: list[tuple[NonNegativeFloat, PositiveInt]]) -> np.ndarray:
    return schedules.table(stages)


def annealed(
    schedule: dict[str, Any], repeats: int, count_cycles: int, order: str, until_equilibrium: bool
) -> estimators.Estimator:
    """The classic estimator, with its temperatures from a schedule's keys."""
    return estimators.annealed(
        build("schedule", schedule, LEARNING_SPAN),
        repeats=repeats,
        count_cycles=count_cycles,
        order=order,
        until_equilibrium=until_equilibrium,
    )
