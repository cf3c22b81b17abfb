"""The text of FASTA, A2M, A3M, Stockholm and Clustal files, read by Biopython."""

import io
import re
import string
from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from bmjax.io import files
from bmjax.io.atomic import PathLike

SUFFIXES = (".fasta", ".fa", ".fas", ".faa", ".fna", ".afa", ".a2m", ".a3m")
SUFFIXES_TO_READ = (*SUFFIXES, ".sto", ".stk", ".stockholm", ".aln")

_HEADERS = {
    "Stockholm": r"#\s*STOCKHOLM",
    "Clustal": r"CLUSTAL|(?:MUSCLE|PROBCONS|MSAPROBS|Kalign|Biopython)[ \t]",
}
# An alignment's start, after any comments: a FASTA record, or a Stockholm or Clustal header.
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


class Records(NamedTuple):
    """A file's sequences, with their insertions."""

    names: list[str]
    sequences: list[str]
    reference: str | None  # a line that marks the insert columns, if the format has one
    notes: list[str]

    def is_column(self, row: int, width: int) -> np.ndarray:
        """Which of a sequence's characters stand in the `width` columns, and are no insertions."""
        sequence = self.sequences[row]
        if len(sequence) == width:
            return np.ones(width, bool)
        marks = np.array(list(self.reference or sequence.translate(_INSERTIONS_TO_DOTS)))
        return ~np.isin(marks, list(_INSERT_MARKS if self.reference else "."))


def is_alignment(path: PathLike) -> bool:
    """By its suffix, or else by how its text starts."""
    if files.suffix(path) in SUFFIXES_TO_READ:
        return True
    return bool(_START.match(files.read_bytes(path, 4096).decode("utf-8-sig", "ignore")))


def read_records(path: PathLike) -> Records:
    data = files.read_bytes(path)
    if b"\0" not in data[:4]:  # MMseqs2 ends each entry with a zero byte. UTF-16 starts with one.
        data = data.replace(b"\0", b"")
    text = files.decode_text(path, data).text.lstrip()
    lines = list(io.StringIO(text, newline=None))
    for kind, header in _HEADERS.items():
        if re.match(header, text):
            return _read_blocks(path, kind, lines)
    return _read_fasta(path, [line for line in lines if not line.startswith(("#", ";"))])


def _read_fasta(path: PathLike, lines: list[str]) -> Records:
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
    return Records(names, _without_stops(sequences), None, [note] if dropped else [])


def _looks_like_annotation(name: str, text: str) -> bool:
    return bool(_ANNOTATION_PREFIX.match(name) and _ANNOTATION_TEXT.fullmatch(text))


def _without_stops(sequences: list[str]) -> list[str]:
    """A final * marks a stop codon, unless it stands in a column beside other symbols."""
    if all(sequence.endswith("*") for sequence in sequences) or _differ_in_length(sequences):
        return [sequence.rstrip("*") for sequence in sequences]
    return sequences


def _read_blocks(path: PathLike, kind: str, lines: list[str]) -> Records:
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
    return Records(names, sequences, reference or _reference_from_case(sequences), [])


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


def drop_insertions(path: PathLike, records: Records) -> tuple[list[str], list[str]]:
    """The match columns in upper case, with dashes for gaps, and notes on what was done.

    Without a reference line, lower case and dots mark insertions as in A2M, unless the file shows
    that they do not.
    """
    names, sequences, reference, _ = records
    other_reading = ""
    if reference:
        columns = [k for k, mark in enumerate(reference) if mark not in _INSERT_MARKS]
        matches = ["".join(map(sequence.__getitem__, columns)) for sequence in sequences]
    else:
        matches = [re.sub("[a-z.]+", "", sequence) for sequence in sequences]
        has_matches = any(re.search("[A-Z]", sequence) for sequence in matches)
        if not has_matches or (_differ_in_length(matches) and not _differ_in_length(sequences)):
            matches = sequences  # Dropping them would leave nothing, or break the alignment.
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
    """How many characters are in the ranges `letters`, such as "a-z"."""
    return len(re.sub(f"[^{letters}]+", "", "".join(sequences)))
