"""Machines with Gaussian units, as mixtures of normal distributions in NumPy and float64."""

from dataclasses import dataclass
from itertools import product

import jax
import numpy as np
from scipy import special

from bmjax import architectures
from bmjax.architectures import Group

import oracle
from oracle import KEY

REAL = Group("x", 2, kind="gaussian", location=(100, -3), scale=(5, 0.01))
MIXED = [Group("d", 4, categories=(3, 1)), REAL]
ARCHITECTURES = {
    "restricted": lambda: architectures.restricted(KEY, REAL, 3),
    "mixed": lambda: architectures.completion(KEY, MIXED, 2),
    "collinear": lambda: architectures.semi_restricted(KEY, REAL, 2),
    "alone": lambda: architectures.completion(KEY, [REAL, Group("y", 1, kind="gaussian")], 0),
    "unlinked": lambda: architectures.custom(KEY, MIXED, []),
    "regression": lambda: architectures.input_output(KEY, REAL, Group("y", 2, kind="gaussian"), 2),
}


def example(name, seed=0):
    machine = oracle.randomise(ARCHITECTURES[name](), seed, 0.6)
    weights = {name: np.array(block) for name, block in machine.params.weights.items()}
    for precision_name in machine.layout.self_weights.values():
        weights[precision_name] = 2 + abs(weights[precision_name])
    if name == "collinear":  # a correlation of 0.999 given the hidden units
        weights["visible.precision"][:], weights["visible:visible"][0, 1] = 500, 499.5
    return machine.with_params(jax.device_put(machine.params._replace(weights=weights)))


def scales(layout):
    return [
        np.concatenate([getattr(g, name) or np.full(g.size, plain) for g in layout.groups])
        for name, plain in (("location", 0.0), ("scale", 1.0))
    ]


def as_matrix(machine, params):
    """The symmetric weights in standard units, with -λ on the diagonal, and the biases."""
    slices, size = machine.layout.slices, machine.layout.state_size
    upper, biases = np.zeros((size, size)), np.zeros(size)
    for name, block in params.weights.items():
        if name.endswith(".precision"):
            part = slices[name.partition(".")[0]]
            upper[part, part] -= np.diag(block) / 2
        else:
            first, second = name.split(":")
            upper[slices[first], slices[second]] += np.triu(block, 1) if first == second else block
    for name, bias in params.biases.items():
        biases[slices[name]] = bias
    return upper + upper.T, biases


@dataclass
class Mixture:
    """In the data's units: a mean for each state of the discrete units, and one covariance."""

    log_partition: float
    probs: np.ndarray
    centres: np.ndarray
    covariance: np.ndarray

    @property
    def mean(self):
        return self.probs @ self.centres

    @property
    def products(self):
        return self.centres.T * self.probs @ self.centres + self.covariance


def mixture(machine, known=None, temperature=1.0, params=None):
    layout, (location, scale) = machine.layout, scales(machine.layout)
    weights, biases = (
        array / temperature for array in as_matrix(machine, params or machine.params)
    )
    known = np.full(len(biases), np.nan) if known is None else oracle.padded(machine, known)
    known, real = (known - location) / scale, layout.is_real
    ends, free = np.cumsum(layout.widths)[:-1], real & np.isnan(known)
    units = [
        [np.nan_to_num(part)]
        if is_real[0]
        else [x for x in np.eye(max(2, len(part)), len(part)) if not (abs(part - x) > 0).any()]
        for part, is_real in zip(np.split(known, ends), np.split(real, ends), strict=True)
    ]
    states = np.array([np.concatenate(unit_values) for unit_values in product(*units)])
    inverse, covariance = np.linalg.inv(-weights[np.ix_(free, free)]), np.zeros_like(weights)
    states[:, free] = (states @ weights + biases)[:, free] @ inverse
    covariance[np.ix_(free, free)] = inverse
    log_weights = (states @ weights * states).sum(1) / 2 + states @ biases
    volume = np.linalg.slogdet(2 * np.pi * inverse)[1] / 2 + np.log(scale[free]).sum()
    return Mixture(
        special.logsumexp(log_weights) + volume,
        special.softmax(log_weights),
        location + scale * states,
        covariance * np.outer(scale, scale),
    )


def log_likelihoods(machine, rows, params=None):
    inputs = machine.layout.count("input")
    return np.array(
        [
            mixture(machine, row, params=params).log_partition
            - mixture(machine, row[:inputs], params=params).log_partition
            for row in rows
        ]
    )


def slope(machine, rows, direction):
    """The derivative of the mean log-likelihood along `direction`, by central differences."""

    def log_likelihood_at(step):
        params = jax.tree.map(
            lambda w, d: np.float64(w) + step * np.float64(d), machine.params, direction
        )
        return log_likelihoods(machine, rows, params).mean()

    return (log_likelihood_at(1e-6) - log_likelihood_at(-1e-6)) / 2e-6


def known(machine, clamped=False):
    """Known values for the inputs, and if `clamped` for the first other Gaussian unit."""
    layout, (location, scale) = machine.layout, scales(machine.layout)
    mask = np.arange(layout.state_size) < layout.count("input")
    mask[layout.slices[layout.continuous[0]].start] = clamped
    return np.where(mask, location + 0.7 * scale, np.nan)


def random_rows(machine, count=6, missing=0.0, seed=0):
    random, layout = np.random.default_rng(seed), machine.layout
    truth = mixture(machine, known(machine))
    rows = random.multivariate_normal(0 * truth.mean, truth.covariance, count)
    rows = np.where(layout.is_real, rows, 0) + random.choice(truth.centres, count, p=truth.probs)
    erased = np.repeat(random.random((count, len(layout.widths))) < missing, layout.widths, axis=1)
    erased[:, : layout.count("input")] = False
    return np.where(erased, np.nan, rows)[:, : layout.observed]


def assert_drawn_from(states, machine, known=None, temperature=1.0):
    """Means and products, in coordinates in which the exact covariance is the identity."""
    truth, states = mixture(machine, known, temperature), np.asarray(states, float)
    width, scale = states.shape[1], scales(machine.layout)[1][: states.shape[1]]
    deviations = (truth.centres - truth.mean)[:, :width]
    covariance = deviations.T * truth.probs @ deviations + truth.covariance[:width, :width]
    covariance /= np.outer(scale, scale)
    values, vectors = np.linalg.eigh(covariance)
    rotated, varying = (states - truth.mean[:width]) / scale @ vectors, values > 1e-9
    np.testing.assert_allclose(rotated[:, ~varying], 0, atol=1e-4)
    whitened = rotated[:, varying] / np.sqrt(values[varying])
    oracle.assert_mean(whitened, 0)
    oracle.assert_mean(whitened[:, :, None] * whitened[:, None], np.eye(varying.sum()))
