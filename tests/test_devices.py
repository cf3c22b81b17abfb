"""JAX fixes its devices when it starts, so the tests of several run in other processes."""

import os
import re
import subprocess
import sys

import jax
import numpy as np
import optax
import pytest

import bmjax
from bmjax import devices, estimators, kernels
from bmjax.estimators import training_data
from bmjax.learning.step import Learner
from bmjax.machine.clamps import ClampArray, to_clamp

import oracle
from oracle import KEY

FOUR_AGAINST_ONE = """
from unittest import mock
import jax, numpy as np
before = dict(jax.config.values)
import bmjax
from bmjax import anneal, fit, solve
assert all(jax.config.values[name] == value for name, value in before.items())

key, random = jax.random.key(0), np.random.default_rng(0)
machine = bmjax.lattice([3, 3], random.choice([-1, 1], (2, 3, 3)))
rows, estimator = random.random((40, 9)) < 0.3, bmjax.estimators.persistent(6, 1)
glass = bmjax.lattice([8, 8], random.choice([-1, 1], (2, 8, 8)))

def results():
    # Alone, a device would call the kernel directly, and draw other numbers.
    with mock.patch("bmjax.kernels.runs_at_once", return_value=False):
        solution = solve(key, glass, cycles=20, chains=7)
    assert solution.method == "annealing" and solution.energy < -64
    learned = fit(key, machine, rows, steps=3, batch_size=8, estimator=estimator)
    # Six ladders do not divide among four devices in pairs.
    tempered = bmjax.temper(key, machine, [4, 2, 1], cycles=8, chains=6, observe="overlap")
    return (
        anneal(key, machine, np.full(5, 3), chains=8).states,
        tempered.rung_states,
        tempered.observed,
        solution.state,
        learned.machine.params.weights["visible:visible"],
    )

sharded = results()
assert [len(shard.data) for shard in sharded[0].addressable_shards] == [2] * 4
with jax.default_device(jax.devices()[0]):
    for together, alone in zip(sharded, results()):
        np.testing.assert_allclose(together, alone, atol=1e-4)
"""


@pytest.mark.default_compiler
def test_the_tests_run_the_code_that_users_get():
    """Other ways of compiling are quicker, but make other machine code, with other faults."""
    assert not re.findall(r"--xla_(?:cpu|llvm|backend)\S*", os.environ.get("XLA_FLAGS", ""))
    assert not jax.config.values["jax_disable_most_optimizations"]


def test_four_devices_agree_with_one():
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", FOUR_AGAINST_ONE], env=environment, check=True)


MODES_ON_TWO_DEVICES = """
import jax, numpy as np, bmjax, magnets

rows, shares_of, _ = magnets.noisy_copies([0.7, 0.3], 60, 400)
key = jax.device_put(jax.random.key(0), jax.devices()[0])
machine = bmjax.fit(key, bmjax.architectures.completion(key, 60, 0), rows, steps=300).machine
assert machine.modes is not None
# A tenth is the bound that default learning promises for a fully connected machine.
np.testing.assert_allclose(shares_of(bmjax.sample(key, machine, 1000)), shares_of(rows), atol=0.1)
blank = bmjax.complete(key, machine, np.full((1, 60), np.nan)).probabilities
np.testing.assert_allclose(blank[0], rows.mean(axis=0), atol=0.15)
score = bmjax.evaluate(key, machine, rows, effort=0.1)
assert abs(score.forward - score.reverse) < 1
assert bmjax.temper(key, machine, chains=4).states.shape[-1] == 60
"""


@pytest.mark.slow
def test_weighted_chains_take_arguments_that_are_committed_to_one_of_several_devices():
    """What `fit` returns is on the first device, and the samplers' programs are on them all."""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    environment["PYTHONPATH"] = os.path.dirname(__file__)
    subprocess.run([sys.executable, "-c", MODES_ON_TWO_DEVICES], env=environment, check=True)


def programs():
    dense, sparse = oracle.example("categorical"), oracle.example("sparse")
    for machine in (oracle.example("completion"), dense, sparse):
        yield lambda key, machine: bmjax.anneal(key, machine, np.ones(3)).energies, (KEY, machine)
    batch = jax.vmap(lambda key: bmjax.anneal(key, sparse, np.ones(3), chains=4).states)
    yield batch, (jax.random.split(KEY, 2),)
    data = training_data.prepare(dense.layout, to_clamp(oracle.random_rows(dense), "rows"))
    learner = Learner(estimators.persistent(), optax.adam(0.1))
    yield (
        lambda key: learner.advance(learner.init(key, dense, data), data, 3, 4).machine.params[1],
        (KEY,),
    )
    plan = kernels.prepare(sparse)
    free = ClampArray.unclamped(4, sparse.layout.state_size)
    arrays = jax.random.split(KEY, 4), free.values, free, np.ones(1, np.float32)
    yield lambda cycles: kernels.run(plan, *arrays, repeats=cycles).states, (3,)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_the_main_programs_lower_for_accelerators_in_full_precision(platform):
    products = []
    for program, arguments in programs():
        text = jax.export.export(jax.jit(program), platforms=[platform])(*arguments).mlir_module()
        assert not re.search("callback|outfeed", text)
        products += re.findall(r"stablehlo.dot_general.*", text)
    assert products
    assert all("HIGHEST" in product for product in products)


def test_an_accelerators_learning_steps_have_no_branch_for_its_host_to_wait_at():
    machine = oracle.example("completion")
    data = training_data.prepare(machine.layout, to_clamp(oracle.random_rows(machine), "rows"))
    learner = Learner(estimators.persistent(), optax.adam(0.1))
    state = jax.eval_shape(learner.init, KEY, machine, data)
    program = jax.jit(lambda state: learner.advance(state, data, 3, 4))
    text = jax.export.export(program, platforms=["cuda"])(state).mlir_module()
    # A choice between platforms has a constant index, and is gone after compiling.
    constants = re.findall(r"(%\w+) = stablehlo.constant", text)
    assert set(re.findall(r'stablehlo.(?:case|if)"\((%\w+)', text)) <= set(constants)


@pytest.mark.parametrize(
    ("rows", "max_rows", "shape"),
    [(10, 4, (3, 4)), (10, 9, (2, 5)), (10, 10, (1, 10)), (3, 0.25, (3, 1)), (0, 4, (0, 0))],
)
def test_chunks_are_few_and_even_and_hold_every_row_in_order(rows, max_rows, shape):
    chunks = devices.chunks(rows, max_rows)
    assert chunks.shape == shape
    assert chunks.ravel().tolist() == [index % rows for index in range(chunks.size)]
