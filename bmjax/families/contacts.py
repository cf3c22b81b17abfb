"""Which columns of a family touch: its machine's couplings, and two more kinds of evidence."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jax import Array
from scipy import linalg, ndimage

from bmjax import estimators
from bmjax.families import couplings, potts
from bmjax.families.alignments import Alignment
from bmjax.families.trimming import Trimmed
from bmjax.learning.driver import Callback, Progress
from bmjax.learning.trainer import Trainer
from bmjax.machine import Machine

PSEUDOCOUNT = 0.5  # The share of uniformly random sequences in mean-field DCA's frequencies.
MEAN_FIELD_SHARE = 0.25  # More helps shallow families, and costs deep ones their closest contacts.
SMOOTHING = 1.0  # The mean score of a pair's eight neighbours counts this much beside its own.
MIN_NEIGHBOUR_SEPARATION = 3  # Nearer columns are coupled by runs of gaps, whatever the fold.
NEIGHBOURS = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]]) / 8


def contact_scores(
    machine: Machine,
    family: Trimmed,
    weights: np.ndarray | None,
    pseudocount: float | None = PSEUDOCOUNT,
    smoothing: float = SMOOTHING,
) -> np.ndarray:
    """(columns, columns) of the whole alignment: high for likely contacts, and -inf if left out.

    The machine's `coupling_scores` are mixed with mean-field DCA's, whose heavy `pseudocount`
    suits shallow families. Then each pair gains from its neighbours (i ± 1, j ± 1), because
    contacts lie in patches and noise does not.
    """
    scores = couplings.coupling_scores(machine, gaps=family.alignment.alphabet.startswith("-"))
    if pseudocount:
        mean_field = mean_field_scores(family.alignment, weights, pseudocount)
        scores = (1 - MEAN_FIELD_SHARE) * _standardize(scores)
        scores += MEAN_FIELD_SHARE * _standardize(mean_field)
    # A reference tells which columns are neighbours. Otherwise those left out count as insertions.
    places = np.arange(len(scores)) if family.residues is None else family.residues[family.columns]
    places = places - places.min()
    by_place = np.zeros((places.max() + 1,) * 2)
    by_place[np.ix_(places, places)] = scores
    distant = np.triu(by_place, MIN_NEIGHBOUR_SEPARATION)
    neighbours = ndimage.convolve(distant + distant.T, NEIGHBOURS, mode="constant")
    scores += smoothing * neighbours[np.ix_(places, places)]
    np.fill_diagonal(scores, 0)
    return couplings.spread(scores, family.columns, family.width)


def mean_field_scores(
    alignment: Alignment, weights: np.ndarray | None, pseudocount: float = PSEUDOCOUNT
) -> np.ndarray:
    """The `coupling_scores` of mean-field DCA (Morcos et al., 2011), whose weights are -C⁻¹.

    C is the covariance of the one-hot rows, without each column's first symbol. The rows are mixed
    with a share `pseudocount` of uniformly random ones.
    """
    width, size = alignment.width, len(alignment.alphabet)
    pairs = _pair_frequencies(alignment, weights)
    means = (1 - pseudocount) * pairs.diagonal() + pseudocount / size
    pairs *= 1 - pseudocount
    pairs += pseudocount / size**2
    for entries in np.arange(width * size).reshape(width, size):
        pairs[np.ix_(entries, entries)] = np.diag(means[entries])
    pairs -= np.outer(means, means)
    is_free = np.arange(width * size) % size > 0
    inverse = linalg.inv(pairs[np.ix_(is_free, is_free)], overwrite_a=True)
    pairs[:] = 0  # This array now holds the weights, since a second would take as much memory.
    pairs[np.ix_(is_free, is_free)] = np.negative(inverse, out=inverse)
    machine = potts.from_one_hot(pairs, np.zeros(len(pairs), "f"), size)
    return couplings.coupling_scores(machine, gaps=alignment.alphabet.startswith("-"))


def _pair_frequencies(alignment: Alignment, weights: np.ndarray | None) -> np.ndarray:
    """f_ij(a, b), as a symmetric matrix over the entries of a one-hot row."""
    width, size = alignment.width, len(alignment.alphabet)
    weights = np.ones(len(alignment.names)) if weights is None else weights
    probs, by_column = weights / np.sum(weights), alignment.symbols.T.astype(np.int16, order="C")
    pairs = np.empty((width, size, width, size), np.float32)
    for i, j in zip(*np.triu_indices(width), strict=True):
        block = np.bincount(size * by_column[i] + by_column[j], probs, size**2).reshape(size, size)
        pairs[i, :, j], pairs[j, :, i] = block, block.T
    return pairs.reshape(width * size, -1)


def _standardize(scores: np.ndarray) -> np.ndarray:
    return scores / (scores[np.triu_indices(len(scores), 1)].std() or 1)


def fit_for_contacts(
    key: Array,
    trainer: Trainer,
    machine: Machine,
    *,
    steps: int,
    chains: int,
    cycles: int,
    weight_prior: float,
    callbacks: Sequence[Callback] = (),
) -> Machine:
    """Learn the rows of `trainer` again from the untrained `machine`, under another prior."""
    settings = replace(
        trainer.settings,
        estimator=estimators.persistent(chains, cycles),
        steps=steps,
        weight_prior=weight_prior,
        decay="linear",
        target_fit=None,
        tolerance=None,
        patience=None,
    )
    monitor = trainer.monitor
    refit = Trainer.of(settings, monitor.layout, monitor.rows, monitor.weights["train"], machine)
    start = Progress(refit.start(key, machine, refit.data, "matched"), steps)
    return refit.run(start, callbacks, consume=True).state.learned
