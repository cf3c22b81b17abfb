"""What kind of column some cells make, and its bins."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from bmjax.tables.cells import numerals, spellings
from bmjax.tables.cells.spellings import Meanings
from bmjax.tables.cells.styles import Style
from bmjax.tables.cells.words import ERROR, UNKNOWN, Words, fold_text
from bmjax.tables.columns import SCALES, Column
from bmjax.tables.encoding import binning

CHOICES = ("category", "number", "keep")
# What a file or a dtype can say of a column. A few whole numbers are ordered under either.
NOMINAL, NUMERIC = "nominal", "numeric"
NO_CODES = "no codes"  # The kind is guessed, but numbers are never taken for codes.
MAX_CATEGORIES = 10_000  # Each category takes an entry in every state.
MAX_CATEGORY_BINS = 128  # Rarer categories share the last bin.
MAX_GRADES = 10  # A column with no more distinct whole numbers is "ordered".
MAX_LABELS = 32  # Up to this many distinct numbers may be labels, such as versions 3.1 and 3.10.
MAX_WORDS = 16  # This many words that recur among numbers are values of their own.
SAMPLED_WORDS = 200  # This many distinct words show whether a column holds dates, or phrases.
MIN_CODE_DIGITS = 5  # Numbers that all have this many digits, or more, may be codes.
# The least shares of the distinct words that make a column dates, or that must be digits in codes.
MIN_DATE_SHARE, MIN_DIGITS_SHARE = 0.8, 0.9
# Numbers with words among them are still numbers if the distinct words are at most a quarter as
# many (but this many are always allowed), or if more than this share of the cells are numbers.
ALLOWED_STRAY_WORDS, MIN_NUMERIC_SHARE = 5, 0.9
# Words are no category if over this share of the cells are unique, among more than so many values.
MAX_SINGLETON_SHARE, FEW_CATEGORIES = 0.4, 8
MIN_DISTINCT_SHARE = 0.8  # Above this, numbers that are named like an identifier are one.
MIN_IDENTIFIER_DIGITS = 9  # Distinct numbers that all have one width, of this or more, are one too.
# It takes this many numbers to show that they count the rows in spite of gaps, or are in order.
MIN_CELLS_WITH_GAPS, MIN_CELLS_IN_ORDER = 30, 10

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
_CODE_NAME = re.compile(
    r"(?i:(^|[\W_])(id|key|zip|(post|postal[ _]?|zip)code|(tele)?phone|tel)\.?$|^id[\W_])"
    r"|[a-z]I[Dd]$"
)
_NUMBER_NAME = re.compile(r"(^|[\W_])(no|nr|number|code)\.?$", re.I)
_REMARK_NAME = re.compile(r"(^|[\W_])(notes?|comments?|remarks?)$", re.I)


def column(
    name: str,
    cells: Words,
    bins: int,
    choice: str | None = None,
    apart: Collection[float | str] = (),
    unordered: bool = False,
) -> Column:
    """The column of `cells`, with at most `bins` for numbers.

    `choice` overrides its kind. Other columns may show that the spellings of some meanings are
    `apart`, or that its numbers are `unordered` codes.
    """
    meanings, choice = spellings.meanings(cells), None if choice == NO_CODES else choice
    guess_kind = _kind_of_words if unordered else _guess_kind
    kind = guess_kind(name, cells, meanings)
    are_codes = unordered and kind == "category"
    if choice and not are_codes and (choice, kind) != (NOMINAL, "ordered"):
        kind = _kind_by_choice(name, meanings, choice)
    if kind not in ("category", *SCALES):
        return Column(name, kind)
    if may_separate(kind, choice, len(meanings)):
        keys = _meanings_to_split(meanings, apart, always=bool(choice))
        if not all(isinstance(key, str) for key in keys):  # Its numbers are labels.
            kind = "category"
            keys = _meanings_to_split(meanings, {*apart, *_numbers(meanings)}, always=bool(choice))
        meanings = spellings.split_spellings(meanings, keys) if kind == "category" else meanings
    ordered = sorted(_numbers(meanings))
    words = sorted(key for key in meanings if isinstance(key, str))
    if kind in SCALES:
        words = _recurring_words(meanings, words)
    values, counts = _usual_spellings(meanings, [*ordered, *words])
    if len(values) == 1 or (len(values) == 2 and kind != "number"):
        kind = "constant" if len(values) == 1 else "binary"
    if kind == "number":
        return _number_column(name, meanings, words, cells.decimal, bins)
    indices = _category_bins(counts).tolist()
    return Column(name, kind, tuple(values), counts.tolist(), indices, cells.decimal)


def may_separate(kind: str, choice: str | None, meanings: int) -> bool:
    """Whether spellings can be different values. Among many numbers, 1.5 and 1.50 are not."""
    return choice not in ("number", NUMERIC) and (kind not in SCALES or meanings <= MAX_LABELS)


def like_codes(column: Column, cells: Words) -> bool:
    """Whether these numbers could be postcodes or account numbers, by their form or their name."""
    if column.kind not in SCALES:
        return False
    digits = [word for word in cells.words if re.fullmatch(r"\+?[\d ]+", word)]
    if len(digits) < MIN_DIGITS_SHARE * len(cells.words) - column.words:
        return False
    widths, mostly_repeat = set(map(len, digits)), 2 * len(cells.words) < cells.counts.sum()
    have_one_width = len(widths) == 1 and min(widths) >= MIN_CODE_DIGITS
    has_code_name = is_named_as_code(column.name) and (have_one_width or column.kind == "number")
    are_round_amounts = all(word.endswith("0") for word in digits)
    repeat_at_one_width = have_one_width and mostly_repeat and not are_round_amounts
    return has_code_name or repeat_at_one_width or any(map(numerals.leading_zeros, digits))


def is_named_as_code(name: str) -> bool:
    return bool(_CODE_NAME.search(name))


def _meanings_to_split(
    meanings: Meanings, apart: Collection[float | str], always: bool
) -> list[float | str]:
    """The meanings whose spellings are different values."""
    return [
        key
        for key, variants in meanings.items()
        if len(variants) > 1
        and (
            always
            or key in apart
            or len(meanings) == 1
            or not spellings.are_one_value(variants)
            or (len(meanings) <= MAX_LABELS and spellings.look_like_versions(variants))
        )
    ]


def _recurring_words(meanings: Meanings, words: list[str]) -> list[str]:
    recurring = [w for w in words if meanings[w].total() > 1 and not ERROR.fullmatch(w.upper())]
    return sorted(sorted(recurring, key=lambda word: -meanings[word].total())[:MAX_WORDS])


def _numbers(meanings: Meanings) -> Meanings:
    return {key: spellings for key, spellings in meanings.items() if not isinstance(key, str)}


def _count_cells(meanings: Meanings) -> int:
    return sum(variants.total() for variants in meanings.values())


def _kind_by_choice(name: str, meanings: Meanings, choice: str) -> str:
    if choice == "keep" or not meanings:
        return "kept" if meanings else "empty"
    if choice in ("number", NUMERIC) and not _numbers(meanings):
        raise ValueError(f"column {name!r} cannot be read as numbers: it has none")
    if choice in ("number", NUMERIC):
        return choice if choice == "number" else _numeric_kind(meanings)
    if len(meanings) > MAX_CATEGORIES:
        raise ValueError(
            f"column {name!r} has {len(meanings):,} categories; the limit is {MAX_CATEGORIES:,}"
        )
    return "category"


def _guess_kind(name: str, cells: Words, meanings: Meanings) -> str:
    """Dates first. Then numbers, if few words stray among them. Otherwise the column is words."""
    if not meanings:
        return "empty"
    known, numbers = _count_cells(meanings), _numbers(meanings)
    sample = [fold_text(word) for word in cells.words[:SAMPLED_WORDS]]
    are_dates = [bool(DATE.fullmatch(word) or _COMPACT_DATE.fullmatch(word)) for word in sample]
    if np.mean(are_dates) >= MIN_DATE_SHARE:
        return "date"
    # Limits of detection, such as <0.5, count as numbers.
    limits = {key: meanings[key] for key in meanings if str(key).startswith(tuple("<>≤≥"))}
    strays = len(meanings) - len(numbers)
    numeric_share = (_count_cells(numbers) + _count_cells(limits)) / known
    has_few_strays = strays <= np.clip(len(numbers) / 4, ALLOWED_STRAY_WORDS, MAX_WORDS)
    # They are too many to be grades, or there are at least three and none repeats.
    are_measurements = len(numbers) > MAX_GRADES or 3 <= len(numbers) == _count_cells(numbers)
    if not strays or (are_measurements and (has_few_strays or numeric_share > MIN_NUMERIC_SHARE)):
        return "identifier" if _is_identifier(name, cells, numbers) else _numeric_kind(meanings)
    return _kind_of_words(name, cells, meanings)


def _kind_of_words(name: str, cells: Words, meanings: Meanings) -> str:
    """A category, unless the words hardly repeat or the column is named like a remark."""
    known = _count_cells(meanings)
    singletons = sum(variants.total() == 1 for variants in meanings.values())
    are_phrases = np.mean([" " in word for word in cells.words[:SAMPLED_WORDS]]) > 0.5
    if are_phrases and (_REMARK_NAME.search(name) or singletons == known):
        return "text"
    never_repeat = singletons == known > 3  # Up to three cells are too few to tell.
    hardly_repeat = singletons > MAX_SINGLETON_SHARE * known and len(meanings) > FEW_CATEGORIES
    if never_repeat or hardly_repeat or len(meanings) > MAX_CATEGORIES:
        return "text" if are_phrases else "identifier"
    return "category"


def _numeric_kind(meanings: Meanings) -> str:
    """A few whole numbers that repeat, or two values, are "ordered". Others are a "number"."""
    are_whole = all(not isinstance(key, str) and key % 1 == 0 for key in meanings)
    are_grades = are_whole and len(meanings) <= min(MAX_GRADES, _count_cells(meanings) / 2)
    are_two_measurements = len(meanings) == _count_cells(meanings) == 2 and set(meanings) != {0, 1}
    is_two_valued = len(meanings) <= 2 and not are_two_measurements
    return "ordered" if are_grades or is_two_valued else "number"


def _is_identifier(name: str, cells: Words, numbers: Meanings) -> bool:
    """Whole numbers that hardly repeat, and are named so, count the rows or have a fixed width."""
    values, known = np.array(list(numbers), float), _count_cells(numbers)
    if len(values) < 3 or (values % 1).any() or values.min() < 0:
        return False
    is_named_so = is_named_as_code(name) or _NUMBER_NAME.search(name)
    if is_named_so and len(values) > MIN_DISTINCT_SHARE * known:
        return True
    if len(values) < known:
        return False
    widths, span = {len(word) for word in cells.words}, np.ptp(values)
    are_padded = any(word[0] == "0" for word in cells.words)
    have_fixed_width = len(widths) == 1 and (min(widths) >= MIN_IDENTIFIER_DIGITS or are_padded)
    count_rows = span + 1 == known or (
        known >= MIN_CELLS_WITH_GAPS and span < 2 * len(cells.of_rows)
    )
    in_order = known >= MIN_CELLS_IN_ORDER and (np.diff(values) > 0).all()
    return bool(have_fixed_width or (count_rows and (in_order or UNKNOWN not in cells.of_rows)))


def _category_bins(counts: np.ndarray) -> np.ndarray:
    if len(counts) <= MAX_CATEGORY_BINS:
        return np.arange(len(counts))
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    return np.minimum(ranks, MAX_CATEGORY_BINS - 1)


def _number_column(
    name: str, meanings: Meanings, words: list[str], decimal: str, bins: int
) -> Column:
    """Its values are means of pooled cells, and then the `words` that recur among them."""
    numbers = sorted(_numbers(meanings))
    typed, counts = _usual_spellings(meanings, numbers)
    style = Style.of(typed, decimal)
    usual = dict(zip(numbers, typed, strict=True))
    pools: dict[str, binning.Pool] = {}
    for pool in binning.pools(np.array(numbers, float), counts, bins):
        value = style.rounded(np.array([pool.value]))
        word = usual.get(value.item()) or style.spell(value)[0]
        # Two pools are written alike if their numbers have more digits than float64 holds.
        pools[word] = pool._replace(cells=pool.cells + (pools[word].cells if word in pools else 0))
    _, spreads, pool_counts = zip(*pools.values(), strict=True)
    indices = binning.assign_bins(np.array(pool_counts), bins).tolist()
    words, word_counts = _usual_spellings(meanings, words)
    return Column(
        name,
        "number",
        (*pools, *words),
        (*pool_counts, *word_counts.tolist()),
        (*indices, *range(indices[-1] + 1, indices[-1] + 1 + len(words))),
        decimal,
        words=len(words),
        stored_style=style,
        spreads=spreads,
    )


def _usual_spellings(
    meanings: Meanings, keys: Sequence[float | str]
) -> tuple[list[str], np.ndarray]:
    """The most common spelling of each of these meanings, and its count of cells."""
    words = [meanings[key].most_common(1)[0][0] for key in keys]
    return words, np.array([meanings[key].total() for key in keys], int)
