"""Units that are 0 or 1."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax.machine.clamps import ClampArray


@dataclass(frozen=True)
class Binary:
    size: int

    def mean(self, gaps: Array, clamp: ClampArray) -> Array:
        return jnp.where(clamp.mask, clamp.values, jax.nn.sigmoid(gaps))

    def sample(self, key: Array, gaps: Array, clamp: ClampArray) -> Array:
        uniform = jax.random.uniform(key, clamp.shape, jnp.float32)
        return (uniform < self.mean(gaps, clamp)).astype(jnp.float32)

    def log_normalizer(self, gaps: Array, clamp: ClampArray) -> Array:
        return jnp.where(clamp.mask, gaps * clamp.values, jax.nn.softplus(gaps))

    def uniform_mean(self) -> np.ndarray:
        return np.full(self.size, 0.5, np.float32)

    def gaps_for(self, means: Array) -> Array:
        return jnp.log(means) - jnp.log1p(-means)

    def consistent(self, clamp: ClampArray, start: int = 0) -> ClampArray:
        return clamp
