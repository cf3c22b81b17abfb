"""How a table's columns become a machine's units. It is stored with the model."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from bmjax.machine import Machine
from bmjax.machine.naming import quote_words
from bmjax.tables.cells import spellings
from bmjax.tables.cells.holes import Marks
from bmjax.tables.cells.styles import Style
from bmjax.tables.cells.words import UNKNOWN, Words
from bmjax.tables.columns import BIT, REAL, Bit, Column, Real
from bmjax.tables.encoding import frames, kinds
from bmjax.tables.encoding.blend import Blend, frozen
from bmjax.tables.encoding.relations import Relations

MAX_ENTRIES = 8192  # Of a data row. The weights among more would not fit in memory.
# These bound a number column's bins. A wide table's columns share the last among them.
MIN_BINS, MAX_BINS, MAX_BINS_IN_ALL = 6, 32, 768
BINS_PER_ROOT_OF_ROWS, MIN_DEFAULT_BINS = 1.3, 8  # The default, until the table is that wide.


@dataclass(frozen=True)
class Encoding:
    """Every column in the table's order. Without a header, they are named by number from 1."""

    columns: tuple[Column, ...]
    named: bool
    missing: tuple[str, ...] | None = None  # the marks of unknown cells, if they were given
    blend: Blend | None = None

    @classmethod
    def of(
        cls,
        cells: Sequence[Words],
        names: Sequence[str] | None,
        choices: Mapping[int, str],
        inputs: Collection[int] = (),
        bins: int | None = None,
    ) -> "Encoding":
        """Infer the encoding of these columns. `choices` and `inputs` go by position.

        By default the bins of a number grow with the square root of the rows. Each column is read
        alone, then again if the others show more of it, and again if the bins are too many in all.
        """
        labels = names or [str(number + 1) for number in range(len(cells))]
        findings: dict[int, tuple[list[float | str], bool]] = {}

        def read(number: int, bins: int) -> Column:
            arguments = labels[number], cells[number], bins, choices.get(number)
            column = kinds.column(*arguments, *findings.get(number, ((), False)))
            return replace(column, input=number in inputs)

        for_rows = BINS_PER_ROOT_OF_ROWS * len(cells[0].of_rows) ** 0.5
        wanted = bins or int(np.clip(for_rows, MIN_DEFAULT_BINS, MAX_BINS))
        columns = [read(number, wanted) for number in range(len(cells))]
        findings = _what_other_columns_show(columns, cells, choices)
        for number in findings:
            columns[number] = read(number, wanted)
        numeric = [number for number, column in enumerate(columns) if column.kind == "number"]
        if not bins and wanted * len(numeric) > MAX_BINS_IN_ALL:
            for number in numeric:
                columns[number] = read(number, max(MIN_BINS, MAX_BINS_IN_ALL // len(numeric)))
        if (total := sum(column.size for column in columns)) > MAX_ENTRIES:
            raise ValueError(
                f"the columns have {total:,} categories and bins in all; the limit is"
                f" {MAX_ENTRIES:,}"
            )
        return cls(tuple(columns), names is not None)

    @classmethod
    def identity(
        cls, width: int, names: Sequence[str] | None, inputs: int = 0, real: Collection[int] = ()
    ) -> "Encoding":
        """Of a table that is the machine's rows as it stands: zeros and ones, unless `real`."""
        labels = names or [str(number + 1) for number in range(width)]
        columns = (
            replace(REAL if k in real else BIT, name=labels[k], input=k < inputs)
            for k in range(width)
        )
        return cls(tuple(columns), bool(names))

    def with_gaussians(self) -> "Encoding":
        """Each column that is all numbers becomes a Gaussian unit."""
        columns = (replace(c, gaussian=c.kind == "number" and not c.words) for c in self.columns)
        return replace(self, columns=tuple(columns))

    def to_stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Its part of a model's JSON header, and its arrays by name.

        Fields that model format 3 lacks are left out unless they are in use.
        """

        def in_use(fields: list[tuple[str, Any]]) -> dict[str, Any]:
            later = ("blend", "gaussian", "stored_style", "spreads")
            return {name: value for name, value in fields if value or name not in later}

        header = asdict(replace(self, blend=None), dict_factory=in_use)
        if self.blend is None:
            return header, {}
        header["blend"], arrays = self.blend.to_stored()
        return header, arrays

    @classmethod
    def from_stored(cls, header: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> "Encoding":
        columns = tuple(map(_column_from_json, header["columns"]))
        blend = Blend.from_stored(header["blend"], arrays) if "blend" in header else None
        return cls(columns, header["named"], frozen(header["missing"]), blend)

    @property
    def format_version(self) -> int:
        """The oldest model format that holds it."""
        if any(column.stored_style for column in self.columns):
            return 5
        return 4 if self.blend else 3

    @property
    def is_identity(self) -> bool:
        return isinstance(self.columns[0], Bit | Real)

    @property
    def gaussian(self) -> list[int]:
        """The positions of the columns that are Gaussian units."""
        return [number for number, column in enumerate(self.columns) if column.gaussian]

    @property
    def names(self) -> list[str] | None:
        return [column.name for column in self.columns] if self.named else None

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def modelled(self) -> list[int]:
        """The positions of the columns that do not pass through."""
        return [number for number, column in enumerate(self.columns) if column.size]

    @cached_property
    def units(self) -> list[int]:
        """The positions of the columns that are units, in the machine's order.

        Inputs come first, and within a role discrete units before Gaussian ones.
        """
        varying = {n: column for n, column in enumerate(self.columns) if column.size > 1}
        if self.is_identity:
            return list(varying)
        return sorted(varying, key=lambda n: (not varying[n].input, varying[n].gaussian))

    @property
    def inputs(self) -> int:
        """How many of the units are inputs."""
        return sum(self.columns[number].input for number in self.units)

    @property
    def widths(self) -> tuple[int, ...]:
        """The entries of a state that each unit takes, where two bins make a binary unit."""
        columns = (self.columns[number] for number in self.units)
        return tuple(1 if c.size == 2 or c.gaussian else c.size for c in columns)

    @cached_property
    def starts(self) -> dict[int, int]:
        """By position, each unit's first entry in a row."""
        return dict(zip(self.units, accumulate(self.widths, initial=0), strict=False))

    def bins(self, cells: Sequence[Words]) -> np.ndarray:
        """(rows, units), from the cells of every column."""
        bins = np.empty((len(cells[0].of_rows), len(self.units)), np.int16)
        for unit, number in enumerate(self.units):
            column = self.columns[number]
            bins[:, unit] = column.bins_of(column.nearest(cells[number]))
        return bins

    def one_hot(self, bins: np.ndarray) -> np.ndarray:
        """A machine's rows: 0, 1, or -1 at every entry of an unknown unit."""
        # A binary unit's one entry stands for bin 1, so its comparison starts there.
        parts = [
            np.where(unit == UNKNOWN, np.int8(UNKNOWN), unit == np.arange(width) + (width == 1))
            for unit, width in zip(bins.T[:, :, None], self.widths, strict=False)
        ]
        return np.hstack(parts)

    def from_one_hot(self, rows: np.ndarray) -> dict[int, np.ndarray]:
        """The bins of each `modelled` column, by its position."""
        bins = dict.fromkeys(self.modelled, np.zeros(len(rows), int))
        parts = np.split(rows, np.cumsum(self.widths)[:-1], axis=1)
        for number, part in zip(self.units, parts, strict=True):
            active = np.where(part.max(axis=1) == 1, part.argmax(axis=1), UNKNOWN)
            bins[number] = part[:, 0].astype(int) if part.shape[1] == 1 else active
        return bins

    def draw_values(self, rows: np.ndarray, random: np.random.Generator) -> dict[int, np.ndarray]:
        """By discrete column, the place of a value from each whole row's bin, or `UNKNOWN`."""
        places = {}
        for number, bins in self.from_one_hot(rows).items():
            if not (column := self.columns[number]).gaussian:
                last = max(column.bins)  # An unknown input has the bin after it.
                drawn = column.draw(random, bins.clip(max=last))
                places[number] = np.where(bins > last, UNKNOWN, drawn)
        return places

    def words(self, rows: np.ndarray, random: np.random.Generator) -> dict[int, np.ndarray]:
        """The words of each `modelled` column in whole rows. A bin gives one of its values."""
        places = self.draw_values(rows, random)
        return {
            number: self.columns[number].style.spell(rows[:, self.starts[number]])
            if self.columns[number].gaussian
            else np.array([*self.columns[number].values, ""], object)[places[number]]
            for number in self.modelled
        }

    def rows(self, cells: Sequence[Words]) -> np.ma.MaskedArray:
        """A machine's rows, from the cells of every column."""
        rows: Any = np.ma.masked_equal(self.one_hot(self.bins(cells)), UNKNOWN)
        rows = rows.astype(float) if self.gaussian else rows
        for number in self.gaussian:
            numbers = self.columns[number].numbers_of(cells[number])
            rows[:, self.starts[number]] = np.ma.masked_invalid(numbers)
        return rows

    def encode(self, columns: Mapping[int, Any], for_likelihood: bool) -> np.ndarray:
        """Rows with NaN, from the `modelled` columns of a DataFrame."""
        cells = [Words([], np.full(len(columns[self.modelled[0]]), UNKNOWN))] * self.width
        for number, series in columns.items():
            cells[number] = frames.words(series, self.columns[number].decimal)
        known_values = dict(enumerate(column.values for column in self.columns))
        cells = Marks(self.missing).blank_out(cells, known_values)
        for column, words in zip(self.columns, cells, strict=True):
            if unseen := column.unseen(words)[1]:
                message = f"the model has not seen {quote_words(unseen, 3)} in {column.name!r}"
                if for_likelihood and not column.input:
                    # Summing the value out would score its row above every possible one.
                    raise ValueError(
                        f"{message}, so such rows have no likelihood: drop them, or blank the cells"
                    )
                warnings.warn(f"{message}, so such cells are no evidence", stacklevel=4)
        return np.ma.filled(self.rows(cells).astype(float if self.gaussian else np.float32), np.nan)


def encoding_of(machine: Machine) -> Encoding:
    """For a machine that was not learned from a table's own values, it is the identity."""
    if isinstance(machine.encoding, Encoding):
        return machine.encoding
    names = machine.encoding.names if machine.encoding else None
    layout, real = machine.layout, set(np.flatnonzero(machine.layout.is_real).tolist())
    return Encoding.identity(layout.observed, names, layout.count("input"), real)


def _column_from_json(stored: dict[str, Any]) -> Column:
    """0.1.0 stored a `tie`, for a rule that preferred the less probable value. It is ignored."""
    fields = {name: value for name, value in frozen(stored).items() if name != "tie"}
    if "stored_style" in fields:
        fields["stored_style"] = Style(**fields["stored_style"])
    return Column(**fields)


def _what_other_columns_show(
    columns: Sequence[Column], cells: Sequence[Words], choices: Mapping[int, str]
) -> dict[int, tuple[list[float | str], bool]]:
    """By column, the arguments `apart` and `unordered` of `kinds.column`, where they are needed.

    Two spellings that were merged, such as 3.1 and 3.10, are apart if the other columns differ
    between their rows. Numbers that look like codes are unordered unless the others follow them.
    """
    guessed = (n for n in range(len(columns)) if choices.get(n) in (None, kinds.NUMERIC))
    codes = [n for n in guessed if kinds.like_codes(columns[n], cells[n])]
    # A name settles it: postcodes follow regions and ids follow dates, yet have no median.
    named = {n for n in codes if kinds.is_named_as_code(columns[n].name)}
    others = [Column(c.name, "kept") if n in named else c for n, c in enumerate(columns)]
    relations, findings = Relations(others, cells), {}
    for number, (column, typed) in enumerate(zip(columns, cells, strict=True)):
        apart = []
        is_merged = column.size and len(typed.words) > len(column.values)
        if is_merged and kinds.may_separate(column.kind, choices.get(number), len(column.values)):
            index = {word: k for k, word in enumerate(typed.words)}
            apart = [
                key
                for key, variants in spellings.meanings(typed).items()
                if len(variants) > 1 and relations.tell_apart(number, [index[w] for w in variants])
            ]
        unordered = number in named or (
            number in codes and not relations.support_order(number, column.numbers_of(typed))
        )
        if apart or unordered:
            findings[number] = apart, unordered
    return findings
