"""`bmjax complete` for arrays and DataFrames."""

import warnings
from collections.abc import Container, Mapping
from decimal import Decimal
from numbers import Integral
from typing import Any, Self

import jax
import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from bmjax.inference.conditionals import Effort
from bmjax.machine import Machine
from bmjax.machine.naming import quote_words
from bmjax.sklearn._tables import declared_types, requested_types, validate_table
from bmjax.tables.cells import numerals
from bmjax.tables.cells.spellings import is_tick_box
from bmjax.tables.cells.words import UNKNOWN, Words
from bmjax.tables.columns import SCALES, UNSEEN, Column
from bmjax.tables.encoding import Encoding, frames, kinds
from bmjax.tables.formats import sheets
from bmjax.tables.imputer import filling, multiple, recipe


class BoltzmannImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fills NaN, None and blank text. A DataFrame comes back as one, with its index and dtypes.

    Every numeric column is filled. Identifiers, dates and free text pass through as they are. A
    fitted imputer holds none of the rows.

    Args:
        types: "category", "number" or "keep" for some columns, by name or by position from 0.
        effort: Scales the time spent on learning.
        sample_posterior: Whether to draw the cells at random, for multiple imputation. Each call
            of `transform` then gives another draw.
        n_replicas: With `sample_posterior`, `fit` learns so many machines from bootstraps of the
            rows, and the draws use them in turn. They carry the uncertainty of the weights.
        keep_empty_features: As in scikit-learn's imputers, a column with no known cell in `fit` is
            dropped, or with this it is filled with 0.
        random_state: As in scikit-learn.

    Attributes:
        kinds_: How each column was read, by name.
        held_out_: By name: the `cells` that were held out, their `score`, and the `baseline`'s.
            That is the accuracy, or for numbers the mean absolute error.
    """

    _encoding: Encoding
    _machine: Machine | None
    _replicas: list[recipe.Replica]  # The next draw is from the first.
    _values: list[np.ndarray]  # For each column, its `values` as the objects that X held.
    _empty: list[int]  # The positions of the columns that had no known cell.
    _seed: int
    _drawing: np.random.Generator

    def __init__(
        self,
        *,
        types: Mapping[str | int, str] | None = None,
        effort: float = 1.0,
        sample_posterior: bool = False,
        n_replicas: int = 10,
        keep_empty_features: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.types = types
        self.effort = effort
        self.sample_posterior = sample_posterior
        self.n_replicas = n_replicas
        self.keep_empty_features = keep_empty_features
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Infer each column's kind, and learn a machine from the known cells of X."""
        columns = frames.columns(validate_table(self, X, reset=True))
        sheets.check_size("X", len(columns[0]), len(columns))
        if not isinstance(self.n_replicas, Integral) or self.n_replicas < 1:
            raise ValueError(f"n_replicas must be a whole number from 1, got {self.n_replicas!r}")
        cells, names = list(map(frames.words, columns)), list(super().get_feature_names_out())
        choices, requested = declared_types(X, columns), requested_types(names, self.types)
        choices |= _tick_boxes(names, cells, {*choices, *requested}) | requested
        encoding = Encoding.of(cells, names, choices)
        for column, words in zip(encoding.columns, cells, strict=True):
            _warn_of_merges(column, words)
        self._seed = int(check_random_state(self.random_state).randint(2**31))
        random, self._drawing = np.random.default_rng(self._seed).spawn(2)
        learned = recipe.learn(random, encoding, cells, self.effort)
        self._encoding, self._machine = learned.encoding, jax.device_get(learned.machine)
        count = self.n_replicas if self.sample_posterior else 0
        replicas = multiple.learn_replicas(self._drawing, learned, cells, count, self.effort)
        self._replicas = list(map(jax.device_get, replicas))
        self._values = list(map(_value_objects, columns, cells, encoding.columns))
        self._empty = [
            number
            for number, column in enumerate(encoding.columns)
            if column.kind == "empty" and choices.get(number) != "keep"
        ]
        self.kinds_ = {column.name: column.kind for column in encoding.columns}
        self.held_out_ = {names[k]: record._asdict() for k, record in learned.records.items()}
        return self

    def transform(self, X: Any) -> Any:
        """A copy of X with its unknown cells filled."""
        check_is_fitted(self)
        table = validate_table(self, X, reset=False).copy()
        decimals = (column.decimal for column in self._encoding.columns)
        cells = list(map(frames.words, frames.columns(table), decimals))
        for column, words in zip(self._encoding.columns, cells, strict=True):
            if column.size and UNSEEN in column.nearest(words):
                message = f"{column.name!r} has new values, which are no evidence"
                warnings.warn(message, stacklevel=2)
        for k, answers in self._fill(cells).items():
            objects = _answer_objects(answers, self._encoding.columns[k], self._values[k])
            _set_cells(table, cells[k].unknown, k, objects)
        table = self._fill_or_drop_empty_columns(table, cells)
        output = getattr(self, "_sklearn_output_config", {}).get("transform")
        if (output or get_config()["transform_output"]) == "polars":
            dtypes = dict(zip(X.columns, X.dtypes, strict=True)) if frames.is_polars(X) else None
            return _to_polars(table, self.get_feature_names_out(), dtypes)
        are_numbers = frames.is_polars(X) and all(dtype.is_numeric() for dtype in X.dtypes)
        return table.astype(float) if are_numbers and table.dtype == object else table

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        names = super().get_feature_names_out(input_features)
        return names if self.keep_empty_features else np.delete(names, self._empty)

    def _fill_or_drop_empty_columns(self, table: Any, cells: list[Words]) -> Any:
        if self.keep_empty_features:
            for number in self._empty:
                rows = cells[number].unknown
                _set_cells(table, rows, number, np.zeros(len(rows), int).astype(object))
        elif self._empty:
            names = quote_words([self._encoding.columns[number].name for number in self._empty], 5)
            warnings.warn(f"dropped {names}, with no known cell to learn from", stacklevel=4)
            return table.take(np.delete(np.arange(len(cells)), self._empty), axis=1)
        return table

    def _fill(self, cells: list[Words]) -> dict[int, np.ndarray]:
        """By column, the answers for its unknown cells: the best, or the next replica's draw."""
        effort = Effort(self.effort)
        if not self.sample_posterior:
            random = np.random.default_rng(self._seed)
            fills = filling.fill(random, self._encoding, self._machine, cells, effort=effort)
            return {k: filled.best for k, filled in fills.items()}
        if not self._replicas:
            raise ValueError(
                "draws from one machine would give pooled intervals that are too narrow: set"
                " sample_posterior=True before fit"
            )
        self._replicas = [*self._replicas[1:], self._replicas[0]]
        draws = multiple.draw(self._drawing, self._replicas[-1:], [1], cells, effort)
        return {k: answers[:, 0] for k, answers in draws.items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        from bmjax import migrations

        super().__setstate__(migrations.update_imputer(state))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _to_polars(table: Any, names: np.ndarray, dtypes: Mapping[str, Any] | None) -> Any:
    """Column by column, as scikit-learn would make objects of them all.

    `dtypes` are those of the input, if that was a polars DataFrame.
    """
    import polars

    def series(name: str, column: Any) -> Any:
        if not dtypes and isinstance(column.dtype, np.dtype) and column.dtype != object:
            return polars.Series(np.asarray(column))
        cells = [None if frames.is_missing(cell) else cell for cell in column.tolist()]
        inferred = polars.Series(cells, strict=False)
        if dtypes:
            cast = inferred.cast(dtypes[name], strict=False)
            return cast if cast.to_list() == cells or cast.dtype.is_float() else inferred
        is_category = frames.choice(column) == kinds.NOMINAL and inferred.dtype == polars.String
        return inferred.cast(polars.Categorical) if is_category else inferred

    columns = zip(names, frames.columns(table), strict=True)
    return polars.DataFrame([series(name, column).alias(name) for name, column in columns])


def _tick_boxes(names: list[str], cells: list[Words], typed: Container[int]) -> dict[int, str]:
    """The choice to keep each column of one word among blanks, unless its type is declared."""
    boxes = [
        number
        for number, words in enumerate(cells)
        if number not in typed and is_tick_box(words) and numerals.value(words.words[0]) is None
    ]
    if boxes:
        warnings.warn(
            f"left {quote_words([names[number] for number in boxes], 5)} alone: one value among"
            " blanks does not show what they are; give types={NAME: 'category'} to fill them",
            stacklevel=3,
        )
    return dict.fromkeys(boxes, "keep")


def _warn_of_merges(column: Column, cells: Words) -> None:
    if column.size and column.kind not in SCALES and len(cells.words) > len(column.values):
        merged = quote_words([word for word in cells.words if word not in column.values], 5)
        warnings.warn(f"in {column.name!r}, {merged} spell other values", stacklevel=3)


def _value_objects(series: Any, cells: Words, column: Column) -> np.ndarray:
    """The column's `values` as objects, of the types that the `series` holds."""
    if not column.values:
        return np.empty(0, object)
    numbers, rows = np.unique(cells.of_rows, return_index=True)
    objects = np.asarray(series.astype(object))[rows]
    known = {cells.words[k]: cell for k, cell in zip(numbers, objects, strict=True) if k != UNKNOWN}
    example = next((known[word] for word in known if numerals.value(word) is not None), None)

    def pooled(word: str) -> Any:
        """A value that is the mean of several cells. The model stores it as a word."""
        number = word if _holds_digits(example) else numerals.exact(word, column.decimal)
        return _like(example, column, number)

    return np.array([known[w] if w in known else pooled(w) for w in column.values], object)


def _answer_objects(answers: np.ndarray, column: Column, objects: np.ndarray) -> np.ndarray:
    """The `objects` that stand for the column's values, and new numbers of the first one's type."""
    example, known = objects[0], dict(zip(column.values, objects, strict=True))
    if _holds_digits(example):
        answers = filling.spell(column, answers)
    elif column.kind == "number":
        answers = filling.round_as_spelled(column, answers)
        known = {number: number for number in objects[: len(column.numbers)]} | known
    cells = [known[a] if a in known else _like(example, column, a) for a in answers]
    return np.array(cells, object)


def _holds_digits(cell: Any) -> bool:
    return isinstance(cell, str | Decimal)


def _like(example: Any, column: Column, number: Any) -> Any:
    """`number` in the `example`'s type, or as a float if that type may be one of whole numbers."""
    return type(example)(number) if _holds_digits(example) or column.style.whole else float(number)


def _set_cells(table: Any, rows: np.ndarray, position: int, values: np.ndarray) -> None:
    """In place. A DataFrame's column keeps its dtype, or widens if that cannot hold the values."""
    if isinstance(table, np.ndarray):
        table[rows, position] = values
        return
    series = table.iloc[:, position]
    dtype, filled = series.dtype, series.astype(object)
    filled.iloc[rows] = values
    if dtype.name == "category":
        new = [value for value in dict.fromkeys(values) if value not in dtype.categories]
        dtype = series.cat.add_categories(new).dtype
    try:
        table.isetitem(position, filled.astype(dtype))
    except (TypeError, ValueError, OverflowError):
        table.isetitem(position, filled.infer_objects())
