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
from jax.custom_batching import sequential_vmap
from jax.extend.core import Primitive
from jax.interpreters import mlir

from bmjax import checks, devices
from bmjax.kernels.native import arguments, library, products
from bmjax.kernels.reference import ReferenceBackEnd
from bmjax.kernels.types import Chains, Options, Plan, Run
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
    weight_count = sum(block.size for block in plan.machine.params.weights.values())
    cycles = chains.temperatures.shape[-1] * int(chains.repeats or 1)
    work_per_cycle = weight_count + 20 * plan.machine.layout.state_size  # Noise costs 20 weights.
    work = len(chains.seeds) * (1 + cycles) * work_per_cycle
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
    results = sequential_vmap(partial(_RUN.bind, **static))(*leaves)
    return Run(*(array if len(array) else None for array in results))


def _call_through_ffi(*leaves: Any, build: str, options: Options, tree: Any, threads: int) -> Any:
    results = _abstract_results(*leaves, options=options, tree=tree)
    call = jax.ffi.ffi_call(f"bmjax_chains_{build}", results)
    return call(*arguments.pack(options, *tree.unflatten(leaves), threads))  # type: ignore[call-arg]


def _run_reference(*leaves: Any, options: Options, tree: Any, **_: Any) -> Any:
    """The reference back end, with results shaped as the native kernel's."""
    plan, chains = tree.unflatten(leaves)
    reference = ReferenceBackEnd()
    end = reference.run(options, reference.prepare(plan.machine, plan.order), chains)
    shapes = _abstract_results(*leaves, options=options, tree=tree)
    return [
        np.zeros(result.shape, result.dtype) if array is None else array
        for array, result in zip(end, shapes, strict=True)
    ]


def _abstract_results(*leaves: Any, options: Options, tree: Any, **_: Any) -> list:
    shapes = arguments.result_shapes(options, *tree.unflatten(leaves))
    return [jax.core.ShapedArray(shape, np.float32) for shape in shapes]


# A traced program may yet be compiled for an accelerator, where the C++ cannot run. This primitive
# puts the choice off until then: it lowers to the kernel on a CPU, and to the reference elsewhere.
_RUN = Primitive("bmjax_run")
_RUN.multiple_results = True
_RUN.def_abstract_eval(_abstract_results)
_RUN.def_impl(_call_through_ffi)
mlir.register_lowering(_RUN, mlir.lower_fun(_call_through_ffi), platform="cpu")
mlir.register_lowering(_RUN, mlir.lower_fun(_run_reference))
