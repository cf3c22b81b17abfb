"""The distances between an alignment's columns in the molecule, from a structure or a table."""

import io
import warnings
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from bmjax.families.alignments import Alignment
from bmjax.io import files
from bmjax.io.atomic import PathLike
from bmjax.tables.cells import numerals
from bmjax.tables.formats import reading

SUFFIXES = {".pdb": "PDB", ".ent": "PDB", ".pdb1": "PDB", ".cif": "mmCIF", ".mmcif": "mmCIF"}
# A chain is accepted if this share of its matched residues agree, and it has this share of the
# columns. Homologues below 25% identity cannot be aligned by their letters alone.
MIN_IDENTITY = 0.25
SHUFFLES, MIN_Z_SCORE = 8, 4  # A chain must match this far beyond so many shuffles of itself.
MAX_BOND_LENGTH = 2.5  # in Å. Heavy atoms that are further apart share no covalent bond.
MAX_LOOP_LENGTH = 60  # A larger jump in the residues' numbers is a change of numbering.
WORD_LENGTH = 3  # The sequences that share most such words with a chain are aligned to it.
MAX_CANDIDATES = 20  # At most this many sequences are aligned, since that is slow.
BACKBONES = {"N", "CA", "C"}, {"C4'", "C3'", "O3'"}
BACKBONE_BONDS = ("C", "N"), ("O3'", "P")  # from one residue to the next

Residue = Any  # Biopython's


class Distances(NamedTuple):
    matrix: np.ndarray  # (columns, columns) in Å, between the nearest heavy atoms, or NaN
    note: str


class _Match(NamedTuple):
    positions: np.ndarray  # in the chain, of each column's residue, or -1
    identities: int  # how many of those residues agree with the nearest sequence


def read_distances(path: PathLike, alignment: Alignment) -> np.ndarray:
    """(columns, columns) in Å, between the columns' nearest heavy atoms, or NaN where unknown.

    The file is PDB or mmCIF, whose best matching chain is aligned to the family. Or it is a table:
    a square matrix, or lines `i j distance` with columns from 1, where an unlisted pair is far.

    >>> _ = Path("rna.fasta").write_text(">one\\nACU\\n>two\\nGCA\\n")
    >>> _ = Path("pairs.txt").write_text("1 2 3.5\\n1 3 9.5\\n")
    >>> print(bmjax.families.read_distances("pairs.txt", bmjax.families.read("rna.fasta"))[0, 1:])
    [3.5 9.5]
    """
    return read(path, alignment.width, alignment).matrix


def read(path: PathLike, columns: int, alignment: Alignment | None) -> Distances:
    """The nearest heavy atoms' distances, in the chain most like the alignment, or a table's."""
    if (kind := SUFFIXES.get(files.suffix(path))) is None:
        return _read_table(path, columns)
    if alignment is None:
        raise ValueError(f"a structure such as {path} needs an alignment to be matched with")
    chains = {name: _mark_breaks(chain) for name, chain in _read_chains(path, kind).items()}
    matches = {name: _match(_letters(chain), alignment) for name, chain in chains.items()}
    name = max(matches, key=lambda name: matches[name].identities)
    chain, (positions, identities) = chains[name], matches[name]
    resolved = np.flatnonzero([place >= 0 and chain[place] is not None for place in positions])
    letters, random = list(_letters(chain)), np.random.default_rng(0)
    shuffles = ("".join(random.permutation(letters)) for _ in range(SHUFFLES))
    by_chance = [_match(shuffle, alignment).identities for shuffle in shuffles]
    z_score = (identities - np.mean(by_chance)) / np.std(by_chance).clip(1)
    is_alike = z_score >= MIN_Z_SCORE and identities >= MIN_IDENTITY * len(resolved)
    if not is_alike or len(resolved) < MIN_IDENTITY * columns:
        raise ValueError(f"no chain of {path} is like a sequence of the alignment, beyond chance")
    atoms = [_heavy_atoms(chain[place]) for place in positions[resolved]]
    if np.median(list(map(len, atoms))) < 2:
        raise ValueError(f"{path} has one atom for each residue, and contacts need them all")
    starts, points = np.cumsum([0, *map(len, atoms[:-1])]), np.concatenate(atoms)
    matrix = np.full((columns, columns), np.nan)
    matrix[np.ix_(resolved, resolved)] = [
        np.minimum.reduceat(cdist(residue, points).min(axis=0), starts) for residue in atoms
    ]
    note = f"{path}: chain {name} has {len(resolved)} of the {columns} columns"
    return Distances(matrix, f"{note}, {identities} as in the nearest sequence")


