"""Terms beyond pairs and linear constraints on the host, as machine/terms.py defines them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from bmjax.machine.edge_list import EdgeList, sum_by_index

MAX_MEMBERS = 20_000_000  # A chain keeps a count for each term, so 32 take up to 1 GB.
TOLERANCE = 1e-12  # An excess under this share of a constraint's numbers is rounding.


class TermList(NamedTuple):
    """Term k adds -weights[k] × max(0, matrix[k] · s - thresholds[k]) to the energy."""

    matrix: csr_array
    thresholds: np.ndarray
    weights: np.ndarray

    def values(self, states: np.ndarray) -> np.ndarray:
        """For one state or for (chains, units), if the factors and thresholds are whole."""
        return np.maximum((self.matrix @ states.T).T - self.thresholds, 0).astype(int)

    def max_values(self) -> np.ndarray:
        return np.maximum(self.matrix.maximum(0).sum(axis=1) - self.thresholds, 0).astype(int)

    def energy(self, state: np.ndarray) -> Any:
        values = self.values(state)
        return -(self.weights[values > 0] @ values[values > 0])

    def local_fields(self, state: np.ndarray) -> np.ndarray:
        members = self.matrix.tocoo()
        counts = (self.matrix @ state - self.thresholds)[members.row]
        counts -= members.data * state[members.col]
        rises = np.maximum(counts + members.data, 0) - np.maximum(counts, 0)
        return sum_by_index(members.col, self.weights[members.row] * rises, len(state))


@dataclass(frozen=True)
class Constraints:
    """A state is feasible if matrix @ state <= bounds. An equality is two rows."""

    matrix: csr_array
    bounds: np.ndarray

    def excesses(self, states: np.ndarray) -> np.ndarray:
        """By how much `states` (chains, units) break each constraint, in its mean factors."""
        excesses = self.matrix @ states.T.astype(float, order="C")
        excesses -= self.bounds[:, None]  # In place, since a formula has very many constraints.
        excesses *= excesses > self.roundings[:, None]
        excesses /= self.mean_factors[:, None]
        return excesses

    @cached_property
    def mean_factors(self) -> np.ndarray:
        counts = np.diff(self.matrix.indptr)
        return np.where(counts, abs(self.matrix).sum(axis=1), 1) / counts.clip(1)

    @cached_property
    def roundings(self) -> np.ndarray:
        """A constraint whose factors and bound are whole is exact."""
        sizes, fractions = abs(self.matrix).sum(axis=1) + abs(self.bounds), self.matrix.copy()
        fractions.data %= 1
        return TOLERANCE * sizes * (fractions.sum(axis=1) + self.bounds % 1 > 0)


def product_matrix(
    numbers: np.ndarray, members: np.ndarray, count: int, size: int
) -> tuple[csr_array, np.ndarray]:
    """The factors and thresholds of `count` products. A member is a unit i, or ~i for 1 - s_i.

    A repeated member counts once. A product with a unit and its complement can never be 1.
    """
    if len(members) > MAX_MEMBERS:
        raise ValueError(f"the terms name {len(members):,} variables; the limit is {MAX_MEMBERS:,}")
    numbers, members = np.divmod(np.unique(numbers * np.int64(2 * size) + members + size), 2 * size)
    is_plain, units = members >= size, np.maximum(members - size, size - 1 - members)
    matrix = csr_array((np.where(is_plain, 1.0, -1.0), (numbers, units)), (count, size))
    thresholds = np.bincount(numbers, is_plain, count) - 1
    matrix.eliminate_zeros()
    return matrix, thresholds


def split_by_order(terms: TermList) -> tuple[EdgeList, TermList | None, Any]:
    """Products of up to two units as edges and biases, any others, and the constant energy."""
    matrix, thresholds, weights = terms
    orders = np.diff(matrix.indptr)
    is_live = (terms.max_values() > 0) & (weights != 0)
    singles, pairs, others = (is_live & test for test in (orders == 1, orders == 2, orders > 2))

    def members(rows: np.ndarray, place: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The units at one place of these products, and c and f in their values c + f s."""
        places = matrix.indptr[:-1][rows] + place
        signs = matrix.data[places].astype(int)
        return matrix.indices[places], (1 - signs) // 2, signs

    alone, alone_constant, alone_sign = members(singles, 0)
    (first, first_constant, first_sign), (second, second_constant, second_sign) = (
        members(pairs, place) for place in (0, 1)
    )
    of_pairs, of_singles = weights[pairs], weights[singles]
    linear = [
        of_singles * alone_sign,
        of_pairs * first_sign * second_constant,
        of_pairs * second_sign * first_constant,
    ]
    biases = sum_by_index(np.r_[alone, first, second], np.concatenate(linear), matrix.shape[1])
    constant = weights[is_live & (orders == 0)].sum() + of_singles @ alone_constant
    constant += of_pairs @ (first_constant * second_constant)
    graph = EdgeList(first, second, of_pairs * first_sign * second_sign, biases)
    rest = TermList(matrix[others], thresholds[others], weights[others]) if others.any() else None
    return graph, rest, -constant
