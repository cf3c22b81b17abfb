"""Numbers as people type them: with either decimal mark, grouped digits, a currency or a %."""

import math
import re
from collections.abc import Iterable

MARKS = (".", ",")
_PLAIN = re.compile(r"-?\d{1,60}(\.\d+)?([eE][-+]?\d\d?)?", re.A)
_SIGN = re.compile("[$€£¥%]")
_SYMBOL = rf"\s*{_SIGN.pattern}?\s*"


def _pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{grouping}'’ \xa0\u202f]\d{{3}})+|\d*"
    return re.compile(
        rf"(?P<sign>[-+−]?){_SYMBOL}(?P<late_sign>-?)(?P<whole>{whole})"
        rf"(?:[{decimal}](?P<part>\d*))?(?P<power>[eE][-+]?\d{{1,3}})?{_SYMBOL}"
    )


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def parts(word: str, decimal: str) -> re.Match[str] | None:
    """The `whole`, `part` and `power` of a number with this decimal mark."""
    return None if parse(word, decimal) is None else _PATTERNS[decimal].fullmatch(word)


def parse(word: str, decimal: str) -> float | None:
    """The finite number that `word` spells with this decimal mark, if it does."""
    if (decimal == "." or "." not in word) and _PLAIN.fullmatch(word):
        return float(word)
    match = _PATTERNS[decimal].fullmatch(word) if len(word) < 64 else None
    if not match or not (match["whole"] or match["part"]):
        return None
    whole = re.sub(r"\D", "", match["whole"])
    magnitude = float(f"0{whole}.{match['part'] or 0}{match['power'] or ''}")
    is_negative = match["sign"] in ("-", "−") or match["late_sign"]
    return (-magnitude if is_negative else magnitude) if math.isfinite(magnitude) else None


def value(word: str, decimal: str = ".") -> float | None:
    """Like `parse`, with the other mark where only that makes a number."""
    number = parse(word, decimal)
    return parse(word, _other_mark(decimal)) if number is None else number


def exact(word: str, decimal: str = ".") -> float | None:
    """Like `value`, but an `int` where a float would round a whole number."""
    number = value(word, decimal)
    if number is None or abs(number) < 2**53 or "e" in word.lower():
        return number
    match = parts(word, decimal) or parts(word, _other_mark(decimal))
    if match is None or (match["part"] or "").strip("0"):
        return number
    return int(re.sub(r"\D", "", match["whole"])) * (-1 if number < 0 else 1)


def affixes(match: re.Match[str]) -> tuple[str, str]:
    """What stands before and after the digits of a number's `parts`, such as signs."""
    end = max(map(match.end, ("whole", "part", "power")))
    return match[0][: match.start("whole")], match[0][end:]


def sign(word: str) -> str:
    """A number's currency or per cent sign, if it has one."""
    return match[0] if (match := _SIGN.search(word)) else ""


def leading_zeros(word: str) -> int:
    return len(match[0]) if (match := re.match(r"0+(?=\d)", word)) else 0


def is_plain(word: str) -> bool:
    """Whether any program would read it as a number."""
    return bool(_PLAIN.fullmatch(word))


def _other_mark(decimal: str) -> str:
    return "," if decimal == "." else "."


def likely_decimal_mark(words: Iterable[str]) -> str | None:
    """The decimal mark with which more of `words` are numbers, or None if there is a tie."""
    lead_of_point = sum((parse(w, ".") is not None) - (parse(w, ",") is not None) for w in words)
    return "." if lead_of_point > 0 else "," if lead_of_point < 0 else None


def ambiguous_word(words: list[str]) -> str | None:
    """A word such as 1,234, if its place among the other numbers depends on the decimal mark."""
    readings = {word: {parse(word, mark) for mark in MARKS} for word in words}
    ambiguous = [word for word, both in readings.items() if len(both - {None}) == 2]
    has_plain_numbers = any(len(both) == 1 and None not in both for both in readings.values())
    return ambiguous[0] if ambiguous and has_plain_numbers else None


def with_decimal_mark(word: str, decimal: str, wanted: str = ".") -> str:
    """`word` with the mark `wanted` if it is a number with the mark `decimal`, else unchanged."""
    if decimal == wanted or parse(word, decimal) is None:
        return word
    return word.translate(str.maketrans(".,", ",."))
