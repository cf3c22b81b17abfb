"""The settings of learning, and the defaults that follow from the rows and the machine."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import jax
import numpy as np
import optax
from jax import Array

from bmjax import ais, estimators, kernels
from bmjax.estimators import Estimator, clusters
from bmjax.estimators.by_enumeration import free_sizes
from bmjax.estimators.statistics import has_wide_units
from bmjax.estimators.training_data import Data
from bmjax.exact.enumeration import TooLargeError, plan_for_counts
from bmjax.learning.natural_gradient import natural_gradient
from bmjax.learning.optimizer import Optimizer, Penalties, build_optimizer, needs_loss
from bmjax.learning.step import Learner
from bmjax.machine import Layout, Link, Machine
from bmjax.machine.ranges import Ranges, checked_range

STEPS, RATE, WEIGHT_DECAY = 10_000, 0.03, 0.008  # The defaults of a run.
# A step of the natural gradient goes much further, and costs more. Past this many weights it costs
# so much that there are only half as many.
NATURAL_STEPS, MAX_WEIGHTS_FOR_FULL_STEPS = 3000, 200_000
# On clustered data the weights' prior has the standard deviation 16 / (a visible unit's links),
# within these bounds. With many links, unchecked weights overfit, and freeze the chains.
PRIOR_SCALE, PRIOR_BOUNDS = 16.0, (0.15, 1.0)
MIN_ROWS_FOR_PRIOR = 200  # A shorter table counts as this long, so few patterns can be stored.
MAX_EXACT_TERMS = 2**21  # The exact estimator is chosen only if a step adds up no more terms.
MIN_UNITS_TO_FOLD = 16  # A smaller Potts model's weights fit in the cache as they are.


@dataclass(frozen=True)
class Settings:
    """The arguments of `fit` and the `learning` keys of a config. None leaves a choice open."""

    estimator: Estimator
    optimizer: Optimizer | None = None
    steps: int | None = None
    rate: float = RATE
    decay: str = "linear"
    full_rate_units: int | None = None
    l1: float = 0.0
    l1_reach: float | None = None
    l2: float = 0.0
    weight_prior: float | None = None
    weight_decay: float | None = None
    hidden_bias_decay: float = 0.0
    pseudocount: float = 0.0
    averaging: float = 0.0
    batch_size: int | None = 256
    centre: bool = True
    noise: tuple[float, float] = (0.0, 0.0)
    tolerance: float | None = None
    target_fit: float | None = None
    patience: int | None = None
    coupling_range: tuple[float, float] | None = None
    field_range: tuple[float, float] | None = None
    evaluation: ais.Settings = ais.Settings()  # noqa: RUF009

    def __post_init__(self) -> None:
        if not 0 <= self.averaging < 1:
            raise ValueError(f"averaging must be from 0 to below 1, got {self.averaging}")
        for name in ("rate", "l1", "l2", "weight_decay", "hidden_bias_decay", "pseudocount"):
            if not (value := getattr(self, name) or 0) >= 0:
                raise ValueError(f"{name} cannot be negative, got {value}")
        for name in ("l1_reach", "weight_prior", "full_rate_units"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise ValueError(f"{name} must be above 0, got {value}")
        if self.decay not in ("constant", "linear", "cosine"):
            raise ValueError(f"decay must be 'constant', 'linear' or 'cosine', got {self.decay!r}")
        if self.target_fit is not None and not 0 < self.target_fit <= 1:
            raise ValueError(f"target_fit must be from 0 to 1, got {self.target_fit}")

    @property
    def spin_ranges(self) -> Ranges | None:
        couplings = checked_range(self.coupling_range, "coupling_range")
        ranges = Ranges(couplings, checked_range(self.field_range, "field_range"))
        return None if ranges == Ranges() else ranges


def as_line_search(optimizer: Optimizer | None) -> optax.GradientTransformation | None:
    """The optimiser at a rate of 1 if it needs the loss, as L-BFGS does, and otherwise None."""
    transform = _at_unit_rate(optimizer) if callable(optimizer) else optimizer
    return transform if transform is not None and needs_loss(transform) else None


@cache
def _at_unit_rate(optimizer: Callable) -> optax.GradientTransformation:
    return optimizer(optax.constant_schedule(1.0))


def choose_estimator(estimator: Estimator, layout: Layout, data: Data) -> tuple[Estimator, Data]:
    """What `estimators.automatic` stands for on these rows, and the data with what that needs."""
    has_inputs = layout.count("input")
    if estimator.for_clusters is None:
        if estimator.probes and not has_inputs:
            data = replace(data, clusters=clusters.find_clusters(layout, data))
        return estimator, data
    if layout.continuous and _is_quick_to_enumerate(layout, data):
        return estimators.exact()._replace(is_audited=True), data
    if len(layout.widths) == 1 or not layout.coupling_names:
        return estimator, data
    mixture = clusters.find_clusters(layout, data)
    if not layout.continuous and clusters.barrier(layout, mixture) <= clusters.MAX_PLAIN_BARRIER:
        return estimator, data
    if has_inputs:  # No one mixture suits every input, so heat melts the clusters instead.
        return estimators.tempered(hottest=16)._replace(is_audited=True), data
    return estimator.for_clusters, replace(data, clusters=mixture)


def _is_quick_to_enumerate(layout: Layout, data: Data) -> bool:
    free_rows = data.batch_size if layout.count("input") else 1
    phases = (dict(data.most_free), data.batch_size), (free_sizes(layout), free_rows)
    with suppress(TooLargeError):
        terms = sum(plan_for_counts(layout, free).terms(layout) * rows for free, rows in phases)
        return terms <= MAX_EXACT_TERMS
    return False


def can_fold(machine: Machine) -> bool:
    """Whether this is a large Potts model of equally wide units, on a back end that folds them."""
    layout = machine.layout
    if (
        not len(layout.groups) == len(layout.coupling_names) == len(layout.links) == 1
        or machine.masks
        or machine.edges
    ):
        return False
    is_large = len(layout.widths) >= MIN_UNITS_TO_FOLD and has_wide_units(layout, layout.links[0])
    return is_large and len(set(layout.widths)) == 1 and kernels.choose_back_end().prefers_folded


def gains_by_folding(learner: Learner, machine: Machine, data: Data) -> bool:
    """Whether the machine can be folded, and all parts of the learner can take it so."""
    if not (can_fold(machine) and learner.estimator.takes_folded and data.held):
        return False
    # A user's optimiser may hold arrays in the shape of the full block, such as a mask.
    with suppress(TypeError, ValueError):
        folded = replace(learner, folds=True)
        state = jax.eval_shape(folded.init, jax.random.key(0), machine, data)
        jax.eval_shape(folded.apply_optimizer, state, data)
        return True
    return False


def with_defaults(settings: Settings, layout: Layout, row_weights: np.ndarray) -> Settings:
    """Fill in what is None. The optimiser is the natural gradient if there are probes, or Adam."""
    share = min(1, (settings.full_rate_units or np.inf) / len(layout.widths))
    # A step moves the energy by a sum over pairs, so the rate must fall faster than 1 / units.
    settings = replace(settings, rate=settings.rate * share**1.5, full_rate_units=None)
    defaults: dict[str, Any] = {"steps": STEPS, "weight_decay": 0.0}
    if settings.estimator.probes:
        is_large = _count_weights(layout, layout.links) > MAX_WEIGHTS_FOR_FULL_STEPS
        defaults["steps"] = NATURAL_STEPS // 2 if is_large else NATURAL_STEPS
    suits_natural_gradient = settings.estimator.probes and settings.centre and not layout.continuous
    # The natural gradient mixes the coordinates, so its steps cannot be clipped to ranges.
    if settings.optimizer is None and suits_natural_gradient and not settings.spin_ranges:
        defaults["optimizer"] = natural_gradient(settings.rate)
        if not (settings.l1 or settings.l2):
            defaults["weight_prior"] = _default_weight_prior(layout, row_weights)
    elif settings.optimizer is None:
        defaults |= {"optimizer": optax.adam, "weight_decay": WEIGHT_DECAY}
    unset = {name: value for name, value in defaults.items() if getattr(settings, name) is None}
    return replace(settings, **unset)


def _count_weights(layout: Layout, links: Iterable[Link]) -> int:
    return sum(layout.sizes[first] * layout.sizes[second] for first, second in links)


def _default_weight_prior(layout: Layout, row_weights: np.ndarray) -> float:
    visible_links = [link for link in layout.links if set(link) & set(layout.names("visible"))]
    links_per_unit = _count_weights(layout, visible_links) / layout.observed
    deviation = np.clip(PRIOR_SCALE / max(links_per_unit, 1), *PRIOR_BOUNDS)
    # Weights that are shares and not counts stand for more rows than they add up to.
    total = row_weights.sum()
    effective_rows = max(total, total**2 / np.sum(row_weights**2), MIN_ROWS_FOR_PRIOR)
    return float(deviation * (effective_rows / total) ** 0.5)


def penalties_for(settings: Settings, rows: float) -> Penalties:
    """The penalties per row, for data whose weights add up to `rows`."""
    prior = 1 / (rows * settings.weight_prior**2) if settings.weight_prior else 0.0
    return Penalties(
        settings.l1, settings.l1_reach, settings.l2 + prior, settings.pseudocount / rows
    )


def optimizer_for(
    settings: Settings, layout: Layout, penalties: Penalties, adjustable: bool
) -> optax.GradientTransformation:
    """The full chain of transforms. An `adjustable` one holds l1 and l2 in its state."""
    decays = settings.weight_decay, settings.hidden_bias_decay
    arguments = settings.optimizer, layout, settings.rate, settings.decay, *decays
    if adjustable:
        return _with_adjustable_penalties(arguments, penalties._replace(l1=0.0, l2=0.0))
    return build_optimizer(*arguments, penalties)


@cache
def _with_adjustable_penalties(arguments: tuple, fixed: Penalties) -> optax.GradientTransformation:
    def with_penalties(l1: Array, l2: Array) -> optax.GradientTransformation:
        uncached = build_optimizer.__wrapped__  # The penalties are traced, and have no hash.
        return uncached(*arguments, fixed._replace(l1=l1, l2=l2))

    return optax.inject_hyperparams(with_penalties)(l1=0.0, l2=0.0)


def moves_biases(settings: Settings, machine: Machine) -> bool:
    """Whether the visible biases are free to change. A user's optimiser may hold them."""
    optimizer = settings.optimizer
    if settings.field_range is not None:  # A bias may have no room to move.
        return False
    if optimizer is None or callable(optimizer):
        return settings.rate > 0
    ones = optax.tree.ones_like(machine.params)
    change = optimizer.update(ones, optimizer.init(machine.params), machine.params)[0]
    if not any(map(np.any, jax.tree.leaves(change))):  # Its schedule may start at a rate of 0.
        return True
    return all(np.any(change.biases[name]) for name in machine.layout.names("visible"))
