"""A machine as a dimod `BinaryQuadraticModel`, and back.

dimod's energy is Σ h_i σ_i + Σ J_ij σ_i σ_j + offset, so its signs are the opposite of ours.
"""

from collections.abc import Hashable, Iterable
from typing import Any

import dimod
import numpy as np

from bmjax import checks, graphs
from bmjax.machine import Machine, precision
from bmjax.machine.edge_list import EdgeList
from bmjax.machine.ranges import require_spins


def to_bqm(machine: Machine, vartype: Any = "SPIN", *, temperature: float = 1.0) -> Any:
    """The dimod model with the machine's energies, constant included, and with all its links.

    Its variables are `machine.nodes`, or else the units' numbers.

    Args:
        machine: A machine of binary units, with no inputs.
        vartype: "SPIN" or "BINARY".
        temperature: Multiplies every energy. A sampler at this temperature then draws from the
            machine's distribution.

    >>> bqm = bmjax.dimod.to_bqm(machine)
    >>> print(bqm.get_quadratic(0, 1), bqm.energy({0: 1, 1: -1}))
    -0.5 1.0
    """
    checks.require_concrete(machine=machine)
    require_spins(machine.layout, "a dimod model")
    if vartype not in ("SPIN", "BINARY", dimod.SPIN, dimod.BINARY):
        raise ValueError(f"vartype must be 'SPIN' or 'BINARY', got {vartype!r}")
    checks.temperature(temperature)
    first, second, weights, biases = EdgeList.of(machine, keep_zeros=True).as_floats()
    offset = float(precision.valid_originals(machine).get("offset", machine.offset))
    nodes, quadratic = machine.nodes or range(len(biases)), (first, second, -weights)
    bqm = dimod.BQM.from_numpy_vectors(
        -biases, quadratic, offset, dimod.BINARY, variable_order=nodes
    )
    bqm.scale(float(temperature))
    return bqm.change_vartype(vartype)


def from_bqm(bqm: Any, *, hidden: Iterable[Hashable] = ()) -> Machine:
    """The sparse machine with a dimod model's energies. Its `nodes` are the model's variables.

    The variables that `hidden` names come last, and the others keep their order.

    >>> bqm = bmjax.dimod.to_bqm(machine).relabel_variables({0: "cause", 1: "effect"})
    >>> bmjax.dimod.from_bqm(bqm, hidden=["cause"]).nodes
    ('effect', 'cause')
    """
    if not isinstance(bqm, dimod.BQM):
        raise ValueError(f"bqm must be a dimod BinaryQuadraticModel, got {type(bqm).__name__}")
    nodes, hidden_count = graphs.hidden_last(bqm.variables, hidden)
    binary: Any = dimod.BQM(bqm, dtype=np.float64).change_vartype(dimod.BINARY)
    linear, (first, second, quadratic), offset = binary.to_numpy_vectors(nodes)
    pairs = np.stack([first, second], axis=1)
    machine = graphs.from_edges_and_offset(pairs, -quadratic, -linear, hidden_count, offset)
    return graphs.with_nodes(machine, nodes)
