"""Spreading chains, minibatches and replicas over all the devices that JAX has.

A `program` runs under a mesh of those devices. Within it, `shard_batch` and `shard_rows` shard
their leading axis. Anywhere else they change nothing. Keys are made before
sharding, so the number of devices changes no result beyond the rounding of sums, unless it changes
`chains_at_once`.
"""

import math
from collections.abc import Callable
from functools import partial, wraps
from inspect import getfullargspec
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from bmjax import checks

AXIS = "bmjax"
COMPILER_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,  # Otherwise XLA uses half of an AVX-512 register.
    # Otherwise a GPU's sums depend on the timing of its threads.
    "xla_gpu_exclude_nondeterministic_ops": True,
}
STRIDE = 32  # The iterations in one call of a `loop` on an accelerator: see `stride`.
NUMBERS_TO_FILL_ACCELERATOR = 2**24  # About this many state entries keep an accelerator busy.
MAX_CHAINS_PER_DEVICE = 2**14  # This bounds the chains of a small machine.
Tree = TypeVar("Tree")


def available() -> list[Any]:
    """Every device of every process, or the one that `jax.default_device` names."""
    default = jax.default_device.value
    return jax.devices(default) if default is None or isinstance(default, str) else [default]


def program(
    function: Callable[..., Tree], *, gather: bool = False, donate_first: bool = False
) -> Callable[..., Tree]:
    """Compile `function` for all devices. Its keyword arguments are static.

    Results stay sharded, unless `gather` is set or there are several processes: each process then
    gets them whole on its first device. Under a JAX transformation, the caller's sharding stands.
    With `donate_first`, the result overwrites the arrays of the first argument.
    """
    static = getfullargspec(function).kwonlyargs
    jitted = jax.jit(function, static_argnames=static)
    optimised = jax.jit(
        function,
        static_argnames=static,
        compiler_options=COMPILER_OPTIONS,
        donate_argnums=(0,) * donate_first,
    )

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        if checks.staged(arguments):
            return jitted(*arguments, **options)
        if len(available()) == 1:
            return optimised(*arguments, **options)
        replicated = _replicated_sharding()
        arguments = jax.tree.map(
            lambda leaf: leaf if _is_in_place(leaf, replicated) else copy_to_devices(leaf),
            arguments,
        )
        with jax.set_mesh(cast(Mesh, replicated.mesh)):
            result = optimised(*arguments, **options)
        if not gather and replicated.is_fully_addressable:
            return result
        return jax.tree.map(partial(_gather, replicated), result)

    return call


def _gather(replicated: NamedSharding, leaf: jax.Array) -> jax.Array:
    if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        return _by_key_data(partial(_gather, replicated), leaf)
    return jax.device_put(leaf, replicated).addressable_data(0)


def _replicated_sharding() -> NamedSharding:
    return NamedSharding(Mesh(np.array(available()), (AXIS,)), PartitionSpec())


def _is_in_place(leaf: Any, replicated: NamedSharding) -> bool:
    """Whether `jit` can take this leaf without a copy, and without compiling for its sharding."""
    if isinstance(leaf, jax.Array):
        return leaf.sharding == replicated
    return replicated.is_fully_addressable


def copy_to_devices(tree: Tree) -> Tree:
    """A copy on every device. Each process copies its own value to its own devices."""
    if len(available()) == 1:
        return jax.device_put(tree)
    replicated = _replicated_sharding()

    def copy(leaf: Any) -> jax.Array:
        if replicated.is_fully_addressable or not getattr(leaf, "is_fully_addressable", True):
            return jax.device_put(leaf, replicated)
        if isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
            return _by_key_data(copy, leaf)
        copies = [jax.device_put(leaf, device) for device in replicated.mesh.local_devices]
        return jax.make_array_from_single_device_arrays(np.shape(leaf), replicated, copies)

    return jax.tree.map(copy, tree)


def _by_key_data(move: Callable[[jax.Array], jax.Array], keys: jax.Array) -> jax.Array:
    """Move typed keys between devices as their raw words."""
    return jax.random.wrap_key_data(move(jax.random.key_data(keys)), impl=jax.random.key_impl(keys))


def max_over_processes(value: float) -> float:
    """The largest of the processes' values, in float32 if there are several.

    Any decision that depends on a clock or a signal must pass through here. Otherwise the processes
    could decide differently, and then wait for each other for ever.
    """
    if jax.process_count() == 1 or len(available()) == 1:
        return value
    from jax.experimental.multihost_utils import process_allgather

    return float(process_allgather(np.float32(value)).max())


def chunks(rows: int, max_rows: float) -> np.ndarray:
    """Row indices (chunks, size), with about `max_rows` in a chunk at most, and one at least.

    Chunks of one size compile once. The last is filled up with the first rows again.
    """
    parts = min(rows, math.ceil(rows / max_rows))
    return np.resize(np.arange(rows), (parts, math.ceil(rows / max(parts, 1))))


