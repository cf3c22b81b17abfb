"""How a table's columns become a machine's units. It is stored with the model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from . import kinds
from .columns import Column
from .words import UNKNOWN, Words

MOST_PLACES = 8192
FEWEST_BINS, MOST_BINS, ALL_BINS = 6, 32, 768


@dataclass(frozen=True)
class Encoding:
    """Every column in the table's order. Without a header, they are named by number from 1."""

    columns: tuple[Column, ...]
    named: bool
    missing: tuple[str, ...] | None = None  # the marks of unknown cells, if they were given

    @classmethod
    def of(
        cls,
        cells: Sequence[Words],
        names: Sequence[str] | None,
        choices: Mapping[int, str],
        inputs: Collection[int] = (),
        bins: int | None = None,
    ) -> "Encoding":
        """`choices` and `inputs` go by position. By default, `bins` grows with the rows."""
        labels = names or [str(number + 1) for number in range(len(cells))]

        def column(number: int, bins: int) -> Column:
            found = kinds.column(labels[number], cells[number], bins, choices.get(number))
            return replace(found, input=number in inputs)

        wanted = bins or int(np.clip(1.3 * len(cells[0].of_rows) ** 0.5, 8, MOST_BINS))
        columns = [column(number, wanted) for number in range(len(cells))]
        numeric = [number for number, own in enumerate(columns) if own.kind == "number"]
        if not bins and wanted * len(numeric) > ALL_BINS:
            for number in numeric:
                columns[number] = column(number, max(FEWEST_BINS, ALL_BINS // len(numeric)))
        if (places := sum(own.size for own in columns)) > MOST_PLACES:
            raise ValueError(
                f"the columns have {places:,} categories and bins in all; the limit is"
                f" {MOST_PLACES:,}"
            )
        return cls(tuple(columns), names is not None)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Encoding":
        columns, missing = tuple(Column(**own) for own in stored["columns"]), stored["missing"]
        return cls(columns, stored["named"], None if missing is None else tuple(missing))

    @cached_property
    def units(self) -> list[int]:
        """The positions of the columns that are units, in the machine's order: inputs first."""
        varying = (number for number, column in enumerate(self.columns) if column.size > 1)
        return sorted(varying, key=lambda number: not self.columns[number].input)

    @property
    def inputs(self) -> int:
        """How many of the units are inputs."""
        return sum(self.columns[number].input for number in self.units)

    @property
    def widths(self) -> tuple[int, ...]:
        """The places of each unit in a machine, where two bins make a binary unit."""
        sizes = (self.columns[number].size for number in self.units)
        return tuple(1 if size == 2 else size for size in sizes)

    def bins(self, cells: Sequence[Words]) -> np.ndarray:
        """(rows, units), from the cells of every column."""
        bins = np.empty((len(cells[0].of_rows), len(self.units)), np.int16)
        for unit, number in enumerate(self.units):
            column = self.columns[number]
            bins[:, unit] = column.binned(column.nearest(cells[number]))
        return bins

    def one_hot(self, bins: np.ndarray) -> np.ndarray:
        """A machine's cells: 0, 1, or -1 at every place of an unknown unit."""
        parts = [
            np.where(own == UNKNOWN, np.int8(UNKNOWN), own == np.arange(width) + (width == 1))
            for own, width in zip(bins.T[:, :, None], self.widths, strict=False)
        ]
        return np.hstack(parts)

    def from_one_hot(self, cells: np.ndarray) -> np.ndarray:
        parts = np.split(cells, np.cumsum(self.widths)[:-1], axis=1)
        return np.stack([p[:, 0] if p.shape[1] == 1 else p.argmax(axis=1) for p in parts], axis=1)
