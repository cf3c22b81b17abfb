"""Telling data from titles, headers and footers, by how well a line's cells fit their columns."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from bmjax.tables.cells import numerals
from bmjax.tables.cells.words import ERROR, fold_text
from bmjax.tables.encoding.kinds import DATE
from bmjax.tables.formats.sheets import Sheet

MAX_HEADER_LINES = 50  # Titles and comments seldom push the header further down.
SAMPLED_ROWS = 300  # This many rows, evenly spaced, stand for the values of each column.
CLEAR_EVIDENCE = 3.0  # These log odds, 20 to 1, are those of a cell that leaves little doubt.
# A word's log odds of being a name: where its column has no known value to compare it with, and at
# most where its column is text, so that being new is never clear evidence by itself.
WEAK_EVIDENCE, MAX_EVIDENCE_OF_NOVELTY = 1.0, 0.9 * CLEAR_EVIDENCE
MIN_MEAN_EVIDENCE = 0.7 * CLEAR_EVIDENCE  # Over a line's cells, this shows a header over text.
MAX_BLANK_SHARE = 0.9  # A column with this share of blanks does not count toward `used_width`.
MAX_PARTIAL_HEADER_LINES = 10  # A full header is looked for this far below a partly blank line.
MAX_REMARK_CELLS = 3  # A line as wide as the table, with more cells filled, is no remark.
MIN_SUMMED_ROWS = 5  # A line of totals needs this many rows above it.
MIN_ROWS_UNDER_LABELS = 10  # Evenly spaced numbers are names only if they are new to so many rows.
_TOTAL = re.compile(r"((grand )?totals?|sum|average|mean)( ?\(.*\))?:?")
# SurveyMonkey puts these under the questions that have one column, and Qualtrics starts every cell
# of its third header row in this way.
_SURVEY_LABELS = ("response", "open-ended response")
_IMPORT_ID = re.compile(r"""\{["']importid["']""")
_cached_fold = lru_cache(maxsize=2**14)(fold_text)
Record = list[str]


class Hints(NamedTuple):
    """What a model knows of the table: its width, and its folded names and values."""

    width: int | None = None
    names: Collection[str] = ()
    values: Collection[str] = ()


class Lines:
    """Tests of what a sheet's lines are.

    A `line` is an index of the sheet's records, and a `place` is an index of the `nonblank` lines.
    A whole row has `width` cells, and `used_width` of them have text in over a tenth of the rows.
    The `sample` holds the folded words of some whole rows, by line.
    """

    def __init__(
        self, sheet: Sheet, nonblank: list[int], is_unknown: Callable[[str], bool], hints: Hints
    ) -> None:
        self.records, self.locked, self.nonblank = sheet.records, sheet.locked, nonblank
        self.is_unknown, self.hints = is_unknown, hints
        stride = max(1, len(nonblank) // SAMPLED_ROWS)
        sampled = sorted({*nonblank[:MAX_HEADER_LINES], *nonblank[::stride]})
        hash_count = sum(bool(re.match(r"#\w", self.records[n][0])) for n in nonblank)
        # If most lines start like #12, that is the first column's value and marks no comment.
        self.hashes_are_values = 2 * hash_count > len(nonblank)
        self.width = _width([self.records[n] for n in nonblank if not self.is_comment(n)])
        self.sample = {n: self.words(n) for n in sampled if len(self.records[n]) == self.width}
        columns = zip(*self.sample.values(), strict=True)
        self.used_width = sum(cells.count("") < MAX_BLANK_SHARE * len(cells) for cells in columns)

    def words(self, line: int) -> tuple[str, ...]:
        return tuple(map(_cached_fold, self.records[line]))

    def is_comment(self, line: int) -> bool:
        first = self.records[line][0].strip()
        is_value = ERROR.fullmatch(first) or (self.hashes_are_values and re.match(r"#\w", first))
        return (first.startswith("#") and not is_value) or first.lower().startswith("sep=")

    def names(self, line: int) -> list[str]:
        """The line as a header. It has `width` names unless it has too many."""
        names, width = [cell.strip() for cell in self.records[line]], self.width
        names = names[1:] if names[0] == "#" and len(names) > width else names
        names[0] = names[0].removeprefix("# ")
        return names if any(names[width:]) else (names + [""] * width)[:width]

    def spans(self, line: int) -> bool:
        """Whether the line is about as wide as the table."""
        return len(self.records[line]) >= self.used_width and len(self.names(line)) == self.width

    def evidence(self, line: int, below: bool = True) -> list[float]:
        """For each cell that is not blank, the log odds that it is a name rather than a value.

        It is compared with the sampled rows `below` it, or else with all the others.
        """
        words = self.words(line)
        others = [row for n, row in self.sample.items() if (n > line if below else n != line)]
        # A header may be repeated among the rows. If its copies are few, they are no evidence.
        if len(set(words)) == len(words) and others.count(words) <= len(others) / 4:
            others = [row for row in others if row != words]
        filled = [(k, word) for k, word in enumerate(words[: self.width]) if word]
        cells = [(word, Counter(row[k] for row in others)) for k, word in filled]
        numbers = [(word, column) for word, column in cells if _kind(word) == "number"]
        # Three or more numbers, beside at most three other cells, may be names such as years.
        if len(numbers) >= max(3, len(cells) - 3) and _are_labels(numbers):
            return [CLEAR_EVIDENCE] * len(cells)
        return [self._cell_evidence(word, column) for word, column in cells]

    def _cell_evidence(self, word: str, column: Counter[str]) -> float:
        """The log odds that a word is a name, given the counts of its column's other words."""
        if word in self.hints.names and _kind(word) == "text":
            return CLEAR_EVIDENCE
        if column.keys() == {word, ""}:  # A tick box's name is also its one value.
            return 0.0
        if column[word] == 1 and _kind(word) == "text":  # A second header may repeat a name.
            rest = column - Counter([word])
            column = rest if {*map(_kind, filter(None, rest))} == {"number"} else column
        if self.is_unknown(word) or word in column or word in self.hints.values:
            return -CLEAR_EVIDENCE
        known = {other: count for other, count in column.items() if not self.is_unknown(other)}
        total = sum(known.values())
        is_text_column = 2 * sum(n for w, n in known.items() if _kind(w) == "text") > total
        if _kind(word) == "date" and known and "date" not in map(_kind, known):
            return CLEAR_EVIDENCE
        if _kind(word) != "text":
            return 0.0 if is_text_column else -CLEAR_EVIDENCE / 2
        if not is_text_column:
            return CLEAR_EVIDENCE if known else WEAK_EVIDENCE
        # The Good-Turing estimate of the chance that a value is new is the share of singletons.
        chance_of_new = (list(known.values()).count(1) + 0.5) / (total + 1)
        return min(-math.log(chance_of_new), MAX_EVIDENCE_OF_NOVELTY)

    def is_remark(self, line: int, below: bool) -> bool:
        """Whether a line is a comment, or text that does not span the table.

        A cell that fits its column speaks for a row of data. `below` is as for `evidence`.
        """
        record, evidence = self.records[line], self.evidence(line, below)
        words, fits_a_column = list(filter(None, self.words(line))), -CLEAR_EVIDENCE in evidence
        if self.is_comment(line):
            return not fits_a_column or len(record) != self.width
        if _kind(words[0]) != "text" and len(words) > 1:
            return False
        if not self.spans(line):
            return len(words[0]) > 1 and evidence[:1] != [-CLEAR_EVIDENCE]
        width = self.used_width
        is_sparse = len(words) == 1 < width or len(words) <= min((width - 1) / 2, MAX_REMARK_CELLS)
        return is_sparse and evidence[0] >= 0 and not fits_a_column

    def _names_columns(self, evidence: list[float]) -> bool:
        """Whether this evidence shows beyond doubt that a line holds names rather than data."""
        is_text_over_numbers = evidence.count(CLEAR_EVIDENCE) >= min(2, len(evidence))
        # A narrow table needs as much evidence in all as one of three columns.
        are_words_new = sum(evidence) >= MIN_MEAN_EVIDENCE * max(3, self.used_width)
        return (is_text_over_numbers or are_words_new) and min(evidence, default=-1) >= 0

    def precedes_header(self, place: int) -> bool:
        """Whether `nonblank[place]` is one of some partly blank lines above a full header."""
        for line in self.nonblank[place : place + MAX_PARTIAL_HEADER_LINES]:
            if sum(map(bool, self.words(line)[1:])) >= self.used_width - 1:
                evidence = self.evidence(line)
                has_names = min(evidence, default=-1) >= 0 and CLEAR_EVIDENCE in evidence
                return line != self.nonblank[place] and (has_names or self._names_columns(evidence))
        return False

    def is_second_header(self, line: int, header_line: int) -> bool:
        """Whether a line holds units or questions, or the real names under a title."""
        has_new_words = bool(set(self.words(line)) - {"", *self.words(header_line)})
        is_candidate = line != self.nonblank[-1] and has_new_words and self.spans(line)
        return is_candidate and self._names_columns(self.evidence(line))

    def survey_header_rows(self, place: int) -> int:
        """How many rows the header of a survey tool has, if one starts at `nonblank[place]`."""
        header_line, *below = self.nonblank[place : place + 3]
        for count, line in enumerate(below, 2):
            if all(map(_IMPORT_ID.match, filter(None, self.words(line)))):
                return count
        is_labelled = below and any(word in _SURVEY_LABELS for word in self.words(below[0]))
        # A title fills one cell, or two as in "Date:,3 May". Questions stand over several columns.
        questions = list(filter(None, self.words(header_line)))
        is_title = len(questions) == 1 or questions[0].endswith(":") or not self.spans(header_line)
        may_be_survey = below and (is_labelled or not is_title)
        return 2 if may_be_survey and self.names_answers(below[0], header_line) else 0

    def names_answers(self, line: int, header_line: int) -> bool:
        """Whether a line names the answers to the header's questions, as SurveyMonkey's does.

        It needs two of these signs: a blank under the respondent's id, a word under every unnamed
        column, and each of the tool's labels. Without a label, no cell may fit its column.
        """
        words, rows = self.words(line), [row for n, row in self.sample.items() if n > line]
        if not rows or len(words) != self.width:
            return False
        names = self.names(header_line)[: self.width]
        unnamed = [k for k, name in enumerate(names) if k and not name]
        lacks_respondent = not words[0] and all(row[0] for row in rows)
        names_the_unnamed = bool(unnamed) and all(words[k] for k in unnamed)
        labels = sum(
            word in _SURVEY_LABELS and all(row[k] != word for row in rows)
            for k, word in enumerate(words)
        )
        is_unlike_data = labels > 0 or min(self.evidence(line), default=-1) >= 0
        return lacks_respondent + names_the_unnamed + labels >= 2 and is_unlike_data

    def has_better_names(self, line: int, header_line: int) -> bool:
        """Whether a second header has the names, since the first was a title with commas in it."""
        words = self.words(line)
        may_be_title = self.width <= 3 and " " in "".join(self.words(header_line))
        model_has_names = all(word in self.hints.names for word in words)
        return model_has_names or (may_be_title and all(words) and len(set(words)) == len(words))

    def interrupts(self, line: int, header_line: int | None) -> bool:
        """Whether a line among the rows is a comment, a subheading, or the header again.

        A subheading is a lone cell of several words, where no row's first cell has a space.
        """
        record = self.records[line]
        header = None if header_line is None else self.records[header_line]
        if header and _cached_fold(record[0]) == _cached_fold(header[0]):
            return self.words(line) == tuple(map(_cached_fold, header))
        if not self.is_comment(line):
            is_phrase = len(record) == 1 < self.width and re.search("[ ;\t]", record[0].strip())
            return bool(is_phrase) and not any(" " in row[0] for row in self.sample.values())
        is_padded_phrase = " " in record[0].strip() and not record[-1].strip()
        is_whole_row = len(record) == self.width and not is_padded_phrase
        return not is_whole_row and self.is_remark(line, below=False)

    def is_footer(self, rows: list[int]) -> bool:
        """Whether the last of `rows` is a note or a line of totals."""
        line = rows[-1]
        first, evidence = next(filter(None, self.words(line))), self.evidence(line, below=False)
        if (_TOTAL.fullmatch(first) and evidence[:1] != [-CLEAR_EVIDENCE]) or self._adds_up(rows):
            return True
        is_short = len(self.records[line]) < self.width and min(evidence, default=0) >= 0
        follows_blank = not "".join(self.records[line - 1]).strip()
        is_sentence = ":" in first or first.count(" ") > 2
        looks_like_note = _kind(first) == "text" and (is_short or follows_blank or is_sentence)
        return looks_like_note and self.is_remark(line, below=False)

    def _adds_up(self, rows: list[int]) -> bool:
        """Whether the last row is partly blank, and holds only column sums or new formulas."""
        *above, line = rows
        cells = {k: word for k, word in enumerate(self.words(line)) if word}
        are_numbers = {*map(_kind, cells.values())} == {"number"}
        if len(above) < MIN_SUMMED_ROWS or len(cells) >= self.used_width or not are_numbers:
            return False

        def is_total(k: int, word: str) -> bool:
            if (line, k) in self.locked:
                return (above[-1], k) not in self.locked
            column = ("".join(self.records[n][k : k + 1]).strip() for n in above)
            terms = [numerals.value(cell) or 0 for cell in column]
            return max(terms) < sum(terms) and math.isclose(numerals.value(word) or 0, sum(terms))

        return all(is_total(k, word) for k, word in cells.items())


def _width(records: list[Record]) -> int:
    """The table's width: the most common length of a record, or the header's if that is greater.

    Rows may omit their blank ends, but one must be as long as the header. A footer does not count.
    """
    lengths = list(map(len, records)) or [1]
    counts = Counter(lengths)
    common = max(reversed(counts), key=counts.__getitem__)
    first, end = lengths.index(common), len(lengths) - lengths[::-1].index(common)
    reached = {*lengths[first:end], *(len(row) for row in records[end:] if " " not in row[0])}
    return max([common, *reached.intersection(lengths[:first])])


@lru_cache(maxsize=2**14)
def _kind(word: str) -> str:
    if word in ("true", "false") or numerals.value(word) is not None:
        return "number"
    return "date" if DATE.fullmatch(word) else "text"


def _are_labels(cells: list[tuple[str, Counter[str]]]) -> bool:
    """Whether these numbers, each with its column's others, run like 0, 1, 2 or like years.

    Other rising numbers count if they are evenly spaced. Those and years must all be new to their
    columns, while of 0, 1, 2 one is enough.
    """
    if not all(word.isdecimal() for word, _ in cells):
        return False
    numbers, is_new = [int(word) for word, _ in cells], [word not in rest for word, rest in cells]
    steps = {second - first for first, second in pairwise(numbers)}
    if steps == {1} and numbers[0] < 2:
        return any(is_new)
    are_years = numbers[0] > 1800 and numbers[-1] < 2200
    are_evenly_spaced = len(steps) == 1 and cells[0][1].total() >= MIN_ROWS_UNDER_LABELS
    return min(steps) > 0 and all(is_new) and (are_years or are_evenly_spaced)
