"""A problem as a machine, whose chains the kernel runs while their states stay on the host."""

from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax import devices, kernels
from bmjax.kernels.types import Plan
from bmjax.machine import Group, Layout, Link, Machine, Params
from bmjax.machine.clamps import ClampArray
from bmjax.machine.edge_list import EdgeList
from bmjax.machine.sparse import Edges

DENSE_FROM, FEWEST_DENSE = 1 / 5, 128  # of all possible edges, and units
LINK = Link("visible", "visible")


class Cost(NamedTuple):
    """What one chain takes."""

    path: str  # "dense" or "sparse"
    nanoseconds: float  # for a cycle on one core of a CPU, roughly
    size: int  # the numbers that it holds

    @classmethod
    def of(cls, graph: EdgeList, dense: bool = False) -> "Cost":
        size, edges = len(graph.biases), len(graph.weights)
        if dense or (size >= FEWEST_DENSE and 2 * edges >= DENSE_FROM * size**2):
            return cls("dense", size * (2 + size / 200), size + 4096)
        return cls("sparse", 1 + (size * 10 + edges) / 40, size + 4096)


def machine_of(graph: EdgeList, categories: tuple[int, ...] = ()) -> Machine:
    """In float32, dense or sparse as is faster."""
    layout = Layout((Group("visible", len(graph.biases), categories=categories),), (LINK,))
    dense = Cost.of(graph, bool(categories)).path == "dense"
    narrow = graph._replace(weights=graph.weights.astype("f"))
    weights: Any = narrow.dense() if dense else narrow.weights
    params = Params({LINK.name: weights}, {"visible": graph.biases.astype("f")})  # type: ignore[dict-item]
    machine = Machine(layout, params, np.float32(0))  # type: ignore[arg-type]
    if dense:
        return machine
    if kernels.runs_at_once():  # which needs no colouring
        return Machine(layout, params, machine.offset, edges={LINK.name: Edges(*graph[:2])})
    return kernels.with_edges(machine, {LINK: np.stack(graph[:2], axis=1)})


class Chains:
    """Metropolis cycles, and Gibbs updates of categorical units."""

    def __init__(self, machine: Machine) -> None:
        self.plan, self.size = kernels.prepare(machine), machine.layout.state_size
        self.plan = self.plan if kernels.runs_at_once() else devices.shared(self.plan)

    def run(
        self,
        random: np.random.Generator,
        states: np.ndarray,
        temperatures: np.ndarray,
        repeats: int,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The states and their energies, after so many cycles at each temperature."""
        seed, temperatures = random.integers(0, 2**32, 2, np.uint32), np.asarray(temperatures, "f")
        end: Any = states, None
        if kernels.runs_at_once():
            key, free = (
                jax.random.wrap_key_data(cast(Array, seed), impl="threefry2x32"),
                ClampArray.unclamped(self.size),
            )
            options: Any = {"repeats": int(repeats), "update": "metropolis", "energies": True}
            end = kernels.run(self.plan, key, states, free, temperatures, **options)
        for number, temperature in enumerate(() if kernels.runs_at_once() else temperatures):
            for start, stop in devices.spans(0, repeats, stride := devices.stride()):
                words = np.array([*seed, number, start], np.uint32)
                end = stage(
                    words, self.plan, end[0], temperature, np.int32(stop - start), stride=stride
                )
        return np.asarray(end[0]).astype(np.int8), np.asarray(end[1]).astype(float)


@devices.program
def stage(
    seed: Array, plan: Plan, states: Array, temperature: Array, cycles: Array, *, stride: int | None
) -> tuple[Array, Array]:
    """Cycles at one temperature. `seed` is a key's two words, a stage, and its first cycle."""
    key = jax.random.wrap_key_data(seed[:2], impl="threefry2x32")
    key = jax.random.fold_in(jax.random.fold_in(key, seed[2]), seed[3])
    free = ClampArray(jnp.zeros(states.shape[1], jnp.int8), jnp.zeros(states.shape[1], bool))
    arrays = key, states, free, temperature[None]
    end = kernels.run(
        plan, *arrays, repeats=cycles, most_repeats=stride, update="metropolis", energies=True
    )
    return devices.joined((end.states.astype(jnp.int8), end.energies))
