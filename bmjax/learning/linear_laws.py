"""The last step of learning Gaussian units that nearly obey a linear law, such as c = a + b.

Learning adds `MIN_VARIANCE` to every variance, since float32 cannot hold a precision matrix that
is much nearer to singular. In the direction of such a law, that floor is most of the variance. It
is taken out again here, in closed form and in float64, and the machine keeps the result for its
exact answers.
"""

import numpy as np

from bmjax.estimators.training_data import Data
from bmjax.learning.whitening import MIN_VARIANCE
from bmjax.machine import Machine
from bmjax.machine.units.gaussian import precision_matrix

# Along a direction with more variance than this, learning's floor costs under 0.001 nats.
MAX_LAW_VARIANCE = 30 * MIN_VARIANCE
# A law with less is exact but for rounding. Its likelihood has no maximum, so it keeps the floor.
MIN_LAW_VARIANCE = 1e-11


def tighten_linear_laws(machine: Machine, data: Data) -> dict[str, np.ndarray]:
    """Float64 arrays that give each law of `machine` the variance that it has in the rows."""
    originals: dict[str, np.ndarray] = {}
    for name in machine.layout.continuous:
        link = f"{name}:{name}"
        if link in machine.params.weights and link not in machine.masks:
            originals |= _tighten_group(machine, name, data)
    return originals


def _tighten_group(machine: Machine, name: str, data: Data) -> dict[str, np.ndarray]:
    """Add r · K r / 2 to the energy, where r holds the residuals of the laws.

    A law may involve the inputs. If the machine gives r the covariance V, and the rows give it S,
    then K = S⁻¹ - V⁻¹.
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
    is_law = (variances > MIN_LAW_VARIANCE) & (variances < MAX_LAW_VARIANCE)
    # A law is left alone if a penalty, frozen weights or too few steps kept it above the floor.
    excess = covariance.diagonal() - variances
    is_law &= (excess > 0) & (excess < 2 * MIN_VARIANCE + variances)
    if not is_law.any():
        return {}
    stiffness = np.diag(1 / variances[is_law]) - np.linalg.inv(covariance[np.ix_(is_law, is_law)])
    change = axes[:, is_law] @ stiffness @ axes[:, is_law].T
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
