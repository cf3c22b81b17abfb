"""How a table's columns become a machine's units. It is stored with the model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from . import kinds, spellings
from .columns import Column
from .relations import Relations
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

        findings: dict[int, tuple[list[float | str], bool]] = {}

        def column(number: int, bins: int) -> Column:
            arguments = labels[number], cells[number], bins, choices.get(number)
            found = kinds.column(*arguments, *findings.get(number, ((), False)))
            return replace(found, input=number in inputs)

        wanted = bins or int(np.clip(1.3 * len(cells[0].of_rows) ** 0.5, 8, MOST_BINS))
        columns = [column(number, wanted) for number in range(len(cells))]
        findings = _findings(columns, cells, choices)
        columns = [column(n, wanted) if n in findings else own for n, own in enumerate(columns)]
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
        """A stored `tie` is of a rule that preferred the less probable value, and is ignored."""
        columns = (Column(**{k: v for k, v in c.items() if k != "tie"}) for c in stored["columns"])
        missing = stored["missing"]
        return cls(tuple(columns), stored["named"], None if missing is None else tuple(missing))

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


def _findings(
    columns: Sequence[Column], cells: Sequence[Words], choices: Mapping[int, str]
) -> dict[int, tuple[list[float | str], bool]]:
    """By column, the meanings whose spellings others tell apart, and whether it has no order."""
    guessed = (n for n in range(len(columns)) if choices.get(n) in (None, kinds.NUMERIC))
    codes = [n for n in guessed if kinds.like_codes(columns[n], cells[n])]
    # A name settles it: postcodes follow regions and ids follow dates, yet have no median.
    named = {n for n in codes if kinds.is_named_as_code(columns[n].name)}
    others = [Column(own.name, "kept") if n in named else own for n, own in enumerate(columns)]
    relations, findings = Relations(others, cells), {}
    for number, (column, own) in enumerate(zip(columns, cells, strict=True)):
        apart = []
        merged = column.size and len(own.words) > len(column.values)
        if merged and kinds.may_separate(column.kind, choices.get(number), len(column.values)):
            index = {word: k for k, word in enumerate(own.words)}
            apart = [
                key
                for key, words in spellings.meanings(own).items()
                if len(words) > 1 and relations.tell_apart(number, [index[w] for w in words])
            ]
        unordered = number in named or (
            number in codes and not relations.support_order(number, column.numbers_of(own))
        )
        if apart or unordered:
            findings[number] = apart, unordered
    return findings
