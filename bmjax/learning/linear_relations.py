"""The last step of learning Gaussian units that nearly obey a linear relation, such as c = a + b.

Learning adds `MIN_VARIANCE` to every variance, since float32 cannot hold a precision matrix that
is much nearer to singular. Across such a relation, that floor is most of the variance. It is taken
out again here, in closed form and in float64, and the machine keeps the result for exact answers.
"""

import numpy as np

from bmjax.estimators.training_data import Data
from bmjax.learning.whitening import MIN_VARIANCE
from bmjax.machine import Machine
from bmjax.machine.units.gaussian import precision_matrix

# Along a direction with more variance than this, learning's floor costs under 0.001 nats.
MAX_RELATION_VARIANCE = 30 * MIN_VARIANCE
# With less, a relation is exact but for rounding. It has no best fit, so it keeps the floor.
MIN_RELATION_VARIANCE = 1e-11


def tighten_relations(machine: Machine, data: Data) -> dict[str, np.ndarray]:
    """Float64 arrays that give each linear relation the variance that it has in the rows."""
    originals: dict[str, np.ndarray] = {}
    for name in machine.layout.continuous:
        link = f"{name}:{name}"
        if link in machine.params.weights and link not in machine.masks:
            originals |= _tighten_group(machine, name, data)
    return originals


def _tighten_group(machine: Machine, name: str, data: Data) -> dict[str, np.ndarray]:
    """Add r · K r / 2 to the energy, where r holds the residuals of the relations.

    A relation may involve the inputs. If the machine gives r the covariance V, and the rows give it
    S, then K = S⁻¹ - V⁻¹.
    """
    layout, arrays = machine.layout, machine.named_arrays()
    all_inputs = set(layout.names("input"))
    links = [link for link in layout.links if name in link and set(link) & all_inputs]
    links = [link for link in links if link.name not in machine.masks]
    inputs = [link.second if link.first == name else link.first for link in links]
    rows = data.rows.map(np.asarray)
    is_whole = rows.mask[:, layout.slices[name]].all(axis=1)
    rows, weights = rows[is_whole], np.asarray(data.row_weights, float)[is_whole]
    if not weights.any():
        return {}
    root_weights = np.sqrt(weights / weights.sum())[:, None]
    values = root_weights * rows.values[:, layout.slices[name]]
    regressors = np.hstack(
        [root_weights, *(root_weights * rows.values[:, layout.slices[n]] for n in inputs)]
    )
    coefficients = np.linalg.lstsq(regressors, values)[0]
    residuals = values - regressors @ coefficients
    variances, axes = np.linalg.eigh(residuals.T @ residuals)

    matrix = precision_matrix(arrays, name)
    covariance = axes.T @ np.linalg.solve(matrix, axes)
    is_tight = (variances > MIN_RELATION_VARIANCE) & (variances < MAX_RELATION_VARIANCE)
    # One is left alone if a penalty, frozen weights or too few steps kept it above the floor.
    excess = covariance.diagonal() - variances
    is_tight &= (excess > 0) & (excess < 2 * MIN_VARIANCE + variances)
    if not is_tight.any():
        return {}
    stiffness = np.diag(1 / variances[is_tight]) - np.linalg.inv(covariance[is_tight][:, is_tight])
    change = axes[:, is_tight] @ stiffness @ axes[:, is_tight].T
    fields, matrix = coefficients @ change, matrix + change
    originals = {
        f"weights/{layout.self_weights[name]}": matrix.diagonal().copy(),
        f"weights/{name}:{name}": -np.triu(matrix, 1),
        f"biases/{name}": np.asarray(arrays[f"biases/{name}"]) + fields[0],
    }
    blocks = np.split(fields[1:], np.cumsum([layout.sizes[n] for n in inputs], dtype=int))
    for link, block in zip(links, blocks, strict=False):
        key = f"weights/{link.name}"
        originals[key] = np.asarray(arrays[key]) + (block.T if link.first == name else block)
    return originals
