"""The configuration's keys and their types. Hydra alone would let `+typo=1` pass."""

import difflib
import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    validate_call,
)

# `_target_` names a function, and the other keys are its arguments.
Component = dict[str, Any]
Probability = Annotated[float, Field(ge=0, le=1)]
COURSE_SNAPSHOTS = 20


class ConfigKeyError(ValueError):
    """A key is unknown, is missing, or has a value of the wrong kind."""


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )


class Learning(Section):
    steps: Annotated[int, Field(ge=0, lt=2**31)] | None
    estimator: Component
    optimizer: str | None
    optimizer_options: dict[str, Any]
    rate: NonNegativeFloat
    decay: Literal["constant", "linear", "cosine"]
    weight_decay: NonNegativeFloat | None
    hidden_bias_decay: NonNegativeFloat
    averaging: Annotated[float, Field(ge=0, lt=1)]
    l1: NonNegativeFloat
    l1_reach: PositiveFloat | None
    pseudocount: NonNegativeFloat
    l2: NonNegativeFloat
    batch_size: PositiveInt | None
    centre: bool
    start: Literal["matched", "built", "zero"]
    noise: tuple[Probability, Probability]
    tolerance: NonNegativeFloat | None
    patience: PositiveInt | None
    watch_mixing: bool
    weight_prior: PositiveFloat | None = None
    steps_per_unit: PositiveInt | None = None
    field_prior: PositiveFloat | None = None
    full_rate_units: PositiveInt | None = None
    target_fit: Annotated[float, Field(gt=0, le=1)] | None = None
    coupling_range: tuple[float, float] | None = None
    field_range: tuple[float, float] | None = None


class Contacts(Section):
    steps: NonNegativeInt
    chains: PositiveInt
    cycles: PositiveInt
    weight_prior: PositiveFloat
    pseudocount: Annotated[float, Field(gt=0, lt=1)] | None = None
    smoothing: NonNegativeFloat = 0.0


class Evaluation(Section):
    chains: Annotated[int, Field(ge=8)]
    steps: PositiveInt | None
    effort: PositiveFloat


class Search(Section):
    axes: dict[str, Annotated[list[dict[str, Any]], Field(min_length=1)]]
    trials: PositiveInt
    share: Probability
    work: PositiveFloat


class Tracking(Section):
    mode: Literal["auto", "offline", "disabled"]
    project: str
    entity: str | None
    every: PositiveInt | None
    figures: bool
    upload_rows: bool = False
    snapshots: NonNegativeInt | list[NonNegativeInt] | None = None
    course: bool = False
    samples: NonNegativeInt | None = None

    @property
    def kept_snapshots(self) -> int | list[int] | None:
        """The course of learning is measured from snapshots, so by default it asks for some."""
        return COURSE_SNAPSHOTS if self.course and not self.snapshots else self.snapshots


class Config(Section):
    seed: Annotated[NonNegativeInt, Field(lt=2**32)]
    replicas: PositiveInt
    checkpoint_seconds: PositiveFloat
    architecture: Component
    dataset: Component
    schedule: Component
    learning: Learning
    tracking: Tracking
    measures: dict[str, Component]
    study: Component | None
    search: Search | None
    evaluation: Evaluation
    init: str | None = None
    contacts: Contacts | None = None
    pretraining: Learning | None = None


def parse_config(values: Any) -> Config:
    with _explain_validation_errors():
        return Config.model_validate(values)


def escape_interpolations(value: Any) -> Any:
    """Spell each `${` in a config's strings so that OmegaConf reads it as plain text."""
    return _substitute(value, r"(\\*)\$\{", r"\1\1\\${")


def unescape_interpolations(value: Any) -> Any:
    return _substitute(value, r"(\\*)\1\\\$\{", r"\1${")


def _substitute(value: Any, pattern: str, replacement: str) -> Any:
    if isinstance(value, dict):
        return {key: _substitute(item, pattern, replacement) for key, item in value.items()}
    if isinstance(value, list):
        return [_substitute(item, pattern, replacement) for item in value]
    return re.sub(pattern, replacement, value) if isinstance(value, str) else value


def build(path: str, component: Component, *arguments: object) -> Any:
    """Call the component at the config key `path` with `arguments`, and then its own keys."""
    options = dict(component)
    if "_target_" not in options:
        raise ConfigKeyError(f"config key '{path}._target_' is missing")
    function = import_function(f"{path}._target_", str(options.pop("_target_")))
    rules = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)
    checked_function = validate_call(config=rules)(function)
    known_keys = list(inspect.signature(function).parameters)[len(arguments) :]
    with _explain_validation_errors(path, known_keys):
        return checked_function(*arguments, **options)


def import_function(path: str, name: str) -> Callable[..., Any]:
    """The function that the config key `path` names."""
    try:
        function: Callable[..., Any] = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigKeyError(f"config key '{path}': cannot import {name}: {error}") from error
    if not callable(function):
        raise ConfigKeyError(f"config key '{path}': {name} is not a function")
    return function


@contextmanager
def _explain_validation_errors(path: str = "", known_keys: Iterable[str] = ()) -> Iterator[None]:
    """Turn Pydantic's first complaint into one line that names the config key."""
    try:
        yield
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(filter(None, [path, *map(str, fault["loc"])]))
        if fault["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            close_matches = difflib.get_close_matches(str(fault["loc"][-1]), list(known_keys), n=1)
            hint = f"; did you mean '{close_matches[0]}'?" if close_matches else ""
            raise ConfigKeyError(f"unknown config key '{key}'{hint}") from error
        if fault["type"].startswith("missing"):
            raise ConfigKeyError(f"config key '{key}' is missing") from error
        raise ConfigKeyError(f"config key '{key}' is {fault['input']!r}: {fault['msg']}") from error
