"""Between the data's own units and the standard ones, (x - location) / scale, used inside.

A `ClampArray` is in standard units, and so is all that a machine without metadata takes and
gives. A public call converts on the way in and on the way out.
"""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from bmjax import checks
from bmjax.machine import Layout, Params

# Float32 has steps of 2⁻²³ of a number. Past this many scales from 0 they top 1% of a scale.
MAX_TRACED_LOCATION = 0.01 * 2**23
# Learning can move a mean by this many scales, and change a deviation by this factor. Rows that
# differ by more get new scales. Another batch or cluster of the same data seldom differs so much.
MAX_SHIFT, MAX_STRETCH = 4.0, 10.0


def locations_and_scales(layout: Layout, width: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The locations and the scales of the first `width` entries of a state."""
    locations = np.concatenate([g.location or np.zeros(g.size) for g in layout.groups])
    scales = np.concatenate([g.scale or np.ones(g.size) for g in layout.groups])
    return locations[:width], scales[:width]


def standardize(layout: Layout, values: Any) -> Any:
    """Standardise states or rows. It is done in float64, unless they are traced."""
    if not layout.has_scales:
        return values
    locations, scales = _checked_scales(layout, values)
    return (checks.numpy_for(values).asarray(values) - locations) / scales


def unstandardize(layout: Layout, values: Any) -> Any:
    """The inverse of `standardize`, in float64 unless `values` are traced. None stays None."""
    if values is None or not layout.has_scales:
        return values
    locations, scales = _checked_scales(layout, values)
    return checks.numpy_for(values).asarray(values, float) * scales + locations


def _checked_scales(layout: Layout, values: Any) -> tuple[np.ndarray, np.ndarray]:
    """The locations and the scales, unless `values` are traced in a type too narrow for them."""
    locations, scales = locations_and_scales(layout, values.shape[-1])
    is_too_far = abs(locations) > MAX_TRACED_LOCATION * scales
    if is_too_far.any() and checks.traced(values) and not jax.enable_x64.value:
        unit = is_too_far.argmax()
        raise ValueError(
            f"unit {unit} lies at {locations[unit]:g} ± {scales[unit]:g}, which float32 cannot hold"
            " under jit, vmap, grad or observe: subtract its offset from the data, or set"
            " JAX_ENABLE_X64=1"
        )
    return locations, scales


def log_volume(layout: Layout, mask: Any) -> Any:
    """The log Jacobian, Σ log scale, of the entries in `mask`. Inputs have no density to scale."""
    if not layout.has_scales:
        return 0.0
    log_scales = np.log(locations_and_scales(layout)[1]) * layout.within(layout.continuous)
    return (mask * log_scales[: mask.shape[-1]].astype(np.float32)).sum(axis=-1)


def for_learning(layout: Layout, params: Params, values: np.ndarray, mask: np.ndarray) -> Layout:
    """`layout` with the scales in which to learn these rows.

    An untrained machine takes them from the rows, where it has none. A trained one keeps its
    scales, except for units that are far from their columns.
    """
    weights, biases = params
    if values.shape[1:] != (layout.observed,) or not np.isfinite(values[mask]).all():
        return layout  # Such rows are refused later.
    is_untrained = all(
        np.all(weights[precisions] == 1) and not np.any(biases[name])
        for name, precisions in layout.self_weights.items()
    ) and (layout.continuous or not any(map(np.any, biases.values())))
    return (with_data_scales if is_untrained else with_updated_scales)(layout, values, mask)


def with_data_scales(layout: Layout, values: np.ndarray, mask: np.ndarray) -> Layout:
    """Gaussian groups with no scale get the means and the deviations of these rows."""
    groups = list(layout.groups)
    for index, (group, part) in enumerate(zip(groups, layout.slices.values(), strict=True)):
        if group.kind == "gaussian" and not group.scale:
            means, deviations = _column_moments(values[:, part], mask[:, part])
            groups[index] = replace(group, location=means.filled(0), scale=deviations.filled(1))
    return replace(layout, groups=tuple(groups))


def with_updated_scales(layout: Layout, values: np.ndarray, mask: np.ndarray) -> Layout:
    """Gaussian units that are far from their columns get those columns' means and deviations.

    The parameters are in standard units, so this moves what a machine has learned onto the rows.
    """
    groups, (locations, scales) = list(layout.groups), locations_and_scales(layout)
    for index, (group, part) in enumerate(zip(groups, layout.slices.values(), strict=True)):
        if group.kind == "gaussian":
            location, scale = locations[part], scales[part]
            means, deviations = _column_moments(values[:, part], mask[:, part])
            means, deviations = means.filled(location), deviations.filled(scale)
            is_far = abs(means - location) > MAX_SHIFT * scale
            is_far |= np.maximum(deviations / scale, scale / deviations) > MAX_STRETCH
            if is_far.any():
                location, scale = np.where(is_far, (means, deviations), (location, scale))
                groups[index] = replace(group, location=location, scale=scale)
    return replace(layout, groups=tuple(groups))


def _column_moments(values: np.ndarray, mask: np.ndarray) -> tuple[Any, Any]:
    """The columns' means and deviations, masked where no values are known or none differ."""
    columns: Any = np.ma.array(values, float, mask=~mask)
    varies = (columns.max(axis=0) > columns.min(axis=0)).filled(False)
    return columns.mean(axis=0), np.ma.masked_where(~varies, columns.std(axis=0))
