"""Brute force in NumPy and float64, which shares no arithmetic with the library."""

from itertools import chain, product

import jax
import numpy as np
import pytest
from scipy import special, stats

import bmjax
from bmjax import architectures
from bmjax.architectures import Group
from bmjax.machine import restrict
from bmjax.machine.weight_blocks import without_terms

KEY = jax.random.key(0)
# A correct sampler fails one of a thousand such tests about once in a thousand seeds.
P_VALUE = 1e-6
SIGMAS = 5

ARCHITECTURES = {
    "completion": lambda: architectures.completion(KEY, 4, 2),
    "restricted": lambda: architectures.restricted(KEY, 4, 2),
    "input_output": lambda: architectures.input_output(KEY, 2, 2, 2),
    "no_hidden": lambda: architectures.completion(KEY, 6, 0),
    "semi_restricted": lambda: architectures.semi_restricted(KEY, 4, 2),
    "deep": lambda: architectures.deep(KEY, 2, [2, 2]),
    "masked": lambda: architectures.masked(
        KEY, np.add.outer(np.arange(6), np.arange(6)) % 3 > 0, 2
    ),
    "categorical": lambda: architectures.completion(KEY, Group("v", 6, categories=(3, 1, 2)), 1),
    "softmax": lambda: architectures.custom(
        KEY,
        [Group("v", 6, categories=(1, 5)), Group("h", 3, "hidden", categories=(3,))],
        [("v", "h")],
    ),
    "codes": lambda: architectures.semi_restricted(KEY, Group("v", 6, codes=(3, 1, 2)), 1),
    # A triangle, a pentagon, a unit of high degree, an isolated one, and a link among the hidden.
    "sparse": lambda: bmjax.from_edges(
        [[0, 1], [1, 2], [2, 0], [2, 4], [4, 5], [5, 6], [6, 0], [0, 5]],
        np.ones(8),
        np.zeros(7),
        hidden=2,
    ),
    # A triangle of Potts units, one of them hidden, and an isolated one.
    "sparse_potts": lambda: bmjax.from_edges(
        [[0, 1], [1, 3], [3, 0]], np.ones(3), np.zeros(4), hidden=1, categories=3
    ),
    # Terms of orders 1 to 5, with complements, a hidden unit and a unit that has only a bias.
    "terms": lambda: bmjax.from_terms(
        dict.fromkeys(
            [
                (0, 1),
                (2, 6),
                (~4,),
                (0, 1, 2),
                (1, ~2, 6),
                (0, 2, 4, 5),
                (0, ~1, 4, ~5, 6),
                (~0, 5),
            ],
            1,
        ),
        hidden=1,
    ),
    # Terms on a dense machine with a categorical unit, whose hidden group still sums out.
    "added_terms": lambda: bmjax.add_terms(
        architectures.semi_restricted(KEY, Group("v", 6, categories=(1, 3, 1, 1)), 1),
        dict.fromkeys([(0, 2, 4), (0, ~3, 5), (1, 4, 5), (0, 4, 5)], 1),
    ),
    "encoder": lambda: architectures.custom(
        KEY,
        [Group("a", 2), Group("b", 2), Group("code", 2, "hidden")],
        [("a", "a"), ("b", "b"), ("a", "code"), ("code", "b")],
    ),
}


def default_compiler(*values):
    """A case of a test that `make test` compiles as users' programs are."""
    return pytest.param(*values, marks=pytest.mark.default_compiler)


def randomise(machine, seed=0, scale=1.0):
    random = np.random.default_rng(seed)
    params = jax.tree.map(
        lambda leaf: (scale * random.normal(size=leaf.shape)).astype(np.float32), machine.params
    )
    return machine.with_params(jax.jit(restrict)(machine, params))


def example(name, seed=0, scale=1.0):
    return randomise(ARCHITECTURES[name](), seed, scale)


def spin_glass(units, seed=0):
    upper = np.triu(np.random.default_rng(seed).normal(size=(units, units)), 1) / np.sqrt(units)
    return bmjax.from_ising(upper + upper.T, np.zeros(units))


def random_rows(machine, count=5, seed=0, missing=0.0):
    random, layout = np.random.default_rng(seed), machine.layout
    rows = random.choice(states(machine), count)[:, : layout.observed]
    erased = np.repeat(random.random((count, len(layout.widths))) < missing, layout.widths, axis=1)
    erased = erased[:, : layout.observed]
    erased[:, : layout.count("input")] = False
    return np.where(erased, np.nan, rows)


