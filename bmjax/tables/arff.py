"""Weka's ARFF. Filling edits the text in place, so declarations and comments stay."""

import io
import re
from collections.abc import Sequence

from . import numerals
from .sheets import Fills, Sheet, check_size, encoded, spliced

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_CELL = re.compile(rf"[ \t]*+({_QUOTED}|(?: *+[^,%\s])*+) *+([,\t]?)")
_ATTRIBUTE = re.compile(rf"\s*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.I)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


def is_arff(text: str) -> bool:
    return bool(re.match(r"(?:\s|%[^\r\n]*+)*+@(relation|attribute)\s", text, re.I))


def read(path: str, text: str, encoding: str, limited: bool) -> Sheet:
    lines = list(io.StringIO(text, newline=""))
    data = next((n for n, line in enumerate(lines) if re.match(r"\s*@data\b", line, re.I)), None)
    if data is None:
        raise ValueError(f"{path} is ARFF with no @data line")
    attributes = [found for line in lines[:data] if (found := _ATTRIBUTE.match(line))]
    if limited:
        check_size(path, len(lines) - data - 1, len(attributes))
    declared = {
        number: frozenset(_cells(kind[1 : kind.rfind("}")]))
        for number, kind in enumerate(found[2] for found in attributes)
        if kind.startswith("{")
    }
    records: list[list[str]] = [[] for _ in lines[: data + 1]]
    for number, line in enumerate(lines[data + 1 :], data + 2):
        if line.lstrip().startswith("{"):
            raise ValueError(f"{path}, line {number}: sparse ARFF is not read; save it dense")
        records.append(_cells(line) if line.strip()[:1] not in "%" else [])

    def filled(fills: Fills) -> bytes:
        changed = list(lines)
        for number, cells in fills.items():
            words = {column: _typed(word) for column, word in cells.items()}
            changed[number] = spliced(lines[number], _spans(lines[number]), words)
        return encoded("".join(changed), encoding)

    names = [_unquoted(found[1]) for found in attributes]
    return Sheet("arff", records, filled, "ARFF", names=names, declared=declared)


def new(names: Sequence[str], rows: Sequence[Sequence[str]]) -> bytes:
    """Blank cells are unknown."""
    lines = ["@relation table"]
    for number, name in enumerate(names):
        words = sorted({row[number] for row in rows} - {""})
        plain = all(numerals.is_plain(word) for word in words)
        kind = "numeric" if plain else "{" + ",".join(map(_typed, words)) + "}"
        lines.append(f"@attribute {_typed(name)} {kind}")
    lines += ["@data", *(",".join(_typed(cell) if cell else "?" for cell in row) for row in rows)]
    return "".join(f"{line}\n" for line in lines).encode()


def _spans(line: str) -> list[tuple[int, int]]:
    spans = []
    for found in _CELL.finditer(line):
        spans.append(found.span(1))
        if not found[2]:
            break
    return spans


def _cells(line: str) -> list[str]:
    return [_unquoted(line[start:stop]) for start, stop in _spans(line)]


def _unquoted(cell: str) -> str:
    if cell[:1] not in "'\"" or not re.fullmatch(_QUOTED, cell):
        return cell
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), cell[1:-1])


def _typed(word: str) -> str:
    if re.fullmatch(r"[^\s,%'\"{}\\?]+", word):
        return word
    word = re.sub(r"['\\]", r"\\\g<0>", word)
    return "'" + word.translate({ord(mark): f"\\{k}" for k, mark in _ESCAPES.items()}) + "'"
