"""The noise of an update, from a random word of 32 bits.

Every binary update has one form: a unit ends up on if its local field h = b + Σ w s exceeds a
random threshold. The Gibbs and Metropolis rules differ only in the threshold's distribution.
"""

import jax.numpy as jnp
from jax import Array

# The chance that Metropolis accepts a flip that changes no energy. If it were 1, a hot sweep in a
# fixed order would flip every unit, and never mix.
TIE_ACCEPTANCE = 7 / 8
MIN_TEMPERATURE = 1e-30  # At T = 0 a trace of noise is left, to break ties fairly.


def spread_counters(numbers: Array) -> Array:
    """The counters of `hashed_words`: consecutive numbers, scattered by the golden ratio."""
    return numbers.astype(jnp.uint32) * jnp.uint32(0x9E3779B9)


def hashed_words(key_words: Array, counters: Array) -> Array:
    """A random word for each counter, under the two `key_words`: the hash of native/noise.h.

    It takes a dozen operations, and Threefry about six times as many.
    """
    low, high = key_words
    words = (low ^ counters) * jnp.uint32(0xED5AD4BB)
    words = ((words ^ words >> 16) + high) * jnp.uint32(0xAC4C1B51)
    words = (words ^ words >> 15) * jnp.uint32(0x31848BAB)
    return words ^ words >> 16


def uniform(bits: Array) -> Array:
    """A uniform number: the centre of one of 2³¹ equal parts of (0, 1), never 0 or 1.

    Float32 resolves the parts only near 0, so callers must map their rare events there.
    """
    centre = ((bits >> 1).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-31
    return jnp.minimum(centre, 1 - 2.0**-23)


def thresholds(bits: Array, temperature: Array) -> Array:
    """Gibbs (heat-bath) thresholds: T × logistic noise, so P(h > threshold) = 1 / (1 + e^(-h/T)).

    The bit that `uniform` drops gives the sign, so both tails are accurate to 2⁻³².
    """
    u = uniform(bits)
    noise = jnp.maximum(temperature, MIN_TEMPERATURE) * jnp.log(u / (2 - u))
    return jnp.where(bits & 1 == 1, -noise, noise)


def gumbel(bits: Array, temperature: Array) -> Array:
    """T × Gumbel noise. The argmax of local fields plus this is a draw from softmax(h / T)."""
    return -jnp.maximum(temperature, MIN_TEMPERATURE) * jnp.log(-jnp.log1p(-uniform(bits)))


def metropolis_thresholds(bits: Array, temperature: Array, states: Array) -> Array:
    """Thresholds that flip a unit of `states` by the rule of Metropolis et al. (1953).

    With x = exp(-ΔE / T), a rise in energy is accepted with probability min(7/8, x) and a fall with
    min(1, 7/8 x). That keeps detailed balance, and is the usual min(1, x) wherever |ΔE| > 0.134 T.
    """
    u = uniform(bits)
    u = jnp.where(u < TIE_ACCEPTANCE, u, u / TIE_ACCEPTANCE)
    allowed_rise = -jnp.maximum(temperature, MIN_TEMPERATURE) * jnp.log(u)
    return jnp.where(states == 1, allowed_rise, -allowed_rise)


def update_thresholds(update: str, bits: Array, temperature: Array, states: Array) -> Array:
    """What a local field must exceed for its unit to be on after this kind of update."""
    if update == "metropolis":
        return metropolis_thresholds(bits, temperature, states)
    return thresholds(bits, temperature)