def _heavy_atoms(residue: Residue) -> list[np.ndarray]:
    return [atom.coord for atom in residue if atom.element not in ("H", "D")]


def _read_chains(path: PathLike, kind: str) -> dict[str, list[Residue]]:
    """The polymers of the first model."""
    from Bio.PDB import MMCIFParser, PDBParser  # slow to import
    from Bio.PDB.PDBExceptions import PDBConstructionException

    text = io.StringIO(files.decode_text(path, files.read_bytes(path)).text, newline=None)
    parser = (PDBParser if kind == "PDB" else MMCIFParser)(QUIET=True)
    try:
        with warnings.catch_warnings(action="ignore"):
            structure = parser.get_structure("", text)
    except (ValueError, LookupError, PDBConstructionException) as error:
        raise ValueError(f"{path} is damaged or is not {kind}: {error}") from error
    chains = {chain.id: _polymer(chain) for chain in next(iter(structure), ())}
    if not any(chains.values()):
        raise ValueError(f"{path} has no atoms of a protein or a nucleic acid")
    return {name: residues for name, residues in chains.items() if residues}


def _polymer(chain: Iterable[Residue]) -> list[Residue]:
    """A chain without its water and its ligands.

    A free amino acid or nucleotide has a backbone as a modified residue does, and Biopython keeps
    neither TER records nor entities. But ligands come last, and are not bonded to the polymer.
    """
    residues = [
        residue
        for residue in chain
        if _is_standard(residue) or any(atoms <= set(residue.child_dict) for atoms in BACKBONES)
    ]
    end, has_standard = 0, False
    for count, (before, after) in enumerate(pairwise(residues), 2):
        is_next = _is_standard(after) and after.id[1] - before.id[1] in (0, 1)
        is_joined = is_next or _are_bonded(before, after)
        has_standard = is_joined and (has_standard or _is_standard(before) or _is_standard(after))
        end = count if has_standard else end
    return residues[:end]


def _is_standard(residue: Residue) -> bool:
    """Whether its records are ATOM and not HETATM."""
    return residue.id[0] == " "


def _are_bonded(before: Residue, after: Residue) -> bool:
    return any(
        first in before and second in after and before[first] - after[second] < MAX_BOND_LENGTH
        for first, second in BACKBONE_BONDS
    )


def _mark_breaks(residues: list[Residue]) -> list[Residue]:
    """Insert None for each residue of a loop that was not resolved."""
    chain = residues[:1]
    for before, after in pairwise(residues):
        missing = after.id[1] - before.id[1] - 1
        atoms = ([atom.coord for atom in residue] for residue in (before, after))
        if 0 < missing <= MAX_LOOP_LENGTH and cdist(*atoms).min() > MAX_BOND_LENGTH:
            chain += [None] * missing
        chain.append(after)
    return chain


def _letters(residues: list[Residue]) -> str:
    from Bio.Data.PDBData import nucleic_letters_3to1_extended, protein_letters_3to1_extended

    letters = nucleic_letters_3to1_extended | protein_letters_3to1_extended
    names = (residue.get_resname().strip().ljust(3) if residue else "" for residue in residues)
    return "".join(letters.get(name, "X") for name in names)


