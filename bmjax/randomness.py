"""Keys and noise. A random number costs as much as a unit's update, so the generator matters."""

import jax
import jax.numpy as jnp
from jax import Array

PHILOX = "philox4x32"


def checked_key(key: Array) -> Array:
    """One typed key, from a typed or a raw one."""
    dtype, shape = getattr(key, "dtype", None), getattr(key, "shape", None)
    if dtype == jnp.uint32 and shape is not None and len(shape) == 1:
        return jax.random.wrap_key_data(key)
    if dtype is None or not jnp.issubdtype(dtype, jax.dtypes.prng_key) or shape != ():
        raise ValueError("key must be one JAX random key, such as jax.random.key(0)")
    return key


def fast_key(key: Array) -> Array:
    """A Philox key from one of any kind. On a CPU it draws and compiles faster than the default."""
    if jax.random.key_impl(key) == PHILOX:
        return key
    return jax.random.wrap_key_data(jax.random.bits(key, (2,), jnp.uint32), impl=PHILOX)


def uniform(bits: Array) -> Array:
    """The centre of one of 2²³ equal parts of (0, 1): never 0, ½ or 1."""
    return ((bits >> 9).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-23


def thresholds(bits: Array, temperature: Array) -> Array:
    """T × logistic noise. An energy gap exceeds it with probability 1 / (1 + exp(-ΔE / T)).

    At T = 0 a trace of the noise is left, so that a gap of exactly 0 is a fair coin.
    """
    u = uniform(bits)
    return jnp.maximum(temperature, 1e-30) * jnp.log(u / (1 - u))
