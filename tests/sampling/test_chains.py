import jax
import jax.numpy as jnp
import numpy as np
import pytest

import bmjax
from bmjax import architectures

import oracle
from oracle import KEY


@pytest.mark.parametrize("order", ["sequential", "random"])
def test_one_chain_gives_the_same_under_vmap_over_chains_and_machines(order):
    machines = [oracle.randomised(architectures.completion(KEY, 18, 3), seed) for seed in range(2)]
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *machines)
    random, keys = np.random.default_rng(0), jax.random.split(KEY, 5)
    states = random.integers(0, 2, (5, 21)).astype(np.float32)
    known = np.where(random.random((5, 21)) < 0.3, 1, np.nan).astype(np.float32)
    temperatures = np.float32([0, 0.5, 1, 2, 9])

    def one(machine, key, state, temperature, known):
        return bmjax.cycle(key, machine, state, temperature, known=known, order=order)

    arrays = keys, states, temperatures, known
    alone = np.array([[one(m, *chain) for chain in zip(*arrays, strict=True)] for m in machines])
    assert (alone != states).any(axis=-1).all()
    over_chains = jax.vmap(one, (None, 0, 0, 0, 0))
    over_machines = jax.vmap(one, (0, None, None, None, None))
    same = np.testing.assert_array_equal
    same(over_chains(machines[0], *arrays), alone[0])
    same(over_machines(stacked, *(array[2] for array in arrays)), alone[:, 2])
    same(jax.vmap(over_chains, (0, None, None, None, None))(stacked, *arrays), alone)
    same(jax.vmap(over_machines, (None, 0, 0, 0, 0), 1)(stacked, *arrays), alone)


def test_autodiff_does_not_leak_through_samples():
    machine, state = oracle.example("completion"), np.ones(6)

    def sampled_energy(params):
        moved = machine.with_params(params)
        return bmjax.energy(moved, bmjax.cycle(KEY, moved, state))

    drawn = np.asarray(bmjax.cycle(KEY, machine, state))
    slopes = oracle.as_matrix(machine, jax.grad(sampled_energy)(machine.params))
    np.testing.assert_array_equal(slopes, -np.outer(drawn, drawn))
