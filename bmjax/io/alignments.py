"""Multiple sequence alignments: FASTA, A2M, A3M and Stockholm, read by Biopython."""

import io
import re
import string
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bmjax.io import files
from bmjax.io.atomic import PathLike
from bmjax.io.tables.columns import Column
from bmjax.io.tables.encoding import Encoding

ALPHABETS = {"protein": "-ACDEFGHIKLMNPQRSTVWY", "rna": "-ACGU", "dna": "-ACGT"}
SUFFIXES = (".fasta", ".fa", ".fas", ".faa", ".fna", ".afa", ".a2m", ".a3m")
SUFFIXES_TO_READ = (*SUFFIXES, ".sto", ".stk", ".stockholm", ".aln")
MOST_ENTRIES = 2**31  # sequences × columns × symbols
_MARKED = str.maketrans(string.ascii_lowercase, "." * 26)
_START = re.compile(r"\s*(?:[#;].*\s+)*?(?:>[^\r\n]*\s+[A-Za-z.*-]{4,}\s|# STOCKHOLM|CLUSTAL )")
_ANNOTATION = re.compile(r"(ss|sa|aa)_(dssp|pred|conf)\b|Consensus$")  # in HH-suite's files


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
        """For a `Group`."""
        return (len(self.alphabet),) * self.symbols.shape[1]


def encoding(alphabet: Sequence[str], columns: int) -> Encoding:
    """An alignment is a table of categories, whose columns are numbered from 1."""
    own = tuple(alphabet), (1,) * len(alphabet), tuple(range(len(alphabet)))
    return Encoding(tuple(Column(str(k + 1), "category", *own) for k in range(columns)), False)


def alphabet_of(found: Encoding) -> str | None:
    """Where every column has the same single characters, with the gap among them."""
    values, *others = {column.values for column in found.columns}
    letters = "-" in values and max(map(len, values)) == 1 and len(values) > 2
    return "".join(values) if letters and not (others or found.inputs) else None


def is_alignment(path: PathLike) -> bool:
    if files.suffix(path) in SUFFIXES_TO_READ:
        return True
    return bool(_START.match(files.read_bytes(path, 4096).decode("utf-8-sig", "ignore")))


def read(path: PathLike, alphabet: str | None = None) -> Alignment:
    """Read FASTA, A2M, A3M or Stockholm, gzipped or not.

    Insertions are no columns: in A2M and A3M they are lower case and dots, and in Stockholm what
    the reference line marks so. A symbol that is not in the alphabet is read as a gap.

    Args:
        path: The file.
        alphabet: "protein", "rna", "dna", or the symbols themselves. By default as the file shows.

    >>> _ = Path("pair.fasta").write_text(">one\\nAC-U\\n>two\\nGCAU\\n")
    >>> bmjax.families.read("pair.fasta").symbols.tolist()
    [[1, 2, 0, 4], [3, 2, 1, 4]]
    """
    names, sequences, reference, notes = _records(path)
    sequences, more = _without_insertions(path, names, sequences, reference)
    notes += more
    letters = np.frombuffer("".join(sequences).encode("ascii", "replace"), np.uint8)
    counts = np.bincount(letters, minlength=128)
    alphabet = ALPHABETS.get(alphabet.lower(), alphabet) if alphabet else _guessed(counts)
    if "-" not in alphabet or len(set(alphabet)) < max(3, len(alphabet)) or not alphabet.isascii():
        raise ValueError(f"the alphabet must be {', '.join(ALPHABETS)}, or distinct symbols with -")
    if len(letters) * len(alphabet) > MOST_ENTRIES:
        most = MOST_ENTRIES // len(alphabet) // len(sequences[0])
        raise ValueError(f"{path} has {len(names):,} sequences; at its width the limit is {most:,}")
    places = np.array([alphabet.find(chr(code)) for code in range(128)], np.int8)
    for one, other in ("TU", "UT"):
        if counts[ord(one)] and one not in alphabet and other in alphabet and len(alphabet) == 5:
            places[ord(one)] = alphabet.index(other)
            notes.append(f"read {counts[ord(one)]:,} {one} as {other}")
    if (unknown := counts * (places < 0)).sum() > len(letters) / 4:
        raise ValueError(f"{path} is not in the alphabet {alphabet}: it has {_listed(unknown)}")
    if unknown.any():
        notes.append(f"read unknown symbols as gaps: {_listed(unknown)}")
    symbols = np.where(places < 0, alphabet.index("-"), places)[letters].reshape(len(names), -1)
    return Alignment(tuple(names), symbols.astype(np.int8), alphabet, tuple(notes))


def _records(path: PathLike) -> tuple[list[str], list[str], str | None, list[str]]:
    """The names, the sequences, any line that marks the columns, and notes."""
    from Bio import AlignIO  # slow to import
    from Bio.SeqIO.FastaIO import SimpleFastaParser

    data = files.read_bytes(path)
    data = data if b"\0" in data[:4] else data.replace(b"\0", b"")  # MMseqs2 ends entries so
    text = files.decoded(path, data).text.lstrip()
    lines = io.StringIO(text, newline=None)
    if not (form := re.match("# (STOCKHOLM)|(CLUSTAL) ", text)):
        every = list(SimpleFastaParser(lines))
        if not every and re.fullmatch(r"[A-Za-z.\s-]+", text):  # a sequence on each line
            every = [(str(k + 1), own) for k, own in enumerate(text.split())]
        if not (records := [own for own in every if not _ANNOTATION.match(own[0])]):
            raise ValueError(f"{path} is neither FASTA nor Stockholm: no line starts with >")
        names, sequences = map(list, zip(*records, strict=True))
        if all(own.endswith("*") for own in sequences) or len(set(map(len, sequences))) > 1:
            sequences = [own.rstrip("*") for own in sequences]
        dropped = len(every) - len(records)
        return names, sequences, None, [f"left out {dropped} lines of annotation"] * bool(dropped)
    kind = form[1] or form[2]
    try:
        found = AlignIO.read(lines, kind.lower())
    except (ValueError, AssertionError) as error:
        raise ValueError(
            f"{path} is not one alignment in {kind.title()} format: {error}"
        ) from error
    reference = found.column_annotations.get("reference_annotation")
    sequences = [str(record.seq) for record in found]
    names = [record.id for record in found]
    return names, sequences, reference or _without_lower_case(sequences), []


