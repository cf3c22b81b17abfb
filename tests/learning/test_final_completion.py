"""The pictures that a run ends with."""

import numpy as np

from bmjax.inference.conditionals import UnsettledError
from bmjax.learning import final_completion

import oracle
from oracle import KEY


def test_the_training_chains_are_shown_if_fresh_ones_do_not_settle(monkeypatch):
    def states_of_row(key, machine, clamp, modes, count, effort):
        if not effort.unsettled:
            raise UnsettledError
        return np.zeros((count, machine.layout.state_size))

    monkeypatch.setattr(final_completion, "states_of_row", states_of_row)
    machine, chains = oracle.example("restricted"), np.eye(6, dtype=np.int8)
    pictures = final_completion.draw_pictures(KEY, machine, 3, False, chains)
    np.testing.assert_array_equal(pictures, chains[:3, :4])
    assert not final_completion.draw_pictures(KEY, machine, 3, False, None).any()
