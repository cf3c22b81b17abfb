"""The shares of a block of columns that nearly always agree, such as a survey's linked questions.

Pseudolikelihood predicts one cell from the rest, and in such a block the rest always tell. So it
learns that the cells agree, and not how often each answer comes: a row that skips the whole block
would get any shares at all. The biases are therefore fitted to the likelihood of the whole block
given the other columns, wherever single cells leave them open.
"""

from functools import partial

import jax
import numpy as np
from scipy import optimize, special
from scipy.sparse.csgraph import connected_components

from bmjax.exact.listing import score_completions
from bmjax.machine import Machine, split
from bmjax.machine.clamps import ClampArray
from bmjax.machine.energies import energy_gaps
from bmjax.tables.imputer.posterior import posterior
from bmjax.tables.imputer.priors import BIAS_VARIANCE

MAX_ANSWERS = 32  # A block's answers are the joint values of its columns.
# This share of the pseudolikelihood's curvature acts as a prior on the change of a bias.
CELLS_SHARE = 0.1
MAX_VALUES = 12  # Columns with more values seem to agree by chance alone.
MIN_AGREEMENT = 0.5  # Two columns' mutual information, as a share of the larger entropy.


def with_block_shares(
    random: np.random.Generator, machine: Machine, rows: ClampArray, row_weights: np.ndarray
) -> Machine:
    """Refit the biases of each block of agreeing columns. The rows' weights have a mean of 1."""
    layout = machine.layout
    if not (blocks := _agreeing_blocks(machine, rows)):
        return machine
    filled = posterior(random, machine, rows, chains=1, cycles=48)[1][:, 0].astype(np.int8)
    states = np.pad(filled, ((0, 0), (0, layout.count("hidden"))))
    change = np.zeros(layout.state_size, np.float32)
    probs = np.asarray(_single_cell_probs(machine, score_completions(machine, states)[1]))
    # This is how firmly the pseudolikelihood and the prior hold each bias.
    stiffness = CELLS_SHARE * (row_weights @ (probs * (1 - probs)) + 1 / BIAS_VARIANCE)
    for entries in blocks:
        is_known = rows.mask[:, entries].all(axis=1)
        change[entries] = _bias_change(
            machine, states[is_known], row_weights[is_known], entries, stiffness[entries]
        )
    parts = split(layout, jax.device_put(change))
    biases = {name: bias + parts[name] for name, bias in machine.params.biases.items()}
    return machine.with_params(machine.params._replace(biases=biases))


def _agreeing_blocks(machine: Machine, rows: ClampArray) -> list[np.ndarray]:
    """The entries of each set of columns that are joined by pairs that agree."""
    layout, table = machine.layout, machine.layout.unit_table
    unit_of_entry = table.unit[: layout.observed]
    predicted = np.unique(unit_of_entry[layout.count("input") :])
    units = [unit for unit in predicted if table.sizes[unit] <= MAX_VALUES]
    if len(units) < 2:
        return []
    columns = [rows[:, unit_of_entry == unit] for unit in units]
    one_hot = [
        np.hstack([c.values, c.mask & ~c.on]) if c.shape[1] == 1 else c.values for c in columns
    ]
    starts = np.cumsum([0, *(part.shape[1] for part in one_hot[:-1])])
    by_column = partial(np.add.reduceat, indices=starts)
    stacked = np.hstack(one_hot).astype(np.float32)
    counts = stacked.T @ stacked  # Each pair of columns counts over the rows that know both.
    margins = by_column(counts, axis=1)
    totals = np.maximum(by_column(margins), 1)
    # These are the entropies of each pair, and of its first column.
    joint = np.log(totals) + by_column(by_column(special.entr(counts)), axis=1) / totals
    single = np.log(totals) + by_column(special.entr(margins)) / totals
    # The left side is the mutual information. The margin keeps constant columns from agreeing.
    agree = single + single.T - joint > MIN_AGREEMENT * np.maximum(single, single.T) + 1e-3
    labels = connected_components(agree, directed=False)[1]
    groups = (np.array(units)[labels == label] for label in np.flatnonzero(np.bincount(labels) > 1))
    return [np.flatnonzero(np.isin(unit_of_entry, group)) for group in groups]


@jax.jit
def _single_cell_probs(machine: Machine, states: jax.Array) -> jax.Array:
    unclamped = ClampArray.unclamped(states.shape[1])
    return machine.layout.conditional().mean(energy_gaps(machine, states), unclamped)


def _bias_change(
    machine: Machine,
    states: np.ndarray,
    weights: np.ndarray,
    entries: np.ndarray,
    stiffness: np.ndarray,
) -> np.ndarray:
    """The change of a block's biases that maximises its likelihood given the other columns.

    Each row chooses among the block's most common answers. Rows with another are left out.
    """
    answers, inverse, counts = np.unique(
        states[:, entries], axis=0, return_inverse=True, return_counts=True
    )
    common = np.argsort(-counts)[:MAX_ANSWERS]
    if len(common) < 2:
        return np.zeros(len(entries))
    has_common = np.isin(inverse, common)
    answers, states, weights = answers[common], states[has_common], weights[has_common]
    candidates = states[:, None].repeat(len(answers), axis=1)
    candidates[:, :, entries] = answers
    log_weights = score_completions(machine, candidates.reshape(-1, states.shape[1]))[0]
    observed = weights @ states[:, entries]

    def loss(change: np.ndarray) -> tuple[float, np.ndarray]:
        logits = log_weights.reshape(len(states), -1) + answers @ change
        negative_log_likelihood = weights @ special.logsumexp(logits, axis=1) - observed @ change
        gradient = weights @ special.softmax(logits, axis=1) @ answers - observed
        return negative_log_likelihood + stiffness @ change**2 / 2, gradient + stiffness * change

    return optimize.minimize(loss, np.zeros(len(entries)), jac=True, method="L-BFGS-B").x
