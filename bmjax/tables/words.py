"""A column's cells as text."""

import unicodedata
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

UNKNOWN = -1


class Words(NamedTuple):
    """Each distinct known cell once, and for each row its number among them, or `UNKNOWN`."""

    words: list[str]
    of_rows: np.ndarray
    decimal: str = "."

    @classmethod
    def of(cls, cells: Iterable[str], is_unknown: Callable[[str], bool]) -> "Words":
        typed: dict[str, int] = {}
        index = [typed.setdefault(cell, len(typed)) for cell in cells]
        words: dict[str, int] = {}
        numbers = [
            UNKNOWN if is_unknown(word) else words.setdefault(word, len(words))
            for word in map(str.strip, typed)
        ]
        return cls(list(words), np.array(numbers, np.min_scalar_type(-1 - len(words)))[index])

    @classmethod
    def of_numbers(cls, cells: np.ndarray) -> "Words":
        """NaN is unknown."""
        numbers, index = np.unique(cells, return_inverse=True)
        words = [spelled(number) for number in numbers.tolist() if number == number]
        index = np.where(index < len(words), index, UNKNOWN)
        return cls(words, index.astype(np.min_scalar_type(-1 - len(words))))

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.of_rows[self.of_rows != UNKNOWN], minlength=len(self.words))

    @property
    def typed(self) -> np.ndarray:
        """Each row's word, which is blank if it is unknown."""
        return np.array([*self.words, ""], object)[self.of_rows]

    def mapped(self, of_words: Iterable[int], unknown: int = UNKNOWN) -> np.ndarray:
        """For each row, the number given for its word."""
        return np.array([*of_words, unknown], np.int32)[self.of_rows]

    def first_row(self, word: int) -> int:
        return int((self.of_rows == word).argmax())


def folded(word: str) -> str:
    """What is left of a word when letter case and stray spaces do not count."""
    return " ".join(unicodedata.normalize("NFKC", word).casefold().split())


def spelled(number: float) -> str:
    return repr(float(number)).removesuffix(".0")
