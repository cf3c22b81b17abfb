"""Calling the C++ kernels: at once on concrete arrays, or as a step of a traced program."""

import ctypes
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import jax
import numpy as np
from jax import Array
from jax.custom_batching import custom_vmap, sequential_vmap
from jax.extend.core import Primitive
from jax.interpreters import mlir

from bmjax import checks, devices
from bmjax.kernels.native import arguments, library, products
from bmjax.kernels.reference import ReferenceBackEnd
from bmjax.kernels.types import Chains, Options, Plan, Run, work_per_cycle
from bmjax.machine import Group, Machine

# A run that visits fewer weights than this ends before anyone would press Ctrl-C.
MIN_WORK_TO_INTERRUPT = 10**9


@dataclass(frozen=True)
class NativeBackEnd:
    """The `BackEnd` in C++, as built for one instruction set."""

    name: str  # One of `library.INSTRUCTION_SETS`.
    runs_eagerly: ClassVar[bool] = True
    prefers_folded: ClassVar[bool] = True

    def prepare(self, machine: Machine, order: str) -> Plan:
        """The plan has no tables, because the kernel lays the weights out at each call."""
        return Plan(machine, None, order, self)

    def run(self, options: Options, plan: Plan, chains: Chains) -> Run:
        run = _run_traced if checks.traced(plan, chains) else _run_eagerly
        return run(self.name, self.threads(), options, plan, chains)

    def state_product(self, states: Array, matrix: Array, transposed: tuple[bool, bool]) -> Array:
        return products.state_product(self.name, self.threads(), states, matrix, transposed)

    def folded_counts(self, group: Group, states: Array, row_weights: Array) -> Array:
        return products.folded_counts(self.name, self.threads(), group, states, row_weights)

    def threads(self) -> int:
        """Where JAX has been told to make several devices of the cores, they share them."""
        return max(1, library.cores() // min(len(devices.available()), jax.local_device_count()))


def _run_eagerly(build: str, threads: int, options: Options, plan: Plan, chains: Chains) -> Run:
    """Call the kernel on concrete arrays. XLA takes no part, so no shape is ever compiled."""
    cycles = chains.temperatures.shape[-1] * int(chains.repeats or 1)
    work = len(chains.seeds) * (1 + cycles) * work_per_cycle(plan.machine)
    inputs = list(map(np.ascontiguousarray, arguments.pack(options, plan, chains, threads)))
    shapes = arguments.result_shapes(options, plan, chains)
    results = [_empty_aligned(shape) if shape[0] else arguments.EMPTY for shape in shapes]
    stop = ctypes.c_bool(False)
    call = partial(_call, build, inputs, results, stop)
    message = call() if work < MIN_WORK_TO_INTERRUPT else _call_interruptibly(call, stop)
    if message:
        raise (MemoryError if b"memory" in message else ValueError)(message.decode())
    return Run(*jax.device_put([array if len(array) else None for array in results]))


def _empty_aligned(shape: tuple[int, ...]) -> np.ndarray:
    """An array that JAX can adopt without a copy, as it starts on a cache line (unless small)."""
    if (size := math.prod(shape)) < 1024:
        return np.empty(shape, np.float32)
    spare = np.empty(size + 16, np.float32)
    return spare[-spare.ctypes.data % 64 // 4 :][:size].reshape(shape)


def _call(build: str, inputs: list, results: list, stop: ctypes.c_bool) -> bytes | None:
    """Call `bmjax_run` in kernel.cc, which fills `results`. Returns its error message, if any."""

    def address_table(arrays: Sequence[np.ndarray]) -> tuple[bytes, int]:
        rows = [(array.ctypes.data, array.nbytes) if array.size else (0, 0) for array in arrays]
        return np.array(rows, np.uint64).tobytes(), len(arrays)

    kernels = library.load(build)
    assert kernels is not None
    return kernels.bmjax_run(*address_table(inputs), *address_table(results), ctypes.byref(stop))


def _call_interruptibly(call: Callable[[], Any], stop: ctypes.c_bool) -> Any:
    """Call in another thread, because Python sees Ctrl-C only while its main thread is free."""
    with ThreadPoolExecutor(1) as worker:
        try:
            return worker.submit(call).result()
        finally:
            stop.value = True


def _run_traced(build: str, threads: int, options: Options, plan: Plan, chains: Chains) -> Run:
    """One device's chains, as a step of a traced program."""
    leaves, tree = jax.tree.flatten((plan, chains))
    static = {"build": build, "options": options, "tree": tree, "threads": threads}
    run = custom_vmap(partial(_RUN.bind, axes=None, **static))

    @run.def_vmap
    def run_batch(size: int, are_batched: list[bool], *leaves: Any) -> tuple[list, list[bool]]:
        """One call shares the runs of the innermost `vmap` among the threads."""
        axes = tuple(0 if is_batched else None for is_batched in are_batched)
        results = sequential_vmap(partial(_RUN.bind, axes=axes, **static))(*leaves)
        return results, [True] * len(results)

    return Run(*(array if len(array) else None for array in run(*leaves)))


def _call_through_ffi(
    *leaves: Any, build: str, options: Options, tree: Any, threads: int, axes: tuple | None
) -> Any:
    runs = leaves[axes.index(0)].shape[0] if axes else 1

    def run(*leaves: Any) -> Any:
        results = _abstract_results(*leaves, options=options, tree=tree, axes=None)
        target = f"bmjax_{'batch' if axes else 'chains'}_{build}"
        call: Any = jax.ffi.ffi_call(target, results, vmap_method="expand_dims")
        plan, chains = tree.unflatten(leaves)
        inputs = arguments.pack(options, plan, chains, max(1, threads // max(runs, 1)))
        return call(*inputs, **({"threads": np.int32(threads)} if axes else {}))

    return (jax.vmap(run, axes) if axes else run)(*leaves)


def _run_reference(*leaves: Any, options: Options, tree: Any, axes: tuple | None, **_: Any) -> Any:
    """The reference back end, with results shaped as the native kernel's."""

    def run(*leaves: Any) -> list:
        (plan, chains), reference = tree.unflatten(leaves), ReferenceBackEnd()
        end = reference.run(options, reference.prepare(plan.machine, plan.order), chains)
        shapes = arguments.result_shapes(options, plan, chains)
        return [
            np.zeros(shape, np.float32) if array is None else array
            for array, shape in zip(end, shapes, strict=True)
        ]

    return (jax.vmap(run, axes) if axes else run)(*leaves)


def _abstract_results(
    *leaves: Any, options: Options, tree: Any, axes: tuple | None, **_: Any
) -> list:
    batch: tuple[int, ...] = ()
    if axes:
        batch = leaves[axes.index(0)].shape[:1]
        leaves = tuple(
            leaf if axis is None else jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype)
            for leaf, axis in zip(leaves, axes, strict=True)
        )
    shapes = arguments.result_shapes(options, *tree.unflatten(leaves))
    return [jax.core.ShapedArray(batch + shape, np.float32) for shape in shapes]


# A traced program may yet be compiled for an accelerator, where the C++ cannot run. This primitive
# puts the choice off until then: it lowers to the kernel on a CPU, and to the reference elsewhere.
_RUN = Primitive("bmjax_run")
_RUN.multiple_results = True
_RUN.def_abstract_eval(_abstract_results)
_RUN.def_impl(_call_through_ffi)
mlir.register_lowering(_RUN, mlir.lower_fun(_call_through_ffi), platform="cpu")
mlir.register_lowering(_RUN, mlir.lower_fun(_run_reference))
