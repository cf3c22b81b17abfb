"""Which cells are unknown: blank ones, and marks such as NA where they cannot be a value."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache

from . import numerals
from .spellings import TRUTHS
from .words import Words, folded

MARKS = ("?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL")
SAMPLED_WORDS = 1000
# In another letter case these are words too: Na is sodium, and Nan and Null are names.
_WORDLIKE = re.compile(r"[^\W\d]{1,2}|nan|null")
_CODE = re.compile(r"[A-Z]{1,5}")


class Marks:
    """The marks that the user gave, or else the usual ones."""

    def __init__(self, given: Sequence[str] | None) -> None:
        self.given, self.marks = given or (), MARKS if given is None else given
        words = {"", *map(folded, self.marks)}
        numbers = {numerals.exact(mark) for mark in self.marks} - {None}

        @lru_cache(maxsize=2**12)
        def resembles(word: str) -> bool:
            return folded(word) in words or (bool(numbers) and numerals.exact(word) in numbers)

        self.resembles = resembles

    def applied(
        self, columns: Sequence[Words], known: Mapping[int, Collection[str]]
    ) -> list[Words]:
        """The columns with their holes. A file or a model may have `known` values for some."""
        verdicts = [self._verdicts(own.words, known.get(k, ())) for k, own in enumerate(columns)]
        in_use = {word for own in verdicts for word, hole in own.items() if hole}
        marked = []
        for own, verdict in zip(columns, verdicts, strict=True):
            holes = [w for w, hole in verdict.items() if hole or (hole is None and w in in_use)]
            doubtful = tuple(word for word in verdict if word not in holes)
            marked.append(own.with_holes(holes)._replace(doubtful=doubtful))
        return marked

    def _verdicts(self, words: list[str], known: Collection[str]) -> dict[str, bool | None]:
        """For each word like a mark, whether it is one. None leaves it to the other columns."""
        alike = [w for w in words if self.resembles(w) and (w in self.given or w not in known)]
        others = [w for w in (*known, *words[:SAMPLED_WORDS]) if w not in alike] if alike else []
        named = [w for w in others if folded(w) not in TRUTHS and numerals.value(w) is None]

        def verdict(word: str) -> bool | None:
            if word in self.given or not _WORDLIKE.fullmatch(folded(word)):
                return True
            if 2 * len(named) <= len(others):
                return True
            if word not in self.marks:
                return False
            codes = [len(other) for other in named if _CODE.fullmatch(other)]
            if len(word) > 2 or 2 * len(codes) <= len(named) or max(codes) == 1:
                return True
            return False if 2 * codes.count(len(word)) > len(codes) else None

        return {word: verdict(word) for word in alike}
