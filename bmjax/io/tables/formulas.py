"""Which of a workbook's formulas have results that no longer hold once some cells are filled."""

import io
import re
import warnings
from collections.abc import Collection, Iterator

import numpy as np
import openpyxl
from openpyxl.formula.tokenizer import Token, Tokenizer, TokenizerError
from openpyxl.utils import range_boundaries

from .sheets import Place

Box = tuple[str, int, int | None, int, int | None]  # a sheet, and slices of its rows and columns
_ADDRESS = re.compile(r"\$?[A-Z]{1,3}\$?\d+|[$A-Z\d]+:[$A-Z\d]+")


class Dependencies:
    """What every formula reads. One whose addresses are computed is taken to read its own row."""

    def __init__(self, raw: bytes) -> None:
        self.reads: dict[tuple[str, int, int], set[Box]] = {}
        with warnings.catch_warnings(action="ignore"):  # about parts that it would not save
            book = openpyxl.load_workbook(io.BytesIO(raw), read_only=True)
            self.names = {name.lower(): f"={to.value}" for name, to in book.defined_names.items()}
            for sheet in book.worksheets:
                sheet.reset_dimensions()
                for cell in (c for row in sheet.iter_rows() for c in row if c.data_type == "f"):
                    text, row = getattr(cell.value, "text", str(cell.value)), cell.row - 1
                    boxes = set(self._boxes(text or "", sheet.title, row))
                    self.reads[sheet.title, row, cell.column - 1] = boxes

    def stale(self, title: str, places: Collection[Place]) -> set[Place]:
        """The formulas of a sheet that depend on these cells of it, directly or not."""
        cells = [*self.reads, *((title, *place) for place in places)]
        changed = {
            name: np.zeros(np.max([at for own, *at in cells if own == name], axis=0) + 1, bool)
            for name in {cell[0] for cell in cells}
        }
        changed[title][tuple(np.transpose(list(places)))] = True
        waiting, count = dict(self.reads), -1
        while count != (count := len(waiting)):
            hits: dict[Box, bool] = {}
            for (name, row, column), boxes in list(waiting.items()):
                for box in boxes - hits.keys():
                    read = slice(*box[1:3]), slice(*box[3:])
                    hits[box] = box[0] in changed and bool(changed[box[0]][read].any())
                if any(hits[box] for box in boxes):
                    changed[name][row, column] = True
                    del waiting[name, row, column]
        return {cell[1:] for cell in self.reads.keys() - waiting.keys() if cell[0] == title}

    def _boxes(self, formula: str, title: str, row: int, depth: int = 0) -> Iterator[Box]:
        own_row = title, row, row + 1, 0, None
        try:
            tokens = Tokenizer(formula).items
        except (TokenizerError, IndexError):
            tokens = []
        if not tokens or re.search(r"\b(INDIRECT|OFFSET)\(", formula, re.IGNORECASE):
            yield own_row
        for token in (token for token in tokens if token.subtype == Token.RANGE):
            sheet, _, address = token.value.rpartition("!")
            if address.lower() in self.names and depth < len(self.names):
                yield from self._boxes(self.names[address.lower()], title, row, depth + 1)
            elif _ADDRESS.fullmatch(address):
                left, top, right, bottom = range_boundaries(address)
                name = sheet.strip("'").replace("''", "'") or title
                yield name, (top or 1) - 1, bottom, (left or 1) - 1, right
            else:
                yield own_row
