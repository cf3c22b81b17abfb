"""Gaussian units, which take any real value. One with precision λ adds λ x² / 2 to the energy.

Given the other units, the free ones are jointly normal, with the precision matrix A = diag(λ) - W.
With local fields f their mean is A⁻¹ f, and they integrate to exp(f · A⁻¹ f / 2) / √det(A / 2π).
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from bmjax.machine.clamps import ClampArray
from bmjax.machine.sparse import matmul

MAX_BATCH_ENTRIES = 2**22  # The Cholesky factors of one batch of rows then take 16 MiB.
# Learning keeps A positive definite by this share of its diagonal: a few float32 roundings.
MIN_DEFINITE_MARGIN = 5e-7


@dataclass(frozen=True)
class Gaussian:
    """One group's units, each given all the others: a `Continuous` kind. The self-weights are λ."""

    size: int
    self_weights: Any = 1.0
    self_weights_name: ClassVar[str] = "precision"

    def mean(self, local_fields: Array, clamp: ClampArray) -> Array:
        return jnp.where(clamp.mask, clamp.values, local_fields / self.self_weights)

    def sample(self, key: Array, local_fields: Array, clamp: ClampArray) -> Array:
        noise = jax.random.normal(key, clamp.shape, jnp.float32) * self.self_weights**-0.5
        return clamp.impose(local_fields / self.self_weights + noise)

    def log_normalizer(self, local_fields: Array, clamp: ClampArray) -> Array:
        """log ∫ exp(h x - λ x² / 2) dx for a free unit, and just the exponent for a clamped one."""
        values = self.mean(local_fields, clamp)
        log_width = jnp.log(2 * np.pi / self.self_weights) / 2
        return values * (local_fields - self.self_weights * values / 2) + clamp.free * log_width

    def uniform_mean(self) -> np.ndarray:
        return np.zeros(self.size, np.float32)

    def fields_for_means(self, means: Array) -> Array:
        return self.self_weights * means

    def consistent(self, clamp: ClampArray, start: int = 0) -> ClampArray:
        return clamp

    def self_energy(self, values: Array) -> Array:
        return matmul(values**2, self.self_weights) / 2

    def self_statistics(self, values: Array, row_weights: Array, is_mean: Any = None) -> Array:
        """-x² / 2. Where x is a mean, the variance 1 / λ is added to its square."""
        statistics = -matmul(row_weights, values**2) / 2
        if is_mean is None:
            return statistics
        return statistics - matmul(row_weights, is_mean) / self.self_weights / 2


class JointGaussian(NamedTuple):
    """All of a machine's Gaussian units, given its other units: a `Joint` distribution."""

    matrix: Array  # A, or its diagonal alone if no two Gaussian units are linked.

    @classmethod
    def of(cls, self_weights: dict[str, Array], blocks: dict[Any, Any]) -> "JointGaussian":
        diagonal = jnp.concatenate(list(self_weights.values()))
        if not blocks:
            return cls(diagonal)

        def block(first: str, second: str) -> Array:
            shape = len(self_weights[first]), len(self_weights[second])
            return blocks.get((first, second), jnp.zeros(shape, "f"))

        upper = jnp.block([[block(a, b) for b in self_weights] for a in self_weights])
        return cls(jnp.diag(diagonal) - upper - upper.T)

    def is_normalizable(self) -> Array:
        if self.matrix.ndim == 1:
            return jnp.all(self.matrix > 0)
        margin = MIN_DEFINITE_MARGIN * jnp.diag(self.matrix.diagonal())
        return jnp.isfinite(jnp.linalg.cholesky(self.matrix - margin)).all()

    def check(self) -> None:
        matrix = np.asarray(self.matrix, float)
        finite = np.isfinite(matrix).all()
        if not (finite and (matrix if matrix.ndim == 1 else np.linalg.eigvalsh(matrix)).min() > 0):
            raise ValueError(
                "the machine has no finite partition function: on its Gaussian units,"
                " diag(precisions) - weights must be positive definite"
            )

    def fields_for_means(self, means: Array) -> Array:
        return means * self.matrix if self.matrix.ndim == 1 else matmul(means, self.matrix)

    def redraw(
        self, local_fields: Array, free: Array, noise: Any = 0.0, temperature: Any = 1.0
    ) -> tuple[Array, Array]:
        noise = jnp.asarray(noise * jnp.sqrt(temperature), local_fields.dtype)
        noise = jnp.broadcast_to(noise, local_fields.shape)

        def factor_per_row() -> tuple[Array, Array]:
            rows = local_fields[:, None], noise[:, None], free
            batch_size = max(1, MAX_BATCH_ENTRIES // self.matrix.size)
            values, log_sums = lax.map(lambda row: self._draw(*row), rows, batch_size=batch_size)
            return values[:, 0], log_sums[:, 0]

        if self.matrix.ndim == 1:
            return factor_per_row()
        factor_once = partial(self._draw, local_fields, noise, free[0])
        return lax.cond((free == free[0]).all(), factor_once, factor_per_row)

    def _draw(self, local_fields: Array, noise: Array, free: Array) -> tuple[Array, Array]:
        """Draws A⁻¹ f + L⁻ᵀ noise and log integrals, for rows that have the same `free` units."""
        lower = _cholesky_factor(self.matrix, free)
        whitened = solve_lower(lower, (local_fields * free).T)
        values = solve_lower(lower, whitened + (noise * free).T, transposed=True).T
        return values, jnp.sum(whitened**2, axis=0) / 2 + _log_volume(lower, free)

    def integrate_out(self, columns: Array, free: Array) -> tuple[Array, Array]:
        """Cᵀ A⁻¹ C for `columns` C, as in a Schur complement, and -log √det(A / 2π)."""
        lower = _cholesky_factor(self.matrix, free)
        whitened = solve_lower(lower, columns * free[:, None])
        return matmul(whitened.T, whitened), _log_volume(lower, free)


def _cholesky_factor(matrix: Array, free: Array) -> Array:
    """The Cholesky factor L of A on the `free` units, with the identity on the others."""
    if matrix.ndim == 1:
        return jnp.sqrt(jnp.where(free, matrix, 1))
    both = free[:, None] & free
    return jnp.linalg.cholesky(jnp.where(both, matrix, jnp.eye(len(free), dtype=matrix.dtype)))


def solve_lower(lower: Array, columns: Array, *, transposed: bool = False) -> Array:
    """L⁻¹ or L⁻ᵀ times `columns` (units, k)."""
    if lower.ndim == 1:
        return columns / lower[:, None]
    return solve_triangular(lower, columns, lower=True, trans=int(transposed))


def _log_volume(lower: Array, free: Array) -> Array:
    diagonal = lower if lower.ndim == 1 else lower.diagonal()
    return jnp.sum(free * (float(np.log(2 * np.pi) / 2) - jnp.log(diagonal)))


def precision_matrix(arrays: dict[str, Any], group: str) -> np.ndarray:
    """A in float64, for a group with links within it, from `Machine.named_arrays`."""
    upper = np.triu(np.asarray(arrays[f"weights/{group}:{group}"], float), 1)
    return np.diag(np.asarray(arrays[f"weights/{group}.precision"], float)) - upper - upper.T


def moments(arrays: dict[str, Any], group: str) -> np.ndarray:
    """The covariance of such a group with its means as a last row, while the other units are 0."""
    covariance = np.linalg.inv(precision_matrix(arrays, group))
    return np.vstack([covariance, covariance @ np.asarray(arrays[f"biases/{group}"])])
