"""The distances between an alignment's columns in the molecule, from a structure or a table."""

import io
import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from bmjax.io import files
from bmjax.io.alignments import Alignment
from bmjax.io.atomic import PathLike
from bmjax.io.tables import numerals, reading

SUFFIXES = {".pdb": "PDB", ".ent": "PDB", ".cif": "mmCIF", ".mmcif": "mmCIF"}
LEAST_IDENTITY = 0.25  # of the residues that are matched, and of the columns
WORD = 3  # letters, by which the sequence nearest to a chain is found


class Distances(NamedTuple):
    matrix: np.ndarray  # (columns, columns) in Å, between the nearest heavy atoms, or NaN
    note: str


def read(path: PathLike, columns: int, alignment: Alignment | None) -> Distances:
    if (kind := SUFFIXES.get(files.suffix(path))) is None:
        return _of_table(path, columns)
    if alignment is None:
        raise ValueError(f"a structure such as {path} needs an alignment to be matched with")
    chains = _chains(path, kind)
    matches = {name: _matched(_letters(own), alignment) for name, own in chains.items()}
    name = max(matches, key=lambda name: matches[name][1])
    (at, same), matrix = matches[name], np.full((columns, columns), np.nan)
    found = np.flatnonzero(at >= 0)
    if same < LEAST_IDENTITY * len(found) or len(found) < LEAST_IDENTITY * columns:
        raise ValueError(f"no chain of {path} is like a sequence of the alignment")
    atoms = [[a.coord for a in chains[name][k] if a.element not in "HD"] for k in at[found]]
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


def _letters(residues: list[Any]) -> str:
    from Bio.Data.PDBData import nucleic_letters_3to1_extended, protein_letters_3to1_extended

    letters = nucleic_letters_3to1_extended | protein_letters_3to1_extended
    return "".join(letters.get(own.get_resname().strip().ljust(3), "X") for own in residues)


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
    if values.shape == (columns, columns) and np.allclose(values, values.T, equal_nan=True):
        return Distances(values, f"{path}: a matrix of distances")
    if values.shape[1] < 3 or np.isnan(values[:, :2]).any() or (values[:, :2] % 1).any():
        raise ValueError(
            f"{path} must be PDB, mmCIF, a square matrix, or lines of i, j and a distance"
        )
    if (pairs := values[:, :2].astype(int) - 1).min() < 0 or pairs.max() >= columns:
        span = f"{pairs.min() + 1} to {pairs.max() + 1}"
        raise ValueError(f"{path} has columns {span}, and the data's are numbered 1 to {columns}")
    listed = np.isin(np.arange(columns), pairs)
    matrix = np.where(listed[:, None] & listed, np.inf, np.nan)
    matrix[tuple(pairs.T)] = matrix[tuple(pairs.T[::-1])] = values[:, -1]
    return Distances(
        matrix, f"{path}: {len(pairs):,} pairs, with their distances in its last column"
    )
