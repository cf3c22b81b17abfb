"""The leading part of a singular value decomposition, on the host."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import svds

MAX_DENSE_SIDE = 128  # A matrix with both sides longer gets its few largest values by iteration.


def leading_svd(matrix: np.ndarray | sparse.csr_array, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The `count` largest singular values, or all there are, and their right vectors as columns.

    Each vector's largest entry is positive. For centred rows they are the principal axes.
    """
    count = min(count, side := min(matrix.shape))
    if not count or not abs(matrix).max():  # Iteration cannot start on a matrix of zeros.
        return np.zeros(count), np.eye(matrix.shape[1], count, dtype=matrix.dtype)
    if side <= max(MAX_DENSE_SIDE, 2 * count):
        dense = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
        _, values, axes = np.linalg.svd(dense, full_matrices=False)
    else:
        start = np.random.default_rng(0).normal(size=side)  # With a fixed start the result repeats.
        _, values, axes = svds(matrix, count, v0=start, return_singular_vectors="vh")
    largest = np.argsort(-values)[:count]
    values, axes = values[largest], axes[largest]
    return values.astype(float), axes.T * np.sign(axes[range(count), abs(axes).argmax(axis=1)])
