"""The distances between an alignment's columns in the molecule, from a structure or a table."""

import io
import warnings
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from bmjax.io import files
from bmjax.io.alignments import Alignment
from bmjax.io.atomic import PathLike
from bmjax.io.tables import numerals, reading

SUFFIXES = {".pdb": "PDB", ".ent": "PDB", ".pdb1": "PDB", ".cif": "mmCIF", ".mmcif": "mmCIF"}
LEAST_IDENTITY = 0.25  # of the residues that are matched, and of the columns
SHUFFLES, BOND, MOST_MISSING = 8, 2.5, 60  # of a chain; Å; residues in a break
WORD = 3  # letters, by which the sequence nearest to a chain is found


class Distances(NamedTuple):
    matrix: np.ndarray  # (columns, columns) in Å, between the nearest heavy atoms, or NaN
    note: str


def read(path: PathLike, columns: int, alignment: Alignment | None) -> Distances:
    if (kind := SUFFIXES.get(files.suffix(path))) is None:
        return _of_table(path, columns)
    if alignment is None:
        raise ValueError(f"a structure such as {path} needs an alignment to be matched with")
    chains = {name: _with_breaks(own) for name, own in _chains(path, kind).items()}
    matches = {name: _matched(_letters(own), alignment) for name, own in chains.items()}
    name = max(matches, key=lambda name: matches[name][1])
    (at, same), matrix = matches[name], np.full((columns, columns), np.nan)
    found = np.array([k for k, own in enumerate(at) if own >= 0 and chains[name][own]], int)
    letters, random = list(_letters(chains[name])), np.random.default_rng(0)
    by_chance = [
        _matched("".join(random.permutation(letters)), alignment)[1] for _ in range(SHUFFLES)
    ]
    least = max(LEAST_IDENTITY * len(found), np.mean(by_chance) + 4 * np.std(by_chance).clip(1))
    if same < least or len(found) < LEAST_IDENTITY * columns:
        raise ValueError(f"no chain of {path} is like a sequence of the alignment, beyond chance")
    atoms = [[a.coord for a in chains[name][k] if a.element not in "HD"] for k in at[found]]
    if np.median(list(map(len, atoms))) < 2:
        raise ValueError(f"{path} has one atom for each residue, and contacts need them all")
    starts, points = np.cumsum([0, *map(len, atoms[:-1])]), np.concatenate(atoms)
    nearest = [np.minimum.reduceat(cdist(own, points).min(axis=0), starts) for own in atoms]
    matrix[np.ix_(found, found)] = nearest
    note = (
        f"chain {name} has {len(found)} of the {columns} columns, {same} as in the nearest sequence"
    )
    return Distances(matrix, f"{path}: {note}")


def _chains(path: PathLike, kind: str) -> dict[str, list[Any]]:
    """The residues of the first model that have a backbone, which leaves out water and ligands."""
    from Bio.PDB import MMCIFParser, PDBParser  # slow to import
    from Bio.PDB.PDBExceptions import PDBConstructionException

    text = io.StringIO(files.decoded(path, files.read_bytes(path)).text, newline=None)
    try:
        with warnings.catch_warnings(action="ignore"):
            structure = (PDBParser if kind == "PDB" else MMCIFParser)(QUIET=True).get_structure(
                "", text
            )
    except (ValueError, LookupError, PDBConstructionException) as error:
        raise ValueError(f"{path} is damaged or is not {kind}: {error}") from error
    backbones = {"N", "CA", "C"}, {"C4'", "C3'", "O3'"}
    chains = {
        chain.id: [
            r for r in chain if r.id[0] == " " or any(own <= set(r.child_dict) for own in backbones)
        ]
        for chain in next(iter(structure), ())
    }
    if not any(chains.values()):
        raise ValueError(f"{path} has no atoms of a protein or a nucleic acid")
    return {name: residues for name, residues in chains.items() if residues}


def _with_breaks(residues: list[Any]) -> list[Any]:
    """With None for each residue of a loop that was not resolved."""
    filled = residues[:1]
    for before, after in pairwise(residues):
        missing, atoms = (
            after.id[1] - before.id[1] - 1,
            ([a.coord for a in r] for r in (before, after)),
        )
        broken = 0 < missing <= MOST_MISSING and cdist(*atoms).min() > BOND
        filled += [None] * missing * bool(broken) + [after]
    return filled


def _letters(residues: list[Any]) -> str:
    from Bio.Data.PDBData import nucleic_letters_3to1_extended, protein_letters_3to1_extended

    letters = nucleic_letters_3to1_extended | protein_letters_3to1_extended
    names = (own.get_resname().strip().ljust(3) if own else "" for own in residues)
    return "".join(letters.get(name, "X") for name in names)


def _matched(chain: str, alignment: Alignment) -> tuple[np.ndarray, int]:
    """Each column's residue or -1, and how many agree with the sequence nearest to the chain."""
    from Bio.Align import PairwiseAligner

    alphabet, symbols = alignment.alphabet, alignment.symbols
    if len(alphabet) == 5:
        chain = chain.replace(*("TU" if "U" in alphabet else "UT"))
    own = np.array([alphabet.find(letter) for letter in chain])
    options = []
    if len(own) == symbols.shape[1]:
        options.append((np.arange(len(own)), int((symbols == own).sum(axis=1).max())))
    aligner = PairwiseAligner(mode="global", match_score=2, mismatch_score=-1)
    aligner.open_gap_score, aligner.extend_gap_score, aligner.end_gap_score = -5, -0.5, 0
    length = WORD * (2 if len(alphabet) == 5 else 1)
    shared = np.isin(_words(symbols, length), _words(own[None], length)).sum(axis=1)
    for row in symbols[np.argsort(-shared, kind="stable")[:20]]:
        if (filled := np.flatnonzero(row != alphabet.index("-"))).size:
            pairs = aligner.align("".join(alphabet[k] for k in row[filled]), chain)[0].indices
            pairs, at = pairs[:, (pairs >= 0).all(axis=0)], np.full(len(row), -1)
            at[filled[pairs[0]]] = pairs[1]
            options.append((at, int(np.sum((at >= 0) & (own[at] == row)))))
    return max(options, key=lambda option: option[1])


def _words(symbols: np.ndarray, length: int) -> np.ndarray:
    count = max(0, symbols.shape[1] - length + 1)
    return np.sum([symbols[:, k : k + count].astype(np.int32) << 5 * k for k in range(length)], 0)


def _of_table(path: PathLike, columns: int) -> Distances:
    """Lines `i j ... distance`, or a square matrix. Unlisted pairs of listed columns are far."""
    table = reading.read(path, limited=False)
    cells = [[numerals.value(w, own.decimal) for w in own.words] for own in table.cells]
    values = np.array(
        [
            np.array([*c, None], float)[own.of_rows]
            for c, own in zip(cells, table.cells, strict=True)
        ]
    ).T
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


def _require_angstroms(path: PathLike, distances: np.ndarray) -> None:
    """Only a bond brings heavy atoms within 2 Å, and none within 1.1."""
    if np.isnan(distances).all() or np.mean(distances < 1.1) > 0.02:
        raise ValueError(f"{path} must hold distances in Å, not contacts, scores or nanometres")
