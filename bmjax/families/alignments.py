"""Multiple sequence alignments: FASTA, A2M, A3M, Stockholm and Clustal, read by Biopython."""

import io
import re
import string
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from bmjax.io import files
from bmjax.io.atomic import PathLike
from bmjax.tables.columns import Column
from bmjax.tables.encoding import Encoding

ALPHABETS = {"protein": "-ACDEFGHIKLMNPQRSTVWY", "rna": "-ACGU", "dna": "-ACGT"}
SUFFIXES = (".fasta", ".fa", ".fas", ".faa", ".fna", ".afa", ".a2m", ".a3m")
SUFFIXES_TO_READ = (*SUFFIXES, ".sto", ".stk", ".stockholm", ".aln")
MAX_ENTRIES = 2**31  # sequences × columns × symbols, each a byte of the one-hot rows
# With a larger share of letters that its alphabet lacks, a file is in another alphabet.
MAX_FOREIGN_SHARE = 0.25
# With this share of bases, a file is of nucleic acids whatever its other letters are.
MIN_BASE_SHARE = 0.9
BASES, AMBIGUOUS_BASES, MASKS = b"ACGTU", b"RYKMSWBDHV", b"NX"  # IUPAC's codes, and X

_HEADERS = {
    "Stockholm": r"#\s*STOCKHOLM",
    "Clustal": r"CLUSTAL|(?:MUSCLE|PROBCONS|MSAPROBS|Kalign|Biopython)[ \t]",
}
_START = re.compile(
    rf"\s*(?:[#;].*\s+)*?(?:>[^\r\n]*\s+[A-Za-z.*-]{{4,}}\s|{_HEADERS['Stockholm']}|CLUSTAL[ W]"
    r"|\S+ .*(?:multiple sequence alignment|alignment in ClustalW format)\s*\n\s*\n)"
)
# HH-suite's usual records of annotation are recognised by name in any file.
_ANNOTATION_NAME = re.compile(r"(ss|sa|aa)_(dssp|pred|psipred|conf)(\s|$)|Consensus$")
# It takes any name with these prefixes for annotation, but a sequence may be called sa_12. So the
# text must also be DSSP's states, classes of accessibility or digits, and not only bases.
_ANNOTATION_PREFIX = re.compile(r"(ss|sa|aa)_\w+(\s|$)")
_ANNOTATION_TEXT = re.compile(r"(?![ACGT.-]*$)([HBEGITSC~.-]*|[A-E.-]*|[\d.-]*)")
_INSERTIONS_TO_DOTS = str.maketrans(string.ascii_lowercase, "." * 26)
_INSERT_MARKS = ".-~_"  # in a Stockholm file's reference line


@dataclass(frozen=True)
class Alignment:
    """Aligned sequences.

    Attributes:
        names: One for each sequence.
        symbols: (sequences, columns), each symbol's place in the `alphabet`.
        alphabet: The gap comes first.
        notes: What was done with insertions and with unknown symbols.
    """

    names: tuple[str, ...]
    symbols: np.ndarray
    alphabet: str
    notes: tuple[str, ...] = ()

    @property
    def rows(self) -> np.ndarray:
        """A machine's data rows: a one-hot unit for each column."""
        return np.eye(len(self.alphabet), dtype=np.int8)[self.symbols].reshape(len(self.names), -1)

    @property
    def categories(self) -> tuple[int, ...]:
        """The widths of those units, as a `Group` takes them."""
        return (len(self.alphabet),) * self.symbols.shape[1]


class _Records(NamedTuple):
    """A file's sequences, with their insertions."""

    names: list[str]
    sequences: list[str]
    reference: str | None  # a line that marks the insert columns, if the format has one
    notes: list[str]


def encoding(alphabet: Sequence[str], columns: int) -> Encoding:
    """An alignment is a table of categories, whose columns are numbered from 1."""
    values, counts, bins = tuple(alphabet), (1,) * len(alphabet), tuple(range(len(alphabet)))
    names = (str(k + 1) for k in range(columns))
    return Encoding(tuple(Column(name, "category", values, counts, bins) for name in names), False)


def alphabet_of(model_encoding: Encoding) -> str | None:
    """The alphabet, if every column has the same single characters, with the gap among them."""
    values, *others = {column.values for column in model_encoding.columns}
    are_letters = "-" in values and max(map(len, values)) == 1 and len(values) > 2
    return "".join(values) if are_letters and not (others or model_encoding.inputs) else None


def scoring_alphabet(model_encoding: Encoding) -> str | None:
    """The alphabet in which a model reads sequences.

    adabmDCA numbers RNA's symbols from 0 to 4. So does the export of any model with five values in
    every column, so those numbers become letters only when they meet an alignment.
    """
    if {column.values for column in model_encoding.columns} == {tuple("01234")}:
        return ALPHABETS["rna"]
    return alphabet_of(model_encoding)


