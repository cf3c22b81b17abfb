"""Checks on arguments. Traced values are checked for shape only: their numbers are not known."""

from numbers import Integral
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

Numbers = ArrayLike | jax.Array


def traced(*values: object) -> bool:
    """Whether any leaf of `values` is a tracer of `jit`, `vmap` or `grad`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def staged(*values: object) -> bool:
    """Whether computing with `values` is traced. Within `jit` it is, even if they are not."""
    return traced(values, jax.device_put(0))  # Within `jit` even a constant becomes a tracer.


def numpy_for(*values: object) -> Any:
    """NumPy, which compiles nothing, unless some of `values` are traced."""
    return jax.numpy if traced(values) else np


def require_concrete(**arguments: object) -> None:
    for name, value in arguments.items():
        if traced(value):
            raise ValueError(f"{name} must be concrete: it cannot be traced by jit, vmap or grad")


def require_eager(function: str, **arguments: object) -> None:
    """Refuse to trace a function whose control flow depends on the numbers that it computes."""
    require_concrete(**{f"the {name} of {function}": value for name, value in arguments.items()})
    if staged():
        raise ValueError(f"{function} needs concrete results as it goes: call it outside jit")


def first_index(wrong: np.ndarray) -> list[int]:
    """The index of the first true entry."""
    return [int(i) for i in np.unravel_index(wrong.argmax(), wrong.shape)]


def numeric(values: Numbers, name: str) -> Any:
    """`values` as a NumPy array of real numbers in their own type, or as the tracer they are."""
    if isinstance(values, jax.core.Tracer):
        return values
    try:
        array = np.asarray(values)
        if array.dtype.kind == "c":
            raise TypeError("they are complex")
        return array if array.dtype.kind in "biuf" else array.astype(np.float64)
    except jax.errors.TracerArrayConversionError:
        return jax.numpy.asarray(values)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of real numbers: {error}") from None


def finite(values: Numbers, name: str) -> Any:
    """`values` in float32, none of them NaN or infinite."""
    with np.errstate(over="ignore"):
        array = numeric(values, name).astype(np.float32)
    if not traced(array) and not np.isfinite(array).all():
        index = first_index(wrong := ~np.isfinite(np.atleast_1d(array)))
        value = np.atleast_1d(array)[wrong][0]
        raise ValueError(f"{name} must be finite in float32, but entry {index} is {value}")
    return array


def precise(values: Numbers, name: str) -> Any:
    """`values` in float64, or in float32 if they are traced. They must be finite in float32."""
    array = numeric(values, name)
    in_float32 = finite(array, name)
    return in_float32 if traced(array) else array.astype(np.float64, copy=False)


def temperatures(values: Numbers, *, allow_zero: bool = True) -> Any:
    array = finite(values, "temperatures")
    if not traced(array) and array.size:
        if array.min() < 0:
            raise ValueError(f"a temperature cannot be negative, got {array.min():g}")
        if array.min() == 0 and not allow_zero:
            raise ValueError("this needs a temperature above 0")
    return array


def temperature(value: Numbers, *, allow_zero: bool = False) -> Any:
    array = temperatures(value, allow_zero=allow_zero)
    if array.ndim:
        raise ValueError(f"temperature must be one number, got shape {array.shape}")
    return array


def schedule(values: Numbers) -> Any:
    array = temperatures(values)
    if array.ndim != 1 or not array.size:
        raise ValueError(f"temperatures must be a non-empty list, got shape {array.shape}")
    return array


def count(value: object, name: str, least: int = 1) -> int:
    require_concrete(**{name: value})
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, at least {least}; got {value!r}")
    return int(value)


def row_weights(weights: Numbers | None, rows: int) -> np.ndarray:
    """Each row's probability under the data's distribution P⁺."""
    if weights is None:
        return np.full(rows, 1 / rows)
    array = precise(weights, "row weights")
    if array.shape != (rows,):
        raise ValueError(f"row weights must have shape ({rows},), got {array.shape}")
    if not traced(array) and (array.min() < 0 or array.sum() == 0):
        raise ValueError("row weights cannot be negative or all zero")
    return array / array.sum()
