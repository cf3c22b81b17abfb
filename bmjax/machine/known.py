"""What a user knows of states or of data rows, checked against a machine's layout."""

from typing import NoReturn

import jax
import numpy as np
from jax import Array

from bmjax import checks
from bmjax.checks import Numbers
from bmjax.machine import Machine, scales
from bmjax.machine.clamps import Clamp, ClampArray, Known, to_clamp, values_and_mask
from bmjax.machine.layout import Layout
from bmjax.machine.naming import by_name


def as_clamp(layout: Layout, known: Known, name: str, *, soft: bool = False) -> ClampArray:
    """A standardised clamp from a user's states or rows. The caller checks its shape."""
    if layout.is_discrete:
        return to_clamp(known, name, soft=soft)
    values, mask = values_and_mask(known, name)
    if values.shape[-1:] not in ((layout.observed,), (layout.state_size,)):
        return ClampArray(values, mask)  # The caller will refuse this width.
    if not checks.traced(values, mask):  # This only checks the discrete units' values.
        to_clamp(Clamp(values, mask & ~layout.is_real[: values.shape[-1]]), name, soft=soft)
    values = values if isinstance(known, ClampArray) else scales.standardize(layout, values)
    values = checks.numpy_for(values, mask).where(mask, values, 0)
    return ClampArray(checks.finite(values, name), mask.copy())


def restore_data_units(layout: Layout, known: Known | None, rows: Array) -> Array:
    """Standardised `rows` in the data's units, with no rounding of the values that are `known`."""
    converted = scales.unstandardize(layout, rows)
    if known is None or isinstance(known, ClampArray) or not layout.has_scales:
        return converted
    values, mask = values_and_mask(known, "known")
    return checks.numpy_for(values, mask, rows).where(mask, values, converted)


def is_soft(layout: Layout, clamp: ClampArray) -> np.ndarray:
    """For each entry, whether it is a discrete unit's, and some row has it between 0 and 1."""
    discrete = ~layout.is_real[: clamp.shape[-1]]
    if not clamp.is_real or checks.traced(clamp.values):
        return discrete & clamp.is_real
    return discrete & np.any(np.atleast_2d(clamp.values) % 1, axis=0)


def state_clamp(layout: Layout, known: Known | None) -> ClampArray:
    """A checked clamp (state size,) or (chains, state size). None leaves every unit free."""
    size = layout.state_size
    clamp = ClampArray.unclamped(size) if known is None else as_clamp(layout, known, "known")
    if clamp.ndim not in (1, 2) or clamp.shape[-1] != size or 0 in clamp.shape:
        raise ValueError(
            f"known must have shape ({size},) or (chains, {size}) for this machine, got"
            f" {clamp.shape}"
        )
    _require_inputs(layout, clamp)
    return layout.conditional().consistent(clamp)


def known_by_name(machine: Machine, known: Known | None) -> Known | None:
    """`known` for whole states, from a DataFrame of data rows: the hidden units are free."""
    layout, rows = machine.layout, by_name(machine.encoding, known)
    if rows is known or np.shape(rows)[-1] != layout.observed:
        return rows
    clamp = clamped_phase(layout, as_clamp(layout, np.atleast_2d(rows), "known"))
    return clamp if np.ndim(rows) == 2 else clamp[0]


def row_clamp(layout: Layout, rows: Known, *, soft: bool = False) -> ClampArray:
    """A checked clamp (rows, observed) of data rows."""
    clamp = as_clamp(layout, rows, "data", soft=soft)
    if 0 in clamp.shape:
        raise ValueError("the data is empty")
    if clamp.ndim != 2:
        raise ValueError(f"data must have shape (rows, {layout.observed}), got {clamp.shape}")
    if clamp.shape[1] != layout.observed:
        raise ValueError(
            f"the data has {clamp.shape[1]} columns, but the machine has {layout.observed}"
        )
    if is_soft(layout, clamp).any():
        layout.require_pairs("a row with values between 0 and 1")
    _require_inputs(layout, clamp)
    return layout.conditional(layout.names("input", "visible")).consistent(clamp)


def data_clamp(layout: Layout, rows: Known) -> ClampArray:
    """`row_clamp` for rows to learn from or to score: binary units may have probabilities."""
    clamp, table = row_clamp(layout, rows, soft=True), layout.unit_table
    if (wrong := is_soft(layout, clamp) & ~table.binary[table.unit[: layout.observed]]).any():
        raise ValueError(f"data must be 0 or 1 in column {wrong.argmax()}, which is categorical")
    return clamp


def _require_inputs(layout: Layout, clamp: ClampArray) -> None:
    if checks.traced(clamp) or not (unknown := clamp.free[..., : layout.count("input")]).any():
        return
    row, unit = checks.first_index(np.atleast_2d(unknown))
    where = f" in row {row}" if clamp.ndim == 2 else ""
    raise ValueError(
        f"input {unit} is unknown{where} (counting from 0): an input-output machine needs all its"
        " inputs"
    )


def checked_states(layout: Layout, states: Numbers) -> Array:
    """Whole states (..., state size), standardised and in float32."""
    array = checks.numeric(states, "states")
    if array.shape[-1:] != (layout.state_size,):
        raise ValueError(f"states must have shape (..., {layout.state_size}), got {array.shape}")
    if not checks.traced(array):  # This only checks that each unit has one of its values.
        layout.conditional().consistent(as_clamp(layout, Clamp(array, True), "states"))
    return jax.device_put(scales.standardize(layout, array).astype(np.float32))


def without_derivative(layout: Layout, values: Array) -> Array:
    """`values`, in which terms beyond pairs allow no derivative: they are products only of bits."""
    return _refusing_identity(values) if layout.terms and checks.traced(values) else values


@jax.custom_jvp
def _refusing_identity(values: Array) -> Array:
    return values


@_refusing_identity.defjvp
def _refuse_derivative(primals: tuple, tangents: tuple) -> NoReturn:
    raise ValueError(
        "a derivative in the rows or states is for pairs alone, and this machine has further terms:"
        " energy_gaps gives what a flip changes"
    )


def clamped_phase(layout: Layout, rows: ClampArray) -> ClampArray:
    """A clamp of whole states, from data rows: the hidden units are free."""
    return rows.padded(layout.state_size)


def free_phase(layout: Layout, rows: ClampArray) -> ClampArray:
    """A clamp of whole states, from data rows: only the inputs stay clamped."""
    return rows[:, : layout.count("input")].padded(layout.state_size)
