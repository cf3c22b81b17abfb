"""A Potts model's weights with each pair of units stored once, as they are while it learns.

The block within a group of L units with q values is (Lq, Lq), and half of it is zeros. Its *folded*
form is (Lq, Dq), with D = L // 2. The units stand in a ring, and the rows of unit i hold its
weights to the next D units: i + 1, i + 2 and so on, modulo L. If L is even, opposite units would
both hold their pair, so the later one has zeros there.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax.machine.layout import Group, Link
from bmjax.machine.pytree import Machine


def is_folded(machine: Machine, link: Link) -> bool:
    shape = machine.params.weights[link.name].shape
    return link.internal and link.name not in machine.edges and shape[-2] != shape[-1]


def partners(units: int) -> np.ndarray:
    """The units whose weights each unit's rows hold: (L, D)."""
    return ((np.arange(units)[:, None] + 1 + np.arange(units // 2)) % units).astype(np.int32)


def is_link(group: Group) -> Array:
    """Which entries of the group's folded block are weights."""
    units, width = len(group.widths), group.widths[0]
    rows, columns = jnp.arange(group.size)[:, None], jnp.arange(units // 2 * width)
    return (rows < units // 2 * width) | (columns < (units - 1) // 2 * width)


@jax.jit(static_argnums=0)
def fold_block(group: Group, block: Array) -> Array:
    """The folded form of a full block, which is read from above its diagonal."""
    units, width = len(group.widths), group.widths[0]
    by_pair = block.reshape(units, width, units, width)

    def rows_of(unit: Array) -> Array:
        others = jnp.asarray(partners(units))[unit]
        pairs = by_pair[jnp.minimum(unit, others), :, jnp.maximum(unit, others)]
        return jnp.where((unit < others)[:, None, None], pairs, pairs.mT).swapaxes(0, 1)

    folded = lax.map(rows_of, jnp.arange(units, dtype=jnp.int32)).reshape(group.size, -1)
    return jnp.where(is_link(group), folded, 0)


@jax.jit(static_argnums=0)
def unfold_block(group: Group, folded: Array) -> Array:
    """The full block, with zeros on and below its diagonal."""
    units, width = len(group.widths), group.widths[0]
    by_pair, others = folded.reshape(units, width, -1, width), jnp.arange(units, dtype=jnp.int32)

    def rows_of(unit: Array) -> Array:
        distances = others - unit
        holds_pair = distances <= units // 2  # Otherwise the way round the ring is shorter.
        places = jnp.where(holds_pair, distances, units - distances) - 1
        pairs = by_pair[jnp.where(holds_pair, unit, others), :, jnp.maximum(places, 0)]
        pairs = jnp.where(holds_pair[:, None, None], pairs, pairs.mT)
        return jnp.where((distances > 0)[:, None, None], pairs, 0).swapaxes(0, 1)

    return lax.map(rows_of, others).reshape(group.size, group.size)


def unfold(machine: Machine) -> Machine:
    """`machine` with full blocks, as users see them."""
    weights = dict(machine.params.weights)
    for link in machine.layout.links:
        if is_folded(machine, link):
            weights[link.name] = unfold_block(machine.layout.group(link.first), weights[link.name])
    return machine.with_params(machine.params._replace(weights=weights))


def fold(machine: Machine) -> Machine:
    """A machine whose one block is within its one group of equally wide units, folded."""
    [group], [(name, block)] = machine.layout.groups, machine.params.weights.items()
    return machine.with_params(machine.params._replace(weights={name: fold_block(group, block)}))


def outer_product(group: Group, first: Array, second: Array) -> Array:
    """first_i second_j for two vectors over the group's entries, folded."""
    units = len(group.widths)
    return (first.reshape(units, -1, 1) * _of_partners(units, second)).reshape(group.size, -1)


def times_vector(group: Group, folded: Array, vector: Array) -> Array:
    """Σ_j w_ij vector_j, for the symmetric matrix that `folded` stands for."""
    units, width = len(group.widths), group.widths[0]
    by_unit, precision = folded.reshape(units, width, -1), lax.Precision.HIGHEST
    forward = jnp.einsum(
        "iaj,ij->ia", by_unit, _of_partners(units, vector)[:, 0], precision=precision
    )
    backward = jnp.einsum("iaj,ia->ij", by_unit, vector.reshape(units, width), precision=precision)
    holders = (np.arange(units)[:, None] - 1 - np.arange(units // 2)) % units
    received = backward.reshape(units, -1, width)[holders.astype(np.int32), np.arange(units // 2)]
    return (forward + received.sum(axis=1)).ravel()


def _of_partners(units: int, vector: Array) -> Array:
    """The entries of `vector` under the columns of each unit's rows: (L, 1, Dq)."""
    return vector.reshape(units, -1)[partners(units)].reshape(units, 1, -1)
