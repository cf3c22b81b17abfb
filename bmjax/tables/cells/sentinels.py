"""Numbers such as -999 that stand for "not measured", known by how far they lie from the rest.

Distances are multiples of the range of a column's other numbers. Neither 0 nor 1 is ever a
sentinel, since many honest columns have a spike there. "Tables with holes" in the manual lists the
distances.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import product

from bmjax.tables.cells import numerals
from bmjax.tables.cells.words import KnownValues, Words

# Among the 15,691 numeric columns of the Rdatasets collection, honest doses, years and top codes
# repeat at up to 13 ranges from the rest. A census's top code of 99999 lies at up to 3.
MIN_DISTANCE, MIN_DISTANCE_OF_USUAL_CODES = 20, 5
MIN_OTHER_NUMBERS = 5  # Fewer distinct numbers do not show the range of a column.
MAX_UNUSUAL_CODES = 3  # At one end of a column, more such numbers are a cluster of real values.
# These are the usual codes: 99, 998, 777, 999.9 and the like, with either sign.
_USUAL_CODES = {-7, -8, -9} | {
    sign * float(code)
    for nines in ("9" * count for count in range(1, 12))
    for code in (
        *(nines + last for last in ("6", "7", "8", "9", "9.9", "9.99")),
        *(digit * (len(nines) + 1) for digit in "78"),
    )
    for sign in (1, -1)
}


def find(columns: Mapping[int, Words], known: KnownValues) -> dict[int, list[int]]:
    """By column, the indices of the words that are sentinels.

    The values that a model has `known` in a column extend its range, and are not sentinels.
    """
    extremes = {k: _extremes(cells, known.get(k, ())) for k, cells in columns.items()}
    codes = {extreme.number for column in extremes.values() for extreme in column if extreme.is_far}
    sentinels: dict[int, list[int]] = {}
    for k, column in extremes.items():
        for extreme in column:
            if extreme.is_far or (extreme.number in codes and extreme.is_apart):
                sentinels.setdefault(k, []).extend(extreme.words)
    return sentinels


class _Extreme:
    """A number outside the range of the `others`, with the `words` that spell it in `count` cells.

    It `is_far` if its own column shows it to be a sentinel. It `is_apart` if it is far enough to
    be one when another column has the same sentinel.
    """

    def __init__(
        self, number: float, words: list[int], count: int, others: Sequence[float]
    ) -> None:
        self.number, self.words = number, words
        low, high = (others[0], others[-1]) if others else (0, 0)
        gap, span = max(low - number, number - high), high - low
        is_only_negative = number < 0 <= low
        self.is_apart = abs(number) >= 7 and (is_only_negative or gap > span > 0)
        if round(number, 2) in _USUAL_CODES and number <= -99:  # Once is enough for such a code.
            self.is_far = is_only_negative or gap > span > 0
        elif round(number, 2) in _USUAL_CODES:
            distance = 1 if is_only_negative else MIN_DISTANCE_OF_USUAL_CODES
            self.is_far = count > 1 and gap > distance * span > 0
        else:
            distance = 1 if is_only_negative else MIN_DISTANCE
            may_be_code = number % 1 == 0 or abs(number) > 1000  # So log(0.001) is no code.
            has_range = len(others) >= MIN_OTHER_NUMBERS
            self.is_far = count > 1 and may_be_code and has_range and gap > distance * span


def _extremes(cells: Words, known: Collection[str]) -> list[_Extreme]:
    """The numbers at the ends of a column's range, and those beyond it."""
    words_of: dict[float | None, list[int]] = {}
    for index, word in enumerate(cells.words):
        words_of.setdefault(numerals.value(word, cells.decimal), []).append(index)
    known_numbers = {numerals.value(word, cells.decimal) for word in known}
    distinct = sorted(number for number in {*words_of, *known_numbers} if number is not None)
    usual_codes = {x for x in distinct if round(x, 2) in _USUAL_CODES} - known_numbers
    rest = [number for number in distinct if number not in usual_codes]
    exempt, counts = known_numbers | {0, 1}, cells.counts

    def judge(number: float, others: list[float]) -> _Extreme:
        return _Extreme(number, words_of[number], counts[words_of[number]].sum(), others)

    # One unusual code would stretch the range and hide another. So the range is that of the fewest
    # numbers that leave only sentinels outside them.
    for low, high in sorted(product(range(MAX_UNUSUAL_CODES + 1), repeat=2), key=sum, reverse=True):
        stop = max(low, len(rest) - high)
        core, outliers = rest[low:stop], rest[:low] + rest[stop:]
        if all(number not in exempt and judge(number, core).is_far for number in outliers):
            break
    outliers += [number for number in usual_codes if not (core and core[0] < number < core[-1])]
    return [
        judge(number, [other for other in core if other != number])
        for number in {*outliers, *core[:1], *core[-1:]} - exempt
    ]
