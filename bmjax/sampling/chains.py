"""One cycle (a sweep) of one chain, which under `jax.vmap` becomes one call of the kernel."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap

from bmjax import checks, kernels
from bmjax.checks import Numbers
from bmjax.kernels.types import Plan
from bmjax.machine import Layout, Machine, scales
from bmjax.machine.clamps import ClampArray, Known
from bmjax.machine.known import checked_states, state_clamp
from bmjax.machine.metadata import unwrap
from bmjax.randomness import checked_key

ONE_CHAIN_UPDATES = ("gibbs", "metropolis", "cluster")


def cycle(
    key: Array,
    machine: Machine,
    state: Numbers,
    temperature: Numbers = 1.0,
    *,
    known: Known | None = None,
    order: str = "sequential",
    update: str = "gibbs",
) -> Array:
    """One cycle of one chain: the state (units,) after as many updates as there are units.

    A Gibbs (heat-bath) update sets a free unit to 1 with probability 1 / (1 + exp(-ΔE / T)), where
    ΔE is its energy gap (Geman and Geman, 1984). A Metropolis update (Metropolis et al., 1953)
    proposes to flip it. The function composes with `jax.jit`, and with `jax.vmap` over any of its
    arrays, the machine included.

    >>> print(bmjax.cycle(key, machine, [1, 0], temperature=0, known=[1, np.nan]))
    [1. 1.]
    """
    if update not in ONE_CHAIN_UPDATES:
        raise ValueError(
            f"update must be one of {ONE_CHAIN_UPDATES}, got {update!r}: bmjax.anneal takes lists,"
            " Moves and Houdayer's move"
        )
    machine, metadata = unwrap(machine)
    start, clamp = checked_states(metadata.layout, state), state_clamp(metadata.layout, known)
    if start.ndim != 1 or clamp.ndim != 1:
        raise ValueError("cycle takes one chain: use jax.vmap or bmjax.anneal for several")
    temperatures = checks.temperature(temperature, allow_zero=True)[None]
    end = _cycle(checked_key(key), machine, start, clamp, temperatures, order=order, update=update)
    return scales.unstandardize(metadata.layout, end)


@partial(jax.jit, static_argnames=("order", "update"))
def _cycle(key: Array, machine: Machine, *arrays: Any, order: str, update: str) -> Array:
    """`arrays` are the state, clamp and temperature. Chains that share weights run together."""

    def run_batch(machine: Machine, *arrays: Any) -> Array:
        return kernels.run(kernels.prepare(machine, order), *arrays, update=update).states

    def run_one(machine: Machine, key: Array, state: Array, *arrays: Any) -> Array:
        return run_batch(machine, key[None], state[None], *arrays)[0]

    one_chain = custom_vmap(run_one)

    @one_chain.def_vmap
    def batching_rule(
        chains: int, batched: list, machine: Machine, *arrays: Any
    ) -> tuple[Array, bool]:
        # The kernel takes biases for each chain, but batched weights need a plain vmap.
        batched_except_biases = batched[0].with_params(batched[0].params.weights)  # Flags, by leaf.
        if any(jax.tree.leaves(batched_except_biases)):
            axes = jax.tree.map(lambda has_axis: 0 if has_axis else None, tuple(batched))
            return jax.vmap(run_one, axes)(machine, *arrays), True
        keys, states, clamp, temperatures = arrays
        keys = jnp.broadcast_to(keys, (chains,))
        states = jnp.broadcast_to(states, (chains, states.shape[-1]))
        clamp = ClampArray(*jnp.broadcast_arrays(clamp.values, clamp.mask))
        return run_batch(machine, keys, states, clamp, temperatures), True

    return one_chain(*lax.stop_gradient((machine, key, *arrays)))


def run_chains(
    key: Array,
    plan: Plan,
    states: Array | None,
    clamp: ClampArray,
    temperatures: Array | np.ndarray,
    **options: Any,
) -> Array:
    """The states after one `kernels.run` for each row of `clamp`, from `states` or random ones."""
    start = len(clamp) if states is None else states
    return kernels.run(plan, key, start, clamp, temperatures, **options).states


def random_states(key: Array, layout: Layout, clamp: ClampArray) -> Array:
    """States shaped like `clamp`, with the free units drawn as if they had no local fields."""
    return layout.conditional().sample(key, jnp.zeros(layout.state_size, jnp.float32), clamp)
