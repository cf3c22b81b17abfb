"""The singular values of the weights.

As a restricted machine learns, they leave the bulk of its random start one after another, each for
one more principal component of the data (Decelle, Fissore and Furtlehner, 2017).
"""

import numpy as np
from scipy import sparse

from bmjax import checks
from bmjax.inference.principal_axes import leading_svd
from bmjax.machine import Machine, blocks
from bmjax.machine.sparse import Matrix, Sparse


def singular_values(machine: Machine, count: int = 10, *, block: str | None = None) -> np.ndarray:
    """The `count` largest singular values of the pairs' weights, or all if there are fewer.

    The matrix has a row for each input or visible unit, and a column for each unit that is linked
    to one. For a restricted machine that is W, and for a pairwise one the symmetric matrix of
    couplings. `block` names another matrix, by its key in `machine.params.weights`. Weights are
    those of 0/1 units, and of standardised Gaussian ones.

    >>> print(bmjax.analysis.singular_values(machine))
    [2. 2.]
    """
    checks.require_concrete(machine=machine)
    layout, count = machine.layout, checks.count(count, "count")
    matrices = {}
    for link, weights in blocks(machine):
        matrix = _on_host(weights)
        if link.internal:
            matrices[link.first, link.first] = matrix + matrix.T
        else:
            matrices[link.first, link.second], matrices[link.second, link.first] = matrix, matrix.T
    if block is None:
        observed = layout.names("input", "visible")
        matrices = {pair: matrix for pair, matrix in matrices.items() if pair[0] in observed}
    elif links := [link for link in layout.links if link.name == block]:
        matrices = {links[0]: matrices[links[0]]}
    else:
        names = ", ".join(link.name for link in layout.links)
        raise ValueError(f"the machine has no block {block!r}; its blocks are: {names}")
    if len(matrices) < 2:
        return leading_svd(next(iter(matrices.values())), count)[0] if matrices else np.zeros(0)
    row_groups, column_groups = map(dict.fromkeys, zip(*matrices, strict=True))
    parts = {pair: sparse.coo_array(matrix) for pair, matrix in matrices.items()}
    grid = [[parts.get((row, column)) for column in column_groups] for row in row_groups]
    return leading_svd(sparse.block_array(grid, format="csr"), count)[0]


def _on_host(weights: Matrix) -> np.ndarray | sparse.csr_array:
    if isinstance(weights, Sparse):
        values, rows, columns = map(np.asarray, weights[:3])
        return sparse.csr_array((values, (rows, columns)), weights.shape)
    return np.asarray(weights)
