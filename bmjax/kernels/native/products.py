"""The C++ kernels for the products that learning takes of states. Elsewhere JAX computes them."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax import devices
from bmjax.kernels.reference import ReferenceBackEnd
from bmjax.machine import Group

# In a smaller product, listing the nonzero entries costs more than skipping the zeros saves.
MIN_COLUMNS, MIN_MULTIPLICATIONS = 48, 2**19


def state_product(
    build: str, threads: int, states: Array, matrix: Array, transposed: tuple[bool, bool]
) -> Array:
    """`BackEnd.state_product`, by sparse_product.h."""
    reference = partial(ReferenceBackEnd().state_product, transposed=transposed)
    rows, inner = states.shape[:: -1 if transposed[0] else 1]
    columns = matrix.shape[0 if transposed[1] else 1]
    is_small = columns < MIN_COLUMNS or rows * inner * columns < MIN_MULTIPLICATIONS
    if is_small or devices.mesh_size() > 1:  # XLA can share a product among devices.
        return reference(states, matrix)
    options = np.array([threads, rows, inner, columns, *transposed], np.int32)
    native = partial(_call, f"bmjax_sparse_product_{build}", (rows, columns), options)
    return lax.platform_dependent(states, matrix, cpu=native, default=reference)


def folded_counts(
    build: str, threads: int, group: Group, states: Array, row_weights: Array
) -> Array:
    """`BackEnd.folded_counts`, by pair_counts.h."""
    units, width = len(group.widths), group.widths[0]
    options, shape = np.array([threads, units, width], np.int32), (group.size, units // 2 * width)
    native = partial(_call, f"bmjax_pair_counts_{build}", shape, options)
    reference = partial(ReferenceBackEnd().folded_counts, group)
    return lax.platform_dependent(states, row_weights, cpu=native, default=reference)


def _call(target: str, shape: tuple[int, int], options: np.ndarray, *arrays: Array) -> Array:
    result = jax.ShapeDtypeStruct(shape, jnp.float32)
    call = jax.ffi.ffi_call(target, result, vmap_method="sequential")
    return call(options, *(array.astype(jnp.float32) for array in arrays))
