"""Which of a sheet's formulas have results that no longer hold once some cells are filled."""

import re
from collections.abc import Iterator, Mapping

import numpy as np
from openpyxl.formula.tokenizer import Token, Tokenizer, TokenizerError
from openpyxl.utils import range_boundaries

from .sheets import Place

Box = tuple[int, int | None, int, int | None]  # top, bottom, left, right, as slices take them
EVERYTHING: Box = (0, None, 0, None)
MOST_PASSES = 20


def stale(formulas: Mapping[Place, str], title: str, changed: np.ndarray) -> set[Place]:
    """The formulas that depend on the `changed` cells (rows, columns), or on such formulas."""
    changed = changed.copy()
    found: set[Place] = set()
    boxes = {place: set(_boxes(text, title, place[0])) for place, text in sorted(formulas.items())}
    for _ in range(MOST_PASSES):
        hits: dict[Box, bool] = {}
        count = len(found)
        for place in (place for place in boxes if place not in found):
            for box in boxes[place] - hits.keys():
                hits[box] = bool(changed[slice(*box[:2]), slice(*box[2:])].any())
            if any(hits[box] for box in boxes[place]):
                changed[place] = True
                found.add(place)
        if len(found) == count:
            return found
    return set(formulas)


def _boxes(formula: str, title: str, row: int) -> Iterator[Box]:
    """What a formula reads of its own sheet. A name or a computed address may be any cell."""
    try:
        tokens = Tokenizer(formula).items
    except (TokenizerError, IndexError):
        tokens = []
    if not tokens or re.search(r"\b(INDIRECT|OFFSET)\(", formula, re.IGNORECASE):
        yield EVERYTHING
    for token in (token for token in tokens if token.subtype == Token.RANGE):
        sheet, _, address = token.value.rpartition("!")
        if sheet.strip("'").replace("''", "'") not in ("", title):
            continue
        if not re.fullmatch(r"\$?[A-Z]{1,3}\$?\d+|[$A-Z\d]+:[$A-Z\d]+", address):
            own_row = "#This Row" in address or "[@" in address
            yield (row, row + 1, 0, None) if own_row else EVERYTHING
            continue
        left, top, right, bottom = range_boundaries(address)
        yield (top or 1) - 1, bottom, (left or 1) - 1, right
