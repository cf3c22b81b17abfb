"""Float64 where float32 would give a wrong answer.

A machine is float32. One that is built from numbers with more digits also keeps those, as its
`originals`, for the answers that claim to be exact.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax import checks
from bmjax.machine import Machine, Params, restrict
from bmjax.machine.clamps import ClampArray
from bmjax.machine.energies import energy
from bmjax.machine.pytree import NamedArrays, Originals, checksum
from bmjax.machine.units import gaussian

# Float32 sums terms of up to this many nats in all to about 1e-4.
MAX_FLOAT32_MAGNITUDE = 2**10
# Past these magnitudes, rounding may move an answer by over 1e-2 in float32, or 1e-3 in float64.
# For an answer above 1, those are relative errors.
MAX_MAGNITUDE = {"float32": 1e-2 * 2**24, "float64": 1e-3 * 2**52}
# Tightening a linear relation moves the standardised means and covariances by far less than this.
MAX_MOMENT_CHANGE = 0.05


def to_float32(machine: Machine) -> Machine:
    """Round arrays of any type to float32, and keep as originals those that this changes."""
    arrays = machine.named_arrays()
    rounded = {name: checks.finite(array, name.split("/")[0]) for name, array in arrays.items()}
    machine = _with_arrays(machine, jax.device_put(rounded))  # jnp.asarray would compile.
    if checks.traced(arrays):
        return machine
    originals = {
        name: np.array(array, float)
        for name, array in arrays.items()
        if np.any(np.asarray(array) != rounded[name])
    }
    record = Originals(originals, checksum(rounded)) if originals else None
    return replace(machine, originals=record)


def _with_arrays(machine: Machine, arrays: NamedArrays) -> Machine:
    """The inverse of `Machine.named_arrays`."""
    weights = {name: arrays[f"weights/{name}"] for name in machine.params.weights}
    biases = {name: arrays[f"biases/{name}"] for name in machine.params.biases}
    return replace(machine, params=Params(weights, biases), offset=arrays["offset"], originals=None)


def with_originals(machine: Machine, originals: NamedArrays) -> Machine:
    """`machine` with those of the float64 `originals` that agree with its float32 arrays.

    An original agrees if it rounds to its array. But those of linked Gaussian units may hold a
    tighter linear relation than float32 can, and agree if they give about the same moments.
    """
    arrays = machine.named_arrays()
    tightened = [
        name for name in machine.layout.continuous if f"weights/{name}:{name}" in originals
    ]
    if not (tightened and all(_moments_agree(arrays, arrays | originals, n) for n in tightened)):
        originals = {
            name: original
            for name, original in originals.items()
            if np.array_equal(original.astype(np.float32), arrays[name])
        }
    return replace(machine, originals=Originals(originals, checksum(arrays)) if originals else None)


def valid_originals(machine: Machine) -> NamedArrays:
    """The machine's float64 originals, or none if its parameters have changed or are traced."""
    arrays, originals = machine.named_arrays(), machine.originals
    if originals is None or checks.traced(arrays) or checksum(arrays) != originals.checksum:
        return {}
    return originals.arrays


def _moments_agree(first: NamedArrays, second: NamedArrays, group: str) -> bool:
    moments = gaussian.moments(first, group), gaussian.moments(second, group)
    return np.allclose(*moments, rtol=MAX_MOMENT_CHANGE, atol=MAX_MOMENT_CHANGE)


def without_offset(machine: Machine) -> Machine:
    """The plain machine with no offset, which changes no probability and would only cost digits."""
    return replace(machine.without_metadata(), offset=jnp.zeros_like(machine.offset))


@contextmanager
def in_float64(machine: Machine, originals: NamedArrays) -> Iterator[Machine]:
    """A block in which JAX computes in float64, and `machine` has the digits of `originals`.

    Never use it under a transformation: JAX would replay the block outside it, partly in float32.
    """
    with jax.enable_x64(True):
        arrays = machine.named_arrays() | originals
        wide = {name: jnp.asarray(np.array(array, float)) for name, array in arrays.items()}
        yield _with_arrays(machine, wide)


def with_tight_relations(
    machine: Machine, originals: NamedArrays | None, *arguments: object
) -> AbstractContextManager[Machine]:
    """`in_float64` if the originals may tighten a linear relation, and nothing is traced."""
    if originals and machine.layout.continuous and not checks.staged(machine, arguments):
        return in_float64(machine, originals)
    return nullcontext(machine)


def fits_float32(machine: Machine, temperature: Any = 1.0) -> bool:
    """Whether float32 is known to be enough for sums of exp(-E / T)."""
    if checks.traced(machine, temperature):
        return False
    arrays = machine.named_arrays().values()
    magnitude = sum(np.abs(np.asarray(array)).sum(dtype=float) for array in arrays)
    return bool(magnitude <= MAX_FLOAT32_MAGNITUDE * float(temperature))


@jax.jit
def energy_magnitude(machine: Machine, clamp: ClampArray) -> Array:
    """A rough bound on the sum of the absolute values of the energy's terms, in a likely state.

    A likely state is no worse than the one with all free binary units off. So penalties that only
    rule states out do not count, however large they are. `machine` must have no scales.
    """
    table = machine.layout.unit_table
    baseline = jnp.where(table.binary[table.unit], clamp.on, clamp.allowed)
    absolute = replace(machine, params=jax.tree.map(jnp.abs, machine.params), offset=jnp.float32(0))
    parameters = jax.tree.leaves(restrict(machine, machine.params))
    largest_gain = sum(jnp.maximum(array, 0).sum() for array in parameters)
    return largest_gain - energy(absolute, baseline).min()


def is_lost_to_rounding(answer: Any, magnitude: Any) -> Any:
    """Whether rounding terms of this `magnitude`, in the type of `answer`, could spoil it."""
    return MAX_MAGNITUDE[answer.dtype.name] * abs(answer).clip(min=1) < magnitude


def rounding_refusal(magnitude: float, float_type: str = "float64") -> ValueError:
    return ValueError(
        f"the weights are too large, or the temperature too low: the terms of E / T reach"
        f" {magnitude:.1e}, and rounding in {float_type} could hide the differences between states"
    )
