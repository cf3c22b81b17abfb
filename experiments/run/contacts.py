"""A pairwise machine's `couplings.csv`, and how many of its best pairs are contacts."""

from pathlib import Path
from typing import Any

import jax
import numpy as np

from bmjax import Machine
from bmjax.families import alignments, contacts, couplings
from bmjax.io import atomic

from ..reports.progress import phase
from .assembly import Assembly
from .callbacks import show_steps

MAX_STATE_SIZE = 2**14  # Scoring needs the dense weights, which take 1 GB at this size.
CONTACT_ANGSTROMS = {"precision": 8.0, "precision_5": 5.0}  # by the summary's key


def can_score(assembly: Assembly) -> bool:
    return couplings.is_pairwise(assembly.layout) and assembly.layout.state_size <= MAX_STATE_SIZE


def second_fit(assembly: Assembly) -> Machine | None:
    """A machine with a prior of its own for the scores, if the config asks for one."""
    settings = assembly.config.contacts
    if not (settings and settings.steps and can_score(assembly)):
        return None
    machine_key, key = jax.random.split(jax.random.fold_in(jax.random.key(assembly.config.seed), 0))
    with phase("a second fit, for the contacts") as bar:
        start = assembly.initial_machine(machine_key)
        options = settings.model_dump(exclude={"pseudocount", "smoothing"})
        return contacts.fit_for_contacts(
            key, assembly.trainer, start, callbacks=[show_steps(bar)], **options
        )


def write(
    folder: Path, assembly: Assembly, machine: Machine, contact_machine: Machine | None
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Write `couplings.csv`. Return the summary's entries, and the arrays for the figures."""
    dataset, settings = assembly.dataset, assembly.config.contacts
    encoding, family, distances = dataset.encoding, dataset.family, dataset.distances
    method = "the machine's own" if contact_machine is None else "from a second, more penalised fit"
    machine = contact_machine or machine
    if family:
        pseudocount, smoothing = (
            (settings.pseudocount, settings.smoothing) if settings else (None, 0)
        )
        with phase("ranking the contacts"):
            scores = contacts.contact_scores(
                machine, family, dataset.row_weights, pseudocount, smoothing
            )
        method += " and mean-field DCA's" if pseudocount else ""
        method += ", with their neighbours'" if smoothing else ""
        has_gaps = family.alignment.alphabet.startswith("-")
    else:
        has_gaps = bool(encoding and (alignments.alphabet_of(encoding) or "").startswith("-"))
        scores = couplings.column_scores(machine, encoding, has_gaps)
    atomic.write_text(folder / "couplings.csv", _table(scores, family.residues if family else None))
    summary: dict[str, Any] = {"couplings_method": method}
    if distances is None:
        return summary, {"scores": scores} if has_gaps else {}
    for name, cutoff in CONTACT_ANGSTROMS.items():
        if not np.isnan(share := couplings.precision(scores, distances, cutoff)):
            summary[name] = share
    return summary, {"scores": scores, "distances": distances}


def _table(scores: np.ndarray, residues: np.ndarray | None) -> str:
    """The pairs of columns from 1, best first, with the reference's residues if there is one."""
    lines = ["i,j,score" + ("" if residues is None else ",residue_i,residue_j")]
    for i, j in zip(*couplings.ranked_pairs(scores, separation=1), strict=True):
        numbers = "" if residues is None else f",{residues[i] or ''},{residues[j] or ''}"
        lines.append(f"{i + 1},{j + 1},{scores[i, j]:.6g}{numbers}")
    return "\n".join([*lines, ""])
