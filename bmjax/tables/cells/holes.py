"""Which cells are unknown: blank ones, and marks such as NA where they cannot be a value."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np

from bmjax.tables.cells import numerals
from bmjax.tables.cells.spellings import TRUTHS
from bmjax.tables.cells.words import KnownValues, Words, fold_text

MARKS = ("?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL")
MAX_SAMPLED_WORDS = 1000  # This many distinct words show what kind of column it is.
# In another letter case these are words too: Na is sodium, and Nan and Null are names.
_WORDLIKE = re.compile(r"[^\W\d]{1,2}|nan|null")
_CODE = re.compile(r"[A-Z]{2,5}")


class Marks:
    """The words that mark a hole: those that the user named, or else the usual ones.

    `resembles(word)` tells whether a word is a mark, apart from its letter case or number format.
    """

    def __init__(self, named: Sequence[str] | None) -> None:
        self.named, self.marks = named or (), MARKS if named is None else named
        words = {"", *map(fold_text, self.marks)}
        numbers = {number for mark in self.marks if (number := numerals.exact(mark)) is not None}
        numbers |= {  # An array of float32 holds a mark such as -99.9 or 1e20 rounded.
            float(np.float32(number))
            for number in numbers
            if number % 1 or 1e19 < abs(number) < 1e38
        }

        @lru_cache(maxsize=2**12)
        def resembles(word: str) -> bool:
            return fold_text(word) in words or (bool(numbers) and numerals.exact(word) in numbers)

        self.resembles = resembles

    def blank_out(self, columns: Sequence[Words], known: KnownValues) -> list[Words]:
        """The columns with their marks made unknown, unless a model has `known` them as values."""
        return [self._mark_column(cells, known.get(k, ())) for k, cells in enumerate(columns)]

    def _mark_column(self, cells: Words, known: Collection[str]) -> Words:
        marks = [
            w for w in cells.words if self.resembles(w) and (w in self.named or w not in known)
        ]
        others = [w for w in (*known, *cells.words[:MAX_SAMPLED_WORDS]) if w not in marks]
        holes = [word for word in marks if self._is_hole(word, others)]
        if holes:
            indices = list(map(cells.words.index, holes))
            counts = tuple(zip(holes, cells.counts[indices].tolist(), strict=True))
            cells = cells.without(np.isin(cells.of_rows, indices))._replace(marks=counts)
        return cells._replace(doubtful=tuple(word for word in marks if word not in holes))

    def _is_hole(self, word: str, others: list[str]) -> bool:
        """Whether a word that resembles a mark is one, judged by the column's other words."""
        if word in self.named or not _WORDLIKE.fullmatch(fold_text(word)):
            return True
        texts = [other for other in others if numerals.value(other) is None]
        is_yes_or_no = len(texts) > 1 and all(fold_text(text) in TRUTHS for text in texts)
        if is_yes_or_no or (others and 2 * len(texts) <= len(others)):
            return True
        code_lengths = [len(text) for text in texts if _CODE.fullmatch(text)]
        has_codes = 2 in code_lengths or 2 * len(code_lengths) > len(texts)
        return word in self.marks and not (len(word) == 2 and has_codes)  # NA may be Namibia.
