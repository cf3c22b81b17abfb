"""Annealing among permutations, for a QUBO whose penalties make rows and columns one-hot.

Any single flip meets a penalty, but the penalties are the same in every permutation. So they are
taken out exactly, and the moves go from one permutation to another.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax.machine.edge_list import EdgeList
from bmjax.solver.chains import Population, Random
from bmjax.solver.strategies import QUENCH, Stage, anneal_stages, geometric_cooling

SWAP_COOLING, TOUR_COOLING = 40, 8  # The factors by which T falls.
MAX_CHAINS = 64  # This bounds the energies that the host adds up after each stage.
CYCLES_PER_DENSE_REVERSAL = 32  # Where most rows are linked, a reversal is dear and seldom helps.
MIN_TOUR_CITIES = 5  # With fewer, no position is sure to be an ordinary one.
NEAR_CITIES = 8  # Moving a stretch links a city to one of so many that are nearest to it.


class Permutations:
    """What the strategies share. `table` holds the units by position (row) and city (column)."""

    table: np.ndarray

    def _units(self, columns: np.ndarray) -> np.ndarray:
        """The problem's states, given the column that each row has on."""
        units = np.zeros((len(columns), self.table.size), np.int8)
        np.put_along_axis(units, self.table[np.arange(len(self.table)), columns], 1, axis=1)
        return units


def permutation_strategy(graph: EdgeList, table: np.ndarray, count: int) -> "Swaps | Tours":
    """The strategy that suits the costs. `table` holds the units in one-hot rows and columns."""
    table, size, count = _positions_in_order(graph, table), len(table), min(count, MAX_CHAINS)
    entries, costs = np.argsort(table.ravel()), _without_penalties(graph, table)
    weights = costs._replace(first=entries[costs.first], second=entries[costs.second]).dense()
    biases = graph.biases[table]
    biases = (biases - biases.max(axis=1)[:, None]).astype(float)
    weights = weights.reshape((size,) * 4)
    rounding = 1e-14 * float(abs(graph.biases).max()) * (graph.biases.dtype != object)
    distances = _tour_distances(weights, biases, rounding)
    if distances is None:
        return Swaps(table, weights, biases, count)
    return Tours(table, distances, biases, count)


def _without_penalties(graph: EdgeList, table: np.ndarray) -> EdgeList:
    """The graph in float64, without the edges inside a row or a column."""
    rows, columns = np.divmod(np.argsort(table.ravel()), len(table))
    first, second, weights, biases = graph
    is_cost = (rows[first] != rows[second]) & (columns[first] != columns[second])
    return EdgeList(first[is_cost], second[is_cost], weights[is_cost], biases).as_floats()


def _positions_in_order(graph: EdgeList, table: np.ndarray) -> np.ndarray:
    """The table, turned so that the fewest rows are linked, and with linked rows side by side."""
    costs, size = _without_penalties(graph, table), len(table)
    links = np.zeros((2, size, size), bool)  # Between rows, and between columns.
    for axis, lines in enumerate(np.divmod(np.argsort(table.ravel()), size)):
        links[axis, lines[costs.first], lines[costs.second]] = True
    links |= links.transpose(0, 2, 1)
    axis = links.sum(axis=(1, 2)).argmin()
    order = [links[axis].sum(axis=1).argmin()]  # If the rows lie on a line, this is one end.
    while len(order) < size:
        unvisited = np.setdiff1d(np.arange(size), order)
        order.append(unvisited[links[axis, order[-1], unvisited].argmax()])
    return (table.T if axis else table)[order]


def _tour_distances(weights: np.ndarray, biases: np.ndarray, rounding: float) -> np.ndarray | None:
    """The distance from each city to each other, or None if the costs are not those of a tour.

    If the last position has no link to the first, the tour passes through one more city between
    them. That is the city that was fixed, and its distances are in the biases of those positions.
    """
    if (size := len(biases)) < MIN_TOUR_CITIES:
        return None
    legs = -weights[np.arange(size), :, (np.arange(size) + 1) % size]
    is_closed, tolerance = legs[-1].any(), rounding + 1e-9 * abs(legs).max()
    legs = legs if is_closed else legs[:-1]
    has_other_links = np.count_nonzero(weights) > 2 * np.count_nonzero(legs)
    if has_other_links or not legs.any() or abs(legs - legs[0]).max() > tolerance:
        return None
    # What a city or a position adds to all of its biases is the same in every tour.
    biases = biases - biases[:, :1]
    biases = biases - np.median(biases, axis=0)
    is_special = abs(biases).max(axis=1) > tolerance
    if is_closed:  # One position may favour a city, since a closed tour can start anywhere.
        return legs[0] if is_special.sum() <= 1 else None
    if is_special[1:-1].any():
        return None
    distances = np.pad(legs[0], (0, 1))
    distances[-1, :-1], distances[:-1, -1] = (
        biases[0].max() - biases[0],
        biases[-1].max() - biases[-1],
    )
    return distances


