"""Blocks of weights that are held as lists of edges, and products of either sort of block."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax


class Edges(NamedTuple):
    """Which entries of a state a sparse block's weights join, each numbered within its own group.

    No edge joins two entries of one categorical unit.
    """

    first: Any
    second: Any
    plan: Any = None  # Only the kernels read this. See `kernels.with_edges`.


class Sparse(NamedTuple):
    """A sparse matrix in coordinate (COO) form. `matmul` takes it on either side."""

    values: Array
    rows: Array
    columns: Array
    shape: tuple[int, int]

    @property
    def T(self) -> "Sparse":
        return Sparse(self.values, self.columns, self.rows, (self.shape[1], self.shape[0]))

    def symmetric(self) -> "Sparse":
        """The matrix plus its transpose."""
        rows, columns = jnp.append(self.rows, self.columns), jnp.append(self.columns, self.rows)
        return Sparse(jnp.append(self.values, self.values), rows, columns, self.shape)

    def times(self, other: Array) -> Array:
        """The product with `other` (columns, ...)."""
        terms = self.values.reshape(-1, *[1] * (other.ndim - 1)) * other[self.columns]
        return jnp.zeros((self.shape[0], *other.shape[1:]), terms.dtype).at[self.rows].add(terms)

    def dense(self) -> Array:
        return jnp.zeros(self.shape, self.values.dtype).at[self.rows, self.columns].add(self.values)


Matrix = Array | Sparse
# states @ matrix, with each factor transposed or not, as in `transposing_matmul`.
Product = Callable[[Array, Any, tuple[bool, bool]], Array]


def symmetric(matrix: Matrix) -> Matrix:
    """The matrix plus its transpose."""
    return matrix.symmetric() if isinstance(matrix, Sparse) else matrix + matrix.T


def matmul(left: Matrix, right: Matrix) -> Array:
    """A product in full float32. By default GPUs and TPUs round the weights to 8 or 11 bits."""
    if isinstance(right, Sparse):
        return jnp.moveaxis(right.T.times(jnp.moveaxis(jnp.asarray(left), -1, 0)), 0, -1)
    if isinstance(left, Sparse):
        return left.times(right)
    return jnp.matmul(left, right, precision=lax.Precision.HIGHEST)


def transposing_matmul(left: Array, right: Matrix, transposed: tuple[bool, bool]) -> Array:
    return matmul(left.T if transposed[0] else left, right.T if transposed[1] else right)
