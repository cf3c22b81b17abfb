import jax
import numpy as np
import pytest

import bmjax

import closed_form
import oracle
from oracle import KEY, SIGMAS

LADDER, BETWEEN = [4, 2, 1, 0.5], np.array([3, 2, 0.7])
OPTIONS = {"chains": 32, "cycles": 400, "adapt": False}
MAGNET = bmjax.from_ising(1 - np.eye(6), np.full(6, 0.05))  # It has two far-apart modes.


def exact_quantities(machine, temperature, known=None):
    states, probs = oracle.distribution(machine, temperature, known)
    energies, log_z = (
        oracle.energies(machine, states),
        oracle.log_partition(machine, temperature, known),
    )
    mean = probs @ energies
    return {
        "log_partition": log_z,
        "free_energy": -temperature * log_z,
        "mean_energy": mean,
        "entropy": -probs @ np.log(probs),
        "heat_capacity": probs @ (energies - mean) ** 2 / temperature**2,
    }


@pytest.mark.both_back_ends
@pytest.mark.parametrize("name", ["input_output", "categorical"])
def test_every_quantity_is_the_exact_one_at_the_rungs_and_between_them(name):
    machine = oracle.example(name)
    known = oracle.clamps(machine, True)
    run = bmjax.temper(KEY, machine, LADDER, known=known, **OPTIONS)
    log_zs = [oracle.log_partition(machine, temperature, known) for temperature in LADDER]
    assert np.all(abs(run.log_partition - log_zs) < SIGMAS * run.log_partition_error)
    assert run.log_partition_error.max() < 0.1
    between = run.thermodynamics(BETWEEN)
    for number, temperature in enumerate(BETWEEN):
        for quantity, value in exact_quantities(machine, temperature, known).items():
            error = getattr(between.errors, quantity)[number]
            assert abs(getattr(between, quantity)[number] - value) < SIGMAS * error < 1


def test_the_errors_have_the_size_of_the_misses_under_vmap_and_jit():
    keys, exact = jax.random.split(KEY, 40), exact_quantities(MAGNET, 3)
    run = jax.jit(jax.vmap(lambda key: bmjax.temper(key, MAGNET, LADDER, **OPTIONS)))(keys)
    assert run.round_trips.min() > 0
    estimates = run.thermodynamics(3)
    for quantity, value in exact.items():
        scores = (getattr(estimates, quantity) - value) / getattr(estimates.errors, quantity)
        # The root mean square of 40 such scores is near 1.07, with a standard error of 0.13.
        assert 0.55 < np.sqrt(np.mean(scores**2)) < 1.7
    traced = jax.jit(jax.vmap(lambda run: run.log_partition))(jax.tree.map(lambda x: x[:2], run))
    np.testing.assert_allclose(traced, run.log_partition[:2], rtol=1e-5)


def test_rungs_that_do_not_overlap_get_an_error_that_covers_the_miss():
    run = bmjax.temper(KEY, bmjax.lattice((16, 16)), [9, 1], **OPTIONS)
    assert not run.round_trips.any()
    assert run.log_partition_error[0] < 0.3
    assert run.log_partition_error[1] > abs(run.log_partition[1] - 512 - np.log(2))


def ring_quantities(size, temperatures):
    """Those of a long ring of spins, in which the bonds are independent."""
    betas = 1 / np.asarray(temperatures, float)
    log_z, mean = size * np.log(2 * np.cosh(betas)), -size * np.tanh(betas)
    heat_capacity = size * (betas / np.cosh(betas)) ** 2
    return log_z, -log_z / betas, mean, log_z + betas * mean, heat_capacity


@pytest.mark.parametrize("ladder", [[9, 1], [0.5, 0.4]], ids=["far apart", "still drifting"])
def test_every_error_covers_the_miss_of_a_poor_run(ladder):
    options = OPTIONS | {"cycles": 100}
    run = bmjax.temper(KEY, bmjax.lattice((2000,)), ladder, **options)
    temperatures = np.geomspace(*ladder, 5)[1:-1]
    estimates = run.thermodynamics(temperatures)
    values, errors = np.reshape(jax.tree.leaves(estimates), (2, 5, -1))
    assert np.all(abs(values - ring_quantities(2000, temperatures)) < SIGMAS * errors)


def test_what_has_no_answer_is_refused_by_name():
    run = bmjax.temper(KEY, MAGNET, LADDER, **OPTIONS)
    for temperatures, cause in ((0.4, "must lie on the ladder"), ([], "must not be empty")):
        with pytest.raises(ValueError, match=cause):
            run.thermodynamics(temperatures)
    known = np.where(np.eye(32, 6), 1, np.nan)
    for machine, clamp in ((MAGNET, known), (closed_form.example("mixed"), None)):
        with pytest.raises(ValueError, match="one row of `known` for all chains, and no Gaussian"):
            bmjax.temper(KEY, machine, LADDER, known=clamp, **OPTIONS).thermodynamics()


def test_an_impossible_entropy_at_a_frozen_rung_has_as_large_an_error():
    run = bmjax.temper(KEY, oracle.spin_glass(10), [5, 1e-3, 1e-6], cycles=100, adapt=False)
    estimates = run.thermodynamics()
    assert estimates.entropy[-1] < -100
    assert estimates.errors.entropy[-1] >= -estimates.entropy[-1]
