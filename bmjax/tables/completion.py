"""Reading a file with holes for a machine, and writing the files that fill them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np

from bmjax import devices
from bmjax.inference.completion import complete
from bmjax.inference.conditionals import Effort
from bmjax.io import files
from bmjax.machine import Machine
from bmjax.machine.clamps import ClampArray
from bmjax.tables import description, matching
from bmjax.tables.cells.labels import Label
from bmjax.tables.cells.words import Words
from bmjax.tables.columns import Column
from bmjax.tables.encoding import Encoding, encoding_of
from bmjax.tables.formats import reading, writing
from bmjax.tables.imputer.filling import Filled, spell
from bmjax.tables.imputer.recipe import Progress

BINARY_CYCLES = 200  # The default length of a chain, for a table of zeros and ones.
ROWS_AT_ONCE = 1024  # Of such a table. It bounds the memory of their chains.
PROBABILITY_COLUMNS = ["row", "column", "value", "probability", "low", "high"]


@dataclass(frozen=True)
class Source:
    """A table, the `cells` of each column of the `encoding`, and their `positions` in the table."""

    table: reading.Table
    encoding: Encoding
    cells: list[Words]
    positions: dict[int, int]

    @cached_property
    def columns(self) -> dict[int, Column]:
        """The encoding's columns, by their positions in the table."""
        return {k: self.encoding.columns[number] for number, k in self.positions.items()}

    @property
    def is_binary(self) -> bool:
        return self.encoding.is_identity and not self.encoding.gaussian

    @cached_property
    def coded_rows(self) -> np.ndarray:
        """The machine's rows, with -1 for an unknown entry."""
        return self.encoding.one_hot(self.encoding.bins(self.cells))

    @property
    def clamp(self) -> ClampArray:
        return ClampArray.from_coded(self.coded_rows)

    def describe(self) -> list[str]:
        return description.describe_table(self.table, self.columns)

    def check_outputs(self, path: str, probabilities_path: str | None) -> None:
        """Refuse, before any work, a format that could not hold the table or its probabilities."""
        table, columns = self.table, self.columns
        writing.check(path, table, columns)
        if probabilities_path and self.is_binary:
            writing.check(probabilities_path, table, columns)
        elif probabilities_path:
            if files.suffix(probabilities_path) == ".npy":
                raise ValueError("the probabilities name their columns, so they cannot be an .npy")
            holes = {k: len(table.holes(k)) for k, c in columns.items() if c.size and not c.input}
            words = (w for k in holes if holes[k] for w in (table.labels[k], *columns[k].values))
            writing.check_new(probabilities_path, sum(holes.values()), words)

    def write(
        self,
        fills: Mapping[int, Filled],
        path: str,
        probabilities_path: str | None,
        draw_paths: Sequence[str],
    ) -> dict[int, np.ndarray]:
        """Write what `filling.fill` gave. Returns the filled rows of each column of the table."""
        fills = {k: self._for_table(k, fills[n]) for n, k in self.positions.items() if n in fills}
        best = {k: (filled.rows, filled.best) for k, filled in fills.items()}
        content = writing.fill_table(path, self.table, best)
        if probabilities_path:
            files.write_bytes(probabilities_path, self._probabilities(probabilities_path, fills))
        for number, draw_path in enumerate(draw_paths):
            draw = {k: (filled.rows, filled.draws[:, number]) for k, filled in fills.items()}
            files.write_bytes(draw_path, writing.fill_table(draw_path, self.table, draw))
        files.write_bytes(path, content)  # It comes last, as it may replace the input.
        return {k: filled.rows for k, filled in fills.items()}

    def _for_table(self, k: int, filled: Filled) -> Filled:
        """In the spelling of column `k`, and less the cells that must stay, such as formulas."""
        is_hole = np.isin(filled.rows, self.table.holes(k))
        rows, best, probability, low, high, draws = (array[is_hole] for array in filled)
        words = spell(self.columns[k], np.column_stack([best, low, high, draws]))
        words = self.columns[k].respell(words, self.table.cells[k])
        return Filled(rows, words[:, 0], probability, words[:, 1], words[:, 2], words[:, 3:])

    def _probabilities(self, path: str, fills: Mapping[int, Filled]) -> bytes:
        """A line for each filled cell. Formats that declare their numbers get decimal points."""
        table, lines = self.table, []
        for k, filled in fills.items():
            name = Label(table.labels[k]) if table.names else table.labels[k]
            mark = table.cells[k].decimal if files.suffix(path) in (".xlsx", ".arff") else "."
            values, lows, highs = (
                [writing.with_point(w, mark) for w in writing.with_labels(self.columns[k], words)]
                for words in (filled.best, filled.low, filled.high)
            )
            fields = filled.rows + 1, values, filled.probability.round(4), lows, highs
            for row, value, prob, low, high in zip(*fields, strict=True):
                lines.append([str(row), name, value, f"{prob:g}", low, high])
        return writing.new(path, PROBABILITY_COLUMNS, sorted(lines, key=lambda line: int(line[0])))

    def complete_bits(
        self, key: jax.Array, machine: Machine, cycles: int, effort: Effort, progress: Progress
    ) -> tuple[np.ndarray, np.ndarray]:
        """The annealed answers of rows of zeros and ones, and each entry's probability of 1."""
        coded = self.coded_rows
        answers, probs = coded.copy(), coded.astype(np.float32)
        open_rows = np.flatnonzero((coded < 0).any(axis=1))
        chunks = open_rows[devices.chunks(len(open_rows), ROWS_AT_ONCE)]
        for number, rows in enumerate(chunks):
            subkey, known = jax.random.fold_in(key, number), ClampArray.from_coded(coded[rows])
            result = complete(
                subkey,
                machine,
                known,
                cycles=cycles,
                effort=effort.factor,
                unsettled=effort.unsettled,
            )
            answers[rows], probs[rows] = result.answer, result.probabilities
            progress((number + 1) / len(chunks))
        return answers, probs

    def write_bits(self, path: str, rows: np.ndarray) -> None:
        """Write the table with its holes from the machine's `rows` of bits or probabilities."""
        order = sorted(self.positions, key=self.positions.__getitem__)
        files.write_bytes(path, writing.with_bits(path, self.table, rows[:, order]))

    def count_stale_results(self, filled_rows: Mapping[int, np.ndarray]) -> int:
        """How many of a workbook's formulas may depend on these rows of each column."""
        table = self.table
        return len(table.sheet.stale(table.places(filled_rows))) if table.stale else 0


def read(
    path: str,
    options: reading.Options,
    machine: Machine | None,
    types: Mapping[str, str],
    inputs: Iterable[str],
    warn: matching.Warn,
) -> Source:
    """Read a table for a `machine`, or without one infer an encoding with `types` and `inputs`."""
    if machine:
        encoding = encoding_of(machine)
        table, cells, positions = matching.read(path, encoding, options, warn)
        return Source(table, encoding, cells, positions)
    table = reading.read(path, options)
    encoding = matching.infer_encoding(table, options, types, inputs)
    return Source(table, encoding, table.cells, {k: k for k in range(len(table.cells))})
