"""What is known about a state.

Users give NaN for a free unit, or a `Clamp`. Inside the library both become *cells*: one int8 for
each unit, which is its clamped value or `FREE`. Data rows are held the same way.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax import checks
from bmjax.checks import Numbers
from bmjax.machine.categories import FREE as FREE
from bmjax.machine.categories import slots
from bmjax.machine.layout import Layout


class Clamp(NamedTuple):
    """Units are held at `values` where `mask` is true. Elsewhere `values` is ignored."""

    values: Numbers
    mask: Numbers


Known = Numbers | Clamp


def to_cells(known: Known, name: str) -> Any:
    """Cells from values with NaN, a masked array or a `Clamp`. NumPy, unless traced."""
    if isinstance(known, np.ma.MaskedArray):
        known = Clamp(known.data, ~np.ma.getmaskarray(known))
    if isinstance(known, Clamp):
        values, mask = checks.numeric(known.values, name), checks.numeric(known.mask, "mask") != 0
    else:
        values = checks.numeric(known, name)
        mask = values == values
    xp = jnp if checks.traced(values, mask) else np
    try:
        values, mask = xp.broadcast_arrays(values, mask)
    except ValueError:
        raise ValueError(f"{name} has shape {values.shape}, but its mask {mask.shape}") from None
    if xp is np:
        _check_binary(np.atleast_1d(values), np.atleast_1d(mask), name)
    return xp.where(mask, (values == 1).astype(np.int8), np.int8(FREE))


def _check_binary(values: np.ndarray, mask: np.ndarray, name: str) -> None:
    wrong = mask & (values != 0) & (values != 1)
    if wrong.any():
        place = [int(i) for i in np.unravel_index(wrong.argmax(), wrong.shape)]
        value = float(values[tuple(place)])
        hint = "; convert ±1 spins with bmjax.from_spins" if value == -1 else ""
        raise ValueError(f"{name} must be 0 or 1, but entry {place} is {value:g}{hint}")


def unit_cells(layout: Layout, known: Known | None) -> Any:
    """Cells (units,) or (chains, units). No `known` leaves every unit free."""
    cells = np.full(layout.units, FREE, np.int8) if known is None else to_cells(known, "known")
    if cells.ndim not in (1, 2) or cells.shape[-1] != layout.units or not cells.size:
        raise ValueError(
            f"known must have shape ({layout.units},) or (chains, {layout.units}) for this"
            f" machine, got {cells.shape}"
        )
    return _consistent(layout, cells)


def row_cells(layout: Layout, rows: Known) -> Any:
    """Cells (rows, observed) from data."""
    return checked_rows(layout, to_cells(rows, "data"))


def checked_rows(layout: Layout, cells: Any) -> Any:
    if not cells.size:
        raise ValueError("the data is empty")
    if cells.ndim != 2:
        raise ValueError(f"data must have shape (rows, {layout.observed}), got {cells.shape}")
    if cells.shape[1] != layout.observed:
        raise ValueError(
            f"the data has {cells.shape[1]} columns, but the machine has {layout.observed}"
        )
    return _consistent(layout, cells)


def _consistent(layout: Layout, cells: Any) -> Any:
    """A categorical unit with a 1 has zeros elsewhere. Zeros alone rule those values out."""
    if max(layout.widths) > 1:
        table, width = slots(layout.widths), cells.shape[-1]
        xp, unit = jnp if checks.traced(cells) else np, table.unit[:width]
        own = cells[..., table.places[: unit[-1] + 1]]
        ones, left = (
            (x & table.real[: unit[-1] + 1]).sum(-1)[..., unit] for x in (own == 1, own != 0)
        )
        if xp is np:
            for place in np.argwhere((ones > 1) | ((left == 0) & ~table.binary[unit]))[:1]:
                raise ValueError(
                    f"the categorical unit at entry {place.tolist()} must have exactly one 1, or"
                    " else an unknown place"
                )
        cells = xp.where(ones > 0, (cells == 1).astype(np.int8), cells)
    _require_inputs(layout, cells)
    return cells


def _require_inputs(layout: Layout, cells: Any) -> None:
    if checks.traced(cells):
        return
    for row, unit in np.argwhere(
        cells.reshape(-1, cells.shape[-1])[:, : layout.count("input")] == FREE
    )[:1]:
        where = f" in row {row}" if cells.ndim == 2 else ""
        raise ValueError(
            f"input {unit} is unknown{where} (counting from 0): an input-output machine needs"
            " all its inputs"
        )


def checked_states(layout: Layout, states: Numbers) -> Array:
    """Whole states (..., units), in float32."""
    array = checks.numeric(states, "states")
    if array.shape[-1:] != (layout.units,):
        raise ValueError(f"states must have shape (..., {layout.units}), got {array.shape}")
    if not checks.traced(array):
        _check_binary(array, np.ones(array.shape, bool), "states")
        _consistent(layout, array)
    return jnp.asarray(array, jnp.float32)


def clamped_phase(layout: Layout, rows: Any) -> Any:
    """Cells for every unit, from data rows: the hidden units are free."""
    return _padded(rows, layout.units)


def free_phase(layout: Layout, rows: Any) -> Any:
    """Cells for every unit, from data rows: only the inputs stay clamped."""
    return _padded(rows[:, : layout.count("input")], layout.units)


def _padded(rows: Any, width: int) -> Any:
    xp = np if isinstance(rows, np.ndarray) else jnp
    return xp.pad(rows, ((0, 0), (0, width - rows.shape[1])), constant_values=FREE)


def imposed(cells: Array, states: Array) -> Array:
    """`states`, with the clamped units set to their values."""
    return jnp.where(cells == FREE, states, cells).astype(jnp.float32)


def distinct(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, and for each row of `cells` its number among them."""
    whole_rows = np.ascontiguousarray(cells).view(np.dtype((np.void, cells.shape[1])))
    _, first, inverse = np.unique(whole_rows[:, 0], return_index=True, return_inverse=True)
    return cells[first], inverse
