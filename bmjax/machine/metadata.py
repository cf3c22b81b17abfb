"""A machine's outer layer, which a public call takes off on the way in.

Compiled programs see only what is left: float32 arrays, and a layout with no scales. One program
thus serves every table of the same shape, whatever its columns are called and wherever they lie.
"""

from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax.machine import Layout, Machine, NamedArrays, continuous, precision
from bmjax.machine.naming import TableEncoding


class Metadata(NamedTuple):
    """What a machine holds beside the arrays that compute. `Machine` describes each part."""

    layout: Layout  # with the Gaussian units' locations and scales
    encoding: TableEncoding | None
    modes: Array | None
    originals: NamedArrays
    nodes: tuple[Hashable, ...] | None = None


def unwrap(machine: Machine) -> tuple[Machine, Metadata]:
    """The plain float32 machine, checked to have a finite partition function, and the rest."""
    # JAX's 64-bit mode can let in wider arrays, but the samplers work in float32.
    if any(jnp.result_type(array) == np.float64 for array in machine.named_arrays().values()):
        machine = precision.to_float32(machine)
    plain, originals = machine.without_metadata(), precision.valid_originals(machine)
    continuous.check(plain)
    return plain, Metadata(
        machine.layout, machine.encoding, machine.modes, originals, machine.nodes
    )


def wrap(machine: Machine, metadata: Metadata) -> Machine:
    """The inverse of `unwrap`."""
    layout, encoding, modes, originals, nodes = metadata
    machine = replace(machine, layout=layout, encoding=encoding, modes=modes, nodes=nodes)
    return precision.with_originals(machine, originals)
