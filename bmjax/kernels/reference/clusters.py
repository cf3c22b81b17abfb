"""Moves that change whole clusters of units: Swendsen and Wang's (1987), and Houdayer's (2001).

Both propose a change d of the state, and cut the units into clusters. Each cluster then takes its
part of the change or leaves it, with the odds exp(Σ_i d_i h_i / T), where h are the local fields of
the state half way, s + d / 2. Those include the biases, and the pull of the clamped units.

Swendsen-Wang proposes to flip every free unit. An edge is bound with probability
1 - exp(-w_ij d_i d_j / 2T) if that is positive, which for spins is 1 - exp(-2|J| / T) where it
is satisfied. A categorical unit would go from the value v to (k - v) mod q, with one random k
for all, which is Wolff's embedding (1989). Two equal Potts spins that both change have two such
edges, and so are bound with probability 1 - exp(-J / T).

In Houdayer's move, two chains would exchange their values, and linked units are bound wherever both
differ. The odds are the product of the two chains'. At one temperature they are even, since the sum
of the energies stays as it is.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax.kernels.reference import noise
from bmjax.kernels.types import Options, Plan
from bmjax.machine import Layout, entries, join
from bmjax.machine.clamps import ClampArray
from bmjax.machine.sparse import Sparse

MAX_EDGES_AT_ONCE = 2**24  # Over all the chains that move together. It bounds the memory.
DECISIVE_FIELD = 100.0  # With this field, a unit keeps its value unless the clamp rules that out.


def cycles(
    options: Options, plan: Plan, clamp: ClampArray, states: Array
) -> tuple[Array, Callable, Callable]:
    """One move as a cycle, in the form that `run_chains` takes."""
    machine, layout = plan.machine, plan.machine.layout
    edges, units = entries(machine), layout.unit_table.unit
    free = jnp.broadcast_to(clamp.free & layout.within(options.moving), states.shape)
    biases = {name: jnp.atleast_2d(bias) for name, bias in machine.params.biases.items()}
    biases = {name: jnp.broadcast_to(b, (len(states), b.shape[1])) for name, b in biases.items()}
    together = 2 if options.update == "houdayer" else 1

    def move(arrays: tuple[Array, ...]) -> Array:
        """The arrays have a row for each chain that moves `together`."""
        keys, states, free, biases, temperatures = arrays
        change_key, bond_key, cluster_key = jax.random.split(keys[0], 3)
        if together == 2:
            change = _exchange(units, states, free.all(axis=0))
            thresholds, changes = jnp.float32(0), jnp.stack([change, -change])
        else:
            change = _flips(change_key, layout, states[0], free[0])
            uniforms = noise.uniform(jax.random.bits(bond_key, edges.values.shape, jnp.uint32))
            thresholds, changes = -2 * temperatures[0] * jnp.log(uniforms), change[None]
        terms = edges.values * change[edges.rows] * change[edges.columns]
        is_bound = (abs(terms) if together == 2 else terms) > thresholds
        clusters = _components(edges, units, is_bound)[units]
        local_fields = biases + edges.symmetric().times((states + changes / 2).T).T
        gains = jax.ops.segment_sum((changes * local_fields).T, clusters, len(layout.widths))
        bits = jax.random.bits(cluster_key, (len(gains),), jnp.uint32)
        is_taken = jnp.sum(gains / temperatures, axis=1) > noise.thresholds(bits, jnp.float32(1))
        return states + changes * is_taken[clusters]

    def cycle(keys: Array, states: Array, temperature: Array) -> Array:
        temperatures = jnp.full(len(states), jnp.maximum(temperature, noise.MIN_TEMPERATURE))
        arrays = keys, states, free, join(layout, biases), temperatures
        grouped = tuple(x.reshape(-1, together, *x.shape[1:]) for x in arrays)
        at_once = max(1, MAX_EDGES_AT_ONCE // max(len(edges.values), 1))
        return lax.map(move, grouped, batch_size=at_once).reshape(states.shape)

    if len(layout.widths) < layout.state_size:  # A categorical unit may start with no value.
        draw = partial(layout.conditional().sample, jax.random.key(0))
        drawn = draw(DECISIVE_FIELD * (2 * states - 1), clamp.broadcast_to(states.shape))
        states = jnp.where(free, drawn, states)
    return states, cycle, lambda states: states


def _flips(key: Array, layout: Layout, state: Array, free: Array) -> Array:
    """The change that flips the free binary units, and mirrors the categorical ones' values."""
    table = layout.unit_table
    widths, firsts = table.sizes[table.unit], np.arange(len(state)) - table.value
    random = jax.random.uniform(key, dtype=jnp.float32)
    mirrors = jnp.where(widths == 2, 1, (random * widths).astype(jnp.int32))
    images = firsts + (mirrors - table.value) % widths
    return jnp.where(widths == 1, 1 - 2 * state, state[images] - state) * free * free[images]


def _exchange(units: np.ndarray, pair: Array, free: Array) -> Array:
    """The second state less the first, in the units where that changes nothing clamped."""
    change = pair[1] - pair[0]
    blocked = jax.ops.segment_sum(abs(change) * ~free, units, units[-1] + 1)
    return change * (blocked == 0)[units]


def _components(edges: Sparse, units: np.ndarray, is_bound: Array) -> Array:
    """The lowest unit of each unit's cluster, by hooking and shortcuts (Shiloach and Vishkin)."""
    first = jnp.asarray(units, jnp.int32)[edges.rows]
    second = jnp.where(is_bound, jnp.asarray(units, jnp.int32)[edges.columns], first)

    def improve(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        old, _ = carry
        ends = old[first], old[second]
        hooked = old.at[jnp.maximum(*ends)].min(jnp.minimum(*ends))
        new = hooked[hooked]
        return new, (new != old).any()

    start = jnp.arange(units[-1] + 1, dtype=jnp.int32), jnp.bool_(True)
    return lax.while_loop(lambda carry: carry[1], improve, start)[0]
