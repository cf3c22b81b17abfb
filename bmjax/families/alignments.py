"""Multiple sequence alignments as symbols, and how their columns meet a model's."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bmjax.families import formats
from bmjax.io.atomic import PathLike
from bmjax.tables.columns import Column
from bmjax.tables.encoding import Encoding

ALPHABETS = {"protein": "-ACDEFGHIKLMNPQRSTVWY", "rna": "-ACGU", "dna": "-ACGT"}
MAX_ENTRIES = 2**31  # sequences × columns × symbols, each a byte of the one-hot rows
# With a larger share of letters that its alphabet lacks, a file is in another alphabet.
MAX_FOREIGN_SHARE = 0.25
# With this share of bases, a file is of nucleic acids whatever its other letters are.
MIN_BASE_SHARE = 0.9
BASES, AMBIGUOUS_BASES, MASKS = b"ACGTU", b"RYKMSWBDHV", b"NX"  # IUPAC's codes, and X


class Residues(NamedTuple):
    """One sequence without its gaps, and with its insertions.

    `span` is what its name says of their numbers, as x/313-391 does, or else it counts from 1. On
    the reverse strand it falls. If some residues were cut out, it is longer than `letters`.
    """

    letters: str
    columns: np.ndarray  # each residue's, from 0, or -1 if it is an insertion
    span: range


@dataclass(frozen=True)
class Alignment:
    """Aligned sequences.

    Attributes:
        names: One for each sequence.
        symbols: (sequences, columns), each symbol's place in the `alphabet`.
        alphabet: The gap comes first.
        notes: What was done with insertions and with unknown symbols.
        records: The sequences as the file has them, by which their residues are numbered.
    """

    names: tuple[str, ...]
    symbols: np.ndarray
    alphabet: str
    notes: tuple[str, ...] = ()
    records: formats.Records | None = field(default=None, repr=False)

    @property
    def rows(self) -> np.ndarray:
        """A machine's data rows: a one-hot unit for each column."""
        count, size = len(self.symbols), len(self.alphabet)
        if self.symbols.size * size > MAX_ENTRIES:
            limit = MAX_ENTRIES // size // self.width
            raise ValueError(f"there are {count:,} sequences; at this width the limit is {limit:,}")
        return np.eye(size, dtype=np.int8)[self.symbols].reshape(count, -1)

    @property
    def width(self) -> int:
        return self.symbols.shape[1]

    @property
    def categories(self) -> tuple[int, ...]:
        """The widths of those units, as a `Group` takes them."""
        return (len(self.alphabet),) * self.width

    def select(self, rows: Sequence[int] | np.ndarray, columns: np.ndarray) -> "Alignment":
        """The part with these rows and columns, counted from 0."""
        names = tuple(self.names[row] for row in rows)
        return Alignment(
            names, self.symbols[np.asarray(rows, int)[:, None], columns], self.alphabet
        )

    def residues(self, row: int) -> Residues:
        text = "".join(self.alphabet[symbol] for symbol in self.symbols[row])
        is_column = np.ones(self.width, bool)
        if self.records:
            text, is_column = self.records.sequences[row], self.records.is_column(row, self.width)
        is_residue = np.char.isalpha(list(text))
        columns = np.where(is_column, np.cumsum(is_column) - 1, -1)[is_residue]
        span = re.match(r"\S*/(\d+)-(\d+)", self.names[row])
        first, last = map(int, span.groups()) if span else (1, len(columns))
        step = -1 if span and last < first else 1
        letters = "".join(filter(str.isalpha, text)).upper()
        return Residues(letters, columns, range(first, last + step, step))

    def residue_numbers(self, row: int) -> np.ndarray | None:
        """The number of each column's residue in one sequence, or 0 at a gap.

        The result is None if the sequence has not as many residues as the span in its name.
        """
        _, columns, span = self.residues(row)
        if len(span) != len(columns):
            return None
        numbers = np.zeros(self.width, int)
        numbers[columns[columns >= 0]] = np.array(span)[columns >= 0]
        return numbers


def find_row(names: Sequence[str], count: int, choice: str, source: str) -> int:
    """The row with this name or first word, or else this number from 1, or name before a slash."""
    words = [name.split()[0] if name.strip() else "" for name in names]
    if matches := [row for row, name in enumerate(names) if choice in (name, words[row])]:
        return matches[0]
    if choice.isdecimal() and 1 <= int(choice) <= count:
        return int(choice) - 1
    matches = [row for row, word in enumerate(words) if word.rpartition("/")[0] == choice]
    if len(matches) > 1:
        candidates = ", ".join(words[row] for row in matches[:4])
        raise ValueError(f"{source} has {len(matches)} parts of {choice}: name one of {candidates}")
    if not matches:
        raise ValueError(f"{source} has no row with the name or number {choice!r}")
    return matches[0]


def encoding(alphabet: Sequence[str], is_modelled: Sequence[bool] | np.ndarray) -> Encoding:
    """An alignment is a table of categories, whose columns are numbered from 1."""
    values, counts, bins = tuple(alphabet), (1,) * len(alphabet), tuple(range(len(alphabet)))
    columns = (
        Column(str(k), "category", values, counts, bins) if is_unit else Column(str(k), "kept")
        for k, is_unit in enumerate(is_modelled, 1)
    )
    return Encoding(tuple(columns), False)


def _symbol_sets(model_encoding: Encoding) -> set[tuple[str, ...]]:
    return {model_encoding.columns[number].values for number in model_encoding.modelled}


