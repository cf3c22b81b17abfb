"""Writing new numbers as a column writes its own."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from . import numerals


@dataclass(frozen=True)
class Style:
    """By default, float32's digits.

    Attributes:
        places: After the decimal mark, or with `exponent` after the mantissa's.
        whole: Whether the numbers are whole, though they may be written with places.
        padded: Whether zeros at the end are written.
        width: Of the whole part, if zeros are put before it.
        grouping: What stands between thousands.
        affixes: What stands before and after a number, and then a negative one.
        least: The smallest size, where the column has one sign and no 0.
    """

    places: int = 6
    exponent: str = "g"
    decimal: str = "."
    whole: bool = False
    padded: bool = True
    width: int = 0
    grouping: str = ""
    affixes: tuple[tuple[str, str], ...] = (("", ""), ("-", ""))
    least: float = 0.0

    @classmethod
    def of(cls, words: Sequence[str], decimal: str) -> "Style":
        found = [own for word in words if (own := numerals.parts(word, decimal))]
        if not found:
            return cls(decimal=decimal)
        numbers = np.array([numerals.parse(own[0], decimal) for own in found], float)
        powers = [own["power"] or "" for own in found]
        exponent = max(powers)[0] if sum(map(bool, powers)) > len(found) / 2 else ""
        places = [
            len(own["part"] or "") - (0 if exponent else int(power[1:] or 0))
            for own, power in zip(found, powers, strict=True)
        ]
        marks = Counter(re.findall(r"\D", "".join(own["whole"] for own in found)))
        zeros = [len(own["whole"]) for own in found if numerals.leading_zeros(own["whole"])]
        plus, minus = (
            _affixes([own for own, x in zip(found, numbers, strict=True) if (x < 0) == negative])
            for negative in (False, True)
        )
        plus = plus or (re.sub("[-−]", "", minus[0]), minus[1])  # type: ignore[index]
        whole, most = not (numbers % 1).any(), max(0, *places)
        signed = not exponent and ((numbers > 0).all() or (numbers < 0).all())
        return cls(
            most,
            exponent,
            decimal,
            whole,
            len(set(places)) == 1,
            max(zeros, default=0),
            marks.most_common(1)[0][0] if marks else "",
            (plus, minus or ("-" + plus[0].lstrip("+"), plus[1])),
            signed * (1.0 if whole else 10.0**-most),
        )

    def rounded(self, numbers: np.ndarray) -> np.ndarray:
        if self.whole or not (self.exponent or self.places > 15):
            numbers = numbers.round(0 if self.whole else self.places)
        return np.copysign(np.maximum(abs(numbers), self.least), numbers)

    def spelled(self, numbers: np.ndarray) -> np.ndarray:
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


def _affixes(found: list[re.Match[str]]) -> tuple[str, str] | None:
    ends = (max(map(own.end, ("whole", "part", "power"))) for own in found)
    pairs = Counter(
        (own[0][: own.start("whole")], own[0][end:]) for own, end in zip(found, ends, strict=True)
    )
    return pairs.most_common(1)[0][0] if pairs else None