def _match(chain: str, alignment: Alignment) -> _Match:
    """Match a chain's letters to the columns, through the sequence that is nearest to it."""
    from Bio.Align import PairwiseAligner

    alphabet, symbols = alignment.alphabet, alignment.symbols
    is_nucleic = len(alphabet) == 5
    if is_nucleic:
        chain = chain.replace(*("TU" if "U" in alphabet else "UT"))
    chain_symbols = np.array([alphabet.find(letter) for letter in chain])
    matches = []
    if len(chain) == symbols.shape[1]:
        identities = (symbols == chain_symbols).sum(axis=1).max()
        matches.append(_Match(np.arange(len(chain)), int(identities)))
    aligner = PairwiseAligner(mode="global", match_score=2, mismatch_score=-1)
    aligner.open_gap_score, aligner.extend_gap_score, aligner.end_gap_score = -5, -0.5, 0
    length = 2 * WORD_LENGTH if is_nucleic else WORD_LENGTH
    shared = np.isin(_words(symbols, length), _words(chain_symbols[None], length)).sum(axis=1)
    for row in symbols[np.argsort(-shared, kind="stable")[:MAX_CANDIDATES]]:
        if (columns := np.flatnonzero(row != alphabet.index("-"))).size:
            pairs = aligner.align("".join(alphabet[k] for k in row[columns]), chain)[0].indices
            pairs, positions = pairs[:, (pairs >= 0).all(axis=0)], np.full(len(row), -1)
            positions[columns[pairs[0]]] = pairs[1]
            identities = np.sum((positions >= 0) & (chain_symbols[positions] == row))
            matches.append(_Match(positions, int(identities)))
    return max(matches, key=lambda match: match.identities)


def _words(symbols: np.ndarray, length: int) -> np.ndarray:
    """Each run of `length` symbols as one number, with five bits for a symbol."""
    count = max(0, symbols.shape[1] - length + 1)
    return np.sum([symbols[:, k : k + count].astype(np.int32) << 5 * k for k in range(length)], 0)


def _read_table(path: PathLike, columns: int) -> Distances:
    """Lines `i j ... distance`, or a square matrix. Unlisted pairs of listed columns are far."""
    table = reading.read(path, limited=False)
    values = np.column_stack([_numbers(cells) for cells in table.cells])
    square = values[:, -columns:]  # without any labels of the rows
    if square.shape == (columns, columns) and np.allclose(square, square.T, equal_nan=True):
        _require_angstroms(path, square[np.triu_indices(columns, 1)])
        return Distances(square, f"{path}: a matrix of distances")
    if values.shape[1] < 3 or np.isnan(values[:, :2]).any() or (values[:, :2] % 1).any():
        raise ValueError(
            f"{path} must be PDB, mmCIF, a square matrix, or lines of i, j and a distance"
        )
    if (pairs := values[:, :2].astype(int) - 1).min() < 0 or pairs.max() >= columns:
        span = f"{pairs.min() + 1} to {pairs.max() + 1}"
        raise ValueError(f"{path} has columns {span}, and the data's are numbered 1 to {columns}")
    listed = np.isin(np.arange(columns), pairs)
    matrix = np.where(listed[:, None] & listed, np.inf, np.nan)
    named = [k for k, name in enumerate(table.names or ()) if k > 1 and "dist" in name.lower()]
    column = named[0] if named else values.shape[1] - 1
    _require_angstroms(path, values[pairs[:, 0] != pairs[:, 1], column])
    matrix[tuple(pairs.T)] = matrix[tuple(pairs.T[::-1])] = values[:, column]
    return Distances(matrix, f"{path}: {len(pairs):,} pairs, with distances in column {column + 1}")


def _numbers(cells: Any) -> np.ndarray:
    """A table's column, with NaN where a cell holds no number."""
    numbers = [numerals.value(word, cells.decimal) for word in cells.words]
    return np.array([*numbers, None], float)[cells.of_rows]


def _require_angstroms(path: PathLike, distances: np.ndarray) -> None:
    """No heavy atoms are within 1.1 Å of each other, so at most a stray 2% of pairs may be."""
    if np.isnan(distances).all() or np.mean(distances < 1.1) > 0.02:
        raise ValueError(f"{path} must hold distances in Å, not contacts, scores or nanometres")
