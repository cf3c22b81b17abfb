"""The mean-field approximation: independent units, each at its mean given the others' means."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from bmjax.machine import Machine, categories, join, split
from bmjax.machine.energies import group_gaps


@partial(jax.jit, static_argnames="held")
def means(machine: Machine, cells: Array, iterations: int, held: tuple[str, ...] = ()) -> Array:
    """The means at T = 1 for each row of `cells`.

    A group linked within itself moves half way in an iteration, lest it oscillate.
    """
    layout, clamps = machine.layout, split(machine.layout, cells)
    level = jnp.zeros(layout.units, jnp.float32)
    start = split(layout, categories.means(layout.widths, level, cells))
    moving = [g for g in layout.groups if g.role != "input" and g.name not in held]

    def iterate(_: Array, parts: dict[str, Array]) -> dict[str, Array]:
        for group in moving:
            gaps = group_gaps(machine, group.name, start | parts)
            new = categories.means(group.widths, gaps, clamps[group.name])
            linked = layout.linked(group.name, group.name)
            parts = parts | {group.name: (new + parts[group.name]) / 2 if linked else new}
        return parts

    end = lax.fori_loop(0, iterations, iterate, {g.name: start[g.name] for g in moving})
    return join(layout, start | end)