def is_alignment(path: PathLike) -> bool:
    if files.suffix(path) in SUFFIXES_TO_READ:
        return True
    return bool(_START.match(files.read_bytes(path, 4096).decode("utf-8-sig", "ignore")))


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
    records = _read_records(path)
    sequences, notes = _drop_insertions(path, records)
    letters = np.frombuffer("".join(sequences).encode("ascii", "replace"), np.uint8)
    counts = np.bincount(letters, minlength=128)
    advice = "" if alphabet else "; if that is not its alphabet, name the one that is"
    alphabet = ALPHABETS.get(alphabet.lower(), alphabet) if alphabet else _infer_alphabet(counts)
    if "-" not in alphabet or len(set(alphabet)) < max(3, len(alphabet)) or not alphabet.isascii():
        raise ValueError(f"the alphabet must be {', '.join(ALPHABETS)}, or distinct symbols with -")
    if len(letters) * len(alphabet) > MAX_ENTRIES:
        limit = MAX_ENTRIES // len(alphabet) // len(sequences[0])
        raise ValueError(
            f"{path} has {len(sequences):,} sequences; at its width the limit is {limit:,}"
        )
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
    return Alignment(tuple(records.names), symbols, alphabet, (*records.notes, *notes))


def _read_records(path: PathLike) -> _Records:
    data = files.read_bytes(path)
    if b"\0" not in data[:4]:  # MMseqs2 ends each entry with a zero byte. UTF-16 starts with one.
        data = data.replace(b"\0", b"")
    text = files.decode_text(path, data).text.lstrip()
    lines = list(io.StringIO(text, newline=None))
    for kind, header in _HEADERS.items():
        if re.match(header, text):
            return _read_blocks(path, kind, lines)
    return _read_fasta(path, [line for line in lines if not line.startswith(("#", ";"))])


def _read_fasta(path: PathLike, lines: list[str]) -> _Records:
    """FASTA, A2M or A3M, or a bare sequence on each line."""
    from Bio.SeqIO.FastaIO import SimpleFastaParser  # slow to import

    entries = list(SimpleFastaParser(iter(lines)))
    if not entries and all(re.fullmatch(r"\s*[A-Za-z.-]*\s*", line) for line in lines):
        entries = [(str(k + 1), sequence) for k, sequence in enumerate("".join(lines).split())]
    if not entries:
        raise ValueError(
            f"{path} is neither FASTA nor Stockholm nor Clustal: it has none of their headers"
        )
    is_annotation = np.array([bool(_ANNOTATION_NAME.match(name)) for name, _ in entries])
    texts = [text for _, text in compress(entries, ~is_annotation)]
    if _marks_insertions(path, _without_stops(texts)):
        is_annotation |= [_looks_like_annotation(*entry) for entry in entries]
        first = is_annotation.argmin()
        if np.sum(~is_annotation) > 1 and re.match(r"\S*_consensus", entries[first][0]):
            is_annotation[first] = True  # HH-suite leaves a leading consensus out as well.
    if is_annotation.all():
        raise ValueError(f"{path} has only annotation, such as {entries[0][0][:40]!r}")
    names, sequences = map(list, zip(*compress(entries, ~is_annotation), strict=True))
    dropped = [name.split()[0][:40] for name, _ in compress(entries, is_annotation)]
    note = f"left out {len(dropped)} lines of annotation or consensus: {', '.join(dropped[:8])}"
    return _Records(names, _without_stops(sequences), None, [note] if dropped else [])


def _looks_like_annotation(name: str, text: str) -> bool:
    return bool(_ANNOTATION_PREFIX.match(name) and _ANNOTATION_TEXT.fullmatch(text))


def _without_stops(sequences: list[str]) -> list[str]:
    """A final * marks a stop codon, unless it stands in a column beside other symbols."""
    if all(sequence.endswith("*") for sequence in sequences) or _differ_in_length(sequences):
        return [sequence.rstrip("*") for sequence in sequences]
    return sequences


def _read_blocks(path: PathLike, kind: str, lines: list[str]) -> _Records:
    """Stockholm or Clustal. Biopython trips over tabs and over markup that is of no use here."""
    from Bio import AlignIO  # slow to import

    if kind == "Clustal":  # A line that starts with a space shows the conserved columns.
        header, body = "CLUSTAL", ["" if line[0].isspace() else line.strip() for line in lines[1:]]
    else:
        header, body = "# STOCKHOLM 1.0", [" ".join(line.split()) for line in lines[1:]]
        if others := sum(bool(re.match(_HEADERS[kind], line)) for line in body):
            raise ValueError(f"{path} holds {others + 1} alignments: keep one of them")
        body = [line for line in body if line.startswith("#=GC RF ") or not line.startswith("#")]
    if not set(body) - {"", "//"}:
        raise ValueError(f"{path} has a {kind} header, but no sequences")
    try:
        alignment = AlignIO.read(io.StringIO("\n".join([header, *body, ""])), kind.lower())
    except (ValueError, AssertionError, IndexError) as error:
        cause = " ".join(str(error).split())[:200] if isinstance(error, ValueError) else None
        raise ValueError(
            f"{path} is not one alignment in {kind} format: {cause or 'its rows do not line up'}"
        ) from error
    sequences = [str(record.seq) for record in alignment]
    reference = alignment.column_annotations.get("reference_annotation")
    names = [record.id for record in alignment]
    return _Records(names, sequences, reference or _reference_from_case(sequences), [])


