"""What kind of column some cells make, and its bins."""

import re
from collections import Counter

import numpy as np

from .columns import Column, meaning
from .words import UNKNOWN, Words, folded

CHOICES = ("category", "number", "keep")
# What a file or a dtype can say of a column. A few whole numbers are ordered under either.
NOMINAL, NUMERIC = "nominal", "numeric"
MOST_CATEGORIES = 10_000
MOST_BINS = 128  # rarer categories share the last
MOST_ORDERED = 10  # whole numbers with so few values may be grades or codes
VALUES_IN_A_BIN = 16
TAILS = 0.8  # below 1, bins hold fewer cells toward the ends, where the numbers lie far apart

_MONTH = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?)\.?"
)
_DAY = (
    r"\d{4}[-/.] ?\d{1,2}[-/.] ?\d{1,2}|\d{1,2}[-/.] ?\d{1,2}[-/.] ?\d\d(\d\d)?"
    r"|(19|20)\d\d[-/](0\d|1[0-2])|\d{1,2}/(19|20)\d\d"
    rf"|\d{{1,2}}(st|nd|rd|th|\.)?[- ]({_MONTH}[-, ]+\d{{2,4}}|[^\W\d]+\.? (19|20)\d\d)"
    rf"|{_MONTH}[- ](\d{{1,2}}(st|nd|rd|th)?,? )?\d{{2,4}}"
)
_TIME = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|gmt|[-+]\d\d:?\d\d)?"
DATE = re.compile(rf"([a-z]+,? )?({_DAY})(,?[ t]{_TIME})?|{_TIME}")
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d")
_IDENTIFYING = re.compile(
    r"(?i:(^|[\W_])(id|key|no|nr|number|code|phone|zip)\.?$|^id[\W_])|[a-z]I[Dd]$"
)
_REMARKING = re.compile(r"(^|[\W_])(notes?|comments?|remarks?)$", re.I)

Meanings = dict[float | str, Counter[str]]  # how often each is spelled in which way


def column(name: str, cells: Words, bins: int, choice: str | None = None) -> Column:
    """The column of `cells`, with at most `bins` for numbers. `choice` overrides its kind."""
    meanings: Meanings = {}
    for word, count in zip(cells.words, cells.counts.tolist(), strict=True):
        meanings.setdefault(meaning(word, cells.decimal), Counter())[word] = count
    kind = _guessed(name, cells, meanings)
    if choice and (choice, kind) != (NOMINAL, "ordered"):
        kind = _chosen(name, meanings, choice)
    if kind in ("ordered", "number"):
        meanings = _numbers(meanings)
    elif kind != "category":
        return Column(name, kind)
    keys = sorted(meanings, key=lambda key: (isinstance(key, str), key))
    values = np.array([meanings[key].most_common(1)[0][0] for key in keys], object)
    counts = np.array([meanings[key].total() for key in keys])
    if len(keys) <= 2:
        kind = ("constant", "binary")[len(keys) - 1] if kind != "number" or len(keys) < 2 else kind
    if kind == "number":
        kept, counts, places = _number_bins(counts, bins)
        values = values[kept]
    else:
        places = _category_bins(counts)
    return Column(name, kind, values.tolist(), counts.tolist(), places.tolist(), cells.decimal)


def _numbers(meanings: Meanings) -> Meanings:
    return {key: spellings for key, spellings in meanings.items() if not isinstance(key, str)}


def _cells(meanings: Meanings) -> int:
    return sum(spellings.total() for spellings in meanings.values())


def _chosen(name: str, meanings: Meanings, choice: str) -> str:
    if choice == "keep" or not meanings:
        return "kept" if meanings else "empty"
    if choice in ("number", NUMERIC) and not _numbers(meanings):
        raise ValueError(f"column {name!r} cannot be read as numbers: it has none")
    if choice in ("number", NUMERIC):
        return choice if choice == "number" else _numeric_kind(_numbers(meanings))
    if len(meanings) > MOST_CATEGORIES:
        raise ValueError(
            f"column {name!r} has {len(meanings):,} categories; the limit is {MOST_CATEGORIES:,}"
        )
    return "category"


def _guessed(name: str, cells: Words, meanings: Meanings) -> str:
    if not meanings:
        return "empty"
    known, numbers = _cells(meanings), _numbers(meanings)
    some = [folded(word) for word in cells.words[:200]]
    if np.mean([bool(DATE.fullmatch(w) or _COMPACT_DATE.fullmatch(w)) for w in some]) >= 0.8:
        return "date"
    strays, share = len(meanings) - len(numbers), _cells(numbers) / known
    if not strays or (len(numbers) > MOST_ORDERED and share > (0.5 if strays <= 5 else 0.9)):
        return "identifier" if _identifies(name, cells, numbers) else _numeric_kind(numbers)
    single = sum(spellings.total() == 1 for spellings in meanings.values())
    spaced = np.mean([" " in word for word in some]) > 0.5
    if spaced and (_REMARKING.search(name) or single == known):
        return "text"
    unlike = single == known > 3 or (single > 0.4 * known and len(meanings) > 8)
    if unlike or len(meanings) > MOST_CATEGORIES:
        return "text" if spaced else "identifier"
    return "category"


def _numeric_kind(numbers: Meanings) -> str:
    whole = all(float(number).is_integer() for number in numbers)
    few = whole and len(numbers) <= min(MOST_ORDERED, _cells(numbers) / 2)
    return "ordered" if few or len(numbers) <= 2 else "number"


def _identifies(name: str, cells: Words, numbers: Meanings) -> bool:
    """Whole numbers that hardly repeat, and are named so, count the rows or have a fixed width."""
    values, known = np.array(list(numbers), float), _cells(numbers)
    if len(values) < 3 or (values % 1).any() or values.min() < 0:
        return False
    if _IDENTIFYING.search(name) and len(values) > 0.8 * known:
        return True
    if len(values) < known:
        return False
    widths = {len(word) for word in cells.words}
    fixed = len(widths) == 1 and (min(widths) > 8 or any(word[0] == "0" for word in cells.words))
    counting = np.ptp(values) + 1 == known or (
        known >= 30 and np.ptp(values) < 2 * len(cells.of_rows)
    )
    in_order = known >= 10 and (np.diff(values) > 0).all()
    return bool(fixed or (counting and (in_order or UNKNOWN not in cells.of_rows)))


def _category_bins(counts: np.ndarray) -> np.ndarray:
    if len(counts) <= MOST_BINS:
        return np.arange(len(counts))
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    return np.minimum(ranks, MOST_BINS - 1)


def _number_bins(counts: np.ndarray, bins: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which of the ascending values are kept, the counts that they stand for, and their bins."""
    ranks = np.arange(len(counts))
    if len(counts) <= bins:
        return ranks, counts, ranks
    middles = (np.cumsum(counts) - counts / 2) / counts.sum()
    stretched = 1 / (1 + (1 / middles - 1) ** TAILS)
    places = np.unique((stretched * bins).astype(int), return_inverse=True)[1]
    kept = []
    for own in np.split(ranks, np.flatnonzero(np.diff(places)) + 1):
        levels = np.linspace(0, 1, VALUES_IN_A_BIN)
        kept.append(np.unique(np.quantile(own, levels, weights=counts[own], method="inverted_cdf")))
    chosen = np.concatenate(kept).astype(int)
    nearest = np.searchsorted((chosen[1:] + chosen[:-1]) / 2, ranks)
    return chosen, np.bincount(nearest, counts).astype(int), places[chosen]