class Tours(Permutations):
    """Annealing of a closed tour, which a state lists from any of its cities.

    A move reverses a stretch (Croes, 1958), or puts it elsewhere (Or, 1976). The second keeps the
    direction of travel, which matters if the distances are asymmetric.
    """

    name = "reversals and shifts within a tour"

    def __init__(
        self, table: np.ndarray, distances: np.ndarray, biases: np.ndarray, count: int
    ) -> None:
        self.table, self.distances, self.biases, self.count = table, distances, biases, count
        to_others = np.where(np.eye(len(distances)), np.inf, distances)
        nearest = np.argsort(to_others, axis=1)[:, : min(NEAR_CITIES, len(distances) - 1)]
        self.arrays = jax.device_put((distances.astype("f"), nearest.astype(np.int32)))
        # The anneal starts above the usual cost of going to one near city in place of another.
        spreads = np.take_along_axis(distances, nearest, axis=1).std(axis=1)
        self.hot = 1.5 * spreads.mean() or distances.std()

    def schedule(self, cycles: int) -> list[Stage]:
        cooling = geometric_cooling(self.hot, self.hot / TOUR_COOLING)
        return [*anneal_stages(cooling, cycles, 20 * self.table.size), QUENCH]

    def init(self, random: Random) -> Population:
        cities = np.arange(len(self.distances), dtype=np.int32)
        return self._measure(random.permuted(np.tile(cities, (self.count, 1)), axis=1))

    def step(self, random: Random, population: Population, stage: Stage) -> Population:
        return self._measure(_run_stage(_run_tours, self.arrays, random, population.states, stage))

    def _measure(self, tours: np.ndarray) -> Population:
        return Population(tours, self.distances[tours, np.roll(tours, -1, axis=1)].sum(axis=1))

    def decode(self, states: np.ndarray) -> np.ndarray:
        """Each tour starts after the fixed city, or else where the biases favour."""
        size, cities = len(self.table), np.arange(len(self.distances))
        rotations = states[:, (cities[:, None] + cities) % len(cities)]
        if len(cities) > size:
            scores = rotations[:, :, -1] == size
        else:
            scores = self.biases[cities, rotations].sum(axis=2)
        return self._units(rotations[np.arange(len(states)), scores.argmax(axis=1), :size])


class Swaps(Permutations):
    """Annealing with any costs, by swaps of two rows' columns and reversals of a stretch of rows.

    A state lists the column that each row has on.
    """

    name = "swaps within a permutation"

    def __init__(
        self, table: np.ndarray, weights: np.ndarray, biases: np.ndarray, count: int
    ) -> None:
        """`weights` is (row, column, row, column), and `biases` is (row, column)."""
        self.table, self.biases, self.count, size = table, biases, count, len(table)
        self.weights = weights.reshape(size**2, size**2)
        linked_rows = np.argwhere(np.triu(weights.any(axis=(1, 3)))).T.astype(np.int32)
        arrays = self.weights.astype("f"), biases.ravel().astype("f"), linked_rows
        self.arrays = jax.device_put(arrays)
        # A swap flips 4 units, each with a bias and a weight to every other row. The anneal starts
        # at a third of this estimate of the change in energy.
        mean, mean_square = (
            np.array([weights.sum(), np.vdot(weights, weights)]) / (size**2 - size) ** 2
        )
        self.hot = np.sqrt(8 * size * max(mean_square - mean**2, 0) + 4 * biases.var()) / 3 or 1.0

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
        states = _run_stage(_run_swaps, self.arrays, random, population.states, stage)
        active = states + len(self.table) * np.arange(len(self.table))
        pairs = self.weights[active[:, :, None], active[:, None]].sum(axis=(1, 2)) / 2
        return Population(states, -pairs - self.biases.ravel()[active].sum(axis=1))

    def decode(self, states: np.ndarray) -> np.ndarray:
        return self._units(states)


def _run_stage(run: Any, arrays: Any, random: Random, states: Any, stage: Stage) -> np.ndarray:
    """One temperature at a time, so that one compiled program serves every schedule."""
    for temperature in stage.temperatures.astype("f"):
        seed = random.integers(0, 2**32, 2, np.uint32)
        states = run(seed, *arrays, states, temperature, np.int32(stage.repeats))
    return np.asarray(states)