def _reference_from_case(sequences: Sequence[str]) -> str:
    """A reference line for Pfam's files, whose dots Biopython has turned into dashes."""
    letters = np.frombuffer("".join(sequences).encode("ascii", "replace"), "S1")
    letters = letters.reshape(len(sequences), -1)
    is_insert = np.char.islower(letters).any(axis=0) & ~np.char.isupper(letters).any(axis=0)
    return "".join(np.where(is_insert & np.char.isupper(letters).any(), ".", "x"))


def _differ_in_length(sequences: Sequence[str]) -> bool:
    return len(set(map(len, sequences))) > 1


def _marks_insertions(path: PathLike, sequences: Sequence[str]) -> bool:
    """Whether the file is A2M or A3M: by its name, or because it cannot be aligned FASTA."""
    return files.suffix(path) in (".a2m", ".a3m") or _differ_in_length(sequences)


def _drop_insertions(path: PathLike, records: _Records) -> tuple[list[str], list[str]]:
    """The match columns in upper case, with dashes for gaps, and notes on what was done."""
    names, sequences, reference, _ = records
    other_reading = ""
    if reference:
        columns = [k for k, mark in enumerate(reference) if mark not in _INSERT_MARKS]
        matches = ["".join(map(sequence.__getitem__, columns)) for sequence in sequences]
    else:
        matches = [re.sub("[a-z.]+", "", sequence) for sequence in sequences]
        has_matches = any(re.search("[A-Z]", sequence) for sequence in matches)
        if not has_matches or (_differ_in_length(matches) and not _differ_in_length(sequences)):
            matches = sequences
        elif not (_marks_insertions(path, sequences) or _insertions_fill_columns(sequences)):
            matches, other_reading = sequences, "; if they are insertions, name the file .a2m"
    if _differ_in_length(matches):
        lengths = list(map(len, matches))
        usual_length = Counter(lengths).most_common(1)[0][0]
        misfit = next(k for k, length in enumerate(lengths) if length != usual_length)
        raise ValueError(
            f"{path} is not aligned: {names[misfit][:40]!r} has {lengths[misfit]} columns, and most"
            f" have {usual_length}; align it first, with a program such as hmmalign or MAFFT"
        )
    if not matches[0]:
        raise ValueError(f"{path} has names, but no sequences")
    notes = []
    if inserted := _count("A-Za-z", sequences) - _count("A-Za-z", matches):
        notes.append(f"left out {inserted:,} inserted residues")
    if lower := _count("a-z", matches):
        notes.append(f"read {lower:,} lower-case letters as upper case{other_reading}")
    return [re.sub("[.~]", "-", sequence.upper()) for sequence in matches], notes


def _insertions_fill_columns(sequences: Sequence[str]) -> bool:
    """Whether lower case and dots stand in the same columns of every sequence, as in A2M."""
    patterns = (re.sub("[^.]", "X", text.translate(_INSERTIONS_TO_DOTS)) for text in sequences)
    first = next(patterns)
    return all(pattern == first for pattern in patterns)


def _count(letters: str, sequences: Sequence[str]) -> int:
    return len(re.sub(f"[^{letters}]+", "", "".join(sequences)))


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
    if (width := alignment.symbols.shape[1]) != model_encoding.width:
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


def residue_numbers(path: PathLike, row: int, width: int) -> np.ndarray | None:
    """The number of each column's residue in one sequence, or 0 at a gap.

    A name such as x/313-391 gives the first and the last, and on the reverse strand they fall. The
    result is None if the sequence has not so many residues, so that some must have been cut out.
    """
    names, sequences, reference, _ = _read_records(path)
    letters, span = np.array(list(sequences[row])), re.match(r"\S*/(\d+)-(\d+)", names[row])
    is_residue = np.char.isalpha(letters)
    first, last = map(int, span.groups()) if span else (1, is_residue.sum())
    if span and abs(last - first) + 1 != is_residue.sum():
        return None
    numbers = is_residue * (first + np.sign(last - first) * (np.cumsum(is_residue) - 1))
    if len(letters) == width:
        return numbers
    marks = np.array(list(reference or sequences[row].translate(_INSERTIONS_TO_DOTS)))
    return numbers[~np.isin(marks, list(_INSERT_MARKS if reference else "."))]
