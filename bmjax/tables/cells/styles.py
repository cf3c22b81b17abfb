"""Writing new numbers as a column writes its own."""

import math
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import compress
from statistics import mode

import numpy as np

from bmjax.tables.cells import numerals

MIN_NUMBERS_FOR_A_STEP = 10  # Fewer distinct numbers may share a divisor by chance.
UNBOUNDED = sys.float_info.max  # JSON has no infinity.


@dataclass(frozen=True)
class Style:
    """How a column writes its numbers. The default shows as many digits as float32 holds."""

    places: int = 6  # After the decimal mark, of the mantissa if there is an `exponent`.
    exponent: str = "g"  # Python's format type "e", "E" or "g", or blank for a fixed point.
    decimal: str = "."
    whole: bool = False  # Whether the numbers are whole, though they may be written with places.
    padded: bool = True  # Whether zeros at the end are written.
    width: int = 0  # Of the whole part, if zeros are put before it.
    grouping: str = ""  # What stands between thousands.
    # What stands before and after a number, and then before and after a negative one.
    affixes: tuple[tuple[str, str], ...] = (("", ""), ("-", ""))
    # They keep a column's sign, a share under 1, and a percentage under 100.
    bounds: tuple[float, float] = (-UNBOUNDED, UNBOUNDED)
    step: float = 1.0  # What whole numbers are all multiples of.

    @classmethod
    def of(cls, words: Sequence[str], decimal: str) -> "Style":
        """The style that these distinct words have in common, or that most of them have."""
        matches = [match for word in words if (match := numerals.parts(word, decimal))]
        if not matches:
            return cls(decimal=decimal)
        numbers = np.array([numerals.parse(match[0], decimal) for match in matches], float)
        powers = [match["power"] or "" for match in matches]
        exponent = max(powers)[0] if sum(map(bool, powers)) > len(matches) / 2 else ""
        places = [
            len(match["part"] or "") - (0 if exponent else int(power[1:] or 0))
            for match, power in zip(matches, powers, strict=True)
        ]
        marks = re.findall(r"\D", "".join(match["whole"] for match in matches))
        zeros = [len(match["whole"]) for match in matches if numerals.leading_zeros(match["whole"])]
        affixes = list(map(numerals.affixes, matches))
        plus, minus = list(compress(affixes, numbers >= 0)), list(compress(affixes, numbers < 0))
        before, after = mode(plus) if plus else (re.sub("[-−]", "", mode(minus)[0]), mode(minus)[1])
        whole, max_places = not (numbers % 1).any(), max(0, *places)
        smallest = 1.0 if whole else 10.0**-max_places  # The least positive number to write.
        if exponent and not whole:
            smallest = 10.0 ** (Decimal(abs(numbers).min()).adjusted() - 3)
        has_step = whole and len(numbers) >= MIN_NUMBERS_FOR_A_STEP
        step = math.gcd(*map(int, numbers)) if has_step else 1
        return cls(
            places=max_places,
            exponent=exponent,
            decimal=decimal,
            whole=whole,
            padded=len(set(places)) == 1,
            width=max(zeros, default=0),
            grouping=mode(marks or [""]),
            affixes=((before, after), mode(minus or [("-" + before.lstrip("+"), after)])),
            bounds=_bounds(numbers, float(max(smallest, step if whole else 0)), "%" in after),
            step=float(step),
        )

    def rounded(self, numbers: np.ndarray) -> np.ndarray:
        if self.whole:
            numbers = (numbers / self.step).round() * self.step
        elif not (self.exponent or self.places > 15):
            numbers = numbers.round(self.places)
        return numbers.clip(*self.bounds)

    def as_spelled(self, numbers: np.ndarray) -> list[float]:
        """The floats that `spell`'s words stand for. Python rounds as it formats. NumPy doesn't."""
        return [
            round(number, self.places - (Decimal(number).adjusted() if self.exponent else 0)) + 0.0
            for number in self.rounded(numbers).tolist()  # Adding 0.0 turns -0.0 into 0.0.
        ]

    def spell(self, numbers: np.ndarray) -> np.ndarray:
        return np.array(list(map(self._word, self.rounded(np.float64(numbers)).tolist())), object)  # type: ignore[arg-type]

    def _word(self, number: float) -> str:
        if self.exponent:
            digits = f"{abs(number):.{self.places + (self.exponent == 'g')}{self.exponent}}"
        else:
            whole, _, part = f"{abs(number):,.{self.places}f}".partition(".")
            whole = whole if self.grouping else whole.replace(",", "").zfill(self.width)
            part = part if self.padded else part.rstrip("0")
            digits = f"{whole}.{part}" if part else whole
        before, after = self.affixes[number < 0]
        return before + digits.translate({ord("."): self.decimal, ord(","): self.grouping}) + after


def _bounds(numbers: np.ndarray, smallest: float, per_cent: bool) -> tuple[float, float]:
    low, high = numbers.min(), numbers.max()
    if low < 0:
        return -UNBOUNDED, UNBOUNDED if high > 0 else (-smallest if high < 0 else 0.0)
    is_percentage = high == 100 or (per_cent and high < 100)
    # Numbers whose largest is just under 1, or 1 itself, are taken for shares.
    ceiling = 1 if 0.9 <= high <= 1 else 100 if is_percentage else UNBOUNDED
    return smallest if low > 0 else 0.0, ceiling
