"""A pairwise machine's `couplings.csv`, and how many of its best pairs are contacts."""

from pathlib import Path
from typing import Any

import jax
import numpy as np

from bmjax import Machine
from bmjax.families import alignments, couplings
from bmjax.io import atomic

from ..reports.progress import phase
from .assembly import Assembly
from .callbacks import show_steps

MAX_STATE_SIZE = 2**14  # Scoring needs the dense weights, which take 1 GB at this size.
CONTACT_ANGSTROMS = {"precision": 8.0, "precision_5": 5.0}  # by the summary's key


def can_score(assembly: Assembly) -> bool:
    return couplings.is_pairwise(assembly.layout) and assembly.layout.state_size <= MAX_STATE_SIZE


def second_fit(assembly: Assembly) -> Machine | None:
    """A more strongly penalised machine, which ranks contacts better, if the config asks for it."""
    settings = assembly.config.contacts
    if not (settings and settings.steps and can_score(assembly)):
        return None
    machine_key, key = jax.random.split(jax.random.fold_in(jax.random.key(assembly.config.seed), 0))
    with phase("a second fit, for the contacts") as bar:
        start = assembly.initial_machine(machine_key)
        return couplings.fit_for_contacts(
            key, assembly.trainer, start, callbacks=[show_steps(bar)], **settings.model_dump()
        )


def write(
    folder: Path, assembly: Assembly, machine: Machine, contact_machine: Machine | None
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Write `couplings.csv`. Return the summary's entries, and the arrays for the figures."""
    encoding, distances = assembly.dataset.encoding, assembly.dataset.distances
    has_gaps = bool(encoding and (alignments.alphabet_of(encoding) or "").startswith("-"))
    scores = couplings.column_scores(contact_machine or machine, encoding, has_gaps)
    pairs = zip(*couplings.ranked_pairs(scores, separation=1), strict=True)
    lines = (f"{i + 1},{j + 1},{scores[i, j]:.6g}\n" for i, j in pairs if scores[i, j] > -np.inf)
    atomic.write_text(folder / "couplings.csv", "i,j,score\n" + "".join(lines))
    method = "the machine's own" if contact_machine is None else "from a second, more penalised fit"
    summary: dict[str, Any] = {"couplings_method": method}
    if distances is None:
        return summary, {"scores": scores} if has_gaps else {}
    for name, cutoff in CONTACT_ANGSTROMS.items():
        if (precisions := couplings.precisions(scores, distances, cutoff)).size:
            summary[name] = float(precisions[: len(scores)][-1])
    return summary, {"scores": scores, "distances": distances}
