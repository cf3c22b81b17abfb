"""Small tasks and public datasets. Each is an int8 array of zeros and ones, a row an example."""

from itertools import product

import numpy as np
from scipy.special import logsumexp

from bmjax import checks
from bmjax.checks import Numbers
from bmjax.io.downloads import density, mnist

__all__ = [
    "NoisyCopies",
    "bars_and_stripes",
    "density",
    "digits",
    "encoder",
    "mnist",
    "parity",
    "shifter",
]

MAX_BITS = 20  # This makes a million patterns.


def bars_and_stripes(side: int = 4) -> np.ndarray:
    """The 2^(side + 1) - 2 distinct square images made of whole rows or of whole columns.

    >>> bmjax.datasets.bars_and_stripes(4).shape
    (30, 16)
    """
    stripes = np.repeat(_bit_patterns(side, "side")[:, :, None], side, axis=2)
    images = np.concatenate([stripes, stripes[1:-1].transpose(0, 2, 1)])
    return images.reshape(len(images), -1)


def parity(bits: int = 4) -> np.ndarray:
    """Every input of `bits` bits, and a last column that is 1 when an odd number are on.

    >>> bmjax.datasets.parity(2).tolist()
    [[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]
    """
    inputs = _bit_patterns(bits, "bits")
    return np.column_stack([inputs, inputs.sum(axis=1) % 2]).astype(np.int8)


def encoder(size: int = 4) -> np.ndarray:
    """`size` patterns over two groups of `size` units, each with the same one unit on in both.

    >>> bmjax.datasets.encoder(2).tolist()
    [[1, 0, 1, 0], [0, 1, 0, 1]]
    """
    return np.tile(np.eye(checks.count(size, "size", least=2), dtype=np.int8), 2)


def shifter(bits: int = 8) -> np.ndarray:
    """Every string of `bits` bits, its rotation, and three units: left, not at all, or right.

    >>> bmjax.datasets.shifter(8).shape
    (768, 19)
    """
    strings = _bit_patterns(bits, "bits")
    directions = np.broadcast_to(np.eye(3, dtype=np.int8)[:, None], (3, len(strings), 3))
    rows = [np.hstack([strings, np.roll(strings, k - 1, axis=1), directions[k]]) for k in range(3)]
    return np.stack(rows, axis=1).reshape(-1, 2 * bits + 3)


def digits(*, grey: bool = False) -> np.ndarray:
    """The 1,797 handwritten 8 × 8 digits that scikit-learn ships, on where at least half inked.

    With `grey` they are floats, with 17 levels from 0 to 1.

    They are from "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak, in the
    UCI Machine Learning Repository.

    >>> bmjax.datasets.digits().shape
    (1797, 64)
    """
    from sklearn.datasets import load_digits  # slow to import

    return load_digits().data / 16 if grey else (load_digits().data >= 8).astype(np.int8)


class NoisyCopies:
    """A distribution whose likelihood is known: one of the `patterns`, with some bits flipped.

    Each bit flips with the probability `noise`. The patterns are drawn by their `weights`, or
    equally often. Patterns that differ in many bits make clusters that plain chains cannot cross.

    >>> copies = bmjax.datasets.NoisyCopies([[0, 0], [1, 1]], noise=0.1)
    >>> copies.rows(500).shape, round(copies.log_likelihood(rows), 3)
    ((500, 2), -0.892)
    """

    def __init__(
        self, patterns: Numbers, noise: float = 0.1, weights: Numbers | None = None
    ) -> None:
        if not 0 < noise < 1:
            raise ValueError(f"noise must be between 0 and 1, got {noise}")
        self.patterns, self.noise = _checked_bits(patterns, "patterns"), noise
        self.shares = checks.row_weights(weights, len(self.patterns))

    def rows(self, count: int, seed: int = 0) -> np.ndarray:
        """`count` independent rows."""
        random = np.random.default_rng(seed)
        copies = random.choice(self.patterns, checks.count(count, "count"), p=self.shares)
        return copies ^ (random.random(copies.shape) < self.noise)

    def log_likelihood(self, rows: Numbers) -> float:
        """The mean over `rows`, in nats. No model can expect to do better on rows from here."""
        bits, width = _checked_bits(rows, "rows").astype(float), self.patterns.shape[1]
        if bits.shape[1] != width:
            raise ValueError(f"rows have {bits.shape[1]} columns, and the patterns {width}")
        flips = bits @ (1 - self.patterns.T) + (1 - bits) @ self.patterns.T
        log_probs = flips * np.log(self.noise) + (width - flips) * np.log1p(-self.noise)
        return float(logsumexp(log_probs, axis=1, b=self.shares).mean())


def _checked_bits(rows: Numbers, name: str) -> np.ndarray:
    array = checks.precise(rows, name)
    if array.ndim != 2 or not array.size or not np.isin(array, (0, 1)).all():
        raise ValueError(f"{name} must be a table of zeros and ones, with at least one row")
    return array.astype(np.int8)


def _bit_patterns(bits: int, name: str) -> np.ndarray:
    if checks.count(bits, name) > MAX_BITS:
        raise ValueError(f"{name} can be {MAX_BITS} at most, got {bits}")
    return np.array(list(product((0, 1), repeat=bits)), np.int8)
