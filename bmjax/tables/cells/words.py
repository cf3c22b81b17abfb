"""A column's cells as text."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

UNKNOWN = -1
ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")  # A spreadsheet shows these where a formula fails.


class Words(NamedTuple):
    """A dictionary-encoded column, like a pandas Categorical.

    Attributes:
        words: The distinct texts of the known cells.
        of_rows: For each row, the index of its word, or `UNKNOWN`.
        marks: The words that were taken for holes, as blank cells are, with their counts.
        doubtful: The words that look like such marks, but may be values, and so stay.
        sentinels: The numbers such as -999 that were taken out, with their counts. Their
            cells are no evidence, but are not filled.
    """

    words: list[str]
    of_rows: np.ndarray
    decimal: str = "."
    marks: tuple[tuple[str, int], ...] = ()
    doubtful: tuple[str, ...] = ()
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

    def with_holes(self, marks: Collection[str]) -> "Words":
        if not marks:
            return self
        indices, counts = [self.words.index(mark) for mark in marks], self.counts
        mark_counts = tuple(zip(marks, counts[indices].tolist(), strict=True))
        return self.without(np.isin(self.of_rows, indices))._replace(marks=mark_counts)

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

    def by_row(self, of_words: Iterable[int], unknown: int = UNKNOWN) -> np.ndarray:
        """For each row, the entry of `of_words` for its word, or `unknown`."""
        return np.array([*of_words, unknown], np.int32)[self.of_rows]

    def first_row(self, word: int) -> int:
        return int((self.of_rows == word).argmax())


def fold_text(word: str) -> str:
    """What is left of a word when letter case and stray spaces do not count."""
    return " ".join(unicodedata.normalize("NFKC", word).casefold().split())


def format_number(number: float) -> str:
    """The shortest text that reads back as the same float."""
    return repr(float(number)).removesuffix(".0")
