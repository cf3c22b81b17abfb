"""The table's own sampler and objective, against enumeration of the machine that they stand for."""

import jax
import numpy as np
import pytest

from bmjax.imputation import places, sampling, training
from bmjax.imputation.features import Features, Unit

import oracle

UNITS = [Unit(3), Unit(2), Unit(4, ordered=4)]


def one_hot(machine, bins):
    """Rows of the machine's observed places, with NaN for an unknown unit."""
    parts = [
        np.where(own < 0, np.nan, own == np.arange(width) + (width == 1))
        for own, width in zip(np.array(bins).T[:, :, None], machine.layout.widths, strict=False)
    ]
    return np.hstack(parts)[:, : machine.layout.observed]


def observed_p_value(machine, sampled_from, row):
    random, units = np.random.default_rng(0), len(row)
    _, states = sampling.posterior(random, sampled_from, np.array([row]), 4000, 20)
    every, chances = oracle.distribution(
        machine, 1, oracle.padded(machine, one_hot(machine, [row])[0])
    )
    seen, inverse = np.unique(every[:, : machine.layout.observed], axis=0, return_inverse=True)
    counts = (one_hot(machine, states[0, :, :units])[:, None] == seen).all(axis=2).sum(axis=0)
    return oracle.stats.chisquare(counts, 4000 * np.bincount(inverse, chances)).pvalue


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("categorical", [-1, 1, -1]),
        ("softmax", [-1, -1]),
        ("completion", [-1, 0, -1, -1]),
        ("input_output", [1, 0, -1, -1]),
    ],
)
def test_draws_have_the_conditional_distribution(name, row):
    machine = oracle.example(name, scale=0.7)
    own = places.from_machine(machine)
    assert observed_p_value(machine, own, row) > oracle.P_VALUE
    broken = own._replace(biases=1.5 * own.biases, weights=0.5 * own.weights)
    assert observed_p_value(machine, broken, row) < oracle.P_VALUE


def test_chances_are_the_marginals():
    machine, rows = oracle.example("categorical"), [[-1, 1, -1], [-1, -1, -1], [2, 0, 1]]
    random = np.random.default_rng(0)
    chances, _ = sampling.posterior(
        random, places.from_machine(machine), np.array(rows * 300), 3, 20
    )
    for number, row in enumerate(one_hot(machine, rows[:2])):
        exact = np.diag(oracle.cooccurrences(machine, 1, oracle.padded(machine, row)))
        oracle.assert_mean(chances[number::3, [0, 1, 2, 5, 6]], exact[[0, 1, 2, 4, 5]])


@pytest.mark.parametrize("hidden", [0, 2])
def test_the_objective_is_the_saved_machine_s_pseudolikelihood(hidden):
    random = np.random.default_rng(0)
    bins = random.integers(0, [3, 2, 4], (6, 3))
    features = jax.device_put(Features.of(UNITS, bins))
    weights = training.start(random, features, training.Settings(hidden)).weights
    weights = jax.tree.map(lambda w: np.float32(random.normal(0, 0.5, w.shape)), weights)
    weights = weights._replace(pairs=(weights.pairs + weights.pairs.T) * features.linked)
    machine = places.to_machine(training.expanded(features, weights), inputs=0)
    targets = random.random(bins.shape) < 0.7
    whole = oracle.log_likelihoods(machine, one_hot(machine, bins))
    expected = sum(
        (oracle.log_likelihoods(machine, one_hot(machine, np.where(own, -1, bins))) - whole)
        @ targets[:, unit]
        for unit, own in enumerate(np.eye(3, dtype=bool))
    )
    states, targets = (places.padded(own, 6, len(features.grid.sizes)) for own in (bins, targets))
    found = training.surprise(features, jax.device_put(states), targets, weights)
    assert found == pytest.approx(expected / 6, rel=1e-4)
