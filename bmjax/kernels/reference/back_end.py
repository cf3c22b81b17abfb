"""The reference back end: a run of many chains through a list of temperatures, in plain JAX."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax import devices
from bmjax.kernels import stepwise
from bmjax.kernels.reference import clusters, random_order, sequential_order, term_sweep, tiling
from bmjax.kernels.types import CLUSTER_UPDATES, Chains, Options, Plan, Run
from bmjax.machine import Group, Machine, folding, matmul
from bmjax.machine.clamps import ClampArray
from bmjax.machine.energies import energy

ORDERS = {"sequential": sequential_order, "random": random_order}
MAX_UNROLLED_CYCLES = 6  # Enough for a learning step's cycles. More would be slow to compile.


@dataclass(frozen=True)
class ReferenceBackEnd:
    """The `BackEnd` in plain JAX, which runs on every device."""

    name: ClassVar[str] = "jax"
    runs_eagerly: ClassVar[bool] = False
    prefers_folded: ClassVar[bool] = False

    @partial(jax.jit, static_argnames=("self", "order"))
    def prepare(self, machine: Machine, order: str) -> Plan:
        return Plan(
            machine, _sweep(machine, order).prepare(lax.stop_gradient(machine)), order, self
        )

    def run(self, options: Options, plan: Plan, chains: Chains) -> Run:
        if options.rungs > 1 or options.every:
            return stepwise.run_by_cycles(self.run, options, plan, chains)
        moves_clusters = options.update in CLUSTER_UPDATES
        return run_chains(options, plan, chains, clusters.cycles if moves_clusters else None)

    def state_product(self, states: Array, matrix: Array, transposed: tuple[bool, bool]) -> Array:
        return matmul(states.T if transposed[0] else states, matrix.T if transposed[1] else matrix)

    def folded_counts(self, group: Group, states: Array, row_weights: Array) -> Array:
        return folding.fold_block(group, matmul(states.T * row_weights, states))

    def threads(self) -> int:
        return 1


def _sweep(machine: Machine, order: str) -> Any:
    """The module whose `prepare` and `cycles` serve this machine."""
    return term_sweep if machine.layout.terms else ORDERS[order]


def prepare_graph(first: np.ndarray, second: np.ndarray, group: Group | None) -> Any:
    """What the sweeps need to know of a sparse block's edges, from `first` to `second`.

    Within a `group`, that is its tiling. Between two groups, where `group` is None, it is the
    largest degree, stored as the length of an empty array so that it is static under `jit`.
    """
    if group is not None:
        return tiling.tiling(first, second, group.unit_table)
    return np.zeros((max(np.bincount(ends, minlength=1).max() for ends in (first, second)), 0), "f")


def run_chains(options: Options, plan: Plan, chains: Chains, cycles: Callable | None = None) -> Run:
    """Run one device's chains, with the cycles of the plan's order unless `cycles` replaces them.

    `cycles(options, plan, clamp, states)` returns three things: the states in the working form that
    suits it, `cycle(keys, working, temperature)`, and a function from that form back to states.
    """
    clamp, repeats = chains.clamp, chains.repeats
    keys, states = jax.vmap(partial(_start_chain, plan.machine), chains.axes()[:3])(*chains[:3])
    make_cycles = cycles or _sweep(plan.machine, plan.order).cycles
    working, cycle, states_of = make_cycles(options, plan, clamp, states)

    def stage(carry: tuple, inputs: tuple[Array, Array]) -> tuple[tuple, Array | None]:
        """The cycles at one temperature, and then the energies if they are recorded."""
        (working, best), (number, temperature) = carry, inputs

        def one_cycle(index: Array, working: Any) -> Any:
            index += chains.part[0] if chains.part else 0
            return cycle(jax.vmap(jax.random.fold_in, (0, None))(keys, index), working, temperature)

        if repeats is None:
            working = one_cycle(number, working)
        else:
            span = number * repeats, (number + 1) * repeats
            working = devices.loop(*span, one_cycle, working, options.max_repeats)
        if not (options.history or options.keep_best):
            return (working, best), None
        energies = jax.vmap(energy, (plan.machine_axes, 0))(plan.machine, states_of(working))
        if options.keep_best:
            best_states, best_energies = best
            improved = (energies < best_energies)[:, None]
            best_states = jnp.where(improved, states_of(working), best_states)
            best = best_states, jnp.minimum(energies, best_energies)
        return (working, best), energies if options.history else None

    best = (states, jnp.full(len(states), jnp.inf, jnp.float32)) if options.keep_best else ()
    temperatures = jnp.asarray(chains.temperatures, jnp.float32).T
    stages: Any = np.arange(len(temperatures), dtype=np.int32), temperatures
    # With no links within a group, a cycle is one product for each group, and a few are unrolled.
    only_products = plan.order == "sequential" and not (cycles or jax.tree.leaves(plan.tables))
    unroll = only_products and len(temperatures) <= MAX_UNROLLED_CYCLES
    (working, best), history = lax.scan(stage, (working, best), stages, unroll=unroll)
    return Run(states_of(working), None, None if history is None else history.T, *best)


def _start_chain(
    machine: Machine, seed: Array, state: Array | None, clamp: ClampArray
) -> tuple[Array, Array]:
    """One chain's key and first state."""
    seed_key = jax.random.wrap_key_data(seed[:2], impl="threefry2x32")
    key = jax.random.fold_in(seed_key, seed[2])
    if state is None:
        start_key = jax.random.fold_in(key, np.uint32(2**32 - 1))  # No cycle has this number.
        state = machine.layout.conditional().sample(start_key, jnp.zeros(clamp.shape, "f4"), clamp)
    return key, clamp.impose(state)
