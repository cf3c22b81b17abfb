"""Lists of mutants as mutational scans name them, such as A23G, A23G:L30P or p.Ala23Gly."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from Bio.Data.IUPACData import protein_letters_3to1

from bmjax import checks
from bmjax.families import alignments
from bmjax.families.alignments import Alignment, Residues
from bmjax.families.mutations import MAX_MUTANTS_PER_BATCH
from bmjax.inference.hidden import free_energy
from bmjax.io import files
from bmjax.io.atomic import PathLike
from bmjax.machine import Machine, precision
from bmjax.tables.encoding import Encoding, encoding_of
from bmjax.tables.formats import reading

LETTERS = {code.upper(): letter for code, letter in protein_letters_3to1.items()}
LETTERS |= {"TER": "*", "DEL": "-"}
_RESIDUE = "|".join([*LETTERS, "[A-Z]"])
_SUBSTITUTION = re.compile(rf"({_RESIDUE})(\d+)({_RESIDUE}|[*=-])")
_PUNCTUATION = re.compile(r"""(P\.|[\s:,;/+_|()\[\]"'-])*""")  # HGVS starts a name with "p."
_WILD_TYPE = re.compile(r"""["_]?(WT|WILD[ _-]?TYPE|P\.\(?=\)?)"?[\s,;]*""")
_HEADER = re.compile(r"(mutant|mutation|variant)s?", re.IGNORECASE)


class Substitution(NamedTuple):
    old: str
    position: int
    new: str


class Mutant(NamedTuple):
    symbols: dict[int, int]  # the new ones, by the column of the model's alignment
    note: str = ""  # why it cannot be scored


def parse(name: str) -> list[Substitution] | None:
    """A mutant's substitutions, of which the wild type has none. Any other text gives None."""
    text = name.strip().upper()
    if _WILD_TYPE.fullmatch(text):
        return []
    if not _PUNCTUATION.fullmatch(_SUBSTITUTION.sub("", text)):
        return None
    substitutions = []
    for old, position, new in _SUBSTITUTION.findall(text):
        letters = [LETTERS.get(code, code) for code in (old, old if new == "=" else new)]
        substitutions.append(Substitution(letters[0], int(position), letters[1]))
    return substitutions or None


def read(path: PathLike, options: reading.Options) -> list[str]:
    """The names in a file with a mutant on each line, or in a table's column of mutants."""
    if files.suffix(path) != ".xlsx":
        text = files.decode_text(path, files.read_bytes(path), options.encoding).text
        lines = [line.strip().strip('",;') for line in text.splitlines()]
        lines = [line for line in lines if line and not line.startswith("#")]
        has_header = bool(lines) and parse(lines[0]) is None and not re.search(r"\d", lines[0])
        names = lines[1:] if has_header else lines
        is_list = 2 * sum(parse(name) is not None for name in names) > len(names)
        # A list may join a mutant's substitutions with commas, so commas alone make no table.
        if lines and all("\t" in line for line in lines):
            options = replace(options, separator=options.separator or "\t")
        elif is_list and not (has_header and re.search("[,;]", lines[0])):
            return names
        if has_header and options.header is None and _HEADER.search(lines[0]):
            options = replace(options, header=True)
    table = reading.read(path, options, limited=False)
    column, rows = table.columns[_mutant_column(table)], set(table.rows.tolist())
    cells = [
        record[column].strip() if column < len(record) else "" for record in table.sheet.records
    ]
    # In a table of names alone, the first mutant can pass for the header.
    return [cell for line, cell in enumerate(cells) if line in rows or parse(cell) is not None]


def _mutant_column(table: reading.Table) -> int:
    """The column that holds mostly mutants. Of several, it is the one whose header says so."""
    columns = [
        column
        for column, cells in enumerate(table.cells)
        if 2 * sum(bool(parse(word)) for word in cells.words) >= len(cells.words) > 0
    ]
    named = [column for column, label in enumerate(table.labels) if _HEADER.fullmatch(label)]
    if len(candidates := [column for column in columns if column in named] or columns) == 1:
        return candidates[0]
    if candidates:
        labels = ", ".join(table.labels[column] for column in candidates[:4])
        raise ValueError(
            f"{table.path} has mutants in the columns {labels}: name one of them mutant"
        )
    raise ValueError(f"{table.path} has no column of mutants, written as A23G or A23G:L30P")


def locate(
    names: Sequence[str], alignment: Alignment, row: int, encoding: Encoding
) -> list[Mutant]:
    """Each named mutant of one sequence as changes to a model's columns, or why it has none."""
    alphabet, residues = alignment.alphabet, alignment.residues(row)
    spelling = str.maketrans(*{"-ACGU": "TU", "-ACGT": "UT"}.get(alphabet, "--"))  # T is U in RNA.
    if not residues.letters:
        raise ValueError(f"{alignment.names[row]} has only gaps")
    residues = residues._replace(letters=residues.letters.translate(spelling))
    parsed = [
        changes
        and [Substitution(a.translate(spelling), k, b.translate(spelling)) for a, k, b in changes]
        for changes in map(parse, names)
    ]
    substitutions = {change for changes in parsed for change in changes or ()}
    places = _place_residues(residues, substitutions, alignment.names[row].split(" ")[0])
    model_columns = alignments.model_columns(alignment, encoding).tolist()
    modelled = dict(zip(model_columns, encoding.units, strict=True))

    def mutant(changes: list[Substitution] | None) -> Mutant:
        """The new symbol in each changed column, or the reason why the model cannot score it."""
        if changes is None:
            return Mutant({}, "not a list of substitutions")
        symbols = {}
        for _, position, new in changes:
            if position not in residues.span:
                return Mutant({}, f"outside residues {residues.span[0]} to {residues.span[-1]}")
            if position not in places:
                return Mutant({}, "at or near a residue that the alignment lacks")
            if (column := modelled.get(residues.columns[places[position]])) is None:
                return Mutant({}, "in no column of the model")
            if new not in alphabet:
                return Mutant({}, "a stop, or a letter outside the alphabet")
            if column in symbols:
                return Mutant({}, "two changes at one position")
            symbols[column] = alphabet.index(new)
        return Mutant(symbols)

    return list(map(mutant, parsed))


def _place_residues(
    residues: Residues, substitutions: Iterable[Substitution], name: str
) -> dict[int, int]:
    """By its number, each residue's index in the sequence. The substitutions' letters must agree.

    Pfam cuts insertions out, so a sequence may be shorter than its span. The letters then show
    where: a residue has a number if the earliest and the latest placement agree on it.
    """
    letters, _, span = residues
    if len(letters) > len(span):
        raise ValueError(f"{name} has more residues than the span in its name: correct the name")
    expected: dict[int, str] = {}
    for old, position, new in sorted(substitutions, key=lambda change: change.position):
        letter = expected.setdefault(position, old)
        if len(letters) == len(span) and position in span:
            letter = letters[span.index(position)]
        if letter != old:
            raise ValueError(
                f"{old}{position}{new} is no mutant of {name}, which has {letter} at {position}."
                f" Its residues count from {span.start}; a name such as x/24-286 sets that"
            )

    def earliest_numbers(letters: str, span: range) -> list[int | None]:
        numbers = iter(span)
        return [next((n for n in numbers if expected.get(n, x) == x), None) for x in letters]

    earliest, latest = earliest_numbers(letters, span), earliest_numbers(letters[::-1], span[::-1])
    if None in earliest:
        raise ValueError(f"the mutants' first letters are not those of {name}, at its numbers")
    pairs = enumerate(zip(earliest, reversed(latest), strict=True))
    return {first: index for index, (first, last) in pairs if first is not None and first == last}


def effects(
    machine: Machine, alignment: Alignment, row: int, mutants: Sequence[Mutant]
) -> np.ndarray:
    """The fall in free energy from one sequence to each of its mutants, or NaN for a note."""
    encoding, machine = encoding_of(machine), precision.without_offset(machine)
    wild_type = alignment.symbols[row, alignments.model_columns(alignment, encoding)]
    unit_of = {column: unit for unit, column in enumerate(encoding.units)}
    one_hot, falls = np.eye(len(alignment.alphabet), dtype=np.int8), np.full(len(mutants), np.nan)
    scored = np.flatnonzero([not mutant.note for mutant in mutants])
    for batch in np.array_split(scored, 1 + len(scored) // MAX_MUTANTS_PER_BATCH):
        sequences = np.tile(wild_type, (1 + len(batch), 1))  # The first stays as it is.
        for sequence, number in zip(sequences[1:], batch, strict=True):
            for column, symbol in mutants[number].symbols.items():
                sequence[unit_of[column]] = symbol
        rows = one_hot[sequences].reshape(len(sequences), -1)
        energies = np.asarray(free_energy(machine, rows), float)
        is_unchanged = (sequences[1:] == wild_type).all(axis=1)
        falls[batch] = np.where(is_unchanged, 0, energies[0] - energies[1:])
    return falls


def mutant_effects(
    machine: Machine, alignment: Alignment, mutants: Sequence[str], reference: str | None = None
) -> np.ndarray:
    """The fall in energy for each mutant of a sequence, so that a harmful one is negative.

    A mutant is named as A23G, A23G:L30P or p.Ala23Gly, by the residue numbers of `reference`, which
    is by default the alignment's first sequence. One that the model has no column for gives NaN.

    >>> _ = Path("rna.fasta").write_text(">a/11-13\\nACU\\n>b\\nGCC\\n>c\\nAGU\\n")
    >>> alignment = bmjax.families.read("rna.fasta")
    >>> model = bmjax.families.fit(key, alignment, steps=10).machine
    >>> print(bmjax.families.mutant_effects(model, alignment, ["A11C:U13A", "C12C", "A9G"]) < 0)
    [ True False False]
    """
    checks.require_eager("mutant_effects", machine=machine)
    if alignments.scoring_alphabet(encoding := encoding_of(machine)) != alignment.alphabet:
        raise ValueError(f"the machine was not learned from an alignment in {alignment.alphabet}")
    names, row = alignment.names, 0
    if reference is not None:
        row = alignments.find_row(names, len(names), str(reference), "the alignment")
    located = locate([mutants] if isinstance(mutants, str) else mutants, alignment, row, encoding)
    return effects(machine, alignment, row, located)
