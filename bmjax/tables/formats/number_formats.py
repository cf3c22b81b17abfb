"""A workbook's number formats: how a value is shown, and which format shows a number as typed."""

import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

from bmjax.tables.cells import numerals
from bmjax.tables.cells.words import format_number

GENERAL = "General"
MAX_DIGITS = 15  # A spreadsheet shows zeros for any further digits of a whole number.
# These two built-in formats follow the reader's locale, so they are shown in ISO order.
_LOCAL_DATES = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm"}
_STRFTIME_CODES = {"yy": "%y", "yyyy": "%Y", "mmm": "%b", "mmmm": "%B", "ddd": "%a", "dddd": "%A"}
_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|am/pm|y+|m+|d+|h+|s+|e[-+]0+|.', re.I | re.S)
_DIGIT, _POWER = re.compile(r"[0#?]"), re.compile(r"[eE][-+]0+")


def display(value: Any, format: str = GENERAL) -> str:
    """A value as the sheet shows it, but with every digit that the format would round away."""
    if isinstance(value, date | time):
        return _display_date(value, _tokens(_LOCAL_DATES.get(format, format))) or plain(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return plain(value)
    digits = _display_number(Decimal(plain(abs(value))), _tokens(format))
    return ("-" if value < 0 else "") + digits if digits else plain(value)


def plain(value: Any) -> str:
    """A value as text that any program would read."""
    if isinstance(value, timedelta):
        minutes, seconds = divmod(abs(value.total_seconds()), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:02g}"
    if isinstance(value, date):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bool):
        return str(value).upper()
    return "" if value is None else format_number(value) if isinstance(value, float) else str(value)


def digits_and_format(word: str, decimal: str) -> tuple[str, str] | None:
    """A number's plain digits, and the format that shows it as `word`."""
    match = numerals.parts(word, decimal)
    if match is None:
        return None
    whole, fraction, power = match["whole"], match["part"], match["power"]
    value = Decimal(repr(numerals.parse(word, decimal))).scaleb(-2 if "%" in word else 0)
    if (digits := format_number(float(value))) == word:
        return digits, GENERAL
    group_marks = re.sub(r"\d", "", whole)
    is_grouped = group_marks[:1] in numerals.MARKS
    body = "#,##0" if is_grouped else "0" + "".join(rf"\{mark}000" for mark in group_marks)
    body += (f".{'0' * len(fraction)}" if fraction else "") + (f"{power[0]}+00" if power else "")
    affixes = (re.sub("[-−]", "", affix) for affix in numerals.affixes(match))
    before, after = (re.sub("[^%]+", r'"\g<0>"', affix) for affix in affixes)
    return digits, before + body + after


def is_code(word: str, decimal: str) -> bool:
    """Whether these digits would lose something as a number: leading zeros, or their end."""
    match = numerals.parts(word, decimal)
    if match is None or numerals.leading_zeros(word):
        return match is not None
    whole = re.sub(r"\D", "", match["whole"])
    if not (match["part"] or match["power"]):
        return len(whole) > MAX_DIGITS
    written = Decimal(f"0{whole}.{match['part'] or 0}{match['power'] or ''}")
    last_digit = Decimal(1).scaleb(int(written.as_tuple().exponent))
    as_float = float(written)
    return Decimal(repr(as_float)) != written and abs(Decimal(as_float) - written) > last_digit / 2


@lru_cache(maxsize=256)
def _tokens(format: str) -> list[str]:
    """The tokens of a format's first section, which is for positive numbers."""
    tokens = [*_TOKEN.findall(format), ";"]
    return tokens[: tokens.index(";")]


def _literal(token: str) -> str:
    if currency := re.match(r"\[\$([^-\]]*)", token):
        return currency[1]
    return {'"': token[1:-1], "\\": token[1:], "[": "", "_": "", "*": ""}.get(token[0], token)


def _display_number(value: Decimal, tokens: list[str]) -> str | None:
    """A positive number in a format, or None for General, fractions and counts in thousands."""
    places = [k for k, t in enumerate(tokens) if t == "." or _DIGIT.match(t) or _POWER.match(t)]
    if not places or "/" in tokens or "," in tokens[places[-1] :] or ",." in "".join(tokens):
        return None
    start, stop = places[0], places[-1] + 1
    before, body, after = tokens[:start], tokens[start:stop], tokens[stop:]
    value = value.scaleb(2 * tokens.count("%"))
    exponent = value.adjusted() if value and _POWER.match(body[-1]) else 0
    power = f"{body.pop()[0]}{exponent:+03d}" if _POWER.match(body[-1]) else ""
    whole, _, fraction = f"{value.scaleb(-exponent).normalize():f}".partition(".")
    point = body.index(".") if "." in body else len(body)
    fraction = fraction.ljust(body[point:].count("0"), "0")
    digits = _place_digits(whole.zfill(body[:point].count("0")), body[:point])
    digits += f".{fraction}" if fraction else ""
    return "".join([*map(_literal, before), digits, power, *map(_literal, after)]).strip()


def _place_digits(digits: str, tokens: list[str]) -> str:
    """Put a whole number's digits into a format from the right, among any dashes and brackets."""
    if "," in tokens:
        return f"{int(digits):,}"
    text = ""
    for token in reversed(tokens[1:]):
        text = (digits[-1:] if _DIGIT.match(token) else _literal(token)) + text
        digits = digits[:-1] if _DIGIT.match(token) else digits
    return digits + text


def _display_date(value: date | time, tokens: list[str]) -> str | None:
    """A date or a time in a format, or None if the format would hide a part of it."""
    has_date = isinstance(value, date)
    if not isinstance(value, datetime):
        both = (value, time()) if isinstance(value, date) else (date.min, value)
        value = datetime.combine(*both)
    fields = {k: token.lower() for k, token in enumerate(tokens) if token[0] in "ymdhsYMDHS"}
    kinds = ["", *(field[0] for field in fields.values()), ""]
    for k, before, after in zip(fields, kinds, kinds[2:], strict=False):
        if before == "h" or after == "s":  # Here m means minutes, which we call n.
            fields[k] = fields[k].replace("m", "n")
    half_days = [k for k, token in enumerate(tokens) if token.lower() == "am/pm"]
    hour = (value.hour % 12 or 12) if half_days else value.hour
    numbers = {"m": value.month, "d": value.day, "h": hour, "n": value.minute, "s": value.second}
    # A format may hide only the parts that are 0 here, such as the time of a date at midnight.
    parts = numbers | {"y": has_date, "m": value.month - 1, "d": value.day - 1, "h": value.hour}
    hidden = parts.keys() - {field[0] for field in fields.values()}
    if value.microsecond or not fields or any(parts[kind] for kind in hidden):
        return None
    texts = dict.fromkeys(half_days, value.strftime("%p")) | {
        k: value.strftime(_STRFTIME_CODES[field])
        if field in _STRFTIME_CODES
        else f"{numbers.get(field[0], value.year):0{len(field)}d}"
        for k, field in fields.items()
    }
    return "".join(texts.get(k) or _literal(token) for k, token in enumerate(tokens))
