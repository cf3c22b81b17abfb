"""What the weights say of pairs of columns, and how many of the best pairs are contacts."""

from collections.abc import Sequence

import numpy as np

from bmjax import checks
from bmjax.machine import Layout, Machine
from bmjax.machine.conversions import to_dense
from bmjax.tables.encoding import Encoding

MIN_SEPARATION = 5  # Columns that are nearer in the sequence touch in any fold, and are not ranked.
MAX_CONTACT_DISTANCE = 8.0  # The usual limit, in Å, between two residues in contact.


def is_pairwise(layout: Layout) -> bool:
    return (
        bool(layout.links)
        and not (layout.count("hidden") or layout.terms)
        and len(layout.widths) > 1
    )


def coupling_scores(machine: Machine, *, gaps: bool = False) -> np.ndarray:
    """(units, units): high for the pairs that act on each other directly, as contacts do.

    A pair's score is the Frobenius norm F of its weights, once their row and column means are
    removed, less the average product F_i· F_·j / F_··. With `gaps`, each unit's first value is an
    alignment's gap, and is left out of the norm. The diagonal is 0. See Ekeberg et al. (2013), and
    Dunn, Wahl and Gloor (2008) for the average product correction.

    >>> chain = bmjax.from_edges([[0, 1], [1, 2], [2, 3]], [4, 1, 4], np.zeros(4))
    >>> int(bmjax.families.coupling_scores(chain)[0].argmax())
    1
    """
    checks.require_concrete(machine=machine)
    machine.layout.require_pairs("coupling_scores")
    if not is_pairwise(layout := machine.layout):
        raise ValueError("coupling scores need a machine with links and with no hidden units")
    table, weights = layout.unit_table, np.asarray(to_dense(machine.without_metadata())[0])
    starts = table.indices[:, 0]
    is_scored = ~(gaps & (table.value == 0) & ~table.binary[table.unit])
    # A binary unit's weight w stands for ±w / 2 on two values, whose norm is w / √2.
    binary_share = np.where(layout.is_real[starts], 0, 1 - 0.5**0.5)
    mean_shares = np.where(table.binary, binary_share, 1 / table.sizes)
    norms = np.empty((len(starts),) * 2)
    for unit, entries in enumerate(map(slice, starts, starts + table.sizes)):
        # Go to the zero-sum gauge along this unit's values, and then along the others'.
        rows = weights[entries] - mean_shares[unit] * weights[entries].sum(axis=0)
        rows -= (mean_shares * np.add.reduceat(rows, starts, axis=1))[:, table.unit]
        squares = is_scored[entries] @ rows**2
        norms[unit] = np.sqrt(np.add.reduceat(squares * is_scored, starts))
    norms = (norms + norms.T) / 2  # They differ only by rounding.
    np.fill_diagonal(norms, 0)
    totals = norms.sum(axis=0)
    scores = norms - np.outer(totals, totals) / (norms.sum() or 1)
    return scores - np.diag(scores.diagonal())


def column_scores(machine: Machine, encoding: Encoding | None, gaps: bool) -> np.ndarray:
    """`coupling_scores` by a table's columns."""
    unit_scores = coupling_scores(machine, gaps=gaps)
    return unit_scores if encoding is None else spread(unit_scores, encoding.units, encoding.width)


def spread(unit_scores: np.ndarray, columns: Sequence[int] | np.ndarray, width: int) -> np.ndarray:
    """(width, width), with the scores of these `columns`. The others have -inf, and rank last."""
    scores = np.full((width, width), -np.inf)
    scores[np.asarray(columns)[:, None], columns] = unit_scores
    return scores


def ranked_pairs(
    scores: np.ndarray, distances: np.ndarray | None = None, separation: int = MIN_SEPARATION
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs i < j with j - i ≥ `separation`, best first, without -inf or NaN `distances`."""
    is_known = np.ones(scores.shape, bool) if distances is None else ~np.isnan(distances)
    first, second = np.nonzero(np.triu(is_known & (scores > -np.inf), separation))
    order = np.argsort(-scores[first, second], kind="stable")
    return first[order], second[order]


def scored_columns(scores: np.ndarray) -> int:
    """How many columns were not left out."""
    return int((scores > -np.inf).any(axis=1).sum())


def precisions(
    scores: np.ndarray, distances: np.ndarray, within: float = MAX_CONTACT_DISTANCE
) -> np.ndarray:
    """For each k, the share of contacts among the k best pairs whose distance is known."""
    is_contact = distances[ranked_pairs(scores, distances)] <= within
    return np.cumsum(is_contact) / np.arange(1, len(is_contact) + 1)


def precision(
    scores: np.ndarray, distances: np.ndarray, within: float = MAX_CONTACT_DISTANCE
) -> float:
    """The share of contacts among the best L pairs at least 5 columns apart, for L columns.

    A contact's nearest heavy atoms are `within` so many Å. Pairs at a distance of NaN are skipped,
    and if no pair is left the result is NaN. A column whose scores are -inf does not count in L.

    >>> bmjax.families.precision(np.ones((6, 6)), distances=np.full((6, 6), 4.0))
    1.0
    """
    checks.require_concrete(scores=scores, distances=distances, within=within)
    scores, distances = np.asarray(scores), np.asarray(distances)
    if scores.ndim != 2 or {scores.shape, distances.shape} != {(len(scores),) * 2}:
        raise ValueError(
            "scores and distances must both be (columns, columns), got"
            f" {scores.shape} and {distances.shape}"
        )
    shares = precisions(scores, distances, within)[: scored_columns(scores)]
    return float(shares[-1]) if shares.size else np.nan
