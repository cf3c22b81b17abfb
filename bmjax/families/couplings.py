"""What the weights say of pairs of columns, and of single changes to a row."""

import numpy as np

from bmjax import checks
from bmjax.inference.hidden import free_energy
from bmjax.machine import Layout, Machine, precision
from bmjax.machine.clamps import Known, unpacked
from bmjax.machine.conversions import to_dense
from bmjax.machine.known import row_clamp
from bmjax.machine.naming import by_name

SEPARATION, CONTACT = 5, 8.0  # columns, and Å
ROWS_AT_ONCE = 1024


def is_pairwise(layout: Layout) -> bool:
    return bool(layout.links) and not layout.count("hidden") and len(layout.widths) > 1


def coupling_scores(machine: Machine, *, gaps: bool = False) -> np.ndarray:
    """(units, units): high for the pairs that act on each other directly, as contacts do.

    A pair's score is the Frobenius norm F of its weights, once their row and column means are
    removed, less the average product F_i· F_·j / F_··. With `gaps`, each unit's first value is an
    alignment's gap, and is left out of the norm. The diagonal is 0.

    >>> chain = bmjax.from_edges([[0, 1], [1, 2], [2, 3]], [4, 1, 4], np.zeros(4))
    >>> int(bmjax.families.coupling_scores(chain)[0].argmax())
    1
    """
    checks.concrete(machine=machine)
    if not is_pairwise(layout := machine.layout):
        raise ValueError("coupling scores need a machine with links and with no hidden units")
    table, weights = layout.unit_table, np.array(to_dense(precision.bare(machine))[0])
    starts, kept = table.indices[:, 0], ~(gaps & (table.value == 0) & ~table.binary[table.unit])
    for _ in range(2):  # the rows, and then the columns
        means = np.add.reduceat(weights, starts) / table.sizes[:, None].astype(np.float32)
        # A binary unit's weight w is that of two values, ±w / 2.
        means[table.binary] *= np.where(layout.is_real[starts], 0, 1 - 0.5**0.5)[table.binary, None]
        weights = (weights - means[table.unit]).T
    squares = np.add.reduceat(weights**2 * kept[:, None], starts, dtype=float)
    norms = np.sqrt(np.add.reduceat(squares * kept, starts, axis=1))
    np.fill_diagonal(norms, 0)
    scores = norms - np.outer(*[norms.sum(axis=0)] * 2) / (norms.sum() or 1)
    return scores - np.diag(scores.diagonal())


def ranked(scores: np.ndarray, separation: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """The pairs i < j that are at least so far apart, best first."""
    first, second = np.triu_indices(len(scores), separation)
    order = np.argsort(-scores[first, second], kind="stable")
    return first[order], second[order]


def precisions(scores: np.ndarray, distances: np.ndarray, within: float = CONTACT) -> np.ndarray:
    """For each k, the share of contacts among the k best pairs whose distance is not NaN."""
    apart = distances[ranked(scores, SEPARATION)]
    contacts = apart[~np.isnan(apart)] <= within
    return np.cumsum(contacts) / np.arange(1, len(contacts) + 1)


def mutation_effects(machine: Machine, row: Known) -> np.ndarray:
    """For each entry of one data row, the fall in free energy if its unit takes that value instead.

    A binary unit is flipped. The row's own values give 0. Inputs, unknown units and Gaussian ones
    give NaN.

    >>> print(bmjax.families.mutation_effects(machine, [1, 0]))
    [1. 1.]
    """
    checks.on_the_host("mutation_effects", machine=machine, row=row)
    layout, (values, mask) = machine.layout, unpacked(by_name(machine.encoding, row), "row")
    if values.ndim != 1:
        raise ValueError(f"row must be one data row, got shape {values.shape}")
    known = row_clamp(layout, np.where(mask, values, np.nan)[None])
    table, size = layout.unit_table, layout.observed
    unit, bare = table.unit[:size], precision.without_offset(machine)
    open_to_change = (
        known.mask[0] & (layout.within(layout.names("visible")) & ~layout.is_real)[:size]
    )
    effects, entries = np.full(size, np.nan), np.flatnonzero(open_to_change)
    for part in np.array_split(entries, 1 + len(entries) // ROWS_AT_ONCE):
        rows = known.repeat(1 + len(part))
        rows.values[1:][unit[part, None] == unit] = 0
        rows.values[1 + np.arange(len(part)), part] = (
            1 - table.binary[unit[part]] * known.values[0, part]
        )
        energies = np.asarray(free_energy(bare, rows), float)
        effects[part] = np.where(
            (rows.values[1:] == known.values).all(axis=1), 0, energies[0] - energies[1:]
        )
    return effects