def clamps(machine, clamped=False):
    """The inputs, and if `clamped` a visible unit and the last place too."""
    layout, known = machine.layout, np.full(machine.layout.state_size, np.nan)
    known[: layout.count("input")] = (1 + np.arange(layout.count("input"))) % 2
    if clamped:
        known[layout.count("input")], known[-1] = 1, 0
    return known


def padded(machine, row):
    return np.pad(
        np.asarray(row, float), (0, machine.layout.state_size - len(row)), constant_values=np.nan
    )


def dense(machine):
    return [np.asarray(array, np.float64) for array in bmjax.to_dense(without_terms(machine))]


def energies(machine, states):
    (weights, biases), states = dense(machine), np.asarray(states, np.float64)
    total = float(machine.offset) - ((states @ weights) * states).sum(-1) / 2 - states @ biases
    for members, weight in bmjax.to_terms(machine).items():
        total = total - weight * product_of(members, states)
    return total


def product_of(members, states):
    return np.prod([states[..., i] if i >= 0 else 1 - states[..., ~i] for i in members], axis=0)


def states(machine, known=None):
    known = np.full(machine.layout.state_size, np.nan) if known is None else known
    units = [
        [[0], [1]] if width == 1 else np.eye(width).tolist() for width in machine.layout.widths
    ]
    parts = np.split(known, np.cumsum(machine.layout.widths)[:-1])
    allowed = [
        [x for x in unit if not (abs(part - x) > 0).any()]
        for unit, part in zip(units, parts, strict=True)
    ]
    return np.array([list(chain(*unit_values)) for unit_values in product(*allowed)], float)


def log_partition(machine, temperature=1.0, known=None):
    return special.logsumexp(-energies(machine, states(machine, known)) / temperature)


def distribution(machine, temperature=1.0, known=None):
    all_states = states(machine, known)
    return all_states, special.softmax(-energies(machine, all_states) / temperature)


def cooccurrences(machine, temperature=1.0, known=None):
    all_states, probs = distribution(machine, temperature, known)
    return all_states.T @ (all_states * probs[:, None])


def log_likelihoods(machine, rows, temperature=1.0):
    inputs = machine.layout.count("input")
    return np.array(
        [
            log_partition(machine, temperature, padded(machine, row))
            - log_partition(machine, temperature, padded(machine, row[:inputs]))
            for row in rows
        ]
    )


def moment_errors(machine, rows, temperature=1.0, weights=None):
    """p⁺ - p⁻ as a matrix: links off the diagonal, biases on it, and 0 where there is neither."""
    inputs = machine.layout.count("input")
    differences = [
        statistics(machine, temperature, padded(machine, row))
        - statistics(machine, temperature, padded(machine, row[:inputs]))
        for row in rows
    ]
    exists = as_matrix(machine, jax.tree.map(np.ones_like, machine.params)) != 0
    return np.average(differences, axis=0, weights=weights) * exists


def statistics(machine, temperature, known):
    """The co-occurrences, and below them a row for each term, filled with its mean."""
    all_states, probs = distribution(machine, temperature, known)
    means = [probs @ product_of(members, all_states) for members in bmjax.to_terms(machine)]
    pairs = all_states.T @ (all_states * probs[:, None])
    return np.vstack([pairs, np.outer(means, np.ones(len(pairs)))])


def as_matrix(machine, params):
    weights, biases = dense(machine.with_params(params))
    of_terms = np.outer(params.weights.get("terms", []), np.ones(len(biases)))
    return np.vstack([weights + np.diag(biases), of_terms])


def p_value(samples, machine, temperature=1.0, known=None):
    """Pearson's test of independent `samples` against the exact distribution."""
    all_states, probs = distribution(machine, temperature, known)
    digits = np.random.default_rng(0).integers(0, 2**40, all_states.shape[1]).astype(float)
    counts = (np.asarray(samples) @ digits == (all_states @ digits)[:, None]).sum(axis=1)
    if counts.sum() != len(samples):
        return 0.0  # a state that breaks the clamps
    order = np.argsort(probs)
    expected, counts = probs[order] * len(samples), counts[order]
    rare = max(np.sum(expected < 10), np.searchsorted(np.cumsum(expected), 10) + 1)
    pooled = [np.append(array[rare:], array[:rare].sum()) for array in (counts, expected)]
    assert len(pooled[0]) > 1, "one state has all the probability, so the test could not fail"
    return stats.chisquare(*pooled).pvalue


def assert_mean(samples, expected):
    """The mean of independent `samples` is within `SIGMAS` standard errors of `expected`."""
    samples = np.asarray(samples, np.float64)
    error = samples.std(axis=0, ddof=1) / np.sqrt(len(samples))
    np.testing.assert_array_less(np.abs(samples.mean(axis=0) - expected), SIGMAS * error + 1e-5)
