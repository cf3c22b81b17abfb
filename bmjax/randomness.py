"""Keys and noise. A random number costs as much as a unit's update, so the generator matters."""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

PHILOX = "philox4x32"
# Metropolis skips this share of its proposals. Without that, a hot sweep in a fixed order would
# flip every unit, and never mix.
LAZINESS = 1 / 8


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
    _let_philox_shard()
    if jax.random.key_impl(key) == PHILOX:
        return key
    return jax.random.wrap_key_data(jax.random.bits(key, (2,), jnp.uint32), impl=PHILOX)


@cache
def _let_philox_shard() -> None:
    """Before 0.12, JAX cannot partition a program that holds the `mulhi` of Philox. Spell that
    out as a wider product, which gives the same bits."""
    if jax.__version_info__ >= (0, 12) or jax.device_count() == 1:
        return
    from jax._src.interpreters import mlir
    from jax._src.lax.lax import mulhi_p

    def widened(x: Array, y: Array) -> Array:
        with jax.enable_x64(True):
            return (x.astype(jnp.uint64) * y.astype(jnp.uint64) >> 32).astype(jnp.uint32)

    def rule(context: Any, *operands: Any) -> Any:
        return (spelled if context.avals_out[0].dtype == jnp.uint32 else own)(context, *operands)

    own, spelled = mlir._lowerings[mulhi_p].rule, mlir.lower_fun(widened, multiple_results=False)
    mlir.register_lowering(mulhi_p, rule)


def uniform(bits: Array) -> Array:
    """The centre of one of 2³¹ equal parts of (0, 1), never 0 or 1.

    Float32 tells them apart only near 0, so that is where a rare event must lie.
    """
    centre = ((bits >> 1).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-31
    return jnp.minimum(centre, 1 - 2.0**-23)


def thresholds(bits: Array, temperature: Array) -> Array:
    """T × logistic noise. An energy gap exceeds it with probability 1 / (1 + exp(-ΔE / T)).

    The bit that `uniform` leaves is the sign, so both tails are right to 2⁻³². At T = 0 a trace of
    the noise is left, so that a gap of exactly 0 is a fair coin.
    """
    u = uniform(bits)
    noise = jnp.maximum(temperature, 1e-30) * jnp.log(u / (2 - u))
    return jnp.where(bits & 1 == 1, -noise, noise)


def gumbel(bits: Array, temperature: Array) -> Array:
    """T × Gumbel noise."""
    return -jnp.maximum(temperature, 1e-30) * jnp.log(-jnp.log1p(-uniform(bits)))


def metropolis_thresholds(bits: Array, temperature: Array, states: Array) -> Array:
    """Thresholds that flip a unit of `states` with probability 7/8 × min(1, exp(-rise / T))."""
    u = uniform(bits) / (1 - LAZINESS)
    allowed_rise = jnp.where(u < 1, -jnp.maximum(temperature, 1e-30) * jnp.log(u), -jnp.inf)
    return jnp.where(states == 1, allowed_rise, -allowed_rise)


def update_thresholds(update: str, bits: Array, temperature: Array, states: Array) -> Array:
    """What a unit's gap must exceed for it to be on after a "gibbs" or a "metropolis" update."""
    if update == "metropolis":
        return metropolis_thresholds(bits, temperature, states)
    return thresholds(bits, temperature)


def doubled(bits: Array) -> Array:
    """Twice the rows after the first: themselves, and then a hash of their sums with the first.

    That row is random and serves nothing else, so any two of the words are exactly independent.
    The hash, MurmurHash3's one-to-one finaliser, hides that the pairs share it.
    """
    mixed = bits[1:] + bits[0]
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        mixed = (mixed ^ mixed >> shift) * jnp.uint32(factor)
    return jnp.concatenate([bits[1:], mixed ^ mixed >> 16])


def computed_once(array: Array) -> Array:
    """`array`, kept in memory. On a CPU, XLA would compute it anew for every element of a user."""
    return computed_apart(lambda x: x, array)


def computed_apart(change: Callable[[Array], Array], array: Array) -> Array:
    """`change(array)`, of the same shape. On a CPU, XLA compiles it apart from its neighbours."""

    def in_a_branch(array: Array) -> Array:
        return lax.cond(lax.optimization_barrier(True), change, jnp.zeros_like, array)

    return lax.platform_dependent(array, cpu=in_a_branch, default=change)
