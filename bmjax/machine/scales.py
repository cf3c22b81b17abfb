"""Between the data's own units and the standard ones, (x - location) / scale, used inside.

A `ClampArray` is in standard units, and so is all that a machine `without` its scales takes and
gives. A public call converts on the way in and on the way out.
"""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from bmjax import checks
from bmjax.machine import Layout, Machine


def are_set(layout: Layout) -> bool:
    return any(group.scale for group in layout.groups)


def of(layout: Layout, width: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The locations and the scales of the first `width` entries of a state."""
    locations = np.concatenate([g.location or np.zeros(g.size) for g in layout.groups])
    scales = np.concatenate([g.scale or np.ones(g.size) for g in layout.groups])
    return locations[:width], scales[:width]


def without(layout: Layout) -> Layout:
    if not are_set(layout):
        return layout
    return replace(layout, groups=tuple(replace(g, location=(), scale=()) for g in layout.groups))


def inward(layout: Layout, values: Any) -> Any:
    """Of states or rows. It is done in float64, unless they are traced."""
    if not are_set(layout):
        return values
    locations, scales = of(layout, values.shape[-1])
    return (values - locations) / scales


def outward(layout: Layout, values: Any, dtype: type = np.float32) -> Any:
    """The inverse of `inward`. None stays None, and float64 stays on the host."""
    if values is None or not are_set(layout):
        return values
    locations, scales = of(layout, values.shape[-1])
    values = (checks.numpy_for(values).asarray(values) * scales + locations).astype(dtype)
    return jax.device_put(values) if dtype == np.float32 else values


def log_volume(layout: Layout, mask: Any) -> Any:
    """What integrating over the entries in `mask` in the data's units adds to a log."""
    if not are_set(layout):
        return 0.0
    return (mask * np.log(of(layout, mask.shape[-1])[1]).astype(np.float32)).sum(axis=-1)


def taken_from(machine: Machine, values: np.ndarray, mask: np.ndarray) -> Machine:
    """Untrained Gaussian groups with no scale get the means and the deviations of these rows."""
    layout, (weights, biases) = machine.layout, machine.params
    if values.shape[1:] != (layout.observed,) or not np.isfinite(values[mask]).all():
        return machine  # such rows are refused later
    untrained = all(
        np.all(weights[own] == 1) and not np.any(biases[name])
        for name, own in layout.precisions.items()
    ) and (layout.gaussian or not any(map(np.any, biases.values())))
    return replace(machine, layout=fitted(layout, values, mask)) if untrained else machine


def fitted(layout: Layout, values: np.ndarray, mask: np.ndarray) -> Layout:
    groups = list(layout.groups)
    for k, (group, part) in enumerate(zip(groups, layout.slices.values(), strict=True)):
        if group.kind == "gaussian" and not group.scale:
            own: Any = np.ma.array(values[:, part], float, mask=~mask[:, part])
            varies = (own.max(axis=0) > own.min(axis=0)).filled(False)
            spread: Any = np.where(varies, own.std(axis=0).filled(1), 1)
            groups[k] = replace(group, location=own.mean(axis=0).filled(0), scale=spread)
    return replace(layout, groups=tuple(groups))
