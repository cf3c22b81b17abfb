"""Weka's ARFF. Filling edits the text in place, so declarations and comments stay."""

import io
import re
from collections.abc import Sequence

from bmjax.io.files import Text

from . import numerals
from .kinds import MOST_LABELS
from .number_formats import is_code
from .sheets import Fills, Sheet, check_size, spliced

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_CELL = re.compile(rf"[ \t]*+({_QUOTED}|(?: *+[^,%\s])*+) *+([,\t]?)")
_ATTRIBUTE = re.compile(rf"\s*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.I)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


def is_arff(text: str) -> bool:
    return bool(re.match(r"(?:\s|%[^\r\n]*+)*+@(relation|attribute)\s", text, re.I))


def read(path: str, file: Text, limited: bool) -> Sheet:
    """As in Weka, only a bare ? is a hole. It becomes a blank, and a quoted one is a value."""
    lines = list(io.StringIO(file.text, newline=""))
    data = next((n for n, line in enumerate(lines) if re.match(r"\s*@data\b", line, re.I)), None)
    if data is None:
        raise ValueError(f"{path} is ARFF with no @data line")
    attributes = [found for line in lines[:data] if (found := _ATTRIBUTE.match(line))]
    if limited:
        check_size(path, len(lines) - data - 1, len(attributes))
    kinds = [found[2] for found in attributes]
    if any(kind.lower().startswith("relational") for kind in kinds):
        raise ValueError(f"{path}: ARFF's relational attributes are not read")
    declared = {
        number: frozenset(map(_unquoted, _cells(kind[1 : kind.rfind("}")])))
        for number, kind in enumerate(kinds)
        if kind.startswith("{")
    }
    numeric = [k for k, kind in enumerate(kinds) if re.match("numeric|real|integer", kind, re.I)]
    rows = [_row(path, n, line) if n > data else [] for n, line in enumerate(lines)]
    records = [["" if cell == "?" else _unquoted(cell) for cell in row] for row in rows]
    locked = frozenset(
        (n, k)
        for n, row in enumerate(rows)
        for k, cell in enumerate(row)
        if cell[:1] in ("'", '"') and records[n][k].strip() in ("", "?")
    )

    def filled(fills: Fills) -> bytes:
        changed = list(lines)
        for number, cells in fills.items():
            words = {column: _typed(word) for column, word in cells.items()}
            changed[number] = spliced(lines[number], _spans(lines[number]), words)
        return file.encoded("".join(changed))

    names = [_unquoted(found[1]) for found in attributes]
    return Sheet(
        "arff",
        records,
        filled,
        "ARFF",
        names=names,
        declared=declared,
        numeric=numeric,
        locked=locked,
    )


def new(names: Sequence[str], rows: Sequence[Sequence[str]]) -> bytes:
    """Blank cells are unknown."""
    lines = ["@relation table"]
    for number, name in enumerate(names):
        words = sorted({row[number] for row in rows} - {""})
        plain = all(numerals.is_plain(word) and not is_code(word, ".") for word in words)
        labels = plain and len(set(map(float, words))) < len(words) <= MOST_LABELS  # 3.1 and 3.10
        kind = "numeric" if plain and not labels else "{" + ",".join(map(_typed, words)) + "}"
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
    return [line[start:stop] for start, stop in _spans(line)]


def _row(path: str, number: int, line: str) -> list[str]:
    cells = _cells(line) if line.strip()[:1] not in "%" else []
    if cells and cells[0].startswith("{"):
        raise ValueError(f"{path}, line {number + 1}: sparse ARFF is not read; save it dense")
    if cells and re.fullmatch(r"[^'\"]*\{.*\}|['\"].*['\"]\s*\{.*\}", cells[-1]):
        raise ValueError(f"{path}, line {number + 1}: ARFF's instance weights are not read")
    return cells


def _unquoted(cell: str) -> str:
    if cell[:1] not in "'\"" or not re.fullmatch(_QUOTED, cell):
        return cell
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), cell[1:-1])


def _typed(word: str) -> str:
    if re.fullmatch(r"[^\s,%'\"{}\\?]+", word):
        return word
    word = re.sub(r"['\\]", r"\\\g<0>", word)
    return "'" + word.translate({ord(mark): f"\\{k}" for k, mark in _ESCAPES.items()}) + "'"
