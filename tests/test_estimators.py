import jax
import jax.numpy as jnp
import numpy as np
import pytest

from bmjax import estimators, schedules, training_data
from bmjax.clamping import row_cells
from bmjax.randomness import fast_key

import oracle
from oracle import KEY

TEMPERATURE = 1.5
COOLING = schedules.table([(3, 5), (TEMPERATURE, 25)])
WEIGHTS = [1, 2, 3, 4, 5]
# Each with the steps that its chains need to forget their start.
UNBIASED = {
    "exact": (estimators.exact(TEMPERATURE), 1),
    "annealed": (estimators.annealed(COOLING, repeats=4), 1),
    "persistent": (estimators.persistent(20, 2, temperature=TEMPERATURE), 20),
}
VARIANTS = {
    "random": (estimators.annealed(COOLING, repeats=4, order="random"), 1),
    "until_equilibrium": (estimators.annealed([3, TEMPERATURE], until_equilibrium=True), 1),
}


def gaps(estimator, steps, machine, rows):
    """The estimates of 200 independent runs, as matrices."""
    data = training_data.prepare(machine.layout, row_cells(machine.layout, rows), weights=WEIGHTS)

    def run(key):
        def step(state, key):
            state, phases = estimator.step(key, state, machine, data, jnp.arange(data.batch_size))
            return state, phases.gap

        first, *_ = keys = jax.random.split(key, steps + 1)
        found = jax.lax.scan(step, estimator.init(first, machine, data), keys[1:])[1]
        return jax.tree.map(lambda leaf: leaf[-1], found)

    found = jax.device_get(jax.lax.map(run, jax.random.split(fast_key(KEY), 200)))
    each = (jax.tree.map(lambda leaf, k=k: leaf[k], found) for k in range(200))
    return np.array([oracle.as_matrix(machine, one) for one in each])


@pytest.mark.parametrize(
    ("kind", "name", "missing"),
    [(kind, name, 0.25) for kind in UNBIASED for name in oracle.ARCHITECTURES]
    + [("persistent", name, 0) for name in oracle.ARCHITECTURES]
    + [(kind, "completion", 0.25) for kind in VARIANTS],
)
def test_the_estimate_agrees_with_the_exact_gradient(kind, name, missing):
    machine = oracle.example(name)
    rows = oracle.some_rows(machine, missing=missing)
    found = gaps(*(UNBIASED | VARIANTS)[kind], machine, rows)
    oracle.assert_mean(found, oracle.gap(machine, rows, TEMPERATURE, WEIGHTS))


def test_the_gradient_test_catches_missing_cells_read_as_zeros():
    machine = oracle.example("completion")
    rows = oracle.some_rows(machine, missing=0.25)
    found = gaps(*UNBIASED["persistent"], machine, np.nan_to_num(rows))
    with pytest.raises(AssertionError):
        oracle.assert_mean(found, oracle.gap(machine, rows, TEMPERATURE, WEIGHTS))


def test_learning_at_zero_temperature_is_refused():
    with pytest.raises(ValueError, match="above 0"):
        estimators.annealed([1, 0])
