"""Matching a DataFrame's columns to a machine's, by name."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from bmjax import checks
from bmjax.machine.clamps import Clamp


class TableEncoding(Protocol):
    """All that the library asks of a machine's `encoding`. It is immutable, and equal by value."""

    @property
    def names(self) -> Sequence[str] | None:
        """The names of the table's columns, if it had a header."""

    @property
    def modelled(self) -> Sequence[int]:
        """The positions of the columns that the machine needs."""

    @property
    def width(self) -> int:
        """How many columns the table has."""

    def encode(self, columns: Mapping[int, Any], for_likelihood: bool) -> np.ndarray:
        """Data rows with NaN, from a DataFrame's columns by those positions.

        A value that is new to the model becomes NaN, or is an error if `for_likelihood`.
        """


@dataclass(frozen=True)
class Names:
    """The encoding of a table with one column for each entry of a row: 0 to 1, unless `real`."""

    names: tuple[str, ...]
    real: bool = False

    @property
    def modelled(self) -> range:
        return range(self.width)

    @property
    def width(self) -> int:
        return len(self.names)

    def encode(self, columns: Mapping[int, Any], for_likelihood: bool) -> np.ndarray:
        rows = np.empty((len(columns[0]), self.width), float if self.real else np.float32)
        for number, column in columns.items():
            name = f"column {self.names[number]!r}"
            if _is_pandas(column) and column.hasnans:  # NumPy cannot convert pandas.NA.
                column = column.astype(object).where(column.notna())
            values = checks.numeric(column, name)
            if not self.real and (outside := (values < 0) | (values > 1)).any():
                hint = "; convert ±1 spins with bmjax.from_spins" if -1 in values else ""
                raise ValueError(f"{name} must be 0 or 1, but has {values[outside][0]:g}{hint}")
            rows[:, number] = values
        return rows


def is_frame(table: Any) -> bool:
    """Whether it is a DataFrame of pandas or of polars."""
    return hasattr(table, "columns") and hasattr(table, "dtypes")


def names_of(rows: Any, real: bool = False, nodes: Sequence[Any] | None = None) -> Names | None:
    """A DataFrame's names, unless they are the numbers that it gets by default.

    If they are the labels of a graph's first `nodes`, they take those nodes' order.
    """
    rows = rows.values if isinstance(rows, Clamp) else rows
    if not is_frame(rows) or _is_numbered(rows):
        return None
    labels = _labels(rows)
    node_labels = tuple(map(str, (nodes or ())[: len(labels)]))
    return Names(node_labels if sorted(node_labels) == sorted(labels) else labels, real)


def by_name(encoding: TableEncoding | None, rows: Any, for_likelihood: bool = False) -> Any:
    """A DataFrame, or one row of it, as an array in the machine's order. Others pass through."""
    if encoding is None:
        return rows
    if isinstance(rows, Clamp) and (is_frame(rows.values) or _is_pandas(rows.values)):
        rows = _with_nan(*rows)
    if _is_pandas(rows) and rows.ndim == 1:
        return np.asarray(by_name(encoding, rows.to_frame().T, for_likelihood))[0]
    if not is_frame(rows) or (matches := _positions(encoding, rows)) is None:
        return rows
    columns = {
        column: rows.iloc[:, index] if _is_pandas(rows) else rows.to_series(index)
        for column, index in matches.items()
    }
    return encoding.encode(columns, for_likelihood)


def _with_nan(frame: Any, mask: Any) -> Any:
    """The DataFrame with NaN wherever `mask` is false."""
    if not _is_pandas(frame):
        return type(frame)(np.where(mask, frame, np.nan), frame.columns, orient="row")
    return frame.where((mask if _is_pandas(mask) else np.broadcast_to(mask, frame.shape)) != 0)


def _positions(encoding: TableEncoding, frame: Any) -> dict[int, int] | None:
    """For each modelled column, its index in `frame`. None if neither names nor width match."""
    labels, names, modelled = _labels(frame), encoding.names, encoding.modelled
    matches = positions(names or (), labels)
    absent = [names[column] for column in modelled if column not in matches] if names else []
    if not names or (absent and _is_numbered(frame)):
        if len(labels) == encoding.width:
            return {column: column for column in modelled}
        if len(labels) == len(modelled):
            return {column: index for index, column in enumerate(modelled)}
        return None
    if absent:
        raise ValueError(f"the DataFrame lacks {quote_words(absent, 5)}, which the machine has")
    matched = set(matches.values())
    if extra := [label for index, label in enumerate(labels) if index not in matched]:
        warnings.warn(f"left out {quote_words(extra, 5)}, which the machine lacks", stacklevel=4)
    return {column: matches[column] for column in modelled}


def positions(names: Iterable[str], labels: Iterable[str]) -> dict[int, int]:
    """From indices in `names` to those of equal `labels`. Repeated names are matched in order."""
    label_index = {key: index for index, key in enumerate(_number_repeats(labels))}
    keys = enumerate(_number_repeats(names))
    return {index: label_index[key] for index, key in keys if key in label_index}


def _number_repeats(names: Iterable[str]) -> Iterable[tuple[str, int]]:
    """Each name, with how often it has appeared so far."""
    counts: Counter[str] = Counter()
    for name in map(str.strip, names):
        counts[name] += 1
        yield name, counts[name]


def quote_words(words: Sequence[str], limit: int) -> str:
    """The first `limit` words in quotes, for a message."""
    more = f" and {len(words) - limit} more" if len(words) > limit else ""
    return ", ".join(repr(word[:40]) for word in words[:limit]) + more


def _labels(frame: Any) -> tuple[str, ...]:
    return tuple(map(str, frame.columns))


def _is_numbered(frame: Any) -> bool:
    return all(name in (k, f"column_{k}") for k, name in enumerate(frame.columns))


def _is_pandas(table: Any) -> bool:
    return hasattr(table, "iloc")
