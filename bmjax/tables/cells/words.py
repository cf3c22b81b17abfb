"""A column's cells as text."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np

UNKNOWN = -1  # The index of an unknown cell's word, and its bin.
ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")  # A spreadsheet shows these where a formula fails.
KnownValues = Mapping[int, Collection[str]]  # By column, the values that a model has.


class Words(NamedTuple):
    """A dictionary-encoded column, like a pandas Categorical."""

    words: list[str]  # The distinct texts of the known cells.
    of_rows: np.ndarray  # For each row, the index of its word, or `UNKNOWN`.
    decimal: str = "."
    marks: tuple[tuple[str, int], ...] = ()  # The words taken for holes, with their counts.
    doubtful: tuple[str, ...] = ()  # These look like marks, but may be values, and so stay.
    # The numbers such as -999 that were taken out, with their counts. Their cells are not filled.
    sentinels: tuple[tuple[str, int], ...] = ()

    @classmethod
    def of(cls, cells: Iterable[str | None], strip: bool = True, blank: bool = False) -> "Words":
        """A column from text. None is unknown, as is "" unless `blank` makes it a value."""
        distinct_cells: dict[str | None, int] = {}
        cell_of_rows = [distinct_cells.setdefault(cell, len(distinct_cells)) for cell in cells]
        words: dict[str, int] = {}
        indices = [
            words.setdefault(word, len(words)) if word or (blank and word == "") else UNKNOWN
            for word in (cell and cell.strip() if strip else cell for cell in distinct_cells)
        ]
        dtype = np.min_scalar_type(-1 - len(words))
        return cls(list(words), np.array(indices, dtype)[cell_of_rows])

    @classmethod
    def of_numbers(cls, cells: np.ndarray, known: np.ndarray | None = None) -> "Words":
        """A column from an array of numbers. By default, all but NaN are `known`."""
        known = cells == cells if known is None else known
        numbers, index = np.unique(cells[known], return_inverse=True)
        of_rows = np.full(len(cells), UNKNOWN, np.min_scalar_type(-1 - len(numbers)))
        of_rows[known] = index
        spell = str if cells.dtype.kind in "iu" else format_number
        return cls(list(map(spell, numbers.tolist())), of_rows)

    def without(self, rows: np.ndarray) -> "Words":
        """The column with these rows unknown, less any word that no row then has."""
        of_rows = self.of_rows.copy()
        of_rows[rows] = UNKNOWN
        remaining = np.flatnonzero(self._replace(of_rows=of_rows).counts)
        new_indices = np.full(len(self.words) + 1, UNKNOWN, of_rows.dtype)
        new_indices[remaining] = range(len(remaining))
        return self._replace(words=[self.words[k] for k in remaining], of_rows=new_indices[of_rows])

    def take_rows(self, rows: np.ndarray) -> "Words":
        """The column of these rows alone."""
        used, of_rows = np.unique(np.append(self.of_rows[rows], UNKNOWN), return_inverse=True)
        return Words([self.words[k] for k in used[1:]], of_rows[:-1] - 1, self.decimal)

    @property
    def unknown(self) -> np.ndarray:
        """The rows whose cells are unknown."""
        return np.flatnonzero(self.of_rows == UNKNOWN)

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.of_rows[self.of_rows != UNKNOWN], minlength=len(self.words))

    @property
    def typed(self) -> np.ndarray:
        """Each row's word, which is blank if it is unknown."""
        return np.array([*self.words, ""], object)[self.of_rows]

    def first_row(self, word: int) -> int:
        return int((self.of_rows == word).argmax())


def fold_text(word: str) -> str:
    """What is left of a word when letter case and stray spaces do not count."""
    return " ".join(unicodedata.normalize("NFKC", word).casefold().split())


def format_number(number: float) -> str:
    """The shortest text that reads back as the same float."""
    return repr(float(number)).removesuffix(".0")