def power_of_two_chunks(rows: int, max_rows: int) -> np.ndarray:
    """As `chunks`, in a size that is a power of two, so that most calls reuse a program."""
    size = ceil_power_of_two(min(max_rows, rows))
    return np.resize(np.arange(rows), (math.ceil(rows / size), size))


def ceil_power_of_two(count: int) -> int:
    return 1 << max(count - 1, 0).bit_length()


def on_a_cpu() -> bool:
    return available()[0].platform == "cpu"


def chains_at_once(on_cpu: int, size: int, needed: int | None = None) -> int:
    """How many chains of `size` numbers each to run together. A CPU runs `on_cpu`.

    An accelerator runs a power of two that fills it, provided that its memory is 16 times that of
    the chains' states. The total is no more than `needed`, rounded up to a power of two.
    """
    if on_a_cpu():
        return on_cpu
    memory = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 2**33)
    to_fill = max(NUMBERS_TO_FILL_ACCELERATOR // size, on_cpu)
    that_fit = max(1, memory // (16 * 4 * size))  # A number takes 4 bytes.
    per_device = min(MAX_CHAINS_PER_DEVICE, to_fill, that_fit)
    total = 2 ** int(math.log2(per_device)) * len(available())
    return total if needed is None else min(total, ceil_power_of_two(needed))


def stride() -> int | None:
    """The most iterations that one call of a `loop` makes here, or None for any number.

    If XLA does not know a loop's length, an accelerator's host waits at every iteration. So there
    the loop gets a fixed length, and the host queues as many calls as it needs without waiting.
    """
    return None if on_a_cpu() else STRIDE


def spans(start: int, stop: int, stride: int | None) -> list[tuple[int, int]]:
    """The (start, stop) of each call that takes a `loop` from `start` to `stop`: at least one."""
    starts = range(start, max(stop, start + 1), stride or max(stop - start, 1))
    return list(zip(starts, [*starts[1:], stop], strict=True))


def loop(
    start: Any, stop: Any, body: Callable[[Any, Tree], Tree], initial: Tree, stride: int | None
) -> Tree:
    """`lax.fori_loop`. With a `stride` it iterates that often, and masks what is past `stop`."""
    if stride is None:
        return jax.lax.fori_loop(start, stop, body, initial)

    def masked_body(offset: Any, old: Tree) -> Tree:
        in_range = start + offset < stop
        return jax.tree.map(partial(jnp.where, in_range), body(start + offset, old), old)

    return jax.lax.fori_loop(np.int32(0), np.int32(stride), masked_body, initial)


def mesh_size() -> int:
    """How many devices the code being traced may still spread over."""
    mesh = jax.sharding.get_abstract_mesh()
    return mesh.shape[AXIS] if AXIS in mesh.auto_axes else 1


def shard_rows(array: jax.Array) -> jax.Array:
    """Within a `program`, shard the leading axis over the devices."""
    if mesh_size() == 1:
        return array
    return jax.lax.with_sharding_constraint(array, PartitionSpec(AXIS))


def replicate(tree: Tree) -> Tree:
    """Within a `program`, put the whole on every device, where the next one needs no copy."""
    return jax.lax.with_sharding_constraint(tree, PartitionSpec()) if mesh_size() > 1 else tree


def shard_batch(batched: Callable[..., Any], in_axes: tuple, bundle: int = 1) -> Callable[..., Any]:
    """Wrap a function of a batch on axis 0, so that each device runs it on a part of the batch.

    A part is a multiple of `bundle` rows. A result may have one row for each few of the batch.
    """
    if mesh_size() == 1:
        return batched

    def by_axis(change: Callable[..., Any], *trees: Any) -> Any:
        return jax.tree.map(change, in_axes, *trees, is_leaf=lambda axis: axis is None)

    def call(*arguments: Any) -> Any:
        batches = by_axis(lambda axis, tree: tree if axis == 0 else None, arguments)
        size = len(jax.tree.leaves(batches)[0])
        padded = math.ceil(size / (mesh_size() * bundle)) * mesh_size() * bundle
        if padded > size:  # The batch is padded with its first rows, to divide evenly.
            rows = np.arange(padded) % size
            arguments = by_axis(
                lambda axis, tree: tree if axis is None else jax.tree.map(lambda x: x[rows], tree),
                arguments,
            )
        specs = by_axis(lambda axis: PartitionSpec() if axis is None else PartitionSpec(AXIS))
        shards = jax.shard_map(
            batched, in_specs=specs, out_specs=PartitionSpec(AXIS), check_vma=False
        )
        return jax.tree.map(lambda leaf: leaf[: len(leaf) * size // padded], shards(*arguments))

    return call
