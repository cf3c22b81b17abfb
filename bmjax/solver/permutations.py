"""Annealing among permutations, for a QUBO whose penalties make rows and columns one-hot."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax.machine.edge_list import EdgeList
from bmjax.solver.chains import Population, Random
from bmjax.solver.strategies import QUENCH, Stage, anneal_stages, geometric_cooling

SWAP_COOLING = 40  # The factor by which T falls.
MAX_SWAP_CHAINS = 64  # This bounds the energies that the host adds up after each stage of swaps.


class Swaps:
    """Annealing among permutations by pairwise exchange, since any single flip meets a penalty.

    `table` holds the units by row and column. A state lists the column that each row has on.
    """

    name = "swaps within a permutation"

    def __init__(self, graph: EdgeList, table: np.ndarray, count: int) -> None:
        """The penalties are the same in every permutation, and are taken out exactly."""
        self.table, self.count, size = table, min(count, MAX_SWAP_CHAINS), len(table)
        rows, columns = np.divmod(np.arange(size**2), size)
        compatible = (rows[:, None] != rows) & (columns[:, None] != columns)
        weights, biases = graph.dense()[np.ix_(table.ravel(), table.ravel())], graph.biases[table]
        self.weights = (weights * compatible).astype(float)
        self.biases = (biases - biases.max(axis=1)[:, None]).astype(float)
        self.arrays = jax.device_put((self.weights.astype("f"), self.biases.ravel().astype("f")))
        # A swap flips 4 units, each with a bias and a weight to every other row. The anneal starts
        # at a third of this estimate of the change in energy.
        typical_change = np.sqrt(8 * size * self.weights[compatible].var() + 4 * self.biases.var())
        self.hot = typical_change / 3 or 1.0

    def schedule(self, cycles: int) -> list[Stage]:
        cooling = geometric_cooling(self.hot, self.hot / SWAP_COOLING)
        nanoseconds = 20 * self.table.size  # An estimate for a cycle, whose work goes as the units.
        return [*anneal_stages(cooling, cycles, nanoseconds), QUENCH]

    def init(self, random: Random) -> Population:
        """The first chain starts at the best assignment by the biases alone."""
        from scipy.optimize import linear_sum_assignment  # It is slow to import.

        states = random.permuted(np.tile(np.arange(len(self.table)), (self.count, 1)), axis=1)
        states[0] = linear_sum_assignment(self.biases, maximize=True)[1]
        population = Population(states.astype(np.int32), np.zeros(self.count))
        return self.step(random, population, Stage(np.zeros(2), 0))  # for their energies

    def step(self, random: Random, population: Population, stage: Stage) -> Population:
        states: Any = population.states
        for temperature in stage.temperatures.astype("f"):
            seed = random.integers(0, 2**32, 2, np.uint32)
            states = _run_swaps(seed, *self.arrays, states, temperature, np.int32(stage.repeats))
        states = np.asarray(states)
        active = states + len(self.table) * np.arange(len(self.table))
        pairs = self.weights[active[:, :, None], active[:, None]].sum(axis=(1, 2)) / 2
        return Population(states, -pairs - self.biases.ravel()[active].sum(axis=1))

    def decode(self, states: np.ndarray) -> np.ndarray:
        units = np.zeros((len(states), self.table.size), np.int8)
        np.put_along_axis(units, self.table[np.arange(len(self.table)), states], 1, axis=1)
        return units


@jax.jit
def _run_swaps(
    seed: Array, weights: Array, biases: Array, states: Array, temperature: Array, cycles: Array
) -> Array:
    """In a cycle, each row offers a Metropolis swap to another at random."""
    (chains, size), key = states.shape, jax.random.wrap_key_data(seed, impl="threefry2x32")
    rows = jnp.arange(size, dtype=jnp.int32)

    def gain(state: Array, pair: Array) -> Array:
        """Minus the terms of the energy that involve this pair of rows."""
        active = state + size * rows
        moved = active[pair]
        in_pair = (rows[:, None] == pair).any(axis=1)
        with_others = jnp.where(in_pair, 0, weights[moved[:, None], active])
        return with_others.sum() + biases[moved].sum() + weights[moved[0], moved[1]]

    def offer(state: Array, row: Array, partner: Array, noise: Array) -> Array:
        pair = jnp.stack([row, partner])
        new = jnp.where(rows == row, state[partner], jnp.where(rows == partner, state[row], state))
        return jnp.where(gain(new, pair) - gain(state, pair) > -temperature * noise, new, state)

    def cycle(number: Array, states: Array) -> Array:
        uniforms = jax.random.uniform(jax.random.fold_in(key, number), (2, size, chains), "f")
        partners = (rows[:, None] + 1 + (uniforms[0] * (size - 1)).astype(jnp.int32)) % size
        offers = rows, partners, -jnp.log1p(-uniforms[1])  # The noise is exponential.
        offer_all = jax.vmap(offer, (0, None, 0, 0))
        return lax.scan(lambda states, swap: (offer_all(states, *swap), None), states, offers)[0]

    return lax.fori_loop(np.int32(0), cycles, cycle, states)
