import jax
import numpy as np
import pytest

import bmjax
from bmjax.sampling import equilibrium

import oracle
from oracle import KEY, P_VALUE

# Both-off and both-on are local minima, at energies 0 and -2.
TWO_WELLS = bmjax.from_dense([[0, 22], [22, 0]], [-10, -10])


@pytest.mark.parametrize("order", ["sequential", "random"])
@pytest.mark.default_compiler
def test_each_stage_settles_at_the_exact_distribution(order):
    machine = oracle.example("completion")
    result = bmjax.equilibrate(KEY, machine, [4, 2, 1], chains=2000, order=order)
    assert not np.any(result.capped | result.stuck)
    assert result.settled
    assert np.all(result.rhat < 1.05)
    assert oracle.p_value(result.states, machine) > P_VALUE


def test_frozen_chains_are_settled_at_one_energy_and_stuck_at_two():
    def cycles_stuck_capped(**start):
        result = bmjax.equilibrate(KEY, TWO_WELLS, [0], **start)
        return int(result.cycles[0]), bool(result.stuck[0]), bool(result.capped[0])

    apart = np.tile([[0, 0], [1, 1]], (256, 1))  # The next test also compiles for 512 chains.
    assert cycles_stuck_capped(initial=np.ones_like(apart)) == (16, False, False)
    with pytest.warns(UserWarning, match="frozen at different energies"):
        assert cycles_stuck_capped(initial=apart) == (16, True, False)
    first_unit = np.where([1, 0], apart, np.nan)
    assert cycles_stuck_capped(initial=apart, known=first_unit) == (16, False, False)


def test_the_cap_is_kept_and_reported():
    with pytest.warns(UserWarning, match="not settled"):
        result = bmjax.equilibrate(KEY, TWO_WELLS.rescaled(1.5), [1], chains=512, max_cycles=50)
    assert result.capped[0]
    assert not result.settled
    assert result.rhat[0] > 1.05
    assert 16 <= result.cycles[0] <= 50


def test_a_lone_chain_is_compared_with_its_earlier_half():
    result = bmjax.equilibrate(KEY, oracle.example("completion"), [2], chains=1)
    assert np.isfinite(result.rhat[0])
    assert not result.capped[0]


def test_by_default_the_last_temperature_is_held_until_it_settles():
    result = bmjax.equilibrate(KEY, TWO_WELLS.rescaled(1.5), [1], chains=512)
    assert result.cycles[0] > 1024
    assert oracle.p_value(result.states, TWO_WELLS.rescaled(1.5)) > P_VALUE


def test_by_default_chains_that_cannot_settle_are_an_error_or_nan(monkeypatch):
    """A third unit keeps the chains from freezing, in wells that they never leave."""
    monkeypatch.setattr(equilibrium, "MAX_LAST_CYCLES", 1024)
    machine = bmjax.from_dense([[0, 62, 0], [62, 0, 0], [0, 0, 0]], [-30, -30, 0.5])
    with pytest.raises(ValueError, match="not settled"):
        bmjax.equilibrate(KEY, machine, [1], chains=16)
    traced = jax.jit(lambda key: bmjax.equilibrate(key, machine, [1], chains=16))(KEY)
    assert not traced.settled
    assert np.isnan(traced.states).all()


def test_a_lone_chain_at_a_critical_point_does_not_pass_by_chance():
    """With two halves alone, most such chains would pass while their domains are still small."""
    magnet = bmjax.lattice((48, 48))

    def run(key):
        return bmjax.equilibrate(key, magnet, [2.269], chains=1, max_cycles=512).settled

    assert not jax.vmap(run)(jax.random.split(KEY, 8)).any()
