"""Which columns and sequences of an alignment are learned."""

from dataclasses import dataclass, replace

import numpy as np

from bmjax.families import alignments
from bmjax.families.alignments import Alignment
from bmjax.tables.encoding import Encoding

MAX_GAPS = 0.5  # A column or a sequence with a larger share of gaps is mostly gaps.


@dataclass(frozen=True)
class Trimmed:
    """The part of an alignment that is learned, and where it stands in the whole."""

    alignment: Alignment
    sequences: np.ndarray  # the whole alignment's rows, from 0
    columns: np.ndarray  # and its columns
    width: int  # of the whole alignment
    residues: np.ndarray | None  # (width,), the reference's numbers, with 0 at its gaps
    notes: tuple[str, ...]

    @property
    def encoding(self) -> Encoding:
        is_modelled = np.isin(range(self.width), self.columns)
        return alignments.encoding(self.alignment.alphabet, is_modelled)

    def with_rows(self, rows: np.ndarray) -> "Trimmed":
        alignment = self.alignment.select(rows, np.arange(len(self.columns)))
        return replace(self, alignment=alignment, sequences=self.sequences[rows])


def trim(
    alignment: Alignment,
    reference: str | None,
    max_gaps: float | None,
    columns: np.ndarray | None = None,
    source: str = "the alignment",
) -> Trimmed:
    """Leave out the columns with over `max_gaps` of gaps, and then the sequences with as many.

    With a `reference`, the columns are those in which it has a residue. The `columns` of a model
    override both. `source` names the alignment in messages.
    """
    if max_gaps is not None and not 0 <= max_gaps <= 1:
        raise ValueError(f"max_gaps must be from 0 to 1, got {max_gaps}")
    is_gap = alignment.symbols == alignment.alphabet.index("-")
    limit = 1 if max_gaps is None else max_gaps
    is_kept, why = is_gap.mean(axis=0) <= limit, f"that are over {limit:.0%} gaps"
    count, notes, residues = len(alignment.names), [], None
    if reference is not None:
        row = alignments.find_row(alignment.names, count, str(reference), source)
        is_kept = np.isin(range(alignment.width), alignment.residues(row).columns)
        why = f"in which {reference} has a gap"
        if (residues := alignment.residue_numbers(row)) is None:
            notes.append(f"{reference} lacks residues of the span in its name, so none is numbered")
    if columns is None:
        columns = np.flatnonzero(is_kept)
    else:
        why = "that the model lacks"
    if len(columns) < min(2, alignment.width):
        raise ValueError(
            f"{source} has under two columns without those {why}: give another reference, or a"
            " larger max_gaps"
        )
    if len(columns) < alignment.width:
        left_out = alignment.width - len(columns)
        notes.append(f"left out the columns {why}: {left_out:,} of {alignment.width:,}")
    sequences = np.flatnonzero(is_gap[:, columns].mean(axis=1) <= limit)
    part = alignment.select(sequences, columns)
    if len(sequences) < count:
        left_out = count - len(sequences)
        notes.append(
            f"left out the sequences that are over {limit:.0%} gaps: {left_out:,} of {count:,}"
        )
    if (part.symbols == part.symbols[:1]).all():
        causes = "".join(f"; {note}" for note in notes)
        raise ValueError(
            f"{source} has only one distinct sequence, and learning needs a family{causes}"
        )
    return Trimmed(part, sequences, columns, alignment.width, residues, tuple(notes))
