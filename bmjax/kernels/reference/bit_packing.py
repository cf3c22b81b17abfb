"""States with one bit for each chain (multi-spin coding), which spares memory traffic.

An array's last axis of chains is cut into (bits, words), so bit b of word w is chain b × words + w.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

# One GPU thread can gather a byte's chains, in the kernel that updates them. For a word of 32, XLA
# launches a separate kernel.
WORD = np.uint8


def by_bit(array: Array) -> Array:
    """(..., chains) as (..., bits, words), padded with zeros. A last axis of 1 still broadcasts."""
    *leading, chains = array.shape
    words = -(-chains // np.iinfo(WORD).bits)  # The division rounds up.
    padded = jnp.pad(array, [(0, 0)] * len(leading) + [(0, -chains % words)])
    return padded.reshape(*leading, -1, words)


def pack(is_on: Array) -> Array:
    """Truth values (..., bits, words) as words (..., words)."""
    return jnp.sum(is_on.astype(WORD) << _places(is_on.shape[-2]), axis=-2, dtype=WORD)


def unpack(words: Array, bits: int) -> Array:
    """The inverse of `pack`."""
    return (words[..., None, :] >> _places(bits)) & 1 == 1


def to_states(words: Array, chains: int) -> Array:
    """Words (entries, words) as float32 states (entries, chains)."""
    is_on = unpack(words, -(-chains // words.shape[1]))
    return is_on.reshape(len(words), -1)[:, :chains].astype(jnp.float32)


def _places(bits: int) -> Array:
    return jnp.arange(bits, dtype=WORD)[:, None]
