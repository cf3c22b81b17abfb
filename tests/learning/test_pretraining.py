import numpy as np
import pytest

import bmjax
from bmjax import architectures, datasets, estimators, exact

from oracle import KEY

ROWS = datasets.bars_and_stripes(2)
OPTIONS = {"estimator": estimators.exact(), "steps": 600, "rate": 0.1}


@pytest.mark.parametrize("hidden", [[4, 3], [4, 2, 2]])
def test_a_new_layer_starts_from_what_the_lower_ones_have_learned(hidden):
    deep = architectures.deep(KEY, 4, hidden)
    start = bmjax.pretrain(KEY, deep, ROWS, **OPTIONS)
    assert start.layout == deep.layout
    assert exact.kl_divergence(start, ROWS) < 0.1 * exact.kl_divergence(deep, ROWS)


@pytest.mark.parametrize("top", [2, 3, 5])
def test_a_layer_of_copies_leaves_the_distribution_below_as_it_is(top):
    deep = architectures.deep(KEY, 4, [3, top], scale=1.0)
    weights = deep.params.weights | {"hidden1:hidden2": np.zeros((3, top), "f")}
    deep = deep.with_params(deep.params._replace(weights=weights))
    start = bmjax.pretrain(KEY, deep, ROWS, steps=0, match_biases=False)
    assert start.params.weights["hidden1:hidden2"][1, 1] > 1
    np.testing.assert_allclose(exact.marginals(start)[:7], exact.marginals(deep)[:7], atol=1e-5)


def test_a_layer_joins_without_moving_the_means_below():
    """Its other weights are small, so their effect beyond the mean is slight."""
    deep = architectures.deep(KEY, 4, [3, 12])
    weights = deep.params.weights | {"hidden1:hidden2": np.full((3, 12), 0.1, "f")}
    deep = deep.with_params(deep.params._replace(weights=weights))
    start = bmjax.pretrain(KEY, deep, ROWS, steps=0, match_biases=False)
    assert np.abs(exact.marginals(start)[4:7] - 0.5).max() < 0.06
    assert np.abs(exact.marginals(deep)[4:7] - 0.5).min() > 0.1


def test_one_hidden_layer_is_refused():
    with pytest.raises(ValueError, match="two or more hidden groups"):
        bmjax.pretrain(KEY, architectures.restricted(KEY, 4, 3), ROWS)
