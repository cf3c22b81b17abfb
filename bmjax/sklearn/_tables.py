"""What the estimators that take whole tables share: checking X, and the types of its columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from bmjax.tables import matching
from bmjax.tables.encoding import frames


def validate_table(estimator: Any, X: Any, reset: bool) -> Any:
    """X as a DataFrame of pandas or as an array, whose cells keep their types."""
    if hasattr(X, "iloc") and X.ndim == 2 and X.size:
        return validate_data(estimator, X, reset=reset, skip_check_array=True)
    if frames.is_polars(X) and X.height and not all(dtype.is_float() for dtype in X.dtypes):
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        return np.array([series.to_list() for series in X], object).T
    has_text = isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U"
    X = np.array(X, object) if has_text else X  # NumPy would turn a NaN into the word "nan".
    options = {"dtype": None, "ensure_all_finite": "allow-nan"}
    table = validate_data(estimator, X, reset=reset, **options)
    return table.astype(object) if table.dtype.kind in "US" else table


def requested_types(names: Sequence[str], types: Mapping[str | int, str] | None) -> dict[int, str]:
    """The `types` of an estimator, by the position of their column."""
    for name in types or ():
        if not isinstance(name, str) and name not in range(len(names)):
            raise ValueError(f"types names position {name}, but X has {len(names)} columns")
    # Positions count from 0 here, and from 1 in the names that `column_choices` takes.
    by_name = {
        name if isinstance(name, str) else str(name + 1): kind
        for name, kind in (types or {}).items()
    }
    return matching.column_choices(names, by_name)


def declared_types(X: Any, columns: Sequence[Any]) -> dict[int, str]:
    """What the dtypes say of the columns' kinds. `columns` are those of the validated X."""
    typed = frames.columns(X) if frames.is_polars(X) else columns
    return {k: choice for k, column in enumerate(typed) if (choice := frames.choice(column))}
