"""Which words of a column are spellings of one value."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection

from bmjax.tables.cells import numerals
from bmjax.tables.cells.words import UNKNOWN, Words, fold_text

TRUTHS = ("true", "false", "yes", "no", "y", "n")
# Letter case has a meaning in symbols such as mW and AaBb, and seldom in longer words.
MAX_SYMBOL_LETTERS = 4

Meanings = dict[float | str, Counter[str]]  # By meaning, the count of every spelling.


def meaning(word: str, decimal: str) -> float | str:
    """A key that is shared by all spellings of a value: Yes, YES and "yes.", or 1 and 1.0."""
    number = numerals.exact(word, decimal)
    return (fold_text(word).removesuffix(".") or word) if number is None else number


def meanings(cells: Words) -> Meanings:
    """A column's words by meaning. An amount in a currency other than its usual one is text."""
    counts = dict(zip(cells.words, cells.counts.tolist(), strict=True))
    keys = {word: meaning(word, cells.decimal) for word in counts}
    signs: Counter[str] = Counter()
    for word, key in keys.items():
        if not isinstance(key, str) and (sign := numerals.sign(word)):
            signs[sign] += counts[word]
    rare_signs = [sign for sign, _ in signs.most_common()[1:]]
    by_meaning: Meanings = {}
    for word, key in keys.items():
        is_foreign = rare_signs and not isinstance(key, str) and numerals.sign(word) in rare_signs
        by_meaning.setdefault(word if is_foreign else key, Counter())[word] = counts[word]
    return by_meaning


def are_one_value(words: Collection[str]) -> bool:
    """Whether words of the same meaning differ only as people's typing of one value does."""
    if numerals.value(next(iter(words))) is not None:
        signs = {numerals.sign(word) for word in words} - {""}
        return len(signs) < 2 and len({numerals.leading_zeros(word) for word in words}) == 1
    forms = {" ".join(unicodedata.normalize("NFKC", w).split()).removesuffix(".") for w in words}
    if len(forms) == 1 or len(lower := {form.lower() for form in forms}) > 1:
        return len(forms) == 1
    word = lower.pop()
    letters = sum(map(str.isalpha, word))
    title_case = {word.title(), word.capitalize()} if letters > 2 or word in (*TRUTHS, "ok") else ()
    mixed_case = forms - {word, word.upper(), *title_case}  # McDonald, mW, AaBbCc
    # A run of three letters in one case, or a space, shows a name rather than a symbol.
    return all(
        letters > MAX_SYMBOL_LETTERS and re.search("[a-z]{3}|[A-Z]{3}| ", form)
        for form in mixed_case
    )


def is_tick_box(cells: Words) -> bool:
    """Whether a column has one value and blanks, as under a survey's box that was not ticked."""
    if not cells.words or UNKNOWN not in cells.of_rows:
        return False
    first = meaning(cells.words[0], cells.decimal)
    is_constant = all(meaning(word, cells.decimal) == first for word in cells.words)
    return is_constant and are_one_value(cells.words)


def look_like_versions(spellings: Counter[str]) -> bool:
    """Whether both 3.1 and 3.10, say, recur: the first two versions that are equal as numbers."""
    return {"1", "10"} <= {w.partition(".")[2] for w, count in spellings.items() if count > 1}


def split_spellings(by_meaning: Meanings, keys: Collection[float | str]) -> Meanings:
    """Each spelling of these meanings becomes a value of its own."""
    apart: Meanings = {
        f"{key} {word}": Counter({word: count})
        for key in keys
        for word, count in by_meaning[key].items()
    }
    return {key: spellings for key, spellings in by_meaning.items() if key not in keys} | apart
