"""Compiling for an H100 without one, and reading the host's work off the compiled program.

It needs `jax[cuda13]`, and must be imported before JAX starts.
"""

import logging
import math
import os
import re
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

os.environ.update(JAX_PLATFORMS="cpu", JAX_SKIP_CUDA_CONSTRAINTS_CHECK="1", BMJAX_KERNEL="jax")
# Both would run code on the card while compiling.
os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0 --xla_gpu_enable_cub_radix_sort=false"

import jax
from jax.experimental.topologies import get_topology_desc

from bmjax import devices

CARD = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "threads_per_warp": 32,
    "threads_per_block_limit": 2**10,
    "threads_per_core_limit": 2**11,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "shared_memory_per_block": 48 * 2**10,
    "shared_memory_per_block_optin": 227 * 2**10,
    "shared_memory_per_core": 228 * 2**10,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "l2_cache_size": 50 * 2**20,
    "device_memory_size": 79 * 2**30,
    "memory_bandwidth": 3350 * 10**9,
}
TARGET = (
    'platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3"'
    " dnn_version_info { major: 9 } gpu_device_info { cuda_compute_capability { major: 9 } "
    + " ".join(f"{name}: {value}" for name, value in CARD.items())
    + " }"
)
INSTRUCTION = re.compile(r"\s+(?:ROOT )?%(\S+) = (.*?[\]})]) ([a-z-]+)\(([^)]*)\)(.*)")
LAUNCHES = ("fusion", "custom-call", "copy", "sort")
PARTIAL_READS = ("slice", "dynamic-slice", "gather")


class Instruction(NamedTuple):
    kind: str
    size: int  # The bytes of its result.
    operands: list[str]
    attributes: str


Computation = dict[str, Instruction]  # The last instruction is the result.


def compile_to_hlo(function: Callable[..., Any], *arguments: Any) -> tuple[str, float]:
    """The optimised HLO, and the seconds that tracing and compiling took."""
    logging.getLogger("jax").setLevel(logging.CRITICAL)  # Otherwise it reports the missing driver.
    jax.devices()
    (card,) = get_topology_desc("", "cuda", target_config=TARGET, topology="1x1x1").devices
    began, on_card = time.perf_counter(), jax.sharding.SingleDeviceSharding(card)
    shapes = jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=on_card),
        jax.eval_shape(lambda same: same, arguments),
    )
    program = jax.jit(function).lower(*shapes).compile(devices.COMPILER_OPTIONS)
    return program.as_text() or "", time.perf_counter() - began


def count_work(hlo: str) -> Counter[str]:
    """Count "launches" of kernels and copies, their "bytes", and "waits" for a condition.

    A loop of unknown length counts as one iteration, and a branch as its longest arm.
    """
    computations = parse(hlo)

    def work_of(computation: Computation) -> Counter[str]:
        total: Counter[str] = Counter()
        for kind, size, operands, attributes in computation.values():
            names = re.findall(r"%([\w.-]+)", re.sub(r"condition=%\S+", "", attributes))
            called = [computations[name] for name in names if name in computations]
            total["launches"] += kind in LAUNCHES
            if kind == "fusion":
                total["bytes"] += fusion_bytes(called[0])
            elif kind in LAUNCHES:
                total["bytes"] += size + sum(computation[name].size for name in operands)
            elif kind in ("while", "conditional", "call"):
                inner = max(map(work_of, called), key=lambda work: work["launches"] + work["waits"])
                trip_count = re.search(r'known_trip_count":\{"n":"(\d+)', attributes)
                iterations = int(trip_count[1]) if trip_count else 1
                total.update({key: count * iterations for key, count in inner.items()})
                total["waits"] += kind != "call" and not trip_count
        return total

    return work_of(computations["entry"])


def parse(hlo: str) -> dict[str, Computation]:
    computations: dict[str, Computation] = {}
    for line in hlo.splitlines():
        if header := re.match(r"(ENTRY )?%(\S+) \(.*\{$", line):
            computation = computations["entry" if header[1] else header[2]] = {}
        elif computations and (match := INSTRUCTION.match(line)):
            name, shape, kind, operands, attributes = match.groups()
            size = sum(
                math.prod(map(int, re.findall(r"\d+", sides))) * int(bits or 8) // 8
                for bits, sides in re.findall(r"(?:pred|[a-z]+(\d+))\[([\d,]*)\]", shape)
            )
            names = re.findall(r"%([\w.-]+)", operands)
            computation[name] = Instruction(kind, size, names, attributes)
    return computations


def fusion_bytes(fusion: Computation) -> int:
    """What one kernel reads and writes, if a cache serves every repeated read.

    An array that is only sliced or gathered from counts for no more than is taken from it, and one
    that is updated in place for the part that changes.
    """

    def read(name: str) -> int:
        total = 0
        for other, user in fusion.items():
            if name not in user.operands:
                continue
            if user.kind == "bitcast":
                total += read(other)
            elif user.operands[0] == name and user.kind in PARTIAL_READS:
                total += user.size
            elif user.operands[0] != name or not is_in_place(other):
                total += fusion[name].size
        return min(total, fusion[name].size) if name != root else fusion[name].size

    def results(name: str) -> list[str]:
        kind, _, operands, _ = fusion[name]
        is_view = kind in ("tuple", "bitcast")
        return [result for part in operands for result in results(part)] if is_view else [name]

    def is_in_place(name: str) -> bool:
        return fusion[name].kind == "dynamic-update-slice" and name in outputs

    outputs = results(root := next(reversed(fusion)))
    written = (fusion[name].operands[1] if is_in_place(name) else name for name in outputs)
    parameters = (name for name, instruction in fusion.items() if instruction.kind == "parameter")
    return sum(fusion[name].size for name in written) + sum(map(read, parameters))