def alphabet_of(model_encoding: Encoding) -> str | None:
    """The alphabet, if every column has the same single characters, with the gap among them."""
    values, *others = _symbol_sets(model_encoding)
    are_letters = "-" in values and max(map(len, values)) == 1 and len(values) > 2
    return "".join(values) if are_letters and not (others or model_encoding.inputs) else None


def scoring_alphabet(model_encoding: Encoding) -> str | None:
    """The alphabet in which a model reads sequences.

    adabmDCA numbers RNA's symbols from 0 to 4. So does the export of any model with five values in
    every column, so those numbers become letters only when they meet an alignment.
    """
    if _symbol_sets(model_encoding) == {tuple("01234")}:
        return ALPHABETS["rna"]
    return alphabet_of(model_encoding)


def read(path: PathLike, alphabet: str | None = None) -> Alignment:
    """Read FASTA, A2M, A3M, Stockholm or Clustal, gzipped or not.

    Insertions are no columns: in A2M and A3M they are lower case and dots, and in Stockholm what
    the reference line marks so. A symbol that is not in the alphabet is read as a gap.

    Args:
        path: The file.
        alphabet: "protein", "rna", "dna", or the symbols themselves. By default as the file shows.

    >>> _ = Path("pair.fasta").write_text(">one\\nAC-U\\n>two\\nGCAU\\n")
    >>> bmjax.families.read("pair.fasta").symbols.tolist()
    [[1, 2, 0, 4], [3, 2, 1, 4]]
    """
    records = formats.read_records(path)
    sequences, notes = formats.drop_insertions(path, records)
    letters = np.frombuffer("".join(sequences).encode("ascii", "replace"), np.uint8)
    counts = np.bincount(letters, minlength=128)
    advice = "" if alphabet else "; if that is not its alphabet, name the one that is"
    alphabet = ALPHABETS.get(alphabet.lower(), alphabet) if alphabet else _infer_alphabet(counts)
    if "-" not in alphabet or len(set(alphabet)) < max(3, len(alphabet)) or not alphabet.isascii():
        raise ValueError(f"the alphabet must be {', '.join(ALPHABETS)}, or distinct symbols with -")
    places = np.array([alphabet.find(chr(code)) for code in range(128)], np.int8)
    for one, other in ("TU", "UT"):
        if counts[ord(one)] and one not in alphabet and other in alphabet and len(alphabet) == 5:
            places[ord(one)] = alphabet.index(other)
            notes.append(f"read {counts[ord(one)]:,} {one} as {other}")
    unknown = counts * (places < 0)
    if unknown.sum() - unknown[list(MASKS)].sum() > MAX_FOREIGN_SHARE * len(letters):
        raise ValueError(
            f"{path} is not in the alphabet {alphabet}: it has {_list_counts(unknown)}{advice}"
        )
    if unknown.any():
        notes.append(f"read unknown symbols as gaps: {_list_counts(unknown)}")
    places[places < 0] = alphabet.index("-")
    symbols = places[letters].reshape(len(sequences), -1)
    return Alignment(tuple(records.names), symbols, alphabet, (*records.notes, *notes), records)


def _infer_alphabet(counts: np.ndarray) -> str:
    """Every IUPAC code for bases is an amino acid too, but proteins have E, F, I, L, P and Q."""
    letters = counts[ord("A") : ord("Z") + 1].sum() - counts[list(MASKS)].sum()
    bases, ambiguous = counts[list(BASES)].sum(), counts[list(AMBIGUOUS_BASES)].sum()
    is_iupac = bases + ambiguous == letters and ambiguous < bases
    if not is_iupac and bases < MIN_BASE_SHARE * letters:
        return ALPHABETS["protein"]
    return ALPHABETS["dna" if counts[ord("T")] > counts[ord("U")] else "rna"]


def _list_counts(counts: np.ndarray) -> str:
    order = np.argsort(-counts, kind="stable")[: min(8, np.count_nonzero(counts))]
    return ", ".join(f"{chr(code)} ({counts[code]:,})" for code in order)


def as_fasta(names: Sequence[str], symbols: np.ndarray, alphabet: str) -> bytes:
    rows = np.frombuffer(alphabet.encode(), np.uint8)[symbols]
    return b"".join(
        b">%s\n%s\n" % (name.encode(), row.tobytes()) for name, row in zip(names, rows, strict=True)
    )


def read_for_model(
    path: PathLike, model_encoding: Encoding, warn: Callable[[str], object]
) -> Alignment:
    """Read an alignment in a model's alphabet, and check that it has the model's columns."""
    if not (alphabet := scoring_alphabet(model_encoding)):
        raise ValueError(f"{path} is an alignment, and the model was not learned from one")
    alignment = read(path, alphabet)
    if (width := alignment.width) not in (model_encoding.width, len(model_encoding.units)):
        insertions = "".join(f"; {note}" for note in alignment.notes if "insert" in note)
        raise ValueError(
            f"{path} has {width} columns, but the model has {model_encoding.width}{insertions}"
        )
    only_bases = np.isin(alignment.symbols, [alphabet.find(base) for base in "-ACGTN"]).all()
    if alphabet == ALPHABETS["protein"] and only_bases and read(path).alphabet != alphabet:
        raise ValueError(f"{path} holds RNA or DNA, and the model is of proteins")
    for note in alignment.notes:
        warn(f"{path}: {note}")
    return alignment


def model_columns(alignment: Alignment, model_encoding: Encoding) -> np.ndarray:
    """Where a model's units stand in `alignment`, which may lack the columns that it left out."""
    units = model_encoding.units
    if alignment.width not in (model_encoding.width, len(units)):
        raise ValueError(
            f"the alignment has {alignment.width} columns, but the model has {model_encoding.width}"
        )
    return np.array(units) if alignment.width > len(units) else np.arange(len(units))
