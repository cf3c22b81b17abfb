import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax import jit
from scipy import optimize, special

import bmjax
from bmjax.machine import ranges

import oracle
from oracle import KEY

clip = jit(ranges.clip)
BOUNDS = st.tuples(st.floats(-1, 0), st.floats(0, 1))


@given(st.integers(0, 1000), BOUNDS, BOUNDS)
def test_couplings_and_fields_are_clipped_each_for_itself(seed, couplings, fields):
    machine = oracle.example("sparse", seed, scale=2)
    before, after = map(bmjax.to_ising, (machine, clip(machine, ranges.Ranges(couplings, fields))))
    np.testing.assert_allclose(after.couplings, np.clip(before.couplings, *couplings), atol=2e-5)
    np.testing.assert_allclose(after.fields, np.clip(before.fields, *fields), atol=2e-5)


def test_learning_finds_the_best_machine_within_the_ranges():
    teacher = oracle.randomise(bmjax.architectures.completion(KEY, 4, 0), scale=2)
    rows, probs = oracle.distribution(teacher)
    spins, (first, second) = 2 * rows - 1, np.triu_indices(4, 1)
    terms = np.hstack([spins[:, first] * spins[:, second], spins])
    bounds = [(-0.1, 0.25)] * 6 + [(-0.9, 0.5)] * 4
    best = optimize.minimize(
        lambda x: special.logsumexp(terms @ x) - probs @ terms @ x, np.zeros(10), bounds=bounds
    ).x
    is_at_bound = (best[:, None] == bounds).any(axis=1)
    assert 0 < is_at_bound[:6].sum() < 6
    assert 0 < is_at_bound[6:].sum() < 4
    options = {"estimator": bmjax.estimators.exact(temperature=2), "weight_decay": 0}
    options |= {"coupling_range": bounds[0], "field_range": bounds[-1]}
    ising = bmjax.to_ising(
        bmjax.fit(KEY, teacher, rows, weights=probs, steps=3000, **options).machine
    )
    learned = np.append(ising.couplings[first, second], ising.fields)
    np.testing.assert_allclose(learned, best, atol=2e-3)
    assert (np.clip(learned.astype(float), *np.transpose(bounds)) == learned).all()


def test_terms_beyond_pairs_have_no_ranges():
    with pytest.raises(ValueError, match="pairs alone"):
        bmjax.fit(KEY, bmjax.from_terms({(0, 1, 2): 1.0}), np.eye(3), field_range=(-1, 1))


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("no_hidden", {"coupling_range": 1}, "coupling_range must be"),
        ("no_hidden", {"field_range": (1, -1)}, "field_range must be"),
        ("categorical", {"field_range": (-1, 1)}, "binary units"),
        ("no_hidden", {"field_range": (-1, 1), "optimizer": optax.lbfgs()}, "line search"),
    ],
)
def test_ranges_that_cannot_be_kept_are_refused(name, options, cause):
    machine = oracle.example(name)
    with pytest.raises(ValueError, match=cause):
        bmjax.fit(
            KEY, machine, oracle.random_rows(machine), estimator=bmjax.estimators.exact(), **options
        )
