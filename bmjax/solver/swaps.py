"""Annealing among permutations, where no single unit can change: two rows swap their columns."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy.optimize import linear_sum_assignment

from bmjax.machine.edge_list import EdgeList
from bmjax.solver.chains import Cost
from bmjax.solver.strategies import QUENCH_CYCLES, Population, Random, Stage, geometric, spread

MOST_CHAINS = 64


class Swaps:
    """`table` has the units by row and column. A state is each row's column."""

    name, compiles = "swaps within a permutation", True

    def __init__(self, graph: EdgeList, table: np.ndarray, count: int) -> None:
        """The penalties are the same in every permutation, and are taken out exactly."""
        self.table, self.count, size = table, min(count, MOST_CHAINS), len(table)
        rows, columns = np.divmod(np.arange(size**2), size)
        possible = (rows[:, None] != rows) & (columns[:, None] != columns)
        self.weights = (graph.dense()[np.ix_(table.ravel(), table.ravel())] * possible).astype(
            float
        )
        self.biases = (graph.biases[table] - graph.biases[table].max(axis=1)[:, None]).astype(float)
        self.arrays = jax.device_put((self.weights.astype("f"), self.biases.ravel().astype("f")))
        self.cost = Cost("dense", 20 * size**2, size)
        changes = np.sqrt(8 * size * self.weights[possible].var() + 4 * self.biases.var())
        self.hot = changes / 3 or 1.0

    def schedule(self, cycles: int) -> list[Stage]:
        course = geometric(self.hot, self.hot / 40)
        return [*spread(course, cycles, self.cost), Stage(np.zeros(1), QUENCH_CYCLES)]

    def init(self, random: Random) -> Population:
        """The first chain starts at the best assignment by the biases alone."""
        states = random.permuted(np.tile(np.arange(len(self.table)), (self.count, 1)), axis=1)
        states[0] = linear_sum_assignment(self.biases, maximize=True)[1]
        return self.step(
            random, Population(states.astype(np.int32), states[:, 0]), Stage(np.zeros(2), 0)
        )

    def step(self, random: Random, population: Population, stage: Stage) -> Population:
        states: Any = population.states
        for temperature in stage.temperatures.astype("f"):
            seed = random.integers(0, 2**32, 2, np.uint32)
            states = _swapped(seed, *self.arrays, states, temperature, np.int32(stage.repeats))
        states = np.asarray(states)
        on = states + len(self.table) * np.arange(len(self.table))
        pairs = self.weights[on[:, :, None], on[:, None]].sum(axis=(1, 2)) / 2
        return Population(states, -pairs - self.biases.ravel()[on].sum(axis=1))

    def units(self, states: np.ndarray) -> np.ndarray:
        units = np.zeros((len(states), self.table.size), np.int8)
        np.put_along_axis(units, self.table[np.arange(len(self.table)), states], 1, axis=1)
        return units


@jax.jit
def _swapped(
    seed: Array, weights: Array, biases: Array, states: Array, temperature: Array, cycles: Array
) -> Array:
    """In a cycle, each row offers a Metropolis swap to another at random."""
    (chains, size), key = states.shape, jax.random.wrap_key_data(seed, impl="threefry2x32")
    rows = jnp.arange(size, dtype=jnp.int32)

    def gain(state: Array, pair: Array) -> Array:
        on = state + size * rows
        own = on[pair]
        others = jnp.where((rows[:, None] == pair).any(axis=1), 0, weights[own[:, None], on])
        return others.sum() + biases[own].sum() + weights[own[0], own[1]]

    def offer(state: Array, row: Array, partner: Array, noise: Array) -> Array:
        pair = jnp.stack([row, partner])
        new = jnp.where(rows == row, state[partner], jnp.where(rows == partner, state[row], state))
        return jnp.where(gain(new, pair) - gain(state, pair) > -temperature * noise, new, state)

    def cycle(number: Array, states: Array) -> Array:
        first, second = jax.random.uniform(jax.random.fold_in(key, number), (2, size, chains), "f")
        partners = (rows[:, None] + 1 + (first * (size - 1)).astype(jnp.int32)) % size
        offers, all_chains = (rows, partners, -jnp.log1p(-second)), jax.vmap(offer, (0, None, 0, 0))
        return lax.scan(lambda states, own: (all_chains(states, *own), None), states, offers)[0]

    return lax.fori_loop(np.int32(0), cycles, cycle, states)
