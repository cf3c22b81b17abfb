"""Weka's ARFF, cut into tokens by the rules of Weka's own `ArffLoader`.

Filling edits the text in place, so declarations and comments stay. No library tells where a value
stands in the file, which is why the format is read here.
"""

import io
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from bmjax.io.files import Text
from bmjax.tables.cells import numerals
from bmjax.tables.cells.labels import Label
from bmjax.tables.encoding.kinds import MAX_LABELS
from bmjax.tables.formats.number_formats import is_code
from bmjax.tables.formats.sheets import Fills, Sheet, check_size, splice

_QUOTED = r"""'(?:[^'\\\r\n]|\\.)*+'|"(?:[^"\\\r\n]|\\.)*+\""""
# Any run of commas and white space separates tokens. A comment runs to the end of its line.
_TOKEN = re.compile(rf"""{_QUOTED}|[^\0- ,%'"{{}}]+|[{{}}'"]|%.*""")
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)", re.I)
_TYPE = re.compile(r"(?P<numeric>numeric|real|integer)|(?P<string>string)|(?P<date>date)", re.I)
_DATA = re.compile(r"\s*@data\b", re.I)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


class Attribute(NamedTuple):
    """A column's declaration. Only a nominal one has `labels`."""

    name: str
    type: str
    labels: frozenset[str] = frozenset()

    def allows(self, word: str) -> bool:
        if self.type == "numeric":
            return bool(_NUMBER.fullmatch(word))
        return self.type != "nominal" or word in self.labels


def is_arff(text: str) -> bool:
    return bool(re.match(r"(?:\s|%[^\r\n]*+)*+@(relation|attribute)\s", text, re.I))


def read(path: str, file: Text, limited: bool, is_mark: Callable[[str], bool]) -> Sheet:
    """Read the file, with blanks for its holes: a bare ?, or NaN in a numeric attribute.

    Every other value must be of its attribute's type, unless the user named it as a mark of holes.
    """
    lines = list(io.StringIO(file.text, newline=""))
    data_line = next((n for n, line in enumerate(lines) if _DATA.match(line)), None)
    if data_line is None:
        raise ValueError(f"{path} is ARFF with no @data line")
    if _tokens(lines[data_line])[1:]:
        raise ValueError(f"{path}, line {data_line + 1}: @data must be alone on its line")
    attributes = [
        _parse_attribute(f"{path}, line {index + 1}", _tokens(line))
        for index, line in enumerate(lines[:data_line])
        if re.match(r"\s*@attribute\b", line, re.I)
    ]
    if limited:
        check_size(path, len(lines) - data_line - 1, len(attributes))
    records = [
        _parse_row(f"{path}, line {index + 1}", line, len(attributes)) if index > data_line else []
        for index, line in enumerate(lines)
    ]
    row_lines, locked = [index for index, record in enumerate(records) if record], set()
    for column, attribute in enumerate(attributes):
        words = dict.fromkeys(("?", "NaN") if attribute.type == "numeric" else ("?",), "")
        for index in row_lines:
            token = records[index][column]
            if token not in words:
                word = words[token] = _unquote(token)
                if not (attribute.allows(word) or is_mark(word)):
                    raise ValueError(
                        f"{path}, line {index + 1}: {word[:40]!r} is no value of the"
                        f" {attribute.type} attribute {attribute.name!r}; if it marks a hole, name"
                        " it with --missing (dataset.missing in training)"
                    )
            records[index][column] = words[token]
            if token[0] in "'\"" and words[token].strip() in ("", "?"):
                locked.add((index, column))

    def fill(fills: Fills) -> bytes:
        changed = list(lines)
        for index, cells in fills.items():
            for column, word in cells.items():
                # The probabilities of bits are written as a table too, under nominal attributes.
                if not (attributes[column].allows(word) or _NUMBER.fullmatch(word)):
                    name = attributes[column].name
                    raise ValueError(f"{path} does not declare {word!r} for {name!r}: write CSV")
            spans = [token.span() for token in _TOKEN.finditer(lines[index])]
            changed[index] = splice(lines[index], spans, {k: _quote(cells[k]) for k in cells})
        return file.encoded("".join(changed))

    names, types = [a.name for a in attributes], [a.type for a in attributes]
    return Sheet("arff", records, fill, "ARFF", names=names, types=types, locked=frozenset(locked))


def new(names: Sequence[str], rows: Sequence[Sequence[str]]) -> bytes:
    """A new ARFF file. Blank cells are unknown, and a column with a `Label` is nominal."""
    lines = ["@relation table"]
    for column, name in enumerate(names):
        words = sorted({row[column] for row in rows} - {""})
        has_labels = any(row[column] and isinstance(row[column], Label) for row in rows)
        is_plain = not has_labels and all(
            numerals.is_plain(word) and not is_code(word, ".") for word in words
        )
        # Versions such as 3.1 and 3.10 would be one number.
        would_merge = is_plain and len(set(map(float, words))) < len(words) <= MAX_LABELS
        kind = "numeric"
        if would_merge or not is_plain:
            kind = "{" + ",".join(map(_quote, words)) + "}"
        lines.append(f"@attribute {_quote(name)} {kind}")
    lines += ["@data", *(",".join(_quote(cell) if cell else "?" for cell in row) for row in rows)]
    return "".join(f"{line}\n" for line in lines).encode()


def _tokens(line: str) -> list[str]:
    tokens = _TOKEN.findall(line)
    return tokens[:-1] if tokens and tokens[-1][0] == "%" else tokens


def _parse_attribute(where: str, tokens: list[str]) -> Attribute:
    """From the tokens of `@attribute NAME TYPE`, or of `@attribute NAME {LABELS}`."""
    name, kind = [*tokens, "", ""][1:3]
    if kind == "{" and "}" in tokens:
        labels = frozenset(map(_unquote, tokens[3 : tokens.index("}")]))
        return Attribute(_unquote(name), "nominal", labels)
    if kind.lower() == "relational":
        raise ValueError(f"{where}: ARFF's relational attributes are not read")
    if not (match := _TYPE.match(kind)):
        raise ValueError(
            f"{where}: after the name {name} must come numeric, string, date or {{labels}}; a name"
            " with spaces needs quotes"
        )
    return Attribute(_unquote(name), str(match.lastgroup))


def _parse_row(where: str, line: str, width: int) -> list[str]:
    tokens = _tokens(line)
    if "'" in tokens or '"' in tokens:
        raise ValueError(f"{where}: a quotation mark opens a value and is not closed")
    if tokens[:1] == ["{"]:
        raise ValueError(f"{where}: sparse ARFF is not read; save it dense")
    if "{" in tokens:
        raise ValueError(f"{where}: ARFF's instance weights are not read")
    if len(tokens) not in (0, width):
        advice = "a hole is a ?" if len(tokens) < width else "a value with spaces needs quotes"
        raise ValueError(f"{where} has {len(tokens)} values for {width} attributes; {advice}")
    return tokens


def _unquote(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])


def _quote(word: str) -> str:
    if re.fullmatch(r"[^\s,%'\"{}\\?]+", word):
        return word
    word = re.sub(r"['\\]", r"\\\g<0>", word)
    return "'" + word.translate({ord(mark): f"\\{k}" for k, mark in _ESCAPES.items()}) + "'"