@jax.jit
def _run_tours(
    seed: Array, distances: Array, nearest: Array, tours: Array, temperature: Array, cycles: Array
) -> Array:
    """A cycle makes one move for each city. A move cuts the leg after a tour's first city.

    It then chooses by the heat bath among all reversals of a stretch that starts there, and all
    new places for one such stretch. That one ends just before a city that is near the first.
    """
    (chains, size), key = tours.shape, jax.random.wrap_key_data(seed, impl="threefry2x32")
    stops = jnp.arange(size, dtype=jnp.int32)

    def move(tour: Array, rank: Array, rotation: Array, noise: Array) -> Array:
        following = jnp.roll(tour, -1)
        legs = distances[tour, following]
        # The stretch from stop 1 to each stop is reversed. At stop 1 that changes nothing.
        turning = jnp.where(stops > 0, distances[following, tour] - legs, 0)
        reversals = distances[tour[0], tour] + distances[tour[1], following] - legs - legs[0]
        reversals += jnp.cumsum(turning) - turning
        # The stretch from stop 1 to stop `last` goes after each later stop.
        last = jnp.argmax(following == nearest[tour[0], rank]).astype(jnp.int32)
        shifts = distances[tour, tour[1]] + distances[tour[last], following] - legs
        shifts += distances[tour[0], following[last]] - legs[0] - legs[last]
        is_allowed = jnp.stack([stops > 0, (stops > last) & (last > 0)])
        changes = jnp.where(is_allowed, jnp.stack([reversals, shifts]), jnp.inf)
        is_shift, end = jnp.divmod(jnp.argmin(changes - noise).astype(jnp.int32), size)
        new_stops = (stops + rotation) % size  # The next move starts from another city.
        shifted = jnp.where(new_stops + last <= end, new_stops + last, new_stops + last - end)
        sources = jnp.where(is_shift, shifted, end + 1 - new_stops)
        return tour[jnp.where((new_stops > 0) & (new_stops <= end), sources, new_stops)]

    def cycle(number: Array, tours: Array) -> Array:
        uniforms = jax.random.uniform(
            jax.random.fold_in(key, number), (4, size, chains), "f", 1e-30
        )
        ranks = (uniforms[0] ** 2 * nearest.shape[1]).astype(jnp.int32)
        rotations = (uniforms[1] * size).astype(jnp.int32)
        # Gumbel noise costs more than a move, so a cycle's moves share it.
        noise = -temperature * jnp.log(-jnp.log(uniforms[2:].transpose(2, 0, 1)))

        def move_all(tours: Array, choices: tuple[Array, Array]) -> tuple[Array, None]:
            return jax.vmap(move)(tours, *choices, noise), None

        return lax.scan(move_all, tours, (ranks, rotations))[0]

    return lax.fori_loop(np.int32(0), cycles, cycle, tours)


@jax.jit
def _run_swaps(
    seed: Array,
    weights: Array,
    biases: Array,
    linked_rows: Array,
    states: Array,
    temperature: Array,
    cycles: Array,
) -> Array:
    """In a cycle, each row offers a Metropolis swap to another at random. Then come reversals.

    A reversal adds up every linked pair of rows, so there are fewer where more rows are linked.
    """
    (chains, size), key = states.shape, jax.random.wrap_key_data(seed, impl="threefry2x32")
    rows, reversals = jnp.arange(size, dtype=jnp.int32), size**2 // (size + linked_rows.shape[1])

    def gain(state: Array, pair: Array) -> Array:
        """Minus the terms of the energy that involve this pair of rows."""
        active = state + size * rows
        moved = active[pair]
        in_pair = (rows[:, None] == pair).any(axis=1)
        with_others = jnp.where(in_pair, 0, weights[moved[:, None], active])
        return with_others.sum() + biases[moved].sum() + weights[moved[0], moved[1]]

    def swap(state: Array, row: Array, partner: Array, noise: Array) -> Array:
        pair = jnp.stack([row, partner])
        new = jnp.where(rows == row, state[partner], jnp.where(rows == partner, state[row], state))
        return jnp.where(gain(new, pair) - gain(state, pair) > -temperature * noise, new, state)

    def terms(state: Array) -> Array:
        active = state + size * rows
        return jnp.append(weights[active[linked_rows[0]], active[linked_rows[1]]], biases[active])

    def reverse(state: Array, row: Array, partner: Array, noise: Array) -> Array:
        is_between = (rows - row) * (rows - partner) <= 0
        new = state[jnp.where(is_between, row + partner - rows, rows)]
        return jnp.where((terms(new) - terms(state)).sum() > -temperature * noise, new, state)

    def offer(move: Any, states: Array, starts: Array, uniforms: Array) -> Array:
        partners = (starts[:, None] + 1 + (uniforms[0] * (size - 1)).astype(jnp.int32)) % size
        offers = starts, partners, -jnp.log1p(-uniforms[1])  # The noise is exponential.
        move_all = jax.vmap(move, (0, None, 0, 0))
        return lax.scan(lambda states, offer: (move_all(states, *offer), None), states, offers)[0]

    def cycle(number: Array, states: Array) -> Array:
        shape = 2, size + reversals, chains
        uniforms = jax.random.uniform(jax.random.fold_in(key, number), shape, "f")
        states = offer(swap, states, rows, uniforms[:, :size])
        starts = (rows[:reversals] + (uniforms[0, 0, 0] * size).astype(jnp.int32)) % size
        reverse_all = partial(offer, reverse, starts=starts, uniforms=uniforms[:, size:])
        is_due = (reversals > 1) | (number % CYCLES_PER_DENSE_REVERSAL == 0)
        return lax.cond(is_due, reverse_all, lambda states: states, states)

    return lax.fori_loop(np.int32(0), cycles, cycle, states)
