"""Draws and means that come from enumeration alone."""

import numpy as np
import pytest

import bmjax
from bmjax.architectures import Group
from bmjax.exact import enumeration, listing
from bmjax.exact.sampling import planned_samples
from bmjax.machine import scales
from bmjax.machine.known import state_clamp

import closed_form
import oracle
from oracle import KEY, P_VALUE


def draw_states(machine, known):
    clamp = state_clamp(machine.layout, known)[None]
    plan = enumeration.make_plan(machine.layout, clamp, enumeration.isolated_units(machine))
    return planned_samples(KEY, machine.without_metadata(), clamp, plan, 6000)[0]


@pytest.mark.parametrize(
    "name", ["no_hidden", "deep", "categorical", "softmax", "sparse", "sparse_potts"]
)
@pytest.mark.parametrize("clamped", [False, True])
def test_states_have_the_exact_distribution(name, clamped):
    machine = oracle.example(name)
    known = oracle.clamps(machine, clamped)
    assert oracle.p_value(draw_states(machine, known), machine, 1, known) > P_VALUE
    assert oracle.p_value(draw_states(machine, known), machine, 1.3, known) < P_VALUE


@pytest.mark.parametrize("name", ["mixed", "regression"])
def test_gaussian_units_are_drawn_given_the_others(name):
    machine = closed_form.example(name)
    known = closed_form.known(machine, clamped=True)
    closed_form.assert_drawn_from(
        scales.unstandardize(machine.layout, draw_states(machine, known)), machine, known
    )


def test_listing_a_row_s_completions_gives_its_means_and_its_draws():
    machine = oracle.randomise(
        bmjax.architectures.semi_restricted(KEY, Group("v", 6, categories=(3, 1, 2)), 1)
    )
    known = np.array([[0, np.nan, np.nan, *[np.nan] * 4], [np.nan] * 3 + [1, 0, 1, np.nan]])
    clamp = state_clamp(machine.layout, known)
    assert listing.can_be_listed(machine.layout, clamp).all()
    means, states = listing.listed_conditionals(KEY, machine, clamp, 4000)
    for number, row in enumerate(known):
        exact = np.diag(oracle.cooccurrences(machine, 1, row))
        np.testing.assert_allclose(means[number], exact, atol=1e-5)
        assert oracle.p_value(states[number], machine, 1, row) > P_VALUE
