"""The ground state of a few dozen units, by trying every state in exact arithmetic.

A block of states is one matrix product in float64. Whole numbers that float64 would round are split
into digits that it does not, and their sums are compared from the leading digit on.
"""

import math
from collections.abc import Iterator

import numpy as np

from bmjax.machine.edge_list import EdgeList

MAX_UNITS = 35  # Their states take a few minutes.
DIGIT_BITS = 40  # Three times the sum of a digit for each of 630 terms is still under 2⁵³.
COLUMN_UNITS, BLOCK_ROWS = 12, 64  # A block of 2¹² × 64 states stays in the processor's cache.
BLOCKS_PER_STAGE = 64  # This bounds the wait for an interrupt to be noticed.


def work(graph: EdgeList) -> float:
    """How many energies `stages` computes at most, counting each digit apart."""
    size = len(graph.biases)
    return 2**size * _digit_count(graph) if size <= MAX_UNITS else math.inf


def ground_state(graph: EdgeList) -> np.ndarray:
    *_, (_, state) = stages(graph)
    return state


def stages(graph: EdgeList) -> Iterator[tuple[float, np.ndarray]]:
    """Yield the share of the states that have been tried, and the lowest of them so far.

    The states form a table. A column sets the first `split` units, and a row sets the others. A
    state's gain, -E, is its row's, plus its column's, plus the row's fields on the column's units.
    """
    size, terms = len(graph.biases), len(graph.biases) + len(graph.weights)
    split = min(COLUMN_UNITS, (size + 1) // 2)
    row_count, columns = 2 ** (size - split), _bits(np.arange(2**split), size)
    digits = [(digit.dense(), digit.biases) for digit in _digits(graph)]
    # For each digit, (split + 2, columns): the columns' units, their gains, and ones.
    column_factors = [
        np.vstack([columns.T[:split], _negative_energies(columns, *digit), np.ones(len(columns))])
        for digit in digits
    ]

    def block_gains(rows: np.ndarray, place: int) -> np.ndarray:
        """(rows, columns): one digit of minus the energy, with a row's and a column's units on."""
        fields = rows @ digits[place][0][:, :split]
        row_gains = _negative_energies(rows, *digits[place])
        return np.column_stack([fields, np.ones(len(rows)), row_gains]) @ column_factors[place]

    # Lower digits add less than 1 for each term, so only a block within this margin can win.
    margin, leading = terms if len(digits) > 1 else 0, -math.inf
    best, lowest = np.zeros(size, np.int8), 0
    for block, start in enumerate(range(0, row_count, BLOCK_ROWS), 1):
        rows = _bits(np.arange(start, min(start + BLOCK_ROWS, row_count)) << split, size)
        table = block_gains(rows, 0)
        if (top := table.max()) + margin > leading:
            leading = max(leading, top)
            for place in range(1, len(digits)):
                # A state further behind than this cannot catch up. The floor keeps the sums exact.
                shortfalls = np.maximum(table - table.max(), -2 * terms)
                table = shortfalls * 2**DIGIT_BITS + block_gains(rows, place)
            row, column = np.unravel_index(table.argmax(), table.shape)
            state = (rows[row] + columns[column]).astype(np.int8)
            if (energy := graph.energy(state)) < lowest:
                best, lowest = state, energy
        if block % BLOCKS_PER_STAGE == 0 and start + BLOCK_ROWS < row_count:
            yield (start + BLOCK_ROWS) / row_count, best
    yield 1.0, best


def _bits(codes: np.ndarray, size: int) -> np.ndarray:
    return ((codes[:, None] >> np.arange(size)) & 1).astype(float)


def _negative_energies(states: np.ndarray, weights: np.ndarray, biases: np.ndarray) -> np.ndarray:
    return np.sum(states * (biases + states @ weights / 2), axis=1)


def _bit_length(graph: EdgeList) -> int:
    return int(abs(np.append(graph.weights, graph.biases)).max()).bit_length()


def _digit_count(graph: EdgeList) -> int:
    """Only Python's integers, which NumPy holds as objects, may need more than one."""
    return max(1, math.ceil(_bit_length(graph) / DIGIT_BITS)) if graph.biases.dtype == object else 1


def _digits(graph: EdgeList) -> list[EdgeList]:
    """The graph's numbers split into float64 digits. The first leads, and alone has a sign."""
    if (count := _digit_count(graph)) == 1:
        return [graph.as_floats()]
    spare_bits = count * DIGIT_BITS - _bit_length(graph)  # Shifting by these fills the first digit.
    numbers = np.append(graph.weights, graph.biases) << spare_bits
    digits = []
    for _ in range(count - 1):
        digits.append(numbers % 2**DIGIT_BITS)
        numbers = numbers >> DIGIT_BITS
    return [
        EdgeList(graph.first, graph.second, *np.split(digit.astype(float), [len(graph.weights)]))
        for digit in [numbers, *digits[::-1]]
    ]