def _without_lower_case(sequences: Sequence[str]) -> str:
    """A reference line for Pfam's files, whose dots Biopython has turned into dashes."""
    letters = np.frombuffer("".join(sequences).encode("ascii", "replace"), "S1")
    letters = letters.reshape(len(sequences), -1)
    inserted = np.char.islower(letters).any(axis=0) & ~np.char.isupper(letters).any(axis=0)
    return "".join(np.where(inserted & np.char.isupper(letters).any(), ".", "x"))


def _without_insertions(
    path: PathLike, names: list[str], sequences: list[str], reference: str | None
) -> tuple[list[str], list[str]]:
    """In upper case, and with dashes for gaps. Also gives notes."""
    if reference:
        kept = [k for k, mark in enumerate(reference) if mark not in ".-~"]
        matched = ["".join(map(own.__getitem__, kept)) for own in sequences]
    else:
        matched = [re.sub("[a-z.]+", "", own) for own in sequences]
    # In A2M and A3M every sequence has as many matches. Elsewhere, letter case means nothing.
    if not reference and files.suffix(path) != ".a3m" and len(set(map(len, sequences))) == 1:
        places = {re.sub("[^a-z.]", "X", own).translate(_MARKED) for own in sequences[:100]}
        matched = matched if len(places) == 1 else sequences  # insertions fill whole columns
    if len(set(map(len, matched))) > 1 or not re.search("[A-Za-z]", "".join(matched[:100])):
        if len(set(map(len, sequences))) > 1:
            usual = Counter(map(len, matched if matched[0] else sequences)).most_common(1)[0][0]
            lengths = list(map(len, matched if matched[0] else sequences))
            odd = next(k for k, length in enumerate(lengths) if length != usual)
            raise ValueError(
                f"{path} is not aligned: {names[odd][:40]!r} has {lengths[odd]} columns, and most"
                f" have {usual}; align it first, with a program such as hmmalign or MAFFT"
            )
        matched = sequences
    if not matched[0]:
        raise ValueError(f"{path} has names, but no sequences")
    before, after = (len(re.sub("[^A-Za-z]+", "", "".join(own))) for own in (sequences, matched))
    notes = [f"left out {before - after:,} inserted residues"] * (before > after)
    if lower := len(re.sub("[^a-z]+", "", "".join(matched))):
        notes.append(f"read {lower:,} lower-case letters as upper case, since they fill columns")
    return [re.sub("[.~]", "-", own.upper()) for own in matched], notes


def _guessed(counts: np.ndarray) -> str:
    bases, letters = counts[list(b"ACGTUN")].sum(), counts[ord("A") : ord("Z") + 1].sum()
    if bases < 0.9 * letters:
        return ALPHABETS["protein"]
    return ALPHABETS["dna" if counts[ord("T")] > counts[ord("U")] else "rna"]


def _listed(counts: np.ndarray) -> str:
    order = np.argsort(-counts, kind="stable")[: min(8, np.count_nonzero(counts))]
    return ", ".join(f"{chr(code)} ({counts[code]:,})" for code in order)


def as_fasta(names: Sequence[str], symbols: np.ndarray, alphabet: str) -> bytes:
    letters = np.frombuffer(alphabet.encode(), np.uint8)[symbols]
    return b"".join(
        b">%s\n%s\n" % (n.encode(), own.tobytes()) for n, own in zip(names, letters, strict=True)
    )


def matched(path: PathLike, found: Encoding, warn: Callable[[str], object]) -> Alignment:
    """In the alphabet of a model that has this encoding."""
    if not (alphabet := alphabet_of(found)):
        raise ValueError(f"{path} is an alignment, and the model was not learned from one")
    alignment = read(path, alphabet)
    if (width := alignment.symbols.shape[1]) != found.width:
        why = "".join(f"; {note}" for note in alignment.notes if "inserted" in note)
        raise ValueError(f"{path} has {width} columns, but the model has {found.width}{why}")
    bases = np.isin(alignment.symbols, [alphabet.find(own) for own in "-ACGT"]).all()
    if alphabet == ALPHABETS["protein"] and bases and read(path).alphabet != alphabet:
        raise ValueError(f"{path} holds RNA or DNA, and the model is of proteins")
    for note in alignment.notes:
        warn(f"{path}: {note}")
    return alignment


def residue_numbers(path: PathLike, row: int, width: int) -> np.ndarray | None:
    """Of each column in one sequence, or 0 at a gap. It starts as a name such as x/313-391 says.

    None if the sequence has not as many residues as that, so that some must have been cut out.
    """
    names, sequences, reference, _ = _records(path)
    letters, span = np.array(list(sequences[row])), re.match(r"\S*/(\d+)-(\d+)", names[row])
    is_residue = np.char.isalpha(letters)
    numbers = is_residue * (np.cumsum(is_residue) + (int(span[1]) - 1 if span else 0))
    if span and numbers.max() != int(span[2]):
        return None
    if len(letters) == width:
        return numbers
    marks = np.array(list(reference or sequences[row].translate(_MARKED)))
    return numbers[~np.isin(marks, list(".-~" if reference else "."))]
