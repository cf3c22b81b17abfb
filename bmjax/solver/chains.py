"""A problem as a machine, whose chains the kernel runs while their states stay on the host."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from bmjax import devices, kernels
from bmjax.kernels.types import Plan
from bmjax.machine import Group, Layout, Link, Machine, Params
from bmjax.machine.clamps import ClampArray
from bmjax.machine.edge_list import EdgeList
from bmjax.machine.sparse import Edges
from bmjax.machine.terms import TERMS
from bmjax.machine.weight_blocks import with_terms
from bmjax.solver.term_lists import TermList

# From this share of all possible edges and this many units, a matrix is faster than a list.
MIN_DENSE_SHARE, MIN_DENSE_UNITS = 1 / 5, 128
# These bound a machine that suits bits, in multiples of its least weight: see bit_weights.h.
MAX_MEAN_WEIGHT, MAX_WEIGHT, MAX_LOCAL_FIELD = 2, 64, 4096
Random = np.random.Generator
_run_metropolis = partial(kernels.run, update="metropolis", energies=True)


class Population(NamedTuple):
    """The chains, in a strategy's encoding. The energies serve only to rank them."""

    states: np.ndarray
    energies: np.ndarray


def is_dense(graph: EdgeList) -> bool:
    size = len(graph.biases)
    return size >= MIN_DENSE_UNITS and 2 * len(graph.weights) >= MIN_DENSE_SHARE * size**2


def cycle_nanoseconds(graph: EdgeList, dense: bool) -> float:
    """A rough fit to the time of one chain's cycle, on one core of a CPU."""
    size, edges = len(graph.biases), len(graph.weights)
    return size * (2 + size / 200) if dense else 1 + (size * 10 + edges) / 40


def suits_bits(graph: EdgeList) -> bool:
    """Whether the native kernel would hold one bit for each chain, and add up few rows of them."""
    if is_dense(graph) or not kernels.runs_at_once():
        return False
    step = abs(graph.weights).min()
    weights, biases = abs(graph.weights) / step, abs(graph.biases) / step
    are_small = weights.mean() <= MAX_MEAN_WEIGHT and weights.max() <= MAX_WEIGHT
    fit_counters = np.max(biases + graph.totals(weights, weights)) < MAX_LOCAL_FIELD
    return bool(are_small and fit_counters and not (weights % 1).any() and not (biases % 0.5).any())


class Chains:
    """The graph in float32. Binary units take Metropolis updates, and categorical ones Gibbs."""

    def __init__(
        self, graph: EdgeList, categories: tuple[int, ...] = (), terms: TermList | None = None
    ) -> None:
        dense, link = (
            is_dense(graph) or (bool(categories) and not terms),
            Link("visible", "visible"),
        )
        self.size, self.nanoseconds = len(graph.biases), cycle_nanoseconds(graph, dense)
        links = (link,) * (dense or len(graph.weights) > 0)
        layout = Layout((Group("visible", self.size, categories=categories),), links)
        rounded = graph._replace(weights=graph.weights.astype("f"))
        weights: Any = {link.name: rounded.dense() if dense else rounded.weights for link in links}
        params = Params(weights, {"visible": graph.biases.astype("f")})  # type: ignore[dict-item]
        machine = Machine(layout, params, np.float32(0))  # type: ignore[arg-type]
        if links and not dense and kernels.runs_at_once():  # The native kernel needs no colouring.
            machine = replace(machine, edges={link.name: Edges(graph.first, graph.second)})
        elif links and not dense:
            machine = kernels.with_edges(machine, {link: np.c_[graph.first, graph.second]})
        if terms and terms.matrix.nnz:
            members = terms.matrix.tocoo()
            arrays = members.row, members.col, members.data, terms.thresholds
            machine = with_terms(machine, terms.weights.astype("f"), *arrays)
            self.nanoseconds += self.size + members.nnz / 10
        plan = kernels.prepare(machine)
        self.plan = plan if kernels.runs_at_once() else devices.copy_to_devices(plan)

    def set_term_weights(self, weights: np.ndarray) -> None:
        """No back end lays these out, so the plan stands."""
        if (machine := self.plan.machine).terms is not None:
            blocks: Any = machine.params.weights | {TERMS: weights.astype("f")}
            machine = machine.with_params(machine.params._replace(weights=blocks))
            self.plan = replace(self.plan, machine=machine)

    def run(
        self, random: Random, states: np.ndarray, temperatures: ArrayLike, repeats: int
    ) -> Population:
        """The states and their energies, after `repeats` cycles at each temperature."""
        seed, temperatures = random.integers(0, 2**32, 2, np.uint32), np.asarray(temperatures, "f")
        end: Any = states, None
        if kernels.runs_at_once():
            key = jax.random.wrap_key_data(cast(Array, seed), impl="threefry2x32")
            clamp = ClampArray.unclamped(self.size)
            end = _run_metropolis(self.plan, key, states, clamp, temperatures, repeats=int(repeats))
        else:  # One temperature at a time, so that one compiled program serves every schedule.
            stride = devices.stride()
            for number, temperature in enumerate(temperatures):
                for start, stop in devices.spans(0, repeats, stride):
                    words = np.array([*seed, number, start], np.uint32)
                    cycles = np.int32(stop - start)
                    end = stage(words, self.plan, end[0], temperature, cycles, stride=stride)
        return Population(np.asarray(end[0]).astype(np.int8), np.asarray(end[1]).astype(float))

    def cross(self, random: Random, states: np.ndarray, donors: np.ndarray) -> np.ndarray:
        """`states` after Houdayer's move at T = 0, with `donors` at T = ∞."""
        pairs = np.stack([states, donors], axis=1).reshape(-1, self.size)
        seed = random.integers(0, 2**32, 2, np.uint32)
        if kernels.runs_at_once():
            return np.asarray(_cross(seed, self.plan, pairs))[::2].astype(np.int8)
        # So few sizes are compiled, the pairs are padded to a power of two.
        padded = np.resize(pairs, (devices.ceil_power_of_two(len(pairs)), self.size))
        return np.asarray(_cross_compiled(seed, self.plan, padded))[: len(pairs) : 2].astype("i1")


def _cross(seed: Any, plan: Plan, pairs: Any) -> Array:
    key = jax.random.wrap_key_data(seed, impl="threefry2x32")
    temperatures = np.resize(np.array([0, np.inf], "f"), (len(pairs), 1))
    clamp = ClampArray.unclamped(pairs.shape[1])
    return kernels.run(plan, key, pairs, clamp, temperatures, update="houdayer").states


_cross_compiled = devices.program(_cross, gather=True)


@devices.program
def stage(
    seed: Array, plan: Plan, states: Array, temperature: Array, cycles: Array, *, stride: int | None
) -> tuple[Array, Array]:
    """Cycles at one temperature. `seed` is a key's two words, then two counters to fold in."""
    key = jax.random.wrap_key_data(seed[:2], impl="threefry2x32")
    key = jax.random.fold_in(jax.random.fold_in(key, seed[2]), seed[3])
    clamp = ClampArray(jnp.zeros(states.shape[1], jnp.int8), jnp.zeros(states.shape[1], bool))
    arrays = key, states, clamp, temperature[None]
    end = _run_metropolis(plan, *arrays, repeats=cycles, max_repeats=stride)
    return devices.replicate((end.states.astype(jnp.int8), end.energies))
