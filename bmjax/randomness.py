"""The check of the key that a public call is passed, and cheap noise for learning chains."""

import math

import jax
import jax.numpy as jnp
from jax import Array


def checked_key(key: Array) -> Array:
    """One typed key, from a typed or a raw one."""
    dtype, shape = getattr(key, "dtype", None), getattr(key, "shape", None)
    if dtype == jnp.uint32 and shape is not None and len(shape) == 1:
        return jax.random.wrap_key_data(key)
    if dtype is None or not jnp.issubdtype(dtype, jax.dtypes.prng_key) or shape != ():
        raise ValueError("key must be one JAX random key, such as jax.random.key(0)")
    return key


def hashed_uniform(key: Array, shape: tuple[int, ...]) -> Array:
    """Uniform numbers in (0, 1), from the hash of the native kernels: see native/noise.h.

    On a CPU `jax.random.uniform` would take as long as a restricted machine's local fields.
    """
    low, high = jax.random.bits(key, (2,), jnp.uint32)
    counter = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
    words = (low ^ counter * jnp.uint32(0x9E3779B9)) * jnp.uint32(0xED5AD4BB)
    words = ((words ^ words >> 16) + high) * jnp.uint32(0xAC4C1B51)
    words = (words ^ words >> 15) * jnp.uint32(0x31848BAB)
    return ((words >> 9).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-23
