"""Naive mean field (Peterson and Anderson, 1987): independent units with self-consistent means.

For binary units it iterates m_i = σ(θ_i + Σ_j w_ij m_j), a group at a time.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from bmjax.machine import Machine, continuous, join, split
from bmjax.machine.clamps import ClampArray
from bmjax.machine.energies import group_fields


@partial(jax.jit, static_argnames=("iterations", "held"))
def mean_field_means(
    machine: Machine,
    clamp: ClampArray,
    iterations: int,
    held: tuple[str, ...] = (),
    start: Array | None = None,
) -> Array:
    """The means at T = 1 for each row of `clamp`, from the means `start` or from uniform ones.

    The groups in `held` stay as they start. A group with links inside it moves only half way in an
    iteration, or it could oscillate. Continuous units go straight to their joint mean.
    """
    layout, clamps = machine.layout, split(machine.layout, clamp)
    no_fields = jnp.zeros(layout.state_size, jnp.float32)
    initial = split(layout, layout.conditional().mean(no_fields, clamp) if start is None else start)
    moving = [group for group in layout.groups if group.role != "input" and group.name not in held]

    def iterate(_: Array, parts: dict[str, Array]) -> dict[str, Array]:
        joint_means = continuous.group_means(machine, initial | parts, clamp)
        parts = {name: joint_means.get(name, means) for name, means in parts.items()}
        for group in (group for group in moving if group.kind == "discrete"):
            local_fields = group_fields(machine, group.name, initial | parts)
            new = group.conditional.mean(local_fields, clamps[group.name])
            linked = layout.linked(group.name, group.name)
            parts = parts | {group.name: (new + parts[group.name]) / 2 if linked else new}
        return parts

    first = {group.name: initial[group.name] for group in moving}
    return join(layout, initial | lax.fori_loop(0, iterations, iterate, first))
