"""The columns of DataFrames and arrays as `Words`. Neither pandas nor polars is imported."""

from typing import Any

import numpy as np

from bmjax.tables.cells import numerals
from bmjax.tables.cells.words import Words
from bmjax.tables.encoding import kinds


def is_polars(table: Any) -> bool:
    return type(table).__module__.startswith("polars.") and hasattr(table, "height")


def columns(table: Any) -> list[Any]:
    if isinstance(table, np.ndarray):
        return list(table.T)
    return table.get_columns() if is_polars(table) else [column for _, column in table.items()]


def choice(column: Any) -> str | None:
    """What its dtype says of a column's kind."""
    dtype = column.dtype
    if hasattr(dtype, "base_type"):  # of polars
        if dtype.base_type().__name__ in ("Categorical", "Enum"):
            return kinds.NOMINAL
        return kinds.NUMERIC if dtype.is_numeric() else "keep" if dtype.is_temporal() else None
    if dtype.name == "category":
        return kinds.NOMINAL
    return kinds.NUMERIC if dtype.kind in "iuf" else "keep" if dtype.kind in "Mm" else None


def words(column: Any, decimal: str | None = None) -> Words:
    """NaN, None and blank text are unknown, but a declared category is a value even if blank.

    Text has the decimal mark that its numbers prove, or else `decimal`, or else a point.
    """
    is_nominal, is_series = choice(column) == kinds.NOMINAL, not isinstance(column, np.ndarray)
    kind = getattr(column.dtype, "kind", "O")
    if kind in "iu" and is_series:
        return Words.of_numbers(column.to_numpy(f"{kind}8", na_value=0), column.notna().to_numpy())
    if kind in "iuf":
        numbers = column.to_numpy(float, na_value=np.nan) if is_series else column
        if np.isinf(numbers).any():
            raise ValueError("the table contains infinity: only NaN marks an unknown cell")
        return Words.of_numbers(numbers)
    typed = (None if is_missing(cell) else str(cell) for cell in column)
    cells = Words.of(typed, strip=not is_nominal, blank=is_nominal)
    return cells._replace(decimal=numerals.likely_decimal_mark(cells.words) or decimal or ".")


def is_missing(cell: Any) -> bool:
    return cell is None or type(cell).__name__ == "NAType" or cell != cell
