"""Small tasks that need no download. Each is an int8 array of zeros and ones, a row an example."""

from itertools import product

import numpy as np

from bmjax import checks

__all__ = ["bars_and_stripes", "digits", "parity"]

MOST_BITS = 20


def bars_and_stripes(side: int = 4) -> np.ndarray:
    """The 2^(side + 1) - 2 distinct square images made of whole rows or of whole columns."""
    stripes = np.repeat(_bit_patterns(side, "side")[:, :, None], side, axis=2)
    images = np.concatenate([stripes, stripes[1:-1].transpose(0, 2, 1)])
    return images.reshape(len(images), -1)


def parity(bits: int = 4) -> np.ndarray:
    """Every input of `bits` bits, and a last column that is 1 when an odd number are on."""
    inputs = _bit_patterns(bits, "bits")
    return np.column_stack([inputs, inputs.sum(axis=1) % 2]).astype(np.int8)


def digits() -> np.ndarray:
    """The 1,797 handwritten 8 × 8 digits that scikit-learn ships, on where at least half inked.

    They are from "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak, in the
    UCI Machine Learning Repository.
    """
    from sklearn.datasets import load_digits  # slow to import

    return (load_digits().data >= 8).astype(np.int8)


def _bit_patterns(bits: int, name: str) -> np.ndarray:
    if checks.count(bits, name) > MOST_BITS:
        raise ValueError(f"{name} can be {MOST_BITS} at most, got {bits}")
    return np.array(list(product((0, 1), repeat=bits)), np.int8)
