"""A machine's energy as a list of edges on the host: in float64, or in Python's integers."""

from typing import Any, NamedTuple

import numpy as np

from bmjax.machine import Machine, precision

# Float64 is exact up to 2⁵³, which leaves room for the factor of 4 between spins and bits.
MAX_EXACT_FLOAT64_SUM = 2**51


class EdgeList(NamedTuple):
    """Edge k joins the units `first[k]` and `second[k]`, numbered as in a flat state."""

    first: np.ndarray
    second: np.ndarray
    weights: np.ndarray
    biases: np.ndarray

    @classmethod
    def of(
        cls, machine: Machine, keep_zeros: bool = False, ignore_terms: bool = False
    ) -> "EdgeList":
        """The nonzero links or all, with any float64 originals. In NumPy, so nothing compiles."""
        if not ignore_terms:
            machine.layout.require_pairs("a list of edges")
        layout, arrays = machine.layout, machine.named_arrays() | precision.valid_originals(machine)
        parts = [(*np.zeros((2, 0), np.int32), np.zeros(0))]  # There may be no links.
        biases = np.zeros(layout.state_size)
        for link in layout.links:
            weights = np.asarray(arrays[f"weights/{link.name}"])
            exists = ((weights != 0) | keep_zeros) & np.asarray(
                machine.masks.get(link.name, True), bool
            )
            if edges := machine.edges.get(link.name):
                first, second = (np.asarray(ends)[exists] for ends in edges[:2])
            else:
                unit = layout.group(link.first).unit_table.unit
                exists &= unit[:, None] < unit if link.internal else True
                first, second = (ends.astype(np.int32) for ends in np.nonzero(exists))
            starts = [layout.slices[name].start for name in link]
            parts.append((first + starts[0], second + starts[1], weights[exists]))
        for name in machine.params.biases:
            biases[layout.slices[name]] = arrays[f"biases/{name}"]
        return cls(*map(np.concatenate, zip(*parts, strict=True)), biases)  # type: ignore[call-arg]

    def exact(self) -> "EdgeList":
        """In Python's integers, if the numbers are whole and float64 would round their sums."""
        numbers = np.concatenate([self.weights, self.biases])
        if abs(numbers).sum() < MAX_EXACT_FLOAT64_SUM:
            return self.as_floats()
        if numbers.dtype == object or (numbers % 1).any():
            return self
        weights, biases = (np.array(list(map(int, array)), object) for array in self[2:])
        return self._replace(weights=weights, biases=biases)

    def as_floats(self) -> "EdgeList":
        return self._replace(weights=self.weights.astype(float), biases=self.biases.astype(float))

    def energy(self, state: np.ndarray) -> Any:
        """The energy of one state, without the machine's offset."""
        on = state.astype(bool)
        return -(self.weights[on[self.first] & on[self.second]].sum() + self.biases[on].sum())

    def totals(self, at_first: np.ndarray, at_second: np.ndarray) -> np.ndarray:
        """For each unit, the sum over its edges of the value at its end of the edge."""
        size = len(self.biases)
        return sum_by_index(self.first, at_first, size) + sum_by_index(self.second, at_second, size)

    def local_fields(self, state: np.ndarray) -> np.ndarray:
        """Each unit's local field in `state`."""
        terms = self.weights * state[self.second], self.weights * state[self.first]
        return self.biases + self.totals(*terms)

    def dense(self) -> np.ndarray:
        """The symmetric matrix of weights."""
        matrix = np.zeros((len(self.biases),) * 2, self.weights.dtype)
        matrix[self.first, self.second] = matrix[self.second, self.first] = self.weights
        return matrix


def sum_by_index(indices: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """The sum of the `values` at each index. Python's integers stay exact."""
    if values.dtype != object:
        return np.bincount(indices, values, size).astype(float, copy=False)
    np.add.at(totals := np.zeros(size, object), indices, values)
    return totals


def merge_edges(
    first: np.ndarray, second: np.ndarray, weights: np.ndarray, biases: np.ndarray
) -> EdgeList:
    """An edge list in which repeated edges are added up, and self-loops have become biases."""
    is_loop, size = first == second, len(biases)
    codes = np.minimum(first, second).astype(np.int64) * size + np.maximum(first, second)
    codes, inverse = np.unique(codes[~is_loop], return_inverse=True)
    totals = sum_by_index(inverse, weights[~is_loop], len(codes))
    low, high = (ends.astype(np.int32) for ends in np.divmod(codes[totals != 0], max(size, 1)))
    biases = biases + sum_by_index(first[is_loop], weights[is_loop], size)
    return EdgeList(low, high, totals[totals != 0], biases)


def from_spins(spins: EdgeList) -> tuple[EdgeList, Any]:
    """The weights, biases and constant of an Ising model with these couplings and fields."""
    first, second, couplings, fields = spins = spins.exact()
    biases = 2 * fields - 2 * spins.totals(couplings, couplings)
    return EdgeList(first, second, 4 * couplings, biases), fields.sum() - couplings.sum()
